"""Judges each hit, and finds the likely cause where it differs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tf2rank.agreement.cells import Judgement, judge
from tf2rank.agreement.hits.faults import Gap, gaps_in, stale_rows
from tf2rank.agreement.hits.findings import Fault, Tally, WorstHit
from tf2rank.agreement.hits.references import References, Scores
from tf2rank.agreement.hits.served import Served, Server
from tf2rank.agreement.tensorflow_engine import Raises
from tf2rank.agreement.tolerance import Tolerance
from tf2rank.datafiles import Chunk, Log
from tf2rank.errors import InputError
from tf2rank.ir.tensor import Array
from tf2rank.replay import HitReader, HitRows, NotLogged
from tf2rank.replay.rows import grouped_by_presence
from tf2rank.vespa import Package


@dataclass(frozen=True)
class _Evidence:
    """About some hits. Each array has an entry for each."""

    expected: Array
    judged: Judgement  # the relevance against `expected`
    by_package: bool  # it stands in for TensorFlow
    unknown: set[str]  # the features for lack of which it does
    is_packages: Array  # the relevance is what the package makes of the logged fields
    is_logged_score: Array  # the relevance is the logged score
    logged_score_agrees: Array
    stale: dict[str, Array]  # by the feature that carries the field
    gaps: list[Gap]
    refusals: dict[int, str]


class HitComparison:
    def __init__(
        self, package: Package, reader: HitReader, references: References, tolerance: Tolerance, changes: Sequence[str]
    ) -> None:
        """`changes` are the parts of the package that a conversion made now has otherwise."""
        self._package, self._reader, self._references = package, reader, references
        self._tolerance, self._changes = tolerance, changes
        self._server = Server(package)
        self.tally = Tally()

    def add(self, chunk: Chunk) -> None:
        if (log := chunk.log) is None:
            raise InputError("it holds rows, not hits; give Vespa's responses, or pass it with --inputs")
        tally, served = self.tally, self._server.served(log)
        tally.hits, tally.notes = tally.hits + chunk.row_count, log.notes
        for places in grouped_by_presence(
            dict(enumerate([*log.features.values(), *chunk.values.values()])), chunk.row_count
        ):
            try:
                groups = list(self._reader.read(chunk, places).alike())
            except NotLogged as error:
                tally.unlogged, tally.first_unlogged = tally.unlogged + len(places), tally.first_unlogged or str(error)
                continue
            while groups:
                rows = groups.pop()
                refusals = self._reader.failed_checks(rows)
                if 0 < len(refusals) < len(rows):
                    is_refused = np.isin(np.arange(len(rows)), list(refusals))
                    groups += [rows.take(np.flatnonzero(is_refused)), rows.take(np.flatnonzero(~is_refused))]
                    continue
                try:
                    evidence = self._evidence(rows, log, served, refusals)
                except (InputError, Raises) as error:  # halving finds the hits that no check has shown
                    if len(rows) > 1:
                        groups += map(rows.take, np.array_split(np.arange(len(rows)), 2)[::-1])
                        continue
                    evidence = self._evidence(rows, log, served, {0: str(error)})
                self._count(rows, evidence, served, log, chunk.first_row)

    def _evidence(self, rows: HitRows, log: Log, served: Served, refusals: dict[int, str]) -> _Evidence:
        """`refusals` are for all rows or for none."""
        reader, references, accessors, count = self._reader, self._references, self._package.accessors, len(rows)
        derived = [name for name in rows.fields if reader.fields[name].step.op != "feature"]
        current = {} if refusals else reader.encoded(rows, reader.encodable(rows, derived))
        as_logged = references.of_package(rows.fields, count)
        queries = [f"{log.queries[at]} {getattr(log.origins[at], 'response', '')}" for at in rows.places]
        theirs = Scores(np.full(count, np.nan)) if refusals else references.of_tensorflow(rows, queries)
        expected = theirs or (references.of_package(rows.fields | current, count) if current else as_logged)
        relevance, score = served.relevance[rows.places], served.score[rows.places]
        has_score = served.has_score[rows.places]
        return _Evidence(
            expected.values,
            self._judge(relevance, expected),
            theirs is None,
            references.unknown_features(rows),
            ~self._judge(relevance, as_logged).wrong,
            has_score & ~self._judge(relevance, Scores(score)).wrong,
            has_score & ~self._judge(score, Scores(expected.values)).wrong,
            {
                self._package.features[name]: stale_rows(rows.fields[name], values, accessors[name], count)
                for name, values in current.items()
            },
            list(gaps_in(rows, log, accessors)),
            refusals,
        )

    def _judge(self, served: Array, expected: Scores) -> Judgement:
        """A first phase makes -inf of every score that is not finite."""
        is_last = np.isnan(served) & np.isinf(expected.values)
        return judge(np.where(is_last, expected.values, served), expected.values, self._tolerance, expected.perturbed)

    def _count(self, rows: HitRows, evidence: _Evidence, served: Served, log: Log, first_row: int) -> None:
        tally, judged, hits = self.tally, evidence.judged, []
        for row, at in enumerate(rows.places.tolist()):
            if served.has_score[at]:
                is_reranked = evidence.is_logged_score[row]
            else:
                is_reranked = evidence.is_packages[row] or not judged.wrong[row]
            if served.may_be_past[at] and not is_reranked:
                tally.past_rerank_count += 1
                continue
            fault, culprits = self._fault(row, evidence)
            expected, error = float(evidence.expected[row]), float(judged.errors[row])
            tally.compared += 1
            tally.against_package += evidence.by_package
            tally.encoded_features |= evidence.unknown if fault is not Fault.UNSET else set()
            tally.max_error = max(tally.max_error, error)
            if fault:
                tally.add_fault(fault, culprits)
            else:
                self._note_agreeing(row, evidence)
            origin = log.origins[at]
            place = (first_row + at + 1, origin.response if origin else None, int(served.positions[at]), log.ids[at])
            against = "the package" if evidence.by_package else "TensorFlow"
            values = (float(np.float64(log.relevance[at])), expected, against)
            cause = fault.cause if fault else None
            hits.append(WorstHit(*place, *values, error, float(judged.allowed[row]), fault is not None, cause))
        tally.add_worst(hits)

    def _fault(self, row: int, evidence: _Evidence) -> tuple[Fault | None, Sequence[str]]:
        gaps = [gap for gap in evidence.gaps if gap.rows[row]]
        has_no_score = np.isnan(evidence.expected[row]) or row in evidence.refusals
        if unset := [gap.feature for gap in gaps if gap.is_fatal or (gap.is_nan and has_no_score)]:
            return Fault.UNSET, unset
        if row in evidence.refusals:
            return Fault.REFUSED, [evidence.refusals[row]]
        if not evidence.judged.wrong[row]:
            # Agreeing with the package shows nothing if the package is not this model.
            return (Fault.NOT_CONVERTED, self._changes) if evidence.by_package and self._changes else (None, [])
        if evidence.logged_score_agrees[row]:
            return Fault.OTHER_RANKING, []
        if not evidence.is_packages[row]:
            unset = [gap.feature for gap in gaps if gap.is_nan and np.isinf(evidence.judged.errors[row])]
            return (Fault.UNSET, unset) if unset else (Fault.NOT_DEPLOYED, [])
        stale = [feature for feature, rows in evidence.stale.items() if rows[row]]
        if unset := [gap.feature for gap in gaps if gap.feature in stale]:
            return Fault.UNSET, unset
        return (Fault.STALE_FIELDS, stale) if stale and not self._changes else (Fault.NOT_CONVERTED, self._changes)

    def _note_agreeing(self, row: int, evidence: _Evidence) -> None:
        tally, expected = self.tally, float(evidence.expected[row])
        tally.nans += bool(np.isnan(expected))
        tally.undecided += bool(np.isnan(expected) or evidence.judged.unstable[row])
        tally.score_range = (min(tally.score_range[0], expected), max(tally.score_range[1], expected))
        tally.zeros.update({gap.feature for gap in evidence.gaps if gap.rows[row] and gap.is_zeros})
        tally.unset.update({gap.feature for gap in evidence.gaps if gap.rows[row] and not gap.is_zeros})
        tally.stale.update(feature for feature, rows in evidence.stale.items() if rows[row])
