"""What people hold in Python: models in memory, tables, and pyvespa."""

import subprocess
import sys

import keras
import numpy as np
import pandas
import pytest
import tensorflow as tf
import tf_keras

import tf2rank
from tests.recorded import MODELS

RANKER = MODELS / "ranker" / "saved"
X = np.arange(6, dtype=np.float32).reshape(2, 3)


class Module(tf.Module):
    def __init__(self):
        self.kernel = tf.Variable([[1.0], [-2.0], [0.5]])

    @tf.function(input_signature=[tf.TensorSpec([None, 3], name="x")])
    def __call__(self, x):
        return tf.tanh(x @ self.kernel)

    @tf.function(input_signature=[tf.TensorSpec([None, 3], name="x")])
    def doubled(self, x):
        return 2 * x


def keras_model(api):
    x = api.Input((3,), name="x")
    return api.Model(x, api.layers.Dense(1)(api.layers.Dropout(0.5)(x)))


@pytest.fixture(scope="module")
def ranker():
    return tf2rank.convert(RANKER, query=["user"])


@pytest.mark.parametrize("make", [Module, lambda: keras_model(keras), lambda: keras_model(tf_keras)])
def test_a_model_in_memory_is_converted_and_verified(make, capsys):
    trained = make()
    model = tf2rank.convert(trained)
    assert not capsys.readouterr().out
    np.testing.assert_allclose(model.rank({}, {"x": X}), np.ravel(trained(X)), rtol=1e-5, atol=1e-6)
    frame = pandas.DataFrame({"x": list(X), "label": [0, 1]})
    report = tf2rank.verify(trained, package=model, inputs=frame)
    assert report and report.rows == 2 and "in memory" in report.model and not report.warnings
    kernel = trained.trainable_variables[0]
    kernel.assign(kernel + 1)
    assert not tf2rank.verify(trained, package=model, inputs=frame)


def test_a_module_needs_a_signature_and_may_have_several():
    assert tf2rank.convert(Module(), signature="doubled")({"x": X})["output_0"].tolist() == (2 * X).tolist()
    with pytest.raises(tf2rank.Error, match=r"no tf\.function with an input_signature"):
        tf2rank.convert(tf.Module())
    with pytest.raises(tf2rank.Error, match="Call it once"):
        tf2rank.convert(keras.Sequential([keras.layers.Dense(1)]))


def test_verify_reads_a_folder_of_parts_and_tells_its_warnings(tmp_path):
    for number in range(2):
        (tmp_path / f"part-{number}.json").write_text('{"clicked": [1], "ratings": [2], "topics": [3]}\n' * 2)
    saved = MODELS / "example_sparse_and_ragged" / "saved"
    report = tf2rank.verify(saved, inputs=tmp_path)
    assert report and report.rows == 4 and any("no row gives 'age'" in warning for warning in report.warnings)
    assert tf2rank.verify(saved, inputs=sorted(tmp_path.iterdir())).rows == 4


def test_a_model_tells_what_it_takes_and_gives(ranker):
    assert repr(ranker) == (
        "<tf2rank.Model 'model': query (user: float32[8]), document (item: float32[12]), outputs (score: float32[1])>"
    )
    assert ranker.outputs["score"].shape == (1,) and ranker.inputs["user"].side == "query"
    inputs = tf2rank.convert(MODELS / "example_sparse_and_ragged" / "saved").inputs
    assert inputs["age"] == ("age", "int64", (1,), False, "document", [30], "examples") and inputs["clicked"].is_list


def test_the_explanation_module_needs_no_import_of_its_own():
    subprocess.run([sys.executable, "-c", "import tf2rank; tf2rank.explanation.explain"], check=True)


def test_documents_for_pyvespa(ranker):
    frame = pandas.DataFrame({"item": list(np.ones((2, 12))), "sku": ["a", "id:shop:doc:g=x:b:c"]})
    puts = ranker.encode_documents(frame, frame["sku"], namespace="shop")
    assert ranker.encode_documents(frame, frame["sku"], namespace="shop", format="pyvespa") == [
        {"id": "a", "fields": puts[0]["fields"]},
        {"id": "b:c", "fields": puts[1]["fields"], "groupname": "x"},
    ]
    with pytest.raises(tf2rank.Error, match="pass its namespace="):
        ranker.encode_documents(frame, frame["sku"], format="pyvespa")


ITEMS = {"item": np.ones((1, 12))}
MISTAKES = [
    lambda model: tf2rank.convert(None),
    lambda model: tf2rank.convert(model),
    lambda model: tf2rank.convert(RANKER, query=5),
    lambda model: tf2rank.convert(RANKER, outputs=[0]),
    lambda model: tf2rank.convert(RANKER, precompute="no"),
    lambda model: tf2rank.convert(RANKER, bind={0: "1"}),
    lambda model: tf2rank.convert(RANKER, qeury="user"),
    lambda model: tf2rank.convert(),
    lambda model: tf2rank.load(RANKER, thread=2),
    lambda model: tf2rank.evaluate(3),
    lambda model: model.encode_documents(ITEMS, "a"),
    lambda model: model.encode_documents(ITEMS, [1], put="no"),
    lambda model: tf2rank.load(model),
    lambda model: tf2rank.load(RANKER, name=1),
    lambda model: tf2rank.Model("app"),
    lambda model: tf2rank.verify(5),
    lambda model: tf2rank.verify(RANKER, package=5),
    lambda model: tf2rank.verify(RANKER, rows="many"),
    lambda model: tf2rank.verify(RANKER, rtol="1%"),
    lambda model: tf2rank.verify(RANKER, rtol=-1),
    lambda model: tf2rank.verify(RANKER, inputs=X),
    lambda model: tf2rank.verify(RANKER, op_libraries=[1]),
    lambda model: tf2rank.verify(RANKER, qeury="user"),
    lambda model: model.save(None),
    lambda model: model.save_into(None),
    lambda model: model.encode_documents(ITEMS, 1),
    lambda model: model.encode_documents(X, [1]),
    lambda model: model.encode_documents(ITEMS, [1], format="json"),
    lambda model: model.encode_queries(None),
    lambda model: model.explain(X),
    lambda model: model.explain(ITEMS, of=0),
    lambda model: tf2rank.explanation.explain("app", ITEMS),
]


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_wrong_argument_is_an_error_of_ours(ranker, mistake):
    with pytest.raises(tf2rank.Error):
        mistake(ranker)
