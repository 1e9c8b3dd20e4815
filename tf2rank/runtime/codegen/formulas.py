"""What each term of a formula is in machine code. The meanings are those of `evaluator.functions`."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce

from tf2rank.machine.builder import Value
from tf2rank.runtime.codegen import elementary
from tf2rank.runtime.codegen.cursor import Cursor
from tf2rank.runtime.kernels import Formula, Term


def _larger(first: Value, second: Value) -> Value:
    return (first < second).choose(second, first)


def _smaller(first: Value, second: Value) -> Value:
    return (second < first).choose(second, first)


def _compare(test: str, left: Value, right: Value) -> Value:
    return left.compare(test, right).to(left.kind)


def _from_c_library(name: str, *operands: Value) -> Value:
    first, *others = (operand.to("double") for operand in operands)
    return first.intrinsic(name, *others).to(operands[0].kind)


_QUICK: dict[str, Callable[..., Value]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%2^n": elementary.remainder_by_power_of_two,
    "neg": operator.neg,
    "max": _larger,
    "min": _smaller,
    "relu": lambda x: (x < 0).choose(0, x),
    "!": lambda x: x.equals(0).to(x.kind),
    "&&": lambda left, right: (left.differs(0) & right.differs(0)).to(left.kind),
    "||": lambda left, right: (left.differs(0) | right.differs(0)).to(left.kind),
    "isNan": lambda x: x.differs(x).to(x.kind),
    "if": lambda condition, then, otherwise: condition.differs(0).choose(then, otherwise),
    **{test: partial(_compare, test) for test in ("==", "!=", "<", "<=", ">", ">=")},
    **{name: operator.methodcaller("intrinsic", name) for name in ("ceil", "fabs", "floor", "sqrt")},
}
_SERIES: dict[str, Callable[..., Value]] = {
    "%": elementary.remainder,
    "elu": lambda x: (x < 0).choose(elementary.exp_minus_one(_larger(x, x.like(-40))), x),
    "erf": elementary.erf,
    "exp": elementary.exp,
    "log": elementary.log,
    "sigmoid": lambda x: x.like(1) / (elementary.exp(-x) + 1),
    "tanh": elementary.tanh,
}
_C_NAMES = ("acos", "asin", "atan", "atan2", "cos", "cosh", "log10", "pow", "sin", "sinh", "tan")
_CELL_BY_CELL: dict[str, Callable[..., Value]] = {
    **{name: partial(_from_c_library, name) for name in _C_NAMES},
}
FUNCTIONS = _QUICK | _SERIES | _CELL_BY_CELL
QUICK_OPS = frozenset({*_QUICK, "load", "product", "number", "convert"})

# The value to start from, and how to take in a cell. The extremes pass over NaN.
AGGREGATORS: dict[str, tuple[float, Callable[[Value, Value], Value]]] = {
    "sum": (0, operator.add),
    "prod": (1, operator.mul),
    "max": (-math.inf, _larger),
    "min": (math.inf, _smaller),
}


def arithmetic_cost(formula: Formula) -> int:
    """Roughly the instructions that vectors would save."""
    return sum(30 if term.op in _SERIES else term.op in _QUICK for term in formula)


def evaluate(formula: Formula, cursor: Cursor, product: Value | None = None) -> Value:
    """The formula at the cursor. What is the same in all lanes stays scalar."""
    argument = 1 if product is None else 3
    values: list[Value] = []
    for term in formula:
        operands = [values[-distance] for distance in term.operands]
        match term.op:
            case "load":
                value = cursor.read(argument)
            case "gather":
                value = _gather(term, operands, cursor, argument)
            case "product":
                assert product is not None
                value = product
            case "number":
                value = cursor.code.number(float.fromhex(term.detail), term.kind)
            case "convert":
                value = operands[0].to(term.kind)
            case "member":
                tests = [operands[0].to("double").equals(member) for member in term.detail]
                value = reduce(operator.or_, tests, cursor.code.number(0, "i1")).to(term.kind)
            case function:
                value = FUNCTIONS[function](*operands)
        argument += term.op in ("load", "gather")
        values.append(value)
    return values[-1]


def _gather(term: Term, positions: Sequence[Value], cursor: Cursor, argument: int) -> Value:
    """A position that is outside, or NaN, is replaced by 0 before anything is read."""
    inside, distance = cursor.code.number(1, "i1"), cursor.code.number(0)
    for position, (size, stride) in zip(positions, term.detail, strict=True):
        fits = (position > -1) & (position < size)
        inside = inside & fits
        distance = distance + fits.choose(position, 0).to("i64") * stride
    return inside.choose(cursor.read(argument, distance), 0)
