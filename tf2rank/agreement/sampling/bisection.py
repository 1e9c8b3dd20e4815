"""Finding the inputs next to a threshold, or to a refusal, by bisection: whatever the model computes on the way."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from tf2rank.agreement.coverage.probes import ABOVE, BELOW, Threshold
from tf2rank.agreement.sample import Sample
from tf2rank.agreement.sampling.random_rows import RandomRows
from tf2rank.agreement.trial import Frame, Trial
from tf2rank.ir.tensor import Array

_BASES = 12
_FACTORS = (1, 0, 3, 0.1, 10, 1e-3, 100, 1e4, 1e6, 1e9)  # the mildest first
_DISTANCES = (1e2, 1e4, 1e6, 1e9)
_NEXT_TO_ZERO = 1e-7  # anything smaller may underflow
_STEPS = 56
_AT_ONCE = 256  # thresholds
_MOST_GROUPS = 256  # of thresholds that read the same features
_MOST_FEATURES = 64


def next_to_thresholds(rows: RandomRows, trial: Trial, probes: Sequence[Threshold]) -> Sample:
    """Two rows for each threshold that can be crossed, one on each side."""
    groups: dict[tuple[str, ...], list[Threshold]] = {}
    for probe in probes:
        groups.setdefault(_varied_features(rows, trial, probe), []).append(probe)
    bases = rows.tame(_BASES)
    bracketed: list[Threshold] = []
    lows, highs = [bases.first(0)], [bases.first(0)]
    for names, own in list(groups.items())[:_MOST_GROUPS]:
        found, low, high = _brackets(trial, own, _variations(rows, bases, names))
        bracketed, lows, highs = [*bracketed, *found], [*lows, low], [*highs, high]
    parts = zip(Sample.joined(lows).parts(_AT_ONCE), Sample.joined(highs).parts(_AT_ONCE), strict=True)
    made = [_next_to(trial, bracketed[at * _AT_ONCE :][:_AT_ONCE], *ends) for at, ends in enumerate(parts)]
    return trial.finite(Sample.joined([bases.first(0), *made]))


def next_to_refusals(rows: RandomRows) -> Sample:
    """For each number that can be too large or too small: the last accepted value, and the first refused one."""
    trial, bases = rows.trial, rows.tame(_BASES)
    lows, highs = [bases.first(0)], [bases.first(0)]
    for name in list(rows.hints)[:_MOST_FEATURES]:
        row = bases.take(np.argsort([len(items) == 0 for items in bases.columns[name].by_row()], kind="stable")[:1])
        old = row.columns[name].values
        for sign in (1, -1) if old.size and old.dtype.kind in "fiu" else ():
            far = Sample.joined(
                [row.with_values({name: _as_dtype(old.astype(np.float64) + sign * x, old.dtype)}) for x in _DISTANCES]
            )
            refused = trial.refused(far)
            if found := sorted(refused.keys() - trial.beyond_our_limits(far, refused)):
                lows.append(row)
                highs.append(far.take(found[:1]))

    def ends_of(middle: Sample) -> Array:
        is_refused = np.isin(np.arange(middle.count), list(trial.refused(middle)))
        return np.array([~is_refused, is_refused])

    ends = _bisected(Sample.joined(lows), Sample.joined(highs), ends_of)
    return Sample.joined([trial.finite(ends), trial.within_our_limits(ends.take(list(trial.refused(ends))))])


def _varied_features(rows: RandomRows, trial: Trial, probe: Threshold) -> tuple[str, ...]:
    """Its numbers, without the ids unless it has no others."""
    names = sorted(trial.features_behind(*probe.sources))
    numeric = [hints for hints in map(rows.hints.__getitem__, names) if hints.feature.dtype not in ("string", "bool")]
    amounts = [hints for hints in numeric if np.isinf(hints.count).any() and not hints.words]
    return tuple(hints.feature.name for hints in amounts or numeric)


def _variations(rows: RandomRows, bases: Sample, names: Iterable[str]) -> Sample:
    """The bases, and then the same rows again and again with other numbers in these features."""
    made = [bases]
    for factor in _FACTORS:
        for sign in (np.positive, np.abs, lambda values: -np.abs(values)):
            values = {}
            for name in names:
                old = bases.columns[name].values
                new = rows.drawer(name).draw(np.zeros(len(old), bool)).astype(np.float64)
                values[name] = _as_dtype(factor * sign(new), old.dtype)
            made.append(bases.with_values(values))
    return Sample.joined(made)


def _as_dtype(numbers: Array, dtype: np.dtype[np.generic]) -> Array:
    limits = np.finfo(dtype.name) if dtype.kind == "f" else np.iinfo(dtype.name)
    low, high = max(float(limits.min), -(2.0**53)), min(float(limits.max), 2.0**53)
    return np.asarray(numbers.clip(low, high).astype(dtype))


def _frame(trial: Trial, probes: Iterable[Threshold], sample: Sample) -> tuple[Frame, Array]:
    nodes = [node for probe in probes for source in probe.sources for node in trial.nodes_behind(source)]
    return trial.encodable_frame(sample, nodes)[:2]


def _brackets(trial: Trial, probes: Sequence[Threshold], varied: Sample) -> tuple[list[Threshold], Sample, Sample]:
    """The thresholds that lie between some base and a variation of it, with those two rows."""
    frame, places = _frame(trial, probes, varied)
    found, ends = [], []
    for probe in probes if frame.count else ():
        counts: Array = np.full(varied.count, np.nan)
        counts[places] = probe.cells_above(frame)
        counts = counts.reshape(-1, _BASES)
        if (crossing := np.flatnonzero(np.abs(counts - counts[0]) > 0)).size:
            found.append(probe)
            ends.append(crossing[0])
    return found, varied.take(np.array(ends, np.intp) % _BASES), varied.take(ends)


def _next_to(trial: Trial, probes: Sequence[Threshold], low: Sample, high: Sample) -> Sample:
    """Row i of each sample is for probe i. An inexact one stops as soon as both of its rows are near."""
    frame, _ = _frame(trial, probes, low)
    starts = [probe.cells_above(frame)[row] for row, probe in enumerate(probes)]
    near = np.zeros((2, len(probes)), bool)

    def ends_of(middle: Sample) -> Array:
        frame, places = _frame(trial, probes, middle)
        ends = np.zeros_like(near)
        for at, row in enumerate(places.tolist()):
            if not near[:, row].all():
                end = int(probes[row].cells_above(frame)[at] != starts[row])
                events = {} if probes[row].is_exact else probes[row].observe(frame, ())
                ends[end, row], near[end, row] = True, (events.get(BELOW, 0) | events.get(ABOVE, 0)) >> at & 1
        return ends

    found = _bisected(low, high, ends_of)
    frame, places = _frame(trial, probes, found)
    for row, probe in enumerate(probes):
        if probe.is_exact:
            probe.settle(frame, np.flatnonzero(places % len(probes) == row).tolist())
    return found


def _bisected(low: Sample, high: Sample, ends_of: Callable[[Sample], Array]) -> Sample:
    """`ends_of` tells for each row in the middle whether it replaces the low end, and whether the high one."""
    numeric = [name for name, column in low.columns.items() if column.values.dtype.kind in "fiu"]
    for _ in range(_STEPS):
        pairs = {name: (low.columns[name].values, high.columns[name].values) for name in numeric}
        middles = {name: _middle(*pair) for name, pair in pairs.items()}
        moving = {name: m for name, m in middles.items() if ((m != pairs[name][0]) & (m != pairs[name][1])).any()}
        if not moving or not (ends := ends_of(middle := low.with_values(moving))).any():
            break
        low, high = (
            end.crossed(middle, dict.fromkeys(numeric, own)) for end, own in zip((low, high), ends, strict=True)
        )
    return Sample.joined([low, high])


def _middle(low: Array, high: Array) -> Array:
    if low.dtype.kind == "f":
        middle = low / 2 + high / 2
        return np.where(low == high, low, np.where(np.abs(middle) < _NEXT_TO_ZERO, 0, middle))
    return np.asarray((low & high) + ((low ^ high) >> 1))  # which cannot overflow
