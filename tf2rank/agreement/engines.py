"""Our side: the package, run by one of the engines."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tf2rank.agreement.calls import Call
from tf2rank.agreement.sample import concatenated
from tf2rank.agreement.vespa_engine import SCORE, run_in_profiles
from tf2rank.encoding.batch import Batch
from tf2rank.encoding.column import splits_of
from tf2rank.encoding.encoder import Encoder
from tf2rank.errors import InputError
from tf2rank.ir.tensor import Array
from tf2rank.ir.walk import postorder
from tf2rank.model import Model
from tf2rank.runtime.scorer import Scorer
from tf2rank.vespa import Package

ENGINES = ("numpy", "compiled", "vespa")

# Running a row alone costs far more than its share of a batch, so only the first are run both ways.
_MOST_ALONE, _FEWEST_ALONE, _NODES_RUN_ALONE = 1024, 8, 10_000


@dataclass(frozen=True)
class Answer:
    way: str  # how the rows were run
    outputs: dict[str, Array]
    score: Array | None = None  # of each row, from the function that Vespa ranks by


class Engine:
    def __init__(self, name: str, package: Package, folder: Path) -> None:
        if name not in ENGINES:
            raise InputError(f"there is no engine {name!r}; choose from {', '.join(ENGINES)}")
        self.name, self._package, self._folder = name, package, folder
        program = package.program
        self.encoder = Encoder(package.interface, program.precomputed)

        # Vespa never raises, so for it NumPy tells which rows the model refuses.
        self.model = Model(package, "compiled" if name == "compiled" else "numpy")
        results = program.results | ({} if program.score is None else {SCORE: program.score})
        self._scorer = Scorer(replace(program, results=results), self.encoder, name.replace("vespa", "numpy"), 1)
        self._has_own_score = program.score not in (None, *program.results.values())
        self._left_to_run_alone = min(
            max(_NODES_RUN_ALONE // len(postorder(results.values()) or [0]), _FEWEST_ALONE), _MOST_ALONE
        )

    def answers(self, calls: Sequence[Call], batches: Sequence[Batch]) -> list[list[Answer]]:
        """For each call, what each way of running it gives."""
        if self.name == "vespa":
            return self._in_vespa(batches) if batches else []
        return [self._in_python(call, batch) for call, batch in zip(calls, batches, strict=True)]

    def _in_python(self, call: Call, batch: Batch) -> list[Answer]:
        answers = [Answer("as a batch", self.model(call.inputs))]
        alone = range(min(len(call), self._left_to_run_alone))
        if alone or self._has_own_score:
            self._left_to_run_alone -= len(alone)
            starts = splits_of(call.sizes if batch.list_sizes is None else batch.list_sizes).tolist()
            parts = []
            for entry in (entry for entry in alone if starts[entry] < starts[entry + 1]):
                part, rows = self.encoder.read(call.alone(entry)), range(starts[entry], starts[entry + 1])
                parts.append(part if part.row_count == len(rows) else _rows_of(batch, rows))  # alone it has no padding
            if len(alone) < len(call):
                parts.append(_rows_of(batch, range(starts[len(alone)], batch.row_count)))
            found = [(self._scorer.results(part), part.row_count) for part in parts]
            results = {
                name: np.concatenate([_for_each(own[name], count) for own, count in found]) for name in found[0][0]
            }
            answers.insert(0, self._answer("row by row", batch, results))
        return answers

    def _in_vespa(self, batches: Sequence[Batch]) -> list[list[Answer]]:
        """The user's profiles that inherit the model's, and change what it reads, are judged too."""
        whole = _joined(batches)
        fields = self.encoder.fields(whole, list(self._package.features))
        profiles = run_in_profiles(self._folder, self._package, fields, whole.row_count)
        ways = {name: "in Vespa" + f", in the profile {name}" * (name != self._package.name) for name in profiles}
        starts = splits_of(np.array([batch.row_count for batch in batches]))
        return [
            [
                self._answer(
                    ways[profile], batch, {name: rows[start:][: batch.row_count] for name, rows in own.items()}
                )
                for profile, own in reversed(profiles.items())
            ]
            for batch, start in zip(batches, starts, strict=False)
        ]

    def _answer(self, way: str, batch: Batch, results: dict[str, Array]) -> Answer:
        return Answer(way, self.encoder.outputs(batch, results), results.get(SCORE))


def _for_each(values: Array, row_count: int) -> Array:
    return np.broadcast_to(values, (row_count, *values.shape[1:]))


def _rows_of(batch: Batch, span: range) -> Batch:
    rows = np.arange(span.start, span.stop)
    return Batch(
        len(rows), {name: c.with_row_count(batch.row_count).take_rows(rows) for name, c in batch.features.items()}
    )


def _joined(batches: Sequence[Batch]) -> Batch:
    """Deploying takes seconds, so many calls go to Vespa as one."""
    features = {
        name: concatenated([batch.features[name].with_row_count(batch.row_count) for batch in batches])
        for name in batches[0].features
    }
    return Batch(sum(batch.row_count for batch in batches), features)
