"""Functions on whole vectors, to a few units in the last place. The C library takes one cell at a time."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from tf2rank.machine.builder import Value, Variable
from tf2rank.machine.target import Kind


class _Format(NamedTuple):
    integer: Kind  # of the same width
    fraction_bits: int
    bias: int
    exp_limit: float  # past it, and below its negative, exp is infinite and 0
    erf_limit: float  # past it, erf rounds to 1
    exp_terms: int
    log_terms: int
    erf_terms: int
    erfc_terms: int


_FORMATS: dict[Kind, _Format] = {
    "float": _Format("i32", 23, 127, 104.0, 4.0, exp_terms=7, log_terms=5, erf_terms=11, erfc_terms=10),
    "double": _Format("i64", 52, 1023, 746.0, 6.0, exp_terms=13, log_terms=11, erf_terms=18, erfc_terms=24),
}

# ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = -2.1219444005469058277e-4


def exp(x: Value) -> Value:
    form = _FORMATS[x.kind]
    vanishes = x < -form.exp_limit  # not computed, as underflow is slow on some processors
    power, excess = _split_exp(vanishes.choose(0, x).at_most(form.exp_limit))
    half = power >> 1  # two factors reach the subnormal numbers and infinity
    return vanishes.choose(0, (excess + 1) * _two_to(half, x.kind) * _two_to(power - half, x.kind))


def exp_minus_one(x: Value) -> Value:
    """For x from -40 to 40."""
    power, excess = _split_exp(x)
    scale = _two_to(power, x.kind)
    return scale.times_plus(excess, scale - 1)


def tanh(x: Value) -> Value:
    grown = exp_minus_one(x.intrinsic("fabs").at_most(20) * 2)
    return (grown / (grown + 2)).intrinsic("copysign", x)


def log(x: Value) -> Value:
    form = _FORMATS[x.kind]
    subnormal = x < 2.0 ** (1 - form.bias)
    bits = subnormal.choose(x * 2.0**form.fraction_bits, x).bits_as(form.integer)
    power = (bits - x.like(math.sqrt(0.5)).bits_as(form.integer)) >> form.fraction_bits
    near_one = (bits - (power << form.fraction_bits)).bits_as(x.kind)
    exponent = power.to("i32").to(x.kind) - subnormal.choose(x.like(form.fraction_bits), 0)

    ratio = (near_one - 1) / (near_one + 1)  # the logarithm is twice the atanh of this
    series = _polynomial(ratio * ratio, [2 / (2 * term + 1) for term in range(form.log_terms)])
    result = exponent.times_plus(_LN2_HIGH, ratio.times_plus(series, exponent * _LN2_LOW))
    special = x.equals(0).choose(-math.inf, (x < 0).choose(math.nan, x))
    return ((x > 0) & (x < math.inf)).choose(result, special)


def erf(x: Value) -> Value:
    form = _FORMATS[x.kind]
    size = x.intrinsic("fabs").at_most(form.erf_limit)
    square = size * size
    taylor = [(-1) ** n * 2 / (math.sqrt(math.pi) * math.factorial(n) * (2 * n + 1)) for n in range(form.erf_terms)]
    small = size * _polynomial(square, taylor)

    centred = (size - (form.erf_limit + 1) / 2) * (2 / (form.erf_limit - 1))
    power, excess = _split_exp(_polynomial(centred, _log_erfc(form.erf_limit, form.erfc_terms)) - square)
    large = x.like(1) - (excess + 1) * _two_to(power, x.kind)
    return (size >= 1).choose(large, small).intrinsic("copysign", x)


def remainder(x: Value, y: Value) -> Value:
    """C's fmod. What a fused multiply-add leaves is exact whenever it is smaller than the divisor."""
    size, divisor = (value.intrinsic("fabs") for value in x.alike(y))
    rest = (-(size / divisor).intrinsic("floor")).intrinsic("fma", divisor, size)
    result = Variable((rest < 0).choose(rest + divisor, rest).intrinsic("copysign", x))
    is_exact = rest.intrinsic("fabs") < divisor
    if is_exact.lanes > 1:
        is_exact = x.code.call(f"llvm.vector.reduce.and.{is_exact.suffix}", "i1", is_exact)
    with x.code.when(~is_exact):
        result.set(x % y)
    return result.get()


def remainder_by_power_of_two(x: Value, power: Value, reciprocal: Value) -> Value:
    """Every step is exact, so it needs no division and no test."""
    return (x - (x * reciprocal).intrinsic("trunc") * power).intrinsic("copysign", x)


@cache
def _log_erfc(limit: float, terms: int) -> list[float]:
    """A polynomial for log(erfc(x)) + x * x, where x from 1 to the limit is given as -1 to 1."""
    from numpy.polynomial import chebyshev

    centred = chebyshev.chebpts1(8 * terms)
    points = centred * (limit - 1) / 2 + (limit + 1) / 2
    wanted = np.log([math.erfc(point) for point in points]) + points * points
    return [float(factor) for factor in chebyshev.cheb2poly(chebyshev.chebfit(centred, wanted, terms - 1))]


def _split_exp(x: Value) -> tuple[Value, Value]:
    """A whole number and a small one, such that exp(x) = 2 ** power * (1 + excess)."""
    form = _FORMATS[x.kind]
    shifter = x.like(1.5 * 2.0**form.fraction_bits)  # adding it rounds, and leaves the whole number in the low bits
    shifted = x.times_plus(1 / math.log(2), shifter)
    whole = shifted - shifter
    rest = whole.times_plus(-_LN2_LOW, whole.times_plus(-_LN2_HIGH, x))
    series = _polynomial(rest, [1 / math.factorial(term) for term in range(2, form.exp_terms + 1)])
    return shifted.bits_as(form.integer) - shifter.bits_as(form.integer), (rest * rest).times_plus(series, rest)


def _two_to(power: Value, kind: Kind) -> Value:
    form = _FORMATS[kind]
    return ((power + form.bias) << form.fraction_bits).bits_as(kind)


def _polynomial(x: Value, factors: Sequence[float]) -> Value:
    """The factors start with the constant one."""
    result = x.like(factors[-1])
    for factor in reversed(factors[:-1]):
        result = result.times_plus(x, factor)
    return result
