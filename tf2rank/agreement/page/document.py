"""The sections of the page."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from importlib import resources

from tf2rank.agreement import wording
from tf2rank.agreement.outcome import Outcome
from tf2rank.agreement.page.charts import errors_chart, scores_chart
from tf2rank.agreement.page.diagram import diagram
from tf2rank.agreement.page.markup import Markup, tag
from tf2rank.passes.cost import work
from tf2rank.version import VERSION
from tf2rank.vespa import Package

_HEAD = Markup(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)
_VERDICTS = {"agree": "Agrees", "differ": "Differs", "inconclusive": "Inconclusive"}
_LEGEND = {"query": "once per query", "document": "per document", "both": "per document, with the query"}
_QUERY_COLUMNS = ("query", "rows", "top overlap", "Kendall's tau", "swaps", "more than ties")


def as_html(report: Outcome, scores: Sequence[tuple[float, float, bool]], package: Package) -> str:
    style = Markup(resources.files(__package__).joinpath("report.css").read_text(encoding="utf-8"))
    title = tag("title", f"{_VERDICTS[report.verdict]}: {report.model}")
    sections = [
        _verdict(report),
        _first_difference(report),
        _outputs(report),
        _charts(report, scores),
        _ranking(report),
        _worst_rows(report),
        _functions(report, package),
        tag("footer", f"tf2rank {VERSION}"),
    ]
    page = tag("html", tag("head", _HEAD, title, tag("style", style)), tag("body", tag("main", *sections)), lang="en")
    return f"<!doctype html>\n{page}\n"


def _section(heading: str, *content: object, kind: str | None = None) -> Markup:
    return tag("section", tag("h2", heading), *content, kind=kind)


def _table(columns: Sequence[str], rows: Iterable[tuple[Sequence[object], bool]]) -> Markup:
    """Each row comes with whether it is a bad one."""
    body = [tag("tr", *(tag("td", cell) for cell in cells), kind="bad" if bad else None) for cells, bad in rows]
    return tag("div", tag("table", tag("tr", *(tag("th", column) for column in columns)), *body), kind="scroll")


def _verdict(report: Outcome) -> Markup:
    facts = [tag("div", tag("dt", name), tag("dd", value)) for name, value in wording.facts(report).items()]
    warnings = [tag("p", f"Warning: {warning}", kind="warning") for warning in report.warnings]
    warnings[:0] = [tag("p", edit, kind="warning") for edit in wording.edits(report)]
    badge = tag("span", _VERDICTS[report.verdict], kind="badge")
    return tag("header", badge, tag("h1", wording.headline(report)), tag("dl", *facts), *warnings, kind=report.verdict)


def _first_difference(report: Outcome) -> Markup | None:
    if (first := report.first_difference) is None:
        return None
    node = tag("p", tag("code", first.node), f" {first.op or ''}", kind="node") if first.node else None
    heading = "The first node that differs" if first.node else "The cause"
    return _section(heading, node, tag("p", first.explanation), kind="cause")


def _outputs(report: Outcome) -> Markup:
    rows = [(wording.output_cells(output), not output.agrees) for output in (*report.outputs, *report.gradients)]
    notes = [tag("p", note, kind="note") for note in (*wording.refusals(report), *wording.near_ties(report))]
    return _section("Outputs", _table(wording.OUTPUT_COLUMNS, rows), *notes)


def _charts(report: Outcome, scores: Sequence[tuple[float, float, bool]]) -> Markup:
    heading = f"Scores: {report.ranking.by}" if report.ranking else "Scores"
    part = tag("p", f"{len(scores):,} of the rows are drawn.", kind="note") if 0 < len(scores) < report.rows else None
    charts = _section(heading, scores_chart(scores), part), _section("Errors", errors_chart(report.outputs))
    return tag("div", *charts, kind="pair")


def _ranking(report: Outcome) -> Markup | None:
    if report.ranking is None:
        return None
    rows = [
        ((q.query, q.rows, f"{q.top_overlap:.0%}", f"{q.tau:.4f}", q.swaps, q.real_swaps), q.real_swaps > 0)
        for q in report.ranking.worst
    ]
    table = _table(_QUERY_COLUMNS, rows) if rows and report.ranking.per_query else None
    return _section("Rank order", tag("p", wording.rank_order(report)), table)


def _worst_rows(report: Outcome) -> Markup | None:
    rows = []
    for cells, row in zip(wording.row_cells(report), report.worst_rows, strict=True):
        values = [tag("div", tag("b", name), f" {value}") for name, value in row.inputs.items()]
        rows.append(((*cells, tag("details", tag("summary", "show"), *values)), row.differs))
    return _section("The worst rows", _table((*wording.ROW_COLUMNS, "inputs"), rows)) if rows else None


def _functions(report: Outcome, package: Package) -> Markup:
    cost = work(package.program)
    summary = (
        f"{wording.counted(len(package.functions), 'function')}; {cost.per_query:,} multiply-adds per query and "
        f"{cost.per_document:,} per document. Point at a box to see its TensorFlow node and its expression."
    )
    legend = tag("p", *(tag("span", text, kind=f"key {side}") for side, text in _LEGEND.items()))
    differing = report.first_difference.function if report.first_difference else None
    return _section("Functions", tag("p", summary, kind="note"), legend, diagram(package, differing))
