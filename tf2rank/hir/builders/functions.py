"""Functions of floats and of truth values, cell by cell."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from tf2rank.hir.builders import formulas
from tf2rank.hir.builders.elementwise import both, compare, elementwise
from tf2rank.hir.builders.last_bit import to_last_bit
from tf2rank.hir.builders.special_functions import float_bits
from tf2rank.hir.values import Known, Operand
from tf2rank.ir.build import call, cellwise, where
from tf2rank.ir.nodes import Node

_BUILT_IN = ("acos", "asin", "atan", "cos", "cosh", "elu", "erf", "exp", "fabs", "log", "relu", "sigmoid", "sin")

_SMOOTH: dict[str, Callable[..., Node]] = {
    **{name: partial(call, name) for name in (*_BUILT_IN, "sinh", "sqrt", "tan", "tanh", "pow")},
    **{name: partial(cellwise, getattr(formulas, name)) for name in ("acosh", "asinh", "atanh", "expm1", "log1p")},
    "cbrt": partial(cellwise, lambda x: where(x < 0, -1, 1) * call("pow", call("fabs", x), 1 / 3)),
    "divide": lambda x, y: x / y,
    "erfc": partial(cellwise, partial(formulas.erfc, is_double=False)),
    "log_add_exp": partial(cellwise, formulas.log_add_exp),
    "negative": lambda x: -x,
    "rsqrt": lambda x: 1 / call("sqrt", x),
    "softplus": partial(cellwise, formulas.softplus),
}


def _round_half_away(x: Node) -> Node:
    return where(x < 0, -formulas.round_half_up(-x), formulas.round_half_up(x))


_JUMPING: dict[str, Callable[..., Node]] = {
    "ceil": partial(call, "ceil"),
    "floor": partial(call, "floor"),
    "fmod": lambda x, y: x % y,
    "round_half_away": partial(cellwise, _round_half_away),
    "round_half_to_even": partial(cellwise, formulas.round_half_to_even),
    "sign": partial(cellwise, formulas.sign),
}


def apply(name: str, *values: Operand) -> Operand:
    """A function of floats, by its usual name."""
    dtype = values[0].dtype
    if name in _JUMPING:
        return elementwise(lambda *nodes: _JUMPING[name](*(to_last_bit(node, dtype) for node in nodes)), *values)
    if name == "atan2":
        return elementwise(lambda y, x: call("atan2", _with_signed_zero(y, dtype), x), *values)
    return elementwise(_SMOOTH[name], *values)


def is_nan(value: Operand) -> Operand:
    return elementwise(lambda x: call("isNan", to_last_bit(x, value.dtype)), value, dtype="bool")


def without_nan(value: Operand, instead: float) -> Operand:
    return elementwise(partial(cellwise, lambda x: where(call("isNan", x), instead, x)), value)


def is_finite(value: Operand) -> Operand:
    return elementwise(lambda x: formulas.is_finite(to_last_bit(x, value.dtype)), value, dtype="bool")


def _with_signed_zero(node: Node, dtype: str) -> Node:
    return to_last_bit(node, dtype, with_sign_of_zero=True)


def truth_of(value: Operand) -> bool | None:
    """What all cells hold, if that is known and the same."""
    if isinstance(value, Known) and value.array.size and value.array.all() == value.array.any():
        return bool(value.array.all())
    return None


def logical_and(left: Operand, right: Operand) -> Operand:
    """An operand that settles the result, or has no say in it, leaves no trace: not even its shape."""
    for one, other in ((left, right), (right, left)):
        if (truth := truth_of(one)) is not None:
            return other if truth else one
    return both(left, right)


def logical_or(left: Operand, right: Operand) -> Operand:
    """As `logical_and`."""
    for one, other in ((left, right), (right, left)):
        if (truth := truth_of(one)) is not None:
            return one if truth else other
    return elementwise(lambda x, y: call("||", x, y), left, right, exact="logical_or")


def logical_not(value: Operand) -> Operand:
    return elementwise(lambda x: 1 - x, value, exact="logical_not")


def comes_before(left: Operand, right: Operand, orders_zeros: bool) -> Operand:
    """`<`, with NaN above all numbers and, if asked, -0 below 0."""

    def precedes(x: Node, y: Node) -> Node:
        before = where(call("isNan", y), call("==", x, x), x < y)
        return where(call("==", x, y), call("&&", call("==", x, 0), 1 / x < 1 / y), before) if orders_zeros else before

    if not orders_zeros and isinstance(right, Known) and not np.isnan(right.array).any():
        return compare("<", left, right)
    exactly = partial(to_last_bit, dtype=left.dtype, with_sign_of_zero=orders_zeros)
    return elementwise(lambda x, y: cellwise(precedes, exactly(x), exactly(y)), left, right, dtype="bool")


def sorting_keys(value: Operand, is_negated: bool, orders_zeros: bool) -> Operand:
    """Floats that plain comparisons put in the order of `comes_before`. Halving them makes room for NaN at the top."""
    limits, sign = np.finfo(np.float64 if value.dtype == "float64" else np.float32), -1 if is_negated else 1

    def key(x: Node) -> Node:
        number = call("min", x * 0.5, float(limits.max))
        if orders_zeros:
            number = where(call("==", 1 / x, -math.inf), -float(limits.smallest_subnormal), number)
        return where(call("isNan", x), sign * math.inf, number * sign if is_negated else number)

    return elementwise(lambda x: cellwise(key, to_last_bit(x, value.dtype, orders_zeros)), value)


def with_fewer_bits(value: Operand, exponent_bits: int, mantissa_bits: int) -> Operand:
    """Rounded to a narrower float that has no subnormal numbers."""
    highest = min(2 ** (exponent_bits - 1) - 1, 1023)
    limits = np.finfo(np.float64 if value.dtype == "float64" else np.float32)
    smallest = 2.0 ** (1 - highest) if exponent_bits < limits.nexp else 0.0

    def last_place(x: Node) -> Node:
        """Where the logarithm rounds up to a whole number, so does x."""
        guess = call("floor", call("log", call("max", call("fabs", x), float(limits.tiny))) / math.log(2) + 0.5)
        exponent = where(call("fabs", x) < call("ldexp", 1, guess), guess - 1, guess)
        return where(formulas.is_finite(x), call("ldexp", 1, exponent - min(mantissa_bits, limits.nmant)), 1)

    def within_range(x: Node) -> Node:
        size = call("fabs", x)
        return where(size * 0.5 >= 2.0**highest, x * math.inf, where(size < smallest, x * 0, x))

    def rounded(x: Node) -> Node:
        x = to_last_bit(x, value.dtype)
        unit = cellwise(last_place, x)
        return cellwise(within_range, cellwise(formulas.round_half_to_even, x / unit) * unit)

    return elementwise(rounded, value)


def bits_of_float(value: Operand) -> Operand:
    """A float32's bits as an int32."""
    return elementwise(lambda x: float_bits(_with_signed_zero(x, "float32")), value, dtype="int32")


def float_of_bits(bits: Operand) -> Operand:
    """The float32 that has the bits of a uint32."""

    def decoded(number: Node) -> Node:
        exponent, fraction = call("floor", number / 2**23) % 256, number % 2**23 / 2**23
        finite = where(exponent > 0, call("ldexp", fraction + 1, exponent - 127), fraction * 2.0**-126)
        size = where(exponent < 255, finite, where(fraction > 0, math.nan, math.inf))
        return where(number < 2**31, 1, -1) * size

    return elementwise(partial(cellwise, decoded), bits, dtype="float32")
