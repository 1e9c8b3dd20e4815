"""Casts, with TensorFlow's rounding and wrapping."""

from functools import partial

import numpy as np

from tf2rank.hir import sizes
from tf2rank.hir.builders.elementwise import elementwise
from tf2rank.hir.builders.last_bit import respellings, to_last_bit
from tf2rank.hir.nodes import ROW_NUMBER
from tf2rank.hir.values import FLOATS, INTEGERS, Computed, Known, Operand, cell_of, numpy_dtype
from tf2rank.ir import build
from tf2rank.ir.nodes import Call, Node, Number
from tf2rank.lowering.pointwise import in_encoder_too


def cast(value: Operand, dtype: str) -> Operand:
    cell_of(dtype)
    if dtype == value.dtype:
        return value
    if isinstance(value, Known):
        if value.has_sizes and dtype not in INTEGERS:
            raise sizes.Undecidable
        with np.errstate(all="ignore"):
            array = value.array if value.has_sizes else value.array.astype(numpy_dtype(dtype), copy=False)
        return Known(array, dtype, value.variable)
    if value.node is ROW_NUMBER and dtype in ("int32", "int64"):
        return Computed(ROW_NUMBER, value.axes, dtype)
    if dtype in FLOATS or value.dtype in FLOATS or isinstance(value.node, Number):
        result = elementwise(lambda node: _converted(node, value.dtype, dtype), value, dtype=dtype)
        if value.dtype in INTEGERS and isinstance(result, Computed) and value.node.operands:
            respellings().with_sign_of_zero[result.node] = partial(_without_negative_zero, result.node)
        return result

    def in_vespa() -> Node:
        return build.cast(_converted(value.node, value.dtype, dtype), cell_of(dtype))

    return Computed(in_encoder_too("cast", [value.node], [value.dtype], in_vespa, dtype=dtype), value.axes, dtype)


def _without_negative_zero(node: Node) -> Node:
    """Integers have none, but the doubles that stand for them get one from -3 * 0."""
    return build.cellwise(lambda x: build.where(build.call("==", x, 0), 0, x), node)


def _converted(node: Node, source: str, target: str) -> Node:
    if target == "bool":
        return build.call("!=", to_last_bit(node, source), 0)
    if target in FLOATS:
        is_wide = source in ("float64", "int32", "int64", "uint32", "uint64")
        narrows = cell_of(target) == "float" and (is_wide or (source in INTEGERS and isinstance(node, Call)))
        if narrows and node.type.is_scalar and not node.free:
            return build.rounded_to_float(node)
        return to_last_bit(node, source) if target == "float64" else node
    if source in FLOATS:
        node = build.cast(build.cellwise(_whole_part, to_last_bit(node, source)), "double")
    return wrapped(node, target) if source != "bool" and not _fits(source, target) else node


def _fits(source: str, target: str) -> bool:
    """A float out of an integer's range has no defined result, so only narrow targets need wrapping for it."""
    if source in FLOATS:
        return np.iinfo(target).bits >= 32
    return bool(np.can_cast(source, target)) or np.iinfo(target).bits == 64


def _whole_part(x: Node) -> Node:
    """Unlike ceil, it never gives -0, which a division by it would show."""
    return build.where(x > 0, build.call("floor", x), 0 - build.call("floor", 0 - x))


def truncated(node: Node) -> Node:
    return build.cellwise(lambda x: build.where(x < 0, build.call("ceil", x), build.call("floor", x)), node)


def wrapped(node: Node, dtype: str) -> Node:
    """Two's complement: the integer of this dtype that has the same low bits."""
    span, low = 2.0 ** np.iinfo(dtype).bits, float(np.iinfo(dtype).min)
    return build.cellwise(lambda x: x - build.call("floor", (x - low if low else x) / span) * span, node)
