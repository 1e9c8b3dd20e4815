"""Comparisons, boolean operations and selects."""

import math
from collections.abc import Callable

from tf2rank.hir.builders import formulas
from tf2rank.hir.builders.elementwise import both, compare, elementwise, select
from tf2rank.hir.builders.last_bit import to_last_bit
from tf2rank.hir.builders.reshaping import reshape
from tf2rank.hir.values import Failed, Known, Value, known
from tf2rank.importer.tensorflow.registry import Op, lowers, lowers_on
from tf2rank.ir.build import call
from tf2rank.ir.nodes import Node

_COMPARISONS = {"Equal": "==", "NotEqual": "!=", "Less": "<", "LessEqual": "<=", "Greater": ">", "GreaterEqual": ">="}


@lowers(*_COMPARISONS)
def comparison(op: Op) -> Value:
    return compare(_COMPARISONS[op.type], op[0], op[1])


@lowers("ApproximateEqual")
def approximately_equal(op: Op) -> Value:
    distance = elementwise(lambda x, y: call("fabs", x - y), op[0], op[1])
    return compare("<", distance, known(op.attrs["tolerance"], distance.dtype))


_TESTS: dict[str, Callable[[Node], Node]] = {
    "IsNan": lambda x: call("isNan", x),
    "IsInf": lambda x: call("==", call("fabs", x), math.inf),
    "IsFinite": formulas.is_finite,
}


@lowers(*_TESTS)
def classify(op: Op) -> Value:
    return elementwise(lambda x: _TESTS[op.type](to_last_bit(x, op[0].dtype)), op[0], dtype="bool")


@lowers("LogicalAnd")
def logical_and(op: Op) -> Value:
    return both(op[0], op[1])


@lowers("LogicalOr")
def logical_or(op: Op) -> Value:
    return elementwise(lambda x, y: call("||", x, y), op[0], op[1], exact="logical_or")


@lowers("LogicalNot")
def logical_not(op: Op) -> Value:
    return elementwise(lambda x: 1 - x, op[0], exact="logical_not")


@lowers("Select", "SelectV2")
def select_(op: Op) -> Value:
    condition = op[0]
    if op.type == "Select" and condition.rank == 1:  # the old op lines a vector up with the first axis
        condition = reshape(condition, [*condition.shape, *[1] * (op[1].rank - 1)])
    return select(condition, op[1], op[2])


@lowers_on(Failed, "Select", "SelectV2")
def select_past_failure(op: Op) -> Value | None:
    """A failure has no cells for any rule to look at, but a constant condition may leave it out."""
    condition = op.inputs[0]
    if not isinstance(condition, Known) or condition.array.any() != condition.array.all():
        return None
    chosen = op.inputs[1 if condition.array.all() else 2]
    return chosen if op.type == "Select" or isinstance(chosen, Failed) else None
