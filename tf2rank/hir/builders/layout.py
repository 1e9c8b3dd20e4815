"""Moving between arrays and nodes, and naming and regrouping a node's dimensions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tf2rank.evaluator import fold
from tf2rank.hir import scalars
from tf2rank.hir.axes import (
    BATCH,
    Axis,
    Dim,
    Filter,
    Loop,
    Part,
    address_of,
    dims_of,
    inside,
    is_plain,
    loop_of,
    loops_of,
    nest_of,
    node_in,
    parts_of,
    renamed,
    row_loops,
    substituted,
)
from tf2rank.hir.dtypes import FLOATS
from tf2rank.hir.indexing import by_cases, pick, stack
from tf2rank.hir.monoids import end_of
from tf2rank.hir.nodes import EXAMPLE, OF_BATCH, Literal, is_constant, is_symbolic, reads_batch
from tf2rank.hir.proofs import Scope
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.rewriting import Values, simplify
from tf2rank.hir.sizes import Length, linear, node_of
from tf2rank.hir.values import Computed, Known, Operand, known
from tf2rank.ir import build
from tf2rank.ir.nodes import Constant, Node, Number, originating_in
from tf2rank.ir.tensor import Array
from tf2rank.limits import MAX_COMPUTED_CELLS

_MOST_CELLS_COMPARED = 1 << 16


def plain_axes(shape: Sequence[int]) -> tuple[Axis, ...]:
    names = build.dimension_names()
    return tuple(() if length == 1 else (Dim(next(names), length),) for length in shape)


def as_computed(value: Operand, compact: bool = False) -> Computed:
    """A constant as a node. If `compact`, without the dimensions along which it does not vary."""
    if isinstance(value, Computed):
        return value
    axes, array = plain_axes(value.array.shape), value.array
    if not array.size:
        return Computed(Number(0), axes, value.dtype)
    if value.has_sizes:
        return Computed(_of_sizes(array.reshape(tuple(dims_of(axes).values())), list(dims_of(axes))), axes, value.dtype)
    if compact:
        array = _without_repeats(array)
    dims = {axis[0].name: length for axis, length in zip(axes, array.shape, strict=True) if length != 1}  # type: ignore[union-attr]
    cells = array.reshape(tuple(dims.values()))
    if value.variable is None:
        return Computed(scalars.constant(cells, list(dims), value.dtype), axes, value.dtype)
    with originating_in(value.variable):
        return Computed(scalars.constant(cells, list(dims), value.dtype), axes, value.dtype)


def _of_sizes(array: Array, names: Sequence[str]) -> Node:
    if not names:
        return node_of(array.item())
    return build.concat([_of_sizes(array[place, ...], names[1:]) for place in range(len(array))], names[0], "double")


def as_lengths(value: Operand) -> Known:
    """Integers of a fixed shape as `Size`s, to serve as a shape or as the ends of a slice."""
    if isinstance(value, Known):
        return value
    if value.dtype in FLOATS or not all(map(is_plain, value.axes)):
        raise Refusal("it takes a size from a tensor that has one for each row. Give it a single size.")
    dims = dims_of(value.axes)
    require_small(list(dims.values()))
    lengths = np.empty(tuple(dims.values()), object)
    for cell in np.ndindex(lengths.shape):
        node = value.node
        for name, place in zip(dims, cell, strict=True):
            node = pick(node, name, Number(place), value.dtype)
        lengths[cell] = linear(node)
    return known(lengths.reshape(value.shape), value.dtype)  # type: ignore[arg-type]


def _without_repeats(array: Array) -> Array:
    for axis in range(array.ndim):
        first = array[(slice(None),) * axis + (slice(1),)]
        if array.strides[axis] == 0 or (array.size <= _MOST_CELLS_COMPARED and (array == first).all()):
            array = first
    return array


def settled(value: Operand) -> Operand:
    """The value in its normal form: simplified, and with all computed that depends on no input."""
    if isinstance(value, Known):
        return value
    if is_symbolic(value.node) or not all(type(part) is Dim or part is BATCH for axis in value.axes for part in axis):
        value = _by_examples(_with_plain_loops(value))
    if not is_constant(value.node) and not isinstance(value.node, Literal):
        return value
    value = replace(value, node=fold(value.node)) if value.node.operands else value
    dims, names, cells = dims_of(value.axes), value.node.type.names, scalars.cells_of(value.node, value.dtype)
    assert cells is not None
    if all(map(is_plain, value.axes)) and set(names) <= set(dims):
        shape = [math.prod(dims_of([axis]).values()) for axis in value.axes]
        return Known(spread(cells, names, dims).reshape(shape), value.dtype)
    if not isinstance(value.node, Constant):
        return value
    # It repeats along the rows, so it stays a node: one with only the dimensions along which it varies.
    compact = as_computed(Known(cells, value.dtype), compact=True)
    node = build.rename(compact.node, dict(zip(dims_of(compact.axes), names, strict=True)))
    return replace(value, node=fold(node) if isinstance(compact.node, Constant) else node)


def _with_plain_loops(value: Computed) -> Computed:
    """Loops end where their filters do, and one of a fixed length that nothing depends on becomes a dimension."""
    values: dict[Node, Node] = {}
    axes = tuple(_tightened(axis, values, parts_of(value.axes)) for axis in value.axes)
    scope = inside(parts_of(axes))
    node = simplify(value.node, scope, values)
    closed: list[Axis] = []
    taken = set(dims_of(axes))
    for axis in axes:
        parts = list(axis)
        for number, part in reversed(list(enumerate(axis))):
            if isinstance(part, Loop) and isinstance(length := part.length, int) and not part.is_over_rows:
                is_filtered = any(isinstance(later, Filter) for later in parts[number + 1 :])
                others = [*parts[number + 1 :], *parts_of([other for other in axes if other is not axis])]
                if is_filtered or any(other != part and part.var.is_in(node_in(other)) for other in others):
                    node = by_cases(part.var, node, value.dtype, scope)
                    continue
                require_small([length])
                taken.add(name := build.unused_name(taken))
                parts[number] = Dim(name, length)
                node = stack(name, part.var, Number(length), node, value.dtype, scope) if length else scalars.ZERO
        closed.append(tuple(parts))
    if (node, tuple(closed)) == (value.node, value.axes):
        return value
    result = Computed(node, tuple(closed), value.dtype)
    return result if len(taken) == len(dims_of(axes)) else in_order(result)


def _by_examples(value: Computed) -> Computed:
    """A dimension along which each cell reads its own example of a list of fixed length is the loop over those."""
    examples = row_loops().get(EXAMPLE)
    if not examples or OF_BATCH not in value.node.free or examples in parts_of(value.axes):
        return value
    for dim in (part for part in parts_of(value.axes) if isinstance(part, Dim) and part.length == examples.length):
        node = pick(value.node, dim.name, EXAMPLE, value.dtype, inside([examples]))
        if OF_BATCH not in node.free:
            axes = tuple(tuple(examples if part == dim else part for part in axis) for axis in value.axes)
            return Computed(node, axes, value.dtype)
    return value


def _tightened(axis: Axis, values: dict[Node, Node], others: Sequence[Part]) -> Axis:
    """Notes in `values` what becomes of the variables of loops that change."""
    parts: list[Part] = []
    for old in axis:
        (part,) = substituted([old], values, scope := inside(parts))
        if isinstance(part, Filter):
            kept = [test for test in scalars.conjuncts(part.condition) if not _ends_loop(test, parts)]
            if kept:
                parts.insert(_outermost_place(kept, parts), Filter(scalars.all_of(*kept)))
        elif isinstance(part, Loop) and not part.is_over_rows:
            for earlier in parts:
                if isinstance(earlier, Loop):
                    part = Loop(part.var, by_cases(earlier.var, part.count, "int64", scope))
            if part.length == 1:
                values[part.var] = scalars.ZERO
            elif (rows := loop_of(part.length, others)).is_over_rows:
                values[part.var] = rows.var
                parts.append(rows)
            else:
                parts.append(part)
        else:
            parts.append(part)
    return axis if tuple(parts) == axis else tuple(parts)


def _outermost_place(tests: Sequence[Node], parts: Sequence[Part]) -> int:
    """A filter that keeps whole inner lists stands before their loop."""
    needed = [n for n, part in enumerate(parts) if not isinstance(part, Loop) or any(map(part.var.is_in, tests))]
    return needed[-1] + 1 if needed and needed[-1] > 0 else len(parts)


def _ends_loop(test: Node, parts: list[Part]) -> bool:
    """If the test is that a position is below a limit, the last loop now ends there."""
    loop = parts[-1] if parts else None
    if (
        not isinstance(loop, Loop)
        or loop.is_over_rows
        or not (reads_batch(loop.count) or isinstance(loop.count, Number))
    ):
        return False
    if (end := end_of(loop.var, test)) is None:
        return False
    count = scalars.integer("minimum", loop.count, scalars.integer("maximum", end, 0))
    parts[-1] = Loop(loop.var, simplify(count, inside(parts[:-1])))
    return True


def opened(value: Computed, axis: int) -> Computed:
    """The value with loops in the place of an axis's dimensions."""
    node, parts = value.node, list(value.axes[axis])
    for number, part in enumerate(parts):
        if isinstance(part, Dim):
            parts[number] = loop = loop_of(part.length)
            node = pick(node, part.name, loop.var, value.dtype)
    return Computed(node, (*value.axes[:axis], tuple(parts), *value.axes[axis + 1 :]), value.dtype)


def with_variables(value: Computed, values: Values, scope: Scope | None = None) -> Computed:
    axes = tuple(substituted(axis, values) for axis in value.axes)
    return Computed(simplify(value.node, inside(parts_of(axes), scope), values), axes, value.dtype)


def iota(length: Length, dtype: str = "int64") -> Operand:
    """0, 1, 2..."""
    if isinstance(length, int):
        require_small([length])
        return known(np.arange(length), dtype)
    axis = nest_of(length) or (loop_of(length),)
    number = address_of(axis) if len(axis) > 1 else loops_of([axis])[0].var
    return Computed(scalars.cast(number, "int64", dtype) if dtype in FLOATS else number, (axis,), dtype)


def spread(cells: Array, names: Sequence[str], dims: Mapping[str, int]) -> Array:
    """An array whose axes are `names`, transposed and broadcast to `dims`."""
    require_small(list(dims.values()), at_least=cells.size)
    ordered = cells.transpose([list(names).index(name) for name in dims if name in names])
    return np.broadcast_to(ordered.reshape([dims[name] if name in names else 1 for name in dims]), tuple(dims.values()))


def require_small(shape: Sequence[int], at_least: int = 0) -> None:
    cells = math.prod(float(max(length, 1)) for length in shape)
    if cells > (limit := max(MAX_COMPUTED_CELLS, at_least)):
        raise Refusal(f"it makes a tensor of {cells:.0f} cells, and the limit is {limit}. Make it smaller.")


def full(value: Computed) -> Node:
    """The node, with every dimension of the axes."""
    return value.along(dims_of(value.axes))


def with_names(value: Computed, names: Mapping[str, str]) -> Computed:
    return Computed(build.rename(value.node, names), renamed(value.axes, names), value.dtype)


def in_order(value: Computed) -> Computed:
    """The value with dimensions d0, d1... in the order of its axes, so that its cells lie as in TensorFlow."""
    return with_names(value, dict(zip(dims_of(value.axes), build.dimension_names(), strict=False)))


def regrouped(value: Computed, old: Sequence[Dim], lengths: Sequence[int]) -> tuple[Node, list[Dim]]:
    """Turn a run of the value's dimensions into others of these lengths; the rest keep their names."""
    taken = set(dims_of(value.axes)).difference(dim.name for dim in old)
    names = sorted(dim.name for dim in old)[: len(lengths)]
    while len(names) < len(lengths):
        names.append(build.unused_name(taken.union(names)))
    new = [Dim(name, length) for name, length in zip(names, lengths, strict=True)]
    if not any(dim.name in value.node.type.names for dim in old):
        return value.node, new
    node = value.along(dims_of([tuple(old)]))
    return build.reshape(node, [dim.name for dim in old], dims_of([tuple(new)])), new


def with_one_dim(value: Computed, axis: int) -> Computed:
    """The value with at most one dimension along a plain axis."""
    old = [part for part in value.axes[axis] if isinstance(part, Dim)]
    if len(old) < 2:
        return value
    node, new = regrouped(value, old, [int(np.prod([dim.length for dim in old]))])
    return Computed(node, (*value.axes[:axis], tuple(new), *value.axes[axis + 1 :]), value.dtype)
