"""Casts, with TensorFlow's rounding and wrapping."""

from functools import partial

import numpy as np

from tf2rank.hir.builders.elementwise import apply, elementwise
from tf2rank.hir.builders.last_bit import respellings, to_last_bit
from tf2rank.hir.builders.layout import as_computed
from tf2rank.hir.dtypes import FLOATS, INTEGERS, cell_of, numpy_dtype
from tf2rank.hir.intervals import interval
from tf2rank.hir.values import Computed, Known, Operand
from tf2rank.ir import build
from tf2rank.ir.nodes import Node


def cast(value: Operand, dtype: str) -> Operand:
    cell_of(dtype)
    if dtype == value.dtype:
        return value
    if isinstance(value, Known) and (dtype in INTEGERS or not value.has_sizes):
        with np.errstate(all="ignore"):
            array = value.array if value.has_sizes else value.array.astype(numpy_dtype(dtype), copy=False)
        return Known(array, dtype, value.variable)
    value = as_computed(value)
    if dtype in FLOATS and value.dtype in FLOATS:
        return elementwise(partial(_resized, value.dtype, dtype), value, dtype=dtype)
    if {dtype, value.dtype} == {"int32", "int64"} and interval(value.node).is_count:
        return Computed(value.node, value.axes, dtype)  # a length or position fits any of TensorFlow's index types
    result = apply("cast", [value], dtype, dtype=dtype)
    if dtype in FLOATS and value.dtype in INTEGERS and isinstance(result, Computed) and value.node.operands:
        respellings().with_sign_of_zero[result.node] = partial(_without_negative_zero, result.node)
    return result


def _resized(source: str, target: str, node: Node) -> Node:
    if target == "float64":
        return to_last_bit(node, source)
    return build.rounded_to_float(node) if source == "float64" and node.type.is_scalar else node


def _without_negative_zero(node: Node) -> Node:
    """Integers have none, but the doubles that stand for them get one from -3 * 0."""
    return build.cellwise(lambda x: build.where(build.call("==", x, 0), 0, x), node)
