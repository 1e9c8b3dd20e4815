"""Vespa's forms for reading a tensor's rows at computed positions."""

import itertools

import numpy as np

from tf2rank.ir import build
from tf2rank.ir.nodes import Call, Constant, Generate, Index, Node, Number, Slice
from tf2rank.ir.types import CellType, tensor_type

# Up to here, one slice for each id is several times faster than a generate, and its text still of a sane length.
MOST_SLICES = 256


def one_hot(ids: Node, dimension: str, depth: int) -> Node:
    return Call("==", build.cast(ids, "double"), build.positions(dimension, depth, "double"))


def rows_at(table: Node, row: str, ids: Node) -> Node:
    """The table at position `ids` along `row`, or zeros. Dimensions that both have are lined up."""
    if ids.type.is_scalar:
        return Slice(table, {row: ids})
    cell = table.type.cell
    if ids.type.mapped or table.type.mapped:
        # A generate cannot run over labels, so each id is compared with every position.
        chosen = build.cast(one_hot(ids, row, table.type.indexed[row]), cell)
        if isinstance(table, Constant) and np.isfinite(table.tensor.cells).all():
            return build.contract(chosen, table, [row])
        return build.reduce(build.select(chosen, table, Number(0)), "sum", [row])
    rest = table.type.without([row, *ids.type.names])
    if rest.is_scalar or ids.type.block_size > MOST_SLICES:
        result_type = tensor_type(cell, {**rest.indexed, **ids.type.indexed})
        at: dict[str, Node] = {name: Index(name, size) for name, size in result_type.indexed.items()}
        position = Slice(ids, {name: at[name] for name in ids.type.names})
        return Generate(
            result_type, Slice(table, {name: at.get(name, position) for name in table.type.names} | {row: position})
        )
    slices: list[Node] = []
    for cell_address in itertools.product(*map(range, ids.type.shape)):
        at = dict(zip(ids.type.names, map(Number, cell_address), strict=True))
        shared = {name: position for name, position in at.items() if name in table.type.names}
        slices.append(Slice(table, {**shared, row: Slice(ids, at)}))
    return stacked(slices, ids.type.indexed, cell)


def stacked(parts: list[Node], dims: dict[str, int], cell: CellType) -> Node:
    """The parts, in row-major order, along new dimensions."""
    for name, size in reversed(dims.items()):
        parts = [build.concat(parts[start : start + size], name, cell) for start in range(0, len(parts), size)]
    return parts[0]
