"""TensorFlow's dtypes, by name."""

from functools import cache

import numpy as np

from tf2rank.hir.refusal import Refusal
from tf2rank.ir.tensor import Array
from tf2rank.ir.types import CellType

FLOATS = frozenset({"float16", "bfloat16", "float32", "float64"})
INTEGERS = frozenset(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
EXACT_LIMIT = 2**53  # doubles hold every integer up to here


def cell_of(dtype: str) -> CellType:
    """Vespa has no integer cells, so integers are doubles. Half-precision floats widen."""
    if dtype in ("float32", "float16", "bfloat16", "bool"):
        return "float"
    if dtype in INTEGERS or dtype in ("float64", "string"):
        return "double"
    raise Refusal(f"Vespa has no {dtype} values. Rewrite this part of the model with real numbers.")


def unquantized(dtype: str) -> str:
    """A quantised type is an integer type by another name."""
    return dtype.removeprefix("q")


def numpy_dtype(dtype: str) -> np.dtype[np.generic]:
    return np.dtype({"string": "object", "bfloat16": "float32", "float16": "float32"}.get(dtype, dtype))


@cache
def limits_of(dtype: str) -> tuple[float, float]:
    if dtype in INTEGERS:
        return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    return (0, 1) if dtype == "bool" else (-np.inf, np.inf)


def exceeds_doubles(array: Array) -> bool:
    is_wide = array.dtype.kind in "iu" and array.itemsize == 8 and array.size > 0
    return is_wide and max(int(array.max()), -int(array.min())) >= EXACT_LIMIT
