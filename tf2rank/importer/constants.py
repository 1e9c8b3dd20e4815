"""The values at which `--constant` fixes inputs."""

import json
from typing import Any

import numpy as np

from tf2rank.encoding.arrays import as_array
from tf2rank.errors import ConversionError, InputError
from tf2rank.ir.tensor import Array


def constant_value(name: str, given: Any, dtype: str, shape: tuple[int | None, ...] | None) -> Array:
    """The value in the input's dtype and shape, with size 1 along open axes. Text, as from a command line, is JSON."""
    if isinstance(given, str) and (dtype != "string" or (given.startswith("[") and shape)):
        try:
            given = json.loads(given if dtype == "string" else given.lower().replace("inf", "Infinity"))
        except (RecursionError, ValueError):
            example = "false" if dtype == "bool" else "[1, 2]" if shape else "1"
            raise ConversionError(f"--constant {name}= takes a value such as {example}, not {given!r:.60}") from None
    try:
        value = as_array(given, dtype, name)
    except InputError as error:
        raise ConversionError(f"--constant: {error}") from None
    if shape is None:
        return value
    sizes = [1 if size is None else size for size in shape]
    if sizes[:1] != list(shape[:1]) and len(shape) == value.ndim == 1:  # a list of any length, such as ids to leave out
        return value
    try:
        return np.broadcast_to(value, sizes).copy()
    except ValueError:
        raise ConversionError(
            f"--constant gives {name!r} the shape {list(value.shape)}, but it takes {list(shape)}. "
            "Give one value for all cells, or those of one row."
        ) from None
