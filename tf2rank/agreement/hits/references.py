"""What each hit's score should be: TensorFlow's where its features are known, and otherwise the package's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tf2rank.agreement.calls import Call
from tf2rank.agreement.cells import PADDING, places
from tf2rank.agreement.layout import Layout
from tf2rank.agreement.live import LiveTensorFlow
from tf2rank.agreement.score_cell import RankedCell
from tf2rank.agreement.subject import Subject
from tf2rank.agreement.tensorflow_engine import CannotRun
from tf2rank.datafiles import Chunk
from tf2rank.evaluator import Plan
from tf2rank.ir.tensor import Array, Rows
from tf2rank.ir.walk import inputs_of
from tf2rank.replay import HitReader, HitRows
from tf2rank.runner import Runner


@dataclass(frozen=True)
class Scores:
    values: Array
    perturbed: Callable[[], list[Array]] | None = None  # as `cells.judge` takes them


class References:
    """TensorFlow is started only for hits that it can score."""

    def __init__(self, subject: Subject, runner: Runner, reader: HitReader, ranked: RankedCell) -> None:
        self._subject, self._runner, self._reader, self._ranked = subject, runner, reader, ranked
        self._interface, score = subject.package.interface, subject.package.program.score
        assert score is not None
        self._plan, self._names = Plan([score]), list(inputs_of([score]))
        self._output = next(output for output in self._interface.outputs if output.name == ranked.output)
        parsed = subject.imported.all_features if subject.imported else ()
        self._layout = Layout(self._interface, subject.endpoints.sources, parsed)
        self.tensorflow: str | None = None  # its name and version, once it runs
        self.cannot_run = False  # it lacks the model's kernels

    @cached_property
    def _live(self) -> LiveTensorFlow:
        live = LiveTensorFlow(self._subject, self._runner.scorer.outputs)
        self.tensorflow = f"TensorFlow {live.runner.version}"
        return live

    def close(self) -> None:
        if self.tensorflow:
            self._live.close()

    def unknown_features(self, rows: HitRows) -> set[str]:
        return {feature.name for feature in self._interface.features}.difference(rows.known())

    def of_package(self, fields: Mapping[str, Rows], count: int) -> Scores:
        (values,) = self._plan({name: fields[name] for name in self._names})
        return Scores(np.broadcast_to(np.asarray(values, np.float64), count))

    def of_tensorflow(self, rows: HitRows, queries: list[str]) -> Scores | None:
        """None if it cannot score these hits. It raises `Raises` or `InputError` if the model refuses one of them."""
        try:
            return None if self.cannot_run or self.unknown_features(rows) else self._run(rows, queries)
        except CannotRun:
            self.cannot_run = True
            return None

    def _run(self, rows: HitRows, queries: list[str]) -> Scores:
        calls = list(self._layout.of_chunk(Chunk(0, len(rows), rows.known(), queries)))
        batches = [self._runner.encoder.read(call.inputs) for call in calls]
        cells = [
            self._score_cells(call, *places(self._output, batch, self._layout.listwise))
            for call, batch in zip(calls, batches, strict=True)
        ]

        def gathered(answers: list[dict[str, Array]]) -> Array:
            scores = np.empty(len(rows))
            for outputs, (numbers, chosen) in zip(answers, cells, strict=True):
                scores[numbers] = outputs[self._ranked.output].ravel()[chosen]
            return scores

        def perturbed() -> list[Array]:
            return [gathered(list(run)) for run in zip(*map(self._live.perturbed, calls), strict=False)]

        return Scores(gathered(list(map(self._live.answers, calls, batches))), perturbed)

    def _score_cells(self, call: Call, rows: Array, columns: Array) -> tuple[Array, Array]:
        """The call's rows, and where the output has the score of each. One for a whole list is in its first row."""
        chosen = np.flatnonzero((columns == self._ranked.cell) & (rows != PADDING))
        scored, firsts = np.unique(rows[chosen], return_index=True)
        counted = np.flatnonzero(call.counted)
        return call.numbers[counted], chosen[firsts][scored.searchsorted(counted, "right") - 1]
