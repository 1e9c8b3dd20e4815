"""Arrays inside a routine. All of its reading and writing of memory is here, each access behind its check."""

from __future__ import annotations

from typing import NamedTuple

from tf2rank.machine.builder import Value, Variable, type_name
from tf2rank.machine.target import BYTES, Kind

DECLINE = "decline"  # the label at which a routine gives up

# An object's header ends with its type. In a bytes object the length follows, and the content comes last.
_HEADER_BYTES, _BYTES_START = object.__basicsize__, bytes.__basicsize__ - 1


class View(NamedTuple):
    start: Value
    length: Value
    kind: Kind
    is_writable: bool = False

    def _need_at_most(self, number: Value, limit: Value) -> None:
        """Compared without signs, so that a negative number is too large."""
        code = self.start.code
        code.jump(DECLINE, code.emit(f"icmp ugt {number}, {limit.name}", "i1"))

    def _cell(self, index: Value) -> Value:
        code = self.start.code
        code.jump(DECLINE, code.emit(f"icmp uge {index}, {self.length.name}", "i1"))
        return self.start.moved(index, self.kind)

    def part(self, start: Value, stop: Value) -> View:
        self._need_at_most(stop, self.length)
        self._need_at_most(start, stop)
        return self._replace(start=self.start.moved(start, self.kind), length=stop - start)

    def read(self, index: Value) -> Value:
        cell = self.start.code.emit(f"load {self.kind}, {self._cell(index)}, align 1", self.kind)
        return cell.to("i64") if self.kind == "i8" else cell

    def write(self, index: Value, value: Value) -> None:
        if value.lanes > 1:
            raise TypeError("a routine writes a vector to one cell")
        self._store(self._cell(index), value)

    def read_lanes(self, start: Value, lanes: int) -> Value:
        first = self.part(start, start + lanes).start
        return self.start.code.emit(f"load {type_name(self.kind, lanes)}, {first}, align 1", self.kind, lanes)

    def write_lanes(self, start: Value, vector: Value) -> None:
        self._store(self.part(start, start + vector.lanes).start, vector)

    def _store(self, place: Value, value: Value) -> None:
        if not self.is_writable:
            raise TypeError("a routine writes to an array whose type does not start with Out")
        self.start.code.line(f"store {value.to(self.kind)}, {place}, align 1")

    def read_as(self, kind: Kind, start: Value) -> Value:
        """Of bytes."""
        return self.start.code.emit(f"load {kind}, {self.part(start, start + BYTES[kind]).start}, align 1", kind)

    def copy(self, start: Value, source: View) -> None:
        if not (self.is_writable and self.kind == source.kind == "i8"):
            raise TypeError("a routine copies from Bytes to OutBytes")
        code, target = self.start.code, self.part(start, start + source.length)
        code.run("llvm.memmove.p0.p0.i64", target.start, source.start, source.length, code.number(0, "i1"))

    def text_at(self, index: Value) -> tuple[View, Value]:
        """Of objects. Each keeps its text alive, and the array keeps them alive, since the GIL is held."""
        code, item = self.start.code, self.read(index)
        code.jump(DECLINE, item.equals(0))
        kind = item.moved(_HEADER_BYTES - 8).load("ptr")
        is_str = kind.equals(address_of(str, item))
        code.jump(DECLINE, ~(is_str | kind.equals(address_of(bytes, item))))
        length = code.allocate("i64")
        text = Variable(code.number(0, "ptr"))
        with code.when(is_str):
            text.set(code.call("PyUnicode_AsUTF8AndSize", "ptr", item, length))
        with code.when(~is_str):
            length.store(item.moved(_HEADER_BYTES).load("i64"))
            text.set(item.moved(_BYTES_START))
        code.jump(DECLINE, text.get().equals(0))
        return View(text.get(), length.load("i64"), "i8"), is_str.to("i64")


def address_of(built_in_type: type, beside: Value) -> Value:
    return beside.code.emit(f"inttoptr i64 {id(built_in_type)} to ptr", "ptr")
