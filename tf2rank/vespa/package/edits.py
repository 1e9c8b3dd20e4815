"""Edits to a package's files that change what Vespa computes or accepts, but that its Program does not show."""

import re
from collections.abc import Hashable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from tf2rank.errors import Error, PackageError
from tf2rank.ir.nodes import Constant, Input, Node
from tf2rank.ir.types import SCALAR
from tf2rank.ir.walk import structure
from tf2rank.vespa.expression.parser import parse_expression
from tf2rank.vespa.expression.portable import portable
from tf2rank.vespa.package.additions import additions
from tf2rank.vespa.package.deployed import ignored, is_served, needed_files
from tf2rank.vespa.package.fields import DEFAULT_CONSTANT, Accessor, Source
from tf2rank.vespa.package.layout import IGNORE_FILE, main_path
from tf2rank.vespa.package.needs import mismatches
from tf2rank.vespa.package.package import Package
from tf2rank.vespa.package.phase_edits import other_rankings, other_settings
from tf2rank.vespa.package.phases import DROP_LIMIT, LAST
from tf2rank.vespa.package.reader import read_profile
from tf2rank.vespa.package.widening import may_be_double
from tf2rank.vespa.package.writer import reading
from tf2rank.vespa.schema import Application, Profile, Schema
from tf2rank.vespa.schema.features import RankFeature, type_of
from tf2rank.vespa.schema.profiles import Declaration
from tf2rank.vespa.schema.scope import Scope

_FAST_FOREST = "vespa.eval.use_fast_forest"
_NUMBER = re.compile(r"(?<![\w.])-?\d+\.?\d*")


class Edit(NamedTuple):
    file: Path
    sentence: str

    def __str__(self) -> str:
        return f"{self.file}: {self.sentence}"


def find_edits(folder: str | PathLike[str], package: Package) -> list[Edit]:
    """`package` is what was read from the folder. Text that differs but means the same is no edit."""
    root, options = Path(folder), package.options
    with reading(root):
        own, application = read_profile(root, main_path(options)), Application(root)
        edits = [Edit(own.path, sentence) for sentence in _of_accessors(package)]
        edits += [Edit(root / IGNORE_FILE, sentence) for sentence in ignored(root, needed_files(package, own))]
        if options.stateless:
            return edits + [Edit(own.path, sentence) for sentence in _of_model_inputs(package, own)]
        try:
            return edits + list(_of_application(package, own, application.schema(options.schema)))
        except PackageError as error:
            return [*edits, Edit(root / "schemas" / f"{options.schema}.sd", str(error))]


def _of_fields(package: Package, schema: Schema) -> Iterator[Edit]:
    for source, field, kind, sentence in mismatches(package, schema):
        if field is None:
            yield Edit(schema.path, f"{sentence}; add to its document:\n{package.field_declarations[source.name]}")
        elif kind == "type" and field.type == "double" and may_be_double(package, source):
            continue
        # Without an index a search is slow but exact, and a model was trained on whatever its text features give.
        elif kind != "index" and not (kind == "text" and package.options.is_added):
            yield Edit(field.path, sentence)
    # In an application of the user's, the model was trained on whatever their indexing gives.
    for source in () if package.options.is_added else package.document_sources:
        if source.is_fed and source.is_sent and (field := schema.fields.get(source.name)) and field.is_transformed:
            yield Edit(field.path, f"the indexing of field {field.name} changes what is fed before the model reads it")


def _of_application(package: Package, own: Profile, schema: Schema) -> Iterator[Edit]:
    yield from _of_fields(package, schema)
    if not is_served(schema):
        sentence = f'no content cluster has <document type="{schema.name}" mode="index"/>, so nothing is ranked'
        yield Edit(schema.application.folder / "services.xml", sentence)
    if len(namesakes := [profile for profile in schema.own_profiles if profile.name == package.name]) > 1:
        path = next((profile.path for profile in namesakes if profile.path != own.path), own.path)
        yield Edit(path, f"there is a second rank profile {package.name}, which Vespa refuses")
        return
    if own.name != package.name:
        yield Edit(own.path, f"the rank profile is no longer named {package.name}")
        return
    whole, application = schema.resolved(own.name), schema.application
    sentences = [
        *other_rankings(package, whole.settings, application),
        *other_settings(package, own.settings, application),
        *_of_inheritance(package, own, whole),
        *additions(package, own, whole, schema),
        *_of_inputs(package, own, whole, application.query_types),
        *_of_names(package, own, Scope(schema, whole, {name: given.type for name, given in whole.inputs.items()})),
    ]
    yield from (Edit(own.path, sentence) for sentence in sentences)


def _of_accessors(package: Package) -> Iterator[str]:
    for name, reference in package.listing.outline.inputs.items():
        accessor = package.accessors.get(name)
        text = package.functions.get(reference, reference)
        if accessor is None or "".join(text.split()) == "".join(accessor.expression.split()):
            continue
        if _meaning(text, accessor, package) != _meaning(accessor.expression, accessor, package):
            yield f"{reference} should give the input {name!r} as `{_brief(accessor.expression)}`, not `{_brief(text)}`"


def _brief(text: str) -> str:
    return text if len(text) <= 300 else f"{text[:300]}..."


def _meaning(text: str, accessor: Accessor, package: Package) -> Hashable:
    known = {source.feature: source.type for source in accessor.sources if source.type.startswith("tensor")}
    constants = {f"constant({name})": node for name, node in package.constants.items()}
    if accessor.default is not None:
        constants[DEFAULT_CONSTANT] = Constant(accessor.default)

    def resolve(reference: str) -> Node:
        return constants.get(reference) or Input(reference, type_of(reference, known) or SCALAR)

    try:
        return structure(portable([parse_expression(text, resolve)]))
    except Error:
        return text


def _of_inheritance(package: Package, own: Profile, whole: Profile) -> Iterator[str]:
    parent, score = package.options.parent, package.score_function
    if parent and own.parents != (parent,):
        yield f"the profile inherits {', '.join(own.parents) or 'nothing'}, not {parent}"
    picker = "first-phase.expression"
    if picker in package.options.inherited and "first" not in package.phases and picker not in whole.settings:
        yield f"{parent} no longer has the first phase that picked the hits to rerank"
    for phase in package.phases:
        key = f"{phase}-phase.{DROP_LIMIT}"
        limits = _NUMBER.findall("" if key in own.settings else whole.settings.get(key, ""))
        if limits and float(limits[0]) >= LAST:
            yield f"the {phase} phase inherits a {DROP_LIMIT} of {whole.settings[key]}, which drops hits"
    if {"second-phase.rerank-count", "second-phase.total-rerank-count"} <= whole.settings.keys():
        yield "the second phase has or inherits both a rerank-count and a total-rerank-count, which Vespa refuses"
    if "global" in package.phases and score not in whole.features.get("match-features", ()):
        yield f"{score} is no longer a match-feature, so the global phase would compute it in Java"
    if own.properties.get(_FAST_FOREST) == "true" and not package.listing.outline.fast_forest:
        yield f"{_FAST_FOREST} is set, which rounds thresholds that need all their digits"


def _of_inputs(package: Package, own: Profile, whole: Profile, query_types: Mapping[str, str]) -> Iterator[str]:
    for source in package.query_sources:
        declared = whole.inputs.get(source.name) or Declaration(query_types.get(source.name, "double"), None)
        default = own.properties.get(source.feature) or declared.value or whole.properties.get(source.feature)
        expected = package.options.inherited.get(source.feature, source.default)
        if declared.type != source.type:
            yield f"{source.feature} is declared as {declared.type}, but the model needs {source.type}"
        elif _numbers(default) != _numbers(expected):
            yield f"the default of {source.feature} is {default or 'not set'}, and was {expected or 'not set'}"


def _numbers(default: str | None) -> list[float]:
    """Zeros are what an input is without a default."""
    numbers = list(map(float, _NUMBER.findall(default or "")))
    return numbers if any(numbers) else []


def _of_names(package: Package, own: Profile, scope: Scope) -> Iterator[str]:
    """The inherited functions that are bound."""
    sources: dict[str, Source] = {source.feature: source for source in package.sources}
    declared = scope.declarations(sources)
    for feature, source in sources.items():
        was = package.options.declared.get(feature)
        if RankFeature.of(feature).name in own.functions:
            yield f"a function {RankFeature.of(feature).name} has been added, which stands in for what was bound"
        elif was and not source.name and not scope.defines(feature):
            yield f"{feature} is bound, but the inherited profile no longer has it"
        elif was and not source.name and declared.get(feature, was) != was:
            yield f"{feature} is bound as a {was}, but is now a {declared[feature]}"


def _of_model_inputs(package: Package, own: Profile) -> Iterator[str]:
    for name, accessor in package.accessors.items():
        (source,) = accessor.sources
        declared = own.inputs.get(source.name)
        if name in package.listing.outline.inputs and (declared is None or declared.type != source.type):
            yield f"the input {source.name} is no longer declared as {source.type}"
