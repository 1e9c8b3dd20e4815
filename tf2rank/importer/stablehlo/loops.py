"""Writing a loop out, turn by turn. Only what its condition reads is worked out while the turns are counted."""

from collections.abc import Sequence

from tf2rank.hir.axes import loop_of
from tf2rank.hir.builders.functions import truth_of
from tf2rank.hir.refusal import CrossRow, Problem, Refusal
from tf2rank.hir.sizes import Length
from tf2rank.hir.values import Computed, Failed
from tf2rank.importer.stablehlo.constraints import require_same_types
from tf2rank.importer.stablehlo.desugaring import either
from tf2rank.importer.stablehlo.evaluation import Evaluator
from tf2rank.importer.stablehlo.open_loops import Body, Condition, OpenLoop
from tf2rank.importer.stablehlo.patterns import aggregator_of, unspread
from tf2rank.importer.stablehlo.terms import Term, argument
from tf2rank.importer.turns import why_too_many
from tf2rank.ir.nodes import originating_in
from tf2rank.limits import MAX_LOOP_ITERATIONS

_TURNS_DEPEND_ON_SIZE = (
    "how many turns it takes depends on the size of the batch or of a list of open length, and it does not just count "
    "from 0 up to that size. Write it with lax.scan, or give the list a length with --shape."
)


class Loops:
    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator, self._terms = evaluator, evaluator.terms
        self._turns = 0  # of all loops
        self._over_rows: set[Length] = set()  # the counts of those that are being traced

    def unrolled(self, path: str, start: Sequence[Term], condition: Condition, body: Body) -> Sequence[Term]:
        """The variables' final values."""

        def failed(failure: Failed) -> list[Term]:
            return [argument(lambda: failure, term.types[0], path) for term in start]

        def refused(reason: str) -> list[Term]:
            return failed(Failed(Problem(path, "stablehlo.while", reason)))

        values = start
        uncertain: list[tuple[Term, Sequence[Term]]] = []  # each turn's condition, and the values before it
        for number in range(MAX_LOOP_ITERATIONS + 1):
            test, after = condition(number, values), None
            if (each := _for_any(test)) is not None:
                after = body(number, values)
                if (unmasked := _unmasked(each, values, after)) is not None:
                    test, after = each, unmasked
            if isinstance(runs := self._evaluator.cells(test), Failed):
                return failed(runs)
            if test.is_constant and (isinstance(runs, Computed) or runs.has_sizes) and truth_of(runs) is None:
                try:
                    return self._traced(path, start, condition, body) or refused(_TURNS_DEPEND_ON_SIZE)
                except Refusal as refusal:
                    return refused(str(refusal))
            if truth_of(runs) is False:
                break
            self._turns += 1
            remedy = "Add a counter with a constant bound to its condition."
            if reason := why_too_many(self._turns, len(uncertain), remedy):
                return refused(reason)
            if truth_of(runs) is None:
                uncertain.append((test, values))
            after = after or body(number, values)
            require_same_types([term.types[0] for term in after], [term.types[0] for term in start])
            values = [new if new is old else self._carried(new) for new, old in zip(after, values, strict=True)]
        for test, before in reversed(uncertain):
            values = [either(test, new, old, self._terms) for new, old in zip(values, before, strict=True)]
        return values

    def _traced(self, path: str, start: Sequence[Term], condition: Condition, body: Body) -> list[Term] | None:
        if (loop := OpenLoop.of(self._evaluator, path, start, condition, body)) is None:
            return None
        if loop.count in self._over_rows:
            raise CrossRow("pairs every row with every other")
        outer = self._over_rows
        self._over_rows = outer | {loop.count} if loop_of(loop.count).is_over_rows else outer
        try:
            with originating_in(path):
                finals = self._evaluator.host.trace(loop)
                if finals is None:
                    return None
                return [start[n] if value is None else loop.final(n, value) for n, value in enumerate(finals)]
        finally:
            self._over_rows = outer

    def _carried(self, term: Term) -> Term:
        is_computed = term.dtype.startswith(("float", "bfloat")) and not term.is_open
        return self._terms.like(term, "carried", term) if is_computed else term


def _for_any(test: Term) -> Term | None:
    """The conditions, if the test is whether any of them holds."""
    match test:
        case Term("reduce", (each, start)) if aggregator_of(test.bodies[0]) == "max" and start.name == "constant":
            return None if start["value"] is None or start["value"].any() else each
    return None


def _unmasked(conditions: Term, before: Sequence[Term], after: Sequence[Term]) -> list[Term] | None:
    """Under `vmap` a loop goes on until every row is done, and the rows that are done keep their values.

    That is a loop for each row, whose body this gives. Its counter is then the same in all rows, and can end it.
    """
    results = []
    for old, new in zip(before, after, strict=False):
        match new:
            case Term("select", (mask, changed, kept)) if kept is old and unspread(mask) == unspread(conditions):
                results.append(changed)
            case _ if new is old:
                results.append(new)
            case _:
                return None
    return results
