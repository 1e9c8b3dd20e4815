"""Broadcasting with ragged tensors. TensorFlow gathers each operand by indices that come to "each item's own"."""

from dataclasses import dataclass

from tf2rank.hir.axes import BATCH, Entries
from tf2rank.hir.builders.casting import cast
from tf2rank.hir.builders.elementwise import multiply
from tf2rank.hir.builders.layout import as_computed
from tf2rank.hir.nodes import ROW_NUMBER
from tf2rank.hir.refusal import CrossRow, Problem
from tf2rank.hir.values import Computed, Failed, Known, Value, known
from tf2rank.importer.tensorflow.ops.features.entries import segments_of
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers_on
from tf2rank.importer.tensorflow.row_numbers import with_row_numbers_resolved
from tf2rank.importer.tensorflow.sparse import (
    Coordinates,
    RowLengths,
    RowSplits,
    axis_of,
    entries_with_lengths,
    uniform_length,
)
from tf2rank.ir.nodes import Number


@dataclass(frozen=True, eq=False)
class BatchIsOneRow(Failed):
    """Whether the batch has a single row, which would broadcast."""


@lowers_on(Known, "Equal")
def batch_is_one_row(op: Op) -> Value | None:
    if [value.array.tolist() for value in op.inputs if isinstance(value, Known) and not value.rank] != [
        BATCH.length,
        1,
    ]:
        return None
    return BatchIsOneRow(Problem(op.path, op.type, str(CrossRow("reads the size of the batch"))))


def for_any_batch(test: BatchIsOneRow, for_one_row: Value, general: Value) -> Value:
    """The general branch's result, if a batch of one row would get the same from it."""
    if isinstance(for_one_row, Known) and isinstance(general, Known):
        return general if for_one_row.array.tolist() == general.array.tolist() else Failed(None, (test,))
    return general if _is_zero_in_first_row(for_one_row) and _is_zero_in_first_row(general) else Failed(None, (test,))


def _is_zero_in_first_row(value: Value) -> bool:
    if not isinstance(value, Computed) or value.axes != ((BATCH,),):
        return False
    return value.node is ROW_NUMBER or (isinstance(value.node, Number) and not value.node.value)


@dataclass(frozen=True, eq=False)
class _RowStarts(Value):
    """For each entry, how many lie in earlier rows."""

    description = "a position in a ragged tensor"

    entries: Entries


@dataclass(frozen=True, eq=False)
class _Offsets(Value):
    """For each entry, how many lie before it in its own row."""

    description = "a position in a ragged tensor"

    entries: Entries


def _is_along_rows(op: Op) -> bool:
    return isinstance(op.inputs[2], Known) and not op.integer(2) and not op.attrs["batch_dims"]


@lowers_on(RowLengths, "GatherV2")
def own_lengths(op: Op) -> Value | None:
    match op.inputs:
        case [RowLengths() as lengths, Computed() as ids, _] if ids.node is ROW_NUMBER and ids.axes == lengths.axes:
            return lengths if _is_along_rows(op) else None
    return None


@lowers_on(RowSplits, "GatherV2")
def row_starts(op: Op) -> Value | None:
    splits, segments = op.inputs[0], segments_of(op.inputs[1])
    if not isinstance(splits, RowSplits) or not splits.has_first or segments is None or not _is_along_rows(op):
        return None
    is_own = segments.columns == (splits.rows,) and segments.entries == splits.entries
    return _RowStarts(splits.entries) if is_own else None


@lowers_on(Computed, "RaggedRange")
def offsets_in_rows(op: Op) -> Outputs | None:
    match op.inputs:
        case [Known(rank=0), Computed(rank=1) as lengths, Known(rank=0)] if (op.integer(0), op.integer(2)) == (0, 1):
            entries = entries_with_lengths(as_computed(lengths))
            return [RowSplits(entries, lengths.axes[0]), _Offsets(entries)]
    return None


@lowers_on(_RowStarts, "AddV2", "Add")
def own_places(op: Op) -> Value | None:
    match op.inputs:
        case [_RowStarts(entries), _Offsets() as offsets] if offsets.entries == entries:
            return Coordinates(entries, (axis_of(entries),), is_matrix=False)
    return None


@lowers_on(RowSplits, "GatherV2")
def uniform_row_starts(op: Op) -> Value | None:
    match op.inputs:
        case [RowSplits(has_first=True) as splits, Computed() as rows, _] if _is_along_rows(op):
            length, numbers = uniform_length(splits), with_row_numbers_resolved(rows)
            if length is not None and splits.rows == (BATCH,) and as_computed(numbers).node is ROW_NUMBER:
                return cast(multiply(numbers, known(length, numbers.dtype)), op.attrs["Tparams"])
    return None


# tf.where and tf.tile repeat a ragged tensor's rows, most often once each.


@lowers_on(BatchIsOneRow, "Select", "SelectV2")
def same_for_one_row(op: Op) -> Value | None:
    match op.inputs:
        case [BatchIsOneRow(), Known(rank=0) as then, Known(rank=0) as otherwise]:
            return otherwise if {then.array.item(), otherwise.array.item()} <= {1, BATCH.length} else None
    return None


@dataclass(frozen=True, eq=False)
class _SplitsColumn(Value):
    description = RowSplits.description

    splits: RowSplits


@lowers_on(RowSplits, "ExpandDims")
def as_column(op: Op) -> Value | None:
    return _SplitsColumn(op.special(0, RowSplits)) if op.integer(1) in (1, -1) else None


@lowers_on(_SplitsColumn, "Tile", "Reshape")
def repeated_once(op: Op) -> Value | None:
    column = op.special(0, _SplitsColumn)
    if op.type == "Tile":
        return column if op.lengths(1) == [1, 1] else None
    return column.splits if op.lengths(1) in ([-1], list(column.splits.shape)) else None


@lowers_on(RowSplits, "RaggedRange")
def whole_rows(op: Op) -> Outputs | None:
    match op.inputs:
        case [RowSplits(entries, rows, True, False), RowSplits(has_first=False, has_last=True) as ends, Known()]:
            if ends.entries == entries and op.integer(2) == 1:
                return [RowSplits(entries, rows), Coordinates(entries, (axis_of(entries),), is_matrix=False)]
    return None


@lowers_on(Known, "RaggedRange")
def whole_batch(op: Op) -> Outputs | None:
    if not all(isinstance(value, Known) for value in op.inputs):
        return None
    if [op.lengths(index) for index in range(3)] != [[0], [BATCH.length], [1]]:
        return None
    return [known([0, BATCH.length], op.attrs["Tsplits"]), Computed(ROW_NUMBER, ((BATCH,),), op[0].dtype)]


@lowers_on(RowLengths, "Tile", "Mul")
def lengths_once(op: Op) -> Value | None:
    match op.inputs:
        case [RowLengths() as lengths, Known() as times] if times.rank <= 1 and op.lengths(1) == [1]:
            return lengths
    return None
