"""A routine as a METH_FASTCALL function, which takes its arrays through the buffer protocol."""

import ast
from collections.abc import Callable

from tf2rank.machine.builder import Function, Value, Variable
from tf2rank.machine.routines import DECLINED
from tf2rank.machine.target import BYTES, Kind
from tf2rank.machine.translation import definition_of, inlined
from tf2rank.machine.views import DECLINE, View

_KINDS: dict[str, Kind] = {"Bytes": "i8", "Ints": "i64", "Floats": "float", "Doubles": "double", "Objects": "ptr"}

# Py_buffer, and the flags of a request for one. Every request is for C-contiguous cells.
_BUFFER_BYTES, _LENGTH, _ITEM_BYTES, _FORMAT = 80, 2, 3, 5
_WRITABLE, _WITH_FORMAT = 1, 4

_WORTH_RELEASING = 1 << 16  # bytes of output; for less, taking the GIL back may cost more than the work


def entry_function(function: Callable[..., int], name: str) -> Function:
    code = Function(name, "ptr", ["ptr", "ptr", "i64"])
    _, given, count = code.parameters
    types = [ast.unparse(parameter.annotation or ast.Name("")) for parameter in definition_of(function).args.args]
    buffers = code.allocate(f"[{len(types) * _BUFFER_BYTES // 8} x i64]")
    held, thread_state = Variable(code.number(0)), Variable(code.number(0, "ptr"))
    result = Variable(code.number(DECLINED))
    code.jump(DECLINE, count.differs(len(types)))

    arguments: list[Value | View] = []
    output_bytes = objects = code.number(0)
    for position, type_name in enumerate(types):
        if type_name == "int":
            arguments.append(code.call("PyLong_AsLongLong", "i64", given.word(position, "ptr")))
            code.jump(DECLINE, code.call("PyErr_Occurred", "ptr").differs(0))
        else:
            view = _view(given.word(position, "ptr"), type_name, buffers, held)
            arguments.append(view)
            output_bytes += view.length * BYTES[view.kind] * view.is_writable
            objects += view.length * (view.kind == "ptr")
    with code.when((output_bytes >= _WORTH_RELEASING) & objects.equals(0)):
        thread_state.set(code.call("PyEval_SaveThread", "ptr"))
    result.set(inlined(code, function, arguments))

    code.place(DECLINE)
    with code.when(thread_state.get().differs(0)):
        code.run("PyEval_RestoreThread", thread_state.get())
    code.run("PyErr_Clear")
    with code.loop(held.get()) as place:
        code.run("PyBuffer_Release", buffers.moved(place * _BUFFER_BYTES))
    code.leave(code.call("PyLong_FromLongLong", "ptr", result.get()))
    return code


def _view(array: Value, type_name: str, buffers: Value, held: Variable) -> View:
    code, kind, is_writable = array.code, _KINDS[type_name.removeprefix("Out")], type_name.startswith("Out")
    buffer = buffers.moved(held.get() * _BUFFER_BYTES)
    request = code.number(_WRITABLE * is_writable | _WITH_FORMAT * (kind == "ptr"), "i32")
    code.jump(DECLINE, code.call("PyObject_GetBuffer", "i32", array, buffer, request).differs(0))
    held.set(held.get() + 1)
    code.jump(DECLINE, buffer.word(_ITEM_BYTES).differs(BYTES[kind]))
    if kind == "ptr":
        code.jump(DECLINE, buffer.word(_FORMAT, "ptr").equals(0))
        code.jump(DECLINE, buffer.word(_FORMAT, "ptr").load("i8").differs(ord("O")))
    return View(buffer.word(0, "ptr"), buffer.word(_LENGTH) / BYTES[kind], kind, is_writable)
