"""Combining the cells along an axis with any associative function, which may work on several tensors at once."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from tf2rank.hir.builders.layout import require_small
from tf2rank.hir.builders.movement import concat, fixed_length, pad, take
from tf2rank.hir.values import Operand

# From the earlier cells of each tensor and the later ones to their combination, in the same shape.
Combine: TypeAlias = Callable[[Sequence[Operand], Sequence[Operand]], Sequence[Operand]]


def folded(values: Sequence[Operand], axis: int, combine: Combine) -> list[Operand]:
    """Neighbours are combined pairwise, which keeps the order and a shallow expression. The axis goes away."""
    length = fixed_length(values[0], axis, "combines cells")
    while length > 1:
        starts = np.arange(0, length - 1, 2)
        pairs = combine(*([take(value, axis, starts + side) for value in values] for side in range(2)))
        odd = [[take(value, axis, np.array([length - 1]))] * (length % 2) for value in values]
        values = [concat([pair, *rest], axis) for pair, rest in zip(pairs, odd, strict=True)]
        length -= len(starts)
    return [take(value, axis, 0) for value in values]


def running_totals(
    values: Sequence[Operand], axis: int, combine: Combine, neutrals: Sequence[Operand], reverse: bool = False
) -> Sequence[Operand]:
    """Each round doubles the stretch that a cell sums up.

    A product with a triangle of ones would be shorter, but lets a later infinity spoil the earlier cells.
    """
    length = fixed_length(values[0], axis, "accumulates")
    require_small([length, length.bit_length()])
    for distance in (1 << power for power in range((length - 1).bit_length())):
        kept, margins = np.arange(length - distance) + distance * reverse, (0, distance) if reverse else (distance, 0)
        moved = [pad(take(v, axis, kept), axis, *margins, neutral) for v, neutral in zip(values, neutrals, strict=True)]
        values = combine(values, moved) if reverse else combine(moved, values)
    return values
