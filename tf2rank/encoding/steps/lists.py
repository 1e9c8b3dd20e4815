"""Steps on positions in lists, and on lists of lists.

A row's inner lists follow each other in one list. `counts` says how long each is: it is a list with a number for each,
or one number where the row has a single list.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tf2rank.encoding.column import (
    DTYPES,
    INTEGERS,
    Column,
    common_row_count,
    lengths_of,
    positions_of_items,
    rows_of_items,
    splits_of,
)
from tf2rank.encoding.interface import Step
from tf2rank.encoding.nested import unpacked
from tf2rank.encoding.steps.kinds import KINDS, Prepared, kind, need, need_dtype, need_equal_splits, one_of, whole
from tf2rank.errors import InputError
from tf2rank.ir.tensor import Array
from tf2rank.limits import MAX_COMPUTED_CELLS

_LONGEST_INNER_LIST = 1 << 16
_COMBINING: dict[str, np.ufunc] = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


def _need_counts(counts: Step) -> None:
    need_dtype(counts, "int64")
    need(counts.width == 1, "its counts must be single numbers")


def _for_all_rows(*columns: Column) -> list[Column]:
    row_count = common_row_count(columns)
    return [column.with_row_count(row_count) for column in columns]


def _bounds(counts: Column) -> tuple[Array, Array]:
    """Where each inner list starts, and where each row's do."""
    lengths = np.maximum(counts.values.ravel(), 0)
    if lengths.sum(dtype=np.float64) > MAX_COMPUTED_CELLS:
        raise InputError(
            f"these lists make over {MAX_COMPUTED_CELLS} values; give shorter ones, or fewer rows at a time"
        )
    inner = splits_of(lengths)
    return inner, inner[counts.flat_splits()]


@kind("range")
def range_(counts: Step) -> Prepared:
    """Each item's position in its inner list."""
    _need_counts(counts)

    def compute(column: Column) -> Column:
        inner, rows = _bounds(column)
        return Column(positions_of_items(inner).astype(np.int64).reshape(-1, 1), rows)

    return Prepared("int64", 1, True, compute)


@kind("starts")
def starts(counts: Step) -> Prepared:
    """Where each inner list starts within its row."""
    _need_counts(counts)
    need(counts.is_list, "it takes a list")

    def compute(column: Column) -> Column:
        inner, rows = _bounds(column)
        first = rows[rows_of_items(column.flat_splits())]
        return Column((inner[:-1] - first).astype(np.int64).reshape(-1, 1), column.splits)

    return Prepared("int64", 1, True, compute)


@kind("repeat")
def repeat(x: Step, counts: Step) -> Prepared:
    """The item that belongs to each inner list, once for each of that list's items."""
    _need_counts(counts)
    need(x.is_list == counts.is_list, "it takes an item for each count")

    def compute(*columns: Column) -> Column:
        column, times = _for_all_rows(*columns)
        if column.splits is not None:
            need_equal_splits(column.splits, times.flat_splits())
        inner, rows = _bounds(times)
        return Column(column.values.repeat(lengths_of(inner), axis=0), rows)

    return Prepared(x.dtype, x.width, True, compute)


@kind("gather")
def gather(x: Step, positions: Step) -> Prepared:
    """The row's items at these positions. One outside the list gives zeros, or the empty string."""
    need(x.is_list, "it takes a list")
    need_dtype(positions, "int64")
    blank = np.full((1, x.width), b"" if x.dtype == "string" else 0, DTYPES[x.dtype])

    def compute(*columns: Column) -> Column:
        column, wanted = _for_all_rows(*columns)
        assert column.splits is not None
        rows = np.arange(wanted.row_count) if wanted.splits is None else rows_of_items(wanted.splits)
        is_there = (wanted.values >= 0) & (wanted.values < lengths_of(column.splits)[rows, None])
        places = np.where(is_there, wanted.values + column.splits[rows, None], len(column.values))
        values = np.concatenate([column.values, blank])[places]
        return Column(values.reshape(len(places), positions.width * x.width), wanted.splits)

    return Prepared(x.dtype, positions.width * x.width, positions.is_list, compute)


@kind("fold")
def fold(x: Step, counts: Step, *, aggregator: str, empty: int) -> Prepared:
    """The "sum", "prod", "max" or "min" of each inner list."""
    _need_counts(counts)
    need(x.is_list, "it takes a list")
    need_dtype(x, *INTEGERS, "bool")
    combine, start = _COMBINING[one_of(aggregator, "aggregator", _COMBINING)], np.array(empty, DTYPES[x.dtype])

    def compute(*columns: Column) -> Column:
        column, lengths = _for_all_rows(*columns)
        inner, rows = _bounds(lengths)
        need_equal_splits(column.flat_splits() // x.width, rows)
        results, has_items = np.full((len(inner) - 1, x.width), start), lengths_of(inner) > 0
        results[has_items] = combine.reduceat(column.values, inner[:-1][has_items], dtype=start.dtype)
        return Column(results, lengths.splits)

    return Prepared(x.dtype, x.width, counts.is_list, compute)


@kind("lengths")
def lengths(x: Step, *, name: str) -> Prepared:
    """A feature that holds the lengths of another's inner lists, checked before anything is made that long."""
    need_dtype(x, "int32", "int64")

    def compute(column: Column) -> Column:
        for length in column.values[(column.values < 0) | (column.values > _LONGEST_INNER_LIST)][:1]:
            raise InputError(f"{name!r} holds {length}, but a list's length must be from 0 to {_LONGEST_INNER_LIST}")
        return column

    return Prepared(x.dtype, x.width, x.is_list, compute)


@kind("unpack")
def unpack(x: Step, *, dtype: str, width: int) -> Prepared:
    """The items of one inner list of a feature that is a list of lists."""
    need_dtype(x, "string")
    need(not x.is_list and x.width == 1, "it takes one string")
    one_of(dtype, "dtype", DTYPES)
    need(whole(width, "width") > 0, "its items must have values")

    def compute(column: Column) -> Column:
        return unpacked(column.values.ravel().tolist(), dtype, width)

    return Prepared(dtype, width, True, compute)


@kind("each")
def each(x: Step, *counts: Step, step: str, gives: str = "values", **options: Any) -> Prepared:
    """Another step, run on each item of a list as if it were a row; with counts, on each inner list.

    If that step makes lists, this one gives either their "values" or their "counts".
    """
    need(x.is_list and len(counts) < 2, "it takes a list, and perhaps its counts")
    need(step in KINDS and step != "each", f"the encoder has no step called {step!r}")
    for given in counts:
        _need_counts(given)
    inner = KINDS[step].prepare(Step("feature", (), x.dtype, x.width, bool(counts)), **options)
    is_counting = one_of(gives, "gives", ("values", "counts") if inner.is_list else ("values",)) == "counts"

    def compute(*columns: Column) -> Column:
        column, *lengths = _for_all_rows(*columns)
        assert inner.compute is not None
        assert column.splits is not None
        outer = lengths[0].flat_splits() if lengths else column.splits
        result = inner.compute(Column(column.values, _bounds(lengths[0])[0] if lengths else None))
        if result.splits is None:
            return Column(result.values, outer)
        if is_counting:
            return Column(lengths_of(result.splits).astype(np.int64).reshape(-1, 1), outer)
        return Column(result.values, result.splits[outer])

    return Prepared("int64", 1, True, compute) if is_counting else Prepared(inner.dtype, inner.width, True, compute)
