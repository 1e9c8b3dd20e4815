import math

import numpy as np
import pytest

from tests.runtime.support import given, targets
from tf2rank.evaluator import evaluate_rows
from tf2rank.ir import nodes as ir
from tf2rank.runtime import CompiledPlan

EDGES = [0, 1e-320, 1e-44, 1e-38, 1e-9, 0.5, 1, 2, 3, 20, 88.7, 88.8, 103, 709.7, 709.8, 745, 1e30, 1e300, math.inf]


def with_edges(values, dtype):
    with np.errstate(over="ignore"):
        return np.array([*values, *EDGES, *np.negative(EDGES), -0.0, math.nan]).astype(dtype)


def assert_within_ulps(got, wanted, ulps):
    finite = np.isfinite(wanted)
    np.testing.assert_array_equal(got[~finite], wanted[~finite])
    got, wanted = got[finite], wanted[finite]
    assert (np.abs(got - wanted) <= ulps * np.spacing(np.abs(wanted))).all()
    np.testing.assert_array_equal(np.signbit(got), np.signbit(wanted))


@pytest.mark.parametrize("target", targets())
@pytest.mark.parametrize("cell", ["float", "double"])
def test_vectorised_functions_are_within_four_ulps(cell, target):
    generator = np.random.default_rng(0)
    spread = np.exp(generator.uniform(-80, 7, 20_000)) * generator.choice([-1, 1], 20_000)
    x = given("x", cell, d0=1)
    inputs = {"x": with_edges([*spread, *generator.uniform(-7, 7, 20_000)], x.type.dtype)[:, None]}
    roots = [ir.Call(function, x) for function in ("exp", "tanh", "erf", "log")]
    results = CompiledPlan(roots, target=targets()[target])(inputs)
    for got, wanted in zip(results, evaluate_rows(roots, inputs), strict=True):
        assert_within_ulps(got, wanted, 4)


@pytest.mark.parametrize("cell", ["float", "double"])
def test_every_function_agrees_on_edge_values(cell):
    x, y = given("x", cell, d0=1), given("y", cell, d0=1)
    values = with_edges([], x.type.dtype)
    inputs = {"x": np.repeat(values, len(values))[:, None], "y": np.tile(values, len(values))[:, None]}
    roots = [ir.Call(function, x) for function in sorted(ir.UNARY_FUNCTIONS)]
    roots += [ir.Call(function, x, y) for function in sorted(ir.BINARY_FUNCTIONS)] + [ir.Call("pow", x, ir.Number(2))]
    precision = np.finfo(x.type.dtype)
    for root, got, wanted in zip(roots, CompiledPlan(roots)(inputs), evaluate_rows(roots, inputs), strict=True):
        floor = 2e-16 if root.function == "elu" else precision.tiny  # Vespa's exp(x) - 1 cancels near 0
        np.testing.assert_allclose(got, wanted, rtol=4 * precision.eps, atol=floor, err_msg=root.function)


@pytest.mark.parametrize("target", targets())
@pytest.mark.parametrize("cell", ["float", "double"])
def test_remainders_are_exact(cell, target):
    generator = np.random.default_rng(0)
    x, y = given("x", cell, d0=1), given("y", cell, d0=1)
    divisors = generator.normal(size=(60_000, 1)).astype(x.type.dtype)
    quotients = np.sort(np.round(2.0 ** generator.uniform(-2, 70, 60_000)))[:, None].astype(x.type.dtype)
    near_multiples = np.nextafter(
        divisors * quotients, generator.choice([-np.inf, np.inf], divisors.shape).astype(x.type.dtype)
    )
    for dividends in (divisors * quotients, near_multiples):
        (got,) = CompiledPlan([x % y], target=targets()[target])({"x": dividends, "y": divisors})
        assert_within_ulps(got, np.fmod(dividends, divisors), 0)


@pytest.mark.parametrize("cell", ["float", "double"])
def test_remainders_by_a_power_of_two_are_exact(cell):
    x, powers = given("x", cell, d0=1), [1, 2, 2**32, 2**64]
    values = with_edges(np.random.default_rng(0).normal(size=400) * 2.0 ** np.arange(-20, 80, 0.25), x.type.dtype)
    for power, got in zip(powers, CompiledPlan([x % float(p) for p in powers])({"x": values[:, None]}), strict=True):
        with np.errstate(invalid="ignore"):
            assert_within_ulps(got.ravel(), np.fmod(values, float(power)), 0)


def test_a_number_is_rounded_before_it_meets_float_cells():
    x, number = given("x", d0=3), given("number")
    inputs = {"x": np.float32([[0.1, 0.2, 16777216]]), "number": np.array([16777217.0])}
    roots = [ir.Call("==", x, ir.Number(0.1)), ir.Map([x, number], ir.Call("==", ir.Parameter(0), ir.Parameter(1)))]
    assert [result.tolist() for result in CompiledPlan(roots)(inputs)] == [[[1, 0, 0]], [[0, 0, 1]]]
