import gc
from pathlib import Path
from typing import Any

import click

from tf2rank.cli.options import conversion_options, keywords_of
from tf2rank.cli.terminal import show, tell
from tf2rank.inspection.summary import conversion_summary
from tf2rank.model import imported, packaged
from tf2rank.options import Options
from tf2rank.passes.label_fields import poolings
from tf2rank.vespa.package.saving import save
from tf2rank.vespa.package.staging import Warned


@click.command()
@click.argument("saved", type=click.Path())
@click.option(
    "-o", "--out", "folder", type=click.Path(), metavar="DIR", help="Where to write the package. Default: app."
)
@click.option("--into", type=click.Path(), metavar="APP", help="Add the model to an existing application instead.")
@click.option("--schema", metavar="NAME", help="With --into: the schema, if the application has several.")
@click.option("--strict", is_flag=True, help="On any warning, write nothing and exit with 1.")
@conversion_options
def convert(saved: str, folder: str | None, into: str | None, schema: str | None, strict: bool, **given: Any) -> None:
    """Write a Vespa application package for a SavedModel.

    \b
    Examples:
      tf2rank convert saved/ --query user -o app/
      tf2rank convert saved/ --into shop/ --name ctr --bind 'x=[bm25(title), attribute(price)]'
    """
    if into and folder:
        raise click.UsageError("-o writes a new application and --into adds to yours; pass one of them")
    if "" in (folder, into):
        raise click.UsageError("the folder's name is empty; name one, such as app")
    if schema and not into:
        raise click.UsageError("--schema names a schema of the application given with --into")
    if into and given["cloud"]:
        raise click.UsageError("--cloud writes a services.xml, and --into leaves yours as it is; pass one of them")
    options = Options.of(**keywords_of(given))
    gc.set_threshold(1_000_000)  # a forest is a million objects and no garbage; scanning them took a third of the time
    model, result = imported(saved, options)
    package = packaged(model, result, options, into, schema)
    folder = into or folder or "app"
    try:
        if into:
            from tf2rank.vespa.application.into import save_into

            written = save_into(package, Path(folder), schema, strict)
        else:
            written = save(package, Path(folder), strict)
    except Warned as error:
        tell(f"Error: {error}")
        click.get_current_context().exit(1)
    for note in model.notes:
        tell(f"Note: {note}")
    show(conversion_summary(written, saved, folder, bool(into), poolings(result.sealed, result.interface)))
    for warning in written.warnings:
        tell(f"Warning: {warning}")
