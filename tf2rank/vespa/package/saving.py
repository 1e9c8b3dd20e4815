"""Writes a whole application so that it appears whole or not at all, and so that nothing of the user's is lost."""

from __future__ import annotations

import hashlib
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from tf2rank.errors import PackageError
from tf2rank.vespa.package.layout import MANIFEST, Layout
from tf2rank.vespa.package.manifest import open_manifest

if TYPE_CHECKING:
    from tf2rank.vespa.package.package import Package

EDITED = "tf2rank-edited"  # where files go that the user changed and that had to make way
_STAGING = ".tf2rank-staging-"


def write_file(path: Path, chunks: Iterable[bytes]) -> str:
    """Returns the digest of what was written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha256()
    with path.open("wb") as file:
        for chunk in chunks:
            file.write(chunk)
            digest.update(chunk)
    return digest.hexdigest()


def digest_of(path: Path) -> str | None:
    if path.is_symlink() or not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def place_for_edited(relative: str, *roots: Path) -> str:
    """A path under EDITED that is free in each of the folders."""
    place, count = f"{EDITED}/{relative}", 1
    while any(os.path.lexists(root / place) for root in roots):
        count += 1
        place = f"{EDITED}/{relative}.{count}"
    return place


def save(package: Package, folder: Path) -> list[str]:
    """Returns a warning for each file of the user's that had to be moved."""
    try:
        return _save(Layout(package), folder.resolve())
    except OSError as error:
        raise PackageError(
            f"cannot write the package {folder}: {error.strerror or error}; nothing was changed"
        ) from error


def _save(layout: Layout, target: Path) -> list[str]:
    earlier = _earlier_digests(target)
    # The working directory and a mount point must stay the directories that they are.
    in_place = target.is_dir() and (
        Path.cwd().is_relative_to(target) or os.path.ismount(target) or not os.access(target.parent, os.W_OK)
    )
    new_parents = [parent for parent in target.parents if not parent.exists()]
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=_STAGING, dir=target if in_place else target.parent))
    staged = scratch / "package"
    try:
        digests = {path: write_file(staged / path, chunks) for path, chunks in layout.files()}
        write_file(staged / MANIFEST, [layout.manifest_content(digests)])
        warnings = _carry_over(target, staged, earlier, digests, layout)
        if in_place:
            _replace_files(staged, target)
        else:
            _replace_folder(staged, target)
        new_parents.clear()
        return warnings
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        for parent in new_parents:
            with suppress(OSError):
                parent.rmdir()


def _earlier_digests(target: Path) -> dict[str, str]:
    if not target.exists():
        return {}
    if not target.is_dir():
        raise PackageError(f"{target} is a file; choose a folder for the package")
    if (target / MANIFEST).exists():
        return open_manifest(target, MANIFEST).digests
    if any(not entry.name.startswith(_STAGING) for entry in target.iterdir()):
        remedy = (
            "add the model to it with --into" if (target / "services.xml").exists() else "choose a new or empty one"
        )
        raise PackageError(f"the folder {target} is not a package that tf2rank wrote, so it is left alone; {remedy}")
    return {}


def _entries(root: Path) -> Iterator[str]:
    """Every file, link and empty folder. Links are not followed."""
    pending = [root] if root.exists() else []
    while pending:
        folder = pending.pop()
        children = sorted(child for child in folder.iterdir() if not child.name.startswith(_STAGING))
        if not children and folder != root:
            yield folder.relative_to(root).as_posix()
        for child in children:
            if child.is_dir() and not child.is_symlink():
                pending.append(child)
            else:
                yield child.relative_to(root).as_posix()


def _carry_over(old: Path, new: Path, earlier: dict[str, str], digests: dict[str, str], layout: Layout) -> list[str]:
    """Bring along what the user added or edited."""
    warnings = []
    for path in _entries(old):
        digest = digest_of(old / path) if path in earlier or path in digests else None
        if path == MANIFEST or (digest is not None and digest in (earlier.get(path), digests.get(path))):
            continue
        place = path
        if _is_real_folder(old / path):
            with suppress(FileExistsError, NotADirectoryError):
                (new / path).mkdir(parents=True)
            continue
        if path in layout.application_files():
            if earlier.get(path) != digests[path]:
                raise PackageError(
                    f"you have edited {old / path}, and this model needs another version of it; move the file away "
                    "and merge the two afterwards, or write the package to a new folder"
                )
            (new / path).unlink()
        elif path in earlier or os.path.lexists(new / path):
            place = place_for_edited(path, old, new)
            warnings.append(f"{path} was not as tf2rank left it, and had to make way; it is now {place}")
        _link(old / path, new / place)
        for folder in Path(path).parents[:-1] if place == path else ():
            (new / folder).chmod((old / folder).stat().st_mode | stat.S_IRWXU)  # a private folder stays private
    return warnings


def _is_real_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _link(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, target, follow_symlinks=False)
    except (NotImplementedError, OSError):
        shutil.copy2(source, target, follow_symlinks=False)


def _replace_folder(staged: Path, target: Path) -> None:
    if not target.exists():
        staged.rename(target)
        return
    shutil.copymode(target, staged)
    if _exchange(staged, target):
        return
    # Between these two renames the earlier package is whole, but under another name.
    aside = target.rename(target.with_name(f"{target.name}.{staged.parent.name.removeprefix(_STAGING)}.old"))
    try:
        staged.rename(target)
    except BaseException:
        aside.rename(target)
        raise
    shutil.rmtree(aside, ignore_errors=True)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, where the system can."""
    if sys.platform not in ("linux", "darwin"):
        return False
    import ctypes

    library, swap, here = ctypes.CDLL(None), 2, -100  # RENAME_EXCHANGE or RENAME_SWAP, and AT_FDCWD
    if hasattr(library, "renameat2"):
        return bool(library.renameat2(here, bytes(first), here, bytes(second), swap) == 0)
    return hasattr(library, "renamex_np") and library.renamex_np(bytes(first), bytes(second), swap) == 0


def _replace_files(staged: Path, target: Path) -> None:
    """Everything has been written by now, so all that is left is a quick run of renames."""
    wanted = sorted(_entries(staged), key=lambda path: (not path.startswith(EDITED), path != MANIFEST))
    stale = set(_entries(target)).difference(wanted)
    for path in wanted:
        for parent in reversed(Path(path).parents[:-1]):
            if parent.as_posix() in stale and not _is_real_folder(target / parent):
                (target / parent).unlink()  # a link or a file where a folder must be; it has been carried over
            stale.discard(parent.as_posix())
        (target / path).parent.mkdir(parents=True, exist_ok=True)
        if not _is_real_folder(staged / path):
            (staged / path).replace(target / path)
    for path in stale:
        with suppress(OSError):
            (target / path).unlink()
