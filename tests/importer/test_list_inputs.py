"""The ways in which lists come in: as plain tensors, as sparse vectors, and as the documents inside records."""

import numpy as np
import pytest
import tensorflow as tf

import tf2rank
from tests.importer.inputs import weights
from tests.importer.test_composites import TABLE, bag, parts, saved

LISTS = tf.ragged.constant([[1, 4, 4], [], [7], [0, 2], []], tf.int64)
IDS, Ragged = tf.TensorSpec([None], tf.int64), tf.RaggedTensor


def agreeing(folder, function, inputs, specs=None):
    """The saved package's model, once it has matched TensorFlow on these inputs and on drawn rows."""
    tensors = {name: tf.constant(value) for name, value in inputs.items()}
    named = [tf.TensorSpec([None, *x.shape[1:]][: x.ndim], x.dtype, name) for name, x in tensors.items()]
    expected = saved(folder / "saved", function, *(specs or named))(**tensors)["output_0"]
    tf2rank.convert(folder / "saved").save(folder / "app")
    model = tf2rank.load(folder / "app")
    np.testing.assert_allclose(model(inputs)["output_0"], expected, 1e-5, 1e-6)
    assert tf2rank.verify(folder / "saved", package=folder / "app", inputs=inputs)
    assert tf2rank.verify(folder / "saved", rows=30)
    return model


def repeated(values, lengths):
    count = tf.shape(lengths)[0]
    rows = tf.repeat(tf.range(count), tf.reshape(lengths, [-1]))
    return tf.math.unsorted_segment_sum(tf.gather(TABLE, tf.reshape(values, [-1])), rows, count)


VALUES, LENGTHS, ROWS = (x.numpy() for x in (LISTS.values, LISTS.row_lengths(), LISTS.value_rowids()))
SPLITS = LISTS.row_splits.numpy()
PARTITIONS = {
    "offsets": (
        lambda *x: bag(Ragged.from_row_splits(*x)),
        {"tags__values": VALUES, "tags__offsets": SPLITS.astype(np.int32)},
    ),
    "offsets without the last": (
        lambda *x: bag(Ragged.from_row_starts(*x)),
        {"tags": VALUES, "tags_offsets": SPLITS[:-1]},
    ),
    "offsets as in PyTorch": (
        lambda ids, starts: repeated(ids, tf.concat([starts[1:], tf.shape(ids, tf.int64)], 0) - starts),
        {"indices": VALUES, "offsets": SPLITS[:-1]},
    ),
    "limits": (lambda *x: bag(Ragged.from_row_limits(*x)), {"tags": VALUES, "tags_1": SPLITS[1:]}),
    "lengths": (lambda *x: bag(Ragged.from_row_lengths(*x)), {"tags": VALUES, "lengths": LENGTHS}),
    "nnzs in a column": (repeated, {"tags__values": VALUES[:, None], "tags__nnzs": LENGTHS[:, None].astype(np.int32)}),
    "row ids and their count": (
        lambda *x: bag(Ragged.from_value_rowids(*x)),
        {"tags_values": VALUES, "tags_value_rowids": ROWS, "tags_nrows": np.int64(5)},
    ),
    "row ids beside rows": (
        lambda ids, rows, x: x * tf.math.unsorted_segment_sum(tf.gather(TABLE, ids), rows, tf.shape(x)[0]),
        {"tags": VALUES, "segment_ids": ROWS.astype(np.int32), "x": weights(5, 2)},
    ),
    "shared with weights": (
        lambda ids, w, ends: tf.reduce_sum(Ragged.from_row_splits(tf.gather(TABLE, ids) * w[:, None], ends), 1),
        {"tags": VALUES, "weights": weights(6), "offsets": SPLITS},
    ),
    "two kinds": (
        lambda a, n, b, starts, x: (
            x[:, None] * bag(Ragged.from_row_lengths(a, n)) * bag(Ragged.from_row_starts(b, starts))
        ),
        {"tags": VALUES, "tags_len": LENGTHS, "b": VALUES[::-1], "b_offsets": SPLITS[:-1], "x": weights(5)},
    ),
}


@pytest.mark.parametrize("name", PARTITIONS)
def test_values_with_a_partition(name, tmp_path):
    agreeing(tmp_path, *PARTITIONS[name])


def test_a_partition_that_does_not_fit_is_an_error(tmp_path):
    function, inputs = PARTITIONS["row ids and their count"]
    model = agreeing(tmp_path, function, inputs)
    for wrong in (ROWS[::-1], ROWS[1:], ROWS + 2, ROWS - 1):
        with pytest.raises(tf2rank.Error, match="'tags_value_rowids' does not divide the 6 values"):
            model(inputs | {"tags_value_rowids": wrong})


def test_rows_that_are_only_named_like_a_list_stay_rows(tmp_path):
    inputs = {"a_values": weights(5), "a_lengths": LENGTHS}
    model = agreeing(tmp_path, lambda x, n: x * tf.cast(n, tf.float32), inputs)
    assert model.rank({}, inputs).shape == (5,)


CELLS = np.array([[0, 2, 0, 0, 0, 0, -1, 0], [0] * 8, [3, 0, 0, 0.5, 0, 0, 0, 1]], np.float32)
VECTORS = {
    "product": lambda x: tf.sparse.sparse_dense_matmul(x, TABLE),
    "densified": lambda x: tf.tanh(tf.sparse.to_dense(x)) @ TABLE,
    "rows of a table": lambda x: tf.nn.safe_embedding_lookup_sparse(TABLE, x.with_values(x.indices[:, 1]), x, "sum"),
    "scaled and reduced": lambda x: tf.sparse.reduce_sum(x * TABLE[:, 0], 1),
}


@pytest.mark.parametrize("name", VECTORS)
def test_sparse_vectors(name, tmp_path):
    inputs = dict(zip(["x", "x_1", "x_2"], parts(tf.sparse.from_dense(CELLS)), strict=True))
    model = agreeing(tmp_path, lambda x: VECTORS[name](x), inputs, [tf.SparseTensorSpec([None, 8])])
    lists = {"x": [[2, -1], [], [3, 0.5, 1]], "x_columns": [[1, 6], [], [0, 3, 7]]}
    np.testing.assert_allclose(model(lists)["output_0"], VECTORS[name](tf.sparse.from_dense(CELLS)), 1e-5, 1e-6)
    for wrong in ([[1], [], [0, 3, 7]], [[1, 8], [], [0, 3, 7]]):
        with pytest.raises(tf2rank.Error):
            model(lists | {"x_columns": wrong})


def floats(*values):
    return tf.train.Feature(float_list={"value": values})


def example(**features):
    return tf.train.Example(features={"feature": features}).SerializeToString()


def sequence(boost, prices, ages):
    lists = {"price": {"feature": map(floats, prices)}, "age": {"feature": map(floats, ages)}}
    record = tf.train.SequenceExample(
        context={"feature": {"boost": floats(boost)}}, feature_lists={"feature_list": lists}
    )
    return record.SerializeToString()


def frames(x):
    """The context, the feature lists padded to one length, and their own lengths."""
    spec = dict.fromkeys(["price", "age"], tf.io.FixedLenSequenceFeature([], tf.float32, allow_missing=True))
    context, lists, lengths = tf.io.parse_sequence_example(x, {"boost": tf.io.FixedLenFeature([1], tf.float32)}, spec)
    size = tf.reduce_max([tf.shape(each)[1] for each in lists.values()])
    padded = {name: tf.pad(each, [[0, 0], [0, size - tf.shape(each)[1]]]) for name, each in lists.items()}
    return context["boost"], padded, lengths


def test_frames_as_documents_with_defaults(tmp_path):
    def model(x):
        boost, lists, lengths = frames(x)
        is_given = tf.sequence_mask(lengths["price"], tf.shape(lists["price"])[1])
        return tf.where(is_given, lists["price"], 7.0) * boost + lists["age"]

    records = [sequence(2, [1, 2, 3], [4]), sequence(3, [5], [6, 7]), sequence(4, [], [1])]
    agreeing(tmp_path, model, {"x": np.array(records, object)})


def test_frames_as_documents_with_a_mask(tmp_path):
    def model(x):
        boost, lists, lengths = frames(x)
        is_real = tf.sequence_mask(tf.maximum(lengths["price"], lengths["age"]))
        return tf.where(is_real, lists["price"] * boost + lists["age"], -9.0)

    model = agreeing(tmp_path, model, {"x": np.array([sequence(2, [1, 2], [3, 4]), sequence(3, [5], [6])], object)})
    with pytest.raises(tf2rank.Error, match=r"'age'.* is missing"):
        model({"x": [sequence(2, [1, 2], [3])]})


def test_frames_that_are_cut_or_padded_to_a_list_size(tmp_path):
    def model(x):
        boost, lists, _ = frames(x)
        price, width = lists["price"], tf.shape(lists["price"])[1]
        fixed = tf.cond(
            width > 3,
            lambda: tf.slice(price, [0, 0], [-1, 3]),
            lambda: tf.pad(price, [[0, 0], [0, 3 - width]]),
        )
        # As TensorFlow Ranking's estimators form their groups of one.
        cells = tf.stack(tf.meshgrid(tf.range(tf.shape(price)[0]), tf.range(3), indexing="ij"), 2)
        return tf.scatter_nd(cells, tf.exp(tf.gather_nd(fixed, cells)) * boost, tf.shape(fixed))

    records = [sequence(2, [1, 2, 3, 4], [4]), sequence(3, [5], [6, 7]), sequence(4, [], [1])]
    model = agreeing(tmp_path, model, {"x": np.array(records, object)})
    assert model.outputs["output_0"].shape == ()


def test_example_in_example(tmp_path):
    def model(x):
        outer = tf.io.parse_example(
            x, {"query": tf.io.FixedLenFeature([1], tf.string), "hits": tf.io.VarLenFeature(tf.string)}
        )
        hits = tf.sparse.to_dense(outer["hits"], "")
        boost = tf.io.parse_example(outer["query"][:, 0], {"boost": tf.io.FixedLenFeature([1], tf.float32)})["boost"]
        price = tf.io.parse_example(tf.reshape(hits, [-1]), {"price": tf.io.FixedLenFeature([], tf.float32, 0.5)})
        scores = tf.reshape(price["price"], tf.shape(hits)) * boost
        # TensorFlow Ranking's estimators put the examples in the order that they have already.
        places = tf.cast(tf.range(tf.shape(hits)[1]), tf.float32)[::-1] * tf.ones_like(scores)
        return tf.gather(scores, tf.argsort(places, direction="DESCENDING"), batch_dims=1)

    def record(boost, prices):
        inner = {"query": [example(boost=floats(boost))], "hits": [example(price=floats(price)) for price in prices]}
        return example(**{key: tf.train.Feature(bytes_list={"value": value}) for key, value in inner.items()})

    agreeing(tmp_path, model, {"x": np.array([record(2, [1, 2, 3]), record(3, [4])], object)})


def test_a_safe_lookup_of_a_sparse_input_reads_one_raw_field_and_allows_gaps(tmp_path):
    def serve(seen):
        return tf.nn.safe_embedding_lookup_sparse(TABLE, seen)

    function = saved(tmp_path / "saved", serve, tf.SparseTensorSpec([None, None], tf.int64))
    model = tf2rank.convert(tmp_path / "saved")
    (document,) = model.encode_documents({"seen": [[1, 1, 4]]}, ids=["a"])
    assert document["fields"] == {"seen": {"1": 2, "4": 1}}

    seen = tf.SparseTensor([[0, 0], [0, 3], [1, 2]], np.int64([1, -1, 4]), [3, 4])
    given = dict(zip(["seen", "seen_1", "seen_2"], parts(seen), strict=True))
    expected = function(**{name: tf.constant(value) for name, value in given.items()})["output_0"]
    np.testing.assert_allclose(model(given)["output_0"], expected, 1e-5, 1e-6)


def sequence_column(seen):
    return tf.reduce_sum(tf.nn.safe_embedding_lookup_sparse(TABLE, tf.sparse.expand_dims(seen, 2)), 1)


def greatest_one_hot(seen):
    return tf.reduce_max(tf.one_hot(Ragged.from_sparse(seen), 8), 1)


def mask_times_rows(seen):
    ids = Ragged.from_sparse(seen)
    return tf.sequence_mask(ids.row_lengths(), dtype=tf.float32)[:, None] @ tf.gather(TABLE, ids.to_tensor())


@pytest.mark.parametrize("serve", [sequence_column, greatest_one_hot, mask_times_rows])
def test_a_list_that_was_released_as_fed_in_order_stays_so(tmp_path, serve):
    saved(tmp_path, serve, tf.SparseTensorSpec([None, None], tf.int64))
    (document,) = tf2rank.convert(tmp_path).encode_documents({"seen": [[4, 1]]}, ids=["a"])
    addresses = [cell["address"] for cell in document["fields"]["seen"]["cells"]]
    assert addresses == [{"key": "4", "position": "0"}, {"key": "1", "position": "1"}]
