"""Writing a loop out, turn by turn. Only what its condition reads is worked out while the turns are counted."""

from collections.abc import Callable, Sequence

from tf2rank.hir.builders.functions import truth_of
from tf2rank.hir.refusal import Problem
from tf2rank.hir.values import Failed
from tf2rank.importer.stablehlo.constraints import require_same_types
from tf2rank.importer.stablehlo.desugaring import either
from tf2rank.importer.stablehlo.evaluation import Evaluator
from tf2rank.importer.stablehlo.patterns import aggregator_of, unspread
from tf2rank.importer.stablehlo.terms import Term, argument
from tf2rank.limits import MAX_LOOP_ITERATIONS, MAX_UNCERTAIN_ITERATIONS

_TURNS_DEPEND_ON_SIZE = (
    "it takes a turn for each row of the batch or each item of a list of open length, and Vespa has no loops. "
    "Use jax.vmap for the rows, and give a list a length with --shape."
)


class Loops:
    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator, self._terms = evaluator, evaluator.terms
        self._turns = 0  # of all loops

    def unrolled(
        self,
        path: str,
        start: Sequence[Term],
        condition: Callable[[int, Sequence[Term]], Term],
        body: Callable[[int, Sequence[Term]], Sequence[Term]],
    ) -> Sequence[Term]:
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
            if test.is_constant and truth_of(runs) is None:
                return refused(_TURNS_DEPEND_ON_SIZE)
            if truth_of(runs) is False:
                break
            self._turns += 1
            if self._turns > MAX_LOOP_ITERATIONS:
                return refused(f"the model's loops take over {MAX_LOOP_ITERATIONS} turns, or never end. Shorten them.")
            if len(uncertain) >= MAX_UNCERTAIN_ITERATIONS:
                return refused(
                    f"how many turns it takes depends on the input, and may be over {MAX_UNCERTAIN_ITERATIONS}, while "
                    "Vespa has no loops. Add a counter with a constant bound to its condition."
                )
            if truth_of(runs) is None:
                uncertain.append((test, values))
            after = after or body(number, values)
            require_same_types([term.types[0] for term in after], [term.types[0] for term in start])
            values = [new if new is old else self._carried(new) for new, old in zip(after, values, strict=True)]
        for test, before in reversed(uncertain):
            values = [either(test, new, old, self._terms) for new, old in zip(values, before, strict=True)]
        return values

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
