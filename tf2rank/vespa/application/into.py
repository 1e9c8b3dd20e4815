"""Adds a model to an application that is not ours, changing none of its files."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tf2rank.errors import PackageError
from tf2rank.vespa.application.schemas import choose_schema, fitted_to, schema_fields, without_comments
from tf2rank.vespa.package.bindings import can_stand_for
from tf2rank.vespa.package.layout import ADDED_MODELS, MANIFEST, Layout
from tf2rank.vespa.package.manifest import inside, manifest_named_by, open_manifest
from tf2rank.vespa.package.package import Package
from tf2rank.vespa.package.saving import digest_of, place_for_edited, write_file

_STAMP_LENGTH = 10


def save_into(given: Package, application: Path, schema: str | None) -> list[str]:
    package = _fitted(given, application, schema)
    lacking = [] if package.options.stateless else _lacking_fields(package, application)
    layout = Layout(package, _stamp(package))
    try:
        _check_names(layout, application)
        given.warnings.extend(_keep_edits(layout, application))
        _write(layout, application)
    except OSError as error:
        raise PackageError(
            f"cannot write into {application}: {error.strerror or error}; nothing was changed"
        ) from error
    _remove_earlier_versions(layout, application)
    given.warnings.extend([warning for warning in package.warnings if warning not in given.warnings])
    if package.options.stateless and "<model-evaluation" not in without_comments(application / "services.xml"):
        given.warnings.append("services.xml needs <model-evaluation/> in a container before Vespa serves the model")
    return lacking


def _fitted(package: Package, application: Path, schema: str | None) -> Package:
    options = package.options
    if options.stateless:
        if not (application / "services.xml").is_file():
            choose_schema(application, schema)
        return package
    if schema is None and options.schema != type(options).schema:
        schema = options.schema if (application / "schemas" / f"{options.schema}.sd").exists() else None
    fitted = fitted_to(options, application, schema)
    if fitted.declared != options.declared:
        return package.with_deployment(schema=fitted.schema, declared=fitted.declared)
    options = replace(options, schema=fitted.schema)
    return Package(package.listing, package.interface, options, package.indexed_field, package.source)


def _lacking_fields(package: Package, application: Path) -> list[str]:
    existing, declarations = schema_fields(application, package.schema), package.field_declarations
    spellings = {name.lower(): name for name in existing}
    where = application / "schemas" / f"{package.schema}.sd"
    inputs = {wiring.sources[0].name: name for name, wiring in package.wirings.items() if wiring.sources}
    lacking = []
    for source in package.document_sources:
        field = existing.get(source.name)
        rebind = (
            f"take the input from an attribute with --bind '{inputs.get(source.name, source.name)}=attribute(NAME)'"
        )
        if field is None and source.name.lower() in spellings:
            other = spellings[source.name.lower()]
            raise PackageError(f"{where} has a field {other}, so it cannot also have {source.name}; {rebind}")
        if field is None:
            lacking.append(declarations[source.name])
        elif source.type == "text":
            continue
        elif not can_stand_for(field.type, source.type):
            raise PackageError(
                f"field {source.name} in {where} is of type {field.type}, but the model needs {source.type}; "
                f"change its type, or {rebind}, which also adapts cell types and dimension names"
            )
        elif not field.is_attribute:
            raise PackageError(f"ranking cannot read field {source.name} in {where}; add `attribute` to its indexing")
        elif source == package.indexed_source and field.type and package.options.distance_metric not in field.body:
            raise PackageError(
                f"field {source.name} in {where} would find other neighbours than the model does; declare it as\n"
                + declarations[source.name]
            )
    return lacking


def _stamp(package: Package) -> str:
    """The same for the same content, and for no other."""
    layout, digest = Layout(package, "0" * _STAMP_LENGTH), hashlib.sha256()
    for _, chunks in layout.files():
        for chunk in chunks:
            digest.update(chunk)
    digest.update(layout.manifest_content({}))
    return digest.hexdigest()[:_STAMP_LENGTH]


def _check_names(layout: Layout, application: Path) -> None:
    package, main = layout.package, application / layout.main
    earlier = manifest_named_by(main)
    if earlier == MANIFEST:
        raise PackageError(f"{application} is the package of a model named {package.name}; use -o, or another --name")
    if earlier is None and os.path.lexists(main):
        raise PackageError(f"{main} was not written by tf2rank, so it is left alone; give the model another --name")
    if package.options.stateless:
        return
    schemas = application / "schemas"
    for path in [schemas / f"{package.schema}.sd", *sorted((schemas / package.schema).rglob("*.profile"))]:
        text = "" if path == main else without_comments(path)
        if re.search(rf"\brank-profile\s+{package.name}(?![\w-])", text):
            raise PackageError(f"{path} already has a rank profile {package.name}; give the model another --name")
        # A schema's profiles share one space of names for the constants that they read from files.
        for name in re.findall(r"^[ \t]*(?:constant\()?(\w+)\)?:?[ \t]+tensor\S*[ \t]*file:", text, re.MULTILINE):
            if name in package.listing.constants:
                raise PackageError(f"{path} already has a constant {name}; give the model another --name")


def _keep_edits(layout: Layout, application: Path) -> list[str]:
    """Copy aside those of the earlier version's files that the user changed."""
    earlier = manifest_named_by(application / layout.main)
    if earlier is None:
        return []
    has_manifest = inside(application, earlier).exists()
    digests = open_manifest(application, earlier).digests if has_manifest else {layout.main: ""}
    warnings = []
    for path, digest in digests.items():
        if inside(application, path).is_file() and digest_of(application / path) != digest:
            place = place_for_edited(path, application)
            inside(application, place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(application / path, application / place)
            warnings.append(f"{path} was not as tf2rank left it, and has been replaced; your version is {place}")
    return warnings


def _write(layout: Layout, application: Path) -> None:
    """Nothing refers to the new files until the main one is renamed into place."""
    partial = inside(application, f"{layout.folder}/partial")
    staged_main = partial.with_name("main")
    created: list[Path] = []

    def place(source: Path, path: str) -> None:
        target = inside(application, path)
        created.extend(part for part in [*reversed(target.parents), target] if not os.path.lexists(part))
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)

    created.extend(parent for parent in reversed(partial.parents) if not parent.exists())
    try:
        digests = {}
        for path, chunks in layout.files():
            digests[path] = write_file(staged_main if path == layout.main else partial, chunks)
            if path != layout.main:
                place(partial, path)
        write_file(partial, [layout.manifest_content(digests)])
        place(partial, layout.manifest)
        place(staged_main, layout.main)
    except BaseException:
        if manifest_named_by(application / layout.main) != layout.manifest:
            _remove([partial, staged_main, *reversed(created)])
        _remove([partial, staged_main])
        raise


def _remove(paths: list[Path]) -> None:
    """Files, and folders that are empty."""
    for path in paths:
        with suppress(OSError):
            path.rmdir() if path.is_dir() else path.unlink()


def _remove_earlier_versions(layout: Layout, application: Path) -> None:
    for path in sorted(application.glob(f"{ADDED_MODELS}/{layout.package.name}-*/{MANIFEST}")):
        relative, stamp = path.relative_to(application).as_posix(), path.parent.name.rpartition("-")[2]
        with suppress(PackageError):
            manifest = open_manifest(application, relative)
            if (
                relative == layout.manifest
                or manifest.content.get("main") != layout.main
                or len(stamp) != _STAMP_LENGTH
            ):
                continue
            files = [inside(application, name) for name in [*manifest.digests, relative] if stamp in name]
            folders = {
                parent
                for file in files
                for parent in file.parents
                if stamp in parent.name or stamp in parent.parent.name
            }
            _remove([*files, *sorted(folders, reverse=True)])
