"""Reshape and transpose. Both mostly regroup parts."""

import math
from collections.abc import Sequence
from itertools import groupby

from tf2rank.hir import scalars, sizes
from tf2rank.hir.assumptions import are_equally_long, assume
from tf2rank.hir.axes import Axis, Dim, Loop, Part, blocks_of, length_of, loop_of, loops_of, nest_of, parts_of
from tf2rank.hir.builders.broadcasting import axes_for
from tf2rank.hir.builders.layout import as_computed, opened, require_small, settled, with_variables
from tf2rank.hir.builders.pairing import along
from tf2rank.hir.builders.regrouping import with_parts
from tf2rank.hir.folds import alone
from tf2rank.hir.intervals import interval
from tf2rank.hir.nodes import Var
from tf2rank.hir.refusal import CrossRow, Refusal
from tf2rank.hir.rewriting import simplify
from tf2rank.hir.sizes import Length, linear, node_of
from tf2rank.hir.values import Computed, Known, Operand
from tf2rank.ir.nodes import Number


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
    shape = list(map(sizes.current, shape))
    total, given = sizes.product(old), sizes.product(length for length in shape if length != -1)
    missing = sizes.divide(total, given) if -1 in shape else None
    if missing is None and (-1 in shape or not _are_as_many(old, shape)):
        if isinstance(total, sizes.Size) and (-1 in shape or not isinstance(given, sizes.Size)):
            raise CrossRow(f"reshapes {list(old)} to {list(shape)}, which holds for some batch sizes only")
        if isinstance(total, sizes.Size) and not interval(node_of(total)).is_count:
            raise Refusal(
                "it makes lists whose lengths tf2rank cannot follow row by row, as of a RaggedFeature's ValueRowIds. "
                "Give inner lists by their lengths, splits, starts or limits."
            )
        raise Refusal(f"it cannot reshape {list(old)} to {list(shape)}. Check the shapes given with --shape.")
    return [missing if length == -1 and missing is not None else length for length in shape]


def _are_as_many(old: Sequence[Length], new: Sequence[Length]) -> bool:
    old, new = list(old), list(new)
    for length in list(old):
        if length in new:
            old.remove(length)
            new.remove(length)
    return are_equally_long(sizes.product(old), sizes.product(new))


def reshape(value: Operand, shape: Sequence[Length]) -> Operand:
    if isinstance(value, Computed) and -1 in shape:
        value = _in_groups(value, sizes.product(length for length in shape if length != -1))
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
    for candidate in (parts, _merged(parts)):
        if (axes := _grouped(candidate, lengths)) is not None:
            return with_parts(value, axes)
    return _cell_by_cell(value, lengths)


def _in_groups(value: Computed, given: Length) -> Computed:
    """A list cut into pieces of a fixed size is taken to have whole ones, and a list for each row to be full."""
    total, last = sizes.product(value.shape), parts_of(value.axes)[-1:]
    if sizes.divide(total, given) is not None or not last or not isinstance(loop := last[0], Loop) or loop.is_over_rows:
        return value
    size = sizes.terms_of(given)[-1][1] if given != 0 else 0
    if size < 2 or (own := alone(loop.count)) is None:
        return value
    groups = simplify(scalars.integer("floor_div", own, size))
    assume(scalars.integer("equal", node_of(linear(groups) * size), own), f"a list's length is no multiple of {size}")
    outer, inner = Loop(Var(), scalars.integer("floor_div", loop.count, size)), loop_of(size)
    axes = tuple(
        tuple(new for part in axis for new in ((outer, inner) if part is loop else (part,))) for axis in value.axes
    )
    position = node_of(linear(outer.var) * size + linear(inner.var))
    return as_computed(settled(Computed(simplify(value.node, None, {loop.var: position}), axes, value.dtype)))


def _cell_by_cell(value: Computed, lengths: list[Length]) -> Operand:
    """The axes that stay are left alone. Each cell of the others is found by its number."""
    shape, most = value.shape, min(value.rank, len(lengths))
    first = next((n for n in range(most) if shape[n] != lengths[n]), most)
    kept = next((n for n in range(most - first) if shape[-1 - n] != lengths[-1 - n]), most - first)
    before, after = value.axes[:first], value.axes[value.rank - kept :]
    flat = Computed(value.node, (tuple(parts_of(value.axes[first : value.rank - kept])), *before, *after), value.dtype)
    template = Computed(Number(0), axes_for(lengths[first : len(lengths) - kept]), value.dtype)
    for axis in range(template.rank):
        is_free = not any(loop.is_over_rows for loop in loops_of(before + template.axes + after))
        if is_free and (nest := nest_of(template.shape[axis])):
            template = Computed(Number(0), (*template.axes[:axis], nest, *template.axes[axis + 1 :]), value.dtype)
        template = opened(template, axis)
    clashes = {
        part.var: Var()
        for part in parts_of(template.axes)
        if part in parts_of(before + after) and isinstance(part, Loop)
    }
    axes = with_variables(template, clashes).axes  # type: ignore[arg-type]
    return settled(Computed(along(flat, 0, tuple(parts_of(axes))).node, (*before, *axes, *after), value.dtype))


def _grouped(parts: Sequence[Part], lengths: Sequence[Length]) -> list[Axis] | None:
    """Deal the parts out to axes of these lengths, splitting dimensions where needed. Split ones have no name yet."""
    remaining = list(reversed(blocks_of(parts)))
    axes: list[Axis] = []
    for length in lengths:
        axis: list[Part] = []
        needed = length
        while remaining and needed != 1:
            size = length_of(block := remaining.pop())
            if (quotient := 1 if needed == size else sizes.divide(needed, size)) is not None:
                axis += block
                needed = quotient
            elif isinstance(block[0], Dim) and isinstance(needed, int) and needed and block[0].length % needed == 0:
                axis.append(Dim("", needed))
                remaining.append((Dim("", block[0].length // needed),))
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
