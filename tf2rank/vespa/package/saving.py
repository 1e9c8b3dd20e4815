"""Saves a whole application, in place of an earlier one of ours, so that nothing of the user's is lost."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from tf2rank.errors import PackageError
from tf2rank.vespa.package.deployed import ignored
from tf2rank.vespa.package.layout import IGNORE_FILE, MANIFEST, Layout
from tf2rank.vespa.package.manifest import Manifest, open_manifest
from tf2rank.vespa.package.neighbours import changes_for_documents, models_in, require_no_sharing, stored_by
from tf2rank.vespa.package.package import Package
from tf2rank.vespa.package.staging import Saved, refuse_warnings, stage
from tf2rank.vespa.package.subprofiles import require_valid_subprofiles
from tf2rank.vespa.package.warnings import package_warnings
from tf2rank.vespa.package.writer import Change, Overtaken, changing, digest_of, entries, is_real_folder


def save(given: Package, folder: Path, strict: bool = False) -> Saved:
    package = given.standing_alone()
    while True:
        with suppress(Overtaken), changing(folder) as change:
            return _save(package, change, strict)


def _save(package: Package, change: Change, strict: bool) -> Saved:
    root, layout = change.root, Layout(package)
    earlier = None if change.is_new else _earlier_manifest(root)
    warnings = [*package_warnings(package), *package.slow_forms]
    if earlier:
        added = [model for model in models_in(root, {package.schema}) if model.path != MANIFEST]
        require_no_sharing(package.stored, root, added)
        require_valid_subprofiles(package, root)
        warnings += changes_for_documents(stored_by(root, earlier), package.stored)
    digests = stage(change, layout)
    warnings += ignored(root, layout.deployed_paths())
    stale = _make_way(change, layout, earlier.digests, digests, warnings) if earlier else []
    refuse_warnings(warnings if strict else ())
    # Until the new main file is there, Vespa must find no model rather than a mix of two.
    mains = [path for path in stale if path.endswith((".profile", ".model"))]
    change.commit(before=list(dict.fromkeys([*mains, *stale])), swap=True)
    return Saved(package, warnings)


def _earlier_manifest(root: Path) -> Manifest | None:
    if (root / MANIFEST).exists():
        return open_manifest(root, MANIFEST)
    if any(entries(root)):
        remedy = "add the model to it with --into" if (root / "services.xml").exists() else "choose a new or empty one"
        raise PackageError(f"the folder {root} is not a package that tf2rank wrote, so it is left alone; {remedy}")
    return None


def _make_way(
    change: Change, layout: Layout, earlier: Mapping[str, str], digests: Mapping[str, str], warnings: list[str]
) -> list[str]:
    """Returns the files to remove. What the user added stays, and what they edited stays or is set aside."""
    root, users, stale = change.root, layout.application_files(), []
    for path in entries(root):
        is_ours = path in earlier or path in digests
        if path == MANIFEST or is_real_folder(root / path) or not (is_ours or os.path.lexists(change.staged / path)):
            continue
        digest = digest_of(root / path)
        is_edited = digest is None or digest not in (earlier.get(path), digests.get(path))
        if is_edited and path in users:
            if earlier.get(path) != digests[path] and path != IGNORE_FILE:
                raise PackageError(
                    f"you have edited {root / path}, and this model needs another version of it; move the file away "
                    "and merge the two afterwards, or write the package to a new folder"
                )
            change.withdraw(path)
        elif is_edited:
            place = change.set_aside(path)
            warnings.append(f"{path} was not as tf2rank left it, and had to make way; it is now {place}")
            stale.append(path)
        elif path not in users:
            stale.append(path)
    return stale
