"""What can be proved about a node's values by looking at a few nodes beneath it."""

from collections.abc import Callable, Sequence

import numpy as np

from tf2rank.ir import build
from tf2rank.ir.forests import Forest
from tf2rank.ir.nodes import (
    COMPARISONS,
    Call,
    Cast,
    Constant,
    Create,
    If,
    Index,
    Input,
    Member,
    Node,
    Number,
    Reduce,
    Rename,
    Slice,
)

_TRUTH_VALUES = COMPARISONS | {"!", "&&", "||", "isNan", "bit"}
_ONE_OF_THE_OPERANDS = {"neg", "fabs", "relu", "max", "min"}  # up to its sign, or zero
_MAX_LOOKED_AT = 64


class FieldInput(Input):
    """While the rules run: an input, with the dtype that its values have in TensorFlow."""

    __slots__ = ("dtype",)

    def __init__(self, original: Input, dtype: str) -> None:
        super().__init__(original.name, original.type, original.side)
        self.origin = original.origin
        self.dtype = dtype


def holds_truth_values(node: Node) -> bool:
    """Whether each cell is 0 or 1."""
    return _proved(node, _truth_values_if)


def holds_floats(node: Node) -> bool:
    """Whether rounding the node to float changes nothing."""
    return _proved(node, _floats_if)


def holds_integers(node: Node) -> bool:
    return _proved(node, _integers_if)


def as_cell_of(container: Node, scalar: Node) -> Node:
    """What the scalar reads as, once it is stored in a cell of the float or double container."""
    return scalar if container.type.cell == "double" or holds_floats(scalar) else build.rounded_to_float(scalar)


def _proved(node: Node, premises: Callable[[Node], Sequence[Node] | None]) -> bool:
    """`premises` gives the nodes that must have the property for a node to have it, or None if it may lack it."""
    waiting = [node]
    for _ in range(_MAX_LOOKED_AT):
        more = premises(waiting.pop())
        if more is None:
            return False
        waiting.extend(more)
        if not waiting:
            return True
    return False


def _truth_values_if(node: Node) -> Sequence[Node] | None:
    match node:
        case Member():
            return ()
        case Call(function, _) if function in _TRUTH_VALUES:
            return ()
        case Call("*", operands) | Cast(operands) | Rename(operands, _):
            return operands
    return None


def _floats_if(node: Node) -> Sequence[Node] | None:
    if node.type.cell != "double" or holds_truth_values(node):
        return ()
    match node:
        case Number(value):
            with np.errstate(over="ignore"):
                return () if float(np.float32(value)) == value or value != value else None
        case Call("floor" | "ceil", operands):
            return operands
        case Reduce((operand,), _, _) if operand.type.block_size == 1 and not operand.type.mapped:
            return (operand,)
        case Forest() if len(node.trees.roots) == 1:
            with np.errstate(over="ignore"):
                return () if np.array_equal(np.float32(node.trees.leaves), node.trees.leaves, equal_nan=True) else None
    return _chosen_from(node)


def _integers_if(node: Node) -> Sequence[Node] | None:
    match node:
        case Number(value):
            return () if value.is_integer() else None
        case Constant(tensor):
            return () if (tensor.cells == np.floor(tensor.cells)).all() else None
        case FieldInput() if not node.type.mapped:
            return None if node.dtype.startswith("float") else ()
        case Index() | Call("floor" | "ceil", _):
            return ()
        case Call("+" | "-" | "*" | "%", operands) | Reduce(operands, "sum", _) | Create(operands):
            return operands
        case Forest():
            return () if all(map(float.is_integer, node.trees.leaves.tolist())) else None
    return _chosen_from(node)


def _chosen_from(node: Node) -> Sequence[Node] | None:
    """The operands among whose values the node chooses. Truth values need none."""
    match node:
        case Member():
            return ()
        case Call(function, _) if function in _TRUTH_VALUES:
            return ()
        case Call(function, operands) if function in _ONE_OF_THE_OPERANDS:
            return operands
        case If(operands):
            return operands[1:]
        case Slice() | Cast() | Rename() | Reduce(_, "max" | "min", _):
            return node.operands[:1]
    return None
