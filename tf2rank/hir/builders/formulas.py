"""Functions of one number that Vespa lacks.

Each is the body of a lambda, which runs in double, and is good to about 11 digits from 0 to infinity. At a kink it
takes the branch whose slope TensorFlow takes. Vespa has no variables, so an argument is written out at each use.
"""

import math
from collections.abc import Sequence

from tf2rank.ir.build import call, cellwise, where
from tf2rank.ir.nodes import Node, Number

_TINY = 1e-4  # below this, three terms of a series beat a formula that adds 1
_HUGE = 1e8  # above this, x * x + 1 is x * x

SELU_SCALE = 1.0507009873554805
SELU_SCALE_ALPHA = 1.7580993408473768


def polynomial(x: Node, coefficients: Sequence[float]) -> Node:
    """The constant term comes first."""
    total: Node = Number(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = x * total + coefficient
    return total


def _is_tiny(x: Node) -> Node:
    return call("fabs", x) < _TINY


def log1p(x: Node) -> Node:
    return where(_is_tiny(x), x * polynomial(x, [1, -1 / 2, 1 / 3]), call("log", x + 1))


def expm1(x: Node) -> Node:
    return where(_is_tiny(x), x * polynomial(x, [1, 1 / 2, 1 / 6]), call("exp", x) - 1)


def softplus(x: Node) -> Node:
    power = call("exp", x)
    return where(x > 36, x, where(x < -12, power - call("exp", x * 2) * 0.5, call("log", power + 1)))


def log_add_exp(x: Node, y: Node) -> Node:
    unequal = where(x > y, x + softplus(y - x), y + softplus(x - y))
    return where(call("==", x, y), x * 0.5 + y * 0.5 + math.log(2), unequal)  # they may be the same infinity


def selu(x: Node) -> Node:
    return where(x < 0, expm1(x) * SELU_SCALE_ALPHA, x * SELU_SCALE)


def relu6(x: Node) -> Node:
    return where(x >= 6, 6, call("relu", x))


def erfc(x: Node, is_double: bool = True) -> Node:
    """1 - erf(x) while that has the digits that are wanted, and then Laplace's continued fraction."""
    start, depth = (2.8, 26) if is_double else (4, 6)
    denominator = x
    for level in range(depth, 0, -1):
        denominator = x + level / 2 / denominator
    tail = call("exp", x * x * -1) / (denominator * math.sqrt(math.pi))
    return where(x > start, tail, 1 - call("erf", x))


def asinh(x: Node) -> Node:
    size = call("fabs", x)
    magnitude = where(size > _HUGE, call("log", size) + math.log(2), call("log", size + call("sqrt", x * x + 1)))
    return where(_is_tiny(x), x - x * x * x / 6, where(x < 0, -1, 1) * magnitude)


def acosh(x: Node) -> Node:
    return where(x > _HUGE, call("log", x) + math.log(2), call("log", x + call("sqrt", x - 1) * call("sqrt", x + 1)))


def atanh(x: Node) -> Node:
    return where(_is_tiny(x), x + x * x * x / 3, call("log", (1 + x) / (1 - x)) * 0.5)


def tanh_shrink(x: Node) -> Node:
    """x - tanh(x), which cancels near 0."""
    series = x * x * x * polynomial(x * x, [1 / 3, -2 / 15, 17 / 315])
    return where(call("fabs", x) < 0.01, series, x - call("tanh", x))


def sign(x: Node) -> Node:
    return where(x > 0, 1, where(x < 0, -1, call("fabs", call("floor", x))))  # it keeps NaN, and has no slope


def round_half_to_even(x: Node) -> Node:
    below = call("floor", x)
    is_odd_half = call("&&", call("==", x - below, 0.5), call("!=", below % 2, 0))
    return where(call("||", x - below > 0.5, is_odd_half), call("ceil", x), below)  # ceil keeps a zero's sign


def round_half_up(x: Node) -> Node:
    below = call("floor", x)
    return where(x - below >= 0.5, below + 1, below)


def floor_mod(left: Node, right: Node) -> Node:
    """Vespa's % has the sign of the left operand, TensorFlow's that of the right."""

    def with_sign(remainder: Node, divisor: Node) -> Node:
        if isinstance(divisor, Number):
            return where(remainder < 0 if divisor.value > 0 else remainder > 0, remainder + divisor, remainder)
        differs = call("&&", call("!=", remainder, 0), call("!=", remainder < 0, divisor < 0))
        return where(differs, remainder + divisor, remainder)

    return cellwise(with_sign, left % right, right)


def truncated(node: Node) -> Node:
    return cellwise(lambda x: where(x < 0, call("ceil", x), call("floor", x)), node)


def unless_nan(found: Node, total: Node, aggregator: str) -> Node:
    """Vespa's "max" and "min" pass over NaN and TensorFlow's do not. A total is the quickest way to find one."""

    def choose(found: Node, total: Node) -> Node:
        is_moderate = found < 1e30 if aggregator == "max" else found > -1e30  # inf - inf is NaN too
        return where(call("&&", call("isNan", total), is_moderate), total, found)

    return cellwise(choose, found, total)


def is_finite(x: Node) -> Node:
    return call("fabs", x) < math.inf
