"""XlaCallModule, in which JAX exports a whole model. The StableHLO importer does the work."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from tf2rank.hir.builders.integers import Integers
from tf2rank.hir.sizes import linear
from tf2rank.hir.values import Computed, Failed, Known, Operand, Value
from tf2rank.importer.tensorflow import tensor_lists as lists
from tf2rank.importer.tensorflow.lazy import Lazy, Work, force
from tf2rank.importer.tensorflow.list_values import OpenList
from tf2rank.importer.tensorflow.loops.forms import Run
from tf2rank.importer.tensorflow.loops.tracing import traced
from tf2rank.importer.tensorflow.ops.overflow import kept_exact
from tf2rank.importer.tensorflow.registry import Op, Outputs, controls
from tf2rank.importer.tensorflow.walker import attempt
from tf2rank.ir.nodes import Node

if TYPE_CHECKING:
    from tf2rank.importer.stablehlo import CountedLoop


@controls("XlaCallModule")
def call_module(op: Op) -> Work[Outputs]:
    """An input is read only if an output needs it: the seeds of dropout are inputs too."""
    from tf2rank.importer import stablehlo  # few models need it

    def read(index: int) -> Operand | Failed:
        value = force(op.inputs[index])
        if isinstance(value, Known | Computed | Failed):
            return value
        return op.failure(f"its input {index} is {value.description}. Make it a dense tensor first.")

    def work_out(output: Callable[[], Value]) -> Work[Value]:
        yield from ()
        return output()

    def lazily(index: int) -> Work[Value]:
        (value,) = yield from attempt(op, work_out(outputs[index]))
        context.trace.append((op.path, op.type, [Value()] * index + [value]))
        return value

    yield from ()
    context = op.frame.context
    host = stablehlo.Host(
        op.path,
        context.budget,
        Integers(partial(kept_exact, op)),
        lambda condition, message, limit: op.check(condition, message, limit=limit),
        context.module_ops,
        partial(_trace, op),
    )
    outputs = stablehlo.call_module(op.attrs, [partial(read, index) for index in range(len(op.inputs))], host)
    return [Lazy(op.path, partial(lazily, index)) for index in range(len(outputs))]


class _ModuleLoop:
    """A module's loop as one of TensorFlow's, which collect their results in lists."""

    def __init__(self, loop: CountedLoop) -> None:
        self._loop, self.start = loop, loop.initial()
        for number in loop.collected:
            self.start[number] = lists.reserved(loop.count, getattr(self.start[number], "dtype", ""), None)

    def changed(self, values: Sequence[Value]) -> list[Value | None]:
        return [None if value is first else value for value, first in zip(values, self.start, strict=True)]

    def condition(self, turn: int | str, values: Sequence[Value], guard: Node | None) -> Run:
        return Run([self._loop.condition(str(turn), self.changed(values))], [])

    def body(self, turn: int | str, values: Sequence[Value], guard: Node | None) -> Run:
        results, counter = [], values[self._loop.counter]
        for old, new in zip(values, self._loop.body(str(turn), self.changed(values)), strict=True):
            if isinstance(old, OpenList) and isinstance(new, Known | Computed) and isinstance(counter, Computed):
                new = replace(old, element=new, own_position=linear(counter.node), is_written=True)
            results.append(old if new is None else new)
        return Run(results, [])


def _trace(op: Op, counted: CountedLoop) -> list[Value | None] | None:
    loop, finals = _ModuleLoop(counted), list[Value]()

    def work() -> Work[Value]:
        finals.extend((yield from traced(op, loop, loop.start)) or ())
        return Value()

    force(Lazy(op.path, work))
    if not finals:
        return None
    return loop.changed([lists.stacked(each) if isinstance(each, OpenList) else each for each in finals])
