"""Binds the features that are named as Vespa logs them."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

from tf2rank.encoding.interface import Form, Interface
from tf2rank.encoding.steps import steps_below
from tf2rank.vespa.package.deployment import Deployment
from tf2rank.vespa.schema.features import NAMES, RankFeature
from tf2rank.vespa.schema.spelling import did_you_mean

_COLUMN_PREFIX = re.compile(r"^(match|rank|summary)_")  # pyvespa's, for the list that a feature was logged in
_SANITIZED = re.compile(r"(?P<name>[A-Za-z0-9]+)_(?P<arguments>\w*[A-Za-z0-9])_(?:_(?P<output>[A-Za-z][A-Za-z0-9]*))?")


def feature_named(name: str, offered: Collection[str] = ()) -> str | None:
    """What a model's feature of this name stands for. `offered` are an application's functions and logged features."""
    plain = re.sub(r"^rankingExpression\((\w+)\)$", r"\1", "".join(name.split())).removesuffix("()")
    for spelling in (plain, _COLUMN_PREFIX.sub("", plain)):
        if spelling in offered or RankFeature.of(spelling).is_vespas:
            return spelling
    alike = [feature for feature in offered if "(" in feature and _words(feature) == _words(plain)]
    return alike[0] if len(alike) == 1 and plain.isidentifier() else _unsanitized(plain)


def _unsanitized(name: str) -> str | None:
    """A signature has `_` for each mark in a name: `fieldMatch(title).order` is `fieldMatch_title__order` there."""
    parts = _SANITIZED.fullmatch(_COLUMN_PREFIX.sub("", name))
    if parts is None or parts["name"] not in NAMES:
        return None
    arguments = parts["arguments"]
    if parts["name"] in ("closeness", "distance"):
        arguments = re.sub(r"^(field|label)_+", r"\1,", arguments)
    elif parts["name"] in ("fieldTermMatch", "termDistance"):
        arguments = re.sub(r"_+(?=\d+(_+\d+)?$)", ",", arguments)
    return f"{parts['name']}({arguments})" + (f".{parts['output']}" if parts["output"] else "")


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", name.lower())


def bindings_by_name(interface: Interface, bound: Collection[str], offered: Collection[str] = ()) -> dict[str, str]:
    """For the fields that are not `bound` already."""
    found = {}
    for field in interface.fields:
        feature = feature_named(field.raw, offered) if field.raw and field.name not in bound else None
        is_number = field.form is Form.DENSE and field.type.block_size == 1
        if feature and (is_number or feature in offered or feature.startswith(("attribute(", "query("))):
            found[field.name] = feature
    return found


def with_named_bindings(deployment: Deployment, interface: Interface, offered: Collection[str] = ()) -> Deployment:
    named = bindings_by_name(interface, deployment.bindings, offered) if deployment.bind_by_name else {}
    return replace(deployment, bindings={**deployment.bindings, **named}, named=[*deployment.named, *named])


def by_field(bindings: Mapping[str, str], interface: Interface) -> dict[str, str]:
    """A binding may also be given under the feature's name, where Vespa needs another for the field."""
    names = {field.raw: field.name for field in interface.fields if field.raw}
    names |= {field.name: field.name for field in interface.fields}
    return {names.get(name, name): text for name, text in bindings.items()}


def unbound_names(interface: Interface, bound: Collection[str], functions: Collection[str] = ()) -> list[str]:
    """With --bind-by-name: a warning for each feature that seems meant to be bound, and is not."""
    warnings = {}
    for field in (field for field in interface.fields if field.name not in bound):
        for name in (step.options["name"] for step in steps_below([field.step]) if step.op == "feature"):
            parts = RankFeature.of("".join(name.split()))
            near = did_you_mean(parts.name, NAMES if parts.arguments else functions)
            if feature_named(name, functions):
                cause = (
                    "is no single number" if field.raw else f"reaches the model through the encoder, as {field.name}"
                )
                warnings[name] = f"{name!r} is named like a rank feature but {cause}, so it is not bound"
            elif parts.arguments or near:
                warnings[name] = f"{name!r} is no rank feature or inherited function{near}, so it is not bound"
    return list(warnings.values())
