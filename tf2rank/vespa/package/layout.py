"""The files of a package: where each lies, and what it holds."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict

from tf2rank.encoding.manifest import dump_interface
from tf2rank.encoding.released import fits_format_1
from tf2rank.version import VERSION
from tf2rank.vespa.package import comments
from tf2rank.vespa.package.constants import binary_chunks, json_chunks, suits_json
from tf2rank.vespa.package.deployment import FIRST_ENTRIES, Deployment
from tf2rank.vespa.package.package import Package
from tf2rank.vespa.package.phases import overridden
from tf2rank.vespa.package.services import services

FORMAT = 3  # the newest that can be read; see `Layout.format`
MANIFEST = "tf2rank.json"
ADDED_MODELS = "files/tf2rank"  # where an application that is not ours keeps the files of the models added to it
EDITED = "tf2rank-edited"  # where files go that the user changed and that had to make way
STAGING = ".tf2rank-staging-"
IGNORE_FILE = ".vespaignore"
SIGNATURE = "# Written by tf2rank, which replaces this file. Manifest: "

_MAX_INLINE_TEXT = 4000
_MAX_INLINE_BRACES = 2  # a schema allows three levels


def main_path(options: Deployment) -> str:
    return f"models/{options.name}.model" if options.stateless else f"schemas/{options.schema}/{options.name}.profile"


def ignore_file(own_folder: str | None = None) -> str:
    """Keeps out of `vespa deploy` what only tf2rank reads."""
    names = ("encoding", "precomputed", "precomputed.profile")
    lines = [EDITED, f"{STAGING}*", *(f"{ADDED_MODELS}/*/{name}" for name in (MANIFEST, *names))]
    lines += [MANIFEST, *(f"{own_folder}/{name}" for name in names)] if own_folder else []
    return "".join(f"{line}\n" for line in ["# Only tf2rank reads these, so they are not deployed.", *lines])


class Layout:
    """A whole application or, given a `stamp`, the files to add to one.

    The stamp goes into the name of every added file but the main one. So a new version is written beside the old
    one, and replacing the main file switches between them in one step.
    """

    def __init__(self, package: Package, stamp: str | None = None) -> None:
        self.package = package
        self.stamp = stamp
        name = package.name
        self.folder = f"files/{name}" if stamp is None else f"{ADDED_MODELS}/{name}-{stamp}"
        self.manifest = MANIFEST if stamp is None else f"{self.folder}/{MANIFEST}"
        self.main = main_path(package.options)
        self.offline = set(package.listing.outline.offline)
        self.offline_path = f"{self.folder}/precomputed.profile" if self.offline else None
        self._beside_model = f"models/{self.folder.rpartition('/')[2]}"
        self._interface, self._interface_files = dump_interface(package.interface)
        self._constant_paths = {name: self._constant_path(name) for name in package.listing.constants}
        self._expression_paths = {
            name: self._expression_path(name)
            for name, text in package.functions.items()
            if name not in self.offline and _needs_a_file(text)
        }

    @property
    def format(self) -> int:
        """The oldest format that holds the package. The first release takes a guarded or global phase for an edit."""
        if not fits_format_1(self._interface):
            return 3
        return 1 if self.package.options.phase is None else 2

    def files(self) -> Iterator[tuple[str, Iterable[bytes]]]:
        """Each file but the manifest, with its content. The main file comes last."""
        package = self.package
        for name, path in self._constant_paths.items():
            chunks = json_chunks if path.endswith(".json") else binary_chunks
            yield path, chunks(package.listing.constants[name])
        for name, content in self._interface_files.items():
            yield f"{self.folder}/encoding/{name}", [content]
        texts = {path: package.functions[name] + "\n" for name, path in self._expression_paths.items()}
        if self.offline_path:
            texts[self.offline_path] = _block(f"precomputed {package.name}", self._definitions(offline=True)) + "\n"
        if self.stamp is None:
            texts.update(self.application_files())
        texts[self.main] = self._main() + "\n"
        for path, text in texts.items():
            yield path, [text.encode()]

    def deployed_paths(self) -> list[str]:
        """The model's files that Vespa reads."""
        constants = [path for name, path in self._constant_paths.items() if name not in self.offline]
        return [self.main, *constants, *self._expression_paths.values()]

    def application_files(self) -> dict[str, str]:
        """The files that a user is expected to make their own."""
        schema = self.package.schema
        files = {"services.xml": services(self.package.options), IGNORE_FILE: ignore_file(self.folder)}
        if self.package.options.stateless:
            return files
        document = _block(f"document {schema}", list(self.package.field_declarations.values()))
        return files | {f"schemas/{schema}.sd": _block(f"schema {schema}", [document]) + "\n"}

    def manifest_content(self, digests: Mapping[str, str]) -> bytes:
        package = self.package
        options = {key: getattr(package.options, key) for key in FIRST_ENTRIES}
        options.update(bindings=dict(package.options.bindings), declared=dict(package.options.declared))
        manifest = {
            "format": self.format,
            "written_by": f"tf2rank {VERSION}",
            "source": package.source,
            "deployment": options,
            "settings": package.options.later_entries(),
            "stored": {name: asdict(stored) for name, stored in package.stored.items()},
            "indexed_field": package.indexed_field,
            "main": self.main,
            "precomputed": self.offline_path,
            "encoding": f"{self.folder}/encoding",
            "outline": asdict(package.listing.outline),
            "limits": package.listing.limits,
            "interface": self._interface,
            "files": dict(sorted(digests.items())),
        }
        return (json.dumps(manifest, indent=1) + "\n").encode()

    def _expression_path(self, name: str) -> str:
        if self.package.options.stateless:
            return f"{self._beside_model}/{name}.expression"
        return f"schemas/{name}.expression" if self.stamp is None else f"schemas/{name}_{self.stamp}.expression"

    def _constant_path(self, name: str) -> str:
        options = self.package.options
        as_json = options.json_constants or suits_json(self.package.listing.constants[name])
        if name not in self.offline and options.stateless:  # a .model file reads only JSON, from beside itself
            return f"{self._beside_model}/{name}.json"
        if as_json and self.stamp is None and name not in self.offline:
            return f"constants/{name}.json"
        folder = f"{self.folder}/precomputed" if name in self.offline else self.folder
        return f"{folder}/{name}.{'json' if as_json else 'tbf'}"  # Vespa objects to .tbf in constants/

    def _main(self) -> str:
        package = self.package
        # Inside the block, since Vespa refuses a comment before it.
        signature = "\n".join([SIGNATURE + self.manifest, *comments.header(package.source)])
        if package.options.stateless:
            parts = [signature, *_section("inputs", self._stateless_inputs()), *self._definitions(offline=False)]
            return _block(f"model {package.name}", parts, 2)
        # Declaring an input again would override the parent's type and default, also for the parent's own phases.
        own = [source for source in package.query_sources if source.feature not in package.options.inherited]
        inputs = _section("inputs", [source.declaration() for source in own])
        inherits = f" inherits {package.options.parent}" if package.options.parent else ""
        parts = [signature, *inputs, *self._definitions(offline=False), *self._phases(), *self._returned()]
        return _block(f"rank-profile {package.name}{inherits}", parts, 2)

    def _stateless_inputs(self) -> list[str]:
        read = self.package.listing.outline.inputs
        sources = [accessor.sources[0] for name, accessor in self.package.accessors.items() if name in read]
        return [f"{source.name}: {'tensor()' if source.type == 'double' else source.type}" for source in sources]

    def _definitions(self, offline: bool) -> list[str]:
        package = self.package
        is_model = package.options.stateless and not offline
        constants = [
            f"{name} {package.listing.constants[name].type}: file:{path.removeprefix('models/') if is_model else path}"
            for name, path in self._constant_paths.items()
            if (name in self.offline) == offline
        ]
        checks = set(package.listing.outline.checks.values())
        functions = [
            "\n".join([*comments.about_function(text, name in checks), self._function(name, text)])
            for name, text in package.functions.items()
            if (name in self.offline) == offline
        ]
        return [*_section("constants", constants), *functions]

    def _function(self, name: str, text: str) -> str:
        return _block(f"function {name}()", [self._expression(name, text)])

    def _expression(self, name: str, text: str) -> str:
        if name in self._expression_paths:
            return f"expression: file:{self._expression_paths[name].partition('/')[2]}"
        return _block("expression", [text]) if "\n" in text else f"expression: {text}"

    def _phases(self) -> list[str]:
        parts = []
        for phase, settings in self.package.phases.items():
            about = comments.about_phase(phase, settings, phase in overridden(self.package.options))
            block = _block(f"{phase}-phase", [f"{key}: {value}" for key, value in settings.items()])
            parts.append("\n".join([*about, block]))
        return parts

    def _returned(self) -> list[str]:
        package, score = self.package, self.package.score_function
        results = [name for name in package.result_functions.values() if name != score]
        explanations = list(package.explanation_functions.values())
        # As a match-feature, the score is computed by the content nodes. Java's evaluator is not to be trusted with it.
        handed_over = [score] if score and "global" in package.phases else []
        parts = self._features("match-features", [*([] if score else results), *package.features_to_log, *handed_over])
        # Summary-features are computed only for the hits that are returned, so they cost the ranking nothing.
        parts += self._features("summary-features", [*results, *explanations] if score else explanations)
        if package.listing.outline.fast_forest:
            about = comments.comment("every threshold is a float32, so the fast evaluator takes the same branches")
            parts.append(f"{about}\n{_block('rank-properties', ['vespa.eval.use_fast_forest: true'])}")
        return parts

    def _features(self, kind: str, names: Sequence[str]) -> list[str]:
        """A list of our own would replace the parent's, which clients and document summaries may read."""
        options = self.package.options
        heading = f"{kind} inherits {options.parent}" if kind in options.inherited else kind
        return _section(heading, list(dict.fromkeys(names)))


def _needs_a_file(text: str) -> bool:
    if len(text) > _MAX_INLINE_TEXT:
        return True
    depth = 0
    for brace in re.findall(r"[{}]", text):
        depth += 1 if brace == "{" else -1
        if depth > _MAX_INLINE_BRACES:
            return True
    return False


def _section(heading: str, lines: Sequence[str]) -> list[str]:
    return [_block(heading, lines)] if lines else []


def _block(heading: str, parts: Sequence[str], line_breaks: int = 1) -> str:
    body = textwrap.indent(("\n" * line_breaks).join(parts), "    ")
    return f"{heading} {{\n{body}\n}}" if body else f"{heading} {{\n}}"
