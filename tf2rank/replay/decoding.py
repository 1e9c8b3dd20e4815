"""A feature's own values from a field that holds them whole: the inverse of encoding/forms.py."""

from typing import Any

import numpy as np

from tf2rank.encoding.column import DTYPES
from tf2rank.encoding.interface import Feature, Field, Form, Interface
from tf2rank.encoding.labels import MARKER
from tf2rank.encoding.steps import steps_below
from tf2rank.evaluator import row_of
from tf2rank.ir.tensor import Array, Rows, Tensor

_EXACT_IN_DOUBLE = 2.0**53


def holders(interface: Interface) -> dict[str, Field]:
    """By feature, the field that tells the most of it. A bag has lost the order, which another field may need."""
    found: dict[str, Field] = {}
    for field in interface.fields:
        if field.step.op != "feature":
            continue
        name = field.step.options["name"]
        others = steps_below(other.step for other in interface.fields if other is not field and field.form is Form.BAG)
        if any(step.op == "feature" and step.options["name"] == name for step in others):
            continue
        if name not in found or found[name].form is Form.DENSE:  # a label keeps all 64 bits of an id
            found[name] = field
    return found


def decoded(feature: Feature, field: Field, rows: Rows, count: int) -> list[Array | None]:
    """None for a row whose field holds what the feature cannot, such as NaN for an integer."""
    return [_value(feature, field.form, row_of(rows, field.type, row)) for row in range(count)]


def _value(feature: Feature, form: Form, tensor: Tensor) -> Array | None:
    shape = (-1, *feature.shape) if feature.is_list else feature.shape
    try:
        if form is Form.DENSE:
            return _numbers(tensor.cells, feature.dtype).reshape(shape)
        if form is Form.LIST:
            return _numbers(tensor.cells[np.argsort(list(map(int, tensor.labels[0])))], feature.dtype).reshape(shape)
        items = [_item(label, feature.dtype) for label in _labels(form, tensor, feature.dtype)]
        return np.array(items, DTYPES[feature.dtype]).reshape(shape)
    except (ValueError, OverflowError):
        return None


def _numbers(cells: Array, dtype: str) -> Array:
    with np.errstate(all="ignore"):
        values = np.asarray(cells).astype(DTYPES[dtype])
    if "float" not in dtype and not np.all((values == cells) & (np.abs(cells) < _EXACT_IN_DOUBLE)):
        raise ValueError
    return values


def _labels(form: Form, tensor: Tensor, dtype: str) -> list[str]:
    labels = list(tensor.labels[0])
    if form is Form.SEQUENCE:
        return [label for _, label in sorted(zip(map(int, tensor.labels[1]), labels, strict=True))]
    if form is Form.BAG:
        counts = _numbers(tensor.cells, "int16")
        return [str(label) for label in np.array(labels, object).repeat(counts)]
    return labels or ([MARKER] if dtype == "string" else [])


def _item(label: str, dtype: str) -> Any:
    if dtype != "string":
        return int(label)
    return bytes.fromhex(label.removeprefix(MARKER)) if label.startswith(MARKER) else label.encode()
