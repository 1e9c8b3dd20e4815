"""Packing strings, and what is done to them byte by byte."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tf2rank.encoding.column import Column
from tf2rank.encoding.packed import LENGTH_MASK, MOST_BYTES, SPAN_SHIFT, Packed
from tf2rank.ir.tensor import Array
from tf2rank.machine.lazy import Routine
from tf2rank.machine.routines import Bytes, Ints, Objects, OutBytes, OutInts, copy, text_at

INT64, UINT8 = np.dtype(np.int64), np.dtype(np.uint8)
DROPPED = 256  # in a table of what each byte becomes
_USUAL_BYTES = 32


def string_at(data: Bytes, span: int) -> Bytes:
    start = span >> SPAN_SHIFT
    return data[start : start + (span & LENGTH_MASK)]


def span_of(start: int, stop: int) -> int:
    assert stop <= MOST_BYTES
    return start << SPAN_SHIFT | stop - start


@Routine
def _pack(objects: Objects, prefix: Bytes, data: OutBytes, spans: OutInts) -> int:
    """Gives twice the bytes that are needed, plus 1 if there was a str. What does not fit is not copied."""
    copy(data, 0, prefix)
    size, has_str = len(prefix), 0
    for index in range(len(objects)):
        text, is_str = text_at(objects, index)
        has_str |= is_str
        if size + len(text) <= len(data):
            copy(data, size, text)
        spans[index] = span_of(size, size + len(text))
        size += len(text)
    return size * 2 + has_str


def pack(objects: Array, splits: Array | None = None, prefix: bytes = b"", room: int = _USUAL_BYTES) -> Packed | None:
    """None unless it is a C-contiguous array of bytes and str. `room` is a guess at their length."""
    spans, data = np.empty(objects.shape, INT64), np.empty(objects.size * room + len(prefix), UINT8)
    outcome = _pack.run(objects, prefix, data, spans)
    if outcome >> 1 > len(data):
        data = np.empty(outcome >> 1, UINT8)
        outcome = _pack.run(objects, prefix, data, spans)
    if outcome < 0 or outcome >> 1 > len(data):
        return None
    column = Packed(data[: outcome >> 1], spans, splits)
    if not outcome & 1:
        column.values = objects
    return column


def packed(column: Column) -> Packed | None:
    return column if type(column) is Packed else pack(np.ascontiguousarray(column.values), column.splits)


@Routine
def _total_length(spans: Ints) -> int:
    total = 0
    for index in range(len(spans)):
        total += spans[index] & LENGTH_MASK
    return total


@Routine
def _translate(data: Bytes, spans: Ints, table: Ints, new_data: OutBytes, new_spans: OutInts) -> int:
    size = 0
    for index in range(len(spans)):
        text, start = string_at(data, spans[index]), size
        for place in range(len(text)):
            byte = table[text[place]]
            new_data[size] = byte
            size += 0 if byte == DROPPED else 1
        new_spans[index] = span_of(start, size)
    return size


def translated(column: Packed, table: Array, whole: Callable[[bytes], bytes] | None = None) -> Packed | None:
    """With each byte replaced by its entry in the table. `whole` does the same to any text, and drops no byte."""
    length = max(_total_length.run(column.spans), 0)
    if whole and len(column.data) <= 2 * length:  # one run through the buffer, with no loop to end at each string
        return Packed(whole(bytes(column.data)), column.spans, column.splits)
    data, spans = np.empty(length, UINT8), np.empty(column.spans.shape, INT64)
    size = _translate.run(column.data, column.spans, table, data, spans)
    return None if size < 0 else Packed(data[:size], spans, column.splits)


@Routine
def _split(data: Bytes, spans: Ints, is_delimiter: Bytes, skips_empty: int, pieces: OutInts, splits: OutInts) -> int:
    count = splits[0] = 0
    for index in range(len(spans)):
        start = spans[index] >> SPAN_SHIFT
        stop = start + (spans[index] & LENGTH_MASK)
        for place in range(start, stop + 1):
            if place == stop or is_delimiter[data[place]]:
                if place > start or not skips_empty:
                    pieces[count] = span_of(start, place)
                    count += 1
                start = place + 1
        splits[index + 1] = count
    return count


def split(column: Packed, is_delimiter: bytes, skips_empty: bool) -> Packed | None:
    """The pieces of each row's strings, as one list."""
    strings = column.spans.size
    pieces, splits = np.empty((_total_length.run(column.spans) + strings + 1, 1), INT64), np.empty(strings + 1, INT64)
    count = _split.run(column.data, column.spans, is_delimiter, skips_empty, pieces, splits)
    if count < 0:
        return None
    one_a_row = column.splits is None and column.spans.shape[1] == 1
    return Packed(column.data, pieces[:count], splits if one_a_row else splits[column.flat_splits()])
