"""Trees as nested ifs with constant leaves, and their sums."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from tf2rank.importer.tensorflow.forests.conditions import Conditions, Test
from tf2rank.ir.forests import forest_of
from tf2rank.ir.nodes import If, Node, Number
from tf2rank.protos import Message


class Fork(NamedTuple):
    test: Test
    true_share: float  # of the training examples that came here


class Tree:
    """A tree whose tests are built. A classifier's trees are written out once for each class."""

    def __init__(self, nodes: Sequence[Message], conditions: Conditions) -> None:
        self._nodes = [_fork(node.condition, conditions) if node.HasField("condition") else node for node in nodes]

    def with_leaves(self, value_of: Callable[[Message], float]) -> Node:
        """`value_of` sees the leaves in their order."""
        built: list[Node] = []
        for item in reversed([node if isinstance(node, Fork) else Number(value_of(node)) for node in self._nodes]):
            built.append(_choice(item, built.pop(), built.pop()) if isinstance(item, Fork) else item)
        return built[0]


def _fork(condition: Message, conditions: Conditions) -> Fork:
    examples, true = condition.num_training_examples_with_weight, condition.num_pos_training_examples_with_weight
    if not examples:
        examples = condition.num_training_examples_without_weight
        true = condition.num_pos_training_examples_without_weight
    share = true / examples if examples else 0.5
    return Fork(conditions.test(condition), share if 0 <= share <= 1 else 0.5)


def _choice(fork: Fork, if_false: Node, if_true: Node) -> Node:
    if isinstance(if_false, Number) and isinstance(if_true, Number) and if_false.value == if_true.value:
        return if_false
    test, is_negated = fork.test
    if is_negated:
        first, second, share = if_false, if_true, 1 - fork.true_share
    else:
        first, second, share = if_true, if_false, fork.true_share
    if isinstance(test, Number):
        return first if test.value else second
    return If(test, first, second, round(share, 4))


def total(trees: Iterable[Node], bias: float = 0.0) -> Node:
    """Constants come last, as Vespa takes only a sum of nothing but trees for a forest."""
    nests = []
    for tree in trees:
        if isinstance(tree, Number):
            bias += tree.value
        else:
            nests.append(tree)
    if not nests:
        return Number(bias)
    return forest_of(nests) + bias if bias else forest_of(nests)
