import numpy as np
import pytest

from tests.passes.architectures import NAMES, Layers
from tests.passes.programs import count, interface_of, optimised
from tests.passes.random_programs import RandomProgram
from tf2rank.evaluator import evaluate_rows
from tf2rank.ir.nodes import Call, Cast, Constant, Generate, If, Input, Number, Rename, Side, Slice, originating_in
from tf2rank.ir.program import Program
from tf2rank.ir.trees import written_out
from tf2rank.ir.types import SCALAR
from tf2rank.ir.walk import postorder, structure
from tf2rank.passes import optimise
from tf2rank.passes.patterns import Product, keeps_order
from tf2rank.passes.pipeline import optimise_nodes
from tf2rank.passes.rewrite import Rules, rewrite
from tf2rank.passes.rules.layout import Roles
from tf2rank.passes.slow_forms import slow_forms
from tf2rank.passes.view import View
from tf2rank.vespa import Deployment, build_package


@pytest.mark.parametrize("cell", ["float", "double"])
@pytest.mark.parametrize("first_seed", range(0, 150, 30))
def test_random_programs_keep_their_values(first_seed, cell):
    precision = 1e-5 if cell == "float" else 1e-12
    for seed in range(first_seed, first_seed + 30):
        program = RandomProgram(seed, cell)
        results = evaluate_rows(optimise_nodes(program.roots), program.inputs)
        for before, after in zip(evaluate_rows(program.roots, program.inputs), results, strict=True):
            scale = 1 + np.abs(before).max()
            np.testing.assert_allclose(*np.broadcast_arrays(after, before), atol=precision * scale, err_msg=f"{seed=}")


@pytest.mark.parametrize("name", NAMES)
def test_no_form_that_vespa_runs_slowly_is_left(name):
    layers = Layers()
    score = optimised(getattr(layers, name)(), layers.inputs, atol=1e-5)
    package = build_package(Program({"y": score}, score=score), interface_of(score), Deployment(), {})
    assert slow_forms(package.cost) == []
    for node in postorder([package.program.score]):
        assert node.type.is_scalar or node.type.cell == "float"
        assert 1 not in node.type.shape
        assert not isinstance(node, Cast)
        assert node.side != Side.CONSTANT or node.free or isinstance(node, Number | Constant)
        if isinstance(node, Rename):
            assert keeps_order(node.operands[0], node.names)
        if isinstance(node, Generate):
            assert View.of(node) is not None
        if isinstance(node, Call) and node.type.dimensions:
            assert node.function not in ("neg", "pow")
        if Product.of(node) and not node.type.is_scalar:
            assert Roles.of(node).fits_a_kernel()
            assert not Roles.of(node).has_weights_transposed()


def test_a_plain_network_needs_no_rename():
    layers = Layers()
    result = optimise(Program({"y": layers.tower(layers.input("x", 9), 8, 7, 6)})).results["y"]
    assert count(result, Rename) == 0


def test_the_same_program_gives_the_same_result():
    assert structure(optimise_nodes([Layers().attention()])) == structure(optimise_nodes([Layers().attention()]))


def test_origins_are_kept():
    layers = Layers()
    with originating_in("dense/MatMul"):
        product = layers.dense(layers.input("x", 4), 3)
    with originating_in("norm/mul"):
        scaled = layers.batch_norm(product)
    [result] = optimise_nodes([scaled])
    assert [node.origin for node in postorder([result]) if Product.of(node)] == ["dense/MatMul"]


def test_trees_stay_whole_while_their_features_are_optimised():
    layers = Layers()
    x = layers.input("x", 3)

    def tree(cell):
        same = [If(Slice(x * 1, {"d0": Number(2)}) < 0, Number(1), Number(2), 0.5) for _ in range(2)]
        return If(Slice(x * 1, {"d0": Number(cell)}) < 0, *same, 0.25)

    [forest] = written_out([optimised(tree(0) + tree(1), layers.inputs)])
    assert (count(forest, If), count(forest, Slice), count(forest, "*")) == (6, 3, 0)
    assert forest.operands[0].probability == 0.25


def test_depth_is_no_concern():
    node = x = Input("x", SCALAR)
    for _ in range(3000):
        node = Call("sin", node * 1) + x
    assert count(optimised(node, {"x": np.array([0.1])}), "*") == 0


def test_rules_that_undo_each_other_come_to_an_end():
    rules = Rules()
    rules.on(Call)(lambda node, context: Call("+", *node.operands[::-1]))
    [result] = rewrite([Input("x", SCALAR) + 1], rules)
    assert evaluate_rows([result], {"x": np.array([2.0])})[0] == 3
