"""Whole columns as a feature's values, if every cell is in order. None leaves a column to be read cell by cell."""

import math
import re
from collections.abc import Sequence
from itertools import chain, compress, repeat
from typing import Any, NamedTuple

import msgspec
import numpy as np

from tf2rank.datafiles.numerals import MISSING, Notation
from tf2rank.encoding.column import DTYPES, OBJECT, lengths_of, splits_of
from tf2rank.encoding.entries import Entries, from_arrow
from tf2rank.encoding.interface import Feature
from tf2rank.ir.tensor import Array

# A number with a point or an exponent stays text until the feature's dtype is known, so that no id is retyped.
decode_json = msgspec.json.Decoder(float_hook=str).decode
JSON_ERRORS = (msgspec.MsgspecError, UnicodeError, RecursionError)
MINUS_ZERO = re.compile(r"-0(?![.0-9eE])")  # the one integer that JSON's reader would respell

_IS_MISSING = f"^(?:{'|'.join(map(re.escape, sorted(MISSING)))})$"
_NOT_BARE_WORDS = re.compile(r"[\s,;(\[{]")


class Style(NamedTuple):
    """How a file writes its cells."""

    notation: Notation = Notation()
    all_text: bool = False  # it has no null, so an empty cell stands for an absent value


def is_arrow(cells: Any) -> bool:
    return hasattr(cells, "to_pylist")


def as_list(cells: Any) -> Sequence[Any]:
    """The cells of a column of any kind, as Python values."""
    listed: Sequence[Any] = cells.tolist() if isinstance(cells, np.ndarray) else cells
    if not is_arrow(cells):
        return listed
    from pyarrow import types

    listed = cells.to_pylist()
    return [None if pairs is None else dict(pairs) for pairs in listed] if types.is_map(cells.type) else listed


def fits(shape: Sequence[int], feature: Feature) -> bool:
    """Axes of size 1 are optional, and a flat list may stand for any shape."""
    given, wanted = ([size for size in sizes if size != 1] for sizes in (shape, feature.shape))
    return given in (wanted, [math.prod(wanted)])


def flattened(cell: Any) -> tuple[list[Any], list[int]]:
    """The single values in nested lists, and their shape."""
    items, shape = [cell], []
    while list in (kinds := set(map(type, items))):
        if len(kinds) > 1 or len(set(map(len, items))) > 1:
            raise ValueError("the nested lists differ in length")
        shape.append(len(items[0]))
        items = list(chain.from_iterable(items))
    return items, shape


def of_array(feature: Feature, cells: Array, style: Style) -> Array | None:
    if feature.is_list or cells.dtype == OBJECT or not fits(cells.shape[1:], feature):
        return None
    values = plain_items(cells.ravel(), feature.dtype, style.notation)
    return None if values is None else values.reshape(len(cells), *feature.shape)


def of_list(feature: Feature, cells: Sequence[Any], style: Style) -> Array | Entries | None:
    kinds, given, lengths = set(map(type, cells)), None, None
    if kinds == {str} and (feature.is_list or feature.width > 1):
        cells = _split_all(cells, feature, style) or cells
        kinds = set(map(type, cells))
    elif style.all_text and (feature.default is not None or feature.dtype != "string") and "" in cells:
        cells, kinds = [None if cell == "" else cell for cell in cells], {*kinds, type(None)}
    if type(None) in kinds:
        flags = [cell is not None for cell in cells]
        cells, given = list(compress(cells, flags)), np.array(flags)
    if feature.is_list:
        if not kinds <= {list, type(None)}:
            return None
        lengths, cells = np.fromiter(map(len, cells), np.intp, len(cells)), list(chain.from_iterable(cells))
    try:
        items, shape = flattened(list(cells))
    except ValueError:
        return None
    if cells and not fits(shape[1:], feature):
        return None
    return _by_row(feature, plain_items(items, feature.dtype, style.notation), given, lengths)


def of_arrow(feature: Feature, cells: Any, style: Style) -> Array | Entries | None:
    if cells.type == "string" and feature.dtype != "string":
        return _of_numerals(feature, cells, style)
    if cells.type == "string" and (feature.is_list or feature.width > 1):
        return None
    if not isinstance(entries := from_arrow(cells), Entries):
        return None
    given, entries = entries.valid, entries.present()
    if (present := entries if feature.is_list else entries.regular()) is None or not fits(present.shape, feature):
        return None
    items, splits = present.column.values.ravel(), present.column.splits
    if style.all_text and feature.default is not None:
        given = items.astype(bool)
        items = items[given]
    if feature.is_list and splits is None:
        return None
    lengths = None if splits is None else lengths_of(splits)
    return _by_row(feature, plain_items(items, feature.dtype, style.notation), given, lengths)


def _of_numerals(feature: Feature, cells: Any, style: Style) -> Array | Entries | None:
    import pyarrow
    from pyarrow import compute

    bounds = np.frombuffer(cells.buffers()[1], np.int32)[cells.offset :]
    text = bytes(memoryview(cells.buffers()[2] or b"")[bounds[0] : bounds[len(cells)]])
    if cells.null_count or style.notation.mark != "." or any(sign in text for sign in b"xX("):  # 0x1F and nan(1)
        return None
    wide = {"f": pyarrow.float64(), "b": pyarrow.bool_()}.get(DTYPES[feature.dtype].kind, pyarrow.int64())
    if feature.is_list or feature.width > 1:
        return _of_numeral_lists(feature, cells, text, wide)
    given = None
    try:
        numbers = cells.cast(wide)
    except pyarrow.ArrowInvalid:
        is_given = compute.invert(compute.match_substring_regex(cells, _IS_MISSING, ignore_case=True))
        cells, given = cells.filter(is_given), _to_numpy(is_given)
        if wide == pyarrow.int64():  # as pandas writes integers that have gaps
            cells = compute.replace_substring_regex(cells, r"\.0$", "")
        try:
            numbers = cells.cast(wide)
        except pyarrow.ArrowInvalid:
            return None
    return _by_row(feature, plain_items(_to_numpy(numbers), feature.dtype, style.notation), given, None)


def _of_numeral_lists(feature: Feature, cells: Any, text: bytes, wide: Any) -> Array | Entries | None:
    """Cells like [1, 2] or 1 2, all with the same separator."""
    import pyarrow
    from pyarrow import compute

    given = _to_numpy(compute.binary_length(cells)) > 0
    if b"[" in text or b"]" in text:
        ends = compute.starts_with(cells, "[").true_count, compute.ends_with(cells, "]").true_count
        if {*ends, text.count(b"["), text.count(b"]")} != {int(given.sum())}:
            return None
        cells = compute.ascii_trim(cells, "[]")
    has_items = compute.binary_length(cells).cast("bool")
    separator = next((sign for sign in (b";", b"|", b", ", b",") if sign in text), b" ")
    lists = compute.split_pattern(cells.filter(has_items), separator)
    try:
        items = plain_items(_to_numpy(lists.flatten().cast(wide)), feature.dtype, Notation())
    except pyarrow.ArrowInvalid:
        return None
    counts = np.zeros(len(cells), np.intp)
    counts[_to_numpy(has_items)] = _to_numpy(compute.list_value_length(lists))
    if feature.is_list:
        return None if (counts % feature.width).any() else _by_row(feature, items, None, counts // feature.width)
    return _by_row(feature, items, given, None) if (counts[given] == feature.width).all() else None


def _to_numpy(numbers: Any) -> Array:
    """pyarrow's own `to_numpy` imports pandas."""
    entries = from_arrow(numbers)
    return entries.column.values.ravel() if isinstance(entries, Entries) else np.empty(0)


def _by_row(
    feature: Feature, items: Array | None, given: Array | None, lengths: Array | None
) -> Array | Entries | None:
    """`items` and `lengths` are those of the rows that are `given`. The others get the default, or an empty list."""
    if items is None:
        return None
    values = items.reshape(len(items) // feature.width, *feature.shape)
    if lengths is not None:
        every = np.zeros(len(lengths if given is None else given), np.intp)
        every[slice(None) if given is None else given] = lengths
        return Entries.of(values, splits_of(every))
    if given is None or given.all():
        return values
    if feature.default is None:
        return None
    filled = np.empty((len(given), *feature.shape), values.dtype)
    filled[...] = feature.default
    filled[given] = values
    return filled


def _split_all(cells: Sequence[str], feature: Feature, style: Style) -> list[Any] | None:
    """Cells of text that each hold several values, if all are written in one of the plainest ways."""
    text, is_text = "".join(cells), feature.dtype == "string"
    if style.notation.mark != "." or (is_text and not style.all_text and not all(cells)):
        return None
    if all(map(str.startswith, filter(None, cells), repeat("["))):
        if is_text and '"' not in text and "\\" not in text:  # as Python prints a list
            cells = [cell.replace("'", '"') for cell in cells]
        try:
            return None if MINUS_ZERO.search(text) else [decode_json(cell) if cell else None for cell in cells]
        except JSON_ERRORS:
            return None
    if not is_text or _NOT_BARE_WORDS.search(text):
        return None
    return [cell.split("|") if cell else None for cell in cells]


def plain_items(items: Sequence[Any] | Array, dtype: str, notation: Notation) -> Array | None:
    """Single values as a flat array."""
    target = DTYPES[dtype]
    if not len(items):
        return np.empty(0, target)
    if dtype == "string":
        return _plain_strings(as_list(items))
    kinds = {items.dtype.kind} if isinstance(items, np.ndarray) else set(map(type, items))
    try:
        if str in kinds and kinds <= {str, int}:
            joined = "".join(items if kinds == {str} else map(str, items))
            if "_" in joined or not joined.isascii() or (notation.mark != "." and "." in joined):
                return None
            if notation.mark == "," and target.kind == "f":
                items = [str(item).replace(",", ".") for item in items]
            read, kind = (float, "f8") if target.kind == "f" else (int, "i8")
            wide = np.fromiter(map(read, items), kind, len(items))
        elif kinds <= {"b", "i", "u"} or (target.kind == "f" and kinds == {"f"}):
            wide = np.asarray(items)
        elif kinds <= {int, bool} or (target.kind == "f" and kinds <= {float, int}):
            wide = np.array(items, "f8" if target.kind == "f" else "i8")
        else:
            return None
        with np.errstate(all="ignore", over="raise"):
            values = wide.astype(target)
    except (ValueError, ArithmeticError):
        return None
    return values if target.kind == "f" or (values == wide).all() else None


def _plain_strings(items: Sequence[Any]) -> Array | None:
    kinds = set(map(type, items))
    if kinds == {bytes}:
        return np.fromiter(items, OBJECT, len(items))
    try:
        return np.fromiter(map(str.encode, map(str, items)), OBJECT, len(items)) if kinds <= {str, int} else None
    except UnicodeEncodeError:
        return None
