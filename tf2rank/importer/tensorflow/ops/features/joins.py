"""Each row's lists end to end, and the start of each, for sparse and ragged tensors."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from tf2rank.encoding import steps
from tf2rank.encoding.interface import POSITION
from tf2rank.hir.axes import BATCH, Axis, Entries, Positions, dims_of, length_of
from tf2rank.hir.nodes import Encoded
from tf2rank.hir.refusal import CrossRow, Problem, Refusal
from tf2rank.hir.sizes import Size, divide
from tf2rank.hir.values import Computed, Failed, Known, Operand, Value
from tf2rank.importer.tensorflow.list_pairs import entries_of
from tf2rank.importer.tensorflow.ops.features.to_dense import reads_positions
from tf2rank.importer.tensorflow.ops.slices import selectors
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers_on
from tf2rank.importer.tensorflow.sparse import (
    Coordinates,
    RowSplits,
    along_entries,
    as_list,
    as_step,
    axis_of,
    entries_in,
    side_along,
    sparse_parts,
)
from tf2rank.lowering.pointwise import joint_side


def _appended(lists: Sequence[tuple[Operand, Entries]], rows: Axis) -> Encoded:
    values = [along_entries(items, entries) for items, entries in lists]
    each = [as_step(value, entries, rows) for value, (_, entries) in zip(values, lists, strict=True)]
    step = steps.make("append", *map(as_list, each))
    sides = (side_along(value, entries.slots, entries.mask) for value, (_, entries) in zip(values, lists, strict=True))
    return Encoded(step, dims_of(values[0].axes[1:]), joint_side(sides))


def _entries(items: Encoded, rows: Axis, layout: Hashable) -> Entries:
    return entries_in([rows, (Positions(POSITION, items.step, items.side, layout),)])


@lowers_on(Coordinates, "SparseConcat")
def sparse_concat(op: Op) -> Outputs | None:
    """TensorFlow leaves gaps between the lists, so their positions mean nothing afterwards."""
    count = op.attrs["N"]
    indices = [value for value in op.inputs[:count] if isinstance(value, Coordinates) and len(value.columns) == 2]
    if len(indices) < count or op.attrs["concat_dim"] not in (1, -1):
        return None
    rows = indices[0].columns[0]
    items = _appended([(op[count + number], each.entries) for number, each in enumerate(indices)], rows)
    return sparse_parts(items, items.step.dtype, _entries(items, rows, items.step))


@lowers_on(Coordinates, "SparseSlice")
def sparse_head(op: Op) -> Outputs | None:
    indices, size = op.special(0, Coordinates), op.lengths(4)
    rows, entries = indices.columns[0], indices.entries
    if op.integers(3) != [0, 0] or size[0] != length_of(rows) or not isinstance(size[1], int):
        return None
    if entries.mask is not None or [getattr(slot, "layout", True) for slot in entries.slots] != [None]:
        return None
    reads_positions(op, entries)
    values = along_entries(op[1], entries)
    side = side_along(values, entries.slots)
    items = Encoded(steps.make("head", as_step(values, entries, rows), length=size[1]), {}, side)
    return sparse_parts(items, values.dtype, _entries(items, rows, ("head", size[1])))


# To join ragged tensors, TensorFlow puts all their rows one below the other, deals them out in turn, and merges them.


@dataclass(frozen=True, eq=False)
class _Stacked(Failed):
    """The values, or the row splits, of several ragged tensors one below the other."""

    parts: tuple[Value, ...] = ()


@dataclass(frozen=True, eq=False)
class _Order(Value):
    """Row numbers of so many stacked tensors: a matrix with a line for each tensor, transposed, or then flattened."""

    description = "the numbers of a batch's rows"

    count: int
    stage: str


@dataclass(frozen=True, eq=False)
class _Dealt(Value):
    """Row splits in which each row of the batch has so many rows."""

    description = "the row splits of a ragged tensor"

    merged: RowSplits
    count: int


def _stacked(op: Op, parts: Sequence[Value]) -> _Stacked:
    return _Stacked(Problem(op.path, op.type, str(CrossRow("joins tensors along the batch"))), (), tuple(parts))


@lowers_on(RowSplits, "AddV2", "Add")
def shifted_splits(op: Op) -> Value | None:
    """The shift is the number of the entries before. `_appended` does not depend on it."""
    match op.inputs:
        case [RowSplits(has_first=False, has_last=True) as splits, Known(rank=0, has_sizes=True) | Failed()]:
            return _stacked(op, [replace(splits, has_first=True)])
    return None


@lowers_on(Value, "ConcatV2")
def stack_rows(op: Op) -> Value | None:
    first, *others, axis = op.inputs
    if isinstance(first, RowSplits) and first.has_first and first.has_last:
        parts = [value.parts[0] for value in others if isinstance(value, _Stacked) and len(value.parts) == 1]
        return _stacked(op, [first, *parts]) if len(parts) == len(others) else None
    values = [value for value in (first, *others) if isinstance(value, Computed) and value.rank]
    has_entries = any(isinstance(part, Entries) for value in values for part in value.axes[0])
    is_along_entries = has_entries and isinstance(axis, Known) and axis.array == 0
    return _stacked(op, values) if is_along_entries and len(values) > len(others) else None


@lowers_on(Coordinates, "Reshape")
def rows_by_tensor(op: Op) -> Value | None:
    numbers = op.special(0, Coordinates)
    if numbers.is_matrix or numbers.columns != (axis_of(numbers.entries),) or not isinstance(op.inputs[1], Known):
        return None
    count = divide(numbers.shape[0], BATCH.length) if isinstance(numbers.shape[0], Size) else None
    return _Order(count, "matrix") if isinstance(count, int) and op.lengths(1) == [count, -1] else None


@lowers_on(_Order, "Transpose", "Reshape")
def deal_out(op: Op) -> Value | None:
    order = op.special(0, _Order)
    stage = {("matrix", "Transpose", (1, 0)): "transposed", ("transposed", "Reshape", (-1,)): "dealt"}.get(
        (order.stage, op.type, tuple(op.integers(1)))
    )
    return None if stage is None else replace(order, stage=stage)


@lowers_on(_Order, "RaggedGather")
def gather_dealt(op: Op) -> Outputs | None:
    match op.inputs:
        case [_Stacked() as splits, _Stacked() as values, _Order(count, "dealt")] if count == len(values.parts):
            try:
                return _joined(op, values.parts, splits.parts)
            except Refusal as refusal:  # this is the cause, and the stacking is not
                return op.failure(str(refusal))
    return None


def _joined(op: Op, values: Sequence[Value], splits: Sequence[Value]) -> Outputs | None:
    lists = [
        (items, entries_of(op, items, each))
        for items, each in zip(values, splits, strict=True)
        if isinstance(items, Computed) and isinstance(each, RowSplits) and each.rows == (BATCH,)
    ]
    if len(lists) < len(values):
        return None
    node = _appended(lists, (BATCH,))
    entries = _entries(node, (BATCH,), None)
    joined = Computed(node, ((entries,), *lists[0][0].axes[1:]), node.step.dtype)
    return [_Dealt(RowSplits(entries, (BATCH,)), len(lists)), joined]


@lowers_on(_Dealt, "StridedSlice")
def merge_dealt(op: Op) -> Value | None:
    dealt = op.special(0, _Dealt)
    return dealt.merged if list(selectors(op, 1)) == [slice(None, None, dealt.count)] else None


@lowers_on(RowSplits, "GatherV2")
def merge_single_rows(op: Op) -> Value | None:
    """Merging an axis of length 1 into the lists below it."""
    match op.inputs:
        case [RowSplits(has_first=True, has_last=True) as inner, RowSplits(has_first=True, has_last=True) as outer, _]:
            return inner if axis_of(outer.entries) == outer.rows == inner.rows else None
    return None
