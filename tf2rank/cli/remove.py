from pathlib import Path

import click

from tf2rank.cli.terminal import show, tell
from tf2rank.vespa.application import into


@click.command()
@click.argument("app", type=click.Path())
@click.option("--name", required=True, metavar="NAME", help="The model, or SCHEMA/NAME if two schemas have one.")
def remove(app: str, name: str) -> None:
    """Take a model out of an application, and leave the rest as it is.

    \b
    Example:
      tf2rank remove shop/ --name ctr
    """
    unused, warnings = into.remove(Path(app), name)
    show(f"Removed {name} from {app}.")
    if unused:
        show(f"No model needs these fields now, so you may delete them from the schema: {', '.join(unused)}")
    for warning in warnings:
        tell(f"Warning: {warning}")
