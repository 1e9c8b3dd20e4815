"""What can be known about a scalar without evaluating it: its range, and how Java would hold it."""

from tf2rank.ir.forests import Forest
from tf2rank.ir.intervals import TRUTH_FUNCTIONS, Intervals
from tf2rank.ir.nodes import Call, If, Index, Member, Node, Number, Parameter, Reduce, Slice
from tf2rank.ir.walk import postorder


def is_truth(node: Node) -> bool:
    """Whether the value is always 0 or 1."""
    if isinstance(node, Number):
        return node.value in (0.0, 1.0)
    return isinstance(node, Member) or (isinstance(node, Call) and node.function in TRUTH_FUNCTIONS)


def holds_a_float(scalar: Node) -> bool:
    """Whether the scalar is one cell of a tensor that is no wider than float."""
    if not isinstance(scalar, Slice | Reduce):
        return False
    source = scalar.operands[0].type
    return source.cell != "double" and (isinstance(scalar, Slice) or (source.block_size == 1 and not source.mapped))


class Facts:
    """Facts about nodes, worked out when first asked for."""

    def __init__(self) -> None:
        self.interval = Intervals().of
        self._classes: dict[Node, int] = {}

    def java_classes(self, node: Node) -> int:
        """Which of DOUBLE, BOOLEAN and TENSOR Java may hold a scalar as."""
        known = self._classes
        for part in postorder([node], skip=lambda part: part in known or not (part is node or part.type.is_scalar)):
            known[part] = _classes_of(part, [known.get(operand, TENSOR) for operand in part.operands])
        return known[node]


# Java holds a scalar in one of three classes, and what an operator does depends on those of its operands.
DOUBLE, BOOLEAN, TENSOR = 1, 2, 4


def _classes_of(node: Node, operands: list[int]) -> int:
    if isinstance(node, Number | Index | Parameter):
        return DOUBLE
    if isinstance(node, If):
        classes = operands[1] | operands[2]
    elif isinstance(node, Member | Forest):
        classes = DOUBLE
    elif not isinstance(node, Call):
        classes = TENSOR if node.operands else DOUBLE | TENSOR
    elif operands[0] == TENSOR and node.function not in ("&&", "||"):
        classes = TENSOR
    else:
        classes = BOOLEAN if node.function in TRUTH_FUNCTIONS - {"isNan"} else DOUBLE
        classes |= TENSOR if any(operand & TENSOR for operand in operands) else 0
    # It may become a function, and a function's value that is handed to Java arrives as a tensor.
    return classes if node.free else classes | TENSOR
