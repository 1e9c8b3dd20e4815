"""The user's rank profiles that inherit a model's, and what a new version of the model would take from them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from tf2rank.errors import PackageError
from tf2rank.vespa.package.layout import main_path
from tf2rank.vespa.package.package import Package
from tf2rank.vespa.schema import Application, Profile, Schema
from tf2rank.vespa.schema.features import RankFeature
from tf2rank.vespa.schema.scope import Scope
from tf2rank.vespa.schema.spelling import did_you_mean


def require_valid_subprofiles(package: Package, root: Path) -> None:
    problem = None
    with suppress(PackageError):  # schemas that cannot be read are no worse for the new version
        problem = None if package.options.stateless else next(_problems(package, root), None)
    if problem:
        raise PackageError(f"{problem}; change that profile first, or give the new version another --name")


def _problems(package: Package, root: Path) -> Iterator[str]:
    schema, parent = Application(root).schema(package.schema), package.options.parent
    old = schema.profiles.get(package.name)
    if old is None or old.path != root / main_path(package.options):
        return
    before = schema.lineage(package.name)
    kept = {*package.functions, *(f"constant({name})" for name in package.listing.constants)}
    kept |= _defined(schema.lineage(parent)) if parent in schema.profiles and parent else set()
    if not (lost := _defined(before) - kept):
        return
    for subprofile, lineage in _subprofiles(schema, old):
        own = _defined([profile for profile in lineage if profile not in before])
        for reference in sorted(Scope(schema, subprofile, {}).reached_from(subprofile.expressions())):
            name = reference if reference.startswith("constant(") else RankFeature.of(reference).called
            if name in lost - own:
                yield (
                    f"rank profile {subprofile.name} in {subprofile.path} inherits {package.name} and reads {name}, "
                    f"which the new version lacks{did_you_mean(name, package.result_functions.values())}, "
                    "so Vespa would refuse it"
                )


def _subprofiles(schema: Schema, ancestor: Profile) -> Iterator[tuple[Profile, list[Profile]]]:
    for holder in (schema, *schema.descendants):
        for profile in holder.own_profiles:
            if profile is not ancestor and ancestor in (lineage := holder.lineage(profile.name)):
                yield profile, lineage


def _defined(profiles: Sequence[Profile]) -> set[str]:
    functions = {name for profile in profiles for name in profile.functions}
    return functions | {f"constant({name})" for profile in profiles for name in profile.constants}
