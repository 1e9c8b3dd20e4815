"""Reductions over segments."""

import numpy as np

from tf2rank.hir.builders.broadcasting import broadcast_to
from tf2rank.hir.builders.casting import cast
from tf2rank.hir.builders.elementwise import elementwise, maximum, minimum, select
from tf2rank.hir.builders.formulas import truncated
from tf2rank.hir.builders.layout import as_computed, require_small
from tf2rank.hir.builders.movement import is_fixed, merge_axes, pad, take
from tf2rank.hir.builders.reduction import finite_neutral, reduce
from tf2rank.hir.builders.reshaping import reshape
from tf2rank.hir.builders.scattering import scatter
from tf2rank.hir.dtypes import FLOATS
from tf2rank.hir.nodes import Lookup
from tf2rank.hir.padding import is_finite
from tf2rank.hir.sizes import Length
from tf2rank.hir.values import Computed, Known, Operand, Value, known
from tf2rank.importer.tensorflow.ops.gathers import gathered, require_in_range
from tf2rank.importer.tensorflow.ops.overflow import kept_exact
from tf2rank.importer.tensorflow.registry import Op, lowers
from tf2rank.ir.build import call
from tf2rank.ir.tensor import Array
from tf2rank.lowering.fields import feed_in_order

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
    """Without a count, TensorFlow leaves out the batch's last rows if they have no items. Here they are empty."""
    data, ids = merge_axes(data, 0, ids.rank), cast(merge_axes(ids, 0, ids.rank), "int64")
    aggregator, dtype, is_unsorted = _AGGREGATORS[kind], data.dtype, op.type.startswith("Unsorted")
    if count is not None:  # an unsorted one drops negative ids
        require_in_range(op, maximum(ids, known(0, "int64")) if is_unsorted else ids, count, "a segment id")
    if kind == "Max" and isinstance(data, Computed) and isinstance(data.node, Lookup):
        feed_in_order(data.node)
    empty = known(finite_neutral(aggregator, dtype) if is_unsorted or kind == "Prod" else 0, dtype)
    result = _combined(data, ids, count, aggregator, empty)
    result = kept_exact(op, result) if aggregator in ("sum", "prod") else result
    if is_unsorted and kind in ("Max", "Min") and dtype in FLOATS and not is_finite(as_computed(data).node):
        result = (maximum if kind == "Max" else minimum)(result, empty)  # the kernel starts from there
    if kind not in ("Mean", "SqrtN"):
        return result
    counts = _combined(broadcast_to(known(1, "int64"), ids.shape), ids, count, "sum", known(0, "int64"))
    divisor = cast(maximum(counts, known(1, "int64")), dtype if dtype in FLOATS else "float64")
    divisor = reshape(
        divisor if kind == "Mean" else elementwise(lambda n: call("sqrt", n), divisor),
        [*counts.shape, *[1] * (data.rank - 1)],
    )
    return elementwise(lambda x, n: x / n if dtype in FLOATS else truncated(x / n), result, divisor, dtype=dtype)


def _combined(data: Operand, ids: Operand, count: Length | None, aggregator: str, empty: Known) -> Operand:
    if not isinstance(ids, Known) or ids.has_sizes or not isinstance(count, int | None) or not is_fixed(data, 0):
        return scatter(data, [ids], [count], aggregator, empty)
    members = _members(ids.array, int(ids.array.max(initial=-1)) + 1 if count is None else count)
    fill = known(finite_neutral(aggregator, data.dtype), data.dtype)
    result = reduce(take(pad(data, 0, 0, 1, fill), 0, members), aggregator, [1])
    has_items = members[:, 0].reshape(-1, *[1] * (data.rank - 1)) < len(ids.array)
    return result if has_items.all() or fill.array == empty.array else select(known(has_items, "bool"), result, empty)


def _members(ids: Array, count: int) -> Array:
    """[segment, its items], filled up with the position behind the last item."""
    require_small([count, len(ids)])
    by_segment = [np.flatnonzero(ids == segment) for segment in range(count)]
    table = np.full((count, max(map(len, by_segment), default=0) or 1), len(ids))
    for row, items in zip(table, by_segment, strict=True):
        row[: len(items)] = items
    return table
