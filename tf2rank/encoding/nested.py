"""A feature that is a list of lists, as the encoder holds it: a list of strings, each an inner list in JSON.

So it needs no column of another kind, and the steps treat it as they do a list of texts that are split into words.
"""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

import numpy as np

from tf2rank.encoding.column import DTYPES, OBJECT, Column, list_column
from tf2rank.encoding.interface import Feature


def inner_feature(feature: Feature) -> Feature:
    """The feature whose rows are this one's inner lists."""
    return replace(feature, is_nested=False)


def stored_feature(feature: Feature) -> Feature:
    """The feature as its column has it."""
    return replace(feature, dtype="string", shape=(), is_nested=False) if feature.is_nested else feature


def packed(inner: Column) -> Column:
    """One string for each of the column's lists."""
    texts = [json.dumps(items, default=_text).encode() for items in inner.by_row()]
    return Column(np.fromiter(texts, OBJECT, len(texts)).reshape(-1, 1))


def _text(string: bytes) -> str:
    return string.decode(errors="surrogateescape")


def unpacked(texts: list[bytes], dtype: str, width: int) -> Column:
    """The inverse. The empty string, which pads lists, is an empty list."""
    lists = json.loads(b"[" + b",".join(text or b"[]" for text in texts) + b"]")
    if dtype == "string":
        lists = [[item.encode(errors="surrogateescape") for item in items] for items in lists]
    values, splits = list_column(lists, DTYPES[dtype]).flat()
    return Column(values.reshape(-1, width), splits // width)


def nested_rows(feature: Feature, column: Column) -> list[list[list[Any]]]:
    """Each row's lists of items, from the feature's column."""
    texts, outer = column.flat()
    inner = unpacked(texts.tolist(), feature.dtype, feature.width)
    assert inner.splits is not None
    return cut(cut(inner.values.reshape(-1, *feature.shape).tolist(), inner.splits.tolist()), outer.tolist())


def cut(items: list[Any], splits: list[int]) -> list[list[Any]]:
    return list(map(items.__getitem__, map(slice, splits, splits[1:])))
