"""Reductions over each row's entries: embedding bags, counts, and products with a sparse matrix."""

import math
from dataclasses import dataclass, replace

from tf2rank.hir.axes import Axis, Entries, Positions, RowPart, dims_of, length_of, parts_of
from tf2rank.hir.builders import gathering
from tf2rank.hir.builders.casting import cast, truncated
from tf2rank.hir.builders.elementwise import compare, elementwise
from tf2rank.hir.builders.layout import as_computed, in_order, require_small
from tf2rank.hir.builders.reduction import neutral
from tf2rank.hir.builders.reshaping import axis_number, reshape
from tf2rank.hir.refusal import CrossRow, Refusal
from tf2rank.hir.values import (
    FLOATS,
    INTEGERS,
    Bounded,
    Computed,
    Failed,
    Known,
    Operand,
    Value,
    filler_of,
    known,
)
from tf2rank.importer.tensorflow.list_pairs import entries_of
from tf2rank.importer.tensorflow.ops.features.entries import as_coordinates, segments_of
from tf2rank.importer.tensorflow.ops.overflow import kept_exact
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers, lowers_on
from tf2rank.importer.tensorflow.sparse import (
    Coordinates,
    RowLengths,
    RowSplits,
    along_entries,
    entries_in,
    on_entries,
    placed,
    row_lengths,
    slots_within,
)
from tf2rank.importer.tensorflow.walker import lowered
from tf2rank.ir import build
from tf2rank.ir.nodes import Node, Number
from tf2rank.lowering.sums import count_of, everywhere, may_hold_nan, sum_over, unless_nan


def reduced(
    op: Op, items: Operand, entries: Entries, kept: tuple[Axis, ...], how: str, when_empty: float = 0
) -> Computed:
    """For each index of the kept axes: the "sum", "mean", "sqrtn", "distinct" sum, "max", "min" or "prod"."""
    _require_rows_apart(entries, kept)
    values, slots = along_entries(items, entries), slots_within(entries, kept)
    count, cell = count_of(slots, entries.mask), values.cell
    if how in ("max", "min", "prod"):
        node = everywhere(values.node, slots, cell)
        if entries.mask is not None:
            node = build.select(build.cast(entries.mask, cell), node, Number(neutral(how, values.dtype)))
        names = [slot.name for slot in slots]
        found = build.reduce(node, how, names)
        if how != "prod" and may_hold_nan(values):
            found = unless_nan(found, build.reduce(node, "sum", names), how)
        node = _unless_empty(count, found, Number(when_empty), values)
    else:
        node = sum_over(values.node, slots, entries.mask, cell, distinct=how == "distinct")
    if how in ("sum", "mean", "prod") and values.dtype in INTEGERS:
        node = as_computed(kept_exact(op, Computed(node, (*kept, *values.axes[1:]), values.dtype))).node
    if how in ("mean", "sqrtn"):
        divisor = build.call("max", count, 1)
        node = node / build.cast(divisor if how == "mean" else build.call("sqrt", divisor), cell)
        node = node if values.dtype in FLOATS else truncated(node)
    empty: Node = Number(when_empty)
    if entries.filled is not None:
        filler = filler_of(values)
        if not isinstance(filler, Computed) or kept != (entries.filled,):
            raise Refusal("what it fills empty rows with cannot be converted. Fill them with a constant.")
        empty = placed(replace(filler, filler=None), values.axes[:1]).node
        node = _unless_empty(count, node, empty, values)
    axes = (*kept, *values.axes[1:])
    is_padded = any(isinstance(part, Positions) for part in parts_of(kept)) and not dims_of(kept)
    result = Computed(node, axes, values.dtype, Computed(empty, axes, values.dtype) if is_padded else None)
    return in_order(result) if dims_of(kept) else result


def _require_rows_apart(entries: Entries, kept: tuple[Axis, ...]) -> None:
    if [part for part in parts_of(entries.places) if isinstance(part, RowPart) and part not in parts_of(kept)]:
        raise CrossRow("reduces across the batch")


def _unless_empty(count: Node, node: Node, otherwise: Node, like: Computed) -> Node:
    return build.select(build.cast(build.call("==", count, 0), like.cell), otherwise, node)


def _by_segment(op: Op, items: Operand, segments: Coordinates, how: str, count_input: int | None) -> Computed:
    """Without a number of segments TensorFlow leaves out the last rows if they are empty. Here they are zeros."""
    rows = segments.columns[0]
    entries = entries_of(op, items, RowSplits(segments.entries, rows))
    if count_input is not None and op.lengths(count_input) != [length_of(rows)]:
        raise CrossRow("has a number of segments other than that of the rows")
    is_unsorted = op.type.startswith("Unsorted")
    when_empty = neutral(how, items.dtype) if how == "prod" or (is_unsorted and how != "sum") else 0
    if is_unsorted and how in ("max", "min") and items.dtype.startswith("float"):
        when_empty = (3.4028234663852886e38 if items.dtype != "float64" else 1.7976931348623157e308) * (
            1 if how == "min" else -1
        )
    result = reduced(op, items, entries, (rows,), how, when_empty)
    if entries.filled is not None and how in ("sum", "mean", "sqrtn") and all(isinstance(p, RowPart) for p in rows):
        unfilled = replace(entries, filled=None)
        bare = reduced(op, on_entries(along_entries(items, entries), unfilled), unfilled, (rows,), how)
        op.frame.context.unfilled_sums[result.node] = (entries, bare.node)
    return result


@lowers_on(Computed, "Select", "SelectV2")
def zeros_for_empty_rows(op: Op) -> Value | None:
    """A safe embedding lookup fills empty rows and then clears them. An empty bag is zeros anyway."""
    context = op.frame.context
    match op.inputs:
        case [Computed() as is_empty, Computed(Number(0)) as zeros, Computed() as bags] if (
            bags.node in context.unfilled_sums and is_empty.shape == zeros.shape == bags.shape
        ):
            entries, bare = context.unfilled_sums[bags.node]
            tested = context.empty_rows.get(is_empty.node)
            if tested is entries and bare.type == bags.node.type:
                return Computed(bare, bags.axes, bags.dtype)
    return None


_HOW = {"Sum": "sum", "Mean": "mean", "SqrtN": "sqrtn", "Max": "max", "Min": "min", "Prod": "prod"}
_SORTED = {f"Segment{name}": _HOW[name] for name in ("Sum", "Mean", "Max", "Min", "Prod")}
_UNSORTED = {f"UnsortedSegment{name}": _HOW[name] for name in ("Sum", "Max", "Min", "Prod")}
_SPARSE = {
    f"SparseSegment{name}{ending}": _HOW[name]
    for name in ("Sum", "Mean", "SqrtN")
    for ending in ("", "WithNumSegments")
}


def _row_segments(op: Op, index: int) -> Coordinates | None:
    return None if any(isinstance(value, Failed) for value in op.inputs) else segments_of(op.inputs[index])


@lowers_on(Value, *_SORTED, *_UNSORTED)
def segment_reduction(op: Op) -> Value | None:
    if (segments := _row_segments(op, 1)) is None:
        return None
    return _by_segment(op, op[0], segments, (_SORTED | _UNSORTED)[op.type], 2 if op.type in _UNSORTED else None)


@lowers_on(Value, *_SPARSE)
def embedding_bag(op: Op) -> Value | None:
    if (segments := _row_segments(op, 2)) is None:
        return None
    choice = op.inputs[1]
    (rows,) = lowered(replace(op, type="Gather", inputs=[op[0], choice]))
    if not isinstance(rows, Known | Computed):
        return rows
    return _by_segment(op, rows, segments, _SPARSE[op.type], 3 if op.type.endswith("Segments") else None)


@lowers_on(Coordinates, "SparseReduceSum", "SparseReduceMax")
def sparse_reduction(op: Op) -> Value:
    indices = op.special(0, Coordinates)
    chosen = {axis_number(axis, len(indices.columns)) for axis in op.integers(3)}
    kept = tuple(axis for number, axis in enumerate(indices.columns) if number not in chosen)
    result = reduced(op, op[1], indices.entries, kept, op.type[-3:].lower())
    shape = [1 if number in chosen else length_of(axis) for number, axis in enumerate(indices.columns)]
    return reshape(result, shape) if op.attrs["keep_dims"] else result


@lowers_on(Coordinates, "SparseTensorDenseMatMul")
def sparse_product(op: Op) -> Value:
    indices = op.special(0, Coordinates)
    if op.attrs["adjoint_a"] or any(isinstance(part, Positions) for part in indices.columns[1]):
        raise Refusal("its sparse operand is transposed or has no fixed width. Use tf.nn.embedding_lookup_sparse.")
    dense = op.run("SparseToDense", indices, op.inputs[2], op[1], known(0, op[1].dtype))
    return op.run("MatMul", dense, op[3], transpose_a=False, transpose_b=op.attrs["adjoint_b"])  # type: ignore[no-any-return]


def _counts(op: Op, ids: Operand, entries: Entries, rows: Axis, first_option: int) -> Value:
    """How often each id below the size occurs in each row, or the sum of its weights."""
    size, weights = op.integer(first_option), op[first_option + 1]
    require_small([size])
    values = along_entries(ids, entries)
    op.check(compare(">=", values, known(0, ids.dtype)), "an id to count is negative")
    hot: Operand = gathering.one_hot(as_computed(cast(values, "int64")), size, weights.dtype)
    if op.attrs.get("binary_output"):
        return reduced(op, hot, entries, (rows,), "distinct")
    if 0 not in weights.shape:
        column = reshape(weights, [values.shape[0], 1]) if weights.rank == 1 else _flattened(weights, entries)
        hot = elementwise(lambda x, weight: x * weight, hot, column)
    return reduced(op, hot, entries, (rows,), "sum")


def _flattened(value: Operand, entries: Entries) -> Operand:
    flat = on_entries(placed(value, entries.places), entries, len(entries.places))
    return reshape(flat, [*flat.shape, 1])


@lowers_on(Coordinates, "Bincount", "DenseBincount")
def count_segments(op: Op) -> Value | None:
    """Counting segment ids. The size is TensorFlow's way to say one count for each row."""
    segments, weights = segments_of(op.inputs[0]), op.inputs[2]
    if segments is None or not isinstance(weights, Known) or weights.array.size or op.attrs.get("binary_output"):
        return None
    _require_rows_apart(segments.entries, segments.columns)
    return RowLengths(row_lengths(RowSplits(segments.entries, segments.columns[0])), segments.columns, weights.dtype)


@lowers("Bincount", "DenseBincount")
def dense_counts(op: Op) -> Outputs:
    ids = as_computed(op[0])
    is_by_row = op.type == "DenseBincount" and ids.rank == 2
    entries = entries_in(ids.axes)
    if any(isinstance(part, Entries) for part in parts_of(ids.axes)):
        raise CrossRow("counts across the batch")
    if any(isinstance(part, Positions) for part in parts_of(ids.axes)):
        raise CrossRow("counts the padding of lists")
    counts = _counts(
        op,
        on_entries(placed(ids, entries.places), entries, ids.rank),
        entries,
        entries.places[0] if is_by_row else (),
        1,
    )
    assert isinstance(counts, Computed)
    return counts if is_by_row else reshape(counts, counts.shape[1:])


@lowers_on(RowSplits, "RaggedBincount")
def ragged_counts(op: Op) -> Value | None:
    if any(isinstance(value, Failed) for value in op.inputs):
        return None
    splits = op.special(0, RowSplits)
    return _counts(op, op[1], entries_of(op, op[1], splits), splits.rows, 2)


@lowers_on(Value, "SparseBincount")
def sparse_counts(op: Op) -> Value | None:
    if any(isinstance(value, Failed) for value in op.inputs):
        return None
    indices = as_coordinates(op.inputs[0], op.inputs[2])
    if len(indices.columns) != 2:
        raise CrossRow("counts across the batch")
    return _counts(op, op[1], indices.entries, indices.columns[0], 3)


@dataclass(frozen=True, eq=False)
class _Size(Failed):
    """How many counts there are: one for each id up to the batch's greatest, but held within limits."""

    least: int = 0
    is_pinned: bool = False  # the limits are the same


@lowers_on(Failed, "Maximum", "Minimum")
def limited_size(op: Op) -> Value | None:
    match op.type, op.inputs:
        case "Maximum", [Known(rank=0, has_sizes=False) as least, Failed() as size] if least.dtype in INTEGERS:
            return None if isinstance(size, Bounded) else _Size(None, (size,), op.integer(0))
        case "Minimum", [Known(rank=0, has_sizes=False), _Size() as size] if op.integer(0) == size.least:
            return replace(size, is_pinned=True)
    return None


@lowers_on(Failed, "Bincount", "DenseBincount", "SparseBincount", "RaggedBincount")
def counts_of_least_size(op: Op) -> Outputs | None:
    """Without an upper limit a larger id widens all rows' counts, so there Python raises."""
    size, ids = op.inputs[-2], op.inputs[op.type in ("SparseBincount", "RaggedBincount")]
    if not isinstance(size, _Size | Bounded) or not isinstance(ids, Computed):
        return None
    least = size.least if isinstance(size, _Size) else size.low
    if not 0 < least < math.inf or any(problem.op not in ("Max", "Greater") for problem in size.problems()):
        return None
    if not (isinstance(size, _Size) and size.is_pinned):
        op.check(compare("<", ids, known(int(least), ids.dtype)), f"an id to count is not below {int(least)}")
    return lowered(op.with_inputs([*op.inputs[:-2], known(int(least), "int64"), op.inputs[-1]]))
