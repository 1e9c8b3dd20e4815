"""Sets decision trees aside while the rules run.

A forest has very many nodes and nothing to gain from the rules. Merging its equal branches would even cost it
Vespa's forest evaluators.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from tf2rank.ir.nodes import COMPARISONS, Call, If, Member, Node, Number, Side, originating_in
from tf2rank.ir.trees import TreeFinder
from tf2rank.ir.walk import postorder, rebuilt

_TESTS = COMPARISONS | {"!", "&&", "||", "isNan"}


class Tree(Node):
    """Stands for the nested ifs of `root`. Its operands take the places of `features`, the values that they test."""

    __slots__ = ("features", "root")

    def __init__(self, root: Node, features: Sequence[Node], operands: Sequence[Node]) -> None:
        super().__init__(root.type, tuple(operands))
        self.root = root
        self.features = features

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return Tree(self.root, self.features, operands)

    def attributes(self) -> Hashable:
        return self.root

    def forks(self) -> list[Node]:
        """The ifs, each before those in its branches."""
        forks = [self.root]
        for fork in forks:
            forks.extend(branch for branch in fork.operands[1:] if isinstance(branch, If))
        return forks

    def leaves(self) -> list[Node]:
        return [branch for fork in self.forks() for branch in fork.operands[1:] if not isinstance(branch, If)]

    def is_trained(self) -> bool:
        """Whether it comes from a forest. A tree that only finds a bucket says nothing about its branches' odds."""
        return isinstance(self.root, If) and self.root.probability is not None

    def depth(self) -> int:
        depths = {self.root: 1}
        for fork in self.forks():
            depths.update({branch: depths[fork] + 1 for branch in fork.operands[1:] if isinstance(branch, If)})
        return max(depths.values())


def seal_trees(roots: Sequence[Node]) -> list[Node]:
    """Put a `Tree` in the place of each nest of ifs whose leaves are all constants."""
    finder = TreeFinder(lambda fork: not fork.free and fork.operands[0].side != Side.CONSTANT)
    trees: dict[Node, Tree] = {}
    others: set[Node] = set()

    def operands_of(node: Node) -> Sequence[Node]:
        if isinstance(node, If) and node not in others and finder.leaves(node) and (tree := _as_tree(node, others)):
            trees[node] = tree
        return trees.get(node, node).operands

    done: dict[Node, Node] = {}
    for node in postorder(roots, operands_of=operands_of):
        current = trees.get(node, node)
        done[node] = rebuilt(current, [done[operand] for operand in current.operands])
    return [done[root] for root in roots]


def unseal_trees(roots: Sequence[Node]) -> list[Node]:
    done: dict[Node, Node] = {}
    for node in postorder(roots):
        operands = [done[operand] for operand in node.operands]
        if not isinstance(node, Tree):
            done[node] = rebuilt(node, operands)
        elif all(old is new for old, new in zip(node.features, operands, strict=True)):
            done[node] = node.root
        else:
            done[node] = _on_features(node, operands)
    return [done[root] for root in roots]


def _on_features(tree: Tree, features: Sequence[Node]) -> Node:
    """`substitute`, at half the cost: it runs for every node of a forest."""
    done = dict(zip(tree.features, features, strict=True))
    for node in postorder([tree.root], skip=lambda node: not node.operands or node in done):
        new = done[node] = node.with_operands([done.get(operand, operand) for operand in node.operands])
        new.origin = node.origin
    return done[tree.root]


def _as_tree(root: If, others: set[Node]) -> Tree | None:
    """None if some branches are one and the same. `others` gathers their ifs, so that none is tried again."""
    forks: list[Node] = [root]
    seen: set[Node] = {root}
    for fork in forks:
        for branch in fork.operands[1:]:
            if branch in seen:
                others.update(forks)
                return None
            if branch.operands:
                seen.add(branch)
                forks.append(branch)

    tests = [fork.operands[0] for fork in forks]
    features: dict[Node, None] = {}
    for test in tests:
        if isinstance(test, Member) or (isinstance(test, Call) and test.function in _TESTS):
            if test not in seen:
                seen.add(test)
                tests.extend(test.operands)
        elif not isinstance(test, Number):
            features[test] = None
    with originating_in(root.origin):
        return Tree(root, tuple(features), tuple(features))
