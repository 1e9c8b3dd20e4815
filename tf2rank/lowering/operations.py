"""The exact operations in Vespa's doubles. The encoder's steps of the same names say what they mean."""

from collections.abc import Callable, Sequence

import numpy as np

from tf2rank.hir.builders.formulas import floor_mod, truncated
from tf2rank.hir.dtypes import FLOATS, cell_of, limits_of
from tf2rank.hir.integer_ops import FUNCTION_OF
from tf2rank.hir.intervals import before_wrapping, interval
from tf2rank.hir.nodes import Apply
from tf2rank.hir.wrapping import bit_count, bits_of, weighed, width_of, wrapped, wraps
from tf2rank.ir import build
from tf2rank.ir.build import call
from tf2rank.ir.nodes import Call, If, Map, Node, Number, Parameter

_HALF_WORD = 1 << 16


def _and(x: Node, y: Node, dtype: str) -> Node:
    for value, mask in ((x, y), (y, x)):
        if isinstance(mask, Number) and mask.value >= 0 and int(mask.value + 1).bit_count() == 1:
            return floor_mod(value, Number(mask.value + 1))
    weights = [2.0**place for place in range(bit_count(dtype))]
    weights[-1] *= 1 if dtype.startswith("u") else -1
    return weighed(bits_of(x, dtype) * bits_of(y, dtype), weights)


def _xor(x: Node, y: Node, dtype: str) -> Node:
    common = _and(x, y, dtype)
    return (x - common) + (y - common)


def _power_of_two(distance: Node, dtype: str) -> Node:
    return call("ldexp", 1, call("min", call("max", distance, 0), width_of(dtype) - 1))


def _left_shift(x: Node, distance: Node, dtype: str) -> Node:
    shifted = x * _power_of_two(distance, dtype)
    return wrapped(shifted, dtype) if width_of(dtype) <= 32 else shifted


_FORMULAS: dict[str, Callable[[Node, Node, str], Node]] = {
    "floor_div": lambda x, y, _: call("floor", x / y),
    "truncate_div": lambda x, y, _: truncated(x / y),
    "floor_mod": lambda x, y, _: floor_mod(x, y),
    "bitwise_and": _and,
    "bitwise_or": lambda x, y, dtype: x + (y - _and(x, y, dtype)),
    "bitwise_xor": _xor,
    "left_shift": _left_shift,
    "right_shift": lambda x, y, dtype: call("floor", x / _power_of_two(y, dtype)),
}
_MAY_OVERFLOW = frozenset({"add", "subtract", "multiply", "negative", "abs", "floor_div", "truncate_div"})


def has_formula(node: Apply) -> bool:
    is_known = (
        node.op in FUNCTION_OF or node.op in _FORMULAS or node.op in ("select", "cast", "logical_not", "bucketize")
    )
    return is_known and "string" not in node.dtypes


def in_doubles(node: Apply, operands: Sequence[Node]) -> Node:
    op, dtype = node.op, node.dtype
    if op == "select":
        condition, then, otherwise = operands
        return _select(build.cast(condition, cell_of(dtype)), then, otherwise, node.options.get("signed", False))
    if op == "cast":
        return _converted(node, operands[0])
    if op == "bucketize":
        return build.cellwise(
            lambda x: _bucket(x, node.options["boundaries"].tolist(), 0), _as_float(node, operands[0])
        )
    if op == "logical_not":
        return 1 - operands[0]
    if op == "floor_mod" and min(interval(operand).low for operand in node.operands) >= 0:
        op = "truncate_mod"
    result = Call(FUNCTION_OF[op], *operands) if op in FUNCTION_OF else _FORMULAS[op](operands[0], operands[1], dtype)
    if op not in _MAY_OVERFLOW or not wraps(dtype, node.options.get("wraps", False)):
        return result
    span = before_wrapping(node)
    if op == "multiply" and not span.fits_doubles:
        high = call("floor", operands[1] / _HALF_WORD)  # this has the same lowest 32 bits, and doubles hold it
        result = operands[0] * high % _HALF_WORD * _HALF_WORD + operands[0] * (operands[1] - high * _HALF_WORD)
    return result if span.is_within(*limits_of(dtype)) else wrapped(result, dtype)


def _select(condition: Node, then: Node, otherwise: Node, keeps_sign_of_zero: bool) -> Node:
    """A select of two tensors adds a blank to what is chosen. Only -0 leaves the sign of a zero as it is."""
    result = build.select(condition, then, otherwise)
    if not keeps_sign_of_zero or not isinstance(result, Call):
        return result
    test, value, blank = Parameter(0), Parameter(1), Number(-0.0)
    return Map([condition, then], If(test, value, blank)) + Map([condition, otherwise], If(test, blank, value))


def _as_float(node: Apply, value: Node) -> Node:
    """An integer is rounded to a float, unless all that it can be are floats."""
    if node.dtypes[0] in FLOATS or interval(node.operands[0]).is_count:
        return value
    is_wide = node.dtypes[0] != "bool" and (width_of(node.dtypes[0]) > 16 or isinstance(value, Call))
    return build.rounded_to_float(value) if is_wide and value.type.is_scalar else build.cast(value, "float")


def _converted(node: Apply, value: Node) -> Node:
    source, target = node.dtypes[0], node.dtype
    if target == "bool":
        return call("!=", value, 0)
    if target in FLOATS:
        return value if target == "float64" else _as_float(node, value)
    if source in FLOATS:  # out of an integer's range it has no defined result, so only narrow targets need wrapping
        value = build.cast(build.cellwise(_whole_part, value), "double")
        return value if width_of(target) >= 32 else wrapped(value, target)
    fits = source == "bool" or np.can_cast(source, target) or interval(node.operands[0]).is_within(*limits_of(target))
    return value if fits or width_of(target) == 64 else wrapped(value, target)


def _whole_part(x: Node) -> Node:
    """Unlike ceil, it never gives -0, which a division by it would show."""
    return build.where(x > 0, call("floor", x), 0 - call("floor", 0 - x))


def _bucket(x: Node, boundaries: list[float], first: int) -> Node:
    """A binary search. NaN is below no boundary, so it lands in the last bucket, as in TensorFlow."""
    if not boundaries:
        return Number(first)
    middle = len(boundaries) // 2
    below, above = _bucket(x, boundaries[:middle], first), _bucket(x, boundaries[middle + 1 :], first + middle + 1)
    return If(x < boundaries[middle], below, above)
