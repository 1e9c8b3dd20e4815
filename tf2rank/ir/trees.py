"""From nested ifs and their sums to `Forest` nodes, and back. Nothing else recognises a decision tree."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from tf2rank.ir.forests import Forest, forest_of
from tf2rank.ir.nodes import Call, If, Node, Number, Side, originating_in
from tf2rank.ir.walk import postorder, replaced

# A subtree that several ifs have in common is copied into each tree, up to this many leaves.
_MOST_REPEATED_LEAVES = 256


def with_trees(
    roots: Sequence[Node], accepts: Callable[[Node], object] = lambda condition: True, deepest: float = math.inf
) -> list[Node]:
    """Put a forest of one tree in the place of each nest of ifs whose leaves are all numbers."""
    order = postorder(roots)
    forks = [node for node in order if isinstance(node, If) and node.type.is_scalar and not node.free]
    if not forks:
        return list(roots)
    as_branch = Counter(branch for fork in forks for branch in fork.operands[1:] if branch.operands)
    uses = _uses(roots, order, as_branch)
    trees: set[Node] = set()
    subtrees: dict[Node, tuple[int, int]] = {}  # those that may be part of a larger tree: their leaves and depth
    for fork in forks:
        condition, *branches = fork.operands
        then, otherwise = ((1, 0) if isinstance(branch, Number) else subtrees.get(branch) for branch in branches)
        if then and otherwise and condition.side != Side.CONSTANT and accepts(condition):
            trees.add(fork)
            leaves, depth = then[0] + otherwise[0], 1 + max(then[1], otherwise[1])
            may_repeat = uses[fork] == as_branch[fork] and leaves <= _MOST_REPEATED_LEAVES
            if depth < deepest and (uses[fork] == 1 or may_repeat):
                subtrees[fork] = leaves, depth

    def as_forest(node: Node) -> Node | None:
        if node not in trees:
            return None
        with originating_in(node.origin):
            return forest_of([node])

    return replaced(roots, as_forest) if trees else list(roots)


def gathered(roots: Sequence[Node]) -> list[Node]:
    """Make one forest of those in a sum. Whatever else is added among them, such as a bias, moves behind it."""
    order = postorder(roots)
    forests = {node for node in order if isinstance(node, Forest)}
    if len(forests) < 2:
        return list(roots)
    sums = {node: None for node in order if _is_sum(node)}
    uses = _uses(roots, order, {*forests, *sums})
    inner = {term for total in sums for term in total.operands if term in sums and uses[term] == 1}

    # A sum of nothing but trees stays where it is among other terms, unless they have more trees.
    pure: set[Node] = {forest for forest in forests if uses[forest] == 1}
    for total in sums:
        if total in inner and pure.issuperset(total.operands):
            pure.add(total)
    mixed = inner - pure

    def regrouped(total: Node) -> Node | None:
        if total not in sums or total in mixed:
            return None
        terms = _terms(total, mixed)
        counts = Counter(terms)
        trees = {term for term in terms if term in pure or (term in forests and uses[term] == counts[term])}
        if len(trees) < 2:
            return None
        parts = [_terms(term, pure) if term in sums else [term] for term in terms if term in trees]
        with originating_in(total.origin):
            forest: Node = forest_of([tree for part in parts for tree in part])
            return sum((term for term in terms if term not in trees), forest)

    return replaced(roots, regrouped)


def written_out(roots: Sequence[Node], stays: Callable[[Forest], bool] = lambda forest: False) -> list[Node]:
    """With nested ifs and their sum in the place of each forest."""

    def as_ifs(node: Node) -> Node | None:
        if not isinstance(node, Forest) or stays(node):
            return None
        first, *others = node.nested_ifs()
        with originating_in(node.origin):
            return sum(others, first)

    return replaced(roots, as_ifs)


def _uses(roots: Sequence[Node], order: Sequence[Node], of: Collection[Node]) -> Counter[Node]:
    return Counter([*roots, *(operand for node in order for operand in node.operands if operand in of)])


def _is_sum(node: Node) -> bool:
    return isinstance(node, Call) and node.function == "+" and not node.type.dimensions


def _terms(total: Node, opened: Collection[Node]) -> list[Node]:
    """From left to right, down through the `opened` sums."""
    terms, waiting = [], list(reversed(total.operands))
    while waiting:
        term = waiting.pop()
        if term in opened and _is_sum(term):
            waiting.extend(reversed(term.operands))
        else:
            terms.append(term)
    return terms
