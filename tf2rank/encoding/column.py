"""The values of one feature or step for all rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, chain
from typing import Any

import numpy as np

from tf2rank.errors import InputError
from tf2rank.ir.tensor import Array

INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
FLOATS = ("float16", "float32", "float64")
DTYPES: dict[str, np.dtype[Any]] = {name: np.dtype(name) for name in (*INTEGERS, *FLOATS, "bool")}
DTYPES["string"] = OBJECT = np.dtype(object)


class Column:
    """`values` has shape (rows, width). In a list it is (items, width), and row i has the items
    `splits[i]:splits[i + 1]`. Strings are bytes in an object array. A single row stands for all rows.

    Columns share their arrays with each other and with the caller, so nothing writes to them.
    """

    __slots__ = ("splits", "values")

    def __init__(self, values: Array, splits: Array | None = None) -> None:
        self.values = values
        self.splits = splits

    def __repr__(self) -> str:
        return f"Column({self.values!r}, {self.splits!r})"

    @property
    def cells(self) -> Array:
        """What stands for the values where they are only moved about."""
        return self.values

    def with_cells(self, cells: Array, splits: Array | None = None) -> Column:
        """A column of some of this one's `cells`."""
        return Column(cells, splits)

    @property
    def row_count(self) -> int:
        return len(self.cells) if self.splits is None else len(self.splits) - 1

    def flat(self) -> tuple[Array, Array]:
        """All single values in order, and where each row's begin."""
        return self.values.ravel(), self.flat_splits()

    def flat_splits(self) -> Array:
        count, width = self.cells.shape
        splits = np.arange(count + 1) if self.splits is None else self.splits
        return splits if width == 1 else splits * width

    def by_row(self) -> list[list[Any]]:
        """Each row's single values."""
        if self.splits is None:
            rows: list[list[Any]] = self.values.tolist()
            return rows
        values, splits = self.flat()
        items, bounds = values.tolist(), splits.tolist()
        return list(map(items.__getitem__, map(slice, bounds, bounds[1:])))

    def take_rows(self, rows: Array) -> Column:
        if self.splits is None:
            return self.with_cells(self.cells[rows])
        lengths = lengths_of(self.splits)[rows]
        splits = splits_of(lengths)
        items = np.arange(splits[-1]) + (self.splits[rows] - splits[:-1]).repeat(lengths)
        return self.with_cells(self.cells[items], splits)

    def with_row_count(self, row_count: int) -> Column:
        """The column with its single row repeated, if it has not that many already."""
        if self.row_count == row_count:
            return self
        if self.splits is None:
            return self.with_cells(self.cells.repeat(row_count, axis=0))
        return self.with_cells(np.tile(self.cells, (row_count, 1)), np.arange(row_count + 1) * len(self.cells))


def common_row_count(columns: Iterable[Column]) -> int:
    common = 1
    for column in columns:
        count = column.row_count
        if count != 1:
            if common not in (1, count):
                raise InputError(f"values for {common} rows meet values for {count} rows; give all the same rows")
            common = count
    return common


def lengths_of(splits: Array) -> Array:
    lengths: Array = splits[1:] - splits[:-1]
    return lengths


def splits_of(lengths: Array) -> Array:
    splits = np.zeros(len(lengths) + 1, np.intp)
    np.add.accumulate(lengths, out=splits[1:])
    return splits


def rows_of_items(splits: Array) -> Array:
    """The row to which each item belongs."""
    if len(splits) == 2:
        return np.zeros(splits[1], np.intp)
    return np.arange(len(splits) - 1).repeat(lengths_of(splits))


def positions_of_items(splits: Array) -> Array:
    """Each item's place in its row."""
    positions: Array = np.arange(splits[-1])
    return positions if len(splits) == 2 else positions - splits[:-1].repeat(lengths_of(splits))


def list_column(rows: Sequence[Sequence[Any]], dtype: np.dtype[Any]) -> Column:
    """A list of single values, which are already of the right kind."""
    bounds = list(accumulate(map(len, rows), initial=0))
    values = np.fromiter(chain.from_iterable(rows), dtype, bounds[-1])
    return Column(values.reshape(-1, 1), np.array(bounds, np.intp))


def each(function: Callable[[Any], Any], values: Array, dtype: np.dtype[Any]) -> Array:
    """The function of each value, in an array of the same shape."""
    return np.fromiter(map(function, values.ravel().tolist()), dtype, values.size).reshape(values.shape)
