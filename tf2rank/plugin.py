"""Teach tf2rank an op of your own. docs/custom-ops.md has a worked example.

A lowering gets an `Op` and returns a tensor for each of the op's outputs. Tensors have TensorFlow's `shape`, `rank` and
`dtype`, batch axis included. They hold no numbers: the functions here describe what Vespa will compute.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NoReturn, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from tf2rank.hir.builders import elementwise as _elementwise
from tf2rank.hir.builders import movement, reduction
from tf2rank.hir.builders.casting import cast
from tf2rank.hir.builders.movement import concat
from tf2rank.hir.builders.reshaping import reshape, transpose
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import Operand, known
from tf2rank.importer.tensorflow import plugins
from tf2rank.importer.tensorflow.plugin_cells import Cell, call, traced, where
from tf2rank.importer.tensorflow.registry import Op

__all__ = [
    "Op",
    "call",
    "cast",
    "concat",
    "constant",
    "elementwise",
    "lowers",
    "reduce",
    "refuse",
    "reshape",
    "take",
    "transpose",
    "where",
]

_Lowering = TypeVar("_Lowering", bound=Callable[[Op], object])
_AGGREGATORS = ("sum", "prod", "avg", "max", "min")


def lowers(*op_types: str) -> Callable[[_Lowering], _Lowering]:
    """Register the function as the meaning of these ops."""
    if not op_types or not all(isinstance(op_type, str) for op_type in op_types):
        raise TypeError('lowers takes the names of ops, as in @lowers("MyOp")')

    def register(function: _Lowering) -> _Lowering:
        for op_type in op_types:
            plugins.register(op_type, function)
        return function

    return register


def constant(values: ArrayLike, dtype: str = "float32") -> Operand:
    """A tensor of these numbers or strings."""
    if dtype == "string":
        as_bytes = np.frompyfunc(lambda item: item.encode() if isinstance(item, str) else item, 1, 1)
        return known(as_bytes(np.asarray(values, object)), dtype)
    return known(values, dtype)


def elementwise(function: Callable[..., Cell | float], *tensors: Operand, dtype: str | None = None) -> Operand:
    """Apply a formula to each cell of tensors that broadcast. The result has the last one's dtype by default."""
    if any(tensor.dtype == "string" for tensor in tensors):
        raise TypeError("elementwise takes numbers; use op.run for strings")
    return _elementwise.elementwise(traced(function, [tensor.dtype for tensor in tensors]), *tensors, dtype=dtype)


def reduce(tensor: Operand, aggregator: str, axes: int | Sequence[int], keep_dims: bool = False) -> Operand:
    """Reduce axes with "sum", "prod", "avg", "max" or "min"."""
    if aggregator not in _AGGREGATORS:
        raise ValueError(f"the aggregator is one of {', '.join(_AGGREGATORS)}, not {aggregator!r}")
    return reduction.reduce(tensor, aggregator, [axes] if isinstance(axes, int) else axes, keep_dims)


def take(tensor: Operand, axis: int, positions: ArrayLike) -> Operand:
    """The cells at fixed positions along an axis, as `numpy.take`. Positions count from 0."""
    return movement.take(tensor, axis, np.asarray(positions, np.int64))


def refuse(reason: str) -> NoReturn:
    """Give up on this node. The reason is shown with the node's name, among the model's other problems."""
    raise Refusal(reason)
