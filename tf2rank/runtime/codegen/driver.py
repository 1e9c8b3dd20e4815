"""The native function that Python calls. It is the same for all programs, each of which is a table that it reads.

It takes dicts of arrays, checks them through the buffer protocol, allocates the outputs, releases the GIL and runs
the steps: first those for the whole call, then the others on one tile of rows after another. It returns the list of
outputs, or None if an input is not exactly as the table says or a requirement fails. Of Python it uses only the
stable ABI. All state of a call is on its stack or in its own allocation, and its threads end with it, which is what
makes it safe for many callers and across a fork. What only calls other functions is not optimised, which would add
to every start and save nothing.
"""

import enum
import os

from tf2rank.machine.builder import Function, Value, Variable

ENTRY = "entry"
ALIGNMENT = 64


class Header(enum.IntEnum):
    """The words of a program's table."""

    DICT_COUNT = 0
    PORTS = 1  # the inputs and then the outputs
    INPUT_COUNT = 2
    PORT_COUNT = 3
    CALL_STEPS = 4  # a step is a kernel's address, a length, and that many words for the kernel; 0 ends the list
    TILE_STEPS = 5
    CALL_BYTES = 6
    TILE_BYTES = 7
    TILE_ROWS = 8
    THREADS = 9
    ROWS_WORTH_A_THREAD = 10
    EMPTY = 11  # numpy.empty
    DICT_TYPE = 12
    NONE = 13
    ARRAY_TYPE = 14


class Port(enum.IntEnum):
    """The words that describe an input or an output."""

    ROW_BYTES = 0  # 0 if it is the same for all rows
    DICT = 1
    KEY = 2  # of an output: the dtype of one row
    FORMAT = 3  # the buffer protocol's letter
    RANK = 4
    SHAPE = 5  # with -1 for the number of rows
    SCALAR_TYPE = 6  # NumPy's, for the dtype


class Base(enum.IntEnum):
    """What the offset of a kernel's argument counts from."""

    ABSOLUTE = 0
    CALL_SCRATCH = 1
    TILE_SCRATCH = 2
    FAILED = 3
    FIRST_PORT = 4


class _Job(enum.IntEnum):
    HEADER = 0
    BUFFERS = 1
    SCRATCH = 2
    ROWS = 3
    NEXT_ROW = 4
    NEXT_WORKER = 5
    FAILED = 6


# Py_buffer, and the request for C-contiguous cells with their format.
_BUFFER_BYTES, _BUFFER_RANK, _BUFFER_FORMAT, _BUFFER_SHAPE = 80, 36, 40, 48
_CONTIGUOUS_WITH_FORMAT = 0x3C


def driver_functions() -> list[Function]:
    return [_run_steps(), _work(), _run(), _entry()]


def _set_word(table: Value, position: Value | int, value: Value) -> None:
    table.moved(position, "i64").store(value)


def _on_stack(code: Function, size: Value) -> Value:
    return code.emit(f"alloca i8, {size}, align 16", "ptr")


def _port(header: Value, position: Value) -> Value:
    return header.word(Header.PORTS, "ptr").moved(position * len(Port), "i64")


def _take(job: Value, counter: _Job, amount: Value) -> Value:
    return job.code.emit(f"atomicrmw add {job.moved(counter, 'i64')}, {amount} monotonic", "i64")


def _run_steps() -> Function:
    """Runs a list of steps on some rows of a job."""
    code = Function("run_steps", "void", ["ptr", "ptr", "ptr", "i64", "i64"])
    job, steps, tile_scratch, first_row, rows = code.parameters
    header, buffers = job.word(_Job.HEADER, "ptr"), job.word(_Job.BUFFERS, "ptr")
    bases = _on_stack(code, (header.word(Header.PORT_COUNT) + Base.FIRST_PORT) * 8)
    _set_word(bases, Base.ABSOLUTE, code.number(0))
    _set_word(bases, Base.CALL_SCRATCH, job.word(_Job.SCRATCH))
    _set_word(bases, Base.TILE_SCRATCH, tile_scratch)
    _set_word(bases, Base.FAILED, job.moved(_Job.FAILED, "i64"))
    with code.loop(header.word(Header.PORT_COUNT)) as position:
        cells = buffers.moved(position * _BUFFER_BYTES).load("ptr")
        row_bytes = _port(header, position).word(Port.ROW_BYTES)
        _set_word(bases, position + Base.FIRST_PORT, cells.moved(first_row * row_bytes))

    current = Variable(steps)
    with code.when(steps.word(0).differs(0)), code.repeat() as again:
        step = current.get()
        code.line(f"call void {step.word(0, 'ptr').name}({rows}, {bases}, {step.moved(2, 'i64')})")
        current.set(step.moved(step.word(1) + 2, "i64"))
        again.set(current.get().word(0).differs(0))
    return code


def _work() -> Function:
    """One thread's part: takes tiles until none is left."""
    code = Function("work", "ptr", ["ptr"], is_optimised=False)
    (job,) = code.parameters
    header, rows = job.word(_Job.HEADER, "ptr"), job.word(_Job.ROWS)
    worker = _take(job, _Job.NEXT_WORKER, code.number(1))
    distance = header.word(Header.CALL_BYTES) + worker * header.word(Header.TILE_BYTES)
    scratch = job.word(_Job.SCRATCH, "ptr").moved(distance)
    tile_rows = header.word(Header.TILE_ROWS)
    with code.repeat() as again:
        first = _take(job, _Job.NEXT_ROW, tile_rows)
        with code.when(first < rows):
            steps = header.word(Header.TILE_STEPS, "ptr")
            code.run("run_steps", job, steps, scratch, first, (rows - first).at_most(tile_rows))
        again.set(first + tile_rows < rows)
    code.leave(code.number(0, "ptr"))
    return code


def _run() -> Function:
    """Everything that needs no GIL. Gives 0 on success."""
    code = Function("run", "i64", ["ptr", "ptr", "i64"], is_optimised=False)
    header, buffers, rows = code.parameters
    zero, null = code.number(0), code.number(0, "ptr")
    worthwhile = (rows / header.word(Header.ROWS_WORTH_A_THREAD)).at_most(header.word(Header.THREADS))
    helpers = (worthwhile > 1).choose(worthwhile - 1, 0)
    size = header.word(Header.CALL_BYTES) + (helpers + 1) * header.word(Header.TILE_BYTES)
    memory = code.call("malloc", "ptr", size + ALIGNMENT)
    with code.when(memory.equals(null)):
        code.leave(code.number(1))
    scratch = memory.moved((zero - code.emit(f"ptrtoint {memory} to i64", "i64")) & (ALIGNMENT - 1))

    job = code.allocate(f"[{len(_Job)} x i64]")
    for word, value in zip(_Job, [header, buffers, scratch, rows, zero, zero, zero], strict=True):
        _set_word(job, word, value)
    code.run("run_steps", job, header.word(Header.CALL_STEPS, "ptr"), null, zero, code.number(1))

    if os.name == "posix":
        threads, started = _on_stack(code, helpers * 8), Variable(zero)
        with code.loop(helpers):  # if a thread cannot be started, the others do its share
            place = threads.moved(started.get(), "i64")
            error = code.call("pthread_create", "i32", place, null, Value(code, "@work", "ptr"), job)
            started.set(started.get() + error.equals(0).to("i64"))
        code.call("work", "ptr", job)
        with code.loop(started.get()) as thread:
            code.call("pthread_join", "i32", threads.word(thread), null)
    else:
        code.call("work", "ptr", job)
    code.run("free", memory)
    code.leave(job.word(_Job.FAILED))
    return code


def _entry() -> Function:
    """A METH_FASTCALL function. Its `self` is a tuple of the table, as bytes, and all that the table points to."""
    code = Function(ENTRY, "ptr", ["ptr", "ptr", "i64"], is_optimised=False)
    owner, dicts, dict_count = code.parameters
    header = code.call("PyBytes_AsString", "ptr", code.call("PyTuple_GetItem", "ptr", owner, code.number(0)))
    call = _Call(code, header)
    call.refuse_if(dict_count.differs(header.word(Header.DICT_COUNT)))
    call.take_inputs(dicts)
    call.make_outputs()

    thread_state = code.call("PyEval_SaveThread", "ptr")
    failed = code.call("run", "i64", header, call.buffers, call.row_count())
    code.run("PyEval_RestoreThread", thread_state)
    call.refuse_if(failed.differs(0))
    call.release_buffers()
    code.leave(call.outputs.get())
    call.write_refusal()
    return code


class _Call:
    """Writes the parts of the entry that handle Python's objects."""

    def __init__(self, code: Function, header: Value) -> None:
        self.code = code
        self.header = header
        self.buffers = _on_stack(code, header.word(Header.PORT_COUNT) * _BUFFER_BYTES)
        self.held = Variable(code.number(0))
        self.rows = Variable(code.number(-1))
        self.outputs = Variable(code.number(0, "ptr"))

    def row_count(self) -> Value:
        return (self.rows.get() < 0).choose(1, self.rows.get())

    def refuse_if(self, condition: Value) -> None:
        self.code.jump("refuse", condition)

    def write_refusal(self) -> None:
        code = self.code
        code.place("refuse")
        code.run("PyErr_Clear")
        self.release_buffers()
        code.run("Py_DecRef", self.outputs.get())
        none = self.header.word(Header.NONE, "ptr")
        code.run("Py_IncRef", none)
        code.leave(none)

    def release_buffers(self) -> None:
        with self.code.loop(self.held.get()) as position:
            self.code.run("PyBuffer_Release", self.buffers.moved(position * _BUFFER_BYTES))

    def hold_buffer(self, array: Value, request: int) -> Value:
        buffer = self.buffers.moved(self.held.get() * _BUFFER_BYTES)
        error = self.code.call("PyObject_GetBuffer", "i32", array, buffer, self.code.number(request, "i32"))
        self.refuse_if(error.differs(0))
        self.held.set(self.held.get() + 1)
        return buffer

    def take_inputs(self, dicts: Value) -> None:
        code, header = self.code, self.header
        entries = Variable(code.number(0))
        with code.loop(header.word(Header.DICT_COUNT)) as position:
            given_type = code.call("PyObject_Type", "ptr", dicts.word(position, "ptr"))
            code.run("Py_DecRef", given_type)
            self.refuse_if(given_type.differs(header.word(Header.DICT_TYPE, "ptr")))
            entries.set(entries.get() + code.call("PyDict_Size", "i64", dicts.word(position, "ptr")))
        self.refuse_if(entries.get().differs(header.word(Header.INPUT_COUNT)))

        with code.loop(header.word(Header.INPUT_COUNT)) as position:
            port = _port(header, position)
            holder = dicts.word(port.word(Port.DICT), "ptr")
            array = code.call("PyDict_GetItem", "ptr", holder, port.word(Port.KEY, "ptr"))
            self.refuse_if(array.equals(0))
            # A subclass may mean more than its buffer shows, as a masked array does.
            given_type = code.call("PyObject_Type", "ptr", array)
            code.run("Py_DecRef", given_type)
            is_no_array = given_type.differs(header.word(Header.ARRAY_TYPE, "ptr"))
            self.refuse_if(is_no_array & given_type.differs(port.word(Port.SCALAR_TYPE, "ptr")))
            self.check_buffer(self.hold_buffer(array, _CONTIGUOUS_WITH_FORMAT), port)

    def check_buffer(self, buffer: Value, port: Value) -> None:
        letters = buffer.moved(_BUFFER_FORMAT).load("ptr")
        self.refuse_if(letters.equals(0))
        self.refuse_if(letters.load("i8").to("i64").differs(port.word(Port.FORMAT)))
        self.refuse_if(letters.moved(1).load("i8").differs(0))
        self.refuse_if(buffer.moved(_BUFFER_RANK).load("i32").to("i64").differs(port.word(Port.RANK)))
        with self.code.loop(port.word(Port.RANK)) as axis:
            given = buffer.moved(_BUFFER_SHAPE).load("ptr").word(axis)
            wanted = port.word(Port.SHAPE, "ptr").word(axis)
            self.rows.set(((wanted < 0) & (self.rows.get() < 0)).choose(given, self.rows.get()))
            self.refuse_if(given.differs((wanted < 0).choose(self.rows.get(), wanted)))

    def make_outputs(self) -> None:
        code, header = self.code, self.header
        first, stop = header.word(Header.INPUT_COUNT), header.word(Header.PORT_COUNT)
        self.outputs.set(code.call("PyList_New", "ptr", stop - first))
        self.refuse_if(self.outputs.get().equals(0))
        code.declarations["PyObject_CallFunctionObjArgs"] = "declare ptr @PyObject_CallFunctionObjArgs(ptr, ...)"
        with code.loop(stop, first) as position:
            port = _port(header, position)
            rows = code.call(
                "PyLong_FromSsize_t", "ptr", port.word(Port.ROW_BYTES).equals(0).choose(1, self.row_count())
            )
            self.refuse_if(rows.equals(0))
            arguments = f"{header.word(Header.EMPTY, 'ptr')}, {rows}, {port.word(Port.KEY, 'ptr')}, ptr null"
            array = code.emit(f"call ptr (ptr, ...) @PyObject_CallFunctionObjArgs({arguments})", "ptr")
            code.run("Py_DecRef", rows)
            self.refuse_if(array.equals(0))
            code.call("PyList_SetItem", "i32", self.outputs.get(), position - first, array)
            self.hold_buffer(array, 0)
