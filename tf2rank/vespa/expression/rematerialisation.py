"""Shortens a chain of functions that is too long for Vespa, by writing cheap ones out where they are called.

An LSTM's cell state is read twice, so it is a function, and each step takes two: the gates, then the state. If the next
gates compute the state again for themselves, the two lie side by side, and a step takes one.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tf2rank.ir.nodes import Node, Reduce
from tf2rank.ir.walk import rebuilt
from tf2rank.vespa.expression.forests import operation_count

MAX_REPEATED_OPERATIONS = 48  # in one function


@dataclass
class _Text:
    """A node as it is written, down to the functions that it calls."""

    calls: Counter[Node]
    operations: int = 0
    is_cheap: bool = True

    def include(self, other: "_Text", times: int = 1) -> None:
        self.calls.update({function: count * times for function, count in other.calls.items()})
        self.operations += other.operations * times
        self.is_cheap &= other.is_cheap


def shortened(roots: Sequence[Node], order: Sequence[Node], functions: Collection[Node]) -> list[Node]:
    done: dict[Node, Node] = {}
    texts: dict[Node, _Text] = {}
    depths: dict[Node, int] = {}  # of the new functions
    for old in order:
        node = rebuilt(old, [done[operand] for operand in old.operands])
        text = _Text(Counter(), operation_count(node), not isinstance(node, Reduce))
        for operand in node.operands:
            if operand.operands:
                text.include(_Text(Counter([operand])) if operand in depths else texts[operand])
        if old in functions:
            if repeated := _repeat_deepest(text, texts, depths):
                node = _written_out(node, repeated, depths)
            depths[node] = 1 + max(map(depths.__getitem__, text.calls), default=0)
        done[old], texts[node] = node, text
    return [done[root] for root in roots]


def _repeat_deepest(text: _Text, texts: dict[Node, _Text], depths: dict[Node, int]) -> set[Node]:
    """Take the deepest functions that it calls into the text, for as long as they are all cheap."""
    repeated: set[Node] = set()
    allowance = MAX_REPEATED_OPERATIONS
    while text.calls:
        greatest = max(map(depths.__getitem__, text.calls))
        deepest = [function for function in text.calls if depths[function] == greatest]
        allowance -= sum(texts[function].operations * text.calls[function] for function in deepest)
        if allowance < 0 or not all(texts[function].is_cheap for function in deepest):
            break
        for function in deepest:
            text.include(texts[function], text.calls.pop(function))
        repeated.update(deepest)
    return repeated


def _written_out(root: Node, repeated: set[Node], functions: Collection[Node]) -> Node:
    """A copy that shares nothing but leaves and the functions that are not repeated."""
    built: list[Node] = []
    waiting = [(root, False)]
    while waiting:
        node, has_operands = waiting.pop()
        if has_operands:
            operands = [built.pop() for _ in node.operands]
            built.append(node.with_operands(operands))
            built[-1].origin = node.origin
        elif not node.operands or (node in functions and node not in repeated):
            built.append(node)
        else:
            waiting += [(node, True), *((operand, False) for operand in node.operands)]
    return built[0]
