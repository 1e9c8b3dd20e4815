"""Sliding windows, for convolution and pooling: all of them are cut out at once, by one table of cell numbers."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tf2rank.hir.axes import Dim
from tf2rank.hir.builders.layout import as_computed, in_order, require_small
from tf2rank.hir.builders.movement import fixed_length, pad, stretch, take
from tf2rank.hir.builders.reshaping import reshape
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.rewriting import calculate
from tf2rank.hir.sizes import Length
from tf2rank.hir.values import Computed, Operand
from tf2rank.ir.tensor import Array


class Slide(NamedTuple):
    """How a window moves along one axis of `length` cells."""

    length: int
    size: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def reach(self) -> int:
        return (self.size - 1) * self.dilation + 1

    @property
    def places(self) -> int:
        """How many windows there are."""
        return max(0, (self.before + self.length + self.after - self.reach) // self.stride + 1)

    def positions(self) -> Array:
        """[window, cell of the window], counted from the start of the padding."""
        return np.arange(self.places)[:, None] * self.stride + np.arange(self.size) * self.dilation


def slide(length: int, size: int, stride: int, dilation: int, padding: bytes | Sequence[int]) -> Slide:
    """`padding` is SAME, VALID or the cells before and after."""
    if min(size, stride, dilation) < 1:
        raise Refusal("its window sizes, strides and dilations must be positive. Export the model again.")
    bare = Slide(length, size, stride, dilation, 0, 0)
    if padding == b"SAME":
        missing = max(0, (-(-length // stride) - 1) * stride + bare.reach - length)
        return bare._replace(before=missing // 2, after=missing - missing // 2)
    return bare if padding == b"VALID" else bare._replace(before=int(padding[0]), after=int(padding[1]))


def taps(value: Operand, axis: int, each: Slide, fill: Operand, is_same: bool = False) -> list[Operand]:
    """Along a list of open length: for each cell of a window, the list of that cell in all windows."""
    length = value.shape[axis]
    before: Length = each.before
    after: Length = each.after
    if is_same and each.stride > 1:  # then the padding depends on what the last stride leaves over
        missing = calculate(
            "maximum", each.reach - 1 - calculate("floor_mod", length + each.stride - 1, each.stride), 0
        )
        after = missing - (before := calculate("floor_div", missing, 2))
    count = calculate("maximum", calculate("floor_div", before + length + after - each.reach, each.stride) + 1, 0)
    whole = pad(value, axis, before, after, fill)
    return [stretch(whole, axis, start, count, each.stride) for start in range(0, each.reach, each.dilation)]


def lengths_of(value: Operand, axes: Sequence[int]) -> list[int]:
    return [fixed_length(value, axis, "slides a window") for axis in axes]


def for_each_image(value: Operand, function: Callable[[Operand], Operand]) -> Computed:
    """Apply a function of [rows, images, ...] to a tensor whose first axis may mix rows with fixed dimensions.

    A dilated convolution or a layer applied to each time step gives such an axis. The images of one row then share
    one matrix product.
    """
    tensor = as_computed(value)
    first = tensor.axes[0]
    dims = tuple(part for part in first if isinstance(part, Dim))
    rows = tuple(part for part in first if not isinstance(part, Dim))
    result = function(Computed(tensor.node, (rows, dims, *tensor.axes[1:]), tensor.dtype))
    shape = [result.shape[0], *(dim.length for dim in dims), *result.shape[2:]]
    apart = in_order(as_computed(reshape(result, shape)))
    pieces = iter(apart.axes[1 : 1 + len(dims)])
    first = tuple(piece for part in first for piece in (next(pieces) if isinstance(part, Dim) else (part,)))
    return Computed(apart.node, (first, *apart.axes[1 + len(dims) :]), apart.dtype)


def windows(images: Operand, slides: Sequence[Slide], padding: Operand, arrange: Callable[[Array], Array]) -> Operand:
    """The windows of [rows, images, an axis for each slide, channels...].

    `arrange` lays them out. It gets the cells' numbers as [window of any image, cell of the window, channel], and the
    result is [rows, *its shape].
    """
    for axis, each in enumerate(slides, start=2):
        images = pad(images, axis, each.before, each.after, padding)
    shape = lengths_of(images, range(1, images.rank))
    count, channels = shape[0], math.prod(shape[1 + len(slides) :])
    require_small([count, channels, *(number for each in slides for number in (each.places, each.size))])
    numbers = np.arange(count)[:, None]
    for each, length in zip(slides, shape[1:], strict=False):
        numbers = numbers[:, None, :, None] * length + each.positions()[:, None, :]
        numbers = numbers.reshape(numbers.shape[0] * each.places, numbers.shape[2] * each.size)
    cells = reshape(images, [images.shape[0], math.prod(shape)])
    return take(cells, 1, arrange(numbers[:, :, None] * channels + np.arange(channels)))
