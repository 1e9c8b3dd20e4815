"""A sum of decision trees as one node with flat tables. Only the compiled runtime reads it."""

from collections.abc import Sequence
from typing import NamedTuple

from tf2rank.ir.nodes import Node
from tf2rank.ir.tensor import Array
from tf2rank.ir.types import SCALAR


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
    """Its operands are the numbers that the trees test. `splits` has the entries of one `Split` after another."""

    __slots__ = ("leaves", "roots", "splits")

    def __init__(self, features: Sequence[Node], splits: Array, leaves: Array, roots: Array) -> None:
        super().__init__(SCALAR, tuple(features))
        self.splits, self.leaves, self.roots = splits, leaves, roots

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return Trees(operands, self.splits, self.leaves, self.roots)
