"""Scalars that land on a threshold in float32, and beside it in Vespa's doubles."""

import numpy as np
import tensorflow as tf

from tests.importer.harness import case

COUNTS = [1.0, 2.0, 3.0, 4.0, 5.0]


@case(x=COUNTS)
def buckets_whose_edges_are_values_of_log1p(x):
    edges = np.log1p(COUNTS).astype(np.float32).tolist()
    return tf.raw_ops.Bucketize(input=tf.math.log1p(x), boundaries=edges)


@case(x=[7.0, 9.0, -1.0, 3.0])
def chosen_product(x):
    return [tf.where(x > 0, x * 0.1, 0.0) >= np.float32(count) * np.float32(0.1) for count in (3, 7, 9)]


@case(x=[[1.0, 0.0, 0.0], [1.0, 1.0, 0.0], [1.0, 1.0, 1.0]])
def share_of_matches(x):
    return [tf.reduce_mean(x, 1) >= 1 / 3, tf.reduce_mean(x, 1) >= 2 / 3]


@case(x=[7.0, 1.0])
def divisor_that_is_zero_in_floats(x):
    return tf.math.divide_no_nan(1.0, x * 0.1 - 0.7)


@case(x=[7.0, 9.0, 3.0], y=[1.0, 2.0, 3.0])
def scalars_stacked_or_chosen_before_the_jump(x, y):
    rest = x * 0.1 - 0.7
    return [tf.stack([rest, y], 1) >= 0, tf.maximum(rest, -y) >= 0, tf.where(y > 0, rest, y) >= 0]


@case(then=[1_700_000_001], now=[1_700_000_003], convert={"query": ["now"]})
def a_comparison_of_large_integers_is_not_rounded(then, now):
    return tf.cast(then + 3 > now, tf.float32) * 2 > 1


PERCENTAGES = np.arange(100, dtype=np.float32)


@case(x=PERCENTAGES, optimised=True)
def division_by_a_constant_is_a_product(x):
    edges = (PERCENTAGES / 100).tolist()
    return [
        tf.raw_ops.Bucketize(input=x / 100, boundaries=edges),
        tf.raw_ops.Bucketize(input=tf.clip_by_value(tf.stack([x, x + 1], 1) / 100, 0, 1), boundaries=edges),
        tf.cast(tf.abs(x * 41) / 41, tf.int32),
        tf.floor(tf.abs(tf.cast(x, tf.float64) * 49) / 49),
        tf.argmax(tf.stack([tf.abs(x * 41) / 41, x], 1), 1),
        tf.strings.as_string(tf.math.xdivy(x, 41.0), precision=9),
    ]


@case(x=PERCENTAGES, optimised=True)
def division_by_a_variable_or_its_root(x):
    variance = tf.compat.v1.get_variable("variance", initializer=41.0**2)
    return [tf.floor(tf.abs(x * 41) / each) for each in (variance / 41, tf.sqrt(variance))]


def _bits(x):
    return tf.bitcast(x, tf.int32)


@case(x=PERCENTAGES, y=PERCENTAGES[::-1] * np.float32(0.37), optimised=True)
def constants_are_pushed_down(x, y):
    return [_bits(each) for each in (x * 0.7 * 10, x / 0.3 / 0.7 * 1.9, 3.3 - x + 0.7, x - y + 0.7, y**3)]


@case(x=PERCENTAGES, optimised=True)
def a_shared_product_keeps_its_constant(x):
    scaled = x * 0.7
    return [tf.floor(scaled * 10), scaled]


@case(x=[-0.3, 0.3, -0.5, -1.5, 2.5], y=[[-0.3, 0.2]] * 5, not_in_vespa="only the encoder writes text")
def zeros_keep_their_sign_as_text(x, y):
    zeros = [tf.round(x), tf.math.rint(y), tf.round(x * 2) / 2, x * 0, tf.sign(tf.round(y))]
    zeros += [tf.where(y < 0, tf.round(y), tf.math.ceil(-y)), (x - 0.3) // -2.0]
    return list(map(tf.strings.as_string, zeros))


@case(x=[-0.3, 0.3, -2.0])
def integers_have_no_negative_zero(x):
    whole = tf.cast(x, tf.int32)
    product = tf.cast(whole * (whole + 2), tf.float32)
    return [1 / tf.cast(whole, tf.float32), tf.atan2(product, -1.0), tf.strings.length(tf.strings.as_string(product))]
