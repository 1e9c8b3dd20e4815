"""Finds sums of decision trees and turns each into tables, so that a large forest needs no code of its own."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tf2rank.ir import nodes as ir
from tf2rank.ir.graphs import in_order
from tf2rank.ir.tensor import Array
from tf2rank.ir.trees import TESTS, Split, TreeFinder, Trees, branches_of, is_sum, terms_of
from tf2rank.ir.types import SCALAR
from tf2rank.runtime.kernels import TREE_NODE, TREES_AT_ONCE
from tf2rank.runtime.lowering.graph import replaced

_FEWEST_TESTS = 12  # with fewer, it is quicker to compute every branch
_WIDEST_SET = 1 << 14
_DEEPEST_CONDITION = 6  # of && and ||
_NODE_BYTES = np.dtype(TREE_NODE).itemsize
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}


class Tables(NamedTuple):
    nodes: Array
    members: Array
    groups: Array  # how many features, how many groups of trees, and for each group its depth and its roots
    visits: int  # of nodes, for each row
    roots: Array  # the number of each tree's first node, with the empty trees that fill the last group


class ForestSum(ir.Node):
    """The sum of some trees. Its operands are the values that they test."""

    __slots__ = ("tables",)

    def __init__(self, features: Sequence[ir.Node], tables: Tables) -> None:
        super().__init__(SCALAR, tuple(features))
        self.tables = tables

    def with_operands(self, operands: Sequence[ir.Node]) -> ir.Node:
        return ForestSum(operands, self.tables)


def with_forests(roots: Sequence[ir.Node]) -> list[ir.Node]:
    """The same values, with a `ForestSum` in the place of each sum of trees."""
    return replaced(roots, _Finder().replacement_of)


class _Finder:
    def __init__(self) -> None:
        self._trees = TreeFinder(lambda fork: fork.type.is_scalar)
        self._opened_sums: set[ir.Node] = set()

    def replacement_of(self, node: ir.Node) -> ir.Node | None:
        if isinstance(node, Trees):
            return _from_trees(node)
        if node.side == ir.Side.CONSTANT or node.free or node.type.dimensions:
            return None
        if is_sum(node) and self._opens(node):
            terms = terms_of(node, self._opens)
        elif isinstance(node, ir.If):
            terms = [node]
        else:
            return None
        leaves = [self._trees.leaves(term) if term.side or isinstance(term, ir.Number) else 0 for term in terms]
        if sum(count - 1 for count in leaves if count) < _FEWEST_TESTS:
            return None
        total: ir.Node = _Builder().forest([term for term, count in zip(terms, leaves, strict=True) if count])
        for term, count in zip(terms, leaves, strict=True):
            if not count:
                total = total + term
                self._opened_sums.add(total)
        return total

    def _opens(self, total: ir.Node) -> bool:
        """A sum is opened only once, which keeps the work linear."""
        is_new = total not in self._opened_sums
        self._opened_sums.add(total)
        return is_new


def _forest(
    features: Sequence[ir.Node], nodes: Array, members: Array, depths: Array, roots: Array, nothing: int
) -> ForestSum:
    """`nothing` is a leaf of 0, which fills the last group."""
    groups = np.concatenate([roots, np.full(-len(roots) % TREES_AT_ONCE, nothing)]).reshape(-1, TREES_AT_ONCE)
    depths = depths[groups].max(axis=1, keepdims=True)
    index = np.append([len(features), len(groups)], np.hstack([depths, groups * _NODE_BYTES]))
    visits = int(depths.sum()) * TREES_AT_ONCE
    return ForestSum(features, Tables(nodes.view(np.int64), members, index, visits, groups.ravel()))


def _from_trees(trees: Trees) -> ForestSum:
    feature, test, threshold, yes, no, depth = np.reshape(trees.splits, (-1, len(Split._fields))).T
    count, leaves = len(feature), np.append(trees.leaves, 0.0)

    def entries(numbers: Array) -> Array:
        return np.where(numbers < 0, count - 1 - numbers, numbers).astype(np.intp)

    nodes = np.zeros(count + len(leaves), TREE_NODE)
    splits, ends = nodes[:count], nodes[count:]
    for place, name in enumerate(TESTS):
        chosen = test == place
        splits["low"][chosen], splits["high"][chosen] = _interval(name, threshold[chosen])
    splits["feature"], splits["yes"], splits["no"] = feature * 8, entries(yes) * _NODE_BYTES, entries(no) * _NODE_BYTES
    ends["low"] = ends["high"] = leaves
    ends["yes"] = ends["no"] = np.arange(count, len(nodes)) * _NODE_BYTES
    depths = np.concatenate([depth, np.zeros(len(leaves))]).astype(np.intp)
    return _forest(trees.operands, nodes, np.zeros(1, bool), depths, entries(trees.roots), len(nodes) - 1)


def _interval(test: str, threshold: Any) -> tuple[Any, Any]:
    """Every comparison is a closed interval, and NaN is in none. It takes a number or an array of them."""
    if test in ("<", ">"):
        end = -math.inf if test == "<" else math.inf
        if isinstance(threshold, float):
            threshold = math.nan if threshold == end else math.nextafter(threshold, end)
        else:
            with np.errstate(all="ignore"):
                threshold = np.where(threshold == end, math.nan, np.nextafter(threshold, end))
    return -math.inf if test[0] == "<" else threshold, math.inf if test[0] == ">" else threshold


class _Builder:
    def __init__(self) -> None:
        self._entries: list[tuple[float, float, int, int, int, int]] = []
        self._depths: list[int] = []
        self._features: list[ir.Node] = []
        self._feature_numbers: dict[Hashable, int] = {}
        self._members = bytearray([0])
        self._sets: dict[tuple[float, ...], int] = {}

    def forest(self, trees: Sequence[ir.Node]) -> ForestSum:
        entries: dict[ir.Node, int] = {}
        for node, branches in in_order(trees, branches_of).items():
            if isinstance(node, ir.Number):
                entries[node] = self._leaf(node.value)
            else:
                entries[node] = self._test(node.operands[0], entries[branches[0]], entries[branches[1]], 0)
        roots, nothing = np.array([entries[tree] for tree in trees]), self._leaf(0)
        nodes, members = np.array(self._entries, TREE_NODE), np.frombuffer(self._members, bool)
        return _forest(self._features, nodes, members, np.array(self._depths), roots, nothing)

    def _leaf(self, value: float) -> int:
        entry = len(self._entries)
        self._entries.append((value, value, 0, 0, entry * _NODE_BYTES, entry * _NODE_BYTES))
        self._depths.append(0)
        return entry

    def _test(self, condition: ir.Node, yes: int, no: int, nesting: int) -> int:
        if isinstance(condition, ir.Call) and nesting < _DEEPEST_CONDITION:
            function, first, last = condition.function, condition.operands[0], condition.operands[-1]
            if function in _MIRRORED and isinstance(last, ir.Number):
                return self._comparison(first, function, last.value, yes, no)
            if function in _MIRRORED and isinstance(first, ir.Number):
                return self._comparison(last, _MIRRORED[function], first.value, yes, no)
            match function:
                case "!":
                    return self._test(first, no, yes, nesting + 1)
                case "&&":
                    return self._test(first, self._test(last, yes, no, nesting + 1), no, nesting + 1)
                case "||":
                    return self._test(first, yes, self._test(last, yes, no, nesting + 1), nesting + 1)
                case "isNan":
                    return self._between(first, -math.inf, math.inf, no, yes)
        if isinstance(condition, ir.Member) and (values := condition.values):
            low, high = min(values), max(values)
            if all(value.is_integer() and abs(value) < 2**31 for value in values) and high - low < _WIDEST_SET:
                return self._between(condition.operands[0], low, high, yes, no, self._set(values))
        return self._between(condition, 0, 0, no, yes)

    def _comparison(self, feature: ir.Node, test: str, threshold: float, yes: int, no: int) -> int:
        low, high = _interval(test, threshold)
        return self._between(feature, low, high, *((no, yes) if test == "!=" else (yes, no)))

    def _between(self, feature: ir.Node, low: float, high: float, yes: int, no: int, members: int = 0) -> int:
        self._entries.append((low, high, self._feature(feature) * 8, members, no * _NODE_BYTES, yes * _NODE_BYTES))
        self._depths.append(1 + max(self._depths[yes], self._depths[no]))
        return len(self._entries) - 1

    def _feature(self, node: ir.Node) -> int:
        key: Hashable = node
        if isinstance(node, ir.Input | ir.Slice):  # these are often written out anew in each test
            operands = (operand.value if isinstance(operand, ir.Number) else operand for operand in node.operands)
            key = (node.attributes(), *operands)
        number = self._feature_numbers.setdefault(key, len(self._features))
        if number == len(self._features):
            self._features.append(node)
        return number

    def _set(self, values: tuple[float, ...]) -> int:
        if values not in self._sets:
            start, low = len(self._members), min(values)
            self._members.extend(bytes(int(max(values) - low) + 1))
            for value in values:
                self._members[start + int(value - low)] = 1
            self._sets[values] = start
        return self._sets[values]
