"""What can be known about a scalar without evaluating it: its range, and how Java would hold it."""

import math
from typing import NamedTuple

from tf2rank.ir.nodes import COMPARISONS, Call, If, Index, Member, Node, Number, Parameter, Reduce, Slice
from tf2rank.ir.walk import postorder

TRUTH_FUNCTIONS = COMPARISONS | {"&&", "||", "!"}


class Bounds(NamedTuple):
    """Finite limits of a value that is never NaN."""

    low: float
    high: float


def is_truth(node: Node) -> bool:
    """Whether the value is always 0 or 1."""
    if isinstance(node, Number):
        return node.value in (0.0, 1.0)
    return isinstance(node, Member) or (isinstance(node, Call) and node.function in TRUTH_FUNCTIONS | {"isNan"})


def holds_a_float(scalar: Node) -> bool:
    """Whether the scalar is one cell of a tensor that is no wider than float."""
    if not isinstance(scalar, Slice | Reduce):
        return False
    source = scalar.operands[0].type
    return source.cell != "double" and (isinstance(scalar, Slice) or (source.block_size == 1 and not source.mapped))


class Facts:
    """Facts about nodes, worked out when first asked for."""

    def __init__(self) -> None:
        self._bounds: dict[Node, Bounds | None] = {}
        self._classes: dict[Node, int] = {}

    def bounds(self, node: Node) -> Bounds | None:
        for part in _unknown_parts(node, self._bounds):
            self._bounds[part] = _bounds_of(part, [self._bounds.get(operand) for operand in part.operands])
        return self._bounds[node]

    def java_classes(self, node: Node) -> int:
        """Which of DOUBLE, BOOLEAN and TENSOR Java may hold a scalar as."""
        for part in _unknown_parts(node, self._classes):
            self._classes[part] = _classes_of(part, [self._classes.get(operand, TENSOR) for operand in part.operands])
        return self._classes[node]


def _unknown_parts(node: Node, known: dict[Node, int] | dict[Node, Bounds | None]) -> list[Node]:
    return postorder([node], skip=lambda part: part in known or (part is not node and not part.type.is_scalar))


def _bounds_of(node: Node, operands: list[Bounds | None]) -> Bounds | None:
    if isinstance(node, Number):
        return _span(node.value)
    if isinstance(node, Index):
        return Bounds(0, node.size - 1)
    if is_truth(node):
        return Bounds(0, 1)
    known = [bounds for bounds in operands if bounds is not None]
    if isinstance(node, If) and operands[1] and operands[2]:
        return _span(*operands[1], *operands[2])
    if not isinstance(node, Call) or len(known) < len(operands):
        return None
    left, right = known[0], known[-1]
    match node.function:
        case "+":
            return _span(left.low + right.low, left.high + right.high)
        case "-":
            return _span(left.low - right.high, left.high - right.low)
        case "*":
            return _span(*(a * b for a in left for b in right))
        case "/" if right.low > 0:
            return _span(*(a / b for a in left for b in right))
        case "%" if right.low > 0 and left.low >= 0:
            return Bounds(0, min(left.high, right.high))
        case "max" | "min":
            choose = max if node.function == "max" else min
            return Bounds(choose(left.low, right.low), choose(left.high, right.high))
        case "floor" | "ceil":
            return Bounds(math.floor(left.low), math.ceil(left.high))
        case "fabs":
            return Bounds(0, max(-left.low, left.high))
    return None


def _span(*values: float) -> Bounds | None:
    return Bounds(min(values), max(values)) if all(map(math.isfinite, values)) else None


# Java holds a scalar in one of three classes, and what an operator does depends on those of its operands.
DOUBLE, BOOLEAN, TENSOR = 1, 2, 4


def _classes_of(node: Node, operands: list[int]) -> int:
    if isinstance(node, Number | Index | Parameter):
        return DOUBLE
    if isinstance(node, If):
        classes = operands[1] | operands[2]
    elif isinstance(node, Member):
        classes = DOUBLE
    elif not isinstance(node, Call):
        classes = TENSOR if node.operands else DOUBLE | TENSOR
    elif operands[0] == TENSOR and node.function not in ("&&", "||"):
        classes = TENSOR
    else:
        classes = BOOLEAN if node.function in TRUTH_FUNCTIONS else DOUBLE
        classes |= TENSOR if any(operand & TENSOR for operand in operands) else 0
    # It may become a function, and a function's value that is handed to Java arrives as a tensor.
    return classes if node.free else classes | TENSOR
