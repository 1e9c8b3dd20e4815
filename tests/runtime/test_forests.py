import functools
import math
import operator
import random

import numpy as np
import pytest

from tests.runtime.support import assert_agrees, given, schedule_of, targets
from tf2rank.evaluator import evaluate_rows
from tf2rank.ir import build
from tf2rank.ir import nodes as ir
from tf2rank.ir.forests import forest_of
from tf2rank.ir.trees import gathered, with_trees, written_out
from tf2rank.lowering.spreading import spread
from tf2rank.runtime import CompiledPlan
from tf2rank.runtime.kernels import Forest

VALUES = [-math.inf, -2, -0.0, 0, 0.5, 1, math.nextafter(1, 2), 2, 3, 7, 1e30, math.inf, math.nan]
FEATURES = [given("x"), given("q", side=ir.Side.QUERY), ir.Slice(given("v", d0=2), {"d0": ir.Number(1)})]


def condition(generator):
    feature, threshold = generator.choice(FEATURES), ir.Number(generator.choice(VALUES))
    test = generator.choice(["<", "<=", ">", ">=", "==", "!="])
    return generator.choice(
        [
            lambda: ir.Call(test, feature, threshold),
            lambda: ir.Call(test, threshold, feature),
            lambda: ir.Call("!", ir.Call(test, feature, threshold)),
            lambda: ir.Call(generator.choice(["&&", "||"]), ir.Call("isNan", feature), condition(generator)),
            lambda: ir.Member(feature, generator.sample([-2, 0, 1, 3, 7], 2)),
            lambda: ir.Member(feature, generator.sample(VALUES, 3)),
            lambda: ir.Call(test, feature * 0.5 + FEATURES[0], FEATURES[1]),
            lambda: feature,
        ]
    )()


def tree(generator, depth):
    if depth == 0 or generator.random() < 0.15:
        return ir.Number(generator.randrange(-999, 999))
    return ir.If(condition(generator), tree(generator, depth - 1), tree(generator, depth - 1))


def inputs(rows, query_rows):
    choose = np.random.default_rng(0).choice
    return {"x": choose(VALUES, rows), "q": choose(VALUES, query_rows), "v": choose(VALUES, (rows, 2))}


@pytest.mark.parametrize("seed", range(6))
def test_every_kind_of_test_takes_the_branch_that_the_evaluator_takes(seed):
    generator = random.Random(seed)
    trees = [tree(generator, 4) for _ in range(11)]
    terms = [ir.Number(0.5), *trees, FEATURES[0] > 0, trees[0]]
    roots = [functools.reduce(operator.add, terms) if seed % 2 else build.balanced(terms, operator.add)]
    assert sum(isinstance(step.kernel, Forest) for step in schedule_of(roots).tile_steps) == 1
    assert_agrees(roots, inputs(300, 300 if seed < 4 else 1), tolerance=0)


def test_a_tree_may_test_another_and_be_of_any_depth():
    inner = ir.Number(0)
    for bound in range(3000):
        inner = ir.If(FEATURES[0] < bound, ir.Number(bound), inner)
    outer = ir.Number(-1)
    for bound in range(20):
        outer = ir.If(inner > bound * 150, ir.Number(bound), outer)
    assert_agrees([outer, inner], {"x": np.array([-5, 17.5, 2998.5, 5000, math.nan])}, tolerance=0)


FLOATS = np.float32(
    [-math.inf, -3e38, -2, -1e-45, -0.0, 0, 0.1, np.nextafter(np.float32(0.1), 0), 1, math.inf, math.nan]
)
THRESHOLDS = [*FLOATS.tolist(), 0.1, 1e-60, -1e300, 1e300, math.nextafter(1, 2)]


def comparing_tree(generator, depth):
    if depth == 0 or generator.random() < 0.15:
        return ir.Number(generator.random())
    feature = generator.choice(FEATURES)
    test = ir.Call(generator.choice(["<", "<=", ">", ">="]), feature, ir.Number(generator.choice(THRESHOLDS)))
    test = generator.choice([test, test, ir.Call("!", test), ir.Call("||", ir.Call("isNan", feature), test)])
    return ir.If(test, comparing_tree(generator, depth - 1), comparing_tree(generator, depth - 1))


@pytest.mark.parametrize("target", targets())
def test_a_sweep_gives_what_a_walk_gives(target):
    generator, choose = random.Random(0), np.random.default_rng(0).choice
    trees = [comparing_tree(generator, 3) for _ in range(45)]
    roots = [forest_of(trees)]
    assert any(getattr(step.kernel, "sweeps", False) for step in schedule_of(roots).tile_steps)
    rows = {name: choose(FLOATS, shape).astype(float) for name, shape in {"x": 423, "q": 423, "v": (423, 2)}.items()}
    rows["x"][[130, 250]] = 0.1, math.nextafter(1, 2)  # no floats, so their blocks are walked
    plan = CompiledPlan(roots, target=targets()[target])
    assert_agrees([functools.reduce(operator.add, trees)], rows, tolerance=0, plan=plan)


@pytest.mark.parametrize("seed", range(4))
def test_a_forest_has_the_value_of_its_nested_ifs(seed):
    generator, rows = random.Random(seed), inputs(200, 1)
    trees = [tree(generator, 4) for _ in range(9)]
    total = functools.reduce(operator.add, trees)
    forest = forest_of([forest_of(trees[:4]), *trees[4:6], forest_of(trees[6:])])
    expected, *others = evaluate_rows([total, forest, *written_out([forest]), *gathered(with_trees([total]))], rows)
    assert [other.tolist() for other in others] == [expected.tolist()] * 3
    assert forest.trees.bounds[0] <= expected.min() <= expected.max() <= forest.trees.bounds[1]


def test_a_forest_runs_for_each_item_of_a_list():
    trees = [ir.If(FEATURES[0] < bound, ir.Number(bound), ir.Number(1)) for bound in (2, 4)]
    items = given("items", d0=3)
    [scores] = evaluate_rows([spread(forest_of(trees), [items])], {"items": np.array([[1.0, 3.0, 5.0]])})
    assert scores.tolist() == [[6, 5, 2]]
