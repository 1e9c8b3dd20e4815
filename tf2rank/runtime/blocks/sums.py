"""Sums and products over the blocks of each row, in doubles and in the blocks' order."""

from __future__ import annotations

from typing import Any

import numpy as np

from tf2rank.ir.tensor import Array
from tf2rank.machine.lazy import Routine
from tf2rank.machine.routines import Doubles, Floats, Ints, OutDoubles, OutFloats


def _total(cells: Any, splits: Ints, width: int, multiplies: int, totals: Any) -> int:
    for row in range(len(splits) - 1):
        own, total_of = cells[splits[row] * width : splits[row + 1] * width], totals[row * width :]
        if len(own) == width:
            for column in range(width):
                total_of[column] = own[column]
            continue
        for column in range(width):
            total = 1.0 if multiplies and len(own) else 0.0
            for place in range(column, len(own), width):
                total = total * float(own[place]) if multiplies else total + float(own[place])
            total_of[column] = total
    return 0


@Routine
def _floats(cells: Floats, splits: Ints, width: int, multiplies: int, totals: OutFloats) -> int:
    return _total(cells, splits, width, multiplies, totals)


@Routine
def _floats_to_doubles(cells: Floats, splits: Ints, width: int, multiplies: int, totals: OutDoubles) -> int:
    return _total(cells, splits, width, multiplies, totals)


@Routine
def _doubles(cells: Doubles, splits: Ints, width: int, multiplies: int, totals: OutDoubles) -> int:
    return _total(cells, splits, width, multiplies, totals)


def row_totals(cells: Array, splits: Array, multiplies: bool, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Row i is the sum or product of the blocks `cells[splits[i]:splits[i + 1]]`, or 0 if there are none."""
    if cells.itemsize > dtype.itemsize:
        with np.errstate(all="ignore"):
            return row_totals(cells, splits, multiplies, shape, cells.dtype).astype(dtype)
    routine = _doubles if cells.itemsize == 8 else _floats if dtype.itemsize == 4 else _floats_to_doubles
    totals = np.empty((len(splits) - 1, *shape), dtype)
    if routine.run(np.ascontiguousarray(cells), splits, cells.size // len(cells), multiplies, totals) < 0:
        raise AssertionError("the splits do not fit the blocks")
    return totals
