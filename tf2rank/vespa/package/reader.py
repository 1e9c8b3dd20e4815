"""Reads a package back from its files."""

import re
from collections.abc import Mapping
from dataclasses import fields
from graphlib import CycleError, TopologicalSorter
from os import PathLike
from pathlib import Path
from typing import Any

from tf2rank.encoding.interface import Interface
from tf2rank.encoding.manifest import load_interface
from tf2rank.errors import ConversionError, ExpressionError, PackageError
from tf2rank.ir.types import parse_type
from tf2rank.vespa.expression.names import is_identifier
from tf2rank.vespa.package.constants import read_constant
from tf2rank.vespa.package.deployment import FIRST_ENTRIES, Deployment
from tf2rank.vespa.package.functions import Listing, Outline
from tf2rank.vespa.package.layout import MANIFEST
from tf2rank.vespa.package.manifest import Manifest, added_models, existing_file, inside, open_manifest, read_bytes
from tf2rank.vespa.package.package import Package
from tf2rank.vespa.package.saving import digest_of

_COMMENT = re.compile(r"#.*")
_CONSTANT = re.compile(r"^[ \t]*(\w+)[ \t]+(tensor[^:\n]{0,2000}):[ \t]*file:[ \t]*(\S+)", re.MULTILINE)
_FUNCTION = re.compile(r"\bfunction\s+(\w+)\s*\(\s*\)\s*\{\s*expression\s*([:{])")
_SCORE = r"\b{phase}-phase\s*\{{[^{{}}]{{0,200}}?expression\s*[:{{]\s*([^\n{{}}]*)"
_WORD = re.compile(r"\b[A-Za-z]\w*")
_BRACE = re.compile(r"[{}]")
_BRACE_OR_LINE_END = re.compile(r"[{}\n]")


def read_package(folder: str | PathLike[str], name: str | None = None, *, check_weights: bool = True) -> Package:
    """A package of ours, or a model that was added to an application. `name` picks one of several."""
    root = Path(folder)
    manifest = _choose_manifest(root, name)
    content = manifest.content
    try:
        later = {key: value for key, value in vars(Deployment()).items() if key not in FIRST_ENTRIES}
        options = _typed(Deployment, {**later, **content.get("settings", {}), **content["deployment"]})
        outline = _typed(Outline, content["outline"])
        interface = load_interface(content["interface"], lambda file: read_bytes(root, f"{content['encoding']}/{file}"))
        listing = Listing(outline, {}, {})
        main = _read_definitions(root, content["main"], listing)
        if content["precomputed"] is not None:
            _read_definitions(root, content["precomputed"], listing)
        if check_weights:
            _check_weights(root, manifest)
        listing.functions = _callees_first(listing.functions, root / content["main"])
        _check_outline(listing, interface, content["indexed_field"])
        _check_phase(main, options, outline, root / content["main"])
        return Package(listing, interface, options, content["indexed_field"], dict(content["source"]))
    except (ConversionError, LookupError, TypeError, ValueError) as error:
        cause = f"the entry {error} is missing" if isinstance(error, KeyError) else str(error)
        raise PackageError(f"{root / manifest.path} is damaged ({cause}); convert the model again") from error


def _check_weights(root: Path, manifest: Manifest) -> None:
    """Text may have been edited on purpose. A changed binary file is damage, and would give wrong scores silently."""
    for path, digest in manifest.digests.items():
        if path.endswith(".tbf") and digest_of(inside(root, path)) not in (digest, None):
            raise PackageError(
                f"the constant file {root / path} is damaged (its checksum has changed); convert the model again"
            )


def _choose_manifest(root: Path, name: str | None) -> Manifest:
    if not root.is_dir():
        raise PackageError(f"{root} is not a folder; give the one that `tf2rank convert` wrote")
    found = [(main.stem, f"{main.parent.name}/{main.stem}", path) for main, path in added_models(root).items()]
    if (root / MANIFEST).exists():
        own = open_manifest(root, MANIFEST)
        if not found and name is None:
            return own
        main = Path(str(own.content.get("main")))
        found.insert(0, (main.stem, f"{main.parent.name}/{main.stem}", MANIFEST))
    if not found:
        is_model = any((root / file).exists() for file in ("saved_model.pb", "saved_model.pbtxt"))
        what = "is a SavedModel, not a package" if is_model else f"has no {MANIFEST} and no model that tf2rank added"
        raise PackageError(f"{root} {what}; make a package with `tf2rank convert`")
    chosen = [path for short, long, path in found if name in (None, short, long)]
    if len(chosen) != 1:
        are_distinct = len({short for short, _, _ in found}) == len(found)
        choices = ", ".join(short if are_distinct else long for short, long, _ in found)
        problem = "holds several models" if chosen else f"has no model named {name!r}"
        raise PackageError(f"{root} {problem}; choose with --name among: {choices}")
    return open_manifest(root, chosen[0])


def _typed(kind: type[Any], stored: Mapping[str, Any]) -> Any:
    """The dataclass, once each entry has been found to be of the same kind as its default."""
    blank = kind()
    for field in fields(kind):
        default, value = getattr(blank, field.name), dict(stored).get(field.name)
        if default is None:
            fits = value is None or type(value) is {"rerank_count": int}.get(field.name, str)
            fits = fits and not (field.name == "nearest_neighbor" and value)
        else:
            items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
            fits = type(value) is type(default) and all(isinstance(item, str) for item in items)
        if not fits:
            raise ValueError(f"the entry {field.name!r} is missing or of the wrong kind")
    return kind(**stored)


def _read_text(root: Path, path: str) -> str:
    try:
        return _COMMENT.sub("", read_bytes(root, path).decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise PackageError(f"{root / path} is not text; convert the model again") from error


def _read_definitions(root: Path, path: str, listing: Listing) -> str:
    """Add the constants and functions of a profile or model, and return its text."""
    text = _read_text(root, path)
    if text.count("{") != text.count("}"):
        raise PackageError(f"{root / path} is cut short, or its braces do not match; convert the model again")
    beside = "models/" if path.endswith(".model") else ""
    for name, type_text, file in _CONSTANT.findall(text):
        try:
            declared = parse_type(type_text)
            if declared.is_scalar or name in listing.constants or not is_identifier(name):
                raise ExpressionError("it must be a tensor with a name of its own")
        except ExpressionError as error:
            raise PackageError(
                f"constant {name} in {root / path} is damaged ({error}); convert the model again"
            ) from error
        listing.constants[name] = read_constant(existing_file(root, beside + file), declared)
    position = 0
    while function := _FUNCTION.search(text, position):
        name, position = function[1], _end_of_expression(text, function.end(), one_line=function[2] == ":")
        if name in listing.functions or not is_identifier(name):
            raise PackageError(f"{root / path} has an illegal or second function {name}; convert the model again")
        expression = text[function.end() : position].strip()
        if expression.startswith("file:"):
            file = expression.removeprefix("file:").strip().removesuffix(".expression")
            expression = _read_text(root, f"{beside or 'schemas/'}{file}.expression")
        listing.functions[name] = "\n".join(line.strip() for line in expression.strip().splitlines())
    return text


def _end_of_expression(text: str, start: int, one_line: bool) -> int:
    depth = 0
    for mark in (_BRACE_OR_LINE_END if one_line else _BRACE).finditer(text, start):
        depth += (mark[0] == "{") - (mark[0] == "}")
        if depth < 0 or mark[0] == "\n":
            return mark.start()
    return len(text)


def _callees_first(functions: Mapping[str, str], path: Path) -> dict[str, str]:
    calls = {name: sorted(functions.keys() & _WORD.findall(text)) for name, text in functions.items()}
    places = {name: place for place, name in enumerate(functions)}
    if all(places[callee] < places[name] for name, callees in calls.items() for callee in callees):
        return dict(functions)
    try:
        return {name: functions[name] for name in TopologicalSorter(calls).static_order()}
    except CycleError as error:
        cycle = " → ".join(reversed(error.args[1][-10:]))
        raise PackageError(
            f"functions in {path} call each other in a cycle ({cycle}); convert the model again"
        ) from None


def _check_outline(listing: Listing, interface: Interface, indexed_field: str | None) -> None:
    outline, names = listing.outline, {field.name for field in interface.fields}
    groups = (outline.results, outline.checks, outline.precomputed, outline.explanations)
    for function in [outline.score, outline.query_vector, *(name for group in groups for name in group.values())]:
        if function is not None and function not in listing.functions:
            raise ValueError(f"it names the function {function!r}, which the package lacks")
    if outline.vespa_names.keys() != names or not all(map(is_identifier, outline.vespa_names.values())):
        raise ValueError("the fields' names in Vespa are missing or illegal")
    if not names.issuperset(outline.inputs) or indexed_field not in {None, *names.difference(outline.offline_fields)}:
        raise ValueError("it names a field that the model lacks")


def _check_phase(main: str, options: Deployment, outline: Outline, path: Path) -> None:
    """The score that we compute must be the one that Vespa ranks by."""
    if outline.score is None or options.stateless:
        return
    phase = "second" if options.rerank_count else "first"
    ranked_by = re.search(_SCORE.format(phase=phase), main)
    if ranked_by is None or ranked_by[1].strip() != outline.score:
        raise PackageError(
            f"the {phase} phase in {path} is no longer {outline.score}; convert the model again, and put changes "
            "of your own in a profile that inherits this one"
        )
