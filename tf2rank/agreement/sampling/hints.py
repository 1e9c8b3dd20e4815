"""What a model says about the values that it expects.

Cells are followed through the model as numbered traces. Each stands for `scale * cell + offset` of one feature's cell,
so a constant that a trace meets can be worked back to a value of the feature. Trace 0 is anything else.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tf2rank.agreement.coverage.probes import TINY
from tf2rank.agreement.mentions import TYPE_LIMITS
from tf2rank.encoding.interface import Feature
from tf2rank.ir.tensor import Array

_MOST_TRACES = 1 << 24  # they travel through float32 cells
_MOST_EDGES = 1 << 16  # noted from one comparison


@dataclass
class FeatureHints:
    """The arrays have one entry for each cell of the feature."""

    feature: Feature
    centre: Array
    spread: Array  # NaN if the model does not scale the cell
    count: Array  # of the rows in the table that the cell indexes, or infinity
    takes_nan: Array
    is_positive: Array  # its logarithm or root is taken
    edges: dict[int, list[float]] = field(default_factory=lambda: defaultdict(list))
    words: list[Any] = field(default_factory=list)  # vocabulary entries: bytes, or integers
    is_hashed: bool = False
    is_numeral: bool = False
    separator: bytes | None = None  # if it is split into words
    longest_list: int | None = None
    group: str = ""  # lists of one group have the same length in a row


class Hints:
    def __init__(self, features: tuple[Feature, ...]) -> None:
        self._features = features
        self._starts = np.cumsum([1, *(feature.width for feature in features)])
        size = int(self._starts[-1])
        self._cell, self._scale, self._offset = np.arange(size), np.ones(size), np.zeros(size)
        self._used = size
        self._centre, self._spread, self._count = np.zeros(size), np.full(size, np.nan), np.full(size, np.inf)
        self._takes_nan, self._is_positive = np.zeros(size, bool), np.zeros(size, bool)
        self.of: dict[str, FeatureHints] = {}
        self.first_traces: dict[str, Array] = {}
        for feature, start in zip(features, self._starts.tolist(), strict=False):
            own = slice(start, start + feature.width)
            centre, spread, count = self._centre[own], self._spread[own], self._count[own]
            self.of[feature.name] = FeatureHints(
                feature, centre, spread, count, self._takes_nan[own], self._is_positive[own], group=feature.name
            )
            self.first_traces[feature.name] = np.arange(own.start, own.stop)

    def scaled(self, traces: Array, scale: Array | float, offset: Array | float) -> Array:
        """The traces of `scale * traces + offset`. The last scaling of a cell is taken to make it about normal."""
        traces, scale, offset = np.broadcast_arrays(traces, scale, offset)
        usable = (traces > 0) & (scale != 0) & np.isfinite(scale) & np.isfinite(offset)
        old, result = traces[usable], np.zeros(traces.shape, np.intp)
        new = slice(self._used, self._used + len(old))
        if new.stop > _MOST_TRACES:
            return result
        if new.stop > len(self._cell):
            self._cell = np.resize(self._cell, 2 * new.stop)
            self._scale, self._offset = np.resize(self._scale, 2 * new.stop), np.resize(self._offset, 2 * new.stop)
        self._used = new.stop
        result[usable] = np.arange(new.start, new.stop)
        cells = self._cell[new] = self._cell[old]
        scales = self._scale[new] = self._scale[old] * scale[usable]
        self._offset[new] = self._offset[old] * scale[usable] + offset[usable]
        self._centre[cells], self._spread[cells] = -self._offset[new] / scales, 1 / np.abs(scales)
        return result

    def either(self, first: Array, second: Array) -> Array:
        """Of two forms of one cell, such as an id and that id counted from the end: the plainer."""
        return np.where(self._cell[first] == self._cell[second], np.minimum(first, second), 0)

    def compared(self, traces: Array, values: Array | float) -> None:
        traces, values = np.broadcast_arrays(traces, values)
        usable = (traces > 0) & (np.abs(values) < 1e30) & ~np.isin(np.abs(values), list(TYPE_LIMITS))
        step = np.count_nonzero(usable) // _MOST_EDGES + 1
        traces, values = traces[usable][::step], values[usable][::step]
        edges, cells = (values - self._offset[traces]) / self._scale[traces], self._cell[traces]
        edges[np.abs(edges) < TINY] = 0
        owners = self._starts.searchsorted(cells, "right") - 1
        for owner, cell, edge in zip(
            owners.tolist(), (cells - self._starts[owners]).tolist(), edges.tolist(), strict=True
        ):
            self.of[self._features[owner].name].edges[cell].append(edge)

    def indexes(self, traces: Array, count: float) -> None:
        traces = traces[(traces > 0) & (self._scale[traces] == 1) & (self._offset[traces] == 0)]
        np.minimum.at(self._count, self._cell[traces], count)

    def tested_for_nan(self, traces: Array) -> None:
        self._takes_nan[self._cell[traces]] = True

    def must_be_positive(self, traces: Array) -> None:
        self._is_positive[self._cell[traces]] = True

    def belong_together(self, names: list[str]) -> None:
        groups = [self.of[name].group for name in names if self.of[name].feature.is_list]
        for hints in self.of.values() if len(set(groups)) > 1 else ():
            if hints.group in groups:
                hints.group = groups[0]
