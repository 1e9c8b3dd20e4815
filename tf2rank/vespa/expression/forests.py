"""Brings forests into the one shape that Vespa has special evaluators for."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from tf2rank.ir.forests import COMPARING, IN_SET, Forest, forest_of
from tf2rank.ir.nodes import Call, If, Input, Member, Node, Number, Side, originating_in
from tf2rank.ir.trees import gathered, with_trees, written_out
from tf2rank.ir.walk import postorder, replaced, substitute
from tf2rank.vespa.expression.facts import holds_a_float, is_truth
from tf2rank.vespa.expression.portable import portable
from tf2rank.vespa.expression.set_tests import as_set_tests

_DEEPEST_TREE = 99  # a deeper one is cut into functions, since parsers recurse on parentheses
_FEWEST_SET_TESTS = 32
_MOST_COMPILED_SPLITS = 25_000  # Vespa interprets a larger forest, unless it fails to recognise it


def is_tree_test(condition: Node) -> bool:
    """Whether Vespa takes it for a tree's: f < c, !(f >= c) or f in [...]."""
    if not isinstance(condition, Call):
        return isinstance(condition, Member)
    test, function = (condition.operands[0], ">=") if condition.function == "!" else (condition, "<")
    return isinstance(test, Call) and test.function == function and isinstance(test.operands[1], Number)


def is_sum_of_trees(node: Node) -> bool:
    return isinstance(node, Forest) and len(node.trees.roots) > 1


def operation_count(node: Node) -> int:
    """In the node's own text. A split is an `if` and a test."""
    return 2 * len(node.trees.splits) if isinstance(node, Forest) else 1


def printable(roots: Sequence[Node]) -> list[Node]:
    """Portable, and with a `Forest` for just what Vespa will take for one."""
    return gathered(with_trees(portable(written_out(roots, _is_printable)), is_tree_test, _DEEPEST_TREE))


def _is_printable(forest: Forest) -> bool:
    trees, tests = forest.trees, forest.trees.splits["test"]
    is_below = tests == np.where(trees.splits["is_negated"], COMPARING.index(">="), COMPARING.index("<"))
    return (
        bool((is_below | ((tests == IN_SET) & ~trees.splits["is_negated"])).all())
        and all(values and all(map(math.isfinite, values)) for values in trees.sets)
        and all(feature.side != Side.CONSTANT for feature in forest.operands)
        and trees.depths.max() <= _DEEPEST_TREE
    )


def with_set_tests(roots: Sequence[Node]) -> list[Node]:
    """Test categories by bit masks, in forests that Vespa would compile to machine code in any case."""
    forests = [node for node in postorder(roots) if isinstance(node, Forest)]
    tests = [forest.trees.splits["test"] for forest in forests]
    if sum((own == IN_SET).sum() for own in tests) < _FEWEST_SET_TESTS or sum(map(len, tests)) > _MOST_COMPILED_SPLITS:
        return list(roots)
    nests = {forest: forest.nested_ifs() for forest in forests if forest.trees.sets}
    forks = postorder((tree for trees in nests.values() for tree in trees), operands_of=lambda node: node.operands[1:])
    masked = as_set_tests([test for fork in forks if fork.operands and isinstance(test := fork.operands[0], Member)])

    def with_masks(node: Node) -> Node | None:
        if not isinstance(node, Forest) or node not in nests:
            return None
        with originating_in(node.origin):
            return forest_of(substitute(nests[node], {feature: feature for feature in node.operands} | masked))

    return replaced(roots, with_masks)


def is_exact_in_float(order: Sequence[Node], float_fields: Collection[str]) -> bool:
    """Whether there are forests, and Vespa's fast-forest evaluator, which compares float32s, takes the same paths."""
    numbers: list[float] = []
    tested: list[Node] = []
    for forest in (node for node in order if isinstance(node, Forest) and is_sum_of_trees(node)):
        comparisons = forest.trees.splits[forest.trees.splits["test"] < IN_SET]
        numbers += comparisons["threshold"].tolist()
        tested += [forest.operands[number] for number in np.unique(comparisons["feature"])]
    for node in postorder(tested, operands_of=lambda node: node.operands[1:] if isinstance(node, If) else ()):
        if isinstance(node, Number):
            numbers.append(node.value)
        elif isinstance(node, Forest) and not is_sum_of_trees(node):
            numbers += node.trees.leaves.tolist()
        elif not (node.name in float_fields if isinstance(node, Input) else _is_float(node)):
            return False
    with np.errstate(over="ignore"):
        return bool(numbers) and np.array_equal(np.array(numbers, np.float32), numbers, equal_nan=True)


def _is_float(node: Node) -> bool:
    return isinstance(node, If) or is_truth(node) or holds_a_float(node)  # an `if` is judged by its branches
