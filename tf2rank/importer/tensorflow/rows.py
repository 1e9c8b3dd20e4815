"""Along which axes of the inputs the rows run.

The first open axis is the batch. A model may also score a list of documents for each query, or have a batch of a
fixed size. Such an axis is only a guess until an import shows that nothing mixes the rows along it.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from tf2rank.hir import axes
from tf2rank.hir.axes import Loop
from tf2rank.importer.tensorflow.endpoints import Endpoints, Source
from tf2rank.ir.nodes import Number


@dataclass(frozen=True)
class RowPart:
    name: Literal["batch", "list"]
    fixed_length: int | None = None

    @cached_property
    def loop(self) -> Loop:
        loop = axes.BATCH if self.name == "batch" else axes.EXAMPLES
        return loop if self.fixed_length is None else Loop(loop.var, Number(self.fixed_length))


BATCH = RowPart("batch")


@dataclass(frozen=True)
class RowAxes:
    by_input: Mapping[str, Mapping[int, RowPart]]

    # Whether the axis might as well be a vector of features. Then it takes one score for each index to count as rows.
    is_doubtful: bool = False


def guesses(endpoints: Endpoints, query: Collection[str]) -> Iterator[RowAxes]:
    """The ways to read the inputs, boldest first. The last has only the batch."""
    shapes = {source.name: _row_shape(source) for source in endpoints.sources}
    open_axes = {name: [axis for axis, size in enumerate(shape) if size is None] for name, shape in shapes.items()}
    batch = {name: dict.fromkeys(found[:1], BATCH) for name, found in open_axes.items()}

    def with_part(part: RowPart, along: Mapping[str, int], is_doubtful: bool) -> RowAxes:
        return RowAxes(
            {name: batch[name] | ({along[name]: part} if name in along else {}) for name in shapes}, is_doubtful
        )

    # A second open axis that holds no documents is a list of the row's own, as the query's history is.
    second = {name: found[1] for name, found in open_axes.items() if len(found) > 1}
    of_documents = {name: axis for name, axis in second.items() if name not in query}
    for listed in filter(None, [second, of_documents if of_documents != second else None]):
        for length in _output_lengths(endpoints, 1):
            yield with_part(RowPart("list", length), listed, is_doubtful=False)
        yield with_part(RowPart("list"), listed, is_doubtful=False)
    if not of_documents:
        axis, role = (1, "list") if any(batch.values()) else (0, "batch")
        for length in _output_lengths(endpoints, axis):
            along = [name for name, shape in shapes.items() if shape[axis : axis + 1] == (length,)]
            part = RowPart("list" if role == "list" else "batch", length)
            for names in dict.fromkeys([tuple(name for name in along if name not in query), tuple(along)]):
                if set(names).difference(query):
                    yield with_part(part, dict.fromkeys(names, axis), is_doubtful=True)
    yield RowAxes(batch)


def with_one_query(endpoints: Endpoints, query: Collection[str]) -> RowAxes:
    """For a signature that takes one query with its candidates. An open axis of the query's is then a list."""
    (*_, plain) = guesses(endpoints, query)
    lists = {source.name for source in endpoints.sources if source.name in query and not source.composite}
    return RowAxes({name: {} if name in lists else rows for name, rows in plain.by_input.items()})


def _row_shape(source: Source) -> tuple[int | None, ...]:
    """Without a declared rank, strings are taken to be a batch of records. A list's own axis is not one of rows."""
    if source.shape is None:
        return (None,) if source.dtype == "string" or source.composite else ()
    if source.is_nested:
        return source.shape[:1]
    if source.composite:
        last_open = max((axis for axis, size in enumerate(source.shape) if size is None), default=0)
        return source.shape[: max(last_open, 1)]
    return source.shape


def _output_lengths(endpoints: Endpoints, axis: int) -> list[int]:
    """The lengths over 1 that outputs have along this axis, with nothing of substance behind it."""
    shapes = [sink.shape for sink in endpoints.sinks if sink.shape and len(sink.shape) > axis]
    lengths = [shape[axis] for shape in shapes if set(shape[axis + 1 :]) <= {1}]
    if any(sink.shape is None or sink.shape[axis : axis + 1] == (None,) for sink in endpoints.sinks):
        lengths += [source.shape[axis] for source in endpoints.sources if source.shape and len(source.shape) > axis + 1]
    return [length for length in dict.fromkeys(lengths) if length and length > 1]
