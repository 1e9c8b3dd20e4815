"""From a SavedModel through the package's text to a gradient, against tf.GradientTape."""

import numpy as np
import pytest

import tf2rank
from tests.recorded import Case
from tf2rank.model import runner_of

tf = pytest.importorskip("tensorflow")

KINKS = np.float32([[0, 0, 1, -1], [6, 6, -0.5, 0.5], [0.3, -2, 30, -30]])
LABELS = np.eye(4, dtype=np.float32)[1]

FUNCTIONS = {
    "relu": tf.nn.relu,
    "relu6": tf.nn.relu6,
    "leaky_relu": tf.nn.leaky_relu,
    "elu": tf.nn.elu,
    "selu": tf.nn.selu,
    "softplus": tf.nn.softplus,
    "softsign": tf.nn.softsign,
    "swish": lambda x: x * tf.sigmoid(x),
    "gelu": tf.nn.gelu,
    "gelu_tanh": lambda x: tf.nn.gelu(x, approximate=True),
    "tanh": tf.tanh,
    "abs": tf.abs,
    "sign": lambda x: tf.sign(x) * x,
    "log1p": lambda x: tf.math.log1p(x / 40),
    "expm1": lambda x: tf.math.expm1(x / 10),
    "erfc": tf.math.erfc,
    "asinh": tf.asinh,
    "atanh": lambda x: tf.atanh(x / 40),
    "round": lambda x: tf.round(x) + x,
    "floormod": lambda x: x % 0.7,
    "truncate": lambda x: tf.cast(tf.cast(x, tf.int32), tf.float32) + x,
    "clip": lambda x: tf.clip_by_value(x, -1.0, 6.0),
    "clip_op": lambda x: tf.raw_ops.ClipByValue(t=x, clip_value_min=-1.0, clip_value_max=6.0),
    "maximum": lambda x: tf.maximum(x, x[:, ::-1] * x[:, :1]) + tf.minimum(x[:, :1], x),
    "pow": lambda x: tf.pow(tf.abs(x[:, 2:3]), x / 10),
    "divide_no_nan": lambda x: tf.math.divide_no_nan(x[:, ::-1], x),
    "softmax": tf.nn.softmax,
    "log_softmax": tf.nn.log_softmax,
    "cross_entropy": lambda x: x + tf.nn.softmax_cross_entropy_with_logits(x * 0 + LABELS, x)[:, None],
    "sparse_cross_entropy": lambda x: x + tf.nn.sparse_softmax_cross_entropy_with_logits(tf.argmin(x, 1), x)[:, None],
    "reduce_max": lambda x: x * tf.reduce_max(x, 1, keepdims=True),
    "reduce_prod": lambda x: x + tf.reduce_prod(x, 1, keepdims=True),
    "cumsum": lambda x: tf.cumsum(x, 1, reverse=True),
    "gather": lambda x: tf.gather(x, [3, 3, 0, 1], axis=1),
    "pad": lambda x: tf.pad(x[:, 1:3], [[0, 0], [1, 1]]),
    "l2_normalize": lambda x: tf.math.l2_normalize(x, 1),
}


def tape_gradient(function, inputs, output, cell):
    tensors = {name: tf.constant(values) for name, values in inputs.items()}
    with tf.GradientTape() as tape:
        tape.watch([tensor for tensor in tensors.values() if tensor.dtype.is_floating])
        chosen = function(**tensors)[output]
        chosen = chosen if cell is None else chosen[..., cell]
    return {name: value for name, value in tape.gradient(chosen, tensors).items() if value is not None}


def all_functions(x):
    return {name: tf.reduce_sum(function(x) * [1, 2, 3, 5], 1) for name, function in FUNCTIONS.items()}


@pytest.fixture(scope="module")
def functions_model(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("saved"))
    traced = tf.function(all_functions).get_concrete_function(tf.TensorSpec([None, 4], name="x"))
    tf.saved_model.save(tf.Module(), folder, signatures=traced)
    return tf2rank.convert(folder)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_ops_at_their_kinks_and_ties(functions_model, name):
    expected = tape_gradient(all_functions, {"x": KINKS}, name, None)["x"]
    np.testing.assert_allclose(functions_model.gradient({"x": KINKS}, of=name)["x"], expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", ["ranker", "listwise_fixed", "listwise_open", "multi_task", "conv2d", "cond_on_query"])
@pytest.mark.parametrize("precompute", [False, True])
def test_saved_models(name, precompute):
    case = Case(name)
    model = tf2rank.convert(case.saved, **case.options, precompute=precompute)
    output = next(output for output in runner_of(model).package.interface.outputs if output.dtype == "float32")
    loaded = tf.saved_model.load(str(case.saved))
    cell = 1 if output.step.width > 1 else None
    expected = tape_gradient(loaded.signatures["serving_default"], case.inputs, output.name, cell)
    found = model.gradient(case.inputs, of=f"{output.name}[{cell or 0}]")
    assert expected
    for input_name, values in expected.items():
        assert found[input_name].dtype == case.inputs[input_name].dtype
        np.testing.assert_allclose(found[input_name], tf.convert_to_tensor(values), rtol=1e-3, atol=1e-5)


def test_a_model_with_several_numbers_needs_to_be_told_which(functions_model):
    with pytest.raises(tf2rank.Error, match="no single score"):
        functions_model.gradient({"x": KINKS})
