"""Where scratch buffers lie, and how many rows make a tile."""

import math
from collections import defaultdict
from collections.abc import Sequence

from tf2rank.machine.target import BYTES
from tf2rank.runtime.codegen.driver import ALIGNMENT
from tf2rank.runtime.lowering.axes import Step
from tf2rank.runtime.lowering.cells import Buffer

_TILE_ROWS = (96, 48, 24, 12, 6, 3, 2, 1)  # whole blocks of a matrix product, where memory allows
_TILE_BYTES = 256 << 10  # stays in the second-level cache beside the weights
_LARGEST_TILE_BYTES = 8 << 20


class Memory:
    """Gives each scratch buffer an offset. One that no later step reads passes its place on to another of its size."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps = [[view.buffer for view in step.arguments if view.buffer.size] for step in steps]
        self._last_use = {buffer: position for position, buffers in enumerate(self._steps) for buffer in buffers}
        self.offsets: dict[Buffer, int] = {}
        self.call_bytes = self._place(per_row=False, rows=1)
        row_bytes = self._place(per_row=True, rows=ALIGNMENT) // ALIGNMENT
        self.tile_rows = next(
            rows
            for rows in _TILE_ROWS
            if rows * row_bytes <= (_TILE_BYTES if rows > 12 else _LARGEST_TILE_BYTES) or rows == 1
        )
        self.tile_bytes = self._place(per_row=True, rows=self.tile_rows)

    def _place(self, per_row: bool, rows: int) -> int:
        end = 0
        sizes: dict[Buffer, int] = {}
        vacant: defaultdict[int, list[int]] = defaultdict(list)
        for position, buffers in enumerate(self._steps):
            used = [buffer for buffer in dict.fromkeys(buffers) if buffer.per_row == per_row]
            for buffer in used:
                if buffer not in sizes:
                    size = sizes[buffer] = math.ceil(rows * buffer.size * BYTES[buffer.kind] / ALIGNMENT) * ALIGNMENT
                    self.offsets[buffer], end = (vacant[size].pop(), end) if vacant[size] else (end, end + size)
            for buffer in used:
                if self._last_use[buffer] == position:
                    vacant[sizes[buffer]].append(self.offsets[buffer])
        return end
