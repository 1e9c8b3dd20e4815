"""Values of which only the range is known: noise, and reductions across the batch.

They fail a conversion unless what follows makes them constant, as dropout does when it keeps everything.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tf2rank.hir import sizes
from tf2rank.hir.builders.broadcasting import align, broadcast_to
from tf2rank.hir.builders.layout import as_computed, settled
from tf2rank.hir.refusal import Problem
from tf2rank.hir.values import FLOATS, Bounded, Computed, Failed, Known, Operand, Value, known
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers, lowers_on
from tf2rank.importer.tensorflow.unsupported import RANDOM
from tf2rank.ir.nodes import Number

Range = tuple[float, float]


_UNIFORM: Range = (0, 1 - 2**-53)
_NORMAL: Range = (-40, 40)  # no double is small enough to lead further out
_NOISE = {
    "RandomUniform": _UNIFORM,
    "StatelessRandomUniform": _UNIFORM,
    "StatelessRandomUniformV2": _UNIFORM,
    "RandomStandardNormal": _NORMAL,
    "StatelessRandomNormal": _NORMAL,
    "StatelessRandomNormalV2": _NORMAL,
    "TruncatedNormal": _NORMAL,
    "StatelessTruncatedNormal": _NORMAL,
    "StatelessTruncatedNormalV2": _NORMAL,
}


@lowers(*_NOISE)
def noise(op: Op) -> Value:
    low, high = _NOISE[op.type]
    template = broadcast_to(known(0, op.attrs["dtype"]), op.lengths(0))
    return Bounded(Problem(op.path, op.type, RANDOM), template=template, low=low, high=high)


@lowers_on(Failed, *(name for name in _NOISE if name.startswith("Stateless")))
def noise_from_any_seed(op: Op) -> Outputs | None:
    return None if isinstance(op.inputs[0], Failed) else noise(op)


def _range(value: Value) -> Range | None:
    if isinstance(value, Bounded):
        return value.low, value.high
    if isinstance(value, Known) and value.array.size and value.dtype != "string":
        ends = [end for item in value.array.flat for end in sizes.bounds(item)] if value.has_sizes else value.array
        return float(np.min(ends)), float(np.max(ends))
    if isinstance(value, Computed) and isinstance(value.node, Number) and value.filler is None:
        return value.node.value, value.node.value
    return (-math.inf, math.inf) if isinstance(value, Computed) else None


def _corners(function: Callable[[float, float], float]) -> Callable[[Range, Range], Range]:
    """For a function that is monotone in each argument."""

    def over(left: Range, right: Range) -> Range:
        ends = [float(function(a, b)) for a in left for b in right]
        return (-math.inf, math.inf) if any(map(math.isnan, ends)) else (min(ends), max(ends))

    return over


def _floor(x: Range) -> Range:
    return float(np.floor(x[0])), float(np.floor(x[1]))


def _sum_below(left: Range, right: Range) -> Range:
    """Rounding must not lift 1 + noise to 2, which in TensorFlow's floats it does not."""
    low, high = _corners(operator.add)(left, right)
    return low, (math.nextafter(high, -math.inf) if 1 - 2**-53 in (left[1], right[1]) and high > low else high)


_RANGES: dict[str, Callable[..., Range]] = {
    "Add": _sum_below,
    "AddV2": _sum_below,
    "Sub": _corners(operator.sub),
    "Mul": _corners(operator.mul),
    "Maximum": _corners(max),
    "Minimum": _corners(min),
    "Less": _corners(operator.lt),
    "LessEqual": _corners(operator.le),
    "Greater": _corners(operator.gt),
    "GreaterEqual": _corners(operator.ge),
    "Floor": _floor,
}
_TESTS = frozenset({"Less", "LessEqual", "Greater", "GreaterEqual"})


def _template(value: Value) -> Operand:
    tensor = value.template if isinstance(value, Bounded) else value
    assert isinstance(tensor, Known | Computed)
    return known(np.zeros(tensor.array.shape), tensor.dtype) if isinstance(tensor, Known) else tensor


@lowers_on(Bounded, *_RANGES)
def arithmetic(op: Op) -> Value | None:
    ranges = [_range(value) for value in op.inputs]
    if None in ranges:
        return None
    templates = [_template(value) for value in op.inputs]
    dtype = "bool" if op.type in _TESTS else templates[0].dtype
    axes = align([replace(as_computed(template), node=Number(0)) for template in templates])[1]
    return _within(op, _RANGES[op.type](*ranges), Computed(Number(0), axes, dtype))


@lowers_on(Bounded, "Cast")
def cast(op: Op) -> Value | None:
    value, dtype = op.special(0, Bounded), op.attrs["DstT"]
    if dtype == "bool" or (value.template.dtype in FLOATS and dtype not in FLOATS):
        return None
    return _within(op, (value.low, value.high), replace(as_computed(value.template), dtype=dtype))


def _within(op: Op, span: Range, template: Computed) -> Value:
    if span[0] == span[1]:
        return settled(replace(template, node=Number(span[0])))
    causes = tuple(value for value in op.inputs if isinstance(value, Failed))
    return Bounded(None, causes, template=template, low=span[0], high=span[1])


@lowers_on(Bounded, "LogicalAnd")
def both_in_every_row(op: Op) -> Value | None:
    """Assertions combine their conditions."""
    conditions = [
        value.every_row if isinstance(value, Bounded) else as_computed(value).node if isinstance(value, Known) else None
        for value in op.inputs
    ]
    if conditions[0] is None or conditions[1] is None or any(node.type.dimensions for node in conditions if node):
        return None
    causes = tuple(value for value in op.inputs if isinstance(value, Failed))
    return Bounded(None, causes, template=known(False, "bool"), low=0, high=1, every_row=conditions[0] * conditions[1])


@lowers_on(Bounded, "All")
def still_in_every_row(op: Op) -> Value | None:
    value = op.inputs[0]
    return value if isinstance(value, Bounded) and value.every_row is not None and not value.template.rank else None


@lowers_on(Bounded, "Shape")
def shape(op: Op) -> Value:
    return known(op.special(0, Bounded).template.shape, op.attrs["out_type"])
