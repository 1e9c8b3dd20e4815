"""What has been added to a generated profile, and changes the model's inputs or hits, or makes Vespa refuse it."""

import re
from collections.abc import Iterator

from tf2rank.vespa.package.package import Package
from tf2rank.vespa.schema import Profile, Schema
from tf2rank.vespa.schema.features import NAMES, OF_TEXT, RankFeature
from tf2rank.vespa.schema.scope import Scope, references_in
from tf2rank.vespa.schema.spelling import did_you_mean

_OF_MATCHES = OF_TEXT | {"attributeMatch", "nativeAttributeMatch"}


def additions(package: Package, own: Profile, whole: Profile, schema: Schema) -> Iterator[str]:
    scope = Scope(schema, whole, {})
    bound = [source.feature for source in package.sources]
    read = [RankFeature.of(reference) for reference in sorted(scope.reached_from(bound))]
    yield from _of_statements(own, read)
    yield from _of_properties(own, read)
    yield from _of_references(package, own, scope, schema)


def _of_statements(own: Profile, read: list[RankFeature]) -> Iterator[str]:
    for statement in own.others:
        kind, _, field = statement.head.partition(" ")
        if kind == "diversity":
            yield "a diversity block has been added, which changes the hits that are ranked"
        elif kind == "mutate":
            changed = set(re.findall(r"\w+", " ".join(step.head for event in statement.body for step in event.body)))
            if fields := sorted(changed & {feature.field or "" for feature in read}):
                yield f"a mutate block has been added, which changes {fields[0]} as the model reads it"
        elif names := [one.name for one in read if one.name in _OF_MATCHES and one.field in (field, None)]:
            yield f"`{statement.head}: {statement.value}` has been added, which bears on the bound {names[0]}"


def _of_properties(own: Profile, read: list[RankFeature]) -> Iterator[str]:
    """The default of a query input is compared elsewhere."""
    names = {feature.name for feature in read}
    parts = {"nativeAttributeMatch", "nativeFieldMatch", "nativeProximity"} if "nativeRank" in names else set()
    for key in own.properties:
        tuned = RankFeature.of(key)
        is_read = any(one.name == tuned.name and tuned.field in (one.field, None) for one in read)
        if tuned.name != "query" and (is_read or tuned.name in parts):
            yield f"the rank property {key} has been added, which changes a feature that is bound"


def _of_references(package: Package, own: Profile, scope: Scope, schema: Schema) -> Iterator[str]:
    """Those in the lists of features, and in functions that the model does not call."""
    texts = [feature for features in own.features.values() for feature in features]
    texts += [package.functions[name] for name in package.outside_functions]
    bound = {source.feature for source in package.sources}
    for reference in dict.fromkeys(found for text in texts for found in references_in(text) if found not in bound):
        feature = RankFeature.of(reference)
        if feature.name == "attribute" and feature.field and feature.field not in schema.fields:
            yield f"{reference} reads a field that the schema lacks{did_you_mean(feature.field, schema.fields)}"
        is_known = feature.name in NAMES or scope.defines(feature.called)
        # A name that is nothing like a known one may be a feature of a newer Vespa.
        if not is_known and (near := did_you_mean(feature.called, [*own.functions, *NAMES])):
            yield f"{reference} is no function or rank feature{near}"
