"""Steps that look values up."""

from __future__ import annotations

from functools import cache
from itertools import repeat
from typing import Any

import numpy as np

from tf2rank.encoding.column import INTEGERS
from tf2rank.encoding.interface import Step
from tf2rank.encoding.steps.kinds import Prepared, dtype_of, kind, need, need_dtype, pointwise, single_value
from tf2rank.errors import InputError
from tf2rank.ir.tensor import Array


@kind("lookup", pointwise=True)
def lookup(x: Step, *, keys: Array, values: Array, default: Any) -> Prepared:
    """The value under each key. Of equal keys, the last counts."""
    need_dtype(x, *(["string"] if dtype_of(keys, "keys") == "string" else [*INTEGERS, "bool"]))
    dtype = dtype_of(values, "values")
    need(len(keys) == len(values), "it needs one value for each key")
    missing = single_value(default, "default", dtype).item()

    @cache
    def table() -> dict[Any, Any]:
        return dict(zip(keys.tolist(), values.tolist(), strict=True))

    def look_up(wanted: Array) -> Array:
        found = map(table().get, wanted.ravel().tolist(), repeat(missing))
        return np.fromiter(found, values.dtype, wanted.size).reshape(wanted.shape)

    return pointwise(dtype, look_up, x)


@kind("element", pointwise=True)
def element(x: Step, *, values: Array) -> Prepared:
    need_dtype(x, *INTEGERS)
    dtype = dtype_of(values, "values")

    def pick(indices: Array) -> Array:
        outside = (indices < 0) | (indices >= len(values))
        if np.count_nonzero(outside):
            raise InputError(f"the id {indices[outside][0]} is out of range; give ids from 0 to {len(values) - 1}")
        picked: Array = values.take(indices)
        return picked

    return pointwise(dtype, pick, x)
