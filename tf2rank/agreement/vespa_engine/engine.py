"""Deploys a package, feeds it, queries it and evaluates it, all in Vespa's own Java code."""

import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from tf2rank.agreement.vespa_engine.process import ask
from tf2rank.agreement.vespa_engine.stacks import overflow_message, stack_sizes
from tf2rank.agreement.vespa_engine.upload import uploaded
from tf2rank.encoding.column import Column
from tf2rank.encoding.forms import former
from tf2rank.errors import Error
from tf2rank.evaluator import row_of
from tf2rank.ir.tensor import Array, Rows, Tensor
from tf2rank.ir.tensor_json import write_short
from tf2rank.ir.types import SCALAR, parse_type
from tf2rank.vespa import Package
from tf2rank.vespa.application.feed import feed_documents, queries
from tf2rank.vespa.package.fields import Source, default_of
from tf2rank.vespa.package.phases import LAST

SCORE = "tf2rank:score"
EXPLANATION = "tf2rank:explanation:"  # followed by the explanation's name

_RELEVANCE = "tf2rank:relevance"
_LONGEST_MESSAGE = 2000

Results = dict[str, Array]


class VespaRefusal(Error):
    """Vespa's own code refuses the package, a document or a query."""


def run_in_vespa(
    package_folder: str | PathLike[str], package: Package, fields: Mapping[str, Rows], row_count: int
) -> Results:
    """Each result by its name, as (rows, *shape); the score under SCORE; each explanation under EXPLANATION + name.

    `package` is what the folder holds, and `fields` has a value for each of `package.features`. The score is that of
    the deployed profile's last phase, so it is what the hits would be ordered by.
    """
    return run_in_profiles(package_folder, package, fields, row_count)[package.name]


def run_in_profiles(
    package_folder: str | PathLike[str], package: Package, fields: Mapping[str, Rows], row_count: int
) -> dict[str, Results]:
    """As `run_in_vespa`, by profile: the model's own, then each that inherits it and changes what the model reads."""
    functions, score = dict(package.result_functions), package.score_function
    if score is not None:
        functions[SCORE] = score
    functions.update({EXPLANATION + name: function for name, function in package.explanation_functions.items()})
    bodies = list(queries(package, fields, row_count))
    puts = [] if package.options.stateless else list(feed_documents(package, fields, range(row_count)))
    for number, put in enumerate(puts):
        for source in _at_their_default(package, fields, number):
            (bodies[number] if source.is_query else put["fields"]).pop(
                f"input.{source.feature}" if source.is_query else source.name, None
            )
    rows = _rows(package, puts, bodies)
    for number, row in enumerate(rows if puts else ()):
        row.update(given=_only_vespa_knows(package, fields, number), inputs=_input_functions(package, fields, number))
    values = _judged(package_folder, package, list(dict.fromkeys(functions.values())), rows, score is not None)
    results = {name: {key: own[function] for key, function in functions.items()} for name, own in values.items()}
    if (relevance := values[package.name].get(_RELEVANCE)) is not None:
        ours = results[package.name]
        is_moved_last = ~np.isfinite(ours[SCORE]) & (relevance <= LAST)
        ours[SCORE] = np.where(is_moved_last, ours[SCORE], relevance)
    return results


def run_requests(
    package_folder: str | PathLike[str],
    package: Package,
    functions: Sequence[str],
    puts: Sequence[Mapping[str, Any]],
    bodies: Sequence[Mapping[str, Any]],
) -> Results:
    """The value of each function for each pair of a put or update and a query, which may be anybody's JSON."""
    return _judged(package_folder, package, functions, _rows(package, puts, bodies), False)[package.name]


def _rows(
    package: Package, puts: Sequence[Mapping[str, Any]], bodies: Sequence[Mapping[str, Any]]
) -> list[dict[str, Any]]:
    if package.options.stateless:
        return [{"parameters": body} for body in bodies]
    return [{"document": json.dumps(put), "query": json.dumps(body)} for put, body in zip(puts, bodies, strict=True)]


def _judged(
    folder: str | PathLike[str],
    package: Package,
    functions: Sequence[str],
    rows: Sequence[Mapping[str, Any]],
    with_relevance: bool,
) -> dict[str, Results]:
    request = {
        "profile": package.name,
        "schema": None if package.options.stateless else package.schema,
        "functions": functions,
        "relevance": _RELEVANCE if with_relevance else None,
        "rows": rows,
        "stacks": stack_sizes(Path(folder)),
    }
    with tempfile.TemporaryDirectory(prefix="tf2rank-") as scratch:
        answer = ask({**request, "folder": str(uploaded(Path(folder), Path(scratch))), "scratch": scratch})
    if "profiles" not in answer:
        message = overflow_message(answer["overflowed"], Path(folder)) if "overflowed" in answer else answer["refused"]
        message = " ".join(message.split())
        if len(message) > _LONGEST_MESSAGE:
            message = f"{message[: _LONGEST_MESSAGE // 2]} ... {message[-_LONGEST_MESSAGE // 2 :]}"
        raise VespaRefusal(f"Vespa refuses {folder}, in {answer['stage']}: {message}")
    return {
        profile: {
            name: _stacked(package, profile, name, [row[name] for row in found])
            for name in (found[0] if found else functions)
        }
        for profile, found in answer["profiles"].items()
    }


def _stacked(package: Package, profile: str, function: str, values: Sequence[Mapping[str, Any]]) -> Array:
    expected = SCALAR if function == _RELEVANCE else package.function_nodes[function].type
    for given in dict.fromkeys(value["type"] for value in values):
        if parse_type(given).dimensions != expected.dimensions:
            raise VespaRefusal(
                f"in the profile {profile}, Vespa gives function {function} the type {given} instead of {expected}"
            )
    cells = np.array([list(map(float, value["cells"])) for value in values], np.float64)
    with np.errstate(over="ignore"):
        return cells.astype(expected.dtype).reshape(len(values), *expected.shape)


def _at_their_default(package: Package, fields: Mapping[str, Rows], row: int) -> Iterator[Source]:
    """These are left unset, as other feeders and partial updates leave them, so that the profile's default is tried."""
    for name, accessor in package.accessors.items():
        default, field = default_of(accessor.field, package.interface), accessor.field
        if default is not None and name not in package.options.bindings and not accessor.warnings:
            blank = row_of(former(field)(Column(default.reshape(1, -1))), field.type, 0)
            if write_short(row_of(fields[name], field.type, row)) == write_short(blank):
                yield from accessor.sources


def _only_vespa_knows(package: Package, fields: Mapping[str, Rows], row: int) -> dict[str, Any]:
    """Values for the fields that no feed or query carries.

    A feature that holds a dense field, or one cell of it, gets that. Any other expression cannot be worked backward,
    so it gets the field's value as a whole.
    """
    given: dict[str, Any] = {}
    for name, reference in package.listing.outline.inputs.items():
        if (accessor := package.accessors.get(name)) is None:
            continue
        tensor = row_of(fields[name], accessor.field.type, row)
        unsent = [source for source in accessor.sources if not source.is_sent or accessor.is_narrow(source)]
        if not accessor.sources or not all(s.is_fed for s in accessor.sources) or (unsent and tensor.type.mapped):
            given[reference] = _encoded(tensor)
        else:
            given.update({source.feature: _encoded(_held_by(source, tensor)) for source in unsent})
    return given


def _held_by(source: Source, field: Tensor) -> Tensor:
    if not source.type.startswith("tensor"):
        return Tensor(SCALAR, np.array(field.cells.flat[source.cell or 0], np.float64))
    kind = parse_type(source.type).with_cell(field.type.cell)
    return Tensor(kind, field.cells.reshape(kind.shape))


def _input_functions(package: Package, fields: Mapping[str, Rows], row: int) -> dict[str, Any]:
    """The value of each function that stands for a field, for a profile that overrides it."""
    return {
        f"rankingExpression({function})": _encoded(row_of(fields[name], package.accessors[name].field.type, row))
        for name, function in package.listing.outline.inputs.items()
        if function in package.functions
    }


def _number(value: float) -> str:
    return json.dumps(float(value))  # NaN and Infinity as Java spells them


def _encoded(tensor: Tensor) -> Any:
    return (
        _number(tensor.cells.item())
        if tensor.type.is_scalar
        else {"type": str(tensor.type), "value": write_short(tensor)}
    )
