"""Fields as the JSON that `vespa feed` and `vespa query` take."""

import json
import math
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tf2rank.encoding.interface import Form
from tf2rank.errors import InputError
from tf2rank.evaluator import Plan, count_rows, row_of
from tf2rank.ir.tensor import Rows, Tensor
from tf2rank.ir.tensor_json import write_short, write_verbose
from tf2rank.ir.types import parse_type
from tf2rank.ir.walk import inputs_of
from tf2rank.vespa.application.ids import Ids
from tf2rank.vespa.expression.printer import shortest
from tf2rank.vespa.package.fields import EMPTY_STRING, INTEGERS, Source, Wiring
from tf2rank.vespa.package.package import Package

TARGET_HITS = 100
_LONG_RANGE = (-(2**63), 2**63 - 1)


def document_fields(package: Package) -> list[str]:
    """The fields that `feed_documents` needs."""
    return list(dict.fromkeys(wiring.field.name for wiring, _ in _fed(package, in_query=False)))


def query_fields(package: Package) -> list[str]:
    """The fields that `queries` needs."""
    index = package.deployment.nearest_neighbor
    names = [wiring.field.name for wiring, _ in _fed(package, in_query=True)]
    return list(dict.fromkeys([*names, *inputs_of([index[1]] if index else [])]))


def feed_documents(package: Package, fields: Mapping[str, Rows], ids: Iterable[object]) -> Iterator[dict[str, Any]]:
    """A put for each id. An id is a whole document id, or else its last part."""
    return puts(package, fields, Ids(package.schema).whole(ids))


def puts(package: Package, fields: Mapping[str, Rows], ids: Iterable[str]) -> Iterator[dict[str, Any]]:
    """Each replaces a whole document."""
    fed = _fed(package, in_query=False)
    for row, document_id in enumerate(ids):
        values = {source.name: value for source, value in _values(fed, fields, row) if value is not None}
        yield {"put": document_id, "fields": values}


def updates(
    package: Package, fields: Mapping[str, Rows], ids: Iterable[str], absent: Mapping[str, Container[int]]
) -> Iterator[dict[str, Any]]:
    """Each keeps all of a document but these fields. A missing value clears its field, lest an old one stay.

    `absent` has, by field, the rows whose value is only the model's default.
    """
    fed = [(wiring, source) for wiring, source in _fed(package, in_query=False) if wiring.field.name in fields]
    for row, document_id in enumerate(ids):
        values = {source.name: value for source, value in _values(fed, fields, row)}
        values |= {source.name: None for wiring, source in fed if row in absent.get(wiring.field.name, ())}
        yield {"update": document_id, "fields": {name: {"assign": value} for name, value in values.items()}}


def queries(package: Package, fields: Mapping[str, Rows], row_count: int | None = None) -> Iterator[dict[str, Any]]:
    """A request body for each row. For a stateless model, the parameters of a request to evaluate it."""
    fed = _fed(package, in_query=True)
    if row_count is None:
        row_count = max((count_rows(fields[name]) for name in query_fields(package)), default=1)
    if package.options.stateless:
        for row in range(row_count):
            yield {s.name: _literal(row_of(fields[wiring.field.name], wiring.field.type, row)) for wiring, s in fed}
        return
    index, indexed, vector = package.deployment.nearest_neighbor, package.indexed_source, package.vector_source
    condition, vectors = "true", None
    if index and indexed and vector:
        hits = max(package.options.rerank_count or 0, TARGET_HITS)
        condition = f"{{targetHits: {hits}}}nearestNeighbor({indexed.name}, {vector.name})"
        (vectors,) = Plan([index[1]])({name: fields[name] for name in inputs_of([index[1]])})
    for row in range(row_count):
        # Without model.restrict, another schema's profile of the same name can make Vespa refuse the inputs.
        yql = f"select * from {package.schema} where {condition}"
        body = {"yql": yql, "model.restrict": package.schema, "ranking.profile": package.name}
        values = {f"input.{source.feature}": value for source, value in _values(fed, fields, row) if value is not None}
        if index and vector and vectors is not None:
            values[f"input.{vector.feature}"] = _as_declared(row_of(vectors, index[1].type, row), vector.type)
        yield {**body, **values}


def _fed(package: Package, in_query: bool) -> list[tuple[Wiring, Source]]:
    """The sources that hold a field's own value. Rank features are left to Vespa."""
    return [
        (wiring, source)
        for wiring in package.wirings.values()
        for source in wiring.sources
        if source.is_fed and source.is_sent and (source.is_query or package.options.stateless) == in_query
    ]


def _values(fed: Sequence[tuple[Wiring, Source]], fields: Mapping[str, Rows], row: int) -> Iterator[tuple[Source, Any]]:
    for wiring, source in fed:
        yield source, _value(wiring, source, row_of(fields[wiring.field.name], wiring.field.type, row))


def _value(wiring: Wiring, source: Source, tensor: Tensor) -> Any:
    """None leaves the field unset."""
    field = wiring.field
    if field.form is Form.LABEL and wiring.default is not None and not len(tensor.cells):
        tensor = Tensor(tensor.type, np.ones(1, tensor.type.dtype), ([EMPTY_STRING],))
    if source.type.startswith("tensor"):
        return _as_declared(tensor, source.type)
    if field.form is Form.DENSE:
        cell = tensor.cells.reshape(-1)[source.cell or 0 :][:1]
        is_widened = source.type == "double" and not source.is_query and cell.dtype == np.float32
        return _number(source, float((shortest(cell) if is_widened else cell)[0]), wiring)
    labels = list(tensor.labels[0])
    if source.type.startswith("weightedset"):
        return dict(zip(labels, map(int, tensor.cells.tolist()), strict=True))
    if field.form is Form.BAG:
        labels = [label for label, count in zip(labels, tensor.cells.tolist(), strict=True) for _ in range(int(count))]
    elif field.form is Form.SEQUENCE:
        labels = [label for _, label in sorted(zip(map(int, tensor.labels[1]), labels, strict=True))]
    items = labels if "string" in source.type else list(map(int, labels))
    return items if source.type.startswith("array") else next(iter(items), None)


def _as_declared(tensor: Tensor, declared: str) -> Any:
    if tensor.type.mapped:
        return write_short(tensor)
    of = parse_type(declared)
    return write_short(Tensor(of, tensor.cells.astype(of.dtype).reshape(of.shape)))


def _number(source: Source, value: float, wiring: Wiring) -> Any:
    if source.type == "bool":
        return None if math.isnan(value) else bool(value)
    can_be_unset = "isNan(" not in wiring.expression or source.type in INTEGERS
    if math.isnan(value) and source.feature.startswith("attribute(") and can_be_unset:
        return None  # an unset attribute reads as NaN
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if source.type in INTEGERS:
        return min(max(int(value), _LONG_RANGE[0]), _LONG_RANGE[1])
    return float(shortest(np.array(value, np.float32))[0]) if source.type == "float" else value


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
