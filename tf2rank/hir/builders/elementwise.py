"""Cell-by-cell operations, with broadcasting."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tf2rank.encoding import steps
from tf2rank.encoding.interface import Step
from tf2rank.hir import scalars
from tf2rank.hir.axes import inside, parts_of
from tf2rank.hir.builders.broadcasting import align, common_shape
from tf2rank.hir.builders.last_bit import respellings, to_last_bit
from tf2rank.hir.builders.layout import require_small, settled
from tf2rank.hir.dtypes import FLOATS, INTEGERS, cell_of, numpy_dtype
from tf2rank.hir.empty_lists import unless_empty
from tf2rank.hir.integer_ops import OP_OF
from tf2rank.hir.nodes import Apply
from tf2rank.hir.rewriting import simplify, tidied
from tf2rank.hir.sizes import linear, node_of
from tf2rank.hir.values import Computed, Known, Operand, known
from tf2rank.ir import build
from tf2rank.ir.nodes import Call, Node, Side


def elementwise(
    function: Callable[..., Node], *values: Operand, dtype: str | None = None, exact: str | None = None
) -> Operand:
    """Apply a function of nodes to operands that broadcast. The result has the last operand's dtype by default.

    `exact` names the operation to `apply` in its place if they are no floats.
    """
    dtype = dtype or values[-1].dtype
    if exact and not any(value.dtype in FLOATS for value in values):
        return apply(exact, values, dtype)
    nodes, axes = align(values)
    return settled(Computed(build.cast(tidied(function(*nodes)), cell_of(dtype)), axes, dtype))


def apply(op: str, values: Sequence[Operand], dtype: str | None = None, /, **options: Any) -> Operand:
    """A pointwise step of the encoder's. It is exact wherever it ends up: at conversion, in the encoder or in Vespa."""
    dtypes = [value.dtype for value in values]
    if dtype is None:
        dtype = steps.make(
            op, *(Step("feature", (), numpy_dtype(own).name.replace("object", "string")) for own in dtypes), **options
        ).dtype
    constants = [value for value in values if isinstance(value, Known)]
    if len(constants) == len(values) and not any(value.has_sizes for value in constants):
        arrays = [value.array for value in constants]
        require_small(common_shape(*(array.shape for array in arrays)), at_least=max(array.size for array in arrays))
        return known(scalars.evaluated(op, arrays, dtypes, options), dtype)
    if len(constants) == len(values) and {dtype, *dtypes[op == "select" :]} <= INTEGERS:

        def of_sizes(*cells: Any) -> Any:
            if op in _POLYNOMIAL:
                return _POLYNOMIAL[op](*cells)
            return linear(simplify(scalars.apply(op, list(map(node_of, cells)), dtypes, dtype, **options)))

        common_shape(*(value.array.shape for value in constants))
        return known(
            np.asarray(np.frompyfunc(of_sizes, len(values), 1)(*(v.array.astype(object) for v in constants)), object),
            dtype,
        )
    nodes, axes = align(values)
    if op != "select":
        signed = op not in scalars.TESTS and op not in ("cast", "bucketize")  # only text shows the sign of a zero
        nodes = [to_last_bit(node, own, signed) for node, own in zip(nodes, dtypes, strict=True)]
    node = scalars.apply(op, nodes, dtypes, dtype, **options)
    return settled(Computed(unless_empty(node, inside(parts_of(axes))) if op == "select" else node, axes, dtype))


_POLYNOMIAL: dict[str, Callable[..., Any]] = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}


def select(condition: Operand, then: Operand, otherwise: Operand) -> Operand:
    result = apply("select", [condition, then, otherwise], then.dtype)
    if isinstance(result, Computed) and isinstance(node := result.node, Apply) and then.dtype in FLOATS:
        respellings().with_sign_of_zero[node] = partial(_keeping_sign_of_zero, node)
    return result


def _keeping_sign_of_zero(node: Apply) -> Node:
    return Apply(node.op, node.operands, node.dtypes, node.dtype, {"signed": True}) if node.op == "select" else node


def compare(relation: str, left: Operand, right: Operand) -> Operand:
    return apply(OP_OF[relation], [left, right], "bool")


def both(left: Operand, right: Operand) -> Operand:
    return apply("logical_and", [left, right], "bool")


def add(left: Operand, right: Operand) -> Operand:
    return elementwise(lambda x, y: x + y, left, right, exact="add")


def subtract(left: Operand, right: Operand) -> Operand:
    return elementwise(lambda x, y: x - y, left, right, exact="subtract")


def multiply(left: Operand, right: Operand) -> Operand:
    return elementwise(lambda x, y: x * y, left, right, exact="multiply")


def maximum(left: Operand, right: Operand) -> Operand:
    return elementwise(lambda x, y: _extreme("max", x, y, left.dtype), left, right, exact="maximum")


def minimum(left: Operand, right: Operand) -> Operand:
    return elementwise(lambda x, y: _extreme("min", x, y, left.dtype), left, right, exact="minimum")


def _extreme(function: str, left: Node, right: Node, dtype: str) -> Node:
    """NaN in either operand gives NaN, as in TensorFlow. Vespa's own function keeps only a NaN in the first."""
    is_product = isinstance(right, Call) and right.function == "*" and left in right.operands
    is_scaled = is_product and any(operand.side == Side.CONSTANT for operand in right.operands)
    if dtype not in FLOATS or right.side == Side.CONSTANT or is_scaled:
        return Call(function, left, right)

    def choose(first: Node, second: Node) -> Node:
        keeps = first >= second if function == "max" else first <= second
        if left.side != Side.CONSTANT:
            keeps = Call("||", keeps, Call("isNan", first))
        return build.where(keeps, first, second)

    return build.cellwise(choose, left, right)
