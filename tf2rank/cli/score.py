import gc
import io
import sys

import click

from tf2rank.cli.terminal import progress_through, warn
from tf2rank.runner import Runner
from tf2rank.streaming.scoring import write_scores


@click.command()
@click.argument("package", type=click.Path())
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(allow_dash=True))
@click.option("--keep", multiple=True, metavar="COLUMN", help="Copy this column, such as an id, to the output.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines instead of CSV.")
@click.option("--name", metavar="NAME", help="The model, if the application has several.")
@click.option("--threads", type=click.IntRange(min=1), default=1, metavar="N", help="Default: 1.")
def score(
    package: str, files: tuple[str, ...], keep: tuple[str, ...], as_json: bool, name: str | None, threads: int
) -> None:
    """Score the rows of files, and print each row's outputs.

    FILE is CSV, TSV, JSON, JSON Lines, npz, TFRecord, LibSVM or Parquet, with a column for each feature, or a folder
    of such parts. It may also hold hits with their logged features: Vespa's responses, or the CSV of pyvespa's
    feature collector.

    \b
    Example:
      tf2rank score app/ rows.csv --keep doc_id > scores.csv
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # kept text may be more than the locale can spell
    gc.set_threshold(1_000_000)  # a chunk is many objects and no garbage
    with progress_through(files) as progress:
        write_scores(Runner.open(package, name, threads), files, sys.stdout, keep, as_json, progress, warn)
