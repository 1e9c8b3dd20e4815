"""Positions as values, pairs of lists and lists of lists."""

import tensorflow as tf

from tests.importer.harness import case
from tests.importer.inputs import floats, ragged, rows, weights

IDS = [[1, 4, 4], [], [0], [5, 2, 3, 1], [2, 2]]
OTHER_IDS = [[4], [2, 0], [], [1, 1, 5], [2]]
WEIGHTS = [[0.5, 2.0, 0.0], [], [1.5], [1.0, -1.0, 0.25, 3.0], [2.0, 0.5]]
TABLE = weights(6, 3)


def pooled(ids):
    return tf.reduce_sum(tf.gather(TABLE, ids), axis=1)


@case(ids=ragged(IDS, "int64"))
def masks_in_either_order(ids):
    padded, lengths = tf.gather(TABLE, ids.to_tensor()), ids.row_lengths()[:, None]
    positions = tf.range(tf.shape(padded, tf.int64)[1])[None]
    masks = [positions < lengths, lengths > positions, ~(positions >= lengths), positions + 1 <= lengths]
    return [tf.reduce_sum(padded * tf.cast(mask, tf.float32)[..., None], 1) for mask in masks]


@case(ids=ragged(IDS, "int64"))
def inner_slices(ids):
    return [pooled(ids[:, 1:]), pooled(ids[:, -1:]), pooled(ids[:, 1:3]), pooled(tf.reverse(ids, [1])[:, :2])]


@case(x=ragged(WEIGHTS, "float32"))
def position_decay(x):
    positions = tf.cast(tf.ragged.range(x.row_lengths()), tf.float32)
    return tf.reduce_sum(x * 0.5**positions, 1)


@case(a=ragged(IDS, "int64"), b=ragged(OTHER_IDS, "int64"))
def set_operations(a, b):
    operations = tf.sets.intersection, tf.sets.union, tf.sets.difference
    return [tf.sets.size(operation(a.to_sparse(), b.to_sparse())) for operation in operations]


@case(a=rows([[1, 2], [0, 0], [2, 5], [3, 1], [4, 2]]), b=ragged(OTHER_IDS, "int64"))
def sets_of_a_fixed_size(a, b):
    return [tf.sets.size(tf.sets.intersection(a, b.to_sparse())), tf.sets.size(tf.sets.union(a, a // 2))]


@case(x=ragged(WEIGHTS, "float32"))
def softmax_of_sparse_entries(x):
    entries = x.to_sparse()
    return tf.sparse.reduce_sum(entries.with_values(tf.sparse.softmax(entries).values * entries.values), 1)


@case(ids=ragged(IDS, "int64"))
def map_over_ragged_rows(ids):
    cut = tf.map_fn(lambda row: row[:2], ids, fn_output_signature=tf.RaggedTensorSpec([None], tf.int64))
    return pooled(cut)


@case(ids=rows([[1, 0, 2], [0, 0, 0], [5, 5, 1], [3, 0, 0], [0, 4, 4]]))
def pooling_along_the_third_axis(ids):
    return tf.nn.safe_embedding_lookup_sparse(TABLE, tf.sparse.from_dense(tf.stack([ids, ids // 3], 1)))


@case(ids=ragged(IDS, "int64"))
def maximum_of_one_hot_rows_with_an_empty_list(ids):
    return tf.reduce_max(tf.one_hot(ids.to_tensor(-1), 6), 1)


@case(text=["a bb", "", "ccc d a", "d", " "])
def shape_from_the_greatest_indices(text):
    tokens, _ = tf.sparse.fill_empty_rows(tf.strings.split(text).to_sparse(), "")
    ids = tf.strings.to_hash_bucket_fast(tokens.values, 6)
    shape = tf.maximum(tf.reduce_max(tokens.indices, 0) + 1, 0)
    return tf.nn.safe_embedding_lookup_sparse(TABLE, tf.SparseTensor(tokens.indices, ids, shape), combiner="sqrtn")


@case(x=floats(None, 3), ids=ragged(IDS, "int64"))
def attention_over_a_list(x, ids):
    items = tf.gather(TABLE, ids)
    scores = tf.exp(tf.reduce_sum(items * x[:, None], 2))
    return tf.reduce_sum(items * scores[..., None], 1) / (tf.reduce_sum(scores, 1)[:, None] + 1)
