"""Splits a forest's value into its mean and the changes of value at each test on the ways to its leaves."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import TypeVar

from tf2rank.ir.forests import Forest, forest_of
from tf2rank.ir.nodes import If, Node, Number

_Key = TypeVar("_Key", bound=Hashable)


def changes_along_paths(forest: Forest, key_of: Callable[[Node], _Key]) -> tuple[Node, dict[_Key, Node]]:
    """The mean, and for each key of a condition a smaller forest with the sum of the changes at such conditions."""
    total = 0.0
    smaller: dict[_Key, list[Node]] = defaultdict(list)
    for tree in forest.nested_ifs():
        mean, changes = _changes_along_path(tree, key_of)
        total += mean
        for key, change in changes.items():
            smaller[key].append(change)
    return Number(total), {key: forest_of(trees) for key, trees in smaller.items()}


def _changes_along_path(tree: Node, key_of: Callable[[Node], _Key]) -> tuple[float, dict[_Key, Node]]:
    """The value at a fork is the mean of its leaves, weighted by how often training reached them.

    Where that is not known, both branches count the same.
    """
    parts = [tree]
    for part in parts:
        parts += part.operands[1:]
    forks = [part for part in parts if isinstance(part, If)]
    values: dict[Node, float] = {leaf: leaf.value for leaf in parts if isinstance(leaf, Number)}
    for fork in reversed(forks):
        share = 0.5 if fork.probability is None else fork.probability
        values[fork] = share * values[fork.operands[1]] + (1 - share) * values[fork.operands[2]]

    keys = {fork: key_of(fork.operands[0]) for fork in forks}
    on_arrival: dict[Node, dict[_Key, float]] = {tree: {}}
    on_leaving: dict[Node, list[dict[_Key, float]]] = {}
    for fork in forks:
        before, key = on_arrival[fork], keys[fork]
        branches = fork.operands[1:]
        on_leaving[fork] = [before | {key: before.get(key, 0.0) + values[b] - values[fork]} for b in branches]
        on_arrival.update(zip(branches, on_leaving[fork], strict=True))

    smaller: dict[Node, dict[_Key, Node]] = {}
    for fork in reversed(forks):
        below = [smaller.pop(branch, {}) for branch in fork.operands[1:]]
        smaller[fork] = {}
        for key in dict.fromkeys([keys[fork], *below[0], *below[1]]):
            sides = zip(below, on_leaving[fork], strict=True)
            then, otherwise = (trees.get(key) or Number(sums.get(key, 0.0)) for trees, sums in sides)
            smaller[fork][key] = If(fork.operands[0], then, otherwise)
    return values[tree], smaller.get(tree, {})
