"""A loop with a turn for each row or each item of a list: `lax.map`, `lax.scan`, a recurrent layer.

The host traces one turn for all, as it does for its own loops. This gives it the condition and the body as functions of
values, and tells it which variables only collect a result of each turn.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from tf2rank.hir.axes import Loop, inside, parts_of
from tf2rank.hir.builders.layout import as_computed, as_lengths, settled
from tf2rank.hir.builders.movement import stretch
from tf2rank.hir.nodes import Var
from tf2rank.hir.refusal import Problem, Refusal
from tf2rank.hir.rewriting import simplify
from tf2rank.hir.sizes import Length, Size, linear, node_of
from tf2rank.hir.values import Computed, Failed, Known, Operand, Value
from tf2rank.importer.stablehlo.constraints import require_same_types
from tf2rank.importer.stablehlo.evaluation import Evaluator
from tf2rank.importer.stablehlo.patterns import comparison, uniform
from tf2rank.importer.stablehlo.terms import Term, argument

Condition = Callable[[int | str, Sequence[Term]], Term]
Body = Callable[[int | str, Sequence[Term]], Sequence[Term]]

_NOT_IN_TURN = (
    "it has a turn for each row or each item of a list of open length, and uses a result of all turns at another "
    "position than the turn's own. Carry that value instead, or give the list a length with --shape."
)


@dataclass
class OpenLoop:
    evaluator: Evaluator
    path: str
    start: Sequence[Term]
    counter: int
    count: Length
    collected: dict[int, bool]  # the variables that get an element in each turn, and whether that is from the end
    run_condition: Condition
    run_body: Body

    @staticmethod
    def of(evaluator: Evaluator, path: str, start: Sequence[Term], condition: Condition, body: Body) -> OpenLoop | None:
        """If it counts from 0 up to a size. Equal variables get terms of their own, to be told apart."""
        own = [argument(partial(evaluator.operand, term), term.types[0], path) for term in start]
        for stand_in, term in zip(own, start, strict=True):
            stand_in.is_constant = term.is_constant
        counter, limit = comparison(condition("first", own), "<") or (None, None)
        if limit is None or counter not in own or not limit.is_constant or uniform(start[own.index(counter)]) != 0:
            return None
        if isinstance(size := evaluator.cells(limit), Failed) or not isinstance(count := _length(size), Size):
            return None
        collected = {
            number: False
            for number, (old, new) in enumerate(zip(own, body("first", own), strict=False))
            if new.name == "dynamic_update_slice" and new.operands[0] is old
            if not isinstance(tensor := evaluator.value(old), Failed) and tensor.shape[:1] == (count,)
        }
        return OpenLoop(evaluator, path, start, own.index(counter), count, collected, condition, body)

    def initial(self) -> list[Value]:
        return [self.evaluator.operand(term) for term in self.start]

    def condition(self, turn: str, values: Sequence[Value | None]) -> Value:
        return self.evaluator.operand(self.run_condition(turn, self._terms(values)))

    def body(self, turn: str, values: Sequence[Value | None]) -> list[Value | None]:
        before = self._terms(values)
        after = self.run_body(turn, before)
        require_same_types([term.types[0] for term in after], [term.types[0] for term in self.start])
        counter = values[self.counter]
        if not isinstance(counter, Computed) or not isinstance(counter.node, Var):
            return [self._failure("its counter does not go up in steps of 1. Write it with lax.scan.")] * len(after)
        turns = Loop(counter.node, node_of(self.count))
        results: list[Value | None] = []
        for number, (old, new) in enumerate(zip(before, after, strict=True)):
            if number in self.collected:
                results.append(self._element(number, old, new, turns))
            else:
                results.append(None if new is old else _in_turn(self.evaluator.operand(new), turns))
        return results

    def final(self, number: int, value: Value) -> Term:
        assert isinstance(value, Known | Computed | Failed)
        if isinstance(value, Failed):
            value = Failed(None, tuple(map(self._renamed, value.problems())))
        elif self.collected.get(number):
            value = stretch(value, 0, self.count - 1, self.count, -1)
        return argument(partial(_as_it_is, value), self.start[number].types[0], self.path)

    def _terms(self, values: Sequence[Value | None]) -> list[Term]:
        terms = []
        for number, (first, value) in enumerate(zip(self.start, values, strict=True)):
            if value is None and number not in self.collected:
                terms.append(first)
                continue
            given = value if isinstance(value, Known | Computed | Failed) else self._failure(_NOT_IN_TURN)
            terms.append(argument(partial(_as_it_is, given), first.types[0], self.path))
            terms[-1].is_constant = number == self.counter
        return terms

    def _element(self, number: int, old: Term, new: Term, turns: Loop) -> Value:
        if new.name != "dynamic_update_slice" or new.operands[0] is not old:
            return self._failure(_NOT_IN_TURN)
        whole, update = map(self.evaluator.value, (self.start[number], new.operands[1]))
        position = _in_turn(self.evaluator.operand(new.operands[2]), turns)
        if isinstance(whole, Failed) or isinstance(update, Failed) or isinstance(position, Failed):
            return Failed(None, tuple(each for each in (whole, update, position) if isinstance(each, Failed)))
        places = linear(turns.var), self.count - 1 - linear(turns.var)
        if update.shape != (1, *whole.shape[1:]) or _length(position) not in places:
            return self._failure(_NOT_IN_TURN)
        self.collected[number] = _length(position) == places[1]
        try:
            return _in_turn(update.squeezed([0]).full, turns)
        except Refusal as refusal:
            return self._failure(str(refusal))

    def _failure(self, reason: str) -> Failed:
        return Failed(Problem(self.path, "stablehlo.while", reason))

    def _renamed(self, problem: Problem) -> Failed:
        """The host knows the loop only by the whole module's node."""
        return self._failure(problem.reason) if problem.node == self.evaluator.host.path else Failed(problem)


def _length(value: Operand) -> Length:
    length: Length = as_lengths(value).array.item()
    return length


def _in_turn(value: Operand | Failed, turns: Loop) -> Operand | Failed:
    """StableHLO clamps each position that it reads, which the counter's range shows to be needless."""
    if isinstance(value, Failed) or (isinstance(value, Known) and not value.has_sizes):
        return value
    tensor = as_computed(value)
    tensor = replace(tensor, node=simplify(tensor.node, inside([turns, *parts_of(tensor.axes)])), pieces=None)
    return settled(tensor) if tensor.rank else tensor


def _as_it_is(value: Operand | Failed) -> Operand | Failed:
    return value
