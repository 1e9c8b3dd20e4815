"""The options that say what to convert and how, which `convert`, `verify` and `inspect` share."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import click

_Command = TypeVar("_Command", bound=Callable[..., Any])


def _names(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...] | None:
    """Repeating the option and separating by commas come to the same."""
    return tuple(name.strip() for value in values for name in value.split(",") if name.strip()) or None


def _listed(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...] | None:
    return values or None


def _shapes(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, list[int | None]] | None:
    shapes: dict[str, list[int | None]] = {}
    for value in values:
        name, _, text = value.rpartition("=")
        sizes = [size.strip().lower() for size in text.strip("[]() ").split(",") if size.strip()]
        if not name or not all(re.fullmatch(r"[0-9]{1,12}|none|null|\?|-1|batch", size) for size in sizes):
            raise click.BadParameter(f"{value!r} is not like x=None,9")
        shapes[name.strip()] = [int(size) if size.isdigit() else None for size in sizes]
    return shapes or None


def _bindings(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, str] | None:
    pairs = [value.partition("=") for value in values]
    if bad := [name for name, _, expression in pairs if not name.strip() or not expression.strip()]:
        raise click.BadParameter(f"{bad[0]!r} is not like price=attribute(price)")
    return {name.strip(): expression.strip() for name, _, expression in pairs} or None


def _constants(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, str] | None:
    pairs = [value.partition("=") for value in values]
    if bad := [name for name, sign, _ in pairs if not name.strip() or not sign]:
        raise click.BadParameter(f"{bad[0]!r} is not like is_training=false")
    return {name.strip(): text for name, _, text in pairs} or None


def _flag(name: str, help_text: str) -> Callable[[_Command], _Command]:
    return click.option(name, is_flag=True, default=None, help=help_text)


def _repeated(*names: str, metavar: str, parse: Callable[..., Any], help_text: str) -> Callable[[_Command], _Command]:
    return click.option(*names, multiple=True, metavar=metavar, callback=parse, help=help_text)


_OPTIONS: list[Callable[[Any], Any]] = [
    _repeated("--tags", metavar="TAG,...", parse=_names, help_text="The meta graph, if there are several."),
    click.option("--signature", metavar="NAME", help="The signature, if there are several."),
    _repeated(
        "--output",
        "outputs",
        metavar="NAME",
        parse=_names,
        help_text="An output of the signature, or any tensor as NODE:0. Default: all outputs.",
    ),
    _repeated(
        "--input", "cuts", metavar="NODE:0", parse=_names, help_text="Cut the graph here: the tensor becomes an input."
    ),
    _repeated("--query", metavar="NAME,...", parse=_names, help_text="Inputs or features that come with the query."),
    _repeated(
        "--shape",
        "shapes",
        metavar="NAME=None,9",
        parse=_shapes,
        help_text="An input's shape, where the signature leaves it open. None is the batch.",
    ),
    _repeated(
        "--constant",
        "constants",
        metavar="NAME=VALUE",
        parse=_constants,
        help_text="Fix an input when converting, such as is_training=false or k=10.",
    ),
    click.option("--score", metavar="OUTPUT[INDEX]", help="The number to rank by, if there are several."),
    click.option(
        "--name", metavar="NAME", help="Of the rank profile, and the prefix of its functions. Default: model."
    ),
    _repeated(
        "--bind",
        metavar="INPUT=EXPRESSION",
        parse=_bindings,
        help_text="Feed an input from attributes or rank features; a vector as [a, b, ...].",
    ),
    _flag("--bind-by-name", "Bind the features that are named like rank features or inherited functions."),
    click.option("--inherits", metavar="PROFILE", help="Take over its functions, inputs and first phase."),
    click.option(
        "--phase",
        type=click.Choice(["first", "second", "global"]),
        help="Where the model ranks. Default: first; with --rerank-count or --first-phase, second.",
    ),
    click.option("--first-phase", metavar="EXPRESSION", help="What picks the hits that the model reranks."),
    click.option(
        "--rerank-count", type=int, metavar="N", help="The hits to rerank; in the second phase, on each node."
    ),
    _flag("--precompute", "Store the document-only work in fields that `encode` fills."),
    _flag("--label-fields", "Feed ids that the model only pools as a count for each id, which is many times faster."),
    _flag("--bfloat16", "Halve the memory of large tables and precomputed vectors; `verify` tells the error."),
    _flag("--nearest-neighbor", "Index the stored vector of a dot product or cosine, for retrieval."),
    _flag("--explain", "Return each feature's contribution with every hit, as summary-features."),
    _flag("--log-features", "Return the model's inputs with every hit, as match-features."),
    _flag("--stateless", "Write a model for Vespa's model-evaluation API instead of a rank profile."),
    _flag("--cloud", "Write a services.xml that Vespa Cloud takes in production."),
    _flag("--json-constants", "Write all weights as JSON instead of Vespa's binary format."),
    click.option(
        "--max-list-length", type=int, metavar="N", help="The cap on lists, where one is needed. Default: 16."
    ),
    _repeated(
        "--plugin", "plugins", metavar="FILE.py", parse=_listed, help_text="Python that lowers custom ops. It is run."
    ),
]


def conversion_options(command: _Command) -> _Command:
    """The command gets them as keywords, None where not given. `keywords_of` makes them those of `convert`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def keywords_of(given: dict[str, Any]) -> dict[str, Any]:
    return {"inputs" if key == "cuts" else key: value for key, value in given.items() if value is not None}
