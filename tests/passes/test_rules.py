import numpy as np
import pytest

from tests.passes.architectures import Layers
from tests.passes.programs import count, interface_of, maximum, optimised
from tf2rank.evaluator import as_rows, evaluate_rows
from tf2rank.ir import build
from tf2rank.ir.nodes import Call, Cast, Concat, Constant, Create, Generate, If, Input, Map, Number, Reduce, Side, Slice
from tf2rank.ir.program import Program
from tf2rank.ir.tensor import Tensor
from tf2rank.ir.types import SCALAR, tensor_type
from tf2rank.ir.walk import postorder
from tf2rank.passes.cost import work
from tf2rank.passes.pipeline import optimise_nodes


@pytest.fixture
def layers():
    return Layers()


def per_document(node):
    return work(Program({"y": node})).per_document


def one_hot(position, size):
    return Cast(Call("==", position, build.positions("d0", size, "double")), "float")


def test_steps_that_do_nothing_go(layers):
    x = layers.input("x", 2, 3)
    there = build.reshape(Cast(x * 1 + 0, "double"), ["d0", "d1"], {"d0": 6})
    back = Cast(build.reshape(there, ["d0"], {"d0": 2, "d1": 3}), "float")
    assert optimised(If(Number(0), x * 2, back), layers.inputs) is x


def test_a_product_with_zero_stays(layers):
    x = layers.input("x", 2)
    assert count(optimised(x * 0, {"x": np.float32([[np.inf, 1]])}), "*") == 1


def test_rounding_to_float_stays_unless_the_value_is_a_float(layers):
    cell = Slice(layers.input("x", 2), {"d0": Number(0)})
    assert optimised(build.rounded_to_float(cell), layers.inputs) is cell
    assert count(optimised(build.rounded_to_float(cell / 3), layers.inputs, rtol=0, atol=0), Create) == 1


def test_a_cell_of_a_list_is_still_rounded():
    listed = build.concat([Input("x", SCALAR), Number(1)], "d0", "float")
    optimised(Slice(listed, {"d0": Number(0)}), {"x": np.array([0.1])}, rtol=0, atol=0)


def test_a_slice_of_a_concat_reads_the_part(layers):
    user, item = layers.pair(3)
    both = Concat(user, item, "d0")
    assert optimised(build.view(both, {"d0": 3}, lambda at: {"d0": at["d0"] + 3}), layers.inputs) is item


def test_a_constant_slice_becomes_a_generate(layers):
    assert isinstance(optimised(Slice(layers.input("x", 2, 3), {"d0": Number(1)}), layers.inputs), Generate)


def test_a_large_outer_product_of_constants_is_not_stored(layers):
    [result] = optimise_nodes([layers.weights(d0=1000) * layers.weights(d1=1000)])
    assert isinstance(result, Call)


def test_weights_are_not_copied_to_be_renamed_or_split(layers):
    score = layers.cross()
    [before] = [node for node in postorder([score]) if isinstance(node, Constant) and node.type.shape == (256, 256)]
    constants = [node for node in postorder(optimise_nodes([score])) if isinstance(node, Constant)]
    assert sum(np.shares_memory(node.tensor.cells, before.tensor.cells) for node in constants) == 2


def test_batch_norm_leaves_only_products_biases_and_activations(layers):
    score = optimised(layers.normalised_mlp(), layers.inputs)
    assert [count(score, function) for function in ("*", "+", "-", "/")] == [3, 3, 0, 0]


@pytest.mark.parametrize(("mean", "spread"), [(1.7e9, 1e3), (1, 1e-5)])
def test_a_mean_that_is_large_against_the_spread_is_subtracted_first(layers, mean, spread):
    x = layers.input("x", 8)
    inputs = {"x": np.float32(layers.inputs["x"] * spread + mean)}
    optimised(layers.dense((x - mean) / spread, 4), inputs)


def test_arithmetic_before_a_jump_stays_as_written(layers):
    x = layers.input("x", 2)
    inputs = {"x": np.arange(2000, dtype=np.float32).reshape(-1, 2)}
    total = build.contract(x, build.constant(np.array([[1, 2], [3, 4]]), ["d0", "d1"], "float"), ["d0"])
    for value in (x * 0.1 * 30, total / 7, (total + 0.1) + 0.9):
        optimised(Call("floor", value), inputs, rtol=0, atol=0)


@pytest.mark.parametrize(("step", "products"), [(0, 1), (1e-3, 2)])
def test_a_scale_before_a_lambda_is_folded_only_if_its_pieces_meet(layers, step, products):
    scaled = layers.dense(layers.input("x", 4), 3) * layers.weights(mean=1, d0=3)
    pieces = build.cellwise(lambda value: build.where(value > 1, Call("sqrt", value) + step, value), scaled)
    assert count(optimised(pieces, layers.inputs), "*") == products


def test_a_difference_of_large_numbers_is_not_regrouped(layers):
    now, time = layers.pair(2)
    inputs = dict.fromkeys(layers.inputs, np.float32([[1.7e9, 1.6e9]]))
    optimised((time + now * -1) + 0.5, inputs)


def test_a_scale_of_zero_is_not_folded(layers):
    scale = build.constant(np.array([0, 1]), ["d0"], "float")
    optimised(layers.dense(layers.input("x", 2), 2) / scale, layers.inputs)


def test_a_shared_product_is_not_computed_twice(layers):
    hidden = layers.dense(layers.input("x", 10), 10)
    assert per_document(optimised(Call("sin", hidden * 2) * Call("cos", hidden * 3), layers.inputs)) == 100


def test_the_query_share_is_found_through_normalising_and_among_scalars(layers):
    user, item = layers.pair(4)
    parts = [item, layers.input("boost", side=Side.QUERY), user * item, user, layers.input("price")]
    features = (build.concat(parts, "d0", "float") - layers.weights(mean=50, d0=14)) / layers.weights(mean=3, d0=14)
    result = optimised(layers.dense(features, 10), layers.inputs, atol=1e-5)
    counted = work(Program({"y": result}))
    assert (counted.per_query, counted.per_document) == (50, 90)


def test_the_query_share_is_found_through_a_flattened_stack(layers):
    stacked = Concat(layers.input("user", 2, 4, side=Side.QUERY), layers.input("item", 3, 4), "d0")
    result = optimised(layers.dense(build.reshape(stacked, ["d0", "d1"], {"d0": 20}), 10), layers.inputs)
    assert per_document(result) == 120


def test_the_bias_goes_to_the_query_side(layers):
    result = optimised(layers.dense(build.concat(layers.pair(4), "d0", "float"), 3), layers.inputs)
    sums = [node.side for node in postorder([result]) if isinstance(node, Call) and node.function == "+"]
    assert sums == [Side.QUERY, Side.BOTH]


def test_a_scaled_one_hot_in_a_concat_becomes_a_row(layers):
    features = Concat(layers.input("x", 2), one_hot(Input("id", SCALAR), 50) * 3, "d0")
    ids = np.array([0, 49, 50, -1, -0.5, 2.5, np.nan, 7])
    assert per_document(optimised(layers.dense(features, 10), layers.inputs | {"id": ids})) == 20


def test_a_one_hot_stays_where_a_weight_is_infinite():
    weights = build.constant(np.array([1, np.inf]), ["d0"], "float")
    optimised(build.contract(one_hot(Input("id", SCALAR), 2), weights, ["d0"]), {"id": np.array([0.0, 1])})


@pytest.mark.parametrize("unknown_labels", ["ignored", "counted", "instead"])
def test_a_multi_hot_becomes_rows_by_label(layers, unknown_labels):
    bag = Input("bag", tensor_type("float", {"key": None}))
    ids = Constant(Tensor(tensor_type("double", {"key": None}), np.array([2.0, 40, -1, 2]), (list("abcd"),)))
    counts = build.contract(bag, one_hot(ids, 50), ["key"])
    unknown, first = Slice(bag, {"key": "z"}), one_hot(Number(0), 50)
    features = {"ignored": counts, "counted": counts + first * unknown, "instead": If(unknown, first, counts)}
    for labels in ("abcd", "adz"):
        value = Tensor(bag.type, np.arange(1, len(labels) + 1, dtype=np.float32), (list(labels),))
        assert per_document(optimised(layers.dense(features[unknown_labels], 10), {"bag": as_rows(value)})) == 0


def test_a_product_has_one_cell_type(layers):
    weights = Cast(layers.weights(d0=3), "double")
    result = optimised(Reduce(layers.input("x", 3) * weights, "sum"), layers.inputs)
    assert [factor.type.cell for factor in result.operands[0].operands] == ["double", "double"]


def test_leaky_relu_needs_no_lambda(layers):
    leaky = build.cellwise(lambda value: build.where(value > 0, value, value * 0.2), layers.input("x", 6))
    assert count(optimised(leaky, {"x": np.float32([[-2, 0, 3, np.inf, -np.inf, np.nan]])}), Map) == 0


def test_other_spellings_of_leaky_relu_need_no_lambda(layers):
    x = layers.input("x", 6)
    for leaky in (build.select(x > 0, x, x * 0.25), maximum(x * 0.25, x), Call("max", x, x * 0.25)):
        assert isinstance(optimised(leaky, {"x": np.float32([[-2, 0, 3, np.inf, -np.inf, np.nan]])}), Reduce)


def test_a_select_on_one_tensor_is_one_lambda(layers):
    x = layers.input("x", 6)
    assert optimised(build.select(x < 0, Call("exp", x) - 1, x * 2), layers.inputs).operands == (x,)


def test_a_select_by_one_number_is_an_if(layers):
    x, empty = layers.input("x", 6), layers.input("count") < 0
    result = optimised(build.select(empty, Number(0), If(empty, x * 2, x)), layers.inputs)
    assert isinstance(result, If)
    assert result.operands[2] is x


def test_scattered_scalars_become_one_list_that_is_normalised_at_once(layers):
    parts = []
    for number in range(1, 7):
        parts += [(layers.input(f"number{number}") - 100 * number) / (64 * number), layers.input(f"vector{number}", 2)]
    score = layers.dense(build.concat(parts, "d0", "float"), 3)
    [result] = optimise_nodes([score], interface_of(score).fields)
    np.testing.assert_allclose(*evaluate_rows([result, score], layers.inputs), atol=1e-6)
    assert [count(result, kind) for kind in (Create, "-", "/")] == [1, 1, 1]


def test_a_scalar_that_may_be_wider_than_float_is_shifted_before_it_is_rounded():
    listed = build.concat([Input(name, SCALAR) - 2.0**40 for name in "abcd"], "d0", "float")
    optimised(listed, dict.fromkeys("abcd", np.array([2.0**40 + 1])))


def test_a_one_hot_capped_at_one_is_still_a_lookup(layers):
    capped = build.call("min", one_hot(Input("id", SCALAR), 50), 1)
    assert per_document(optimised(layers.dense(capped, 10), {"id": np.array([3.0, 50])})) == 0


def test_gelu_needs_neither_tanh_nor_pow(layers):
    x = layers.input("x", 50)
    gelu = optimised(0.5 * x * (1 + Call("tanh", 0.79788456 * (x + 0.044715 * build.call("pow", x, 3)))), layers.inputs)
    assert [count(gelu, kind) for kind in ("sigmoid", "pow", Map, "*")] == [1, 0, 0, 5]


def test_layer_norm_centres_once_and_squares_in_a_dot_product(layers):
    result = optimised(layers.layer_norm(layers.input("x", 32)), layers.inputs)
    assert (count(result, "-"), per_document(result)) == (1, 32)


def test_attention_multiplies_only_the_products_for_each_item(layers):
    item, history = build.rename(layers.input("item", 6), {"d0": "d1"}), layers.input("history", 9, 6, side=Side.QUERY)
    parts = [build.broadcast(item, {"d0": 9}, "float"), history, item - history, item * history]
    weights = build.constant(np.random.default_rng(0).normal(size=(24, 5)), ["d1", "d2"], "float")
    result = optimised(build.contract(build.concat(parts, "d1", "float"), weights, ["d1"]), layers.inputs, atol=1e-5)
    assert per_document(result) == 9 * 6 * 5 + 6 * 5


def test_a_layer_with_few_outputs_has_them_first_in_its_weights(layers):
    result = optimised(build.contract(layers.input("x", 200), layers.weights(d0=200, d1=3), ["d0"]), layers.inputs)
    assert [node.type.shape for node in postorder([result]) if isinstance(node, Constant)] == [(3, 200)]


def test_a_layer_on_each_item_of_a_list_sums_its_last_dimension(layers):
    listed = tensor_type("float", {"position": None, "d0": 20})
    items = as_rows(Tensor(listed, np.arange(40, dtype=np.float32).reshape(2, 20), (["0", "1"],)))
    layer = build.contract(Input("items", listed), layers.weights(d0=20, d1=3), ["d0"])
    result = optimised(Reduce(Call("relu", layer), "sum", ["position"]), {"items": items}, atol=1e-4)
    assert [node.type.shape for node in postorder([result]) if isinstance(node, Constant)] == [(3, 20)]
