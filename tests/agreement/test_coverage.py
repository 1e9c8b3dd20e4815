"""Drawn rows reach the whole model, so that a fault of the compiler in any one place is found."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

import tf2rank
from tests.agreement.models import lowered_as, run, sampler_of, save_function, weights
from tests.recorded import Case
from tf2rank.agreement.sampling import sampler
from tf2rank.importer.tensorflow.registry import LOWERINGS
from tf2rank.savedmodel import SavedModel

IDS, WORD = tf.TensorSpec([None], tf.int64), tf.TensorSpec([None], tf.string)


def shares(report):
    return {kind: (found.reached, found.total) for kind, found in report.coverage.items()}


def misreading(change):
    """Within it, our loader reads each variable with a change."""
    read = SavedModel.variable

    def misread(self, name):
        change(value := read(self, name).copy())
        return value

    return mock.patch.object(SavedModel, "variable", misread)


def with_constant_changed(old, new):
    """Within it, the importer takes each constant that equals `old` for `new`."""
    lowering = LOWERINGS["Const"]

    def changed(op):
        known = lowering(op)
        return replace(known, array=np.asarray(new, known.array.dtype)) if np.array_equal(known.array, old) else known

    return mock.patch.dict(LOWERINGS, {"Const": changed})


@pytest.mark.parametrize("is_hashed", [False, True], ids=["by id", "by hash"])
def test_every_row_of_a_table(tmp_path, is_hashed):
    table = tf.Variable(weights(3000, 2))

    def serve(key):
        return {"y": tf.gather(table, tf.strings.to_hash_bucket_fast(key, 3000) if is_hashed else key)}

    saved = save_function(tmp_path, serve, [table], key=WORD if is_hashed else IDS)
    report = tf2rank.verify(saved)
    assert report and shares(report)["table_rows"] == (3000, 3000)
    assert "3,000 of 3,000 table rows (100%)" in str(report)
    with misreading(lambda value: value[1234].fill(0)):
        assert tf2rank.verify(saved).verdict == "differ"


def test_the_report_is_honest_about_a_budget(tmp_path):
    table = tf.Variable(weights(3000, 2))
    saved = save_function(tmp_path, lambda ids: {"y": tf.gather(table, ids)}, [table], ids=IDS)
    with mock.patch.object(sampler, "MOST_DIRECTED_ROWS", 500):
        report = tf2rank.verify(saved)
    assert 500 < shares(report)["table_rows"][0] <= report.rows <= 756
    few = tf2rank.verify(saved, rows=100)
    assert few.rows + few.refused["both"].count == 100 and shares(few)["table_rows"][0] <= 100
    assert not tf2rank.verify(saved, inputs={"ids": [1, 2]}).coverage


def test_a_word_that_the_compiler_loses(tmp_path):
    words = np.array([f"word{number}x".encode() for number in range(2000)], object)
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(words, 1 + weights(2000)), 0)
    saved = save_function(tmp_path, lambda word: {"y": table.lookup(word)}, [table], word=WORD)
    report = tf2rank.verify(saved)
    assert report and shares(report)["words"] == (2000, 2000)
    twice = words.copy()
    twice[777] = b"never drawn"
    with with_constant_changed(words, twice), mock.patch.object(sampler, "find_sites", return_value=[]):
        assert tf2rank.verify(saved).verdict == "differ"


@pytest.mark.parametrize(
    "test",
    [
        lambda x: x[:, 0] > 1234.5,
        lambda x: tf.math.log1p(tf.abs(x[:, 1])) > 9.25,
        lambda x: (x @ weights(3, 1))[:, 0] > 77.0,
        lambda x: tf.reduce_sum(tf.square(x), 1) < 1e-5,
    ],
    ids=["an input", "a logarithm", "a layer", "a norm"],
)
def test_a_branch_that_random_rows_never_take(tmp_path, test):
    saved = save_function(
        tmp_path, lambda x: {"y": tf.where(test(x), tf.sin(x[:, 2] * 1e-3) + 5, x[:, 2])}, x=[None, 3]
    )
    report = tf2rank.verify(saved)
    assert report, str(report)
    assert all(reached == total for reached, total in shares(report).values()), str(report)
    with with_constant_changed(5, 6):
        assert tf2rank.verify(saved).verdict == "differ"


def test_a_threshold_that_the_compiler_drops(tmp_path):
    saved = save_function(tmp_path, lambda x: {"y": tf.minimum(x, 4321.0)}, x=[None])
    with mock.patch.dict(LOWERINGS, {"Minimum": lambda op: op.inputs[0]}):
        assert tf2rank.verify(saved).verdict == "differ"


def test_each_of_many_bucket_edges_behind_arithmetic(tmp_path):
    edges = np.linspace(-500, 900, 40).astype(np.float32).tolist()
    saved = save_function(tmp_path, lambda x: {"y": tf.raw_ops.Bucketize(input=x * x * x, boundaries=edges)}, x=[None])
    report = tf2rank.verify(saved)
    assert report and shares(report)["thresholds"] == (80, 80)


def test_nested_branches_on_the_cells_of_a_vector(tmp_path):
    def serve(x):
        y = tf.zeros_like(x[:, 0]) + 5
        for cell in range(12):
            y = tf.where(x[:, cell] > 2.5 + cell, y, float(-cell))
        return {"y": y}

    saved = save_function(tmp_path, serve, x=[None, 12])
    assert shares(tf2rank.verify(saved))["branches"] == (24, 24)
    with with_constant_changed(5, 6):
        assert tf2rank.verify(saved).verdict == "differ"


@pytest.mark.parametrize("name", ["tf1_cart", "tfdf_ranking", "tfdf_sets", "ydf_many"])
def test_every_leaf_of_a_forest(name):
    drawing = sampler_of(Case(name).saved, **Case(name).options)
    list(drawing.chunks(None))
    leaves = drawing.coverage()["tree_leaves"]
    assert leaves.reached == leaves.total > 10


def test_lists_longer_than_any_length_in_the_graph(tmp_path):
    def serve(items):
        return {"y": tf.reduce_sum(items[:, :300], 1)}

    saved = save_function(tmp_path, serve, items=tf.RaggedTensorSpec([None, None], tf.float32))
    report = tf2rank.verify(saved)
    assert report and shares(report)["lists"] == (3, 3)
    with mock.patch("tf2rank.encoding.steps.arrangement.whole", lambda n, *_, **__: min(n, 299)):
        assert tf2rank.verify(saved).verdict == "differ"


def test_a_list_of_documents_is_longer_too():
    case = Case("listwise_open")
    drawing = sampler_of(case.saved, **case.options)
    longest = max(chunk.query_ids.count(one) for chunk in drawing.chunks(None) for one in set(chunk.query_ids))
    assert longest > drawing.mentions.longest_list >= 8


def test_an_input_that_the_compiler_overlooks(tmp_path):
    saved = save_function(tmp_path, lambda x, extra: {"y": x + extra}, x=[None], extra=[None])
    with mock.patch.dict(LOWERINGS, {"AddV2": lambda op: op.inputs[0]}):
        assert tf2rank.verify(saved).verdict == "differ"


@pytest.mark.parametrize(
    "serve",
    [lambda x: tf.math.top_k(x, 2).values, lambda x: tf.argmax(x, 1), lambda x: tf.sort(x, 1)],
    ids=["top_k", "argmax", "sort"],
)
def test_our_own_guards_against_nan_draw_none(tmp_path, serve):
    result = run(save_function(tmp_path, lambda x: {"y": serve(x)}, x=[None, 5]), "--strict")
    assert result.exit_code == 0, result.output


def test_the_limit_of_a_check(tmp_path):
    def serve(x):
        with tf.control_dependencies([tf.debugging.assert_less(x, 250.5)]):
            return {"y": x * 2}

    saved = save_function(tmp_path, serve, x=[None, 30])
    assert tf2rank.verify(saved).refused["both"].count
    for limit, side in ((250.75, "tensorflow"), (250.25, "ours")):
        with with_constant_changed(250.5, limit):
            assert tf2rank.verify(saved).refused[side].count


def test_a_tie_between_two_inputs(tmp_path):
    saved = save_function(tmp_path, lambda a, b: {"y": tf.cast(a > b, tf.float32)}, a=[None], b=[None])
    with lowered_as("Greater", "GreaterEqual"):
        assert tf2rank.verify(saved).verdict == "differ"


def test_a_row_that_has_no_answer_of_its_own_is_a_warning(tmp_path):
    def serve(items):
        return {"y": tf.reduce_sum(tf.nn.softmax(items.to_tensor(-1e9)) * items.to_tensor(), 1)}

    report = tf2rank.verify(save_function(tmp_path, serve, items=tf.RaggedTensorSpec([None, None], tf.float32)))
    assert report, str(report)
    assert any("longest list" in warning for warning in report.warnings)


def test_an_integer_sum_that_wraps_in_tensorflow(tmp_path):
    saved = save_function(tmp_path, lambda n: {"y": tf.reduce_sum(n, 1)}, n=tf.TensorSpec([None, 4], tf.int32))
    assert tf2rank.verify(saved)
    with mock.patch("tf2rank.lowering.algebra.Lowering.check"):
        assert tf2rank.verify(saved).verdict == "differ"
