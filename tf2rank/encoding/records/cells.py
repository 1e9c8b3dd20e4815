"""Serialized Features, called cells here, as columns. An absent feature is an empty cell."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from tf2rank.encoding.column import DTYPES, Column, lengths_of, list_column
from tf2rank.encoding.interface import Feature
from tf2rank.encoding.records.messages import LIST_OF_DTYPE, FeatureMessage, MergedFeatures, serialized_feature
from tf2rank.errors import InputError
from tf2rank.ir.tensor import Array

_MARKS: dict[str, Any] = {"string": b"\xff\xfe", "float32": -0x9E3779 * 2.0**77, "int64": -0x61C8864680B583EB}
_FEW = 8


def default_cell(feature: Feature) -> bytes:
    if feature.default is None or feature.is_list:
        return b""
    return serialized_feature(feature.dtype, np.asarray(feature.default, DTYPES[feature.dtype]).ravel().tolist())


def read_cells(feature: Feature, cells: Sequence[bytes]) -> Column:
    """The feature's column, from its cell in each row."""
    width, default = feature.width, default_cell(feature)
    cells = [cell or default for cell in cells]
    values, splits = (len(cells) > _FEW and _read_together(feature, cells)) or _read_each(feature, cells)
    if not feature.is_list:
        lengths = lengths_of(splits)
        for row in np.flatnonzero(lengths != width)[:1].tolist():
            if not cells[row]:
                raise _refusal(feature, row, "is missing, and has no default; give it in every record")
            raise _refusal(feature, row, f"has {lengths[row]} values; the model takes {width}")
        return Column(values.reshape(len(cells), width))
    if not width or np.count_nonzero(splits % width):
        raise InputError(f"{feature.key!r} in {feature.source!r} must hold a multiple of {width} values")
    return Column(values.reshape(-1, width), splits // width)


def _read_together(feature: Feature, cells: Sequence[bytes]) -> tuple[Array, Array] | None:
    """In one call of protobuf, which merges the cells' lists. A mark between them shows where each ends.

    None if anything is amiss, such as a value that equals the mark.
    """
    mark, dtype = _MARKS[feature.dtype], DTYPES[feature.dtype]
    try:
        merged = MergedFeatures.FromString(serialized_feature(feature.dtype, [mark]).join([b"", *cells, b""]))
    except DecodeError:
        return None
    if len(merged.ListFields()) != 1:
        return None
    values = np.array(getattr(merged, LIST_OF_DTYPE[feature.dtype]).value[:], dtype)
    is_mark = values == np.array(mark, dtype)
    marks = np.flatnonzero(is_mark)
    return (values[~is_mark], marks - np.arange(len(marks))) if len(marks) == len(cells) + 1 else None


def _read_each(feature: Feature, cells: Sequence[bytes]) -> tuple[Array, Array]:
    wanted, rows = LIST_OF_DTYPE[feature.dtype], []
    for row, cell in enumerate(cells):
        try:
            message = FeatureMessage.FromString(cell)
        except DecodeError as error:
            raise _refusal(feature, row, "is damaged; give records as SerializeToString writes them") from error
        if (found := message.WhichOneof("kind")) not in (None, wanted):
            raise _refusal(feature, row, f"is stored as {found}; the model takes it as {wanted}")
        rows.append(getattr(message, wanted).value[:])
    return list_column(rows, DTYPES[feature.dtype]).flat()


def _refusal(feature: Feature, row: int, complaint: str) -> InputError:
    return InputError(f"{feature.key!r} in row {row} of {feature.source!r} {complaint}")
