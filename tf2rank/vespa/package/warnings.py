"""What a user should know about a package before deploying it."""

from __future__ import annotations

from collections.abc import Iterator

from tf2rank.passes.divisions import unguarded_divisions
from tf2rank.vespa.package.depth import nesting_warnings
from tf2rank.vespa.package.functions import LONG_CHAIN, MAX_CHAIN
from tf2rank.vespa.package.naming import unbound_names
from tf2rank.vespa.package.package import Package
from tf2rank.vespa.schema.features import NAMES, RankFeature
from tf2rank.vespa.schema.spelling import did_you_mean


def package_warnings(package: Package) -> list[str]:
    """Those that need no look at an application. A save has more; see `staging.Saved`."""
    options = package.options
    found = [warning for accessor in package.accessors.values() for warning in accessor.warnings]
    if (chain := package.listing.outline.chain) > LONG_CHAIN:
        found.append(
            f"the model is a chain of {chain} functions; Vespa allows {MAX_CHAIN}, counting any of yours that "
            "call them, and may log a warning about its stack"
        )
    found += nesting_warnings(package.listing.nesting, options.stateless)
    found += unguarded_divisions(package.printed, package.interface)
    outputs = (RankFeature.of(source.feature).output_problem for source in package.sources)
    found += dict.fromkeys(filter(None, outputs))
    is_alone = not options.is_added and options.inherits in (None, "default")
    if is_alone and not options.stateless:
        found += _unknown_features(package)
        found += unbound_names(package.interface, options.bindings) if options.bind_by_name else []
    picks_hits = "first" in package.phases or "first-phase.expression" in options.inherited
    if options.ranks_in != "first" and not picks_hits and (is_alone or options.is_added):
        found.append(
            "no first phase picks the hits to rerank, so Vespa uses nativeRank, on which all hits tie unless the query "
            "has text; pass --first-phase EXPRESSION, or --inherits a profile that has one"
        )
    return found


def _unknown_features(package: Package) -> Iterator[str]:
    for reference in dict.fromkeys(source.feature for source in package.sources if not source.name):
        feature = RankFeature.of(reference)
        if not feature.is_vespas:
            yield (
                f"{reference} is no rank feature that tf2rank knows{did_you_mean(feature.name, NAMES)}; "
                "your application must provide it"
            )
        elif feature.is_vespas and not feature.needs_nothing and feature.field not in package.field_declarations:
            yield f"the schema that tf2rank writes lacks what {reference} reads; add that, or use --into"
