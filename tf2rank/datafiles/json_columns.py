"""Stretches of JSON Lines straight to columns, through Arrow, if every line is a flat object of plain values."""

import json
from collections.abc import Iterator
from typing import Any

from tf2rank.datafiles.chunks import Block, Layout, Request
from tf2rank.datafiles.spellings import Spellings

_SAMPLE_LINES = 32
_DEEPEST = 4

_Kind = tuple[int, type | None]  # how deep in lists the values are, and their type if it is known


class JsonColumns:
    """Arrow is told each key's type, so it retypes nothing: a value of another type, or a new key, makes it fail."""

    def __init__(self, request: Request) -> None:
        self._request, self._spellings = request, Spellings(request)
        self._kinds: dict[str, _Kind] = {}
        self._schema: Any = None
        self._pause, self._paused = 0, 0

    def is_worth_trying(self) -> bool:
        """Each failure in a row leaves out twice as many stretches."""
        self._paused -= 1
        return self._paused < 0

    def blocks(self, text: str, first_line: int) -> Iterator[Block] | None:
        line_count = text.count("\n") + 1
        table = None
        if text.startswith("{") and text.count("\n{") == line_count - 1:
            table = self._table(text) or self._learned(text, _SAMPLE_LINES) or self._learned(text, line_count)
        if table is None or table.num_rows != line_count:
            self._paused = self._pause = 2 * self._pause + 1
            return None
        self._pause = 0
        return (self._block(table, start, first_line) for start in range(0, line_count, self._request.chunk_rows))

    def _block(self, table: Any, start: int, first_line: int) -> Block:
        part = table.slice(start, self._request.chunk_rows)
        lines = range(first_line + start, first_line + start + part.num_rows)
        return Block(table.column_names, part.num_rows, lambda at: part.column(at).chunk(0), lines=lines, keyed=True)

    def _table(self, text: str) -> Any:
        if self._schema is None:
            return None
        import pyarrow.json

        try:
            data = text.encode()
            table = pyarrow.json.read_json(
                pyarrow.BufferReader(data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                pyarrow.json.ParseOptions(explicit_schema=self._schema, unexpected_field_behavior="error"),
            )
            table.validate(full=True)
        except (UnicodeEncodeError, pyarrow.ArrowException):
            return None
        return table.combine_chunks()

    def _learned(self, text: str, line_count: int) -> Any:
        """The table, after a look at the keys and values of its first lines."""
        self._schema = None
        try:
            for row in map(json.loads, text.split("\n", line_count)[:line_count]):
                for name, cell in row.items():
                    if self._kinds.get(name, (0, None))[1] is None:
                        self._kinds[name] = max(self._kinds.get(name, (0, None)), _kind(cell), key=_certainty)
            self._schema = self._schema_of_kinds()
        except (ValueError, RecursionError):
            self._kinds = {}
        return self._table(text)

    def _schema_of_kinds(self) -> Any:
        import pyarrow

        names = tuple(self._kinds)
        if not self._spellings.is_settled(names):
            return None
        layout = Layout(names, self._request)
        dtypes = {at: feature.dtype for feature, columns in layout.features.items() for at in columns}
        exact = {*layout.texts.values(), *(at for at, dtype in dtypes.items() if "float" not in dtype)}
        header, fields = self._request.header([]), []
        for at, (name, (depth, kind)) in enumerate(self._kinds.items()):
            if layout.is_log or (depth and not header.feature_of(name)):  # it could be a list of documents
                return None
            of = pyarrow.int64() if at in exact else pyarrow.float64()
            if kind in (str, bool) or (kind is None and dtypes.get(at, "string") == "string"):
                of = pyarrow.bool_() if kind is bool else pyarrow.string()
            for _ in range(depth):
                of = pyarrow.list_(of)
            fields.append((name, of))
        return pyarrow.schema(fields)


def _kind(cell: Any) -> _Kind:
    depth = 0
    while isinstance(cell, list):
        depth, cell = depth + 1, next(iter(cell), None)
    if isinstance(cell, dict) or depth > _DEEPEST:
        raise ValueError("not a plain value")
    return depth, None if cell is None else type(cell)


def _certainty(kind: _Kind) -> tuple[bool, int]:
    return kind[1] is not None, kind[0]
