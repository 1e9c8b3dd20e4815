"""Telling that the padding of a list does not count in a sum."""

import numpy as np

from tf2rank.evaluator import fold
from tf2rank.hir.nodes import Pending, Provided
from tf2rank.ir import build
from tf2rank.ir.nodes import Call, Cast, Constant, Node, Number, Reduce, Rename
from tf2rank.ir.walk import postorder


def conditions_for_zero(filler: Node) -> list[Provided] | None:
    """If the filler is zero in every cell, as a masked value is: the provisos on which that rests."""
    return _Padding(filler).zeros.get(filler)


def spoils_zero(filler: Node) -> bool:
    """Whether the filler is infinite or NaN for any input, so that zero times it is NaN."""
    return not _Padding(filler).may_be_finite(filler)


class _Padding:
    """What is known of the parts of a filler. One that depends on the inputs is taken to be finite and not zero."""

    def __init__(self, filler: Node) -> None:
        self.zeros: dict[Node, list[Provided]] = {}
        self._constants: dict[Node, Node] = {}
        for node in postorder([filler]):
            provisos = self._provisos(node)
            if provisos is not None:
                self.zeros[node] = provisos
            if isinstance(node, Number | Constant):
                self._constants[node] = node
            elif provisos is not None and not node.type.mapped:
                self._constants[node] = build.filled(0, node.type.indexed, node.type.cell)
            elif node.operands and not isinstance(node, Pending) and set(node.operands) <= self._constants.keys():
                self._constants[node] = node.with_operands([self._constants[operand] for operand in node.operands])

    def _provisos(self, node: Node) -> list[Provided] | None:
        zeros = [self.zeros[operand] for operand in node.operands if operand in self.zeros]
        match node:
            case Number() if not node.value:
                return []
            case Constant() if not node.tensor.cells.any():
                return []
            case Provided() if node.operands[0] in self.zeros:
                return [*self.zeros[node.operands[0]], node]
            case Call("*") | Cast() | Rename() if zeros and all(map(self.may_be_finite, node.operands)):
                return min(zeros, key=len)
            case Call("/", (dividend, divisor)) if dividend in self.zeros and (np.abs(self._cells(divisor)) > 0).all():
                return self.zeros[dividend]
            case Call("+" | "-") | Reduce() if len(zeros) == len(node.operands) and not _counts(node):
                return list(dict.fromkeys(proviso for each in zeros for proviso in each))
        return None

    def may_be_finite(self, node: Node) -> bool:
        return bool(np.isfinite(self._cells(node)).all())

    def _cells(self, node: Node) -> np.ndarray:
        folded = fold(self._constants[node]) if node in self._constants else Number(1)
        assert isinstance(folded, Number | Constant)
        return np.asarray(folded.value if isinstance(folded, Number) else folded.tensor.cells)


def _counts(node: Node) -> bool:
    return isinstance(node, Reduce) and node.aggregator == "count"
