"""Interval analysis of Programs: between which numbers every cell of a node lies."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tf2rank.ir import nodes as ir
from tf2rank.ir.cells import to_cells
from tf2rank.ir.forests import Forest
from tf2rank.ir.nodes import Node
from tf2rank.ir.types import CellType
from tf2rank.ir.walk import postorder

TRUTH_FUNCTIONS = ir.COMPARISONS | {"&&", "||", "!", "isNan"}

_BOUNDED = {"sigmoid": (0, 1), "tanh": (-1, 1), "exp": (0, math.inf)}
_LARGEST_FLOAT = float(np.finfo(np.float32).max)
_ROUNDING = 1.01  # more than a sum can gain by it


class Interval(NamedTuple):
    """Both ends are included."""

    low: float
    high: float
    may_be_nan: bool = False

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)

    @property
    def value(self) -> float | None:
        """The only value, if there is just one."""
        return self.low if self.low == self.high and not self.may_be_nan else None

    @property
    def truth(self) -> bool | None:
        """How an `if` takes it, if that is settled. NaN is true."""
        return True if self.low > 0 or self.high < 0 else False if self.value == 0 else None


ANY = Interval(-math.inf, math.inf, may_be_nan=True)
ZERO, ONE, TRUTH = Interval(0, 0), Interval(1, 1), Interval(0, 1)


class Intervals:
    """Looks at each node once, however often it is asked. `assumed` has what is known of inputs or other nodes."""

    def __init__(self, assumed: Mapping[Node, Interval] | None = None, parameters: Sequence[Interval] = ()) -> None:
        self._found = dict(assumed or {})
        self._parameters = parameters

    def of(self, root: Node) -> Interval:
        found = self._found
        for node in postorder([root], skip=found.__contains__):
            found[node] = _stored(self._from_operands(node, [found[part] for part in node.operands]), node.type.cell)
        return found[root]

    def _from_operands(self, node: Node, operands: list[Interval]) -> Interval:
        match node:
            case ir.Number(value):
                return _span([value])
            case ir.Constant(tensor) if tensor.cells.size:
                return _span([float(tensor.cells.min()), float(tensor.cells.max())])
            case ir.Index(_, size):
                return Interval(0, size - 1)
            case ir.Parameter(position) if self._parameters:
                return self._parameters[position]
            case ir.Member():
                return TRUTH if any(operands[0].low <= value <= operands[0].high for value in node.values) else ZERO
            case ir.Call(function):  # a scalar that meets float cells is rounded first
                return _of_call(function, [_stored(operand, node.type.cell) for operand in operands])
            case ir.Map(_, body):
                return Intervals(parameters=operands).of(body)
            case ir.If((condition, then, _)):
                if operands[0].truth is not None:
                    return operands[1 if operands[0].truth else 2]
                return _hull([_given(condition, then, operands[1]), operands[2]])
            case Forest():
                return _span(node.trees.bounds)
            case ir.Slice():  # what is not there reads as zero
                return _hull([operands[0], ZERO])
            case ir.Reduce((operand,), "max" | "min", _) if not operands[0].may_be_nan:
                return _hull([operands[0], ZERO]) if operand.type.mapped else operands[0]
            case ir.Reduce((terms,), "sum", _) if not terms.type.mapped:
                largest = self._largest_sum(node, terms) * _ROUNDING
                return Interval(-largest, largest, operands[0].may_be_nan) if largest < _LARGEST_FLOAT else ANY
            case ir.Rename() | ir.Concat() | ir.Create() | ir.Generate() | ir.Cast() if operands:
                return _hull(operands)
        return ANY

    def _largest_sum(self, total: ir.Reduce, terms: Node) -> float:
        match terms:
            case ir.Call("*", (features, ir.Constant(weights))) if set(total.dimensions) <= set(weights.type.names):
                axes = tuple(map(weights.type.names.index, total.dimensions))
                return float(np.abs(weights.cells).sum(axes, np.float64).max()) * self._found[features].magnitude
        return terms.type.block_size // total.type.block_size * self._found[terms].magnitude


def _span(values: Iterable[float]) -> Interval:
    ends = list(values)
    return ANY if any(map(math.isnan, ends)) else Interval(min(ends), max(ends))


def _hull(parts: Sequence[Interval]) -> Interval:
    lows, highs, nans = zip(*parts, strict=True)
    return Interval(min(lows), max(highs), any(nans))


def _stored(interval: Interval, cell: CellType) -> Interval:
    if cell == "double" or interval is ANY:
        return interval
    if cell == "int8":
        return Interval(-128, 127)
    low, high = to_cells(interval[:2], cell).tolist()
    return Interval(low, high, interval.may_be_nan)


def _given(condition: Node, node: Node, interval: Interval) -> Interval:
    """The node's interval where the condition holds."""
    match condition:
        case ir.Call(">" | ">=" as test, (tested, ir.Number(limit))) if tested is node:
            return Interval(max(interval.low, math.nextafter(limit, math.inf) if test == ">" else limit), interval.high)
    return interval


def _of_call(function: str, operands: list[Interval]) -> Interval:
    left, right = operands[0], operands[-1]
    if function in TRUTH_FUNCTIONS:
        holds = _decided(function, left, right)
        return TRUTH if holds is None else ONE if holds else ZERO
    ends = ends_of(function, left[:2], right[:2]) if _makes_no_nan(function, left, right) else ()
    return _span(ends)._replace(may_be_nan=left.may_be_nan or right.may_be_nan) if ends else ANY


def _makes_no_nan(function: str, left: Interval, right: Interval) -> bool:
    if function in ("+", "-", "*", "/", "%"):
        return math.isfinite(left.magnitude + right.magnitude) and (function not in ("/", "%") or right.low > 0)
    return not right.may_be_nan if function in ("max", "min") else function not in ("pow", "sqrt")


def ends_of(function: str, left: tuple[float, float], right: tuple[float, float]) -> Sequence[float]:
    """Numbers between which the function's value lies unless it is NaN, or none. The HIR's analysis uses it too."""
    (low, high), corners = left, [(a, b) for a in left for b in right]
    match function:
        case "+":
            return low + right[0], high + right[1]
        case "-":
            return low - right[1], high - right[0]
        case "*":
            return [a * b if a and b else 0 for a, b in corners]
        case "/" if right[0] > 0:
            return [a / b for a, b in corners]
        case "/" | "pow" | "sqrt" if min(low, right[0] if function == "/" else 0) >= 0:
            return 0, math.inf
        case "%":
            largest = max(-right[0], right[1])
            return max(min(low, 0), -largest), min(max(high, 0), largest)
        case "max" | "min":
            return list(map(max if function == "max" else min, corners))
        case "neg":
            return -high, -low
        case "fabs":
            return max(low, -high, 0), max(-low, high)
        case "relu":
            return max(low, 0), max(high, 0)
        case "floor" | "ceil":
            return [getattr(math, function)(end) if math.isfinite(end) else end for end in left]
    return _BOUNDED.get(function, ())


def _decided(function: str, left: Interval, right: Interval) -> bool | None:
    """The outcome of a test, if it is the same all over the intervals."""
    truths = (left.truth, right.truth)
    match function:
        case "&&":
            return False if False in truths else None if None in truths else True
        case "||":
            return True if True in truths else None if None in truths else False
        case "!":
            return None if left.truth is None else not left.truth
    if left.may_be_nan or right.may_be_nan:
        return None
    if function in (">", ">="):
        left, right = right, left
    match function:
        case "isNan":
            return False
        case "<" | ">":
            return True if left.high < right.low else False if left.low >= right.high else None
        case "<=" | ">=":
            return True if left.high <= right.low else False if left.low > right.high else None
        case "==" | "!=" if left.high < right.low or left.low > right.high:
            return function == "!="
        case "==" | "!=" if left.value is not None and left.value == right.value:
            return function == "=="
    return None
