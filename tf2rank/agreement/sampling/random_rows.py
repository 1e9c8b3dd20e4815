"""Random rows that suit a model: lists and absent features, and the trials that keep rows valid and unsaturated."""

from collections import Counter
from dataclasses import replace

import numpy as np

from tf2rank.agreement.mentions import Mentions
from tf2rank.agreement.sample import Sample
from tf2rank.agreement.sampling.from_program import ProgramHints
from tf2rank.agreement.sampling.from_steps import StepHints
from tf2rank.agreement.sampling.hints import FeatureHints, Hints
from tf2rank.agreement.sampling.values import Drawer, Scale
from tf2rank.agreement.trial import Trial
from tf2rank.encoding.arrays import absent_column
from tf2rank.encoding.column import Column, splits_of
from tf2rank.encoding.nested import inner_feature
from tf2rank.ir.tensor import Array

_SCALES = [Scale(spread, is_signed) for spread in (1.0, 0.1, 0.01, 0.001) for is_signed in (True, False)]
_TRIAL_ROWS = 24
_WILD_SHARE = 0.4
_LONGEST_LIST = 5


class RandomRows:
    """`trial` decides which rows are valid. `guide` is the same model in the form that gives the best hints."""

    def __init__(self, trial: Trial, guide: Trial, mentions: Mentions, random: np.random.Generator) -> None:
        self.trial, self.random = trial, random
        hints = Hints(tuple(map(inner_feature, trial.interface.features)))
        ProgramHints(guide.program, guide.interface, hints, StepHints(guide.interface, hints), mentions)
        self.hints = hints.of
        self._scale = _SCALES[0]
        self._find_id_ranges()
        if any("float" in feature.dtype for feature in trial.interface.features):
            self._scale = self._best_scale()

    def drawer(self, name: str) -> Drawer:
        return Drawer(self.hints[name], self._scale, self.random)

    def groups(self) -> list[list[str]]:
        """The features by the lists that must be equally long. Any other is a group of its own."""
        found: dict[str, list[str]] = {}
        for name, hints in self.hints.items():
            found.setdefault(hints.group, []).append(name)
        return list(found.values())

    def tame(self, count: int) -> Sample:
        """Rows that keep to what the model was made for, and that it accepts."""
        sample = self.draw(count, 0)
        return self._repaired(sample, list(self.trial.refused(sample)))

    def varied(self, count: int, most_refused: int) -> tuple[Sample, list[int]]:
        """Tame and wild rows, and those few that the model refuses, to see that TensorFlow does too."""
        sample = self.draw(count)
        refused = self.trial.refused(sample)
        ours = set(self.trial.beyond_our_limits(sample, refused))
        if 2 * len(ours) > count:  # what is left says little about the model
            self.trial.undefined.setdefault(Counter(refused[row].message for row in ours).most_common(1)[0][0])
        shown = [row for row in refused if row not in ours][:most_refused]
        sample = self._repaired(sample, sorted(refused.keys() - shown))
        # They come last and together, where halving a call finds them quickly.
        return Sample.joined([sample.without(shown), sample.take(shown)]), list(range(count - len(shown), count))

    def draw(self, count: int, wild_share: float = _WILD_SHARE, scale: Scale | None = None) -> Sample:
        random = self.random
        is_wild = random.random(count) < wild_share
        lengths: dict[str, Array] = {}
        columns, absent = {}, {}
        for name, hints in self.hints.items():
            feature, drawer = hints.feature, Drawer(hints, scale or self._scale, random)
            may_be_absent = feature.source is not None
            if feature.is_list:
                if hints.group not in lengths:
                    lengths[hints.group] = self._lengths(hints, is_wild)
                own = lengths[hints.group]
                items, splits = drawer.draw(is_wild.repeat(own)), splits_of(own)
                twice = np.flatnonzero(is_wild & (own > 1) & (random.random(count) < 0.4))
                items[splits[twice + 1] - 1] = items[splits[twice]]
                columns[name], absent[name] = Column(items, splits), (own == 0) & (random.random(count) < 0.5)
            else:
                may_be_absent &= feature.default is not None
                columns[name], absent[name] = Column(drawer.draw(is_wild)), is_wild & (random.random(count) < 0.2)
            absent[name] &= may_be_absent
            if not feature.is_list and absent[name].any():
                columns[name].values[absent[name]] = absent_column(feature).values
        return Sample(count, columns, absent)

    def _lengths(self, hints: FeatureHints, is_wild: Array) -> Array:
        limits = [other.longest_list for other in self.hints.values() if other.group == hints.group]
        lengths = self.random.integers(1, min([_LONGEST_LIST, *filter(None, limits)]) + 1, len(is_wild))
        return np.where(is_wild & (self.random.random(len(is_wild)) < 0.25), 0, lengths)

    def _find_id_ranges(self) -> None:
        """Where the way from an integer to its table could not be followed, try which values the model refuses."""
        unknown = [h for h in self.hints.values() if "int" in h.feature.dtype and np.isinf(h.count).all()]
        if not unknown or not self.trial.program.checks or not (plain := self._plain_rows()).count:
            return
        for hints in (hints for hints in unknown if not hints.words):
            name, low, high = hints.feature.name, 2, min(2**30, np.iinfo(hints.feature.dtype).max)
            while low < high:
                tried = np.unique(np.geomspace(low, high, 32).round().astype(int)).tolist()
                rows = plain.take([0] * len(tried))
                values = rows.columns[name].values
                numbers = np.repeat(tried, values.size // len(tried)).astype(values.dtype).reshape(values.shape)
                first = min(self.trial.refused(rows.with_values({name: numbers})), default=None)
                if first is None:
                    break
                hints.count[:] = high = tried[first]
                low = tried[first - 1] + 1 if first else high

    def _best_scale(self) -> Scale:
        """The widest at which most rows give outputs that are finite and not stuck at the end of their range."""
        roots, shares = [node for node in self.trial.program.results.values() if not node.type.mapped], []
        for scale in _SCALES:
            valid = self.trial.accepted(self.draw(_TRIAL_ROWS, 0, scale))
            is_good = np.ones(valid.count, bool)
            for values in map(self.trial.frame(valid, roots).cells, roots) if valid.count else ():
                is_good &= _is_informative(values.values)
            shares.append(is_good.sum() / _TRIAL_ROWS)
            if shares[-1] > 0.85:
                return scale
        return next(scale for scale, share in zip(_SCALES, shares, strict=True) if share >= max(shares) - 0.15)

    def _repaired(self, sample: Sample, broken: list[int]) -> Sample:
        """Put a valid row in each one's place, and take back every feature that leaves it valid."""
        if not broken:
            return sample
        donors = self.trial.accepted(self.draw(max(2 * len(broken), _TRIAL_ROWS), 0))
        donors = donors if donors.count else self._plain_rows()
        if not donors.count:
            return sample
        own, repaired = sample.take(broken), donors.take(np.arange(len(broken)) % donors.count)
        for group in self.groups():
            is_valid = np.ones(len(broken), bool)
            is_valid[list(self.trial.refused(repaired.crossed(own, dict.fromkeys(group, is_valid))))] = False
            repaired = repaired.crossed(own, dict.fromkeys(group, is_valid))
        places = np.arange(sample.count)
        places[broken] = sample.count + np.arange(len(broken))
        return Sample.joined([sample, repaired]).take(places)

    def _plain_rows(self) -> Sample:
        """For a model that refuses every drawn row: the valid ones among rows of one small number throughout."""
        numbers = (0, 1, 0.5, 2)
        rows = self.draw(len(numbers), 0, replace(self._scale, is_signed=False)).parts(1)
        for place, (row, number) in enumerate(zip(rows, numbers, strict=True)):
            numeric = {name: column.values for name, column in row.columns.items() if column.values.dtype != object}
            rows[place] = row.with_values({name: np.full_like(values, number) for name, values in numeric.items()})
        return self.trial.accepted(Sample.joined(rows))


def _is_informative(cells: Array) -> Array:
    """For each row. Probabilities and the like say little once they are all at 0, 1 or -1."""
    is_finite = np.isfinite(cells).all(axis=1)
    cells = np.where(np.isfinite(cells), cells, 0)
    gaps = np.abs(cells - np.round(cells)).max(axis=1)
    are_classes = gaps.max() == 0 and np.ptp(cells, axis=0).any()
    return np.asarray(is_finite & ((gaps > 1e-3) | (np.abs(cells).max() > 1) | are_classes))
