"""A loop with one turn for each row, as tf.map_fn makes. If no turn sees another, one turn stands for all."""

from collections.abc import Sequence
from dataclasses import replace

from tf2rank.hir.axes import RowPart
from tf2rank.hir.refusal import CrossRow
from tf2rank.hir.values import INTEGERS, Failed, Known, Value, known
from tf2rank.importer.tensorflow.lazy import Work
from tf2rank.importer.tensorflow.list_values import RowList, RowsLeft, Turn
from tf2rank.importer.tensorflow.loops.forms import Loop
from tf2rank.importer.tensorflow.registry import Op
from tf2rank.importer.tensorflow.walker import failure
from tf2rank.ir.nodes import Number


def over_rows(op: Op, loop: Loop, start: Sequence[Value]) -> Work[list[Value] | None]:
    """The variables' final values; None if it is no such loop."""
    initial = []
    for value in start:
        initial.append((yield value))
    supposed = [Turn(None) if _is_zero(value) else value for value in initial]
    condition = yield loop.condition("row", supposed, Number(0)).results[0]
    if not isinstance(condition, RowsLeft):
        return None
    rows, carried = condition.rows, failure(op, CrossRow("carries a value from one row of the batch to the next"))

    turn = f"per {rows.name}"
    if f"/{turn}/" in op.frame.prefix:
        raise CrossRow("pairs every row with every other")

    # Suppose the best of each variable, and take that back until a turn bears out what is left.
    supposed = [_at_best(value, rows) for value in initial]
    while True:
        run = loop.body(turn, supposed, op.guard)
        results = []
        for value in run.results:
            results.append((yield value))
        revised = [_revised(*each, rows, carried) for each in zip(initial, supposed, results, strict=True)]
        if all(new is old for new, old in zip(revised, supposed, strict=True)):
            break
        supposed = revised
    test = loop.condition(turn, supposed, op.guard)
    condition = yield test.results[0]
    if not isinstance(condition, RowsLeft) or condition.rows != rows:
        return None
    op.frame.context.effects.extend(run.effects + test.effects)
    return [_final(*each, rows) for each in zip(initial, supposed, results, strict=True)]


def _is_zero(value: Value) -> bool:
    return isinstance(value, Known) and value.dtype in INTEGERS and not value.rank and value.array.item() == 0


def _at_best(value: Value, rows: RowPart) -> Value:
    if isinstance(value, RowList) and value.rows == rows:
        return replace(value, origin=object())
    return Turn(rows) if _is_zero(value) else value


def _revised(initial: Value, supposed: Value, result: Value, rows: RowPart, carried: Failed) -> Value:
    """A variable counts the turns, or stays as it is, or is a list of which a turn sets its own element."""
    if isinstance(supposed, Turn) and supposed is not initial:
        is_counter = isinstance(result, Turn) and (result.rows, result.offset) == (rows, 1)
        return supposed if is_counter else initial
    if result is supposed or isinstance(supposed, Failed):
        return supposed
    if not isinstance(supposed, RowList) or supposed.rows != rows:
        return carried
    if isinstance(result, Failed) or (isinstance(result, RowList) and result.origin is supposed.origin):
        return supposed if supposed.is_being_filled else replace(supposed, is_being_filled=True)
    return carried


def _final(initial: Value, supposed: Value, result: Value, rows: RowPart) -> Value:
    if isinstance(supposed, Turn) and isinstance(initial, Known):
        return known(rows.length, initial.dtype)
    if isinstance(result, RowList) and isinstance(initial, RowList) and not isinstance(supposed, Failed):
        return replace(result, is_being_filled=initial.is_being_filled, origin=initial.origin)
    return result if isinstance(result, Failed) else supposed
