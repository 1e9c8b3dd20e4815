"""Serialized Features, called cells here, as columns. An absent feature is an empty cell."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from google.protobuf.message import DecodeError

from tf2rank.encoding.column import DTYPES, Column, list_column
from tf2rank.encoding.interface import Feature
from tf2rank.encoding.records.messages import LIST_OF_DTYPE, FeatureMessage, serialized_feature
from tf2rank.errors import InputError


def default_cell(feature: Feature) -> bytes:
    if feature.default is None or feature.is_list:
        return b""
    return serialized_feature(feature.dtype, np.asarray(feature.default, DTYPES[feature.dtype]).ravel().tolist())


def read_cells(feature: Feature, cells: Sequence[bytes]) -> Column:
    """The feature's column, from its cell in each row."""
    wanted, width, default = LIST_OF_DTYPE[feature.dtype], feature.width, default_cell(feature)

    def refusal(row: int, complaint: str) -> InputError:
        return InputError(f"{feature.key!r} in row {row} of {feature.source!r} {complaint}")

    rows = []
    for row, cell in enumerate(cells):
        try:
            message = FeatureMessage.FromString(cell or default)
        except DecodeError as error:
            raise refusal(row, "is damaged; give records as SerializeToString writes them") from error
        if (found := message.WhichOneof("kind")) not in (None, wanted):
            raise refusal(row, f"is stored as {found}; the model takes it as {wanted}")
        values = getattr(message, wanted).value[:]
        if not feature.is_list and len(values) != width:
            if not cell:
                raise refusal(row, "is missing, and has no default; give it in every record")
            raise refusal(row, f"has {len(values)} values; the model takes {width}")
        rows.append(values)
    values, splits = list_column(rows, DTYPES[feature.dtype]).flat()
    if not feature.is_list:
        return Column(values.reshape(len(rows), width))
    if not width or np.count_nonzero(splits % width):
        raise InputError(f"{feature.key!r} in {feature.source!r} must hold a multiple of {width} values")
    return Column(values.reshape(-1, width), splits // width)
