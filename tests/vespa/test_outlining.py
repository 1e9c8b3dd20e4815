import pickle
import re

import numpy as np
import pytest

from tests.vespa.models import dense, forest, package_of, recurrence, tensor_input, two_towers
from tf2rank.evaluator import evaluate_rows
from tf2rank.ir.build import constant, reshape
from tf2rank.ir.nodes import Call, If, Input, Map, Number, Parameter, Reduce, Side
from tf2rank.ir.program import Program
from tf2rank.ir.types import SCALAR
from tf2rank.vespa import TooDeep
from tf2rank.vespa.package.warnings import package_warnings

X = tensor_input("x", "tensor<float>(d0[6])")


def test_functions_are_named_after_layers_and_keep_their_origins():
    package = package_of(two_towers())
    assert list(package.functions) == ["model_user_tower", "model_wide", "model_item_tower", "model_y"]
    assert package.function_nodes["model_wide"].origin == "StatefulPartitionedCall/functional_1/wide/MatMul"
    assert package.constants["model_wide_kernel"].origin == "wide/kernel"


def test_equal_subexpressions_are_computed_once():
    package = package_of(Call("exp", X) / Reduce(Call("exp", X), "sum"))
    assert "".join(package.functions.values()).count("exp(") == 1


def test_query_work_is_apart_from_document_work():
    query = Call("exp", tensor_input("q", "tensor<float>(d0[6])", Side.QUERY))
    assert "exp(query(q))" in package_of(query * X).functions.values()


def test_a_generate_slices_a_name():
    package = package_of(reshape(Call("exp", X), ["d0"], {"d0": 2, "d1": 3}))
    assert package.functions["model_value"] == "exp(attribute(x))"
    assert "(model_value{" in package.functions["model_y"]


def test_a_product_stays_with_its_sum_even_if_shared():
    product = X * constant(np.arange(6), ["d0"], "float")
    package = package_of(Reduce(product, "sum") + Call("exp", product))
    assert "reduce(attribute(x) * constant(model_constant), sum, d0)" in package.functions["model_y"]


def test_scalar_arithmetic_is_apart_from_tensors():
    total = Reduce(X, "sum")
    for power in range(1, 6):
        total = Call("sin", total) * power + 1.0
    functions = package_of(total).functions
    assert functions["model_value"] == "reduce(attribute(x), sum, d0)"
    assert "reduce" not in functions["model_y"]


def test_tensor_functions_do_not_nest_deeply(vespa):
    node = X
    for _ in range(45):
        node = Map([node], Parameter(0) + 1.0)
    package = package_of(node)
    assert max(text.count("map(") for text in package.functions.values()) <= 10
    assert vespa(package, {"x": np.zeros((1, 6), "f4")}, 1)["y"].tolist() == [[45.0] * 6]


def test_a_forest_is_one_flat_sum_of_trees_over_scalar_functions():
    package = package_of(forest(40, 3))
    trees = package.functions["model_forest"].split(" +\n")
    assert len(trees) == 40
    for tree in trees:
        tests = r"model_x_\d < [-\d.]+|!\(model_x_\d >= [-\d.]+\)"
        assert set(re.sub(rf"if\(({tests}),|[-\d.e]+", "", tree)) <= set(", )")
        assert tree.endswith(", 0.25)")
    assert package.functions["model_y"] == "model_forest + 0.5"
    assert package.listing.outline.fast_forest


def test_fast_forest_is_off_where_float32_would_change_a_path():
    assert not package_of(forest(4, 2, threshold=float)).listing.outline.fast_forest
    trees = [If(Input("s", SCALAR) < limit, Number(1), Number(2)) for limit in (0.5, 1.0)]
    assert not package_of(trees[0] + trees[1]).listing.outline.fast_forest
    assert package_of(trees[0] + trees[1], {"s": {"dtype": "float32"}}).listing.outline.fast_forest


@pytest.mark.parametrize("stateless", [False, True])
def test_vespa_agrees_on_a_forest_in_a_file_of_its_own(vespa, stateless):
    program, rows = forest(60, 4), {"x": np.random.default_rng(0).integers(-8, 8, (20, 5)).astype("f4") / 10}
    found = vespa(package_of(program, stateless=stateless), rows, 20)["y"]
    np.testing.assert_allclose(found, evaluate_rows([program.score], rows)[0])


def test_a_deep_model_is_cut_only_where_it_must_be():
    node = X
    for layer in range(300):
        node = dense(node, 6, f"layer_{layer}")
    assert len(package_of(node).functions) < 100


def test_a_long_chain_runs_with_a_warning(vespa):
    program, rows = recurrence(240), {"x": np.array([0.1, 0.3])}
    package = pickle.loads(pickle.dumps(package_of(program)))
    assert "chain of 240" in package_warnings(package)[0]
    np.testing.assert_allclose(vespa(package, rows, 2)["y"], evaluate_rows([program.score], rows)[0])


def test_too_long_a_chain_is_refused():
    assert package_of(recurrence(255)).score_function
    with pytest.raises(TooDeep) as raised:
        package_of(recurrence(256))
    assert (raised.value.depth, raised.value.limit) == (256, 255)


def test_outputs_that_are_one_value_or_need_no_work_each_get_a_function(vespa):
    doubled = X * 2.0
    program = Program({"a/b:0": doubled, "å}\n": doubled, "same": X, "two": Number(2)})
    found = vespa(package_of(program), {"x": np.ones((1, 6), "f4")}, 1)
    assert {name: value.flat[0] for name, value in found.items()} == {"a/b:0": 2, "å}\n": 2, "same": 1, "two": 2}
