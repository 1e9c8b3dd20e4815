"""A bag, a sequence or a list, for a reader that needs no labels to be spelt out, which is most of the work."""

from __future__ import annotations

import numpy as np

from tf2rank.encoding.column import Column, rows_of_items
from tf2rank.encoding.forms import cell_former, former
from tf2rank.encoding.interface import Field, Form
from tf2rank.ir.tensor import Array, MappedRows

_MOST_KEPT_ONES = 1024


class RawFormer:
    """The function from the column of a field's step to its `RawRows`."""

    def __init__(self, field: Field) -> None:
        self.field = field
        self.position_axis = {Form.SEQUENCE: 1, Form.LIST: 0}.get(field.form)
        self.has_only_ones = field.form is not Form.LIST
        self._to_cells = cell_former(field) if field.form is Form.LIST else None
        self._items = field.step.width // field.type.block_size  # the blocks in a row of the column's values
        self._ones = np.ones(_MOST_KEPT_ONES, field.type.dtype)

    def __call__(self, column: Column) -> RawRows:
        splits = np.arange(column.row_count + 1) if column.splits is None else column.splits
        return RawRows(self, column, splits if self._items == 1 else splits * self._items)

    def cells(self, column: Column) -> Array:
        if self._to_cells:
            return self._to_cells(column.values)
        count = column.cells.size
        return self._ones[:count] if count <= _MOST_KEPT_ONES else np.ones(count, self._ones.dtype)


class RawRows:
    """Row i has the blocks `splits[i]:splits[i + 1]`, and `column` has the values behind the labels that are no
    positions. It differs from the field's `MappedRows` in one way only: in a bag, a value has a block each time.
    """

    def __init__(self, maker: RawFormer, column: Column, splits: Array) -> None:
        self.former = maker
        self.column = column
        self.splits = splits
        self.row_count = len(splits) - 1
        self._in_full: MappedRows | None = None

    @property
    def rows(self) -> Array:
        return rows_of_items(self.splits)

    @property
    def cells(self) -> Array:
        return self.former.cells(self.column)

    @property
    def in_full(self) -> MappedRows:
        rows = self._in_full or former(self.former.field)(self.column)
        assert isinstance(rows, MappedRows)
        self._in_full = rows
        return rows
