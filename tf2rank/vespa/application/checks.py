"""Whether a fitted model can live in its application. What cannot work is an error; what is doubtful, a warning."""

import os
from collections.abc import Iterator

from tf2rank.errors import PackageError
from tf2rank.vespa.application.fitting import Host
from tf2rank.vespa.package.layout import MANIFEST, main_path
from tf2rank.vespa.package.manifest import manifest_named_by
from tf2rank.vespa.package.naming import unbound_names
from tf2rank.vespa.package.needs import Mismatch, mismatches
from tf2rank.vespa.package.neighbours import changes_for_documents, override, require_no_sharing
from tf2rank.vespa.package.package import Package
from tf2rank.vespa.package.subprofiles import require_valid_subprofiles
from tf2rank.vespa.schema import Application
from tf2rank.vespa.schema.features import NAMES, RankFeature
from tf2rank.vespa.schema.spelling import did_you_mean

_RENAME = "give the model another --name"
_NOT_YET_COMPUTED = {
    "first": {"firstPhase", "firstPhaseMax", "firstPhaseRank", "secondPhase"},
    "second": {"secondPhase"},
}


def require_own_file(package: Package, application: Application) -> None:
    main = application.folder / main_path(package.options)
    earlier = manifest_named_by(main)
    if earlier == MANIFEST:
        raise PackageError(f"{application.folder} is the package of a model named {package.name}; use -o, or {_RENAME}")
    if earlier is None and os.path.lexists(main):
        raise PackageError(f"{main} was not written by tf2rank, so it is left alone; {_RENAME}")


def checked(package: Package, host: Host) -> tuple[list[str], list[str]]:
    """The declarations of the fields that the schema lacks, and the warnings."""
    _require_free_names(package, host)
    package.require_outside_sources()
    require_valid_subprofiles(package, host.root)
    _require_earlier_phases(package, host)
    require_no_sharing(package.stored, host.root, host.other_models)
    warnings = [*_of_inputs(package, host), *_of_features(package, host), *_of_derived_fields(package, host)]
    lacking = {}
    for mismatch in mismatches(package, host.schema):
        name = mismatch.source.name
        if mismatch.kind == "lacking":
            lacking[name] = package.field_declarations[name]
            warnings += _of_lacking(package, host, mismatch)
        elif mismatch.kind == "text":
            warnings.append(mismatch.sentence)
        else:
            where = mismatch.field.path if mismatch.field else host.schema.path
            raise PackageError(f"in {where}, {mismatch.sentence}; {_remedy(package, host, mismatch)}")
    if package.options.bind_by_name:
        known = [name for name, accessor in package.accessors.items() if accessor.field.raw in host.schema.fields]
        warnings += unbound_names(package.interface, [*package.options.bindings, *known], host.parent.functions)
    return list(lacking.values()), warnings + changes_for_documents(host.earlier, package.stored)


def _require_free_names(package: Package, host: Host) -> None:
    main = host.root / main_path(package.options)
    for profile in (profile for schema in host.schema.family for profile in schema.own_profiles):
        if profile.path == main:
            continue
        if profile.name == package.name:
            raise PackageError(f"{profile.path} already has a rank profile {package.name}; {_RENAME}")
        # A schema's profiles share one space of names for the constants that they read from files.
        if taken := sorted((profile.constants.keys() | host.schema.constants) & package.listing.constants.keys()):
            raise PackageError(f"{profile.path} already has a constant {taken[0]}; {_RENAME}")
    if taken := sorted(host.parent.functions.keys() & package.functions.keys()):
        raise PackageError(f"{host.parent.name} has a function {taken[0]}, which the model's would replace; {_RENAME}")


def _require_earlier_phases(package: Package, host: Host) -> None:
    bound = [source.feature for accessor in package.accessors.values() for source in accessor.sources]
    for phase, texts in ((package.options.ranks_in, bound), ("first", [package.options.first_phase or ""])):
        if early := sorted(host.scope.reached_from(texts) & _NOT_YET_COMPUTED.get(phase, set())):
            raise PackageError(f"the {phase} phase cannot read {early[0]}; rank in a later one with --phase")


def _of_inputs(package: Package, host: Host) -> Iterator[str]:
    fields = {source.feature: name for name, accessor in package.accessors.items() for source in accessor.sources}
    for source in package.query_sources:
        declared = host.fixed_inputs.get(source.name, source.type)
        if declared != source.type:
            raise PackageError(
                f"{source.feature} is a {declared} in {host.root}, but the model needs {source.type}; give the input "
                f"a name of its own with --bind '{fields.get(source.feature, source.name)}=query(NEW)'"
            )
        inherited = package.options.inherited.get(source.feature)
        if inherited is not None and source.default not in (None, inherited):
            yield f"{source.feature} keeps its default from {host.parent.name}, so always send it: the model's differs"


def _of_features(package: Package, host: Host) -> Iterator[str]:
    fields, scope = host.schema.fields, host.scope
    for reference in dict.fromkeys(source.feature for source in package.sources if not source.name):
        feature = RankFeature.of(reference)
        if scope.defines(reference) and reference not in package.options.declared:
            yield f"tf2rank cannot tell the type of {reference}, and takes it for what the model needs"
        elif scope.defines(reference):
            continue
        elif not feature.is_vespas:
            yield _of_undefined(reference, host)
        elif feature.field and feature.field not in fields:
            near = did_you_mean(feature.field, fields)
            yield f"{reference} reads the field {feature.field}, which the schema lacks{near}"


def _of_undefined(reference: str, host: Host) -> str:
    """A name that is nothing like a known one may be a feature of a newer Vespa."""
    name = RankFeature.of(reference).name
    others = [profile.name for profile in host.schema.profiles.values() if name in profile.functions]
    if others:
        raise PackageError(f"{name} is a function of the profile {others[0]}; pass --inherits {others[0]}")
    if near := did_you_mean(name, [*host.parent.functions, *NAMES]):
        raise PackageError(f"{reference} is no rank feature, and no function that the profile inherits{near}")
    if name in host.schema.fields:
        raise PackageError(f"{name} is a field; an expression reads it as attribute({name})")
    return f"{reference} is no rank feature that tf2rank knows, and no inherited function; Vespa may refuse it"


def _of_derived_fields(package: Package, host: Host) -> Iterator[str]:
    for name, stored in package.stored.items():
        is_users = name in host.schema.fields and name not in host.earlier and name.lower() not in host.claims
        if stored.is_derived and is_users:
            yield (
                f"`encode` will write its own values into {name}, which the schema has already; if the field holds "
                f"something of yours, pass --bind '{stored.field}=attribute(NEW)'"
            )
    for name, accessor in package.accessors.items():
        if accessor.field.raw is None and name not in package.options.bindings and accessor.sources[0].is_computed:
            raise PackageError(
                f"`encode` must fill {accessor.sources[0].name}, but that field is not in the document; "
                f"pass --bind '{name}=attribute(NEW)'"
            )


def _of_lacking(package: Package, host: Host, mismatch: Mismatch) -> Iterator[str]:
    name, fields = mismatch.source.name, host.schema.fields
    if other := next((other for other in fields if other.lower() == name.lower()), None):
        raise PackageError(
            f"{host.schema.path} has a field {other}, so it cannot also have {name}; {_rebind(package, name)}"
        )
    is_derived = name in package.stored and package.stored[name].is_derived
    # A field that the model reads under its own name is not what another of its inputs was meant to be.
    if not is_derived and (near := did_you_mean(name, fields.keys() - package.field_declarations.keys())):
        yield f"the schema has no field {name}{near}"


def _rebind(package: Package, name: str) -> str:
    field = package.stored[name].field if name in package.stored else name
    return f"take the input from an attribute with --bind '{field}=attribute(NAME)'"


def _remedy(package: Package, host: Host, mismatch: Mismatch) -> str:
    name = mismatch.source.name
    if mismatch.kind == "attribute":
        return "add `attribute` to its indexing"
    if mismatch.kind == "type" and mismatch.source != package.indexed_source and name not in host.earlier:
        return f"{_rebind(package, name)}, or change its type, for which {override('field-type-change')}"
    costs = {
        "type": f"Then {override('field-type-change')}, and documents must be fed again. ",
        "metric": f"Then {override('hnsw-settings-change')}. ",
    }
    declaration = package.field_declarations[name]
    if mismatch.source == package.indexed_source:
        wanted = package.accessors[package.indexed_field or ""].field.type
        declaration = declaration.replace(mismatch.source.type, str(wanted))
    return f"declare it as\n{declaration}\n{costs.get(mismatch.kind, '')}Or {_rebind(package, name)}"
