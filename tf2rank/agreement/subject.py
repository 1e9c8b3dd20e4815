"""What is verified: a SavedModel, the options that it was converted with, and the package as read from its folder."""

from dataclasses import dataclass, fields, replace
from pathlib import Path

from tf2rank import model
from tf2rank.errors import ConversionError, PackageError
from tf2rank.importer import Imported, Request, Unconvertible
from tf2rank.importer.tensorflow.endpoints import Endpoints, find_endpoints
from tf2rank.options import Options
from tf2rank.savedmodel import SavedModel, open_saved_model
from tf2rank.savedmodel.locate import locate
from tf2rank.vespa import Package
from tf2rank.vespa.package.reader import read_package
from tf2rank.vespa.package.saving import save


@dataclass(frozen=True)
class Subject:
    saved: SavedModel
    graph_file: Path
    options: Options
    endpoints: Endpoints
    package: Package
    folder: Path

    # A conversion made now. A package's model may no longer convert, for one because its plugin was not given.
    imported: Imported | None
    fresh: Package | None


def converted(saved_model: Path, options: Options, scratch: Path) -> Subject:
    saved, imported = model.imported(saved_model, options)
    folder = scratch / "package"
    save(model.packaged(saved, imported, options), folder)
    package = read_package(folder, check_weights=False)
    graph_file = locate(saved_model).graph_file
    return Subject(saved, graph_file, options, imported.endpoints, package, folder, imported, None)


def opened(saved_model: Path, folder: Path, given: dict[str, object]) -> Subject:
    # Changed weights are for the comparison to find and place.
    package = read_package(folder, None if given.get("name") is None else str(given["name"]), check_weights=False)
    return of_package(saved_model, package, folder, given, str(folder))


def of_package(saved_model: Path, package: Package, folder: Path, given: dict[str, object], label: str) -> Subject:
    """`label` stands for the package in messages."""
    wanted = Options.of(**given)
    options = replace(Options.from_json(package.source), plugins=wanted.plugins)
    for key in (option.name for option in fields(Options) if given.get(option.name) is not None):
        if _plain(getattr(wanted, key)) != _plain(getattr(options, key)):
            raise ConversionError(
                f"{label} was converted with {key}={getattr(options, key)!r}, not {getattr(wanted, key)!r}. "
                "A package keeps its options, so leave that one out, or convert again."
            )
    imported, fresh = None, None
    try:
        saved, imported = model.imported(saved_model, options)
        endpoints = imported.endpoints
    except Unconvertible:
        saved = open_saved_model(saved_model, options.tags)
        endpoints = find_endpoints(saved, Request.of(options), package.interface.inputs)
    _require_same_signature(package, endpoints, f"{label} was not converted from {saved_model}")
    if imported is not None:
        fresh = model.repackaged(saved, imported, package)
    return Subject(saved, locate(saved_model).graph_file, options, endpoints, package, folder, imported, fresh)


def _plain(value: object) -> object:
    return sorted(value) if isinstance(value, list | tuple) else value


def _require_same_signature(package: Package, endpoints: Endpoints, complaint: str) -> None:
    columns = {given.columns for given in package.interface.inputs}
    ours = sorted(f"{given.name} ({given.dtype})" for given in package.interface.inputs if given.name not in columns)
    theirs = sorted(f"{source.name} ({source.dtype})" for source in endpoints.sources)
    if ours != theirs:
        raise PackageError(f"{complaint}: it takes {ours}, and the SavedModel {theirs}. Pass the matching pair.")
    ours, theirs = sorted(o.name for o in package.interface.outputs), sorted(sink.name for sink in endpoints.sinks)
    if ours != theirs:
        raise PackageError(f"{complaint}: it gives {ours}, and the SavedModel {theirs}. Pass the matching pair.")
