"""Tensor values: one tensor, and one for each of many rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tf2rank.ir.cells import Array as Array
from tf2rank.ir.cells import TensorData
from tf2rank.ir.tensor_json import read_json, write_verbose
from tf2rank.ir.types import TensorType


@dataclass(frozen=True, eq=False)
class Tensor(TensorData):
    """A Vespa tensor, or a number."""

    @staticmethod
    def from_json(value: Mapping[str, Any]) -> Tensor:
        """Read any of Vespa's JSON forms. The object needs a "type"."""
        return read_tensor(value)

    def to_json(self) -> dict[str, Any]:
        """Vespa's verbose JSON form, with one entry for each cell."""
        return write_verbose(self)


def read_tensor(value: Any, tensor_type: TensorType | None = None) -> Tensor:
    """See `read_json`."""
    found = read_json(value, tensor_type)
    return Tensor(found.type, found.cells, found.labels)


@dataclass(frozen=True, eq=False)
class MappedRows:
    """A tensor with mapped dimensions for each of `row_count` rows, as one list of blocks.

    Block i belongs to row `rows[i]` (ascending), has the labels `labels[d][i]` (object arrays of str, one for each
    mapped dimension) and the cells `cells[i]`.
    """

    type: TensorType
    row_count: int
    rows: NDArray[np.intp]
    labels: tuple[Array, ...]
    cells: Array


# A value for each row. A dense one is an array of shape (rows, *type.shape). A single row stands for all rows.
Rows: TypeAlias = Array | MappedRows
