import numpy as np
import tensorflow as tf

from tests.importer.harness import case, stand_in
from tests.importer.inputs import booleans, fixed, floats, integers, weights

raw = tf.raw_ops
v1 = tf.compat.v1
INF, NAN = np.inf, np.nan


@case(x=floats(None, 2, 1, 3), a=booleans(None, 2, 2))
def along_axes(x, a):
    functions = [tf.reduce_sum, tf.reduce_prod, tf.reduce_mean, tf.reduce_max, tf.reduce_min]
    return [
        [
            [function(x, -1), function(x, [1, 3], keepdims=True), function(x, 2), function(x, [])]
            for function in functions
        ],
        [tf.reduce_all(a, 1), tf.reduce_any(a, [1, 2]), tf.reduce_sum(tf.transpose(x), 0)],
        [tf.math.reduce_euclidean_norm(x, 1), tf.reduce_logsumexp(x * 100, 3), tf.math.reduce_std(x, [1, 3])],
        [function(tf.tile(x, [1, 1, 4, 1]), 2) for function in functions],
        [function(x[..., :0], 3) for function in functions],
    ]


@case(x=[[1, NAN, 3], [NAN, 1, 3], [3, 1, NAN], [NAN] * 3, [-INF, INF, 0], [-INF] * 3, [-3e38, -3e38, 1]])
def extremes_of_special_values(x):
    return [tf.reduce_max(x, 1), tf.reduce_min(x, 1), tf.argmax(x, 1), tf.argmin(x, 1)]


@case(x=fixed(weights(2, 3)))
def without_a_batch(x):
    return [tf.nn.l2_loss(x), tf.reduce_sum(x), tf.reduce_max(x, 0), tf.argmax(x, 0)]


@case(x=floats(None, 2, 5), y=[[1, INF, 2], [1, 2, NAN], [-INF, -INF, 0], [1000, 1000, -1000], [0, -30, 1]])
def running_totals(x, y):
    ways = [{}, {"exclusive": True}, {"reverse": True}, {"exclusive": True, "reverse": True}]
    functions = [tf.cumsum, tf.math.cumprod, tf.math.cumulative_logsumexp]
    return [
        [function(x, -1, **way) for function in functions for way in ways],
        [tf.cumsum(x, 1), tf.cumsum(x[:, :1], 1, exclusive=True), tf.cumsum(y, 1)],
        tf.math.cumulative_logsumexp(tf.where(tf.math.is_nan(y), 0.0, y), 1),
        [x * function(weights(2, 5), 1, **ways[3]) for function in functions[:2]],
    ]


TIED = integers(None, 2, 7, high=4)


@case(n=TIED)
def positions_of_extremes(n):
    x = tf.cast(n, "float32")
    return [
        [tf.argmax(x, 2), tf.argmin(x, -1, "int32"), tf.argmax(x, 1), tf.argmax(n, 2), tf.argmax(n > 1, 2)],
        [tf.argmax(x[:, :1], 1), tf.argmax(tf.reshape(x, [-1, 14]), 1), tf.argmin(tf.transpose(x), 0)],
    ]


@case(n=TIED)
def top_k_with_ties(n):
    x = tf.cast(n, "float32")
    return [
        [tuple(tf.math.top_k(x, k)) for k in (1, 3, 7)],
        tuple(tf.math.top_k(n[:, 0], 2, index_type="int64")),
        [tf.sort(x), tf.argsort(x, 1), tf.argsort(x, direction="DESCENDING"), tf.sort(n), tf.argsort(n, stable=True)],
        [raw.NthElement(input=x, n=2), raw.NthElement(input=x, n=0, reverse=True)],
        stand_in("TopK", [x], tf.math.top_k(x, 2).values, k=2),
        tuple(tf.math.top_k(np.float32([[1, 3, 3, 0], [2, 2, 2, 2]]), 3)),
    ]


@case(query=integers(None, 3, low=-3, high=4))
def top_k_of_many_candidates(query):
    scores = tf.cast(query, "float32") @ np.round(weights(3, 2003) * 9)
    masked = tf.where(scores > 1e9, scores, -INF)
    return [
        tuple(tf.math.top_k(scores, 5)),
        tf.math.top_k(masked[:, :200], 3).indices,
        tf.math.top_k(scores[:, :301], 30).indices,
        tuple(tf.math.top_k(scores[:, :71], 5)),
        tf.math.top_k(tf.reshape(tf.cast(scores[:, :120], "int32"), [-1, 3, 40]), 4).indices,
        tf.math.top_k(tf.where(scores[:, :80] > 20, scores[:, :80], -INF), 10).indices,
    ]


@case(
    x=[[1, 1, 1], [1, NAN, 0], [1, INF, 0], [1, 2, 3], [1, 2, 3], [1, 2, 3], [3, 2, 1]], target=[2, 0, 0, 3, -1, 0, 1]
)
def in_top_k(x, target):
    return [raw.InTopKV2(predictions=x, targets=target, k=np.int64(2)), raw.InTopK(predictions=x, targets=target, k=1)]


@case(x=[[0, 1, 2], [2.5, 9, NAN], [-INF, INF, 3]])
def search_sorted(x):
    edges = np.float32([1, 2, 2, 3])
    own_edges = tf.zeros_like(x[:, :1]) + edges
    return [
        tf.searchsorted(own_edges, x),
        tf.searchsorted(own_edges, x, "right", tf.int64),
        tf.searchsorted(edges, x[:, 0]),
        tf.searchsorted(edges[None], tf.reshape(x, [1, -1]), "right"),
    ]


def batch_norm(version, x, channels, **options):
    scale, offset, mean, variance = (weights(channels, seed=seed) + 1.5 for seed in range(4))
    return version(x=x, scale=scale, offset=offset, mean=mean, variance=variance, **options)


@case(x=floats(None, 2, 3, 4))
def batch_norm_at_inference(x):
    return [
        batch_norm(raw.FusedBatchNorm, x, 4, is_training=False)[:3],
        batch_norm(raw.FusedBatchNormV2, x, 2, is_training=False, data_format="NCHW", epsilon=0.1)[0],
        batch_norm(raw.FusedBatchNormV3, x[:, None], 4, is_training=False, data_format="NDHWC")[0],
    ]


def fused_layer_norm(x):
    count = tf.shape(x)[0] * x.shape[1]
    flat = tf.reshape(x, [1, count, x.shape[2], 1])
    normal = v1.nn.fused_batch_norm(flat, tf.ones([count]), tf.zeros([count]), data_format="NCHW")[0]
    return tf.reshape(normal, tf.shape(x)) * weights(x.shape[2])


@case(x=floats(None, 2, 4), atol=1e-5)
def layer_norm(x):
    mean, variance = tf.nn.moments(x, -1, keepdims=True)
    written_out = tf.nn.batch_normalization(x, mean, variance, weights(4), weights(4, seed=1), 1e-3)
    fused = fused_layer_norm(x)
    return [fused, fused_layer_norm(x[:, :1]), written_out, tf.gradients(fused, x), tf.nn.l2_normalize(x, -1)]


@case(x=fixed(weights(1, 2, 3, 2)))
def statistics_of_one_image(x):
    results = [
        batch_norm(version, x, 2, is_training=True, exponential_avg_factor=0.25)
        for version in (raw.FusedBatchNorm, raw.FusedBatchNormV2, raw.FusedBatchNormV3)
    ]
    stored = batch_norm(raw.FusedBatchNormV3, x, 2, is_training=False)[0]
    gradients = [tf.gradients(y * weights(3, 2), y.op.inputs[:3]) for y in (*(result[0] for result in results), stored)]
    return [results[0][:3], gradients]


@case(x=floats(None, 1, 1, 2), refused="statistics of the batch.*training=False")
def batch_norm_in_training(x):
    return batch_norm(raw.FusedBatchNormV3, x, 2, is_training=True)[0]


@case(x=floats(None, 1, 2, 5))
def local_response(x):
    return [tf.nn.local_response_normalization(x), tf.nn.local_response_normalization(x, 1, 2.0, 0.3, 0.75)]


@case(x=floats(None))
def greatest_of_a_constant_along_the_batch(x):
    return x * tf.reduce_max(tf.ones_like(x))
