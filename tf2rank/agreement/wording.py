"""A report in words, which the terminal and the page share."""

from __future__ import annotations

from tf2rank.agreement.findings import OutputAgreement
from tf2rank.agreement.outcome import Outcome

OUTPUT_COLUMNS = ("output", "type", "largest error", "relative", "tolerance", "cells")
ROW_COLUMNS = ("row", "output", "TensorFlow", "tf2rank", "error", "allowed", "run")
_SHOWN_ROWS = 3
_GOALS = {
    "branches": "branches",
    "thresholds": "sides of thresholds and bucket edges",
    "tree_leaves": "tree leaves",
    "words": "words",
    "table_rows": "table rows",
    "lists": "empty, padded and long lists",
}


def counted(count: int, thing: str, plural: str = "") -> str:
    return f"{count:,} {thing if count == 1 else plural or thing + 's'}"


def headline(report: Outcome) -> str:
    if report.verdict == "agree":
        return f"The package agrees with TensorFlow on {'all ' * (report.rows > 1)}{counted(report.rows, 'row')}."
    if report.verdict == "inconclusive":
        if not report.rows:
            return "Nothing was verified: there is no row that the model accepts. Give valid rows with --inputs FILE."
        names = ", ".join(map(repr, report.undecided_outputs))
        return (
            f"Too much of {names} is NaN or hangs on rounding to be verified. Give other rows with --inputs FILE, or "
            "tolerances of your own with --rtol and --atol."
        )
    if not report.has_differences:
        return f"No row differs from TensorFlow, but --strict fails on {counted(len(report.warnings), 'warning')}."
    one_sided = report.refused["ours"].count + report.refused["tensorflow"].count
    if not report.differing_rows + one_sided:
        if report.edits:
            return "As it stands, the package does not rank as the model does."
        return "The gradients differ from TensorFlow's."
    total = report.rows + one_sided
    return f"The package differs from TensorFlow on {report.differing_rows + one_sided:,} of {counted(total, 'row')}."


def facts(report: Outcome) -> dict[str, str]:
    package = report.package or "converted now"
    return {
        "Model": report.model,
        "Package": f"{package}, run by the {report.engine} engine",
        "Against": report.reference,
        "Rows": report.row_source,
        **({"Reached": reached(report)} if report.coverage else {}),
        **({"bfloat16": _cost_of_bfloat16(report)} if report.stores_bfloat16 else {}),
    }


def _cost_of_bfloat16(report: Outcome) -> str:
    error = max((output.max_absolute_error for output in report.outputs), default=0)
    order = f" and {counted(report.ranking.swaps, 'swapped pair')}" if report.ranking else ""
    return f"costs errors of up to {error:.2g}{order}; the tolerance is that of bfloat16"


def reached(report: Outcome) -> str:
    return "; ".join(
        f"{found.reached:,} of {found.total:,} {_GOALS[kind]} ({100 * found.reached // found.total}%)"
        for kind, found in report.coverage.items()
    )


def edits(report: Outcome) -> list[str]:
    return [f"An edit of the package: {edit}" for edit in report.edits]


def output_cells(output: OutputAgreement) -> tuple[str, ...]:
    kind = output.dtype + (str(output.shape) if output.shape else "")
    outcome = (
        f"{output.differing_cells:,} of {output.cells:,} differ"
        if output.differing_cells
        else f"{output.cells:,} agree"
    )
    outcome = output.problem or (outcome if output.cells else "none")
    if output.precision is None:
        return output.name, kind, "-", "-", "exact" if output.cells else "-", outcome
    errors = (f"{output.max_absolute_error:.2g}", f"{output.max_relative_error:.2g}")
    return output.name, kind, *errors, f"{output.atol:.2g} + {output.rtol:.2g} * |value|", outcome


def row_cells(report: Outcome) -> list[tuple[str, ...]]:
    shapes = {output.name: output.shape for output in report.outputs}
    return [
        (
            str(row.row),
            row.output + (f"[{row.cell}]" if set(shapes[row.output]) - {1} else ""),
            *(f"{value:.9g}" if isinstance(value, float) else repr(value) for value in (row.tensorflow, row.ours)),
            *(f"{value:.2g}" if isinstance(row.ours, float) else "-" for value in (row.error, row.allowed)),
            row.way,
        )
        for row in report.worst_rows
    ]


def rank_order(report: Outcome) -> str | None:
    found = report.ranking
    if found is None:
        return None
    if not found.swaps:
        within = f" in {'all ' * (found.queries > 1)}{counted(found.queries, 'query', 'queries')}" * found.per_query
        return f"Rank order by {found.by}: the same{within}."
    swaps = f"{counted(found.swaps, 'pair')} swapped, {found.real_swaps:,} by more than a tie"
    same = f"the same in {found.same_order:,} of {counted(found.queries, 'query', 'queries')}; " * found.per_query
    tau = f"Kendall's tau {found.mean_tau:.4f}" + f" (lowest {found.lowest_tau:.4f})" * (found.queries > 1)
    return f"Rank order by {found.by}: {same}{swaps}; top-{found.top} overlap {found.mean_top_overlap:.1%}; {tau}."


def refusals(report: Outcome) -> list[str]:
    sentences = {
        "both": "Left out: {rows} on which both sides raise an error, such as row {row}: {message}",
        "tensorflow": "TensorFlow raises an error on {rows} that the package scores, such as row {row}: {message}",
        "ours": "The package raises an error on {rows} that TensorFlow scores, such as row {row}: {message}",
    }
    return [
        sentences[side].format(rows=counted(found.count, "row"), row=found.first_row, message=found.message)
        for side, found in report.refused.items()
        if found.count
    ]


def near_ties(report: Outcome) -> list[str]:
    """What was beyond the tolerance, and was put down to rounding."""
    reasons = {
        True: "beyond the tolerance, but within the allowance for rounding",
        False: "different, but near-ties: rounding in the last bits gives either answer",
    }
    return [
        f"In {output.name}, {output.excused_cells:,} of {counted(output.cells, 'cell')} "
        f"{'is' if output.excused_cells == 1 else 'are'} {reasons[output.precision is not None]}."
        for output in (*report.outputs, *report.gradients)
        if output.excused_cells
    ]


def as_text(report: Outcome) -> str:
    parts = [
        table(list(facts(report).items())),
        table([OUTPUT_COLUMNS, *map(output_cells, (*report.outputs, *report.gradients))]),
        "\n".join([*filter(None, [rank_order(report)]), *refusals(report), *near_ties(report)]),
    ]
    if differing := sum(row.differs for row in report.worst_rows):
        parts.append("The worst rows:\n" + table([ROW_COLUMNS, *row_cells(report)[: min(differing, _SHOWN_ROWS)]]))
    parts.append("\n".join(edits(report)))
    if first := report.first_difference:
        node = f"The first node that differs: {first.node}{f' ({first.op})' * bool(first.op)}\n" * bool(first.node)
        parts.append(node + first.explanation)
    parts += ["\n".join(f"Warning: {warning}" for warning in report.warnings), headline(report)]
    return "\n\n".join(filter(None, parts))


def table(rows: list[tuple[str, ...]] | list[tuple[str, str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
