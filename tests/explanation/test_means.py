"""A history that is averaged is credited as its embedding is, however the mean is spelled."""

import numpy as np
import pytest

import tf2rank
from tests.recorded import MODELS

tf = pytest.importorskip("tensorflow")

RANDOM = np.random.default_rng(0)
TABLE, KERNEL = RANDOM.normal(size=(12, 3)).astype("f4"), RANDOM.normal(size=(3, 1)).astype("f4")
HISTORY = np.array([[3, 4, 7, 0, 0], [1, 0, 0, 0, 0]])
GIVEN = {
    "ids": HISTORY,
    "floats": HISTORY.astype("f4"),
    "vectors": TABLE[HISTORY] * (HISTORY > 0)[..., None].astype("f4"),
    "mask": (HISTORY > 0).astype("f4"),
    "weights": (HISTORY * 0.5).astype("f4"),
    "length": (HISTORY > 0).sum(1),
    "float_length": (HISTORY > 0).sum(1).astype("f4"),
}


def rows_of(ids):
    return tf.gather(TABLE, tf.cast(ids, tf.int32))


def total(vectors, mask):
    return tf.reduce_sum(vectors * tf.cast(mask, tf.float32)[..., None], 1)


def mean(vectors, mask, divide=tf.divide):
    return divide(total(vectors, mask), tf.reduce_sum(tf.cast(mask, tf.float32), 1, keepdims=True))


def by_length(ids, length):
    return total(rows_of(ids), tf.sequence_mask(length, 5)) / tf.cast(length, tf.float32)[:, None]


MEANS = {
    "padded ids": (["ids"], lambda ids: mean(rows_of(ids), ids > 0)),
    "ids as floats": (["floats"], lambda ids: mean(rows_of(ids), ids != 0)),
    "ids cast first": (["floats"], lambda ids: mean(rows_of(ids), tf.cast(ids, tf.int32) != 0)),
    "sign": (["floats"], lambda ids: mean(rows_of(ids), tf.sign(ids))),
    "minimum": (["ids"], lambda ids: mean(rows_of(ids), tf.minimum(ids, 1))),
    "mask": (["ids", "mask"], lambda ids, mask: mean(rows_of(ids), mask)),
    "guarded mask": (["ids", "mask"], lambda ids, mask: mean(rows_of(ids), mask, tf.math.divide_no_nan)),
    "weights": (["ids", "weights"], lambda ids, weights: mean(rows_of(ids), weights)),
    "shares": (["ids", "weights"], lambda ids, w: total(rows_of(ids), w / tf.reduce_sum(w, 1, keepdims=True))),
    "length": (["ids", "length"], by_length),
    "length as a float": (["ids", "float_length"], by_length),
    "length alone": (["ids", "length"], lambda ids, n: total(rows_of(ids), ids > 0) / tf.cast(n, tf.float32)[:, None]),
    "vectors": (["vectors"], lambda vectors: mean(vectors, tf.reduce_any(vectors != 0, 2))),
    "vectors and mask": (["vectors", "mask"], mean),
}


def module(names, pooled):
    specs = [tf.TensorSpec((None, *GIVEN[name].shape[1:]), GIVEN[name].dtype, name) for name in names]
    model = tf.Module()
    model.serve = tf.function(lambda *given: pooled(*given) @ KERNEL + 2, input_signature=specs, autograph=False)
    return model


@pytest.mark.parametrize("spelling", MEANS)
def test_a_masked_mean_goes_to_the_history(spelling):
    names, pooled = MEANS[spelling]
    rows = {name: GIVEN[name] for name in names}
    model, expected = tf2rank.convert(module(names, pooled)), (pooled(*map(tf.constant, rows.values())) @ KERNEL)[:, 0]
    for method in ("gradient", "integrated"):
        found = model.explain(rows, method)
        np.testing.assert_allclose(found.baseline_scores, 2)
        np.testing.assert_allclose(found.contributions[names[0]], expected, rtol=1e-4)
        np.testing.assert_allclose(found.missed, 0, atol=1e-5)
    found = model.explain(rows, "integrated", {name: values[::-1] for name, values in rows.items()})
    np.testing.assert_allclose(sum(found.contributions.values()), expected - expected[::-1], rtol=0.01)


def test_a_vector_that_is_normalised_keeps_its_gradient():
    def pooled(ids, weights):
        return total(rows_of(ids), weights) / tf.sqrt(tf.reduce_sum(weights * weights, 1, keepdims=True))

    weights = tf.constant(GIVEN["weights"])
    with tf.GradientTape() as tape:
        tape.watch(weights)
        score = pooled(HISTORY, weights) @ KERNEL
    found = tf2rank.convert(module(["ids", "weights"], pooled)).explain({"ids": HISTORY, "weights": GIVEN["weights"]})
    np.testing.assert_allclose(found.cells["weights"], tape.gradient(score, weights) * weights, atol=1e-5)


def test_labels_that_are_weighted_before_their_lookup_get_credit():
    model = tf2rank.convert(MODELS / "sequence_example" / "saved")
    rows = {"item": [3], "watched": [["jazz", "rock"]], "minutes": [[[5.0], [40.0]]]}
    found = model.explain(rows)
    np.testing.assert_allclose(found.contributions["watched"], found.scores, rtol=1e-4)  # the score is linear in it
    found = model.explain(rows, baseline={**rows, "watched": [["folk", "pop"]]})
    np.testing.assert_allclose(found.contributions["watched"], found.scores - found.baseline_scores, rtol=1e-4)
    assert found.scores != found.baseline_scores
