"""Makes a built-in Python function of some nodes: lowers them, places their memory and fills in the driver's table."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tf2rank.ir import nodes as ir
from tf2rank.ir.tensor import Array
from tf2rank.machine.target import BYTES, KINDS, Target
from tf2rank.runtime.codegen.driver import Base, Header, Port
from tf2rank.runtime.kernels import Kernel, Require
from tf2rank.runtime.lowering.axes import Step
from tf2rank.runtime.lowering.cells import ROW, Buffer, Cells, View, kind_of, loaded, row_major, varying
from tf2rank.runtime.lowering.nodes import lower
from tf2rank.runtime.lowering.schedule import Schedule
from tf2rank.runtime.memory import Memory

ROWS = -1  # in a shape

# Takes one dict for each `holder`. Gives None if they are not just as declared, or if a requirement is 0 in some row.
NativeFunction: TypeAlias = Callable[..., list[Array] | None]

_WORK_WORTH_A_THREAD = 8_000_000  # multiply-adds: several times what it costs to start one


class Argument(NamedTuple):
    """A C-contiguous array under `key` in the dict at position `holder`."""

    holder: int
    key: Hashable
    dtype: str
    shape: tuple[int, ...]  # starts with ROWS, unless it is the same for all rows
    rounded_to_float: bool = False  # before anything reads it


class Result(NamedTuple):
    """An array with a first axis for the rows. Unless `for_each_row`, one row may stand for all."""

    node: ir.Node
    dtype: str
    shape: tuple[int, ...]  # of one row
    for_each_row: bool = False


class Signature(NamedTuple):
    arguments: Sequence[Argument]
    sources: Mapping[ir.Node, Argument]  # where each input, or other node that is given, finds its row-major cells
    results: Sequence[Result]
    requirements: Sequence[ir.Node] = ()
    holders: int = 1


def compile_function(signature: Signature, threads: int, target: Target | None = None) -> NativeFunction:
    # LLVM is slow to load, and the NumPy engine must work without it.
    from tf2rank.machine import loader
    from tf2rank.runtime.codegen import jit

    schedule, rows_in_results = make_schedule(signature, target or loader.host())
    steps = schedule.call_steps + schedule.tile_steps
    table = _Table(Memory(steps), jit.kernel_addresses([step.kernel for step in steps], schedule.target))
    ports = [table.argument(argument) for argument in signature.arguments]
    ports += [table.result(result, per_row) for result, per_row in zip(signature.results, rows_in_results, strict=True)]
    header = {
        Header.DICT_COUNT: signature.holders,
        Header.PORTS: table.words([port.get(word, 0) for port in ports for word in Port]),
        Header.INPUT_COUNT: len(signature.arguments),
        Header.PORT_COUNT: len(ports),
        Header.CALL_STEPS: table.steps(schedule.call_steps),
        Header.TILE_STEPS: table.steps(schedule.tile_steps),
        Header.CALL_BYTES: table.memory.call_bytes,
        Header.TILE_BYTES: table.memory.tile_bytes,
        Header.TILE_ROWS: table.memory.tile_rows,
        Header.THREADS: threads,
        Header.ROWS_WORTH_A_THREAD: max(table.memory.tile_rows, _WORK_WORTH_A_THREAD // (schedule.work_per_row + 1)),
        Header.EMPTY: table.reference(np.empty),
        Header.DICT_TYPE: table.reference(dict),
        Header.ARRAY_TYPE: table.reference(np.ndarray),
        Header.NONE: table.reference(None),
    }
    owner = (np.array([header[word] for word in Header], np.int64).tobytes(), table.kept_alive)
    return loader.built_in(jit.entry_address(), owner)


def make_schedule(signature: Signature, target: Target) -> tuple[Schedule, list[bool]]:
    """The steps, and for each result whether it has a row for each row."""
    schedule = Schedule(target)
    ports = {argument: position for position, argument in enumerate(signature.arguments)}
    given = {node: _at_port(node, argument, ports[argument]) for node, argument in signature.sources.items()}
    values = lower(schedule, [*(result.node for result in signature.results), *signature.requirements], given)

    rows_in_results = []
    for port, (result, cells) in enumerate(zip(signature.results, values, strict=False), len(signature.arguments)):
        rows_in_results.append(result.for_each_row or ROW in cells.sizes)
        sizes = varying({**({ROW: 1} if rows_in_results[-1] else {}), **result.node.type.indexed})
        schedule.store(cells, View(Buffer(KINDS[result.dtype], port=port), 0, row_major(sizes)), sizes)
    for per_row in (False, True):
        _require(schedule, [cells for cells in values[len(signature.results) :] if (ROW in cells.sizes) == per_row])
    return schedule, rows_in_results


def _at_port(node: ir.Node, argument: Argument, port: int) -> Cells:
    sizes = {**({ROW: 1} if argument.shape[:1] == (ROWS,) else {}), **node.type.indexed}
    cells = loaded(View(Buffer(KINDS[argument.dtype], port=port), 0, row_major(sizes)), sizes)
    return (cells.to("float") if argument.rounded_to_float else cells).to(kind_of(node.type))


def _require(schedule: Schedule, conditions: Sequence[Cells]) -> None:
    if conditions:
        joint = conditions[0]
        for condition in conditions[1:]:
            joint = schedule.apply("&&", "double", [joint, condition])
        flag = View(Buffer("i64", port=Base.FAILED - Base.FIRST_PORT), 0, {})
        schedule.add(Step(Require(), (flag, *schedule.copied(joint, joint.sizes).views)), joint.sizes, 1)


class _Table:
    """Turns things into the words that the driver reads, and keeps alive all that those point to."""

    def __init__(self, memory: Memory, kernels: Mapping[Kernel, int]) -> None:
        self.memory = memory
        self.kept_alive: list[Any] = []
        self._kernels = kernels

    def reference(self, value: object) -> int:
        self.kept_alive.append(value)
        return id(value)

    def address(self, array: Array) -> int:
        self.kept_alive.append(array)
        return array.ctypes.data

    def words(self, words: Sequence[int]) -> int:
        return self.address(np.array(words, np.int64))

    def argument(self, argument: Argument) -> dict[Port, int]:
        dtype = np.dtype(argument.dtype)
        per_row = argument.shape[:1] == (ROWS,)
        return {
            Port.ROW_BYTES: math.prod(argument.shape[1:]) * dtype.itemsize if per_row else 0,
            Port.DICT: argument.holder,
            Port.KEY: self.reference(argument.key),
            Port.FORMAT: ord(dtype.char),
            Port.RANK: len(argument.shape),
            Port.SCALAR_TYPE: self.reference(dtype.type),
            Port.SHAPE: self.words(argument.shape),
        }

    def result(self, result: Result, per_row: bool) -> dict[Port, int]:
        row = np.dtype((result.dtype, result.shape))
        return {Port.ROW_BYTES: row.itemsize if per_row else 0, Port.KEY: self.reference(row)}

    def steps(self, steps: Sequence[Step]) -> int:
        words = []
        for kernel, arguments in steps:
            words += [self._kernels[kernel], 2 * len(arguments)]
            for view in arguments:
                base, start = self._place_of(view.buffer)
                words += [base, start + view.offset * BYTES[view.buffer.kind]]
        return self.words([*words, 0])

    def _place_of(self, buffer: Buffer) -> tuple[int, int]:
        if buffer.constant is not None:
            return Base.ABSOLUTE, self.address(buffer.constant)
        if buffer.port is not None:
            return Base.FIRST_PORT + buffer.port, 0
        return Base.TILE_SCRATCH if buffer.per_row else Base.CALL_SCRATCH, self.memory.offsets[buffer]
