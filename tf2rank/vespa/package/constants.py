"""Constant tensors as files: Vespa's JSON, and its binary format (.tbf), which is big-endian."""

import hashlib
import json
import math
import struct
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from weakref import WeakValueDictionary

import numpy as np

from tf2rank.errors import ExpressionError, PackageError
from tf2rank.ir.tensor import Array, Tensor, read_tensor
from tf2rank.ir.tensor_json import write_short
from tf2rank.ir.types import CELL_TYPES, CellType, TensorType
from tf2rank.vespa.package.blocks import END_OF_LABEL, windows_of_blocks

MAX_JSON_CELLS = 1024  # beyond this, nobody reads the file, and JSON is slow to write and to load
_CHUNK_CELLS = 1 << 20
_CHUNK_BLOCKS = 1 << 14
_END_OF_LABEL = bytes([END_OF_LABEL])
_STORED_AS = {"double": ">f8", "float": ">f4", "bfloat16": ">u2", "int8": "i1"}


def suits_json(tensor: Tensor) -> bool:
    """Small, or with an empty label, which Java refuses in the binary format."""
    return tensor.cells.size <= MAX_JSON_CELLS or any("" in labels for labels in tensor.labels)


def json_chunks(tensor: Tensor) -> Iterator[bytes]:
    """The tensor in pieces, each cut from the JSON of some of its rows."""
    closing = ""
    for rows in _row_chunks(tensor.cells, _CHUNK_CELLS // 16) if len(tensor.cells) else [slice(0, 0)]:
        part = Tensor(tensor.type, tensor.cells[rows], tuple(labels[rows] for labels in tensor.labels))
        ((key, content),) = write_short(part).items()
        text = json.dumps(content, ensure_ascii=False)
        yield ((", " if closing else f'{{"{key}": {text[0]}') + text[1:-1]).encode()
        closing = text[-1]
    yield f"{closing}}}\n".encode()


def binary_chunks(tensor: Tensor) -> Iterator[bytes]:
    yield _header(tensor.type)
    cells, cell = tensor.cells, tensor.type.cell
    if not tensor.type.mapped:
        yield from _dense_chunks(cells, cell)
        return
    yield _count(len(cells))
    for rows in _row_chunks(cells, min(_CHUNK_CELLS // 4, _CHUNK_BLOCKS * tensor.type.block_size)):
        stored = _stored(cells[rows], cell)
        blocks = stored.reshape(len(stored), -1).view(f"V{stored[0].nbytes}").ravel().tolist()
        columns = [[_text(label) for label in labels[rows]] for labels in tensor.labels]
        yield b"".join([piece for block in zip(*columns, blocks, strict=True) for piece in block])


def _dense_chunks(cells: Array, cell: CellType) -> Iterator[bytes]:
    for rows in _row_chunks(cells, _CHUNK_CELLS):
        if cells[rows].size > _CHUNK_CELLS:
            yield from _dense_chunks(cells[rows.start], cell)
        else:
            yield _stored(cells[rows], cell).tobytes()


def _row_chunks(cells: Array, size: int) -> Iterator[slice]:
    step = max(1, size // math.prod(cells.shape[1:]))
    return (slice(start, start + step) for start in range(0, len(cells), step))


def _stored(cells: Array, cell: CellType) -> Array:
    if cell == "bfloat16":
        cells = cells.astype(np.float32).view(np.uint32) >> 16
    return cells.astype(_STORED_AS[cell], order="C")


def _header(of: TensorType) -> bytes:
    is_double = of.cell == "double"
    parts = [bytes([bool(of.mapped) + 2 * bool(of.indexed) + 4 * (not is_double)])]
    if not is_double:
        parts.append(bytes([CELL_TYPES.index(of.cell)]))
    if of.mapped:
        parts += [_count(len(of.mapped)), *map(_text, of.mapped)]
    if of.indexed:
        parts += [_count(len(of.indexed)), *(_text(name) + _count(size) for name, size in of.indexed.items())]
    return b"".join(parts)


def _count(number: int) -> bytes:
    return bytes([number]) if number < 128 else struct.pack(">I", number | 1 << 31)


def _text(text: str) -> bytes:
    encoded = text.encode()
    return _count(len(encoded)) + encoded


def read_constant(path: Path, declared: TensorType) -> Tensor:
    with _opened(path) as file:
        if path.suffix == ".tbf":
            return read_binary(file, path.stat().st_size, declared)
        content = json.load(file)
        if not isinstance(content, dict):
            raise ValueError("it is not a JSON object, and Vespa would load it as zeros")
        return read_tensor(content, declared)


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            yield file
    except (ExpressionError, OSError, RecursionError, ValueError) as error:
        raise PackageError(f"the constant file {path} is damaged ({error}); convert the model again") from error


def check_constant(path: Path, declared: TensorType) -> Tensor:
    """Fails where `read_constant` does, but keeps neither cells nor labels: it gives zeros that take no memory."""
    if path.suffix == ".tbf" and declared.mapped:
        with _opened(path) as file:
            _check_blocks(file, path.stat().st_size - _read_header(file, declared), declared)
    elif path.suffix != ".tbf" or not _is_whole_dense(path, declared):
        read_constant(path, declared)
    if declared.mapped:
        return Tensor(declared, np.zeros((0, *declared.shape), declared.dtype), tuple([] for _ in declared.mapped))
    return Tensor(declared, np.broadcast_to(np.zeros((), declared.dtype), declared.shape))


def _check_blocks(file: BinaryIO, size: int, declared: TensorType) -> None:
    """Only a hash of each address is kept. Where two are equal, a full reading tells whether the labels are."""
    start, columns = file.tell(), len(declared.mapped)
    block_bytes = declared.block_size * np.dtype(_STORED_AS[declared.cell]).itemsize
    count = _read_block_count(file, size, block_bytes + columns)
    hashes, done = np.empty(count, np.int64), 0
    for blocks, text in windows_of_blocks(file, count, block_bytes, columns):
        labels = _decoded(text, len(blocks) * columns)
        addresses = labels if columns == 1 else zip(*[iter(labels)] * columns, strict=True)
        hashes[done : done + len(blocks)] = np.fromiter(map(hash, addresses), np.int64, len(blocks))
        done += len(blocks)
    hashes.sort()
    if (hashes[1:] == hashes[:-1]).any():
        file.seek(start)
        _read_blocks(file, size, block_bytes, columns)


def _is_whole_dense(path: Path, declared: TensorType) -> bool:
    """Any bytes are cells, so the header and the length are all that can be wrong."""
    header, cell_bytes = _header(declared), np.dtype(_STORED_AS[declared.cell]).itemsize
    with path.open("rb") as file:
        return (
            file.read(len(header)) == header and path.stat().st_size == len(header) + declared.block_size * cell_bytes
        )


def read_binary(file: BinaryIO, size: int, declared: TensorType) -> Tensor:
    """Raises ValueError if the file does not hold exactly one tensor of the declared type."""
    stored_as = np.dtype(_STORED_AS[declared.cell])
    remaining, block_bytes = size - _read_header(file, declared), declared.block_size * stored_as.itemsize
    if declared.mapped:
        stored, labels = _read_blocks(file, remaining, block_bytes, len(declared.mapped))
        shape = (len(labels[0]), *declared.shape)
    elif remaining == block_bytes:
        stored, labels, shape = np.empty(remaining, np.uint8), (), declared.shape
        if file.readinto(stored.data) != remaining:  # type: ignore[attr-defined]
            raise ValueError("it is cut short")
    else:
        raise ValueError(f"it has {remaining} bytes of cells where a {declared} has {block_bytes}")
    cells = stored.view(stored_as)
    if not stored_as.isnative:
        cells = cells.byteswap(inplace=True).view(stored_as.newbyteorder("="))
    if declared.cell == "bfloat16":
        cells = (cells.astype(np.uint32) << 16).view(np.float32)
    return Tensor(declared, cells.astype(declared.dtype, copy=False).reshape(shape), labels)


def _read_header(file: BinaryIO, declared: TensorType) -> int:
    """Returns its length."""
    header = _header(declared) if max(declared.shape, default=0) < 2**31 else b""
    if not header or file.read(len(header)) != header:
        raise ValueError(f"it does not hold a {declared}")
    return len(header)


def _read_block_count(file: BinaryIO, size: int, least_block_bytes: int) -> int:
    count = _read_count(file)
    if count * least_block_bytes > size:
        raise ValueError(f"it is too short for the {count} blocks that it declares")
    return count


def _read_blocks(file: BinaryIO, size: int, block_bytes: int, columns: int) -> tuple[Array, tuple[Sequence[str], ...]]:
    count = _read_block_count(file, size, block_bytes + columns)
    stored, texts, done = np.empty((count, block_bytes), np.uint8), [], 0
    for blocks, text in windows_of_blocks(file, count, block_bytes, columns):
        stored[done : done + len(blocks)] = blocks
        texts.append(text)
        done += len(blocks)
    return stored.ravel(), _label_columns(b"".join(texts), count, columns)


class _Labels(list[str]):
    """Unlike a list, it can be referred to weakly."""


# Tables often have the same vocabulary, which is then decoded, checked and held once.
_vocabularies: WeakValueDictionary[bytes, _Labels] = WeakValueDictionary()


def _label_columns(text: bytes, count: int, columns: int) -> tuple[Sequence[str], ...]:
    digest = hashlib.sha256(text).digest()
    if columns == 1 and (known := _vocabularies.get(digest)) and len(known) == count:
        return (known,)
    labels = _decoded(text, count * columns)
    by_column = (labels,) if columns == 1 else tuple(labels[number::columns] for number in range(columns))
    if _has_repeats(labels if columns == 1 else list(zip(*by_column, strict=True))):
        raise ValueError("it has two blocks under one label")
    if columns == 1:
        _vocabularies[digest] = labels
    return by_column


def _decoded(text: bytes, count: int) -> _Labels:
    if text.count(_END_OF_LABEL) != count:
        raise ValueError("a label is not UTF-8")
    if b"\n" in text:
        labels = _Labels(map(bytes.decode, text.split(_END_OF_LABEL)))
    else:
        labels = _Labels(text.replace(_END_OF_LABEL, b"\n").decode().split("\n"))
    labels.pop()
    return labels


def _has_repeats(keys: Sequence[Hashable]) -> bool:
    """Sorting hashes is several times as quick as filling a set, and all but always settles it."""
    hashes = np.sort(np.fromiter(map(hash, keys), np.int64, len(keys)))
    return bool((hashes[1:] == hashes[:-1]).any()) and len(set(keys)) < len(keys)


def _read_count(file: BinaryIO) -> int:
    first = file.read(1)
    if first and first[0] < 128:
        return first[0]
    whole = first + file.read(3)
    if len(whole) < 4:
        raise ValueError("it is cut short")
    return int.from_bytes(whole, "big") - (1 << 31)
