"""A step's values as the tensor that a field holds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

import numpy as np

from tf2rank.encoding.column import OBJECT, Column, positions_of_items, rows_of_items
from tf2rank.encoding.interface import Field, Form
from tf2rank.encoding.labels import label_list, to_labels
from tf2rank.encoding.steps.numbers import caster
from tf2rank.errors import InexactInput
from tf2rank.ir.tensor import Array, MappedRows, Rows

_EXACT_IN_DOUBLE = 2**53
_FEW = 16  # up to this many values, Python's lists are quicker than NumPy
_POSITIONS = to_labels(np.arange(256))


def fits_form(field: Field) -> bool:
    """Whether the field's step can be given the field's type."""
    step, tensor = field.step, field.type
    if field.form is Form.DENSE:
        return step.dtype != "string" and not step.is_list and not tensor.mapped and tensor.block_size == step.width
    if field.form is Form.LIST:
        whole_items = step.width == tensor.block_size if step.is_list else step.width % tensor.block_size == 0
        return step.dtype != "string" and len(tensor.mapped) == 1 and whole_items
    mapped = 2 if field.form is Form.SEQUENCE else 1
    return not step.dtype.startswith("float") and not tensor.indexed and len(tensor.mapped) == mapped


def former(field: Field) -> Callable[[Column], Rows]:
    """The function from the column of the field's step to the field's value."""
    return _FORMERS[field.form](field)


def _dense(field: Field) -> Callable[[Column], Rows]:
    to_cells = cell_former(field)
    return lambda column: to_cells(column.values)


def cell_former(field: Field) -> Callable[[Array], Array]:
    """The function from the step's values to the cells of the rows, or of a list's items."""
    source, target = np.dtype(field.step.dtype), field.type.dtype
    shape = (-1, *field.type.shape)
    if source == target or (source.itemsize <= 4 and target == np.float64):
        return lambda values: np.ascontiguousarray(values, target).reshape(shape)
    convert = caster(source, target)
    may_round = field.step.dtype in ("int64", "uint64") and not field.approximate

    def to_cells(values: Array) -> Array:
        if may_round:
            _need_exact(values, field.name)
        return np.ascontiguousarray(convert(values)).reshape(shape)

    return to_cells


def _need_exact(values: Array, name: str) -> None:
    if values.size > _FEW and values.min() >= -_EXACT_IN_DOUBLE and values.max() <= _EXACT_IN_DOUBLE:
        return
    for value in values.ravel().tolist():
        if float(value) != value:
            raise InexactInput(
                f"{name!r} is {value}, but the model computes with it, which in Vespa is exact only up to 2^53; "
                "give a smaller number"
            )


def _label(field: Field) -> Callable[[Column], Rows]:
    tensor = field.type

    def form(column: Column) -> Rows:
        values, rows = _present(column)
        return MappedRows(tensor, column.row_count, rows, (to_labels(values),), _ones(len(rows), field))

    return form


def _present(column: Column) -> tuple[Array, Array]:
    """The values other than the empty string, and their rows."""
    values, rows = column.values.ravel(), _rows_of_values(column)
    if values.dtype == OBJECT and b"" in values.tolist():
        present = values.astype(bool)
        return values[present], rows[present]
    return values, rows


def _bag(field: Field) -> Callable[[Column], Rows]:
    tensor = field.type

    def form(column: Column) -> Rows:
        rows, labels = _rows_of_values(column), label_list(column.values)
        pairs = list(zip(rows.tolist(), labels, strict=True))
        if len(set(pairs)) == len(pairs):
            cells = _ones(len(rows), field)
        else:
            counts = Counter(pairs)
            rows, labels = np.array([row for row, _ in counts], np.intp), [label for _, label in counts]
            cells = np.fromiter(counts.values(), tensor.dtype, len(counts))
        return MappedRows(tensor, column.row_count, rows, (np.fromiter(labels, OBJECT, len(labels)),), cells)

    return form


def _sequence(field: Field) -> Callable[[Column], Rows]:
    def form(column: Column) -> Rows:
        values, splits = column.flat()
        labels = (to_labels(values), _position_labels(splits))
        return MappedRows(field.type, column.row_count, rows_of_items(splits), labels, _ones(len(values), field))

    return form


def _list(field: Field) -> Callable[[Column], Rows]:
    to_cells = cell_former(field)
    items_in_row = field.step.width // field.type.block_size

    def form(column: Column) -> Rows:
        splits = np.arange(column.row_count + 1) * items_in_row if column.splits is None else column.splits
        labels = (_position_labels(splits),)
        return MappedRows(field.type, column.row_count, rows_of_items(splits), labels, to_cells(column.values))

    return form


def _rows_of_values(column: Column) -> Array:
    if column.splits is None and column.values.shape[1] == 1:
        return np.arange(len(column.values))
    return rows_of_items(column.flat()[1])


def _position_labels(splits: Array) -> Array:
    positions = positions_of_items(splits)
    if len(positions) > len(_POSITIONS) and positions.max() >= len(_POSITIONS):
        return to_labels(np.arange(positions.max() + 1)).take(positions)
    return _POSITIONS.take(positions)


def _ones(count: int, field: Field) -> Array:
    cells = np.empty(count, field.type.dtype)
    cells.fill(1)
    return cells


_FORMERS = {Form.DENSE: _dense, Form.LABEL: _label, Form.BAG: _bag, Form.SEQUENCE: _sequence, Form.LIST: _list}
