"""Whole arrays, with one entry for each row or shaped as the signature takes them, cut into rows."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, Protocol

import numpy as np

from tf2rank.datafiles.chunks import Block, Chunk, Layout, Request, to_chunks
from tf2rank.datafiles.tfrecord import read_records
from tf2rank.encoding.arrays import as_array
from tf2rank.encoding.interface import Axis
from tf2rank.errors import InputError
from tf2rank.ir.tensor import Array

_ROW_AXES: tuple[Literal["batch", "list"], ...] = ("batch", "list")


class Stored(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    def take(self, count: int) -> Array:
        """The next entries along the first axis."""

    def whole(self) -> Array: ...


class Whole:
    """An array that is in memory."""

    def __init__(self, array: Array) -> None:
        self._array, self._taken = array, 0
        self.shape: tuple[int, ...] = array.shape

    def take(self, count: int) -> Array:
        self._taken += count
        return self._array[self._taken - count : self._taken]

    def whole(self) -> Array:
        return self._array


class _Column:
    """An array with the axes along which rows run put first."""

    def __init__(self, stored: Stored, declared: tuple[Axis, ...] | None) -> None:
        if declared is None or len(declared) != len(stored.shape):
            declared = _ROW_AXES[:1] if stored.shape else ()
        elif "batch" not in declared and "list" not in declared and declared != stored.shape:
            declared = ("batch",)
        self.axes = [axis for axis in _ROW_AXES if axis in declared]
        places = [declared.index(axis) for axis in self.axes]
        if places != list(range(len(places))):
            stored = Whole(np.moveaxis(stored.whole(), places, range(len(places))))
        self.sizes: dict[str, int] = dict(zip(self.axes, stored.shape, strict=False))
        self._stored = stored if "batch" in self.axes else Whole(stored.whole())

    def rows(self, lists: int, list_size: int) -> Array:
        """The values of the next lists, for each of their rows."""
        array = self._stored.take(lists) if "batch" in self.axes else self._stored.whole()[None]
        if "list" not in self.axes:
            array = array[:, None]
        shape = array.shape[2:]
        return np.broadcast_to(array, (lists, list_size, *shape)).reshape(lists * list_size, *shape)


def read_arrays(
    arrays: Mapping[str, Stored], request: Request, note_share: Callable[[float], None] = lambda share: None
) -> Iterator[Chunk]:
    if len(request.record_inputs) == 1 and (name := request.record_inputs[0].name) in arrays:
        return read_records(as_array(arrays[name].whole(), "string", name).ravel().tolist(), request)
    return to_chunks(_blocks(arrays, request, note_share), request)


def _blocks(arrays: Mapping[str, Stored], request: Request, note_share: Callable[[float], None]) -> Iterator[Block]:
    names = list(arrays)
    layout = Layout(names, request)
    layout.require_all()
    shapes = {given.name: given.shape for given in request.interface.inputs if not given.composite}
    declared = {at[0]: shapes.get(feature.name) for feature, at in layout.features.items() if len(at) == 1}
    columns = {at: _Column(arrays[names[at]], declared[at]) for at in declared}
    listwise = any("list" in column.axes for column in columns.values())
    for at in layout.used():
        if at not in columns:
            per_item = listwise and math.prod(arrays[names[at]].shape[1:]) > 1
            columns[at] = _Column(arrays[names[at]], _ROW_AXES if per_item else None)

    sizes: dict[str, tuple[int, str]] = {}
    for at, column in columns.items():
        for axis, size in column.sizes.items():
            first_size, first_name = sizes.setdefault(axis, (size, names[at]))
            if size != first_size:
                unit = "rows" if axis == "batch" else "items in each list"
                raise InputError(f"{names[at]!r} has {size} {unit}, but {first_name!r} has {first_size}")
    list_count, list_size = (sizes[axis][0] if axis in sizes else 1 for axis in _ROW_AXES)

    step = max(request.chunk_rows // max(list_size, 1), 1)
    for start in range(0, list_count if list_size else 0, step):
        count = min(step, list_count - start)
        cells: dict[int, Any] = {at: column.rows(count, list_size) for at, column in columns.items()}
        query_ids = [f"{request.part}{number}" for number in range(start, start + count) for _ in range(list_size)]
        note_share((start + count) / list_count)
        yield Block(names, count * list_size, cells.__getitem__, query_ids=query_ids if listwise else None)
