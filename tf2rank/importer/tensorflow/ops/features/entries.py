"""Making sparse tensors, and choosing among their entries. Nothing moves: only masks and coordinates change."""

from dataclasses import dataclass, replace

import numpy as np

from tf2rank.hir.axes import (
    BATCH,
    Axis,
    Entries,
    Positions,
    RowPart,
    dims_of,
    has_rows,
    is_plain,
    length_of,
    parts_of,
)
from tf2rank.hir.builders import reshaping
from tf2rank.hir.builders.broadcasting import broadcast_to
from tf2rank.hir.builders.elementwise import both, compare
from tf2rank.hir.builders.layout import as_computed, settled
from tf2rank.hir.builders.movement import take
from tf2rank.hir.builders.reshaping import axis_number, group_parts, resolved_shape
from tf2rank.hir.nodes import EXAMPLE_NUMBER, ROW_NUMBER
from tf2rank.hir.refusal import CrossRow, Refusal
from tf2rank.hir.values import INTEGERS, Computed, Failed, Known, Value, known
from tf2rank.importer.tensorflow.ops.slices import selectors
from tf2rank.importer.tensorflow.registry import Op, Outputs, lower, lowers_on
from tf2rank.importer.tensorflow.row_numbers import with_row_numbers_resolved
from tf2rank.importer.tensorflow.sparse import (
    SAME_PLACES,
    Coordinates,
    along_entries,
    axis_of,
    dense_shape,
    entries_along,
    entries_in,
    not_lined_up,
    on_entries,
    placed,
    same_places,
    slots_within,
    without_constant_mask,
)
from tf2rank.ir.nodes import Constant, Number
from tf2rank.ir.tensor import Array
from tf2rank.lowering.sums import count_of


def narrowed(op: Op, entries: Entries, condition: Computed) -> Entries:
    """Those of the entries for which a condition along them holds. The same choice gives equal entries."""
    masks, key = op.frame.context.masks, (entries.mask, condition.node)
    if key not in masks:
        kept = condition if entries.mask is None else both(replace(condition, node=entries.mask), condition)
        masks[key] = as_computed(kept).node
    return without_constant_mask(replace(entries, mask=masks[key]))


def _is_false(filler: Value | None) -> bool:
    return isinstance(filler, Computed) and isinstance(filler.node, Number) and not filler.node.value


@dataclass(frozen=True, eq=False)
class _SameInEachRow(Value):
    """A choice among the cells of a flattened batch that picks the same ones in each row, as a constant mask does."""

    description = "the result of tf.where"

    positions: Array
    is_matrix: bool


@lowers_on(_SameInEachRow, "Squeeze", "Reshape", "Gather", "GatherV2", "GatherNd")
def same_in_each_row(op: Op) -> Value | None:
    match op.type, op.inputs:
        case "Squeeze", [_SameInEachRow() as choice]:
            return replace(choice, is_matrix=False)
        case "Reshape", [_SameInEachRow() as choice, _] if op.lengths(1) == [-1]:
            return replace(choice, is_matrix=False)
        case _, [Computed() as source, _SameInEachRow() as choice, *axis] if choice.is_matrix == (
            op.type == "GatherNd"
        ):
            if not axis or (op.integer(2) == 0 and not op.attrs["batch_dims"]):
                by_row = reshaping.reshape(source, [BATCH.length, -1, *source.shape[1:]])
                return reshaping.reshape(take(by_row, 1, choice.positions), [-1, *source.shape[1:]])
    return None


@lowers_on(Computed, "Where")
def where(op: Op) -> Value:
    condition = as_computed(op[0] if op[0].dtype == "bool" else op.run("Cast", op[0], DstT="bool"))
    parts = parts_of(condition.axes)
    if len(parts) == 1 and isinstance(among := parts[0], Entries) and condition.rank == 1:
        if among.filled is not None:
            raise Refusal("it drops entries after empty rows were filled. Drop them first.")
        return Coordinates(narrowed(op, among, condition), condition.axes)
    if any(isinstance(part, Entries) for part in parts):
        raise Refusal("it makes a sparse tensor of a sparse tensor's values. Flatten the feature.")
    if any(isinstance(part, Positions) for part in parts) and not _is_false(condition.filler):
        raise CrossRow("selects the padding of lists")
    if (
        condition.rank == 1
        and parts[0] == BATCH
        and is_plain(tuple(parts[1:]))
        and isinstance(condition.node, Constant)
    ):
        cells = settled(Computed(condition.node, (tuple(parts[1:]),), "bool"))
        assert isinstance(cells, Known)
        return _SameInEachRow(np.flatnonzero(cells.array), is_matrix=True)
    entries = entries_in(condition.axes)
    return Coordinates(narrowed(op, entries, placed(condition, entries.places)), entries.places)


def as_coordinates(indices: Value, shape: Value) -> Coordinates:
    """Indices may also be spelled out, with Range and Tile, for a tensor that has an entry in each place."""
    if isinstance(indices, Coordinates):
        return indices
    if isinstance(indices, Computed) and isinstance(shape, Known) and indices.shape[1:] == shape.shape == (2,):
        rows, columns = (with_row_numbers_resolved(take(indices, 1, column)) for column in range(2))
        axis = indices.axes[0]
        if isinstance(rows, Computed) and rows.node is ROW_NUMBER and axis[:1] == (BATCH,):
            node, width = as_computed(columns).node, length_of(axis[1:])
            cells = (
                [node.value] if isinstance(node, Number) else node.tensor.cells if isinstance(node, Constant) else []
            )
            if width == shape.array[1] and np.array_equal(cells, np.arange(shape.array[1])):
                entries = entries_in([axis[:1], axis[1:]])
                return Coordinates(entries, entries.places)
    raise Refusal("its indices are computed in the model. Take the sparse tensor from an input, tf.where or a parser.")


def segments_of(ids: Value) -> Coordinates | None:
    """Segment ids that say which row each entry is in."""
    if isinstance(ids, Coordinates) and not ids.is_matrix:
        return ids
    if isinstance(ids, Computed) and ids.node is ROW_NUMBER and ids.rank == 1:
        return Coordinates(entries_along(ids.axes[0]), ((BATCH,),), is_matrix=False)
    if isinstance(ids, Computed) and ids.node is EXAMPLE_NUMBER and ids.rank == 1:
        entries = entries_along(ids.axes[0])
        rows = tuple(part for part in parts_of(entries.places) if isinstance(part, RowPart))
        is_own = len(rows) == 2 and not dims_of(entries.places)
        return Coordinates(entries, (rows,), is_matrix=False) if is_own else None
    return None


@lowers_on(Coordinates, "Tile")
def repeat_example_numbers(op: Op) -> Outputs | None:
    numbers = op.special(0, Coordinates)
    axis = axis_of(numbers.entries)
    if numbers.columns != (axis,) or not numbers.is_matrix or axis[:1] != (BATCH,) or not has_rows(axis):
        return None
    return lower(op.with_inputs([Computed(EXAMPLE_NUMBER, (axis, ()), op.attrs["T"]), op.inputs[1]]))


@lowers_on(Coordinates, "OnesLike", "ZerosLike")
def constant_like(op: Op) -> Value | None:
    indices = op.special(0, Coordinates)
    number = Number(op.type == "OnesLike")
    return None if indices.is_matrix else Computed(number, (axis_of(indices.entries),), op.attrs["T"])


@lowers_on(Coordinates, "Cast")
def cast(op: Op) -> Value | None:
    return op.inputs[0] if op.attrs["DstT"] in INTEGERS else None


@lowers_on(Coordinates, "Reshape", "Squeeze", "ExpandDims")
def reshape(op: Op) -> Value | None:
    indices = op.special(0, Coordinates)
    if op.type == "Reshape":
        shape = tuple(resolved_shape(op.lengths(1), indices.shape))
    else:
        shape = indices.shape[:1] if op.type == "Squeeze" else (*indices.shape, *[1] * (op.integer(1) in (1, -1)))
    reshaped = replace(indices, is_matrix=len(shape) == 2)
    return reshaped if reshaped.shape == shape and (len(indices.columns) == 1 or reshaped.is_matrix) else None


@lowers_on(Coordinates, "StridedSlice")
def columns_of(op: Op) -> Value | None:
    indices = op.special(0, Coordinates)
    match list(selectors(op, len(indices.shape))):
        case [slice(start=None | 0, stop=None, step=1 | None), int(column)] if indices.is_matrix:
            return Coordinates(
                indices.entries, (indices.columns[axis_number(column, len(indices.columns))],), is_matrix=False
            )
        case [slice(start=None | 0, stop=None, step=1 | None), slice() as span] if indices.is_matrix:
            return Coordinates(indices.entries, indices.columns[span])
    return None


@lowers_on(Coordinates, "Slice")
def slice_columns(op: Op) -> Value | None:
    indices, (first_row, first), (rows, count) = op.special(0, Coordinates), op.integers(1), op.lengths(2)
    if first_row or rows not in (-1, indices.shape[0]) or not isinstance(count, int):
        return None
    return Coordinates(
        indices.entries, indices.columns[first:] if count < 0 else indices.columns[first : first + count]
    )


def picked(source: Value, choice: Coordinates) -> Value:
    """The source at the chosen coordinates."""
    if isinstance(source, Known | Computed):
        return on_entries(placed(source, choice.columns), choice.entries, len(choice.columns))
    if isinstance(source, Coordinates) and (axis_of(source.entries),) == choice.columns:
        return replace(source, entries=replace(choice.entries, places=source.entries.places))
    raise not_lined_up(choice.columns)


@lowers_on(Value, "Gather", "GatherV2", "GatherNd")
def gather(op: Op) -> Value | None:
    source, choice = op.inputs[:2]
    if isinstance(choice, Computed) and any(isinstance(part, Entries) for part in parts_of(choice.axes)):
        choice = segments_of(choice) or choice
    if isinstance(source, Failed):
        return None
    if not isinstance(choice, Coordinates) or choice.is_matrix != (op.type == "GatherNd"):
        return None
    if op.type == "GatherV2" and (op.integer(2) or op.attrs["batch_dims"]):
        return None
    return picked(source, choice)


@lowers_on(Value, "SparseReshape")
def sparse_reshape(op: Op) -> Outputs | None:
    if not isinstance(op.inputs[0], Coordinates | Computed) or not isinstance(op.inputs[2], Known):
        return None
    indices = as_coordinates(op.inputs[0], op.inputs[1])
    lengths = resolved_shape(op.lengths(2), [length_of(axis) for axis in indices.columns])
    axes = group_parts(parts_of(indices.columns), lengths)
    if axes is None or parts_of(axes) != parts_of(indices.columns):
        raise CrossRow(f"reshapes a sparse tensor to {lengths}")
    return [Coordinates(indices.entries, tuple(axes)), dense_shape(axes)]


@lowers_on(Coordinates, "SparseReorder")
def reorder(op: Op) -> Outputs | None:
    indices = op.special(0, Coordinates)
    return op.inputs[:2] if parts_of(indices.columns) == parts_of(indices.entries.places) else None


@lowers_on(Value, "SparseFillEmptyRows")
def fill_empty_rows(op: Op) -> Outputs | None:
    if not isinstance(op.inputs[0], Coordinates | Computed) or not isinstance(op.inputs[1], Computed | Known):
        return None
    indices = as_coordinates(op.inputs[0], op.inputs[2])
    entries, rows = indices.entries, indices.columns[0]
    values = along_entries(op[1], entries)
    if axis_of(entries) != (entries,) or entries.filled is not None:
        return [indices, values, Computed(Number(0), (rows,), "bool")]
    count = Computed(count_of(slots_within(entries, [rows]), entries.mask), (rows,), "float32")
    filled = replace(entries, filled=rows)
    filler = replace(as_computed(op[3]), axes=((filled,),))
    is_empty = as_computed(compare("==", count, known(0, "float32")))
    if any(isinstance(part, Positions) for part in rows):
        is_empty = replace(is_empty, filler=Computed(Number(1), is_empty.axes, "bool"))
    op.frame.context.empty_rows[is_empty.node] = filled
    return [replace(indices, entries=filled), Computed(values.node, filler.axes, values.dtype, filler), is_empty]


@lowers_on(Computed, "Unique")
def unique(op: Op) -> Outputs:
    """TensorFlow removes repeats across the batch only to look up less. Keeping them comes to the same."""
    values = as_computed(op[0])
    entries = entries_along(values.axes[0])
    if not any(isinstance(part, RowPart) for part in parts_of(entries.places)):
        raise Refusal("the number of its results depends on the input, and Vespa needs fixed sizes. Remove it.")
    distinct = replace(entries, deduplicated=values.node)
    restore = Coordinates(entries, ((distinct,),), is_matrix=False)
    return [on_entries(along_entries(values, entries), distinct), restore]


@lowers_on(Computed, "LogicalAnd", "Mul")
def entry_by_entry(op: Op) -> Outputs | None:
    match op.inputs:
        case [Computed() as left, Computed() as right] if left.rank == right.rank:
            if (same := same_places(left.axes[:1], right.axes[:1])) is not None:
                op.require(same, SAME_PLACES)
                return lower(op.with_inputs([left, Computed(right.node, (left.axes[0], *right.axes[1:]), right.dtype)]))
    return None


@lowers_on(Coordinates, "ConcatV2")
def with_unit_column(op: Op) -> Value | None:
    """A column of zeros among the indices is an axis of length 1."""
    *blocks, axis = op.inputs
    first = next(block for block in blocks if isinstance(block, Coordinates))
    columns: list[Axis] = []
    for block in blocks:
        if isinstance(block, Coordinates) and block.is_matrix and block.entries == first.entries:
            columns += block.columns
        elif isinstance(block, Computed) and block.shape[1:] == (1,) and getattr(block.node, "value", None) == 0:
            columns.append(())
        else:
            return None
    is_across = isinstance(axis, Known) and axis.array in (1, -1)
    return Coordinates(first.entries, tuple(columns)) if is_across and len(blocks) > 1 else None


@lowers_on(Coordinates, "SparseDenseCwiseMul", "SparseDenseCwiseDiv", "SparseDenseCwiseAdd")
def with_dense_operand(op: Op) -> Outputs:
    indices = op.special(0, Coordinates)
    dense = picked(broadcast_to(op[3], op.lengths(2)), indices) if op[3].rank else op[3]
    arithmetic = {"Mul": "Mul", "Div": "Div", "Add": "AddV2"}[op.type[-3:]]
    return op.run(arithmetic, along_entries(op[1], indices.entries), dense)  # type: ignore[no-any-return]


@lowers_on(Value, "RaggedFillEmptyRows")
def fill_empty_ragged_rows(op: Op) -> Outputs | None:
    if (segments := segments_of(op.inputs[0])) is None or any(isinstance(value, Failed) for value in op.inputs):
        return None
    indices = Coordinates(segments.entries, (*segments.columns, segments.entries.slots))
    filled, *others = op.run("SparseFillEmptyRows", indices, op[1], dense_shape(indices.columns), op[3])
    return [replace(segments, entries=filled.entries), *others]
