"""A lookup gives the stored weights to the last bit, whatever the table's other rows and the next steps are."""

import numpy as np
import tensorflow as tf

from tests.importer.harness import case
from tests.importer.inputs import ragged, weights

WORDS = ["a", "b", "c", "unseen", ""]
LISTS = ragged([["a", "b", "c"], [], ["c", "unseen"], ["b", "b", "a", "c"], ["a"]], "string")
WEIGHTS = ragged([[0.1, 0.7, 0.3], [], [0.9, 0.2], [0.3, 0.1, 1.1, 0.6], [0.7]], "float32")
ROWS = np.float32([[1.3, 1.0, 1e-8], [2.7, 1.0, 0.0], [1.1, 0.1, 3e-9], [2.0, -0.3, 0.5]])


def _looked_up(words, table):
    """The last row is that of unknown words."""
    contents = tf.lookup.KeyValueTensorInitializer(WORDS[:3], np.arange(3))
    return tf.gather(table, tf.lookup.StaticHashTable(contents, 3).lookup(words))


@case(x=WORDS, rtol=0, atol=0)
def one_row(x):
    row = _looked_up(x, ROWS)
    return [row, row[:, 1] >= 1, _looked_up(x, ROWS[:, 2]), _looked_up(x, np.float32([1, 2, 3, 2**25]))]


@case(x=LISTS, w=WEIGHTS, atol=0)
def the_default_row_stays_out_of_bags_of_known_words(x, w):
    rows = _looked_up(x, ROWS * np.float32([[1], [1], [1], [1e6]]))
    return [tf.reduce_sum(rows, 1), tf.reduce_sum(rows * w[..., None], 1)]


@case(x=WORDS, ids=[0, 1, 2, 3, 0], atol=0)
def constants_are_not_folded_into_looked_up_rows(x, ids):
    table = np.float32([[1000.1, 1.0], [1000.2, 1.1], [999.9, 1.3], [0, 0]])
    rows = [_looked_up(x, table), tf.one_hot(ids, 4) @ table, tf.gather(table, ids)]
    return [[(row - [1000.1, 1.1]) * 77.7, row + -1.0 + 1e-8] for row in rows]


@case(x=[[1.1, 2.3, 0.7], [0.0, 1.0, 2.0]], atol=0, rtol=1e-4)
def a_feature_at_its_mean_is_zero(x):
    return ((x - [1.1, 2.3, 0.7]) / [0.7, 1.3, 0.9]) @ weights(3, 4)


@case(x=ragged([[0, 1], [2, 0, 0], [], [1]], "int64"), w=ragged([[-1.0, 1.0], [1.0, -1.0, -2.0], [], [3.0]], "float32"))
def a_mask_drops_an_infinite_row(x, w):
    return tf.reduce_sum(tf.ragged.boolean_mask(tf.gather([-np.inf, 1.0, 2.0], x), w > 0), 1)


@case(x=[[1, 1, 1], [2, 2, 2], [0, 0, 0]], rtol=0, atol=0)
def a_repeated_id_counts_exactly_once(x):
    return tf.minimum(tf.reduce_sum(tf.one_hot(x, 3), 1), 1) @ weights(3, 16)
