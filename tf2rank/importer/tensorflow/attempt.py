"""One import of a model, under one guess at where its rows run."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from tf2rank.encoding.interface import Interface
from tf2rank.errors import Error, ExpressionError
from tf2rank.hir import assumptions
from tf2rank.hir.memo import Tables, current_tables
from tf2rank.hir.refusal import Problem, Refusal
from tf2rank.hir.values import DEAD, Computed, Failed, Guarded, Known, Value
from tf2rank.importer.tensorflow.context import Context
from tf2rank.importer.tensorflow.endpoints import Endpoints
from tf2rank.importer.tensorflow.example_lists import (
    FIXED_AND_MASKED,
    is_fixed_and_masked,
    real_examples,
    with_defaults,
    with_padding,
)
from tf2rank.importer.tensorflow.feeding import feed, fixed_lengths
from tf2rank.importer.tensorflow.lazy import force
from tf2rank.importer.tensorflow.rows import RowAxes
from tf2rank.importer.tensorflow.sparse import note_fixed_widths
from tf2rank.importer.tensorflow.tensor_names import Location, called_function
from tf2rank.importer.tensorflow.unsupported import STATEFUL
from tf2rank.importer.tensorflow.walker import Frame
from tf2rank.ir.nodes import originating_in
from tf2rank.ir.program import Program
from tf2rank.lowering.assembly import Assembly, Check
from tf2rank.lowering.causes import Unlowerable
from tf2rank.savedmodel import TensorRef


@dataclass
class Attempt:
    context: Context
    values: dict[str, Value]  # of the outputs
    memos: Tables  # what was worked out about their nodes
    problems: list[Problem] = field(default_factory=list)
    result: tuple[Program, Interface] | None = None


def attempt_import(context: Context, endpoints: Endpoints, row_axes: RowAxes) -> Attempt:
    top = Frame(context, context.saved.graph)
    for source in endpoints.sources:
        feed(context, source, row_axes)
    _initialise(top)
    values = {sink.name: force(_tensor_at(top, sink.location)) for sink in endpoints.sinks}
    read = set(context.read)
    _run_effects(context)
    note_fixed_widths(context)
    values = with_defaults(context, values)

    needs = {problem: list(values) for problem in fixed_lengths(context)}
    assembly = _assembly(context)
    for sink in endpoints.sinks:
        problems = _add_output(assembly, sink.name, sink.location, values[sink.name])
        if problems and is_fixed_and_masked(context, values[sink.name]):
            problems = [Problem(sink.location.path, "", FIXED_AND_MASKED)]
        for problem in problems:
            needs.setdefault(problem, []).append(sink.name)
    for resource, (path, op) in context.written.items():
        if resource in read:
            needs.setdefault(Problem(path, op, STATEFUL), list(values))
    attempt = Attempt(context, values, current_tables())
    if not needs:
        assumed = [Check(message, holds, limit) for holds, (message, limit) in assumptions.checks().items()]
        try:
            program, interface = assembly.finish(context.checks + assumed, context.inputs, context.features)
            attempt.result = program, with_padding(interface, context, values)
        except Refusal as refusal:
            needs = {Problem(endpoints.sinks[0].location.path, "", str(refusal)): list(values)}
    ops = context.module_ops | {path: op for path, op, _ in context.trace} if needs else {}
    attempt.problems = [
        problem._replace(op=problem.op or ops.get(problem.node, "?"), needed_by=tuple(outputs))
        for problem, outputs in needs.items()
    ]
    return attempt


def _assembly(context: Context) -> Assembly:
    return Assembly(context.max_list_length, real_examples(context))


def _initialise(top: Frame) -> None:
    """Note what the model's initialiser puts in tables and variables. None of it is worked out unless it is read."""
    context = top.context
    context.is_initialising = True
    context.effects.extend(map(top.node, context.saved.init_ops))
    _run_effects(context)
    context.is_initialising = False
    context.checks.clear()
    context.trace.clear()


def _run_effects(context: Context) -> None:
    while context.effects:
        force(context.effects.popleft())


def _tensor_at(top: Frame, location: Location) -> Value:
    frame = top
    for call in location.calls:
        body = called_function(top.context.saved, call)
        assert body is not None
        frame = frame.inner(body.name, frame.prefix + call.name, list(map(frame.tensor, call.inputs)), None)
    return frame.tensor(TensorRef(location.node.name, location.output))


def _add_output(assembly: Assembly, name: str, location: Location, value: Value) -> list[Problem]:
    if isinstance(value, Failed):
        return value.problems()
    try:
        with originating_in(location.path):
            _add_tensor(assembly, name, value)
    except Unlowerable as error:
        return [problem._replace(node=problem.node or location.path) for problem in error.problems]
    except ExpressionError:
        raise
    except Error as error:
        return [Problem(location.path, location.node.op, str(error))]
    return []


def _add_tensor(assembly: Assembly, name: str, value: Value) -> None:
    if value is DEAD or isinstance(value, Guarded):
        raise Refusal("it lies in a branch that is not always taken. Pick a tensor behind the branches' Merge.")
    if not isinstance(value, Known | Computed):
        raise Refusal(f"it is {value.description}, and an output must be a tensor. Pick others with --output.")
    assembly.add_output(name, value)


def assemble_all(context: Context, values: Mapping[str, Value]) -> tuple[Program, Interface]:
    """A Program with those of the values as outputs that can be."""
    assembly = _assembly(context)
    for name, value in values.items():
        with suppress(Error):
            _add_tensor(assembly, name, value)
    return assembly.finish([], context.inputs, context.features)
