"""The phases of our rank profile, written so that nothing which it inherits changes the model's order."""

from tf2rank.vespa.package.deployment import Deployment
from tf2rank.vespa.schema.profiles import PHASES

# The relevance of a hit whose score is NaN. It is finite because the hits that were not reranked are rescaled by the
# range of those that were, and an infinite range would make them all NaN.
LAST = -1e38

DROP_LIMIT = "rank-score-drop-limit"
NO_DROP_LIMIT = f"-1{'0' * 39}.0"  # below LAST; a schema's numbers have no exponents
DEFAULT_RERANK_COUNT = 100


def guarded(score: str) -> str:
    return f"if(isNan({score}), {LAST!r}, {score})"


def phase_settings(options: Deployment, score: str | None, picker: str | None) -> dict[str, dict[str, str]]:
    """The settings of each phase that the profile has. `picker` is the first phase of a model that reranks."""
    if score is None:
        return {}
    own, inherited = options.ranks_in, options.inherited
    expressions = {} if picker is None else {"first": picker}
    # Only the first phase sorts NaN last by itself. The first release wrote no guard, and named no phase.
    expressions[own] = score if own == "first" or options.phase is None else guarded(score)
    expressions |= dict.fromkeys(overridden(options), guarded(score))
    phases = {phase: {"expression": expression} for phase, expression in expressions.items()}
    if own != "first":
        is_total = f"{own}-phase.total-rerank-count" in inherited  # Vespa refuses a profile that has both kinds
        key = "total-rerank-count" if is_total else "rerank-count"
        phases[own][key] = str(options.rerank_count or _inherited_count(options) or DEFAULT_RERANK_COUNT)
    for phase, settings in phases.items():
        if f"{phase}-phase.{DROP_LIMIT}" in inherited:
            settings[DROP_LIMIT] = NO_DROP_LIMIT
    return phases


def _inherited_count(options: Deployment) -> int | None:
    """0 is how a profile switches its phase off."""
    texts = (options.inherited.get(f"{options.ranks_in}-phase.{key}") for key in ("total-rerank-count", "rerank-count"))
    return next((int(text) for text in texts if text and text.isdecimal()), None)


def later_phases(options: Deployment) -> tuple[str, ...]:
    return PHASES[PHASES.index(options.ranks_in) + 1 :]


def overridden(options: Deployment) -> list[str]:
    """The inherited phases that would reorder the model's hits."""
    return [phase for phase in later_phases(options) if f"{phase}-phase.expression" in options.inherited]


def phase_notes(options: Deployment, phases: dict[str, dict[str, str]]) -> list[str]:
    """What was done about the parent's settings."""
    notes = [
        f"the {phase} phase of {options.parent} would replace the model's order, so it is overridden with the score"
        for phase in overridden(options)
        if phase in phases
    ]
    notes += [
        f"the {phase} phase of {options.parent} has a {DROP_LIMIT} for its own scores, so that is switched off"
        for phase, settings in phases.items()
        if DROP_LIMIT in settings
    ]
    if options.ranks_in in phases and not options.rerank_count and _inherited_count(options) == 0:
        notes.append(
            f"the {options.ranks_in} phase of {options.parent} reranks no hits, so the model's reranks "
            f"{DEFAULT_RERANK_COUNT}; choose with --rerank-count"
        )
    if count := phases.get("second", {}).get("total-rerank-count"):
        notes.append(f"{options.parent} has a total-rerank-count, so {count} hits are reranked on all nodes together")
    return notes
