"""Arithmetic, with broadcasting."""

from collections.abc import Callable

import numpy as np

from tf2rank.hir.builders import formulas
from tf2rank.hir.builders.elementwise import (
    add,
    compare,
    elementwise,
    maximum,
    minimum,
    multiply,
    select,
    subtract,
)
from tf2rank.hir.builders.last_bit import to_last_bit
from tf2rank.hir.builders.reshaping import reshape
from tf2rank.hir.dtypes import FLOATS
from tf2rank.hir.nodes import loop_names
from tf2rank.hir.values import Computed, Known, Operand, Value, known
from tf2rank.importer.tensorflow.ops.overflow import kept_exact
from tf2rank.importer.tensorflow.registry import Op, lowers
from tf2rank.ir.build import call, cellwise, where
from tf2rank.ir.nodes import Node

_BINARY = {"Add": add, "AddV2": add, "Sub": subtract, "Mul": multiply, "Maximum": maximum, "Minimum": minimum}


@lowers(*_BINARY)
def binary(op: Op) -> Value:
    if op[0].dtype == "string":
        joined: Value = op.run("StringJoin", op[0], op[1], separator=b"")
        return joined
    match op.type, op[0], op[1]:
        case "Maximum" | "Minimum", Computed() as x, Computed() as y if (x.node, x.axes) == (y.node, y.axes):
            return x  # as for the lengths of two feature lists that have the same frames
    result = _BINARY[op.type](op[0], op[1])
    return result if op.type in ("Maximum", "Minimum") else kept_exact(op, result)


def _zero_where(is_zero: Node, value: Node) -> Node:
    return where(call("==", is_zero, 0), 0, value)


_FORMULAS: dict[str, Callable[[Node, Node], Node]] = {
    "DivNoNan": lambda x, y: _zero_where(y, x / y),
    "MulNoNan": lambda x, y: _zero_where(y, x * y),
    "Xdivy": lambda x, y: _zero_where(x, x / y),
    "Xlogy": lambda x, y: _zero_where(x, x * call("log", y)),
    "Xlog1py": lambda x, y: _zero_where(x, x * formulas.log1p(y)),
    "Atan2": lambda x, y: call("atan2", x, y),
}


@lowers(*_FORMULAS)
def formula(op: Op) -> Value:
    def of_nodes(x: Node, y: Node) -> Node:
        y = to_last_bit(y, op[1].dtype) if op.type.endswith("NoNan") else y  # it is tested for zero
        x = to_last_bit(x, op[0].dtype) if op.type.startswith("X") else x
        if op.type == "Atan2":  # it jumps where its first operand is either zero
            x = to_last_bit(x, op[0].dtype, with_sign_of_zero=True)
        return cellwise(_FORMULAS[op.type], x, y)

    return elementwise(of_nodes, op[0], op[1])


@lowers("Square")
def square(op: Op) -> Value:
    return kept_exact(op, multiply(op[0], op[0]))


@lowers("SquaredDifference")
def squared_difference(op: Op) -> Value:
    difference = kept_exact(op, subtract(op[0], op[1]))
    return kept_exact(op, multiply(difference, difference))


@lowers("Pow")
def power(op: Op) -> Value:
    base, exponent = op[0], op[1]
    if base.dtype in FLOATS:
        return elementwise(lambda x, y: call("pow", x, y), base, exponent)
    op.check(compare(">=", exponent, known(0, base.dtype)), "an integer is raised to a negative power")
    if isinstance(base, Known) and isinstance(exponent, Known):
        return known(np.power(op.array(0), np.maximum(op.array(1), 0)), base.dtype)
    # Not every library's pow is exact on whole numbers.
    return kept_exact(op, elementwise(lambda x, y: cellwise(formulas.round_half_up, call("pow", x, y)), base, exponent))


_DIVISIONS: dict[str, tuple[Callable[[Node, Node, str], Node], str]] = {
    "FloorDiv": (lambda x, y, dtype: call("floor", to_last_bit(x / y, dtype)), "floor_div"),
    "FloorMod": (lambda x, y, dtype: formulas.floor_mod(to_last_bit(x, dtype), to_last_bit(y, dtype)), "floor_mod"),
    "TruncateDiv": (lambda x, y, dtype: formulas.truncated(to_last_bit(x / y, dtype)), "truncate_div"),
    "TruncateMod": (lambda x, y, dtype: to_last_bit(x, dtype) % to_last_bit(y, dtype), "truncate_mod"),
}
_OTHER_NAMES = {"Div": "TruncateDiv", "RealDiv": "TruncateDiv", "Mod": "TruncateMod"}


@lowers(*_DIVISIONS, *_OTHER_NAMES)
def divide(op: Op) -> Value:
    dtype = op[0].dtype
    if dtype in FLOATS and op.type in ("Div", "RealDiv"):
        return elementwise(lambda x, y: x / y, op[0], op[1])
    divisor = op[1]
    if dtype not in FLOATS:
        is_usable = compare("!=", divisor, known(0, dtype))
        op.check(is_usable, "an integer is divided by zero")
        if isinstance(is_usable, Computed) and (op.guard or loop_names(is_usable.node)):  # the encoder divides anyway
            divisor = select(is_usable, divisor, known(1, dtype))
    function, exact = _DIVISIONS[_OTHER_NAMES.get(op.type, op.type)]
    result = elementwise(lambda x, y: function(x, y, dtype), op[0], divisor, exact=exact)
    may_overflow = exact.endswith("div") and dtype in ("int8", "int16", "int32")  # the lowest number, by -1
    return kept_exact(op, result) if may_overflow else result


@lowers("Neg")
def negate(op: Op) -> Value:
    return kept_exact(op, elementwise(lambda x: -x, op[0], exact="negative"))


@lowers("Abs")
def absolute(op: Op) -> Value:
    return kept_exact(op, elementwise(lambda x: call("fabs", x), op[0], exact="abs"))


@lowers("AddN", "AccumulateNV2")
def add_n(op: Op) -> Value:
    terms = op.operands
    while len(terms) > 1:
        sums = [kept_exact(op, add(*pair)) for pair in zip(terms[::2], terms[1::2], strict=False)]
        terms = sums + terms[2 * len(sums) :]
    return terms[0]


@lowers("BiasAdd", "BiasAddV1")
def bias_add(op: Op) -> Value:
    return kept_exact(op, add(op[0], along_channels(op, op[1], op[0].rank)))


def channel_axis(op: Op, rank: int) -> int:
    return 1 if op.attrs.get("data_format", b"NHWC").startswith(b"NC") else rank - 1


def along_channels(op: Op, vector: Operand, rank: int) -> Operand:
    """A vector shaped so that it broadcasts along the channel axis of the op's data format."""
    return reshape(vector, [*vector.shape, *[1] * (rank - 1 - channel_axis(op, rank))])


@lowers("ClipByValue")
def clip(op: Op) -> Value:
    return maximum(minimum(op[0], op[2]), op[1])
