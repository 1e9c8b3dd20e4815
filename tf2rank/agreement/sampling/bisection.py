"""Finding the inputs next to a threshold by bisection, whatever the model computes on the way to it."""

from collections.abc import Iterable, Sequence

import numpy as np

from tf2rank.agreement.coverage.probes import ABOVE, BELOW, Threshold
from tf2rank.agreement.sample import Sample
from tf2rank.agreement.sampling.random_rows import RandomRows
from tf2rank.agreement.trial import Frame, Trial
from tf2rank.ir.tensor import Array

_BASES = 6
_FACTORS = (1, 0, 3, 0.1, 10, 1e-3, 100, 1e4, 1e6, 1e9)  # the mildest first
_STEPS = 56
_AT_ONCE = 256  # thresholds
_MOST_GROUPS = 256  # of thresholds that read the same features


def next_to_thresholds(rows: RandomRows, trial: Trial, probes: Sequence[Threshold]) -> Sample:
    """Two rows for each threshold that can be crossed, one on each side."""
    groups: dict[tuple[str, ...], list[Threshold]] = {}
    for probe in probes:
        groups.setdefault(_varied_features(rows, trial, probe), []).append(probe)
    bases = rows.tame(2 * _BASES)
    bracketed: list[Threshold] = []
    lows, highs = [bases.first(0)], [bases.first(0)]
    for names, own in list(groups.items())[:_MOST_GROUPS]:
        found, low, high = _brackets(trial, own, _variations(rows, bases, names))
        bracketed, lows, highs = [*bracketed, *found], [*lows, low], [*highs, high]
    parts = zip(Sample.joined(lows).parts(_AT_ONCE), Sample.joined(highs).parts(_AT_ONCE), strict=True)
    made = [_bisected(trial, bracketed[at * _AT_ONCE :][:_AT_ONCE], *ends) for at, ends in enumerate(parts)]
    return trial.finite(Sample.joined([bases.first(0), *made]))


def _varied_features(rows: RandomRows, trial: Trial, probe: Threshold) -> tuple[str, ...]:
    """Its numbers, without the ids unless it has no others."""
    names = sorted(frozenset[str]().union(*map(trial.features_behind, probe.sources)))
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
        with np.errstate(all="ignore"):
            counts[places] = probe.cells_above(frame)
        counts = counts.reshape(-1, 2 * _BASES)
        if (crossing := np.flatnonzero(np.abs(counts - counts[0]) > 0)).size:
            found.append(probe)
            ends.append(crossing[0])
    return found, varied.take(np.array(ends, np.intp) % (2 * _BASES)), varied.take(ends)


def _bisected(trial: Trial, probes: Sequence[Threshold], low: Sample, high: Sample) -> Sample:
    """Row i of each sample is for probe i. An inexact one stops as soon as both of its rows are near."""
    count, numeric = len(probes), [name for name, c in low.columns.items() if c.values.dtype.kind in "fiu"]
    frame, _ = _frame(trial, probes, low)
    starts = [probe.cells_above(frame)[row] for row, probe in enumerate(probes)]
    near = np.zeros((2, count), bool)  # whether the low end is, and whether the high end is
    for _ in range(_STEPS):
        middle = low.with_values(
            {name: _middle(low.columns[name].values, high.columns[name].values) for name in numeric}
        )
        frame, places = _frame(trial, probes, middle)
        moves = np.zeros((2, count), bool)
        for at, row in enumerate(places.tolist()):
            if not near[:, row].all():
                with np.errstate(all="ignore"):
                    end = int(probes[row].cells_above(frame)[at] != starts[row])
                    events = {} if probes[row].is_exact else probes[row].observe(frame, ())
                moves[end, row] = True
                near[end, row] = bool((events.get(BELOW, 0) | events.get(ABOVE, 0)) >> at & 1)
        if not moves.any():
            break
        low, high = (
            end.crossed(middle, dict.fromkeys(numeric, moved)) for end, moved in zip((low, high), moves, strict=True)
        )
    ends = Sample.joined([low, high])
    frame, places = _frame(trial, probes, ends)
    for row, probe in enumerate(probes):
        with np.errstate(all="ignore"):
            probe.settle(frame, np.flatnonzero(places % count == row).tolist() if probe.is_exact else [])
    return ends


def _middle(low: Array, high: Array) -> Array:
    if low.dtype.kind == "f":
        return np.where(low == high, low, low / 2 + high / 2)
    return np.asarray((low & high) + ((low ^ high) >> 1))  # which cannot overflow
