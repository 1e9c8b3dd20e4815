"""Writes LLVM functions as text, which is several times quicker than building llvmlite's objects.

Values have Python's operators. A scalar that meets a vector is repeated in each lane, and so is a Python number.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from tf2rank.machine.target import BYTES, Kind

_FLOAT_TESTS = {"==": "oeq", "!=": "une", "<": "olt", "<=": "ole", ">": "ogt", ">=": "oge"}
_INTEGER_TESTS = {"==": "eq", "!=": "ne", "<": "slt", "<=": "sle", ">": "sgt", ">=": "sge"}


def type_name(kind: Kind, lanes: int) -> str:
    return kind if lanes == 1 else f"<{lanes} x {kind}>"


@dataclass(frozen=True, eq=False)
class Value:
    code: Function
    name: str
    kind: Kind
    lanes: int = 1

    @property
    def type(self) -> str:
        return type_name(self.kind, self.lanes)

    @property
    def is_float(self) -> bool:
        return self.kind in ("float", "double")

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def like(self, number: float) -> Value:
        return self.code.number(number, self.kind, self.lanes)

    def spread(self, lanes: int) -> Value:
        if self.lanes == lanes:
            return self
        vector = type_name(self.kind, lanes)
        first = self.code.emit(f"insertelement {vector} poison, {self}, i32 0", self.kind, lanes)
        shuffle = f"shufflevector {first}, {vector} poison, <{lanes} x i32> zeroinitializer"
        return self.code.emit(shuffle, self.kind, lanes)

    def alike(self, *others: Value | float) -> list[Value]:
        """This value and the others, all with the same number of lanes."""
        lanes = max(value.lanes for value in (self, *others) if isinstance(value, Value))
        return [
            value.spread(lanes) if isinstance(value, Value) else self.code.number(value, self.kind, lanes)
            for value in (self, *others)
        ]

    def binary(self, instruction: str, other: Value | float) -> Value:
        left, right = self.alike(other)
        return self.code.emit(f"{instruction} {left}, {right.name}", self.kind, left.lanes)

    def compare(self, test: str, other: Value | float) -> Value:
        left, right = self.alike(other)
        instruction = f"fcmp {_FLOAT_TESTS[test]}" if self.is_float else f"icmp {_INTEGER_TESTS[test]}"
        return self.code.emit(f"{instruction} {left}, {right.name}", "i1", left.lanes)

    def __add__(self, other: Value | float) -> Value:
        return self.binary("fadd" if self.is_float else "add", other)

    def __sub__(self, other: Value | float) -> Value:
        return self.binary("fsub" if self.is_float else "sub", other)

    def __mul__(self, other: Value | float) -> Value:
        return self.binary("fmul" if self.is_float else "mul", other)

    def __truediv__(self, other: Value | float) -> Value:
        return self.binary("fdiv" if self.is_float else "sdiv", other)

    def __mod__(self, other: Value | float) -> Value:
        return self.binary("frem" if self.is_float else "srem", other)

    def __and__(self, other: Value | int) -> Value:
        return self.binary("and", other)

    def __or__(self, other: Value | int) -> Value:
        return self.binary("or", other)

    def __lshift__(self, other: int) -> Value:
        return self.binary("shl", other)

    def __rshift__(self, other: int) -> Value:
        return self.binary("ashr", other)

    def __invert__(self) -> Value:
        return self.binary("xor", 1)

    def __neg__(self) -> Value:
        return self.code.emit(f"fneg {self}", self.kind, self.lanes)

    def __lt__(self, other: Value | float) -> Value:
        return self.compare("<", other)

    def __le__(self, other: Value | float) -> Value:
        return self.compare("<=", other)

    def __gt__(self, other: Value | float) -> Value:
        return self.compare(">", other)

    def __ge__(self, other: Value | float) -> Value:
        return self.compare(">=", other)

    def equals(self, other: Value | float) -> Value:
        return self.compare("==", other)

    def differs(self, other: Value | float) -> Value:
        return self.compare("!=", other)

    def choose(self, then: Value | float, otherwise: Value | float) -> Value:
        """Of a truth value. At least one of the two must be a `Value`."""
        if isinstance(then, Value):
            first, second, test = then.alike(otherwise, self)
        else:
            assert isinstance(otherwise, Value)
            second, first, test = otherwise.alike(then, self)
        return self.code.emit(f"select {test}, {first}, {second}", first.kind, first.lanes)

    def at_most(self, limit: Value | float) -> Value:
        """NaN stays NaN."""
        return (self > limit).choose(limit, self)

    def to(self, kind: Kind) -> Value:
        """The same number as another kind. A float must be in range to become an integer."""
        if kind == self.kind:
            return self
        unsigned = self.kind in ("i1", "i8")
        narrows = self.kind != "i1" and BYTES[kind] < BYTES[self.kind]
        if kind not in ("float", "double"):
            cast = "fptosi" if self.is_float else "trunc" if narrows else "zext" if unsigned else "sext"
        elif self.is_float:
            cast = "fptrunc" if narrows else "fpext"
        else:
            cast = "uitofp" if unsigned else "sitofp"
        return self.code.emit(f"{cast} {self} to {type_name(kind, self.lanes)}", kind, self.lanes)

    def bits_as(self, kind: Kind) -> Value:
        return self.code.emit(f"bitcast {self} to {type_name(kind, self.lanes)}", kind, self.lanes)

    def intrinsic(self, name: str, *others: Value | float) -> Value:
        """One of LLVM's functions whose arguments and result all have one type."""
        arguments = self.alike(*others)
        return self.code.call(f"llvm.{name}.{arguments[0].suffix}", self.kind, *arguments, lanes=arguments[0].lanes)

    def times_plus(self, factor: Value | float, addend: Value | float) -> Value:
        """In one instruction, rounded once, where the processor has it."""
        return self.intrinsic("fmuladd", factor, addend)

    @property
    def suffix(self) -> str:
        """The type as it is spelt in the names of intrinsics."""
        element = {"float": "f32", "double": "f64", "ptr": "p0"}.get(self.kind, self.kind)
        return element if self.lanes == 1 else f"v{self.lanes}{element}"

    def moved(self, cells: Value | int, kind: Kind = "i8") -> Value:
        """Of a pointer. A vector of distances gives a vector of pointers."""
        if isinstance(cells, int):
            return self.moved(self.code.number(cells), kind) if cells else self
        return self.code.emit(f"getelementptr {kind}, {self}, {cells}", "ptr", max(self.lanes, cells.lanes))

    def load(self, kind: Kind, lanes: int = 1) -> Value:
        """Of a pointer: neighbouring cells. Of a vector of pointers: one cell from each."""
        if self.lanes == 1:
            return self.code.emit(f"load {type_name(kind, lanes)}, {self}, align {BYTES[kind]}", kind, lanes)
        zeros, everywhere = self.code.number(0, kind, self.lanes), self.code.number(1, "i1", self.lanes)
        name = f"llvm.masked.gather.{zeros.suffix}.{self.suffix}"
        return self.code.call(name, kind, self, self.code.number(1, "i32"), everywhere, zeros, lanes=self.lanes)

    def store(self, value: Value) -> None:
        if self.lanes == 1:
            self.code.line(f"store {value}, {self}, align {BYTES[value.kind]}")
        else:
            name = f"llvm.masked.scatter.{value.suffix}.{self.suffix}"
            self.code.run(name, value, self, self.code.number(1, "i32"), self.code.number(1, "i1", self.lanes))

    def word(self, position: Value | int, kind: Kind = "i64") -> Value:
        """Of a pointer to a table of 8-byte entries."""
        return self.moved(position, "i64").load(kind)


class Variable:
    """A value that can be replaced. LLVM keeps it in a register."""

    def __init__(self, initial: Value) -> None:
        self._initial = initial
        self._place = initial.code.allocate(initial.type)
        self.set(initial)

    def get(self) -> Value:
        initial = self._initial
        return initial.code.emit(f"load {initial.type}, {self._place}", initial.kind, initial.lanes)

    def set(self, value: Value) -> None:
        value.code.line(f"store {value.spread(self._initial.lanes)}, {self._place}")


class Function:
    def __init__(self, name: str, result: str, parameters: Sequence[Kind], is_optimised: bool = True) -> None:
        self.parameters = [Value(self, f"%p{position}", kind) for position, kind in enumerate(parameters)]
        self.declarations: dict[str, str] = {}
        self.name = name
        self._result = result
        self._attributes = "#0" if is_optimised else "#0 noinline optnone"
        self._allocations: list[str] = []
        self._lines: list[str] = []
        self._names = 0

    def text(self) -> str:
        head = f"define {self._result} @{self.name}({', '.join(map(str, self.parameters))}) {self._attributes} {{"
        end = "ret void" if self._result == "void" else "unreachable"
        return "\n".join([head, *self._allocations, *self._lines, end, "}"])

    def new_name(self) -> str:
        self._names += 1
        return f"v{self._names}"

    def line(self, instruction: str) -> None:
        self._lines.append(instruction)

    def emit(self, instruction: str, kind: Kind, lanes: int = 1) -> Value:
        name = f"%{self.new_name()}"
        self._lines.append(f"{name} = {instruction}")
        return Value(self, name, kind, lanes)

    def allocate(self, content: str) -> Value:
        name = f"%{self.new_name()}"
        self._allocations.append(f"{name} = alloca {content}")
        return Value(self, name, "ptr")

    def number(self, number: float, kind: Kind = "i64", lanes: int = 1) -> Value:
        if kind in ("float", "double"):
            exact = number if kind == "double" else struct.unpack("f", struct.pack("f", number))[0]
            text = f"0x{struct.pack('>d', exact).hex()}"
        else:
            text = "null" if kind == "ptr" else str(int(number))
        return Value(self, text if lanes == 1 else f"splat ({kind} {text})", kind, lanes)

    def ramp(self, lanes: int, step: int, kind: Kind = "i64") -> Value:
        """The vector 0, step, 2 * step..."""
        return Value(self, f"<{', '.join(f'{kind} {lane * step}' for lane in range(lanes))}>", kind, lanes)

    def call(self, name: str, kind: Kind, *arguments: Value, lanes: int = 1) -> Value:
        return self.emit(self._call(name, type_name(kind, lanes), arguments), kind, lanes)

    def run(self, name: str, *arguments: Value) -> None:
        """Call a function that returns nothing."""
        self.line(self._call(name, "void", arguments))

    def _call(self, name: str, result: str, arguments: Sequence[Value]) -> str:
        self.declarations[name] = f"declare {result} @{name}({', '.join(value.type for value in arguments)})"
        return f"call {result} @{name}({', '.join(map(str, arguments))})"

    def place(self, label: str) -> None:
        """Start the block with this name, into which the code so far runs."""
        self.line(f"br label %{label}\n{label}:")

    def jump(self, label: str, condition: Value | None = None) -> None:
        after = self.new_name()
        self.line(f"br label %{label}" if condition is None else f"br {condition}, label %{label}, label %{after}")
        self.line(f"{after}:")

    def leave(self, result: Value) -> None:
        self.line(f"ret {result}\n{self.new_name()}:")

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        body, after = self.new_name(), self.new_name()
        self.line(f"br {condition}, label %{body}, label %{after}\n{body}:")
        yield
        self.line(f"br label %{after}\n{after}:")

    @contextmanager
    def repeat(self) -> Iterator[Variable]:
        """Run the body once, and again whenever it has set the variable to true."""
        body, after = self.new_name(), self.new_name()
        self.line(f"br label %{body}\n{body}:")
        again = Variable(self.number(0, "i1"))
        yield again
        self.line(f"br {again.get()}, label %{body}, label %{after}\n{after}:")

    @contextmanager
    def loop(self, stop: Value | int, start: Value | int = 0, step: int = 1) -> Iterator[Value]:
        first, end = (self.number(bound) if isinstance(bound, int) else bound for bound in (start, stop))
        if isinstance(start, int) and isinstance(stop, int) and start < stop <= start + step:
            yield first
            return
        counter = Variable(first)
        with self.when(first < end), self.repeat() as again:
            index = counter.get()
            yield index
            following = index.binary("add nsw", step)
            counter.set(following)
            again.set(following < end)


def module_text(functions: Sequence[Function], vector_bits: int) -> str:
    declarations = {name: text for function in functions for name, text in function.declarations.items()}
    for function in functions:
        declarations.pop(function.name, None)
    widths = f'"min-legal-vector-width"="{vector_bits}" "prefer-vector-width"="{vector_bits}"'
    attributes = f"attributes #0 = {{ nounwind {widths} }}"
    return "\n".join([*(function.text() for function in functions), *declarations.values(), attributes])
