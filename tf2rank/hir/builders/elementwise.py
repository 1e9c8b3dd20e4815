"""Cell-by-cell operations, with broadcasting."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tf2rank.hir import sizes
from tf2rank.hir.builders.broadcasting import align, common_shape
from tf2rank.hir.builders.last_bit import respellings, to_last_bit
from tf2rank.hir.builders.layout import require_small, settled
from tf2rank.hir.values import FLOATS, Choice, Computed, Known, Operand, cell_of, known
from tf2rank.ir import build
from tf2rank.ir.nodes import Call, If, Map, Node, Number, Side
from tf2rank.ir.tensor import Array
from tf2rank.lowering.pointwise import in_encoder_too


def _truncate_div(left: Array, right: Array) -> Array:
    return np.asarray((left - np.fmod(left, right)) // right)


# Operations on integers, booleans and strings, which doubles cannot always do exactly. The encoder's steps have the
# same names, so these can be done at conversion, in the encoder or in Vespa, whichever suits.
EXACT_OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "floor_div": np.floor_divide,
    "floor_mod": np.mod,
    "truncate_div": _truncate_div,
    "truncate_mod": np.fmod,
    "minimum": np.minimum,
    "maximum": np.maximum,
    "negative": np.negative,
    "abs": np.abs,
    "equal": np.equal,
    "not_equal": np.not_equal,
    "less": np.less,
    "less_equal": np.less_equal,
    "greater": np.greater,
    "greater_equal": np.greater_equal,
    "logical_and": np.logical_and,
    "logical_or": np.logical_or,
    "logical_not": np.logical_not,
    "bitwise_and": np.bitwise_and,
    "bitwise_or": np.bitwise_or,
    "bitwise_xor": np.bitwise_xor,
    "left_shift": lambda x, distance: np.left_shift(x, np.clip(distance, 0, 8 * x.itemsize - 1)),
    "right_shift": lambda x, distance: np.right_shift(x, np.clip(distance, 0, 8 * x.itemsize - 1)),
    "select": np.where,
}


def elementwise(
    function: Callable[..., Node], *values: Operand, dtype: str | None = None, exact: str | None = None
) -> Operand:
    """Apply a function of nodes to operands that broadcast. The result has the last operand's dtype by default.

    `exact` names the same operation in EXACT_OPERATIONS.
    """
    dtype = dtype or values[-1].dtype
    is_exact = exact is not None and not any(value.dtype in FLOATS for value in values)
    constants = [value for value in values if isinstance(value, Known)]
    if exact and is_exact and len(constants) == len(values):
        return _now(exact, constants, dtype)
    nodes, axes = align(values)

    def in_vespa() -> Node:
        return build.cast(_tidied(function(*nodes)), cell_of(dtype))

    # A list's mask may have to be known to the encoder, to drop items.
    if exact and (is_exact or (dtype == "bool" and any(node.type.mapped for node in nodes))):
        node = in_encoder_too(exact, nodes, [value.dtype for value in values], in_vespa)
    else:
        node = in_vespa()
    return settled(Computed(node, axes, dtype))


def _now(operation: str, values: Sequence[Known], dtype: str) -> Known:
    arrays = [value.array for value in values]
    require_small(common_shape(*(array.shape for array in arrays)), at_least=max(a.size for a in arrays))
    if operation != "select" and any(value.has_sizes for value in values):
        if len(arrays) != 2:
            raise sizes.Undecidable
        decide = np.frompyfunc(lambda left, right: sizes.decide(operation, left, right), 2, 1)
        pairs = np.broadcast_arrays(*(array.astype(object) for array in arrays))
        has_size = np.frompyfunc(lambda a, b: isinstance(a, sizes.Size) or isinstance(b, sizes.Size), 2, 1)(*pairs)
        result = np.empty(pairs[0].shape, object)
        for chosen, apply in ((has_size, decide), (np.logical_not(has_size), EXACT_OPERATIONS[operation])):
            mask = np.asarray(chosen, bool)
            left, right = (pair[mask] if apply is decide else pair[mask].astype(np.int64) for pair in pairs)
            result[mask] = apply(left, right).tolist()
        return known(result, dtype)
    with np.errstate(all="ignore"):
        return known(EXACT_OPERATIONS[operation](*arrays), dtype)


def _tidied(node: Node) -> Node:
    """Drop a factor of 1 or a term of 0 at once, as later ops look at what their operands are."""
    if isinstance(node, Call) and node.function in ("*", "+"):
        neutral = 1 if node.function == "*" else 0
        for number, other in (node.operands, node.operands[::-1]):
            if isinstance(number, Number) and number.value == neutral:
                return other
    return node


def select(condition: Operand, then: Operand, otherwise: Operand) -> Operand:
    cell = cell_of(then.dtype)

    def choose(chosen: Node, first: Node, second: Node) -> Node:
        if isinstance(chosen, Number):
            return first if chosen.value else second
        return build.select(build.cast(chosen, cell), first, second)

    result = elementwise(choose, condition, then, otherwise, exact="select")
    if isinstance(result, Known):
        return result
    operands = [value.node for value in (then, otherwise) if isinstance(value, Computed)]
    if then.dtype in FLOATS and isinstance(result.node, Call) and result.node not in operands:
        respellings().with_sign_of_zero[result.node] = partial(_with_signed_blanks, result.node)
    return replace(result, choice=Choice((result.node, result.axes), condition, then, otherwise))


def _with_signed_blanks(node: Node) -> Node:
    """A select of two tensors adds a blank to what is chosen. Only -0 leaves the sign of a zero as it is."""
    match node:
        case Call("+", (Map(first, If((test, chosen, Number(0)))), Map(second, If((_, Number(0), other))))):
            return Map(first, If(test, chosen, Number(-0.0))) + Map(second, If(test, Number(-0.0), other))
    return node


def compare(operator: str, left: Operand, right: Operand) -> Operand:
    def function(first: Node, second: Node) -> Node:
        return Call(operator, to_last_bit(first, left.dtype), to_last_bit(second, left.dtype))

    return elementwise(function, left, right, dtype="bool", exact=_COMPARISONS[operator])


_COMPARISONS = {
    "==": "equal",
    "!=": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
}


def both(left: Operand, right: Operand) -> Operand:
    return elementwise(lambda first, second: first * second, left, right, exact="logical_and")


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


def floor_mod(left: Node, right: Node) -> Node:
    """Vespa's % has the sign of the left operand, TensorFlow's that of the right."""

    def with_sign(remainder: Node, divisor: Node) -> Node:
        if isinstance(divisor, Number):
            return build.where(remainder < 0 if divisor.value > 0 else remainder > 0, remainder + divisor, remainder)
        differs = Call("&&", build.call("!=", remainder, 0), Call("!=", remainder < 0, divisor < 0))
        return build.where(differs, remainder + divisor, remainder)

    return build.cellwise(with_sign, left % right, right)
