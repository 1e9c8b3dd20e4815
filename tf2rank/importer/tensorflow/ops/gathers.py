"""Gathers and one-hot encoding."""

import numpy as np

from tf2rank.hir.axes import BATCH, RowPart, is_plain, length_of, parts_of
from tf2rank.hir.builders import gathering
from tf2rank.hir.builders.broadcasting import align, broadcast_to
from tf2rank.hir.builders.casting import cast
from tf2rank.hir.builders.elementwise import add, multiply, select
from tf2rank.hir.builders.layout import as_computed, require_small, settled
from tf2rank.hir.builders.movement import fixed_length, merge_axes, take
from tf2rank.hir.builders.reshaping import axis_number, move_axis, reshape
from tf2rank.hir.builders.row_offsets import split_row_offset
from tf2rank.hir.nodes import ROW_NUMBER
from tf2rank.hir.refusal import CrossRow
from tf2rank.hir.values import Computed, Failed, Known, Operand, Value, known
from tf2rank.importer.tensorflow.lazy import Work
from tf2rank.importer.tensorflow.ops.state import read_variable
from tf2rank.importer.tensorflow.registry import Op, Outputs, controls, lowers
from tf2rank.importer.tensorflow.row_numbers import with_row_numbers_resolved
from tf2rank.importer.tensorflow.walker import lowered
from tf2rank.ir.nodes import Number, Side


def gathered(op: Op, values: Operand, ids: Operand, axis: int, batch_dims: int = 0) -> Operand:
    axis = axis_number(axis, values.rank)
    batch_dims = batch_dims + ids.rank if batch_dims < 0 else batch_dims
    if isinstance(ids, Known) and not batch_dims and not ids.has_sizes:
        return take(values, axis, ids.array)
    ids = as_computed(ids)
    if isinstance(values, Computed) and not is_plain(values.axes[axis]):
        return _own_rows(op, values, as_computed(with_row_numbers_resolved(ids)), axis, batch_dims)
    count = fixed_length(values, axis, "gathers")
    op.check(gathering.in_range(ids, count), f"an index is outside 0 to {count - 1}")
    return gathering.gather(values, as_computed(cast(ids, "int64")), axis, batch_dims)


def _own_rows(op: Op, values: Computed, ids: Computed, axis: int, batch_dims: int) -> Operand:
    """Along rows, the only gather that keeps them apart is one in which each row reads itself."""
    if values.axes[axis] == (BATCH,) and ids.node is ROW_NUMBER and not batch_dims:
        before, after = values.shape[:axis], values.shape[axis + 1 :]
        rows = reshape(values, [*before, *(BATCH.length if BATCH in parts else 1 for parts in ids.axes), *after])
        template = reshape(Computed(Number(0), ids.axes, values.dtype), [*ids.shape, *[1] * len(after)])
        (node, _), axes = align([rows, template])
        return Computed(node, axes, values.dtype)
    if axis == batch_dims == 0 and values.axes[0][0] == BATCH and (split := split_row_offset(ids.node)):
        stride, local = split
        if stride == length_of(values.axes[0][1:]):
            by_row = reshape(values, (BATCH.length, stride, *values.shape[1:]))
            return _within_rows(op, by_row, Computed(local, ids.axes, ids.dtype))
    if (
        axis == batch_dims == 0
        and values.axes[0][0] == BATCH
        and isinstance(width := length_of(values.axes[0][1:]), int)
    ):
        # The places within a row may have been stacked with the row's number, and taken apart again.
        places = as_computed(with_row_numbers_resolved(Computed(ids.node - ROW_NUMBER * width, ids.axes, ids.dtype)))
        if places.node.side == Side.CONSTANT:
            return _within_rows(op, reshape(values, (BATCH.length, width, *values.shape[1:])), places)
    (part,) = values.axes[axis] if len(values.axes[axis]) == 1 else (None,)
    if isinstance(part, RowPart) and part.fixed_length and axis == batch_dims == ids.rank - 1:
        positions = settled(Computed(ids.node, ids.axes[-1:], ids.dtype))
        if isinstance(positions, Known) and positions.array.tolist() == list(range(part.fixed_length)):
            return values
    raise CrossRow("gathers along the batch or list")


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
    columns = [with_row_numbers_resolved(take(indices, -1, column)) for column in range(depth)]
    if not columns:
        return broadcast_to(values, (*indices.shape[:-1], *values.shape))
    if depth == 1:
        return gathered(op, values, columns[0], 0)
    first = int(isinstance(columns[0], Computed) and columns[0].node is ROW_NUMBER)  # each row reads its own
    lengths = [fixed_length(values, axis, "gathers") for axis in range(first, depth)]
    flat = cast(columns[first], "int64")
    for column, length in zip(columns[first + 1 :], lengths[1:], strict=True):
        op.check(gathering.in_range(column, length), f"an index is outside 0 to {length - 1}")
        flat = add(multiply(flat, known(length, "int64")), cast(column, "int64"))
    merged = merge_axes(values, first, depth - first)
    if first:
        return _within_rows(op, merged, broadcast_to(flat, columns[0].shape))
    return gathered(op, merged, flat, 0)


def _within_rows(op: Op, values: Operand, ids: Computed) -> Operand:
    """`values` is [batch, cells, ...], and each id is a cell of the row that it belongs to."""
    if parts_of(ids.axes)[:1] != [BATCH] or as_computed(values).axes[0] != (BATCH,):
        raise CrossRow("gathers along the batch or list")
    picked = gathered(op, values, reshape(ids, [BATCH.length, -1]), 1, batch_dims=1)
    return reshape(picked, (*ids.shape, *values.shape[2:]))


@lowers("OneHot")
def one_hot(op: Op) -> Value:
    ids, depth, on, off = cast(op[0], "int64"), op.integer(1), op[2], op[3]
    require_small([depth])
    is_plain_one_hot = isinstance(on, Known) and isinstance(off, Known) and on.array == 1 and off.array == 0
    hot: Operand
    if isinstance(ids, Known):
        require_small([*ids.array.shape, depth])
        hot = select(known(op.array(0)[..., None] == np.arange(depth), "bool"), on, off)
    elif is_plain_one_hot:
        hot = gathering.one_hot(ids, depth, on.dtype)
    else:
        hot = select(gathering.one_hot(ids, depth, "bool"), on, off)
    return move_axis(hot, -1, op.attrs["axis"])
