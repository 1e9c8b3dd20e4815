"""Sparse and ragged signature inputs, as a list for each row."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tf2rank.encoding.arrays import as_array, is_sequence, items_column, list_feature_column, row_splits
from tf2rank.encoding.column import Column, lengths_of, positions_of_items, rows_of_items
from tf2rank.encoding.interface import Feature, Partition, SignatureInput
from tf2rank.errors import InputError
from tf2rank.ir.nodes import Side
from tf2rank.ir.tensor import Array
from tf2rank.limits import MAX_COMPUTED_CELLS

_WANTED = {
    "splits": "0 and then where each list ends",
    "starts": "where each list starts, from 0 on",
    "limits": "where each list ends",
    "lengths": "the length of each list",
    "rowids": "the row of each value, in ascending order",
}


class _Ragged(NamedTuple):
    name: str
    values: Any
    row_splits: Any

    def to_list(self) -> list[Any]:
        return [self.values[start:end] for start, end in pairwise(row_splits(self, self.name))]


def with_parts_joined(signature: Sequence[SignatureInput], inputs: Mapping[str, Any]) -> Mapping[str, Any]:
    """The inputs with one value in the place of each composite's tensors."""
    flattened = [given for given in signature if any(part in inputs and part != given.name for part in given.parts)]
    joined = {name: value for name, value in inputs.items() if not any(name in given.parts for given in flattened)}
    for given in sorted(flattened, key=lambda given: given.partition == "rowids"):
        if not all(part in inputs for part in given.parts):
            raise InputError(
                f"{list(given.parts)} are one {given.composite} tensor; "
                f"give them all, or {given.name!r} alone with a list for each row"
            )
        parts = tuple(inputs[part] for part in given.parts)
        if given.composite == "sparse":
            joined[given.name] = parts
        elif given.partition == "splits" and parts[2:]:
            inner = replace(given, parts=given.parts[::2])
            lists = _Ragged(given.name, parts[0], _splits(inner, parts[0], parts[2], 0)).to_list()
            outer = replace(given, parts=given.parts[:0:-1])
            joined[given.name] = _Ragged(given.name, lists, _splits(outer, lists, parts[1], 0))
        else:
            rows = _row_count(given, signature, inputs, joined) if given.partition == "rowids" else 0
            joined[given.name] = _Ragged(given.name, parts[0], _splits(given, parts[0], parts[1], rows))
    return joined


def _row_count(
    given: SignatureInput, signature: Sequence[SignatureInput], inputs: Mapping[str, Any], joined: Mapping[str, Any]
) -> int:
    """Row ids do not show the empty lists at the end, but another input may."""
    counts = [0]
    if given.parts[2:]:
        counts = as_array(inputs[given.parts[2]], "int64", given.parts[2]).ravel().tolist()
    else:
        for other in (other for other in signature if other.shape[:1] == ("batch",)):
            if other.partition == "rowids" and other.parts[1] in inputs:
                counts.append(int(as_array(inputs[other.parts[1]], "int64", other.parts[1]).max(initial=-1)) + 1)
            elif isinstance(value := joined.get(other.name), _Ragged):
                counts.append(len(value.row_splits) - 1)
            elif other.composite == "sparse" and (triple := _triple(value)):
                counts += as_array(triple[2], "int64", other.name).ravel()[:1].tolist()
            elif value is not None and is_sequence(value):
                counts.append(len(value))
    if not 0 <= (count := max(counts, default=-1)) <= MAX_COMPUTED_CELLS:
        raise InputError(f"{list(given.parts[1:])} ask for {count} rows; give from 0 to {MAX_COMPUTED_CELLS}")
    return count


def _splits(given: SignatureInput, values: Any, partition: Any, row_count: int) -> Array:
    name, kind = given.parts[1], given.partition
    if not is_sequence(values):
        raise InputError(f"{given.parts[0]!r} takes the values of all lists, end to end")
    numbers, total = as_array(partition, "int64", name), len(values)
    fits = numbers.shape in ((numbers.size,), (numbers.size, 1))
    numbers = numbers.ravel()
    if kind == "rowids":
        fits = fits and len(numbers) == total and not (numbers[1:] < numbers[:-1]).any()
        splits = numbers.searchsorted(np.arange(row_count + 1))
    elif kind == "starts":
        splits = np.append(numbers, total)
    else:
        splits = numbers if kind == "splits" else np.append(0, numbers.cumsum() if kind == "lengths" else numbers)
    if not fits or not len(splits) or splits[0] or splits[-1] != total or (splits[1:] < splits[:-1]).any():
        raise InputError(f"{name!r} does not divide the {total} values of {given.parts[0]!r}; give {_WANTED[kind]}")
    return splits


def partition_of(splits: Array, kind: Partition) -> Array:
    if kind == "rowids":
        return rows_of_items(splits)
    return {"splits": splits, "starts": splits[:-1], "limits": splits[1:], "lengths": lengths_of(splits)}[kind]


def _triple(value: Any) -> tuple[Any, ...] | None:
    if hasattr(value, "dense_shape"):
        return value.indices, value.values, value.dense_shape
    return value if isinstance(value, tuple) and len(value) == 3 else None


def with_columns_apart(signature: Sequence[SignatureInput], inputs: Mapping[str, Any]) -> Mapping[str, Any]:
    """The inputs with the columns of each sparse vector as an input of their own."""
    for given in signature:
        if given.columns and (triple := _triple(inputs.get(given.name))):
            if given.columns in inputs:
                raise InputError(
                    f"{given.name!r} is a sparse tensor, which has its columns; leave out {given.columns!r}"
                )
            places, shape = _places(given, triple[0], triple[2])
            if given.width not in (None, shape[-1]):
                raise InputError(f"the dense_shape of {given.name!r} must end in {given.width}, not in {shape[-1]}")
            if len(np.unique(places, axis=0)) < len(places):
                raise InputError(f"{given.name!r} has an index twice; give each cell once")
            inputs = {**inputs, given.columns: (places, places[:, -1], shape)}
    return inputs


def with_columns_merged(signature: Sequence[SignatureInput], tensors: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse, for sparse tensors that are (indices, values, dense_shape) in arrays."""
    merged = dict(tensors)
    for given in signature:
        if given.columns and given.name in merged and given.columns in merged:
            (places, values, shape), (theirs, columns, _) = merged[given.name], merged.pop(given.columns)
            if not np.array_equal(places, theirs):
                raise InputError(f"{given.name!r} and {given.columns!r} differ in length; give each value a column")
            width = given.width or columns.max(initial=-1) + 1
            merged[given.name] = np.column_stack([places[:, :-1], columns]), values, np.append(shape[:-1], width)
    return merged


def read_composite(given: SignatureInput, feature: Feature | None, value: Any) -> tuple[list[int], Column]:
    """The sizes of the axes along which rows run, and the rows."""
    if feature is None and given.composite == "ragged" and given.shape == ("batch",):  # only its rows matter
        count = len(value.row_splits) - 1 if hasattr(value, "row_splits") else len(value) if is_sequence(value) else 1
        value = [()] * int(count)
    feature = feature or Feature(given.name, given.dtype, (), Side.DOCUMENT, is_list=True)
    if hasattr(value, "dense_shape"):
        return _read_sparse(given, feature, value.indices, value.values, value.dense_shape)
    if given.composite == "sparse" and isinstance(value, tuple) and len(value) == 3:
        return _read_sparse(given, feature, *value)
    if not given.shape:
        is_in_one = is_sequence(value) and len(value) == 1 and np.ndim(value[0]) > len(feature.shape)  # as [1, None]
        return [], list_feature_column(feature, value if is_in_one else [value])
    if len(given.shape) == 1:
        column = list_feature_column(feature, value)
        return [column.row_count], column

    if hasattr(value, "row_splits"):
        lengths, rows = lengths_of(row_splits(value, given.name)).tolist(), value.values
    elif is_sequence(value) and all(map(is_sequence, value)):
        lengths, rows = list(map(len, value)), [row for rows in value for row in rows]
    else:
        raise InputError(f"{given.name!r} needs a list of rows for each entry of the batch")
    column = list_feature_column(feature, rows)
    if len(set(lengths)) > 1 or sum(lengths) != column.row_count:
        raise InputError(f"the lists of {given.name!r} differ in length; pad them to the same number of rows")
    return [len(lengths), max(lengths, default=0)], column


def _places(given: SignatureInput, indices: Any, dense_shape: Any) -> tuple[Array, Array]:
    name, row_axes = given.name, len(given.shape)
    places, shape = as_array(indices, "int64", name), as_array(dense_shape, "int64", name)
    if places.size == 0:
        places = places.reshape(0, shape.size)
    if shape.ndim != 1 or len(shape) < max(row_axes, 1) or places.shape[1:] != shape.shape or (shape < 0).any():
        raise InputError(f"{name!r} takes a sparse tensor as (indices, values, dense_shape), or a list for each row")
    if ((places < 0) | (places >= shape)).any():
        raise InputError(f"the indices of {name!r} lie outside its dense_shape, {shape.tolist()}")
    return places, shape


def _read_sparse(
    given: SignatureInput, feature: Feature, indices: Any, values: Any, dense_shape: Any
) -> tuple[list[int], Column]:
    name, row_axes = given.name, len(given.shape)
    places, shape = _places(given, indices, dense_shape)
    sizes = shape[:row_axes].tolist()
    if math.prod(sizes) > MAX_COMPUTED_CELLS:
        raise InputError(f"the dense_shape of {name!r} asks for {math.prod(sizes)} rows; score fewer at a time")

    rows = np.zeros(len(places), np.intp)
    for axis, size in enumerate(sizes):
        rows = rows * size + places[:, axis]
    order = rows.argsort(kind="stable")
    splits = rows[order].searchsorted(np.arange(math.prod(sizes) + 1))
    column = items_column(feature, values, splits)
    if given.gapless and not np.array_equal(places[order, -1], positions_of_items(splits)):
        remedy = f". If it is a sparse vector, convert with --shape '{name}=None,WIDTH'" * given.dtype.startswith(
            "float"
        )
        raise InputError(
            f"{name!r} has gaps or is out of order; in each row, its indices must count 0, 1, 2 and so on{remedy}"
        )
    return sizes, Column(column.values[order], splits)
