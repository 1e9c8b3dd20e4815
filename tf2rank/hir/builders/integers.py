"""Integer arithmetic that wraps around. Each result's range is noted, so that most need no code for that."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tf2rank.hir.builders import casting
from tf2rank.hir.builders.elementwise import add, apply, compare, elementwise, maximum, minimum, select
from tf2rank.hir.dtypes import EXACT_LIMIT, FLOATS
from tf2rank.hir.integer_ops import OP_OF, ORDERINGS
from tf2rank.hir.intervals import before_wrapping, interval, narrow
from tf2rank.hir.values import Computed, Known, Operand, known
from tf2rank.hir.wrapping import wrapped
from tf2rank.ir.build import call, cellwise, where
from tf2rank.ir.nodes import Node

Span = tuple[int, int]  # both ends included

_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
}


def span_of_dtype(dtype: str) -> Span:
    return (0, 1) if dtype == "bool" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def _fits(span: Span, dtype: str) -> bool:
    """Whether both the dtype and doubles hold all of it."""
    lowest, highest = span_of_dtype(dtype)
    return max(lowest, 1 - EXACT_LIMIT) <= span[0] and span[1] <= min(highest, EXACT_LIMIT - 1)


def _are_known(*values: Operand) -> bool:
    return all(isinstance(value, Known) for value in values)


@dataclass(frozen=True)
class Integers:
    # For a result that doubles may be unable to hold: has Python raise on the rows where they do not.
    kept_exact: Callable[[Operand], Operand]

    def span(self, value: Operand) -> Span:
        lowest, highest = span_of_dtype(value.dtype)
        if isinstance(value, Computed):
            low, high, _ = interval(value.node)
            return math.floor(min(max(low, lowest), highest)), math.ceil(max(min(high, highest), lowest))
        if value.has_sizes or not value.array.size:
            return lowest, highest
        return int(value.array.min()), int(value.array.max())

    def within(self, value: Operand, span: Span) -> Operand:
        """Note what the value is sure to lie in."""
        if isinstance(value, Computed) and value.node.operands:
            narrow(value.node, *span)
        return value

    def arithmetic(self, name: str, left: Operand, right: Operand) -> Operand:
        """The name is "add", "subtract" or "multiply"."""
        function, dtype = _ARITHMETIC[name], left.dtype
        if _are_known(left, right):
            return elementwise(function, left, right, exact=name)
        ends = [function(x, y) for x in self.span(left) for y in self.span(right)]
        span = min(ends), max(ends)
        if _fits(span, dtype):
            return self.within(elementwise(function, left, right, exact=name), span)
        if np.iinfo(dtype).bits == 64:
            return self.kept_exact(elementwise(function, left, right, exact=name))
        return apply(name, [left, right], dtype, wraps=True)

    def wrapped(self, total: Operand) -> Operand:
        """The result of a sum or a product of many."""
        if not isinstance(total, Computed) or total.dtype in FLOATS or total.dtype == "bool":
            return total
        low, high, _ = before_wrapping(total.node)
        if not -EXACT_LIMIT < low <= high < EXACT_LIMIT:
            return self.kept_exact(total)
        if _fits((math.floor(low), math.ceil(high)), total.dtype):
            return total
        return self.within(elementwise(lambda x: wrapped(x, total.dtype), total), span_of_dtype(total.dtype))

    def negative(self, value: Operand) -> Operand:
        return self.arithmetic("subtract", known(0, value.dtype), value)

    def absolute(self, value: Operand) -> Operand:
        return value if self.span(value)[0] >= 0 else maximum(value, self.negative(value))

    def sign(self, value: Operand) -> Operand:
        return self.clipped(value, -1, 1)

    def compare(self, relation: str, left: Operand, right: Operand) -> Operand:
        """A single truth value if the ranges settle it."""
        if left.dtype == "bool" and OP_OF[relation] in ORDERINGS:
            left, right = casting.cast(left, "int32"), casting.cast(right, "int32")
        if not _are_known(left, right):
            (low, high), (other_low, other_high) = self.span(left), self.span(right)
            if OP_OF[relation] in ORDERINGS:
                holds = ORDERINGS[OP_OF[relation]]
                if holds(low, other_high) == holds(high, other_low):
                    return known(holds(low, other_high), "bool")
            elif high < other_low or other_high < low:
                return known(relation == "!=", "bool")
        return compare(relation, left, right)

    def clipped(self, value: Operand, lowest: int, highest: int) -> Operand:
        low, high = self.span(value)
        value = maximum(value, known(lowest, value.dtype)) if low < lowest else value
        return minimum(value, known(highest, value.dtype)) if high > highest else value

    def from_the_end(self, ids: Operand, count: int) -> Operand:
        """As Python reads an index: a negative one counts back from `count`."""
        low, high = self.span(ids)
        if low >= 0:
            return ids
        is_negative = compare("<", ids, known(0, ids.dtype))
        chosen = select(is_negative, add(ids, known(count, ids.dtype)), ids)
        return self.within(chosen, (min(low + count, 0), max(high, count - 1)))

    def divided(self, name: str, left: Operand, right: Operand) -> Operand:
        """The name is "truncate_div", "truncate_mod", "floor_div" or "floor_mod". The divisor must not be 0."""
        (low, high), (least, most) = self.span(left), self.span(right)
        if low >= 0 and least >= 0:
            name = "floor_div" if name.endswith("div") else "truncate_mod"
        result = apply(name, [left, right], left.dtype)
        if name.endswith("mod"):
            largest = max(-least, most) - 1
            is_natural = (low if name == "truncate_mod" else least) >= 0
            return self.within(result, (0 if is_natural else -largest, largest))
        if least >= 0:
            return self.within(result, (min(low, 0) // max(least, 1), max(high, 0) // max(least, 1)))
        size = max(-low, high)
        return self.wrapped(self.within(result, (-size, size)))  # the lowest number, by -1

    def cast(self, value: Operand, dtype: str) -> Operand:
        """To an integer type. A float beyond its range becomes the nearest end of it, and NaN becomes 0."""
        lowest, highest = span_of_dtype(dtype)
        if value.dtype in FLOATS and isinstance(value, Known):
            whole = np.trunc(np.nan_to_num(value.array.astype(np.float64), nan=0.0))
            inside = np.where((lowest < whole) & (whole < highest), whole, 0).astype(dtype)
            return known(np.where(whole >= highest, highest, np.where(whole <= lowest, lowest, inside)), dtype)
        if value.dtype in FLOATS:

            def saturated(x: Node) -> Node:
                return where(call("isNan", x), 0, call("min", call("max", x, lowest), highest))

            result = elementwise(lambda x: cellwise(saturated, x), casting.cast(value, "int64"), dtype=dtype)
            return self.within(result, (lowest, highest))
        if isinstance(value, Known) or value.dtype == "bool":
            return casting.cast(value, dtype)
        low, high = self.span(value)
        if lowest <= low and high <= highest:
            return elementwise(lambda x: x, value, dtype=dtype)
        result = casting.cast(value, dtype)
        return self.kept_exact(result) if np.iinfo(dtype).bits == 64 else self.within(result, (lowest, highest))

    def power(self, base: Operand, exponent: Operand) -> Operand:
        """By squaring, since each product may wrap. The exponent must not be negative."""
        one, two = known(1, base.dtype), known(2, base.dtype)
        result: Operand = one
        for bit in range(self.span(exponent)[1].bit_length()):
            if bit:
                base, exponent = self.arithmetic("multiply", base, base), self.divided("floor_div", exponent, two)
            is_set = compare("==", self.divided("floor_mod", exponent, two), one)
            result = self.arithmetic("multiply", result, select(is_set, base, one))
        return result
