"""Reshape and transpose. Both mostly regroup parts; cells move only when a dimension is split or merged."""

import math
from collections.abc import Sequence
from itertools import groupby

from tf2rank.hir import sizes
from tf2rank.hir.axes import Axis, Dim, Part, parts_of
from tf2rank.hir.builders.layout import as_computed, regrouped, require_small
from tf2rank.hir.refusal import CrossRow, Refusal
from tf2rank.hir.sizes import Length
from tf2rank.hir.values import Computed, Known, Operand


def axis_number(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise Refusal(f"it names axis {axis} of a tensor of rank {rank}. Check the shapes given with --shape.")
    return axis % rank


def transpose(value: Operand, order: Sequence[int]) -> Operand:
    order = [axis_number(axis, value.rank) for axis in order]
    if sorted(order) != list(range(value.rank)):
        raise Refusal(f"{order} is not an order of {value.rank} axes. Check the shapes given with --shape.")
    if isinstance(value, Known):
        return Known(value.array.transpose(order), value.dtype, value.variable)
    return Computed(value.node, tuple(value.axes[axis] for axis in order), value.dtype)


def move_axis(value: Operand, source: int, destination: int) -> Operand:
    order = list(range(value.rank))
    order.insert(axis_number(destination, value.rank), order.pop(source))
    return transpose(value, order)


def expand_dims(value: Operand, axis: int) -> Operand:
    axis = axis_number(axis, value.rank + 1)
    return reshape(value, (*value.shape[:axis], 1, *value.shape[axis:]))


def resolved_shape(shape: Sequence[Length], old: Sequence[Length]) -> list[Length]:
    """The shape with its -1 worked out."""
    total, given = sizes.product(old), sizes.product(length for length in shape if length != -1)
    missing = sizes.divide(total, given) if -1 in shape else None
    if missing is None and (-1 in shape or total != given):
        if isinstance(total, sizes.Size) and not isinstance(given, sizes.Size):
            raise CrossRow(f"reshapes {list(old)} to {list(shape)}, which holds for some batch sizes only")
        raise Refusal(f"it cannot reshape {list(old)} to {list(shape)}. Check the shapes given with --shape.")
    return [missing if length == -1 and missing is not None else length for length in shape]


def reshape(value: Operand, shape: Sequence[Length]) -> Operand:
    lengths = resolved_shape(shape, value.shape)
    if isinstance(value, Known):
        fixed = [length for length in lengths if isinstance(length, int)]
        require_small(fixed, at_least=value.array.size)
        if len(fixed) == len(lengths):
            return Known(value.array.reshape(fixed), value.dtype, value.variable)
        value = as_computed(value)
    if tuple(lengths) == value.shape:
        return value
    parts = parts_of(value.axes)
    axes = group_parts(parts, lengths)
    if axes is None:
        axes = group_parts(_merged(parts), lengths)
    if axes is None:
        raise CrossRow(f"reshapes {list(value.shape)} to {lengths}, which mixes cells of different rows")
    return with_parts(value, axes)


def group_parts(parts: Sequence[Part], lengths: Sequence[Length]) -> list[Axis] | None:
    """Deal the parts out to axes of these lengths, splitting dimensions where needed. Split ones have no name yet."""
    remaining = list(reversed(parts))
    axes: list[Axis] = []
    for length in lengths:
        axis: list[Part] = []
        needed = length
        while remaining and needed != 1:
            part = remaining.pop()
            if (quotient := sizes.divide(needed, part.length)) is not None:
                axis.append(part)
                needed = quotient
            elif needed == 0 and part.length == 0:
                axis.append(part)
                needed = 1
            elif isinstance(part, Dim) and isinstance(needed, int) and part.length % needed == 0:
                axis.append(Dim("", needed))
                remaining.append(Dim("", part.length // needed))
                needed = 1
            else:
                return None
        if needed != 1:
            return None
        axes.append(tuple(axis))
    return None if remaining else axes


def _merged(parts: Sequence[Part]) -> list[Part]:
    merged: list[Part] = []
    for is_dim, run in groupby(parts, lambda part: isinstance(part, Dim)):
        members = list(run)
        merged += [Dim("", math.prod(dim.length for dim in members if isinstance(dim, Dim)))] if is_dim else members
    return merged


def _runs(parts: Sequence[Part]) -> list[list[Dim]]:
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
    pending = _runs(parts_of(value.axes))
    for wanted in _runs(parts_of(axes)):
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
    left_count = right_count = 1
    while (ahead := math.prod(left[:left_count]) - math.prod(right[:right_count])) != 0:
        left_count, right_count = left_count + (ahead < 0), right_count + (ahead > 0)
    return left_count, right_count
