"""Reductions, and running totals along an axis."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tf2rank.hir.axes import loops_of
from tf2rank.hir.builders import formulas
from tf2rank.hir.builders.elementwise import elementwise, multiply
from tf2rank.hir.builders.formulas import truncated
from tf2rank.hir.builders.layout import as_computed, require_small
from tf2rank.hir.builders.movement import fixed_length, is_fixed, pad, take
from tf2rank.hir.builders.reduction import reduce, running
from tf2rank.hir.builders.reshaping import axis_number
from tf2rank.hir.dtypes import FLOATS
from tf2rank.hir.nodes import Apply, Feature, Item
from tf2rank.hir.values import Computed, Known, Operand, Value, known
from tf2rank.importer.tensorflow.ops.overflow import kept_exact
from tf2rank.importer.tensorflow.registry import Op, lowers
from tf2rank.ir.build import call, cellwise
from tf2rank.ir.nodes import Node

_AGGREGATORS = {"Sum": "sum", "Prod": "prod", "Mean": "avg", "Max": "max", "Min": "min", "All": "min", "Any": "max"}


@lowers(*_AGGREGATORS)
def reduction(op: Op) -> Value:
    result = reduce(op[0], _AGGREGATORS[op.type], op.integers(1), op.attrs["keep_dims"], keeps_nan=True)
    if result.dtype in FLOATS:
        return result
    if op.type == "Mean":
        return elementwise(truncated, result)
    return kept_exact(op, result) if op.type in ("Sum", "Prod") else result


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


def _suggest_lengths(op: Op, value: Computed, axis: int) -> None:
    """A list feature that is summed up through the whole batch may hold the lengths of inner lists."""
    context, node = op.frame.context, value.node
    while isinstance(node, Apply) and node.op == "cast":
        node = node.operands[0]
    match node:
        case Item((Feature(step=step), _)) if step.op == "feature" and step.dtype in ("int32", "int64"):
            if any(loop.is_over_rows for loop in loops_of([value.axes[axis]])):
                context.suggested = replace(
                    context.suggested, lengths=context.suggested.lengths | {step.options["name"]}
                )


@lowers(*_SCANS)
def scan(op: Op) -> Value:
    """Each round doubles the stretch that a cell sums up.

    A product with a triangle of ones would be shorter, but lets a later infinity spoil the earlier cells.
    """
    value, axis, reverse = op[0], axis_number(op.integer(1), op[0].rank), op.attrs["reverse"]
    combine, of_arrays, nothing = _SCANS[op.type]
    if not is_fixed(value, axis) and op.type in ("Cumsum", "Cumprod"):
        _suggest_lengths(op, as_computed(value), axis)
        return kept_exact(op, running(as_computed(value), axis, op.type[3:], op.attrs["exclusive"], reverse))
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
