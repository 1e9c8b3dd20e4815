"""Models that take Vespa's fast forms, against TensorFlow, in Python and in Vespa's Java code."""

import json
import re

import numpy as np
import pytest
import tensorflow as tf
from click.testing import CliRunner

import tf2rank
from tests.agreement.models import save_function, weights
from tf2rank.cli import main
from tf2rank.errors import InputError

TABLE, VECTOR = weights(2000, 40) * 40, tf.TensorSpec([None, 40])
IDS, TEXT = tf.TensorSpec([None, 12], tf.int64), tf.TensorSpec([None], tf.string)


def masked_mean(ids, query):
    mask = tf.cast(ids > 0, tf.float32)[..., None]
    rows = tf.nn.relu(tf.gather(TABLE, tf.cast(ids, tf.int32) if ids.dtype.is_floating else ids) @ weights(40, 40))
    return {"y": tf.reduce_sum(query * tf.reduce_sum(rows * mask, 1) / tf.maximum(tf.reduce_sum(mask, 1), 1), 1)}


def plain_sum(ids, query):
    return {"y": tf.reduce_sum(query * tf.reduce_sum(tf.gather(TABLE, ids), 1), 1)}


def as_in_keras_3(ids, query):
    return plain_sum(tf.where(ids < 0, ids + len(TABLE), ids), query)


def hashed_from_both_ends(ids, query):
    return as_in_keras_3(tf.strings.to_hash_bucket_fast(tf.strings.as_string(ids), 4000) - 2000, query)


def largest(ids, query):
    return {"y": tf.reduce_sum(query * tf.reduce_max(tf.gather(TABLE, ids), 1), 1)}


def attention(ids, query):
    rows = tf.gather(TABLE, ids)
    gates = tf.sigmoid(tf.tanh(rows * query[:, None]) @ weights(40, 50))
    return {"y": tf.reduce_sum(gates * weights(12, 50), [1, 2])}


def hashed_mean(ids, query):
    return masked_mean(tf.strings.to_hash_bucket_fast(tf.strings.as_string(ids), 2000), query)


def converted(folder, function, ids=IDS, **options):
    saved = save_function(folder / "saved", function, ids=ids, query=VECTOR)
    tf2rank.convert(saved, query="query", **options).save(folder / "app")
    return saved, (folder / "app/schemas/doc.sd").read_text()


def agrees(saved, package, engine="compiled"):
    report = tf2rank.verify(saved, package=package, engine=engine, rows=8 if engine == "vespa" else 200)
    assert report, report
    return report


@pytest.mark.parametrize(
    ("function", "ids", "options"),
    [
        (masked_mean, IDS, {"label_fields": True}),
        (masked_mean, tf.TensorSpec([None, 12]), {"label_fields": True}),
        (as_in_keras_3, IDS, {"label_fields": True}),
        (largest, IDS, {"label_fields": True}),
        (hashed_mean, IDS, {}),
        (hashed_from_both_ends, IDS, {}),
    ],
)
def test_pooled_ids_become_labels(tmp_path, function, ids, options):
    saved, schema = converted(tmp_path, function, ids, **options)
    assert schema.count("field ") == 1 and "tensor<float>(key{})" in schema and "fast-rank" in schema
    assert json.loads((tmp_path / "app/tf2rank.json").read_text())["format"] == 3
    agrees(saved, tmp_path / "app")


@pytest.mark.parametrize(("function", "options"), [(masked_mean, {}), (attention, {"label_fields": True})])
def test_a_raw_field_keeps_its_type_unless_asked_and_only_pooled(tmp_path, function, options):
    saved, schema = converted(tmp_path, function, **options)
    assert "field ids type tensor(d0[12])" in schema
    agrees(saved, tmp_path / "app")


@pytest.mark.parametrize(("first_word", "options"), [("", {}), ("the", {"label_fields": True})])
@pytest.mark.parametrize("length", [12, 300])
def test_pooled_words_become_labels(tmp_path, first_word, options, length):
    """A vocabulary with the empty string makes the field go through the encoder."""
    words = [first_word, *(f"w{number}" for number in range(50))]
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(words, np.arange(51)), 77)
    saved = save_function(
        tmp_path / "saved",
        lambda words, query: masked_mean(table.lookup(words), query),
        [table],
        words=tf.TensorSpec([None, length], tf.string),
        query=VECTOR,
    )
    tf2rank.convert(saved, query="query", **options).save(tmp_path / "app")
    assert "type tensor<float>(key{})" in (tmp_path / "app/schemas/doc.sd").read_text()
    agrees(saved, tmp_path / "app")


def test_many_words_with_a_mask_token_become_labels(tmp_path):
    """As StringLookup(mask_token="") has it: the empty string gets 0 past the table."""
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(list("abcdef"), np.arange(2, 8)), 1)
    saved = save_function(
        tmp_path / "saved",
        lambda words, query: masked_mean(tf.where(words == "", np.int64(0), table.lookup(words)), query),
        [table],
        words=tf.TensorSpec([None, 300], tf.string),
        query=VECTOR,
    )
    tf2rank.convert(saved, query="query").save(tmp_path / "app")
    assert fields_of(tmp_path / "app") == ["tensor<float>(key{})"]
    agrees(saved, tmp_path / "app")


def fields_of(package):
    return re.findall(r"field \w+ type (\S+)", (package / "schemas/doc.sd").read_text())


def mean_by_a_factor(ids, rows):
    mask = tf.cast(ids != 0, tf.float32)[..., None]
    return tf.reduce_sum(rows * mask, 1) / tf.maximum(tf.reduce_sum(mask, 1), 1)


def mean_by_a_select(ids, rows):
    count = tf.math.count_nonzero(ids, 1, keepdims=True, dtype=tf.float32)
    return tf.math.divide_no_nan(tf.reduce_sum(tf.where(ids[..., None] != 0, rows, 0.0), 1), tf.sqrt(count))


def filled(ids):
    """As JAX looks ids up, but with a fill that shows in a comparison."""
    is_inside = (ids >= 0) & (ids < len(TABLE))
    return tf.where(is_inside[..., None], tf.gather(TABLE, tf.clip_by_value(ids, 0, len(TABLE) - 1)), 7.0)


@pytest.mark.parametrize("rows", [lambda ids: tf.gather(TABLE, ids), filled], ids=["checked", "filled"])
@pytest.mark.parametrize("mean", [mean_by_a_factor, mean_by_a_select])
def test_a_masked_mean_over_a_list_of_ids_has_one_field(tmp_path, mean, rows):
    def score(ids, query):
        return {"y": tf.reduce_sum(query * mean(ids, rows(ids)), 1)}

    saved, _ = converted(tmp_path, score, tf.TensorSpec([None, None], tf.int64))
    assert fields_of(tmp_path / "app") in (["tensor<float>(key{})"], ["weightedset<long>"])
    agrees(saved, tmp_path / "app")


def test_convert_tells_the_time_and_what_labels_would_gain(tmp_path):
    saved = save_function(tmp_path / "saved", plain_sum, ids=IDS, query=VECTOR)
    plain, as_labels = (
        CliRunner().invoke(main, ["convert", str(saved), "--query", "query", "-o", str(tmp_path / "app"), *more]).output
        for more in ([], ["--label-fields"])
    )
    assert "µs per document" in plain and "Largest temporary" in plain
    assert "With --label-fields" in plain and "With --label-fields" not in as_labels


def test_labels_are_read_from_a_weighted_set_that_the_application_has(tmp_path):
    converted(tmp_path, plain_sum, name="first")
    schema = tmp_path / "app/schemas/doc.sd"
    schema.write_text(schema.read_text().replace("tensor(d0[12])", "weightedset<long>"))
    model = tf2rank.convert(tmp_path / "saved", query="query", label_fields=True)
    (tmp_path / "mine/schemas").mkdir(parents=True)
    for name in ("schemas/doc.sd", "services.xml"):
        (tmp_path / "app" / name).rename(tmp_path / "mine" / name)
    assert model.save_into(tmp_path / "mine") == []
    assert "tensorFromWeightedSet(attribute(ids)" in (tmp_path / "mine/schemas/doc/model.profile").read_text()


def test_a_bag_is_fed_as_counts_and_an_id_outside_the_table_raises(tmp_path):
    converted(tmp_path, plain_sum, label_fields=True)
    model = tf2rank.load(tmp_path / "app")
    [operation] = model.encode_documents({"ids": [[7, 7, 9] + [0] * 9]}, ["a"])
    assert operation["fields"]["ids"] == {"cells": {"7": 2, "9": 1, "0": 9}}
    for wrong in (-1, 2000):
        with pytest.raises(InputError, match="node"):
            model({"ids": np.array([[wrong] + [1] * 11]), "query": np.ones((1, 40), np.float32)})


@pytest.mark.parametrize("options", [{}, {"precompute": True, "nearest_neighbor": True}])
def test_bfloat16_halves_what_is_stored_and_verify_tells_the_cost(tmp_path, options):
    saved, schema = converted(tmp_path, plain_sum, bfloat16=True, **options)
    assert "tensor<bfloat16>" in (schema if options else (tmp_path / "app/schemas/doc/model.profile").read_text())
    report = agrees(saved, tmp_path / "app")
    assert report.stores_bfloat16 and "costs errors of up to" in str(report)
    assert not tf2rank.verify(saved, package=tmp_path / "app", rtol=1e-5, rows=50)


@pytest.mark.usefixtures("vespa")
@pytest.mark.parametrize(
    ("function", "options"),
    [
        (masked_mean, {"label_fields": True}),
        (plain_sum, {"bfloat16": True}),
        (plain_sum, {"bfloat16": True, "precompute": True}),
        (attention, {}),
    ],
)
def test_vespa_agrees(tmp_path, function, options):
    agrees(converted(tmp_path, function, **options)[0], tmp_path / "app", "vespa")


@pytest.mark.usefixtures("vespa")
def test_the_cosine_of_weighted_counts_of_many_words(tmp_path):
    def cosine(query, title):
        def vector(text):
            ids = tf.strings.to_hash_bucket_fast(tf.strings.split(text), 20_000)
            counts = tf.math.bincount(ids, minlength=20_000, maxlength=20_000, dtype=tf.float32, axis=-1)
            return tf.math.l2_normalize(counts * (1 + weights(20_000) ** 2 * 1e4), 1)

        return {"y": tf.reduce_sum(vector(query) * vector(title), 1)}

    saved = save_function(tmp_path / "saved", cosine, query=TEXT, title=TEXT)
    tf2rank.convert(saved, query="query").save(tmp_path / "app")
    assert "[20000]" not in (tmp_path / "app/schemas/doc/model.profile").read_text()
    rows = {"query": ["a b", "a a c", "", "d"], "title": ["b c b", "c a", "a", ""]}
    for engine in ("compiled", "vespa"):
        assert tf2rank.verify(saved, package=tmp_path / "app", engine=engine, inputs=rows)


def test_explanations_share_a_product_of_words_and_a_cross_between_both_sides(tmp_path):
    def score(query, title):
        words = [tf.strings.split(text) for text in (query, title)]
        ids = [tf.strings.to_hash_bucket_fast(some, 500) for some in words]
        counts = [tf.math.bincount(some, minlength=500, maxlength=500, dtype=tf.float32, axis=-1) for some in ids]
        crossed = tf.ragged.cross_hashed(words, num_buckets=2000)
        return {
            "dot": tf.reduce_sum(counts[0] * counts[1], 1),
            "cross": tf.reduce_sum(tf.gather(TABLE[:, 0], crossed), 1),
        }

    rows = {"query": ["a b", "a a c"], "title": ["b c b", "c a"]}
    model = tf2rank.convert(save_function(tmp_path, score, query=TEXT, title=TEXT), query="query")
    for output, expected in score(**{name: tf.constant(texts) for name, texts in rows.items()}).items():
        for share in model.explain(rows, "integrated", of=output).contributions.values():
            np.testing.assert_allclose(share, expected / 2, rtol=1e-4)
