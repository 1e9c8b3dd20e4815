"""Routines on lists, which are given by their splits. A single row stands for all."""

from __future__ import annotations

import numpy as np

from tf2rank.encoding.compiled.strings import INT64
from tf2rank.ir.tensor import Array
from tf2rank.machine.lazy import Routine
from tf2rank.machine.routines import Ints, OutInts


def bounds_of(splits: Ints, row: int) -> tuple[int, int]:
    row = 0 if len(splits) == 2 else row
    return splits[row], splits[row + 1]


@Routine
def count_pairs(left_splits: Ints, right_splits: Ints, splits: OutInts) -> int:
    count = splits[0] = 0
    for row in range(len(splits) - 1):
        (left, left_end), (right, right_end) = bounds_of(left_splits, row), bounds_of(right_splits, row)
        assert not (left_end - left | right_end - right | count) >> 31  # so that nothing wraps around
        count += (left_end - left) * (right_end - right)
        splits[row + 1] = count
    return count


@Routine
def _list_pairs(left_splits: Ints, right_splits: Ints, rows: int, lefts: OutInts, rights: OutInts) -> int:
    count = 0
    for row in range(rows):
        (left_start, left_end), (right_start, right_end) = bounds_of(left_splits, row), bounds_of(right_splits, row)
        for left in range(left_start, left_end):
            for right in range(right_start, right_end):
                lefts[count], rights[count] = left, right
                count += 1
    return count


def pairs(left_splits: Array, right_splits: Array, rows: int, most: int) -> tuple[Array, Array, Array] | None:
    """Every way to pick an item from both lists of a row: the splits, and the two items. None if there are too many."""
    splits = np.empty(rows + 1, INT64)
    count = count_pairs.run(left_splits, right_splits, splits)
    if not 0 <= count <= most:
        return None
    lefts, rights = np.empty(count, INT64), np.empty(count, INT64)
    return (splits, lefts, rights) if _list_pairs.run(left_splits, right_splits, rows, lefts, rights) == count else None


@Routine
def pad(items: Ints, splits: Ints, length: int, truncates: int, filler: Ints, padded: OutInts) -> int:
    for row in range(len(splits) - 1):
        own, target = items[splits[row] : splits[row + 1]], padded[row * length :][:length]
        assert truncates or len(own) <= length
        for place in range(length):
            target[place] = filler[0]
        for place in range(min(len(own), length)):
            target[place] = own[place]
    return 0
