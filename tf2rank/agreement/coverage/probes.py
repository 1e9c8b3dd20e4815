"""A probe watches one value and tells on which rows each of its events occurs.

A set of rows is an integer with a bit for each row, which keeps a forest's many thousands of them cheap.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from tf2rank.agreement.trial import Cells, Frame, Source
from tf2rank.ir.tensor import Array

FALSE, TRUE = 0, 1  # the events of a Truth
BELOW, ABOVE, MISSING = 0, 1, 2  # of a Threshold

# Where the last bits of a value are open, it counts as at the threshold from this share of its size. Any nearer, and
# rounding would pick the side.
_INEXACT_MARGIN = 1e-3

# TensorFlow takes the subnormal numbers next to 0 for 0.
TINY, NEXT_TO_ZERO = 1e-30, 1e-4


def as_bits(rows: Array, count: int) -> int:
    mask = np.zeros(count, bool)
    mask[rows] = True
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def _where(cells: Cells, holds: Array, count: int) -> int:
    return as_bits(cells.rows[holds[:, 0] if holds.shape[1] == 1 else holds.any(axis=1)], count)


class Probe:
    def __init__(self, *sources: Source) -> None:
        self.sources = sources

    def observe(self, frame: Frame, wanted: Collection[int]) -> dict[int, int]:
        """The rows of each wanted event. One that no row has may be left out."""
        raise NotImplementedError


class Truth(Probe):
    """A condition holds, or fails, in some cell."""

    def observe(self, frame: Frame, wanted: Collection[int]) -> dict[int, int]:
        cells = frame.cells(self.sources[0])
        holds = cells.values != 0
        return {FALSE: _where(cells, ~holds, frame.count), TRUE: _where(cells, holds, frame.count)}


class Padding(Probe):
    """A sequence is nothing but padding."""

    def observe(self, frame: Frame, wanted: Collection[int]) -> dict[int, int]:
        cells = frame.cells(self.sources[0])
        values = cells.values
        is_item = values != b"" if values.dtype == object else (values != 0) & (values != -1)
        return {TRUE: as_bits(cells.rows, frame.count) & ~_where(cells, is_item, frame.count)}


class Keys(Probe):
    """A value is one of the keys, such as the words of a vocabulary or the row numbers of a table."""

    def __init__(self, sources: Sequence[Source], keys: Sequence[Any], entries: Array | None = None) -> None:
        super().__init__(*sources)
        self.keys = keys
        self.entries = entries  # what is stored under each key

    def observe(self, frame: Frame, wanted: Collection[int]) -> dict[int, int]:
        found: dict[int, int] = defaultdict(int)
        for cells in map(frame.cells, self.sources):
            for row, event in zip(cells.rows.repeat(cells.values.shape[1]).tolist(), self._events(cells), strict=True):
                if event in wanted:
                    found[event] |= 1 << row
        return found

    def _events(self, cells: Cells) -> list[int]:
        if isinstance(self.keys, range):
            positions: list[int] = np.nan_to_num(cells.values, nan=-1).clip(-1, 2**40).astype(int).ravel().tolist()
            return positions
        return list(map(self._places.get, cells.values.ravel().tolist(), repeat(-1)))

    @cached_property
    def _places(self) -> dict[Any, int]:
        return {key: place for place, key in enumerate(self.keys)}


class Threshold(Probe):
    """A value is as near to a limit as it can be, from below or from above. The limit itself belongs to one side.

    The limit is a number or a second source. Without `cell`, any cell of the value will do.
    """

    def __init__(
        self, value: Source, limit: Source | float, limit_is_above: bool, is_exact: bool, cell: int | None = None
    ) -> None:
        super().__init__(value, *([] if isinstance(limit, float) else [limit]))
        if isinstance(limit, float) and 0 < abs(limit) < TINY:
            limit, limit_is_above = 0.0, limit < 0
        self.is_exact = is_exact
        self._limit, self._limit_is_above, self._cell = limit, limit_is_above, cell
        self._step: float | None = None  # between neighbouring values, or 0 for neighbouring floats
        self._nearest = {BELOW: 0.0, ABOVE: 0.0}

    def observe(self, frame: Frame, wanted: Collection[int]) -> dict[int, int]:
        cells, gaps, is_above = self._gaps(frame)
        if self._step is None:
            self._step = self._usual_step(cells.values, gaps)
        distances, found = np.abs(gaps), {}
        for side, is_on_side in ((BELOW, ~is_above), (ABOVE, is_above)):
            has_limit = self._limit_is_above == (side == ABOVE)
            step = self._step or self._float_step(cells.values - gaps, has_limit)
            is_near = (distances < step if has_limit else distances <= step) | (distances <= self._nearest[side])
            found[side] = _where(cells, is_near & is_on_side, frame.count)
        if MISSING in wanted:
            found[MISSING] = _where(cells, np.isnan(gaps), frame.count)
        return found

    def cells_above(self, frame: Frame) -> Array:
        """How many each row has. Between two rows that differ in this lies the threshold."""
        cells, _, is_above = self._gaps(frame)
        return np.bincount(cells.rows, is_above.sum(axis=1), frame.count)

    def settle(self, frame: Frame, rows: Sequence[int]) -> None:
        """No input lies between these rows, so the value gets no nearer to the limit than it is in them."""
        cells, gaps, is_above = self._gaps(frame)
        own = np.isin(cells.rows, rows)[:, None] & np.isfinite(gaps)
        for side, is_on_side in ((BELOW, ~is_above), (ABOVE, is_above)):
            if (distances := np.abs(gaps[own & is_on_side])).size:
                self._nearest[side] = float(distances.min())

    def _gaps(self, frame: Frame) -> tuple[Cells, Array, Array]:
        cells = frame.cells(self.sources[0])
        if self._cell is not None:
            cells = cells._replace(values=cells.values[:, self._cell, None])
        limit: Array | float = self._limit if isinstance(self._limit, float) else frame.cells(self._limit).values
        with np.errstate(all="ignore"):
            limit = np.asarray(limit, np.float32 if cells.values.dtype == np.float32 else np.float64)
            gaps = cells.values.astype(np.float64) - limit
        return cells, gaps, gaps >= 0 if self._limit_is_above else gaps > 0

    def _usual_step(self, values: Array, gaps: Array) -> float:
        """Taken from the first rows, which are random."""
        finite = np.isfinite(gaps)
        if (values[finite] % 1 == 0).all():
            return 1.0
        size = max(np.median(np.abs(gaps[finite])), np.median(np.abs((values - gaps)[finite])))
        return 0.0 if self.is_exact else float(_INEXACT_MARGIN * size)

    def _float_step(self, limits: Array, has_limit: bool) -> Array:
        sizes = np.abs(self._limit if isinstance(self._limit, float) else limits)
        steps = np.spacing(np.asarray(sizes, np.float32)).astype(np.float64)
        return np.where(sizes < TINY, TINY if has_limit else 2 * NEXT_TO_ZERO, steps)
