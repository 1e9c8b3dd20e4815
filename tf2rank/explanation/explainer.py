"""From a model and rows to each feature's contribution."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from tf2rank.errors import InputError
from tf2rank.explanation.features import cell_labels, credit_features
from tf2rank.explanation.path import Path
from tf2rank.ir.tensor import Array, Rows
from tf2rank.ir.walk import inputs_of
from tf2rank.passes.gradient.inputs import differentiated
from tf2rank.passes.interpolation import baseline_name, interpolate
from tf2rank.replay import HitReader, HitRows
from tf2rank.runner import Runner

METHODS = ("gradient", "integrated")


@dataclass(frozen=True, eq=False)
class Explanation:
    """Each array has one entry for each row: scores = baseline_scores + the contributions + missed."""

    method: str
    scores: Array
    baseline_scores: Array
    contributions: dict[str, Array]  # by feature
    cells: dict[str, Array]  # the contributions of vector features once more, in the features' shapes
    missed: Array
    labels: dict[str, list[str]] = field(default_factory=dict)  # what each cell of a feature is bound to, row-major


def explain(
    model: Any,
    rows: Mapping[str, Any],
    method: str = "gradient",
    baseline: Mapping[str, Any] | None = None,
    of: str | None = None,
) -> Explanation:
    """What each feature added to each row's score, compared with a baseline.

    `rows` has one entry for each query-document pair under each feature's name, or serialized records. `baseline` is
    one such row, or one for each row; without it, numbers and embeddings are zeros and a tree has its mean value.
    `method` is "gradient", for gradient times the difference from the baseline, or "integrated". `of` chooses the
    number to explain, such as "y[1]", where that is not the model's score.
    """
    if not hasattr(model, "explain"):
        raise InputError(f"explain takes a Model, as tf2rank.convert and tf2rank.load give it; not {model!r:.60}")
    explanation: Explanation = model.explain(rows, method, baseline, of)
    return explanation


@dataclass(frozen=True)
class Explainer:
    """`explain` with all but the rows given."""

    model: Any
    method: str
    baseline: Mapping[str, Any] | None
    of: str | None

    def __call__(self, rows: Mapping[str, Any]) -> Explanation:
        return explain(self.model, rows, self.method, self.baseline, self.of)


class Explaining:
    """The work of `explain`, prepared once for many calls."""

    def __init__(
        self, runner: Runner, method: str, baseline: Mapping[str, Any] | HitRows | None, of: str | None
    ) -> None:
        if method not in METHODS:
            raise InputError(f"there is no method {method!r}; choose one of {', '.join(METHODS)}")
        if not isinstance(of, str | None):
            raise InputError(f"of= takes an output and an index as text, such as 'y[1]', not {of!r}")
        self._method, self._of, self._baseline = method, of, baseline
        self._runner, self._encoder, self._package = runner, runner.encoder, runner.package
        self._labels = cell_labels(self._package)
        self._paths: dict[bool, Path] = {}
        self._scores = {True: differentiated(self._package.program, self._package.interface, of)}

    def __call__(self, rows: Mapping[str, Any] | HitRows) -> Explanation:
        count, inputs, path = self._prepared(rows)
        baseline_scores = path.scores(inputs, np.arange(count), np.zeros(count))
        scores, credit = path.scores_and_slopes(inputs, np.arange(count), np.ones(count))
        if self._method == "integrated":
            credit = path.integrated(inputs, count)
        by_field = {name: credit[:, columns] for name, columns in path.columns.items()}
        with np.errstate(all="ignore"):
            totals, cells = credit_features(self._encoder.interface, by_field, count)
            missed = scores - baseline_scores - sum(totals.values())
        labels = {name: labels for name, labels in self._labels.items() if name in totals}
        return Explanation(self._method, scores, baseline_scores, totals, cells, missed, labels)

    def _prepared(self, rows: Mapping[str, Any] | HitRows) -> tuple[int, dict[str, Rows], Path]:
        """Hits may lack the features behind a stored field. Then that field is credited in their place."""
        names = list(inputs_of([self._scores[True]]))
        hits = [given for given in (rows, self._baseline) if isinstance(given, HitRows)]
        unlogged = [(given, [name for name in names if name not in given.fields]) for given in hits]
        by_features = all(self._reader.encodable(given, lacking) == lacking for given, lacking in unlogged)
        if by_features not in self._scores:
            stored = replace(self._package.program, precomputed={})
            self._scores[False] = differentiated(stored, self._package.interface, self._of)
        score = self._scores[by_features]
        if by_features not in self._paths:
            interpolated = interpolate(score, self._encoder.interface.fields, has_baseline=self._baseline is not None)
            self._paths[by_features] = Path(interpolated)
        names = list(inputs_of([score]))
        count, inputs = self._fields(rows, names)
        if self._baseline is not None:
            baseline_rows, baseline = self._fields(self._baseline, names)
            if baseline_rows not in (1, count):
                raise InputError(f"the baseline has {baseline_rows} rows; give one, or one for each of the {count}")
            inputs |= {baseline_name(name): values for name, values in baseline.items()}
        return count, inputs, self._paths[by_features]

    @cached_property
    def _reader(self) -> HitReader:
        return HitReader(self._runner)

    def _fields(self, rows: Mapping[str, Any] | HitRows, names: list[str]) -> tuple[int, dict[str, Rows]]:
        if not isinstance(rows, HitRows):
            batch = self._encoder.read_rows(rows)
            return batch.row_count, self._encoder.fields(batch, names)
        fields = rows.fields | self._reader.encoded(rows, [name for name in names if name not in rows.fields])
        return len(rows), {name: fields[name] for name in names}
