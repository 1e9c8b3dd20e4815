"""The files behind paths. A folder stands for its parts, as Spark and Beam write them."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias
from urllib.parse import unquote

from tf2rank.errors import InputError

Paths: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_BOOKKEEPING = ("_", ".", "beam-temp-")
_SHARD = re.compile(r"(.*)-([0-9]{1,9})-of-([0-9]{1,9})(.*)")
_PART = re.compile(r"^part-|-[0-9]+-of-[0-9]+|\.(parquet|tfrecords?)(\.|$)", re.IGNORECASE)
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


class Part(NamedTuple):
    path: str
    partition: Mapping[str, str | None]  # the columns that folders such as country=DE stand for


def each_path(paths: Paths) -> list[str]:
    return [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def parts_of(path: str, warn: Callable[[str], None] = lambda message: None) -> list[Part]:
    if path == "-" or not os.path.isdir(path):
        return [Part(path, {})]
    folder = Path(path)
    if (folder / "_delta_log").is_dir() or (folder / ".hoodie").is_dir():
        raise InputError(f"{path} is a table with a history, so it may hold deleted rows; export it as plain Parquet")
    files = sorted(_files(folder), key=_in_counting_order)
    parts = [file for file in files if _PART.search(file.name)] or files
    if not parts:
        raise InputError(f"the folder {path} holds no data files")
    if others := sorted(set(files).difference(parts)):
        warn(
            f"{path}: {len(others)} of its files, such as {others[0].name!r}, are not named like parts and are not read"
        )
    names = {str(file) for file in parts}
    for stem, digits, count, end in {(m[1], len(m[2]), m[3], m[4]) for m in map(_SHARD.fullmatch, names) if m}:
        shards = (f"{stem}-{number:0{digits}}-of-{count}{end}" for number in range(int(count) + 1))
        present = sum(name in names for name, _ in zip(shards, range(2 * len(names) + 2), strict=False))
        if present < int(count):
            warn(f"{path}: some of the {int(count)} parts of {Path(stem).name!r} are missing")
    return [Part(str(file), _partition(file.relative_to(folder))) for file in parts]


def size_of(paths: Paths) -> int:
    """The bytes that there are to read; 0 if that is not known."""
    files = [part.path for path in each_path(paths) for part in parts_of(path)]
    return sum(map(os.path.getsize, files)) if all(map(os.path.isfile, files)) else 0


def _files(folder: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        folders[:] = [name for name in folders if "=" in name or not name.startswith(_BOOKKEEPING)]
        yield from (Path(parent, name) for name in names if not name.startswith(_BOOKKEEPING))


def _in_counting_order(file: Path) -> str:
    return re.sub(r"[0-9]+", lambda number: number[0].zfill(20), str(file))


def _partition(file: Path) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in file.parent.parts if "=" in folder)
    return {unquote(name): None if value == _NO_VALUE else unquote(value) for name, value in pairs}
