import numpy as np
import tensorflow as tf

from tests.importer.harness import case
from tests.importer.inputs import floats, integers, rows

raw = tf.raw_ops
v1 = tf.compat.v1
INF, NAN = np.inf, np.nan


def through_vespa(n):
    """The same integers, in a form that the encoder cannot compute."""
    return tf.cast(tf.cast(n, "float64"), n.dtype)


def arithmetic(m, n):
    return [
        [m + n, m - n, m * n, m // n, m % n, tf.truncatediv(m, n), tf.maximum(m, n), tf.minimum(m, 3), m < n],
        [tf.reduce_sum(m, 1), tf.reduce_max(m, 1), tf.cumsum(m, 1), tf.square(m), raw.Div(x=m, y=n)],
    ]


@case(
    m=[[7, -7, 7, -7], [0, 9, -9, 100]],
    n=[[2, 2, -2, -2], [5, 3, 3, -1]],
    raises=[{"n": [[1, 1, 1, 1], [1, 0, 1, 1]]}],
    convert={"query": ["n"]},
)
def signed(m, n):
    return [
        arithmetic(m, n),
        [tf.truncatemod(m, n), raw.Mod(x=m, y=n), -m, tf.abs(m), tf.sign(m), tf.round(m), tf.nn.relu(m)],
        [
            tf.reduce_mean(m, 1),
            tf.reduce_prod(n, 1),
            tf.math.squared_difference(m, n),
            tf.math.reduce_euclidean_norm(m, 1),
        ],
    ]


@case(m=integers(None, 3, dtype="int8", low=-128, high=128), n=integers(None, 3, dtype="int8", low=1, high=128))
def int8_wraps(m, n):
    return arithmetic(m, n), -m, tf.reduce_prod(m, 1), tf.reduce_mean(m, 1), tf.cast(m * n, "float32")


@case(m=integers(None, 3, dtype="uint8", high=256), n=integers(None, 3, dtype="uint8", low=1, high=256))
def uint8_wraps(m, n):
    return arithmetic(through_vespa(m), n)


@case(m=rows([1, 2**31, 2**32 - 1, 2**32 - 2], "uint32"))
def uint32_wraps(m):
    return [m - 2, m + m, m * 1000, (m + 1) * (m % 2**31 + 1)]


@case(m=rows([3, -46340], "int32"), declines=[{"m": [3, 46341]}])
def int32_overflow(m):
    return tf.cast(m * m, "float32")


@case(m=[3, -94906265], declines=[{"m": [3, 94906267]}])
def beyond_doubles(m):
    return through_vespa(m) * m % 10


@case(m=[3, 2**62 + 1, -(2**63), 123456789])
def hashed_in_the_encoder(m):
    return [tf.cast(m * 6364136223846793005 % 1000, "float32"), tf.cast(tf.bitwise.bitwise_and(m, 5), "float32")]


@case(
    m=[[2, -3, 0], [7, 1, 3]],
    n=[[10, 3, 0], [2, 60, 33]],
    raises=[{"n": [[1, 1, -1]] * 2}],
    declines=[{"n": [[60] * 3] * 2}],
)
def powers(m, n):
    return [tf.pow(m, n), m**2, m + tf.pow(np.int64(3), np.int64(2))]


def bitwise(m, n):
    functions = [tf.bitwise.bitwise_and, tf.bitwise.bitwise_or, tf.bitwise.bitwise_xor]
    return [
        [function(m, n) for function in functions],
        [tf.bitwise.bitwise_and(m, tf.constant(15, m.dtype)), tf.bitwise.invert(m), raw.PopulationCount(x=m)],
        [tf.bitwise.left_shift(m, n % 13), tf.bitwise.right_shift(m, n)],
    ]


@case(
    m=integers(None, 2, low=-(2**38), high=2**38),
    n=integers(None, 2, low=-9, high=70),
    small=integers(None, dtype="int32", low=-(2**31), high=2**31),
    byte=integers(None, 2, dtype="uint8", high=256),
)
def bits(m, n, small, byte):
    return [bitwise(through_vespa(m), n), bitwise(small, small // 2**26), bitwise(byte, byte // 9)]


@case(x=floats(None))
def of_constants(x):
    m, n = tf.constant([7, -7, 2**62], "int64"), tf.constant([2, 3, 5], "int64")
    return [x, m * n, m // n, m % n, bitwise(m, n), tf.cumsum(m), tf.argmax(m), tf.sort(m), tf.square(m)]


@case(x=[-1.0, 0.0, 1.0])
def large_constant_chosen_in_vespa(x):
    return [tf.where(x > 0, np.int64(2**60 + 1), -1), tf.where(x < 0, np.int64(2**63 - 1), np.int64(-(2**63)))]
