"""Lining up operands whose axes broadcast, so that equal axes have equal dimensions."""

import itertools
from collections.abc import Sequence

import numpy as np

from tf2rank.hir.axes import Axis, Dim, Part, RowPart, dims_of, is_plain, length_of, parts_of, renamed
from tf2rank.hir.builders.layout import as_computed, plain_axes, require_small, with_names
from tf2rank.hir.builders.reshaping import with_parts
from tf2rank.hir.refusal import CrossRow, Refusal
from tf2rank.hir.sizes import Length, Size
from tf2rank.hir.values import Computed, Operand
from tf2rank.ir import build
from tf2rank.ir.nodes import Node, Side


def align(values: Sequence[Operand], compact: bool = True, most_cells: int = 0) -> tuple[list[Node], tuple[Axis, ...]]:
    """The operands' nodes, named so that joining them broadcasts as TensorFlow does, and the result's axes."""
    rank = max(value.rank for value in values)
    operands = [with_rank(as_computed(value, compact), rank) for value in values]
    if len(layouts := {operand.axes for operand in operands if any(operand.axes)}) == 1:
        return [operand.node for operand in operands], layouts.pop()  # as in most elementwise ops
    # The operand that is dearest to rename leads: its names and its cuts are kept.
    order = sorted(range(len(operands)), key=lambda i: _weight(operands[i]), reverse=True)
    operands[order[0]] = _with_room(operands[order[0]])

    axes: list[Axis] = [()] * rank
    for position in range(rank):
        candidates = [operands[i] for i in order if operands[i].axes[position]]
        if candidates:
            model = max(candidates, key=lambda c: (len(_row_outline(c.axes[position])), _varies(c, position)))
            taken = {*dims_of(axes), *dims_of(operands[order[0]].axes)}
            is_leader = model is operands[order[0]]
            axes[position] = model.axes[position] if is_leader else _freshly_named(model.axes[position], taken)
    require_each_row_part_once(axes)
    largest = max(operand.node.type.block_size for operand in operands)
    require_small(list(dims_of(axes).values()), at_least=max(most_cells, largest * 64))
    return [fitted(operand, axes) for operand in operands], tuple(axes)


def require_each_row_part_once(axes: Sequence[Axis]) -> None:
    others = [part for part in parts_of(axes) if not isinstance(part, Dim)]
    if len(set(others)) < len(others):
        raise CrossRow("pairs every row with every other")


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


def _outline(axis: Axis) -> list[Part | int]:
    return [part.length if isinstance(part, Dim) else part for part in axis]


def fitted(value: Computed, axes: Sequence[Axis]) -> Node:
    """The value's node, with the dimensions of these axes, to which its own must broadcast."""
    own: list[Axis] = []
    wanted: list[Axis] = []
    for position, (axis, target) in enumerate(zip(value.axes, axes, strict=True)):
        if axis and length_of(axis) != length_of(target):
            shapes = f"{list(value.shape)} and {list(map(length_of, axes))}"
            if not is_plain(axis) or not is_plain(target):
                raise CrossRow(f"lines rows up with another axis, in shapes {shapes}")
            raise Refusal(f"the shapes {shapes} do not broadcast. Check the shapes given with --shape.")
        rows, wanted_rows = set(_row_outline(axis)), set(_row_outline(target))
        if value.node.side == Side.CONSTANT and not _varies(value, position):
            rows = {(part, stride) for part, stride in rows if not isinstance(part, RowPart)}  # the same in any order
        if rows - wanted_rows or (_varies(value, position) and rows != wanted_rows):
            raise CrossRow("treats rows differently by their place in the batch or list")
        if _varies(value, position):
            own.append(axis)
            wanted.append(target)
    value = Computed(value.node, tuple(own), value.dtype)
    if list(map(_outline, own)) != list(map(_outline, wanted)):
        value = with_parts(value, wanted)
    return build.rename(value.node, dict(zip(dims_of(value.axes), dims_of(wanted), strict=True)))


def _row_outline(axis: Axis) -> list[tuple[Part, Length]]:
    """Each part that is no dimension, with the number of cells that lie between its steps."""
    return [(part, length_of(axis[i + 1 :])) for i, part in enumerate(axis) if not isinstance(part, Dim)]


def axes_for(shape: Sequence[Length]) -> tuple[Axis, ...]:
    """Axes of these lengths, for a tensor that is the same all along them."""
    factors = [length.factor if isinstance(length, Size) else length for length in shape]
    if any(factor < 0 for factor in factors) or any(isinstance(length, Size) and length.offset for length in shape):
        raise Refusal(f"it cannot make a tensor of shape {list(shape)}. Check the shapes given with --shape.")
    require_small(factors)
    axes = tuple(_symbols(length) + axis for length, axis in zip(shape, plain_axes(factors), strict=True))
    require_each_row_part_once(axes)
    return axes


def _symbols(length: Length) -> Axis:
    """The parts that a size counts, rows first."""
    if not isinstance(length, Size):
        return ()
    symbols = [symbol for symbol, power in length.symbols for _ in range(power)]
    parts: list[Part] = [symbol for symbol in symbols if isinstance(symbol, Part)]
    return tuple(sorted(parts, key=lambda part: (not isinstance(part, RowPart), getattr(part, "name", ""))))


def common_shape(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    """The shape to which constants broadcast."""
    for sizes in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        if len(set(sizes) - {1}) > 1:
            listed = " and ".join(str(list(shape)) for shape in shapes)
            raise Refusal(f"the shapes {listed} do not broadcast. Check the shapes given with --shape.")
    return np.broadcast_shapes(*shapes)


def broadcast_to(value: Operand, shape: Sequence[Length]) -> Computed:
    template = Computed(build.filled(0, {}, "float"), axes_for(shape), value.dtype)
    (node, _), axes = align([value, template])
    result = Computed(node, axes, value.dtype)
    if result.shape != tuple(shape):
        raise Refusal(f"it cannot broadcast {list(value.shape)} to {list(shape)}. Check the shapes given with --shape.")
    return result
