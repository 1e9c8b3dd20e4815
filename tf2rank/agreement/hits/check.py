"""The check of served hits from end to end."""

from collections.abc import Callable, Mapping
from contextlib import closing

from tf2rank.agreement.changes import changed_constants, is_same
from tf2rank.agreement.hits.comparison import HitComparison
from tf2rank.agreement.hits.references import References
from tf2rank.agreement.hits.report import HitsReport
from tf2rank.agreement.hits.wording import explained, warnings_of
from tf2rank.agreement.score_cell import ranked_cell
from tf2rank.agreement.subject import Subject
from tf2rank.agreement.tolerance import Tolerance
from tf2rank.datafiles import read_rows
from tf2rank.errors import InputError
from tf2rank.model import FilePath
from tf2rank.replay import HitReader
from tf2rank.runner import Runner
from tf2rank.savedmodel.fingerprint import fingerprint


def check_hits(
    saved_model: FilePath,
    subject: Subject,
    hits: FilePath,
    tolerances: Mapping[str, Tolerance],
    strict: bool = False,
    progress: Callable[[int], None] | None = None,
) -> HitsReport:
    """`hits` is a file of Vespa's responses or of pyvespa's feature rows, or "-". docs/production.md has the rules."""
    package, ranked = subject.package, ranked_cell(subject.package, subject.options.score)
    if package.options.stateless:
        raise InputError(f"{subject.folder} holds a stateless model, which ranks no hits; leave out --hits")
    if ranked is None or not ranked.is_score:
        raise InputError(f"{subject.folder} has no score, so the model does not decide relevance; convert with --score")
    runner = Runner(package, "numpy")
    reader, source = HitReader(runner), "standard input" if str(hits) == "-" else str(hits)
    with closing(References(subject, runner, reader, ranked)) as references:
        comparison = HitComparison(package, reader, references, tolerances[ranked.output], _changes(subject))
        for chunk in read_rows(str(hits), package.interface, progress=progress, logged=reader.wanted(is_certain=True)):
            try:
                comparison.add(chunk)
            except InputError as error:
                raise InputError(f"{source}: {error}") from None
    tally = comparison.tally
    if tally.unlogged == tally.hits:
        raise InputError(f"{source}: {tally.first_unlogged}")
    return HitsReport(
        model=str(saved_model),
        package=str(subject.folder),
        row_source=f"{tally.hits:,} from {source}",
        reference=references.tensorflow,
        rows=tally.compared,
        rows_against_package=tally.against_package,
        encoded_features=sorted(tally.encoded_features),
        differing_rows=sum(tally.causes.values()),
        past_rerank_count=tally.past_rerank_count,
        undecided_rows=tally.undecided,
        max_absolute_error=tally.max_error,
        causes=explained(tally, package),
        worst_rows=tally.worst,
        warnings=[*subject.saved.notes, *warnings_of(tally, references.cannot_run)],
        strict=strict,
    )


def _changes(subject: Subject) -> list[str]:
    """The parts in which the package is not this SavedModel's. One from an early release has no fingerprint."""
    package, fresh, recorded = subject.package, subject.fresh, subject.package.source.get("fingerprint")
    if recorded == fingerprint(subject.saved) or (fresh and is_same(package, fresh)):
        return []
    return (changed_constants(package, fresh) if fresh else []) or ["its fingerprint"] * (recorded is not None)
