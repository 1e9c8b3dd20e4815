"""Sparse tensors, which TensorFlow passes around as indices, values and a dense shape."""

from collections.abc import Sequence
from dataclasses import replace

from tf2rank.hir import assumptions
from tf2rank.hir.axes import Axis, address_of, length_of, loops_of
from tf2rank.hir.builders.movement import fixed_length, stack, take
from tf2rank.hir.builders.ragged import Lists
from tf2rank.hir.dtypes import FLOATS
from tf2rank.hir.nodes import (
    Apply,
    Count,
    Fold,
    Item,
    Monoid,
    Pick,
    Provided,
    Single,
    Stack,
    Typed,
    Unwrapped,
    Var,
    loop_names,
)
from tf2rank.hir.sizes import Length
from tf2rank.hir.values import Computed, Known, Operand, Value, known
from tf2rank.importer.tensorflow.context import Context
from tf2rank.ir.nodes import Node, Number
from tf2rank.ir.walk import postorder

# These hand indices on, or read only those that say in which list an entry lies.
_IGNORE_POSITIONS = (
    *("Concat", "Dynamic", "ExpandDims", "Pack", "Rank", "Reshape", "Shape", "Size", "Slice", "Squeeze"),
    *("StridedSlice", "Unpack", "OnesLike", "ZerosLike", "RaggedCross", "SparseBincount", "SparseConcat"),
    *("SparseCount", "SparseCross", "SparseFill", "SparseReduce", "SparseReorder", "SparseReshape", "SparseSoftmax"),
    "SparseToSparse",
)


def columns_of(indices: Operand) -> list[Operand]:
    if indices.rank < 2:
        return [indices]
    return [take(indices, 1, column) for column in range(fixed_length(indices, 1, "reads indices"))]


def sparse_tensor(columns: Sequence[Operand], values: Operand, shape: Sequence[Length]) -> list[Value]:
    return [stack(columns, 1), values, known(list(shape), "int64")]


def sparse_parts(lists: Lists, rows: Sequence[Axis], inner: int = 0) -> list[Value]:
    """The lists lie along these axes. `inner` is a number of further axes of length 1."""
    columns = [*(lists.along(address_of(axis)) for axis in rows), lists.positions, *[lists.along(Number(0))] * inner]
    return sparse_tensor(columns, lists.values, [*map(length_of, rows), lists.longest, *[1] * inner])


def note_positions_read(context: Context, op_type: str, inputs: Sequence[Value], outputs: Sequence[Value]) -> None:
    """A sparse input's entries are taken as a list, so where the model reads their positions there must be no gaps.

    If the positions pick a table's rows or weights, the input may be a sparse vector instead.
    """
    if not context.sparse_inputs:
        return
    for value in _read_as_numbers(op_type, inputs, outputs):
        if isinstance(value, Computed) and value.dtype.startswith("int") and _has_position(value.node):
            for node in postorder(loop.count for loop in loops_of(value.axes[:1]) if not loop.is_over_rows):
                if (name := context.sparse_inputs.get(node)) is not None:
                    context.inputs[name] = replace(context.inputs[name], gapless=True)
                    width = _fixed_width(op_type, inputs, outputs)
                    is_lookup = op_type.startswith(("Gather", "ResourceGather", "SparseSegment"))
                    if width or is_lookup:
                        _suggest_vector(context, name, width)


def note_fixed_widths(context: Context) -> None:
    """Numbers that are made dense and then meet a layer of fixed size are a sparse vector too."""
    for check in assumptions.checks() if context.sparse_inputs else ():
        match check:
            case Apply("less_equal" | "equal", (Count((items,)), Number(width))) if items in context.sparse_inputs:
                if getattr(items, "dtype", "") in FLOATS:
                    _suggest_vector(context, context.sparse_inputs[items], int(width))


def _suggest_vector(context: Context, name: str, width: int | None) -> None:
    vectors = context.suggested.sparse_vectors
    context.suggested = replace(context.suggested, sparse_vectors={**vectors, name: vectors.get(name) or width})


def _fixed_width(op_type: str, inputs: Sequence[Value], outputs: Sequence[Value]) -> int | None:
    """Of the sparse operand, if the op's dense one tells it."""
    if not op_type.startswith(("SparseTensorDenseMatMul", "SparseDenseCwise")):
        return None
    dense, result = inputs[3], outputs[0]
    assert isinstance(dense, Computed | Known)
    assert isinstance(result, Computed | Known)
    width = dense.shape[0 if op_type.endswith("MatMul") and dense.shape[1:] == result.shape[1:] else -1]
    return width if isinstance(width, int) else None


def _read_as_numbers(op_type: str, inputs: Sequence[Value], outputs: Sequence[Value]) -> Sequence[Value]:
    """The inputs whose numbers matter to the op, beyond telling the entries of a list apart."""
    if op_type == "Cast":
        return () if all(isinstance(each, Computed) and each.dtype.startswith("int") for each in outputs) else inputs
    if op_type.startswith(("Gather", "SparseSegment")):
        table = inputs[0]
        holds_entries = isinstance(table, Computed) and any(not each.is_over_rows for each in loops_of(table.axes[:1]))
        return () if holds_entries else inputs[1:2]
    if op_type.startswith("SparseDenseCwise"):
        dense = inputs[3]
        return () if isinstance(dense, Computed | Known) and tuple(dense.shape[-1:]) in ((), (1,)) else inputs[:1]
    return () if op_type.startswith(_IGNORE_POSITIONS) else inputs


def _has_position(root: Node) -> bool:
    """Whether it holds positions. Ids that are only filtered or filled up by their positions are not."""
    waiting, seen = [root], {root}
    while waiting:
        match node := waiting.pop():
            case Var() if loop_names(node):
                return True
            case Apply("select", (_, *values)) | Single((_, *values)) | Fold(Monoid("concat"), _, (_, *values)):
                pass
            case Item((whole, _)) | Pick((whole, _)) | Stack(_, _, (_, whole)):
                values = [whole]
            case _:
                is_opaque = isinstance(node, Typed) and not isinstance(node, Apply | Provided | Unwrapped)
                values = [] if is_opaque or not loop_names(node) else list(node.operands)
        waiting += [value for value in values if value not in seen]
        seen.update(values)
    return False
