"""The value of a forest: all rows go down one tree at a time, level by level."""

import numpy as np

from tf2rank.evaluator import functions
from tf2rank.ir.forests import COMPARING, IN_SET, IS_TRUE, Trees
from tf2rank.ir.tensor import Array


def sum_of_leaves(trees: Trees, features: list[Array]) -> Array:
    spread = np.stack(np.broadcast_arrays(*features))
    values = spread.reshape(len(features), -1)
    total = np.full(values.shape[1], -0.0)
    for root in trees.roots:
        branches = np.full(len(total), root)
        while len(rows := np.flatnonzero(branches >= 0)):
            splits = trees.splits[branches[rows]]
            holds = _holds(trees, splits, values[splits["feature"], rows]) != splits["is_negated"]
            branches[rows] = np.where(holds, splits["then"], splits["otherwise"])
        total += trees.leaves[~branches]
    return total.reshape(spread.shape[1:])


def _holds(trees: Trees, splits: Array, values: Array) -> Array:
    holds: Array = values != 0
    for test in set(splits["test"].tolist()) - {IS_TRUE}:
        chosen = splits["test"] == test
        tested, thresholds = values[chosen], splits["threshold"][chosen]
        if test == IN_SET:
            pairs = zip(tested.tolist(), thresholds.tolist(), strict=True)
            holds[chosen] = [value in trees.sets[int(number)] for value, number in pairs]
        else:
            holds[chosen] = functions.call(COMPARING[test], [tested, thresholds], holds.dtype)
    return holds
