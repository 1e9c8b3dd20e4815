"""Putting the rows together: random ones, the corners, and those that the search finds, within a budget."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from tf2rank.agreement.coverage.goals import LISTS, Site, coverage
from tf2rank.agreement.coverage.sites import find_sites
from tf2rank.agreement.findings import Reached
from tf2rank.agreement.layout import Layout
from tf2rank.agreement.mentions import Mentions, mentions_of
from tf2rank.agreement.sample import Sample
from tf2rank.agreement.sampling import corners
from tf2rank.agreement.sampling.bisection import next_to_refusals
from tf2rank.agreement.sampling.random_rows import RandomRows
from tf2rank.agreement.sampling.search import Search
from tf2rank.agreement.subject import Subject
from tf2rank.agreement.trial import Trial
from tf2rank.datafiles import Chunk

RANDOM_ROWS, MOST_DIRECTED_ROWS = 256, 65_536

_MOST_CALLS = 512  # of directed rows, where a call takes only a few
_CHUNK_ROWS = 1024
_REFUSED_SHARE = 0.05  # of the rows are ones that the model refuses, to see that TensorFlow does too
_LIST_SIZE, _CALL_SIZE = 5, 10


class Sampler:
    def __init__(self, subject: Subject, layout: Layout, seed: int) -> None:
        package, imported, cap = subject.package, subject.imported, subject.options.max_list_length
        self._layout = layout
        self.trial = Trial(package.program, package.interface, cap)
        self.mentions: Mentions = mentions_of(subject.saved, [sink.location for sink in subject.endpoints.sinks])

        # The import still has the normalisation constants that the package has folded into its weights.
        fits = imported is not None and self.trial.reads_like(imported.interface)
        guide = Trial(imported.program, imported.interface, cap) if imported and fits else self.trial
        self.rows = RandomRows(self.trial, guide, self.mentions, np.random.default_rng(seed))
        self.row_count = self.rows_on_edges = 0  # so far
        self.is_directing = False  # whether the latest chunk is of directed rows, and not of random ones
        self.given: list[Sample] = []
        self._long_list_of_documents: bool | None = None  # whether there was one, if there can be

    @cached_property
    def sites(self) -> list[Site]:
        return find_sites(self.trial, self.mentions)

    def coverage(self) -> dict[str, Reached]:
        """Of the rows that `chunks` has given."""
        found = coverage(self.trial, self.sites, self.given)
        if self._long_list_of_documents is not None:
            lists = found.get(LISTS, Reached(0, 0))
            found[LISTS] = Reached(lists.reached + self._long_list_of_documents, lists.total + 1)
        return found

    def chunks(self, count: int | None) -> Iterator[Chunk]:
        """Exactly `count` rows, of which at least half are random. Without it, as many as the goals take."""
        first = RANDOM_ROWS if count is None else min(RANDOM_ROWS, (count + 1) // 2)
        most_refused = int((count or RANDOM_ROWS) * _REFUSED_SHARE)
        random_rows = self._random(first, min(most_refused, int(first * _REFUSED_SHARE)))
        yield self._chunk(random_rows, self._list_size)

        budget = MOST_DIRECTED_ROWS if count is None else count // 2
        if self._layout.listwise and self._layout.list_size is None:
            length = self.mentions.longest_list + 1
            self._long_list_of_documents = length <= budget
            if self._long_list_of_documents:
                yield self._chunk(self._shared(self.rows.tame(length), length, set()), length)
                budget -= length
        for sample in self._directed(
            random_rows, self._distinct_rows(budget), None if count is None else most_refused // 2
        ):
            self.is_directing = True
            yield from self.chunks_of(sample)
        self.is_directing = False

        while count is not None and (size := min(count - self.row_count, _CHUNK_ROWS)) > 0:
            yield self._chunk(self._random(size, int(size * _REFUSED_SHARE)), self._list_size)

    def chunks_of(self, sample: Sample) -> Iterator[Chunk]:
        """Where rows share values, each of these is a list or a call of its own: of two, as models often squeeze."""
        is_shared = bool(self._layout.per_list or self._layout.per_call)
        for part in (sample.take(np.arange(sample.count).repeat(2)) if is_shared else sample).parts(_CHUNK_ROWS):
            yield self._chunk(part, 2 if is_shared else self._list_size)

    @property
    def _list_size(self) -> int:
        return (self._layout.list_size or _LIST_SIZE) if self._layout.listwise else 1

    def _distinct_rows(self, budget: int) -> int:
        layout = self._layout
        if layout.per_call or layout.batch_size:
            budget = min(budget, _MOST_CALLS * (2 if layout.per_call else layout.batch_size or 1))
        return budget // 2 if layout.per_list or layout.per_call else budget

    def _directed(self, random_rows: Sample, budget: int, most_refused: int | None) -> list[Sample]:
        """TensorFlow pads a batch to its longest list, so each long list gets its own call, as do refused rows."""
        rows = self.rows
        long = corners.long_lists(rows, self.mentions)[: budget // 4]
        long = [sample.first(budget // 4 // len(long)) for sample in long]
        blank = corners.blank_rows(rows).first(budget // 3)
        others = [next_to_refusals(rows), corners.tied_rows(rows), corners.large_integers(rows)]
        others = [Sample.joined([*others, corners.mentioned_rows(rows, self.mentions)]).first(budget // 8)]
        special = Sample.joined([*long, blank, *others])
        search = Search(rows, self.trial, self.sites, budget - special.count)
        search.offer(random_rows, is_used=True)
        search.offer(special, is_used=True)
        search.run()
        self.rows_on_edges = min(search.rows_on_edges, budget)
        samples = [*long, Sample.joined([blank, *others, search.found()])]
        failing = [list(self.trial.refused(sample)) for sample in samples]
        refused = Sample.joined(list(map(Sample.take, samples, failing))[::-1])
        return [
            *map(Sample.without, samples, failing),
            refused if most_refused is None else refused.first(most_refused),
        ]

    def _random(self, count: int, most_refused: int) -> Sample:
        sample, refused = self.rows.varied(count, most_refused)
        return self._shared(sample, self._list_size, set(refused))

    def _shared(self, sample: Sample, list_size: int, refused: set[int]) -> Sample:
        """Give the rows of a call, and those of a list, one value of what they have in common."""
        layout = self._layout
        call_size = list_size * (layout.batch_size or (2 if layout.listwise else _CALL_SIZE))
        for names, size in ((layout.per_list, list_size), (layout.per_call, call_size)):
            spans = [range(start, min(start + size, sample.count)) for start in range(0, sample.count, size)]
            givers = [next((row for row in span if row not in refused), span[0]) for span in spans for _ in span]
            everywhere = np.ones(sample.count, bool)
            sample = sample.crossed(sample.take(givers), dict.fromkeys(names & sample.columns.keys(), everywhere))
        return sample

    def _chunk(self, sample: Sample, list_size: int) -> Chunk:
        for given in self.trial.interface.inputs:
            if given.columns and {given.name, given.columns} <= sample.columns.keys():
                sample = sample.as_sparse_vectors(given.name, given.columns, given.width)
        start = self.row_count
        self.row_count += sample.count
        if start < 2 * MOST_DIRECTED_ROWS:  # memory must not grow with the rows
            self.given.append(sample)
        lists = [f"list at row {start + row - row % list_size + 1}" for row in range(sample.count)]
        entries = sample.entries(self.trial.interface.features)
        return Chunk(start, sample.count, entries, lists if self._layout.listwise else None)
