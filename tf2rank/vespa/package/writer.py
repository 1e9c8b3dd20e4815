"""The one way in which a folder is changed: under a lock, staged first, and then all at once.

Where the folder can be swapped for a new one, that is the change. Elsewhere a journal lists the renames before the
first is made, and whoever next opens the folder finishes them if the writer was killed.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tf2rank.errors import PackageError
from tf2rank.vespa.package.layout import EDITED, STAGING
from tf2rank.vespa.package.manifest import inside

_JOURNAL = "journal.json"
_BINARY = (".tbf", ".bin")


class Overtaken(Exception):
    """Another process made the folder while this one was writing it for the first time."""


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
    """We write no carriage returns in text, so those that git or an editor adds do not count."""
    if path.is_symlink() or not path.is_file():
        return None
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk if path.suffix in _BINARY else chunk.replace(b"\r", b""))
    return digest.hexdigest()


@contextmanager
def _locked(folder: Path, exclusive: bool = True, wait: bool = True) -> Iterator[bool]:
    """Whether the lock is held. It is on the folder itself, so it leaves no file, and it ends with the process."""
    if sys.platform == "win32" or (folder.exists() and not os.access(folder, os.R_OK)):
        yield False
        return
    import fcntl

    while True:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            is_held = False
            with suppress(OSError):  # it is taken, or the file system has no locks
                fcntl.flock(
                    descriptor, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | (0 if wait else fcntl.LOCK_NB)
                )
                is_held = True
            if os.path.samestat(os.fstat(descriptor), os.stat(folder)):  # else it was swapped during the wait
                yield is_held
                return
        finally:
            os.close(descriptor)


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """No save changes the folder meanwhile, and none is half done."""
    while folder.is_dir():
        with _locked(folder, exclusive=False):
            if not _journals(folder):
                yield
                return
        with _locked(folder):
            _finish_journals(folder)
    yield


@contextmanager
def changing(folder: Path) -> Iterator[Change]:
    """Unless the change is committed, the folder stays as it is."""
    root = folder.resolve()
    try:
        with ExitStack() as stack:
            is_new = not root.exists()
            if is_new:
                stack.callback(_remove_empty, [parent for parent in root.parents if not parent.exists()])
                root.parent.mkdir(parents=True, exist_ok=True)
            elif not root.is_dir():
                raise PackageError(f"{folder} is a file; choose a folder for the package")
            else:
                stack.enter_context(_locked(root))
                _finish_journals(root)
                _clear_staging(root)
            _clear_staging(root.parent)
            change = Change(root, _new_staging(root.parent if is_new else root, stack), is_new)
            stack.callback(change.discard)
            yield change
    except OSError as error:
        raise PackageError(f"cannot write into {folder}: {error.strerror or error}; nothing was changed") from error


def _new_staging(parent: Path, stack: ExitStack) -> Path:
    """Its lock tells other processes that it is not left over."""
    while True:
        staging = Path(tempfile.mkdtemp(prefix=STAGING, dir=parent))
        with suppress(FileNotFoundError):  # it was cleared before it was locked
            stack.enter_context(_locked(staging))
            return staging


def _clear_staging(parent: Path) -> None:
    for staging in parent.glob(f"{STAGING}*"):
        with suppress(OSError), _locked(staging, wait=False) as is_left_over:
            if is_left_over and not (staging / _JOURNAL).exists():
                shutil.rmtree(staging, ignore_errors=True)


class Change:
    def __init__(self, root: Path, staging: Path, is_new: bool) -> None:
        self.root, self.is_new = root, is_new
        self._staging = staging
        self._written: list[str] = []
        self.staged.mkdir()

    @property
    def staged(self) -> Path:
        return self._staging / "package"

    def write(self, path: str, chunks: Iterable[bytes], before: str | None = None) -> str:
        """Files appear in the order in which they were written, or `before` another. Returns the digest."""
        self._written.insert(self._written.index(before) if before else len(self._written), path)
        return write_file(self.staged / path, chunks)

    def withdraw(self, path: str) -> None:
        self._written.remove(path)
        (self.staged / path).unlink()

    def set_aside(self, path: str) -> str:
        """Keep a file of the user's that has to make way. Returns where."""
        place, count = f"{EDITED}/{path}", 1
        while os.path.lexists(self.root / place) or place in self._written:
            count += 1
            place = f"{EDITED}/{path}.{count}"
        _link(self.root / path, self.staged / place)
        self._written.insert(0, place)
        return place

    def commit(self, before: Sequence[str] = (), after: Sequence[str] = (), swap: bool = False) -> None:
        """Remove the files `before`, put the written ones in place, and remove those `after`."""
        if self.is_new:
            try:
                self.staged.rename(self.root)
            except OSError:
                if self.root.exists():
                    raise Overtaken from None
                raise
        elif not (swap and self._swap({*before, *after})):
            self._require_room(before, after)
            steps = {"before": before, "written": self._written, "after": after}
            (self._staging / "steps").write_text(json.dumps(steps))
            (self._staging / "steps").rename(self._staging / _JOURNAL)
            try:
                _finish(self.root, self._staging)
            except KeyboardInterrupt:
                _finish_journals(self.root)
                raise

    def discard(self) -> None:
        if not (self._staging / _JOURNAL).exists():
            shutil.rmtree(self._staging, ignore_errors=True)

    def _require_room(self, before: Sequence[str], after: Sequence[str]) -> None:
        """There is no way back from the first rename, so find now what would stop a later one."""
        for path in [*before, *self._written, *after]:
            blocked = next((parent for parent in reversed(Path(path).parents) if parent.as_posix() in before), None)
            target = self.root / (blocked or path)
            inside(self.root, target.parent.relative_to(self.root).as_posix())
            folder = next(parent for parent in target.parents if os.path.lexists(parent))
            if not folder.is_dir() or (is_real_folder(target) and path in self._written):
                raise PackageError(f"{target if folder.is_dir() else folder} is in the way of {path}; move it away")
            if not os.access(folder, os.W_OK):
                raise PackageError(f"cannot write into {folder}: Permission denied; nothing was changed")

    def _swap(self, removed: set[str]) -> bool:
        """The working directory and a mount point must stay the directories that they are."""
        if Path.cwd().is_relative_to(self.root):
            return False
        within = self._staging
        try:
            self._staging = within.rename(self.root.parent / within.name)
        except OSError:
            return False
        for path in entries(self.root):
            if path not in removed and not os.path.lexists(self.staged / path):
                _carry_over(self.root, self.staged, path)
        shutil.copymode(self.root, self.staged)
        if _exchange(self.staged, self.root):
            return True
        self._staging = self._staging.rename(within)
        return False


def entries(root: Path) -> Iterator[str]:
    """Every file, link and empty folder. Links are not followed."""
    pending = [root]
    while pending:
        folder = pending.pop()
        children = sorted(child for child in folder.iterdir() if not child.name.startswith(STAGING))
        if not children and folder != root:
            yield folder.relative_to(root).as_posix()
        for child in children:
            if is_real_folder(child):
                pending.append(child)
            else:
                yield child.relative_to(root).as_posix()


def is_real_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _carry_over(old: Path, new: Path, path: str) -> None:
    if is_real_folder(old / path):
        (new / path).mkdir(parents=True)
    else:
        _link(old / path, new / path)
    for folder in Path(path).parents[:-1]:
        (new / folder).chmod((old / folder).stat().st_mode | stat.S_IRWXU)  # a private folder stays private


def _link(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, target, follow_symlinks=False)
    except (NotImplementedError, OSError):
        shutil.copy2(source, target, follow_symlinks=False)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, where the system can."""
    if sys.platform not in ("linux", "darwin"):
        return False
    import ctypes

    library, swap, here = ctypes.CDLL(None), 2, -100  # RENAME_EXCHANGE or RENAME_SWAP, and AT_FDCWD
    if hasattr(library, "renameat2"):
        return bool(library.renameat2(here, bytes(first), here, bytes(second), swap) == 0)
    return hasattr(library, "renamex_np") and library.renamex_np(bytes(first), bytes(second), swap) == 0


def _journals(root: Path) -> list[Path]:
    return sorted(root.glob(f"{STAGING}*/{_JOURNAL}"))


def _finish_journals(root: Path) -> None:
    for journal in _journals(root):
        _finish(root, inside(root, journal.parent.name))


def _finish(root: Path, staging: Path) -> None:
    """Each step may already have been taken."""
    try:
        steps = json.loads((staging / _JOURNAL).read_bytes())
        moves = [(_entry(staging, f"package/{path}"), path) for path in steps["written"]]
        if moves and os.path.lexists(moves[0][0]):
            _remove(root, steps["before"])
        for source, path in moves:
            if os.path.lexists(source):
                target = _entry(root, path)
                target.parent.mkdir(parents=True, exist_ok=True)
                source.replace(target)
        _remove(root, steps["after"])
        _remove_empty(
            [root / folder for path in steps["before"] + steps["after"] for folder in Path(path).parents[:-1]]
        )
        (staging / _JOURNAL).unlink()
    except (OSError, LookupError, TypeError, ValueError) as error:
        raise PackageError(
            f"a save into {root} stopped half way, and cannot be finished ({error}). Do not deploy it: mend that and "
            f"run any tf2rank command on it, or delete {staging} and convert again"
        ) from error
    shutil.rmtree(staging, ignore_errors=True)


def _entry(root: Path, path: str) -> Path:
    """A journal is as untrusted as the rest of a package. The entry itself may be a link, as it is not followed."""
    if Path(path).name in ("", ".."):
        raise ValueError(f"{path!r} is no file")
    return inside(root, Path(path).parent.as_posix()) / Path(path).name


def _remove(root: Path, paths: Iterable[str]) -> None:
    for path in paths:
        _entry(root, path).unlink(missing_ok=True)


def _remove_empty(folders: Iterable[Path]) -> None:
    for folder in sorted(set(folders), reverse=True):
        with suppress(OSError):
            folder.rmdir()
