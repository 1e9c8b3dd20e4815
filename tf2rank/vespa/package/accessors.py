"""Connects all of a model's fields to Vespa, and lists what a schema and a rank profile must declare for them."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from tf2rank.encoding.interface import Interface
from tf2rank.errors import ConversionError, ExpressionError
from tf2rank.ir.walk import inputs_of
from tf2rank.vespa.package.bindings import Reading, bind, source_of, text_of
from tf2rank.vespa.package.deployment import Deployment
from tf2rank.vespa.package.fields import Accessor, Source, default_of, field_accessor, stateless_accessor
from tf2rank.vespa.schema.spelling import did_you_mean


class Picker(NamedTuple):
    """The first phase that the user gave."""

    expression: str
    sources: tuple[Source, ...]
    problem: str = ""  # as for a Accessor


def accessors_of(
    interface: Interface, deployment: Deployment, names: Mapping[str, str], offline: Collection[str]
) -> dict[str, Accessor]:
    """An accessor for each field but the `offline` ones, which only precomputed values read."""
    fields = {field.name: field for field in interface.fields if field.name not in offline}
    for name in deployment.bindings:
        if name in offline:
            raise ConversionError(f"cannot bind {name!r}: only precomputed values read it, so Vespa never sees it")
        if name not in fields:
            near, listed = did_you_mean(name, fields), ", ".join(map(repr, fields))
            raise ConversionError(f"cannot bind {name!r}{near}: the model's fields are {listed}")
    if deployment.stateless:
        return {name: stateless_accessor(field, names[name]) for name, field in fields.items()}
    accessors = {
        name: field_accessor(field, names[name], field.side, default_of(field, interface))
        for name, field in fields.items()
        if name not in deployment.bindings
    }
    known = types_of(accessors.values()) | dict(deployment.declared)
    for name, field in fields.items():
        if name in deployment.bindings:
            accessors[name] = bind(field, deployment.bindings[name], known, default_of(field, interface))
            known = types_of([accessors[name]]) | known
    return {name: _without_feeding(accessors[name], deployment.unfed) for name in fields}


def types_of(accessors: Iterable[Accessor]) -> dict[str, str]:
    """Of the attributes and query inputs that they read."""
    sources = (source for accessor in accessors if not accessor.problem for source in accessor.sources)
    return {source.feature: source.type for source in sources if source.is_sent or source.is_computed}


def _without_feeding(accessor: Accessor, unfed: Collection[str]) -> Accessor:
    sources = [
        replace(s, is_computed=True) if s.is_sent and not s.is_query and s.name in unfed else s
        for s in accessor.sources
    ]
    return replace(accessor, sources=tuple(sources))


def read_picker(text: str, known: Mapping[str, str]) -> Picker:
    reading = Reading(known)
    try:
        node = reading.parse(text)
        if not node.type.is_scalar:
            raise ExpressionError(f"it is a {node.type}, and a phase needs a number")
    except ExpressionError as error:
        problem = f"cannot rank by {text!r} in the first phase: {error}"
        if not reading.guessed:
            raise ConversionError(problem) from error
        return Picker("0", (), problem)
    # The user's own spelling is kept, unless a schema could take a part of it for its own.
    is_plain = re.fullmatch(r"[^#{}\r\n]*", text.strip()) and text.isascii()
    return Picker(
        text.strip() if is_plain else text_of(node), tuple(source_of(name, known) for name in inputs_of([node]))
    )


def sources_to_declare(sources: Iterable[Source]) -> list[Source]:
    """One source for each query input and each document field. A field may be both text and an attribute."""
    found: dict[tuple[bool, bool, str], Source] = {}
    spellings: dict[str, Source] = {}
    for source in (source for source in sources if source.name):
        found.setdefault((source.is_query, source.type == "text", source.name), source)
        first = source if source.is_query else spellings.setdefault(source.name.lower(), source)
        if first.name != source.name:
            raise ConversionError(
                f"{first.feature} and {source.feature} need fields that Vespa takes for one; bind one to another name"
            )
    return list(found.values())
