"""Which of YDF's engines TensorFlow's op runs a forest with. They differ on missing values and link functions."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tf2rank.importer.tensorflow.forests.features import CATEGORICAL, DISCRETIZED, NUMERICAL
from tf2rank.importer.tensorflow.forests.files import Forest
from tf2rank.protos import Message

_QUICK_SCORER_LEAVES = 64
_NOT_IN_QUICK_SCORER = {"oblique_condition", "na_condition"}
_MULTINOMIAL = 3


class Engine(NamedTuple):
    # The fast engines put the most frequent value in the place of a missing boolean or category.
    is_fast: bool = False

    # And the mean in that of a missing number, if the forest was trained so.
    imputes_numbers: bool = False

    # Otherwise this one takes a missing discretized number to be below every threshold.
    is_quick_scorer: bool = False


def engine_of(forest: Forest, allows_fast: bool) -> Engine:
    """A fast engine runs if imputing changes no condition's value, but YDF does not look beneath oblique conditions."""
    if not allows_fast:
        return Engine()
    columns = dict(enumerate(forest.columns))
    changed = {
        column.type
        for fork in _not_beneath_oblique(forest)
        if (column := columns.get(fork.attribute)) is not None and fork.na_value != when_imputed(fork, column)
    }
    kinds = {node.condition.condition.WhichOneof("type") for tree in forest.trees for node in tree}
    if changed - {NUMERICAL, DISCRETIZED} or (changed and "oblique_condition" in kinds):
        return Engine()
    is_small = all((len(tree) + 1) // 2 <= _QUICK_SCORER_LEAVES for tree in forest.trees)
    has_one_sum = forest.is_boosted and forest.family_header.loss != _MULTINOMIAL
    return Engine(True, not changed, has_one_sum and is_small and kinds.isdisjoint(_NOT_IN_QUICK_SCORER))


def when_imputed(fork: Message, column: Message) -> bool:
    """The condition's value for the mean or most frequent value of its feature."""
    condition = fork.condition
    match condition.WhichOneof("type"):
        case "higher_condition":
            with np.errstate(over="ignore"):
                return bool(np.float32(column.numerical.mean) >= condition.higher_condition.threshold)
        case "discretized_higher_condition":
            bucket, boundaries = (
                condition.discretized_higher_condition.threshold,
                column.discretized_numerical.boundaries,
            )
            return 0 < bucket <= len(boundaries) and bool(column.numerical.mean >= boundaries[bucket - 1])
        case "true_value_condition":
            return bool(column.boolean.count_true >= column.boolean.count_false)
        case "contains_condition" | "contains_bitmap_condition" if column.type == CATEGORICAL:
            return column.categorical.most_frequent_value in categories_of(condition)
    return bool(fork.na_value)


def categories_of(condition: Message) -> list[int]:
    if condition.HasField("contains_condition"):
        return list(condition.contains_condition.elements)
    bitmap = np.frombuffer(condition.contains_bitmap_condition.elements_bitmap, np.uint8)
    return list(np.flatnonzero(np.unpackbits(bitmap, bitorder="little")).tolist())


def _not_beneath_oblique(forest: Forest) -> Iterator[Message]:
    for tree in forest.trees:
        open_branches = [False]  # whether each lies beneath one
        for node in tree:
            is_beneath = open_branches.pop()
            if node.HasField("condition"):
                open_branches += [is_beneath or node.condition.condition.HasField("oblique_condition")] * 2
                if not is_beneath:
                    yield node.condition
