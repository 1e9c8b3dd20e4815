"""Users' rows as documents and queries: encoded, checked, and then written by `feed`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from functools import cached_property
from itertools import count, islice
from typing import Any, NamedTuple

import msgspec
import numpy as np

from tf2rank.encoding.encoder import Batch, Encoder
from tf2rank.encoding.frames import plain
from tf2rank.encoding.interface import Feature
from tf2rank.encoding.steps import steps_below
from tf2rank.errors import InputError
from tf2rank.evaluator import Plan
from tf2rank.ir.nodes import Node, Side
from tf2rank.ir.walk import inputs_of
from tf2rank.vespa.application.feed import (
    Put,
    Update,
    document_fields,
    document_values,
    puts,
    queries,
    query_fields,
    updates,
)
from tf2rank.vespa.application.ids import Ids
from tf2rank.vespa.application.updates import as_given, require_whole_numbers, with_defaults, without_marks
from tf2rank.vespa.package.package import Package

Names = tuple[str, ...]


class Gap(NamedTuple):
    """What a batch of updates had to do without."""

    row_count: int
    left_out: Names  # Vespa's fields
    lacking: Names  # the features that those would need
    defaulted: Names  # features that are lacking too, in fields that are written all the same


class Feed(NamedTuple):
    is_update: bool
    ids: Ids
    erased: list[str]  # fields that the schema has gained, and that puts which nobody asked for would clear
    emptied: set[str]  # fields that were given an empty string, where the model has another default
    gaps: list["Gap"]  # one for each batch of updates

    def operations(self, values: Mapping[str, list[Any]], ids: Sequence[str]) -> list[Put] | list[Update]:
        return updates(values, ids) if self.is_update else puts(values, ids)

    @property
    def warnings(self) -> list[str]:
        remedy = "to keep them, pass --update; if the documents are new, --put"
        erasing = [f"a put erases the document's other fields ({', '.join(self.erased)}); {remedy}"]
        empty = [f"Vespa takes an empty {name} for unset, so it scores the default" for name in sorted(self.emptied)]
        return [*(erasing if self.erased else []), *empty, *self._of_gaps(), *self.ids.warnings]

    def _of_gaps(self) -> Iterator[str]:
        total, counts = sum(gap.row_count for gap in self.gaps), Counter[tuple[Names, Names, Names]]()
        for gap in self.gaps:
            counts[gap.left_out, gap.lacking, gap.defaulted] += gap.row_count
        for (left_out, lacking, defaulted), rows in sorted(counts.items()):
            which = "the updates" if rows == total else f"{rows:,} of the {total:,} updates"
            if left_out:
                yield (
                    f"{which} leave out {', '.join(left_out)}, as the rows lack {', '.join(map(repr, lacking))}; "
                    "documents keep what they have there"
                )
            if defaulted:
                yield f"{which} are computed with the default of {', '.join(map(repr, defaulted))}, which the rows lack"


class Feeder:
    """For documents or for queries. It reads only the features behind the fields that are sent that way."""

    def __init__(self, package: Package, encoder: Encoder, side: Side, fields: Names | None = None) -> None:
        package.require_bindings()
        self._package, self._encoder = package, encoder
        self._fields = list(fields or (query_fields(package) if side == Side.QUERY else document_fields(package)))
        self._parts: dict[Names, Feeder] = {}
        self._needed = features_behind(package, self._fields)
        self.features: list[Feature] = [f for f in package.interface.features if f.name in self._needed]
        self._only = side if all(feature.side == side for feature in self.features) else None

    def read(self, rows: Mapping[str, Any]) -> Batch:
        """Vespa cannot raise, so this is the last chance to refuse an id out of range or a list that is too long."""
        batch = self._encoder.read_rows(rows, self._only, self._needed)
        messages, fields, plan = self._checks
        batch.require(messages, map(np.asarray, plan(self._encoder.fields(batch, fields))))
        return batch

    def feed(self, put: bool = False, update: bool = False, namespace: str | None = None) -> Feed:
        """Updates for a model that was added to an application, where a put would erase the documents' other fields."""
        if self._package.options.stateless:
            raise InputError("a stateless model has no documents; all of its inputs come with the request")
        if put and update:
            raise InputError("a feed is of puts or of updates; ask for one of them")
        is_update = update or (self._package.options.is_added and not put)
        options = self._package.options
        others = [name for name in options.document_fields if name not in self._package.field_declarations]
        ids = Ids(options.schema, namespace, options.heirs if options.is_added else None)
        return Feed(is_update, ids, [] if is_update or put else others, set(), [])

    def documents(self, feed: Feed, rows: Any, ids: Iterable[object]) -> list[dict[str, Any]]:
        if not isinstance(ids, Iterable) or isinstance(ids, str | bytes):
            raise InputError(f"ids takes one id for each document, as a list or a column; not {ids!r:.60}")
        values, row_count = self.values(feed, rows)
        ids = list(islice(ids, row_count)) if isinstance(ids, count) else list(plain(ids))
        if len(ids) != row_count:
            raise InputError(f"there are {row_count} documents and {len(ids)} ids; give one id for each")
        return list(msgspec.to_builtins(feed.operations(values, feed.ids.whole(ids))))

    def values(self, feed: Feed, documents: Any) -> tuple[dict[str, list[Any]], int]:
        """By Vespa's field, each document's value; and their number. Threads may share this part of the work."""
        rows = self._encoder.rows_of(documents)
        if not feed.is_update or not isinstance(rows, Mapping):
            return self._values(feed, rows)
        lacking = {f.name for f in self.features if f.name not in rows and f.source not in rows}
        part = self._without(lacking)
        values, row_count = part._values(feed, rows)
        left_out = [name for name in self._fields if name not in part._fields]
        sources = (source for name in left_out for source in self._package.accessors[name].sources)
        feed.gaps.append(
            Gap(
                row_count,
                tuple(source.name for source in sources if source.is_fed and source.is_sent and not source.is_query),
                tuple(sorted(lacking & features_behind(self._package, left_out))),
                tuple(sorted(lacking & part._needed)),
            )
        )
        return values, row_count

    def _without(self, lacking: Set[str]) -> "Feeder":
        """For the fields that rows without these features can update."""
        if not lacking:
            return self
        required = {f.name for f in self.features if f.name in lacking and f.default is None and not f.is_list}
        behind = {name: features_behind(self._package, [name]) for name in self._fields}
        fields = tuple(name for name, features in behind.items() if features - lacking and not features & required)
        if not fields:
            raise InputError(f"there is no field to update, as the rows lack {', '.join(map(repr, sorted(lacking)))}")
        if fields not in self._parts:
            self._parts[fields] = Feeder(self._package, self._encoder, Side.DOCUMENT, fields)
        return self._parts[fields]

    def _values(self, feed: Feed, rows: Mapping[str, Any]) -> tuple[dict[str, list[Any]], int]:
        package = self._package
        rows, absent = with_defaults(package, rows) if feed.is_update else (rows, {})
        batch = self.read(rows)
        fields = as_given(package, self._encoder.fields(batch, self._fields), rows)
        require_whole_numbers(package, fields)
        values = document_values(package, fields, batch.row_count, absent)
        if feed.is_update:
            feed.emptied.update(without_marks(package, values))
        return values, batch.row_count

    def queries(self, batch: Batch) -> list[dict[str, Any]]:
        return list(queries(self._package, self._encoder.fields(batch, self._fields), batch.row_count))

    @cached_property
    def _checks(self) -> tuple[list[str], list[str], Plan]:
        """Those that these features are enough for: their messages, the fields that they read, and their plan."""
        checks = checks_on(self._package, self._needed)
        return list(checks), list(inputs_of(checks.values())), Plan(list(checks.values()))


def checks_on(package: Package, features: Set[str]) -> dict[str, Node]:
    """The checks that read no other features."""
    every = package.program.checks.items()
    return {message: node for message, node in every if features_behind(package, inputs_of([node])) <= features}


def features_behind(package: Package, names: Iterable[str]) -> set[str]:
    """The features that these fields are made of."""
    fields = {field.name: field for field in package.interface.fields}
    features, waiting = set(), list(names)
    while waiting:
        for step in steps_below([fields[waiting.pop()].step]):
            if step.op == "feature":
                features.add(step.options["name"])
            elif step.op == "precomputed":
                waiting += inputs_of([package.program.precomputed[step.options["name"]]])
    return features
