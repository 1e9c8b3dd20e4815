"""Whether a schema has the fields that a package reads."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from tf2rank.vespa.package.bindings import can_stand_for
from tf2rank.vespa.package.fields import INTEGERS, Source
from tf2rank.vespa.package.package import Package
from tf2rank.vespa.schema import Schema, SchemaField


class Mismatch(NamedTuple):
    source: Source
    field: SchemaField | None
    kind: Literal["lacking", "type", "attribute", "text", "metric", "index"]
    sentence: str


def mismatches(package: Package, schema: Schema) -> Iterator[Mismatch]:
    for source in package.document_sources:
        field = schema.fields.get(source.name)
        if field is None:
            yield Mismatch(source, None, "lacking", f"the schema lacks the field {source.name}, which the model reads")
        elif source.type == "text":
            yield from _of_text(package, source, field)
        elif not _type_fits(package, source, field):
            sentence = f"field {field.name} is of type {field.type}, but the model needs {source.type}"
            yield Mismatch(source, field, "type", sentence)
        elif not field.is_attribute:
            yield Mismatch(source, field, "attribute", f"field {field.name} is no attribute, so ranking cannot read it")
        elif source == package.indexed_source:
            yield from _of_index(package, source, field)


def _type_fits(package: Package, source: Source, field: SchemaField) -> bool:
    """A narrower integer will do only for values that the user's own field holds already."""
    if field.type in INTEGERS and source.type in INTEGERS and INTEGERS.index(field.type) < INTEGERS.index(source.type):
        is_derived = source.name in package.stored and package.stored[source.name].is_derived
        return package.options.is_added and not (is_derived and field.type == "byte")
    return can_stand_for(field.type, source.type)


def _of_text(package: Package, source: Source, field: SchemaField) -> Iterator[Mismatch]:
    needs_bm25 = any(other.feature == f"bm25({field.name})" for other in package.sources)
    if needs_bm25 and not (field.is_indexed and field.has_bm25):
        sentence = f"bm25({field.name}) is always 0, as the field lacks `indexing: index` or `index: enable-bm25`"
        yield Mismatch(source, field, "text", sentence)
    elif not field.is_indexed and not field.is_attribute:
        yield Mismatch(
            source, field, "text", f"{source.feature} reads a field that is neither indexed nor an attribute"
        )


def _of_index(package: Package, source: Source, field: SchemaField) -> Iterator[Mismatch]:
    metric, cell = package.options.distance_metric, package.accessors[package.indexed_field or ""].field.type.cell
    start = f"field {field.name} would find other neighbours than the model does"
    if field.distance_metric != metric:
        yield Mismatch(
            source, field, "metric", f"{start}: its distance-metric is {field.distance_metric}, not {metric}"
        )
    elif not source.type.startswith("tensor(" if cell == "double" else f"tensor<{cell}>"):
        yield Mismatch(source, field, "type", f"{start}: it is a {field.type}, and the model's cell type is {cell}")
    elif not field.is_indexed:
        sentence = f"field {field.name} has no `index` in its indexing, so each search would read every document"
        yield Mismatch(source, field, "index", sentence)
