"""The findings about hits in words."""

from __future__ import annotations

import math
from collections.abc import Iterable

from tf2rank.agreement.hits.findings import Cause, Fault, Tally, WorstHit
from tf2rank.agreement.hits.outcome import HitsOutcome
from tf2rank.agreement.wording import counted, table
from tf2rank.vespa import Package

_SHOWN_HITS = 5
_EXPLANATIONS = {
    Fault.NOT_DEPLOYED: (
        "The relevance is not what this package makes of the logged features, so another version of it ranked them, "
        "or a profile that changes its score. Deploy this package, and query with ranking.profile={profile}."
    ),
    Fault.NOT_CONVERTED: (
        "Vespa serves this package, but the package does not compute this SavedModel{parts}. Convert again and "
        "deploy; `tf2rank verify` without --hits names the first node that differs."
    ),
    Fault.STALE_FIELDS: (
        "What Vespa has as {names} is not what `tf2rank encode` makes of the hit's other fields now: an earlier "
        "model encoded it, or the document has changed since. Encode and feed again."
    ),
    Fault.UNSET: (
        "The document has no value for {names}, and the model has no default for it. Feed the field to every document."
    ),
    Fault.REFUSED: "TensorFlow raises an error on these features, where Vespa cannot: {first}",
    Fault.OTHER_RANKING: (
        "The model's own score is logged and right, but it is not the relevance. A later phase or an inheriting "
        "profile decides that, or the query has an offset or a lower rerank count of its own."
    ),
}


def explained(tally: Tally, package: Package) -> list[Cause]:
    causes = []
    for fault, count in tally.causes.most_common():
        names = _listed(culprits := tally.culprits[fault])
        words = {"names": names, "parts": f" (it differs in {names})" * bool(names), "first": next(iter(culprits), "")}
        causes.append(Cause(fault.cause, count, _EXPLANATIONS[fault].format(profile=package.name, **words)))
    return causes


def _listed(names: Iterable[str]) -> str:
    every = list(names)
    return ", ".join(every[:5]) + f" and {len(every) - 5} more" * (len(every) > 5)


def warnings_of(tally: Tally, tensorflow_cannot_run: bool) -> list[str]:
    found = [f"{note}." for note in tally.notes[:3]]
    if len(tally.notes) > 3:
        found.append(f"the responses have {counted(len(tally.notes) - 3, 'more such problem')}.")
    if tensorflow_cannot_run:
        found.append(
            "this TensorFlow cannot run the model, so the hits were compared with the package. "
            "`tf2rank verify` without --hits tells what it lacks."
        )
    if tally.unlogged:
        found.append(f"{counted(tally.unlogged, 'hit')} could not be compared: {tally.first_unlogged}.")
    for feature, count in tally.zeros.items():
        found.append(f"{feature} is all zeros in {counted(count, 'hit')}, as a vector reads when it is unset.")
    agreeing = tally.compared - tally.causes.total()
    if never_set := [feature for feature, count in tally.unset.items() if count == tally.compared > 1]:
        found.append(f"{_listed(never_set)} is unset in every hit; check that it is fed.")
    for feature, count in tally.stale.items():
        found.append(
            f"{feature} is not what `tf2rank encode` makes now in {counted(count, 'hit')}, though their scores do "
            "not show it; encode and feed again."
        )
    if tally.nans:
        found.append(f"the score of {counted(tally.nans, 'hit')} is NaN on both sides; look for a 0 / 0 in the model.")
    if unstable := tally.undecided - tally.nans:
        found.append(f"rounding alone moves the score of {counted(unstable, 'hit')} too far to tell anything.")
    if agreeing > 1 and tally.score_range[0] == tally.score_range[1]:
        found.append("all hits that agree have the same score, so they prove little. Check other queries.")
    return found


def as_text(report: HitsOutcome) -> str:
    facts = {"Model": report.model, "Package": report.package, "Against": _against(report), "Hits": report.row_source}
    parts = [table(list(facts.items()))]
    lines = [f"The largest error is {report.max_absolute_error:.2g}."] if report.rows else []
    if report.past_rerank_count:
        lines.append(
            f"Left out: {counted(report.past_rerank_count, 'hit')} past the rerank count, not ranked by the model."
        )
    parts.append("\n".join(lines))
    if differing := [hit for hit in report.worst_rows if hit.differs][:_SHOWN_HITS]:
        rows = list(map(_cells, differing))
        parts.append("The worst hits:\n" + table([("hit", "id", "relevance", "expected", "allowed", "cause"), *rows]))
    parts += [f"Likely cause in {counted(c.rows, 'hit')}: {c.cause}. {c.explanation}" for c in report.causes]
    parts += ["\n".join(f"Warning: {warning}" for warning in report.warnings), _headline(report)]
    return "\n\n".join(filter(None, parts))


def _cells(hit: WorstHit) -> tuple[str, ...]:
    numbers = ("none", "-") if math.isnan(hit.expected) else (f"{hit.expected:.9g}", f"{hit.allowed:.2g}")
    return str(hit.row), hit.id, f"{hit.relevance:.9g}", *numbers, hit.cause or ""


def _against(report: HitsOutcome) -> str:
    if not report.rows_against_package or not report.encoded_features:
        return report.reference or "the package"
    reason = f"which have {_listed(map(repr, report.encoded_features))} only in encoded form"
    package = f"the package for {counted(report.rows_against_package, 'hit')}, {reason}"
    return package if report.rows_against_package == report.rows else f"{report.reference}; {package}"


def _headline(report: HitsOutcome) -> str:
    reference = "the package" if report.rows_against_package == report.rows else "TensorFlow"
    if report.differing_rows:
        return f"The served scores differ from the model on {report.differing_rows:,} of {counted(report.rows, 'hit')}."
    if report.verdict == "differ":
        return f"No hit differs from {reference}, but --strict fails on {counted(len(report.warnings), 'warning')}."
    if report.verdict == "inconclusive":
        return "Nothing was verified: no hit has a score of the model that can be compared. Check other queries."
    return f"The served scores agree with {reference} on {'all ' * (report.rows > 1)}{counted(report.rows, 'hit')}."
