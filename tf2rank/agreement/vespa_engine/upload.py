"""A copy of what `vespa deploy` would upload. Deployment writes files of its own into an application."""

import os
import shutil
from fnmatch import fnmatchcase
from pathlib import Path

from tf2rank.errors import PackageError


def uploaded(folder: Path, scratch: Path) -> Path:
    try:
        listing = folder / ".vespaignore"
        lines = listing.read_text(errors="replace").splitlines() if listing.is_file() else []
        patterns = [line.strip() for line in lines if line.strip()[:1] not in ("", "#")]

        def left_out(parent: str, names: list[str]) -> list[str]:
            inner = Path(parent).relative_to(folder)
            return [
                name
                for name in names
                if name.startswith(".")
                or name == "models.generated"
                or any(_matches(pattern, inner / name) for pattern in patterns)
            ]

        return shutil.copytree(folder, scratch / "application", True, left_out, _link_or_copy)
    except OSError as error:
        raise PackageError(f"cannot copy {folder} for Vespa to deploy: {error}") from error


def _matches(pattern: str, path: Path) -> bool:
    """Unlike git's, a pattern is of the whole path from the root, and a wildcard stops at a slash."""
    if pattern.endswith("/"):
        return path.as_posix().startswith(pattern)
    parts = pattern.replace("[^", "[!").split("/")
    return len(parts) == len(path.parts) and all(map(fnmatchcase, path.parts, parts))


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
