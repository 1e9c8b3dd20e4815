"""Finds and opens manifests. They are untrusted, and so is every path in them."""

import json
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from tf2rank.errors import PackageError
from tf2rank.vespa.package.layout import FORMAT, MANIFEST, SIGNATURE
from tf2rank.vespa.schema.spelling import did_you_mean


def inside(folder: Path, relative: object) -> Path:
    """The file at a path that a package names, which must not leave its folder by .. or by a link."""
    if isinstance(relative, str) and relative and "\0" not in relative and ".." not in PurePosixPath(relative).parts:
        path = folder / relative
        try:
            if path.resolve().is_relative_to(folder.resolve()):
                return path
        except (OSError, RuntimeError, ValueError):
            pass  # a loop of links, or no legal path at all
    raise PackageError(
        f"the package {folder} names the file {relative!r}, which is not within it; convert the model again"
    )


def existing_file(folder: Path, relative: object) -> Path:
    path = inside(folder, relative)
    try:
        if path.is_file():
            return path
    except OSError:
        pass
    raise PackageError(f"the package {folder} lacks its file {relative!r}; convert the model again")


def read_bytes(folder: Path, relative: object) -> bytes:
    path = existing_file(folder, relative)
    try:
        return path.read_bytes()
    except OSError as error:
        raise PackageError(f"cannot read {path}: {error.strerror}") from error


@dataclass(frozen=True)
class Manifest:
    path: str  # within the package
    content: dict[str, Any]

    @property
    def main(self) -> str:
        return str(self.content.get("main"))

    @property
    def name(self) -> str:
        return PurePosixPath(self.main).stem

    @property
    def digests(self) -> dict[str, str]:
        """The SHA-256 of each file as it was written."""
        files = self.content.get("files")
        return files if isinstance(files, dict) else {}


def open_manifest(folder: Path, path: str) -> Manifest:
    try:
        content = json.loads(read_bytes(folder, path))
    except (RecursionError, ValueError) as error:
        raise PackageError(f"{folder / path} is damaged ({error}); remove the package and convert again") from error
    version = content.get("format") if isinstance(content, dict) else None
    if type(version) is not int or version < 1:
        raise PackageError(f"{folder / path} has no format version; remove the package and convert again")
    if version > FORMAT:
        raise PackageError(
            f"{folder / path} has format {version}, from a newer tf2rank; this one reads up to format {FORMAT}. "
            "Upgrade tf2rank"
        )
    return Manifest(path, content)


def manifest_named_by(main_file: Path) -> str | None:
    """The path at the top of a profile or model that we wrote."""
    try:
        if not main_file.is_file():
            return None
        with main_file.open("rb") as file:
            lines = [line.strip() for line in file.read(2000).decode(errors="replace").splitlines()]
    except OSError:
        return None
    return next((line.removeprefix(SIGNATURE) for line in lines if line.startswith(SIGNATURE)), None)


def all_models(folder: Path) -> dict[Path, str]:
    """The main file of the package's own model and of each that was added, with the path of its manifest."""
    own = {folder / open_manifest(folder, MANIFEST).main: MANIFEST} if (folder / MANIFEST).exists() else {}
    mains = [*sorted(folder.glob("schemas/*/*.profile")), *sorted(folder.glob("models/*.model"))]
    return own | {main: path for main in mains if (path := manifest_named_by(main)) and path != MANIFEST}


def choose_model(root: Path, name: str | None) -> tuple[Path, str]:
    """Its main file, and the path of its manifest. `name` is the model's, or SCHEMA/NAME."""
    if not root.is_dir():
        raise PackageError(f"{root} is not a folder; give the one that `tf2rank convert` wrote")
    found = all_models(root)
    if not found:
        is_model = any((root / file).exists() for file in ("saved_model.pb", "saved_model.pbtxt"))
        what = "is a SavedModel, not a package" if is_model else f"has no {MANIFEST} and no model that tf2rank added"
        raise PackageError(f"{root} {what}; make a package with `tf2rank convert`")
    chosen = [main for main in found if name in (None, main.stem, f"{main.parent.name}/{main.stem}")]
    chosen = chosen or [main for main in found if main.suffix == ".model" and main.stem == str(name).lower()]
    if len(chosen) != 1:
        are_distinct = len({main.stem for main in found}) == len(found)
        choices = [main.stem if are_distinct else f"{main.parent.name}/{main.stem}" for main in found]
        problem = "holds several models" if chosen else f"has no model named {name!r}{did_you_mean(str(name), choices)}"
        raise PackageError(f"{root} {problem}; choose with --name among: {', '.join(choices)}")
    return chosen[0], found[chosen[0]]


def choose_manifest(root: Path, name: str | None) -> Manifest:
    return open_manifest(root, choose_model(root, name)[1])
