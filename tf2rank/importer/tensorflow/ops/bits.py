"""Bitwise ops."""

import numpy as np

from tf2rank.hir.builders.bitwise import bitwise, count_ones
from tf2rank.hir.builders.elementwise import subtract
from tf2rank.hir.values import Value, known
from tf2rank.importer.tensorflow.ops.overflow import kept_exact
from tf2rank.importer.tensorflow.registry import Op, lowers

_BINARY = {
    "BitwiseAnd": "bitwise_and",
    "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
    "LeftShift": "left_shift",
    "RightShift": "right_shift",
}


@lowers(*_BINARY)
def of_two(op: Op) -> Value:
    result = bitwise(_BINARY[op.type], op[0], op[1])
    return kept_exact(op, result) if op.type == "LeftShift" and np.iinfo(result.dtype).bits == 64 else result


@lowers("Invert")
def invert(op: Op) -> Value:
    dtype = op[0].dtype
    result = subtract(known(np.invert(np.zeros((), dtype)), dtype), op[0])
    return kept_exact(op, result) if dtype == "uint64" else result


@lowers("PopulationCount")
def population_count(op: Op) -> Value:
    return count_ones(op[0], "uint8")
