"""Reductions along axes."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2rank.hir import scalars
from tf2rank.hir.assumptions import EVERY, for_own_row
from tf2rank.hir.axes import (
    Dim,
    Filter,
    Loop,
    address_of,
    dims_of,
    folded,
    inside,
    is_plain,
    length_of,
    loop_of,
    loops_of,
    parts_of,
    sequence_of,
)
from tf2rank.hir.builders.formulas import unless_nan
from tf2rank.hir.builders.layout import as_computed, opened, settled
from tf2rank.hir.builders.pairing import along
from tf2rank.hir.builders.reshaping import axis_number
from tf2rank.hir.dtypes import FLOATS
from tf2rank.hir.indexing import lists_counts
from tf2rank.hir.intervals import interval
from tf2rank.hir.monoids import neutral
from tf2rank.hir.nodes import Item, Monoid, Var
from tf2rank.hir.rewriting import calculate
from tf2rank.hir.sizes import linear, node_of
from tf2rank.hir.values import Computed, Known, Operand, known
from tf2rank.ir import build
from tf2rank.ir.nodes import Node

_NUMPY: dict[str, Callable[..., Any]] = {"sum": np.sum, "prod": np.prod, "max": np.max, "min": np.min}
_OF_SIZES = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}


def finite_neutral(aggregator: str, dtype: str) -> float:
    """Pooling and segments start from the most extreme finite number instead."""
    start = neutral(aggregator, dtype)
    largest = float(np.finfo(np.float64 if dtype == "float64" else np.float32).max)
    return math.copysign(largest, start) if math.isinf(start) else start


def reduce(
    value: Operand, aggregator: str, axes: Sequence[int], keep_dims: bool = False, keeps_nan: bool = False
) -> Operand:
    """Reduce with "sum", "prod", "avg", "max" or "min". The last two pass over NaN unless they keep it."""
    chosen = sorted({axis_number(axis, value.rank) for axis in axes})
    if isinstance(value, Known) and value.dtype not in FLOATS and aggregator in _NUMPY and value.array.size:
        return known(_now(value, aggregator, tuple(chosen), keep_dims), value.dtype)
    value = as_computed(value)
    if value.dtype in ("int32", "int64") and not all(is_plain(value.axes[axis]) for axis in chosen):
        for axis in chosen:  # these may be lengths, of which the prover must see each
            value = opened(value, axis) if interval(value.node).is_count else value
    gone = sorted(
        (value.axes[axis] for axis in chosen), key=lambda axis: not any(o.is_over_rows for o in loops_of([axis]))
    )
    left = tuple(() if i in chosen else axis for i, axis in enumerate(value.axes) if keep_dims or i not in chosen)
    node, dtype, dims = value.node, value.dtype, dims_of(gone)
    if 0 in dims.values():
        return settled(Computed(as_computed(known(neutral(aggregator, dtype), dtype)).node, left, dtype))
    keeps_nan = keeps_nan and dtype in FLOATS and aggregator in ("max", "min")
    loops = tuple(part for part in parts_of(gone) if not isinstance(part, Dim))
    if aggregator == "avg":
        loops = tuple(
            p for p in loops if not isinstance(p, Loop) or not p.is_over_rows or p.var.is_in(node) or len(loops) > 1
        )
    if loops:
        monoid = Monoid("sum" if aggregator == "avg" else aggregator, dtype, keeps_nan)
        node = folded(monoid, loops, node, inside(parts_of(left)))
        if dtype in ("int32", "int64") and not dims and len(left) == 1 and is_plain(left[0]) and lists_counts(node):
            return known([linear(cell) for cell in node.operands], dtype)  # a shape, worked out from indices
        if aggregator == "avg":
            node = node / scalars.cast(node_of(length_of(loops)), "int64", dtype if dtype in FLOATS else "float64")
    if aggregator in ("sum", "prod"):
        return settled(
            Computed(build.reduce(build.broadcast(node, dims, value.cell), aggregator, list(dims)), left, dtype)
        )
    found = build.reduce(node, aggregator, names := [name for name in dims if name in node.type.names])
    if keeps_nan and names:
        found = build.cast(unless_nan(found, build.reduce(node, "sum", names), aggregator), value.cell)
    return settled(Computed(found, left, dtype))


def _now(value: Known, aggregator: str, axes: tuple[int, ...], keep_dims: bool) -> Any:
    if not value.has_sizes:
        return _NUMPY[aggregator](value.array, axis=axes, keepdims=keep_dims)
    combine = np.frompyfunc(functools.partial(calculate, _OF_SIZES[aggregator]), 2, 1)
    array = value.array
    for axis in reversed(axes):
        array = np.asarray(combine.reduce(array, axis=axis, keepdims=keep_dims), object)
    return array


def running(value: Computed, axis: int, aggregator: str, exclusive: bool = False, reverse: bool = False) -> Operand:
    """Running totals along loops. Along the batch, those of lengths are where each row starts."""
    value = opened(value, axis)
    if len(value.axes[axis]) > 1 and value.dtype not in FLOATS:  # row splits, which are read by number
        value = along(value, axis, (loop_of(value.shape[axis]),))
    parts, monoid, earlier = value.axes[axis], Monoid(aggregator, value.dtype), Var()
    own, term = address_of(parts), Item(sequence_of(parts, value.node, value.dtype), earlier)
    if reverse:
        is_later = scalars.integer("greater" if exclusive else "greater_equal", earlier, own)
        node = folded(monoid, [Loop(earlier, node_of(length_of(parts))), Filter(is_later)], term, inside(parts))
    else:
        node = folded(monoid, [Loop(earlier, node_of(linear(own) + (not exclusive)))], term, inside(parts))
    return settled(Computed(node, value.axes, value.dtype))


def in_every_cell(condition: Operand, guard: Node | None = None) -> Node:
    """Whether it is true throughout one row, where the guard is. What it says of padding and other rows is left out."""
    value = as_computed(condition, compact=True)
    if scalars.is_true(value.node) or 0 in value.shape:
        return scalars.TRUE
    parts = [
        part for part in parts_of(value.axes) if not isinstance(part, Dim) and not getattr(part, "is_over_rows", 0)
    ]
    holds = folded(EVERY, parts, build.reduce(value.node, "min", value.node.type.names))
    return for_own_row(holds if guard is None else scalars.any_of(scalars.negated(guard), holds))
