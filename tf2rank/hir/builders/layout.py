"""Moving between arrays and nodes, and naming and regrouping a node's dimensions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tf2rank.encoding import steps
from tf2rank.evaluator import fold
from tf2rank.hir.axes import Axis, Dim, dims_of, is_plain, renamed
from tf2rank.hir.nodes import Encoded, Pending
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import EXACT_LIMIT, Computed, Known, Operand, cell_of, numpy_dtype
from tf2rank.ir import build
from tf2rank.ir.nodes import Constant, Node, Number, Side, originating_in
from tf2rank.ir.tensor import Array
from tf2rank.ir.walk import postorder
from tf2rank.limits import MAX_COMPUTED_CELLS
from tf2rank.lowering.recover import constant_cells, constant_step

_MOST_CELLS_COMPARED = 1 << 16


def plain_axes(shape: Sequence[int]) -> tuple[Axis, ...]:
    names = build.dimension_names()
    return tuple(() if length == 1 else (Dim(next(names), length),) for length in shape)


def as_computed(value: Operand, compact: bool = False) -> Computed:
    """A constant as a node. If `compact`, without the dimensions along which it does not vary."""
    if isinstance(value, Computed):
        return value
    if value.has_sizes:
        raise Refusal(
            "it computes with the size of the batch or of a padded list, so one row's score depends on the other "
            "rows. Remove that size from the model's arithmetic."
        )
    axes, array = plain_axes(value.array.shape), value.array
    if not array.size:
        return Computed(Number(0), axes, value.dtype)
    if compact:
        array = _without_repeats(array)
    dims = {axis[0].name: length for axis, length in zip(axes, array.shape, strict=True) if length != 1}  # type: ignore[union-attr]
    cells = array.reshape(tuple(dims.values()))
    if value.dtype == "string" or exceeds_doubles(cells):
        return Computed(Encoded(constant_step(cells, value.dtype), dims, Side.CONSTANT), axes, value.dtype)
    if value.variable is None:
        return Computed(build.constant(cells, list(dims), cell_of(value.dtype)), axes, value.dtype)
    with originating_in(value.variable):
        return Computed(build.constant(cells, list(dims), cell_of(value.dtype)), axes, value.dtype)


def exceeds_doubles(array: Array) -> bool:
    is_wide = array.dtype.kind in "iu" and array.itemsize == 8 and array.size > 0
    return is_wide and max(int(array.max()), -int(array.min())) >= EXACT_LIMIT


def _without_repeats(array: Array) -> Array:
    for axis in range(array.ndim):
        first = array[(slice(None),) * axis + (slice(1),)]
        if array.strides[axis] == 0 or (array.size <= _MOST_CELLS_COMPARED and (array == first).all()):
            array = first
    return array


def settled(value: Operand) -> Operand:
    """The value with all computed that depends on no input."""
    if isinstance(value, Known) or value.node.side != Side.CONSTANT or value.node.type.mapped:
        return value
    dims, names = dims_of(value.axes), value.node.type.names
    if any(isinstance(node, Pending) for node in postorder([value.node])):
        if (cells := constant_cells(value.node, value.dtype)) is None:
            return value
    else:
        value = replace(value, node=fold(value.node))
        cells = _cells(value.node)
    cells = cells.astype(numpy_dtype(value.dtype), copy=False)
    if all(map(is_plain, value.axes)) and set(names) <= set(dims):
        shape = [math.prod(dims_of([axis]).values()) for axis in value.axes]
        return Known(spread(cells, names, dims).reshape(shape), value.dtype)
    if isinstance(value.node, Number):
        return value
    # It repeats along the rows, so it stays a node: one with only the dimensions along which it varies.
    compact = as_computed(Known(cells, value.dtype), compact=True)
    node = build.rename(compact.node, dict(zip(dims_of(compact.axes), names, strict=True)))
    return replace(value, node=fold(node) if isinstance(compact.node, Constant) else node)


def _cells(node: Node) -> Array:
    assert isinstance(node, Number | Constant)
    return np.asarray(node.value) if isinstance(node, Number) else node.tensor.cells


def spread(cells: Array, names: Sequence[str], dims: Mapping[str, int]) -> Array:
    """An array whose axes are `names`, transposed and broadcast to `dims`."""
    require_small(list(dims.values()), at_least=cells.size)
    ordered = cells.transpose([list(names).index(name) for name in dims if name in names])
    return np.broadcast_to(ordered.reshape([dims[name] if name in names else 1 for name in dims]), tuple(dims.values()))


def require_small(shape: Sequence[int], at_least: int = 0) -> None:
    cells = float(np.prod(np.maximum(shape, 1), dtype=np.float64))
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


def run_now(step_op: str, operand: Known, dtype: str, **options: object) -> Known:
    """Apply a pointwise step of the encoder to a constant."""
    step = steps.make(step_op, constant_step(operand.array, operand.dtype), **options)
    return Known(steps.run(step, {}).values.reshape(operand.array.shape), dtype)
