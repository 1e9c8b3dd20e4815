"""Writing a loop out, turn by turn.

Only what the condition reads is worked out while the turns are counted. The rest waits until an output needs it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tf2rank.hir.builders.turns import with_first_names
from tf2rank.hir.refusal import CrossRow, Refusal
from tf2rank.hir.values import Computed, Failed, Known, Operand, Value
from tf2rank.importer.tensorflow.lazy import Lazy, Work
from tf2rank.importer.tensorflow.loops.batch_tests import BatchTest, Span, are_equal, bare
from tf2rank.importer.tensorflow.loops.forms import Loop
from tf2rank.importer.tensorflow.loops.over_positions import over_positions
from tf2rank.importer.tensorflow.loops.over_rows import over_rows
from tf2rank.importer.tensorflow.ops.branches import either, truth_of
from tf2rank.importer.tensorflow.registry import Op, Outputs
from tf2rank.importer.tensorflow.walker import attempt, guarded_by
from tf2rank.ir.nodes import Call, Node, Number
from tf2rank.limits import MAX_LOOP_ITERATIONS, MAX_UNCERTAIN_ITERATIONS


class _Turn(NamedTuple):
    """A turn that TensorFlow may not reach."""

    before: Sequence[Value]
    after: Sequence[Value]
    runs_if: Operand | None  # the row's own condition
    skipped_within: Span | None  # what holds for every row, if the batch has ended the loop by now


def unrolled(op: Op, loop: Loop, start: Sequence[Value]) -> Work[Sequence[Value]]:
    """The variables' final values."""
    context, values, guard = op.frame.context, start, op.guard
    effects: list[Value] = []
    uncertain: list[_Turn] = []
    span: Span | None = None
    for number in range(MAX_LOOP_ITERATIONS + 1):
        test = loop.condition(str(number), values, guard)
        condition = yield test.results[0]
        effects += test.effects
        runs_if = None
        if isinstance(condition, BatchTest) and not condition.outcome:
            span = condition.implies if span is None else span.or_else(condition.implies)
            if span is None:
                return [Failed(None, (condition,))]
            guard = guarded_by(op.guard, [(span.holds(), False)])
        elif isinstance(condition, Failed):
            by_row = (yield from over_rows(op, loop, start)) if number <= 1 else None
            by_row = by_row or ((yield from over_positions(op, loop, start)) if number == 0 else None)
            return by_row or [Failed(None, (condition,))]
        elif isinstance(truth := truth_of(condition), Known):
            if not truth.array:
                break
        elif _is_never_true(truth.node):
            break
        else:
            runs_if, guard = truth, guarded_by(guard, [(truth.node, True)])

        context.turns += 1
        if context.turns > MAX_LOOP_ITERATIONS:
            raise Refusal(f"the model's loops take over {MAX_LOOP_ITERATIONS} turns, or never end. Shorten them.")
        if len(uncertain) >= MAX_UNCERTAIN_ITERATIONS:
            raise Refusal(
                f"how many turns it takes depends on the input, and may be over {MAX_UNCERTAIN_ITERATIONS}, while "
                "Vespa has no loops. Give the loop a constant maximum_iterations."
            )
        before = [_with_first_names(op, value) for value in values]
        values, body_effects = loop.body(str(number), before, guard)
        effects += body_effects
        if runs_if is not None or span is not None:
            uncertain.append(_Turn(before, values, runs_if, span))
    context.effects.extend(effects)
    return [_final(op, uncertain, index, value) for index, value in enumerate(values)] if uncertain else values


def _is_never_true(condition: Node) -> bool:
    """`counter < maximum and ...` is a product, of which one factor is known."""
    factors = [condition]
    while factors:
        factor = bare(factors.pop())
        if isinstance(factor, Number) and not factor.value:
            return True
        if isinstance(factor, Call) and factor.function == "*":
            factors += factor.operands
    return False


def _with_first_names(op: Op, value: Value) -> Value:
    def start() -> Work[Value]:
        return _with_first_names(op, (yield value))

    if isinstance(value, Lazy):
        return Lazy(op.path, start) if value.result is None else _with_first_names(op, value.result)
    return with_first_names(value) if isinstance(value, Computed) else value


def _final(op: Op, turns: Sequence[_Turn], index: int, last: Value) -> Lazy:
    def work() -> Work[Outputs]:
        result = yield last
        for turn in reversed(turns):
            if isinstance(result, Failed):
                break
            before = yield turn.before[index]
            if turn.skipped_within and not are_equal(before, (yield turn.after[index]), turn.skipped_within):
                raise CrossRow(
                    "runs for as long as the batch's longest sequence, and goes on changing a result for shorter ones"
                )
            if turn.runs_if is not None:
                result = either(turn.runs_if, result, before)
        return result

    def start() -> Work[Value]:
        return (yield from attempt(op, work()))[0]

    return Lazy(op.path, start)
