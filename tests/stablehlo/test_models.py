"""Whole models as jax2tf exports them, through everything that a package from TensorFlow can do."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf
from jax.experimental import jax2tf

import tf2rank
from tests.importer.inputs import weights
from tf2rank.agreement.tensorflow_engine.jax_modules import inputs_that_may_move
from tf2rank.passes.cost import work
from tf2rank.vespa.package.reader import read_package

PARAMETERS = {"users": weights(20, 8), "hidden": weights(6, 16), "top": weights(16, 8)}
SPECS = {"user": tf.TensorSpec([None], tf.int32, "user"), "document": tf.TensorSpec([None, 6], tf.float32, "document")}
ROWS = {"user": np.array([0, 7, 19], np.int32), "document": weights(3, 6, seed=1)}


def two_towers(parameters, user, document):
    with jax.named_scope("user_tower"):
        query = jax.nn.softmax(jnp.take(parameters["users"], user, 0))
    with jax.named_scope("document_tower"):
        vector = jax.nn.relu(document @ parameters["hidden"]) @ parameters["top"]
    return jax.nn.sigmoid((query * vector).sum(1))


def exported(function, folder):
    module = tf.Module()
    module.parameters = tf.nest.map_structure(tf.Variable, PARAMETERS)
    converted = jax2tf.convert(function, polymorphic_shapes=[None, "b", "b, _"])
    module.score = tf.function(
        lambda user, document: {"score": converted(dict(module.parameters), user, document)}, autograph=False
    )
    tf.saved_model.save(module, str(folder), module.score.get_concrete_function(**SPECS))
    return folder


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return exported(two_towers, tmp_path_factory.mktemp("towers"))


def test_the_package_names_layers_and_fast_forms_and_no_path(saved, tmp_path):
    tf2rank.convert(saved, query=["user"]).save(tmp_path / "package")
    files = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    (profile,) = (data.decode() for path, data in files.items() if path.suffix == ".profile")
    for wanted in ("function model_user_tower", "function model_document_tower", "sigmoid(", "relu(", "){at:("):
        assert wanted in profile
    own_name = Path(__file__).name.encode()
    assert own_name in (saved / "saved_model.pb").read_bytes()
    assert not [path for path, data in files.items() if own_name in data]


def test_precomputing_leaves_one_dot_product(saved, tmp_path):
    tf2rank.convert(saved, query=["user"], precompute=True).save(tmp_path / "package")
    assert work(read_package(tmp_path / "package", None).program).per_document == 8
    np.testing.assert_allclose(tf2rank.load(tmp_path / "package")(ROWS)["score"], two_towers(PARAMETERS, **ROWS), 1e-5)


def test_gradients_are_those_of_jax(saved):
    expected = jax.grad(lambda document: two_towers(PARAMETERS, ROWS["user"], document).sum())(ROWS["document"])
    np.testing.assert_allclose(tf2rank.convert(saved).gradient(ROWS)["document"], expected, 1e-4, 1e-7)


def test_verify_compares_scores_and_the_saved_gradient(saved):
    report = tf2rank.verify(saved, query=["user"], rows=32, gradients=True)
    assert report, str(report)
    assert [gradient.varies for gradient in report.gradients] == [True]


def test_verify_allows_for_half_precision_inside_the_module(tmp_path):
    def halved(parameters, user, document):
        hidden = document.astype(jnp.bfloat16) @ parameters["hidden"].astype(jnp.bfloat16)
        return jnp.exp(jnp.tanh(hidden[:, 0])).astype(jnp.float32) + user

    report = tf2rank.verify(exported(halved, tmp_path), rows=16)
    assert report, str(report)
    assert report.outputs[0].max_absolute_error > 1e-4


def test_verify_never_moves_what_is_compared_exactly():
    def function(compared, floored, summed, searched, carried, after, fused):
        turned = jax.lax.fori_loop(0, 2, lambda _, x: x * 2, carried)
        tests = [compared * 2 > 1, jnp.floor(floored), summed @ summed.T > 0, searched.argmax(0), turned.astype(int)]
        return [test + after for test in (*tests, fused * 3.3 + 0.7 > 1)]

    module = jax.export.export(jax.jit(function))(*[weights(2, 2)] * 7).mlir_module_serialized
    assert inputs_that_may_move(module, 7) == [2, 5, 6]


def saved_with_history(function, folder, spec, as_dense=lambda history: history):
    module, converted = tf.Module(), jax2tf.convert(function, polymorphic_shapes=["b, n"], with_gradient=False)
    module.score = tf.function(lambda history: {"score": converted(as_dense(history))}, autograph=False)
    tf.saved_model.save(module, str(folder), module.score.get_concrete_function(spec))
    return folder


def last_item(history):
    return jnp.asarray(PARAMETERS["users"])[history][jnp.arange(history.shape[0]), (history != 0).sum(1) - 1].sum(1)


def test_verify_gives_tensorflow_lists_of_one_length_at_a_time(tmp_path):
    saved = saved_with_history(last_item, tmp_path, tf.TensorSpec([None, None], tf.int32, "history"))
    report = tf2rank.verify(saved, rows=24)
    assert report, str(report)
    model, lists = tf2rank.convert(saved), [[3, 4, 0], [5]]
    np.testing.assert_allclose(model({"history": lists})["score"], [last_item(np.array([x]))[0] for x in lists], 1e-5)
    assert tf2rank.verify(saved, inputs={"history": lists})
    with pytest.raises(tf2rank.Error, match="value >= 1 for dimension variable 'n'"):
        model({"history": [[]]})


def test_the_last_item_of_a_list_that_tensorflow_pads(tmp_path):
    def padded(text):
        return tf.strings.to_number(tf.strings.split(text), tf.int32).to_tensor()

    model = tf2rank.convert(
        saved_with_history(last_item, tmp_path, tf.TensorSpec([None], tf.string, "history"), padded)
    )
    texts = ["3 4 5", "1", "7 8 0 0"]
    np.testing.assert_allclose(model({"history": texts})["score"], last_item(padded(texts).numpy()), 1e-5)
    with pytest.raises(tf2rank.Error, match="outside the row's own list"):
        model({"history": [""]})


@pytest.mark.parametrize("ones", [(), (1,)])
def test_the_history_of_one_query_beside_its_candidates(ones, tmp_path):
    def score(history, items):
        table = jnp.asarray(PARAMETERS["users"])
        return (table[items] * table[history].mean(-2, keepdims=True)).sum(-1)

    module, first = tf.Module(), "_, " * len(ones)
    converted = jax2tf.convert(score, polymorphic_shapes=[f"{first}m", f"{first}n"], with_gradient=False)
    module.score = tf.function(lambda history, items: {"score": converted(history, items)}, autograph=False)
    specs = [tf.TensorSpec([*ones, None], tf.int32, name) for name in ("history", "items")]
    tf.saved_model.save(module, str(tmp_path), module.score.get_concrete_function(*specs))
    inputs = {"history": np.reshape([3, 4, 4], (*ones, 3)), "items": np.reshape([1, 2], (*ones, 2))}
    np.testing.assert_allclose(tf2rank.convert(tmp_path, query=["history"])(inputs)["score"], score(**inputs), 1e-5)
    assert tf2rank.verify(tmp_path, query=["history"], inputs=inputs)
