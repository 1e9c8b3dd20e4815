"""Constant choices among the cells of one tensor, as a boolean mask of a matrix makes them, become one view."""

from typing import NamedTuple

import numpy as np

from tf2rank.ir import build
from tf2rank.ir.nodes import Call, Constant, Generate, If, Index, Map, Node, Number, Parameter, Slice
from tf2rank.ir.tensor import Array
from tf2rank.passes.gather import Gather
from tf2rank.passes.rewrite import Context, Rules
from tf2rank.passes.view import View

RULES = Rules()

_MOST_CELLS = 4096


class _Cells(NamedTuple):
    source: Node
    places: Array  # for each cell of a vector, its row-major position in the source; -1 where it reads nothing


@RULES.on(Call)
def select_among_cells(node: Call, context: Context) -> Node | None:
    """where(mask, cells of x, other cells of x) -> a view of x"""
    if node.type.mapped or len(node.type.names) != 1 or node.type.block_size > _MOST_CELLS:
        return None
    choices: list[tuple[Array, _Cells]] = []
    rest: Node = node
    while (select := _as_select(rest)) is not None:
        choices.append((select[0], _cells_of(select[1])))
        rest = select[2]
    if not choices:
        return None
    source, places = _cells_of(rest)
    for is_chosen, cells in reversed(choices):
        places = np.where(is_chosen, cells.places, places)
    if any(cells.source is not source for _, cells in choices) or (places < 0).any():
        return None
    flat = _piecewise(places, Index(node.type.names[0], len(places)))
    return Generate(node.type, Slice(source, build.unravel(flat, source.type.indexed)))


def _as_select(node: Node) -> tuple[Array, Node, Node] | None:
    match node:
        case Call(
            "+",
            (
                Map((Constant(mask), then), If((Parameter(0), Parameter(1), Number(0)))),
                Map((Constant(same), otherwise), If((Parameter(0), Number(0), Parameter(1)))),
            ),
        ) if mask is same and mask.type.dimensions == node.type.dimensions and then.type == otherwise.type == node.type:
            return mask.cells != 0, then, otherwise
    return None


def _cells_of(vector: Node) -> _Cells:
    source, places = vector, np.arange(vector.type.block_size)
    while True:
        if (view := View.of(source)) is not None:
            source, inner = view.source, view.flat_positions()
        elif (gather := Gather.of(source)) and isinstance(gather.ids, Constant) and len(gather.table.type.names) == 1:
            ids = gather.ids.tensor.cells.ravel()
            source, inner = gather.table, np.where((ids >= 0) & (ids < gather.row_count), ids, -1).astype(np.int64)
        else:
            return _Cells(source, places)
        places = np.where(places < 0, -1, inner[places])


def _piecewise(places: Array, index: Node, start: int = 0) -> Node:
    """Ifs down to runs of consecutive cells. Vespa works them out when it loads."""
    breaks = np.flatnonzero(np.diff(places) != 1) + 1
    if not len(breaks):
        return index + (int(places[0]) - start)
    middle = int(breaks[len(breaks) // 2])
    after, before = _piecewise(places[middle:], index, start + middle), _piecewise(places[:middle], index, start)
    return If(index > start + middle - 1, after, before)
