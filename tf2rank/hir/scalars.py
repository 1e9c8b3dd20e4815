"""Building `Apply` nodes. What follows from constants and intervals is worked out at once."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tf2rank.encoding import steps
from tf2rank.encoding.interface import Step
from tf2rank.errors import InputError
from tf2rank.hir.dtypes import EXACT_LIMIT, FLOATS, INTEGERS, cell_of, exceeds_doubles, numpy_dtype
from tf2rank.hir.integer_ops import ORDERINGS
from tf2rank.hir.intervals import interval
from tf2rank.hir.nodes import OF_BATCH, Apply, Literal, Typed, joint_dims
from tf2rank.ir import build
from tf2rank.ir.nodes import Call, Constant, Create, Node, Number, Reduce
from tf2rank.ir.tensor import Array

TRUE, FALSE, ZERO, ONE = Number(1), Number(0), Number(0), Number(1)
TESTS = frozenset({"equal", "not_equal", *ORDERINGS})
DIVISIONS = frozenset({"floor_div", "floor_mod", "truncate_div", "truncate_mod"})
# Options that no step has: a select keeps the sign of a zero; an int32 wraps around; a list has so many items.
ONLY_FOR_VESPA = ("signed", "wraps", "is_length")
_DEEPEST_COUNT = 8


def array_of(values: object, dtype: str) -> Array:
    return np.asarray(values, numpy_dtype(dtype))


def constant_step(values: object, dtype: str) -> Step:
    return steps.make("constant", values=array_of(values, dtype).ravel())


def constant(cells: Array, names: Sequence[str], dtype: str) -> Node:
    if dtype == "string" or exceeds_doubles(cells):
        return Literal(cells, names, dtype)
    return build.constant(cells, names, cell_of(dtype))


def cells_of(node: Node, dtype: str) -> Array | None:
    """A constant's cells, with an axis for each of its dimensions."""
    if isinstance(node, Literal):
        return node.array
    if not isinstance(node, Number | Constant):
        return None
    if dtype == "string":  # a tensor without cells is the number 0
        return np.full(node.type.shape, b"", object)
    with np.errstate(all="ignore"):
        return np.asarray(node.value if isinstance(node, Number) else node.tensor.cells).astype(numpy_dtype(dtype))


def evaluated(op: str, arrays: Sequence[Array], dtypes: Sequence[str], options: Mapping[str, Any]) -> Array:
    """The encoder's step on constants that broadcast."""
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    if op in DIVISIONS and dtypes[1] in INTEGERS:  # a check reports that, unless it lies in a branch not taken
        arrays = [arrays[0], np.where(arrays[1] == 0, 1, arrays[1])]
    operands = [constant_step(np.broadcast_to(a, shape), dtype) for a, dtype in zip(arrays, dtypes, strict=True)]
    options = {name: option for name, option in options.items() if name not in ONLY_FOR_VESPA}
    if op == "cast":
        options = {"dtype": numpy_dtype(options["dtype"]).name}
    return steps.run(steps.make(op, *operands, **options), {}).values.reshape(shape)


def apply(op: str, operands: Sequence[Node], dtypes: Sequence[str], dtype: str, /, **options: Any) -> Node:
    match op, operands:
        case "select", [Number(truth), then, otherwise]:
            return then if truth else otherwise
        case "select", [_, then, otherwise] if _is_same(then, otherwise):
            return then
        case "select", [condition, Number(1), Number(0)] if dtype == "bool":
            return condition
        case "logical_and" | "logical_or", [Number() as given, other] | [other, Number() as given]:
            return other if bool(given.value) == (op == "logical_and") else given
        case "logical_not", [Apply("logical_not", (operand,))]:
            return operand
        case ("add", [Number(0), other]) | ("add" | "subtract", [other, Number(0)]):
            return other
        case ("multiply", [Number(1), other]) | ("multiply" | "floor_div" | "truncate_div", [other, Number(1)]):
            return other
    if (folded := _folded(op, operands, dtypes, dtype, options)) is not None:
        return folded
    if dtypes[0] in FLOATS and (op in TESTS or (op == "cast" and dtype not in FLOATS)):
        counts = [count for operand in operands if (count := as_count(operand)) is not None]
        if len(counts) == len(operands):
            return apply(op, counts, ["int64"] * len(counts), dtype, **options)
    node = Apply(op, operands, dtypes, dtype, options)
    if dtype in FLOATS or dtype == "string":
        return node
    low, high, _ = interval(node)
    if low == high and abs(low) < EXACT_LIMIT:
        return Number(low)
    if op in ("minimum", "maximum") and not options:
        first, second = map(interval, operands)
        if first.high <= second.low or second.high <= first.low:
            return operands[(first.high <= second.low) == (op == "maximum")]
    return node


def _is_same(left: Node, right: Node) -> bool:
    return left is right or (isinstance(left, Number | Literal) and left.attributes() == right.attributes())


def _folded(
    op: str, operands: Sequence[Node], dtypes: Sequence[str], dtype: str, options: Mapping[str, Any]
) -> Node | None:
    if not all(isinstance(operand, Number | Constant | Literal) for operand in operands):
        return None
    names = sorted(joint_dims(operands))
    arrays = [
        np.reshape(cells_of(operand, own), [operand.type.indexed.get(name, 1) for name in names])  # type: ignore[arg-type]
        for operand, own in zip(operands, dtypes, strict=True)
    ]
    try:
        return constant(evaluated(op, arrays, dtypes, options), names, dtype)
    except InputError:  # such as a padding that is no number
        return None


def as_count(node: Node, depth: int = _DEEPEST_COUNT) -> Node | None:
    """The integer that a float equals, if it is made of lengths and positions."""
    match node:
        case Number(value):
            return node if value.is_integer() and interval(node).is_count else None
        case Apply("cast", (operand,)) if node.dtypes[0] not in FLOATS:
            return operand if interval(operand).is_count else None
        case Call("floor" | "ceil" as way, (Call("*" | "/" as how, (operand, Number(number))),)) if depth:
            # Only a power of two has an exact reciprocal.
            divisor = number if how == "/" else 1 / number if math.frexp(number)[0] == 0.5 else 0.0
            if divisor > 1 and divisor.is_integer() and (count := as_count(operand, depth - 1)) is not None:
                return integer("floor_div", integer("add", count, int(divisor - 1) * (way == "ceil")), int(divisor))
            return as_count(node.operands[0], depth - 1)
        case Reduce((Create((operand,)),)) | Call("floor" | "ceil", (operand,)) | Call("/", (operand, Number(1))):
            return as_count(operand, depth - 1) if depth else None
        case Call("+" | "-" | "*" | "max" | "min" as function, operands) if depth and not node.type.dimensions:
            counts = [count for operand in operands if (count := as_count(operand, depth - 1)) is not None]
            op = {"+": "add", "-": "subtract", "*": "multiply", "max": "maximum", "min": "minimum"}[function]
            return integer(op, *counts) if len(counts) == 2 else None
    return None


def integer(op: str, *operands: Node | int) -> Node:
    """Arithmetic on positions and lengths, or a test of them."""
    nodes = [Number(operand) if isinstance(operand, int) else operand for operand in operands]
    return apply(op, nodes, ["int64"] * len(nodes), "bool" if op in TESTS else "int64")


def select(condition: Node, then: Node, otherwise: Node, dtype: str = "int64") -> Node:
    return apply("select", [condition, then, otherwise], ["bool", dtype, dtype], dtype)


def cast(node: Node, source: str, target: str) -> Node:
    return node if source == target else apply("cast", [node], [source], target, dtype=target)


def negated(condition: Node) -> Node:
    return apply("logical_not", [condition], ["bool"], "bool")


def all_of(*conditions: Node) -> Node:
    result: Node = TRUE
    for condition in conditions:
        result = apply("logical_and", [result, condition], ["bool"] * 2, "bool")
    return result


def any_of(*conditions: Node) -> Node:
    result: Node = FALSE
    for condition in conditions:
        result = apply("logical_or", [result, condition], ["bool"] * 2, "bool")
    return result


def is_below(position: Node, count: Node) -> Node:
    """0 <= position < count."""
    return all_of(integer("greater_equal", position, 0), integer("less", position, count))


def conjuncts(condition: Node) -> list[Node]:
    found, waiting = [], [condition]
    while waiting:
        match node := waiting.pop():
            case Apply("logical_and", operands):
                waiting += reversed(operands)
            case Apply("select", (first, second, Number(0))) if node.dtype == "bool":
                waiting += [second, first]
            case _ if not is_true(node):
                found.append(node)
    return list(dict.fromkeys(found))


def is_true(condition: Node) -> bool:
    return isinstance(condition, Number) and bool(condition.value)


def is_noisy_point(node: Node) -> bool:
    """Whether a float that no row determines is the same anyway, as in dropout that keeps everything."""
    return OF_BATCH in node.free and not isinstance(node, Typed) and len(set(interval(node)[:2])) == 1
