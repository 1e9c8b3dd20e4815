"""Records as features, with strings left where they lie in the records."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tf2rank.encoding.column import OBJECT, Column, lengths_of, positions_of_items, rows_of_items, splits_of
from tf2rank.encoding.compiled.strings import INT64, UINT8, pack, span_of
from tf2rank.encoding.compiled.tables import StringTable
from tf2rank.encoding.interface import Feature, SignatureInput
from tf2rank.encoding.packed import Packed
from tf2rank.encoding.records import wire
from tf2rank.encoding.records.layout import Parsed, outer_and_inner
from tf2rank.ir.tensor import Array

_KINDS = {"string": wire.STRINGS, "float32": wire.FLOATS, "int64": wire.INTEGERS}
_FLOAT32 = np.dtype(np.float32)
_LONGEST_GUESS = 4096
_NO_RECORDS, _NO_SPANS = np.empty(0, OBJECT), np.empty(0, INT64)


class _DeclinedError(Exception):
    pass


def _checked(outcome: int) -> int:
    if outcome < 0:
        raise _DeclinedError
    return outcome


class CompiledParser:
    """Gives what `Parser` gives, or None."""

    def __init__(self, given: SignatureInput, features: Sequence[Feature], listwise: bool) -> None:
        self._given, self._listwise = given, listwise
        outer, inner = outer_and_inner(given, features, listwise)
        defaults = bytearray()  # serialized, and put before the records
        self._outer, self._inner = _Part(outer, defaults), _Part(inner, defaults)
        has_frames = given.records == "SequenceExample" and not listwise
        self._frames = [_Part([replace(f, is_list=False)], defaults) for f in inner] if has_frames else []
        self._defaults = bytes(defaults)
        # Strings must be spans of one buffer, but numbers can be read from the records where they lie.
        self._reads_in_place = given.records == "Example" and all(f.dtype != "string" for f in outer)

    def parse(self, records: Array, padded: bool) -> Parsed | None:
        """The records are an object array with one axis."""
        try:
            if self._reads_in_place:
                return Parsed(self._outer.read(self._defaults, _NO_SPANS, records=records), {}, None)
            first = records[0] if len(records) else b""
            room = min(len(first) * 3 // 2 + 64, _LONGEST_GUESS) if type(first) is bytes else 0
            column = pack(records, None, self._defaults, room)
            if column is None:
                return None
            if self._given.records == "Example":
                return Parsed(self._outer.read(column.data, column.spans), {}, None)
            if self._given.records == "SequenceExample":
                return self._parse_sequences(column.data, column.spans, padded)
            return self._parse_lists(column.data, column.spans, padded)
        except _DeclinedError:
            return None

    def _parse_lists(self, data: bytes | Array, records: Array, padded: bool) -> Parsed:
        examples, splits, contexts = _separated(data, records)
        sizes = lengths_of(splits)
        if padded and self._given.pads_lists:
            sizes = np.full(len(sizes), self._given.list_size or sizes.max(initial=0))
            examples = _fitted(examples, splits, sizes)
        return Parsed(self._outer.read(data, contexts), self._inner.read(data, examples), sizes)

    def _parse_sequences(self, data: bytes | Array, records: Array, padded: bool) -> Parsed:
        columns = self._outer.read(data, records, other_tag=wire.SECOND)
        lists, size = self._inner.locate(data, records, wire.SECOND, wire.FIRST)
        frames = [_separated(data, own) for own in lists]
        numbers = self._inner.key_numbers
        is_missing = any(f.required and not lists[numbers[f.key]].all() for f in self._inner.features)
        if is_missing or any(others.any() for _, _, others in frames):
            raise _DeclinedError
        if not self._listwise:
            for feature, part in zip(self._inner.features, self._frames, strict=True):
                cells, splits, _ = frames[numbers[feature.key]]
                items = part.decode(data, cells[None], size)[feature.name]
                columns[feature.name] = items.with_cells(items.cells, splits)
            return Parsed(columns, {}, None)
        sizes = np.zeros(len(records), INT64)
        for _, splits, _ in frames:
            sizes = np.maximum(sizes, lengths_of(splits))
        if padded and self._given.pads_lists:
            sizes[:] = self._given.list_size or sizes.max(initial=0)
        cells = np.array([_fitted(own, splits, sizes) for own, splits, _ in frames], INT64)
        return Parsed(columns, self._inner.decode(data, cells.reshape(len(frames), sizes.sum()), size), sizes)


def _separated(data: bytes | Array, messages: Array) -> tuple[Array, Array, Array]:
    firsts = np.empty(len(data) // 2, INT64)  # a field takes two bytes or more
    splits, seconds = np.empty(len(messages) + 1, INT64), np.empty(len(messages), INT64)
    return firsts[: _checked(wire.separate.run(data, messages, firsts, splits, seconds))], splits, seconds


def _fitted(spans: Array, splits: Array, sizes: Array) -> Array:
    """Each list cut to its size, or filled up with empty spans."""
    rows, positions, starts = rows_of_items(splits), positions_of_items(splits), splits_of(sizes)
    kept = positions < sizes[rows]
    fitted = np.zeros(starts[-1], INT64)
    fitted[(starts[rows] + positions)[kept]] = spans[kept]
    return fitted


class _Part:
    """The features that stand side by side in one map of a record."""

    def __init__(self, features: Sequence[Feature], defaults: bytearray) -> None:
        self.features = features
        readers = Counter(feature.key for feature in features)
        self.key_numbers = {key: number for number, key in enumerate(readers)}
        keys = pack(np.array([key.encode(errors="surrogateescape") for key in readers], OBJECT))
        assert keys is not None
        self._keys = StringTable(keys).arrays
        table = []
        for feature in features:
            start = len(defaults)
            if feature.default is not None and not feature.is_list:
                from tf2rank.encoding.records.cells import default_cell

                defaults += default_cell(feature)
            kind, default = _KINDS[feature.dtype], span_of(start, len(defaults))
            table.append([self.key_numbers[feature.key], kind, feature.width, feature.is_list, default])
        self._table = np.array(table, INT64)
        self._layout = [(f.name, _KINDS[f.dtype], f.width, f.is_list) for f in features]
        self._list_count = sum(feature.is_list for feature in features)

        # Room for the values: so many for each row, and so many for each byte of the cells.
        floats, words = ([f for f in features if (f.dtype == "float32") == wanted] for wanted in (True, False))
        self._fixed_floats, self._fixed_words = (sum(f.width for f in own if not f.is_list) for own in (floats, words))
        self._float_lists, self._word_lists = (
            max((readers[f.key] for f in own if f.is_list), default=0) for own in (floats, words)
        )

    def read(
        self, data: bytes | Array, messages: Array, other_tag: int = 0, records: Array = _NO_RECORDS
    ) -> dict[str, Column]:
        return self.decode(data, *self.locate(data, messages, wire.FIRST, other_tag, records), records)

    def locate(
        self, data: bytes | Array, messages: Array, tag: int, other_tag: int, records: Array = _NO_RECORDS
    ) -> tuple[Array, int]:
        cells = np.zeros((len(self.key_numbers), len(messages) + len(records)), INT64)
        return cells, _checked(wire.locate.run(data, records, messages, tag, other_tag, *self._keys, cells))

    def decode(self, data: bytes | Array, cells: Array, size: int, records: Array = _NO_RECORDS) -> dict[str, Column]:
        rows = cells.shape[1]
        words = np.empty((rows * self._fixed_words + size * self._word_lists, 1), INT64)
        floats = np.empty((rows * self._fixed_floats + size // 4 * self._float_lists, 1), _FLOAT32)
        splits, ends = np.empty((self._list_count, rows + 1), INT64), np.empty(len(self._layout), INT64)
        _checked(wire.decode.run(data, records, cells, rows, self._table, words, floats.view(UINT8), splits, ends))

        columns = {}
        word_start = float_start = list_number = 0
        for (name, kind, width, is_list), end in zip(self._layout, ends.tolist(), strict=True):
            if kind == wire.FLOATS:
                values, float_start = floats[float_start:end], end
            else:
                values, word_start = words[word_start:end], end
            own = None
            if is_list:
                own, list_number = splits[list_number], list_number + 1
            if width != 1:
                if not width or (own is not None and (own % width).any()):
                    raise _DeclinedError
                values, own = values.reshape(-1, width), None if own is None else own // width
            columns[name] = Packed(data, values, own) if kind == wire.STRINGS else Column(values, own)
        return columns
