"""The allowance for rounding: TensorFlow says how large it is, and it is capped in size and in cells."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

import tf2rank
from tests.agreement.models import lowered_as, save_function, weights
from tests.recorded import Case
from tf2rank.importer.tensorflow import pipeline
from tf2rank.runtime.scorer import Scorer

RANKER = Case("ranker")


def answering(change):
    """Within it, the package's results are what the function makes of them and of the input x."""
    results = Scorer.results

    def changed(self, batch):
        x = batch.features["x"].values
        return {name: change(values.copy(), x) for name, values in results(self, batch).items()}

    return mock.patch.object(Scorer, "results", changed)


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifier")
    return save_function(folder, lambda x: {"best": tf.argmax(tf.exp(x), axis=1)}, x=[None, 2])


@pytest.mark.parametrize(
    ("second", "odd_rows", "verdict"),
    [(0.7000001, 1, "agree"), (0.7000001, 10, "inconclusive"), (0.701, 1, "differ"), (0.7, 1, "differ")],
    ids=["near-tie", "too many near-ties", "no tie", "exact tie"],
)
def test_a_class_may_differ_only_by_a_rare_near_tie(classifier, second, odd_rows, verdict):
    x = np.array([[0.7, second]] * odd_rows + [[0.5, -0.5], [-0.5, 0.5]] * 10, np.float32)
    with answering(lambda best, x: np.where(x[:, 0] == np.float32(0.7), 1 - best, best)):
        report = tf2rank.verify(classifier, inputs={"x": x})
    assert report.verdict == verdict
    assert ("near-tie" in str(report)) == (verdict != "differ")


@pytest.fixture(scope="module")
def difference(tmp_path_factory):
    def serve(x):
        return {"y": tf.exp(x[:, 0]) - tf.exp(x[:, 1])}

    return save_function(tmp_path_factory.mktemp("difference"), serve, x=[None, 2])


@pytest.mark.parametrize(
    ("size", "error", "odd_rows", "verdict"),
    [
        (6, 1e-4, 1, "agree"),
        (6, 1e-4, 5, "inconclusive"),
        (6, 1e-2, 1, "differ"),
        (0.5, 1e-4, 1, "differ"),
        (15, 0.3, 1, "inconclusive"),
    ],
    ids=["cancellation", "in too many cells", "more than it explains", "no cancellation", "beyond the cap"],
)
def test_a_float_is_excused_as_far_as_tensorflow_moves_and_no_further_than_the_cap(
    difference, size, error, odd_rows, verdict
):
    x = np.array([[size, size + 1e-6]] * odd_rows + [[0.5, -0.5], [-0.5, 0.5]] * 20, np.float32)
    with answering(lambda y, x: np.where(x[:, 1] > x[:, 0], y + error * (x[:, 0] == size), y)):
        assert tf2rank.verify(difference, inputs={"x": x}).verdict == verdict


def test_an_unstable_import_does_not_excuse_itself(tmp_path):
    saved = save_function(tmp_path, lambda x: {"y": tf.tanh(x)}, x=[None, 3])
    import_model = pipeline.import_model

    def unstable(*arguments):
        imported = import_model(*arguments)
        results = {name: (node + 1e4) * 1.5 / 1.5 - 1e4 for name, node in imported.sealed.results.items()}
        return replace(imported, sealed=replace(imported.sealed, results=results))

    with (
        mock.patch("tf2rank.importer.import_model", unstable),
        mock.patch("tf2rank.passes.preparation.optimise", lambda program, *_: program),
    ):
        report = tf2rank.verify(saved)
    assert report.verdict == "differ"
    assert not report.outputs[0].excused_cells


def test_exact_arithmetic_before_a_threshold_is_no_near_tie(tmp_path):
    saved = save_function(tmp_path, lambda x: {"y": tf.cast(x * 3.3 + 0.1 > 7.7, tf.float32)}, x=[None])
    assert tf2rank.verify(saved)
    with lowered_as("Greater", "GreaterEqual"):
        assert tf2rank.verify(saved).verdict == "differ"


EDGES = np.linspace(-2, 2, 21).astype(np.float32).tolist()
CAPTURED = tf.constant([3.3])


@pytest.mark.parametrize(
    ("scaled", "width", "is_exact"),
    [
        (lambda x: x / 100, 1, True),
        (lambda x: x / CAPTURED, 1, True),
        (lambda x: x / (np.arange(12, dtype=np.float32) + 1.7), 12, False),
        (lambda x: tf.cast(tf.cast(x, tf.float16) * 3.1, tf.float32), 1, False),
    ],
    ids=["by a number", "by a captured tensor", "by a vector", "in halves"],
)
def test_rows_on_bucket_edges_are_no_false_alarm(tmp_path, scaled, width, is_exact):
    def serve(x):
        buckets = tf.raw_ops.Bucketize(input=scaled(x), boundaries=EDGES)
        return {"buckets": buckets, "y": tf.reduce_sum(tf.gather(weights(22), buckets), 1)}

    report = tf2rank.verify(save_function(tmp_path, serve, x=[None, width]))
    assert report, str(report)
    assert not is_exact or not any(output.excused_cells for output in report.outputs)


def test_a_large_column_does_not_hide_the_errors_of_a_small_one(tmp_path):
    saved = save_function(tmp_path, lambda x: {"y": x * [1e6, 1e6, 1e-3]}, x=[None, 3])
    with answering(lambda y, _: y * np.float32([1, 1, 1.01])):
        assert tf2rank.verify(saved).verdict == "differ"


def test_large_rows_do_not_hide_the_errors_of_small_ones(tmp_path):
    saved, x = save_function(tmp_path, lambda x: {"y": x * 2}, x=[None]), [1e8] * 30 + [1.0] * 10
    with answering(lambda y, _: y + 0.5):
        assert tf2rank.verify(saved, inputs={"x": x}).differing_rows == 10


def test_rounding_inside_a_loop_and_a_branch_is_seen(tmp_path):
    def serve(x):
        def step(i, y):
            return i + 1, tf.cond(i < 1, lambda: tf.exp(x[:, 0]) - tf.exp(x[:, 1]), lambda: y)

        return {"y": tf.while_loop(lambda i, _: i < 2, step, (0, x[:, 0]))[1]}

    saved, x = save_function(tmp_path, serve, x=[None, 2]), [[6, 6 + 1e-6]] + [[0.5, -0.5], [-0.5, 0.5]] * 20
    with answering(lambda y, x: y + 1e-4 * (x[:, 0] == 6)):
        report = tf2rank.verify(saved, inputs={"x": x})
    assert report and report.outputs[0].excused_cells == 1


def test_a_tie_between_saturated_units_is_rounding(tmp_path):
    saved = save_function(tmp_path, lambda x: {"best": tf.argmax(tf.tanh(x), 1)}, x=[None, 2])
    x = np.array([[8.1, 8.6]] + [[0.5, -0.5], [-0.5, 0.5]] * 10, np.float32)
    with answering(lambda best, x: np.where(x[:, 0] > 8, 1, best)):
        assert tf2rank.verify(saved, inputs={"x": x})


def test_a_sum_that_cancels_is_no_false_alarm(tmp_path):
    saved = save_function(tmp_path, lambda x: {"y": x @ weights(3000, 20)}, x=[None, 3000])
    assert tf2rank.verify(saved)


@pytest.mark.parametrize(
    ("off", "cells", "verdict"), [(5e-5, 1, "agree"), (5e-5, 4, "inconclusive"), (1e-3, 1, "differ")]
)
def test_recorded_answers_get_a_small_fixed_allowance(off, cells, verdict):
    score = RANKER.expected["score"].copy()
    score[np.argsort(-np.abs(score[:, 0]))[:cells]] *= 1 + off
    assert tf2rank.verify(RANKER.saved, inputs=RANKER.inputs, expected={"score": score}).verdict == verdict
