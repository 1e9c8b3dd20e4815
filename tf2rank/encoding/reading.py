"""Inputs, in each of the ways in which a caller can give them, as a Batch."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from tf2rank.encoding.arrays import absent_column, as_array, feature_column, flat_array, is_sequence
from tf2rank.encoding.batch import Batch
from tf2rank.encoding.column import DTYPES, OBJECT, Column, positions_of_items, splits_of
from tf2rank.encoding.compiled.strings import pack
from tf2rank.encoding.composites import read_composite, with_columns_apart, with_parts_joined
from tf2rank.encoding.frames import columns_of, is_frame, is_series, plain, single
from tf2rank.encoding.interface import Feature, Interface, SignatureInput, is_listwise
from tf2rank.errors import InputError
from tf2rank.ir.nodes import Side
from tf2rank.ir.tensor import Array

if TYPE_CHECKING:
    from tf2rank.encoding.records.reader import RecordReader

ROW_AXES = ("batch", "list")

_Layout: TypeAlias = tuple[np.dtype[Any], tuple[int, ...], int]  # the dtype, a row's shape and its width


def has_rows_first(given: SignatureInput) -> bool:
    """Whether it is a dense tensor of shape [batch, ...], as most are."""
    dense = given.records is None and given.composite is None
    return dense and given.shape[:1] == ("batch",) and all(isinstance(size, int) for size in given.shape[1:])


class Reader:
    def __init__(self, interface: Interface, compiled: bool = False) -> None:
        self._is_compiled = compiled
        self._inputs = {given.name: given for given in interface.inputs}
        self._features = {feature.name: feature for feature in interface.features}
        self._listwise = is_listwise(interface)
        self._needed = list(dict.fromkeys(feature.source or feature.name for feature in interface.features))
        self._records = [given.name for given in interface.inputs if given.records]
        self._fixed = [given for given in interface.inputs if given.fixed is not None]
        of_documents = {f.source or f.name for f in interface.features if f.side != Side.QUERY}
        self._of_query = set() if self._listwise or not of_documents else set(self._needed) - of_documents
        self._regrouped = interface.inputs if any(given.parts or given.columns for given in interface.inputs) else ()
        self._parsers: dict[tuple[str, frozenset[str]], RecordReader] = {}
        self._not_on = {
            side: frozenset(f.name for f in interface.features if side is not None and not f.side & side)
            for side in (None, *Side)
        }

        # The inputs that are a feature as they stand.
        self._direct = {
            given.name: (DTYPES[given.dtype], feature.shape, feature.width)
            for given in interface.inputs
            if (feature := self._features.get(given.name))
            and has_rows_first(given)
            and given.shape[1:] == feature.shape
            and not feature.is_list
            and (compiled or given.dtype != "string")
        }
        self._are_all_direct = not self._listwise and self._direct.keys() == set(self._needed)
        self._direct_features = {
            f.name: (DTYPES[f.dtype], f.shape, f.width)
            for f in interface.features
            if not f.is_list and (compiled or f.dtype != "string")
        }
        self._lone_records = None  # the input, if the model takes nothing but a record for each row
        if len(interface.inputs) == 1 and self._records and interface.inputs[0].shape == ("batch",):
            self._lone_records = self._records[0]

    def rows_of(self, rows: Any, elsewhere: Collection[str] = ()) -> Mapping[str, Any]:
        """See `Encoder.rows_of`."""
        if is_frame(rows):
            return columns_of(rows, dict.fromkeys(self._inputs) | self._features, elsewhere)
        _need_mapping(rows, "features")
        return {name: plain(value, self._features.get(name)) for name, value in rows.items()}

    def inputs_of(self, inputs: Any) -> Mapping[str, Any]:
        """See `Encoder.inputs_of`."""
        if not is_frame(inputs):
            return _need_mapping(inputs, "inputs")
        columns = dict(self.rows_of(inputs))
        if self._records and not any(name in columns for name in self._records):
            return columns
        return {name: self._as_input(self._inputs[name], columns[name]) for name in columns if name in self._inputs}

    def _as_input(self, given: SignatureInput, column: Any) -> Any:
        """A frame's column in the signature's shape: it may lack axes of size 1, and repeats what has no batch axis."""
        if given.composite or given.is_ignored:
            return column
        array = as_array(column, given.dtype, given.name)
        if not any(axis in given.shape for axis in ROW_AXES) and len(array):
            if not np.array_equal(array, array[:1].repeat(len(array), 0), equal_nan=array.dtype.kind == "f"):
                raise InputError(f"the model takes one {given.name!r} for all rows, but the rows differ in it")
            array = array[0, ...]
            sizes = [size for size in given.shape if isinstance(size, int)]
            return array.reshape(sizes) if array.size == math.prod(sizes) else array
        sizes = [size for size in given.shape[1:] if isinstance(size, int)]
        if given.shape[:1] != ("batch",) or len(sizes) < len(given.shape) - 1:
            return array
        fits = not len(array) or [n for n in array.shape[1:] if n != 1] == [n for n in sizes if n != 1]
        return array.reshape(len(array), *sizes) if fits else array

    def read(self, inputs: Mapping[str, Any]) -> Batch:
        inputs = self.inputs_of(inputs)
        if self._are_all_direct and len(inputs) == len(self._needed) and (batch := _as_they_are(inputs, self._direct)):
            return batch
        if self._lone_records and len(inputs) == 1 and (batch := self._read_lone(self._lone_records, inputs)):
            return batch
        if self._records and not any(name in inputs for name in self._records):
            return self.read_rows(inputs)
        if self._regrouped:
            inputs = with_columns_apart(self._regrouped, with_parts_joined(self._regrouped, inputs))
        _need_known(inputs, self._inputs, "input")
        _need_all([name for name in self._needed if name not in inputs])
        self._need_as_fixed(inputs)

        extent = _Extent()
        parts: list[tuple[tuple[str, ...], dict[str, Column]]] = []
        for name, value in inputs.items():
            parts += self._read_input(self._inputs[name], value, extent)
        if not self._listwise:
            return Batch(extent.sizes.get("batch", 1), {name: part[name] for _, part in parts for name in part})
        sizes = extent.list_sizes()
        features = {name: _for_each_row(part[name], axes, sizes) for axes, part in parts for name in part}
        return Batch(int(sizes.sum()), features, sizes)

    def _need_as_fixed(self, values: Mapping[str, Any]) -> None:
        for given in self._fixed:
            if given.name in values:
                cells, fixed = as_array(values[given.name], given.dtype, given.name).ravel().tolist(), given.fixed or ()
                if cells != list(fixed) * (len(cells) // max(len(fixed), 1)):
                    raise InputError(
                        f"{given.name!r} was fixed at {', '.join(map(str, fixed)):.60} with --constant; leave it out, "
                        "or convert the model again for another value"
                    )

    def _read_lone(self, name: str, inputs: Mapping[str, Any]) -> Batch | None:
        records = inputs.get(name)
        if type(records) is not np.ndarray or records.ndim != 1 or not self._features:
            return None
        of_records, of_items, sizes = self._parser(name).parse(records, padded=True)
        if sizes is None:
            return None if self._listwise else Batch(len(records), of_records)
        return Batch(int(sizes.sum()), _for_lists(of_records, sizes) | of_items, sizes)

    def _read_input(
        self, given: SignatureInput, value: Any, extent: _Extent
    ) -> list[tuple[tuple[str, ...], dict[str, Column]]]:
        """The features in one input, grouped by the axes along which their rows run."""
        axes = tuple(axis for axis in ROW_AXES if axis in given.shape)
        feature = self._features.get(given.name)
        if given.is_ignored:
            return []
        if given.composite:
            sizes, column = read_composite(given, feature, value)
        else:
            sizes, column = _read_dense(given, value)
        for axis, size in zip(axes, sizes, strict=True):
            if axis != "batch" or size != 1 or given.name not in self._of_query:  # one query stands for all rows
                extent.note(axis, size, given.name)
        if not given.records:
            return [(axes, {given.name: column})] if feature else []
        parsed = self._parser(given.name).parse(column.values.ravel(), padded=True)
        if parsed.list_sizes is not None:
            extent.note_lists(parsed.list_sizes, given.name)
        return [(axes, parsed.of_records), (ROW_AXES, parsed.of_list_items)]

    def _parser(self, name: str, skipped: frozenset[str] = frozenset()) -> RecordReader:
        """The parser of the features in one input's records, but for the skipped ones."""
        if (name, skipped) not in self._parsers:
            from tf2rank.encoding.records.reader import RecordReader

            features = [f for f in self._features.values() if f.source == name and f.name not in skipped]
            self._parsers[name, skipped] = RecordReader(self._inputs[name], features, self._listwise, self._is_compiled)
        return self._parsers[name, skipped]

    def _parse_rows(self, name: str, value: Any, skipped: frozenset[str]) -> tuple[dict[str, Column], int]:
        """The features of each row in these records, and the number of rows."""
        records = _records(name, value)
        parsed = self._parser(name, skipped).parse(records)
        if parsed.list_sizes is None:
            return parsed.of_records, len(records)
        sizes = parsed.list_sizes
        return _for_lists(parsed.of_records, sizes) | parsed.of_list_items, int(sizes.sum())

    def read_rows(
        self, rows: Mapping[str, Any], only: Side | None = None, needed: Collection[str] | None = None
    ) -> Batch:
        rows = self.rows_of(rows) if is_frame(rows) else rows
        _need_mapping(rows, "features")
        features, row_count = self._read_entries(rows, only, {})
        self._add_absent(features, only, needed)
        if row_count is None:
            raise InputError(f"no feature was given, so there are no rows; give any of {list(self._features)}")
        return Batch(row_count, features)

    def ranking_of(self, query: Any, documents: Any) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        """See `Encoder.ranking_of`."""
        if is_series(query):
            query = query.to_frame().T
        if is_frame(query):
            if len(query) != 1:
                raise InputError(f"the query is a table of {len(query)} rows; give one row, or a dict")
            query = {name: column[0] for name, column in self.rows_of(query).items()}
        if is_frame(documents):
            documents = self.rows_of(documents, _need_mapping(query, "the query"))
        return query, documents

    def read_ranking(self, query: Mapping[str, Any], documents: Mapping[str, Any]) -> Batch:
        query, documents = self.ranking_of(query, documents)
        _need_mapping(query, "the query")
        _need_mapping(documents, "the documents")
        self._need_as_fixed(query)
        shared: dict[str, Column] = {}
        for name, value in query.items():
            if name in documents and name not in self._records:
                raise InputError(f"{name!r} is given for both the query and the documents; give it for one of them")
            if feature := self._features.get(name):
                shared[name] = self._read_single(feature, value)
            elif name in self._records:
                records = _records(name, value)
                if len(records) != 1:
                    raise InputError(f"the query's {name!r} must be one record, not {len(records)}")
                skipped = self._not_on[Side.QUERY].union(query, documents)
                shared.update(self._parser(name, skipped).parse(records).of_records)
            else:
                _need_known([name], self._features | self._inputs, "feature")
        features, row_count = self._read_entries(documents, None, shared)
        if row_count is None:
            raise InputError("the documents have no features, so their number is unknown; give at least one")
        features.update(shared)
        if len(features) < len(self._features):
            self._add_absent(features, None)
        return Batch(row_count, features)

    def _read_single(self, feature: Feature, value: Any) -> Column:
        value = single(value, feature)
        if type(value) is np.ndarray and not feature.is_list:
            if value.shape == feature.shape:
                return Column(as_array(value, feature.dtype, feature.name).reshape(1, value.size))
            return feature_column(feature, value[None])
        return feature_column(feature, [value])

    def _read_entries(
        self, rows: Mapping[str, Any], only: Side | None, overridden: Mapping[str, Column]
    ) -> tuple[dict[str, Column], int | None]:
        """The features that are given with one entry for each row, and the number of rows."""
        if only is None and (batch := _as_they_are(rows, self._direct_features)):
            return batch.features, batch.row_count
        self._need_as_fixed(rows)
        features: dict[str, Column] = {}
        extent = _Extent()
        for name, value in rows.items():
            if feature := self._features.get(name):
                if only is None or feature.side & only:
                    features[name] = column = feature_column(feature, value)
                    extent.note("batch", column.row_count, name)
                elif is_sequence(value):
                    extent.note("batch", len(value), name)
            elif name in self._records:
                parsed, row_count = self._parse_rows(name, value, self._not_on[only].union(overridden, rows))
                features.update(parsed)
                extent.note("batch", row_count, name)
            else:
                _need_known([name], self._features | self._inputs, "feature")
                if is_sequence(value):
                    extent.note("batch", len(value), name)
        return features, extent.sizes.get("batch")

    def _add_absent(
        self, features: dict[str, Column], only: Side | None, needed: Collection[str] | None = None
    ) -> None:
        absent = [f for f in self._features.values() if f.name not in features and (only is None or f.side & only)]
        absent = [feature for feature in absent if needed is None or feature.name in needed]
        _need_all([f.name for f in absent if f.default is None and not (f.is_list and f.source)])
        features.update({feature.name: absent_column(feature) for feature in absent})


def _as_they_are(values: Mapping[str, Any], layouts: Mapping[str, _Layout]) -> Batch | None:
    """The common case, at the least cost: nothing but features in arrays that need no change, or in flat lists."""
    features: dict[str, Column] = {}
    row_count = None
    for name, array in values.items():
        if name not in layouts:
            return None
        dtype, shape, width = layouts[name]
        if type(array) is not np.ndarray:
            if type(array) is not list or shape or (array := flat_array(array, dtype)) is None:
                return None
        elif array.dtype is not dtype:
            if array.dtype.kind not in "SUf" or (array.dtype.kind == "f") != (dtype.kind == "f"):
                return None
            array = array.astype(OBJECT) if dtype is OBJECT else as_array(array, dtype.name, name)
        if row_count is None and array.ndim:
            row_count = len(array)
        if array.shape != (row_count, *shape):
            return None
        if len(shape) != 1:
            array = array.reshape(row_count, width)
        column = pack(array) if dtype is OBJECT else Column(array)
        if column is None:
            return None
        features[name] = column
    return None if row_count is None else Batch(row_count, features)


class _Extent:
    """The sizes of the batch and of its lists, on which all inputs must agree."""

    def __init__(self) -> None:
        self.sizes: dict[str, int] = {}
        self._first: dict[str, str] = {}
        self._uneven: tuple[Array, str] | None = None

    def note(self, axis: str, size: int, name: str) -> None:
        first = self._first.setdefault(axis, name)
        if self.sizes.setdefault(axis, size) != size:
            unit = "rows" if axis == "batch" else "items in each list"
            raise InputError(f"{name!r} has {size} {unit}, but {first!r} has {self.sizes[axis]}; give all the same")

    def note_lists(self, sizes: Array, name: str) -> None:
        if self._uneven and not np.array_equal(self._uneven[0], sizes):
            raise InputError(f"the lists in {name!r} and {self._uneven[1]!r} differ in length; give both the same")
        self._uneven = sizes, name

    def list_sizes(self) -> Array:
        if self._uneven is None or "list" in self.sizes:
            even = np.full(self.sizes.get("batch", 1), self.sizes.get("list", 1), np.intp)
            self.note_lists(even, self._first.get("list", ""))
            return even
        return self._uneven[0]


def _read_dense(given: SignatureInput, value: Any) -> tuple[list[int], Column]:
    """The sizes of the axes along which rows run, and the rows."""
    array = as_array(value, given.dtype, given.name)
    shape = given.shape
    if array.shape == (0,) and shape[:1] == ("batch",):
        array = array.reshape([size if isinstance(size, int) else 0 for size in shape])
    fits = array.ndim == len(shape)
    if not fits or any(want != size and isinstance(want, int) for want, size in zip(shape, array.shape, strict=True)):
        raise InputError(f"{given.name!r} takes the shape [{', '.join(map(str, shape))}], not {list(array.shape)}")
    places = [shape.index(axis) for axis in ROW_AXES if axis in shape]
    if places != [0]:
        array = array.transpose(places + [place for place in range(len(shape)) if place not in places])
    sizes = list(array.shape[: len(places)])
    return sizes, Column(array.reshape(math.prod(sizes), math.prod(array.shape[len(places) :])))


def _for_each_row(column: Column, axes: tuple[str, ...], list_sizes: Array) -> Column:
    """A listwise model's column, with the value of a whole list or of a position repeated for its rows."""
    if len(axes) == 2 or column.row_count == 1:
        return column
    if axes == ("batch",):
        return column.take_rows(np.arange(len(list_sizes)).repeat(list_sizes))
    return column.take_rows(positions_of_items(splits_of(list_sizes)))


def _for_lists(columns: Mapping[str, Column], list_sizes: Array) -> dict[str, Column]:
    lists = np.arange(len(list_sizes)).repeat(list_sizes)
    return {name: column if len(list_sizes) == 1 else column.take_rows(lists) for name, column in columns.items()}


def _records(name: str, value: Any) -> Array:
    is_flat = type(value) is np.ndarray and value.ndim == 1 and len(value) and type(value[0]) is bytes
    records: Array = value if is_flat else as_array(value, "string", name).ravel()
    return records


def _need_mapping(value: Any, what: str) -> Mapping[str, Any]:
    if type(value) is not dict and not isinstance(value, Mapping):
        raise InputError(f"{what} must be a dict from names to values, or a table, not {type(value).__name__}")
    return value


def _need_known(names: Iterable[str], known: Mapping[str, Any], what: str) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"the model has no {what} called {name!r}; it takes {list(known)}")


def _need_all(missing: list[str]) -> None:
    if missing:
        raise InputError(f"missing {', '.join(map(repr, missing))}, which the model needs")
