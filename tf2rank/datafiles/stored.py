"""A cell that is an object: a tensor, a weighted set or an update in Vespa's JSON, or a vector as Spark stores it."""

import math
import re
from collections.abc import Mapping
from typing import Any

from tf2rank.encoding.interface import Feature, Form
from tf2rank.encoding.labels import MARKER
from tf2rank.errors import ExpressionError
from tf2rank.ir.tensor import read_tensor
from tf2rank.ir.types import parse_type

_TENSOR_KEYS = frozenset({"type", "values", "cells", "blocks"})
_CELLS_BY_DIGITS = {16: "double", 8: "float", 4: "bfloat16", 2: "int8"}
_MOST_ITEMS = 1 << 20  # that the weights of one set may stand for
_MARKED = re.compile(f"{MARKER}((?:[0-9a-f]{{2}})*)")


def is_stored(cell: Any) -> bool:
    return type(cell) is dict or (type(cell) is list and bool(cell) and type(cell[0]) is dict)


def as_cell(value: Any, feature: Feature, forms: frozenset[Form]) -> Any:
    """The plain value or list that it stands for. `forms` are those of the fields that are made of the feature."""
    if isinstance(value, dict) and list(value) == ["assign"] and not _is_count(value["assign"], feature):
        value = value["assign"]
    if not is_stored(value):
        return value
    try:
        if isinstance(value, list):
            return _items({entry["item"]: entry["weight"] for entry in value}, feature, forms)
        if value.keys() == {"type", "size", "indices", "values"}:
            return _spark_vector(value)
        is_tensor = value.keys() <= _TENSOR_KEYS and any(isinstance(v, list | dict) for v in value.values())
        if is_tensor and isinstance(value.get("values"), list):
            return value["values"]
        if not feature.is_list:
            return _dense(value, feature)
        return _items(value.get("cells", value.get("blocks")) if is_tensor else value, feature, forms)
    except (ExpressionError, LookupError, TypeError, AttributeError, OverflowError) as error:
        cause = f" ({error})" if isinstance(error, ExpressionError) else ""
        raise ValueError(
            f"{value!r:.60} is no tensor or weighted set that fits {feature.name!r}{cause}; give a plain value or list"
        ) from None


def _is_count(value: Any, feature: Feature) -> bool:
    return feature.is_list and isinstance(value, int | str)


def _spark_vector(vector: Mapping[str, Any]) -> Any:
    if vector["indices"] is None:
        return vector["values"]
    if not 0 <= int(vector["size"]) <= _MOST_ITEMS:
        raise IndexError
    cells = [0.0] * int(vector["size"])
    for index, value in zip(vector["indices"], vector["values"], strict=True):
        cells[int(index)] = value
    return cells


def _dense(value: Mapping[str, Any], feature: Feature) -> Any:
    if not value or not value.keys() <= _TENSOR_KEYS:
        raise KeyError
    if "type" in value:
        tensor = read_tensor(value)
    else:
        cell, sizes, names = "double", [feature.width], ["x"]
        if "values" in value:
            cell = _CELLS_BY_DIGITS[len(value["values"]) // feature.width]
        elif isinstance(value["cells"], list):
            names = sorted(value["cells"][0]["address"])
            sizes = [size for size in feature.shape if size > 1 or len(names) == len(feature.shape)] or [1]
        dimensions = ",".join(f"{name}[{size}]" for name, size in zip(names, sizes, strict=False))
        tensor = read_tensor(value, parse_type(f"tensor<{cell}>({dimensions})"))
    if tensor.type.mapped:
        raise KeyError
    return tensor.cells.tolist()


def _items(cells: Any, feature: Feature, forms: frozenset[Form]) -> list[Any]:
    """A list from its counts by label, its numbers by position, or its labels with their positions."""
    if isinstance(cells, list):
        addresses = [cell["address"] for cell in cells]
        if all(address.keys() == {"key", "position"} for address in addresses):
            return [_label(address["key"]) for address in sorted(addresses, key=lambda at: int(at["position"]))]
        if any(len(address) != 1 for address in addresses):
            raise KeyError
        cells = {label: cell.get("value", cell.get("values")) for cell in cells for label in cell["address"].values()}
    if "float" in feature.dtype or forms == {Form.LIST}:
        return [cells[str(position)] for position in range(len(cells))]
    if len(cells) > 1 and not forms.isdisjoint((Form.SEQUENCE, Form.LIST)):
        raise ValueError(f"a weighted set has no order, but the model reads {feature.name!r} in order; give a list")
    items: list[Any] = []
    for label, weight in cells.items():
        count = _as_number(weight)
        if not (0 <= count <= _MOST_ITEMS - len(items) and count.is_integer()):
            raise ValueError(f"{label!r:.60} has the weight {weight!s:.30}; give how often it occurs, or a plain list")
        items += [_label(label)] * int(count)
    return items


def _as_number(weight: Any) -> float:
    try:
        return float(weight)
    except (TypeError, ValueError):
        return math.nan


def _label(label: Any) -> Any:
    marked = isinstance(label, str) and _MARKED.fullmatch(label)
    return bytes.fromhex(marked[1]) if marked else label
