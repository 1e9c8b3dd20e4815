"""Telling a file's format, and handing it to that format's reader."""

import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from tf2rank.datafiles.chunks import Chunk, Request, to_chunks
from tf2rank.datafiles.delimited import read_delimited
from tf2rank.datafiles.doubts import Doubts
from tf2rank.datafiles.json_rows import read_json
from tf2rank.datafiles.libsvm import read_libsvm
from tf2rank.datafiles.logs import Wanted
from tf2rank.datafiles.npz import read_npy, read_npz
from tf2rank.datafiles.parquet import read_parquet
from tf2rank.datafiles.parts import Paths, each_path, parts_of
from tf2rank.datafiles.source import Source, is_tfrecord, opened
from tf2rank.datafiles.tfrecord import read_tfrecord
from tf2rank.encoding.interface import Feature, Interface
from tf2rank.errors import InputError

_BY_MAGIC = {b"PK\x03\x04": read_npz, b"PK\x05\x06": read_npz, b"\x93NUMPY": read_npy, b"PAR1": read_parquet}
_OTHER_FILES = {
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV UTF-8",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard; unpack it, or use gzip",
    b"\xfd7zXZ": "compressed with xz; unpack it, or use gzip",
    b"BZh91AY": "compressed with bzip2; unpack it, or use gzip",
    b"ARROW1": "an Arrow file; save it as Parquet",
    b"\x89HDF": "an HDF5 file; save the arrays as npz",
    b"\x80\x04\x95": "a pickle, which is never loaded because it can run code; save the rows as CSV, Parquet or npz",
    b"\x80\x05\x95": "a pickle, which is never loaded because it can run code; save the rows as CSV, Parquet or npz",
    b"version https://git-lfs": "a Git LFS pointer; run `git lfs pull`",
}
_LIBSVM_LINE = re.compile(r"[-+.,\deE]*\s+(qid:\S+|\d+:[-+.\dni])", re.IGNORECASE)
_JSON_START = re.compile(r"""\{\s*["}]|\[\s*([\[{\]"\d-]|$)""")


def read_rows(
    paths: Paths,
    interface: Interface,
    *,
    query_id: str | None = None,
    features: Sequence[Feature] | None = None,
    chunk_rows: int = 2048,
    keep: Sequence[str] = (),
    progress: Callable[[int], None] | None = None,
    logged: Wanted | None = None,
    warn: Callable[[str], None] = lambda message: None,
    takes_some: bool = False,
) -> Iterator[Chunk]:
    """The rows of files and folders, or of standard input for "-". docs/data-files.md has the formats and their rules.

    Only `features` are read, by default all of the model's. The columns `query_id` and `keep` are passed on as text.
    `progress` is told, before each chunk, how many bytes have been read in all. With `logged`, a file may also hold
    hits with those features; see `Chunk.log`. With `takes_some`, it need not have all of the features.
    """
    wanted = tuple(interface.features if features is None else features)
    request = Request(interface, wanted, query_id, tuple(keep), max(chunk_rows, 1), logged, takes_some=takes_some)
    row_count = byte_count = 0
    topics: set[str] = set()

    def warn_once(name: str, topic: str, message: str) -> None:
        if topic not in topics:
            topics.add(topic)
            warn(f"{name}: {message}")

    given = [(path, parts_of(path, warn)) for path in each_path(paths)]
    for path, parts in given:
        doubts, rows_before_path = Doubts(request), row_count
        for part in parts:
            name, before, bytes_before = _name(part.path), row_count, byte_count
            prefix = f"{before}:" if before else ""
            asked = replace(request, warn=partial(warn_once, name), part=prefix, partition=part.partition)
            for chunk, bytes_read in _read_file(part.path, asked):
                row_count, byte_count = row_count + chunk.row_count, bytes_before + bytes_read
                for message in doubts.about(chunk):
                    warn(f"{name}: {message}")
                if progress:
                    progress(byte_count)
                yield replace(chunk, first_row=before + chunk.first_row, file=name, rows_before_file=before)
        for message in doubts.at_end() if row_count > rows_before_path else ():
            warn(f"{_name(path)}: {message}")
    if not row_count:  # some parts may well be empty
        raise InputError(f"{', '.join(_name(path) for path, _ in given):.300}: it holds no rows")


def _name(path: str) -> str:
    return "standard input" if path == "-" else path


def _read_file(path: str, request: Request) -> Iterator[tuple[Chunk, int]]:
    """Each chunk, with the bytes read so far."""
    name = _name(path)
    try:
        with opened(path) as source:
            for chunk in _read(source, request):
                yield chunk, source.bytes_read
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except (EOFError, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(f"{name} is damaged or cut short ({error}); copy or export it again") from None
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror or error}") from None


def _read(source: Source, request: Request) -> Iterator[Chunk]:
    """The content decides, since names mislead. The name only settles what the content leaves open."""
    if is_tfrecord(source.head) or source.suffix in (".tfrecord", ".tfrecords"):
        return read_tfrecord(source, request)
    for magic, reader in _BY_MAGIC.items():
        if source.head.startswith(magic):
            return reader(source, request)
    for magic, kind in _OTHER_FILES.items():
        if source.head.startswith(magic):
            raise InputError(f"it is {kind}")
    start = source.head.decode(source.encoding, "replace").lstrip()
    if not start and source.head_is_all:
        return iter(())
    if "\0" in start.partition("\n")[0] or source.suffix in (".npz", ".npy", ".parquet"):
        raise InputError("it is damaged, or not CSV, TSV, JSON, JSON Lines, LibSVM, npz, TFRecord or Parquet")
    first_line = next((line.strip() for line in start.splitlines() if line.strip()[:1] not in ("", "#")), "")
    if _JSON_START.match(start) or (source.suffix in (".json", ".jsonl", ".ndjson")):
        return read_json(source, request)
    looks_like_libsvm = _LIBSVM_LINE.match(first_line) and source.suffix not in (
        ".csv",
        ".tsv",
    )  # as a time of day does
    if looks_like_libsvm or source.suffix in (".libsvm", ".svm", ".svmlight", ".letor"):
        return to_chunks(read_libsvm(source, request), request)
    return read_delimited(source, request)
