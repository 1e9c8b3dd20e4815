"""Writing CSV in which text cannot become a spreadsheet formula."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

import numpy as np

from tf2rank.ir.decimals import as_texts

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"[-+][0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?")
# A spreadsheet set to another list separator starts a new cell inside ours.
_FORMULA_INSIDE = re.compile(r"""(?<=[;\t\r\n])(?=[ "]*+[=+\-@])""")
_PLAIN = re.compile(r"\w[\w .:/-]*(?:\n\w[\w .:/-]*)*")  # lines of text that need no quotes and start no formula


def neutralised(text: str) -> str:
    """The text, with an apostrophe wherever a spreadsheet could see a formula start. A signed number is none."""
    if _NUMBER.fullmatch(text):
        return text
    return ("'" if _FORMULA.match(text) else "") + _FORMULA_INSIDE.sub("'", text)


class CsvWriter:
    """Writes rows of numbers, `str` and `bytes`. NumPy's numbers keep their own shortest spelling."""

    def __init__(self, stream: TextIO, delimiter: str = ",") -> None:
        self._stream, self._delimiter = stream, delimiter
        self._is_terminal = stream.isatty()
        self._row = io.StringIO(newline="")
        self._writer = csv.writer(self._row, delimiter=delimiter)  # only with its own CRLF does it quote a lone CR

    def write_row(self, cells: Iterable[object]) -> None:
        self._row.seek(0)
        self._row.truncate()
        self._writer.writerow(map(_spelled, cells))
        line = self._row.getvalue().removesuffix("\r\n")
        if self._is_terminal and not line.isprintable():  # a name or label must not become a command to it
            line = "".join(letter if letter.isprintable() or letter == "\t" else ascii(letter)[1:-1] for letter in line)
        self._stream.write(line + "\n")

    def write_rows(self, rows: Iterable[Iterable[object]]) -> None:
        for row in rows:
            self.write_row(row)

    def write_columns(self, columns: Sequence[Any]) -> None:
        texts = [plain for column in columns if (plain := _plain_texts(column))]
        if len(texts) < len(columns) or self._is_terminal:
            self.write_rows(zip(*columns, strict=True))
        else:
            self._stream.write("\n".join(map(self._delimiter.join, zip(*texts, strict=True))) + "\n")


def _plain_texts(column: Any) -> Sequence[str] | None:
    """Its cells, if each can be written as it is."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
        return as_texts(column)
    texts = column if set(map(type, column)) == {str} else list(map(_spelled, column))
    lines = "\n".join(texts)
    return texts if _PLAIN.fullmatch(lines) and lines.count("\n") == len(texts) - 1 else None


def _spelled(cell: object) -> str:
    if isinstance(cell, bytes):
        cell = cell.decode("utf-8", "backslashreplace")
    if isinstance(cell, str):
        return neutralised(cell)
    return "" if cell is None else str(cell)
