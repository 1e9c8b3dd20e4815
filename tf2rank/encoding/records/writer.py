"""Features as records: the inverse of the parser."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from tf2rank.encoding import base64
from tf2rank.encoding.interface import Feature, SignatureInput
from tf2rank.encoding.records.cells import default_cell
from tf2rank.encoding.records.layout import outer_and_inner
from tf2rank.encoding.records.messages import RECORDS, FeatureList, serialized_feature
from tf2rank.encoding.records.nesting import nested

# For each feature and row, the values in row-major order, or None if it is absent.
Values: TypeAlias = Mapping[Feature, Sequence[list[Any] | None]]


def write_record(given: SignatureInput, values: Values, rows: range, listwise: bool) -> bytes:
    """The record of one row or, if it holds a list, of these rows. What it holds only once is the first row's."""
    assert given.records is not None
    record = RECORDS[given.records]()
    outer, inner = outer_and_inner(given, list(values), listwise)

    def fill(features_message: Any, features: Sequence[Feature], row: int) -> None:
        for feature in features:
            if (cells := values[feature][row]) is not None:
                features_message.feature[feature.key] = serialized_feature(feature.dtype, cells)

    if given.records == "Example":
        fill(record.features, outer, rows[0])
    elif given.records == "ExampleListWithContext":
        fill(record.context.features, outer, rows[0])
        for row in rows:
            fill(record.examples.add().features, inner, row)
    else:
        fill(record.context, outer, rows[0])
        for feature in inner:
            frames = [values[feature][row] for row in rows] if listwise else _frames(feature, values[feature][rows[0]])
            if frames or feature.required:
                cells = [
                    default_cell(feature) if frame is None else serialized_feature(feature.dtype, frame)
                    for frame in frames
                ]  # TensorFlow takes no empty frame for a dense feature
                record.feature_lists.feature[feature.key] = FeatureList(feature=cells).SerializeToString()
    if given.nested_keys:
        record = nested(given.nested_keys, record)
    serialized: bytes = record.SerializeToString(deterministic=True)
    return base64.encoded(serialized) if given.base64 else serialized


def _frames(feature: Feature, cells: list[Any] | None) -> list[list[Any] | None]:
    if feature.is_nested:
        return list(cells or [])
    width = max(feature.width, 1)
    return [cells[start : start + width] for start in range(0, len(cells), width)] if cells else []
