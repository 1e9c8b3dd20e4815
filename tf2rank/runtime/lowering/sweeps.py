"""A forest as a sweep, in which every test of a tree is made for a vector of rows at once.

For small trees that is quicker than a walk for each row. Each row holds the number of a leaf: the one that it would
reach if all further tests failed. A test changes that number in the rows that hold its own, and pass it.
"""

import numpy as np

from tf2rank.ir.tensor import Array
from tf2rank.runtime.kernels import SWEEP_TEST

_SIGN_BIT = -(2**31)


def sweep_tables(nodes: Array, roots: Array, most_tests: int) -> tuple[Array, Array, Array] | None:
    """From `TREE_NODE`s: the tests, where each tree's end, and the leaves, of which tree i starts at leaf i.

    None if there would be too many tests, or if one is no comparison with a single threshold.
    """
    is_leaf = nodes["no"] == np.arange(len(nodes)) * nodes.itemsize
    is_at_most = nodes["high"] != np.inf
    if nodes["members"].any() or (is_at_most & (nodes["low"] != -np.inf) & ~is_leaf).any():
        return None

    # Level by level, so that a test comes after those above it.
    entries, trees, held = roots, np.arange(len(roots)), np.arange(len(roots))
    leaves, levels, count = np.empty(len(roots) + most_tests), [], len(roots)
    while len(entries):
        ends = is_leaf[entries]
        leaves[held[ends]] = nodes["low"][entries[ends]]
        entries, trees, held = entries[~ends], trees[~ends], held[~ends]
        passed = np.arange(count, count + len(entries))
        count += len(entries)
        if count > len(leaves):
            return None
        levels.append(np.stack([entries, trees, held, passed]))
        entries = np.concatenate([nodes["no"][entries], nodes["yes"][entries]]) // nodes.itemsize
        trees, held = np.tile(trees, 2), np.concatenate([held, passed])

    found = np.concatenate(levels, axis=1)
    entries, trees, held, passed = found[:, found[1].argsort(kind="stable")]
    tests = np.empty(len(entries), SWEEP_TEST)
    tests["feature"], tests["held"], tests["passed"] = nodes["feature"][entries] // 8, held, passed
    tests["sign"] = is_at_most[entries] * _SIGN_BIT
    tests["threshold"] = _rounded_up(np.where(is_at_most, -nodes["high"], nodes["low"])[entries])
    return tests.view(np.int32), trees.searchsorted(np.arange(len(roots)), "right"), leaves[:count].copy()


@np.errstate(all="ignore")
def _rounded_up(thresholds: Array) -> Array:
    """The least floats at or above them, with which any float compares just as with them."""
    nearest = thresholds.astype(np.float32)
    return np.where(nearest < thresholds, np.nextafter(nearest, np.float32(np.inf)), nearest)
