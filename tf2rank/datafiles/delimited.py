"""CSV and TSV, with commas, tabs, semicolons or bars, and with a header somewhere near the top."""

import csv
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, repeat, starmap
from typing import Any, NamedTuple

import numpy as np

from tf2rank import limits
from tf2rank.datafiles.cells import as_bytes
from tf2rank.datafiles.chunks import Block, Chunk, Layout, Request, batched, to_chunks
from tf2rank.datafiles.columns import Style, as_list
from tf2rank.datafiles.logs import NUMBER
from tf2rank.datafiles.numerals import notation_of
from tf2rank.datafiles.source import Lines, Source
from tf2rank.encoding.interface import Feature
from tf2rank.errors import InputError

_DELIMITERS = ",\t;|"
_LINES_BEFORE_HEADER = 50
_ROWS_FOR_NOTATION = 1000
_NULLS = ("\\N", "NaN")  # as databases and pandas write an absent string
_NOT_AS_IT_STANDS = r"""^ | $|^\\N$|^NaN$|^b['"]"""
_SPACES = "\x1a" + "".join(filter(str.isspace, map(chr, range(0x3001))))
_CHARACTERS_AT_ONCE = 1 << 24
_LAST_LINES = 1 << 16  # characters
_TOTAL = re.compile(r"(?:grand |sub-?)?totals?:?|sum:?", re.IGNORECASE)
_NUMERAL = re.compile(r"[-+]?[0-9.][0-9.,' eE+-]*")
_TEXT_FORMULA = re.compile(r'="([^"]*)"')  # how exports keep a spreadsheet from retyping an id


class _Header(NamedTuple):
    line: int  # counted from 0
    delimiter: str
    names: list[str]
    padded: bool = False  # a space follows each delimiter, so spaces around cells mean nothing


def read_delimited(source: Source, request: Request) -> Iterator[Chunk]:
    request = replace(request, inner="any")  # a table's columns are the same for all rows, and none may be missing
    return to_chunks(_blocks(source, request), request)


def _blocks(source: Source, request: Request) -> Iterator[Block]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_ROW_BYTES))
    lines = source.lines()
    top = list(islice(lines, _LINES_BEFORE_HEADER))
    header = _find_header(top, request)
    layout = Layout(header.names, request)
    layout.require_all()
    for name in (feature.name for feature in request.features):
        if other := layout.header.passed_over(name):
            request.warn(
                f"inner {name}", f"{name!r} is read from the column {other!r:.60}; if that is right, rename it"
            )
    lines.put_back("".join(top[header.line :]))
    table = _Table(lines, header, layout)

    first_rows = table.rows(_ROWS_FOR_NOTATION)
    samples = _numbers_in([row for _, row in first_rows], layout)
    style = Style(notation_of(samples, None if header.delimiter == ";" else "."), all_text=True)

    def block(rows: Sequence[tuple[int, list[Any]]]) -> Block:
        columns = list(zip(*(row for _, row in rows), strict=False))
        return Block(header.names, len(rows), columns.__getitem__, style, [line for line, _ in rows])

    yield from map(block, batched(first_rows, request.chunk_rows))
    while text := table.take(request.chunk_rows):
        line = table.line
        if columns := table.plain_columns(text):
            for start in range(0, table.line - line, request.chunk_rows):
                own = range(line, table.line)[start : start + request.chunk_rows]
                part = {at: column.slice(start, len(own)) for at, column in columns.items()}
                yield Block(header.names, len(own), part.__getitem__, style, own)
        else:
            yield from map(block, batched(table.rows_in(text), request.chunk_rows))


def _numbers_in(rows: Sequence[list[Any]], layout: Layout) -> Iterator[str]:
    """Numbers that may tell of the decimal mark. Commas that could separate the values of a list tell nothing."""
    logged = [at for at in (*layout.logged.values(), layout.about.get("relevance")) if at is not None]
    for feature, columns in [*layout.features.items(), *((NUMBER, [position]) for position in logged)]:
        if feature.dtype == "string":
            continue
        cells = (row[position] for position in columns for row in rows)
        if _has_single_values(feature, columns):
            yield from cells
            continue
        for cell in cells:
            if cell.lstrip().startswith("[") and (", " in cell or " " not in cell):
                continue  # JSON has decimal points in any file
            parts = re.split(r"[\s;|]+", cell.strip("[]() "))
            if len(parts) > 1 and not re.search(r",\s|\s,|\]", cell.rstrip("] ")):
                yield from parts
            else:
                yield from (part for part in re.split(r"[\s,;|\[\]()]+", cell) if "." in part)


def _find_header(lines: Sequence[str], request: Request) -> _Header:
    """The first line, split in any of the ways, that names the most of what is wanted."""
    best, best_rank = _Header(0, ",", []), (-1, -1)
    wanted = len(request.features) + len(set(request.text_columns))
    for number, line in enumerate(lines):
        for delimiter in [sign for sign in _DELIMITERS if sign in line] + [","] * ("," not in line):
            try:
                names = next(csv.reader(lines[number:], delimiter=delimiter, skipinitialspace=True), [])
            except csv.Error:
                continue
            try:
                found = wanted - len(Layout(names, request).missing())
            except InputError:  # it has the names, if not rightly; that is reported once it is chosen
                found = wanted
            rank = (found, len(names) if found in (0, wanted) else 0)
            if rank > best_rank:
                padded = 0 < line.count(delimiter) == line.count(delimiter + " ")
                best, best_rank = _Header(number, delimiter, names, padded), rank
        # A title may be just the name of the only column that is wanted.
        if best_rank[0] == wanted and (len(best.names) > 1 or number > best.line + 3):
            break
    return best


class _Table:
    """The rows after the header. Arrow reads the stretches in which each line is just a row, and `csv` all others."""

    def __init__(self, lines: Lines, header: _Header, layout: Layout) -> None:
        self._lines, self._header = lines, header
        self.line = header.line + 1  # the next to be read
        self._line_count, self._line_length = 0, 1.0  # of what was taken last
        self._names = next(self._records())[2]
        self._width = max(position + 1 for position, name in enumerate(header.names) if name.strip() or not position)
        found = layout.features.items()
        self._single = [at for feature, columns in found if _is_text(feature, columns) for at in columns]
        self._strings = [at for feature, columns in found if feature.dtype == "string" for at in columns]
        self._used = layout.used()

    def take(self, count: int) -> str:
        """The next lines: a little fewer than `count`, going by the last ones, and fewer still if they are long."""
        text = self._lines.passage(min(math.ceil(0.95 * count * self._line_length), _CHARACTERS_AT_ONCE))
        self._line_count = _count_lines(text)
        self._line_length = len(text) / self._line_count
        return text

    def plain_columns(self, text: str) -> dict[int, Any] | None:
        """The columns that are used, as Arrow's strings, if nothing in these lines needs a closer look."""
        import pyarrow.csv
        import re2
        from pyarrow import compute

        sign = self._header.delimiter
        names = [str(position) for position in range(len(self._names))]
        if self._header.padded or "\x1a" in text or '="' in text or not self._used:
            return None
        if _TOTAL.search(text[-_LAST_LINES:].rstrip(_SPACES + sign).rpartition("\n")[2]):
            return None
        cell = f'(?:"(?:[^"\\r\\n]|"")*"|[^"\\r\\n{sign}]*)'
        try:
            data = text.encode()
            if b'"' in data and not re2.fullmatch(f"(?:{cell}[\\r\\n{sign}])*{cell}".encode(), data):
                return None
            table = pyarrow.csv.read_csv(
                pyarrow.BufferReader(data),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
                pyarrow.csv.ParseOptions(delimiter=sign),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(names, pyarrow.string()),
                    include_columns=[names[at] for at in self._used],
                ),
            )
        except (UnicodeEncodeError, pyarrow.ArrowInvalid):
            return None
        if table.num_rows != self._line_count or any(column.num_chunks != 1 for column in table.columns):
            return None
        columns = {at: column.chunk(0) for at, column in zip(self._used, table.columns, strict=True)}
        first, name = columns[self._used[0]], self._names[self._used[0]]
        may_repeat_header = name.encode(errors="replace") in bytes(first.buffers()[2] or b"") and name in as_list(first)
        has_gaps = compute.binary_length(compute.utf8_trim_whitespace(first)).cast("bool").false_count
        if has_gaps and not all(map(str.strip, text.splitlines(), repeat(sign + '"' + _SPACES))):
            return None  # a row may be blank
        matches = (compute.match_substring_regex(columns[at], _NOT_AS_IT_STANDS) for at in self._strings)
        if may_repeat_header or any(found.true_count for found in matches):
            return None
        self.line += self._line_count
        return columns

    def rows(self, count: int) -> list[tuple[int, list[Any]]]:
        """The next rows, each with its line."""
        return list(islice(filter(None, starmap(self._row, self._records())), count))

    def rows_in(self, text: str) -> Iterator[tuple[int, list[Any]]]:
        """Those that start in the lines that were taken."""
        self._lines.put_back(text)
        return filter(None, starmap(self._row, self._records(self.line + self._line_count)))

    def _row(self, line: int, text: str, row: list[Any]) -> tuple[int, list[Any]] | None:
        """None for a blank row, a comment or a repeat of the header."""
        header, width, joined = self._header, self._width, "".join(row)
        is_comment = len(row) == 1 < width and joined.startswith(("#", "```"))
        if joined.strip() in ("", "\x1a") or row == self._names or is_comment:
            return None
        if _TOTAL.match(joined.lstrip()) and self._is_of_totals(text, row):
            raise InputError(
                f"line {line}, the last, looks like a row of totals; remove it, or if it is a row like the others, "
                "put its first word in quotes"
            )
        if len(row) != len(self._names) and (len(row) < width or "".join(row[width:]).strip()):
            raise InputError(
                f"line {line} has {len(row)} cells, but the header has {width}; give each row a cell for each "
                f"column, and put quotes around cells that hold {header.delimiter!r}"
            )
        for position in self._single:
            cell = row[position]
            if cell != cell.strip(" ") and not _is_quoted(cell, text):
                if not header.padded:
                    raise InputError(
                        f"line {line}, column {header.names[position]!r:.80}: the spaces around {cell!r:.60} could be "
                        "padding or part of the text; remove them, or put the cell in quotes"
                    )
                row[position] = cell.strip(" ")
        if '="' in joined:
            row = [found[1] if (found := _TEXT_FORMULA.fullmatch(cell)) else cell for cell in row]
        for position in self._strings:
            if (cell := row[position]) in _NULLS and not _is_quoted(cell, text):
                row[position] = ""
            elif cell[:1] == "b":
                row[position] = as_bytes(cell)
        return line, row

    def _is_of_totals(self, text: str, row: list[Any]) -> bool:
        """A spreadsheet's last row: a word such as Total, and then only numbers and gaps."""
        label, *others = filter(None, map(str.strip, row))
        if not _TOTAL.fullmatch(label) or _is_quoted(label, text) or not others:
            return False
        if not all(map(_NUMERAL.fullmatch, others)):
            return False
        following = self._lines.passage(_LAST_LINES)
        self._lines.put_back(following)
        return not following.strip(_SPACES + self._header.delimiter)

    def _records(self, end: float = math.inf) -> Iterator[tuple[int, str, list[str]]]:
        """The line on which each record starts, its text and its cells."""
        taken: list[str] = []

        def noted() -> Iterator[str]:
            for text in self._lines:
                taken.append(text)
                yield text

        reader = csv.reader(
            noted(), delimiter=self._header.delimiter, skipinitialspace=self._header.padded, strict=True
        )
        try:
            while self.line < end and (row := next(reader, None)) is not None:
                line, text = self.line, "".join(taken)
                self.line += len(taken)
                taken.clear()
                yield line, text, row
        except csv.Error as error:
            raise InputError(
                f"line {self.line} has a stray or missing quote ({error}); write a quote in a cell twice"
            ) from None


def _count_lines(text: str) -> int:
    """They end with LF, CRLF or CR. NumPy counts several times as fast as `str.count`."""
    codes = np.frombuffer(text.encode(errors="surrogatepass"), np.uint8)
    ends = codes == ord("\n")
    if "\r" in text:
        ends[:-1] |= (codes[:-1] == ord("\r")) & ~ends[1:]
    return int(np.count_nonzero(ends[:-1])) + 1


def _is_quoted(cell: str, record: str) -> bool:
    return '"' + cell.replace('"', '""') + '"' in record


def _is_text(feature: Feature, columns: list[int]) -> bool:
    return feature.dtype == "string" and _has_single_values(feature, columns)


def _has_single_values(feature: Feature, columns: list[int]) -> bool:
    return len(columns) > 1 or (not feature.is_list and feature.width == 1)
