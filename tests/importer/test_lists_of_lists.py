"""Lists of lists that come in: as a ragged input, in a SequenceExample, and as values with their lengths."""

import json

import numpy as np
import pytest
import tensorflow as tf

import tf2rank
from tests.importer.inputs import weights
from tests.recorded import serialize
from tf2rank.cli import main

TABLE = weights(8, 3)
BASKETS = [[[1, 4], [], [7, 7, 0]], [], [[2]], [[], []], [[5, 6], [3]]]
WORDS = [[["a", "é"], [], ['"', "b", ""]], [], [["[1]"]], [[], []], [["a", "a"], ["\\"]]]
VECTORS = [[[[float(item), 0.1 * item] for item in basket] for basket in row] for row in BASKETS]


def pooled(vectors):
    """Empty inner lists count too."""
    return tf.reduce_sum(tf.sigmoid(tf.reduce_sum(vectors, 2)), [1, 2])


def of_ids(ids):
    return pooled(tf.gather(TABLE, ids))


def of_words(words):
    return of_ids(tf.strings.to_hash_bucket_fast(words, 8))


def exported(folder, function, *specs):
    module = tf.Module()
    module.serve = tf.function(lambda *given: {"y": function(*given)}, input_signature=specs)
    tf.saved_model.save(module, str(folder / "saved"), module.serve)
    tf2rank.convert(folder / "saved").save(folder / "app")
    assert tf2rank.verify(folder / "saved", package=folder / "app", rows=30)
    return tf2rank.load(folder / "app")


def ragged_model(folder, function, dtype, item_shape=()):
    return exported(folder, function, tf.RaggedTensorSpec([None, None, None, *item_shape], dtype, ragged_rank=2))


@pytest.mark.parametrize(
    ("function", "lists", "dtype", "item_shape"),
    [(of_words, WORDS, tf.string, ()), (pooled, VECTORS, tf.float32, (2,))],
    ids=["words", "vectors"],
)
def test_a_ragged_input(tmp_path, function, lists, dtype, item_shape):
    model, given = ragged_model(tmp_path, function, dtype, item_shape), tf.ragged.constant(lists, dtype, 2)
    (name,) = model.inputs
    parts = {name: given.flat_values.numpy(), f"{name}_1": given.row_splits, f"{name}_2": given.values.row_splits}
    for inputs in ({name: lists}, {name: given}, parts):
        np.testing.assert_allclose(model(inputs)["y"], function(given), 1e-5)
    assert tf2rank.verify(tmp_path / "saved", package=tmp_path / "app", inputs=parts)


@pytest.fixture(scope="module")
def baskets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("baskets")
    return folder, ragged_model(folder, of_ids, tf.int64), of_ids(tf.ragged.constant(BASKETS, tf.int64)).numpy()


def test_tables(baskets):
    import pyarrow

    _, model, expected = baskets
    (name,) = model.inputs
    assert str(model.inputs[name]) == f"{name}: list of lists of int64"
    table = pyarrow.table({name: BASKETS})
    for rows in (table, table.to_pandas(), {name: [[each or None for each in row] or None for row in BASKETS]}):
        np.testing.assert_allclose(model.rank({}, rows), expected, 1e-5)
    np.testing.assert_allclose(model.rank({}, table[2:3]), expected[2:3], 1e-5)


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_files(baskets, suffix, capsys):
    folder, model, expected = baskets
    (name,) = model.inputs
    lines = [json.dumps({name: row}) for row in BASKETS] if suffix == "jsonl" else [name, *(f'"{x}"' for x in BASKETS)]
    (file := folder / f"rows.{suffix}").write_text("\n".join(lines))
    with pytest.raises(SystemExit, match="0"):
        main(["score", str(folder / "app"), str(file)])
    np.testing.assert_allclose([float(line) for line in capsys.readouterr().out.split()[1:]], expected, 1e-5)
    assert tf2rank.verify(folder / "saved", package=folder / "app", inputs=file)


@pytest.mark.parametrize("rows", [[[1, 2]], [[[1], 2]], [3], 3, tf.ragged.constant([[1], [2, 3]], tf.int64)])
def test_a_flat_list_is_an_error(baskets, rows):
    (name,) = baskets[1].inputs
    with pytest.raises(tf2rank.Error, match="list of lists"):
        baskets[1]({name: rows})


def test_frames_of_a_sequence_example(tmp_path):
    def score(records):
        return of_ids(tf.io.parse_sequence_example(records, {}, {"items": tf.io.RaggedFeature(tf.int64)})[1]["items"])

    model = exported(tmp_path, score, tf.TensorSpec([None], tf.string, "records"))
    records = [serialize({"context": {}, "feature_lists": {"items": row}}, "SequenceExample", {}) for row in BASKETS]
    np.testing.assert_allclose(model({"records": records})["y"], score(records), 1e-5)
    np.testing.assert_allclose(model({"items": BASKETS})["y"], score(records), 1e-5)


def test_values_and_lengths_in_an_example(tmp_path):
    def score(records):
        feature = tf.io.RaggedFeature(tf.int64, "items", [tf.io.RaggedFeature.RowLengths("sizes")])
        return of_ids(tf.io.parse_example(records, {"baskets": feature})["baskets"])

    model = exported(tmp_path, score, tf.TensorSpec([None], tf.string, "records"))
    rows = [{"items": [item for basket in row for item in basket], "sizes": list(map(len, row))} for row in BASKETS]
    records = [serialize(row, None, {}) for row in rows]
    np.testing.assert_allclose(model({"records": records})["y"], score(records), 1e-5)
    for sizes in ([1], [3, -1]):
        with pytest.raises(tf2rank.Error, match="length"):
            model({"items": [[1, 2]], "sizes": [sizes]})


def partitioned(partition):
    feature = tf.io.RaggedFeature(tf.int64, "items", [getattr(tf.io.RaggedFeature, partition)("offsets")])
    return lambda records: of_ids(tf.io.parse_example(records, {"baskets": feature})["baskets"])


@pytest.mark.parametrize(
    ("partition", "part"), [("RowSplits", slice(None)), ("RowStarts", slice(-1)), ("RowLimits", slice(1, None))]
)
def test_values_and_offsets_in_an_example(tmp_path, partition, part):
    model = exported(tmp_path, score := partitioned(partition), tf.TensorSpec([None], tf.string, "records"))
    rows = [
        {"items": [item for basket in row for item in basket], "offsets": np.cumsum([0, *map(len, row)])[part].tolist()}
        for row in BASKETS
    ]
    records = [serialize(row, None, {}) for row in rows]
    np.testing.assert_allclose(model({"records": records})["y"], score(records), 1e-5)
    for splits in ([1, 1, 1], [0, 2, 1, 2], [0, 3, 2], [0, -1, 2], [0, 2**31 - 1, 2], [0]):
        with pytest.raises(tf2rank.Error, match="offsets"):
            model({"items": [[1, 2]], "offsets": [splits[part]]})


def test_row_ids_in_an_example_are_refused(tmp_path):
    with pytest.raises(tf2rank.Error, match="ValueRowIds"):
        exported(tmp_path, partitioned("ValueRowIds"), tf.TensorSpec([None], tf.string, "records"))


def test_three_ragged_axes_are_refused(tmp_path):
    with pytest.raises(tf2rank.Error, match="over two ragged axes"):
        exported(tmp_path, lambda x: of_ids(tf.reduce_sum(x, 3)), tf.RaggedTensorSpec([None] * 4, tf.int64, 3))
