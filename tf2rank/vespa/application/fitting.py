"""Fits a model to an application: its bindings follow the types there, and its fields get names that are free."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import count

from tf2rank.encoding.interface import Field, Form, Interface
from tf2rank.errors import ConversionError, PackageError
from tf2rank.ir.walk import inputs_of
from tf2rank.vespa.package.bindings import bind, can_stand_for
from tf2rank.vespa.package.deployment import Deployment
from tf2rank.vespa.package.fields import INTEGERS, Source
from tf2rank.vespa.package.layout import main_path
from tf2rank.vespa.package.manifest import Manifest, manifest_named_by
from tf2rank.vespa.package.naming import with_named_bindings
from tf2rank.vespa.package.neighbours import claims, models_in, rival, stored_by
from tf2rank.vespa.package.package import Package
from tf2rank.vespa.package.recipes import Stored
from tf2rank.vespa.schema import Application, Profile
from tf2rank.vespa.schema.features import OF_TEXT, RankFeature
from tf2rank.vespa.schema.scope import Scope
from tf2rank.vespa.schema.spelling import did_you_mean


class Host:
    """The schema that a model is added to, and the profile that it inherits there."""

    def __init__(self, application: Application, schema: str | None, options: Deployment) -> None:
        if schema is None and options.schema != Deployment.schema and options.schema in application.schema_names:
            schema = options.schema
        self.application, self.schema = application, application.choose_schema(schema)
        self.root, self._options = application.folder, replace(options.as_asked(), schema=self.schema.name)
        self.parent = self._parent(options.parent)

    def _parent(self, name: str | None) -> Profile:
        if name is None:
            return Profile("", self.schema.path)
        profiles = self.schema.profiles
        if name not in profiles:
            raise PackageError(
                f"schema {self.schema.name} has no rank profile {name}{did_you_mean(name, profiles)}; "
                f"choose with --inherits among: {', '.join(profiles)}"
            )
        if any(profile.name == self._options.name for profile in self.schema.lineage(name)):
            raise PackageError(
                f"{name} inherits {self._options.name}, so not the reverse; give the model another --name"
            )
        return self.schema.resolved(name)

    @cached_property
    def _models(self) -> list[Manifest]:
        """Documents of a schema that inherits another have the fields of both."""
        return models_in(self.root, {schema.name for schema in (*self.schema.descendants, *self.schema.family)})

    @property
    def other_models(self) -> list[Manifest]:
        return [model for model in self._models if model.main != main_path(self._options)]

    @cached_property
    def claims(self) -> dict[str, list[tuple[str, Stored]]]:
        return claims(self.root, self.other_models)

    @cached_property
    def earlier(self) -> dict[str, Stored]:
        """The fields of the version that is being replaced."""
        same = [model for model in self._models if model.main == main_path(self._options)]
        return stored_by(self.root, same[0]) if same else {}

    @cached_property
    def inherited_inputs(self) -> dict[str, str]:
        """The default of each input that the parent declares or reads, by feature."""
        parent = self.parent
        read = Scope(self.schema, parent, {}).reached_from(parent.expressions()) | parent.properties.keys()
        undeclared = {name: parent.properties.get(name, "") for name in read if re.fullmatch(r"query\(\w+\)", name)}
        return undeclared | {f"query({name})": given.value or "" for name, given in parent.inputs.items()}

    @cached_property
    def fixed_inputs(self) -> dict[str, str]:
        """The types that our profile must not change, by bare name. An undeclared input is a number."""
        numbers = {RankFeature.of(feature).arguments[0]: "double" for feature in self.inherited_inputs}
        return numbers | self.application.query_types | {name: given.type for name, given in self.parent.inputs.items()}

    @cached_property
    def scope(self) -> Scope:
        """An input that the user's other profiles agree on keeps that type, which their clients send."""
        elsewhere: dict[str, set[str]] = {}
        for profile in self.schema.profiles.values():
            for name, given in ({} if manifest_named_by(profile.path) else profile.inputs).items():
                elsewhere.setdefault(name, set()).add(given.type)
        agreed = {name: min(types) for name, types in elsewhere.items() if len(types) == 1}
        return Scope(self.schema, self.parent, agreed | self.fixed_inputs)

    @cached_property
    def offered(self) -> list[str]:
        """What a feature may be named after: the parent's functions, and rank features of this schema."""
        lists = (features for profile in self.schema.profiles.values() for features in profile.features.values())
        logged = [feature for features in lists for feature in features if RankFeature.of(feature).is_vespas]
        texts = [
            name for name, field in self.schema.fields.items() if field.is_indexed and "string" in (field.type or "")
        ]
        functions = [name for name, function in self.parent.functions.items() if not function.parameters]
        features = [*logged, *(f"{feature}({name})" for feature in sorted(OF_TEXT) for name in texts)]
        stored = self.schema.fields  # an input named bm25_title is the field of that name, if there is one
        return list(
            dict.fromkeys([*functions, *(f for f in features if re.sub(r"\W+", "_", f).strip("_") not in stored)])
        )

    def deployment(self, interface: Interface) -> Deployment:
        """All that can be settled before the model is printed."""
        options = with_named_bindings(self._options, interface, self.offered)
        texts = [*options.bindings.values(), options.first_phase or ""]
        declared = self.scope.declarations(texts)
        inherited = {key: "" if key.endswith(".expression") else text for key, text in self.parent.settings.items()}
        inherited |= {kind: "" for kind, features in self.parent.features.items() if features}
        unfed = [name for name, field in self.schema.fields.items() if not field.is_fed]
        descendants = [schema.name for schema in self.schema.descendants]
        return replace(options, is_added=True, declared=declared, inherited=inherited, heirs=descendants, unfed=unfed)

    def fitted(self, given: Package) -> Package:
        options = self.deployment(given.interface)
        _require_live(given, options)
        package = given.with_options(options)
        package.require_bindings()
        names = dict(self._free_names(package))
        adapted = dict(self._adaptations(package, names))
        if names or adapted:
            bindings = {**options.bindings, **adapted}
            declared = {**options.declared, **self.scope.declarations(adapted.values())}
            options = replace(options, bindings=bindings, declared=declared, adapted=list(adapted), field_names=names)
            package = package.with_options(options)
        features = [source.feature for source in package.query_sources if source.feature in self.inherited_inputs]
        inherited = {**options.inherited, **{feature: self.inherited_inputs[feature] for feature in features}}
        return package.with_options(replace(options, inherited=inherited))

    def _free_names(self, package: Package) -> Iterator[tuple[str, str]]:
        """A field that another model fills otherwise gets the model's name added. A replaced model keeps its names."""
        earlier = {stored.field: name for name, stored in self.earlier.items() if stored.is_derived}
        taken = {name.lower() for name in (*package.stored, *package.vespa_names.values())}
        for name, stored in package.stored.items():
            if stored.field in package.options.bindings or not stored.is_fed:
                continue
            stem = f"{name}_{package.name}"
            kept = [earlier[stored.field]] if earlier.get(stored.field, "").startswith(stem) else []
            for candidate in _candidates(kept if stored.is_derived else [], name, stem):
                others = self.claims.get(candidate.lower(), ())
                is_unused = candidate.lower() not in taken and (bool(others) or candidate not in self.schema.fields)
                if (candidate == name or candidate in kept or is_unused) and not self._clashes(candidate, stored):
                    break
            if candidate != name:
                taken.add(candidate.lower())
                yield stored.field, candidate

    def _clashes(self, name: str, ours: Stored) -> bool:
        others = self.claims.get(name.lower(), [])
        # Once the field is declared, each model adapts to its type.
        is_retyped = name not in self.schema.fields and any(theirs.type != ours.type for _, theirs in others)
        return is_retyped or rival(ours, others) is not None

    def _adaptations(self, package: Package, names: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        """A binding for each input whose namesake in the application holds its values in another type."""
        for name, accessor in package.accessors.items():
            if name in package.options.bindings or name in names:
                continue
            (source,) = accessor.sources
            field = self.schema.fields.get(source.name)
            declared = self.fixed_inputs.get(source.name) if source.is_query else field and field.type
            if declared and not can_stand_for(declared, source.type) and _adapts(accessor.field, source, declared):
                yield name, source.feature


def _candidates(kept: list[str], name: str, stem: str) -> Iterator[str]:
    yield from (*kept, name, stem)
    yield from (f"{stem}_{number}" for number in count(2))


def _adapts(field: Field, source: Source, declared: str) -> bool:
    """What `encode` derives needs its exact type, and an integer input must not get fractions."""
    is_fraction = declared in ("float", "double") and "float" not in field.step.dtype and not source.is_query
    is_list_as_label = field.form is Form.LABEL and declared not in ("string", *INTEGERS)
    if not source.is_query and (field.raw is None or is_fraction or is_list_as_label):
        return False
    try:
        return not bind(field, source.feature, {source.feature: declared}, None).problem
    except ConversionError:
        return False


def _require_live(package: Package, options: Deployment) -> None:
    """Python converts before it knows the application, and so before it knows its functions."""
    late = [name for name in options.named if name not in package.options.bindings]
    if late and (stale := [name for name in late if name in inputs_of(package.printed.precomputed.values())]):
        raise ConversionError(
            f"{stale[0]!r} is named after {options.bindings[stale[0]]}, but has gone into a precomputed field; "
            f"convert with bind={{{stale[0]!r}: {options.bindings[stale[0]]!r}}}"
        )
