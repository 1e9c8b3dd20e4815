"""Convolution, pooling and blocks. On a CPU TensorFlow lacks most ops with channels first, so those are stand-ins."""

import numpy as np
import tensorflow as tf
from tensorflow import raw_ops

from tests.importer.harness import case, stand_in
from tests.importer.inputs import floats, integers, ragged, shaped, weights

SUMS = {"atol": 1e-5}  # of up to 50 products of size 1, in another order than TensorFlow's


def channels_first(x):
    return tf.transpose(x, [0, 3, 1, 2])


def numbers(*values):
    return tf.compat.v1.AttrValue(list={"i": values})


@case(x=floats(None, 5, 6, 4), **SUMS)
def two_dimensions(x):
    return [
        tf.nn.conv2d(x, weights(3, 2, 4, 3), 1, "SAME"),
        tf.nn.conv2d(x, weights(2, 3, 4, 3), [2, 3], "SAME"),
        tf.nn.conv2d(x, weights(2, 3, 4, 1), [2, 1], "VALID"),
        tf.nn.conv2d(x, weights(5, 6, 4, 2), 1, "VALID"),
        tf.nn.conv2d(x, weights(2, 2, 4, 3), 1, "SAME", dilations=[3, 2]),
        tf.nn.conv2d(x, weights(3, 3, 4, 2), 2, [[0, 0], [2, 0], [1, 3], [0, 0]]),
        tf.nn.conv2d(x, weights(1, 1, 4, 3), 1, "SAME"),
        tf.nn.conv2d(x, weights(1, 1, 4, 3), 2, "SAME"),
        tf.nn.conv2d(x, weights(2, 2, 2, 6), 1, "SAME"),
        tf.nn.depthwise_conv2d(x, weights(3, 2, 4, 1), [1, 1, 1, 1], "SAME"),
        tf.nn.depthwise_conv2d(x, weights(2, 2, 4, 3), [1, 2, 2, 1], [[0, 0], [1, 0], [0, 2], [0, 0]]),
        tf.nn.depthwise_conv2d(x, weights(2, 2, 4, 2), [1, 1, 1, 1], "VALID", dilations=[2, 3]),
    ]


@case(x=floats(None, 5, 6, 4), **SUMS)
def with_channels_first(x):
    first, kernel = channels_first(x), weights(3, 2, 4, 3)
    common = {"T": tf.float32, "data_format": b"NCHW", "strides": numbers(1, 1, 2, 1)}
    convolved = channels_first(tf.nn.conv2d(x, kernel, [2, 1], [[0, 0], [2, 0], [1, 3], [0, 0]]))
    margins = numbers(0, 0, 0, 0, 2, 0, 1, 3)
    pooled = channels_first(tf.nn.avg_pool2d(x, [3, 2], [2, 1], "SAME"))
    deeper = channels_first(tf.nn.space_to_depth(x[:, 1:], 2))
    return [
        stand_in("Conv2D", [first, kernel], convolved, padding=b"EXPLICIT", explicit_paddings=margins, **common),
        stand_in("AvgPool", [first], pooled, padding=b"SAME", ksize=numbers(1, 1, 3, 2), **common),
        stand_in("SpaceToDepth", [first[:, :, 1:]], deeper, T=tf.float32, data_format=b"NCHW", block_size=2),
    ]


@case(x=floats(None, 9, 3), steps=floats(None, 2, 7, 3), **SUMS)
def one_dimension(x, steps):
    causal = tf.pad(x, [[0, 0], [4, 0], [0, 0]])
    return [
        tf.nn.conv1d(x, weights(3, 3, 4), 2, "SAME"),
        tf.nn.convolution(causal, weights(3, 3, 4), padding="VALID", dilations=2),
        tf.nn.convolution(x, weights(2, 3, 2), padding="SAME", dilations=3),
        tf.nn.conv1d(steps, weights(3, 3, 2), 1, "SAME"),
        tf.nn.pool(x, [2], "MAX", padding="VALID", dilations=[2]),
    ]


@case(x=floats(None, 3, 4, 3, 2), **SUMS)
def three_dimensions(x):
    kernel, strides = weights(2, 3, 2, 2, 3), [1, 1, 2, 1, 1]
    convolved = tf.nn.conv3d(x, kernel, strides, "SAME")
    return [
        convolved,
        raw_ops.Conv(input=x, filter=kernel, strides=strides, padding="VALID"),
        raw_ops.Conv(input=x, filter=kernel[0], strides=[1, 1, 2, 1], padding="SAME", batch_dims=2),
        tf.nn.conv3d_transpose(convolved, kernel, tf.shape(x), strides, "SAME"),
        tf.nn.max_pool3d(x, 2, strides, "SAME"),
        tf.nn.avg_pool3d(x, [2, 3, 2], strides, "SAME"),
        tf.extract_volume_patches(x, [1, 2, 2, 1, 1], strides, "SAME"),
    ]


@case(x=floats(None, 3, 2, 2), **SUMS)
def transposed(x):
    def grown(kernel_size, height, width, *options, **more):
        return tf.nn.conv2d_transpose(
            x, weights(*kernel_size, 3, 2), [tf.shape(x)[0], height, width, 3], *options, **more
        )

    return [
        grown([3, 3], 6, 4, 2, "SAME"),
        grown([2, 3], 5, 3, 2, "SAME"),
        grown([2, 1], 9, 6, 3, "VALID"),
        grown([2, 2], 3, 2, 2, [[0, 0], [2, 1], [0, 2], [0, 0]]),
    ]


@case(x=floats(None, 3, 2, 2), **SUMS)
def transposed_and_dilated(x):
    """TensorFlow has this kernel only on some processors. It is the same as a filter with zeros between its taps."""
    kernel, shape = weights(2, 2, 3, 2), tf.stack([tf.shape(x)[0], 5, 4, 3])
    spread = np.zeros((3, 3, 3, 2), np.float32)
    spread[::2, ::2] = kernel
    result = tf.nn.conv2d_transpose(x, spread, shape, 1, "VALID")
    steps = {"strides": numbers(1, 1, 1, 1), "dilations": numbers(1, 2, 2, 1)}
    return stand_in("Conv2DBackpropInput", [shape, kernel, x], result, T=tf.float32, padding=b"VALID", **steps)


@case(query=floats(None, 6, 2), item=floats(None, 3, 2), **SUMS)
def with_a_kernel_from_the_input(query, item):
    return tf.map_fn(
        lambda pair: tf.nn.conv1d(pair[0][None], pair[1][..., None], 1, "SAME")[0],
        (query, item),
        fn_output_signature=tf.float32,
    )


@case(x=floats(None, None, 3))
def pointwise_along_a_list(x):
    return tf.nn.conv1d(x, weights(1, 3, 1), 1, "SAME")


@case(x=floats(None, 5, 6, 4, high=0.5), counts=integers(None, 3, 4, 1, dtype="int32", low=-9, high=2))
def pooling(x, counts):
    return [
        tf.nn.max_pool2d(x, [3, 2], [2, 1], "SAME"),
        tf.nn.max_pool2d(x, 2, 2, "VALID"),
        tf.nn.max_pool2d(x, 3, 2, [[0, 0], [2, 1], [0, 1], [0, 0]]),
        tf.nn.max_pool2d(x, [1, 1, 1, 2], [1, 1, 1, 2], "VALID"),
        tf.nn.max_pool2d(counts, 2, 1, "SAME"),
        raw_ops.MaxPoolV2(input=x, ksize=[1, 5, 1, 1], strides=[1, 1, 1, 1], padding="VALID"),
        tf.nn.avg_pool2d(x, [3, 4], [1, 2], "SAME"),
        tf.nn.avg_pool2d(x, 2, 3, "VALID"),
    ]


@case(x=floats(None, 4, 6, 4))
def blocks(x):
    margins = [[1, 1], [0, 2]]
    spread = raw_ops.SpaceToBatch(input=x, paddings=margins, block_size=2)
    return [
        tf.nn.space_to_depth(x, 2),
        tf.nn.depth_to_space(x, 2),
        tf.batch_to_space(tf.space_to_batch(x, [3, 2], margins) * 2, [2, 3], [[0, 1], [2, 0]]),
        raw_ops.BatchToSpace(input=spread[:, ::-1], crops=[[0, 0], [1, 0]], block_size=2),
        tf.image.extract_patches(x, [1, 2, 3, 1], [1, 2, 1, 1], [1, 1, 2, 1], "SAME"),
    ]


@case(x=floats(None, 3), refused="depends on the other rows")
def window_over_the_batch(x):
    return tf.nn.conv1d(x[None], weights(2, 3, 1), 1, "SAME")[0]


@case(x=floats(None, 2, 1), refused="several rows together")
def image_of_several_rows(x):
    return tf.batch_to_space(x, [5], [[0, 0]])


@case(x=floats(None, 3, 5, 2), pixels=integers(None, 2, 3, 1, dtype="uint8", high=256), rtol=1e-5, atol=1e-5)
def resized(x, pixels):
    modes = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
    resizers = [raw_ops.ResizeNearestNeighbor, raw_ops.ResizeBilinear]
    return [
        [resize(images=x, size=size, **mode) for resize in resizers for mode in modes for size in ([5, 3], [1, 10])],
        [resize(images=pixels, size=[4, 6]) for resize in resizers],
    ]


CLICKS = ragged([[1, 2, 1], [3], [], [2, 3, 3, 1, 0, 2], [1, 0]], "int64")


def _along_clicks(x):
    return tf.tanh(tf.nn.conv1d(tf.gather(weights(4, 3), x).to_tensor(), weights(3, 3, 2), 1, "SAME") + 0.5)


@case(x=CLICKS, **SUMS)
def along_a_masked_list(x):
    return tf.reduce_sum(_along_clicks(x) * tf.sequence_mask(x.row_lengths(), dtype=tf.float32)[..., None], 1)


@case(x=CLICKS, **SUMS)
def twice_along_a_masked_list(x):
    mask = tf.sequence_mask(x.row_lengths(), dtype=tf.float32)[..., None]
    return tf.reduce_sum(tf.nn.conv1d(_along_clicks(x) * mask, weights(3, 2, 2), 1, "SAME") * mask, 1)


@case(x=CLICKS, refused="padded")
def twice_along_a_list_that_is_masked_last(x):
    mask = tf.sequence_mask(x.row_lengths(), dtype=tf.float32)[..., None]
    return tf.reduce_sum(tf.nn.conv1d(_along_clicks(x), weights(3, 2, 2), 1, "SAME") * mask, 1)


@case(x=CLICKS, refused="the padding counts")
def along_a_list_and_its_padding(x):
    return tf.reduce_sum(_along_clicks(x), 1)


def _along_open_length(length):
    def function(x):
        kinds = [(3, 4, 1, "SAME"), (2, 2, 1, "VALID"), (3, 4, 2, "SAME"), (2, 4, 3, "VALID")]
        results = [tf.nn.conv1d(x, weights(size, depth, 2), stride, padding) for size, depth, stride, padding in kinds]
        return [tf.reduce_sum(tf.tanh(each), 1) for each in results]

    function.__name__ = f"along_an_open_length_of_{length}"
    return case(x=shaped(floats(3, length, 4).values, (None, None, 4)), **SUMS)(function)


odd_length, even_length = map(_along_open_length, (5, 6))
