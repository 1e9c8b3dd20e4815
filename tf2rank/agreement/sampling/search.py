"""A coverage-guided search: it makes candidate rows, and keeps those that reach a goal.

A goal's event is first made to occur in any row, the donor: by chance, by feeding the keys that a table lacks rows
for, or by bisection. If branches guard it, a row that gets to it then takes the donor's deciding cells.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tf2rank.agreement.coverage.goals import Hit, Observer, Site
from tf2rank.agreement.coverage.probes import ABOVE, BELOW, Keys, Probe, Threshold, Truth
from tf2rank.agreement.coverage.sites import without_negation
from tf2rank.agreement.sample import Sample
from tf2rank.agreement.sampling.bisection import next_to_thresholds
from tf2rank.agreement.sampling.corners import with_wanted
from tf2rank.agreement.sampling.random_rows import RandomRows
from tf2rank.agreement.trial import Source, Trial
from tf2rank.ir.nodes import COMPARISONS, Call, Member, Node
from tf2rank.ir.tensor import Array

_ROUNDS, _IDLE_ROUNDS = 32, 2
_FEWEST_CANDIDATES, MOST_CANDIDATES = 512, 8192  # in a round, of each origin
_DONORS = 8  # kept for each event
_MOST_BISECTED, _MOST_TRACED_CELLS = 2048, 4096

# A row that reaches a goal may still hide it, behind a mask or a saturated unit. So few goals get several rows each.
_REPEATS = ((500, 3), (4000, 2))


class Search:
    def __init__(self, rows: RandomRows, trial: Trial, sites: Sequence[Site], budget: int) -> None:
        self._rows, self._trial, self._budget = rows, trial, budget
        total = sum(len(site.events) for site in sites if site.kind)
        self._repeats = next((repeats for most, repeats in _REPEATS if total <= most), 1)
        self._missing = {site: dict.fromkeys(site.events, self._repeats if site.kind else 1) for site in sites}
        self._goals = Counter[str | None]()
        for site in sites:
            self._goals[site.kind] += len(site.events)
        self._nothing = rows.draw(0)
        self._kept, self._worth = [self._nothing], list[float]()
        self._library, self._library_size = [self._nothing], 0  # the rows that parents and donors are numbers of
        self._parents: dict[Site, list[int]] = {}
        self._donors: dict[tuple[Probe, int], list[int]] = defaultdict(list)
        self._occurred: set[tuple[Probe, int]] = set()
        self._bisected: set[Threshold] = set()
        self._hits = 0
        self.rows_on_edges = 0  # of those that were kept, at most

    def found(self) -> Sample:
        """The rows that were kept, those that add most to the shares of the report first."""
        return Sample.joined(self._kept).take(np.argsort(-np.array(self._worth), kind="stable")[: self._budget])

    def run(self) -> None:
        for _ in self.rounds():
            pass

    def rounds(self, persistence: int = 0) -> Iterator[Sample]:
        """Search, and give each lot of candidates. It goes on for `persistence` rounds even if they find nothing."""
        idle = 0
        for number in range(_ROUNDS + persistence):
            before = self._hits
            for make in (self._random_rows, self._children, self._bisections)[: 3 if number else 2]:
                if self._missing and len(self._worth) < self._budget and (candidates := make()).count:
                    self.offer(candidates)
                    yield candidates
            idle = idle + 1 if self._hits == before else 0
            if not self._missing or (idle >= _IDLE_ROUNDS and number >= persistence):
                return

    def offer(self, sample: Sample, is_used: bool = False) -> None:
        """Note what the rows reach. `is_used` says that they are verified anyway, and need not be kept."""
        for frame, hits in Observer(self._trial, self._missing).watch(sample):
            worth: dict[int, float] = defaultdict(float)
            stored: dict[int, int] = {}
            on_edges: set[int] = set()
            for hit in (hit for hit in hits if hit.site in self._missing):
                reached = self._count(hit, worth)
                on_edges.update(() if isinstance(hit.site.probe, Keys) else reached)
                if hit.site.is_guarded and hit.site in self._missing:
                    self._remember(hit, frame.count, stored)
            self._library.append(frame.sample.take(list(stored)))
            self._library_size += len(stored)
            if not is_used:
                self._kept.append(frame.sample.take(list(worth)))
                self._worth += worth.values()
                self.rows_on_edges += len(on_edges)

    def _count(self, hit: Hit, worth: dict[int, float]) -> list[int]:
        """Add to the worth of the first rows that reach a missing goal, and return them."""
        site, missing, reached = hit.site, self._missing[hit.site], []
        for event in [event for event, bits in hit.rows.items() if bits and event in missing]:
            self._occurred.add((site.probe, event))
            bits = hit.rows[event] & hit.reaching
            while bits and missing[event]:
                is_first = site.kind is not None and missing[event] == self._repeats
                reached.append((bits & -bits).bit_length() - 1)
                worth[reached[-1]] += (1 if is_first else 1e-3) / self._goals[site.kind]
                bits &= bits - 1
                missing[event] -= 1
                self._hits += 1
            if not missing[event]:
                del missing[event]
        if not missing:
            del self._missing[site]
        return reached

    def _remember(self, hit: Hit, count: int, stored: dict[int, int]) -> None:
        start = int(self._rows.random.integers(count))

        def add(known: list[int], bits: int) -> None:
            if bits:
                bits = bits >> start << start or bits
                row = (bits & -bits).bit_length() - 1
                known[:] = [stored.setdefault(row, self._library_size + len(stored)), *known[: _DONORS - 1]]

        add(self._parents.setdefault(hit.site, []), hit.reaching)
        for event in self._missing[hit.site].keys() & hit.rows.keys():
            add(self._donors[hit.site.probe, event], hit.rows[event])

    def _random_rows(self) -> Sample:
        """Tame and wild ones, ones on the edges that hints know, and ones with the keys that no row has had."""
        rows, wanted, size = self._rows, defaultdict[str, list[Any]](list), 0
        for site, events in self._missing.items():
            if isinstance(probe := site.probe, Keys) and (keys := [e for e in events if self._is_wanted(site, e)]):
                is_hashed = any(s.op.startswith(("hash", "cross")) for s in self._steps_behind(probe))
                size = max(size, 2 * (len(probe.keys) if is_hashed else len(keys)))
                keys = [probe.keys[event] for event in keys[:MOST_CANDIDATES]]
                for name in self._features_behind(probe):
                    wanted[name] += rows.drawer(name).unseen(MOST_CANDIDATES) if is_hashed else keys
        size = min(max(size, _FEWEST_CANDIDATES), MOST_CANDIDATES)
        made = [with_wanted(rows, rows.draw(size, 0), wanted, share=0.9)] if wanted else []
        if any(isinstance(site.probe, Threshold) for site in self._missing):
            made.append(self._on_edges())
        return Sample.joined([*made, rows.draw(size // 2, 0), rows.draw(_FEWEST_CANDIDATES // 4, 1)])

    def _is_wanted(self, site: Site, event: int) -> bool:
        return not site.is_guarded or len(self._donors[site.probe, event]) == 0

    def _on_edges(self) -> Sample:
        rows = self._rows
        most = max((len(set(e)) for hints in rows.hints.values() for e in hints.edges.values()), default=0)
        sample = rows.draw(min(max(6 * most, _FEWEST_CANDIDATES // 4), MOST_CANDIDATES) if most else 0, 0)
        return sample.with_values({name: rows.drawer(name).on_edges(c.values) for name, c in sample.columns.items()})

    def _bisections(self) -> Sample:
        lacking = {
            site.probe: None
            for site, events in self._missing.items()
            if isinstance(site.probe, Threshold) and site.probe not in self._bisected
            if any(side in events and (site.probe, side) not in self._occurred for side in (BELOW, ABOVE))
        }
        probes = list(lacking)[: _MOST_BISECTED - len(self._bisected)]
        self._bisected.update(probes)
        return next_to_thresholds(self._rows, self._trial, probes) if probes else self._nothing

    def _children(self) -> Sample:
        """For each guarded goal: rows that get to it, each with the deciding cells of a row that has its event."""
        random = self._rows.random
        goals = [
            (site, self._donors[site.probe, event])
            for site, events in self._missing.items()
            if self._parents.get(site)
            for event in events
            if self._donors.get((site.probe, event))
        ]
        if not goals:
            return self._nothing
        tries = min(max(_FEWEST_CANDIDATES // len(goals), 1), _DONORS)
        goals = [goals[at % len(goals)] for at in random.permutation(tries * len(goals))[:MOST_CANDIDATES]]
        self._library = [library := Sample.joined(self._library)]
        picks = random.integers(1 << 30, size=(2, len(goals))).tolist()
        parents = [
            (own := self._parents[site])[pick % len(own)] for (site, _), pick in zip(goals, picks[0], strict=True)
        ]
        donors = [own[pick % len(own)] for (_, own), pick in zip(goals, picks[1], strict=True)]
        masks = {
            name: np.zeros((len(goals), 1 if hints.feature.is_list else hints.feature.width), bool)
            for name, hints in self._rows.hints.items()
        }
        for row, (site, _) in enumerate(goals):
            for name, cells in self._deciding_cells[site.probe].items():
                masks[name][row] = cells
        return library.take(parents).crossed(library.take(donors), masks)

    @cached_property
    def _deciding_cells(self) -> dict[Probe, dict[str, Array | bool]]:
        """For each guarded probe, the features that it reads. Of a vector, the cells that were seen to change it."""
        hints, found = self._rows.hints, {}
        sources = {site.probe: _watched(site.probe) for site in self._missing if site.is_guarded}
        read = {name for probe in sources for name in self._features_behind(probe)}
        distinct = list(dict.fromkeys(source for own in sources.values() for source in own))
        vectors = [name for name in sorted(read) if not hints[name].feature.is_list and hints[name].feature.width > 1]
        changing = {name: _changing_cells(self._rows, self._trial, name, distinct) for name in vectors}
        for probe, own in sources.items():
            groups = {hints[name].group for name in self._features_behind(probe)}
            cells: dict[str, Array | bool] = {name: True for name in hints if hints[name].group in groups}
            for name in cells.keys() & changing.keys():
                if (seen := np.any([changing[name][source] for source in own], axis=0)).any():
                    cells[name] = seen
            found[probe] = cells
        return found

    def _steps_behind(self, probe: Probe) -> frozenset[Any]:
        return frozenset[Any]().union(*map(self._trial.steps_behind, probe.sources))

    def _features_behind(self, probe: Probe) -> list[str]:
        return sorted(step.options["name"] for step in self._steps_behind(probe) if step.op == "feature")


def _watched(probe: Probe) -> list[Source]:
    """The operands of a comparison show more of what changes it than its result does."""
    if not isinstance(probe, Truth) or not isinstance(test := probe.sources[0], Node):
        return list(probe.sources)
    test = without_negation(test)
    is_test = isinstance(test, Member) or (isinstance(test, Call) and test.function in COMPARISONS)
    return [operand for operand in test.operands if operand.side] if is_test else [test]


def _changing_cells(rows: RandomRows, trial: Trial, name: str, sources: list[Source]) -> dict[Source, Array]:
    """For each source, the cells of a feature that change it when they alone are drawn anew."""
    width = rows.hints[name].feature.width
    found = {source: np.zeros(width, bool) for source in sources}
    own = [source for source in sources if name in trial.features_behind(source)]
    nodes = [node for source in own for node in trial.nodes_behind(source)]
    for base in rows.tame(3).parts(1) if width <= _MOST_TRACED_CELLS else ():
        masks = {name: np.eye(width + 1, width, -1, bool)}
        frame, places, _ = trial.encodable_frame(
            base.take([0] * (width + 1)).crossed(rows.draw(width + 1, 0), masks), nodes
        )
        for source in own if places.size and places[0] == 0 else ():
            cells = frame.cells(source)
            if len(cells.rows) == frame.count:
                values = np.nan_to_num(cells.values) if cells.values.dtype.kind == "f" else cells.values
                found[source][places[(values != values[0]).any(axis=1)] - 1] = True
    return found
