"""Inputs that do not come with each row: those that --constant fixes, and a query that is sent once."""

import numpy as np
import pytest
import tensorflow as tf
from click.testing import CliRunner

import tf2rank
from tests.agreement.models import save_function, weights
from tf2rank.cli import main

X = weights(6, 3)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    def score(x, training, k, position):
        hidden = tf.cond(training, lambda: tf.nn.dropout(x, 0.5), lambda: x)
        return {"y": tf.reduce_sum(tf.math.top_k(tf.concat([hidden, position], 1), k).values, 1)}

    specs = {"training": tf.TensorSpec([], tf.bool), "k": tf.TensorSpec([], tf.int32)}
    return save_function(tmp_path_factory.mktemp("saved"), score, x=[None, 3], position=[None, 1], **specs)


def answer(saved, **inputs):
    model = tf.saved_model.load(str(saved))
    return model.signatures["serving_default"](**{name: tf.constant(value) for name, value in inputs.items()})["y"]


def test_the_refusal_names_the_constants_that_cure_it(saved, tmp_path):
    def summed(x, axis):
        return {"y": tf.reduce_sum(x, axis)}

    with pytest.raises(tf2rank.Error, match=r"--constant axis=N"):
        tf2rank.convert(save_function(tmp_path, summed, x=[None, 2, 2], axis=tf.TensorSpec([], tf.int32)))
    with pytest.raises(tf2rank.Error, match=r"random numbers.*--constant training=false"):
        tf2rank.convert(saved, constants={"k": 2})


def test_constants_from_the_command_line(saved, tmp_path):
    options = ["--constant", "training=False", "--constant", "k=2", "--constant", "position=0.25"]
    assert not CliRunner().invoke(main, ["convert", str(saved), "-o", str(tmp_path / "app"), *options]).exit_code
    model = tf2rank.load(tmp_path / "app")
    given = {"x": X, "training": False, "k": 2, "position": np.full((6, 1), 0.25, np.float32)}
    assert list(model.inputs) == ["x"]
    for scores in (model({"x": X})["y"], model(given)["y"], model.rank({"k": 2}, {"x": X})):
        np.testing.assert_allclose(scores, answer(saved, **given), rtol=1e-6)
    for call in (lambda: model(given | {"k": 3}), lambda: model.rank({"training": True}, {"x": X})):
        with pytest.raises(tf2rank.Error, match="was fixed at"):
            call()
    assert tf2rank.verify(saved, package=tmp_path / "app", rows=32)


@pytest.mark.parametrize(
    ("constants", "message"),
    [
        ({"train": False}, "no input"),
        ({"k": "many"}, "such as 1"),
        ({"k": 2.5}, "'k'"),
        ({"k": [1, 2]}, "shape"),
        ({"k": None}, "must be a number"),
    ],
)
def test_a_wrong_constant(saved, constants, message):
    with pytest.raises(tf2rank.Error, match=message):
        tf2rank.convert(saved, constants=constants)


SPREADS = {
    "tile": lambda user, items: tf.tile(user, [tf.shape(items)[0], 1]),
    "repeat": lambda user, items: tf.repeat(user, tf.shape(items)[0], 0),
    "broadcast_to": lambda user, items: tf.broadcast_to(user, tf.shape(items)),
    "broadcast": lambda user, items: user * items,
    "matmul": lambda user, items: tf.matmul(items, user, transpose_b=True),
    "gather": lambda user, items: tf.gather(user, tf.zeros(tf.shape(items)[:1], tf.int32)),
}


@pytest.mark.parametrize("spread", SPREADS)
def test_a_query_of_one_row(spread, tmp_path):
    def score(user, items):
        return {"y": tf.reduce_sum(tf.tanh(tf.concat([SPREADS[spread](tf.sin(user), items), items], 1)), 1)}

    saved = save_function(tmp_path, score, user=[None, 3], items=[None, 3])
    model, given = tf2rank.convert(saved, query="user"), {"user": X[:1] + 1, "items": X}
    for scores in (model(given)["y"], model.rank({"user": given["user"][0]}, {"items": X})):
        np.testing.assert_allclose(scores, answer(saved, **given), rtol=1e-5, atol=1e-6)
    assert tf2rank.verify(saved, package=model, inputs=given) and tf2rank.verify(saved, package=model, rows=32)


def test_the_refusal_names_the_query(tmp_path):
    saved = save_function(tmp_path, lambda a, b: {"y": SPREADS["tile"](b, a) * a}, a=[None, 3], b=[None, 3])
    with pytest.raises(tf2rank.Error, match=r"'b'.* one row.*--query"):
        tf2rank.convert(saved)
