"""The ways from logged features to a field: its binding on what it reads, or else the value of its function."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tf2rank.errors import ExpressionError, InputError
from tf2rank.evaluator import Plan
from tf2rank.ir.nodes import Input, Node
from tf2rank.ir.tensor import MappedRows, Rows, Tensor, read_tensor
from tf2rank.ir.types import SCALAR, TensorType, parse_type
from tf2rank.ir.walk import inputs_of
from tf2rank.vespa import Package
from tf2rank.vespa.expression.parser import parse_expression
from tf2rank.vespa.package.fields import Source


@dataclass(frozen=True)
class Route:
    node: Node  # its inputs are logged features

    @cached_property
    def reads(self) -> dict[str, TensorType]:
        return {name: node.type for name, node in inputs_of([self.node]).items()}

    @cached_property
    def _plan(self) -> Plan:
        return Plan([self.node])

    def __call__(self, logged: Mapping[str, Rows]) -> Rows:
        return self._plan({name: logged[name] for name in self.reads})[0]


def routes_to(package: Package, field: str) -> list[Route]:
    """The binding comes first, since it shows an unset attribute, and tests the deployed binding too."""
    accessor, reference = package.accessors[field], package.listing.outline.inputs[field]
    known = {f"constant({name})": node for name, node in package.constants.items() if accessor.default is not None}
    known |= {s.feature: Input(s.feature, kind) for s in accessor.sources if (kind := _logged_type(s)) is not None}
    routes = []
    with suppress(KeyError, ExpressionError):  # it reads a string, which a hit has only as a hash
        routes.append(Route(parse_expression(package.functions.get(reference, reference), known.__getitem__)))
    if reference in package.functions:
        routes.append(Route(Input(reference, accessor.field.type)))
    return routes


def _logged_type(source: Source) -> TensorType | None:
    if source.type.startswith("tensor"):
        return parse_type(source.type)
    return None if source.type == "string" or source.feature.startswith("tensorFrom") else SCALAR


def stacked(name: str, kind: TensorType, cells: Sequence[Any], numbers: Sequence[int]) -> Rows:
    """A logged feature's values in the rows that have these numbers in their file."""
    if kind.is_scalar:
        return np.array(cells, np.float64)
    tensors = [_tensor(name, kind, cell, number) for cell, number in zip(cells, numbers, strict=True)]
    if not kind.mapped:
        return np.stack([tensor.cells for tensor in tensors])
    rows = np.arange(len(tensors)).repeat([len(tensor.cells) for tensor in tensors])
    labels = (np.array([label for t in tensors for label in t.labels[at]], object) for at in range(len(kind.mapped)))
    return MappedRows(kind, len(tensors), rows, tuple(labels), np.concatenate([tensor.cells for tensor in tensors]))


def _tensor(name: str, kind: TensorType, cell: Any, number: int) -> Tensor:
    """The engines may differ in a result's cell type, so only the dimensions must be those of the package."""
    if cell == "NaN":  # null
        cell = {} if kind.mapped else [None] * kind.block_size
    try:
        stated = parse_type(cell["type"]) if isinstance(cell, dict) and "tensor" in str(cell.get("type")) else kind
        tensor = read_tensor(cell, stated if stated.dimensions == kind.dimensions else kind)
    except ExpressionError as error:
        raise InputError(
            f"hit {number + 1}, {name}: {error}; check that this package is the one that is deployed"
        ) from None
    with np.errstate(over="ignore"):
        return replace(tensor, type=kind, cells=tensor.cells.astype(kind.dtype))
