"""Ops that put cells at positions known at conversion, and ops whose result's size depends on a constant."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tf2rank.hir.axes import BATCH
from tf2rank.hir.builders.elementwise import add, maximum, minimum, subtract
from tf2rank.hir.builders.layout import as_computed, require_small, settled
from tf2rank.hir.builders.movement import concat, fixed_length, merge_axes, take, take_or
from tf2rank.hir.builders.reduction import neutral, reduce
from tf2rank.hir.builders.reshaping import move_axis, reshape
from tf2rank.hir.nodes import ROW_NUMBER
from tf2rank.hir.refusal import CrossRow, Refusal
from tf2rank.hir.sizes import Length
from tf2rank.hir.values import Computed, Known, Operand, Value, known, zero_of
from tf2rank.importer.tensorflow.ops.overflow import kept_exact
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers, lowers_on
from tf2rank.importer.tensorflow.row_numbers import with_row_numbers_resolved
from tf2rank.ir.nodes import Side
from tf2rank.ir.tensor import Array


def _targets(op: Op, index: int, shape: Sequence[Length]) -> tuple[Array, int]:
    """Each update's flat position in the leading axes of the shape, and the number of such positions."""
    if not isinstance(op[index], Known):
        raise Refusal("where it writes depends on the model's inputs. Use tf.one_hot or tf.where instead.")
    indices = op.array(index)
    indices = indices[:, None] if indices.ndim == 1 else indices
    lengths = [length for length in shape[: indices.shape[-1]] if isinstance(length, int)]
    if len(lengths) < indices.shape[-1]:
        raise CrossRow("writes to rows by their place in the batch")
    if (indices < 0).any() or (indices >= lengths).any():
        raise Refusal(f"it writes outside of the shape {list(shape)}. Check the shapes given with --shape.")
    require_small(lengths)
    strides = [math.prod(lengths[axis + 1 :]) for axis in range(len(lengths))]
    return np.ravel(indices @ np.array(strides, np.int64)), math.prod(lengths)


def _flat_updates(op: Op, index: int, updates: Operand) -> Operand:
    return merge_axes(updates, 0, max(op[index].rank - 1, 1))


def _aggregated(updates: Operand, targets: Array, count: int, aggregator: str) -> Operand:
    """For each position, the aggregate of the updates that go to it."""
    order = np.argsort(targets, kind="stable")
    turn = np.arange(len(order)) - np.searchsorted(targets[order], targets[order])
    shape = (count, int(turn.max(initial=0)) + 1)
    require_small(shape)
    sources = np.full(shape, -1)
    sources[targets[order], turn] = order
    nothing = known(neutral(aggregator, updates.dtype), updates.dtype)
    return reduce(take_or(updates, 0, sources, nothing), aggregator, [1])


def _within_rows(op: Op, shape: Sequence[Length], aggregator: str) -> Operand | None:
    """A scatter in which each row writes to itself, and all rows to the same places."""
    indices = op[0]
    if not isinstance(indices, Computed) or indices.shape[0] != BATCH.length or indices.shape[-1] != 2:
        return None
    rows, places = (as_computed(with_row_numbers_resolved(take(indices, -1, column))) for column in range(2))
    if rows.node is not ROW_NUMBER or places.node.side != Side.CONSTANT or not isinstance(shape[1], int):
        return None
    targets = settled(Computed(places.node, places.axes[1:], places.dtype))
    if shape[0] != BATCH.length or not isinstance(targets, Known):
        return None
    updates, flat = merge_axes(op[1], 1, targets.rank), targets.array.ravel()
    if np.array_equal(flat, np.arange(shape[1])):
        return updates
    if (flat < 0).any() or (flat >= shape[1]).any():
        return None
    return move_axis(_aggregated(move_axis(updates, 1, 0), flat, shape[1], aggregator), 0, 1)


@lowers("ScatterNd")
def scatter(op: Op) -> Value:
    shape, aggregator = op.lengths(2), "max" if op[1].dtype == "bool" else "sum"
    if (by_row := _within_rows(op, shape, aggregator)) is not None:
        return kept_exact(op, by_row)
    totals = _aggregated(_flat_updates(op, 0, op[1]), *_targets(op, 0, shape), aggregator)
    return kept_exact(op, reshape(totals, shape))


_COMBINING: dict[str, tuple[str, Callable[[Operand, Operand], Operand]]] = {
    "TensorScatterAdd": ("sum", add),
    "ScatterNdNonAliasingAdd": ("sum", add),
    "TensorScatterSub": ("sum", subtract),
    "TensorScatterMax": ("max", maximum),
    "TensorScatterMin": ("min", minimum),
}


@lowers(*_COMBINING)
def scatter_onto(op: Op) -> Value:
    aggregator, combine = _COMBINING[op.type]
    updates = _aggregated(_flat_updates(op, 1, op[2]), *_targets(op, 1, op[0].shape), aggregator)
    result = combine(op[0], reshape(updates, op[0].shape))
    return kept_exact(op, result) if aggregator == "sum" else result


@lowers("TensorScatterUpdate")
def scatter_over(op: Op) -> Value:
    (targets, count), updates = _targets(op, 1, op[0].shape), _flat_updates(op, 1, op[2])
    sources = np.arange(count)
    np.maximum.at(sources, targets, count + np.arange(len(targets)))  # the last one wins
    old = reshape(op[0], (count, *updates.shape[1:]))
    return reshape(take(concat([old, updates], 0), 0, sources), op[0].shape)


def _are_known(op: Op, indexes: Sequence[int]) -> bool:
    return all(isinstance(op.inputs[index], Known) for index in indexes)


@lowers_on(Known, "DynamicPartition")
def partition(op: Op) -> Outputs | None:
    if not _are_known(op, [1]):
        return None
    parts, items = op.array(1).ravel(), merge_axes(op[0], 0, op[1].rank)
    fixed_length(items, 0, "partitions")
    if ((parts < 0) | (parts >= op.attrs["num_partitions"])).any():
        raise Refusal("it names a partition that there is not. Correct the model.")
    return [take(items, 0, np.flatnonzero(parts == part)) for part in range(op.attrs["num_partitions"])]


@lowers_on(Known, "DynamicStitch", "ParallelDynamicStitch")
def stitch(op: Op) -> Value | None:
    count = len(op.inputs) // 2
    if not _are_known(op, range(count)):
        return None
    targets = np.concatenate([op.array(index).ravel() for index in range(count)])
    items = concat([merge_axes(op[count + index], 0, op[index].rank) for index in range(count)], 0)
    length = int(targets.max(initial=-1)) + 1
    require_small([length])
    sources = np.full(length, -1)
    np.maximum.at(sources, targets, np.arange(len(targets)))  # the last one wins
    return take_or(items, 0, sources, zero_of(items.dtype))


@lowers_on(Known, "Where")
def where(op: Op) -> Value:
    return known(np.argwhere(op.array(0)), "int64")


@lowers_on(Known, "Unique", "UniqueWithCounts")
def unique(op: Op) -> Outputs:
    items, numbers, dtype = op.array(0).tolist(), dict[object, int](), op.attrs["out_idx"]
    places = np.array([numbers.setdefault(item, len(numbers)) for item in items], np.int64)
    return [known(list(numbers), op[0].dtype), known(places, dtype), known(np.bincount(places), dtype)]


@lowers("ListDiff")
def list_difference(op: Op) -> Outputs:
    kept = np.flatnonzero(np.isin(op.array(0), op.array(1), invert=True))
    return [take(op[0], 0, kept), known(kept, op.attrs["out_idx"])]
