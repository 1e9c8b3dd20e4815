import sys

import click

from tf2rank.cli.terminal import progress_through
from tf2rank.model import load
from tf2rank.streaming.feeding import write_feed, write_queries


@click.command()
@click.argument("package", type=click.Path())
@click.argument("file", type=click.Path(allow_dash=True))
@click.option("--queries", is_flag=True, help="The rows are queries: print a request body for each.")
@click.option("--id", "id_column", metavar="COLUMN", help="The column of document ids. Default: the row's number.")
@click.option("--name", metavar="NAME", help="The model, if the application has several.")
def encode(package: str, file: str, queries: bool, id_column: str | None, name: str | None) -> None:
    """Turn rows into JSON Lines for `vespa feed`, or into JSON for `vespa query`.

    \b
    Examples:
      tf2rank encode app/ documents.csv --id doc_id | vespa feed -
      tf2rank encode app/ query.csv --queries > query.json && vespa query --file query.json
    """
    if queries and id_column:
        raise click.UsageError("--id is for documents; queries have none")
    model = load(package, name=name)
    with progress_through(file) as progress:
        if queries:
            write_queries(model, file, sys.stdout, progress)
        else:
            write_feed(model, file, sys.stdout, id_column, progress)
