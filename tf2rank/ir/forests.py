"""A sum of decision trees as one node. Its splits lie in tables, so no walk of the graph has to visit them."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tf2rank.ir.nodes import Call, If, Input, Member, Node, Number, Slice, originating_in
from tf2rank.ir.tensor import Array
from tf2rank.ir.types import SCALAR

# A split compares its feature with a threshold, looks for it in a set, or takes it as the condition itself.
COMPARING = ("<", "<=", ">", ">=", "==", "!=")
IN_SET, IS_TRUE = len(COMPARING), len(COMPARING) + 1

# A branch is the number of an earlier split, or for leaf i the number ~i.
SPLIT = np.dtype(
    [
        ("feature", "i4"),
        ("test", "i1"),  # its place in COMPARING, or one of the two above
        ("is_negated", "?"),
        ("threshold", "f8"),  # or the number of the set
        ("then", "i4"),
        ("otherwise", "i4"),
        ("probability", "f8"),  # as in an `If`, with NaN for none
        ("depth", "i4"),  # the most splits on a way down from here, this one included
    ]
)


@dataclass(frozen=True, eq=False)
class Trees:
    """Compares by value."""

    splits: Array
    leaves: Array
    roots: Array  # a branch for each tree
    sets: tuple[tuple[float, ...], ...] = ()

    @cached_property
    def _contents(self) -> Hashable:
        return self.splits.tobytes(), self.leaves.tobytes(), self.roots.tobytes(), self.sets

    def __hash__(self) -> int:
        return hash(self._contents)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Trees) and self._contents == other._contents

    def __repr__(self) -> str:
        return f"{len(self.roots)} trees"

    @property
    def depths(self) -> Array:
        """Of each tree."""
        return np.append(self.splits["depth"], 0)[np.maximum(self.roots, -1)]

    @property
    def is_trained(self) -> bool:
        """A tree that only finds a bucket says nothing about its branches' odds."""
        return not np.isnan(self.splits["probability"]).all()

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """No sum of leaves lies outside them."""
        ends = [(value, value) for value in self.leaves.tolist()[::-1]]
        ends[:0] = [(0.0, 0.0)] * len(self.splits)  # so that a branch is an index
        for number, (then, otherwise) in enumerate(self.splits[["then", "otherwise"]].tolist()):
            ends[number] = min(ends[then][0], ends[otherwise][0]), max(ends[then][1], ends[otherwise][1])
        low, high = np.cumsum([ends[root] for root in self.roots], axis=0)[-1].tolist()
        return (math.nan, math.nan) if np.isnan(self.leaves).any() else (low, high)


class Forest(Node):
    """The sum of one or more trees, from left to right. Its operands are the numbers that they test."""

    __slots__ = ("trees",)

    def __init__(self, features: Sequence[Node], trees: Trees) -> None:
        super().__init__(SCALAR, tuple(features))
        self.trees = trees

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return Forest(operands, self.trees)

    def attributes(self) -> Hashable:
        return self.trees

    def uses(self) -> list[tuple[Node, int]]:
        """Each operand, with the number of splits that test it."""
        counts = np.bincount(self.trees.splits["feature"], minlength=len(self.operands))
        return list(zip(self.operands, counts.tolist(), strict=True))

    def nested_ifs(self) -> list[Node]:
        """Each tree, written out."""
        trees = self.trees
        with originating_in(self.origin):
            leaves = list(map(Number, trees.leaves.tolist()))
            built: list[Node] = [*[leaves[0]] * len(trees.splits), *leaves[::-1]]  # so that a branch is an index
            for number, split in enumerate(trees.splits.tolist()):
                feature, test, is_negated, threshold, then, otherwise, probability, _ = split
                condition = self.operands[feature]
                if test == IN_SET:
                    condition = Member(condition, trees.sets[int(threshold)])
                elif test != IS_TRUE:
                    condition = Call(COMPARING[test], condition, Number(threshold))
                if is_negated:
                    condition = Call("!", condition)
                hint = None if math.isnan(probability) else probability
                built[number] = If(condition, built[then], built[otherwise], hint)
        return [built[root] for root in trees.roots]


def forest_of(trees: Sequence[Node]) -> Forest:
    """The sum of nests of ifs whose leaves are numbers, and of other forests."""
    builder = _Builder()
    for tree in trees:
        if isinstance(tree, Forest):
            builder.add_forest(tree)
        else:
            builder.add_tree(tree)
    return builder.forest()


class _Builder:
    """Numbers the features in the order in which the text of the trees names them."""

    def __init__(self) -> None:
        self._splits: list[tuple[int, int, bool, float, int, int, float, int]] = []
        self._leaves: list[float] = []
        self._roots: list[int] = []
        self._sets: dict[tuple[float, ...], int] = {}
        self._features: list[Node] = []
        self._feature_numbers: dict[Hashable, int] = {}

    def forest(self) -> Forest:
        splits, leaves, roots = np.array(self._splits, SPLIT), np.array(self._leaves), np.array(self._roots, np.intp)
        return Forest(self._features, Trees(splits, leaves, roots, tuple(self._sets)))

    def add_tree(self, root: Node) -> None:
        splits, leaves = self._splits, self._leaves
        finished: list[tuple[int, int]] = []  # branches, each with its depth
        waiting: list[tuple[Node, tuple[int, int, bool, float] | None]] = [(root, None)]
        while waiting:
            node, test = waiting.pop()
            if isinstance(node, Number):
                finished.append((~len(leaves), 0))
                leaves.append(node.value)
            elif test is None:
                condition, first, second = node.operands
                waiting += [(node, self._test(condition)), (second, None), (first, None)]
            else:
                assert isinstance(node, If)
                (otherwise, one), (then, other) = finished.pop(), finished.pop()
                depth, probability = 1 + max(one, other), math.nan if node.probability is None else node.probability
                finished.append((len(splits), depth))
                splits.append((*test, then, otherwise, probability, depth))
        self._roots.append(finished[0][0])

    def add_forest(self, forest: Forest) -> None:
        trees, splits = forest.trees, forest.trees.splits.copy()

        def moved(branches: Array) -> Array:
            return branches + np.where(branches < 0, -len(self._leaves), len(self._splits))

        splits["feature"] = np.array(list(map(self._feature, forest.operands)))[splits["feature"]]
        splits["then"], splits["otherwise"] = moved(splits["then"]), moved(splits["otherwise"])
        if trees.sets:
            in_set, numbers = splits["test"] == IN_SET, np.array(list(map(self._set, trees.sets)))
            splits["threshold"][in_set] = numbers[splits["threshold"][in_set].astype(np.intp)]
        self._roots += moved(trees.roots).tolist()
        self._splits += splits.tolist()
        self._leaves += trees.leaves.tolist()

    def _test(self, condition: Node) -> tuple[int, int, bool, float]:
        is_negated = isinstance(condition, Call) and condition.function == "!"
        test = condition.operands[0] if is_negated else condition
        if isinstance(test, Member):
            return self._feature(test.operands[0]), IN_SET, is_negated, self._set(test.values)
        if isinstance(test, Call) and test.function in COMPARING and isinstance(limit := test.operands[1], Number):
            return self._feature(test.operands[0]), COMPARING.index(test.function), is_negated, limit.value
        return self._feature(test), IS_TRUE, is_negated, 0.0

    def _set(self, values: tuple[float, ...]) -> int:
        return self._sets.setdefault(values, len(self._sets))

    def _feature(self, node: Node) -> int:
        numbers = self._feature_numbers
        if node not in numbers:
            key: Hashable = node
            if isinstance(node, Input | Slice):  # a text has these anew in each test
                operands = (operand.value if isinstance(operand, Number) else operand for operand in node.operands)
                key = (node.attributes(), *operands)
            numbers[node] = numbers.setdefault(key, len(self._features))
            if numbers[node] == len(self._features):
                self._features.append(node)
        return numbers[node]
