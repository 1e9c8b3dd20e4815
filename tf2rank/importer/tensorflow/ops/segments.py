"""Reductions over segments of a dense tensor. The ids are constants, or are computed for each row."""

import math

import numpy as np

from tf2rank.hir import sizes
from tf2rank.hir.axes import BATCH, Dim, parts_of
from tf2rank.hir.builders.broadcasting import broadcast_to
from tf2rank.hir.builders.casting import cast, truncated
from tf2rank.hir.builders.elementwise import compare, elementwise, select
from tf2rank.hir.builders.gathering import in_range
from tf2rank.hir.builders.layout import as_computed, require_small, settled
from tf2rank.hir.builders.movement import pad, take
from tf2rank.hir.builders.reduction import finite_neutral, reduce
from tf2rank.hir.builders.reshaping import reshape
from tf2rank.hir.builders.row_offsets import split_row_offset
from tf2rank.hir.refusal import CrossRow, Refusal
from tf2rank.hir.sizes import Length
from tf2rank.hir.values import FLOATS, Computed, Known, Operand, Value, known
from tf2rank.importer.tensorflow import tensor_lists as lists
from tf2rank.importer.tensorflow.ops.gathers import gathered
from tf2rank.importer.tensorflow.ops.overflow import kept_exact
from tf2rank.importer.tensorflow.registry import Op, lowers
from tf2rank.ir.build import call
from tf2rank.ir.tensor import Array

_AGGREGATORS = {"Sum": "sum", "Mean": "sum", "SqrtN": "sum", "Max": "max", "Min": "min", "Prod": "prod"}


@lowers("SegmentSum", "SegmentMean", "SegmentMax", "SegmentMin", "SegmentProd")
def sorted_segments(op: Op) -> Value:
    return _segments(op, op.type.removeprefix("Segment"), op[0], op[1], None)


@lowers("UnsortedSegmentSum", "UnsortedSegmentMax", "UnsortedSegmentMin", "UnsortedSegmentProd")
def unsorted_segments(op: Op) -> Value:
    return _segments(op, op.type.removeprefix("UnsortedSegment"), op[0], op[1], op.lengths(2)[0])


@lowers(*(f"SparseSegment{kind}{more}" for kind in ("Sum", "Mean", "SqrtN") for more in ("", "WithNumSegments")))
def gathered_segments(op: Op) -> Value:
    kind = op.type.removeprefix("SparseSegment").removesuffix("WithNumSegments")
    count = op.lengths(3)[0] if op.type.endswith("WithNumSegments") else None
    return _segments(op, kind, gathered(op, op[0], op[1], 0), op[2], count)


def _segments(op: Op, kind: str, data: Operand, ids: Operand, count: Length | None) -> Operand:
    """Without a count, there are as many segments as the last id says."""
    rest = data.shape[ids.rank :]
    rows, local_count, ids = _within_a_row(ids, count)
    item_count = ids.shape[1]
    is_unsorted = op.type.startswith("Unsorted")
    is_valid = in_range(ids, local_count)
    if is_unsorted and rows == 1:  # it drops negative ids
        is_valid = compare("<", ids, known(local_count, "int64"))
    op.check(is_valid, f"a segment id is outside the row's own segments 0 to {local_count - 1}")

    aggregator, dtype = _AGGREGATORS[kind], data.dtype
    fill = finite_neutral(aggregator, dtype)
    data = reshape(data, [rows, item_count, *rest])
    places = known(np.arange(local_count)[:, None], "int64")
    is_member = compare("==", reshape(ids, [ids.shape[0], 1, item_count]), places)
    is_member = reshape(is_member, [*is_member.shape, *[1] * len(rest)])
    if isinstance(ids, Known):
        members = take(pad(data, 1, 0, 1, known(fill, dtype)), 1, _members(ids.array[0], local_count))
    else:
        members = select(is_member, reshape(data, [rows, 1, item_count, *rest]), known(fill, dtype))
    result = reduce(members, aggregator, [2])
    result = kept_exact(op, result) if aggregator in ("sum", "prod") else result

    item_counts = reduce(cast(is_member, dtype), "sum", [2])
    if kind in ("Mean", "SqrtN"):
        power = 1.0 if kind == "Mean" else 0.5
        divisor = elementwise(lambda n: call("pow", call("max", n, 1), power), item_counts)
        result = elementwise(lambda x, n: x / n if dtype in FLOATS else truncated(x / n), result, divisor)
    elif aggregator in ("max", "min") and not is_unsorted:
        result = select(cast(item_counts, "bool"), result, lists.zeros([], dtype))
    return reshape(broadcast_to(result, [rows, local_count, *rest]), [sizes.multiply(rows, local_count), *rest])


def _within_a_row(ids: Operand, count: Length | None) -> tuple[Length, int, Operand]:
    """How many rows there are, how many segments each has, and the ids as [rows or 1, items] within those."""
    tensor, rows, stride = as_computed(cast(ids, "int64")), sizes.product([]), 0
    parts = parts_of(tensor.axes)
    if not all(isinstance(part, Dim) for part in parts):
        split = split_row_offset(tensor.node) if parts[0] == BATCH else None
        if split is None or split[0] <= 0 or not all(isinstance(part, Dim) for part in parts[1:]):
            raise CrossRow("puts cells of different rows into one segment")
        rows, (stride, local), parts = BATCH.length, split, parts[1:]
        tensor = Computed(local, tensor.axes, "int64")
    local_ids = settled(Computed(tensor.node, ((), tuple(parts)), "int64"))
    if count is None:
        if not isinstance(local_ids, Known):
            raise Refusal("the number of its segments depends on the input. Use an op that takes num_segments.")
        last = int(local_ids.array.max(initial=-1))
        if stride and last != stride - 1:
            raise CrossRow("gives the batch's last row fewer segments than the others")
        count = sizes.multiply(rows, last + 1)
    local_count = sizes.divide(count, rows)
    if not isinstance(local_count, int) or stride not in (0, local_count):
        raise CrossRow("does not give each row the same segments of its own")
    require_small([local_count, math.prod(part.length for part in parts if isinstance(part, Dim))])
    return rows, local_count, local_ids


def _members(ids: Array, count: int) -> Array:
    """[segment, its items], filled up with the position behind the last item."""
    by_segment = [np.flatnonzero(ids == segment) for segment in range(count)]
    table = np.full((count, max(map(len, by_segment), default=0) or 1), len(ids))
    for row, items in zip(table, by_segment, strict=True):
        row[: len(items)] = items
    return table
