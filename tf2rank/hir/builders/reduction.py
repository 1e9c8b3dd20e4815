"""Reductions along axes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2rank.hir import sizes
from tf2rank.hir.axes import Dim, Positions, RowPart, dims_of, parts_of
from tf2rank.hir.builders.layout import as_computed, settled
from tf2rank.hir.builders.reshaping import axis_number
from tf2rank.hir.refusal import CrossRow
from tf2rank.hir.values import FLOATS, Computed, Known, Operand, known
from tf2rank.ir import build
from tf2rank.ir.nodes import Number, Side
from tf2rank.lowering.sums import reduce_padded

_NUMPY: dict[str, Callable[..., Any]] = {"sum": np.sum, "prod": np.prod, "max": np.max, "min": np.min}
_OF_SIZES = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}


def neutral(aggregator: str, dtype: str) -> float:
    """What TensorFlow gives when there is nothing to reduce."""
    if aggregator in ("max", "min"):
        sign = -1 if aggregator == "max" else 1
        if dtype in FLOATS:
            return sign * math.inf
        return sign > 0 if dtype == "bool" else int(np.iinfo(dtype).max if sign > 0 else np.iinfo(dtype).min)
    return {"sum": 0, "prod": 1, "avg": math.nan if dtype in FLOATS else 0}[aggregator]


def finite_neutral(aggregator: str, dtype: str) -> float:
    """Pooling and segments start from the most extreme finite number instead."""
    start = neutral(aggregator, dtype)
    largest = float(np.finfo(np.float64 if dtype == "float64" else np.float32).max)
    return math.copysign(largest, start) if math.isinf(start) else start


def reduce(value: Operand, aggregator: str, axes: Sequence[int], keep_dims: bool = False) -> Operand:
    """Reduce with "sum", "prod", "avg", "max" or "min"."""
    chosen = sorted({axis_number(axis, value.rank) for axis in axes})
    if isinstance(value, Known) and value.dtype not in FLOATS and aggregator in _NUMPY and value.array.size:
        return known(_now(value, aggregator, tuple(chosen), keep_dims), value.dtype)
    value = as_computed(value)
    parts = parts_of(value.axes[axis] for axis in chosen)
    left = tuple(() if i in chosen else axis for i, axis in enumerate(value.axes) if keep_dims or i not in chosen)
    if any(part.length == 0 for part in parts):
        empty = as_computed(known(neutral(aggregator, value.dtype), value.dtype))
        return settled(Computed(empty.node, left, value.dtype))
    if value.node.side == Side.CONSTANT and aggregator in ("max", "min", "avg"):
        parts = [part for part in parts if not isinstance(part, RowPart)]  # all rows are the same
    others = [part for part in parts if not isinstance(part, Dim)]
    is_the_same = isinstance(value.node, Number) and value.filler is None and aggregator in ("max", "min", "avg")
    if is_the_same and not any(getattr(part, "can_be_empty", False) for part in others):
        return settled(Computed(value.node, left, value.dtype))
    if not all(isinstance(part, Positions) for part in others):
        raise CrossRow("reduces across the batch")
    dims = dims_of([tuple(parts)])
    if others:
        node = reduce_padded(value, aggregator, parts, neutral(aggregator, value.dtype))
    elif aggregator in ("sum", "prod"):
        node = build.reduce(value.along(dims), aggregator, list(dims))
    else:
        node = build.reduce(value.node, aggregator, [name for name in dims if name in value.node.type.names])
    return settled(Computed(node, left, value.dtype))


def _now(value: Known, aggregator: str, axes: tuple[int, ...], keep_dims: bool) -> Any:
    if not value.has_sizes:
        return _NUMPY[aggregator](value.array, axis=axes, keepdims=keep_dims)
    combine = np.frompyfunc(lambda left, right: sizes.decide(_OF_SIZES[aggregator], left, right), 2, 1)
    array = value.array
    for axis in reversed(axes):
        array = np.asarray(combine.reduce(array, axis=axis, keepdims=keep_dims), object)
    return array
