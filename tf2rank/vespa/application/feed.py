"""Fields as the JSON that `vespa feed` and `vespa query` take."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from tf2rank.errors import InputError
from tf2rank.evaluator import Plan, count_rows, row_of
from tf2rank.ir.tensor import Rows, Tensor
from tf2rank.ir.tensor_json import write_verbose
from tf2rank.ir.walk import inputs_of
from tf2rank.vespa.application.ids import Ids
from tf2rank.vespa.application.values import dense_tensors, values_of
from tf2rank.vespa.expression.printer import shortest
from tf2rank.vespa.package.fields import Accessor, Source
from tf2rank.vespa.package.package import Package

TARGET_HITS = 100


class Put(msgspec.Struct, gc=False):
    """It replaces a whole document. Structs are much quicker to make and to write than dicts."""

    put: str
    fields: Any


class Update(msgspec.Struct, gc=False):
    """It keeps all of a document but these fields."""

    update: str
    fields: Any


class _Assignment(msgspec.Struct, gc=False):
    assign: Any


def document_fields(package: Package) -> list[str]:
    """The fields that `feed_documents` needs."""
    return list(dict.fromkeys(accessor.field.name for accessor, _ in _fed(package, in_query=False)))


def query_fields(package: Package) -> list[str]:
    """The fields that `queries` needs."""
    index = package.deployment.nearest_neighbor
    names = [accessor.field.name for accessor, _ in _fed(package, in_query=True)]
    return list(dict.fromkeys([*names, *inputs_of([index[1]] if index else [])]))


def feed_documents(package: Package, fields: Mapping[str, Rows], ids: Iterable[object]) -> Iterator[dict[str, Any]]:
    """A put for each id. An id is a whole document id, or else its last part."""
    whole = Ids(package.schema).whole(ids)
    return map(msgspec.to_builtins, puts(document_values(package, fields, len(whole)), whole))


def document_values(
    package: Package, fields: Mapping[str, Rows], row_count: int, absent: Mapping[str, Iterable[int]] | None = None
) -> dict[str, list[Any]]:
    """By Vespa's field, each row's value, or None. `absent` has, by field, the rows that only hold its default."""
    values = {}
    for accessor, source in _fed(package, in_query=False):
        if (name := accessor.field.name) in fields:
            values[source.name] = values_of(accessor, source, fields[name], row_count)
            for row in (absent or {}).get(name, ()):
                values[source.name][row] = None
    return values


def puts(values: Mapping[str, list[Any]], ids: Sequence[str]) -> list[Put]:
    return list(map(Put, ids, _objects(values, len(ids))))


def updates(values: Mapping[str, list[Any]], ids: Sequence[str]) -> list[Update]:
    """A missing value clears its field, lest an old one stay."""
    assigned = {name: list(map(_Assignment, column)) for name, column in values.items()}
    return list(map(Update, ids, _objects(assigned, len(ids))))


def _objects(columns: Mapping[str, list[Any]], row_count: int) -> Iterator[msgspec.Struct]:
    """One for each row. Values that are None are left out of its JSON."""
    kind = _object_type(tuple(columns))
    return map(kind, *columns.values()) if columns else repeat(kind(), row_count)


@lru_cache(16)
def _object_type(keys: tuple[str, ...]) -> type[msgspec.Struct]:
    names = {f"member{number}": key for number, key in enumerate(keys)}
    return msgspec.defstruct(
        "Members", [(name, Any, None) for name in names], rename=names, omit_defaults=True, gc=False
    )


def queries(package: Package, fields: Mapping[str, Rows], row_count: int | None = None) -> Iterator[dict[str, Any]]:
    """A request body for each row. For a stateless model, the parameters of a request to evaluate it."""
    fed = _fed(package, in_query=True)
    if row_count is None:
        row_count = max((count_rows(fields[name]) for name in query_fields(package)), default=1)
    if package.options.stateless:
        for row in range(row_count):
            yield {
                s.name: _literal(row_of(fields[accessor.field.name], accessor.field.type, row)) for accessor, s in fed
            }
        return
    index, indexed, vector = package.deployment.nearest_neighbor, package.indexed_source, package.vector_source
    condition = "true"
    values = {
        f"input.{s.feature}": values_of(accessor, s, fields[accessor.field.name], row_count) for accessor, s in fed
    }
    if index and indexed and vector:
        hits = max(package.options.rerank_count or 0, TARGET_HITS)
        condition = f"{{targetHits: {hits}}}nearestNeighbor({indexed.name}, {vector.name})"
        (vectors,) = Plan([index[1]])({name: fields[name] for name in inputs_of([index[1]])})
        cells = np.broadcast_to(np.asarray(vectors), (row_count, *index[1].type.shape))
        values[f"input.{vector.feature}"] = dense_tensors(cells, vector.type)
    # Without model.restrict, another schema's profile of the same name can make Vespa refuse the inputs.
    yql = f"select * from {package.schema} where {condition}"
    body = {"yql": yql, "model.restrict": package.schema, "ranking.profile": package.name}
    yield from ({**body, **msgspec.to_builtins(inputs)} for inputs in _objects(values, row_count))


def _fed(package: Package, in_query: bool) -> list[tuple[Accessor, Source]]:
    """The sources that hold a field's own value. Rank features are left to Vespa."""
    return [
        (accessor, source)
        for accessor in package.accessors.values()
        for source in accessor.sources
        if source.is_fed and source.is_sent and (source.is_query or package.options.stateless) == in_query
    ]


def _literal(tensor: Tensor) -> str:
    """The model-evaluation API takes tensors in Vespa's literal form, which is not quite JSON."""
    if not tensor.type.mapped:
        return json.dumps(shortest(tensor.cells).reshape(tensor.type.shape).tolist())
    cells = []
    for cell in write_verbose(tensor)["cells"]:
        address = ",".join(f"{name}:{_quoted(label)}" for name, label in cell["address"].items())
        cells.append(f"{{{address}}}:{json.dumps(cell['value'])}")
    return f"{{{','.join(cells)}}}"


def _quoted(label: str) -> str:
    if label.isascii() and label.isalnum():
        return label
    quote = "'" if '"' in label else '"'
    if quote in label:
        raise InputError(f"the model-evaluation API has no way to write the label {label!r}; use a rank profile")
    return f"{quote}{label}{quote}"
