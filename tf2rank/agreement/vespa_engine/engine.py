"""Deploys a package, feeds it, queries it and evaluates it, all in Vespa's own Java code."""

import json
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from tf2rank.agreement.vespa_engine.process import ask
from tf2rank.errors import Error, PackageError
from tf2rank.evaluator import row_of
from tf2rank.ir.tensor import Array, Rows, Tensor
from tf2rank.ir.tensor_json import write_short
from tf2rank.ir.types import parse_type
from tf2rank.vespa import Package
from tf2rank.vespa.application.feed import feed_documents, is_sent, queries

SCORE = "tf2rank:score"
EXPLANATION = "tf2rank:explanation:"  # followed by the explanation's name

_LONGEST_MESSAGE = 2000


class VespaRefusal(Error):
    """Vespa's own code refuses the package, a document or a query."""


def run_in_vespa(
    package_folder: str | PathLike[str], package: Package, fields: Mapping[str, Rows], row_count: int
) -> dict[str, Array]:
    """Each result by its name, as (rows, *shape); the score under SCORE; each explanation under EXPLANATION + name.

    `package` is what the folder holds, and `fields` has a value for each of `package.features`.
    """
    functions = dict(package.result_functions)
    if package.score_function is not None:
        functions[SCORE] = package.score_function
    functions.update({EXPLANATION + name: function for name, function in package.explanation_functions.items()})
    bodies = list(queries(package, fields, row_count))
    puts = [] if package.options.stateless else list(feed_documents(package, fields, range(row_count)))
    given = [_only_vespa_knows(package, fields, row) for row in range(len(puts))]
    values = run_requests(package_folder, package, list(dict.fromkeys(functions.values())), puts, bodies, given)
    return {key: values[function] for key, function in functions.items()}


def run_requests(
    package_folder: str | PathLike[str],
    package: Package,
    functions: Sequence[str],
    puts: Sequence[Mapping[str, Any]],
    bodies: Sequence[Mapping[str, Any]],
    given: Sequence[Mapping[str, Any]] = (),
) -> dict[str, Array]:
    """The value of each function for each pair of a document and a query, which may be anybody's JSON."""
    if package.options.stateless:
        rows: list[dict[str, Any]] = [{"parameters": body} for body in bodies]
    else:
        triples = zip(puts, bodies, given or [{}] * len(puts), strict=True)
        rows = [
            {"document": json.dumps(put), "query": json.dumps(body), "given": extra} for put, body, extra in triples
        ]
    schema = None if package.options.stateless else package.schema
    request = {"profile": package.name, "schema": schema, "functions": functions, "rows": rows}
    with tempfile.TemporaryDirectory(prefix="tf2rank-") as scratch:
        answer = ask({**request, "folder": _copied(Path(package_folder), Path(scratch)), "scratch": scratch})
    if "refused" in answer:
        message = " ".join(answer["refused"].split())
        if len(message) > _LONGEST_MESSAGE:
            message = f"{message[: _LONGEST_MESSAGE // 2]} ... {message[-_LONGEST_MESSAGE // 2 :]}"
        raise VespaRefusal(f"Vespa refuses {package_folder}, in {answer['stage']}: {message}")
    return {name: _stacked(package, name, [row[name] for row in answer["rows"]]) for name in functions}


def _copied(folder: Path, scratch: Path) -> str:
    """Deployment writes files of its own into the application, so it gets a copy."""
    left_out = shutil.ignore_patterns(".*", "models.generated")
    try:
        return str(shutil.copytree(folder, scratch / "application", True, left_out, _link_or_copy))
    except OSError as error:
        raise PackageError(f"cannot copy {folder} for Vespa to deploy: {error}") from error


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def _stacked(package: Package, function: str, values: Sequence[Mapping[str, Any]]) -> Array:
    expected = package.function_nodes[function].type
    for given in dict.fromkeys(value["type"] for value in values):
        if parse_type(given).dimensions != expected.dimensions:
            raise VespaRefusal(f"Vespa gives function {function} the type {given}, where it should have {expected}")
    cells = np.array([list(map(float, value["cells"])) for value in values], np.float64)
    with np.errstate(over="ignore"):
        return cells.astype(expected.dtype).reshape(len(values), *expected.shape)


def _only_vespa_knows(package: Package, fields: Mapping[str, Rows], row: int) -> dict[str, Any]:
    """Values for bound fields that no feed or query carries.

    A rank feature that is one cell of a field gets that cell. Any other expression cannot be worked backward, so its
    function as a whole gets the field's value.
    """
    given: dict[str, Any] = {}
    for name in package.options.bindings:
        wiring = package.wirings[name]
        tensor = row_of(fields[name], wiring.field.type, row)
        if wiring.sources and all(source.is_fed for source in wiring.sources):
            unsent = [source for source in wiring.sources if not is_sent(source)]
            given.update({source.feature: _number(tensor.cells.flat[source.cell or 0]) for source in unsent})
        elif function := package.listing.outline.inputs.get(name):
            given[f"rankingExpression({function})"] = _encoded(tensor)
    return given


def _number(value: float) -> str:
    return json.dumps(float(value))  # NaN and Infinity as Java spells them


def _encoded(tensor: Tensor) -> Any:
    return (
        _number(tensor.cells.item())
        if tensor.type.is_scalar
        else {"type": str(tensor.type), "value": write_short(tensor)}
    )
