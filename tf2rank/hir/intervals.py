"""Interval analysis: how large a node's cells can get."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tf2rank.hir import nodes as hir
from tf2rank.hir.dtypes import EXACT_LIMIT, FLOATS, limits_of
from tf2rank.hir.integer_ops import COMPARISONS, FUNCTION_OF, ORDERINGS
from tf2rank.hir.memo import Memo
from tf2rank.ir import nodes as ir
from tf2rank.ir.forests import Forest
from tf2rank.ir.intervals import TRUTH_FUNCTIONS, ends_of
from tf2rank.ir.nodes import Node
from tf2rank.ir.tensor import Array
from tf2rank.ir.walk import postorder

LONGEST_LIST = 1 << 27  # more items than fit in a row
_LARGEST_OFFSET = 1 << 24


class Interval(NamedTuple):
    """Both ends are included. NaN is left out of account."""

    low: float
    high: float

    # It is made of lengths and positions, which in any batch that fits in memory are far from overflowing.
    is_count: bool = False

    def is_within(self, low: float, high: float) -> bool:
        return low <= self.low and self.high <= high

    @property
    def fits_doubles(self) -> bool:
        return self.is_count or self.is_within(1 - EXACT_LIMIT, EXACT_LIMIT - 1)


ANY, TRUTH = Interval(-math.inf, math.inf), Interval(0, 1, True)
_found: Memo[Node, Interval] = Memo()

_KEEPING_COUNTS = {"+", "-", "*", "%", "max", "min", "neg", "fabs", "relu", "floor", "ceil"}
_NEGATIONS = {"equal": "not_equal", "less": "greater_equal", "less_equal": "greater", "logical_or": "logical_and"}
_NEGATIONS |= {negation: op for op, negation in _NEGATIONS.items()}


def interval(root: Node) -> Interval:
    found = _found()
    if root not in found:
        _fill(root, found, ())
    return found[root]


def _fill(root: Node, found: dict[Node, Interval], parameters: Sequence[Interval]) -> Interval:
    def is_done(node: Node) -> bool:
        if node not in found and isinstance(node, hir.Typed) and _ignores_operands(node):
            found[node] = of_dtype(node.dtype)
        return node in found

    for node in postorder([root], skip=is_done):
        operands = [found[operand] for operand in node.operands]
        if isinstance(node, hir.Typed):
            span = _of_typed(node, operands)
            found[node] = span if span.is_count or span.is_within(*limits_of(node.dtype)) else of_dtype(node.dtype)
        else:
            found[node] = parameters[node.position] if isinstance(node, ir.Parameter) else _of_algebra(node, operands)
    return found[root]


def narrow(node: Node, low: float, high: float) -> None:
    """Note what the caller knows better."""
    span = interval(node)
    _found()[node] = span._replace(low=max(span.low, low), high=min(span.high, high))


def of_dtype(dtype: str) -> Interval:
    return TRUTH if dtype == "bool" else Interval(*limits_of(dtype))


def _ignores_operands(node: hir.Typed) -> bool:
    """A float may be NaN, so its range says nothing of a test or cast. Noise never is."""
    if isinstance(node, hir.Apply) and node.op != "bucketize" and node.dtypes[0] in FLOATS:
        return node.dtype not in FLOATS and hir.OF_BATCH not in node.free
    return node.dtype == "string"


def before_wrapping(node: Node) -> Interval:
    """The range of an integer if its type were wide enough."""
    return _of_typed(node, list(map(interval, node.operands))) if isinstance(node, hir.Typed) else interval(node)


def hull(spans: Iterable[Interval]) -> Interval:
    lows, highs, counts = zip(*spans, strict=True)
    return Interval(min(lows), max(highs), all(counts))


def _between(ends: Iterable[float], is_count: bool = False) -> Interval:
    ends = list(ends)
    return ANY if any(end != end for end in ends) else Interval(min(ends), max(ends), is_count)


def _of_cells(*arrays: Array | float) -> Interval:
    ends = [end.item() for array in map(np.asarray, arrays) if array.size for end in (array.min(), array.max())]
    ends = [int(end) if float(end).is_integer() else end for end in ends]
    return _between(ends, all(isinstance(end, int) and abs(end) <= _LARGEST_OFFSET for end in ends))


def _times(span: Interval, most: float) -> Interval:
    """A sum of up to so many terms."""
    return _between([0, *(end * most for end in span[:2] if end)], span.is_count)


_ZERO = Interval(0, 0, True)


def _of_typed(node: hir.Typed, operands: list[Interval]) -> Interval:
    match node:
        case hir.Var():
            least = int(node in (hir.ROW_COUNT, hir.EXAMPLE_COUNT))
            return Interval(least, LONGEST_LIST if node.limit is None else node.limit - 1, True)
        case hir.Count():
            return Interval(0, LONGEST_LIST, True)
        case hir.Feature() if node.step.op == "lengths":
            return Interval(0, LONGEST_LIST, True)
        case hir.Literal():
            return _of_cells(node.array)
        case hir.Opaque():
            return Interval(node.low, node.high, node.dtype not in FLOATS)
        case hir.Apply():
            return _of_apply(node, operands)
        case hir.Transform() if node.example.options.get("buckets"):
            return Interval(0, node.example.options["buckets"] - 1)
        case hir.CrossedBits():
            return Interval(0, node.buckets - 1)
        case hir.Lookup():
            cells = node.table.cells
            return TRUTH if cells is None else _of_cells(0, cells)._replace(is_count=False)
        case hir.Fold(monoid):
            if monoid.name == "sum":
                span = _times(operands[1], operands[0].high)  # over the rows, it is of no use but as a position
                return span._replace(is_count=span.is_count or (node.var is hir.ROW and node.dtype not in FLOATS))
            if monoid.name in ("max", "min") and operands[0].low < 1:
                empty = limits_of(node.dtype)[monoid.name == "min"]
                match body := node.operands[1]:
                    case hir.Apply("select", (_, kept, ir.Number(dropped))) if dropped == float(empty):
                        body = kept
                return _between([empty, *operands[1][:2]], interval(body).is_count)
            return ANY if monoid.name == "prod" else operands[1]
        case hir.Unwrapped():
            return operands[0]
        case hir.Item() | hir.Pick() | hir.Provided() | hir.Sorted():
            return operands[0]
        case hir.Single() | hir.Stack():
            return operands[1]
        case hir.History():
            return hull(operands[2:])
        case hir.Ambiguous():
            return hull(operands)
    return of_dtype(node.dtype)


def _of_apply(node: hir.Apply, operands: list[Interval]) -> Interval:
    first, last, options = operands[0], operands[-1], node.options
    is_count = first.is_count and last.is_count
    match node.op:
        case "select":
            test, *branches = node.operands
            return hull(map(_where, [test] * 2, (True, False), branches, operands[1:]))
        case "cast" if node.dtype == "bool":
            return Interval(int(first.low > 0 or first.high < 0), int(first[:2] != (0, 0)), True)
        case "cast" if node.dtypes[0] not in FLOATS:
            return first._replace(is_count=first.is_count and node.dtype in ("int32", "int64"))
        case "logical_not":
            return Interval(1 - first.high, 1 - first.low, True)
        case "equal" | "not_equal" if "string" not in node.dtypes:
            is_apart, is_same = first.high < last.low or last.high < first.low, len({*first[:2], *last[:2]}) == 1
            always, never = (is_same, is_apart) if node.op == "equal" else (is_apart, is_same)
            return Interval(int(always), int(not never), True)
        case "less" | "less_equal" | "greater" | "greater_equal":
            return _between((int(ORDERINGS[node.op](a, b)) for a in first[:2] for b in last[:2]), True)
        case "floor_div" | "truncate_div" if last.low > 0:
            ends = [a // b for a in first[:2] for b in last[:2]]
            return _between([*ends, *(end + 1 for end in ends if end < 0 and node.op == "truncate_div")], is_count)
        case "floor_div" | "truncate_div" if first.low >= 0 and last.low >= 0:
            return Interval(0, first.high, is_count)
        case "floor_mod" if last.low >= 0:
            return Interval(0, max(last.high - 1, 0), is_count)
        case "bitwise_and" if max(first.low, last.low) >= 0:
            return Interval(0, min(span.high for span in operands if span.low >= 0))
        case "lookup" | "element" if node.dtype not in FLOATS:
            return _of_cells(options["values"], options.get("default", ()))._replace(is_count=False)
        case "bucketize":
            return Interval(0, len(options["boundaries"]))
        case "maximum" if options.get("is_length"):
            return Interval(0, min(first.high, LONGEST_LIST), True)
        case "length":
            return Interval(0, LONGEST_LIST)
        case _ if options.get("buckets"):
            return Interval(0, options["buckets"] - 1)
        case "logical_and" | "logical_or":
            return _of_call("min" if node.op == "logical_and" else "max", operands)._replace(is_count=True)
        case op if op in FUNCTION_OF and op not in COMPARISONS:
            span = _of_call(FUNCTION_OF[op], operands)
            is_clipped = op in ("minimum", "maximum") and span.is_within(-_LARGEST_OFFSET, _LARGEST_OFFSET)
            return span._replace(is_count=span.is_count or is_clipped)
    return of_dtype(node.dtype)


def _where(condition: Node, truth: bool, value: Node, span: Interval) -> Interval:
    """The value's range where the condition, which may compare it with constants, has this truth."""
    low, high, is_count = span
    is_both = isinstance(condition, hir.Apply) and condition.op == ("logical_and" if truth else "logical_or")
    for test in condition.operands if is_both else [condition]:
        match test:
            case hir.Apply(op, (tested, ir.Number(limit))) if tested is value and test.dtypes[0] not in FLOATS:
                match op if truth else _NEGATIONS.get(op):
                    case "not_equal":
                        low, high = low + (low == limit), high - (high == limit)
                    case "greater" | "greater_equal" as ordering:
                        low = max(low, int(limit) + (ordering == "greater"))
                    case "less" | "less_equal" as ordering:
                        high = min(high, int(limit) - (ordering == "less"))
    return Interval(low, high, is_count) if low <= high else span


def _of_algebra(node: Node, operands: list[Interval]) -> Interval:
    match node:
        case ir.Number(value):
            return _of_cells(value)
        case ir.Constant(tensor):
            return _of_cells(tensor.cells)
        case ir.Index(_, size):
            return Interval(0, size - 1, True)
        case ir.Member():
            return TRUTH
        case ir.Call(function):
            return _of_call(function, operands)
        case ir.Map(_, body):
            return _fill(body, {}, operands)
        case ir.Reduce((operand,), "sum", dimensions):
            return _times(operands[0], math.prod(operand.type.indexed[name] for name in dimensions))
        case ir.Reduce(_, "max" | "min" | "avg") | ir.Slice():
            return operands[0]
        case ir.If():
            return hull(operands[1:])
        case Forest():
            return _of_cells(*node.trees.bounds)
        case ir.Rename() | ir.Concat() | ir.Create() | ir.Generate() | ir.Cast():
            return hull(operands)
    return ANY


def _of_call(function: str, operands: list[Interval]) -> Interval:
    if function in TRUTH_FUNCTIONS:
        return TRUTH
    first, last = operands[0], operands[-1]
    ends = ends_of(function, first[:2], last[:2])
    return _between(ends, first.is_count and last.is_count and function in _KEEPING_COUNTS) if ends else ANY
