"""Where a kernel stands in each of its arguments."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from tf2rank.machine.builder import Function, Value
from tf2rank.machine.target import Kind
from tf2rank.runtime.kernels import Axis


def kernel_function(name: str) -> Function:
    """Every kernel takes a number of rows, a table of base addresses, and a base and an offset for each argument."""
    return Function(name, "void", ["i64", "ptr", "ptr"])


@dataclass(frozen=True)
class Cursor:
    code: Function
    kinds: tuple[Kind, ...]
    pointers: tuple[Value, ...]

    # One read or write covers `lanes` cells of each argument, these distances apart.
    lanes: int = 1
    lane_strides: tuple[int, ...] = ()

    @staticmethod
    def at_start(code: Function, kinds: tuple[Kind, ...]) -> Cursor:
        _, bases, places = code.parameters
        pointers = [
            bases.word(places.word(2 * argument), "ptr").moved(places.word(2 * argument + 1))
            for argument in range(len(kinds))
        ]
        return Cursor(code, kinds, tuple(pointers))

    @property
    def rows(self) -> Value:
        return self.code.parameters[0]

    def turns(self, axis: Axis) -> Value | int:
        return self.rows * axis.size if axis.per_row else axis.size

    def moved(self, strides: Sequence[int], turns: Value | int) -> Cursor:
        pointers = [
            pointer.moved(turns * stride, kind) if stride else pointer
            for pointer, stride, kind in zip(self.pointers, strides, self.kinds, strict=True)
        ]
        return replace(self, pointers=tuple(pointers))

    def across(self, axis: Axis, lanes: int) -> Cursor:
        return replace(self, lanes=lanes, lane_strides=axis.strides)

    @contextmanager
    def along(self, axes: Sequence[Axis]) -> Iterator[Cursor]:
        """Nested loops, the last axis innermost."""
        cursor = self
        with ExitStack() as loops:
            for axis in axes:
                cursor = cursor.moved(axis.strides, loops.enter_context(self.code.loop(self.turns(axis))))
            yield cursor

    def read(self, argument: int, distance: Value | None = None) -> Value:
        """A scalar if all lanes read the same cell. `distance` moves each lane by that many cells."""
        pointer, kind = self.pointers[argument], self.kinds[argument]
        if distance is not None:
            pointer = pointer.moved(distance, kind)
        stride = self.lane_strides[argument] if self.lanes > 1 else 0
        if stride == 0:
            return pointer.load(kind)
        if stride == 1 and pointer.lanes == 1:
            return pointer.load(kind, self.lanes)
        return pointer.moved(self.code.ramp(self.lanes, stride), kind).load(kind)

    def write(self, value: Value) -> None:
        pointer, kind = self.pointers[0], self.kinds[0]
        if self.lanes > 1 and self.lane_strides[0] != 1:
            pointer = pointer.moved(self.code.ramp(self.lanes, self.lane_strides[0]), kind)
        pointer.store(value.to(kind).spread(self.lanes))
