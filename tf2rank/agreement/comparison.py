"""Runs both sides on calls, and keeps count of what they give, in memory that does not grow with the rows."""

import heapq
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Protocol

import numpy as np

from tf2rank.agreement.calls import Call
from tf2rank.agreement.cells import PADDING, Judgement, is_float, judge, places
from tf2rank.agreement.engines import Answer, Engine
from tf2rank.agreement.findings import OutputAgreement, Refusals, WorstRow, described_row, plain
from tf2rank.agreement.live import LiveTensorFlow
from tf2rank.agreement.ranking import Rankings
from tf2rank.agreement.score_cell import ranked_cell
from tf2rank.agreement.subject import Subject
from tf2rank.agreement.tensorflow_engine import Raises
from tf2rank.agreement.tolerance import Tolerance, distance, typical_size, typical_sizes
from tf2rank.encoding.batch import Batch
from tf2rank.encoding.column import splits_of
from tf2rank.encoding.interface import Output, is_listwise, row_shape
from tf2rank.errors import InputError
from tf2rank.ir.tensor import Array

_ROWS_AT_ONCE = 2048
_WORST_ROWS = 10
_PLOTTED_ROWS = 1000


class Reference(Protocol):
    def answers(self, call: Call, batch: Batch) -> dict[str, Array]:
        """TensorFlow's outputs. It may raise `Raises`."""


class Comparison:
    def __init__(self, subject: Subject, engine: Engine, tolerances: Mapping[str, Tolerance]) -> None:
        self.engine, self.tolerances = engine, tolerances
        self._outputs = subject.package.interface.outputs
        self._listwise = is_listwise(subject.package.interface)
        self._first_values: dict[str, Array] = {}
        self.ranked = ranked_cell(subject.package, subject.options.score)
        self.rankings = Rankings(self.ranked.label) if self.ranked else None
        self.outputs = {o.name: OutputAgreement(o.name, o.dtype, row_shape(o)) for o in self._outputs}
        self.rows_given = self.rows_compared = self.rows_differing = 0
        self.raised = {side: Refusals() for side in ("both", "tensorflow", "ours")}
        self.worst: list[WorstRow] = []
        self.scores: list[tuple[float, float, bool]] = []  # TensorFlow's, ours, and whether the row differs
        self.failing: Call | None = None  # a row that differs, to find the cause with
        self.refused_by_one: Call | None = None  # likewise, a row on which only one side raises

    def run(
        self,
        calls: Iterable[Call],
        reference: Reference,
        on_compared: Callable[[Call, Batch], None] | None = None,
    ) -> None:
        """Recorded answers cannot be asked whether a row raises, or how far rounding moves it."""
        live = reference if isinstance(reference, LiveTensorFlow) else None
        waiting: list[tuple[Call, Batch, dict[str, Array]]] = []
        waiting_rows = 0
        for call in calls:
            self.rows_given += int(call.counted.sum())
            if usable := self._usable(call, reference, live.run if live else None):
                waiting.append(usable)
                waiting_rows += usable[1].row_count
                if on_compared:
                    on_compared(*usable[:2])
            if waiting_rows >= _ROWS_AT_ONCE:
                self._compare_all(waiting, live)
                waiting, waiting_rows = [], 0
        self._compare_all(waiting, live)

    def _usable(
        self, call: Call, reference: Reference, run_reference: Callable[[Call], object] | None
    ) -> tuple[Call, Batch, dict[str, Array]] | None:
        """The part of the call that both sides accept, with TensorFlow's answers."""
        refused = call.failing(lambda part: self.engine.model(part.inputs), InputError)
        for entry, message in refused.items():
            theirs = _complaint(run_reference, call.take([entry])) if run_reference else None
            message = theirs or message
            self.raised["both" if theirs else "ours"].add(call.rows_of(entry).tolist(), message)
            if not theirs:
                self.refused_by_one = self.refused_by_one or call.take([entry])
        if refused and run_reference is None:
            return None
        while kept := [entry for entry in range(len(call)) if entry not in refused and len(call.rows_of(entry))]:
            call = call.take(kept) if refused else call
            batch = self.engine.encoder.read(call.inputs)
            try:
                return call, batch, reference.answers(call, batch)
            except Raises as error:
                assert run_reference is not None
                together = dict.fromkeys(range(len(call)), f"only for the rows together: {error}")
                refused = call.failing(run_reference, Raises) or together
            for entry, message in refused.items():
                self.raised["tensorflow"].add(call.rows_of(entry).tolist(), message)
                self.refused_by_one = self.refused_by_one or call.take([entry])
        return None

    def _compare_all(
        self, waiting: Sequence[tuple[Call, Batch, dict[str, Array]]], live: LiveTensorFlow | None
    ) -> None:
        answers = self.engine.answers([call for call, _, _ in waiting], [batch for _, batch, _ in waiting])
        cells = [
            [_Cells(output, call, batch, expected[output.name], self._listwise) for output in self._outputs]
            for call, batch, expected in waiting
        ]
        for of_output in zip(*cells, strict=True):
            _set_typical_sizes(of_output, by_column=live is not None)
        for of_call, ours in zip(cells, answers, strict=True):
            self._compare(of_call, ours, live)

    def _compare(self, outputs: list["_Cells"], answers: list[Answer], live: LiveTensorFlow | None) -> None:
        call = outputs[0].call

        @cache
        def perturbed() -> list[dict[str, Array]]:
            is_settled = self.rows_differing > _WORST_ROWS
            return [] if is_settled or live is None else live.perturbed(call)

        differs = np.zeros(outputs[0].batch.row_count, bool)
        scores = None
        for cells in outputs:
            name = cells.output.name
            if problem := _mismatch(cells.tensor, [answer.outputs[name] for answer in answers]):
                self.outputs[name].problem = problem
                differs[:] = True
                continue
            tolerance = self.tolerances[name]

            def runs(name: str = name, size: int = cells.expected.size) -> list[Array]:
                return [run[name].ravel() for run in perturbed() if run[name].size == size]

            ways = self._ways(cells, answers)
            judged = [
                judge(ours, cells.expected, tolerance, runs if live else None, cells.typical) for ours in ways.values()
            ]
            wrong = self._count(cells, ways, judged, tolerance)
            differs[np.maximum(cells.rows[wrong], 0)] = True
            if self.ranked and self.ranked.output == name:
                scores = self._rank(cells, list(ways.values())[-1], tolerance)
        differs &= call.counted
        self.rows_compared += int(call.counted.sum())
        self.rows_differing += int(differs.sum())
        if differs.any() and self.failing is None:
            row = next((w.row - 1 for w in self.worst if w.differs), None)
            place = np.argmax(differs & (call.numbers == row) if row in call.numbers[differs] else differs)
            self.failing = call.take([int(splits_of(call.sizes).searchsorted(place, "right")) - 1])
        if scores:
            plotted = zip(scores[1].tolist(), scores[2].tolist(), differs[scores[0]].tolist(), strict=True)
            for point in plotted:
                if len(self.scores) < _PLOTTED_ROWS * (2 if point[2] else 1):
                    self.scores.append(point)

    def _ways(self, cells: "_Cells", answers: list[Answer]) -> dict[str, Array]:
        """Our values for the cells, by how they were computed. The score is a function of its own, so it is one too."""
        ways = {answer.way: answer.outputs[cells.output.name].ravel() for answer in answers}
        if self.ranked and self.ranked.is_score and self.ranked.output == cells.output.name:
            for answer in (answer for answer in answers if answer.score is not None):
                values, chosen = ways[answer.way].copy(), (cells.columns == self.ranked.cell) & (cells.rows != PADDING)
                with np.errstate(all="ignore"):
                    values[chosen] = np.asarray(answer.score)[cells.rows[chosen]]
                ways["as the score"] = values
        return ways

    def _count(self, cells: "_Cells", ways: dict[str, Array], judged: list[Judgement], tolerance: Tolerance) -> Array:
        """Add the cells to their output's figures, and tell which are wrong."""
        found, counted = self.outputs[cells.output.name], cells.counted
        wrong = np.any([one.wrong for one in judged], axis=0) & counted
        unstable = np.any([one.unstable for one in judged], axis=0) & ~wrong
        excused = np.any([one.excused for one in judged], axis=0) & ~wrong & ~unstable
        errors = np.max([one.errors for one in judged], axis=0)
        found.add_cells(Judgement(errors, judged[0].allowed, wrong, excused, unstable), counted)
        if is_float(cells.expected):
            expected = cells.expected.astype(np.float64)
            found.add_errors(expected[counted], errors[counted], tolerance, cells.typical[counted])
        self._note_variation(found, cells, judged[0].allowed)

        with np.errstate(all="ignore"):
            shares = np.nan_to_num(errors / judged[0].allowed, nan=0, posinf=np.inf)
        order = np.lexsort((-shares, ~wrong))
        order = order[counted[order] & (errors[order] > 0)]
        _, firsts = np.unique(cells.rows[order], return_index=True)
        rows = []
        for cell in order[np.sort(firsts)[:_WORST_ROWS]]:
            way = list(ways)[int(np.argmax([one.errors[cell] for one in judged]))]
            rows.append(cells.describe(cell, way, ways[way], errors[cell], judged[0].allowed[cell], wrong[cell]))
        ranked = sorted([*self.worst, *rows], key=_badness)
        self.worst = heapq.nsmallest(_WORST_ROWS, {row.row: row for row in reversed(ranked)}.values(), key=_badness)
        return np.asarray(wrong)

    def _note_variation(self, found: OutputAgreement, cells: "_Cells", allowed: Array) -> None:
        """An output varies if some row is further from the first than the tolerance. NaN proves nothing."""
        is_nan = np.isnan(cells.expected) if is_float(cells.expected) else np.zeros(len(cells.rows), bool)
        if (nans := np.flatnonzero(is_nan & cells.counted & (cells.rows != PADDING))).size:
            found.nan_cells += len(nans)
            found.first_nan_row = found.first_nan_row or int(cells.call.numbers[cells.rows[nans]].min()) + 1
        real = (cells.rows != PADDING) & ~is_nan
        values, columns = cells.expected[real], cells.columns[real]
        if found.varies or not len(values):
            return
        if found.name not in self._first_values:
            self._first_values[found.name] = np.full(cells.output.step.width, values[0], values.dtype)
            self._first_values[found.name][columns[::-1]] = values[::-1]
        first = self._first_values[found.name][columns]
        moved = distance(values.astype(np.float64), first) > allowed[real] if is_float(values) else values != first
        found.varies = bool(moved.any())

    def _rank(self, cells: "_Cells", ours: Array, tolerance: Tolerance) -> tuple[Array, Array, Array]:
        assert self.ranked is not None and self.rankings is not None
        chosen = np.flatnonzero((cells.columns == self.ranked.cell) & (cells.rows != PADDING) & cells.counted)
        rows, firsts = np.unique(cells.rows[chosen], return_index=True)
        expected, ours = cells.expected[chosen[firsts]].astype(np.float64), ours[chosen[firsts]].astype(np.float64)
        noise = replace(tolerance, given_rtol=None, given_atol=None).allowed(expected, cells.typical[chosen[firsts]])
        self.rankings.add(expected, ours, noise, None if cells.call.query_ids is None else cells.call.query_ids[rows])
        return rows, expected, ours


class _Cells:
    """One output of one call, flattened."""

    def __init__(self, output: Output, call: Call, batch: Batch, tensor: Array, listwise: bool) -> None:
        self.output, self.call, self.batch = output, call, batch
        self.tensor, self.expected = tensor, tensor.ravel()  # TensorFlow's
        self.rows, self.columns = places(output, batch, listwise)
        self.counted: Array = call.counted[self.rows] | (self.rows == PADDING)
        self.typical = np.zeros(len(self.rows))

    def describe(self, cell: int, way: str, ours: Array, error: float, allowed: float, differs: bool) -> WorstRow:
        row = max(int(self.rows[cell]), 0)
        place = (int(self.call.numbers[row]) + 1, self.output.name, int(self.columns[cell]))
        values = (plain(self.expected[cell]), plain(ours[cell]), float(error), float(allowed))
        return WorstRow(*place, way, *values, bool(differs), described_row(self.batch, row))


def _set_typical_sizes(calls: Sequence[_Cells], by_column: bool) -> None:
    """Taken over many calls, as one may be a single row. A small column needs the allowance for rounding."""
    calls = [cells for cells in calls if is_float(cells.expected) and len(cells.expected) == len(cells.rows)]
    if not calls:
        return
    values, width = np.concatenate([cells.expected for cells in calls]).astype(np.float64), calls[0].output.step.width
    if by_column:
        sizes = typical_sizes(values, np.concatenate([cells.columns for cells in calls]), width)
    else:
        sizes = np.full(width, typical_size(values))
    for cells in calls:
        cells.typical = sizes[cells.columns]


def _complaint(run_reference: Callable[[Call], object], call: Call) -> str | None:
    try:
        run_reference(call)
    except Raises as error:
        return str(error) or "no reason given"
    return None


def _badness(row: WorstRow) -> tuple[bool, float]:
    return not row.differs, -(row.error / row.allowed if row.allowed else np.inf)


def _mismatch(expected: Array, answers: list[Array]) -> str | None:
    for ours in answers:
        if ours.shape != expected.shape:
            return f"its shape is {list(ours.shape)}, and in TensorFlow {list(expected.shape)}"
        if ours.dtype != expected.dtype and expected.dtype.name != "bfloat16":  # NumPy has no bfloat16 of its own
            return f"its dtype is {ours.dtype}, and in TensorFlow {expected.dtype}"
    return None
