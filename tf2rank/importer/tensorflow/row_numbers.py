"""Seeing through index arithmetic that only spells out "each row's own"."""

from dataclasses import replace

import numpy as np

from tf2rank.evaluator import evaluate_tensor
from tf2rank.hir.builders.layout import settled
from tf2rank.hir.nodes import ROW_NUMBER, Pending
from tf2rank.hir.values import Computed, Operand
from tf2rank.ir.nodes import Call, Cast, Concat, Create, Generate, Input, Node, Number, Rename, Side, Slice
from tf2rank.ir.walk import postorder, substitute

# Two would settle a linear function. The third shows whether float cells on the way would round it.
_PROBES = (0, 1, 2**31 - 1)


def with_row_numbers_resolved(value: Operand) -> Operand:
    """If it reads nothing but the row's number: that number itself or a constant, where it comes to one of them."""
    if not isinstance(value, Computed) or value.node is ROW_NUMBER:
        return value
    order = postorder([value.node])
    if [node for node in order if isinstance(node, Input | Pending)] != [ROW_NUMBER] or not all(map(_is_linear, order)):
        return value
    nodes = [substitute([value.node], {ROW_NUMBER: Number(row)})[0] for row in _PROBES]
    cells = [evaluate_tensor(node).cells for node in nodes]
    if all((found == row).all() for found, row in zip(cells, _PROBES, strict=True)):
        return Computed(ROW_NUMBER, value.axes, value.dtype)
    if all(np.array_equal(found, cells[0]) for found in cells):
        return settled(replace(value, node=nodes[0], pieces=None))
    return value


def _is_linear(node: Node) -> bool:
    varying = [operand for operand in node.operands if operand.side != Side.CONSTANT]
    match node:
        case Call("*"):
            return len(varying) < 2
        case Slice():
            return varying in ([], [node.operands[0]])
        case Call("+" | "-") | Cast() | Concat() | Create() | Generate() | Rename():
            return True
    return not varying
