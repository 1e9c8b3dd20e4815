"""Cutting the runs of an axis's dimensions differently. Cells move only when a dimension is split or merged."""

import math
from collections.abc import Sequence

from tf2rank.hir.axes import Axis, Dim, Part, parts_of
from tf2rank.hir.builders.layout import regrouped
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import Computed


def runs_of(parts: Sequence[Part]) -> list[list[Dim]]:
    """The dimensions before, between and after the other parts."""
    runs: list[list[Dim]] = [[]]
    for part in parts:
        if isinstance(part, Dim):
            runs[-1].append(part)
        else:
            runs.append([])
    return runs


def with_parts(value: Computed, axes: Sequence[Axis]) -> Computed:
    """The same cells under axes whose runs of dimensions are cut differently. The names in `axes` do not matter."""
    node, found = value.node, list[Dim]()
    pending = runs_of(parts_of(value.axes))
    for wanted in runs_of(parts_of(axes)):
        old, lengths = pending.pop(0), [dim.length for dim in wanted]
        while old:
            old_count, new_count = _shortest_equal_start([dim.length for dim in old], lengths)
            group, old = old[:old_count], old[old_count:]
            if (old_count, new_count) != (1, 1):
                every = (*found, *group, *old, *(dim for run in pending for dim in run))
                node, group = regrouped(Computed(node, (every,), value.dtype), group, lengths[:new_count])
            found += group
            lengths = lengths[new_count:]
    dims = iter(found)
    return Computed(node, tuple(tuple(next(dims) if isinstance(p, Dim) else p for p in a) for a in axes), value.dtype)


def _shortest_equal_start(left: list[int], right: list[int]) -> tuple[int, int]:
    """How many lengths of each list it takes until their products meet."""
    if 0 in left:
        return len(left), len(right)
    if math.prod(left) != math.prod(right):
        raise Refusal("it lines up two axes whose lengths differ. Check the shapes given with --shape.")
    left_count = right_count = 1
    while (ahead := math.prod(left[:left_count]) - math.prod(right[:right_count])) != 0:
        left_count, right_count = left_count + (ahead < 0), right_count + (ahead > 0)
    return left_count, right_count
