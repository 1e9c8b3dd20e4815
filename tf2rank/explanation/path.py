"""A score on the way from the baseline to each row, and its integrated gradients."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np

from tf2rank.evaluator import Plan, count_rows
from tf2rank.evaluator.rows import select_rows
from tf2rank.ir.nodes import Call, Node
from tf2rank.ir.tensor import Array, MappedRows, Rows
from tf2rank.ir.walk import postorder
from tf2rank.passes.gradient import gradients
from tf2rank.passes.interpolation import Interpolated

_POINTS_AT_ONCE = 1024
_CELLS_AT_ONCE = 1 << 22  # in any one tensor
_ROWS_AT_ONCE = 16

# Each row starts with a few equal steps. Those whose slope does not account for their change in score are halved.
_FIRST_STEPS = 8
_MAX_STEPS = 4096
_SHORTEST_STEP = 2.0**-20  # what still changes over one of these is a jump
_ROUNDING = 2.0**-23

# As shares of the row's change in score: what all steps together may miss, and what they may misplace.
_MISSED = 0.002
_MISPLACED = 0.02


class Path:
    """The cells of all alphas are laid side by side, as the columns of one array."""

    def __init__(self, interpolated: Interpolated) -> None:
        self._alphas = interpolated.alphas
        self._score = Plan([interpolated.score])
        self._score_and_slopes = Plan(
            [interpolated.score, *gradients(interpolated.score, list(interpolated.alphas.values()))]
        )
        built = [node for node in postorder([interpolated.score]) if node.side and not _is_product(node)]
        largest = max((node.type.block_size for node in built), default=1)
        self._points = min(_POINTS_AT_ONCE, max(1, _CELLS_AT_ONCE // largest))
        self.columns: dict[str, slice] = {}
        self.width = 0
        for name, alpha in interpolated.alphas.items():
            self.columns[name] = slice(self.width, self.width + alpha.type.block_size)
            self.width += alpha.type.block_size

    def scores(self, inputs: Mapping[str, Rows], rows: Array, settings: Array) -> Array:
        """For each point: a row's number, and one setting for all alphas or a setting for each."""
        return self._evaluate(self._score, inputs, rows, settings)[:, 0]

    def scores_and_slopes(self, inputs: Mapping[str, Rows], rows: Array, settings: Array) -> tuple[Array, Array]:
        values = self._evaluate(self._score_and_slopes, inputs, rows, settings)
        return values[:, 0], values[:, 1:]

    def _evaluate(self, plan: Plan, inputs: Mapping[str, Rows], rows: Array, settings: Array) -> Array:
        settings = np.broadcast_to(settings[:, None] if settings.ndim == 1 else settings, (len(rows), self.width))
        blocks = [] if len(rows) else [np.zeros((0, 1 + self.width))]
        for start in range(0, len(rows), self._points):
            chosen, chosen_alphas = rows[start : start + self._points], settings[start : start + self._points]
            given = {name: _chosen_rows(values, chosen) for name, values in inputs.items()}
            for name, alpha in self._alphas.items():
                given[alpha.name] = chosen_alphas[:, self.columns[name]].reshape(len(chosen), *alpha.type.shape)
            flat = [np.asarray(values, np.float64).reshape(count_rows(values), -1) for values in plan(given)]
            blocks.append(np.hstack([np.broadcast_to(values, (len(chosen), values.shape[1])) for values in flat]))
        return np.vstack(blocks)

    def integrated(self, inputs: Mapping[str, Rows], row_count: int) -> Array:
        """For each row and each alpha, the integral of the score's slope."""
        totals = np.zeros((row_count, self.width))
        with np.errstate(all="ignore"):
            for start in range(0, row_count, _ROWS_AT_ONCE):
                steps = self._refined(inputs, np.arange(start, min(start + _ROWS_AT_ONCE, row_count)))
                for jump in steps.jumps():
                    self._credit_jump(inputs, steps, jump)
                np.add.at(totals, steps.row, steps.credit)
        return totals

    def _refined(self, inputs: Mapping[str, Rows], rows: Array) -> _Steps:
        marks = np.linspace(0, 1, _FIRST_STEPS + 1)
        scores = self.scores(inputs, rows.repeat(len(marks)), np.tile(marks, len(rows))).reshape(len(rows), -1)
        starts, lengths = np.tile(marks[:-1], len(rows)), np.full(len(rows) * _FIRST_STEPS, 1 / _FIRST_STEPS)
        steps = self._steps(
            inputs, rows.repeat(_FIRST_STEPS), starts, lengths, scores[:, :-1].ravel(), scores[:, 1:].ravel()
        )
        while (is_coarse := steps.too_coarse()).any():
            old = steps.where(is_coarse)
            halves = self._steps(
                inputs,
                np.tile(old.row, 2),
                np.concatenate([old.start, old.start + old.length / 2]),
                np.tile(old.length / 2, 2),
                np.concatenate([old.score_before, old.score_halfway]),
                np.concatenate([old.score_halfway, old.score_after]),
            )
            steps = steps.where(~is_coarse).followed_by(halves)
        return steps

    def _steps(
        self, inputs: Mapping[str, Rows], rows: Array, starts: Array, lengths: Array, before: Array, after: Array
    ) -> _Steps:
        halfway, slopes = self.scores_and_slopes(inputs, rows, starts + lengths / 2)
        return _Steps(rows, starts, lengths, before, halfway, after, slopes * lengths[:, None])

    def _credit_jump(self, inputs: Mapping[str, Rows], steps: _Steps, jump: int) -> None:
        """No slope tells who caused a jump. Moving only some of the alphas across it does, half of them at a time."""
        before, after = steps.score_before[jump], steps.score_after[jump]
        waiting = [(0, before, self.width, after)]
        while waiting:
            first, without, end, with_all = waiting.pop()
            if end - first == 1 or not abs(with_all - without) > _MISSED * abs(after - before):
                steps.credit[jump, first:end] = (with_all - without) / (end - first)
            else:
                middle = (first + end) // 2
                settings = steps.start[jump] + (np.arange(self.width) < middle) * steps.length[jump]
                [with_half] = self.scores(inputs, steps.row[jump : jump + 1], settings[None])
                waiting += [(first, without, middle, with_half), (middle, with_half, end, with_all)]


@dataclass(frozen=True)
class _Steps:
    """Stretches of the way, for several rows. Each array has one entry for each stretch."""

    row: Array
    start: Array
    length: Array
    score_before: Array
    score_halfway: Array
    score_after: Array
    credit: Array  # for each alpha

    def where(self, chosen: Array) -> _Steps:
        return _Steps(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def followed_by(self, other: _Steps) -> _Steps:
        return _Steps(*(np.concatenate([getattr(self, f.name), getattr(other, f.name)]) for f in fields(self)))

    def errors(self) -> Array:
        """The change in score that the credit leaves out, unless rounding can account for it."""
        errors = self.score_after - self.score_before - self.credit.sum(axis=1)
        return np.where(np.abs(errors) <= _ROUNDING * np.abs(self.score_halfway), 0, errors)

    def of_row(self, values: Array) -> Array:
        """For each step, the sum over all steps of its row."""
        group = self.row - self.row.min()
        return np.asarray(np.bincount(group, values)[group])

    def change(self) -> Array:
        return np.asarray(np.abs(self.of_row(self.score_after - self.score_before)))

    def too_coarse(self) -> Array:
        """The steps to halve: in each row that is not yet good enough, those with more than their share of error."""
        errors = np.where(self.length > _SHORTEST_STEP, self.errors(), 0)
        change, count, misplaced = self.change(), self.of_row(np.ones(len(errors))), self.of_row(np.abs(errors))
        is_off = (np.abs(self.of_row(errors)) > _MISSED * change) | (misplaced > _MISPLACED * change)
        is_off &= misplaced > _ROUNDING * self.of_row(np.abs(self.score_halfway))  # rounding only grows with more steps
        return np.asarray(is_off & (count < _MAX_STEPS) & (errors != 0) & (np.abs(errors) >= misplaced / count / 2))

    def jumps(self) -> list[int]:
        """The steps that are as short as can be, and still miss enough to matter."""
        is_shortest = self.length <= _SHORTEST_STEP
        matters = np.abs(self.errors()) * self.of_row(is_shortest) > _MISSED * self.change()
        return [int(step) for step in np.flatnonzero(is_shortest & matters)]


def _is_product(node: Node) -> bool:
    """The largest ones are summed at once, and never built."""
    return isinstance(node, Call) and node.function == "*"


def _chosen_rows(values: Rows, chosen: Array) -> Rows:
    if count_rows(values) == 1:
        return values
    return select_rows(values, chosen) if isinstance(values, MappedRows) else np.take(values, chosen, axis=0)
