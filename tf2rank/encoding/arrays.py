"""Whatever a caller gives, as an array of the dtype that the model takes. Nothing is lost without an error."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate, chain
from typing import Any

import numpy as np

from tf2rank.encoding.column import DTYPES, OBJECT, Column, lengths_of, splits_of
from tf2rank.encoding.entries import Entries
from tf2rank.encoding.frames import plain
from tf2rank.encoding.interface import Feature
from tf2rank.encoding.nested import cut, inner_feature, packed, stored_feature
from tf2rank.encoding.packed import Packed
from tf2rank.errors import InputError
from tf2rank.ir.tensor import Array

_EXACT_IN_DOUBLE = 2.0**53
_LARGEST_FLOAT = float(np.finfo(np.float32).max)
_FEW = 16


def as_array(value: Any, dtype: str, name: str) -> Array:
    return _as_array(plain(value), dtype, name)


def _as_array(value: Any, dtype: str, name: str) -> Array:
    target = DTYPES[dtype]
    if type(value) is Entries:
        regular = value.regular() if value.valid is None else None
        value = value.tolist() if regular is None else regular.column.values.reshape(len(value), *regular.shape)
    if dtype == "string":
        return _strings(value, name)
    if type(value) is np.ndarray and value.dtype == target:
        return value
    if type(value) is np.ndarray and value.dtype.kind == "f":
        return _converted(value, dtype, name)
    array = _array(value, None, name)
    if array.dtype == target:
        return array
    if array.dtype.kind == "f" and target.kind != "f" and isinstance(value, list | tuple):
        array = _array(value, OBJECT, name)  # NumPy has rounded the large integers among the floats
    if array.size == 0:
        return np.empty(array.shape, target)
    if array.dtype == OBJECT:
        return _numbers_from_objects(array, dtype, name)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name!r} takes {dtype} numbers, but was given {array.item(0)!r}")
    return _converted(array, dtype, name)


def flat_array(items: list[Any], dtype: np.dtype[Any]) -> Array | None:
    """Quick for a short list: strings as they are, or Python's floats or ints if the dtype surely holds them."""
    if dtype is OBJECT:
        return np.fromiter(items, OBJECT, len(items))
    if dtype.itemsize < 4 or dtype.kind not in "fi" or len(items) > _FEW:
        return None
    kind, limit = (float, _LARGEST_FLOAT) if dtype.kind == "f" else (int, 2**31)
    for item in items:
        if type(item) is not kind or abs(item) >= limit:
            return None
    return np.array(items, dtype)


def _array(value: Any, dtype: np.dtype[Any] | None, name: str) -> Array:
    try:
        return np.asarray(value, dtype)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name!r} is not a rectangular array; give each row the same number of values") from error


def _strings(value: Any, name: str) -> Array:
    array = _array(value, OBJECT, name)
    items = array.ravel().tolist()
    types = set(map(type, items))
    if types <= {bytes}:
        return array
    try:
        encoded = map(str.encode, items) if types == {str} else (_string(item, name) for item in items)
        return np.fromiter(encoded, OBJECT, len(items)).reshape(array.shape)
    except UnicodeEncodeError as error:
        raise InputError(f"{name!r} holds {error.object!r}, which is not valid Unicode; give it as bytes") from error


def _string(item: Any, name: str) -> bytes:
    if isinstance(item, np.ndarray) and item.ndim == 0:
        item = item.item()
    if isinstance(item, str):
        return item.encode()
    if isinstance(item, bytes | bytearray | memoryview):
        return bytes(item)
    if item is None:
        raise _absent(name)
    if is_sequence(item):
        raise InputError(f"{name!r} is not a rectangular array; give each row the same number of values")
    raise InputError(f"{name!r} takes strings, but was given {item!r}")


def _absent(name: str) -> InputError:
    return InputError(f"{name!r} lacks a value where it has no default; give one in place of each None, null or NA")


def _inexact_id(name: str, number: float, bits: int = 53) -> InputError:
    return InputError(
        f"{name!r} takes integers, but was given the float {number!r}, which from 2^{bits} on may have lost digits; "
        "keep ids as integers all the way (in pandas, with the dtype Int64)"
    )


def _numbers_from_objects(array: Array, dtype: str, name: str) -> Array:
    exact = DTYPES[dtype].kind != "f"
    numbers: list[int | float] = []
    try:
        for item in array.ravel().tolist():
            if item is None:
                raise _absent(name)
            if isinstance(item, str | bytes) or (exact and int(item) != item):
                raise ValueError(f"{item!r} is not one")
            if exact and isinstance(item, float | np.floating) and abs(float(item)) >= _EXACT_IN_DOUBLE:
                raise _inexact_id(name, float(item))
            numbers.append(int(item) if exact else float(item))
        wide = np.array(numbers, "uint64" if dtype == "uint64" else "int64" if exact else "float64")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name!r} takes {dtype} numbers: {error}") from error
    return _converted(wide.reshape(array.shape), dtype, name)


@np.errstate(over="raise", under="ignore", invalid="ignore")
def _to_floats(array: Array, target: np.dtype[Any]) -> Array:
    return array.astype(target)


def _converted(array: Array, dtype: str, name: str) -> Array:
    target = DTYPES[dtype]
    if target.kind == "f":
        try:
            return _to_floats(array, target)
        except FloatingPointError as error:
            raise InputError(f"{name!r} holds a number that is too large for {dtype}") from error
    if np.can_cast(array.dtype, target):
        return array.astype(target)
    with np.errstate(all="ignore"):
        converted = array.astype(target)
        lost = converted != array
        if array.dtype.kind == "f" and target.kind != "b":  # some processors saturate, and the limit rounds up
            lost |= array >= float(np.iinfo(target).max + 1)
    if lost.any():
        raise InputError(f"{name!r} takes {dtype} numbers, which cannot hold {array[lost].item(0)!r}")
    if array.dtype.kind == "f":
        bits = min(np.finfo(array.dtype).nmant + 1, 53)
        if (large := np.abs(array, dtype=np.float64) >= 2.0**bits).any():
            raise _inexact_id(name, array[large].item(0), bits)
    return converted


def is_sequence(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return True
    if isinstance(value, str | bytes | bytearray | memoryview | int | float):
        return False
    return isinstance(value, Sequence) or (hasattr(value, "__array__") and np.ndim(value) > 0)


def feature_column(feature: Feature, rows: Any) -> Column:
    """A feature given with one entry for each row. None is an absent value. Axes of size 1 are optional."""
    if feature.is_list:
        return list_feature_column(feature, rows)
    rows = plain(rows, feature)
    if type(rows) is Entries:
        return _fixed_column(feature, rows)
    if type(rows) is np.ndarray and rows.dtype is not OBJECT and rows.ndim:
        return Column(_cells(feature, _as_array(rows, feature.dtype, feature.name)))
    if not is_sequence(rows):
        raise InputError(f"{feature.name!r} needs one entry for each row, but was given {rows!r:.60}")
    if isinstance(rows, list | tuple) or getattr(rows, "dtype", None) is OBJECT:
        rows = _with_defaults(feature, rows)
    return Column(_cells(feature, _as_array(rows, feature.dtype, feature.name)))


def _fixed_column(feature: Feature, entries: Entries) -> Column:
    present = entries.present().regular()
    if present is None:
        return feature_column(feature, entries.tolist())
    column = _typed(feature, present)
    if entries.valid is None:
        return column
    values = absent_column(feature).values.repeat(len(entries), axis=0)
    values[entries.valid] = column.values
    return Column(values)


def _list_column(feature: Feature, entries: Entries) -> Column:
    present = entries.present()
    column, shape = present.column, present.shape
    if column.splits is None:  # a vector is a list, and a single value is a list of one
        if not shape and feature.dtype == "string":
            _need_no_printed_lists(feature, column.values.ravel().tolist())
        length, shape = (shape[0], shape[1:]) if shape else (1, ())
        cells = column.cells.reshape(len(present) * length, math.prod(shape))
        column = column.with_cells(cells, np.arange(len(present) + 1) * length)
    column = _typed(feature, Entries(column, shape))
    if entries.valid is None or column.splits is None:
        return column
    lengths = np.zeros(len(entries), np.intp)
    lengths[entries.valid] = lengths_of(column.splits)
    return column.with_cells(column.cells, splits_of(lengths))


def _typed(feature: Feature, entries: Entries) -> Column:
    column = entries.column
    shape = (len(column.cells), *entries.shape)
    if type(column) is Packed and feature.dtype == "string":
        return column.with_cells(_cells(feature, column.spans.reshape(shape)), column.splits)
    return Column(_cells(feature, as_array(column.values.reshape(shape), feature.dtype, feature.name)), column.splits)


def _with_defaults(feature: Feature, rows: Any) -> Any:
    if type(None) not in set(map(type, rows)):
        return rows
    default = absent_column(feature).values
    given = np.array([row is not None for row in rows])
    values = default.repeat(len(given), axis=0)
    values[given] = _cells(feature, as_array([row for row in rows if row is not None], feature.dtype, feature.name))
    return values.reshape(len(given), *feature.shape)


def absent_column(feature: Feature) -> Column:
    """The single row that stands for a feature that was not given."""
    feature = stored_feature(feature)
    dtype, width = DTYPES[feature.dtype], feature.width
    if feature.is_list:
        return Column(np.empty((0, width), dtype), np.zeros(2, np.intp))
    if feature.default is None:
        raise InputError(f"{feature.name!r} has no default, so give it for every row")
    return Column(np.asarray(feature.default, dtype).reshape(1, width))


def _cells(feature: Feature, array: Array) -> Array:
    """An array with a row or an item along its first axis, with the other axes flattened."""
    given = array.shape[1:]
    if given != feature.shape and len(array) and _without_ones(given) != _without_ones(feature.shape):
        each = "item" if feature.is_list else "row"
        raise InputError(f"{feature.name!r} takes the shape {list(feature.shape)} for each {each}, not {list(given)}")
    return array.reshape(len(array), feature.width)


def _without_ones(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]


def list_feature_column(feature: Feature, rows: Any) -> Column:
    """A list feature from a sequence for each row, or from an object with `values` and `row_splits`."""
    if feature.is_nested:
        return _nested_column(feature, rows)
    if hasattr(rows, "row_splits"):
        return items_column(feature, rows.values, row_splits(rows, feature.name))
    rows = plain(rows, feature)
    if type(rows) is Entries:
        return _list_column(feature, rows)
    if not is_sequence(rows):
        raise InputError(f"{feature.name!r} needs a list for each row, but was given {rows!r:.60}")
    if not set(map(type, rows)) <= {list, tuple}:
        _need_no_printed_lists(feature, rows)
        rows = [_items(row) for row in rows]
    splits = np.array(list(accumulate(map(len, rows), initial=0)), np.intp)
    return items_column(feature, list(chain.from_iterable(rows)), splits)


def _nested_column(feature: Feature, rows: Any) -> Column:
    def as_lists(value: Any) -> list[Any]:
        if hasattr(value, "row_splits"):
            return cut(as_lists(value.values), row_splits(value, feature.name).tolist())
        if value is not None and not is_sequence(value):
            raise InputError(f"{feature.name!r} needs a list of lists for each row, like [[a, b], [c]]")
        return list(_items(value))

    rows = list(map(as_lists, as_lists(rows if hasattr(rows, "row_splits") else plain(rows, feature))))
    texts = packed(list_feature_column(inner_feature(feature), list(map(as_lists, chain.from_iterable(rows)))))
    return Column(texts.values, splits_of(np.array(list(map(len, rows)), np.intp)))


def _need_no_printed_lists(feature: Feature, rows: Any) -> None:
    """A string alone is a list of one. But `pandas.read_csv` leaves a whole list as its text."""
    for row in rows:
        text = row.decode("latin-1") if isinstance(row, bytes) else row
        if isinstance(text, str) and text.endswith("]") and text.startswith(("[]", "['", '["')):
            raise InputError(
                f"{feature.name!r} takes a list for each row, but was given the text {text!r:.60}; parse it first, or "
                "put it in a list if it is one word"
            )


def _items(row: Any) -> Any:
    if row is None:
        return ()
    if not is_sequence(row):
        return (row,)
    return row if isinstance(row, Sequence) else np.asarray(row).tolist()


def items_column(feature: Feature, items: Any, splits: Array) -> Column:
    array = as_array(items, feature.dtype, feature.name)
    if array.ndim == 0 or len(array) != splits[-1]:
        raise InputError(f"{feature.name!r} places {splits[-1]} items, but its values have shape {list(array.shape)}")
    return Column(_cells(feature, array), splits)


def row_splits(ragged: Any, name: str) -> Array:
    splits = as_array(ragged.row_splits, "int64", name).astype(np.intp, "C", copy=False)
    if splits.ndim != 1 or not len(splits) or splits[0] != 0 or (splits[1:] < splits[:-1]).any():
        raise InputError(f"the row_splits of {name!r} must start at 0 and never fall")
    return splits
