"""Inner tensors as inputs, and the ops that are refused for having no meaning in ranking."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

import tf2rank
from tf2rank.model import runner_of

ROWS = np.random.default_rng(0).normal(size=(5, 2)).astype(np.float32)
WEIGHTS = np.float32([[1], [-2]])


def save(folder, function, **specs):
    concrete = tf.function(function, autograph=False).get_concrete_function(**specs)
    tf.saved_model.save(tf.Module(), folder, concrete)
    return folder


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    @tf.function(autograph=False)
    def tower(text):
        length = tf.ensure_shape(tf.numpy_function(len, [text], tf.float32), [None, 2])
        return tf.nn.relu(length, name="hidden") @ WEIGHTS

    def serve(text, other, x):
        bucket = tf.strings.to_hash_bucket_fast(text, 3, name="bucket")
        _, places = tf.math.top_k(x, name="top")
        return {
            "twice": tower(text) - tower(other),
            "once": tower(text) + x[:, :1],
            "gathered": tf.gather([5.0, 6.0, 7.0], bucket),
            "chosen": tf.where(tf.greater(x, 0.0, name="positive"), 1.0, 2.0),
            "places": places + 1,
        }

    strings = tf.TensorSpec([None], tf.string)
    return save(tmp_path_factory.mktemp("cuts"), serve, text=strings, other=strings, x=tf.TensorSpec([None, 2]))


def test_inside_a_called_function_what_lies_before_no_longer_matters(saved, tmp_path):
    with pytest.raises(tf2rank.Error, match="calls back into Python"):
        tf2rank.convert(saved, outputs=["once"])
    tf2rank.convert(saved, outputs=["once"], inputs=["hidden:0"], query=["hidden:0"]).save(tmp_path / "app")
    model = tf2rank.load(tmp_path / "app")
    np.testing.assert_allclose(model({"hidden:0": ROWS, "x": ROWS})["once"], ROWS @ WEIGHTS + ROWS[:, :1], 1e-5)
    assert any("hidden_0" in key for key in model.encode_queries({"hidden:0": ROWS})[0])


def test_a_function_that_is_called_twice_needs_whole_paths(saved):
    with pytest.raises(tf2rank.Error, match="fits 2 nodes") as caught:
        tf2rank.convert(saved, outputs=["twice"], inputs=["hidden:0"])
    first, second = sorted(str(caught.value).split("in full: ")[1].replace("'", "").split(", "))
    model = tf2rank.convert(saved, outputs=["twice"], inputs=[first, second])
    np.testing.assert_allclose(model({first: ROWS, second: 3 * ROWS})["twice"], -2 * ROWS @ WEIGHTS, 1e-5)


@pytest.mark.parametrize(
    ("output", "name", "given", "expected"),
    [
        ("gathered", "bucket:0", np.int64([2, 0]), [7, 5]),
        ("chosen", "positive", np.array([[True, False]]), [[1, 2]]),
        ("places", "top:1", np.int32([[4]]), [[5]]),
    ],
)
def test_the_input_has_the_tensors_own_dtype(saved, output, name, given, expected):
    model = tf2rank.convert(saved, outputs=[output], inputs=[name])
    assert {item.name: item.dtype for item in runner_of(model).package.interface.inputs}[name] == given.dtype.name
    np.testing.assert_array_equal(model({name: given})[output], expected)


@pytest.mark.parametrize(
    ("name", "message"),
    [("hiden:0", "Did you mean 'hidden'"), ("hidden:1", "has 1 outputs"), ("positive:0", "that the outputs depend on")],
)
def test_a_wrong_name_is_explained(saved, name, message):
    with pytest.raises(tf2rank.Error, match=message):
        tf2rank.convert(saved, outputs=["once" if "hid" in name else "places"], inputs=[name])


def test_a_graph_without_signature_or_shapes(tmp_path):
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [None, 2], "x")
        tf.matmul(tf.exp(x, "inner"), WEIGHTS, name="y")
    model = saved_model_pb2.SavedModel(meta_graphs=[{"meta_info_def": {"tags": ["serve"]}}])
    model.meta_graphs[0].graph_def.CopyFrom(graph.as_graph_def())
    (tmp_path / "saved_model.pb").write_bytes(model.SerializeToString())
    whole = tf2rank.convert(tmp_path, inputs=["x:0"], outputs=["y:0"])
    np.testing.assert_allclose(whole({"x:0": ROWS})["y:0"], np.exp(ROWS) @ WEIGHTS, 1e-5)
    with pytest.raises(tf2rank.Error, match="--shape 'inner:0="):
        tf2rank.convert(tmp_path, inputs=["inner:0"], outputs=["y:0"])
    cut = tf2rank.convert(tmp_path, inputs=["inner:0"], outputs=["y:0"], shapes={"inner:0": [None, 2]})
    np.testing.assert_allclose(cut({"inner:0": ROWS})["y:0"], ROWS @ WEIGHTS, 1e-5)


def _all_reduced(x, text):
    group = {"group_size": 2, "group_key": 1, "instance_key": 1}
    return tf.raw_ops.CollectiveReduceV2(input=x, ordering_token=[], merge_op="Add", final_op="Id", **group)


def _from_dataset(x, text):
    return tf.data.Dataset.from_tensors(x).get_single_element()


raw = tf.raw_ops
MEANINGLESS = [
    (_all_reduced, "between devices"),
    (lambda x, text: raw.CrossReplicaSum(input=x, group_assignment=[[0]]), "between devices"),
    (lambda x, text: raw.TPUReplicatedInput(inputs=[x]), "on a TPU"),
    (_from_dataset, "dataset or queue"),
    (lambda x, text: tf.io.read_file(text[0]), "files"),
    (lambda x, text: tf.io.decode_jpeg(text[0]), "images or audio"),
    (lambda x, text: tf.audio.decode_wav(text[0])[0], "images or audio"),
    (lambda x, text: tf.py_function(abs, [x], tf.float32), "back into Python"),
    (lambda x, text: tf.numpy_function(abs, [x], tf.float32, stateful=False), "back into Python"),
]


@pytest.mark.parametrize(("function", "reason"), MEANINGLESS)
def test_ops_without_meaning_in_ranking(function, reason, tmp_path):
    save(tmp_path, function, x=tf.TensorSpec([None, 2]), text=tf.TensorSpec([None], tf.string))
    with pytest.raises(tf2rank.Error, match=f"no meaning in ranking: it [^.]*{reason}") as caught:
        tf2rank.convert(tmp_path)
    assert "--plugin" not in str(caught.value)


def test_a_tensorrt_engine(tmp_path):
    """This TensorFlow need not be built with TensorRT, so a node is given the op's name."""
    save(tmp_path, lambda x: tf.tanh(x), x=tf.TensorSpec([None, 2]))
    model = saved_model_pb2.SavedModel.FromString((tmp_path / "saved_model.pb").read_bytes())
    for function in model.meta_graphs[0].graph_def.library.function:
        for node in function.node_def:
            node.op = "TRTEngineOp" if node.op == "Tanh" else node.op
    (tmp_path / "saved_model.pb").write_bytes(model.SerializeToString())
    with pytest.raises(tf2rank.Error, match="no meaning in ranking: it runs a TensorRT engine"):
        tf2rank.convert(tmp_path)
