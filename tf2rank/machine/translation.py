"""The body of a routine, from Python's syntax tree to LLVM."""

from __future__ import annotations

import ast
import builtins
import inspect
import operator
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from tf2rank.errors import SetupError
from tf2rank.machine import routines
from tf2rank.machine.builder import Function, Value, Variable
from tf2rank.machine.views import DECLINE, View

_COMPARISONS = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_OPERATORS: dict[type, Callable[[Value, Value], Value]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: lambda left, right: left.binary("xor", right),
    ast.LShift: lambda left, right: left.binary("shl", right & 63),
    ast.RShift: lambda left, right: left.binary("lshr", right & 63),
}


def _remainder(dividend: Value, divisor: Value) -> Value:
    dividend.code.jump(DECLINE, divisor.equals(0))
    return dividend.binary("urem", divisor)


_BUILT_IN: dict[object, Callable[..., Any]] = {
    len: lambda view: view.length,
    min: lambda left, right: (left < right).choose(left, right),
    max: lambda left, right: (left > right).choose(left, right),
    float: lambda value: value.to("double"),
    routines.load32: lambda view, start: view.read_as("i32", start).to("i64") & 0xFFFFFFFF,
    routines.load64: lambda view, start: view.read_as("i64", start),
    routines.load_vector: lambda view, start: view.read_lanes(start, routines.LANES).to("double"),
    routines.store_vector: View.write_lanes,
    routines.remainder: _remainder,
    routines.copy: View.copy,
    routines.text_at: View.text_at,
}


def definition_of(function: Callable[..., Any]) -> ast.FunctionDef:
    return _definitions(function.__module__)[function.__name__]


@cache
def _definitions(module: str) -> dict[str, ast.FunctionDef]:
    try:
        tree = ast.parse(inspect.getsource(sys.modules[module]))
    except OSError as error:
        raise SetupError(f"the source of {module} is missing; install it, or use the engine 'numpy'") from error
    return {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}


def inlined(code: Function, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    """Writes the function's body, and gives what it returns: a Value, a View, a tuple of those, or None."""
    return _Body(code, function).write(arguments)


class _Place:
    """A variable. It keeps the type of its first value."""

    def __init__(self, value: Any) -> None:
        self._first = value
        self._variables = [Variable(part) for part in _parts(value)]

    def set(self, value: Any) -> None:
        if _type_of(value) != _type_of(self._first):
            raise TypeError(f"a routine's variable holds {_type_of(self._first)} and then {_type_of(value)}")
        for variable, part in zip(self._variables, _parts(value), strict=True):
            variable.set(part)

    def get(self) -> Any:
        parts = (variable.get() for variable in self._variables)

        def like(value: Any) -> Any:
            if isinstance(value, View):
                return value._replace(start=next(parts), length=next(parts))
            return tuple(map(like, value)) if isinstance(value, tuple) else next(parts)

        return like(self._first)


def _parts(value: Any) -> list[Value]:
    if isinstance(value, View):
        return [value.start, value.length]
    return [part for item in value for part in _parts(item)] if isinstance(value, tuple) else [value]


def _type_of(value: Any) -> Any:
    if isinstance(value, View):
        return value.kind, value.is_writable
    return tuple(map(_type_of, value)) if isinstance(value, tuple) else (value.kind, value.lanes)


class _Body:
    def __init__(self, code: Function, function: Callable[..., Any]) -> None:
        self._code = code
        self._definition = definition_of(function)
        self._globals = vars(builtins) | function.__globals__
        self._places: dict[str, _Place] = {}
        self._loops: list[tuple[str, str]] = []  # the labels for `continue` and `break`
        self._end = code.new_name()

    def write(self, arguments: Sequence[Any]) -> Any:
        for parameter, argument in zip(self._definition.args.args, arguments, strict=True):
            self._set(parameter.arg, argument)
        self._statements(self._definition.body)
        if "return" in self._places:
            self._code.jump(DECLINE)  # it ran off its end with nothing to return
        self._code.place(self._end)
        return self._places["return"].get() if "return" in self._places else None

    def _set(self, name: str, value: Any) -> None:
        if name in self._places:
            self._places[name].set(value)
        else:
            self._places[name] = _Place(value)

    def _statements(self, statements: Sequence[ast.stmt]) -> None:
        code = self._code
        for statement in statements:
            match statement:
                case ast.Expr(ast.Constant()):
                    pass
                case ast.Expr(value):
                    self._value(value)
                case ast.Assign(targets, value):
                    result = self._value(value)
                    for target in targets:
                        self._assign(target, result)
                case ast.AugAssign(target, op, value):
                    self._assign(target, self._value(ast.BinOp(target, op, value)))
                case ast.Assert(test):
                    code.jump(DECLINE, ~self._truth(test))
                case ast.Return(ast.expr() as value):
                    self._set("return", self._value(value))
                    code.jump(self._end)
                case ast.If(test, body, otherwise):
                    other, after = code.new_name(), code.new_name()
                    code.jump(other, ~self._truth(test))
                    self._statements(body)
                    code.jump(after)
                    code.place(other)
                    self._statements(otherwise)
                    code.place(after)
                case ast.While(test, body, []):
                    self._loop(lambda test=test: self._truth(test), body)  # type: ignore[misc]
                case ast.For(ast.Name(name), ast.Call(ast.Name("range"), bounds), body, []):
                    self._count(name, [self._value(bound) for bound in bounds], body)
                case ast.Continue() | ast.Break():
                    code.jump(self._loops[-1][isinstance(statement, ast.Break)])
                case _:
                    raise TypeError(f"a routine cannot hold {ast.unparse(statement)!r}")

    def _loop(self, goes_on: Callable[[], Value], body: Sequence[ast.stmt]) -> None:
        code = self._code
        top, after = code.new_name(), code.new_name()
        code.place(top)
        code.jump(after, ~goes_on())
        self._loops.append((top, after))
        self._statements(body)
        self._loops.pop()
        code.jump(top)
        code.place(after)

    def _count(self, name: str, bounds: list[Value], body: Sequence[ast.stmt]) -> None:
        """The step must be positive."""
        start, stop, step = (
            [self._code.number(0)] * (len(bounds) == 1) + bounds + [self._code.number(1)] * (len(bounds) < 3)
        )
        counter = Variable(start)

        def goes_on() -> Value:
            index = counter.get()
            self._set(name, index)
            counter.set(index + step)
            return index < stop

        self._loop(goes_on, body)

    def _assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                if name != "_":
                    self._set(name, value)
            case ast.Tuple(parts):
                for part, item in zip(parts, value, strict=True):
                    self._assign(part, item)
            case ast.Subscript(array, index):
                self._value(array).write(self._value(index), value)
            case _:
                raise TypeError(f"a routine cannot assign to {ast.unparse(target)!r}")

    def _truth(self, node: ast.expr) -> Value:
        value: Value = self._value(node)
        return value if value.kind == "i1" else value.differs(0)

    def _constant(self, number: object) -> Value:
        if isinstance(number, float):
            return self._code.number(number, "double")
        if not isinstance(number, int):
            raise TypeError(f"a routine's constants are numbers, not {number!r}")
        return self._code.number((number + 2**63) % 2**64 - 2**63)

    def _value(self, node: ast.expr) -> Any:
        code = self._code
        match node:
            case ast.Constant(number):
                return self._constant(number)
            case ast.Name(name):
                return self._places[name].get() if name in self._places else self._constant(self._globals[name])
            case ast.Tuple(parts):
                return tuple(map(self._value, parts))
            case ast.UnaryOp(ast.Not(), operand):
                return ~self._truth(operand)
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                return self._constant(-number)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self._value(left), self._value(right))
            case ast.Compare(left, [op], [right]) if type(op) in _COMPARISONS:
                return self._value(left).compare(_COMPARISONS[type(op)], self._value(right))
            case ast.BoolOp(op, [first, *others]):
                result = Variable(self._truth(first))
                for other in others:
                    with code.when(result.get() if isinstance(op, ast.And) else ~result.get()):
                        result.set(self._truth(other))
                return result.get()
            case ast.IfExp(test, then, otherwise):
                holds = self._truth(test)
                with code.when(holds):
                    place = _Place(self._value(then))
                with code.when(~holds):
                    place.set(self._value(otherwise))
                return place.get()
            case ast.Subscript(array, ast.Slice(start, stop, None)):
                view = self._value(array)
                lowest = self._value(start) if start else code.number(0)
                return view.part(lowest, self._value(stop) if stop else view.length)
            case ast.Subscript(array, index):
                return self._value(array).read(self._value(index))
            case ast.Call(ast.Name(name), arguments, []):
                function, values = self._globals[name], [self._value(argument) for argument in arguments]
                return _BUILT_IN[function](*values) if function in _BUILT_IN else inlined(code, function, values)
        raise TypeError(f"a routine cannot hold {ast.unparse(node)!r}")
