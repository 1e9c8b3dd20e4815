import math

import numpy as np
import pytest

from tf2rank.evaluator import evaluate_rows
from tf2rank.ir import build
from tf2rank.ir.intervals import ANY, Interval, Intervals
from tf2rank.ir.nodes import Call, If, Input, Map, Parameter, Reduce
from tf2rank.ir.types import tensor_type

X = Input("x", tensor_type("float", {"d0": 4}))
WEIGHTS = build.constant(np.arange(-6.0, 6).reshape(4, 3), ["d0", "d1"], "float")
CELL = Parameter(0)
NODES = {
    "arithmetic": (X * X - X) / 3 + 0.1,
    "layer": build.contract(Call("tanh", X), WEIGHTS, ["d0"]),
    "sum": Reduce(Call("sigmoid", X) - 2, "sum"),
    "extremes": build.call("max", Call("fabs", X), 1) - Reduce(Call("relu", X), "min"),
    "lambda": Map([X], If(CELL > -1, CELL, build.call("floor", 7.5))),
    "tests": build.call("&&", X > -5, X < 2) + build.call("!=", X, 9),
}


@pytest.mark.parametrize("name", NODES)
def test_every_value_lies_within_a_finite_interval(name):
    cells = np.random.default_rng(0).choice([-4, -1, -0.3, 0, 0.7, 3], (2000, 4)).astype(np.float32)
    [values] = evaluate_rows([NODES[name]], {"x": cells})
    low, high, may_be_nan = Intervals({X: Interval(-4, 3)}).of(NODES[name])
    assert -math.inf < low <= values.min() and values.max() <= high < math.inf and not may_be_nan


def test_a_nan_is_followed_until_a_test_rules_it_out():
    assert Intervals().of(Call("sigmoid", X) * 2) == Interval(0, 2, may_be_nan=True)
    assert Intervals().of(X - X) == ANY
    guarded = Intervals().of(NODES["lambda"])
    assert guarded.low >= -1 and not guarded.may_be_nan


def test_a_test_is_decided_as_float_cells_decide_it():
    assert Intervals({X: Interval(1, 2)}).of(X > 0).value == 1
    assert Intervals({X: Interval(1, 2)}).of(X > 1 - 1e-12).value is None
