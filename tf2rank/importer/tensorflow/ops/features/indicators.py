"""Sparse tensors whose last index is an id: how TensorFlow builds multi-hot vectors from lists."""

from dataclasses import dataclass

from tf2rank.encoding import steps
from tf2rank.hir.axes import Axis, Entries, is_plain, length_of
from tf2rank.hir.builders import gathering
from tf2rank.hir.builders.casting import cast
from tf2rank.hir.builders.elementwise import compare, multiply, select
from tf2rank.hir.builders.layout import as_computed, require_small
from tf2rank.hir.builders.reshaping import reshape, transpose
from tf2rank.hir.nodes import Encoded
from tf2rank.hir.refusal import CrossRow, Refusal
from tf2rank.hir.values import Computed, Failed, Known, Operand, Value, known
from tf2rank.importer.tensorflow.list_pairs import entries_of
from tf2rank.importer.tensorflow.ops.features.bags import reduced
from tf2rank.importer.tensorflow.ops.features.entries import as_coordinates
from tf2rank.importer.tensorflow.ops.gathers import gathered
from tf2rank.importer.tensorflow.ops.slices import selectors
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers_on
from tf2rank.importer.tensorflow.sparse import (
    Coordinates,
    RowSplits,
    along_entries,
    as_list,
    as_step,
    entries_in,
    list_entries,
    on_entries,
    placed,
    side_along,
)
from tf2rank.ir.nodes import Number, Side
from tf2rank.lowering.bounds import bounds
from tf2rank.lowering.recover import constant_step


@dataclass(frozen=True, eq=False)
class _IndexedById(Value):
    description = "the indices of a sparse tensor"

    rows: Coordinates
    ids: Computed
    is_cropped: bool = False  # ids out of range have been dropped
    is_distinct: bool = False  # no row has an id twice


@lowers_on(Coordinates, "ConcatV2")
def with_id_column(op: Op) -> Value | None:
    match op.inputs:
        case [Coordinates(is_matrix=True) as rows, Computed() as ids, _] if ids.shape[1:] == (1,) and op.integer(2) in (
            1,
            -1,
        ):
            return _IndexedById(rows, along_entries(reshape(ids, ids.shape[:1]), rows.entries))
    return None


@lowers_on(_IndexedById, "SparseReorder")
def reorder(op: Op) -> Outputs:
    """The order does not matter to the ops that take such indices."""
    return op.inputs[:2]


@lowers_on(_IndexedById, "SparseSlice")
def crop(op: Op) -> Outputs | None:
    indices, shape, size = op.special(0, _IndexedById), op.lengths(2), op.lengths(4)
    if any(op.integers(3)) or size[-1] != shape[-1] or size[:-1] != shape[:-1]:
        return None
    return [_IndexedById(indices.rows, indices.ids, is_cropped=True), *op.inputs[1:3]]


def _one_hot(op: Op, shape_input: int, dtype: str) -> Computed:
    indices, (*rows, depth) = op.special(0, _IndexedById), op.lengths(shape_input)
    if rows != [length_of(axis) for axis in indices.rows.columns] or not isinstance(depth, int):
        raise CrossRow(f"makes a dense tensor of shape {[*rows, depth]}")
    require_small([depth])
    if not indices.is_cropped:
        op.check(gathering.in_range(indices.ids, depth), f"an id is outside 0 to {depth - 1}")
    return gathering.one_hot(as_computed(cast(indices.ids, "int64")), depth, dtype)


@lowers_on(_IndexedById, "ScatterNd")
def weighted_indicator(op: Op) -> Value:
    rows, weights = op.special(0, _IndexedById).rows, op[1]
    weighted = _weighted(_one_hot(op, 2, weights.dtype), along_entries(weights, rows.entries))
    return reduced(op, weighted, rows.entries, rows.columns, "sum")


@lowers_on(_IndexedById, "SparseToDense")
def indicator(op: Op) -> Value | None:
    rows, marks = op.special(0, _IndexedById).rows, as_computed(op[2], compact=True)
    if marks.node.side != Side.CONSTANT or marks.node.type.dimensions:
        if not op.special(0, _IndexedById).is_distinct or not isinstance(op[3], Known) or op.array(3) != 0:
            return None
        weighted = _weighted(_one_hot(op, 1, marks.dtype), along_entries(marks, rows.entries))
        return reduced(op, weighted, rows.entries, rows.columns, "sum")
    present = reduced(op, _one_hot(op, 1, "bool"), rows.entries, rows.columns, "distinct")
    return select(present, Computed(marks.node, (), marks.dtype), op[3])


@lowers_on(_IndexedById, "StridedSlice")
def column(op: Op) -> Value | None:
    indices = op.special(0, _IndexedById)
    columns: list[Value] = [Coordinates(indices.rows.entries, (axis,), False) for axis in indices.rows.columns]
    match list(selectors(op, 2)):
        case [slice(start=None | 0, stop=None, step=1 | None), int(number)] if not indices.is_cropped:
            return [*columns, indices.ids][number]
    return None


@lowers_on(_IndexedById, "SparseFillEmptyRows")
def fill_empty_rows(op: Op) -> Outputs | None:
    """The entry that an empty row gets has the id 0."""
    indices = op.special(0, _IndexedById)
    if indices.is_cropped:
        return None
    rows, values, is_empty = op.run(op.type, indices.rows, *op.inputs[1:])
    ids = op.run(op.type, indices.rows, indices.ids, op.inputs[2], known(0, indices.ids.dtype))[1]
    return [_IndexedById(rows, ids), values, is_empty]


@lowers_on(_IndexedById, "SparseTensorDenseMatMul")
def product(op: Op) -> Value | None:
    indices = op.special(0, _IndexedById)
    if op.attrs["adjoint_a"] or indices.is_cropped:
        return None
    table = transpose(op[3], [1, 0]) if op.attrs["adjoint_b"] else op[3]
    weighted = _weighted(gathered(op, table, indices.ids, 0), along_entries(op[1], indices.rows.entries))
    return reduced(op, weighted, indices.rows.entries, indices.rows.columns, "sum")


def _weighted(rows: Operand, weights: Operand) -> Operand:
    return multiply(rows, reshape(weights, [*weights.shape, 1]))


@lowers_on(Value, "DenseCountSparseOutput", "SparseCountSparseOutput", "RaggedCountSparseOutput")
def sparse_counts(op: Op) -> Outputs | None:
    """Each row's distinct ids, and how often each occurs. The encoder does both."""
    if any(isinstance(value, Failed) for value in op.inputs):
        return None
    ids, entries, rows = _ids_to_count(op)
    weights = op[len(op.inputs) - 1]
    if not entries.slots and entries.mask is None and 0 in weights.shape and op.attrs["maxlength"] > 0:
        return _single_counts(op, ids, rows, weights.dtype)
    step = as_list(as_step(ids, entries, rows))
    span, size = bounds(step), op.attrs["maxlength"]
    if size <= 0 and span is not None and span[1] < op.attrs["minlength"]:
        size = op.attrs["minlength"]
    if size <= 0:
        raise CrossRow("is as wide as the greatest id in the batch")
    if 0 not in weights.shape:
        raise Refusal("it counts with weights into a sparse tensor. Use a dense output.")
    op.check(compare(">=", ids, known(0, ids.dtype)), "an id to count is negative")
    if span is None or span[1] >= size:
        step = steps.make("keep", step, steps.make("less", step, constant_step(size, step.dtype)))
    side = side_along(ids, entries.slots, entries.mask)
    distinct = Encoded(steps.make("unique", step), {}, side)
    listed = list_entries(distinct, [rows])
    counts = Number(1) if op.attrs["binary_output"] else Encoded(steps.make("tally", step), {}, side)
    return [
        _IndexedById(
            Coordinates(listed, (rows,)),
            as_computed(cast(Computed(distinct, ((listed,),), ids.dtype), "int64")),
            is_distinct=True,
        ),
        cast(Computed(counts, ((listed,),), "int64"), weights.dtype),
        known([length_of(rows), size], "int64"),
    ]


def _single_counts(op: Op, ids: Computed, rows: Axis, dtype: str) -> Outputs:
    """With one id in each row there is nothing to count, and Vespa may compute that id."""
    size, entries = op.attrs["maxlength"], entries_in([rows])
    op.check(gathering.in_range(ids, size), f"an id to count is outside 0 to {size - 1}")
    indices = _IndexedById(Coordinates(entries, (rows,)), as_computed(cast(ids, "int64")), is_distinct=True)
    return [indices, Computed(Number(1), ids.axes, dtype), known([length_of(rows), size], "int64")]


def _ids_to_count(op: Op) -> tuple[Computed, Entries, Axis]:
    if op.type.startswith("Ragged"):
        splits = op.special(0, RowSplits)
        entries, ids, columns = entries_of(op, op[1], splits), op[1], (splits.rows, ())
    elif op.type.startswith("Sparse"):
        indices = as_coordinates(op.inputs[0], op.inputs[2])
        entries, ids, columns = indices.entries, op[1], indices.columns  # type: ignore[assignment]
    else:
        dense = as_computed(op[0])
        if dense.rank != 2 or not is_plain(dense.axes[1]):
            raise CrossRow("counts across the batch, or counts the padding of lists")
        entries = entries_in(dense.axes)
        ids, columns = on_entries(placed(dense, entries.places), entries, 2), (entries.places[0], ())
    if len(columns) != 2:
        raise CrossRow("counts across the batch")
    return along_entries(ids, entries), entries, columns[0]
