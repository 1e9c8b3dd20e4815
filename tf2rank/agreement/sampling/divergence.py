"""Differential testing: the search for rows on which a package and a new conversion give different answers."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from tf2rank.agreement.cells import is_float
from tf2rank.agreement.changes import changed_sites
from tf2rank.agreement.coverage.probes import Keys
from tf2rank.agreement.coverage.sites import find_sites
from tf2rank.agreement.findings import described_row, plain, row_text
from tf2rank.agreement.sample import Sample
from tf2rank.agreement.sampling import corners
from tf2rank.agreement.sampling.bisection import next_to_refusals
from tf2rank.agreement.sampling.sampler import MOST_DIRECTED_ROWS, RANDOM_ROWS, Sampler
from tf2rank.agreement.sampling.search import MOST_CANDIDATES, Search
from tf2rank.agreement.tolerance import Tolerance, distance, typical_sizes
from tf2rank.agreement.trial import Trial
from tf2rank.ir.tensor import Array
from tf2rank.vespa import Package

_SCORE, _REFUSAL = "the score", "a refusal"
_APART = 2  # times the tolerance: two answers that are further apart cannot both agree with TensorFlow
_PLAINLY_APART = 200  # no allowance for rounding goes as far
_KEPT_ROWS, _ENOUGH_ROWS = 8, 3
_SIZES = (3.0, 10.0, 100.0, 1e3, 1e4, 1e5)  # of the floats in each generation's new rows
_GROWTH = (1, 2, -2, 0.5)
_MOST_HASHED = 1 << 22  # values that are tried to find one for a changed bucket


class Divergent(NamedTuple):
    rows: Sample
    example: str | None  # one of them, in words


class _Answers(NamedTuple):
    values: dict[str, Array]  # by output, as (rows, cells); arbitrary in a refused row
    is_refused: Array
    is_beyond_limits: Array


def divergent_rows(sampler: Sampler, fresh: Package, tolerances: Mapping[str, Tolerance], may_scale: bool) -> Divergent:
    """With `may_scale`, rows are also scaled up to enlarge a small difference. That enlarges rounding errors too."""
    ours, rows = sampler.trial, sampler.rows
    if not ours.reads_like(fresh.interface):
        return Divergent(rows.draw(0), None)
    theirs = Trial(fresh.program, fresh.interface, ours.max_list_length)
    best = Divergence(ours, theirs, tolerances, rows.draw(0))
    for candidates in _candidates(sampler, theirs):
        best.offer(candidates)
        if best.is_enough:
            break
    for generation in range(len(_SIZES) if may_scale else 0):
        if not best.is_enough:
            best.offer(theirs.finite(ours.finite(_offspring(sampler, best.rows, generation))))
    return best.found()


def _candidates(sampler: Sampler, theirs: Trial) -> Iterator[Sample]:
    """First at the places that differ, and then all over the package."""
    ours, rows = sampler.trial, sampler.rows
    yield (random_rows := rows.draw(RANDOM_ROWS))
    yield Sample.joined(
        [corners.blank_rows(rows), corners.tied_rows(rows), *corners.long_lists(rows, sampler.mentions)]
    )
    yield next_to_refusals(rows)
    their_sites = find_sites(theirs, sampler.mentions)
    our_changes = changed_sites(sampler.sites, ours.order, their_sites, theirs.order)
    their_changes = changed_sites(their_sites, theirs.order, sampler.sites, ours.order)
    for trial, own in ((ours, our_changes), (theirs, their_changes), (ours, sampler.sites)):
        tables = [len(site.probe.keys) for site in own if isinstance(site.probe, Keys) and own is not sampler.sites]
        search = Search(rows, trial, own, MOST_DIRECTED_ROWS)
        search.offer(random_rows, is_used=True)
        yield from search.rounds(persistence=min(8 * max(tables, default=0), _MOST_HASHED) // MOST_CANDIDATES)


def _offspring(sampler: Sampler, parents: Sample, generation: int) -> Sample:
    """The rows that differ most, crossed with new ones and scaled, and new rows of growing size."""
    rows, random = sampler.rows, sampler.rows.random
    children = rows.draw(RANDOM_ROWS, 0)
    factors = np.full((children.count, 1), _SIZES[generation])
    if parents.count:
        shares = random.choice([0, 0.5, 0.9, 1], (children.count, 1))
        is_new = shares == 0
        groups = {tuple(group): random.random((children.count, 1)) < shares for group in rows.groups()}
        masks = {name: mask for group, mask in groups.items() for name in group}
        masks |= {n: random.random(c.values.shape) < shares for n, c in children.columns.items() if c.splits is None}
        children = children.crossed(parents.take(random.integers(parents.count, size=children.count)), masks)
        factors = np.where(is_new, factors, random.choice(_GROWTH, (children.count, 1)))
    floats = {n: c.values for n, c in children.columns.items() if c.values.dtype.kind == "f" and c.splits is None}
    centres = {name: rows.hints[name].centre for name in floats}
    with np.errstate(over="ignore"):
        scaled = {
            n: (centres[n] + (values - centres[n]) * factors).astype(values.dtype) for n, values in floats.items()
        }
    return children.with_values(scaled)


class Divergence:
    """The rows on which the two are furthest apart, in multiples of the tolerance."""

    def __init__(self, ours: Trial, theirs: Trial, tolerances: Mapping[str, Tolerance], nothing: Sample) -> None:
        self._ours, self._theirs = ours, theirs
        self._tolerances = {**tolerances, _SCORE: max(tolerances.values(), key=lambda tolerance: tolerance.epsilon)}
        self._typical: dict[str, Array] = {}
        self.rows, self._gaps = nothing, np.zeros(0)

    @property
    def is_enough(self) -> bool:
        return bool(np.count_nonzero(self._gaps > _PLAINLY_APART) >= _ENOUGH_ROWS)

    @property
    def largest_gap(self) -> float:
        return float(self._gaps.max(initial=0))

    def offer(self, sample: Sample) -> None:
        for part in sample.parts(self._ours.rows_at_once()):
            gaps = np.concatenate(
                [self._gaps, np.max([gaps.max(axis=1) for gaps in self._compared(part)[2].values()], 0)]
            )
            kept = np.argsort(-gaps, kind="stable")[: min(_KEPT_ROWS, np.count_nonzero(gaps))]
            self.rows, self._gaps = Sample.joined([self.rows, part]).take(kept), gaps[kept]

    def found(self) -> Divergent:
        rows = self.rows.take(np.flatnonzero(self._gaps > 1))
        if self.largest_gap <= _APART:
            return Divergent(rows, None)
        ours, theirs, gaps = self._compared(first := rows.first(1))
        name = max(gaps, key=lambda name: float(gaps[name].max()))
        if name == _REFUSAL:
            told = ["an error" if one.is_refused[0] else "no error" for one in (ours, theirs)]
        else:
            told = [f"{plain(one.values[name][0, gaps[name].argmax()])!r} as {name}" for one in (ours, theirs)]
        row = row_text(described_row(first.batch(self._ours.interface.features), 0))
        return Divergent(rows, f"for {row} it gives {told[0]}, and a new conversion {told[1]}")

    def _compared(self, sample: Sample) -> tuple[_Answers, _Answers, dict[str, Array]]:
        ours, theirs = _answers(self._ours, sample), _answers(self._theirs, sample)
        is_one_sided = (ours.is_refused != theirs.is_refused) & ~ours.is_beyond_limits & ~theirs.is_beyond_limits
        gaps = {_REFUSAL: np.where(is_one_sided, np.inf, 0)[:, None]}
        is_compared = ~ours.is_refused & ~theirs.is_refused
        for name, expected in theirs.values.items():
            if name in ours.values and ours.values[name].shape == expected.shape:
                gaps[name] = np.where(is_compared[:, None], self._gaps_in(name, ours.values[name], expected), 0)
        return ours, theirs, gaps

    def _gaps_in(self, name: str, ours: Array, expected: Array) -> Array:
        if not is_float(expected):
            return np.where(ours != expected, np.inf, 0)
        expected, width = expected.astype(np.float64), expected.shape[1]
        if name not in self._typical:
            self._typical[name] = typical_sizes(expected.ravel(), np.arange(expected.size) % width, width)
        with np.errstate(all="ignore"):
            gaps = distance(ours.astype(np.float64), expected) / self._tolerances[name].allowed(
                expected, self._typical[name]
            )
        return np.asarray(np.nan_to_num(gaps, nan=0, posinf=np.inf))


def _answers(trial: Trial, sample: Sample) -> _Answers:
    frame, places, refused = trial.encodable_frame(sample, trial.output_nodes)
    refused |= {int(places[row]): why for row, why in frame.failed_checks.items()}
    is_refused, is_beyond_limits = np.zeros((2, sample.count), bool)
    is_refused[list(refused)] = True
    is_beyond_limits[trial.beyond_our_limits(sample, refused)] = True
    found = frame.outputs() if frame.count else {}
    if trial.program.score is not None and frame.count:
        found[_SCORE] = frame.cells(trial.program.score).values
    values = {}
    for name, cells in found.items():
        values[name] = np.zeros((sample.count, cells.size // len(places)), cells.dtype)
        values[name][places] = cells.reshape(len(places), -1)
    return _Answers(values, is_refused, is_beyond_limits)
