import math
import re

import numpy as np
import pytest

from tests.runtime.support import assert_agrees, given, normal_inputs, schedule_of, targets, weights
from tf2rank.ir import build
from tf2rank.ir import nodes as ir
from tf2rank.machine.target import Target
from tf2rank.runtime import CompiledPlan
from tf2rank.runtime.codegen import jit
from tf2rank.runtime.kernels import Product

QUERY = ir.Side.QUERY


def layers(x, *widths):
    for width in widths:
        ((name, size),) = x.type.dimensions
        other = "b" if name == "a" else "a"
        matrix = weights(x.type.cell, width, **{name: size, other: width}) * size**-0.5
        x = ir.Call("relu", build.contract(x, matrix, [name]) + weights(x.type.cell, **{other: width}))
    return x


PRODUCTS = {
    "layers": lambda: layers(given("x", a=136), 200, 70, 33, 5, 2),
    "double": lambda: layers(given("x", "double", a=40), 50, 37),
    "weights stored output first": lambda: build.contract(given("x", b=9), weights(a=21, b=9), ["b"]),
    "sequence": lambda: build.contract(given("x", a=7, b=12), weights(b=12, c=4, d=8), ["b"]),
    "two summed": lambda: build.contract(given("x", a=3, b=5, c=6), weights(a=3, c=6, d=20), ["a", "c"]),
    "batched weights": lambda: build.contract(given("x", a=3, b=6), weights(a=3, b=6, c=18), ["b"]),
    "scores": lambda: build.contract(given("x", a=2, b=20, d=8), given("y", a=2, c=20, d=8), ["d"]),
    "values": lambda: build.contract(given("x", a=2, b=13, c=5), given("y", a=2, c=5, d=19), ["c"]),
    "query tokens": lambda: build.contract(given("q", side=QUERY, a=8, c=16), given("x", b=11, c=16), ["c"]),
    "mixed cells": lambda: build.contract(given("x", "double", a=9), weights(a=9, b=9), ["a"]),
}


@pytest.mark.parametrize("target", targets())
@pytest.mark.parametrize("name", PRODUCTS)
def test_products_agree_for_every_remainder_of_rows(name, target):
    roots = [PRODUCTS[name]()]
    assert any(isinstance(step.kernel, Product) for step in schedule_of(roots).tile_steps)
    plan = CompiledPlan(roots, target=targets()[target])
    for rows in (1, 2, 4, 6, 11, 17, 101):
        assert_agrees(roots, normal_inputs(roots, rows), 1e-12 if name == "double" else 1e-5, plan)


def test_a_row_scores_the_same_alone_and_anywhere_in_a_batch():
    roots = [layers(given("x", a=50), 128, 64, 8)]
    plan, inputs = CompiledPlan(roots), normal_inputs(roots, 23)
    alone = [plan({"x": row[None]})[0][0] for row in inputs["x"]]
    np.testing.assert_array_equal(plan(inputs)[0], alone)


def test_a_zero_times_an_infinite_weight_is_still_nan():
    cells = np.ones((64, 64))
    cells[3, 5] = math.inf
    root = build.contract(ir.Call("relu", given("x", a=64)), build.constant(cells, ["a", "b"], "float"), ["a"])
    (result,) = CompiledPlan([root])({"x": np.zeros((1, 64), np.float32)})
    assert np.flatnonzero(np.isnan(result)).tolist() == [5]


def test_the_query_tower_is_not_among_the_steps_for_each_row():
    score = build.contract(layers(given("q", side=QUERY, a=30), 40, 20), layers(given("x", a=10), 30, 20), ["a"])
    schedule = schedule_of([score])
    assert [step.kernel.width.size for step in schedule.call_steps] == [40, 20]
    assert [step.kernel.width.size for step in schedule.tile_steps if isinstance(step.kernel, Product)] == [30, 20]


def test_unrolled_steps_share_their_kernels_and_weights():
    state, recurrent = given("state", a=32), weights(a=32, b=32) * 0.2
    for step in range(100):
        mixed = build.rename(build.contract(state, recurrent, ["a"]), {"b": "a"})
        state = ir.Call("tanh", mixed + ir.Slice(given("x", a=32, t=100), {"t": ir.Number(step)}) * (step + 2))
    steps = schedule_of([state]).tile_steps
    assert len({step.kernel for step in steps}) <= 3
    assert len({step.arguments[2].buffer for step in steps if isinstance(step.kernel, Product)}) == 1
    assert_agrees([state], normal_inputs([state], 3), 1e-4)


@pytest.mark.parametrize(
    ("target", "instruction"),
    [
        (Target("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"), r"fmla\s+v\d+\.4s"),
        (Target("x86_64-unknown-linux-gnu", "haswell", "+avx,+avx2,+fma"), r"vfmadd\d+ps.*ymm"),
        (Target("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx,+avx2,+fma,+avx512f"), r"vfmadd\d+ps.*zmm"),
    ],
    ids=["neon", "avx2", "avx512"],
)
def test_compiles_to_the_vectors_of_other_processors(target, instruction):
    hidden = ir.Call("erf", layers(ir.Slice(weights(a=40, b=9), {"b": given("id")}), 70, 40))
    schedule = schedule_of([ir.Reduce(hidden, "max")], target)
    assert re.search(instruction, jit.assembly([step.kernel for step in schedule.tile_steps], target))
