"""A bag, a sequence or a list, for a reader that needs no labels to be spelt out, which is most of the work."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from tf2rank.encoding.column import Column, rows_of_items
from tf2rank.encoding.forms import cell_former, former
from tf2rank.encoding.interface import Field, Form
from tf2rank.ir.tensor import Array, MappedRows


class RawRows:
    """Row i has the blocks `splits[i]:splits[i + 1]`. It differs from the field's `MappedRows` in one way only: in a
    bag, a value that repeats has a block each time.
    """

    def __init__(self, field: Field, column: Column) -> None:
        self._field, self._column = field, column
        self.position_axis = {Form.SEQUENCE: 1, Form.LIST: 0}.get(field.form)
        self.values = column  # behind the labels of the first dimension, unless those are positions
        if field.form is Form.LIST:
            items = field.step.width // field.type.block_size
            self.splits = np.arange(column.row_count + 1) * items if column.splits is None else column.splits
        else:
            self.splits = column.flat_splits()
        self.row_count = len(self.splits) - 1

    @property
    def rows(self) -> Array:
        return rows_of_items(self.splits)

    @property
    def cells(self) -> Array:
        if self._field.form is Form.LIST:
            return cell_former(self._field)(self._column.values)
        cells = np.empty(self._column.cells.size, self._field.type.dtype)
        cells.fill(1)
        return cells

    @cached_property
    def in_full(self) -> MappedRows:
        rows = former(self._field)(self._column)
        assert isinstance(rows, MappedRows)
        return rows
