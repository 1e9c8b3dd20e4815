"""Lookups by label: a vocabulary and the rows behind it as one mapped tensor."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tf2rank.encoding import steps
from tf2rank.encoding.interface import KEY, POSITION, Step
from tf2rank.encoding.labels import are_plain, label_list
from tf2rank.hir.nodes import Table
from tf2rank.ir import build
from tf2rank.ir.nodes import Constant, If, Merge, Node, Number, Parameter, Reduce, originating_in
from tf2rank.ir.tensor import Array, Tensor
from tf2rank.ir.types import CellType, tensor_type
from tf2rank.lowering.rows import one_hot
from tf2rank.lowering.tabulate import Tabulation

# Vespa takes a long attribute of this value for unset, so a vocabulary that has it is fed as text.
_UNSET_LONG = -(2**63)


@dataclass(frozen=True)
class LabelTable:
    """For each key, row `ids[i]` of the table; for all others, row `default`. Without a table, the ids themselves."""

    key: Step
    keys: Array
    ids: Array
    default: Array
    table: Table | None
    cell: CellType

    @staticmethod
    def of(found: Tabulation, table: Table | None, cell: CellType) -> "LabelTable":
        key, keys = found.key, found.keys
        if keys.dtype == np.int64 and (keys == _UNSET_LONG).any():
            key, keys = steps.make("as_string", key), keys.astype(bytes).astype(object)
        return LabelTable(key, keys, found.values, found.default, table, cell)

    @property
    def is_plain(self) -> bool:
        return are_plain(self.keys)

    @property
    def is_one_to_one(self) -> bool:
        return len(np.unique(self.ids)) == len(self.ids)

    def split_off_empty(self) -> tuple["LabelTable", Node | None]:
        """The table without the empty string, and that string's row if it had one."""
        is_empty = self.keys == b"" if self.keys.dtype == object else np.zeros(len(self.keys), bool)
        if not is_empty.any():
            return self, None
        rest = LabelTable(self.key, self.keys[~is_empty], self.ids[~is_empty], self.default, self.table, self.cell)
        return rest, self._row(self.ids[is_empty])

    def summed(self, bag: Node, count: Node, distinct: bool = False, is_weighted: bool = False) -> Node:
        """The rows of the labels in `bag`, each times its cell. `count` is the sum of those cells.

        The default row must not touch the result if all labels are known, not even by rounding.
        """
        default = self._row(self.default.reshape(1))
        if not len(self.keys) and _is_zero(default):
            return default
        if not len(self.keys):
            return _times(build.call("min", count, 1) if distinct else count, default)
        weights = build.call("min", bag, 1) if distinct else bag
        if _is_zero(default):
            return self._product(weights, self._stored())
        if isinstance(count, Number) and (differences := self._exact_differences()) is not None:
            return self._product(weights, self._mapped(differences)) + default
        is_known = self._mapped(np.ones(len(self.keys), np.float32), {})
        if is_weighted:  # only counts cancel exactly when their sums are subtracted
            unknown: Node = Reduce(Merge([bag, bag * is_known], Parameter(0) - Parameter(1)), "sum")
        else:
            unknown = count - build.contract(bag, is_known, [KEY])
        if isinstance(count, Number):
            return If(unknown, default, self._product(weights, self._stored()))
        others = _times(build.call("min", unknown, 1) if distinct else unknown, default)
        only_masks = not is_weighted and not self._dims and not self._rows(self.ids).any()  # as for a mean's count
        return build.cast(others, self.cell) if only_masks else self._product(weights, self._stored()) + others

    def by_position(self, sequence: Node) -> Node:
        present = build.cast(Reduce(sequence, "sum", [KEY]), self.cell)
        defaults = present * self._row(self.default.reshape(1))
        if not len(self.keys):
            return defaults
        assert POSITION in defaults.type.mapped
        return Merge([self._product(sequence, self._stored()), defaults], Parameter(0))

    def _product(self, weights: Node, stored: Node) -> Node:
        return build.cast(build.contract(build.cast(weights, stored.type.cell), stored, [KEY]), self.cell)

    @property
    def _dims(self) -> dict[str, int]:
        return {} if self.table is None else self.table.dims

    @cached_property
    def _labels(self) -> list[str]:
        return label_list(self.keys)

    def _rows(self, ids: Array) -> Array:
        if self.table is None:
            return ids.astype(np.float64 if self.cell == "double" else np.float32)
        return self.table.rows(ids)

    def _row(self, one_id: Array) -> Node:
        return build.constant(self._rows(one_id)[0, ...], list(self._dims), self.cell)

    def _stored(self) -> Node:
        if self.table is None or self.table.cells is not None or not self._dims:
            return self._mapped(self._rows(self.ids))
        # Left as a comparison, so that a product with weights can become a lookup of their rows.
        ((name, depth),) = self._dims.items()
        return build.cast(one_hot(self._mapped(self.ids.astype(np.float64), {}), name, depth), self.cell)

    def _mapped(self, cells: Array, dims: dict[str, int] | None = None) -> Node:
        dims = self._dims if dims is None else dims
        order = [0, *(1 + list(dims).index(name) for name in sorted(dims))]
        cell: CellType = "double" if cells.dtype == np.float64 else "float"
        tensor = Tensor(tensor_type(cell, {KEY: None, **dims}), cells.transpose(order), (self._labels,))
        if self.table is None or not self.table.origin:
            return Constant(tensor)
        with originating_in(self.table.origin):
            return Constant(tensor)

    def _exact_differences(self) -> Array | None:
        """Small whole numbers less the default one, which saves a second lookup and loses no bit."""
        if self._dims:
            return None
        rows, default = self._rows(self.ids), self._rows(self.default.reshape(1))
        numbers = np.append(rows, default)
        is_small = np.abs(numbers).max() < 2 ** (np.finfo(rows.dtype).nmant - 1)
        return rows - default if is_small and (numbers % 1 == 0).all() else None


def _is_zero(row: Node) -> bool:
    assert isinstance(row, Number | Constant)
    return not np.any(row.value if isinstance(row, Number) else row.tensor.cells)


def _times(count: Node, row: Node) -> Node:
    """No times a row is zeros, even if the row is not finite."""
    assert isinstance(row, Number | Constant)
    if isinstance(count, Number) and count.value == 1:
        return row
    if np.isfinite(row.value if isinstance(row, Number) else row.tensor.cells).all():
        return row * count
    return If(count, row * count, build.filled(0, row.type.indexed, row.type.cell))
