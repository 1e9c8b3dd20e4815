"""Objects as flat rows: inner objects opened, and a query with a list of documents made a row for each document.

Whatever is decided here is decided from one object alone, so that a row never depends on its neighbours.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from typing import Any

from tf2rank.datafiles.chunks import Block, Request, batched, keyed_block
from tf2rank.datafiles.names import listed
from tf2rank.datafiles.spellings import Row, Spellings
from tf2rank.datafiles.stored import is_stored
from tf2rank.encoding.interface import Feature
from tf2rank.errors import InputError
from tf2rank.ir.nodes import Side

_DOCUMENTS = frozenset({"documents", "docs", "examples", "instances", "candidates"})
_OFTEN_DOCUMENTS = frozenset({"items", "products", "hits", "results", "rows", "records", "data"})


class Objects:
    def __init__(self, request: Request) -> None:
        self._request, self._spellings = request, Spellings(request)
        self._feature = lru_cache(1 << 14)(request.header([]).feature_of)
        self._tensors = frozenset(request.logged.tensors if request.logged else ())
        self._of_documents = {feature for feature in request.features if feature.side != Side.QUERY}
        self._queries = 0

    def blocks(self, values: Iterable[tuple[int, Any]]) -> Iterator[Block]:
        """`values` come with their lines, or with 0."""
        for batch in batched(values, self._request.chunk_rows):
            lines, rows = zip(*batch, strict=True)
            if self._are_flat(rows):
                yield self._spellings.block(rows, lines if lines[0] else None)
                continue
            made = (row for line, value in batch for row in self._rows(self._as_object(value, line), line))
            for part in batched(made, self._request.chunk_rows):
                lines, rows, queries = zip(*part, strict=True)
                if any(queries):
                    block = keyed_block(list(map(self._spellings.named, rows)), lines if lines[0] else None)
                    yield replace(block, query_ids=list(queries) if all(queries) else None, is_named=True)
                else:
                    yield self._spellings.block(rows, lines if lines[0] else None)

    def features_in(self, objects: Iterable[Any]) -> set[Feature]:
        """Those that these objects name at any depth."""
        found, waiting = set(), list(objects)
        while waiting:
            if isinstance(value := waiting.pop(), dict):
                for name, cell in self.members(value).items():
                    if feature := self._feature(name):
                        found.add(feature)
                    elif is_stored(cell):
                        waiting += cell
        return found

    def members(self, row: Row) -> Row:
        """Its values by name. Those of inner objects are named like "fields.age"."""
        if dict not in map(type, row.values()):
            return row
        members, waiting = {}, [("", row)]
        while waiting:
            prefix, inner = waiting.pop()
            for key, value in inner.items():
                name = f"{prefix}{key}"
                if type(value) is not dict or self._is_one_value(name, key, value):
                    members[name] = value
                else:
                    waiting.append((f"{name}.", value))
        return members

    def _is_one_value(self, name: str, key: str, value: Row) -> bool:
        """As a tensor is. But the object "query" may hold the feature "query"."""
        if feature := self._feature(name):
            return feature.is_list or key not in value
        return key in self._tensors

    def _are_flat(self, rows: Sequence[Any]) -> bool:
        if set(map(type, rows)) != {dict} or dict in set(map(type, chain.from_iterable(map(dict.values, rows)))):
            return False
        others = [name for name in set().union(*rows) if not self._feature(name)]
        return not any(_may_hold_rows(row.get(name)) for name in others for row in rows)

    def _as_object(self, value: Any, line: int) -> Row:
        if isinstance(value, dict):
            return value
        if len(self._request.features) != 1:
            raise InputError(f"{_place(line)} has a row that is not an object of features")
        return {self._request.features[0].name: value}

    def _rows(self, value: Row, line: int) -> Iterator[tuple[int, Row, str]]:
        """Each with its line and, if it is a query's document, that query's number."""
        waiting: list[tuple[Row, Iterator[Any], str]] = [({}, iter([value]), "")]
        while waiting:
            shared, documents, query = waiting[-1]
            for document in documents:
                members = self.members(self._as_object(document, line))
                key = self._documents_key(members, line)
                own = members if key is None else {name: cell for name, cell in members.items() if name != key}
                row = {**shared, **self._spellings.named(own)} if shared or key else own
                if key is None:
                    yield line, row, query
                    continue
                if not members[key]:
                    self._request.warn("no documents", f"{_place(line)} has a query without documents, so no row")
                is_query = any(map(self._feature, row))
                waiting.append((row, iter(members[key]), f"{self._request.part}{self._queries}" if is_query else ""))
                self._queries += is_query
                break
            else:
                waiting.pop()

    def _documents_key(self, members: Row, line: int) -> str | None:
        lists = [name for name, cell in members.items() if _may_hold_rows(cell) and not self._feature(name)]
        if not lists:
            return None
        outer = {feature for name in members if (feature := self._feature(name))}
        found = [name for name in lists if members[name] and self._are_documents(name, members[name], outer)]
        if len(found) > 1:
            raise InputError(f"{_place(line)}: each of {listed(found)} could be the list of documents; keep one")
        return next(chain(found, (name for name in lists if not members[name] and self._is_vacant(name, outer))), None)

    def _are_documents(self, name: str, objects: list[Any], outer: set[Feature]) -> bool:
        """As opposed to a document's reviews or competitors, which may have a price too."""
        inner, kind = self.features_in(objects), name.rpartition(".")[2].lower()
        wanted = inner.intersection(self._feature(feature.name) for feature in self._request.features)
        if not wanted:
            return False
        if kind in _DOCUMENTS or all(feature.side == Side.QUERY for feature in outer):
            return True
        if inner.isdisjoint(outer) and (kind in _OFTEN_DOCUMENTS or len(inner) > len(outer)):
            return True
        for feature in wanted - outer:
            assert feature is not None
            self._request.warn(
                f"list {feature.name}",
                f"{feature.name!r} is absent from a row, and is not taken from its list {name!r:.60}. "
                'If that holds the documents, call it "documents"',
            )
        return False

    def _is_vacant(self, name: str, outer: set[Feature]) -> bool:
        """Whether an empty list is where the documents would be."""
        if not self._of_documents:
            return False
        if name.rpartition(".")[2].lower() in _DOCUMENTS:
            return 2 * len(outer) <= len(self._request.interface.features) or _are_of_query(outer)
        return _are_of_query(outer)


def _are_of_query(features: set[Feature]) -> bool:
    return {feature.side for feature in features} == {Side.QUERY}


def _may_hold_rows(cell: Any) -> bool:
    return type(cell) is list and (not cell or type(cell[0]) is dict)


def _place(line: int) -> str:
    return f"line {line}" if line else "the file"
