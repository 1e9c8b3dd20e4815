"""Models with the ops of TensorFlow Text."""

import numpy as np
import tensorflow as tf
import tensorflow_text

from .building import batch_of, save_function, weights
from .recipes import ROWS, recipe

PIECES = ["[PAD]", "[UNK]", "run", "##ning", "##ner", "shoe", "##s", "red", "cafe", ",", "中"]
WORDS = ["Running", "runner", "SHOES", "red,", "Café", "中文", "unknown", ""]


@recipe("features", query=["query"])
def bert_bags(rng):
    """The dot product of a query's and a title's summed word pieces, from a BertTokenizer."""
    ids = tf.range(len(PIECES), dtype=tf.int64)
    table = tf.lookup.StaticVocabularyTable(tf.lookup.KeyValueTensorInitializer(PIECES, ids), 1)
    tokenizer, vectors = (
        tensorflow_text.BertTokenizer(table, lower_case=True),
        tf.Variable(weights(rng, len(PIECES) + 1, 4)),
    )

    def embedded(text):
        return tf.reduce_sum(tf.gather(vectors, tokenizer.tokenize(text).merge_dims(1, 2)), 1)

    def score(query, title):
        return {"score": tf.reduce_sum(embedded(query) * embedded(title), 1)}

    save_function(score, [table, vectors], query=batch_of(dtype=tf.string), title=batch_of(dtype=tf.string))
    return {
        name: np.array([" ".join(rng.choice(WORDS, 3)) for _ in range(ROWS)], object) for name in ("query", "title")
    }
