"""Arithmetic, comparisons and conversions. They work on their operands as those were before any broadcast."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import TypeAlias

import numpy as np

from tf2rank.hir.builders import elementwise, functions
from tf2rank.hir.builders.casting import cast
from tf2rank.hir.builders.functions import apply, comes_before, logical_and, logical_not, logical_or
from tf2rank.hir.dtypes import FLOATS, INTEGERS
from tf2rank.hir.refusal import CrossRow, Refusal
from tf2rank.hir.values import Computed, Known, Operand, known
from tf2rank.importer.stablehlo.lengths import in_own_list
from tf2rank.importer.stablehlo.patterns import ORDERS
from tf2rank.importer.stablehlo.registry import CELLWISE, LOWERINGS, Op
from tf2rank.importer.stablehlo.tensors import Counting, Pieces, Plain, Shape, Tensor

Function: TypeAlias = Callable[..., Operand]  # of the op, and of the cells of each operand


def common_shape(tensors: Sequence[Tensor]) -> Shape:
    shape = []
    for lengths in zip_longest(*(tensor.shape[::-1] for tensor in tensors), fillvalue=1):
        if len(distinct := set(lengths) - {1}) > 1:
            shapes = " and ".join(dict.fromkeys(str(list(tensor.shape)) for tensor in tensors))
            if all(isinstance(length, int) for length in distinct):
                raise Refusal(f"the shapes {shapes} differ. Check the shapes given with --shape.")
            raise CrossRow(f"lines rows up with another axis, in shapes {shapes}")
        shape.append(next((length for length in lengths if length != 1), 1))
    return tuple(shape[::-1])


def cellwise(*names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        LOWERINGS.update(dict.fromkeys(names, lambda op: _lowered(op, function)))
        CELLWISE.update(names)
        return function

    return register


def _lowered(op: Op, function: Function) -> Tensor:
    shape = common_shape(op.tensors)
    for indices in op.tensors:
        # Indices that have each row's own number beside others are tested or adjusted a column at a time.
        has_counts = isinstance(indices, Pieces) and any(isinstance(piece, Counting) for piece in indices.pieces)
        if isinstance(indices, Pieces) and has_counts and all(tensor.shape == shape for tensor in op.tensors):
            columns = (
                [tensor.sliced(indices.axis, start, stop) for tensor in op.tensors]
                for start, stop in zip(indices.edges, indices.edges[1:], strict=False)
            )
            pieces = [_lowered(replace(op, tensors=column), function) for column in columns]
            return Pieces.of(pieces, indices.axis, op.term.path)
    return _on_counting(op, shape) or Plain(function(op, *(tensor.cells for tensor in op.tensors)), shape)


def _on_counting(op: Op, shape: Shape) -> Tensor | None:
    """What follows from the range of 0, 1, 2... alone."""
    name = op.term.name
    counting = op.tensors[name == "clamp" or (name in ("minimum", "maximum") and isinstance(op.tensors[1], Counting))]
    if not isinstance(counting, Counting) or counting.dtype not in INTEGERS or shape != counting.shape:
        return None
    others = [tensor for tensor in op.tensors if tensor is not counting]
    if name == "from_the_end" or (name == "convert" and op.dtype in ("int32", "int64", "uint32", "uint64")):
        return Counting(shape, op.dtype, counting.axis)
    if name == "compare" and others and (relation := op.term["comparison_direction"]) not in ("==", "!="):
        truth = _always(counting, relation, others[0])
        return None if truth is None else Plain(known(truth, "bool"), shape)
    relations = {"maximum": [">="], "minimum": ["<="], "clamp": [">=", "<="]}.get(name, [])
    is_inside = len(relations) == len(others) > 0 and all(map(partial(_always, counting), relations, others))
    return counting if is_inside else None


def _always(counting: Counting, relation: str, other: Tensor) -> bool | None:
    """What the comparison gives for every count, if that is the same."""
    if not isinstance(other, Plain) or not isinstance(limit := other.cells, Known) or limit.array.size != 1:
        return None
    ends = [known(end, limit.dtype) for end in (0, counting.shape[counting.axis] - 1)]
    first, last = (functions.truth_of(elementwise.compare(relation, end, limit)) for end in ends)
    return first if first == last else None


_OF_FLOATS = {
    **{name: name for name in ("atan2", "cbrt", "ceil", "floor", "log", "rsqrt", "sqrt", "tan", "tanh")},
    "cosine": "cos",
    "exponential": "exp",
    "exponential_minus_one": "expm1",
    "log_plus_one": "log1p",
    "logistic": "sigmoid",
    "round_nearest_afz": "round_half_away",
    "round_nearest_even": "round_half_to_even",
    "sine": "sin",
}

# Not of StableHLO itself: composites, custom calls and idioms come to these.
NAMED_FUNCTIONS = ("acos", "acosh", "asin", "asinh", "atanh", "cosh", "erf", "sinh", "tan")


@cellwise(*_OF_FLOATS, *NAMED_FUNCTIONS, "elu", "erfc", "log_add_exp", "relu", "softplus")
def of_floats(op: Op, *values: Operand) -> Operand:
    return apply(_OF_FLOATS.get(op.term.name, op.term.name), *values)


_OF_TRUTHS = {"add": logical_or, "multiply": logical_and, "maximum": logical_or, "minimum": logical_and}


def combined(op: Op, name: str, left: Operand, right: Operand) -> Operand:
    """The name is that of an op: add, subtract, multiply, maximum or minimum."""
    if left.dtype == "bool":
        return _OF_TRUTHS[name](left, right)
    if left.dtype in INTEGERS and name not in ("maximum", "minimum"):
        return op.integers.arithmetic(name, left, right)
    function: Callable[[Operand, Operand], Operand] = getattr(elementwise, name)
    return function(right, left) if isinstance(left, Known) and name != "subtract" else function(left, right)


@cellwise("add", "subtract", "multiply", "maximum", "minimum")
def arithmetic(op: Op, left: Operand, right: Operand) -> Operand:
    return combined(op, op.term.name, left, right)


@cellwise("clamp")
def clamp(op: Op, lowest: Operand, value: Operand, highest: Operand) -> Operand:
    return combined(op, "minimum", combined(op, "maximum", value, lowest), highest)


@cellwise("divide")
def divide(op: Op, left: Operand, right: Operand) -> Operand:
    if op.dtype not in FLOATS:
        return divided(op, "truncate_div", left, right)
    if op.term.operands[1].is_constant and isinstance(right, Known) and not op.term.operands[0].is_constant:
        with np.errstate(all="ignore"):  # XLA does the same, which shows in the last bit
            return elementwise.multiply(left, known(1 / right.array, op.dtype))
    return apply("divide", left, right)


@cellwise("remainder")
def remainder(op: Op, left: Operand, right: Operand) -> Operand:
    return apply("fmod", left, right) if op.dtype in FLOATS else divided(op, "truncate_mod", left, right)


@cellwise("floor_div", "floor_mod")
def floored(op: Op, left: Operand, right: Operand) -> Operand:
    return divided(op, op.term.name, left, right)


def divided(op: Op, name: str, left: Operand, right: Operand) -> Operand:
    """A division by zero gives all bits set, and leaves the whole dividend."""
    zero, one = known(0, op.dtype), known(1, op.dtype)
    by_zero = op.integers.compare("==", right, zero)
    if functions.truth_of(by_zero) is False:
        return op.integers.divided(name, left, right)
    result = op.integers.divided(name, left, elementwise.select(by_zero, one, right))
    instead: Operand = left if name.endswith("mod") else known(np.invert(zero.array), op.dtype)
    if name == "floor_div":  # its correction applies to that too
        instead = op.integers.arithmetic("subtract", instead, cast(elementwise.compare("!=", left, zero), op.dtype))
    return elementwise.select(by_zero, instead, result)


@cellwise("power")
def power(op: Op, base: Operand, exponent: Operand) -> Operand:
    if op.dtype in FLOATS:
        return apply("pow", base, exponent)
    zero, one, integers = known(0, op.dtype), known(1, op.dtype), op.integers
    result = integers.power(base, integers.absolute(exponent))
    vanishes = logical_and(integers.compare("<", exponent, zero), integers.compare("!=", integers.absolute(base), one))
    return result if functions.truth_of(vanishes) is False else elementwise.select(vanishes, zero, result)


@cellwise("abs", "negate", "sign")
def of_one_number(op: Op, value: Operand) -> Operand:
    name, integers = op.term.name, op.integers
    if op.dtype in FLOATS:
        return apply({"abs": "fabs", "negate": "negative", "sign": "sign"}[name], value)
    return {"abs": integers.absolute, "negate": integers.negative, "sign": integers.sign}[name](value)


@cellwise("is_finite")
def is_finite(op: Op, value: Operand) -> Operand:
    return functions.is_finite(value)


@cellwise("reduce_precision")
def reduce_precision(op: Op, value: Operand) -> Operand:
    return functions.with_fewer_bits(value, op.term["exponent_bits"], op.term["mantissa_bits"])


@cellwise("compare")
def compare(op: Op, left: Operand, right: Operand) -> Operand:
    relation, kind = op.term["comparison_direction"], op.term["compare_type"]
    if left.dtype not in FLOATS:
        return op.integers.compare(relation, left, right)
    if kind not in ORDERS:
        return (
            functions.is_nan(left) if left is right and relation == "!=" else elementwise.compare(relation, left, right)
        )
    pairs = {"<": [(left, right)], ">=": [(left, right)], ">": [(right, left)], "<=": [(right, left)]}
    ordered = [
        comes_before(*pair, kind == "TOTALORDER") for pair in pairs.get(relation, [(left, right), (right, left)])
    ]
    holds = logical_or(*ordered) if len(ordered) > 1 else ordered[0]
    return logical_not(holds) if relation in ("==", "<=", ">=") else holds


@cellwise("select")
def select(op: Op, condition: Operand, then: Operand, otherwise: Operand) -> Operand:
    if (truth := functions.truth_of(condition)) is not None:
        return then if truth else otherwise
    return then if then is otherwise else elementwise.select(condition, then, otherwise)


def converted(op: Op, value: Operand, dtype: str) -> Operand:
    return op.integers.cast(value, dtype) if dtype in INTEGERS and dtype != value.dtype else cast(value, dtype)


@cellwise("convert")
def convert(op: Op, value: Operand) -> Operand:
    return converted(op, value, op.dtype)


@cellwise("zeros_like")
def zeros_like(op: Op, value: Operand) -> Operand:
    return known(0, op.dtype)


@cellwise("from_the_end")
def from_the_end(op: Op, ids: Operand, count: Operand) -> Operand:
    if isinstance(ids, Computed) and isinstance(count, Known) and not count.has_sizes and count.array.item() >= 0:
        return op.integers.from_the_end(ids, count.array.item())
    is_fed = not op.term.operands[0].is_constant and op.term.operands[1].is_constant
    if is_fed and (position := in_own_list(ids, count, op.check)) is not None:
        return position
    is_negative = op.integers.compare("<", ids, known(0, op.dtype))
    if functions.truth_of(is_negative) is False:
        return ids
    return elementwise.select(is_negative, op.integers.arithmetic("add", ids, count), ids)
