"""Rows that each name their own values. One row's spelling of a name must not decide how another is read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from tf2rank.datafiles.chunks import Block, Layout, Request, keyed_block
from tf2rank.datafiles.logs import ABOUT_A_HIT
from tf2rank.datafiles.names import simplified
from tf2rank.datafiles.owners import WRAPPERS
from tf2rank.errors import InputError

Row = Mapping[str, Any]


class Spellings:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._lists = {feature.name for feature in request.features if feature.is_list}
        self._sources = lru_cache(1 << 10)(self._sources_of)
        self.is_settled = lru_cache(1 << 4)(self._has_one_reading)

    def block(self, rows: Sequence[Row], lines: Sequence[int] | None = None) -> Block:
        block = keyed_block(rows, lines)
        if self.is_settled(tuple(block.names)):
            return block
        return replace(keyed_block(list(map(self.named, rows)), lines), is_named=True)

    def named(self, row: Row) -> Row:
        """The row, with what is wanted under its exact name too."""
        found: dict[str, Any] = {}
        for name, keys in self._sources(tuple(row)):
            if len(keys) == 1:
                found[name] = row[keys[0]]
            else:
                cells = [row[key] for key in keys]
                given = [cell for cell in cells if cell is not None]
                found[name] = given if name in self._lists else cells if given else None
        return {**row, **found} if found else row

    def _sources_of(self, names: tuple[str, ...]) -> list[tuple[str, list[str]]]:
        layout = Layout(names, self._request)
        for feature, columns in layout.features.items():
            if not columns and (other := layout.header.passed_over(feature.name)):
                self._request.warn(
                    f"inner {feature.name}",
                    f"{feature.name!r} is absent from a row, and is not taken from {other!r:.60}. "
                    'If that is the row\'s own, move it up, or into "fields"',
                )
        about = {ABOUT_A_HIT[key][0]: at for key, at in layout.about.items() if at is not None and "." in names[at]}
        places = {name: [at] for name, at in {**about, **layout.logged, **layout.texts}.items() if at is not None}
        places |= {feature.name: columns for feature, columns in layout.features.items() if columns}
        sources = [(name, [names[at] for at in columns]) for name, columns in places.items()]
        return [(name, keys) for name, keys in sources if keys != [name]]

    def _has_one_reading(self, names: tuple[str, ...]) -> bool:
        """Whether any row with some of these names finds its values under the same ones as all of them together do."""
        exact = {*(feature.name for feature in self._request.features), *self._request.text_columns}
        try:
            used = {names[at] for at in Layout(names, self._request).used()}
            rest = Layout([name for name in names if name not in used], replace(self._request, inner="any"))
        except InputError:
            return False
        objects = {simplified(part) for name in used - exact if "(" not in name for part in name.split(".")[:-1]}
        return objects <= WRAPPERS and not any(rest.features.values()) and set(rest.texts.values()) <= {None}
