"""How a profile's phases differ from those that were written."""

from collections.abc import Hashable, Mapping

from tf2rank.errors import ExpressionError, PackageError
from tf2rank.ir.nodes import Input
from tf2rank.ir.types import SCALAR
from tf2rank.ir.walk import structure
from tf2rank.vespa.package.package import Package
from tf2rank.vespa.package.phases import DEFAULT_RERANK_COUNT, DROP_LIMIT, LAST, guarded, later_phases
from tf2rank.vespa.schema import Application


def other_rankings(package: Package, settings: Mapping[str, str], application: Application) -> list[str]:
    """The phases that make Vespa rank by something other than the score."""
    score, own = package.score_function, package.options.ranks_in
    if score is None or package.options.stateless:
        return []
    found, same = [], {_meaning(text, application) for text in (score, guarded(score))}
    for phase in (own, *later_phases(package.options)):
        text = settings.get(f"{phase}-phase.expression")
        if text is None and phase == own:
            found.append(f"the {phase} phase is no longer {score}")
        elif text is not None and _meaning(text, application) not in same:
            how = f"is no longer {score}" if phase == own else f"replaces the order of {score}"
            found.append(f"the {phase} phase {how}")
    return found


def other_settings(package: Package, settings: Mapping[str, str], application: Application) -> list[str]:
    """The rest of what decides the order: which hits are scored, which are dropped, and where NaN goes."""
    written = {f"{phase}-phase.{key}": text for phase, block in package.phases.items() for key, text in block.items()}
    score, own, found = package.score_function, package.options.ranks_in, []
    if score is None:
        return []
    for key in sorted(written.keys() | settings.keys()):
        was, now = written.get(key), settings.get(key)
        phase, _, setting = key.partition("-phase.")
        is_later = phase in later_phases(package.options)
        if setting == "expression" and (phase == own or is_later):
            is_bare = now is not None and _meaning(now, application) == _meaning(score, application)
            if is_bare and phase != "first" and was != score:
                found.append(f"the {phase} phase has no guard, so a score of NaN sorts first")
        elif setting == "expression":
            if was is None or now is None or _meaning(was, application) != _meaning(now, application):
                found.append(f"the {phase} phase, which picks the hits to rerank, has been changed")
        elif _number(setting, was) != _number(setting, now) and not (is_later and setting.endswith("rerank-count")):
            found.append(f"{setting} in the {phase} phase is {now or 'not set'}, and was {was or 'not set'}")
    return found


def _number(setting: str, text: str | None) -> float | str | None:
    try:
        value = float(text or {"rerank-count": DEFAULT_RERANK_COUNT}.get(setting, ""))
    except ValueError:
        return text
    return None if setting == DROP_LIMIT and value < LAST else value


def _meaning(text: str, application: Application) -> Hashable:
    """Equal whatever the spacing, the brackets and the spelling of numbers."""
    from tf2rank.vespa.expression.parser import parse_expression

    try:
        return structure([parse_expression(application.expression(text), lambda name: Input(name, SCALAR))])
    except (ExpressionError, PackageError):
        return "".join(text.split())
