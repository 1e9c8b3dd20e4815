"""Sums over the blocks of each row, in doubles and in the blocks' order."""

from __future__ import annotations

from typing import Any

import numpy as np

from tf2rank.ir.tensor import Array
from tf2rank.machine.routines import Doubles, Floats, Ints, OutDoubles, OutFloats, Routine


def _sum(cells: Any, splits: Ints, width: int, totals: Any) -> int:
    for row in range(len(splits) - 1):
        own, total_of = cells[splits[row] * width : splits[row + 1] * width], totals[row * width :]
        if len(own) == width:
            for column in range(width):
                total_of[column] = own[column]
            continue
        for column in range(width):
            total = 0.0
            for place in range(column, len(own), width):
                total += float(own[place])
            total_of[column] = total
    return 0


@Routine
def _floats(cells: Floats, splits: Ints, width: int, totals: OutFloats) -> int:
    return _sum(cells, splits, width, totals)


@Routine
def _floats_to_doubles(cells: Floats, splits: Ints, width: int, totals: OutDoubles) -> int:
    return _sum(cells, splits, width, totals)


@Routine
def _doubles(cells: Doubles, splits: Ints, width: int, totals: OutDoubles) -> int:
    return _sum(cells, splits, width, totals)


def row_sums(cells: Array, splits: Array, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Row i is the sum of `cells[splits[i]:splits[i + 1]]`, each of which has as many cells as `shape`."""
    if cells.itemsize > dtype.itemsize:
        return row_sums(cells, splits, shape, cells.dtype).astype(dtype)
    routine = _doubles if cells.itemsize == 8 else _floats if dtype.itemsize == 4 else _floats_to_doubles
    totals = np.empty((len(splits) - 1, *shape), dtype)
    if routine.run(np.ascontiguousarray(cells), splits, cells.size // len(cells), totals) < 0:
        raise AssertionError("the splits do not fit the blocks")
    return totals
