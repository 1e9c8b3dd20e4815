"""Vespa's JSON forms of a tensor."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tf2rank import limits
from tf2rank.errors import ExpressionError
from tf2rank.ir.cells import Array, TensorData, to_cells
from tf2rank.ir.types import TensorType, parse_type

_HEX_DTYPES = {"double": ">f8", "float": ">f4", "bfloat16": ">u2", "int8": "i1"}
_FORMS = ("cells", "values", "blocks")


def read_json(value: Any, tensor_type: TensorType | None = None) -> TensorData:
    """Read verbose or short cells, blocks, or values that are nested, flat or hexadecimal.

    The type comes from the JSON, from the argument, or from both if they agree. With a type given, the object around
    the cells may be left out, as in a feed.
    """
    if isinstance(value, Mapping) and isinstance(value.get("type"), str) and len(value) > (tensor_type is not None):
        stated = parse_type(value["type"])
        if tensor_type is not None and stated != tensor_type:
            raise ExpressionError(f"expected {tensor_type}, but the JSON holds {stated}")
        tensor_type, value = stated, {key: content for key, content in value.items() if key != "type"}
    if tensor_type is None:
        raise ExpressionError('a tensor in JSON must be an object with a "type", such as "tensor<float>(x[3])"')
    if len(tensor_type.shape) > limits.MAX_DIMENSIONS:
        raise ExpressionError(f"{tensor_type} has more than the limit of {limits.MAX_DIMENSIONS} dimensions")
    form, content = _form_of(value, tensor_type)
    if form == "values":
        if tensor_type.mapped:
            raise ExpressionError(f'{tensor_type} has mapped dimensions, so it needs "cells" or "blocks"')
        return TensorData(tensor_type, _read_block(content, tensor_type))
    if isinstance(content, Mapping):
        return _read_by_label(content, tensor_type)
    if not isinstance(content, list):
        raise ExpressionError(f'"{form}" must be a list or an object')
    return _read_cells(content, tensor_type) if form == "cells" else _read_blocks(content, tensor_type)


def _form_of(value: Any, tensor_type: TensorType) -> tuple[str, Any]:
    if isinstance(value, Mapping):
        forms = [form for form in _FORMS if isinstance(value.get(form), Mapping | list | str)]
        if len(forms) > 1:
            raise ExpressionError(f'a tensor cannot have both "{forms[0]}" and "{forms[1]}"')
        if forms:
            return forms[0], value[forms[0]]
        if tensor_type.is_scalar and "value" in value:
            return "values", value["value"]
        if not value:
            return "cells", []
        if len(tensor_type.mapped) != 1:
            raise ExpressionError(f'the JSON of {tensor_type} needs "cells", "values" or "blocks"')
        return "blocks", value
    if isinstance(value, list) and (tensor_type.mapped or (value and isinstance(value[0], Mapping))):
        return "blocks" if value and isinstance(value[0], Mapping) and "values" in value[0] else "cells", value
    return "values", value


def _read_numbers(values: list[Any], tensor_type: TensorType) -> Array:
    try:
        if not set(map(type, values)) <= {int, float}:
            values = [math.nan if value is None else float(value) for value in values]  # also "nan" and "-Infinity"
        return to_cells(np.array(values, np.float64), tensor_type.cell)
    except (TypeError, ValueError, OverflowError):
        raise ExpressionError(f"a cell of {tensor_type} is not a number") from None


def _flattened(values: Any, tensor_type: TensorType) -> list[Any]:
    """The cells of one block, from a list that is flat or nested once for each dimension."""
    if not isinstance(values, list):
        values = [values]
    if values and isinstance(values[0], list):
        values = [values]
        for size in tensor_type.shape:
            if not all(isinstance(part, list) and len(part) == size for part in values):
                raise ExpressionError(f"the nested lists do not have the shape of {tensor_type}")
            values = list(itertools.chain.from_iterable(values))
    if len(values) != tensor_type.block_size:
        raise ExpressionError(f"{tensor_type} needs {tensor_type.block_size} values in a block, not {len(values)}")
    return list(values)


def _read_block(values: Any, tensor_type: TensorType) -> Array:
    if isinstance(values, str) and tensor_type.shape:
        return _read_hex(values, tensor_type).reshape(tensor_type.shape)
    return _read_numbers(_flattened(values, tensor_type), tensor_type).reshape(tensor_type.shape)


def _read_hex(text: str, tensor_type: TensorType) -> Array:
    dtype = np.dtype(_HEX_DTYPES[tensor_type.cell])
    try:
        data = bytes.fromhex(text)
    except ValueError:
        raise ExpressionError(f"the values of {tensor_type} are text, but not hexadecimal") from None
    if len(data) != dtype.itemsize * tensor_type.block_size:
        raise ExpressionError(f"{tensor_type} needs {2 * dtype.itemsize * tensor_type.block_size} hexadecimal digits")
    cells = np.frombuffer(data, dtype)
    if tensor_type.cell == "bfloat16":
        return (cells.astype(np.uint32) << 16).view(np.float32)
    return cells.astype(tensor_type.dtype)


def _stacked(blocks: Iterable[Any], count: int, tensor_type: TensorType) -> Array:
    flat: list[Any] = []
    for block in blocks:
        if isinstance(block, str) and tensor_type.shape:
            flat += _read_hex(block, tensor_type).tolist()
        else:
            flat += _flattened(block, tensor_type)
    _check_size(tensor_type, 1, len(flat))
    return _read_numbers(flat, tensor_type).reshape(count, *tensor_type.shape)


def _read_by_label(content: Mapping[str, Any], tensor_type: TensorType) -> TensorData:
    if not content:
        return _read_cells([], tensor_type)
    if len(tensor_type.names) == 1 and not tensor_type.mapped:
        cells = [{"address": {tensor_type.names[0]: label}, "value": value} for label, value in content.items()]
        return _read_cells(cells, tensor_type)
    if len(tensor_type.mapped) != 1:
        raise ExpressionError(f"an object of labels suits one mapped dimension, not {tensor_type}")
    return TensorData(tensor_type, _stacked(content.values(), len(content), tensor_type), (list(map(_label, content)),))


def _label(label: Any) -> str:
    if isinstance(label, bool) or not isinstance(label, str | int):
        raise ExpressionError("a label must be text or an integer")
    return str(label)


def _entry(entry: Any, key: str, names: tuple[str, ...]) -> tuple[Mapping[str, Any], Any]:
    if not isinstance(entry, Mapping) or key not in entry:
        raise ExpressionError(f'each entry must be an object with "address" and "{key}"')
    address = entry.get("address", {})
    if not isinstance(address, Mapping) or address.keys() != set(names):
        raise ExpressionError(f"each address must name exactly these dimensions: {', '.join(names) or 'none'}")
    return address, entry[key]


def _columns(addresses: Iterable[tuple[str, ...]], tensor_type: TensorType) -> tuple[list[str], ...]:
    listed = list(addresses)
    return tuple([address[column] for address in listed] for column in range(len(tensor_type.mapped)))


def _check_size(tensor_type: TensorType, blocks: int, cells_given: int) -> None:
    if blocks * tensor_type.block_size > max(limits.MAX_COMPUTED_CELLS, cells_given):
        raise ExpressionError(f"{tensor_type} has more than the limit of {limits.MAX_COMPUTED_CELLS:,} cells")


def _read_blocks(entries: list[Any], tensor_type: TensorType) -> TensorData:
    blocks = {}
    for entry in entries:
        address, values = _entry(entry, "values", tensor_type.mapped)
        blocks[tuple(_label(address[name]) for name in tensor_type.mapped)] = values
    if not tensor_type.mapped:
        return TensorData(tensor_type, _read_block(blocks.get((), []), tensor_type))
    return TensorData(tensor_type, _stacked(blocks.values(), len(blocks), tensor_type), _columns(blocks, tensor_type))


def _read_cells(entries: list[Any], tensor_type: TensorType) -> TensorData:
    _check_size(tensor_type, 1, len(entries))
    blocks: dict[tuple[str, ...], int] = {} if tensor_type.mapped else {(): 0}
    values: dict[int, Any] = {}
    for entry in entries:
        address, value = _entry(entry, "value", tensor_type.names)
        position = blocks.setdefault(tuple(_label(address[name]) for name in tensor_type.mapped), len(blocks))
        for name, size in tensor_type.indexed.items():
            index = _label(address[name])
            if not (index.isascii() and index.isdigit() and len(index) < 19 and int(index) < size):
                raise ExpressionError(f"{index[:40]!r} is not a position in dimension {name} of {tensor_type}")
            position = position * size + int(index)
        values[position] = value
    _check_size(tensor_type, len(blocks), len(entries))
    cells = np.zeros(len(blocks) * tensor_type.block_size, tensor_type.dtype)
    cells[list(values)] = _read_numbers(list(values.values()), tensor_type)
    shape = (len(blocks), *tensor_type.shape) if tensor_type.mapped else tensor_type.shape
    return TensorData(tensor_type, cells.reshape(shape), _columns(blocks, tensor_type))


def write_verbose(tensor: TensorData) -> dict[str, Any]:
    """The type, and an address and a Python float for each cell."""
    names = tensor.type.mapped + tuple(tensor.type.indexed)
    blocks = zip(*tensor.labels, strict=True) if tensor.type.mapped else [()]
    positions = list(itertools.product(*(map(str, range(size)) for size in tensor.type.shape)))
    addresses = (dict(sorted(zip(names, block + inner, strict=True))) for block in blocks for inner in positions)
    values = np.asarray(tensor.cells, np.float64).ravel().tolist()
    cells = [{"address": address, "value": value} for address, value in zip(addresses, values, strict=True)]
    return {"type": str(tensor.type), "cells": cells}


def write_short(tensor: TensorData) -> dict[str, Any]:
    """The most compact form that feeds, queries and constant files all take. It has no "type", and is strict JSON.

    The outer object stays: without it, a constant file loads as zeros and a query's labels are not unescaped.
    """
    if not tensor.type.mapped:
        return {"values": _write_numbers(np.atleast_1d(tensor.cells), tensor.type)}
    if len(tensor.type.mapped) == 1:
        blocks = dict(zip(tensor.labels[0], _write_numbers(tensor.cells, tensor.type), strict=True))
        return {"blocks" if tensor.type.shape else "cells": blocks}
    cells = write_verbose(tensor)["cells"]
    for cell, value in zip(cells, _write_numbers(tensor.cells.ravel(), tensor.type), strict=True):
        cell["value"] = value
    return {"cells": cells}


def _write_numbers(cells: Array, tensor_type: TensorType) -> Any:
    """Nested lists of numbers with few digits that read back exactly. Infinities and NaN are text."""
    if tensor_type.cell == "int8":
        return cells.astype(np.int64).tolist()
    numbers = cells.astype(np.float64)
    if tensor_type.cell != "double":
        short = cells.astype(np.float32).astype("S32").astype(np.float64)
        numbers = np.where(to_cells(short, "float") == cells, short, numbers)  # Vespa rounds twice, by way of double
    finite = np.isfinite(numbers)
    if finite.all():
        return numbers.tolist()
    spelled = numbers.astype(object)
    spelled[~finite] = [str(number) for number in numbers[~finite].tolist()]
    return spelled.tolist()
