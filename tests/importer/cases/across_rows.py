"""Models in which a row's result depends on the other rows. None may be converted."""

import tensorflow as tf

from tests.importer.harness import Case, case
from tests.importer.inputs import floats, integers, weights


def size(x):
    return tf.shape(x)[0]


def numbers(x):
    return tf.range(size(x))


WAYS = {
    "mean": lambda x, ids: x - tf.reduce_mean(x, 0),
    "total": lambda x, ids: x / tf.reduce_sum(x),
    "maximum": lambda x, ids: x / tf.reduce_max(x),
    "any": lambda x, ids: tf.where(tf.reduce_any(x > 0, 0), x, 0),
    "all": lambda x, ids: tf.where(tf.reduce_all(x > 0), x, 0),
    "count": lambda x, ids: x * tf.reduce_sum(tf.ones_like(x)),
    "l2_loss": lambda x, ids: x * tf.nn.l2_loss(x),
    "softmax": lambda x, ids: tf.nn.softmax(x, 0),
    "argmax": lambda x, ids: tf.argmax(x, 0),
    "sort": lambda x, ids: tf.sort(x, 0),
    "cumsum": lambda x, ids: tf.cumsum(x, 0),
    "reverse": lambda x, ids: tf.reverse(x, [0]),
    "backward_slice": lambda x, ids: x[::-1],
    "roll": lambda x, ids: tf.roll(x, 1, 0),
    "first_row": lambda x, ids: x - x[0],
    "last_row": lambda x, ids: x - x[-1],
    "second_row": lambda x, ids: x - tf.slice(x, [1, 0], [1, -1]),
    "neighbours": lambda x, ids: x[1:] - x[:-1],
    "every_other_row": lambda x, ids: x[::2],
    "concat": lambda x, ids: tf.concat([x, tf.ones([1, x.shape[1]])], 0),
    "pad": lambda x, ids: tf.pad(x, [[1, 0], [0, 0]]),
    "mirror": lambda x, ids: tf.pad(x, [[1, 0], [0, 0]], "REFLECT"),
    "split": lambda x, ids: tf.split(x, 5, 0)[0],
    "gather": lambda x, ids: tf.gather(x, ids),
    "gather_nd": lambda x, ids: tf.gather_nd(x, tf.stack([ids, ids], 1)),
    "gather_next_row": lambda x, ids: tf.gather(x, (numbers(x) + 1) % size(x)),
    "gather_with_other_stride": lambda x, ids: tf.gather(tf.reshape(x, [-1]), numbers(x) * 2),
    "outer_difference": lambda x, ids: x[:, :1] - x[:, 0],
    "transposed_reshape": lambda x, ids: tf.reshape(tf.transpose(x), [-1, 4]),
    "reshape_to_columns": lambda x, ids: tf.reshape(x, [4, -1]),
    "pairs_of_rows": lambda x, ids: tf.reshape(x, [-1, 8]),
    "tile_against_repeat": lambda x, ids: tf.tile(x, [2, 1]) + tf.reshape(tf.tile(x, [1, 2]), [-1, 4]),
    "tile_against_rows": lambda x, ids: tf.reshape(tf.tile(x, [2, 1]), [-1, 8]),
    "weight_for_each_row": lambda x, ids: x * weights(5, 1),
    "batch_size": lambda x, ids: x / tf.cast(size(x), "float32"),
    "batch_size_as_output": lambda x, ids: size(x),
    "row_number": lambda x, ids: x * tf.cast(numbers(x), "float32")[:, None],
    "row_number_as_output": lambda x, ids: numbers(x),
    "one_row_reads_elsewhere": lambda x, ids: tf.gather_nd(
        x, tf.stack([numbers(x), tf.cast(tf.equal(numbers(x), 3), "int32")], axis=1)
    ),
    "branch_on_size": lambda x, ids: tf.cond(size(x) > 2, lambda: x, lambda: -x),
    "diagonal": lambda x, ids: tf.linalg.diag_part(x),
    "band": lambda x, ids: tf.linalg.band_part(x, 0, -1),
    "scatter": lambda x, ids: tf.tensor_scatter_nd_update(x, [[0]], weights(1, 4)),
    "search": lambda x, ids: tf.searchsorted(x[:, 0], x[:, 1]),
}


def refused(name, way):
    way.__name__ = name
    return Case(way, {"x": floats(None, 4), "ids": integers(None, high=4)}, refused="depends on the other rows")


globals().update({f"by_{name}": refused(name, way) for name, way in WAYS.items()})


@case(ids=integers(None, 4), refused="sorts along the batch")
def segments_in_the_order_of_a_sort_of_the_batch(ids):
    """As the FieldWiseEmbedding of Recommenders Addons pools its fields."""
    count = tf.shape(ids, tf.int64)[0]
    slots = tf.reshape(ids % 2 + tf.range(count)[:, None] * 2, [-1])
    rows = tf.gather(weights(10, 3), tf.reshape(ids, [-1]))
    return tf.reshape(tf.sparse.segment_sum(rows, tf.argsort(slots), tf.sort(slots), num_segments=count * 2), [-1, 6])
