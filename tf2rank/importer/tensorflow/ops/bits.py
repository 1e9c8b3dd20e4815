"""Bitwise ops. Vespa has none, so an integer is spread over a new dimension with a cell for each bit."""

from collections.abc import Callable

import numpy as np

from tf2rank.hir.builders.casting import wrapped
from tf2rank.hir.builders.elementwise import elementwise, floor_mod, subtract
from tf2rank.hir.values import Known, Value, known
from tf2rank.importer.tensorflow.ops.overflow import kept_exact
from tf2rank.importer.tensorflow.registry import Op, lowers
from tf2rank.ir import build
from tf2rank.ir.build import call
from tf2rank.ir.nodes import Node, Number

_BIT = "bit"
_MOST_BITS = 54  # what a double holds, and a sign that stands for all higher bits


def _bit_count(dtype: str) -> int:
    return min(int(np.iinfo(dtype).bits), _MOST_BITS)


def _bits(x: Node, dtype: str) -> Node:
    """Two's complement, lowest bit first."""
    scales = build.constant(0.5 ** np.arange(_bit_count(dtype)), [_BIT], "double")
    return call("fabs", call("floor", x * scales) % 2)


def _weighed(bits: Node, weights: list[float]) -> Node:
    return build.contract(bits, build.constant(np.array(weights), [_BIT], "double"), [_BIT])


def _and(x: Node, y: Node, dtype: str) -> Node:
    for value, mask in ((x, y), (y, x)):
        if isinstance(mask, Number) and mask.value >= 0 and int(mask.value + 1).bit_count() == 1:
            return floor_mod(value, Number(mask.value + 1))
    weights = [2.0**place for place in range(_bit_count(dtype))]
    weights[-1] *= 1 if dtype.startswith("u") else -1
    return _weighed(_bits(x, dtype) * _bits(y, dtype), weights)


def _power_of_two(distance: Node, dtype: str) -> Node:
    """TensorFlow limits a shift to the bits that the dtype has."""
    return call("ldexp", 1, call("min", call("max", distance, 0), int(np.iinfo(dtype).bits) - 1))


def _left_shift(x: Node, distance: Node, dtype: str) -> Node:
    shifted = x * _power_of_two(distance, dtype)
    return wrapped(shifted, dtype) if np.iinfo(dtype).bits <= 32 else shifted


def _xor(x: Node, y: Node, dtype: str) -> Node:
    common = _and(x, y, dtype)
    return (x - common) + (y - common)


_BINARY: dict[str, tuple[Callable[[Node, Node, str], Node], str]] = {
    "BitwiseAnd": (_and, "bitwise_and"),
    "BitwiseOr": (lambda x, y, dtype: x + (y - _and(x, y, dtype)), "bitwise_or"),
    "BitwiseXor": (_xor, "bitwise_xor"),
    "LeftShift": (_left_shift, "left_shift"),
    "RightShift": (lambda x, y, dtype: call("floor", x / _power_of_two(y, dtype)), "right_shift"),
}


@lowers(*_BINARY)
def bitwise(op: Op) -> Value:
    dtype, (function, exact) = op[0].dtype, _BINARY[op.type]
    result = elementwise(lambda x, y: function(x, y, dtype), op[0], op[1], exact=exact)
    return kept_exact(op, result) if op.type == "LeftShift" and np.iinfo(dtype).bits == 64 else result


@lowers("Invert")
def invert(op: Op) -> Value:
    dtype = op[0].dtype
    result = subtract(known(np.invert(np.zeros((), dtype)), dtype), op[0])
    return kept_exact(op, result) if dtype == "uint64" else result


@lowers("PopulationCount")
def population_count(op: Op) -> Value:
    dtype = op[0].dtype
    if isinstance(op[0], Known):
        return known(np.bitwise_count(op.array(0).astype("u" + dtype.removeprefix("u"))), "uint8")
    weights = [1.0] * _bit_count(dtype)
    weights[-1] += int(np.iinfo(dtype).bits) - len(weights)
    return elementwise(lambda x: _weighed(_bits(x, dtype), weights), op[0], dtype="uint8")
