"""A forest as the tables that its kernel walks, so that a large one needs no code of its own."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tf2rank.ir.forests import COMPARING, IN_SET, IS_TRUE, Forest, Trees, forest_of
from tf2rank.ir.intervals import TRUTH_FUNCTIONS
from tf2rank.ir.nodes import Call, Member, Node
from tf2rank.ir.tensor import Array
from tf2rank.ir.trees import gathered, with_trees, written_out
from tf2rank.ir.walk import postorder, replaced, substitute
from tf2rank.runtime.kernels import TREE_NODE, TREES_AT_ONCE

_FEWEST_SPLITS = 12  # with fewer, it is quicker to compute every branch
_WIDEST_SET = 1 << 14
_NODE_BYTES = np.dtype(TREE_NODE).itemsize


class Tables(NamedTuple):
    nodes: Array
    members: Array
    groups: Array  # how many features, how many groups of trees, and for each group its depth and its roots
    visits: int  # of nodes, for each row
    roots: Array  # the number of each tree's first node, with the empty trees that fill the last group


def with_forests(roots: Sequence[Node]) -> list[Node]:
    """The same values, with a `Forest` for each sum of trees that is worth its tables, and for no other."""
    found = written_out(gathered(with_trees(roots)), stays=lambda forest: len(forest.trees.splits) >= _FEWEST_SPLITS)
    return replaced(found, _with_narrow_sets)


def _fits_a_table(values: Sequence[float]) -> bool:
    is_whole = all(value.is_integer() and abs(value) < 2**31 for value in values)
    return is_whole and bool(values) and max(values) - min(values) < _WIDEST_SET


def _with_narrow_sets(node: Node) -> Node | None:
    """The test of any other set is computed outside the forest."""
    if not isinstance(node, Forest) or all(map(_fits_a_table, node.trees.sets)):
        return None
    trees = node.nested_ifs()
    tests = [test for test in postorder(trees, set(node.operands).__contains__) if isinstance(test, Member)]
    outside: dict[Node, Node] = {test: test > 0 for test in tests if not _fits_a_table(test.values)}
    return forest_of(substitute(trees, {feature: feature for feature in node.operands} | outside))


def tables_of(forest: Forest) -> Tables:
    trees = forest.trees
    count, leaves = len(trees.splits), np.append(trees.leaves, 0.0)  # the last fills the last group

    def entries(branches: Array) -> Array:
        return np.where(branches < 0, count - 1 - branches, branches).astype(np.intp)

    nodes = np.zeros(count + len(leaves), TREE_NODE)
    splits, ends = nodes[:count], nodes[count:]
    is_inverted = _set_intervals(splits, forest) != trees.splits["is_negated"]
    members = _set_members(splits, trees)
    then, otherwise = (entries(trees.splits[name]) * _NODE_BYTES for name in ("then", "otherwise"))
    splits["yes"], splits["no"] = np.where(is_inverted, otherwise, then), np.where(is_inverted, then, otherwise)
    splits["feature"] = trees.splits["feature"] * 8
    ends["low"] = ends["high"] = leaves
    ends["yes"] = ends["no"] = np.arange(count, len(nodes)) * _NODE_BYTES

    filling = (0, -len(trees.roots) % TREES_AT_ONCE)
    groups = np.pad(entries(trees.roots), filling, constant_values=len(nodes) - 1).reshape(-1, TREES_AT_ONCE)
    depths = np.pad(trees.depths, filling).reshape(-1, TREES_AT_ONCE).max(axis=1, keepdims=True)
    index = np.append([len(forest.operands), len(groups)], np.hstack([depths, groups * _NODE_BYTES]))
    return Tables(nodes.view(np.int64), members, index, int(depths.sum()) * TREES_AT_ONCE, groups.ravel())


@np.errstate(all="ignore")
def _set_intervals(nodes: Array, forest: Forest) -> Array:
    """Every comparison is a closed interval, and NaN is in none. Returns which tests hold outside theirs."""
    splits = forest.trees.splits
    tests, thresholds = splits["test"].copy(), splits["threshold"]
    if (is_own := tests == IS_TRUE).any():  # a sweep takes only tests with one end
        is_truth = np.array([isinstance(f, Call) and f.function in TRUTH_FUNCTIONS for f in forest.operands])
        tests[is_own] = np.where(is_truth[splits["feature"][is_own]], COMPARING.index(">"), COMPARING.index("!="))
    for place, test in enumerate(COMPARING):
        chosen = tests == place
        threshold = thresholds[chosen]
        if test in ("<", ">"):
            end = -math.inf if test == "<" else math.inf
            threshold = np.where(threshold == end, math.nan, np.nextafter(threshold, end))
        nodes["low"][chosen] = -math.inf if test[0] == "<" else threshold
        nodes["high"][chosen] = math.inf if test[0] == ">" else threshold
    return np.asarray(tests == COMPARING.index("!="))


def _set_members(nodes: Array, trees: Trees) -> Array:
    """Returns one flag for each whole number from the least of each set to its greatest."""
    members, sets = bytearray([0]), []
    for values in trees.sets:
        start, low, high = len(members), min(values), max(values)
        members.extend(bytes(int(high - low) + 1))
        for value in values:
            members[start + int(value - low)] = 1
        sets.append((low, high, start))
    if sets:
        chosen = trees.splits["test"] == IN_SET
        found = np.array(sets)[trees.splits["threshold"][chosen].astype(np.intp)]
        nodes["low"][chosen], nodes["high"][chosen], nodes["members"][chosen] = found.T
    return np.frombuffer(members, bool)
