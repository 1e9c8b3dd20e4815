"""Computes `FromBlocks` nodes: all those of one space in one call of machine code."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tf2rank.encoding.raw import RawRows
from tf2rank.evaluator import Plan
from tf2rank.ir import nodes as ir
from tf2rank.ir.tensor import Array
from tf2rank.ir.types import TensorType
from tf2rank.runtime.blocks.recipes import FromBlocks, Position, Source
from tf2rank.runtime.blocks.spaces import SpaceBlocks, in_full
from tf2rank.runtime.blocks.sums import row_totals
from tf2rank.runtime.blocks.tables import LabelTables

Compile: TypeAlias = Callable[[Sequence[ir.Node]], Callable[[dict[ir.Node, Any], int], Sequence[Any]]]

_UFUNCS: dict[str, np.ufunc] = {"max": np.fmax, "min": np.fmin}
_FIRST = np.zeros(1, np.intp)


class BlockRunner:
    def __init__(self, nodes: Sequence[ir.Node], compile_plan: Compile) -> None:
        together: dict[object, list[FromBlocks]] = {}
        for node in nodes:
            assert isinstance(node, FromBlocks)
            together.setdefault((node.recipe.space, node.side == ir.Side.QUERY), []).append(node)
        self._groups = [_Group(group, compile_plan) for group in together.values()]
        places = {node: place for place, node in enumerate(node for group in self._groups for node in group.nodes)}
        self._places = [places[node] for node in nodes if isinstance(node, FromBlocks)]

    def __call__(self, values: Mapping[ir.Node, Any], rows: int) -> list[Array]:
        results: list[Array] = []
        for group in self._groups:
            results += group.of_one_list(values) or group(values, rows)
        return [results[place] for place in self._places]


def takes_raw_bags(reader: ir.Node) -> bool:
    """Whether the node gives the same for a bag as `RawRows`: it only looks labels up, and adds what it finds."""
    return isinstance(reader, FromBlocks) and reader.recipe.is_linear and not reader.recipe.space.equal


class _Group:
    def __init__(self, nodes: Sequence[FromBlocks], compile_plan: Compile) -> None:
        self.nodes = nodes
        recipes = [node.recipe for node in nodes]
        self._space = recipes[0].space
        self._operands = {
            read: operand for node in nodes for read, operand in zip(node.recipe.reads, node.operands, strict=True)
        }
        self._sources = {node: source for recipe in recipes for node, source in recipe.sources.items()}
        self._assumptions = list(dict.fromkeys(assumed for recipe in recipes for assumed in recipe.assumptions))
        self._plan = compile_plan([recipe.formula for recipe in recipes])
        self._by_definition: Plan | None = None
        totals = [
            (recipe.into_rows == "prod", node.type.shape, node.type.dtype)
            for node, recipe in zip(nodes, recipes, strict=True)
        ]
        are_totals = all(recipe.into_rows in ("sum", "prod") for recipe in recipes)
        self._totals = totals if are_totals and len(self._operands) == 1 and not self._assumptions else None
        self._lookups = [(node, source) for node, source in self._sources.items() if isinstance(source, Position)]
        self._own_cells = [node for node, source in self._sources.items() if not isinstance(source, Position)]
        self._axes = {source.column.axis for _, source in self._lookups}
        self._tables = LabelTables.of(nodes, self._sources, self._plan)

    def of_one_list(self, given: Mapping[ir.Node, Any]) -> list[Array] | None:
        """The common case, at the least cost: totals over one input's own blocks, as in an embedding bag."""
        value = given[self._space.inputs[0]] if self._totals else None
        if not self._totals or type(value) is not RawRows or value.former.position_axis in self._axes:
            return None
        splits, column = value.splits, value.column
        count = splits.item(-1)
        if not count:
            return None
        if self._tables and value.former.has_only_ones and (totals := self._tables.totals(value)):
            return totals
        sources = {node: source.numbering.find_values(column) for node, source in self._lookups}
        for node in self._own_cells:
            sources[node] = value.cells[..., None]
        return [
            row_totals(cells if len(cells) == count else cells.repeat(count, axis=0), splits, *total)
            for cells, total in zip(self._plan(sources, count), self._totals, strict=True)
        ]

    def __call__(self, given: Mapping[ir.Node, Any], rows: int) -> Sequence[Any]:
        values = {read: given[operand] for read, operand in self._operands.items()}
        row_count = 1 if rows == 1 or all(_row_count(value) == 1 for value in values.values()) else rows
        blocks = SpaceBlocks(self._space, values, row_count)
        for space, columns in self._assumptions:
            if not (blocks if space == self._space else SpaceBlocks(space, values, row_count)).are_distinct(columns):
                if self._by_definition is None:
                    self._by_definition = Plan([node.recipe.definition for node in self.nodes], self._operands)
                return self._by_definition({}, {read: in_full(value) for read, value in values.items()})
        count = int(blocks.splits[-1])
        if not count:
            return [np.zeros((row_count, *node.type.shape), node.type.dtype) for node in self.nodes]

        results = self._plan({node: _read(source, blocks, values) for node, source in self._sources.items()}, count)
        gathered = []
        for node, cells in zip(self.nodes, results, strict=True):
            if len(cells) != count:
                cells = cells.repeat(count, axis=0)
            if not isinstance(into_rows := node.recipe.into_rows, str):
                gathered.append(_placed(cells[..., 0], into_rows, blocks, row_count, node.type))
            elif into_rows in ("sum", "prod"):
                gathered.append(row_totals(cells, blocks.splits, into_rows == "prod", node.type.shape, node.type.dtype))
            else:
                with np.errstate(all="ignore"):
                    extremes = _Runs(blocks.rows, row_count).aggregate(cells[..., 0], into_rows)
                    gathered.append(extremes.astype(node.type.dtype, copy=False))
        return gathered


def _row_count(value: Any) -> int:
    return len(value) if isinstance(value, np.ndarray) else int(value.row_count)


def _read(source: Source, blocks: SpaceBlocks, values: Mapping[ir.Node, Any]) -> Array:
    if isinstance(source, Position):
        return blocks.numbers(source)
    if source.type.mapped:
        return blocks.cells(source)[..., None]
    cells: Array = values[source]
    return cells.take(blocks.rows, axis=0, mode="clip")  # clipping repeats a single row


class _Runs:
    """The greatest or least of each row's blocks, which are neighbours."""

    def __init__(self, rows: Array, row_count: int) -> None:
        self._row_count = row_count
        self._filled = _FIRST if row_count == 1 else np.bincount(rows).nonzero()[0]
        self._starts = rows.searchsorted(self._filled) if len(self._filled) < len(rows) else None

    def aggregate(self, cells: Array, aggregator: str) -> Array:
        if self._starts is None:
            totals = cells
        else:  # a NaN counts only in first place
            firsts = cells[self._starts]
            totals = np.where(np.isnan(firsts), firsts, _UFUNCS[aggregator].reduceat(cells, self._starts))
        if len(totals) == self._row_count:
            return totals
        with_empty_rows = np.zeros((self._row_count, *cells.shape[1:]), totals.dtype)
        with_empty_rows[self._filled] = totals
        return with_empty_rows


@np.errstate(all="ignore")
def _placed(cells: Array, places: Position, blocks: SpaceBlocks, row_count: int, result: TensorType) -> Array:
    """Blocks with other labels, numbered -1, land in a spare place at the end."""
    placed = np.zeros((row_count, result.shape[0] + 1, *result.shape[1:]), result.dtype)
    placed[blocks.rows, blocks.numbers(places).astype(np.intp)] = cells
    return np.ascontiguousarray(placed[:, :-1])
