"""A multi-hot vector times a matrix is a sum of the matrix's rows, one for each distinct id."""

from tf2rank.hir import scalars
from tf2rank.hir.axes import dims_of
from tf2rank.hir.builders import contraction
from tf2rank.hir.builders.elementwise import add
from tf2rank.hir.builders.layout import plain_axes
from tf2rank.hir.monoids import guarded
from tf2rank.hir.nodes import Apply, Fold, Lookup, Monoid, Table, Unwrapped, reads_batch
from tf2rank.hir.values import Computed, Known, Operand, Value
from tf2rank.importer.tensorflow.registry import Op, lowers_on
from tf2rank.ir.nodes import Call, Cast, Node, Number, Rename, Side


@lowers_on(Computed, "MatMul")
def rows_of_ids(op: Op) -> Value | None:
    """Also where the vector is joined with other features first. It is for speed alone, which no rule is about."""
    left, matrix = op.inputs
    if not isinstance(left, Computed) or not isinstance(matrix, Known) or left.rank != 2 or left.dtype != "float32":
        return None
    if op.attrs["transpose_a"] or op.attrs["transpose_b"] or matrix.rank != 2 or left.shape[1] != matrix.shape[0]:
        return None
    pieces = left.pieces[1] if left.pieces and left.pieces[0] == 1 else (left,)
    blocks, start = [], 0
    for piece in pieces:
        width = piece.shape[1]
        assert isinstance(width, int)
        blocks.append(Known(matrix.array[start : start + width], matrix.dtype, matrix.variable))
        start += width
    bags = list(map(_bag, pieces, blocks))
    if not any(bags):
        return None
    terms = [bag or contraction.matmul(piece, block) for bag, piece, block in zip(bags, pieces, blocks, strict=True)]
    total: Operand = terms[0]
    for term in terms[1:]:
        total = add(total, term)
    return total


def _bag(hot: Operand, matrix: Known) -> Computed | None:
    if not isinstance(hot, Computed) or dims_of(hot.axes[:1]) or len(hot.axes[1]) != 1:
        return None
    row = plain_axes(matrix.array.shape[1:])
    cells = matrix.array.reshape(len(matrix.array), *dims_of(row).values())
    table = Table(len(cells), dims_of(row), "float", cells, matrix.variable or "")
    node = _rows_summed(_unwrapped(hot.node), table)
    return None if node is None else Computed(node, (hot.axes[0], *row), hot.dtype)


def _unwrapped(node: Node) -> Node:
    while isinstance(node, Cast | Rename | Unwrapped) or (isinstance(node, Apply) and node.op == "cast"):
        node = node.operands[0]
    return node


def _rows_summed(hot: Node, table: Table) -> Node | None:
    if not isinstance(hot, Fold) or hot.monoid.name not in ("sum", "max") or hot.side == Side.BOTH or reads_batch(hot):
        return None
    (count, body), is_distinct = hot.operands, hot.monoid.name == "max"
    conditions, term = guarded(hot.monoid, body)
    lookup, *weights = term.operands if isinstance(term, Call) and term.function == "*" and not is_distinct else [term]
    if not isinstance(lookup, Lookup) or lookup.table.cells is not None or lookup.table.row_count != table.row_count:
        return None
    if is_distinct and (hot.dtype != "bool" or (isinstance(count, Number) and count.value > table.row_count)):
        return None
    if not all(each.type.is_scalar for each in (*weights, *lookup.operands)):
        return None
    rows: Node = Lookup(lookup.operands[0], table, "float32")
    kept = scalars.select(scalars.all_of(*conditions), rows * weights[0] if weights else rows, scalars.ZERO, "float32")
    return Fold(Monoid("sum", "float32", distinct=is_distinct), hot.var, count, kept)
