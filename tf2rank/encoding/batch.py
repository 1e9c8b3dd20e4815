"""The rows of one call."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from tf2rank.encoding.column import Column
from tf2rank.encoding.interface import Step
from tf2rank.errors import FailedCheck
from tf2rank.ir.tensor import Array


class Batch:
    """Each feature's values, and those of the steps that have been run so far. It belongs to one thread."""

    __slots__ = ("columns", "features", "list_sizes", "row_count")

    def __init__(self, row_count: int, features: dict[str, Column], list_sizes: Array | None = None) -> None:
        self.row_count = row_count
        self.features = features
        self.list_sizes = list_sizes  # the rows in each list of a listwise model; None if they are all one list
        self.columns: dict[Step, Column] = {}

    def require(self, messages: Iterable[str], checks: Iterable[Array]) -> None:
        """Raise for the first row that fails one of a Program's checks, given their values."""
        for message, holds in zip(messages, checks, strict=True):
            if self.row_count and np.count_nonzero(holds) < len(holds):
                raise FailedCheck(int(np.argmin(holds != 0)), message)
