"""A multi-hot vector times a matrix is a sum of the matrix's rows, one for each distinct id."""

from dataclasses import replace

from tf2rank.hir.axes import dims_of
from tf2rank.hir.builders import contraction
from tf2rank.hir.builders.elementwise import add
from tf2rank.hir.builders.layout import plain_axes
from tf2rank.hir.nodes import Lookup, Table, Total
from tf2rank.hir.values import Computed, Known, Operand, Value
from tf2rank.importer.tensorflow.registry import Op, lowers_on
from tf2rank.ir import build
from tf2rank.ir.nodes import Call, Cast, Node, Number, Reduce, Rename, Side
from tf2rank.lowering.recover import exact_step


@lowers_on(Computed, "MatMul")
def rows_of_ids(op: Op) -> Value | None:
    """Also where the vector is joined with other features first."""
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
    return None if node is None else replace(hot, node=node, axes=(hot.axes[0], *row), pieces=None, choice=None)


def _unwrapped(node: Node) -> Node:
    while isinstance(node, Cast | Rename):
        node = node.operands[0]
    return node


def _rows_summed(hot: Node, table: Table) -> Node | None:
    match hot:
        case Total() if _is_one_hot(hot.table, table) and hot.operands[0].side != Side.BOTH:
            step = exact_step(hot.operands[0], "int64")
            return Total(hot.operands, table, hot.distinct) if step is not None and step.width == 1 else None
        case Call("min", (Reduce((counted,), "sum", names), Number(1))):
            lookup = _unwrapped(counted)
            if isinstance(lookup, Lookup) and _is_one_hot(lookup.table, table) and len(names) == 1:
                ids = lookup.operands[0]
                if list(ids.type.indexed) == list(ids.type.names) == list(names) and counted.type == lookup.type:
                    return _each_once(build.rename(ids, {names[0]: "item"}), table)
    return None


def _is_one_hot(given: Table, rows: Table) -> bool:
    return given.cells is None and given.row_count == rows.row_count


def _each_once(ids: Node, table: Table) -> Node | None:
    """Of an id that occurs several times only the last counts. The others become -1, whose row is zeros."""
    if ids.type.block_size > table.row_count:
        return None
    places = build.positions("item", ids.type.block_size, "double")
    is_same = build.call("==", ids, build.rename(ids, {"item": "other"}))
    last = Reduce(is_same * build.rename(places, {"item": "other"}), "max", ["other"])
    return Reduce(Lookup(build.select(build.call("==", last, places), ids, Number(-1)), table), "sum", ["item"])
