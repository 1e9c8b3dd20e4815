"""A convolution, as windows and one matrix product."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from tf2rank.hir.builders.contraction import einsum
from tf2rank.hir.builders.elementwise import add
from tf2rank.hir.builders.movement import take
from tf2rank.hir.builders.reshaping import reshape
from tf2rank.hir.builders.windows import Slide, for_each_image, lengths_of, windows
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import Operand, known


def convolved(value: Operand, kernel: Operand, slides: Sequence[Slide]) -> Operand:
    """[batch, *space, channels] with a kernel of [*space, channels of a group, filters]."""
    *kernel_sizes, depth, filters = lengths_of(kernel, range(kernel.rank))
    (channels,), taps = lengths_of(value, [-1]), math.prod(kernel_sizes)
    groups, zero = _groups(kernel, channels), known(0, value.dtype)

    def of_images(images: Operand) -> Operand:
        if groups == 1:
            cut = windows(images, slides, zero, lambda cells: cells.reshape(len(cells), taps * depth))
            product = einsum(cut, "rwk", reshape(kernel, [taps * depth, filters]), "kf", "rwf")
        elif depth == 1:  # each channel by itself: too thin for a matrix product to pay
            cut = windows(images, slides, zero, lambda cells: cells.swapaxes(0, 1))
            product = einsum(cut, "rkwg", reshape(kernel, [taps, groups, filters // groups]), "kgf", "rwgf")
        else:
            shape = (-1, taps, groups, depth)
            cut = windows(
                images,
                slides,
                zero,
                lambda cells: np.moveaxis(cells.reshape(shape), 2, 0).reshape(groups, len(cells), taps * depth),
            )
            product = einsum(cut, "rgwk", reshape(kernel, [taps * depth, groups, filters // groups]), "kgf", "rwgf")
        return reshape(product, [*images.shape[:2], *(each.places for each in slides), filters])

    return for_each_image(value, of_images)


def convolved_taps(taps: Sequence[Operand], kernel: Operand) -> Operand:
    """Along a list of open length. Each tap is [batch, list, channels], and the kernel has one axis of space."""
    (_, depth, filters), (channels,) = lengths_of(kernel, range(3)), lengths_of(taps[0], [-1])
    groups, products = _groups(kernel, channels), []
    for number, cells in enumerate(taps):
        weights = reshape(take(kernel, 0, number), [depth, groups, filters // groups])
        product = einsum(reshape(cells, [*cells.shape[:2], groups, depth]), "rwgk", weights, "kgf", "rwgf")
        products.append(reshape(product, [*cells.shape[:2], filters]))
    return functools.reduce(add, products)


def _groups(kernel: Operand, channels: int) -> int:
    depth, filters = lengths_of(kernel, [-2, -1])
    if channels % depth or filters % (channels // depth):
        raise Refusal(f"its kernel {list(kernel.shape)} does not fit {channels} channels. Check the shapes in --shape.")
    return channels // depth
