"""Counting ids: bincounts, and the counts that Keras's encodings keep sparse."""

from tf2rank.hir import scalars
from tf2rank.hir.assumptions import identify
from tf2rank.hir.axes import address_of, loops_of, sequence_of
from tf2rank.hir.builders import ragged
from tf2rank.hir.builders.broadcasting import broadcast_to
from tf2rank.hir.builders.casting import cast
from tf2rank.hir.builders.elementwise import compare
from tf2rank.hir.builders.layout import as_computed, iota, require_small
from tf2rank.hir.builders.ragged import Lists
from tf2rank.hir.builders.reduction import reduce
from tf2rank.hir.builders.reshaping import expand_dims
from tf2rank.hir.builders.scattering import grouped, scatter
from tf2rank.hir.intervals import interval
from tf2rank.hir.nodes import Apply, Item
from tf2rank.hir.proofs import scope_of
from tf2rank.hir.refusal import CrossRow, Refusal
from tf2rank.hir.sizes import Length, linear, node_of
from tf2rank.hir.values import Computed, Operand, Value, known
from tf2rank.importer.tensorflow.ops.overflow import kept_exact
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers
from tf2rank.importer.tensorflow.sparse import columns_of, sparse_tensor
from tf2rank.ir.nodes import Node
from tf2rank.ir.program import Limit
from tf2rank.ir.walk import postorder


def _flat_ids(op: Op) -> tuple[Operand, list[Operand], list[Length]]:
    """The ids and, if there is a count for each row, the row of each and the number of rows."""
    if op.type.startswith("Ragged"):
        lists = ragged.lists_of(op[1], op[0])
        return lists.values, [lists.owners], [op[0].shape[0] - 1]
    if op.type.startswith("Sparse"):
        shape = op.lengths(2)
        return op[1], columns_of(op[0])[: len(shape) - 1], shape[:-1]
    ids = op[0]
    if op.type == "Bincount" or ids.rank < 2:
        return ragged.flattened(ids, ids.rank), [], []
    rows = broadcast_to(expand_dims(iota(ids.shape[0]), 1), ids.shape)
    return ragged.flattened(ids), [ragged.flattened(rows)], [ids.shape[0]]


@lowers("Bincount", "DenseBincount", "SparseBincount", "RaggedBincount")
def bincount(op: Op) -> Value:
    (ids, rows, row_count), weights = _flat_ids(op), op[len(op.inputs) - 1]
    size = _size(op, op[op.type in ("SparseBincount", "RaggedBincount")], op.lengths(len(op.inputs) - 2)[0])
    op.check(compare(">=", ids, known(0, ids.dtype)), "an id to count is negative")
    is_binary = op.attrs.get("binary_output")
    if is_binary or 0 in weights.shape:
        ones = broadcast_to(known(1, "bool" if is_binary else weights.dtype), ids.shape)
        return cast(scatter(ones, [*rows, ids], [*row_count, size], "max" if is_binary else "sum"), weights.dtype)
    return kept_exact(op, scatter(ragged.flattened(weights, weights.rank), [*rows, ids], [*row_count, size], "sum"))


def _size(op: Op, ids: Operand, size: Length) -> Length:
    """TensorFlow counts up to the batch's greatest id, and at least to a minlength. That is then taken for the size."""
    if isinstance(size, int):
        require_small([size])
        return size
    greatest = linear(as_computed(reduce(ids, "max", range(ids.rank))).node)
    limits = [node for node in postorder([node_of(size)]) if isinstance(node, Apply) and node.op == "maximum"]
    for least in (linear(operand) for node in reversed(limits) for operand in node.operands):
        if least != 0 and scope_of().knowing(least - 1 - greatest).proves_equal(size, least):
            message = f"an id to count is not below {least if isinstance(least, int) else 'the minlength'}"
            op.check(compare("<", ids, known(least, ids.dtype)), message, limit=Limit.BATCH)
            return least
    return size


@lowers("DenseCountSparseOutput", "SparseCountSparseOutput", "RaggedCountSparseOutput")
def sparse_counts(op: Op) -> Outputs:
    """Each row's distinct ids, and how often each occurs."""
    (ids, rows, row_count), weights, size = _flat_ids(op), op[len(op.inputs) - 1], op.attrs["maxlength"]
    if len(rows) != 1:
        raise CrossRow("counts across the batch")
    if size <= 0 and interval(as_computed(ids).node).high < op.attrs["minlength"]:
        size = op.attrs["minlength"]
    if size <= 0:
        raise CrossRow("is as wide as the greatest id in the batch")
    if 0 not in weights.shape:
        raise Refusal("it counts with weights into a sparse tensor. Use a dense output.")
    op.check(compare(">=", ids, known(0, ids.dtype)), "an id to count is negative")
    ids, row = ragged.filtered([cast(ids, "int64"), rows[0]], compare("<", ids, known(size, ids.dtype)))
    (own,) = grouped([ids], row, row_count[0])
    outer, inner = own.axes
    counts: Node = scalars.ONE
    if loops_of([inner]):
        items = [(sequence_of(inner, own.node, "int64"), "int64", True)]
        distinct, tally = (Lists.of(ragged.transform(step, items), outer, "int64") for step in ("unique", "tally"))
        identify(tally.loop.length - distinct.loop.length)
        own = Computed(distinct.item, (outer, (distinct.loop,)), "int64")
        counts = counts if op.attrs["binary_output"] else Item(tally.item.operands[0], distinct.loop.var)
    parts = [Computed(node, own.axes, "int64") for node in (address_of(outer), own.node, counts)]
    *columns, values = ragged.in_order_of(own, parts) if loops_of([inner]) else map(ragged.flattened, parts)
    return sparse_tensor(columns, cast(values, weights.dtype), [*row_count, size])
