"""CSV and TSV, with commas, tabs, semicolons or bars, and with a header somewhere near the top."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from tf2rank import limits
from tf2rank.datafiles.cells import Style
from tf2rank.datafiles.chunks import Block, Layout, Request, batched
from tf2rank.datafiles.logs import NUMBER
from tf2rank.datafiles.numerals import notation_of
from tf2rank.datafiles.source import Source
from tf2rank.encoding.interface import Feature
from tf2rank.errors import InputError

_DELIMITERS = ",\t;|"
_LINES_BEFORE_HEADER = 50
_ROWS_FOR_NOTATION = 1000
_TEXT_FORMULA = re.compile(r'="([^"]*)"')  # how exports keep a spreadsheet from retyping an id


class _Header(NamedTuple):
    line: int  # counted from 0
    delimiter: str
    names: list[str]
    padded: bool = False  # a space follows each delimiter, so spaces around cells mean nothing


def read_delimited(source: Source, request: Request) -> Iterator[Block]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_ROW_BYTES))
    lines = source.lines()
    top = list(islice(lines, _LINES_BEFORE_HEADER))
    header = _find_header(top, request)
    layout = Layout(header.names, request)
    layout.require_all()
    rows = _rows(chain(top[header.line :], lines), header, layout)

    first_rows = list(islice(rows, _ROWS_FOR_NOTATION))
    samples = _numbers_in([row for _, row in first_rows], layout)
    style = Style(notation_of(samples, None if header.delimiter == ";" else "."), all_text=True)

    for batch in batched(chain(first_rows, rows), request.chunk_rows):
        columns = list(zip(*(row for _, row in batch), strict=False))
        yield Block(header.names, len(batch), columns.__getitem__, style, [line for line, _ in batch])


def _numbers_in(rows: Sequence[list[str]], layout: Layout) -> Iterator[str]:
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


def _rows(lines: Iterable[str], header: _Header, layout: Layout) -> Iterator[tuple[int, list[str]]]:
    """Each row after the header, with its line. Blank rows, comments and repeats of the header are left out."""
    width = max(position + 1 for position, name in enumerate(header.names) if name.strip() or not position)
    strings = [at for feature, columns in layout.features.items() if _is_text(feature, columns) for at in columns]
    records = _records(lines, header)
    _, _, names = next(records)
    for line, text, row in records:
        joined = "".join(row)
        is_comment = len(row) == 1 < width and joined.startswith(("#", "```"))
        if joined.strip() in ("", "\x1a") or row == names or is_comment:
            continue
        if len(row) != len(names) and (len(row) < width or "".join(row[width:]).strip()):
            raise InputError(
                f"line {line} has {len(row)} cells, but the header has {width}; give each row a cell for each "
                f"column, and put quotes around cells that hold {header.delimiter!r}"
            )
        for position in strings:
            cell = row[position]
            if cell != cell.strip(" ") and '"' + cell.replace('"', '""') + '"' not in text:
                if not header.padded:
                    raise InputError(
                        f"line {line}, column {header.names[position]!r:.80}: the spaces around {cell!r:.60} could be "
                        "padding or part of the text; remove them, or put the cell in quotes"
                    )
                row[position] = cell.strip(" ")
        if '="' in joined:
            row = [found[1] if (found := _TEXT_FORMULA.fullmatch(cell)) else cell for cell in row]
        yield line, row


def _is_text(feature: Feature, columns: list[int]) -> bool:
    return feature.dtype == "string" and _has_single_values(feature, columns)


def _has_single_values(feature: Feature, columns: list[int]) -> bool:
    return len(columns) > 1 or (not feature.is_list and feature.width == 1)


def _records(lines: Iterable[str], header: _Header) -> Iterator[tuple[int, str, list[str]]]:
    """From the header on: the line on which each record starts, its text and its cells."""
    taken: list[str] = []

    def noted() -> Iterator[str]:
        for text in lines:
            taken.append(text)
            yield text

    line = header.line + 1
    try:
        for row in csv.reader(noted(), delimiter=header.delimiter, skipinitialspace=header.padded, strict=True):
            yield line, "".join(taken), row
            line += len(taken)
            taken.clear()
    except csv.Error as error:
        raise InputError(f"line {line} has a stray or missing quote ({error}); write a quote in a cell twice") from None
