"""The files of a package: where each lies, and what it holds."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from tf2rank.encoding.manifest import dump_interface
from tf2rank.version import VERSION
from tf2rank.vespa.package.constants import binary_chunks, json_chunks, suits_json
from tf2rank.vespa.package.deployment import FIRST_ENTRIES, Deployment

if TYPE_CHECKING:
    from tf2rank.vespa.package.package import Package

FORMAT = 1
MANIFEST = "tf2rank.json"
ADDED_MODELS = "files/tf2rank"  # where an application that is not ours keeps the files of the models added to it
SIGNATURE = "# Written by tf2rank, which replaces this file. Manifest: "

_MAX_INLINE_TEXT = 4000
_MAX_INLINE_BRACES = 2  # a schema allows three levels

_STATELESS_SERVICES = """<?xml version="1.0" encoding="utf-8"?>
<services version="1.0">
    <container id="default" version="1.0">
        <model-evaluation/>
    </container>
</services>
"""
_SERVICES = """<?xml version="1.0" encoding="utf-8"?>
<services version="1.0">
    <container id="default" version="1.0">
        <search/>
        <document-api/>
    </container>
    <content id="content" version="1.0">
        <min-redundancy>1</min-redundancy>
        <documents>
            <document type="{schema}" mode="index"/>
        </documents>
        <nodes count="1"/>
    </content>
</services>
"""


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
        self.main = f"models/{name}.model" if package.options.stateless else f"schemas/{package.schema}/{name}.profile"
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

    def application_files(self) -> dict[str, str]:
        """The files that a user is expected to make their own."""
        schema = self.package.schema
        if self.package.options.stateless:
            return {"services.xml": _STATELESS_SERVICES}
        document = _block(f"document {schema}", list(self.package.field_declarations.values()))
        return {
            "services.xml": _SERVICES.format(schema=schema),
            f"schemas/{schema}.sd": _block(f"schema {schema}", [document]) + "\n",
        }

    def manifest_content(self, digests: Mapping[str, str]) -> bytes:
        package = self.package
        options = {key: getattr(package.options, key) for key in FIRST_ENTRIES}
        blank = vars(Deployment())
        later = {
            key: value for key, value in vars(package.options).items() if key not in options and value != blank[key]
        }
        options.update(bindings=dict(package.options.bindings), declared=dict(package.options.declared))
        manifest = {
            "format": FORMAT,
            "written_by": f"tf2rank {VERSION}",
            "source": package.source,
            "deployment": options,
            "settings": later,
            "indexed_field": package.indexed_field,
            "main": self.main,
            "precomputed": self.offline_path,
            "encoding": f"{self.folder}/encoding",
            "outline": asdict(package.listing.outline),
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
        return f"{self.folder}/{name}.{'json' if as_json else 'tbf'}"  # Vespa objects to .tbf in constants/

    def _main(self) -> str:
        package = self.package
        signature = SIGNATURE + self.manifest  # inside the block, since Vespa refuses a comment before it
        if package.options.stateless:
            parts = [signature, *_section("inputs", self._stateless_inputs()), *self._definitions(offline=False)]
            return _block(f"model {package.name}", parts, 2)
        inputs = _section("inputs", [source.declaration() for source in package.query_sources])
        # The application's own first phase, if it has one, picks the hits to rerank.
        inherits = " inherits default" if package.options.rerank_count else ""
        parts = [signature, *inputs, *self._definitions(offline=False), *self._phases()]
        return _block(f"rank-profile {package.name}{inherits}", parts, 2)

    def _stateless_inputs(self) -> list[str]:
        read = self.package.listing.outline.inputs
        sources = [wiring.sources[0] for name, wiring in self.package.wirings.items() if name in read]
        return [f"{source.name}: {'tensor()' if source.type == 'double' else source.type}" for source in sources]

    def _definitions(self, offline: bool) -> list[str]:
        package = self.package
        is_model = package.options.stateless and not offline
        constants = [
            f"{name} {package.listing.constants[name].type}: file:{path.removeprefix('models/') if is_model else path}"
            for name, path in self._constant_paths.items()
            if (name in self.offline) == offline
        ]
        functions = [
            _block(f"function {name}()", [self._expression(name, text)])
            for name, text in package.functions.items()
            if (name in self.offline) == offline
        ]
        return [*_section("constants", constants), *functions]

    def _expression(self, name: str, text: str) -> str:
        if name in self._expression_paths:
            return f"expression: file:{self._expression_paths[name].partition('/')[2]}"
        return _block("expression", [text]) if "\n" in text else f"expression: {text}"

    def _phases(self) -> list[str]:
        package, parts = self.package, []
        score, count, indexed = package.score_function, package.options.rerank_count, package.indexed_source
        if score and count:
            if indexed:
                parts.append(_block("first-phase", [f"expression: closeness(field, {indexed.name})"]))
            parts.append(_block("second-phase", [f"expression: {score}", f"rerank-count: {count}"]))
        elif score:
            parts.append(_block("first-phase", [f"expression: {score}"]))
        results = [name for name in package.result_functions.values() if name != score]
        explanations = list(package.explanation_functions.values())
        # Summary-features are computed only for the hits that are returned, so they cost the ranking nothing.
        parts += _section("match-features", [*([] if score else results), *package.features_to_log])
        parts += _section("summary-features", [*results, *explanations] if score else explanations)
        fast_forest = ["vespa.eval.use_fast_forest: true"] if package.listing.outline.fast_forest else []
        return parts + _section("rank-properties", fast_forest)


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
