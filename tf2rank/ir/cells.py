"""Storing numbers in cells of each type."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tf2rank.ir.types import CellType, TensorType

Array: TypeAlias = NDArray[Any]


@dataclass(frozen=True, eq=False)
class TensorData:
    """What a `Tensor` holds.

    `cells` has the type's dtype and shape. With mapped dimensions it has one more axis in front, a block for each
    address, and `labels` holds one column of labels for each mapped dimension.
    """

    type: TensorType
    cells: Array
    labels: tuple[Sequence[str], ...] = ()


def to_cells(values: ArrayLike, cell: CellType) -> Array:
    """The values as Vespa stores them: rounded to float, and from there truncated to bfloat16 or int8."""
    if cell == "double":
        return np.asarray(values, np.float64)
    with np.errstate(all="ignore"):
        floats = np.asarray(values, np.float32)
    if cell == "bfloat16":
        return np.asarray(floats.view(np.uint32) & np.uint32(0xFFFF0000)).view(np.float32)
    if cell == "int8":
        return np.where(np.abs(floats) < 2**31, floats, 0).astype(np.int32).astype(np.int8).astype(np.float32)
    return floats
