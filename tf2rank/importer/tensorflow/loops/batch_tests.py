"""Conditions on the batch's longest or shortest sequence, and proofs that their outcome changes no row.

`time < max(lengths)` depends on all rows. But where it is false, `time >= length` holds in each row, and a masked step
then hands its state on untouched. So the step may as well always run.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tf2rank.evaluator import evaluate_tensor
from tf2rank.hir.builders.layout import as_computed
from tf2rank.hir.nodes import Encoded
from tf2rank.hir.values import Bounded, Computed, Known, Operand, Value
from tf2rank.importer.tensorflow import tensor_lists as lists
from tf2rank.importer.tensorflow.list_values import TensorList
from tf2rank.ir import build
from tf2rank.ir.nodes import Call, Cast, Constant, Generate, Index, Node, Number, Rename, Slice
from tf2rank.ir.walk import postorder, rebuilt


class Span(NamedTuple):
    """The fact that a row's own whole number lies from `low` to `high`."""

    number: Node
    low: float
    high: float

    def holds(self) -> Node:
        return self.number <= self.high if self.low == -math.inf else self.number >= self.low

    def or_else(self, other: Span) -> Span | None:
        if bare(self.number) is not bare(other.number):
            return None
        return Span(self.number, min(self.low, other.low), max(self.high, other.high))


@dataclass(frozen=True, eq=False)
class Extreme(Bounded):
    """The greatest or least of the rows' whole numbers, plus `shift`, and then clipped to the range."""

    number: Node = field(kw_only=True)
    is_greatest: bool = field(kw_only=True)
    shift: int = 0


@dataclass(frozen=True, eq=False)
class BatchTest(Bounded):
    """A condition on all rows, of which one outcome says something about each."""

    outcome: bool = field(kw_only=True)
    implies: Span = field(kw_only=True)

    @cached_property
    def alone(self) -> Node:
        """Its truth for a batch of just this row."""
        holds = self.implies.holds()
        return holds if self.outcome else 1 - holds


def bare(node: Node) -> Node:
    """The node behind wrappers that change no value."""
    while (isinstance(node, Encoded) and node.operands) or (isinstance(node, Cast) and node.type.cell == "double"):
        node = node.operands[0]
    return node


def are_equal(left: Value, right: Value, span: Span) -> bool:
    """Whether two values are sure to be equal in the rows of the span."""
    if left is right:
        return True
    if isinstance(left, TensorList) and isinstance(right, TensorList) and len(left.items) == len(right.items):
        verdicts = []

        def note(first: Operand, second: Operand) -> Operand:
            verdicts.append(are_equal(first, second, span))
            return first

        lists.combined(left, right, note)
        return all(verdicts)
    if not isinstance(left, Known | Computed) or not isinstance(right, Known | Computed) or left.shape != right.shape:
        return False
    others = _spellings(right, span)
    return any(_is_same(one, other) for one in _spellings(left, span) for other in others)


def _spellings(value: Operand, span: Span) -> list[Operand]:
    """The value, and what it comes down to as its selects are decided."""
    found = [value]
    while isinstance(value, Computed) and (choice := value.choice) and choice.result == (value.node, value.axes):
        truth = _decided(as_computed(choice.condition).node, span)
        if truth is None:
            break
        value = choice.then if truth else choice.otherwise
        found.append(value)
    return found


def _is_same(left: Operand, right: Operand) -> bool:
    if (
        isinstance(left, Computed)
        and isinstance(right, Computed)
        and (left.node, left.axes) == (right.node, right.axes)
    ):
        return True
    if any(isinstance(value, Known) and value.has_sizes for value in (left, right)):
        return left is right
    first, second = (as_computed(value, compact=True).node for value in (left, right))
    return left is right or (isinstance(first, Number) and isinstance(second, Number) and first.value == second.value)


def _decided(condition: Node, span: Span) -> bool | None:
    """The truth that all cells of a condition have in the span. NaN stands for a cell that may be either."""
    known: dict[Node, Node] = {}
    for node in postorder([condition], skip=lambda other: not _may_be_decided(other)):
        if (cells := _comparison(node, span)) is not None:
            known[node] = cells
        elif isinstance(node, Number | Constant | Index):
            known[node] = node
        elif node.operands and all(operand in known for operand in node.operands) and _carries_nan(node):
            operands = [known[operand] for operand in node.operands]
            known[node] = operands[0] if isinstance(node, Encoded) else rebuilt(node, operands)
    if condition not in known:
        return None
    truths = evaluate_tensor(known[condition]).cells
    return bool(truths.flat[0]) if (truths == truths.flat[0]).all() else None


_ORDERINGS = frozenset({"<", "<=", ">", ">="})


def _may_be_decided(node: Node) -> bool:
    return isinstance(node, Number | Constant | Index | Encoded | Call | Cast | Rename | Slice | Generate)


def _carries_nan(node: Node) -> bool:
    if isinstance(node, Slice):
        return all(not position.side for position in node.operands[1:])
    return not isinstance(node, Call) or not node.side or node.function in ("+", "-", "*")


def _comparison(node: Node, span: Span) -> Node | None:
    """An ordering against constants is the same all through the span if it is the same at both ends."""
    if not isinstance(node, Call) or node.function not in _ORDERINGS:
        return None
    is_number = [bare(operand) is bare(span.number) for operand in node.operands]
    if sorted(is_number) != [False, True] or not isinstance(node.operands[is_number[0]], Number | Constant):
        return None
    ends = [
        evaluate_tensor(
            rebuilt(node, [Number(end) if it else o for it, o in zip(is_number, node.operands, strict=True)])
        )
        for end in (span.low, span.high)
    ]
    cells = np.where(ends[0].cells == ends[1].cells, ends[0].cells, np.nan)
    return build.constant(cells, node.type.names, node.type.cell)
