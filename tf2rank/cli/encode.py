import gc
import sys

import click

from tf2rank.cli.terminal import progress_through, tell, warn
from tf2rank.ir.nodes import Side
from tf2rank.runner import Runner
from tf2rank.streaming.feeding import write_feed, write_queries


@click.command()
@click.argument("package", type=click.Path())
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(allow_dash=True))
@click.option("--queries", is_flag=True, help="The rows are queries: print a request body for each.")
@click.option("--id", "id_column", metavar="COLUMN", help="The column of document ids. Default for puts: row numbers.")
@click.option("--namespace", metavar="NAME", help="Of the ids that are not whole. Default: the schema's name.")
@click.option("--put", is_flag=True, help="Write whole documents, which erase all other fields.")
@click.option("--update", is_flag=True, help="Write partial updates. The default for a model added with --into.")
@click.option("--name", metavar="NAME", help="The model, if the application has several.")
@click.option("--threads", type=click.IntRange(min=1), default=1, metavar="N", help="Default: 1.")
def encode(
    package: str,
    files: tuple[str, ...],
    queries: bool,
    id_column: str | None,
    namespace: str | None,
    put: bool,
    update: bool,
    name: str | None,
    threads: int,
) -> None:
    """Turn rows into JSON Lines for `vespa feed`, or into JSON for `vespa query`.

    FILE is as for `score`.

    \b
    Examples:
      tf2rank encode app/ documents.csv --id doc_id --namespace shop | vespa feed -
      tf2rank encode app/ query.csv --queries > query.json && vespa query --file query.json
    """
    if queries and (id_column or namespace or put or update):
        raise click.UsageError("--id, --namespace, --put and --update are for documents, not for queries")
    runner = Runner.open(package, name, threads)
    gc.set_threshold(1_000_000)  # a chunk is many objects and no garbage
    with progress_through(files) as progress:
        if queries:
            write_queries(runner, files, sys.stdout.buffer, progress, warn)
            sys.stdout.flush()
            return
        feed = runner.feeder(Side.DOCUMENT).feed(put, update, namespace)
        write_feed(runner, feed, files, sys.stdout.buffer, id_column, progress, warn)
    sys.stdout.flush()
    if feed.is_update and namespace is None and feed.ids.completed:
        tell(f"Note: the ids are like {feed.ids.completed}. If your documents' are not, pass --namespace.")
    for warning in feed.warnings:
        warn(warning)
