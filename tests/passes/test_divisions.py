"""A division by the count of a list that may be empty is told at conversion, and verify finds the row."""

import numpy as np
import pytest
import tensorflow as tf
from click.testing import CliRunner

import tf2rank
from tests.agreement.models import run, save_function, weights
from tf2rank.cli import main

TABLE, KERNEL, BIAS = weights(10, 16), weights(16, 8), weights(8)
IDS, LENGTH = tf.TensorSpec([None, 5], tf.int64), tf.TensorSpec([None], tf.int32)
RAGGED = tf.RaggedTensorSpec([None, None], tf.int64)


def pooled(ids, keep):
    keep = tf.cast(keep, tf.float32)[..., None]
    return tf.reduce_sum(tf.gather(TABLE, tf.maximum(ids, 0)) * keep, 1), tf.reduce_sum(keep, 1)


def mean(ids, keep):
    total, count = pooled(ids, keep)
    return total / count


def nan_as_0(values):
    return tf.where(tf.math.is_nan(values), 0.0, values)


def ranker(vector):
    return {"y": tf.nn.relu(tf.nn.bias_add(vector @ KERNEL, BIAS))}


UNGUARDED = {
    "padded with 0": (lambda ids: mean(ids, ids > 0), {"ids": IDS}),
    "padded with -1": (lambda ids: mean(ids, ids >= 0), {"ids": IDS}),
    "a mask of the padding": (lambda ids, pad: mean(ids, 1 - pad), {"ids": IDS, "pad": [None, 5]}),
    "by a length": (
        lambda ids, n: pooled(ids, tf.sequence_mask(n, 5))[0] / tf.cast(n, tf.float32)[:, None],
        {"ids": IDS, "n": LENGTH},
    ),
    "by a root": (lambda ids: pooled(ids, ids > 0)[0] * tf.math.rsqrt(pooled(ids, ids > 0)[1]), {"ids": IDS}),
    "ragged": (lambda ids: tf.reduce_mean(tf.gather(TABLE, ids), 1), {"ids": RAGGED}),
}
GUARDED = {
    "divide_no_nan": lambda ids: tf.math.divide_no_nan(*pooled(ids, ids > 0)),
    "an epsilon": lambda ids: pooled(ids, ids > 0)[0] / (pooled(ids, ids > 0)[1] + 1e-6),
    "a clamp": lambda ids: pooled(ids, ids > 0)[0] / tf.maximum(pooled(ids, ids > 0)[1], 1),
    "a choice": lambda ids: tf.where(pooled(ids, ids > 0)[1] > 0, mean(ids, ids > 0), 0.0),
    "NaN replaced": lambda ids: nan_as_0(mean(ids, ids > 0)),
    "NaN replaced, with weights": lambda ids: nan_as_0(mean(ids, tf.cast(ids, tf.float32) * 0.37)),
    "a softmax": lambda ids: tf.nn.softmax(pooled(ids, ids > 0)[0]),
}


def warnings_of(saved):
    result = CliRunner().invoke(main, ["convert", str(saved), "-o", str(saved.parent / "app")])
    assert result.exit_code == 0, result.output
    return [line for line in result.stderr.splitlines() if "divides" in line]


@pytest.mark.parametrize("name", UNGUARDED)
def test_an_unguarded_mean_is_told_and_found(tmp_path, name):
    pool, specs = UNGUARDED[name]
    saved = save_function(tmp_path / "saved", lambda **inputs: ranker(pool(**inputs)), **specs)
    (warning,) = warnings_of(saved)
    assert "divide_no_nan" in warning and any(op in warning for op in ("truediv", "Rsqrt"))
    report = tf2rank.verify(saved)
    assert report and any("NaN" in warning and "row" in warning for warning in report.warnings)
    assert not tf2rank.verify(saved, strict=True)


@pytest.mark.parametrize("name", GUARDED)
def test_a_guarded_one_is_not(tmp_path, name):
    saved = save_function(tmp_path / "saved", lambda ids: ranker(GUARDED[name](ids)), ids=IDS)
    assert not warnings_of(saved)
    assert tf2rank.verify(saved, strict=True)


def test_the_row_is_named_and_strict_exits_with_1(tmp_path):
    saved = save_function(tmp_path / "saved", lambda ids: ranker(mean(ids, ids > 0)), ids=IDS)
    empty = tf.saved_model.load(str(saved)).signatures["serving_default"](ids=np.zeros((4, 5), np.int64))["y"]
    if np.isnan(empty).any():
        pytest.skip("only oneDNN's fused Relu turns NaN into a number")
    lenient, strict = run(saved), run(saved, "--strict")
    assert (lenient.exit_code, strict.exit_code) == (0, 1)
    assert "ids = [0, 0, 0, 0, 0]" in lenient.stdout and "--strict fails" in strict.stdout
