"""The blocks of a space, in one call."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tf2rank import limits
from tf2rank.encoding.column import rows_of_items
from tf2rank.encoding.compiled import lists
from tf2rank.encoding.raw import RawRows
from tf2rank.evaluator.labels import Groups
from tf2rank.evaluator.rows import spans
from tf2rank.ir import nodes as ir
from tf2rank.ir.tensor import Array, MappedRows
from tf2rank.runtime.blocks.recipes import Column, Position, Space


class SpaceBlocks:
    """Each block's row, in ascending order, and which block of each input it stands for."""

    def __init__(self, space: Space, values: Mapping[ir.Node, Any], row_count: int) -> None:
        self._values = values
        self._row_count = row_count
        self._choices: dict[ir.Node, Array | None] = {}  # None: all of the input's blocks as they are
        first, *others = space.inputs
        value = values[first]
        self._rows: Array | None = None
        self._splits: Array | None = None  # at least one of these two is set, and the other follows from it
        if isinstance(value, RawRows) and value.row_count == row_count:
            self._splits, self._choices[first] = value.splits, None
        else:
            self._rows, self._choices[first] = self._in_all_rows(value)
        for node in others:
            self._pair_with(node, space)

    @property
    def rows(self) -> Array:
        if self._rows is None:
            self._rows = rows_of_items(self.splits)
        return self._rows

    @property
    def splits(self) -> Array:
        if self._splits is None:
            self._splits = self.rows.searchsorted(np.arange(self._row_count + 1))
        return self._splits

    def cells(self, node: ir.Node) -> Array:
        return _chosen(self._values[node].cells, self._choices[node])

    def labels(self, column: Column) -> Array:
        return _chosen(self._labels_of_input(column), self._choices[column.input])

    def numbers(self, position: Position) -> Array:
        column, numbering = position
        value = self._values[column.input]
        if isinstance(value, RawRows) and not self._is_position(column):
            return _chosen(numbering.find_values(value.column), self._choices[column.input])
        return _chosen(numbering.find_labels(self._labels_of_input(column)), self._choices[column.input])

    def are_distinct(self, columns: Sequence[Column]) -> bool:
        placed = {column.input for column in columns if self._is_position(column)}
        if placed and (len(placed) == len(self._choices) or all(choice is None for choice in self._choices.values())):
            return True
        keys = zip(self.rows.tolist(), *(self.labels(column).tolist() for column in columns), strict=True)
        return len(set(keys)) == len(self.rows)

    def _is_position(self, column: Column) -> bool:
        value = self._values[column.input]
        return isinstance(value, RawRows) and value.former.position_axis == column.axis

    def _labels_of_input(self, column: Column) -> Array:
        labels: Array = in_full(self._values[column.input]).labels[column.axis]
        return labels

    def _in_all_rows(self, value: MappedRows | RawRows) -> tuple[Array, Array | None]:
        if value.row_count == self._row_count:
            return value.rows, None
        return np.divmod(np.arange(self._row_count * len(value.rows)), max(len(value.rows), 1))

    def _pair_with(self, node: ir.Node, space: Space) -> None:
        value = self._values[node]
        pairs = [
            (earlier, later)
            for pair in space.equal
            for earlier, later in (pair, pair[::-1])
            if later.input is node and earlier.input in self._choices
        ]
        if pairs and self._lies_alongside(value, pairs):
            self._choices[node] = None
            return
        most = limits.MAX_COMPUTED_CELLS * self._row_count // max(node.type.block_size for node in space.inputs)
        is_product = not pairs and isinstance(value, RawRows)
        if is_product and (product := lists.pairs(self.splits, value.splits, self._row_count, most)):
            self._rows, (self._splits, lefts, rights) = None, product
            self._choose(node, lefts, rights)
            return
        rows, choice = self._in_all_rows(value)
        ours = [self.rows, *(self.labels(earlier) for earlier, _ in pairs)]
        theirs = [rows, *(_chosen(self._labels_of_input(later), choice) for _, later in pairs)]
        if _are_aligned(ours, theirs):
            self._choices[node] = choice
            return
        lefts, rights = _matches(ours, theirs, max(most, len(rows), len(self.rows)))
        self._rows, self._splits = self.rows[lefts], None
        self._choose(node, lefts, rights if choice is None else choice[rights])

    def _choose(self, node: ir.Node, lefts: Array, rights: Array) -> None:
        """From now on, block i stands for our block `lefts[i]` and the node's block `rights[i]`."""
        self._choices = {known: lefts if old is None else old[lefts] for known, old in self._choices.items()}
        self._choices[node] = rights

    def _lies_alongside(self, value: MappedRows | RawRows, pairs: Sequence[tuple[Column, Column]]) -> bool:
        """Whether it is plain without labels that its blocks pair off with ours, as a list's do with its weights."""
        if not isinstance(value, RawRows) or value.splits.tobytes() != self.splits.tobytes():
            return False
        return all(
            self._choices[earlier.input] is None and self._is_position(earlier) and self._is_position(later)
            for earlier, later in pairs
        )


def in_full(value: Any) -> Any:
    return value.in_full if isinstance(value, RawRows) else value


def _are_aligned(ours: Sequence[Array], theirs: Sequence[Array]) -> bool:
    """Whether each block matches the one at its own place, and no other."""
    if len(ours[0]) != len(theirs[0]):
        return False
    keys = [column.tolist() for column in ours]
    return keys == [column.tolist() for column in theirs] and len(set(zip(*keys, strict=True))) == len(keys[0])


def _matches(ours: Sequence[Array], theirs: Sequence[Array], most: int) -> tuple[Array, Array]:
    """Every pair of blocks that agree in all columns. The first column is the rows."""
    if len(ours) == 1:
        starts = theirs[0].searchsorted(ours[0])
        lengths = theirs[0].searchsorted(ours[0], "right") - starts
        if lengths.sum() <= most:
            return spans(starts, lengths)
    return Groups(theirs, len(theirs[0])).matches(ours, len(ours[0]), most)


def _chosen(array: Array, choice: Array | None) -> Array:
    return array if choice is None else array.take(choice, 0)
