"""A field's value in each row as Vespa's JSON, a whole column at a time."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from tf2rank.encoding.interface import Form
from tf2rank.evaluator import count_rows, row_of
from tf2rank.evaluator.rows import select_rows
from tf2rank.ir.decimals import as_doubles
from tf2rank.ir.tensor import Array, MappedRows, Rows
from tf2rank.ir.tensor_json import write_short
from tf2rank.ir.types import TensorType, parse_type
from tf2rank.vespa.package.fields import EMPTY_STRING, INTEGERS, Accessor, Source

_LONG_RANGE = (-(2**63), 2**63 - 1)


def values_of(accessor: Accessor, source: Source, rows: Rows, row_count: int) -> list[Any]:
    """None leaves the field unset."""
    if count_rows(rows) != row_count:  # a single row stands for all
        chosen = np.arange(row_count) * (count_rows(rows) > 1)
        rows = select_rows(rows, chosen) if isinstance(rows, MappedRows) else rows[chosen]
    if not isinstance(rows, MappedRows):
        if source.type.startswith("tensor"):
            return dense_tensors(rows, source.type)
        return _numbers(accessor, source, rows.reshape(row_count, accessor.field.type.block_size)[:, source.cell or 0])
    if accessor.field.form is Form.LABEL and accessor.default is not None and len(rows.rows) < row_count:
        labels = np.full(row_count, EMPTY_STRING, object)
        labels[rows.rows] = rows.labels[0]
        rows = MappedRows(rows.type, row_count, np.arange(row_count), (labels,), np.ones(row_count, rows.type.dtype))
    return _mapped_tensors(rows) if source.type.startswith("tensor") else _collections(accessor, source, rows)


def dense_tensors(cells: Array, declared: str) -> list[Any]:
    of = parse_type(declared)
    return [{"values": row} for row in _cells(cells.astype(of.dtype).reshape(len(cells), *(of.shape or (1,))), of)]


def _mapped_tensors(rows: MappedRows) -> list[Any]:
    of = rows.type
    if len(of.mapped) == 1:
        form = "blocks" if of.shape else "cells"
        return [{form: cells} for cells in _by_label(rows, _cells(rows.cells, of))]
    if of.shape:
        return [write_short(row_of(rows, of, row)) for row in range(rows.row_count)]
    addresses = map(dict, map(zip, repeat(of.mapped), zip(*(labels.tolist() for labels in rows.labels), strict=True)))
    cells = [{"address": at, "value": value} for at, value in zip(addresses, _cells(rows.cells, of), strict=True)]
    return [{"cells": own} for own in _by_row(cells, rows.rows, rows.row_count)]


def _collections(accessor: Accessor, source: Source, rows: MappedRows) -> list[Any]:
    """A weighted set, an array or a single label."""
    if source.type.startswith("weightedset"):
        return list(_by_label(rows, rows.cells.astype(np.int64).tolist()))
    labels, owners = rows.labels[0], rows.rows
    if accessor.field.form is Form.BAG:
        counts = rows.cells.astype(np.intp)
        labels, owners = labels.repeat(counts), owners.repeat(counts)
    elif accessor.field.form is Form.SEQUENCE:
        labels = labels[np.lexsort((rows.labels[1].astype(np.intp), owners))]
    items = labels.tolist() if "string" in source.type else list(map(int, labels.tolist()))
    if source.type.startswith("array"):
        return list(_by_row(items, owners, rows.row_count))
    if np.array_equal(owners, np.arange(rows.row_count)):
        return list(items)
    return [own[0] if own else None for own in _by_row(items, owners, rows.row_count)]


def _by_row(items: Sequence[Any], owners: Array, row_count: int) -> Iterator[Any]:
    bounds = np.searchsorted(owners, np.arange(row_count + 1)).tolist()
    return map(items.__getitem__, map(slice, bounds, bounds[1:]))


def _by_label(rows: MappedRows, cells: Sequence[Any]) -> Iterator[dict[str, Any]]:
    return map(dict, _by_row(list(zip(rows.labels[0].tolist(), cells, strict=True)), rows.rows, rows.row_count))


def _cells(cells: Array, of: TensorType) -> list[Any]:
    """Nested lists of numbers with few digits that read back exactly. Infinities and NaN are text."""
    numbers = cells.astype(np.int64) if of.cell == "int8" else as_doubles(cells.astype(of.dtype, copy=False))
    if not (finite := np.isfinite(numbers)).all():
        numbers, others = numbers.astype(object), numbers[~finite]
        numbers[~finite] = list(map(str, others.tolist()))
    return list(numbers.tolist())


def _numbers(accessor: Accessor, source: Source, cells: Array) -> list[Any]:
    is_odd = ~np.isfinite(cells)
    if source.type == "bool":
        values = (cells != 0).tolist()
    elif source.type in INTEGERS:
        is_odd |= np.abs(cells) >= 2.0**63
        values = np.where(is_odd, 0, cells).astype(np.int64).tolist()
    elif source.type == "float":
        with np.errstate(over="ignore"):
            cells = cells.astype(np.float32)
        is_odd, values = ~np.isfinite(cells), as_doubles(cells).tolist()
    else:
        values = (as_doubles(cells) if source.type == "double" and not source.is_query else cells).tolist()
    for row in np.flatnonzero(is_odd).tolist():
        values[row] = _odd_number(accessor, source, float(cells[row]))
    return list(values)


def _odd_number(accessor: Accessor, source: Source, value: float) -> Any:
    """One that is not finite, or that no long can hold."""
    if source.type == "bool":
        return None if np.isnan(value) else True
    if np.isnan(value):  # which is what an unset attribute reads as
        can_be_unset = "isNan(" not in accessor.expression or source.type in INTEGERS
        return None if source.feature.startswith("attribute(") and can_be_unset else "NaN"
    if np.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return _LONG_RANGE[value > 0]
