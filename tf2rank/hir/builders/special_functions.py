"""Functions too long for one lambda. Each takes a node of any type, works in steps and gives doubles."""

import math
from collections.abc import Callable
from functools import reduce
from operator import add, mul

from tf2rank.hir.builders.formulas import erfc, polynomial
from tf2rank.ir.build import call, cast, cellwise, where
from tf2rank.ir.nodes import Node

_SHIFT = 8  # Stirling's series has all of a double's digits from here up, and a recurrence leads here
_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6}


def _shifted(x: Node, correction: Callable[[list[Node]], Node]) -> tuple[Node, Node]:
    """|x| moved up to where the series holds, and the correction for the numbers that it passed."""
    size = call("fabs", x)
    moved = cellwise(lambda z: where(z < _SHIFT, z + _SHIFT, z), size)
    return moved, cellwise(lambda z: where(z < _SHIFT, correction([z + step for step in range(_SHIFT)]), 0), size)


def _angle(x: Node) -> Node:
    """Pi times the distance from the nearest integer, which unlike pi * x is exact at the poles."""
    return (x - call("floor", x + 0.5)) * math.pi


def lgamma(x: Node) -> Node:
    x = cast(x, "double")
    moved, passed = _shifted(x, lambda numbers: call("log", reduce(mul, numbers)))
    terms = [number / (order * (order - 1)) for order, number in _BERNOULLI.items()]
    series = cellwise(lambda square: polynomial(square, terms), 1 / (moved * moved)) / moved
    of_size = (moved - 0.5) * (call("log", moved) - 1) + series + (math.log(2 * math.pi) - 1) / 2 - passed

    def reflected(value: Node, result: Node) -> Node:
        mirror = math.log(math.pi) - call("log", value * -1) - call("log", call("fabs", call("sin", _angle(value))))
        return where(value < 0, where(call("==", value, -math.inf), math.inf, mirror - result), result)

    return cellwise(reflected, x, of_size)


def digamma(x: Node) -> Node:
    x = cast(x, "double")
    moved, passed = _shifted(x, lambda numbers: reduce(add, [1 / number for number in numbers]))
    terms = [0, *(number / order for order, number in _BERNOULLI.items())]
    series = cellwise(lambda square: polynomial(square, terms), 1 / (moved * moved))
    of_size = call("log", moved) - 0.5 / moved - series - passed

    def reflected(value: Node, result: Node) -> Node:
        mirrored = result - 1 / value - math.pi / call("tan", _angle(value))
        return where(value < 0, where(call("==", call("floor", value), value), math.nan, mirrored), result)

    return cellwise(reflected, x, of_size)


def _erfc_inverse(tail: Node) -> Node:
    """For 0 to 1. Winitzki's closed form has three digits, and each of Halley's steps triples them."""
    logarithm, shape = call("log", tail * (2 - tail)), 0.147
    middle = logarithm * 0.5 + 2 / (math.pi * shape)
    root = call("sqrt", call("sqrt", middle * middle - logarithm / shape) - middle + 1e-12)
    for _ in range(3):
        step = (cellwise(erfc, root) - tail) * call("exp", root * root) * (math.sqrt(math.pi) / 2)
        root = root + step / (1 - root * step)
    return cellwise(lambda area, found: where(call("==", area, 0), math.inf, found), tail, root)


def erf_inverse(x: Node) -> Node:
    x = cast(x, "double")

    def signed(value: Node, size: Node) -> Node:
        series = value * polynomial(value * value, [1, math.pi / 12]) * (math.sqrt(math.pi) / 2)
        return where(call("fabs", value) < 1e-3, series, where(value < 0, size * -1, size))

    return cellwise(signed, x, _erfc_inverse(1 - call("fabs", x)))


def normal_quantile(x: Node) -> Node:
    x = cast(x, "double")
    size = _erfc_inverse(cellwise(lambda area: where(area < 0.5, area, 1 - area), x) * 2) * math.sqrt(2)
    return cellwise(lambda area, found: where(area < 0.5, found * -1, found), x, size)


def float_bits(x: Node) -> Node:
    """A float32's bits as an int32. Every NaN gives the usual one."""
    x = cast(x, "double")
    size = call("fabs", x)
    guess = cellwise(lambda z: where(z > 2.0**-126, call("floor", call("log", z) / math.log(2) + 0.5), -126), size)

    def unsigned(z: Node, exponent: Node) -> Node:
        scaled = call("ldexp", z, exponent * -1)  # from 0.7 to 1.4, unless it is subnormal
        fraction = where(call("&&", scaled < 1, exponent > -126), scaled * 2 - 1, scaled)
        return where(z < math.inf, exponent + 126 + fraction, where(call("isNan", z), 255.5, 255)) * 2**23

    is_negative = cellwise(lambda z: call("||", z < 0, 1 / z < 0), x)
    return cellwise(unsigned, size, guess) - is_negative * 2**31
