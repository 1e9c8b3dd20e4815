"""Drawn rows must reach what the model was made for, and its edges."""

import numpy as np
import pytest
import tensorflow as tf

import tf2rank
from tests.agreement.models import drawn, save_function, weights
from tests.recorded import Case


def test_the_seed_decides():
    first, again, other = (np.array(drawn(Case("ranker").saved, 8, seed)["user"]) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_floats_lie_where_the_model_normalises_them(tmp_path):
    def serve(x):
        return {"y": tf.tanh((x - [1.7e9, -40.0]) / [200.0, 0.01])}

    x = np.array(drawn(save_function(tmp_path, serve, x=tf.TensorSpec([None, 2], tf.float64)))["x"])
    assert np.mean(np.abs((x - [1.7e9, -40]) / [200, 0.01]) < 3) > 0.9
    assert len(np.unique(x[:, 0])) > 200


def test_outputs_are_not_saturated(tmp_path):
    saved = save_function(tmp_path, lambda x: {"y": tf.sigmoid(x @ (300 * weights(5, 1)))}, x=[None, 5])
    y = tf2rank.convert(saved)(drawn(saved))["y"]
    assert np.mean((y > 0.001) & (y < 0.999)) > 0.7


def test_bucket_edges_and_their_neighbours(tmp_path):
    edges = np.array([10.5, 300.25], np.float32)
    saved = save_function(tmp_path, lambda x: {"y": tf.raw_ops.Bucketize(input=x, boundaries=edges.tolist())}, x=[None])
    x = np.array(drawn(saved)["x"])
    assert np.isin([edges, np.nextafter(edges, 0)], x).all()
    assert not np.isnan(x).any()


@pytest.mark.parametrize(
    "as_index",
    [lambda ids: ids, lambda ids: tf.where(ids < 0, ids + 100, ids), lambda ids: ids * ids // tf.maximum(ids, 1)],
    ids=["plain", "counted from the end", "computed"],
)
def test_ids_cover_their_table_and_only_a_few_lie_outside(tmp_path, as_index):
    table, ids = tf.Variable(weights(100, 2)), tf.TensorSpec([None, 6], tf.int32)
    saved = save_function(tmp_path, lambda ids: {"y": tf.gather(table, as_index(ids))}, [table], ids=ids)
    found = np.array(drawn(saved)["ids"])
    assert set(range(100)) <= set(found.ravel().tolist())
    assert 0 < (found > 99).any(axis=1).sum() <= 13


def test_words_in_and_out_of_vocabularies_and_lists_that_belong_together(tmp_path):
    def table(keys):
        return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, weights(len(keys))), 0)

    words, numbers = table(["red", "blå", ""]), table(np.array([5, 2**60 + 1]))
    spec = {
        "words": tf.io.RaggedFeature(tf.string),
        "weights": tf.io.RaggedFeature(tf.float32),
        "id": tf.io.FixedLenFeature([], tf.int64, 5),
        "title": tf.io.FixedLenFeature([], tf.string),
    }

    def serve(examples):
        parsed = tf.io.parse_example(examples, spec)
        weighted = parsed["words"].with_values(words.lookup(parsed["words"].values) * parsed["weights"].values)
        title = tf.ragged.map_flat_values(words.lookup, tf.strings.split(parsed["title"]))
        return {"y": tf.reduce_sum(weighted, 1) + numbers.lookup(parsed["id"]) + tf.reduce_sum(title, 1)}

    rows = drawn(save_function(tmp_path, serve, [words, numbers], examples=tf.TensorSpec([None], tf.string)), None)
    lists = [[] if row is None else row.tolist() for row in rows["words"]]
    assert {word for row in lists for word in row} > {b"red", "blå".encode(), b"", "東京".encode()}
    assert [] in lists and any(len(set(row)) < len(row) for row in lists)
    assert list(map(len, lists)) == [0 if row is None else len(row) for row in rows["weights"]]
    assert {None if row is None else row.item() for row in rows["id"]} > {None, 5, 2**60 + 1, 2**60}
    assert any(b"red red" in row.item() for row in rows["title"])


def test_nan_goes_only_where_the_model_handles_it(tmp_path):
    def serve(a, b):
        return {"y": tf.where(tf.math.is_nan(a), 0.0, a) + b}

    rows = drawn(save_function(tmp_path, serve, a=[None], b=[None]))
    assert np.isnan(rows["a"]).any() and not np.isnan(rows["b"]).any()


def test_forests_get_missing_values_and_reach_many_leaves():
    case = Case("tfdf_ranking")
    rows = drawn(case.saved, **case.options)
    assert any(np.isnan(np.array(values)).any() for values in rows.values() if values[0].dtype.kind == "f")
    forest = tf2rank.convert(case.saved, **case.options)
    (scores,), (recorded,) = forest(rows).values(), case.expected.values()
    assert len(np.unique(scores)) > len(np.unique(recorded)) / 2


def test_a_limit_that_refuses_most_rows_is_reported(tmp_path):
    def overflowing(x):
        return {"y": tf.cast(tf.cast(tf.sin(x * 1e6) * 1000, tf.int32) * 2**23, tf.float32)}

    saved = save_function(tmp_path, overflowing, x=[None, 2])
    assert any("rows were left out" in warning for warning in tf2rank.verify(saved, rows=64).warnings)
