import tensorflow as tf

from tests.importer.harness import case, v1
from tests.importer.inputs import floats, integers, ragged, rows, sparse, weights

IDS = [[1, 4, 4], [], [0], [5, 2, 3, 1], [2, 2]]
SOME_DROPPED = [[1, -1, 4], [], [-1], [5, 2, 3, 1], [2, 2]]
WEIGHTS = [[0.5, 2.0, 0.0], [], [1.5], [1.0, -1.0, 0.25, 3.0], [2.0, 0.5]]
NEVER_EMPTY = [[1, 4, 4], [3], [0], [5, 2, 3, 1], [2, 2]]
WORDS = [["a", "b"], [], ["c"], ["a", "a", "zz"], ["b"]]
TABLE = weights(6, 3)
COMBINERS = ("sum", "mean", "sqrtn")


@case(
    ids=sparse(SOME_DROPPED, "int64"),
    w=sparse(WEIGHTS, "float32"),
    raises=[{"ids": [[1, 6, 4], [], [0], [5, 2, 3, 1], [2, 2]]}],
    declines=[{"w": [[0.5, 2.0], [1.0], [1.5], [1.0, -1.0, 0.25, 3.0], [2.0, 0.5]]}],
)
def safe_bags(ids, w):
    plain = [tf.nn.safe_embedding_lookup_sparse(TABLE, ids, combiner=how) for how in COMBINERS]
    weighted = [tf.nn.safe_embedding_lookup_sparse(TABLE, ids, w, combiner=how, default_id=2) for how in COMBINERS]
    return [*plain, *weighted, tf.nn.safe_embedding_lookup_sparse(TABLE, ids, max_norm=0.5)]


@case(ids=sparse(SOME_DROPPED, "int64"), dense=integers(None, 2, high=6), one=integers(None, high=6))
def partitioned(ids, dense, one):
    parts = [tf.Variable(TABLE[:2]), tf.Variable(TABLE[2:4]), tf.Variable(TABLE[4:])]
    return [
        tf.nn.safe_embedding_lookup_sparse(parts, ids),
        v1.nn.safe_embedding_lookup_sparse(parts, ids, partition_strategy="mod", max_norm=0.7),
        tf.nn.embedding_lookup(parts, dense),
        v1.nn.embedding_lookup(parts, one, partition_strategy="mod"),
    ]


@case(ids=[0, 5, 3, 2, 4], raises=[{"ids": [0, 5, 3, 2, 40]}, {"ids": [0, 5, 3, 2, -7]}])
def partitioned_in_order(ids):
    parts = [tf.Variable(TABLE[:2]), tf.Variable(TABLE[2:4]), tf.Variable(TABLE[4:])]
    return v1.nn.embedding_lookup(parts, ids, partition_strategy="div")


@case(x=sparse([[0.5], [], [2.0, -1.0], [0.0], []], "float32"), raises=[{"x": [[0.5], [], [1.0, 2.0, 3.0], [], []]}])
def computed_items_made_dense(x):
    scaled = tf.SparseTensor(x.indices, (x.values - 0.3) / 2, [x.dense_shape[0], 2])
    buckets = scaled.with_values(tf.cast(scaled.values > 0, tf.int64))
    return [tf.sparse.to_dense(scaled, 7.0), tf.sparse.to_dense(buckets, -1)]


@case(ids=sparse(NEVER_EMPTY, "int64"))
def segments(ids):
    row, values, count = ids.indices[:, 0], tf.gather(TABLE, ids.values), ids.dense_shape[0]
    return [
        *(getattr(tf.math, f"segment_{how}")(values, row) for how in ("sum", "mean", "max", "min", "prod")),
        *(getattr(tf.math, f"unsorted_segment_{how}")(values, row, count) for how in ("sum", "max", "min", "prod")),
        *(getattr(tf.sparse, f"segment_{how}")(TABLE, ids.values, row) for how in ("sum", "mean", "sqrt_n")),
        *(
            getattr(tf.sparse, f"segment_{how}")(TABLE, ids.values, row, num_segments=count)
            for how in ("sum", "mean", "sqrt_n")
        ),
        tf.nn.embedding_lookup_sparse(TABLE, tf.sparse.reorder(ids), None, combiner="mean"),
    ]


@case(ids=ragged(NEVER_EMPTY, "int64"), x=floats(None, 3), convert={"query": ["ids"]})
def attention_over_history(ids, x):
    history = tf.gather(TABLE, ids)
    logits = tf.reduce_sum(history.flat_values * tf.gather(x, ids.value_rowids()), axis=1)
    powers = ids.with_flat_values(tf.exp(logits))
    pooled = tf.reduce_sum(history.with_flat_values(history.flat_values * powers.flat_values[:, None]), axis=1)
    return {
        "pooled": pooled / tf.reduce_sum(powers, axis=1)[:, None],
        "mean": tf.reduce_mean(history, axis=1),
        "layer": tf.reduce_max(tf.ragged.map_flat_values(lambda h: tf.nn.relu(h @ weights(3, 4)), history), axis=1),
        "regrouped": tf.reduce_sum(history.with_flat_values(tf.reverse(history.flat_values, [1])[:, :2]), axis=1),
    }


@case(ids=ragged(IDS, "int64"), x=ragged(WEIGHTS, "float32"))
def padded(ids, x):
    dense = ids.to_tensor()
    longest = tf.shape(dense)[1]
    mask = tf.sequence_mask(ids.row_lengths(), dtype=tf.float32)
    return {
        "masked": tf.reduce_sum(tf.gather(TABLE, dense + 0) * mask[..., None], axis=1),
        "masked_by_id": tf.reduce_sum(
            tf.gather(TABLE, dense) * tf.cast(tf.not_equal(dense, 0), tf.float32)[..., None], axis=1
        ),
        "fixed": tf.gather(TABLE, ids.to_tensor(5, shape=[None, 2])),
        "head": tf.reduce_sum(x.to_tensor()[:, :2], axis=1),
        "latest": tf.gather(TABLE, ids[:, -2:].to_tensor(shape=[None, 2])),
        "cut_then_padded": tf.pad(dense[:, :3], [[0, 0], [0, 3 - tf.shape(dense[:, :3])[1]]]),
        "padded_or_cut": tf.cond(longest < 3, lambda: tf.pad(dense, [[0, 0], [0, 3 - longest]]), lambda: dense[:, :3]),
        "ragged_head": tf.reduce_sum(x[:, :2], axis=1),
        "product": tf.reduce_prod(tf.concat([x.to_tensor(1.0), tf.fill([tf.shape(dense)[0], 2], 2.0)], 1), axis=1),
        "positive": tf.ragged.boolean_mask(x, x > 0).to_tensor(shape=[None, 3]),
        "as_sparse": tf.sparse.reduce_sum(x.to_sparse(), axis=1, keepdims=True),
        "indicator": tf.reduce_sum(tf.one_hot(ids.to_tensor(-1), 6), axis=1) @ TABLE,
    }


@case(x=sparse(WEIGHTS, "float32"), ids=sparse(IDS, "int64"))
def sparse_inputs(x, ids):
    return {
        "max": tf.sparse.reduce_max(x, axis=1),
        "dense": tf.sparse.to_dense(tf.SparseTensor(x.indices, x.values, [x.dense_shape[0], 5]), 9.0),
        "indicator": tf.sparse.to_indicator(ids, 6),
        "counts": tf.math.bincount(ids, minlength=4, maxlength=4, axis=-1),
        "weighted": tf.math.bincount(ids, x, minlength=6, maxlength=6, axis=-1),
    }


@case(ids=[[1, 0, 3], [0, 0, 0], [2, 2, 5], [0, 4, 0], [1, 1, 1]], w=floats(None, 3))
def from_dense(ids, w):
    kept = tf.sparse.from_dense(ids)
    return {
        "bag": tf.nn.safe_embedding_lookup_sparse(TABLE, kept),
        "back": tf.sparse.to_dense(kept, -1),
        "product": tf.sparse.sparse_dense_matmul(tf.cast(kept, tf.float32), weights(3, 2)),
        "counts": tf.math.bincount(ids, w, minlength=6, maxlength=6, axis=-1),
        "distinct": tf.math.bincount(ids, minlength=4, maxlength=4, axis=-1, binary_output=True),
        "ragged": tf.reduce_sum(tf.gather(TABLE, tf.ragged.boolean_mask(ids, ids > 0)), axis=1),
        "unpadded": tf.reduce_sum(tf.gather(TABLE, tf.RaggedTensor.from_tensor(ids)), axis=1),
        "triangle": tf.reshape(tf.boolean_mask(w, tf.ones_like(w) * [1, 0, 1] > 0), [-1, 2]),
    }


def crosses_of(words, ids, pair, word):
    table, large = weights(97), weights(20011, 2)

    def bag(cross, rows=table):
        return tf.math.unsorted_segment_sum(tf.gather(rows, cross.values), cross.indices[:, 0], cross.dense_shape[0])

    columns = {"indices": [words.indices], "values": [words.values], "shapes": [words.dense_shape]}
    salted = tf.raw_ops.SparseCrossHashed(**columns, dense_inputs=[word], num_buckets=97, strong_hash=True, salt=[1, 2])
    ragged_cross = tf.ragged.cross_hashed([tf.RaggedTensor.from_sparse(ids), word, words], 97, hash_key=7)
    return {
        "lists": bag(tf.sparse.cross_hashed([words, ids], 97)),
        "large": bag(tf.sparse.cross_hashed([ids, words, pair], 20011), large),
        "dense": tf.sparse.to_dense(tf.sparse.cross_hashed([word, pair], 1_000_003)),
        "salted": bag(tf.SparseTensor(*salted)),
        "ragged": tf.reduce_sum(tf.gather(table, ragged_cross), axis=1),
    }


_CROSSED = {
    "words": sparse(WORDS, "string"),
    "ids": sparse([[2**60, -3], [1], [], [7], [8, 9, 8]], "int64"),
    "pair": integers(None, 2),
    "word": rows([["x"], [""], ["ø"], ["x"], ["a" * 70]]),
}


@case(**_CROSSED)
def crosses_on_one_side(words, ids, pair, word):
    text = tf.sparse.to_dense(tf.sparse.cross([word, pair], separator="/"))
    old_text = tf.ragged.cross([word, pair]).to_tensor(shape=[None, 2])
    return crosses_of(words, ids, pair, word) | {"text": text, "old_text": old_text}


@case(
    **_CROSSED,
    convert={"query": ["words", "pair"], "max_list_length": 3},
)
def crosses_of_query_and_document(words, ids, pair, word):
    return crosses_of(words, ids, pair, word)


@case(x=ragged(WEIGHTS, "float32"), refused="how far the lists are padded")
def mean_over_padding(x):
    return tf.reduce_mean(x.to_tensor(), axis=1)


@case(ids=ragged(IDS, "int64"), refused="the padding counts")
def sum_over_padded_ids(ids):
    return tf.reduce_sum(tf.gather(TABLE, ids.to_tensor()), axis=1)


@case(ids=ragged(IDS, "int64"), refused="length differs from row to row")
def list_as_output(ids):
    return ids.to_tensor()


@case(ids=integers(None, high=4), refused="across the batch")
def counts_over_rows(ids):
    return tf.gather(tf.raw_ops.Bincount(arr=tf.cast(ids, tf.int32), size=4, weights=[]), ids)


@case(ids=integers(None, high=4), refused="distinct values")
def place_among_distinct(ids):
    return tf.cast(tf.unique(ids).idx, tf.float32)
