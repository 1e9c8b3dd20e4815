"""What a model keeps in each document field, as a digest: equal recipes give equal values."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from tf2rank.encoding.interface import Field, Interface
from tf2rank.encoding.manifest import dump_interface
from tf2rank.encoding.steps import steps_below
from tf2rank.ir.nodes import Side
from tf2rank.ir.tensor import Tensor
from tf2rank.vespa.package.deployment import Deployment
from tf2rank.vespa.package.fields import Accessor
from tf2rank.vespa.package.functions import Listing

AS_IT_IS = "as it is"  # the recipe of a field that holds the user's own value

_TOKEN = re.compile(r"(?:attribute|constant|input|query)\(\w+\)|\w+|\S")


@dataclass(frozen=True)
class Stored:
    """A document field, as one model reads it."""

    field: str  # the model's name for it
    type: str
    recipe: str
    metric: str = ""  # if it is the nearest-neighbour index
    is_fed: bool = True

    @property
    def is_derived(self) -> bool:
        return self.recipe != AS_IT_IS


def stored_fields(
    listing: Listing,
    interface: Interface,
    options: Deployment,
    accessors: Mapping[str, Accessor],
    indexed_field: str | None,
) -> dict[str, Stored]:
    """By the field's name in the schema."""
    stored: dict[str, Stored] = {}
    for name, accessor in ({} if options.stateless else accessors).items():
        metric = options.distance_metric if name == indexed_field else ""
        for source in (source for source in accessor.sources if source.name and not source.is_query):
            is_fed = source.is_fed and source.is_sent
            is_own = accessor.field.raw or not is_fed
            recipe = AS_IT_IS if is_own else f"{_of_field(listing, interface, accessor.field)}:{source.cell}"
            if is_fed or source.name not in stored:
                stored[source.name] = Stored(name, source.type, recipe.removesuffix(":None"), metric, is_fed)
    return stored


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def _of_field(listing: Listing, interface: Interface, field: Field) -> str:
    if field.step.op == "precomputed":
        return _of_function(listing, interface, listing.outline.precomputed[field.step.options["name"]])
    read = {step.options["name"] for step in steps_below([field.step]) if step.op == "feature"}
    features = [
        replace(feature, side=Side.DOCUMENT, source=None, part="features", key="", required=False)
        for feature in sorted(interface.features, key=lambda feature: feature.name)
        if feature.name in read
    ]
    alone = Field("", field.step, field.form, field.type, Side.DOCUMENT)
    return _digest(dump_interface(Interface((), tuple(features), (alone,), ()))[0])  # files are named by content


def _of_function(listing: Listing, interface: Interface, root: str) -> str:
    """Of its text, with a digest in place of each name, as those start with the model's."""
    fields = {field.name: field for field in interface.fields}
    inputs = {reference: fields[name] for name, reference in listing.outline.inputs.items()}
    constants = {f"constant({name})": tensor for name, tensor in listing.constants.items()}
    tokens: dict[str, list[str]] = {}
    needed = {root}
    for name, text in reversed(listing.functions.items()):
        if name in needed and name not in inputs:
            tokens[name] = _TOKEN.findall(text)
            needed.update(tokens[name])
    digests = {name: _of_field(listing, interface, inputs[name]) for name in needed & inputs.keys()}
    digests |= {name: _of_tensor(constants[name]) for name in needed & constants.keys()}
    for name in reversed(tokens):
        digests[name] = _digest([digests.get(token, token) for token in tokens[name]])
    return digests[root]


def _of_tensor(tensor: Tensor) -> str:
    cells = hashlib.sha256(np.ascontiguousarray(tensor.cells).data).hexdigest()
    return _digest(str(tensor.type), cells, [list(labels) for labels in tensor.labels])
