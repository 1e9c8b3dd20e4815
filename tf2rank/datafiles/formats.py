"""Telling a file's format, and handing it to that format's reader."""

import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tf2rank.datafiles.chunks import Chunk, Request, to_chunks
from tf2rank.datafiles.delimited import read_delimited
from tf2rank.datafiles.json_rows import read_json
from tf2rank.datafiles.libsvm import read_libsvm
from tf2rank.datafiles.logs import Wanted
from tf2rank.datafiles.npz import read_npy, read_npz
from tf2rank.datafiles.parquet import read_parquet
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
    path: str | Path,
    interface: Interface,
    *,
    query_id: str | None = None,
    features: Sequence[Feature] | None = None,
    chunk_rows: int = 2048,
    keep: Sequence[str] = (),
    progress: Callable[[int], None] | None = None,
    logged: Wanted | None = None,
) -> Iterator[Chunk]:
    """The rows of a file, or of standard input for "-". docs/data-files.md has the formats and their rules.

    Only `features` are read, by default all of the model's. The columns `query_id` and `keep` are passed on as text.
    `progress` is told, before each chunk, how many bytes of the file have been read in all. With `logged`, the
    file may also hold hits with those features; see `Chunk.log`.
    """
    wanted = tuple(interface.features if features is None else features)
    request = Request(interface, wanted, query_id, tuple(keep), max(chunk_rows, 1), logged)
    name = "standard input" if str(path) == "-" else str(path)
    try:
        with opened(path) as source:
            row_count = 0
            for chunk in _read(source, request):
                row_count += chunk.row_count
                if progress:
                    progress(source.bytes_read)
                yield chunk
            if not row_count:
                raise InputError("it holds no rows")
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
    return to_chunks(read_delimited(source, request), request)
