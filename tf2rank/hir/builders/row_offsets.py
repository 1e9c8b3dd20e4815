"""Ids of the form `row number * stride + local id`, by which a model keeps the rows of a flattened batch apart."""

import numpy as np

from tf2rank.hir.nodes import ROW_NUMBER, Encoded
from tf2rank.ir.nodes import Call, Cast, Concat, Constant, Create, Generate, Node, Number, Rename, Slice
from tf2rank.ir.walk import postorder, substitute


def split_row_offset(ids: Node) -> tuple[int, Node] | None:
    """The stride and the local ids; None if the row's number enters in any other way."""
    strides: dict[Node, float] = {ROW_NUMBER: 1}
    for node in postorder([ids], skip=lambda other: other is ROW_NUMBER):
        below = [strides[operand] for operand in node.operands]
        strides[node] = _stride(node, below) if any(below) else 0
    stride = strides[ids]
    return (int(stride), substitute([ids], {ROW_NUMBER: Number(0)})[0]) if float(stride).is_integer() else None


def _stride(node: Node, below: list[float]) -> float:
    """NaN where there is none."""
    match node:
        case Call("+"):
            return below[0] + below[1]
        case Call("-"):
            return below[0] - below[1]
        case Call("*", (left, right)):
            return below[0] * _uniform(right) if below[0] else below[1] * _uniform(left)
        case Cast() | Rename() | Generate() | Encoded():
            return below[0]
        case Slice() if not any(position.side for position in node.operands[1:]):
            return below[0]
        case Concat() | Create() if len(set(below)) == 1:
            return below[0]
    return np.nan


def _uniform(node: Node) -> float:
    if isinstance(node, Constant) and np.ptp(node.tensor.cells) == 0:
        return float(node.tensor.cells.flat[0])
    return node.value if isinstance(node, Number) else np.nan
