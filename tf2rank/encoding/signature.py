"""Rows of plain features as the tensors that TensorFlow's signature takes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from tf2rank.encoding.arrays import is_sequence
from tf2rank.encoding.batch import Batch
from tf2rank.encoding.column import DTYPES, OBJECT, Column, lengths_of, positions_of_items, rows_of_items
from tf2rank.encoding.composites import with_columns_merged
from tf2rank.encoding.interface import Feature, Interface, SignatureInput, is_listwise
from tf2rank.encoding.nested import nested_rows
from tf2rank.encoding.reading import ROW_AXES
from tf2rank.errors import InputError
from tf2rank.ir.tensor import Array


def as_signature(
    interface: Interface, given_rows: Mapping[str, Any], batch: Batch, list_length: int | None
) -> dict[str, Any]:
    """`batch` is what was read from `given_rows`, which still show where a value is absent."""
    listwise = is_listwise(interface)
    if list_length is not None and list_length < 1:
        raise InputError(f"a list must have at least one row, not {list_length}")
    length = (list_length or max(batch.row_count, 1)) if listwise else 1
    lists = [range(start, min(start + length, batch.row_count)) for start in range(0, batch.row_count, length)]
    features = {feature.name: feature for feature in interface.features}

    tensors: dict[str, Any] = {}
    for given in interface.inputs:
        rows = _first_rows(given, lists, length)
        if given.records:
            from tf2rank.encoding.records.writer import write_record

            values = {f: _present_values(f, given_rows, batch) for f in interface.features if f.source == given.name}
            spans = [range(row, row + 1) if "list" in given.shape else lists[row // length] for row in rows.flat]
            records = [write_record(given, values, span, listwise) for span in spans]
            tensors[given.name] = _dense(given, np.array(records, OBJECT), rows.shape)
            continue
        column = batch.features[given.name] if given.name in features else _unused(given)
        column = column.with_row_count(batch.row_count).take_rows(rows.ravel())
        if given.composite == "sparse":
            tensors[given.name] = _sparse(column, rows.shape)
        elif given.name in features and features[given.name].is_nested:
            tensors[given.name] = nested_rows(features[given.name], column)
        elif given.composite == "ragged":
            tensors[given.name] = _ragged(
                column, rows.shape, features[given.name].shape if given.name in features else ()
            )
        else:
            tensors[given.name] = _dense(given, column.values, rows.shape)
    return with_columns_merged(interface.inputs, tensors)


def _first_rows(given: SignatureInput, lists: list[range], length: int) -> Array:
    """The row from which each entry of the input is taken, with an axis for each along which its rows run."""
    if "batch" not in given.shape and not lists:
        raise InputError(f"{given.name!r} is taken from the first row, but there is none; give at least one")
    if "list" in given.shape and lists and len(lists[-1]) < length:
        raise InputError(f"{lists[-1].stop} rows do not form lists of {length}; give a multiple of that")
    rows = np.arange(len(lists) * length).reshape(len(lists), length)
    return np.asarray(rows[tuple(slice(None) if axis in given.shape else 0 for axis in ROW_AXES)])


def _present_values(feature: Feature, given_rows: Mapping[str, Any], batch: Batch) -> list[list[Any] | None]:
    if feature.name not in given_rows and feature.source not in given_rows:
        return [None] * batch.row_count
    column = batch.features[feature.name].with_row_count(batch.row_count)
    rows = nested_rows(feature, column) if feature.is_nested else column.by_row()
    entries = given_rows.get(feature.name)
    pairs = zip(rows, entries if entries is not None and is_sequence(entries) else rows, strict=True)
    return [None if entry is None else row for row, entry in pairs]


def _unused(given: SignatureInput) -> Column:
    if given.composite:
        return Column(np.empty((0, 1), DTYPES[given.dtype]), np.zeros(2, np.intp))
    sizes = [size for size in given.shape if isinstance(size, int)]
    return Column(np.full(sizes, b"" if given.dtype == "string" else 0, DTYPES[given.dtype]).reshape(1, -1))


def _dense(given: SignatureInput, values: Array, row_sizes: tuple[int, ...]) -> Array:
    sizes = [size for size in given.shape if isinstance(size, int)]
    if given.records:  # a record for each row, or the same one for each place
        values = values.repeat(int(np.prod(sizes)))
    places = [given.shape.index(axis) for axis in ROW_AXES if axis in given.shape]
    places += [place for place in range(len(given.shape)) if place not in places]
    return values.reshape([*row_sizes, *sizes]).transpose(np.argsort(places).tolist()).copy()


def _sparse(column: Column, row_sizes: tuple[int, ...]) -> tuple[Array, Array, Array]:
    values, splits = column.flat()
    rows = np.unravel_index(rows_of_items(splits), row_sizes) if row_sizes else ()
    indices = np.stack([*rows, positions_of_items(splits)], axis=1).astype(np.int64)
    return indices, values, np.array([*row_sizes, lengths_of(splits).max(initial=0)], np.int64)


def _ragged(column: Column, row_sizes: tuple[int, ...], item_shape: tuple[int, ...]) -> Any:
    assert column.splits is not None
    items = column.values.reshape(len(column.values), *item_shape).tolist()
    rows = map(items.__getitem__, map(slice, column.splits[:-1], column.splits[1:]))
    return np.fromiter(rows, OBJECT, column.row_count).reshape(row_sizes).tolist()
