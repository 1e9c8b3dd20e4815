"""Adds a model to an application that is not ours, and takes it out again, changing none of the user's files."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tf2rank.errors import PackageError
from tf2rank.vespa.application.checks import checked, require_own_file
from tf2rank.vespa.application.fitting import Host
from tf2rank.vespa.package.deployed import ignored
from tf2rank.vespa.package.layout import ADDED_MODELS, IGNORE_FILE, MANIFEST, Layout, ignore_file
from tf2rank.vespa.package.manifest import Manifest, all_models, choose_model, inside, open_manifest
from tf2rank.vespa.package.neighbours import claims, models_in, stored_by
from tf2rank.vespa.package.package import Package
from tf2rank.vespa.package.staging import Saved, refuse_warnings, stage
from tf2rank.vespa.package.warnings import package_warnings
from tf2rank.vespa.package.writer import Change, changing, digest_of
from tf2rank.vespa.schema import Application
from tf2rank.vespa.schema.syntax import read_text

_STAMP_LENGTH = 10


def save_into(given: Package, folder: Path, schema: str | None = None, strict: bool = False) -> Saved:
    application = Application(folder)
    application.require_services()
    with changing(folder) as change:
        fitted = _fitted(given, application, schema)
        package = fitted.package
        warnings = [*package_warnings(package), *package.slow_forms, *fitted.warnings]
        layout = Layout(package, _stamp(package))
        notes = _ignore(change)
        warnings += ignored(change.root, layout.deployed_paths())
        digests = stage(change, layout)
        earlier = _clear_away(change, layout.main, warnings)
        refuse_warnings(warnings if strict else ())
        change.commit(after=[path for path in earlier if path not in digests and path != layout.manifest])
    return replace(fitted, warnings=warnings, notes=notes)


def _fitted(given: Package, application: Application, schema: str | None) -> Saved:
    if given.options.stateless:
        require_own_file(given, application)
        warning = "services.xml needs <model-evaluation/> in a container before Vespa serves the model"
        return Saved(given, [] if application.evaluates_models else [warning])
    host = Host(application, schema, given.options)
    package = host.fitted(given)
    require_own_file(package, application)
    lacking, warnings = checked(package, host)
    return Saved(package, warnings, lacking=lacking, offered=host.offered)


def _stamp(package: Package) -> str:
    """The same for the same content, and for no other."""
    layout, digest = Layout(package, "0" * _STAMP_LENGTH), hashlib.sha256()
    for _, chunks in layout.files():
        for chunk in chunks:
            digest.update(chunk)
    digest.update(layout.manifest_content({}))
    return digest.hexdigest()[:_STAMP_LENGTH]


def _ignore(change: Change) -> list[str]:
    """A .vespaignore that is there is the user's, so they are told what it lacks."""
    path = change.root / IGNORE_FILE
    if not os.path.lexists(path):
        change.write(IGNORE_FILE, [ignore_file().encode()])
        return []
    present = read_text(path).split() if path.is_file() else []
    lines = [line for line in ignore_file().splitlines()[1:] if line not in present]
    note = f"to keep what only tf2rank reads out of `vespa deploy`, add these lines to {IGNORE_FILE}:"
    return ["\n  ".join([note, *lines])] if lines else []


def _versions(root: Path, main: str) -> Iterator[tuple[Manifest, list[str]]]:
    """Each with its files, but not those that are the user's to edit. A merge in git can leave more than one."""
    if (root / MANIFEST).exists() and (own := open_manifest(root, MANIFEST)).main == main:
        yield own, [path for path in own.digests if path not in ("services.xml", IGNORE_FILE) and path[-3:] != ".sd"]
    for path in sorted(root.glob(f"{ADDED_MODELS}/{Path(main).stem}-{'?' * _STAMP_LENGTH}/{MANIFEST}")):
        with suppress(PackageError):
            manifest, stamp = open_manifest(root, path.relative_to(root).as_posix()), path.parent.name[-_STAMP_LENGTH:]
            if manifest.main == main:
                yield manifest, [file for file in manifest.digests if file == main or stamp in file]


def _clear_away(change: Change, main: str, warnings: list[str]) -> list[str]:
    """The files of the model that is there, main file first. Those that the user changed are set aside."""
    root = change.root
    written: dict[str, list[str]] = {main: []}
    manifests = []
    for manifest, paths in _versions(root, main):
        manifests.append(manifest.path)
        for path in paths:
            written.setdefault(path, []).append(manifest.digests[path])
    files = [path for path in written if inside(root, path).is_file()]
    for path in files:
        if digest_of(root / path) not in written[path]:
            warnings.append(f"{path} was not as tf2rank left it; your version is now {change.set_aside(path)}")
    return files + manifests


def remove(folder: Path, name: str) -> tuple[list[str], list[str]]:
    """Returns the fields that `encode` filled for this model alone, and the warnings."""
    choose_model(folder, name)
    with changing(folder) as change:
        main, path = choose_model(folder, name)
        application = Application(folder)
        _require_no_subprofile(application, main)
        others = [model for model in models_in(folder, application.schema_names) if model.path != path]
        stored = stored_by(folder, open_manifest(folder, path)) if (folder / path).exists() else {}
        needed = claims(folder, others)
        warnings: list[str] = []
        files = _clear_away(change, main.relative_to(folder).as_posix(), warnings)
        is_last = len(all_models(folder)) == 1
        if is_last and digest_of(folder / IGNORE_FILE) == hashlib.sha256(ignore_file().encode()).hexdigest():
            files.append(IGNORE_FILE)
        change.commit(after=files)
    return [name for name, field in stored.items() if field.is_derived and name.lower() not in needed], warnings


def _require_no_subprofile(application: Application, main: Path) -> None:
    for schema in map(application.schema, application.schema_names if main.suffix == ".profile" else ()):
        ours = schema.profiles.get(main.stem)
        for profile in schema.own_profiles if ours and ours.path == main else ():
            if main.stem in profile.parents and profile.path != main:
                raise PackageError(
                    f"rank profile {profile.name} in {profile.path} inherits {main.stem}, and Vespa would refuse it "
                    "without; remove or change that one first"
                )
