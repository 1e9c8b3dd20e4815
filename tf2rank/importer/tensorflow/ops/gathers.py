"""Gathers and one-hot encoding."""

import numpy as np

from tf2rank.hir.axes import Filter
from tf2rank.hir.builders import gathering
from tf2rank.hir.builders.broadcasting import broadcast_to
from tf2rank.hir.builders.casting import cast
from tf2rank.hir.builders.elementwise import add, multiply, select
from tf2rank.hir.builders.layout import as_computed, require_small
from tf2rank.hir.builders.movement import fixed_length, is_fixed, merge_axes, take
from tf2rank.hir.builders.reshaping import axis_number, move_axis
from tf2rank.hir.nodes import Opaque, reads_batch
from tf2rank.hir.sizes import Length
from tf2rank.hir.values import Computed, Failed, Known, Operand, Value, known
from tf2rank.importer.tensorflow.lazy import Work
from tf2rank.importer.tensorflow.ops.state import read_variable
from tf2rank.importer.tensorflow.registry import Op, Outputs, controls, lowers
from tf2rank.importer.tensorflow.walker import lowered


def gathered(op: Op, values: Operand, ids: Operand, axis: int, batch_dims: int = 0) -> Operand:
    axis = axis_number(axis, values.rank)
    batch_dims = batch_dims + ids.rank if batch_dims < 0 else batch_dims
    if isinstance(ids, Known) and not batch_dims and not ids.has_sizes:
        return take(values, axis, ids.array)
    require_in_range(op, ids := as_computed(ids), values.shape[axis])
    return gathering.gather(values, as_computed(cast(ids, "int64")), axis, batch_dims)


def require_in_range(op: Op, ids: Operand, count: Length, what: str = "an index") -> None:
    """One that reads the batch is checked where it is taken apart."""
    if not isinstance(ids, Computed) or not reads_batch(ids.node):
        last = count - 1 if isinstance(count, int) else "the last position"
        op.check(gathering.in_range(_with_repeats(ids), count), f"{what} is outside 0 to {last}")


def _with_repeats(ids: Operand) -> Operand:
    """No row knows which of its ids tf.unique has kept, but each that it has dropped equals one of those."""
    match ids:
        case Computed(axes=((*parts, Filter(Opaque())),)):
            return Computed(ids.node, (tuple(parts),), ids.dtype)
    return ids


@lowers("Gather")
def gather(op: Op) -> Value:
    return gathered(op, op[0], op[1], 0)


@lowers("GatherV2")
def gather_v2(op: Op) -> Value:
    return gathered(op, op[0], op[1], op.integer(2), op.attrs["batch_dims"])


@controls("ResourceGather", "ResourceGatherNd")
def resource_gather(op: Op) -> Work[Outputs]:
    inputs = [(yield from read_variable(op, op.inputs[0])), (yield op.inputs[1])]
    if failures := tuple(value for value in inputs if isinstance(value, Failed)):
        return Failed(None, failures)
    if op.type == "ResourceGatherNd":
        return lowered(Op("GatherNd", op.path, op.attrs, inputs, op.frame, op.guard))
    axis = known(op.attrs["batch_dims"], "int32")
    return lowered(Op("GatherV2", op.path, op.attrs, [*inputs, axis], op.frame, op.guard))


@lowers("GatherNd")
def gather_nd(op: Op) -> Value:
    values, indices = op[0], op[1]
    depth = fixed_length(indices, -1, "reads indices")
    columns = [cast(take(indices, -1, column), "int64") for column in range(depth)]
    if not columns:
        return broadcast_to(values, (*indices.shape[:-1], *values.shape))
    flat = columns[0]
    for column, length in zip(columns[1:], values.shape[1:], strict=False):
        require_in_range(op, column, length)
        flat = add(multiply(flat, known(length, "int64")), column)
    if all(is_fixed(values, axis) for axis in range(depth)) or depth == 1:
        return gathered(op, merge_axes(values, 0, depth), flat, 0)
    require_in_range(op, columns[0], values.shape[0])
    return gathering.gather_cells(as_computed(values), columns)


@lowers("OneHot")
def one_hot(op: Op) -> Value:
    ids, depth, on, off = cast(op[0], "int64"), op.lengths(1)[0], op[2], op[3]
    require_small([depth] if isinstance(depth, int) else [])
    is_plain_one_hot = isinstance(on, Known) and isinstance(off, Known) and on.array == 1 and off.array == 0
    hot: Operand
    if isinstance(ids, Known) and isinstance(depth, int) and not ids.has_sizes:
        require_small([*ids.array.shape, depth])
        hot = select(known(op.array(0)[..., None] == np.arange(depth), "bool"), on, off)
    elif is_plain_one_hot:
        hot = gathering.one_hot(as_computed(ids), depth, on.dtype)
    else:
        hot = select(gathering.one_hot(as_computed(ids), depth, "bool"), on, off)
    return move_axis(hot, -1, op.attrs["axis"])
