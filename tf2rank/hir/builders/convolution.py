"""A convolution, as windows and one matrix product."""

import math
from collections.abc import Sequence

import numpy as np

from tf2rank.hir.builders.contraction import einsum
from tf2rank.hir.builders.reshaping import reshape
from tf2rank.hir.builders.windows import Slide, for_each_image, lengths_of, windows
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import Operand, known


def convolved(value: Operand, kernel: Operand, slides: Sequence[Slide]) -> Operand:
    """[batch, *space, channels] with a kernel of [*space, channels of a group, filters]."""
    *kernel_sizes, depth, filters = lengths_of(kernel, range(kernel.rank))
    (channels,), taps = lengths_of(value, [-1]), math.prod(kernel_sizes)
    groups = channels // depth
    if channels % depth or filters % groups:
        raise Refusal(f"its kernel {list(kernel.shape)} does not fit {channels} channels. Check the shapes in --shape.")
    zero = known(0, value.dtype)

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
