"""Strings as spans of one buffer, so that they can be read, moved and hashed with no Python object for each."""

from __future__ import annotations

from typing import Any

import numpy as np

from tf2rank.encoding.column import OBJECT, Column
from tf2rank.ir.tensor import Array

# A span is an int64: a string's start in the upper half, and its length in the lower.
SPAN_SHIFT = 32
LENGTH_MASK = (1 << SPAN_SHIFT) - 1
MOST_BYTES = 2**31 - 1  # in one buffer


class Packed(Column):
    """A column of strings. `spans` has the shape of `values`, which is made only if something reads it."""

    __slots__ = ("data", "spans")

    def __init__(self, data: bytes | Array, spans: Array, splits: Array | None = None) -> None:
        self.data = data
        self.spans = spans if spans.flags.c_contiguous else spans.copy()
        self.splits = splits

    def __getattr__(self, name: str) -> Any:
        if name != "values":
            raise AttributeError(name)
        self.values = unpacked(self.data, self.spans)
        return self.values

    @property
    def cells(self) -> Array:
        return self.spans

    def with_cells(self, cells: Array, splits: Array | None = None) -> Column:
        return Packed(self.data, cells, splits)


def from_offsets(data: bytes | Array, offsets: Array) -> Column:
    """String i is `data[offsets[i]:offsets[i + 1]]`, as in Arrow."""
    first, last = int(offsets[0]), int(offsets[-1])
    data, offsets = data[first:last], offsets.astype(np.int64) - first
    if last - first > MOST_BYTES:
        return Column(_slices(bytes(data), offsets[:-1], offsets[1:]).reshape(-1, 1))
    return Packed(data, (offsets[:-1] << SPAN_SHIFT | offsets[1:] - offsets[:-1]).reshape(-1, 1))


def unpacked(data: bytes | Array, spans: Array) -> Array:
    starts = spans.ravel() >> SPAN_SHIFT
    return _slices(bytes(data), starts, starts + (spans.ravel() & LENGTH_MASK)).reshape(spans.shape)


def _slices(text: bytes, starts: Array, stops: Array) -> Array:
    strings = [text[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)]
    return np.fromiter(strings, OBJECT, len(strings))
