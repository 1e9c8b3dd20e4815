"""Models that read only a part of a list, or for which Vespa needs a cap on its length."""

import tensorflow as tf

from .building import batch_of, save_function, variable
from .recipes import ROWS, Records, recipe
from .records import some, without_empty


@recipe("features", query=["clicked", "searched"])
def capped_lists(random):
    """The first and last items of a list, a text cut to some words, and a recurrent layer over a list of any length."""
    table, kernel = variable(random, "embeddings", 12, 3), variable(random, "kernel", 3, 1)
    tf.keras.utils.set_random_seed(0)
    recurrent = tf.keras.layers.GRU(3)
    recurrent.build((None, None, 3))
    spec = {
        "clicked": tf.io.RaggedFeature(tf.int64),
        "searched": tf.io.RaggedFeature(tf.int64),
        "title": tf.io.FixedLenFeature([], tf.string, ""),
        "age": tf.io.FixedLenFeature([], tf.float32, 30.0),
    }

    def pooled(ids):
        return tf.reduce_sum(tf.gather(table, ids), axis=1)

    def serve(examples):
        features = tf.io.parse_example(examples, spec)
        words = tf.strings.to_hash_bucket_fast(tf.strings.split(features["title"]), 12)
        searched = features["searched"].to_tensor()
        history = recurrent(tf.gather(table, searched), mask=searched > 0)
        ends = pooled(features["clicked"][:, :20]) + 2 * pooled(features["clicked"][:, -7:])
        return {"score": (history + ends * pooled(words[:, :11])) @ kernel + features["age"][:, None] / 100}

    save_function(serve, [table, kernel, recurrent], examples=batch_of(dtype=tf.string))
    rows = []
    for _ in range(ROWS):
        row = {"clicked": some(random, range(12), 25), "searched": some(random, range(1, 12), 6)}
        rows.append(row | {"title": [" ".join(some(random, ["red", "shoe", "big", "hat"], 14))]})
    return Records("examples", list(map(without_empty, rows)))
