"""JSON and JSON Lines. Numbers stay text until a feature's dtype is known, so that no id is retyped."""

import json
import math
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np

from tf2rank import limits
from tf2rank.datafiles.chunks import Block, Chunk, Layout, Request, to_chunks
from tf2rank.datafiles.columns import JSON_ERRORS, MINUS_ZERO, decode_json, flattened
from tf2rank.datafiles.json_columns import JsonColumns
from tf2rank.datafiles.nested import Objects
from tf2rank.datafiles.responses import is_from_vespa, read_responses
from tf2rank.datafiles.signature import Whole, read_arrays
from tf2rank.datafiles.source import Source
from tf2rank.datafiles.stored import is_stored
from tf2rank.errors import InputError

_SPACE = re.compile(r"[\s\x1a\x1e\ufeff]*")
_COLON = re.compile(r"\\u003[aA]")
_READ_CHARACTERS = 1 << 18
_STRETCH = (1 << 16, 1 << 22)  # the characters that are worth Arrow's while, and after which no more are read for it
_LONGEST_TOKEN = 16  # an error nearer than this to the end of what has been read may just be a token cut in two


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise InputError(f"the key {key!r:.60} is there twice; keep one")
            seen.add(key)
    return members


class _Values:
    """Reads one JSON value after another, holding little more than one in memory."""

    def __init__(self, source: Source, chunk_rows: int) -> None:
        self.chunk_rows = chunk_rows
        self.columns: JsonColumns | None = None
        self._stream = source.text()
        self._decoder = json.JSONDecoder(
            parse_int=str, parse_float=str, parse_constant=float, object_pairs_hook=_without_repeats, strict=False
        )
        self._text, self._position = "", 0
        self.line = 1
        self._may_be_lines = True  # the text has not yet failed to be read as whole lines

    def _read_more(self) -> bool:
        self._text, self._position = self._text[self._position :], 0
        if len(self._text) > limits.MAX_ROW_BYTES:
            raise InputError(f"line {self.line}: one value is over {limits.MAX_ROW_BYTES:,} characters; use JSON Lines")
        more = self._stream.read(max(_READ_CHARACTERS, len(self._text)))
        self._text += more
        self._may_be_lines = True
        return bool(more)

    def _advance(self, position: int) -> None:
        self.line += self._text.count("\n", self._position, position)
        self._position = position

    def peek(self) -> str:
        """The next character that is not a space; none at the end."""
        while True:
            self._advance(_SPACE.match(self._text, self._position).end())  # type: ignore[union-attr]
            if self._position < len(self._text) or not self._read_more():
                return self._text[self._position : self._position + 1]

    def skip(self, character: str) -> bool:
        found = self.peek() == character
        self._position += found
        return found

    def value(self) -> tuple[int, Any]:
        """The next value, and the line on which it starts."""
        self.peek()
        line, has_more = self.line, True
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._position)
                if end < len(self._text) - _LONGEST_TOKEN or not has_more:
                    self._advance(end)
                    return line, value
            except json.JSONDecodeError as error:
                cut = error.pos > len(self._text) - _LONGEST_TOKEN or error.msg.startswith("Unterminated")
                if not (cut and has_more):
                    line += self._text.count("\n", self._position, error.pos)
                    near = self._text[max(error.pos - 20, self._position) : error.pos + 20]
                    raise InputError(f"line {line} is not valid JSON: {error.msg}, near {near!r}") from None
            except RecursionError:
                raise InputError(f"line {line} nests too deeply") from None
            except InputError as error:
                raise InputError(f"line {line}: {error}") from None
            has_more = self._read_more()

    def _whole_lines(self) -> Iterator[tuple[int, Any]] | None:
        """The quick ways: all complete lines in hand at once, if each is one value in strict JSON."""
        if not self._may_be_lines:
            return None
        columns = self.columns if self.columns and self.columns.is_worth_trying() else None
        while columns and len(self._text) < _STRETCH[1] and self._text.count("\n", self._position) < self.chunk_rows:
            if not self._read_more():
                break
        end = self._text.rfind("\n", self._position)
        self._may_be_lines, text, first = False, self._text[self._position : max(end, 0)], self.line
        if not text or any(text[found.end() : found.end() + 1] in " ,]}\t\r" for found in MINUS_ZERO.finditer(text)):
            return None
        if columns and len(text) > _STRETCH[0] and (blocks := columns.blocks(text, first)):
            self._advance(end)
            self._may_be_lines = True
            return ((first, block) for block in blocks)
        try:
            values = list(map(decode_json, text.split("\n")))
            if msgspec.json.encode(values).count(b":") != text.count(":") or _COLON.search(text):
                return None  # a key may be there twice
        except JSON_ERRORS:
            return None
        self._advance(end)
        return enumerate(values, first)

    def in_sequence(self) -> Iterator[tuple[int, Any]]:
        """Once `columns` is set, a value may be a whole Block."""
        while self.peek():
            yield from self._whole_lines() or [self.value()]
            self.skip(",")

    def in_array(self) -> Iterator[tuple[int, Any]]:
        self.skip("[")
        while not self.skip("]"):
            yield self.value()
            if not self.skip(",") and self.peek() != "]":
                raise InputError(f"line {self.line} is not valid JSON: the list of rows needs ',' or ']' here")
        if self.peek():
            raise InputError(f"line {self.line}: there is more after the list of rows; write each row as an object")


def read_json(source: Source, request: Request) -> Iterator[Chunk]:
    values = _Values(source, request.chunk_rows)
    is_array = values.peek() == "["
    rows = values.in_array() if is_array else values.in_sequence()
    first = list(islice(rows, 2))
    if request.logged and first and is_from_vespa(first[0][1]):
        return to_chunks(read_responses(chain(first, rows), request), request)
    if not is_array and len(first) == 1 and isinstance(first[0][1], dict):
        return _read_lone_object(first[0][1], request)
    values.columns = JsonColumns(request)
    return to_chunks(_blocks(chain(first, rows), Objects(request)), request)


def _blocks(values: Iterator[tuple[int, Any]], objects: Objects) -> Iterator[Block]:
    for are_blocks, run in groupby(values, lambda value: type(value[1]) is Block):
        as_blocks = partial(map, itemgetter(1)) if are_blocks else objects.blocks
        yield from as_blocks(run)


def _read_lone_object(members: dict[str, Any], request: Request) -> Iterator[Chunk]:
    """One row or query, or a wrapper around a list of rows, or a whole column for each feature."""
    objects = Objects(request)
    rows = _rows_of_pandas(members, objects, request)
    layout = Layout(list(members), request)
    if rows is None and not any(layout.features.values()) and not layout.is_log:
        lists = [value for key, value in members.items() if _holds_rows(key, value)]
        if len(lists) == 1 and not objects.features_in([members]):
            rows = lists[0]
        elif isinstance(members.get("inputs"), dict):
            members = members["inputs"]
    if rows is None and not layout.is_log and _holds_columns(members, request):
        return read_arrays({key: Whole(_as_array(value)) for key, value in members.items()}, request)
    return to_chunks(objects.blocks((0, row) for row in ([members] if rows is None else rows)), request)


def _rows_of_pandas(members: dict[str, Any], objects: Objects, request: Request) -> list[Any] | None:
    """What `to_json` writes by default, and with the orients "split" and "index"."""
    if {"columns", "data"} <= members.keys() <= {"columns", "data", "index"}:
        try:
            return [dict(zip(map(str, members["columns"]), row, strict=True)) for row in members["data"]]
        except (TypeError, ValueError):
            return None
    header, inner = request.header([]), list(members.values())
    named = [(feature, members[key]) for key in members if (feature := header.feature_of(key))]
    if not named:
        are_alike = all(isinstance(one, dict) and one.keys() == inner[0].keys() for one in inner)
        is_by_index = are_alike and (len(inner) > 1 or all(map(str.isdecimal, members)))
        return inner if is_by_index and objects.features_in(inner) else None
    if not all(isinstance(cells, dict) for _, cells in named):
        return None
    indexes = dict.fromkeys(index for _, cells in named for index in cells)
    are_sets = all(f.is_list and not {list, type(None)} & set(map(type, cells.values())) for f, cells in named)
    if are_sets or not indexes.keys().isdisjoint(("values", "cells", "blocks", "assign", *members)):
        return None
    if not all(map(str.isdecimal, indexes)) and any(cells.keys() != indexes.keys() for _, cells in named):
        return None
    return [
        {name: cells.get(index) if isinstance(cells, dict) else cells for name, cells in members.items()}
        for index in indexes
    ]


def _holds_rows(key: str, value: Any) -> bool:
    return isinstance(value, list) and (key in ("instances", "inputs") or any(isinstance(row, dict) for row in value))


def _holds_columns(members: dict[str, Any], request: Request) -> bool:
    """Whether some feature has more than one row can hold."""
    values = list(members.values())
    for feature, columns in Layout(list(members), request).features.items():
        if feature.is_nested:
            continue
        if len(columns) == 1 and isinstance(values[columns[0]], list) and not is_stored(values[columns[0]]):
            try:
                items, shape = flattened(values[columns[0]])
            except ValueError:
                return True
            if len(shape) > len(feature.shape) + feature.is_list:
                return True
            if math.prod(feature.shape) == 1 < len(items) and not feature.is_list:
                return True
    return False


def _as_array(value: Any) -> Any:
    try:
        items, shape = flattened(value)
    except ValueError:  # lists of several lengths, or nulls among lists
        items, shape = value, [len(value)]
    if len(shape) > limits.MAX_DIMENSIONS:
        raise InputError("a column nests too deeply")
    return np.fromiter(items, object, len(items)).reshape(shape)
