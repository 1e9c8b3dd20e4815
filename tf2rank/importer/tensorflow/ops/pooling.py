"""Max and average pooling."""

from collections.abc import Sequence
from functools import reduce as fold_left

import numpy as np

from tf2rank.hir.builders.elementwise import elementwise
from tf2rank.hir.builders.reduction import finite_neutral, reduce
from tf2rank.hir.builders.reshaping import reshape
from tf2rank.hir.builders.windows import Slide, for_each_image, lengths_of, slide, windows
from tf2rank.hir.refusal import CrossRow
from tf2rank.hir.values import Operand, Value, known
from tf2rank.importer.tensorflow.registry import Op, lowers
from tf2rank.ir.tensor import Array


def _slides(op: Op, window: Sequence[int], strides: Sequence[int]) -> list[Slide]:
    """One for each axis but the batch. Channels are an axis like any other, so the data format does not matter."""
    if (window[0], strides[0]) != (1, 1):
        raise CrossRow("pools along the batch")
    padding, given = op.attrs["padding"], op.attrs.get("explicit_paddings", ())
    return [
        slide(length, window[axis], strides[axis], 1, given[2 * axis :] if padding == b"EXPLICIT" else padding)
        for axis, length in enumerate(lengths_of(op[0], range(1, op[0].rank)), start=1)
    ]


def _pooled(value: Operand, slides: Sequence[Slide], aggregator: str, padding: float) -> Operand:
    def of_images(images: Operand) -> Operand:
        # Vespa reduces the first dimension fastest, so the cells of a window go there.
        shape = (*lengths_of(images, [1]), *(each.places for each in slides))
        cut = windows(
            images, slides, known(padding, value.dtype), lambda c: c.swapaxes(0, 1).reshape(c.shape[1], *shape)
        )
        return reduce(cut, aggregator, [1])

    return for_each_image(value, of_images)


@lowers("MaxPool", "MaxPool3D", "MaxPoolV2")
def max_pool(op: Op) -> Value:
    numbers = (op.integers(1), op.integers(2)) if op.type == "MaxPoolV2" else (op.attrs["ksize"], op.attrs["strides"])
    return _pooled(op[0], _slides(op, *numbers), "max", finite_neutral("max", op[0].dtype))


def _real_cells(each: Slide) -> Array:
    positions = each.positions() - each.before
    return np.asarray(((positions >= 0) & (positions < each.length)).sum(axis=1))


@lowers("AvgPool", "AvgPool3D")
def average_pool(op: Op) -> Value:
    """Padding does not count towards a window's size."""
    slides = _slides(op, op.attrs["ksize"], op.attrs["strides"])
    total = _pooled(op[0], slides, "sum", 0)
    counts = known(fold_left(np.multiply.outer, map(_real_cells, slides)), total.dtype)
    return elementwise(lambda x, count: x / count, total, reshape(counts, [1, *counts.shape]))
