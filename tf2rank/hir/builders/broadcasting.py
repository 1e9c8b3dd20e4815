"""Lining up operands whose axes broadcast, so that equal axes have equal dimensions."""

import itertools
from collections.abc import Sequence

import numpy as np

from tf2rank.hir import sizes
from tf2rank.hir.axes import (
    BATCH,
    EXAMPLES,
    Axis,
    Dim,
    Loop,
    dims_of,
    inside,
    is_plain,
    length_of,
    loop_of,
    loops_of,
    renamed,
    row_loops,
)
from tf2rank.hir.builders.layout import as_computed, opened, plain_axes, require_small, with_names
from tf2rank.hir.builders.pairing import with_common_loops
from tf2rank.hir.builders.regrouping import with_parts
from tf2rank.hir.indexing import pick
from tf2rank.hir.nodes import EXAMPLE
from tf2rank.hir.refusal import CrossRow, Refusal
from tf2rank.hir.rewriting import simplify
from tf2rank.hir.sizes import Length
from tf2rank.hir.values import Computed, Operand
from tf2rank.ir import build
from tf2rank.ir.nodes import Node, Number, Side


def align(
    values: Sequence[Operand], compact: bool = True, most_cells: int = 0, may_broadcast: bool = True
) -> tuple[list[Node], tuple[Axis, ...]]:
    """The operands' nodes, named so that joining them broadcasts as TensorFlow does, and the result's axes."""
    rank = max(value.rank for value in values)
    operands = [with_rank(as_computed(value, compact), rank) for value in values]
    if len(layouts := {operand.axes for operand in operands if any(operand.axes)}) == 1:
        return [operand.node for operand in operands], layouts.pop()  # as in most elementwise ops
    operands = with_common_loops(operands, may_broadcast)

    # The operand that is dearest to rename leads: its names and its cuts are kept.
    order = sorted(range(len(operands)), key=lambda i: _weight(operands[i]), reverse=True)
    operands[order[0]] = _with_room(operands[order[0]])

    axes: list[Axis] = [()] * rank
    for position in range(rank):
        candidates = [operands[i] for i in order if operands[i].axes[position]]
        if candidates:
            model = max(candidates, key=lambda c: (not is_plain(c.axes[position]), _varies(c, position)))
            taken = {*dims_of(axes), *dims_of(operands[order[0]].axes)}
            is_leader = model is operands[order[0]]
            axes[position] = model.axes[position] if is_leader else _freshly_named(model.axes[position], taken)
    largest = max(operand.node.type.block_size for operand in operands)
    require_small(list(dims_of(axes).values()), at_least=max(most_cells, largest * 64))
    return [fitted(operand, axes) for operand in operands], tuple(axes)


def along_one_axis(values: Sequence[Operand]) -> list[Computed]:
    """Tensors whose first axes line up, with the same loops and no dimensions there. Only one may have further axes."""
    rank, tensors = max(value.rank for value in values), [as_computed(value, compact=True) for value in values]
    padded = [Computed(each.node, each.axes + ((),) * (rank - each.rank), each.dtype) for each in tensors]
    nodes, axes = align(padded, may_broadcast=False)
    loops = opened(Computed(Number(0), axes, "bool"), 0).axes[0]
    for part, loop in zip(axes[0], loops, strict=True):
        if isinstance(part, Dim) and isinstance(loop, Loop):
            nodes = [pick(node, part.name, loop.var, each.dtype) for node, each in zip(nodes, values, strict=True)]
    pairs = zip(nodes, values, strict=True)
    return [Computed(simplify(node, inside(loops)), (loops, *axes[1 : each.rank]), each.dtype) for node, each in pairs]


def with_rank(value: Computed, rank: int) -> Computed:
    return value if value.rank == rank else Computed(value.node, ((),) * (rank - value.rank) + value.axes, value.dtype)


def _weight(value: Computed) -> tuple[bool, int]:
    return value.node.side != Side.CONSTANT, len(value.node.type.dimensions)


def _varies(value: Computed, position: int) -> bool:
    return any(isinstance(part, Dim) and part.name in value.node.type.names for part in value.axes[position])


def _with_room(value: Computed) -> Computed:
    """Start the names again from d0 before they run out. Their order stays, so no cell moves."""
    names = sorted(dims_of(value.axes))
    if not names or names[-1] < "d8":
        return value
    return with_names(value, dict(zip(names, build.dimension_names(), strict=False)))


def _freshly_named(axis: Axis, taken: set[str]) -> Axis:
    names = {}
    for name in dims_of([axis]):
        names[name] = build.unused_name(taken)
        taken.add(names[name])
    return renamed([axis], names)[0]


def _outline(axis: Axis) -> list[object]:
    return [part.length if isinstance(part, Dim) else part for part in axis]


def fitted(value: Computed, axes: Sequence[Axis]) -> Node:
    """The value's node, with the dimensions of these axes, to which its own must broadcast."""
    own: list[Axis] = []
    wanted: list[Axis] = []
    for position, (axis, target) in enumerate(zip(value.axes, axes, strict=True)):
        if axis and is_plain(axis) and length_of(axis) != length_of(target):
            shapes = f"{list(value.shape)} and {list(map(length_of, axes))}"
            raise Refusal(f"the shapes {shapes} do not broadcast. Check the shapes given with --shape.")
        if _varies(value, position):
            own.append(axis)
            wanted.append(target)
    value = Computed(value.node, tuple(own), value.dtype)
    if list(map(_outline, own)) != list(map(_outline, wanted)):
        value = with_parts(value, wanted)
    return build.rename(value.node, dict(zip(dims_of(value.axes), dims_of(wanted), strict=True)))


def axes_for(shape: Sequence[Length]) -> tuple[Axis, ...]:
    """Axes of these lengths, for a tensor that is the same all along them."""
    if any(sizes.bounds(length)[1] < 0 for length in shape):
        raise Refusal(f"it cannot make a tensor of shape {list(shape)}. Check the shapes given with --shape.")
    loops: list[Axis] = []
    factors: list[int] = []
    for length in shape:
        rows, rest = list[Loop](), length
        for candidate in (BATCH, row_loops().get(EXAMPLE, EXAMPLES)):
            if not isinstance(candidate.length, int) and (quotient := sizes.divide(rest, candidate.length)):
                rows, rest = [*rows, candidate], quotient
        if set(rows) & set(loops_of(loops)):
            raise CrossRow("pairs every row with every other")
        loops.append(tuple(rows) if isinstance(rest, int) else (*rows, loop_of(rest, [*rows, *loops_of(loops)])))
        factors.append(rest if isinstance(rest, int) else 1)
    require_small(factors)
    return tuple(rows + dims for rows, dims in zip(loops, plain_axes(factors), strict=True))


def common_shape(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    """The shape to which constants broadcast."""
    for lengths in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        if len(set(lengths) - {1}) > 1:
            listed = " and ".join(str(list(shape)) for shape in shapes)
            raise Refusal(f"the shapes {listed} do not broadcast. Check the shapes given with --shape.")
    return np.broadcast_shapes(*shapes)


def broadcast_to(value: Operand, shape: Sequence[Length]) -> Computed:
    template = Computed(Number(0), axes_for(shape), value.dtype)
    (node, _), axes = align([value, template])
    result = Computed(node, axes, value.dtype)
    is_fixed = [
        isinstance(have, int) and isinstance(want, int) for have, want in zip(result.shape, shape, strict=False)
    ]
    if result.rank != len(shape) or any(
        a != b and (fixed or b == 1) for a, b, fixed in zip(result.shape, shape, is_fixed, strict=True)
    ):
        raise Refusal(f"it cannot broadcast {list(value.shape)} to {list(shape)}. Check the shapes given with --shape.")
    return result
