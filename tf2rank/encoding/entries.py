"""A whole column as a reader or a caller holds it: values, offsets and validity."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from tf2rank.encoding.column import Column, lengths_of
from tf2rank.encoding.packed import from_offsets
from tf2rank.ir.tensor import Array


class Entries(Sequence[Any]):
    """An entry for each row, which the encoder takes with no work for each. Others may read it as a list.

    `shape` is that of a row's value, or of an item if the column has splits. A row is absent, and reads as None, where
    `valid` is false, whatever the column holds there. With `is_text`, strings read as str.
    """

    __slots__ = ("column", "is_text", "shape", "valid")

    def __init__(
        self, column: Column, shape: tuple[int, ...] = (), valid: Array | None = None, is_text: bool = False
    ) -> None:
        self.column = column
        self.shape = shape
        self.valid = None if valid is None or valid.all() else valid
        self.is_text = is_text

    @staticmethod
    def of(values: Array, splits: Array | None = None, valid: Array | None = None) -> Entries:
        """From an array with rows, or the items of lists, along its first axis."""
        shape = values.shape[1:]
        return Entries(Column(values.reshape(len(values), math.prod(shape)), splits), shape, valid)

    def __len__(self) -> int:
        return self.column.row_count

    def __getitem__(self, place: Any) -> Any:
        rows = range(len(self))[place]
        if isinstance(rows, range):
            return self.take(np.arange(rows.start, rows.stop, rows.step))
        return self.take(np.array([rows])).tolist()[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def take(self, rows: Array) -> Entries:
        valid = None if self.valid is None else self.valid[rows]
        return Entries(self.column.take_rows(rows), self.shape, valid, self.is_text)

    def present(self) -> Entries:
        """Without the absent rows."""
        return self if self.valid is None else self.take(self.valid.nonzero()[0])

    def regular(self) -> Entries | None:
        """With lists as one more axis, or None if their lengths differ. No row may be absent."""
        column = self.column
        if column.splits is None:
            return self
        lengths = lengths_of(column.splits)
        shape = (int(lengths[0]) if len(lengths) else 0, *self.shape)
        if (lengths != shape[0]).any():
            return None
        cells = column.cells.reshape(len(lengths), math.prod(shape))
        return Entries(column.with_cells(cells), shape, None, self.is_text)

    def tolist(self) -> list[Any]:
        values = self.column.values
        if self.is_text:
            values = np.frompyfunc(lambda text: text.decode(errors="surrogateescape"), 1, 1)(values)
        rows: list[Any] = values.reshape(len(values), *self.shape).tolist()
        if self.column.splits is not None:
            rows = [rows[start:stop] for start, stop in pairwise(self.column.splits.tolist())]
        if self.valid is not None:
            rows = [row if is_valid else None for row, is_valid in zip(rows, self.valid.tolist(), strict=True)]
        return rows


def from_masked(array: Any) -> Entries | list[Any]:
    """A row that is wholly masked is absent. One that is partly masked holds None."""
    masked = np.ma.getmaskarray(array).reshape(len(array), math.prod(array.shape[1:]))
    absent = np.asarray(masked.any(axis=1))
    if masked[absent].all():
        return Entries.of(np.asarray(array), valid=~absent)
    return [None if mask.all() else row for row, mask in zip(array.tolist(), masked, strict=True)]


def from_arrow(array: Any) -> Entries | list[Any]:
    """An Array or a ChunkedArray. What is no column of numbers, strings or lists of them comes as Python's values."""
    if hasattr(array, "chunks"):
        array = array.chunk(0) if array.num_chunks == 1 else _joined(array)
    entries = None if hasattr(array, "chunks") else _from_arrow(array)
    return array.to_pylist() if entries is None else entries


def _joined(chunked: Any) -> Any:
    try:
        return chunked.combine_chunks()
    except sys.modules["pyarrow"].ArrowException:  # too much for 32-bit offsets
        return chunked


def _from_arrow(array: Any) -> Entries | None:
    """It reads the buffers, since pyarrow's own conversions import pandas and turn ids beside a null into floats."""
    pyarrow = sys.modules["pyarrow"]
    types, kind, count = pyarrow.types, array.type, len(array)
    if not count:
        return None
    if types.is_dictionary(kind):
        return _from_arrow(array.dictionary_decode()) if not types.is_string_view(kind.value_type) else None
    if types.is_string_view(kind) or types.is_binary_view(kind):
        return _from_arrow(array.cast(pyarrow.large_string() if types.is_string_view(kind) else pyarrow.large_binary()))

    def numbers(dtype: str, length: int) -> Array:
        return np.frombuffer(array.buffers()[1], dtype, array.offset + length)[array.offset :]

    def bits(place: int) -> Array:
        octets = np.frombuffer(array.buffers()[place], np.uint8)[array.offset // 8 : (array.offset + count + 7) // 8]
        return np.unpackbits(octets, bitorder="little")[array.offset % 8 :][:count].view(bool)

    def valid() -> Array | None:
        return bits(0) if array.null_count else None

    if types.is_boolean(kind):
        return Entries.of(bits(1), valid=valid())
    if types.is_integer(kind) or types.is_floating(kind):
        letter = "f" if types.is_floating(kind) else "i" if types.is_signed_integer(kind) else "u"
        return Entries.of(numbers(f"{letter}{kind.bit_width // 8}", count), valid=valid())
    is_large = types.is_large_string(kind) or types.is_large_binary(kind) or types.is_large_list(kind)
    is_text = types.is_string(kind) or types.is_large_string(kind)
    if is_text or types.is_binary(kind) or types.is_large_binary(kind):
        data = np.frombuffer(array.buffers()[2] or b"", np.uint8)
        return Entries(from_offsets(data, numbers("i8" if is_large else "i4", count + 1)), (), valid(), is_text)
    if types.is_fixed_size_list(kind):
        offsets = np.arange(array.offset, array.offset + count + 1) * kind.list_size
    elif types.is_list(kind) or types.is_large_list(kind):
        offsets = numbers("i8" if is_large else "i4", count + 1).astype(np.intp)
    else:
        return None
    items = _from_arrow(array.values.slice(int(offsets[0]), int(offsets[-1] - offsets[0])))
    if items is None or items.valid is not None or (items := items.regular()) is None:
        return None
    lists = items.column.with_cells(items.column.cells, offsets - offsets[0])
    return Entries(lists, items.shape, valid(), items.is_text)
