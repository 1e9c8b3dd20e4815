"""Reads a package back from its files."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from graphlib import CycleError, TopologicalSorter
from os import PathLike
from pathlib import Path
from typing import Any

from tf2rank.encoding.interface import Interface
from tf2rank.encoding.manifest import load_interface
from tf2rank.encoding.released import released_limits
from tf2rank.encoding.validation import validated
from tf2rank.errors import ConversionError, ExpressionError, PackageError
from tf2rank.ir.program import Limit
from tf2rank.ir.tensor import Tensor
from tf2rank.ir.types import TensorType, parse_type
from tf2rank.vespa.expression.names import is_identifier
from tf2rank.vespa.package.constants import read_constant
from tf2rank.vespa.package.deployment import FIRST_ENTRIES, Deployment
from tf2rank.vespa.package.functions import Listing, Outline
from tf2rank.vespa.package.layout import MANIFEST
from tf2rank.vespa.package.manifest import Manifest, choose_manifest, existing_file, inside, read_bytes
from tf2rank.vespa.package.package import Package
from tf2rank.vespa.package.phase_edits import other_rankings
from tf2rank.vespa.package.writer import digest_of, reading
from tf2rank.vespa.schema import Application, Profile
from tf2rank.vespa.schema.profiles import profiles_in
from tf2rank.vespa.schema.syntax import parse, without_comments

ConstantReader = Callable[[Path, TensorType], Tensor]

_WORD = re.compile(r"\b(?:(?:attribute|input|query)\(\w+\)|[A-Za-z]\w*)")  # a field may have a function's name
_FEW_NAMES = 8
_ONLY_WORDS = re.sub(rb"\W", b" ", bytes(range(256)))


@dataclass(frozen=True)
class Content:
    """The entries of a manifest from which a model is read. Other entries are for saving, or from a later release."""

    source: dict[str, Any]
    deployment: dict[str, Any]
    indexed_field: str | None
    main: str
    precomputed: str | None
    encoding: str
    outline: dict[str, Any]
    interface: dict[str, list[dict[str, Any]]]
    settings: dict[str, Any] = field(default_factory=dict)
    limits: dict[str, Limit] | None = None


_ENTRIES = {entry.name for entry in fields(Content)}


def read_package(folder: str | PathLike[str], name: str | None = None, *, check_weights: bool = True) -> Package:
    """A package of ours, or a model that was added to an application. `name` picks one of several.

    Without `check_weights`, changed binary files and edited phases are let through, for `verify` to report.
    """
    root = Path(folder)
    with reading(root):
        manifest = choose_manifest(root, name)
        package = read_model(root, manifest, check_phases=check_weights)
        if check_weights:
            _check_weights(root, manifest)
        return package


def read_model(
    root: Path, manifest: Manifest, constants: ConstantReader = read_constant, check_phases: bool = True
) -> Package:
    """For a caller that holds the folder's lock."""
    try:
        content = validated(Content, {key: value for key, value in manifest.content.items() if key in _ENTRIES})
        options, outline = _deployment(root, content, manifest.path != MANIFEST), validated(Outline, content.outline)
        if lacking := vars(outline).keys() - content.outline.keys() - {"score", "query_vector"}:
            raise KeyError(min(lacking))
        interface = load_interface(content.interface, lambda file: read_bytes(root, f"{content.encoding}/{file}"))
        limits = released_limits(outline.checks) if content.limits is None else content.limits
        listing = Listing(outline, {}, {}, {message: Limit(limit) for message, limit in limits.items()})
        main = _read_definitions(root, content.main, listing, constants)
        if content.precomputed is not None:
            _read_definitions(root, content.precomputed, listing, constants)
        listing.functions = _callees_first(listing, root / content.main)
        _check_outline(listing, interface, content.indexed_field)
        package = Package(listing, interface, options, content.indexed_field, content.source)
    except (ConversionError, LookupError, TypeError, ValueError) as error:
        cause = f"the entry {error} is missing" if isinstance(error, KeyError) else str(error)
        raise PackageError(f"{root / manifest.path} is damaged ({cause}); convert the model again") from error
    if check_phases and (edits := other_rankings(package, main.settings, Application(root))):
        raise PackageError(
            f"in {main.path}, {edits[0]}; convert the model again, and put changes of your own in a profile that "
            "inherits this one"
        )
    return package


def _deployment(root: Path, content: Content, is_added: bool) -> Deployment:
    if lacking := set(FIRST_ENTRIES) - content.deployment.keys():
        raise KeyError(min(lacking))
    entries = {**content.settings, **content.deployment, "nearest_neighbor": None, "is_added": is_added}
    options = validated(Deployment, entries)
    if not options.stateless:
        # A field may have been imported since the conversion. Scoring needs no schema, so a broken one is no error.
        with suppress(PackageError):
            found = Application(root).schema(options.schema).fields
            unfed = [name for name, one in found.items() if not one.is_fed]
            return replace(options, unfed=unfed, document_fields=[name for name in found if name not in unfed])
    return options


def _check_weights(root: Path, manifest: Manifest) -> None:
    """Text may have been edited on purpose. A changed binary file is damage, and would give wrong scores silently."""
    for path, digest in manifest.digests.items():
        if path.endswith(".tbf") and digest_of(inside(root, path)) not in (digest, None):
            raise PackageError(
                f"the constant file {root / path} is damaged (its checksum has changed); convert the model again"
            )


def _read_text(root: Path, path: str) -> str:
    try:
        return read_bytes(root, path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise PackageError(f"{root / path} is not text; convert the model again") from error


def read_profile(root: Path, path: str) -> Profile:
    """The profile or model in one of our files. The user may have put others beside it."""
    found = list(profiles_in(parse(_read_text(root, path), root / path), root / path))
    if not found:
        raise PackageError(f"{root / path} is cut short, or holds no rank profile; convert the model again")
    return next((profile for profile in found if profile.name == Path(path).stem), found[0])


def _read_definitions(root: Path, path: str, listing: Listing, constants: ConstantReader) -> Profile:
    """Add the constants and functions of a profile or model."""
    profile, beside = read_profile(root, path), "models/" if path.endswith(".model") else ""
    for name, (type_text, value) in profile.constants.items():
        if not (file := re.fullmatch(r"file\s*:\s*(\S+)", value or "")):
            continue
        try:
            declared = parse_type(type_text)
            if declared.is_scalar or name in listing.constants or not is_identifier(name):
                raise ExpressionError("it must be a tensor with a name of its own")
        except ExpressionError as error:
            raise PackageError(
                f"constant {name} in {root / path} is damaged ({error}); convert the model again"
            ) from error
        listing.constants[name] = constants(existing_file(root, beside + file[1]), declared)
    for name, (parameters, expression) in profile.functions.items():
        if name in listing.functions or not is_identifier(name):
            raise PackageError(f"{root / path} has an illegal or second function {name}; convert the model again")
        if expression.startswith("file:"):
            stem = expression.removeprefix("file:").strip().removesuffix(".expression")
            expression = without_comments(_read_text(root, f"{beside or 'schemas/'}{stem}.expression"))
        if not parameters:
            listing.functions[name] = "\n".join(line.strip() for line in expression.strip().splitlines())
    return profile


def _callees_first(listing: Listing, path: Path) -> dict[str, str]:
    functions = listing.functions
    later = {name.encode() for name in functions}
    for name, text in functions.items():  # a quick look at all words, which settles it unless the file was edited
        code = text.encode(errors="replace")
        may_call = len(later) > _FEW_NAMES or any(other in code for other in later)
        if may_call and not later.isdisjoint(code.translate(_ONLY_WORDS).split()):
            break
        later.remove(name.encode())
    else:
        return dict(functions)
    calls = {name: sorted(functions.keys() & _WORD.findall(text)) for name, text in functions.items()}
    calls |= {name: [] for name in listing.outline.inputs.values() if name in functions}  # they stand for fields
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
