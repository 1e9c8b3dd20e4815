"""Nodes that live only during import. They stand for fields and lookups until it is clear which are needed."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tf2rank.encoding.interface import POSITION, Step
from tf2rank.hir.values import cell_of
from tf2rank.ir.nodes import Input, Node, Side
from tf2rank.ir.tensor import Array
from tf2rank.ir.types import SCALAR, CellType, joined, tensor_type
from tf2rank.savedmodel.checkpoint import release_pages

_ROWS_AT_ONCE = 1 << 16

# A row's number in its batch, as Range(batch size) gives it. Good for gathering from the own row and nothing else.
ROW_NUMBER = Input("row number", SCALAR, Side.BOTH)

# The same for an example among all those of a batch of lists.
EXAMPLE_NUMBER = Input("example number", SCALAR, Side.BOTH)

# An item's position in its list. Good for comparing with the list's length and nothing else.
POSITION_NUMBER = Input("position number", SCALAR, Side.BOTH)


class Pending(Node):
    __slots__ = ()

    def attributes(self) -> Hashable:
        return id(self)


class Encoded(Pending):
    """A step's values, row-major over `dims`, and along POSITION if it is a list.

    The operand, if there is one, computes the same numbers in the IR.
    """

    __slots__ = ("dims", "step")

    def __init__(self, step: Step, dims: Mapping[str, int], side: Side, in_vespa: Node | None = None) -> None:
        assert step.width == math.prod(dims.values()), f"a {step.op} step of width {step.width} does not fill {dims}"
        listed = {POSITION: None} if step.is_list else {}
        super().__init__(tensor_type(cell_of(step.dtype), {**dims, **listed}), () if in_vespa is None else (in_vespa,))
        self.step, self.dims, self.side = step, dict(dims), side

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return Encoded(self.step, self.dims, self.side, *operands)


@dataclass(frozen=True, eq=False)
class Table:
    """Rows to look up by number. Without `cells` row i is one-hot at i, which is too large to write out."""

    row_count: int
    dims: dict[str, int]  # of one row
    cell: CellType
    cells: Array | None = None
    origin: str = ""

    def rows(self, ids: Array) -> Array:
        """A new array with the row for each id, or zeros."""
        dtype = np.float64 if self.cell == "double" else np.float32
        if self.cells is None:
            return np.asarray(ids[:, None] == np.arange(self.row_count), dtype).reshape(-1, *self.dims.values())
        # Going through the table in order, a part at a time, keeps it and its copy from both being in memory.
        rows, order = np.empty((len(ids), *self.cells.shape[1:]), dtype), np.argsort(ids, kind="stable")
        for start in range(0, len(ids), _ROWS_AT_ONCE):
            places = order[start : start + _ROWS_AT_ONCE]
            rows[places] = np.take(self.cells, ids[places], axis=0, mode="clip")
            if len(ids) > _ROWS_AT_ONCE:
                release_pages(self.cells)
        rows[(ids < 0) | (ids >= self.row_count)] = 0
        return rows


class Lookup(Pending):
    """The table's row for each id, or zeros for an id out of range. The ids are the operand."""

    __slots__ = ("table",)

    def __init__(self, ids: Node, table: Table) -> None:
        super().__init__(tensor_type(table.cell, [*ids.type.dimensions, *table.dims.items()]), (ids,))
        self.table = table

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return Lookup(operands[0], self.table)


class Total(Pending):
    """A `Lookup` summed over a list: an embedding bag. A second operand has a weight for each id.

    With `distinct`, an id counts once however often it occurs.
    """

    __slots__ = ("distinct", "table")

    def __init__(self, operands: Sequence[Node], table: Table, distinct: bool = False) -> None:
        super().__init__(tensor_type(table.cell, table.dims), tuple(operands))
        self.table, self.distinct = table, distinct

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return Total(operands, self.table, self.distinct)


class Present(Pending):
    """1 at each position of a list, or, `counted`, how many there are. Any field of that list can tell."""

    __slots__ = ("counted", "source")

    def __init__(self, source: Step, side: Side, counted: bool = False) -> None:
        super().__init__(SCALAR if counted else tensor_type("float", {POSITION: None}))
        self.source, self.side, self.counted = source, side, counted


class FirstRow(Pending):
    """The operand, as read from row 0 of the batch. That is the row's own value only if all rows agree."""

    __slots__ = ()

    def __init__(self, operand: Node) -> None:
        super().__init__(operand.type, (operand,))

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return FirstRow(operands[0])


class SameLabel(Pending):
    """1 where a string or id of the query equals one of the document. Both operands are `Encoded`."""

    __slots__ = ()

    def __init__(self, left: Node, right: Node) -> None:
        super().__init__(joined(left.type, right.type).with_cell("float"), (left, right))

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return SameLabel(*operands)


class Provided(Pending):
    """The first operand, which is right only in rows where the second holds. If it is used, that becomes a check."""

    __slots__ = ("message",)

    def __init__(self, value: Node, holds: Node, message: str) -> None:
        super().__init__(value.type, (value, holds))
        self.message = message

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return Provided(operands[0], operands[1], self.message)
