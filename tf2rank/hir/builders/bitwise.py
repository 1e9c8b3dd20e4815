"""Operations on an integer's bits. Vespa has none, so the integer is spread over a dimension with a cell for each."""

from collections.abc import Callable, Sequence

import numpy as np

from tf2rank.hir.builders.casting import wrapped
from tf2rank.hir.builders.elementwise import elementwise, floor_mod
from tf2rank.hir.sizes import Undecidable
from tf2rank.hir.values import Known, Operand, known
from tf2rank.ir import build
from tf2rank.ir.build import call
from tf2rank.ir.nodes import Node, Number

_BIT = "bit"
_MOST_BITS = 54  # what a double holds, and a sign that stands for all higher bits


def width_of(dtype: str) -> int:
    return int(np.iinfo(dtype).bits)


def _bit_count(dtype: str) -> int:
    return min(width_of(dtype), _MOST_BITS)


def _bits(x: Node, dtype: str) -> Node:
    """Two's complement, lowest bit first."""
    scales = build.constant(0.5 ** np.arange(_bit_count(dtype)), [_BIT], "double")
    return call("fabs", call("floor", x * scales) % 2)


def _weighed(bits: Node, weights: Sequence[float]) -> Node:
    return build.contract(bits, build.constant(np.array(weights), [_BIT], "double"), [_BIT])


def _and(x: Node, y: Node, dtype: str) -> Node:
    for value, mask in ((x, y), (y, x)):
        if isinstance(mask, Number) and mask.value >= 0 and int(mask.value + 1).bit_count() == 1:
            return floor_mod(value, Number(mask.value + 1))
    weights = [2.0**place for place in range(_bit_count(dtype))]
    weights[-1] *= 1 if dtype.startswith("u") else -1
    return _weighed(_bits(x, dtype) * _bits(y, dtype), weights)


def _power_of_two(distance: Node, dtype: str) -> Node:
    return call("ldexp", 1, call("min", call("max", distance, 0), width_of(dtype) - 1))


def _left_shift(x: Node, distance: Node, dtype: str) -> Node:
    shifted = x * _power_of_two(distance, dtype)
    return wrapped(shifted, dtype) if width_of(dtype) <= 32 else shifted


def _xor(x: Node, y: Node, dtype: str) -> Node:
    common = _and(x, y, dtype)
    return (x - common) + (y - common)


_BINARY: dict[str, Callable[[Node, Node, str], Node]] = {
    "bitwise_and": _and,
    "bitwise_or": lambda x, y, dtype: x + (y - _and(x, y, dtype)),
    "bitwise_xor": _xor,
    "left_shift": _left_shift,
    "right_shift": lambda x, y, dtype: call("floor", x / _power_of_two(y, dtype)),
}


def bitwise(name: str, left: Operand, right: Operand) -> Operand:
    """Named as in NumPy. A shift is limited to the bits that the dtype has, and one of 64 bits does not wrap."""
    return elementwise(lambda x, y: _BINARY[name](x, y, left.dtype), left, right, exact=name)


def count_ones(value: Operand, dtype: str) -> Operand:
    if isinstance(value, Known):
        if value.has_sizes:
            raise Undecidable
        return known(np.bitwise_count(value.array.astype("u" + value.dtype.removeprefix("u"))), dtype)
    weights = [1.0] * _bit_count(value.dtype)
    weights[-1] += width_of(value.dtype) - len(weights)
    return elementwise(lambda x: _weighed(_bits(x, value.dtype), weights), value, dtype=dtype)


def count_leading_zeros(value: Operand) -> Operand:
    width = width_of(value.dtype)
    if isinstance(value, Known):
        below = value.array[..., None] < 2 ** np.arange(width - (not value.dtype.startswith("u")), dtype=value.dtype)
        return known((below.sum(-1) + width - below.shape[-1]) * (value.array >= 0), value.dtype)
    powers = build.constant(2.0 ** np.arange(width), [_BIT], "double")
    return elementwise(lambda x: build.reduce(x < powers, "sum", [_BIT]) * (x >= 0), value)
