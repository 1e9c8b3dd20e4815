"""Convolutions, each as windows and one matrix product."""

from collections.abc import Sequence

import numpy as np

from tf2rank.hir import sizes
from tf2rank.hir.axes import has_rows
from tf2rank.hir.builders.contraction import einsum
from tf2rank.hir.builders.convolution import convolved, convolved_taps
from tf2rank.hir.builders.layout import as_computed
from tf2rank.hir.builders.movement import pad, take
from tf2rank.hir.builders.reshaping import expand_dims, move_axis, reshape, transpose
from tf2rank.hir.builders.windows import Slide, for_each_image, lengths_of, slide, taps, windows
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import Operand, Value, known
from tf2rank.importer.tensorflow.ops.overflow import kept_exact
from tf2rank.importer.tensorflow.registry import Op, lowers

_WIDEST_ALONG_LIST = 64  # each cell of such a window is a product of its own


def _has_channels_first(op: Op) -> bool:
    return bool(op.attrs["data_format"].startswith((b"NC", b"CHANNELS_FIRST")))


def _spatial(op: Op, numbers: Sequence[int], count: int) -> Sequence[int]:
    """Those of an attribute's numbers, one for each axis, that belong to the axes along which the window moves."""
    return (numbers[-count:] if _has_channels_first(op) else numbers[-count - 1 : -1]) or [1] * count


def _slides(op: Op, lengths: Sequence[int], kernel_sizes: Sequence[int]) -> list[Slide]:
    count = len(kernel_sizes)
    paddings = [op.attrs["padding"]] * count
    if paddings[0] == b"EXPLICIT":
        given = op.attrs["explicit_paddings"]
        paddings = list(zip(_spatial(op, given[::2], count), _spatial(op, given[1::2], count), strict=True))
    strides, dilations = (_spatial(op, op.attrs.get(name, ()), count) for name in ("strides", "dilations"))
    return [slide(*each) for each in zip(lengths, kernel_sizes, strides, dilations, paddings, strict=True)]


def _is_dense_layer(op: Op, value: Operand, kernel: Operand) -> bool:
    """A window of one cell moves nothing, so it may also run along a list of documents."""
    stays = set(op.attrs["strides"]) == {1} and not any(op.attrs.get("explicit_paddings", ()))
    return stays and set(kernel.shape[:-2]) == {1} and kernel.shape[-2] == value.shape[-1]


def _along_list(op: Op, value: Operand, kernel: Operand) -> Operand | None:
    """A Conv1D along a list of open length. TensorFlow gives it a second axis of space, with one cell."""
    count, (rows, *space, channels) = kernel.rank - 2, value.shape
    window = lengths_of(kernel, range(count))
    if isinstance(space[-1], int) or has_rows(as_computed(value).axes[count]) or window[-1] > _WIDEST_ALONG_LIST:
        return None
    *others, along = _slides(op, [1] * count, window)
    if any(length != 1 for length in space[:-1]) or any(
        (each.size, each.places) != (1, 1) or each.before for each in others
    ):
        return None
    lists, is_same = reshape(value, [rows, space[-1], channels]), op.attrs["padding"] == b"SAME"
    result = convolved_taps(taps(lists, 1, along, known(0, value.dtype), is_same), reshape(kernel, kernel.shape[-3:]))
    return reshape(result, [rows, *space[:-1], *result.shape[1:]])


def _convolution(op: Op, kernel: Operand) -> Operand:
    count = kernel.rank - 2
    value = move_axis(op[0], op[0].rank - count - 1, -1) if _has_channels_first(op) else op[0]
    if _is_dense_layer(op, value, kernel):
        others = [str(axis) for axis in range(value.rank - 1)]
        result = einsum(value, [*others, "k"], reshape(kernel, kernel.shape[-2:]), "kf", [*others, "f"])
    else:
        batch, image = value.shape[: -count - 1], value.shape[-count - 1 :]
        value = reshape(value, [sizes.product(batch), *image])
        if (along_list := _along_list(op, value, kernel)) is not None:
            result = along_list
        else:
            slides = _slides(op, lengths_of(value, range(1, count + 1)), lengths_of(kernel, range(count)))
            result = convolved(value, kernel, slides)
        result = reshape(result, [*batch, *result.shape[1:]])
    result = kept_exact(op, result)
    return move_axis(result, result.rank - 1, -count - 1) if _has_channels_first(op) else result


@lowers("Conv", "Conv2D", "Conv3D")
def convolution(op: Op) -> Value:
    return _convolution(op, op[1])


@lowers("DepthwiseConv2dNative")
def depthwise_convolution(op: Op) -> Value:
    """A convolution with a group for each channel."""
    return _convolution(op, reshape(op[1], [*op[1].shape[:2], 1, -1]))


@lowers("Conv2DBackpropInput", "Conv3DBackpropInputV2")
def transposed_convolution(op: Op) -> Value:
    """A plain convolution with the mirrored kernel, over the input with its strides filled in by zeros."""
    kernel, count, wanted = op[1], op[1].rank - 2, op.lengths(0)
    value = move_axis(op[2], 1, -1) if _has_channels_first(op) else op[2]
    *kernel_sizes, depth, filters = lengths_of(kernel, range(kernel.rank))
    lengths = wanted if len(wanted) == count else _spatial(op, wanted, count)  # type: ignore[arg-type]
    channels = depth if len(wanted) == count else wanted[1 if _has_channels_first(op) else -1]
    slides = []
    for axis, forward in enumerate(_slides(op, lengths, kernel_sizes), start=1):  # type: ignore[arg-type]
        if value.shape[axis] != forward.places:
            raise Refusal(f"it cannot make {wanted} of {list(op[2].shape)}. Check the shapes given with --shape.")
        value = _spread_out(value, axis, forward.stride)
        spread, before = forward.places * forward.stride, forward.reach - 1 - forward.before
        after = forward.length + forward.reach - 1 - before - spread
        kept = np.arange(max(-before, 0), spread + min(after, 0))
        value = take(value, axis, kept)
        slides.append(Slide(len(kept), forward.size, 1, forward.dilation, max(before, 0), max(after, 0)))
        kernel = take(kernel, axis - 1, np.arange(forward.size)[::-1])
    groups = sizes.divide(channels, depth)
    assert isinstance(groups, int)
    grouped = reshape(kernel, [*kernel_sizes, depth, groups, filters // groups])
    swapped = transpose(grouped, [*range(count), count + 2, count + 1, count])
    result = kept_exact(op, convolved(value, reshape(swapped, [*kernel_sizes, filters // groups, channels]), slides))
    return move_axis(result, result.rank - 1, 1) if _has_channels_first(op) else result


def _spread_out(value: Operand, axis: int, stride: int) -> Operand:
    """With stride - 1 zeros behind each cell along the axis."""
    spaced = pad(expand_dims(value, axis + 1), axis + 1, 0, stride - 1, known(0, value.dtype))
    return reshape(spaced, [*value.shape[:axis], value.shape[axis] * stride, *value.shape[axis + 1 :]])


@lowers("ExtractImagePatches", "ExtractVolumePatches")
def patches(op: Op) -> Value:
    count = op[0].rank - 2
    numbers = [op.attrs.get(name, [1] * op[0].rank)[1:-1] for name in ("ksizes", "strides", "rates")]
    along_axes = zip(lengths_of(op[0], range(1, count + 1)), *numbers, strict=True)
    slides = [slide(length, size, stride, rate, op.attrs["padding"]) for length, size, stride, rate in along_axes]

    def of_images(images: Operand) -> Operand:
        shape = (*lengths_of(images, [1]), *(each.places for each in slides))
        return windows(images, slides, known(0, images.dtype), lambda cells: cells.reshape(*shape, cells[0].size))

    return for_each_image(op[0], of_images)
