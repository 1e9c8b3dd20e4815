"""Resizing to a fixed size, as Keras's upsampling layers do. Positions are worked out in float32, as in TensorFlow."""

import numpy as np

from tf2rank.hir.builders.casting import cast
from tf2rank.hir.builders.elementwise import add, multiply, subtract
from tf2rank.hir.builders.layout import require_small
from tf2rank.hir.builders.movement import fixed_length, take
from tf2rank.hir.values import Operand, Value, known
from tf2rank.importer.tensorflow.registry import Op, lowers
from tf2rank.ir.tensor import Array

_HEIGHT, _WIDTH = 1, 2


def _sources(op: Op, axis: int) -> tuple[Array, int]:
    """Where each new cell, or with half-pixel centres its middle, lies among the old ones; and the last of those."""
    old, new = fixed_length(op[0], axis, "resizes"), op.integers(1)[axis - 1]
    require_small([new])
    ends = op.attrs["align_corners"] and new > 1
    places = np.arange(new, dtype=np.float32) + np.float32(0.5 * op.attrs["half_pixel_centers"])
    return places * (np.float32(old - ends) / np.float32(new - ends)), old - 1


@lowers("ResizeNearestNeighbor")
def nearest(op: Op) -> Value:
    images = op[0]
    for axis in (_WIDTH, _HEIGHT):
        places, last = _sources(op, axis)
        images = take(images, axis, np.floor(places.astype(np.float64) + 0.5 * op.attrs["align_corners"]).clip(0, last))
    return images


@lowers("ResizeBilinear")
def bilinear(op: Op) -> Value:
    images: Operand = cast(op[0], "float32")
    for axis in (_WIDTH, _HEIGHT):
        places, last = _sources(op, axis)
        places = places - np.float32(0.5 * op.attrs["half_pixel_centers"])
        before, after = (take(images, axis, rounded(places).clip(0, last)) for rounded in (np.floor, np.ceil))
        shares = known((places - np.floor(places)).reshape(-1, *[1] * (3 - axis)), "float32")
        images = add(before, multiply(subtract(after, before), shares))
    return images
