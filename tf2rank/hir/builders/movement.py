"""Picking and joining cells along an axis. Every slice, split, tile, pad and window is made of these two."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tf2rank.hir import scalars, sizes
from tf2rank.hir.assumptions import is_no_longer
from tf2rank.hir.axes import (
    Axis,
    Dim,
    Loop,
    address_of,
    dims_of,
    folded,
    has_rows,
    inside,
    is_plain,
    length_of,
    loop_of,
    loops_of,
    parts_of,
    renamed,
    sequence_of,
)
from tf2rank.hir.builders.broadcasting import align, broadcast_to
from tf2rank.hir.builders.elementwise import add, multiply
from tf2rank.hir.builders.gathering import gather
from tf2rank.hir.builders.layout import as_computed, iota, opened, plain_axes, require_small, settled, with_one_dim
from tf2rank.hir.builders.reshaping import axis_number, expand_dims, reshape
from tf2rank.hir.indexing import pick
from tf2rank.hir.monoids import COUNTING
from tf2rank.hir.nodes import Fold, Item, Var, is_symbolic, reads_batch
from tf2rank.hir.proofs import scope_of
from tf2rank.hir.refusal import CrossRow, Refusal
from tf2rank.hir.rewriting import calculate, simplify
from tf2rank.hir.sizes import Length, linear, node_of
from tf2rank.hir.values import Computed, Known, Operand, known
from tf2rank.ir import build
from tf2rank.ir.index_maps import formula
from tf2rank.ir.nodes import Node, Number
from tf2rank.ir.tensor import Array


def fixed_length(value: Operand, axis: int, doing: str) -> int:
    length = value.shape[axis_number(axis, value.rank)]
    loops = loops_of([value.axes[axis]]) if isinstance(value, Computed) else []
    if any(loop.is_over_rows for loop in loops) and (not isinstance(length, int) or as_computed(value).node.side):
        raise CrossRow(f"{doing} along the batch")
    if not isinstance(length, int):
        raise Refusal(
            f"it {doing} along a list of any length, which tf2rank can do only along a fixed one. Pad or cut the list "
            "to a fixed length before it."
        )
    return length


def is_fixed(value: Operand, axis: int) -> bool:
    return isinstance(value, Known) or is_plain(value.axes[axis])


def take(value: Operand, axis: int, positions: Array | int) -> Operand:
    """As `numpy.take`: the axis is replaced by the axes of `positions`, which must be in range."""
    axis, positions = axis_number(axis, value.rank), np.asarray(positions, np.int64)
    length = value.shape[axis]
    if positions.size and (positions.min() < 0 or (isinstance(length, int) and positions.max() >= length)):
        raise Refusal(f"it reads past the end of an axis of length {length}. Check the shapes given with --shape.")
    if positions.shape == (length,) and np.array_equal(positions, np.arange(len(positions))):
        return value
    if isinstance(value, Known):
        require_small([*value.array.shape[:axis], *positions.shape, *value.array.shape[axis + 1 :]], value.array.size)
        cells = np.asarray(np.take(value.array, positions, axis), value.array.dtype)
        return known(cells, value.dtype) if value.has_sizes else Known(cells, value.dtype, value.variable)
    if not is_plain(value.axes[axis]):
        return settled(gather(value, as_computed(known(positions, "int64")), axis))
    shape = (*value.shape[:axis], *positions.shape, *value.shape[axis + 1 :])
    if value.pieces and value.pieces[0] == axis and positions.size == 1:
        return settled(reshape(_from_pieces(value.pieces[1], axis, int(positions.flat[0])), shape))
    return settled(_viewed(with_one_dim(value, axis), axis, positions))


def take_or(value: Operand, axis: int, positions: Array, padding: Operand) -> Operand:
    """As `take`, with the padding where a position is negative."""
    if not (positions < 0).any():
        return take(value, axis, positions)
    axis, length = axis_number(axis, value.rank), fixed_length(value, axis, "picks cells")
    return take(pad(value, axis, 0, 1, padding), axis, np.where(positions < 0, length, positions))


def merge_axes(value: Operand, first: int, count: int) -> Operand:
    """One axis in the place of `count`; a new one of length 1 in the place of none."""
    merged = sizes.product(value.shape[first : first + count])
    return reshape(value, (*value.shape[:first], merged, *value.shape[first + count :]))


def sliced(value: Operand, axis: int, start: Length | None, stop: Length | None, step: int = 1) -> Operand:
    """As Python's slices."""
    length = value.shape[axis]
    if start in (None, 0) and stop in (None, length) and step == 1:
        return value
    if start in (None, 0) and step == 1 and stop is not None and is_no_longer(length, stop):
        return value
    if isinstance(length, int) and not any(isinstance(end, sizes.Size) for end in (start, stop)):
        return take(value, axis, np.arange(*slice(start, stop, step).indices(length)))
    ends = (0, length) if step > 0 else (-1, length - 1)

    def clamped(end: Length | None, default: Length) -> Length:
        if end is None:
            return default
        return calculate("minimum", calculate("maximum", from_the_start(end, length), ends[0]), ends[1])

    first, last = clamped(start, ends[step < 0]), clamped(stop, ends[step > 0])
    distance = (last - first) * (1 if step > 0 else -1)
    return stretch(
        value, axis, first, calculate("maximum", calculate("floor_div", distance + abs(step) - 1, abs(step)), 0), step
    )


def from_the_start(position: Length, length: Length) -> Length:
    """A negative position counts from the end."""
    if scope_of().proves(position):
        return position
    is_negative = simplify(scalars.integer("less", node_of(position), 0))
    return linear(simplify(scalars.select(is_negative, node_of(position + length), node_of(position))))


def stretch(value: Operand, axis: int, start: Length, count: Length, step: int = 1) -> Operand:
    """So many cells from a position on. They must be in range."""
    match value.axes[axis] if isinstance(value, Computed) and step == 1 else ():
        case (Loop() as outer, Dim(_, size) as inner):  # whole blocks, as when each row's start is repeated
            first, blocks = sizes.divide(start, size), sizes.divide(count, size)
            if first is not None and isinstance(blocks, sizes.Size):
                tensor = as_computed(value)
                apart = replace(tensor, axes=(*tensor.axes[:axis], (outer,), (inner,), *tensor.axes[axis + 1 :]))
                return merge_axes(stretch(apart, axis, first, blocks), axis, 2)
    positions = add(multiply(iota(count), known(step, "int64")), known(start, "int64"))
    if isinstance(positions, Known) and not positions.has_sizes:
        return take(value, axis, positions.array)
    if isinstance(positions, Known) and count != 1:  # arithmetic on one line of positions keeps it a line
        loop = loop_of(count)
        positions = Computed(node_of(linear(loop.var) * step + start), ((loop,),), "int64")
    return settled(gather(value, as_computed(positions), axis))


def _from_pieces(pieces: Sequence[Operand], axis: int, position: int) -> Operand:
    for piece in pieces:
        length = fixed_length(piece, axis, "slices")
        if position < length:
            break
        position -= length
    return take(piece, axis, np.array([position]))


def _viewed(value: Computed, axis: int, positions: Array) -> Computed:
    old = next(iter(dims_of([value.axes[axis]])), None)
    axes, rest, new = insert_axes(value, axis, positions.shape)
    require_small(list(dims_of(axes).values()))
    if old not in value.node.type.names or not positions.size:
        return Computed(build.rename(value.node, rest) if positions.size else Number(0), axes, value.dtype)
    assert old is not None
    if not new and (is_symbolic(value.node) or value.dtype == "bool"):
        return Computed(
            build.rename(pick(value.node, old, Number(positions.flat[0]), value.dtype), rest), axes, value.dtype
        )
    if not new:
        node = build.view(value.node, {}, lambda _: {old: Number(positions.flat[0])})
        return Computed(build.rename(node, rest), axes, value.dtype)
    kept = {name: size for name, size in value.node.type.indexed.items() if name in rest}

    def address(indexes: dict[str, Node]) -> dict[str, Node]:
        chosen = formula(positions.reshape(tuple(new.values())), {name: indexes[name] for name in new})
        return {old: chosen, **{name: indexes[rest[name]] for name in kept}}

    dims = {**{rest[name]: size for name, size in kept.items()}, **new}
    return Computed(build.view(value.node, dims, address), axes, value.dtype)


def insert_axes(
    value: Computed, axis: int, shape: Sequence[int]
) -> tuple[tuple[Axis, ...], dict[str, str], dict[str, int]]:
    """Put axes of this shape in the place of one.

    Returns the axes, the names that the value's other dimensions have in them, and the new dimensions. Names change
    only if there are more dimensions than before; then they follow the order of the axes.
    """
    before, after = value.axes[:axis], value.axes[axis + 1 :]
    middle, old = plain_axes(shape), list(dims_of([value.axes[axis]]))
    others, fresh = list(dims_of(before + after)), list(dims_of(middle))
    if len(fresh) <= len(old):
        rest, new_names = {name: name for name in others}, old
    else:
        names, split = build.first_names(len(others) + len(fresh)), len(dims_of(before))
        new_names = names[split : split + len(fresh)]
        rest = dict(zip(others, names[:split] + names[split + len(fresh) :], strict=True))
    middle = renamed(middle, dict(zip(fresh, new_names, strict=False)))
    return (*renamed(before, rest), *middle, *renamed(after, rest)), rest, dims_of(middle)


def concat(values: Sequence[Operand], axis: int) -> Operand:
    axis, dtype = axis_number(axis, values[0].rank), values[0].dtype
    if any(value.rank != values[0].rank for value in values):
        raise Refusal("its operands differ in rank. Check the shapes given with --shape.")
    if all(isinstance(value, Known) for value in values):
        arrays = [value.array for value in values if isinstance(value, Known)]
        _require_joinable(values, axis)
        stored = {id(array): array.size for array in arrays if array.flags.forc}  # as opposed to broadcast
        require_small([sum(array.size for array in arrays)], at_least=sum(stored.values()))
        return known(np.concatenate(arrays, axis), dtype)
    values = [value for value in values if value.shape[axis] != 0] or values[:1]
    if len(values) == 1:
        return values[0]
    parts = [as_computed(value, compact=True) for value in values]
    if len({part.shape for part in parts}) == 1 and all(has_rows(part.axes[axis]) for part in parts):
        return merge_axes(stack(parts, axis), axis, 2)  # several batches in one, which still keeps the rows apart
    if not all(is_plain(part.axes[axis]) for part in parts):
        return settled(_end_to_end(parts, axis))
    _require_joinable(parts, axis)
    return settled(_joined([with_one_dim(part, axis) for part in parts], axis))


def _require_joinable(parts: Sequence[Operand], axis: int) -> None:
    others = zip(*(part.shape[:axis] + part.shape[axis + 1 :] for part in parts), strict=True)
    if any(len({length for length in lengths if isinstance(length, int)}) > 1 for lengths in others):
        shapes = " and ".join(str(list(part.shape)) for part in parts)
        raise Refusal(f"it cannot join the shapes {shapes}. Check the shapes given with --shape.")


def _end_to_end(parts: Sequence[Computed], axis: int) -> Computed:
    """Along loops. Each position tells which part it lies in."""
    _require_joinable(parts, axis)
    parts = [_as_running_total(opened(part, axis)) for part in parts]
    aside = [Computed(part.node, (*part.axes[:axis], (), *part.axes[axis + 1 :]), part.dtype) for part in parts]
    nodes, axes = align(aside, may_broadcast=False)
    starts = [sum((part.shape[axis] for part in parts[:number]), 0) for number in range(len(parts) + 1)]
    loop, dtype = loop_of(starts[-1], parts_of(axes)), parts[0].dtype
    result: Node | None = None
    for part, node, start, end in reversed(list(zip(parts, nodes, starts, starts[1:], strict=False))):
        item = Item(sequence_of(part.axes[axis], node, dtype), node_of(linear(loop.var) - start))
        result = (
            item
            if result is None
            else scalars.select(scalars.integer("less", loop.var, node_of(end)), item, result, dtype)
        )
    assert result is not None
    return Computed(result, (*axes[:axis], (loop,), *axes[axis + 1 :]), dtype)


def _as_running_total(part: Computed) -> Computed:
    """Row splits of inner lists along one loop, where a cell's neighbour is known even if it lies in another row."""
    nest = part.axes[0]
    if part.rank > 1 or part.dtype not in ("int32", "int64") or len(nest) < 2 or not reads_batch(part.node):
        return part
    if not isinstance(last := nest[-1], Loop) or not last.var.is_in(part.node):
        return part
    sums = [atom for atom in sizes.atoms_of(linear(part.node)) if isinstance(atom, Fold)]
    for total in (each for each in sums if each.monoid.name == "sum" and each.operands[0] is last.var):
        term = simplify(total.operands[1], inside(nest), {total.var: last.var})
        rest = node_of(linear(part.node) - linear(address_of(nest, term)) - linear(term))
        if not any(loop.var.is_in(rest) for loop in loops_of([nest])):
            loop, earlier = loop_of(length_of(nest)), Var()
            turns = [Loop(earlier, node_of(linear(loop.var) + 1))]
            running = folded(COUNTING, turns, Item(sequence_of(nest, term, "int64"), earlier), inside([loop]))
            return Computed(node_of(linear(rest) + linear(running)), ((loop,),), part.dtype)
    return part


_JOINED = "joined"  # a name for the joined dimension that no other has


def _joined(parts: Sequence[Computed], axis: int) -> Computed:
    dtype, lengths = parts[0].dtype, [fixed_length(part, axis, "joins") for part in parts]
    aside = []
    for part in parts:
        node = build.rename(part.node, dict.fromkeys(dims_of([part.axes[axis]]), _JOINED))
        aside.append(Computed(node, (*part.axes[:axis], (), *part.axes[axis + 1 :]), dtype))
    nodes, axes = align(aside, may_broadcast=False)

    # Keep the first part's name for the axis if it is free and in order, so that most parts need no renaming.
    own = next((name for part in parts for name in dims_of([part.axes[axis]])), "")
    rest: dict[str, str] = {}
    order = [*dims_of(axes[:axis]), own, *dims_of(axes[axis + 1 :])]
    if own and order == sorted(set(order)):
        axes, name = (*axes[:axis], (Dim(own, sum(lengths)),), *axes[axis + 1 :]), own
    else:
        axes, rest, new = insert_axes(Computed(nodes[0], axes, dtype), axis, [sum(lengths)])
        (name,) = new
    nodes = [build.rename(node, {**rest, _JOINED: name}) for node in nodes]

    varying = {other: size for node in nodes for other, size in node.type.indexed.items() if other != name}
    cell = parts[0].cell
    nodes = [
        build.broadcast(node, varying | ({name: length} if length > 1 else {}), cell)
        for node, length in zip(nodes, lengths, strict=True)
    ]
    return Computed(build.concat(nodes, name, cell), axes, dtype, pieces=(axis, tuple(parts)))


def stack(values: Sequence[Operand], axis: int) -> Operand:
    return concat([expand_dims(value, axis) for value in values], axis)


def pad(value: Operand, axis: int, before: Length, after: Length, padding: Operand) -> Operand:
    def margin(length: Length) -> Operand:
        return settled(broadcast_to(padding, (*value.shape[:axis], length, *value.shape[axis + 1 :])))

    return concat([margin(before), value, margin(after)], axis) if before or after else value
