"""Runs a Program on a caller's inputs: straight in machine code if it can, and else encode, evaluate, check, decode."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tf2rank.encoding.encoder import Batch, Encoder
from tf2rank.encoding.interface import row_shape
from tf2rank.errors import InputError
from tf2rank.evaluator import Plan
from tf2rank.ir.nodes import Node
from tf2rank.ir.program import Program
from tf2rank.ir.tensor import Array, Rows
from tf2rank.ir.walk import inputs_of
from tf2rank.runtime.chunks import Chunks
from tf2rank.runtime.direct import Direct, direct_for
from tf2rank.runtime.feeds import plan_feeds, single_labels
from tf2rank.runtime.native import Result
from tf2rank.runtime.plan import CompiledPlan


class _Route(NamedTuple):
    """The ways to some nodes, which the checks follow."""

    from_batch: Callable[[Batch], list[Any]]
    direct: Direct | None


class Scorer:
    """Each route is made on first use. Threads that race to do so make equal ones, so no lock is needed."""

    def __init__(self, program: Program, encoder: Encoder, engine: str, threads: int) -> None:
        self._program, self._engine, self._threads = program, engine, threads
        self._encoder = encoder.compiled() if engine == "compiled" else encoder
        self._chunks = Chunks(encoder.interface, threads)
        self._output_names = [output.name for output in encoder.interface.outputs]
        self._to_results: _Route | None = None
        self._to_score: _Route | None = None

    def outputs(self, inputs: Mapping[str, Any]) -> dict[str, Array]:
        direct = (self._to_results or self._route_to_results()).direct
        if direct and (arrays := direct.latest(inputs) or direct.with_other_layout(inputs)):
            return dict(zip(self._output_names, arrays, strict=True))
        return self._chunks.outputs(self._encoded_outputs, self._encoder.inputs_of(inputs))

    def scores(self, query: Mapping[str, Any], documents: Mapping[str, Any]) -> Array:
        direct = (self._to_score or self._route_to_score()).direct
        if direct and (arrays := direct.latest(query, documents) or direct.with_other_layout(query, documents)):
            return arrays[0]
        return self._chunks.scores(self._encoded_scores, *self._encoder.ranking_of(query, documents))

    def results(self, batch: Batch) -> dict[str, Array]:
        values = self._run(self._to_results or self._route_to_results(), batch)
        return dict(zip(self._program.results, values, strict=True))

    def _encoded_outputs(self, inputs: Mapping[str, Any]) -> dict[str, Array]:
        batch = self._encoder.read(inputs)
        return self._encoder.outputs(batch, self.results(batch))

    def _encoded_scores(self, query: Mapping[str, Any], documents: Mapping[str, Any]) -> Array:
        batch = self._encoder.read_ranking(query, documents)
        (scores,) = self._run(self._to_score or self._route_to_score(), batch)
        return scores.copy() if len(scores) == batch.row_count else scores.repeat(batch.row_count)

    def _run(self, route: _Route, batch: Batch) -> list[Array]:
        values = route.from_batch(batch)
        count = len(values) - len(self._program.checks)
        batch.require(self._program.checks, values[count:])
        return values[:count]

    def _route_to_results(self) -> _Route:
        results, plain, interface = self._program.results, self._encoder.plain_outputs, self._encoder.interface
        as_they_are = []
        if plain and all(given.shape[:1] == ("batch",) for given in interface.inputs):
            as_they_are = [
                Result(results[plain[output.name]], output.dtype, tuple(row_shape(output)), for_each_row=True)
                for output in interface.outputs
            ]
        self._to_results = self._route(list(results.values()), as_they_are, self._encoder.read)
        return self._to_results

    def _route_to_score(self) -> _Route:
        score = self._program.score
        if score is None:
            from tf2rank.passes.score_hints import score_hints

            choices = ", ".join(map(repr, score_hints(self._program, self._encoder.interface)))
            raise InputError(f"the model gives several numbers for a row; convert it with score= one such as {choices}")
        as_it_is = Result(score, "float64", (), for_each_row=True)
        self._to_score = self._route([score], [as_it_is], self._encoder.read_ranking)
        return self._to_score

    def _route(self, nodes: Sequence[Node], results: Sequence[Result], read: Callable[..., Batch]) -> _Route:
        roots = [*nodes, *self._program.checks.values()]
        encoder = self._encoder
        if self._engine == "numpy":
            evaluate, names = Plan(roots), tuple(inputs_of(roots))
            return _Route(lambda batch: evaluate(encoder.fields(batch, names)), None)

        plan = CompiledPlan(roots, self._threads, single_labels=single_labels(encoder.interface))
        names, feeds = plan_feeds(plan, encoder.interface)

        def from_batch(batch: Batch) -> list[Rows]:
            encoder.compute(batch, names)
            columns = batch.columns
            return plan.run({node: feed(columns[step]) for node, step, feed in feeds}, batch.row_count)

        prepared = dict(zip(roots, plan.roots, strict=True))
        results = [result._replace(node=prepared[result.node]) for result in results]
        return _Route(from_batch, direct_for(plan, encoder.interface, results, plan.roots[len(nodes) :], read))
