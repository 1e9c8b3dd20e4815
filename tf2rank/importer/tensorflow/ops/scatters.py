"""Ops that put cells at given positions, and those that pick cells by their values."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tf2rank.hir.axes import Filter, address_of, is_plain, loops_of, parts_of
from tf2rank.hir.builders.broadcasting import broadcast_to
from tf2rank.hir.builders.casting import cast
from tf2rank.hir.builders.elementwise import add, both, compare, maximum, minimum, multiply, select, subtract
from tf2rank.hir.builders.gathering import gather
from tf2rank.hir.builders.layout import as_computed, iota, opened, require_small, settled
from tf2rank.hir.builders.movement import concat, fixed_length, merge_axes, stack, take, take_or
from tf2rank.hir.builders.ragged import filtered
from tf2rank.hir.builders.reduction import reduce
from tf2rank.hir.builders.reshaping import expand_dims, reshape
from tf2rank.hir.builders.scattering import ONLY, scatter
from tf2rank.hir.intervals import LONGEST_LIST
from tf2rank.hir.monoids import neutral
from tf2rank.hir.nodes import Apply, Lookup, Opaque, Representative, Table, is_constant
from tf2rank.hir.refusal import CrossRow, Refusal
from tf2rank.hir.sizes import Length
from tf2rank.hir.values import Computed, Known, Operand, Value, known, zero_of
from tf2rank.importer.tensorflow.ops.gathers import require_in_range
from tf2rank.importer.tensorflow.ops.overflow import kept_exact
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers
from tf2rank.ir.nodes import Number
from tf2rank.ir.program import Limit
from tf2rank.ir.tensor import Array


def _is_constant(op: Op, index: int, shape: Sequence[Length]) -> bool:
    indices = op[index]
    depth = indices.shape[-1] if indices.rank > 1 else 1
    is_known = isinstance(indices, Known) and not indices.has_sizes
    return is_known and isinstance(depth, int) and all(isinstance(n, int) for n in shape[:depth])


def _targets(op: Op, index: int, shape: Sequence[Length]) -> tuple[Array, int]:
    """Each update's flat position in the leading axes of the shape, and the number of such positions."""
    indices = op.array(index)
    indices = indices[:, None] if indices.ndim == 1 else indices
    lengths = [length for length in shape[: indices.shape[-1]] if isinstance(length, int)]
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


def _scattered(op: Op, index: int, updates: Operand, shape: Sequence[Length], aggregator: str) -> Operand:
    updates = _flat_updates(op, index, updates)
    if _is_constant(op, index, shape):
        return reshape(_aggregated(updates, *_targets(op, index, shape), aggregator), shape)
    indices = expand_dims(op[index], -1) if op[index].rank == 1 else _flat_updates(op, index, op[index])
    columns = [take(indices, 1, column) for column in range(indices.shape[1])]  # type: ignore[arg-type]
    for column, length in zip(columns, shape, strict=False):
        require_in_range(op, column, length)
    return scatter(updates, columns, shape[: len(columns)], aggregator)


@lowers("ScatterNd")
def scatter_nd(op: Op) -> Value:
    return kept_exact(op, _scattered(op, 0, op[1], op.lengths(2), "max" if op[1].dtype == "bool" else "sum"))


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
    result = combine(op[0], _scattered(op, 1, op[2], op[0].shape, aggregator))
    return kept_exact(op, result) if aggregator == "sum" else result


@lowers("TensorScatterUpdate")
def scatter_over(op: Op) -> Value:
    if not _is_constant(op, 1, op[0].shape):
        ones = broadcast_to(known(1, "int64"), op[1].shape[:-1])
        counts = _scattered(op, 1, ones, op[0].shape[: fixed_length(op[1], -1, "reads indices")], "sum")
        op.check(compare("<=", counts, known(1, "int64")), "several updates go to one place", limit=Limit.INEXACT)
        is_set = reshape(compare(">", counts, known(0, "int64")), [*counts.shape, *[1] * (op[0].rank - counts.rank)])
        return select(is_set, _scattered(op, 1, op[2], op[0].shape, ONLY), op[0])
    (targets, count), updates = _targets(op, 1, op[0].shape), _flat_updates(op, 1, op[2])
    sources = np.arange(count)
    np.maximum.at(sources, targets, count + np.arange(len(targets)))  # the last one wins
    old = reshape(op[0], (count, *updates.shape[1:]))
    return reshape(take(concat([old, updates], 0), 0, sources), op[0].shape)


@lowers("DynamicPartition")
def partition(op: Op) -> Outputs:
    count, items = op.attrs["num_partitions"], merge_axes(op[0], 0, op[1].rank)
    if not isinstance(op[1], Known):
        require_in_range(op, parts := merge_axes(op[1], 0, op[1].rank), count, "the number of a partition")
        return [filtered([items], compare("==", parts, known(part, parts.dtype)))[0] for part in range(count)]
    numbers = op.array(1).ravel()
    if ((numbers < 0) | (numbers >= count)).any():
        raise Refusal("it names a partition that there is not. Correct the model.")
    return [take(items, 0, np.flatnonzero(numbers == part)) for part in range(count)]


@lowers("DynamicStitch", "ParallelDynamicStitch")
def stitch(op: Op) -> Value:
    count = len(op.inputs) // 2
    places = [merge_axes(op[index], 0, op[index].rank) for index in range(count)]
    items = [merge_axes(op[count + index], 0, op[index].rank) for index in range(count)]
    if not all(isinstance(each, Known) for each in places):
        return _stitched(places, items)
    targets = np.concatenate([op.array(index).ravel() for index in range(count)])
    length = int(targets.max(initial=-1)) + 1
    require_small([length])
    sources = np.full(length, -1)
    np.maximum.at(sources, targets, np.arange(len(targets)))  # the last one wins
    return take_or(concat(items, 0), 0, sources, zero_of(items[0].dtype))


def _stitched(places: Sequence[Operand], items: Sequence[Operand]) -> Operand:
    """What a partition took apart. Later pieces win."""
    pieces = [scatter(each, [place], [None], ONLY) for place, each in zip(places, items, strict=True)]
    if (merged := _in_one_table(pieces)) is not None:
        return merged
    result = pieces[0]
    for place, piece in zip(places[1:], pieces[1:], strict=True):
        is_set = scatter(broadcast_to(known(True, "bool"), place.shape), [place], [None], ONLY)
        result = select(reshape(is_set, [*is_set.shape, *[1] * (piece.rank - 1)]), piece, result)
    return result


def _in_one_table(pieces: Sequence[Operand]) -> Operand | None:
    """The rows of a partitioned variable come from one table, so that there is one lookup."""
    ids: Operand = known(-1, "int64")
    tables: list[Table] = []
    for piece in map(as_computed, pieces):
        piece = opened(piece, 0)
        match piece.node:
            case Apply("select", (is_set, Lookup((own,), table), Number(0))) if table.cells is not None:
                start = known(sum(each.row_count for each in tables), "int64")
                shifted = add(Computed(own, piece.axes[:1], "int64"), start)
                ids, tables = select(Computed(is_set, piece.axes[:1], "bool"), shifted, ids), [*tables, table]
            case _:
                return None
    cells = np.concatenate([table.cells for table in tables if table.cells is not None])
    name = tables[0].origin.rpartition("/part_")[0] or tables[0].origin
    return gather(
        Known(cells.reshape(len(cells), *pieces[0].shape[1:]), pieces[0].dtype, name or None), as_computed(ids), 0
    )


@lowers("Where")
def where(op: Op) -> Value:
    condition = cast(op[0], "bool")
    if isinstance(condition, Known):
        return known(np.argwhere(condition.array), "int64")
    if is_constant(condition.node) and (fixed := _in_each_row(condition)) is not None:
        return fixed
    for axis in range(condition.rank):
        condition = opened(condition, axis)
    kept = ((*parts_of(condition.axes), Filter(condition.node)),)
    return stack([settled(Computed(address_of(axis), kept, "int64")) for axis in condition.axes], 1)


def _in_each_row(condition: Computed) -> Operand | None:
    """A constant mask on a flattened batch keeps a fixed number of each row's cells."""
    (rows, *cells), *others = condition.axes
    if others or not getattr(rows, "is_over_rows", False) or not is_plain(tuple(cells)) or not cells:
        return None
    mask = settled(Computed(condition.node, (tuple(cells),), "bool"))
    assert isinstance(mask, Known)
    starts = multiply(expand_dims(iota(rows.length), 1), known(mask.array.size, "int64"))
    return reshape(add(starts, known(np.flatnonzero(mask.array), "int64")), [-1, 1])


@lowers("Unique", "UniqueWithCounts")
def unique(op: Op) -> Outputs:
    dtype = op.attrs["out_idx"]
    if isinstance(op[0], Known):
        items, numbers = op.array(0).tolist(), dict[object, int]()
        places = np.array([numbers.setdefault(item, len(numbers)) for item in items], np.int64)
        return [known(list(numbers), op[0].dtype), known(places, dtype), known(np.bincount(places), dtype)]
    values = opened(as_computed(op[0]), 0)
    if any(loop.is_over_rows for loop in loops_of(values.axes)):
        return _unique_in_batch(op, values, dtype)
    order, is_same = iota(values.shape[0]), compare("==", expand_dims(values, 1), values)
    first = reduce(select(is_same, order, known(neutral("min", "int64"), "int64")), "min", [1])
    is_first = compare("==", first, order)
    ranks = reduce(cast(both(is_first, compare("<", order, expand_dims(first, 1))), dtype), "sum", [1])
    distinct, counts = (filtered([each], is_first)[0] for each in (values, reduce(cast(is_same, dtype), "sum", [1])))
    return [distinct, ranks, counts]


def _unique_in_batch(op: Op, values: Computed, dtype: str) -> Outputs:
    """TensorFlow removes repeats across the batch to look up less. Whatever stands for an item, it reads the same."""
    reason = str(CrossRow("uses the batch's distinct values for more than to look each up once"))
    is_first = Opaque("bool", (0, 1), reason, [loop.var for loop in loops_of(values.axes)])
    kept = (*values.axes[0], Filter(is_first))
    places = Representative(dtype, (0, LONGEST_LIST), reason, [address_of(kept), is_first])
    return [Computed(values.node, (kept,), values.dtype), Computed(places, values.axes, dtype), op.failure(reason)]


@lowers("ListDiff")
def list_difference(op: Op) -> Outputs:
    kept = np.flatnonzero(np.isin(op.array(0), op.array(1), invert=True))
    return [take(op[0], 0, kept), known(kept, op.attrs["out_idx"])]
