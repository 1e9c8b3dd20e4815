import json
from pathlib import Path
from typing import Any

import click

from tf2rank.cli.options import conversion_options, keywords_of
from tf2rank.cli.terminal import progress_through, show, tell

_EXIT_STATUS = {"agree": 0, "differ": 1, "inconclusive": 2}
_TOLERANCE = click.FloatRange(min=0)


@click.command()
@click.argument("saved", type=click.Path())
@click.option("--package", type=click.Path(), metavar="DIR", help="The package to verify. Default: convert now.")
@click.option(
    "--engine",
    type=click.Choice(["numpy", "compiled", "vespa"]),
    default="numpy",
    help="What runs the package; vespa is Vespa's own Java code. Default: numpy.",
)
@click.option(
    "--inputs", "files", multiple=True, metavar="FILE", help="Rows of your own; may be repeated. Default: drawn rows."
)
@click.option("--hits", metavar="FILE", help="Check served scores instead: Vespa's responses, or - for a pipe.")
@click.option("--query-id", metavar="COLUMN", help="Report the rank agreement for each query in that file.")
@click.option("--expected", metavar="FILE", help="Recorded answers for those rows, instead of running TensorFlow.")
@click.option("--rows", type=click.IntRange(min=1), metavar="N", help="Rows to draw. Default: 256; for vespa 32.")
@click.option("--seed", type=click.IntRange(min=0), metavar="N", help="Of the drawn rows. Default: 0.")
@click.option("--rtol", type=_TOLERANCE, metavar="X", help="The relative tolerance. Default: by dtype.")
@click.option("--atol", type=_TOLERANCE, metavar="X", help="The absolute tolerance. Default: by the output's size.")
@click.option("--gradients", is_flag=True, help="Compare the score's gradients too.")
@click.option("--strict", is_flag=True, help="Exit with 1 on any warning too.")
@click.option("--op-library", "op_libraries", multiple=True, metavar="FILE.so", help="Custom kernels. They are run.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option("--report", "page", type=click.Path(dir_okay=False), metavar="FILE.html", help="Write it as a page too.")
@conversion_options
def verify(
    saved: str, files: tuple[str, ...], cuts: tuple[str, ...] | None, as_json: bool, page: str | None, **given: Any
) -> None:
    """Run TensorFlow and the package on the same rows, and compare every cell.

    The exit status is 0 if they agree, and 1 if they do not. Then the first node that differs is named.

    \b
    Examples:
      tf2rank verify saved/ --package app/
      tf2rank verify saved/ --inputs rows.csv --query-id qid --report report.html
      vespa query --file query.json | tf2rank verify saved/ --package app/ --hits -
    """
    from tf2rank.agreement import verification
    from tf2rank.agreement.report import Report

    if page and given["hits"]:
        raise click.UsageError("--report writes no page for --hits; use --json")
    with progress_through(files or [given["hits"] or ""]) as progress:
        inputs = [*map(Path, files)] if len(files) > 1 else next(iter(files), None)
        report = verification.verify(saved, inputs=inputs, cuts=cuts, progress=progress, **keywords_of(given))
    show(json.dumps(report.to_json(), indent=2) if as_json else str(report))
    if page and isinstance(report, Report):
        report.write_html(page)
        tell(f"Wrote {page}.")
    click.get_current_context().exit(_EXIT_STATUS[report.verdict])
