"""Steps that move values about without looking at what they mean."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from tf2rank.encoding.column import (
    DTYPES,
    Column,
    common_row_count,
    lengths_of,
    list_column,
    positions_of_items,
    rows_of_items,
    splits_of,
)
from tf2rank.encoding.interface import Step
from tf2rank.encoding.steps.kinds import (
    Prepared,
    kind,
    need,
    need_dtype,
    need_equal_splits,
    need_single_values,
    pointwise,
    shared_dtype,
    single_value,
    whole,
)
from tf2rank.errors import InputError
from tf2rank.ir.tensor import Array


@kind("take")
def take(x: Step, *, indices: Array) -> Prepared:
    places = np.asarray(indices).ravel()
    need(places.size == 0 or places.dtype.kind in "iu", "indices must be integers")
    need(((places >= 0) & (places < x.width)).all(), f"indices must be below the width, {x.width}")
    places = places.astype(np.intp)
    return Prepared(
        x.dtype, len(places), x.is_list, lambda column: column.with_cells(column.cells.take(places, 1), column.splits)
    )


@kind("pick")
def pick(x: Step, places: Step) -> Prepared:
    """As `take`, with indices that differ from row to row. The Program checks their range."""
    need(not x.is_list and not places.is_list and x.width, "it takes no lists")
    need_dtype(places, "int64")

    def compute(column: Column, chosen: Column) -> Column:
        return Column(np.take_along_axis(column.values, chosen.values.clip(0, x.width - 1), axis=1))

    return Prepared(x.dtype, places.width, False, compute)


@kind("concat")
def concat(*xs: Step) -> Prepared:
    need(not any(x.is_list for x in xs), "it takes no lists")

    def compute(*columns: Column) -> Column:
        row_count = common_row_count(columns)
        return Column(np.concatenate([column.with_row_count(row_count).values for column in columns], axis=1))

    return Prepared(shared_dtype(xs), sum(x.width for x in xs), False, compute)


@kind("to_list")
def to_list(x: Step) -> Prepared:
    def compute(column: Column) -> Column:
        return column.with_cells(column.cells.reshape(-1, 1), column.flat_splits())

    return Prepared(x.dtype, 1, True, compute)


@kind("keep")
def keep(x: Step, mask: Step) -> Prepared:
    need(x.is_list, "it takes a list")
    need_single_values(mask)
    need_dtype(mask, "bool")

    def compute(column: Column, wanted: Column) -> Column:
        if column.splits is not wanted.splits:
            row_count = common_row_count((column, wanted))
            column, wanted = column.with_row_count(row_count), wanted.with_row_count(row_count)
            need_equal_splits(_splits(column), _splits(wanted))
        return _kept(column, wanted.values)

    return Prepared(x.dtype, x.width, True, compute)


@kind("append")
def append(*xs: Step) -> Prepared:
    dtype = shared_dtype(xs)
    need(all(x.is_list and x.width == xs[0].width for x in xs), "it takes lists of one width")

    def compute(*columns: Column) -> Column:
        row_count = common_row_count(columns)
        parts = [column.with_row_count(row_count) for column in columns]
        values = np.concatenate([part.values for part in parts])
        splits = [_splits(part) for part in parts]
        if row_count > 1:
            values = values[np.concatenate([rows_of_items(bounds) for bounds in splits]).argsort(kind="stable")]
        return Column(values, sum(splits[1:], splits[0]))

    return Prepared(dtype, xs[0].width, True, compute)


@kind("to_fixed")
def to_fixed(x: Step, *, length: int, padding: Any, truncate: bool = False, what: str = "a list") -> Prepared:
    need(x.is_list, "it takes a list")
    length, width = whole(length, "length"), x.width
    filler = single_value(padding, "padding", x.dtype)

    def compute(column: Column) -> Column:
        lengths = lengths_of(_splits(column))
        if len(column.values) > length and lengths.max() > length:
            if not truncate:
                row = int(np.argmax(lengths > length))
                raise InputError(
                    f"{what} has {lengths[row]} items in row {row}, but the model was converted for at most {length}; "
                    "shorten the list, or convert the model for longer ones"
                )
            column = _head(column, length)
        values = np.empty((len(lengths), length, width), filler.dtype)
        values[...] = filler
        values[np.arange(length) < lengths[:, None]] = column.values
        return Column(values.reshape(len(lengths), length * width))

    return Prepared(x.dtype, length * width, False, compute)


@kind("head")
def head(x: Step, *, length: int) -> Prepared:
    need(x.is_list, "it takes a list")
    length = whole(length, "length", high=2**63 - 1)
    return Prepared(x.dtype, x.width, True, lambda column: _head(column, length))


@kind("tail")
def tail(x: Step, *, length: int) -> Prepared:
    need(x.is_list, "it takes a list")
    length = whole(length, "length", high=2**62)

    def compute(column: Column) -> Column:
        splits = _splits(column)
        counts = lengths_of(splits)
        return _kept(column, positions_of_items(splits) >= (counts - length).repeat(counts))

    return Prepared(x.dtype, x.width, True, compute)


@kind("count")
def count(x: Step) -> Prepared:
    need(x.is_list, "it takes a list")

    def compute(column: Column) -> Column:
        return Column(lengths_of(_splits(column)).astype(np.int64, copy=False).reshape(-1, 1))

    return Prepared("int64", 1, False, compute)


@kind("fill_empty")
def fill_empty(x: Step, *, value: Any) -> Prepared:
    """The list, with one item of that value in each row that has none."""
    need(x.is_list, "it takes a list")
    filler = single_value(value, "value", x.dtype)

    def compute(column: Column) -> Column:
        lengths = lengths_of(_splits(column))
        if np.count_nonzero(lengths) == len(lengths):
            return column
        new_lengths = np.maximum(lengths, 1)
        splits = splits_of(new_lengths)
        values = np.empty((splits[-1], column.values.shape[1]), filler.dtype)
        values[...] = filler
        values[(lengths > 0).repeat(new_lengths)] = column.values
        return Column(values, splits)

    return Prepared(x.dtype, x.width, True, compute)


@kind("unique")
def unique(x: Step) -> Prepared:
    need_single_values(x)
    dtype = DTYPES[x.dtype]

    def compute(column: Column) -> Column:
        return list_column([list(dict.fromkeys(row)) for row in column.by_row()], dtype)

    return Prepared(x.dtype, 1, True, compute)


@kind("tally")
def tally(x: Step) -> Prepared:
    """How often each item that `unique` gives occurs."""
    need_single_values(x)

    def compute(column: Column) -> Column:
        return list_column([list(Counter(row).values()) for row in column.by_row()], DTYPES["int64"])

    return Prepared("int64", 1, True, compute)


@kind("require", pointwise=True)
def require(x: Step, condition: Step, *, message: str) -> Prepared:
    """The values of x, provided that the condition holds for all of them."""
    need_dtype(condition, "bool")

    def checked(values: Array, holds: Array) -> Array:
        if values.shape != holds.shape:
            values, holds = np.broadcast_arrays(values, holds)
        if np.count_nonzero(holds) < holds.size:
            raise InputError(f"{message} (the value is {values[~holds].item(0)!r})")
        return values

    return pointwise(x.dtype, checked, x, condition)


def _splits(column: Column) -> Array:
    assert column.splits is not None
    return column.splits


def _kept(column: Column, wanted: Array) -> Column:
    if np.count_nonzero(wanted) == len(wanted):
        return column
    places = wanted.nonzero()[0]
    return column.with_cells(column.cells.take(places, 0), places.searchsorted(_splits(column)))


def _head(column: Column, length: int) -> Column:
    if len(column.cells) <= length:
        return column
    return _kept(column, positions_of_items(_splits(column)) < length)
