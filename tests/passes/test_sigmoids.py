import numpy as np
import pytest

from tests.passes.programs import count
from tf2rank.evaluator import evaluate_rows
from tf2rank.ir import build
from tf2rank.ir.nodes import Call, Input, Reduce
from tf2rank.ir.types import tensor_type
from tf2rank.passes.sigmoids import with_fast_sigmoids
from tf2rank.runtime.plan import CompiledPlan

X = Input("x", tensor_type("float", {"d0": 512}))


def values(node, cells):
    inputs = {"x": np.float32(cells).reshape(-1, 512)}
    return [run[0].ravel() for run in (evaluate_rows([node], inputs), CompiledPlan([node])(inputs))]


def test_tanh_has_a_float_s_relative_error_at_every_size():
    sizes = np.float32([*np.geomspace(1e-30, 1, 1021), *np.linspace(1, 12, 1024), 0, np.inf, np.nan])
    [fast] = with_fast_sigmoids([Call("tanh", X)])
    assert count(fast, "tanh") == 0
    for got in values(fast, [sizes, -sizes]):
        np.testing.assert_allclose(got, np.tanh(np.float64([sizes, -sizes])).ravel(), rtol=1e-7)
        assert np.nanmax(np.abs(got)) == 1


@pytest.mark.parametrize(("reach", "rtol"), [(25, 2e-7), (80, 4e-5), (690, 4e-5)])
def test_a_bounded_sigmoid_calls_no_function(reach, rtol):
    bounded = build.call("max", build.call("min", X, reach), -reach)
    [fast] = with_fast_sigmoids([Call("sigmoid", bounded)])
    assert count(fast, "sigmoid") == 0
    cells = np.float32([np.nan, *np.linspace(-reach, reach, 4095)])
    for got in values(fast, cells):
        np.testing.assert_allclose(got, 1 / (1 + np.exp(-np.float64(cells))), rtol=rtol, atol=1e-35)


@pytest.mark.parametrize("outlier", [1, 1e4, -1e4, np.inf, -np.inf, np.nan])
def test_an_unbounded_sigmoid_is_tested_for_its_range(outlier):
    [fast] = with_fast_sigmoids([Call("sigmoid", X)])
    cells = np.float32([outlier, *np.linspace(-9, 9, 511)])
    assert count(fast, "pow")
    for got in values(fast, cells):
        np.testing.assert_allclose(got, 0.5 + np.tanh(np.float64(cells) / 2) / 2, rtol=3e-7)


def test_a_sigmoid_before_a_comparison_stays():
    [same] = with_fast_sigmoids([Reduce(Call("sigmoid", X) > 0.7, "sum")])
    assert count(same, "pow") == 0
