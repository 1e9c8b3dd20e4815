"""Decision trees: how to find them among nested ifs, and a sum of them as one node with flat tables."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tf2rank.ir.graphs import postorder
from tf2rank.ir.nodes import Call, Constant, If, Node, Number
from tf2rank.ir.tensor import Array
from tf2rank.ir.types import SCALAR


class TreeFinder:
    """A tree is a nest of ifs with constant leaves. `accepts` narrows down which ifs may be in one."""

    def __init__(self, accepts: Callable[[If], bool]) -> None:
        self._accepts = accepts
        self._leaves: dict[Node, int] = {}

    def leaves(self, root: Node) -> int:
        """How many the tree has when it is written out, or 0 if the node is no tree. A constant has 1."""
        counts = self._leaves
        if root not in counts:
            for node in postorder([root], counts.__contains__, branches_of):
                if isinstance(node, If):
                    left, right = counts[node.operands[1]], counts[node.operands[2]]
                    counts[node] = left + right if left and right and self._accepts(node) else 0
                else:
                    counts[node] = int(isinstance(node, Number | Constant))
        return counts[root]


def branches_of(node: Node) -> Sequence[Node]:
    return node.operands[1:] if isinstance(node, If) else ()


def is_sum(node: Node) -> bool:
    """Of two numbers, as a forest adds its trees."""
    return isinstance(node, Call) and node.function == "+" and not node.type.dimensions


def terms_of(total: Node, opens: Callable[[Node], bool]) -> list[Node]:
    """From left to right, down through the sums that `opens` accepts."""
    terms, waiting = [], list(reversed(total.operands))
    while waiting:
        term = waiting.pop()
        if is_sum(term) and opens(term):
            waiting.extend(reversed(term.operands))
        else:
            terms.append(term)
    return terms


class Split(NamedTuple):
    """`yes` and `no` are the numbers of earlier splits, or for leaf i the number ~i."""

    feature: int
    test: int  # its place in TESTS
    threshold: float
    yes: int
    no: int
    depth: int  # the most splits on a way down from here, this one included


TESTS = ("<", "<=", ">", ">=", "==")


class Trees(Node):
    """A forest as the compiled runtime reads it from text.

    Its operands are the numbers that the trees test. `splits` has the entries of one `Split` after another.
    """

    __slots__ = ("leaves", "roots", "splits")

    def __init__(self, features: Sequence[Node], splits: Array, leaves: Array, roots: Array) -> None:
        super().__init__(SCALAR, tuple(features))
        self.splits, self.leaves, self.roots = splits, leaves, roots

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return Trees(operands, self.splits, self.leaves, self.roots)
