"""Arithmetic on the batch's longest or shortest sequence, as far as loops and branches can make use of it."""

import math
from dataclasses import dataclass, field, replace

from tf2rank.hir.axes import RowPart, parts_of
from tf2rank.hir.refusal import CrossRow, Problem
from tf2rank.hir.values import INTEGERS, Bounded, Computed, Known, Value, known
from tf2rank.importer.tensorflow.loops.batch_tests import BatchTest, Extreme, Span, bare
from tf2rank.importer.tensorflow.registry import Op, lowers_on
from tf2rank.importer.tensorflow.sparse import is_length
from tf2rank.ir.nodes import Call, Node, Number
from tf2rank.lowering.places import reads_symbols

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_ORDERINGS = {"Less": "<", "LessEqual": "<=", "Greater": ">", "GreaterEqual": ">="}


def _over_all_rows(op: Op) -> Computed | None:
    """The operand, if the op reduces one number from each row to a scalar."""
    value = op.inputs[0]
    if not isinstance(value, Computed) or isinstance(value.node, Number) or op.attrs["keep_dims"]:
        return None
    if op.frame.context.has_example_lists and reads_symbols(value.node):
        return None
    parts = parts_of(value.axes)
    if not parts or not all(isinstance(part, RowPart) for part in parts) or not isinstance(op.inputs[1], Known):
        return None
    return value if {axis % value.rank for axis in op.integers(1)} == set(range(value.rank)) else None


def _problem(op: Op) -> Problem:
    return Problem(op.path, op.type, str(CrossRow("reduces across the batch")))


@lowers_on(Computed, "Max", "Min")
def extreme(op: Op) -> Value | None:
    value = _over_all_rows(op)
    if value is None or value.dtype not in INTEGERS or isinstance(value.node, Number) or is_length(value):
        return None  # a constant, or the longest list, is known better than that
    return Extreme(_problem(op), template=known(0, value.dtype), number=value.node, is_greatest=op.type == "Max")


@lowers_on(Computed, "Any")
def in_any_row(op: Op) -> Value | None:
    """Of an ordering against a constant. If it is false, the opposite holds in each row."""
    value = _over_all_rows(op)
    test = None if value is None else bare(value.node)
    if not isinstance(test, Call) or test.function not in _MIRRORED:
        return None
    (number, limit), operator = test.operands, test.function
    if isinstance(number, Number):
        number, limit, operator = limit, number, _MIRRORED[operator]
    if not isinstance(limit, Number):
        return None
    is_above = operator.startswith(">")
    end = math.nextafter(limit.value, -math.inf if is_above else math.inf) if "=" in operator else limit.value
    step = getattr(number, "step", None)
    if step is None or step.dtype not in INTEGERS:  # a float may be NaN, which lies in no span
        return None
    span = Span(number, -math.inf, math.floor(end)) if is_above else Span(number, math.ceil(end), math.inf)
    return BatchTest(_problem(op), template=known(False, "bool"), low=0, high=1, outcome=False, implies=span)


@dataclass(frozen=True, eq=False)
class _InSomeRow(Bounded):
    in_own_row: Node = field(kw_only=True)


@lowers_on(Computed, "Any")
def in_some_row(op: Op) -> Value | None:
    value = _over_all_rows(op)
    if value is None:
        return None
    return _InSomeRow(_problem(op), template=known(False, "bool"), low=0, high=1, in_own_row=value.node)


@lowers_on(_InSomeRow, "LogicalNot")
def in_no_row(op: Op) -> Value:
    """An assertion can check that row by row, as Keras's does that no sequence is empty."""
    value = op.special(0, _InSomeRow)
    return Bounded(None, (value,), template=value.template, low=0, high=1, every_row=1 - value.in_own_row)


def _with_constant(op: Op) -> tuple[Extreme, int, bool] | None:
    """The extreme, the scalar that the op combines it with, and whether the extreme comes first."""
    comes_first = isinstance(op.inputs[0], Extreme)
    value, other = op.inputs if comes_first else op.inputs[::-1]
    if not isinstance(value, Extreme) or not isinstance(other, Known) or other.rank or other.has_sizes:
        return None
    return value, int(other.array), comes_first


@lowers_on(Extreme, "Maximum", "Minimum", "Add", "AddV2", "Sub")
def moved(op: Op) -> Value | None:
    if (found := _with_constant(op)) is None:
        return None
    value, constant, comes_first = found
    if op.type in ("Maximum", "Minimum"):
        clip = max if op.type == "Maximum" else min
        value = replace(value, low=clip(value.low, constant), high=clip(value.high, constant))
        return known(value.low, value.template.dtype) if value.low == value.high else value
    if op.type == "Sub" and not comes_first:
        return None
    shift = -constant if op.type == "Sub" else constant
    return replace(value, shift=value.shift + shift, low=value.low + shift, high=value.high + shift)


@lowers_on(Extreme, "Cast")
def cast(op: Op) -> Value | None:
    dtype = op.attrs["DstT"]
    return replace(op.special(0, Extreme), template=known(0, dtype)) if dtype in ("int32", "int64") else None


@lowers_on(Extreme, *_ORDERINGS)
def ordering(op: Op) -> Value | None:
    if (found := _with_constant(op)) is None:
        return None
    value, constant, comes_first = found
    operator = _ORDERINGS[op.type] if comes_first else _MIRRORED[_ORDERINGS[op.type]]

    # Each ordering is `value <= last`, or its negation.
    last, when_at_most = constant - (operator in ("<", ">=")), operator.startswith("<")
    if value.high <= last or value.low > last:
        return known((value.high <= last) == when_at_most, "bool")
    last -= value.shift
    span = Span(value.number, -math.inf, last) if value.is_greatest else Span(value.number, last + 1, math.inf)
    outcome = when_at_most == value.is_greatest
    test = BatchTest(None, (value,), template=known(False, "bool"), low=0, high=1, outcome=outcome, implies=span)
    return replace(test, every_row=span.holds()) if outcome else test


@lowers_on(BatchTest, "LogicalAnd", "LogicalOr")
def with_known_truth(op: Op) -> Value | None:
    test, other = op.inputs if isinstance(op.inputs[0], BatchTest) else op.inputs[::-1]
    if not isinstance(other, Known) or other.rank:
        return None
    return test if bool(other.array) == (op.type == "LogicalAnd") else other


@lowers_on(BatchTest, "LogicalNot")
def negated(op: Op) -> Value:
    test = op.special(0, BatchTest)
    return replace(test, outcome=not test.outcome, every_row=None)


@lowers_on(BatchTest, "Squeeze")
def squeezed(op: Op) -> Value:
    return op.inputs[0]
