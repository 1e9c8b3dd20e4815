"""Users' rows as documents and queries: encoded, checked, and then written by `feed`."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from tf2rank.encoding.encoder import Batch, Encoder
from tf2rank.encoding.interface import Feature
from tf2rank.encoding.steps import steps_below
from tf2rank.errors import InputError
from tf2rank.evaluator import Plan
from tf2rank.ir.nodes import Side
from tf2rank.ir.walk import inputs_of
from tf2rank.vespa.application import feed
from tf2rank.vespa.package.package import Package


class Feeder:
    """For documents or for queries. It reads only the features behind the fields that are sent that way."""

    def __init__(self, package: Package, encoder: Encoder, side: Side) -> None:
        self._package, self._encoder = package, encoder
        self._fields = feed.query_fields(package) if side == Side.QUERY else feed.document_fields(package)
        self._needed = self._features_behind(self._fields)
        self.features: list[Feature] = [f for f in package.interface.features if f.name in self._needed]
        self._only = side if all(feature.side == side for feature in self.features) else None

    def read(self, rows: Mapping[str, Any]) -> Batch:
        """Vespa cannot raise, so this is the last chance to refuse an id out of range or a list that is too long."""
        batch = self._encoder.read_rows(rows, self._only, self._needed)
        messages, fields, plan = self._checks
        batch.require(messages, map(np.asarray, plan(self._encoder.fields(batch, fields))))
        return batch

    def documents(self, batch: Batch, ids: Iterable[object]) -> list[dict[str, Any]]:
        if len(ids := list(ids)) != batch.row_count:
            raise InputError(f"there are {batch.row_count} documents and {len(ids)} ids; give one id for each")
        return list(feed.feed_documents(self._package, self._encoder.fields(batch, self._fields), ids))

    def queries(self, batch: Batch) -> list[dict[str, Any]]:
        return list(feed.queries(self._package, self._encoder.fields(batch, self._fields), batch.row_count))

    @cached_property
    def _checks(self) -> tuple[list[str], list[str], Plan]:
        """Those that these features are enough for: their messages, the fields that they read, and their plan."""
        every = self._package.program.checks.items()
        checks = {message: node for message, node in every if self._features_behind(inputs_of([node])) <= self._needed}
        return list(checks), list(inputs_of(checks.values())), Plan(list(checks.values()))

    def _features_behind(self, names: Iterable[str]) -> set[str]:
        fields = {field.name: field for field in self._package.interface.fields}
        features, waiting = set(), list(names)
        while waiting:
            for step in steps_below([fields[waiting.pop()].step]):
                if step.op == "feature":
                    features.add(step.options["name"])
                elif step.op == "precomputed":
                    waiting += inputs_of([self._package.program.precomputed[step.options["name"]]])
        return features
