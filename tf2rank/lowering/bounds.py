"""The range of an integer step, which often settles a comparison or a range check at conversion."""

import itertools
from weakref import WeakKeyDictionary

import numpy as np

from tf2rank.encoding.interface import Step
from tf2rank.encoding.steps import steps_below
from tf2rank.hir.values import INTEGERS
from tf2rank.ir.tensor import Array

Range = tuple[int, int]  # both ends included

_found: WeakKeyDictionary[Step, Range | None] = WeakKeyDictionary()


def bounds(step: Step) -> Range | None:
    """None for text and floats."""
    if step not in _found:
        is_next = all(operand in _found for operand in step.operands)
        for below in [step] if is_next else steps_below([step]):
            if below not in _found:
                _found[below] = _within_dtype(below)
    return _found[step]


def _within_dtype(step: Step) -> Range | None:
    if step.dtype != "bool" and step.dtype not in INTEGERS:
        return None
    widest = (0, 1) if step.dtype == "bool" else (int(np.iinfo(step.dtype).min), int(np.iinfo(step.dtype).max))
    found = _from_operands(step, [_found[operand] for operand in step.operands])
    return found if found and widest[0] <= found[0] and found[1] <= widest[1] else widest


def _span(*arrays: Array | int) -> Range:
    ends = [int(end) for array in arrays if np.size(array) for end in (np.min(array), np.max(array))]
    return min(ends), max(ends)


def _truth(always: bool, never: bool) -> Range:
    return int(always), int(not never)


def _from_operands(step: Step, operands: list[Range | None]) -> Range | None:
    options = step.options
    match step.op, operands:
        case "constant" | "element", _:
            return _span(options["values"])
        case "lookup", _:
            return _span(options["values"], options["default"])
        case "bucketize", _:
            return 0, len(options["boundaries"])
        case "hash_fast" | "hash_strong" | "hash_legacy" | "cross" | "cross_salted", _ if options["buckets"]:
            return 0, options["buckets"] - 1
        case "take" | "cast" | "to_list" | "keep" | "head" | "tail" | "unique", [first, *_]:
            return first
        case "to_fixed", [(low, high)]:
            return _span(low, high, options["padding"])
        case "concat" | "append", _:
            return _span(*(end for operand in operands if operand for end in operand))
        case "select", [_, (int(), int()) as then, (int(), int()) as otherwise]:
            test, if_true, if_false = step.operands
            return _span(*_where(test, True, if_true, then), *_where(test, False, if_false, otherwise))
        case "logical_not", [(low, high)]:
            return 1 - high, 1 - low
        case _, [(int(), int()) as left, (int(), int()) as right]:
            return _of_two(step.op, left, right)
    return None


_NEGATIONS = {"equal": "not_equal", "less": "greater_equal", "less_equal": "greater", "logical_or": "logical_and"}
_NEGATIONS |= {negation: op for op, negation in _NEGATIONS.items()}


def _where(condition: Step, truth: bool, value: Step, span: Range) -> Range:
    """The value's range where the condition, which may compare it with constants, has this truth."""
    low, high = span
    is_both = condition.op == ("logical_and" if truth else "logical_or")
    for test in condition.operands if is_both else [condition]:
        limit = _found[test.operands[1]] if len(test.operands) == 2 and test.operands[0] is value else None
        if limit is None or limit[0] != limit[1]:
            continue
        match test.op if truth else _NEGATIONS.get(test.op):
            case "not_equal":
                low, high = low + (low == limit[0]), high - (high == limit[0])
            case "greater" | "greater_equal" as op:
                low = max(low, limit[0] + (op == "greater"))
            case "less" | "less_equal" as op:
                high = min(high, limit[0] - (op == "less"))
    return (low, high) if low <= high else span


def _of_two(op: str, left: Range, right: Range) -> Range | None:
    corners = list(itertools.product(left, right))
    apart, same = left[1] < right[0] or right[1] < left[0], len({*left, *right}) == 1
    ends: list[int]
    match op:
        case "add":
            ends = [a + b for a, b in corners]
        case "subtract":
            ends = [a - b for a, b in corners]
        case "multiply" | "logical_and":
            ends = [a * b for a, b in corners]
        case "maximum" | "logical_or":
            ends = [max(pair) for pair in corners]
        case "minimum":
            ends = [min(pair) for pair in corners]
        case "floor_div" if right[0] > 0:
            ends = [a // b for a, b in corners]
        case "floor_mod" if right[0] > 0:
            ends = [0, right[1] - 1]
        case "less" | "less_equal" | "greater" | "greater_equal":
            ends = [int(getattr(np, op)((a > b) - (a < b), 0)) for a, b in corners]
        case "equal":
            return _truth(same, apart)
        case "not_equal":
            return _truth(apart, same)
        case _:
            return None
    return min(ends), max(ends)
