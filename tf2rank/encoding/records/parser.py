"""Records as features, by the rules of TensorFlow's parsing ops."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from tf2rank.encoding.column import Column, splits_of
from tf2rank.encoding.interface import Feature, SignatureInput
from tf2rank.encoding.nested import packed
from tf2rank.encoding.records.cells import read_cells
from tf2rank.encoding.records.layout import Parsed, outer_and_inner
from tf2rank.encoding.records.messages import RECORDS, FeatureList
from tf2rank.encoding.records.nesting import unnested
from tf2rank.errors import InputError


class Parser:
    """A SequenceExample's frames are the rows of a list in a listwise model, and otherwise the items of one row."""

    def __init__(self, given: SignatureInput, features: Sequence[Feature], listwise: bool) -> None:
        assert given.records is not None
        self._given = given
        self._listwise = listwise
        self._message = RECORDS["Example" if given.nested_keys else given.records]
        self._outer, self._inner = outer_and_inner(given, features, listwise)

    def parse(self, records: list[bytes], padded: bool = False) -> Parsed:
        """If `padded`, lists of examples are cut, or filled up with empty ones, as the model's signature does."""
        try:
            messages = list(map(self._message.FromString, records))
            if self._given.nested_keys:
                messages = [unnested(self._given, message) for message in messages]
            if self._given.records == "Example":
                return Parsed(_read(self._outer, [message.features.feature for message in messages]), {}, None)
            if self._given.records == "SequenceExample":
                return self._parse_sequences(messages, padded)
        except DecodeError as error:
            raise InputError(
                f"{self._given.name!r} holds something that is not a serialized {self._message.__name__}; "
                "give records as SerializeToString writes them"
            ) from error
        lists = [message.examples for message in messages]
        if padded and self._given.pads_lists:
            size = self._given.list_size or max(map(len, lists), default=0)
            for examples in lists:
                del examples[size:]
                for _ in range(size - len(examples)):
                    examples.add()
        return Parsed(
            _read(self._outer, [message.context.features.feature for message in messages]),
            _read(self._inner, [example.features.feature for examples in lists for example in examples]),
            np.array(list(map(len, lists)), np.intp),
        )

    def _parse_sequences(self, messages: list[Any], padded: bool) -> Parsed:
        columns = _read(self._outer, [message.context.feature for message in messages])
        maps = [message.feature_lists.feature for message in messages]
        for feature in self._inner:
            if feature.required and not all(feature.key in lists for lists in maps):
                raise InputError(f"the feature list {feature.key!r} is missing in {feature.source!r}; give it always")
        frames = [[FeatureList.FromString(lists[f.key]).feature[:] for lists in maps] for f in self._inner]
        sizes = np.array([list(map(len, by_record)) for by_record in frames], np.intp).reshape(len(frames), len(maps))

        if not self._listwise:
            for feature, by_record, lengths in zip(self._inner, frames, sizes, strict=True):
                items = read_cells(replace(feature, is_list=feature.is_nested), list(chain.from_iterable(by_record)))
                columns[feature.name] = Column(
                    (packed(items) if feature.is_nested else items).values, splits_of(lengths)
                )
            return Parsed(columns, {}, None)

        # A list is as long as its longest feature list, and the shorter ones end in absent values.
        list_sizes = sizes.max(axis=0, initial=0)
        if padded and self._given.pads_lists:
            list_sizes[:] = self._given.list_size or list_sizes.max(initial=0)
        cells = [
            [cell for own, size in zip(by_record, list_sizes, strict=True) for cell in (own + [b""] * size)[:size]]
            for by_record in frames
        ]
        of_items = {feature.name: read_cells(feature, own) for feature, own in zip(self._inner, cells, strict=True)}
        return Parsed(columns, of_items, list_sizes)


def _read(features: Sequence[Feature], maps: list[Any]) -> dict[str, Column]:
    return {feature.name: read_cells(feature, [cells.get(feature.key, b"") for cells in maps]) for feature in features}
