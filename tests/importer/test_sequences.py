"""Sequence models as a whole: Keras's layers, Vespa's depth limit, and the forms that their speed depends on."""

import re

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import tf2rank
from tests.importer.harness import Trial, case
from tests.importer.inputs import floats, rows, weights
from tests.recorded import Case
from tf2rank.ir.nodes import Call, Constant, Reduce, Side
from tf2rank.ir.walk import postorder
from tf2rank.vespa.package.reader import read_package

TOKENS = np.int32([[3, 1, 4, 1], [5, 9, 0, 0], [2, 0, 6, 0], [7, 0, 0, 0]])


def masked_layers(api):
    layers, tokens = api.layers, api.Input([4], dtype="int32", name="tokens")
    embedded = layers.Embedding(10, 4, mask_zero=True, embeddings_initializer="glorot_normal")(tokens)
    outputs = {
        "backwards": layers.LSTM(2, return_sequences=True, go_backwards=True, dropout=0.5)(embedded),
        "causal": layers.MultiHeadAttention(2, 3)(embedded, embedded, use_causal_mask=True),
        "additive": layers.AdditiveAttention()([embedded, embedded]),
    }
    return api.Model(tokens, outputs)


@pytest.mark.parametrize("api", [keras, tf_keras], ids=["keras3", "keras2"])
def test_masked_layers_agree_with_keras(api, tmp_path):
    api.utils.set_random_seed(0)
    model = masked_layers(api)
    model.export(str(tmp_path))
    tf2rank.convert(tmp_path).save(tmp_path / "app")
    actual = tf2rank.load(tmp_path / "app", engine="numpy")({"tokens": TOKENS})
    for name, expected in model(TOKENS).items():
        np.testing.assert_allclose(actual[name], expected, rtol=1e-5, atol=1e-6, err_msg=name)


def masked_gru(steps, layers, style):
    def step(state, item):
        x, is_real = item
        gates = tf.split(tf.concat([x, state], 1) @ weights(4, 4), 2, axis=1)
        update = tf.sigmoid(gates[0])
        return tf.where(is_real, update * state + (1 - update) * tf.tanh(gates[1]), state)

    def model(x):
        states = tf.transpose(x, [1, 0, 2])
        is_real = states[..., :1] > 0
        for _ in range(layers):
            states = tf.scan(step, (states, is_real), tf.zeros_like(x[:, 0]), name="encoder")
        return states[-1]

    return Trial(case(x=floats(None, steps, 2), style=style)(model))


@pytest.mark.parametrize(("layers", "style"), [(1, "v1"), (2, "graph")])
def test_a_loop_too_deep_names_a_length_that_fits(layers, style, vespa):
    with pytest.raises(tf2rank.Error, match=r"loop 'encoder(_1)?/while' takes 260 steps") as raised:
        _ = masked_gru(260, layers, style).package
    fitting = int(re.search(r"up to (\d+) steps would fit", str(raised.value))[1])
    assert fitting >= 200  # a step takes three functions unless the cheap ones are repeated, and Vespa allows 255
    longest = masked_gru(fitting, layers, style)
    longest.check_in_vespa(vespa) if layers == 1 else longest.check("numpy")


def test_an_error_names_the_turn():
    def model(x):
        def step(turn, state):
            return turn + 1, state + tf.cond(turn < 3, lambda: x, lambda: tf.reduce_sum(x, name="total") * x)

        return tf.while_loop(lambda turn, _: turn < 4, step, (0, x))[1]

    with pytest.raises(tf2rank.Error, match=r"node 'while/3/[^']*total' \(op 'Sum'"):
        _ = Trial(case(x=rows([1.0, 2.0]))(model)).package


def optimised_nodes(name, folder):
    model = Case(name)
    tf2rank.convert(model.saved, **model.options).save(folder / "app")
    return postorder(read_package(folder / "app", None).program.results.values())


def products(nodes):
    sums = [node for node in nodes if isinstance(node, Reduce) and node.aggregator == "sum"]
    return [node for node in sums if isinstance(node.operands[0], Call) and node.operands[0].function == "*"]


@pytest.mark.parametrize("name", ["keras2_lstm", "keras3_gru"])
def test_a_history_from_the_query_costs_a_document_one_product(name, tmp_path):
    nodes = optimised_nodes(name, tmp_path)
    assert len([node for node in products(nodes) if node.side & Side.DOCUMENT]) == 1
    matrices = {node.attributes() for node in nodes if isinstance(node, Constant) and len(node.type.names) == 2}
    assert len(matrices) == 2  # all steps share the input's and the state's weights


def fits_a_matrix_kernel(product):
    """Float operands that have the same leading dimensions, and then at most two, of which one is summed."""
    left, right = (operand.type for operand in product.operands[0].operands)
    shared = tuple(name for name in left.names if name in right.names and name not in product.dimensions)
    return len(product.dimensions) == 1 and all(
        side.cell == "float" and side.names[: len(shared)] == shared and len(side.names) <= len(shared) + 2
        for side in (left, right)
    )


@pytest.mark.parametrize(("name", "at_least"), [("conv1d", 3), ("attention_block", 9), ("target_attention", 4)])
def test_products_have_the_shapes_of_vespas_kernels(name, at_least, tmp_path):
    found = products(optimised_nodes(name, tmp_path))
    assert len(found) >= at_least
    assert [node for node in found if not fits_a_matrix_kernel(node)] == []
