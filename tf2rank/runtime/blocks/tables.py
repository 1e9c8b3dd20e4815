"""Sums over a bag in which each block's formula is a function of its label, and so is computed once for each label."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tf2rank.encoding.raw import RawRows
from tf2rank.ir import nodes as ir
from tf2rank.ir.tensor import Array
from tf2rank.machine.lazy import Routine
from tf2rank.machine.routines import LANES, Doubles, Ints, OutDoubles, OutFloats, load_vector, store_vector
from tf2rank.runtime.blocks.recipes import FromBlocks, Position, Source

_MOST_CELLS = 1 << 17  # a larger table is not worth holding twice

_Formulas = Callable[[dict[ir.Node, Any], int], Sequence[Any]]


class LabelTables:
    def __init__(self, nodes: Sequence[FromBlocks], sources: Mapping[ir.Node, Source], formulas: _Formulas) -> None:
        self._nodes, self._sources, self._formulas = nodes, sources, formulas
        self._numberings = list(dict.fromkeys(s.numbering for s in sources.values() if isinstance(s, Position)))
        self._reads = [max(map(self._numberings.index, _numberings_of(node)), default=0) for node in nodes]
        self._dtypes = [node.type.dtype for node in nodes]
        self._tables: list[tuple[Array, Array] | None] = [None] * len(nodes)  # each after the places it is made for
        self._fits = True

    @staticmethod
    def of(nodes: Sequence[FromBlocks], sources: Mapping[ir.Node, Source], formulas: _Formulas) -> LabelTables | None:
        """None unless all are sums, and each looks labels up in one numbering at most."""
        are_sums = all(node.recipe.into_rows == "sum" for node in nodes)
        looked_up = max(len(_numberings_of(node)) for node in nodes)
        return LabelTables(nodes, sources, formulas) if are_sums and looked_up == 1 else None

    def totals(self, bag: RawRows) -> list[Array] | None:
        """Its cells must all be 1. None if a table would be too large."""
        if not self._fits:
            return None
        found = [numbering.entries_of(bag.column) for numbering in self._numberings]
        results = []
        for number, which in enumerate(self._reads):
            if not (in_numbering := found[which]):
                return None
            entries, shift, places = in_numbering
            kept = self._tables[number]
            if kept is None or kept[0] is not places:
                if len(places) * self._nodes[number].type.block_size > _MOST_CELLS:
                    self._fits = False
                    return None
                kept = self._tables[number] = places, self._table(number, places)
            table, dtype = kept[1], self._dtypes[number]
            totals = np.empty((bag.row_count, *table.shape[1:]), dtype)
            routine = _rows_to_floats if dtype.itemsize == 4 else _rows_to_doubles
            if routine.run(table, table.size // len(table), len(table) - 1, entries, shift, bag.splits, totals) < 0:
                raise AssertionError("the splits do not fit the labels")
            results.append(totals)
        return results

    def _table(self, number: int, places: Array) -> Array:
        """Other numberings get the same places, since this formula does not read them."""
        given = {
            node: places if isinstance(source, Position) else np.ones((len(places), 1), node.type.dtype)
            for node, source in self._sources.items()
        }
        cells, shape = self._formulas(given, len(places))[number], self._nodes[number].type.shape
        return np.broadcast_to(cells.reshape(len(cells), *shape), (len(places), *shape)).astype(np.float64, "C")


def _numberings_of(node: FromBlocks) -> set[Any]:
    return {source.numbering for source in node.recipe.sources.values() if isinstance(source, Position)}


def _sum_of_rows(table: Doubles, width: int, last: int, entries: Ints, shift: int, splits: Ints, totals: Any) -> int:
    """As `row_totals` of `table[entries + shift]`, where an index outside the table stands for its last row."""
    for row in range(len(splits) - 1):
        own, total_of = entries[splits[row] : splits[row + 1]], totals[row * width :]
        if not len(own):
            for column in range(width):
                total_of[column] = 0.0
        elif width < LANES:
            for column in range(width):
                total = table[_within(own[0] + shift, last) * width + column]
                for item in range(1, len(own)):
                    total += table[_within(own[item] + shift, last) * width + column]
                total_of[column] = total
        else:
            for column in range(0, width, LANES):
                first = min(column, width - LANES)
                vector = load_vector(table, _within(own[0] + shift, last) * width + first)
                for item in range(1, len(own)):
                    vector += load_vector(table, _within(own[item] + shift, last) * width + first)
                store_vector(total_of, first, vector)
    return 0


def _within(index: int, last: int) -> int:
    return last if index < 0 else min(index, last)


@Routine
def _rows_to_floats(
    table: Doubles, width: int, last: int, entries: Ints, shift: int, splits: Ints, totals: OutFloats
) -> int:
    return _sum_of_rows(table, width, last, entries, shift, splits, totals)


@Routine
def _rows_to_doubles(
    table: Doubles, width: int, last: int, entries: Ints, shift: int, splits: Ints, totals: OutDoubles
) -> int:
    return _sum_of_rows(table, width, last, entries, shift, splits, totals)
