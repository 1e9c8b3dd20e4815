"""From a chunk of logged hits to the model's fields."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from tf2rank.datafiles import Chunk, Wanted
from tf2rank.datafiles.logs import PREFIXES
from tf2rank.datafiles.names import listed
from tf2rank.encoding.encoder import Batch
from tf2rank.encoding.interface import Field
from tf2rank.errors import InputError
from tf2rank.evaluator import Plan
from tf2rank.ir.tensor import Array, Rows
from tf2rank.ir.walk import inputs_of
from tf2rank.replay.decoding import decoded, holders
from tf2rank.replay.routes import Route, routes_to, stacked
from tf2rank.replay.rows import HitRows
from tf2rank.runner import Runner
from tf2rank.vespa.application.feeder import features_behind


class NotLogged(InputError):
    """Some hits lack a feature that the model needs."""


class HitReader:
    def __init__(self, runner: Runner) -> None:
        self._package, self._encoder = runner.package, runner.encoder
        package, program = self._package, self._package.program
        self.fields = {field.name: field for field in package.interface.fields}
        ranked = list(inputs_of(program.results.values()))
        self._routes = {name: [] if package.options.stateless else routes_to(package, name) for name in ranked}
        self._types = {
            name: kind for routes in self._routes.values() for route in routes for name, kind in route.reads.items()
        }

    def wanted(self, is_certain: bool = False) -> Wanted:
        """What to ask `read_rows` for."""
        numbers = [name for name, kind in self._types.items() if kind.is_scalar]
        tensors = [name for name, kind in self._types.items() if not kind.is_scalar]
        return Wanted(numbers, tensors, self._package.score_function, is_certain)

    def read(self, chunk: Chunk, places: Array | None = None) -> HitRows:
        """All rows of a chunk, or some. A field that is not logged is encoded from the other columns."""
        assert chunk.log is not None
        places = np.arange(chunk.row_count) if places is None else places
        columns = {name: [cells[at] for at in places] for name, cells in chunk.log.features.items()}
        whole = {name for name, cells in columns.items() if None not in cells}
        chosen = {name: _first_within(routes, whole) for name, routes in self._routes.items()}
        numbers = (chunk.first_row + places).tolist()
        needed = {name for route in chosen.values() if route for name in route.reads}
        logged = {name: stacked(name, self._types[name], columns[name], numbers) for name in sorted(needed)}
        fields = {name: route(logged) for name, route in chosen.items() if route}

        features = {name: [values[at] for at in places] for name, values in chunk.values.items()}
        for feature in self._package.interface.features:
            if (holder := self.holders.get(feature.name)) and holder.name in fields:
                features[feature.name] = decoded(feature, holder, fields[holder.name], len(places))
        rows = HitRows(places, fields, features)
        if unlogged := [name for name in chosen if name not in fields]:
            if lacking := sorted(set(unlogged).difference(self.encodable(rows, unlogged))):
                raise self._not_logged(lacking, columns, numbers, chunk.log.names)
            fields.update(self.encoded(rows, unlogged))
        return rows

    def read_all(self, chunk: Chunk) -> HitRows:
        """For scoring, where a hit that lacks a feature or that the model refuses is an error."""
        try:
            rows = self.read(replace(chunk, first_row=chunk.row_in_file))
            if failed := self.failed_checks(rows):
                raise InputError(f"hit {chunk.row_in_file + min(failed) + 1} cannot be scored: {failed[min(failed)]}")
        except InputError as error:
            raise InputError(f"{chunk.file}: {error}") from None
        return rows

    def results(self, rows: HitRows) -> dict[str, Array]:
        return dict(zip(self._package.program.results, map(np.asarray, self._results(rows.fields)), strict=True))

    @cached_property
    def _results(self) -> Plan:
        return Plan(list(self._package.program.results.values()))

    @cached_property
    def holders(self) -> dict[str, Field]:
        return holders(self._package.interface)

    def encodable(self, rows: HitRows, names: Iterable[str]) -> list[str]:
        known = rows.known().keys()
        return [name for name in names if features_behind(self._package, [name]) <= known]

    def encoded(self, rows: HitRows, names: Collection[str]) -> dict[str, Rows]:
        """What `encode` makes of the rows' features now."""
        return self._encoder.fields(self.batch(rows), list(names)) if names else {}

    def batch(self, rows: HitRows) -> Batch:
        known = rows.known()
        return self._encoder.read_rows(known, needed=known) if known else Batch(len(rows), {})

    def failed_checks(self, rows: HitRows) -> dict[int, str]:
        """By row, why TensorFlow would raise on it, as far as the logged fields show."""
        messages, names, plan = self._checks
        failed: dict[int, str] = {}
        for message, holds in zip(messages, plan({name: rows.fields[name] for name in names}), strict=True):
            for row in np.flatnonzero(np.broadcast_to(np.asarray(holds) == 0, len(rows))):
                failed.setdefault(int(row), message)
        return failed

    @cached_property
    def _checks(self) -> tuple[list[str], list[str], Plan]:
        every = self._package.program.checks.items()
        checks = {message: node for message, node in every if inputs_of([node]).keys() <= self._routes.keys()}
        return list(checks), list(inputs_of(checks.values())), Plan(list(checks.values()))

    def _not_logged(
        self, fields: list[str], columns: Mapping[str, list[Any]], numbers: list[int], found: Iterable[str]
    ) -> NotLogged:
        if self._package.options.stateless:
            return NotLogged("a stateless model ranks no hits; give rows with a column for each of its features")
        blank = [None] * len(numbers)
        routes = [self._routes[name][0] for name in fields]
        gaps = {name: columns.get(name, blank) for route in routes for name in route.reads}
        row = min(cells.index(None) for cells in gaps.values() if None in cells)
        names = [name for name, cells in gaps.items() if cells[row] is None]
        logged = [
            name.removeprefix(prefix) for name in found for prefix in PREFIXES.values() if name.startswith(prefix)
        ]
        remedy = f"Convert with --log-features, deploy, and query with ranking.profile={self._package.name}"
        if any(not self._types[name].is_scalar for name in names) and "relevance_score" in found:
            remedy = "pyvespa's feature collector leaves out tensors; save the responses themselves instead"
        return NotLogged(
            f"hit {numbers[row] + 1} lacks {listed(names)}; the features logged are {listed(logged)}. {remedy}"
        )


def _first_within(routes: Iterable[Route], logged: Collection[str]) -> Route | None:
    return next((route for route in routes if all(name in logged for name in route.reads)), None)
