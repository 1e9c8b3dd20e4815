"""Connects all of a model's fields to Vespa, and lists what a schema and a rank profile must declare for them."""

from collections.abc import Collection, Iterable, Mapping

from tf2rank.encoding.interface import Interface
from tf2rank.errors import ConversionError
from tf2rank.vespa.package.bindings import bind
from tf2rank.vespa.package.deployment import Deployment
from tf2rank.vespa.package.fields import Source, Wiring, default_of, wire, wire_stateless


def wire_all(
    interface: Interface, deployment: Deployment, names: Mapping[str, str], offline: Collection[str]
) -> dict[str, Wiring]:
    """A wiring for each field but the `offline` ones, which only precomputed values read."""
    fields = {field.name: field for field in interface.fields if field.name not in offline}
    for name in deployment.bindings:
        if name in offline:
            raise ConversionError(f"cannot bind {name!r}: only precomputed values read it, so Vespa never sees it")
        if name not in fields:
            raise ConversionError(f"cannot bind {name!r}: the model's fields are {', '.join(map(repr, fields))}")
    if deployment.stateless:
        return {name: wire_stateless(field, names[name]) for name, field in fields.items()}
    wirings = {
        name: wire(field, names[name], field.side, default_of(field, interface))
        for name, field in fields.items()
        if name not in deployment.bindings
    }
    known = {source.feature: source.type for wiring in wirings.values() for source in wiring.sources}
    known.update(deployment.declared)
    for name, field in fields.items():
        if name in deployment.bindings:
            wirings[name] = bind(field, deployment.bindings[name], known, default_of(field, interface))
            known.update({s.feature: s.type for s in wirings[name].sources if s.name and s.type != "text"} | known)
    return {name: wirings[name] for name in fields}


def sources_to_declare(wirings: Iterable[Wiring]) -> list[Source]:
    """One source for each query input and each document field."""
    found: dict[tuple[bool, str], Source] = {}
    for source in (source for wiring in wirings for source in wiring.sources if source.name):
        first = found.setdefault((source.is_query, source.name if source.is_query else source.name.lower()), source)
        if first.name != source.name or (first.type == "text") != (source.type == "text"):
            raise ConversionError(
                f"{first.feature} and {source.feature} need fields that Vespa takes for one; bind one to another name"
            )
    return list(found.values())
