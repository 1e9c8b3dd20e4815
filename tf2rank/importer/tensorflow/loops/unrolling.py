"""Writing a loop out, turn by turn.

Only what the condition reads is worked out while the turns are counted. The rest waits until an output needs it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tf2rank.hir.builders.turns import with_first_names
from tf2rank.hir.nodes import reads_batch
from tf2rank.hir.proofs import scope_of
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import Computed, Failed, Known, Value
from tf2rank.importer.tensorflow.choices import either, is_same, truth_of
from tf2rank.importer.tensorflow.lazy import Lazy, Work
from tf2rank.importer.tensorflow.loops.forms import Loop
from tf2rank.importer.tensorflow.loops.tracing import traced
from tf2rank.importer.tensorflow.registry import Op, Outputs
from tf2rank.importer.tensorflow.walker import attempt, guarded_by
from tf2rank.importer.turns import why_too_many
from tf2rank.limits import MAX_LOOP_ITERATIONS


class _Turn(NamedTuple):
    """A turn that TensorFlow may not reach."""

    before: Sequence[Value]
    after: Sequence[Value]
    runs_if: Computed


def unrolled(op: Op, loop: Loop, start: Sequence[Value]) -> Work[Sequence[Value]]:
    """The variables' final values."""
    context, values, guard = op.frame.context, start, op.guard
    effects: list[Value] = []
    uncertain: list[_Turn] = []
    for number in range(MAX_LOOP_ITERATIONS + 1):
        test = loop.condition(number, values, guard)
        condition = yield test.results[0]
        effects += test.effects
        if isinstance(condition, Failed):
            return [Failed(None, (condition,))]
        truth = truth_of(condition)
        if isinstance(truth, Known) and not truth.array:
            break
        if isinstance(truth, Computed):
            if number <= 1 and not uncertain and (finals := (yield from traced(op, loop, start))) is not None:
                return finals
            guard = guarded_by(op.guard if reads_batch(truth.node) else guard, [(truth.node, True)])

        context.turns += 1
        if reason := why_too_many(context.turns, len(uncertain), "Give the loop a constant maximum_iterations."):
            raise Refusal(reason)
        before = [_with_first_names(op, value) for value in values]
        values, body_effects = loop.body(number, before, guard)
        effects += body_effects
        if isinstance(truth, Computed):
            uncertain.append(_Turn(before, values, truth))
    context.effects.extend(effects)
    return [_final(op, uncertain, index, value) for index, value in enumerate(values)] if uncertain else values


def _with_first_names(op: Op, value: Value) -> Value:
    def start() -> Work[Value]:
        return _with_first_names(op, (yield value))

    if isinstance(value, Lazy):
        return Lazy(op.path, start) if value.result is None else _with_first_names(op, value.result)
    return with_first_names(value) if isinstance(value, Computed) else value


def _final(op: Op, turns: Sequence[_Turn], index: int, last: Value) -> Lazy:
    def work() -> Work[Outputs]:
        result, later = (yield last), None
        is_unconditional = True
        for turn in reversed(turns):
            if isinstance(result, Failed):
                break
            before, stopped = (yield turn.before[index]), scope_of().assuming(turn.runs_if.node, False)
            # A masked step hands its state on. Once no row needs it, and so no later one, it may as well run.
            is_unconditional &= reads_batch(turn.runs_if.node) and (later is None or stopped.decide(later) is False)
            is_unconditional = is_unconditional and is_same(before, (yield turn.after[index]), stopped)
            result, later = result if is_unconditional else either(turn.runs_if, result, before), turn.runs_if.node
        return result

    def start() -> Work[Value]:
        return (yield from attempt(op, work()))[0]

    return Lazy(op.path, start)
