import json

import click

from tf2rank.cli.terminal import progress_through, show, warn
from tf2rank.explanation import METHODS, as_json, as_table
from tf2rank.explanation.files import explain_file
from tf2rank.runner import Runner


@click.command()
@click.argument("package", type=click.Path())
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(allow_dash=True))
@click.option(
    "--method",
    type=click.Choice(METHODS),
    default="gradient",
    help="Gradient times input, the default, or integrated gradients, which add up to the difference in score.",
)
@click.option("--baseline", type=click.Path(), metavar="FILE", help="One row to compare with. Default: zeros.")
@click.option("--of", metavar="OUTPUT[INDEX]", help="The number to explain. Default: the score.")
@click.option("--top", type=click.IntRange(min=0), default=10, metavar="N", help="Lines for each list. Default: 10.")
@click.option("--json", "in_json", is_flag=True, help="Print JSON Lines with every feature and cell instead of tables.")
@click.option("--name", metavar="NAME", help="The model, if the application has several.")
def explain(
    package: str,
    files: tuple[str, ...],
    method: str,
    baseline: str | None,
    of: str | None,
    top: int,
    in_json: bool,
    name: str | None,
) -> None:
    """Tell what each feature added to each row's score.

    FILE is as for `score`. An id or a string is credited through its embedding, and a forest along the path taken.

    \b
    Example:
      tf2rank explain app/ rows.csv --method integrated --baseline typical.csv
    """
    runner = Runner.open(package, name)
    with progress_through(files) as progress:
        for explanation, first_row in explain_file(runner, files, method, baseline, of, progress, warn):
            if in_json:
                show("\n".join(map(json.dumps, as_json(explanation, first_row))))
            else:
                show("\n\n".join(as_table(explanation, first_row, top)) + "\n")
