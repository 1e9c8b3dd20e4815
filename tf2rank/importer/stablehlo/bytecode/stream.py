"""The numbers, lists and sections that MLIR bytecode is made of."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from tf2rank.importer.stablehlo.module import DamagedModule

_Item = TypeVar("_Item")


class Stream:
    """A stretch of the file. Nothing is copied, and nothing is read past its end."""

    __slots__ = ("_data", "_end", "_position")

    def __init__(self, data: bytes, start: int = 0, end: int | None = None) -> None:
        self._data, self._position, self._end = data, start, len(data) if end is None else end

    @property
    def remaining(self) -> int:
        return self._end - self._position

    def _advance(self, count: int) -> int:
        start = self._position
        if count > self._end - start:
            raise DamagedModule(f"it is cut short at byte {self._end:,}")
        self._position = start + count
        return start

    def byte(self) -> int:
        return self._data[self._advance(1)]

    def raw(self, count: int) -> memoryview:
        start = self._advance(count)
        return memoryview(self._data)[start : start + count]

    def part(self, count: int) -> Stream:
        start = self._advance(count)
        return Stream(self._data, start, start + count)

    def copy(self) -> Stream:
        return Stream(self._data, self._position, self._end)

    def number(self) -> int:
        """The first byte's trailing zeros count the bytes that follow it."""
        first = self.byte()
        if first & 1:
            return first >> 1
        if not first:
            return int.from_bytes(self.raw(8), "little")
        length = (first & -first).bit_length()
        return (int.from_bytes(self.raw(length - 1), "little") << 8 | first) >> length

    def signed(self) -> int:
        number = self.number()
        return number >> 1 ^ -(number & 1)

    def flagged(self) -> tuple[int, bool]:
        number = self.number()
        return number >> 1, bool(number & 1)

    def repeat(self, count: int, read: Callable[[], _Item]) -> tuple[_Item, ...]:
        if count > self.remaining:  # each item takes at least a byte
            raise DamagedModule(f"it lists {count:,} items in {self.remaining:,} bytes")
        return tuple([read() for _ in range(count)])

    def many(self, read: Callable[[], _Item]) -> tuple[_Item, ...]:
        return self.repeat(self.number(), read)

    def terminated(self) -> str:
        end = self._data.find(b"\0", self._position, self._end)
        return text(self.raw((self._end if end < 0 else end) + 1 - self._position)[:-1])

    def section(self) -> tuple[int, Stream]:
        code, length = self.byte(), self.number()
        if code & 0x80:
            alignment = self.number()
            self._advance(-self._position % max(alignment, 1))
        return code & 0x7F, self.part(length)


def text(data: memoryview) -> str:
    return str(data, "utf-8", "replace")


def entry(table: Sequence[_Item], index: int, kind: str) -> _Item:
    if index >= len(table):
        raise DamagedModule(f"it refers to {kind} {index:,} of {len(table):,}")
    return table[index]
