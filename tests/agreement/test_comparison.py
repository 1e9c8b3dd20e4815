"""What counts as agreement: tolerances, near-ties, NaN, and rows on which a side raises."""

from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

import tf2rank
from tests.agreement.models import lowered_as, run, save_function, weights
from tests.recorded import Case
from tf2rank.agreement.cells import judge
from tf2rank.agreement.tolerance import Tolerance
from tf2rank.importer.tensorflow.context import Context

FLOAT = Tolerance("float32")
RANKER = Case("ranker")


@pytest.mark.parametrize(
    ("ours", "theirs", "agrees"),
    [
        (np.nan, np.nan, True),
        (np.inf, np.inf, True),
        (np.nan, 1, False),
        (1, np.nan, False),
        (np.inf, -np.inf, False),
        (1e38, np.inf, False),
        (1.00001, 1, True),
        (1.0001, 1, False),
        (1e-6, 0, True),
        (1e-4, 0, False),
    ],
)
def test_a_cell_among_values_of_size_one(ours, theirs, agrees):
    judged = judge(np.array([1.0, 1, ours]), np.array([1.0, 1, theirs]), FLOAT, list)
    assert judged.wrong.tolist() == [False, False, not agrees]


def test_small_outputs_get_a_small_tolerance():
    assert judge(np.array([1.001e-9, 2e-9]), np.array([1e-9, 2e-9]), FLOAT, list).wrong.tolist() == [True, False]


def test_given_tolerances_are_used_as_they_are():
    off = {"score": RANKER.expected["score"] + np.float32(0.01)}
    arguments = {"inputs": RANKER.inputs, "expected": off}
    assert not tf2rank.verify(RANKER.saved, **arguments)
    assert not tf2rank.verify(RANKER.saved, **arguments, rtol=0, atol=0.009)
    report = tf2rank.verify(RANKER.saved, **arguments, rtol=0, atol=0.011)
    assert report
    assert report.outputs[0].max_absolute_error == pytest.approx(0.01, rel=1e-3)
    with pytest.raises(tf2rank.Error, match="tolerance"):
        tf2rank.verify(RANKER.saved, rtol=float("nan"))


def test_each_output_follows_the_coarsest_float_on_its_way(tmp_path):
    def serve(x):
        half = tf.cast(tf.tanh(tf.cast(x, tf.float16) @ weights(4, 3).astype(np.float16)), tf.float32)
        return {"half": half, "single": tf.tanh(x), "double": tf.exp(tf.cast(x, tf.float64))}

    report = tf2rank.verify(save_function(tmp_path, serve, x=[None, 4]), rows=32)
    assert report, str(report)
    precisions = {output.name: output.precision for output in report.outputs}
    assert precisions == {"half": "float16", "single": "float32", "double": "float64"}


def test_another_shape_is_a_disagreement():
    report = tf2rank.verify(RANKER.saved, inputs=RANKER.inputs, expected={"score": RANKER.expected["score"][:, 0]})
    assert not report
    assert "shape" in report.outputs[0].problem


def test_the_wrong_side_of_a_threshold_is_found_and_not_put_down_to_rounding(tmp_path):
    saved = save_function(tmp_path, lambda x: {"y": tf.cast(x > 123.456, tf.float32)}, x=[None])
    assert tf2rank.verify(saved, rows=64)
    with lowered_as("Greater", "GreaterEqual"):
        assert not tf2rank.verify(saved, rows=64)


@pytest.fixture(scope="module")
def lookup(tmp_path_factory):
    table, ids = tf.Variable(weights(5, 2)), tf.TensorSpec([None], tf.int32)
    return save_function(tmp_path_factory.mktemp("lookup"), lambda ids: {"y": tf.gather(table, ids)}, [table], ids=ids)


def test_rows_on_which_both_raise_are_counted_and_left_out(lookup):
    report = tf2rank.verify(lookup, inputs={"ids": [0, 7, 4, -1, 2]})
    assert report
    assert (report.rows, report.refused["both"].count, report.refused["both"].first_row) == (3, 2, 2)


def test_scoring_a_row_on_which_tensorflow_raises_is_a_disagreement(lookup):
    with mock.patch("tf2rank.importer.tensorflow.registry.Op.require"):
        report = tf2rank.verify(lookup, inputs={"ids": [0, 7, 4]})
    assert report.verdict == "differ"
    assert (report.rows, report.refused["tensorflow"].first_row) == (2, 2)


def test_refusing_drawn_rows_that_tensorflow_scores_is_a_disagreement(tmp_path):
    saved = save_function(tmp_path, lambda x: {"y": tf.debugging.check_numerics(x, "x") * 2}, x=[None])
    add_check = Context.add_check

    def too_strict(self, message, holds, limit=None):
        from tf2rank.ir.walk import postorder

        add_check(self, message, next(node for node in postorder([holds]) if node.side) < 0.5)

    with mock.patch.object(Context, "add_check", too_strict):
        report = tf2rank.verify(saved, rows=64)
    assert report.verdict == "differ"
    assert report.refused["ours"].count


def test_no_usable_row_is_no_pass(lookup, tmp_path):
    (tmp_path / "rows.csv").write_text("ids\n9\n8\n")
    result = run(lookup, "--inputs", tmp_path / "rows.csv")
    assert result.exit_code == 2
    assert "Nothing was verified" in result.stdout


def test_nothing_but_nan_is_no_pass(tmp_path):
    saved = save_function(tmp_path, lambda x: {"y": tf.sqrt(x)}, x=[None])
    assert tf2rank.verify(saved, inputs={"x": [-1, -2]}).verdict == "inconclusive"
    assert not tf2rank.verify(saved, rows=32).warnings


def test_outputs_that_do_not_vary_are_told():
    zeros = {name: np.zeros_like(value) for name, value in RANKER.inputs.items()}
    assert "the outputs do not vary" in str(tf2rank.verify(RANKER.saved, inputs=zeros))
    assert not tf2rank.verify(RANKER.saved, inputs=RANKER.inputs).warnings


def test_a_nan_that_only_a_fused_kernel_hides_is_told(tmp_path):
    def serve(x):
        return {"y": tf.nn.relu(tf.nn.bias_add((x / x) @ weights(16, 8), weights(8)))}

    report = tf2rank.verify(save_function(tmp_path, serve, x=[None, 16]), inputs={"x": np.arange(64.0).reshape(4, 16)})
    assert report
    assert any("NaN in 8" in warning for warning in report.warnings)


def test_ctrl_c_is_not_a_disagreement():
    with mock.patch("tf2rank.agreement.live.LiveTensorFlow.run", side_effect=KeyboardInterrupt):
        result = run(RANKER.saved)
    assert (result.exit_code, result.stdout) == (130, "")
