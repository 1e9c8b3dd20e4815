import numpy as np
import tensorflow as tf

from tests.importer.harness import case
from tests.importer.inputs import fixed, floats, integers, weights

SORTED = [getattr(tf.math, f"segment_{kind}") for kind in ("sum", "mean", "max", "min", "prod")]
UNSORTED = [getattr(tf.math, f"unsorted_segment_{kind}") for kind in ("sum", "mean", "max", "min", "prod", "sqrt_n")]
SPARSE = [tf.sparse.segment_sum, tf.sparse.segment_mean, tf.sparse.segment_sqrt_n]


@case(x=floats(None, 5, 2), counts=integers(None, 5, low=-9))
def constant_ids(x, counts):
    by_field = tf.transpose(x, [1, 0, 2])
    return [
        *(reduce(by_field, [0, 0, 2, 2, 3]) for reduce in SORTED),
        *(reduce(tf.transpose(counts), [0, 0, 0, 2, 2]) for reduce in SORTED),
        *(reduce(by_field, [2, 0, -1, 2, 0], 4) for reduce in UNSORTED),
        tf.math.unsorted_segment_sum(tf.transpose(x, [1, 2, 0]), np.arange(10).reshape(5, 2) % 3, 3),
        *(reduce(by_field, [4, 0, 4], [0, 2, 2], num_segments=count) for reduce in SPARSE for count in (None, 4)),
    ]


@case(x=[[1.0, np.inf, 2.0], [np.nan, 3.0, 4.0]])
def other_segments_do_not_leak(x):
    return tf.math.segment_sum(tf.transpose(x), [0, 1, 2])


@case(x=floats(5, 2), ids=fixed([2, 0, -1, 2, 0]), raises=[{"ids": [4, 0, 0, 0, 0]}])
def computed_ids(x, ids):
    return [reduce(x, ids, 4) for reduce in UNSORTED]


@case(x=floats(None, 4, 2), ids=integers(None, 4, dtype="int32", high=3), declines=[{"ids": np.eye(5, 4) * 3}])
def ids_offset_by_the_row(x, ids):
    size, flat = tf.shape(x)[0], tf.reshape(x, [-1, 2])
    offset = ids + 3 * tf.range(size)[:, None]
    own_row = tf.reshape(tf.tile(tf.range(size)[:, None], [1, 4]), [-1])
    return [
        *(reduce(x, offset, size * 3) for reduce in UNSORTED),
        tf.math.unsorted_segment_sum(flat, tf.reshape(offset, [-1]), size * 3),
        *(reduce(flat, own_row) for reduce in SORTED),
        *(reduce(weights(3, 2), tf.reshape(ids, [-1]), own_row) for reduce in SPARSE),
    ]


@case(x=floats(None, 2), ids=integers(None, high=3), refused="reduces across the batch")
def segments_of_rows(x, ids):
    return tf.math.unsorted_segment_sum(x, ids, 3)


@case(x=floats(3), ids=fixed([0, 0, 1]), refused="length differs from row to row")
def number_of_segments_from_the_input(x, ids):
    return tf.math.segment_sum(x, ids)
