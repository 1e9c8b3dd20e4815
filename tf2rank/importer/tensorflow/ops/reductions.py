"""Reductions, and running totals along an axis."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from tf2rank.hir.axes import is_plain
from tf2rank.hir.builders import formulas
from tf2rank.hir.builders.casting import truncated
from tf2rank.hir.builders.conditions import in_every_cell
from tf2rank.hir.builders.elementwise import compare, elementwise, multiply
from tf2rank.hir.builders.layout import as_computed, require_small
from tf2rank.hir.builders.movement import fixed_length, pad, take
from tf2rank.hir.builders.reduction import reduce
from tf2rank.hir.builders.reshaping import axis_number
from tf2rank.hir.refusal import CrossRow, Problem
from tf2rank.hir.values import FLOATS, Bounded, Computed, Known, Operand, Value, known
from tf2rank.importer.tensorflow.ops.overflow import kept_exact
from tf2rank.importer.tensorflow.registry import Op, lowers, lowers_on
from tf2rank.ir.build import call, cellwise
from tf2rank.ir.nodes import Node, Number
from tf2rank.lowering.sums import may_hold_nan, unless_nan

_AGGREGATORS = {"Sum": "sum", "Prod": "prod", "Mean": "avg", "Max": "max", "Min": "min", "All": "min", "Any": "max"}


@lowers(*_AGGREGATORS)
def reduction(op: Op) -> Value:
    value, keep_dims = op[0], op.attrs["keep_dims"]
    axes = [axis_number(axis, value.rank) for axis in op.integers(1)]
    try:
        result = reduce(value, _AGGREGATORS[op.type], axes, keep_dims)
    except CrossRow as refusal:
        return _across_rows(op, as_computed(value), axes, str(refusal))
    if value.dtype in FLOATS:
        return _with_nan(op, result, axes) if op.type in ("Max", "Min") else result
    if op.type == "Mean":
        return elementwise(truncated, result)
    return kept_exact(op, result) if op.type in ("Sum", "Prod") else result


def _with_nan(op: Op, extreme: Operand, axes: list[int]) -> Operand:
    value = as_computed(op[0])
    if all(value.shape[axis] == 1 for axis in axes):
        return extreme
    if not all(is_plain(value.axes[axis]) for axis in axes):
        if not value.node.type.mapped or not may_hold_nan(value):
            return extreme
        value = replace(value, filler=Computed(Number(0), value.axes, value.dtype))
    totals = reduce(value, "sum", axes, op.attrs["keep_dims"])
    return elementwise(lambda found, total: unless_nan(found, total, _AGGREGATORS[op.type]), extreme, totals)


def _across_rows(op: Op, value: Computed, axes: list[int], reason: str) -> Bounded:
    """It may yet turn out not to matter, or to serve only an assertion."""
    left = tuple(
        () if i in axes else axis for i, axis in enumerate(value.axes) if op.attrs["keep_dims"] or i not in axes
    )
    every_row = in_every_cell(value) if op.type == "All" and not any(left) else None
    low, high = (0, 1) if value.dtype == "bool" else (-math.inf, math.inf)
    template = Computed(Number(0), left, value.dtype)
    problem = Problem(op.path, op.type, reason)
    if op.type in ("Max", "Min") and not left:
        return _Outermost(problem, template=template, low=low, high=high, cells=value, is_greatest=op.type == "Max")
    return Bounded(problem, template=template, low=low, high=high, every_row=every_row)


@dataclass(frozen=True, eq=False)
class _Outermost(Bounded):
    """The greatest or least cell of the whole batch."""

    cells: Computed = field(kw_only=True)
    is_greatest: bool = field(kw_only=True)


_ORDERINGS = {"Less": "<", "LessEqual": "<=", "Greater": ">", "GreaterEqual": ">="}


@lowers_on(_Outermost, *_ORDERINGS)
def bound_on_all_cells(op: Op) -> Value | None:
    """An assertion that the greatest cell is below a limit is one about each row."""
    comes_first = isinstance(op.inputs[0], _Outermost)
    value, limit = op.inputs if comes_first else op.inputs[::-1]
    if not isinstance(value, _Outermost) or not isinstance(limit, Known) or limit.rank or limit.has_sizes:
        return None
    if (op.type.startswith("Less") == comes_first) != value.is_greatest:
        return None
    holds = compare(_ORDERINGS[op.type], *((value.cells, limit) if comes_first else (limit, value.cells)))
    return Bounded(None, (value,), template=known(False, "bool"), low=0, high=1, every_row=in_every_cell(holds))


@lowers("EuclideanNorm")
def euclidean_norm(op: Op) -> Value:
    squares = kept_exact(op, reduce(multiply(op[0], op[0]), "sum", op.integers(1), op.attrs["keep_dims"]))
    norm = elementwise(lambda x: call("sqrt", x), squares)
    return norm if norm.dtype in FLOATS else elementwise(truncated, norm)


@lowers("L2Loss")
def l2_loss(op: Op) -> Value:
    return elementwise(lambda x: x * 0.5, reduce(multiply(op[0], op[0]), "sum", range(op[0].rank)))


# How two totals combine, as nodes and as arrays, and the total of nothing.
_SCANS: dict[str, tuple[Callable[[Node, Node], Node], np.ufunc, float]] = {
    "Cumsum": (lambda x, y: x + y, np.add, 0),
    "Cumprod": (lambda x, y: x * y, np.multiply, 1),
    "CumulativeLogsumexp": (lambda x, y: cellwise(formulas.log_add_exp, x, y), np.logaddexp, -math.inf),
}


@lowers(*_SCANS)
def scan(op: Op) -> Value:
    """Each round doubles the stretch that a cell sums up.

    A product with a triangle of ones would be shorter, but lets a later infinity spoil the earlier cells.
    """
    value, axis, reverse = op[0], axis_number(op.integer(1), op[0].rank), op.attrs["reverse"]
    combine, of_arrays, nothing = _SCANS[op.type]
    length = fixed_length(value, axis, "accumulates")

    def moved(totals: Operand, distance: int) -> Operand:
        kept = take(totals, axis, np.arange(length - distance) + (distance if reverse else 0))
        before, after = (0, distance) if reverse else (distance, 0)
        return pad(kept, axis, before, after, known(nothing, value.dtype))

    if isinstance(value, Known):
        order = (slice(None),) * axis + (slice(None, None, -1 if reverse else 1),)
        with np.errstate(all="ignore"):
            value = known(of_arrays.accumulate(op.array(0)[order], axis)[order], value.dtype)
    else:
        require_small([length, length.bit_length()])
        for power in range((length - 1).bit_length()):
            value = elementwise(combine, value, moved(value, 1 << power))
    return kept_exact(op, moved(value, 1) if op.attrs["exclusive"] and length else value)
