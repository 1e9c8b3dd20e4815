"""How deeply Vespa's Java code recurses on a model, and an order of operands that keeps it shallow.

It walks an expression depth first, from left to right, and into each function when it first meets it. So its stack
holds the nesting of every function on the way. An LSTM's state lies eleven levels down from the next step's gates, but
only four down from the next state: if the walk follows the states first, it has seen all that the gates read.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from tf2rank.ir.forests import Forest
from tf2rank.ir.nodes import Call, Node
from tf2rank.vespa.expression.printer import is_operator

_SHALLOW = 300  # up to here, operands stay in the model's order


class Walk(NamedTuple):
    nesting: int  # in levels of Vespa's syntax tree
    swapped: frozenset[Node] = frozenset()  # sums and products to write right operand first, which changes no bit


def shallow_walk(roots: Sequence[Node], order: Sequence[Node], functions: Collection[Node]) -> Walk:
    levels = _Levels(functions)
    plain = Walk(levels.deepest(roots, ()))
    if plain.nesting <= _SHALLOW:
        return plain
    swapped = _better_swapped(order, levels)
    return min(plain, Walk(levels.deepest(roots, swapped), swapped), key=lambda walk: walk.nesting)


class _Levels(NamedTuple):
    functions: Collection[Node]

    def between(self, user: Node, operand: Node) -> int:
        """A call of a function is a level of its own, and so is a pair of parentheses."""
        if operand in self.functions:
            return _inside(user) + 2
        return _inside(user) + 1 + ((is_operator(user) or isinstance(user, Forest)) and is_operator(operand))

    def deepest(self, roots: Sequence[Node], swapped: Collection[Node]) -> int:
        deepest = 0
        for root in roots:  # each phase and each listed feature is walked anew
            seen, waiting = set(), [(root, 1)]
            while waiting:
                node, depth = waiting.pop()
                if node not in seen:
                    seen.add(node)
                    deepest = max(deepest, depth + _inside(node))
                    last_first = node.operands if node in swapped else reversed(node.operands)
                    waiting += [(part, depth + self.between(node, part)) for part in last_first if part.operands]
        return deepest


def _inside(node: Node) -> int:
    """At most how far below a forest its tests lie. Its trees are one flat sum."""
    if not isinstance(node, Forest):
        return 0
    return is_operator(node) + int(node.trees.depths.max()) + bool(node.trees.splits["is_negated"].any())


def _better_swapped(order: Sequence[Node], levels: _Levels) -> frozenset[Node]:
    """A greedy choice, on the estimate that a later operand is walked only as far as it is longer than the earlier."""
    longest: dict[Node, int] = {}  # path below each node
    walked: dict[Node, int] = {}

    def estimate(node: Node, operands: Sequence[Node]) -> int:
        deepest = covered = 0
        for part in operands:
            if part.operands:
                deepest = max(deepest, levels.between(node, part) + min(walked[part], max(longest[part] - covered, 0)))
                covered = max(covered, longest[part])
        return deepest

    swapped = set()
    for node in order:
        longest[node] = max((levels.between(node, p) + longest[p] for p in node.operands if p.operands), default=0)
        walked[node] = estimate(node, node.operands)
        if _commutes(node) and (other := estimate(node, node.operands[::-1])) < walked[node]:
            walked[node] = other
            swapped.add(node)
    return frozenset(swapped)


def _commutes(node: Node) -> bool:
    """Java has other rules for a number on the left of a tensor than on its right."""
    if not (isinstance(node, Call) and node.function in ("+", "*")):
        return False
    return node.operands[0].type.is_scalar == node.operands[1].type.is_scalar
