"""Reading a tensor's rows at computed positions, in the plain forms that `passes/rules/gathers.py` makes fast."""

import numpy as np

from tf2rank.ir import build
from tf2rank.ir.build import stacked
from tf2rank.ir.nodes import Call, Constant, Node, Number, Slice
from tf2rank.passes.gather import Gather

__all__ = ["MOST_SLICES", "one_hot", "rows_at", "stacked"]

# Up to here, a fixed number of strings is looked up by label, with a slice for each.
MOST_SLICES = 256


def one_hot(ids: Node, dimension: str, depth: int) -> Node:
    return Call("==", build.cast(ids, "double"), build.positions(dimension, depth, "double"))


def rows_at(table: Node, row: str, ids: Node) -> Node:
    """The table at position `ids` along `row`, or zeros. Dimensions that both have are lined up."""
    if ids.type.is_scalar:
        return Slice(table, {row: ids})
    cell = table.type.cell
    if ids.type.mapped or table.type.mapped:  # a generate cannot run over labels
        chosen = build.cast(one_hot(ids, row, table.type.indexed[row]), cell)
        if isinstance(table, Constant) and np.isfinite(table.tensor.cells).all():
            return build.contract(chosen, table, [row])
        return build.reduce(build.select(chosen, table, Number(0)), "sum", [row])
    return Gather(table, row, ids).to_node()
