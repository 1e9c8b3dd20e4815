"""Operations on an integer's bits."""

import numpy as np

from tf2rank.hir.builders.elementwise import apply, elementwise
from tf2rank.hir.refusal import Undecidable
from tf2rank.hir.values import Known, Operand, known
from tf2rank.hir.wrapping import BIT, bit_count, bits_of, weighed, width_of
from tf2rank.ir import build


def bitwise(name: str, left: Operand, right: Operand) -> Operand:
    """Named as in NumPy. A shift is limited to the bits that the dtype has, and one of 64 bits does not wrap."""
    return apply(name, [left, right], left.dtype)


def count_ones(value: Operand, dtype: str) -> Operand:
    if isinstance(value, Known):
        if value.has_sizes:
            raise Undecidable
        return known(np.bitwise_count(value.array.astype("u" + value.dtype.removeprefix("u"))), dtype)
    weights = [1.0] * bit_count(value.dtype)
    weights[-1] += width_of(value.dtype) - len(weights)
    return elementwise(lambda x: weighed(bits_of(x, value.dtype), weights), value, dtype=dtype)


def count_leading_zeros(value: Operand) -> Operand:
    width = width_of(value.dtype)
    if isinstance(value, Known):
        below = value.array[..., None] < 2 ** np.arange(width - (not value.dtype.startswith("u")), dtype=value.dtype)
        return known((below.sum(-1) + width - below.shape[-1]) * (value.array >= 0), value.dtype)
    powers = build.constant(2.0 ** np.arange(width), [BIT], "double")
    return elementwise(lambda x: build.reduce(x < powers, "sum", [BIT]) * (x >= 0), value)
