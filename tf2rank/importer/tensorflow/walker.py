"""The partial evaluator: walks back from the wanted tensors, so that nodes which they do not need never matter."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from tf2rank.errors import ConversionError, Error, ExpressionError, SetupError
from tf2rank.hir import scalars
from tf2rank.hir.assumptions import only_where
from tf2rank.hir.axes import has_rows, is_plain
from tf2rank.hir.builders.layout import settled
from tf2rank.hir.dtypes import FLOATS
from tf2rank.hir.nodes import Opaque, reads_batch
from tf2rank.hir.refusal import Problem
from tf2rank.hir.values import DEAD, Computed, Failed, Guarded, Value, known
from tf2rank.importer.tensorflow import plugins
from tf2rank.importer.tensorflow.budget import OverBudget
from tf2rank.importer.tensorflow.context import Context
from tf2rank.importer.tensorflow.lazy import Lazy, Work
from tf2rank.importer.tensorflow.registry import (
    CONTROL_LOWERINGS,
    LOWERINGS,
    SPECIAL_LOWERINGS,
    Lowering,
    Op,
    Outputs,
    lower,
    lower_specially,
    plugin_for,
)
from tf2rank.importer.tensorflow.sparse import note_positions_read
from tf2rank.importer.tensorflow.unsupported import why_unsupported
from tf2rank.ir.nodes import Node, originating_in
from tf2rank.ir.walk import postorder
from tf2rank.lowering.assembly import by_rows
from tf2rank.savedmodel import Body, GraphNode, TensorRef
from tf2rank.savedmodel.graph import writes_variable


class NodeOutputs(Value):
    """All outputs of a node. One that failed or is dead has a single value, which stands for each."""

    def __init__(self, values: Sequence[Value]) -> None:
        self.values = values

    def __getitem__(self, index: int) -> Value:
        return self.values[0 if len(self.values) == 1 and _is_absent(self.values[0]) else index]


def _is_absent(value: Value) -> bool:
    return value is DEAD or isinstance(value, Failed)


class Frame:
    """One run of a body: the top level, a call, a branch or a turn of a loop."""

    def __init__(
        self,
        context: Context,
        body: Body,
        prefix: str = "",
        given: Mapping[str, Sequence[Value]] | None = None,
        guard: Node | None = None,
        depth: int = 0,
    ) -> None:
        self.context, self.body, self.prefix, self.guard, self.depth = context, body, prefix, guard, depth
        self._nodes: dict[str, Value] = {name: NodeOutputs(values) for name, values in (given or {}).items()}

    def call(self, function: str, path: str, arguments: Sequence[Value], guard: Node | None) -> list[Value]:
        """The function's results, each worked out only if it is needed."""
        frame = self.inner(function, path, arguments, guard)
        self.context.effects.extend(map(frame.node, frame.body.effects))
        return list(map(frame.tensor, frame.body.results))

    def inner(self, function: str, path: str, arguments: Sequence[Value], guard: Node | None) -> Frame:
        body = self.context.saved.functions[function]
        self.context.budget.enter(body, self.depth)
        if len(arguments) != len(body.arguments):
            raise ConversionError(f"{function!r} takes {len(body.arguments)} arguments. Export the model again.")
        given = {name: [value] for name, value in zip(body.arguments, arguments, strict=True)}
        return Frame(self.context, body, path + "/", given, guard, self.depth + 1)

    def tensor(self, reference: TensorRef) -> Value:
        name, index = reference
        if (fed := self.context.fed.get((self.prefix + name, index))) is not None:
            return fed
        outputs = self.node(name)
        if isinstance(outputs, Lazy) and outputs.result is not None:
            outputs = outputs.result
        if isinstance(outputs, NodeOutputs) and index < len(outputs.values):
            return outputs[index]

        def pick() -> Work[Value]:
            done = yield outputs
            assert isinstance(done, NodeOutputs)
            if index >= len(done.values) and not (done.values and _is_absent(done.values[0])):
                op = self.body.nodes[name].op
                return Failed(Problem(self.prefix + name, op, f"its output {index} is not supported."))
            return done[index]

        return Lazy(self.prefix + name, pick)

    def node(self, name: str) -> Value:
        """The node's `NodeOutputs`, lazily."""
        if name not in self._nodes:
            self._nodes[name] = Lazy(self.prefix + name, lambda: self._evaluate(self.body.nodes[name]))
        return self._nodes[name]

    @cached_property
    def _has_switches(self) -> bool:
        return any(node.op in ("Switch", "RefSwitch") for node in self.body.nodes.values())

    def _evaluate(self, node: GraphNode) -> Work[Value]:
        context, path = self.context, self.prefix + node.name
        op = Op(node.op, path, node.attrs, list(map(self.tensor, node.inputs)), self, self.guard)
        context.ops.append(op)
        context.load_lowerings(node.op)
        is_overridden = plugins.given(node.op) is not None
        is_call = node.op in context.saved.functions and node.op not in LOWERINGS and not is_overridden

        # In a graph of Switches, control inputs say which branch a node is in. Elsewhere they only order effects.
        states: list[Value] = []
        for control in map(self.node, node.controls):
            if self._has_switches or context.is_initialising:  # the last write to a variable counts
                outputs = yield control
                assert isinstance(outputs, NodeOutputs)
                states += [value for value in outputs.values[:1] if value is DEAD or isinstance(value, Guarded)]
            else:
                context.effects.append(control)
        is_lazy = is_call or ((node.op in CONTROL_LOWERINGS or writes_variable(node.op)) and not is_overridden)
        inputs = list(op.inputs)
        if not is_lazy or (self._has_switches and node.op not in _READS_SWITCH_STATE):
            for index, value in enumerate(inputs):
                inputs[index] = (yield value) if isinstance(value, Lazy) else value
                if inputs[index] is DEAD:
                    break
            states += inputs
            inputs = [value.value if isinstance(value, Guarded) else value for value in inputs]
        if any(state is DEAD for state in states):
            return NodeOutputs([DEAD])
        conditions = tuple(dict.fromkeys(c for state in states if isinstance(state, Guarded) for c in state.conditions))
        op = replace(op, inputs=inputs, guard=guarded_by(self.guard, conditions))

        if is_call:
            op = replace(op, type="PartitionedCall", attrs={"f": node.op})
        values = (yield from attempt(op, _control_lowering(op))) if is_lazy else lowered(op)
        context.trace.append((path, node.op, values))
        return NodeOutputs([with_conditions(value, conditions) for value in values or [_DONE]])


def _control_lowering(op: Op) -> Work[Outputs]:
    """All writes mean the same, so the many kinds that optimisers have need no entries of their own."""
    return CONTROL_LOWERINGS[op.type if op.type in CONTROL_LOWERINGS else "AssignAdd"](op)


_DONE = known(True, "bool")  # stands in for the outputs of a node that has none
_READS_SWITCH_STATE = frozenset({"Merge", "RefMerge", "Exit", "LoopCond"})


def guarded_by(guard: Node | None, conditions: Iterable[tuple[Node, bool]]) -> Node | None:
    for condition, truth in conditions:
        guard = scalars.all_of(guard or scalars.TRUE, condition if truth else scalars.negated(condition))
    return guard


def with_conditions(value: Value, conditions: tuple[tuple[Node, bool], ...]) -> Value:
    if not conditions or value is DEAD:
        return value
    if isinstance(value, Lazy):

        def later() -> Work[Value]:
            return with_conditions((yield value), conditions)

        return Lazy(value.label, later)
    if isinstance(value, Guarded):
        return Guarded(value.value, tuple(dict.fromkeys(conditions + value.conditions)))
    return Guarded(value, conditions)


def failure(op: Op, error: Error) -> Failed:
    """What a lowering's exception means for the node."""
    if isinstance(error, SetupError | OverBudget | ExpressionError):  # no fault of this one node's
        raise error
    return Failed(Problem(op.path, op.type, str(error)))


def attempt(op: Op, work: Work[Outputs]) -> Work[list[Value]]:
    """Run a control op's generator, marking what it builds and turning its errors into a failed output."""
    answer: Value | None = None
    while True:
        try:
            with originating_in(op.path):
                needed = work.send(answer)  # type: ignore[arg-type]  # None starts a generator
        except StopIteration as finished:
            return _listed(finished.value)
        except Error as error:
            return [failure(op, error)]
        except Exception as error:
            error.add_note(_while_lowering(op))
            raise
        answer = yield needed


def _noise_in(inputs: Sequence[Value]) -> tuple[Failed, ...]:
    """Random numbers are refused only when an output is lowered, which a failed one never is."""
    roots = [value.node for value in inputs if isinstance(value, Computed)]
    nodes = postorder(roots, skip=lambda node: not reads_batch(node))
    noise = [node for node in nodes if isinstance(node, Opaque) and node.dtype in FLOATS]
    return tuple(Failed(Problem(node.origin, "", node.reason)) for node in noise)


def _row_by_row(value: Computed) -> Value:
    """A range as long as a flattened batch counts through that batch's rows, if that frees the value of the others."""
    result = settled(value)
    if not isinstance(result, Computed) or not reads_batch(result.node) or all(map(is_plain, result.axes)):
        return result
    other = result if any(map(has_rows, result.axes)) else by_rows(result)
    return result if reads_batch(other.node) else settled(other)


def _listed(outputs: Outputs) -> list[Value]:
    return [outputs] if isinstance(outputs, Value) else list(outputs)


def lowered(op: Op, lowering: Lowering = lower) -> list[Value]:
    """The outputs of an op whose inputs are worked out. A refusal is a failed output."""
    failures = tuple(value for value in op.inputs if isinstance(value, Failed))
    if lowering is lower and op.type not in LOWERINGS and op.type not in SPECIAL_LOWERINGS and plugin_for(op) is None:
        return [Failed(Problem(op.path, op.type, why_unsupported(op.type)), failures)]
    try:
        with originating_in(op.path), only_where(op.guard):
            if failures:
                outputs = None if plugins.given(op.type) else lower_specially(op)
                return [Failed(None, failures + _noise_in(op.inputs))] if outputs is None else _listed(outputs)
            values = [_row_by_row(value) if isinstance(value, Computed) else value for value in _listed(lowering(op))]
            op.frame.context.budget.add_outputs(op.path, op.inputs, values)
            note_positions_read(op.frame.context, op.type, op.inputs, values)
            op.frame.context.grappler.note(op, values)
            return values
    except Error as error:
        return [Failed(None, failures) if failures else failure(op, error)]
    except Exception as error:
        error.add_note(_while_lowering(op))
        raise


def _while_lowering(op: Op) -> str:
    return f"while lowering node {op.path!r} (op {op.type!r})"
