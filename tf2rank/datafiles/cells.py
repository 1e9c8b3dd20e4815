"""Raw cells as a feature's values. A cell is text, a Python value, a nested list, or None if it is absent."""

import ast
import json
import math
import re
import warnings
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from tf2rank.datafiles import columns, numerals
from tf2rank.datafiles.columns import Style, as_list, fits, flattened, is_arrow
from tf2rank.datafiles.numerals import MISSING, Notation
from tf2rank.datafiles.stored import as_cell, is_stored
from tf2rank.encoding.column import DTYPES
from tf2rank.encoding.entries import Entries
from tf2rank.encoding.interface import Feature, Form
from tf2rank.encoding.nested import inner_feature
from tf2rank.ir.tensor import Array

_ITEM = re.compile(r"""b?"(?:[^"\\]|\\.)*+"|b?'(?:[^'\\]|\\.)*+'|[^\s,\[\]"'][^,\[\]]*+|["']""")
_BYTES = re.compile(r"""b"(?:[^"\\]|\\.)*+"|b'(?:[^'\\]|\\.)*+'""")
_EMPTY = ("()", "set()", "frozenset()")
_COMMA_BY_SPACE = re.compile(r",\s|\s,")
_DECIMAL_COMMA = re.compile(r"[^,.]*[0-9],[0-9][^,.]*")
_PYTHON_ESCAPE = re.compile(r"""\\(['"\\])|\\""")


class CellError(Exception):
    def __init__(self, row: int, cause: str, item: int = 0) -> None:
        super().__init__(cause)
        self.row, self.item = row, item


def feature_values(feature: Feature, cells: Any, style: Style, forms: frozenset[Form] = frozenset()) -> Array | Entries:
    """An array of shape (rows, *feature.shape), or lists. `cells` is a sequence, or an array of NumPy or Arrow."""
    if feature.is_nested:
        return _lists_of_lists(feature, as_list(cells), style)
    values: Array | Entries | None = None
    if isinstance(cells, np.ndarray):
        values = columns.of_array(feature, cells, style)
    elif is_arrow(cells):
        values = columns.of_arrow(feature, cells, style)
    if values is None:
        cells = as_list(cells)
        values = columns.of_list(feature, cells, style)
    return _cell_by_cell(feature, cells, style, forms) if values is None else values


def _lists_of_lists(feature: Feature, cells: Sequence[Any], style: Style) -> Array:
    """Python's lists, one for each row."""
    rows = np.empty(len(cells), object)
    for row, cell in enumerate(cells):
        try:
            lists = [] if is_absent(cell, feature, style) else _json(cell, style) if isinstance(cell, str) else cell
            if not isinstance(lists, list) or not all(isinstance(each, list | None) for each in lists):
                raise ValueError(f"{cell!r:.60} is no list of lists; write it as JSON, like [[1, 2], [3]]")
            rows[row] = list(_cell_by_cell(inner_feature(feature), lists, style, frozenset()))
        except (ValueError, CellError) as error:
            raise CellError(row, str(error)) from None
    return rows


def _json(text: str, style: Style) -> Any:
    """With numbers as they are written. None if it is no JSON."""
    try:
        return json.loads(text, parse_int=str, parse_float=Decimal if style.notation.mark != "." else str)
    except (ValueError, ArithmeticError, RecursionError):
        return None


def _cell_by_cell(feature: Feature, cells: Sequence[Any], style: Style, forms: frozenset[Form]) -> Array | Entries:
    width = feature.width
    items: list[Any] = []
    bounds = [0]
    for row, cell in enumerate(cells):
        try:
            items += _items(feature, as_cell(cell, feature, forms) if is_stored(cell) else cell, style, width)
        except ValueError as error:
            raise CellError(row, str(error)) from None
        bounds.append(len(items))
    if not feature.is_list:
        return _converted(items, feature, style, bounds, len(cells))
    return Entries.of(
        _converted(items, feature, style, bounds, len(items) // width), np.array(bounds, np.intp) // width
    )


def texts(column: Any) -> list[str]:
    """Cells that are passed on, such as ids."""
    cells = as_list(column)
    if set(map(type, cells)) <= {str, int} and "".join(found := list(map(str, cells))).isprintable():
        return found
    found = []
    for row, cell in enumerate(cells):
        while isinstance(cell, list) and len(cell) == 1:
            cell = cell[0]
        try:
            is_none = cell is None or cell != cell
            found.append(_string(cell).decode() if isinstance(cell, str | bytes) else "" if is_none else str(cell))
        except ValueError:
            raise CellError(row, f"{cell!r:.60} is not UTF-8; save the file as UTF-8") from None
    return found


def is_absent(cell: Any, feature: Feature, style: Style) -> bool:
    if isinstance(cell, float) and math.isnan(cell):  # pandas' null, unless the feature can be just that number
        return "float" not in feature.dtype or feature.is_list or feature.width > 1
    if not isinstance(cell, str):
        return cell is None
    if feature.dtype == "string":
        return style.all_text and not cell
    return cell.strip().lower() in MISSING


def as_bytes(text: str) -> str | bytes:
    """Bytes, if the text is how Python prints them: b'DE'."""
    if not _BYTES.fullmatch(text):
        return text
    try:
        with warnings.catch_warnings(action="ignore"):
            return bytes(ast.literal_eval(text))
    except (SyntaxError, ValueError):
        return text


def _items(feature: Feature, cell: Any, style: Style, width: int) -> list[Any]:
    if is_absent(cell, feature, style):
        if feature.is_list:
            return []
        if feature.default is not None:
            return list(np.broadcast_to(feature.default, feature.shape).ravel().tolist())
        if cell == "" and feature.dtype == "string" and width == 1:
            return [cell]
        remedy = "give a number, or NaN if the model expects that" if "float" in feature.dtype else "give a value"
        raise ValueError(f"there is no value, and the model has no default for {feature.name!r}; {remedy}")
    if isinstance(cell, str) and (feature.is_list or width > 1 or feature.dtype != "string"):
        cell = _split(cell, feature, style, width)
    items, shape = flattened(cell)
    if feature.is_list and len(items) % width:
        raise ValueError(f"there are {len(items)} values, but each item of {feature.name!r} has {width}")
    if not feature.is_list and not fits(shape, feature):
        given = f"are {len(items)} values" if len(shape) < 2 else f"is the shape {shape}"
        raise ValueError(f"there {given}, but {feature.name!r} takes {width} in the shape {list(feature.shape)}")
    return items


def _split(text: str, feature: Feature, style: Style, width: int) -> Any:
    """Several values in one cell."""
    text = text.strip()
    if text in _EMPTY:
        return []
    bracketed = text[:1] + text[-1:] in ("[]", "{}") or (text[:1] + text[-1:] == "()" and "," in text)
    # With decimal commas, [1,5 2,5] is no JSON and is split below, but [1,5] is two numbers.
    if bracketed and text[0] == "[" and (items := _json(text, style)) is not None:
        return items
    if feature.dtype == "string":
        return _split_strings(text, bracketed)
    if bracketed:
        text = text[1:-1].replace("[", " ").replace("]", " ").strip()
    elif width == 1 and not feature.is_list:
        return text
    if separator := next((sign for sign in ";|" if sign in text), None):
        return text.split(separator)
    if "," not in text or (len(text.split()) > 1 and not _COMMA_BY_SPACE.search(text)):
        return text.split()
    if feature.is_list and "float" in feature.dtype and style.notation.mark != "." and _DECIMAL_COMMA.fullmatch(text):
        raise ValueError(f"{text!r:.60} could be one number or two; write it like [1.5] or [1, 5]")
    return text.removesuffix(",").split(",")


def _split_strings(text: str, bracketed: bool) -> Sequence[str | bytes]:
    if bracketed:
        return [_unquoted(item.strip()) for item in _ITEM.findall(text[1:-1])]
    if "|" not in text and re.search(r"[\s,;]", text):
        raise ValueError(f'{text!r:.60} could be one string or several; write it like ["a b"] or ["a", "b"] or a|b')
    return text.split("|")


def _unquoted(item: str) -> str | bytes:
    """An item of a list as Python or NumPy prints it."""
    if isinstance(raw := as_bytes(item), bytes):
        return raw
    if item[0] not in "\"'":
        if item in ("nan", "NaN", "None", "<NA>"):
            raise ValueError(f"{item} leaves a gap in the list; leave it out, or put it in quotes if it is a word")
        if re.search(r"""\s|^b['"]""", item):
            raise ValueError(f'{item!r:.60} is not clearly one string; write the list as JSON, like ["a", "b"]')
        return item
    if len(item) < 2 or not all(_PYTHON_ESCAPE.findall(item)):
        raise ValueError('the list has a stray quote or backslash; write it as JSON, like ["a", "b"]')
    return _PYTHON_ESCAPE.sub(r"\1", item[1:-1])


def _converted(items: Sequence[Any], feature: Feature, style: Style, bounds: Sequence[int], count: int) -> Array:
    """All items, which `bounds` divides into rows, as an array of `count` values of the feature's shape."""
    values = columns.plain_items(items, feature.dtype, style.notation)
    if values is None:
        values = np.empty(len(items), DTYPES[feature.dtype])
        for position, item in enumerate(items):
            try:
                values[position] = _string(item) if feature.dtype == "string" else _number(item, feature, style)
            except ValueError as error:
                row = int(np.searchsorted(bounds, position, "right")) - 1
                shown = "null" if item is None else f"{item!r:.60}"
                raise CellError(row, f"{shown} {error}", position - bounds[row]) from None
    return values.reshape(count, *feature.shape)


def _number(item: Any, feature: Feature, style: Style) -> float:
    target = DTYPES[feature.dtype]
    if isinstance(item, bytes):
        item = item.decode("ascii", "replace")
    if item is None or (isinstance(item, str) and item.strip().lower() in MISSING):
        raise ValueError(f"leaves a gap among the values of {feature.name!r}; give all of them or none")
    if not isinstance(item, str | int | float | Decimal):
        raise ValueError("is not a number")
    notation = style.notation if isinstance(item, str) else Notation()
    if target.kind == "f":
        number = float(numerals.plain(str(item), notation))
        with np.errstate(over="ignore"):
            if math.isfinite(number) and np.isinf(target.type(number)):
                raise ValueError(f"is too large for {feature.dtype}")
        return number
    if isinstance(item, float) and 2**53 <= abs(item) < math.inf:
        raise ValueError("is a float too large to hold an id exactly; store the column as integers or text")
    whole = numerals.integer(str(item), notation)
    lowest, highest = (0, 1) if target.kind == "b" else (np.iinfo(target).min, np.iinfo(target).max)
    if not lowest <= whole <= highest:
        raise ValueError(f"does not fit {feature.dtype}")
    return whole


def _string(item: Any) -> bytes:
    if isinstance(item, bytes):
        return item
    if isinstance(item, bool) or not isinstance(item, str | int | Decimal):
        raise ValueError("is not text, and could be spelled in several ways; store it as text")
    try:
        return str(item).encode()
    except UnicodeEncodeError:
        raise ValueError("is not UTF-8; save the file as UTF-8") from None
