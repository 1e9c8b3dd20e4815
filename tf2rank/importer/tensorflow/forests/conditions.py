"""A fork's condition as a test that Vespa's forest evaluators know: `f < c`, `!(f >= c)` or `f in [...]`."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from tf2rank.importer.tensorflow.forests.engines import Engine, categories_of, when_imputed
from tf2rank.importer.tensorflow.forests.features import (
    BOOLEAN,
    CATEGORICAL,
    CATEGORICAL_SET,
    DISCRETIZED,
    MISSING,
    NUMERICAL,
    Features,
)
from tf2rank.importer.tensorflow.forests.files import Forest, damaged
from tf2rank.ir import build
from tf2rank.ir.nodes import Call, If, Member, Node, Number
from tf2rank.protos import Message

_COLUMN_TYPES = {
    "higher_condition": (NUMERICAL,),
    "oblique_condition": (NUMERICAL,),
    "discretized_higher_condition": (DISCRETIZED,),
    "true_value_condition": (BOOLEAN,),
    "contains_condition": (CATEGORICAL, CATEGORICAL_SET),
    "contains_bitmap_condition": (CATEGORICAL, CATEGORICAL_SET),
    "na_condition": (NUMERICAL, DISCRETIZED, BOOLEAN, CATEGORICAL, CATEGORICAL_SET),
}


class Test(NamedTuple):
    node: Node
    is_negated: bool  # whether the node is true where the condition is false


class Conditions:
    def __init__(self, forest: Forest, features: Features, engine: Engine) -> None:
        self._forest, self._features, self._engine = forest, features, engine
        self._types = [column.type if index in features else None for index, column in enumerate(forest.columns)]

        # Each is built once, so that all tests of a feature read the very same node.
        self._scalar = cache(features.scalar)
        self._bag = cache(features.bag)
        self._truth = cache(self._as_truth)
        self._imputed = cache(self._with_replacement)
        self._is_nan = cache(lambda index: Call("isNan", self._scalar(index)))

    def test(self, fork: Message) -> Test:
        """`fork.na_value` is the condition's value where its feature is missing."""
        index, condition = fork.attribute, fork.condition
        kind = condition.WhichOneof("type")
        self._require(index, kind)
        if kind == "higher_condition":
            return _at_least(self._scalar(index), condition.higher_condition.threshold, self._when_missing(fork))
        if kind == "discretized_higher_condition":
            boundaries = self._forest.columns[index].discretized_numerical.boundaries
            if not 0 < (bucket := condition.discretized_higher_condition.threshold) <= len(boundaries):
                raise damaged(self._forest.label, "a condition names a bucket that its feature lacks")
            return _at_least(self._scalar(index), boundaries[bucket - 1], self._when_missing(fork))
        if kind == "true_value_condition":
            return _at_least(self._truth(index), 0.5, self._when_missing(fork))
        if kind == "oblique_condition":
            return self._oblique(condition.oblique_condition, fork.na_value)
        if kind == "na_condition":
            return self._is_missing(index)
        return self._contains(index, categories_of(condition), self._when_missing(fork))

    def _require(self, index: int, kind: str | None) -> None:
        if not 0 <= index < len(self._types) or self._types[index] not in _COLUMN_TYPES.get(kind or "", ()):
            raise damaged(self._forest.label, "a condition does not fit its feature")

    def _is_missing(self, index: int) -> Test:
        if self._types[index] == CATEGORICAL:
            return Test(Member(self._scalar(index), [MISSING]), is_negated=False)
        return _is_true(self._bag(index).is_missing if self._types[index] == CATEGORICAL_SET else self._is_nan(index))

    def _contains(self, index: int, categories: Sequence[int], if_missing: bool) -> Test:
        count = self._forest.columns[index].categorical.number_of_unique_values
        chosen = [MISSING] * if_missing + [category for category in categories if 0 <= category < count]
        if not chosen:
            return Test(Number(0), is_negated=False)
        if self._types[index] == CATEGORICAL:
            return Test(Member(self._scalar(index), chosen), is_negated=False)
        bag = self._bag(index)
        found = build.balanced([bag.count(category) for category in chosen], lambda left, right: left + right)
        return _is_true(If(bag.is_missing, Number(if_missing), found))

    def _as_truth(self, index: int) -> Node:
        """TensorFlow's fast engines take all but 0 for true, and its slow one all from 0.5 up."""
        value = self._scalar(index)
        return If(self._is_nan(index), value, build.call("!=", value, 0)) if self._engine.is_fast else value

    def _oblique(self, oblique: Message, if_missing: bool) -> Test:
        """A weighted sum, rounded to float32 after each step: thresholds do fall between sums that differ by that."""
        indexes, replacements = list(oblique.attributes), list(oblique.na_replacements)
        if not indexes or len(oblique.weights) != len(indexes) or len(replacements) not in (0, len(indexes)):
            raise damaged(self._forest.label, "an oblique condition lacks weights")
        for index in indexes:
            self._require(index, "oblique_condition")
        if not replacements and self._engine.is_fast:
            replacements = [float(np.float32(self._forest.columns[index].numerical.mean)) for index in indexes]
        values = list(map(self._imputed, indexes, replacements) if replacements else map(self._scalar, indexes))
        total = _weighted(values[0], oblique.weights[0])
        for value, weight in zip(values[1:], oblique.weights[1:], strict=True):
            total = build.rounded_to_float(total + _weighted(value, weight))
        return _at_least(total, oblique.threshold, if_missing and not replacements)

    def _with_replacement(self, index: int, replacement: float) -> Node:
        return If(self._is_nan(index), Number(replacement), self._scalar(index))

    def _when_missing(self, fork: Message) -> bool:
        """The condition's value for a missing feature, in the engine that TensorFlow runs."""
        engine, column = self._engine, self._forest.columns[fork.attribute]
        if not engine.is_fast or (column.type in (NUMERICAL, DISCRETIZED) and not engine.imputes_numbers):
            return bool(fork.na_value) and not (engine.is_quick_scorer and column.type == DISCRETIZED)
        return when_imputed(fork, column)


def _at_least(feature: Node, threshold: float, if_missing: bool) -> Test:
    """Both forms say "below"; NaN fails the first and passes the second."""
    if if_missing:
        return Test(Call("<", feature, Number(threshold)), is_negated=True)
    return Test(Call("!", Call(">=", feature, Number(threshold))), is_negated=True)


def _is_true(count: Node) -> Test:
    return _at_least(count, 0.5, if_missing=True)


def _weighted(value: Node, weight: float) -> Node:
    if weight == 1:
        return value
    is_power_of_two = abs(math.frexp(weight)[0]) == 0.5
    return value * weight if is_power_of_two else build.rounded_to_float(value * weight)
