"""Finds decision trees, and gathers their sums into the one shape that Vespa has special evaluators for."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from tf2rank.ir.nodes import Call, If, Input, Member, Node, Number, originating_in
from tf2rank.ir.trees import TreeFinder, branches_of, is_sum, terms_of
from tf2rank.ir.walk import postorder, rebuilt, substitute
from tf2rank.vespa.expression.facts import holds_a_float, is_truth
from tf2rank.vespa.expression.set_tests import SetTest, as_set_tests

_FEWEST_SET_TESTS = 32
_MOST_COMPILED_SPLITS = 25_000  # Vespa interprets a larger forest, unless it fails to recognise it


@dataclass(frozen=True)
class Forests:
    leaves: dict[Node, int]  # each tree and subtree, with its number of leaves
    sums: set[Node]  # each sum of nothing but trees
    order: list[Node]  # every node of the graph, after its operands


def comparison_of(condition: Node) -> Node | None:
    """The test in a condition that Vespa takes for a tree's: f < c, !(f >= c) or f in [...]."""
    if isinstance(condition, Member | SetTest):
        return condition
    if not isinstance(condition, Call):
        return None
    test, function = (condition.operands[0], ">=") if condition.function == "!" else (condition, "<")
    fits = isinstance(test, Call) and test.function == function and isinstance(test.operands[1], Number)
    return test if fits else None


def find_forests(roots: Sequence[Node]) -> Forests:
    found = Forests({}, set(), postorder(roots))
    leaves = found.leaves
    trees = TreeFinder(lambda fork: fork.type.is_scalar and not fork.free and bool(comparison_of(fork.operands[0])))
    for node in reversed(found.order):  # a whole tree is counted in one walk
        if isinstance(node, If) and (count := trees.leaves(node)):
            leaves[node] = count
    for node in found.order:
        if is_sum(node) and all(operand in leaves or operand in found.sums for operand in node.operands):
            found.sums.add(node)
    return found


def gather_forests(roots: Sequence[Node]) -> tuple[list[Node], Forests]:
    """Move whatever else is added among trees, such as a bias, out of their sum."""
    forests = find_forests(roots)
    mixed = [node for node in forests.order if is_sum(node) and node not in forests.sums] if forests.leaves else []
    if not mixed:
        return list(roots), forests
    uses = dict.fromkeys(mixed, 0)
    for operand in [*roots, *roots, *(operand for node in forests.order for operand in node.operands)]:
        if operand in uses:
            uses[operand] += 1
    inner = {operand for node in mixed for operand in node.operands if uses.get(operand) == 1}
    done: dict[Node, Node] = {}
    for node in forests.order:
        if node in uses and node not in inner:
            terms = terms_of(node, inner.__contains__)
            is_tree = [term in forests.leaves or term in forests.sums for term in terms]
            if sum(is_tree) > 1:
                trees = [done.get(term, term) for term, tree in zip(terms, is_tree, strict=True) if tree]
                others = [done.get(term, term) for term, tree in zip(terms, is_tree, strict=True) if not tree]
                with originating_in(node.origin):
                    done[node] = sum(others, sum(trees[1:], trees[0]))
                continue
        if done and any(operand in done for operand in node.operands):
            done[node] = rebuilt(node, [done.get(operand, operand) for operand in node.operands])
    gathered = [done.get(root, root) for root in roots]
    return gathered, find_forests(gathered) if done else forests


def with_set_tests(roots: Sequence[Node], forests: Forests) -> tuple[list[Node], Forests]:
    """Test categories by bit masks, in forests that Vespa would compile to machine code in any case."""
    tests = [test for tree in forests.leaves if isinstance(test := tree.operands[0], Member)]
    if len(tests) < _FEWEST_SET_TESTS or len(forests.leaves) > _MOST_COMPILED_SPLITS:
        return list(roots), forests
    replaced = substitute(roots, as_set_tests(tests))
    return replaced, find_forests(replaced)


def is_exact_in_float(forests: Forests, float_fields: Collection[str]) -> bool:
    """Whether there are forests, and Vespa's fast-forest evaluator, which compares float32s, takes the same paths."""
    numbers = []
    tested: list[Node] = []
    for node in postorder(forests.sums, operands_of=lambda node: node.operands[-2:]):
        test = comparison_of(node.operands[0]) if isinstance(node, If) else None
        if isinstance(test, Call):
            tested += test.operands
    for node in postorder(tested, operands_of=branches_of):
        if isinstance(node, Number):
            numbers.append(node.value)
        elif not (node.name in float_fields if isinstance(node, Input) else _is_float(node)):
            return False
    with np.errstate(over="ignore"):
        return bool(numbers) and np.array_equal(np.array(numbers, np.float32), numbers, equal_nan=True)


def _is_float(node: Node) -> bool:
    return isinstance(node, If) or is_truth(node) or holds_a_float(node)  # an `if` is judged by its branches
