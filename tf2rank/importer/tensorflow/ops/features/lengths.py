"""The lengths of lists, in all the forms in which TensorFlow's ragged code passes them around."""

from dataclasses import dataclass, replace

from tf2rank.encoding.interface import Step
from tf2rank.hir import sizes
from tf2rank.hir.axes import BATCH, EXAMPLES, Entries, Positions, RowPart, length_of, parts_of
from tf2rank.hir.builders.broadcasting import align, axes_for
from tf2rank.hir.nodes import POSITION_NUMBER, ROW_NUMBER, Present
from tf2rank.hir.refusal import CrossRow, Problem
from tf2rank.hir.values import INTEGERS, Bounded, Computed, Known, Value, known
from tf2rank.importer.tensorflow.ops.features.to_dense import reads_positions
from tf2rank.importer.tensorflow.ops.slices import selectors
from tf2rank.importer.tensorflow.registry import Op, lowers_on
from tf2rank.importer.tensorflow.sparse import (
    Coordinates,
    RowLengths,
    RowSplits,
    axis_of,
    counted_entries,
    entries_along,
    is_length,
    row_lengths,
)
from tf2rank.ir.nodes import Node, Number
from tf2rank.lowering.fields import root_list
from tf2rank.lowering.places import PLACE, SYMBOLS


@lowers_on(RowSplits, "Cast")
def cast_splits(op: Op) -> Value | None:
    return op.inputs[0] if op.attrs["DstT"] in INTEGERS else None


@lowers_on(Computed, "Cast")
def cast_count(op: Op) -> Value | None:
    """A count or position fits any of TensorFlow's index types."""
    value = op.inputs[0]
    assert isinstance(value, Computed)
    is_count = (
        isinstance(value, RowLengths)
        or isinstance(value.node, Present)
        or value.node in (ROW_NUMBER, POSITION_NUMBER, *SYMBOLS)
    )
    is_widened = value.dtype in INTEGERS and op.attrs["DstT"] in ("int32", "int64")
    return replace(value, dtype=op.attrs["DstT"]) if is_count and is_widened else None


@lowers_on(RowLengths, "BroadcastTo")
def lengths_as_they_are(op: Op) -> Value | None:
    return op.inputs[0] if tuple(op.lengths(1)) == op[0].shape else None


@lowers_on(Computed, "Cumsum")
def running_total(op: Op) -> Value | None:
    """Summing a count along the batch is how row splits are made, and of no other use."""
    lengths = op.inputs[0]
    if not isinstance(lengths, Computed) or lengths.dtype not in INTEGERS or op.attrs["reverse"]:
        return None
    if lengths.rank != 1 or not lengths.axes[0] or not all(isinstance(part, RowPart) for part in lengths.axes[0]):
        return None
    rows = lengths.axes[0]
    return RowSplits(counted_entries(rows, lengths.node), rows, op.attrs["exclusive"], not op.attrs["exclusive"])


@lowers_on(RowSplits, "Mul")
def uniform_rows(op: Op) -> Value | None:
    match op.inputs:
        case [RowSplits() as splits, Known(rank=0)] if op.integer(1) == 1:
            return splits
        case [RowSplits() as splits, Known(rank=0)] if isinstance(length := row_lengths(splits), Number):
            return replace(splits, entries=counted_entries(splits.rows, Number(length.value * op.integer(1))))
    return None


@lowers_on(RowSplits, "ConcatV2")
def with_first_split(op: Op) -> Value | None:
    match op.inputs:
        case [Known() as zero, RowSplits(has_first=False) as splits, _] if zero.array.tolist() == [0]:
            return replace(splits, has_first=True)
    return None


@lowers_on(RowSplits, "StridedSlice")
def slice_splits(op: Op) -> Value | None:
    splits = op.special(0, RowSplits)
    match list(selectors(op, 1)):
        case [slice(start=1, stop=None, step=1)] if splits.has_first:
            return replace(splits, has_first=False)
        case [slice(start=None | 0, stop=-1, step=1)] if splits.has_last:
            return replace(splits, has_last=False)
        case [slice(start=None | 0, stop=stop, step=1)] if splits.has_last and stop == sizes.add(splits.shape[0], -1):
            return replace(splits, has_last=False)
        case [-1] if splits.has_last:
            return known(length_of(axis_of(splits.entries)), op.attrs["T"])
        case [0] if splits.has_first:
            return known(0, op.attrs["T"])
    return None


@lowers_on(RowSplits, "Sub")
def lengths_from_splits(op: Op) -> Value | None:
    match op.inputs:
        case [RowSplits(has_first=False, has_last=True) as ends, RowSplits(has_first=True, has_last=False) as starts]:
            if ends.entries == starts.entries:
                return RowLengths(row_lengths(ends), (ends.rows,), op.attrs["T"], entries=ends.entries)
    return None


@lowers_on(Computed, "Max")
def longest(op: Op) -> Value | None:
    """The batch's longest list is as long as the axis to which all are padded."""
    value = op.inputs[0]
    if not isinstance(value, Computed) or not is_length(value) or op.attrs["keep_dims"]:
        return None
    (positions,) = counted_entries((), value.node).slots
    return known(positions.length, value.dtype) if len(set(op.integers(1))) == value.rank else None


@lowers_on(Known, "Range")
def count_up(op: Op) -> Value | None:
    """Counting through rows, entries or a padded list. What it gives is good only for saying "each one's own"."""
    if not all(isinstance(value, Known) for value in op.inputs) or (op.lengths(0), op.lengths(2)) != ([0], [1]):
        return None
    (limit,) = op.lengths(1)
    if not isinstance(limit, sizes.Size) or limit.offset not in (0, 1):
        return None
    (axis,) = axes_for([replace(limit, offset=0)])
    if limit.offset:
        return RowSplits(entries_along(axis), axis)
    if axis == (BATCH,):
        return Computed(ROW_NUMBER, (axis,), op[0].dtype)
    if axis == (EXAMPLES,) and op.frame.context.has_example_lists:
        return Computed(PLACE, (axis,), op[0].dtype)
    if len(axis) == 1 and isinstance(axis[0], Positions):
        return Computed(POSITION_NUMBER, (axis,), op[0].dtype, op.failure("it numbers the padding of lists."))
    entries = entries_along(axis)
    return Coordinates(entries, (axis_of(entries),), is_matrix=False)


@lowers_on(Computed, "Less")
def sequence_mask(op: Op) -> Value | None:
    """Position < length is true for a list's items and false for its padding."""
    match op.inputs:
        case [Computed() as numbers, Computed() as lengths] if numbers.node is POSITION_NUMBER:
            (listed,) = (part for part in parts_of(numbers.axes) if isinstance(part, Positions))
            count = lengths.node
            if listed.source is count or counts_same_list(count, listed):
                axes = align([numbers, lengths])[1]
                return Computed(Number(1), axes, "bool", Computed(Number(0), axes, "bool"))
    return None


def counts_same_list(count: Node, listed: Positions) -> bool:
    if not isinstance(count, Present) or not isinstance(listed.source, Step):
        return False
    return count.counted and root_list(count.source) is root_list(listed.source)


@lowers_on(Known, "Greater")
def has_entries(op: Op) -> Value | None:
    """Whether any row has an item. That is not known, but counting ops ask only to pick a size that is fixed."""
    count = op.inputs[0]
    if not isinstance(count, Known) or count.rank or not getattr(count.array.item(), "can_be_empty", False):
        return None
    reason = str(CrossRow("counts the items in the whole batch"))
    return Bounded(Problem(op.path, op.type, reason), template=known(False, "bool"), low=0, high=1)


@dataclass(frozen=True, eq=False)
class _Ordinals(Value):
    """Each entry's position in its list, plus 1."""

    description = "the indices of a sparse tensor"

    entries: Entries


@lowers_on(Coordinates, "AddV2", "Add")
def ordinals(op: Op) -> Value | None:
    match op.inputs:
        case [Coordinates(entries, [(Positions(layout=None) as listed,)], False), Computed(Number(1))]:
            if entries == Entries(entries.places, (listed,)):
                reads_positions(op, entries)
                return _Ordinals(entries)
    return None


@lowers_on(_Ordinals, "SegmentMax")
def last_ordinal(op: Op) -> Value | None:
    match op.inputs:
        case [_Ordinals(entries), Coordinates(columns=[rows], is_matrix=False) as ids] if ids.entries == entries:
            if parts_of([rows]) == parts_of(entries.places)[:-1]:
                return RowLengths(row_lengths(RowSplits(entries, rows)), (rows,), op.attrs["T"], entries=entries)
    return None


@lowers_on(RowLengths, "Cast", "RealDiv", "Ceil", "ConcatV2")
def still_lengths(op: Op) -> Value | None:
    """Sequence columns take their lengths through arithmetic that changes nothing."""
    match op.type, op.inputs:
        case "Cast", [RowLengths() as lengths] if op.attrs["DstT"] in ("float64", "int64", "int32"):
            return replace(lengths, dtype=op.attrs["DstT"])
        case "RealDiv", [RowLengths() as lengths, Known(rank=0) as divisor] if divisor.array == 1:
            return lengths
        case ("Ceil", [RowLengths() as lengths]) | ("ConcatV2", [RowLengths() as lengths, Known(shape=(0,)), _]):
            return lengths
    return None
