"""The goals of a model, and the rows that reach them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tf2rank.agreement.coverage.probes import Probe, as_bits
from tf2rank.agreement.findings import Reached
from tf2rank.agreement.sample import Sample
from tf2rank.agreement.trial import Frame, Trial
from tf2rank.ir.nodes import If, Node

KINDS = BRANCHES, THRESHOLDS, LEAVES, WORDS, TABLE_ROWS, LISTS = (
    "branches",
    "thresholds",
    "tree_leaves",
    "words",
    "table_rows",
    "lists",
)


@dataclass(frozen=True, eq=False)
class Site:
    """Each event of the probe is a goal."""

    kind: str | None  # None for goals that are tried but not reported, as many of them cannot be reached
    probe: Probe
    events: Sequence[int]
    node: Node | None = None  # where it is
    is_guarded: bool = False  # only rows whose branches lead to the node count


class Hit(NamedTuple):
    """Each set of rows is an integer with a bit for each."""

    site: Site
    reaching: int  # the accepted rows that get to the site
    rows: Mapping[int, int]  # those with each event, whether or not they get to the site


class Observer:
    """Runs rows through a model, and watches some of its sites."""

    def __init__(self, trial: Trial, wanted: Mapping[Site, Iterable[int]]) -> None:
        self._trial, self._sites = trial, list(wanted)
        self._events: dict[Probe, set[int]] = {}
        for site, events in wanted.items():
            self._events.setdefault(site.probe, set()).update(events)
        self._forks = [node for node in trial.order if is_fork(node)] if any(s.is_guarded for s in wanted) else []
        sources = dict.fromkeys(source for probe in self._events for source in probe.sources)
        nodes = [node for source in sources for node in trial.nodes_behind(source)]
        self._nodes = list(dict.fromkeys([*nodes, *(fork.operands[0] for fork in self._forks)]))

    def watch(self, sample: Sample) -> Iterator[tuple[Frame, list[Hit]]]:
        for part in sample.parts(self._trial.rows_at_once(self._nodes)):
            frame, _, _ = self._trial.encodable_frame(part, self._nodes)
            if frame.count:
                with np.errstate(all="ignore"):
                    hits = self._hits(frame)
                yield frame, hits

    def _hits(self, frame: Frame) -> list[Hit]:
        accepted = as_bits(np.delete(np.arange(frame.count), list(frame.failed_checks)), frame.count)
        observed = {probe: probe.observe(frame, events) for probe, events in self._events.items()}
        reaching = self._reaching(frame, accepted) if self._forks else {}
        return [Hit(s, reaching[s.node] if s.is_guarded else accepted, observed[s.probe]) for s in self._sites]

    def _reaching(self, frame: Frame, accepted: int) -> dict[Node | None, int]:
        """The rows for which each node lies in the branches that are taken."""
        conditions = dict.fromkeys(fork.operands[0] for fork in self._forks)
        holds = {node: as_bits(frame.cells(node).values[:, 0] != 0, frame.count) for node in conditions}
        found: dict[Node | None, int] = dict.fromkeys(self._trial.output_nodes, accepted)
        for node in reversed(self._trial.order):
            rows = found[node]
            shares = [rows] * len(node.operands)
            if is_fork(node):
                shares[1:] = rows & holds[node.operands[0]], rows & ~holds[node.operands[0]]
            for operand, share in zip(node.operands, shares, strict=True):
                found[operand] = found.get(operand, 0) | share
        return found


def is_fork(node: Node) -> bool:
    """Whether it takes one branch for a whole row."""
    return isinstance(node, If) and not node.operands[0].free


def coverage(trial: Trial, sites: Sequence[Site], samples: Iterable[Sample]) -> dict[str, Reached]:
    """How many goals of each kind the rows reach."""
    missing = {site: set(site.events) for site in sites if site.kind}
    for sample in samples:
        for _, hits in Observer(trial, {site: events for site, events in missing.items() if events}).watch(sample):
            for site, reaching, rows in hits:
                missing[site].difference_update([event for event, bits in rows.items() if bits & reaching])
    totals, missed = Counter[str | None](), Counter[str | None]()
    for site, events in missing.items():
        totals[site.kind] += len(site.events)
        missed[site.kind] += len(events)
    return {kind: Reached(totals[kind] - missed[kind], totals[kind]) for kind in KINDS if totals[kind]}
