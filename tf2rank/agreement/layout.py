"""Arranging rows into calls: batches and lists of the sizes that the signature takes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from tf2rank.agreement.calls import Call
from tf2rank.datafiles import Chunk
from tf2rank.encoding.arrays import as_array
from tf2rank.encoding.batch import Batch
from tf2rank.encoding.column import DTYPES, lengths_of, positions_of_items, splits_of
from tf2rank.encoding.composites import with_columns_merged, with_parts_joined
from tf2rank.encoding.encoder import Encoder
from tf2rank.encoding.entries import Entries
from tf2rank.encoding.interface import Feature, Interface, SignatureInput, is_listwise
from tf2rank.encoding.nested import nested_rows
from tf2rank.encoding.reading import Reader
from tf2rank.encoding.steps import steps_below
from tf2rank.importer.tensorflow.endpoints import Source
from tf2rank.ir.tensor import Array


class Layout:
    """How a model's signature wants its rows arranged. `parsed` are all features that its records are parsed for."""

    def __init__(self, interface: Interface, sources: Sequence[Source], parsed: Iterable[Feature] = ()) -> None:
        self.interface = interface
        self.listwise = is_listwise(interface)
        inputs = {given.name: given for given in interface.inputs if not given.is_ignored}
        fixed = {
            axis: size
            for source in sources
            if source.name in inputs and source.shape
            for axis, size in zip(inputs[source.name].shape, source.shape, strict=False)
            if size is not None
        }
        has_batch = any("batch" in given.shape for given in inputs.values())
        self.batch_size = fixed.get("batch") if has_batch else 1
        self.list_size = next((given.list_size for given in interface.inputs if given.list_size), fixed.get("list"))

        # The features on which all rows of a call must agree, and those on which all rows of a list must.
        first_row = steps_below(field.step for field in interface.fields if field.same_in_all_rows)
        self.per_call = {step.options["name"] for step in first_row if step.op == "feature"}
        self.per_list = set()
        for feature in interface.features:
            given = inputs[feature.source or feature.name]
            is_item = "list" in given.shape or (
                given.records != "Example" and feature.part != "context" and given.records
            )
            if self.listwise and not is_item:
                self.per_list.add(feature.name)
            if "batch" not in given.shape and not (self.listwise and is_item):
                self.per_call.add(feature.name)

        # Dense inputs of open length: the lists of one call must be equally long.
        dense = {source.name for source in sources if not source.composite}
        self._rectangular = [f.name for f in interface.features if f.is_list and not f.source and f.name in dense]

        # TensorFlow wants every required feature, also one that no output reads. Nor is it taken on trust that the
        # others go unread: they get a value that would show.
        read = {(feature.source, feature.key or feature.name) for feature in interface.features}
        unread = {(f.source, f.key or f.name): f for f in parsed if (f.source or f.name) in inputs}
        self._unread = [f for key, f in unread.items() if key not in read]
        self._reader = Reader(interface)
        self._call = partial(Call, interface.inputs, self.batch_size)
        # Only the outputs show whether a SequenceExample's frames are rows.
        features, outputs = (*interface.features, *self._unread), interface.outputs if self.listwise else ()
        self._writer = Encoder(replace(interface, features=features, fields=(), outputs=outputs))

    def of_arrays(self, inputs: Mapping[str, Any]) -> Iterator[Call]:
        """A caller's inputs, in any of the forms that a Model takes."""
        inputs = self._reader.inputs_of(inputs)
        batch = self._reader.read(inputs)
        inputs = with_parts_joined(self.interface.inputs, inputs)
        records = [given.name for given in self.interface.inputs if given.records]
        if records and not any(name in inputs for name in records):
            yield from self.of_chunk(Chunk(0, batch.row_count, dict(inputs)))
        elif self._rectangular and batch.row_count and self._kinds_of_rows(batch, batch.row_count).any():
            features = {feature.name: _entries(feature, batch) for feature in self.interface.features}
            yield from self.of_chunk(Chunk(0, batch.row_count, features))
        elif batch.row_count:
            given = [given for given in self.interface.inputs if given.name in inputs and not given.is_ignored]
            tensors = with_columns_merged(given, {one.name: _as_tensors(one, inputs[one.name]) for one in given})
            sizes = np.ones(batch.row_count, np.intp) if batch.list_sizes is None else batch.list_sizes
            numbers = np.arange(batch.row_count)
            call = self._call(tensors, sizes, numbers, numbers >= 0, self._list_ids(0, sizes))
            yield from self._in_batches(call, [0, len(call)])

    def of_chunk(self, chunk: Chunk) -> Iterator[Call]:
        if chunk.serialized:
            yield from self._of_records(chunk)
            return
        batch = self._reader.read_rows(chunk.values) if self.per_call or self.per_list or self._rectangular else None
        rows = np.arange(chunk.row_count)
        breaks = _changes(batch, self.per_call, chunk.row_count)
        if self.listwise:
            lists = _changes(batch, self.per_call | self.per_list, chunk.row_count, chunk.query_ids)
            groups = self._equal_lists([rows[start:end] for start, end in pairwise(lists)], set(breaks))
        else:
            groups = [list(rows[start:end, None]) for start, end in pairwise(breaks)]
        if batch and self._rectangular:
            groups = self._of_equal_lengths(groups, batch, chunk.row_count)
        for group in groups:
            step = self.batch_size or len(group)
            for start in range(0, len(group), step):
                yield self._of_lists(chunk, group[start : start + step])

    def _kinds_of_rows(self, batch: Batch, row_count: int) -> Array:
        """A number from 0 for each row, which rows share if their inputs of open length are equally long."""
        lengths = [lengths_of(batch.features[name].with_row_count(row_count).flat()[1]) for name in self._rectangular]
        return np.unique(np.column_stack(lengths), axis=0, return_inverse=True)[1].ravel()

    def _of_equal_lengths(self, groups: list[list[Array]], batch: Batch, row_count: int) -> list[list[Array]]:
        """The groups divided further, so that each input of open length is a rectangle."""
        kinds = self._kinds_of_rows(batch, row_count)
        parts: dict[tuple[int, int, int], list[Array]] = {}
        for number, group in enumerate(groups):
            for rows in group:
                for kind in np.unique(kinds[rows]).tolist():
                    own = rows[kinds[rows] == kind]
                    parts.setdefault((number, kind, self.list_size or len(own)), []).append(own)
        return list(parts.values())

    def _equal_lists(self, lists: list[Array], breaks: set[int]) -> list[list[Array]]:
        """Consecutive lists that can share a call. One that is longer than the signature takes becomes several."""
        groups: list[list[Array]] = []
        for whole in lists:
            step = self.list_size or len(whole)
            for rows in (whole[start : start + step] for start in range(0, len(whole), step)):
                if rows[0] in breaks or (not self.list_size and len(rows) != len(groups[-1][0])):
                    groups.append([])
                groups[-1].append(rows)
        return groups

    def _of_lists(self, chunk: Chunk, lists: list[Array]) -> Call:
        length = self.list_size or len(lists[0])
        rows = np.full((self.batch_size or len(lists), length), lists[-1][-1])
        counted = np.zeros(rows.shape, bool)
        for entry, own in enumerate(lists):
            rows[entry], rows[entry, : len(own)], counted[entry, : len(own)] = own[-1], own, True
        places = rows.ravel()
        features = {name: _take_rows(values, places) for name, values in chunk.values.items()}
        features.update({feature.name: [_stand_in(feature)] * len(places) for feature in self._unread})
        inputs = self._writer.as_signature(features, length)
        ignored = {given.name for given in self.interface.inputs if given.is_ignored}
        inputs = {name: value for name, value in inputs.items() if name not in ignored}
        sizes, numbers = np.full(len(rows), length), chunk.first_row + places
        query_ids = self._list_ids(numbers[0], sizes) if chunk.query_ids is None else _ids(chunk)[places]
        return self._call(inputs, sizes, numbers, counted.ravel(), query_ids)

    def _of_records(self, chunk: Chunk) -> Iterator[Call]:
        ((name, records),) = chunk.values.items()
        shape = next(given.shape for given in self.interface.inputs if given.name == name)
        if "list" in shape:  # each record is one item of a list, so the lists are made anew
            batch = self._reader.read_rows(chunk.values)
            features = {f.name: _entries(f, batch) for f in self.interface.features}
            yield from self.of_chunk(replace(chunk, values=features, serialized=False))
            return
        sizes = np.ones(len(records), np.intp)
        if self.listwise:
            sizes = np.array([self._reader.read_rows({name: [record]}).row_count for record in records])
        numbers = chunk.first_row + np.arange(chunk.row_count)
        query_ids = None if chunk.query_ids is None else _ids(chunk)
        if "batch" not in shape:
            for record, (start, end) in zip(records, pairwise(splits_of(sizes)), strict=True):
                inputs, own = {name: np.array(record, object).reshape([1] * len(shape))}, numbers[start:end]
                ids = None if query_ids is None else query_ids[start:end]
                yield self._call(inputs, np.array([end - start]), own, own >= 0, ids)
            return
        tensor = records.reshape([-1 if axis == "batch" else 1 for axis in shape])
        rows = _changes(self._reader.read_rows(chunk.values) if self.per_call else None, self.per_call, len(numbers))
        breaks = sorted(set(splits_of(sizes).searchsorted(rows).tolist()))
        yield from self._in_batches(self._call({name: tensor}, sizes, numbers, numbers >= 0, query_ids), breaks)

    def _in_batches(self, call: Call, breaks: Sequence[int]) -> Iterator[Call]:
        if len(breaks) == 2 and self.batch_size in (None, len(call)):
            yield call
            return
        for first, end in pairwise(breaks):
            step = self.batch_size or end - first
            yield from (call.take(range(start, min(start + step, end))) for start in range(first, end, step))

    def _list_ids(self, first_row: int, sizes: Array) -> Array | None:
        """Each list is a query, named after its first row."""
        names = [f"list at row {first_row + start + 1}" for start in splits_of(sizes)[:-1]] if self.listwise else None
        return None if names is None else np.array(names, object).repeat(sizes)


def _ids(chunk: Chunk) -> Array:
    return np.array(chunk.query_ids, object)


def _entries(feature: Feature, batch: Batch) -> list[Any]:
    shape = (-1, *feature.shape) if feature.is_list else feature.shape
    column = batch.features[feature.name].with_row_count(batch.row_count)
    if feature.is_nested:
        return nested_rows(feature, column)
    return [np.array(row, DTYPES[feature.dtype]).reshape(shape) for row in column.by_row()]


def _stand_in(feature: Feature) -> Array:
    shape = (*[1] * (feature.is_list + feature.is_nested), *feature.shape)
    return np.full(shape, b"1" if feature.dtype == "string" else 1, DTYPES[feature.dtype])


def _changes(batch: Batch | None, names: set[str], row_count: int, ids: Sequence[str] | None = None) -> list[int]:
    """The bounds of the runs of rows that agree on these features and on the id."""
    columns = [batch.features[name].with_row_count(row_count).by_row() for name in names] if batch else []
    keys = list(map(repr, zip(*columns, *([ids] if ids else []), strict=True)))  # as text, NaN equals itself
    return [0, *(row for row in range(1, len(keys)) if keys[row] != keys[row - 1]), row_count]


def _take_rows(values: Any, rows: Array) -> Any:
    if isinstance(values, Entries):
        return values.take(rows).tolist()
    return values[rows] if isinstance(values, np.ndarray) else [values[row] for row in rows]


def _as_tensors(given: SignatureInput, value: Any) -> Any:
    """A dense input as an array, a ragged one as nested lists, and a sparse one as (indices, values, dense_shape)."""
    if given.composite is None:
        return as_array(value, given.dtype, given.name)
    if given.composite == "ragged":
        return value.to_list() if hasattr(value, "to_list") else list(value)
    if hasattr(value, "dense_shape"):
        value = (value.indices, value.values, value.dense_shape)
    if not (isinstance(value, tuple) and len(value) == 3):
        sizes = [len(value), *([len(value[0])] if len(given.shape) == 2 else [])]
        rows = value if len(sizes) == 1 else [row for rows in value for row in rows]
        lengths = np.array(list(map(len, rows)), np.intp)
        places = np.unravel_index(np.arange(len(rows)).repeat(lengths), sizes)
        indices = np.stack([*places, positions_of_items(splits_of(lengths))], axis=1)
        value = (indices, [item for row in rows for item in row], [*sizes, lengths.max(initial=0)])
    shape = np.asarray(value[2], np.int64)
    return np.asarray(value[0], np.int64).reshape(-1, len(shape)), as_array(value[1], given.dtype, given.name), shape
