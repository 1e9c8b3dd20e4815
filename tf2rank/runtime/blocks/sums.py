"""Sums and products over the blocks of each row, in doubles and in the blocks' order."""

from __future__ import annotations

from typing import Any

import numpy as np

from tf2rank.ir.tensor import Array
from tf2rank.machine.lazy import Routine
from tf2rank.machine.routines import LANES, Doubles, Floats, Ints, OutDoubles, OutFloats, load_vector, store_vector


def _total(cells: Any, splits: Ints, width: int, multiplies: int, totals: Any) -> int:
    for row in range(len(splits) - 1):
        own, total_of = cells[splits[row] * width : splits[row + 1] * width], totals[row * width :]
        if not len(own):
            for column in range(width):
                total_of[column] = 0.0
        elif width < LANES:
            for column in range(width):
                total = float(own[column])
                for place in range(column + width, len(own), width):
                    total = total * float(own[place]) if multiplies else total + float(own[place])
                total_of[column] = total
        else:
            for column in range(0, width, LANES):
                first = min(column, width - LANES)  # the last vector overlaps its neighbour
                vector = load_vector(own, first)
                for place in range(first + width, len(own), width):
                    vector = vector * load_vector(own, place) if multiplies else vector + load_vector(own, place)
                store_vector(total_of, first, vector)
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
    if len(splits) == len(cells) + 1 and (len(cells) == 1 or not np.count_nonzero(splits[1:] == splits[:-1])):
        return cells.reshape(len(cells), *shape).astype(dtype, copy=False)  # each row has one block
    routine = _doubles if cells.itemsize == 8 else _floats if dtype.itemsize == 4 else _floats_to_doubles
    totals = np.empty((len(splits) - 1, *shape), dtype)
    if routine.run(np.ascontiguousarray(cells), splits, cells.size // len(cells), multiplies, totals) < 0:
        raise AssertionError("the splits do not fit the blocks")
    return totals
