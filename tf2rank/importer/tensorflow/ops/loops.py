"""While, and TF1's loop nodes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import DEAD, Failed, Guarded, Value, known
from tf2rank.importer.tensorflow.lazy import Work
from tf2rank.importer.tensorflow.loops.forms import ENTERS, CycleLoop, FunctionLoop, Loop, enter_value, variables_of
from tf2rank.importer.tensorflow.loops.unrolling import unrolled
from tf2rank.importer.tensorflow.registry import Op, Outputs, controls, lowers
from tf2rank.importer.tensorflow.walker import attempt, guarded_by, with_conditions
from tf2rank.ir.nodes import Node, Number
from tf2rank.savedmodel import GraphNode, TensorRef


@controls("While", "StatelessWhile")
def while_(op: Op) -> Work[Outputs]:
    return (yield from _final_values(op, FunctionLoop(op), op.inputs))


def _final_values(op: Op, loop: Loop, start: Sequence[Value]) -> Work[Sequence[Value]]:
    """A loop that cannot be written out still takes one turn for its writes, which may be all that it is there for."""
    finals = yield from attempt(op, unrolled(op, loop, start))
    if len(finals) == 1 and isinstance(finals[0], Failed):
        for part in (loop.condition, loop.body):
            run = part("any turn", start, Number(0))
            op.frame.context.effects.extend(run.effects if isinstance(loop, FunctionLoop) else run.results)
    return finals


@controls(*ENTERS, "NextIteration", "RefNextIteration")
def passed_on(op: Op) -> Work[Outputs]:
    return (yield op.inputs[0])


@dataclass(frozen=True, eq=False)
class _Finished(Value):
    """A TF1 loop's final values, by the names of their Merge nodes."""

    description = "a loop's condition"
    values: Mapping[str, Value]


def _graph_node(op: Op) -> GraphNode:
    return op.frame.body.nodes[op.path.removeprefix(op.frame.prefix)]


@controls("LoopCond")
def whole_loop(op: Op) -> Work[Outputs]:
    """A TF1 loop has one such node, so it stands for the loop, which then runs once for all of its exits."""
    node = _graph_node(op)
    variables = variables_of(op.frame.body, node.name)
    start: list[Value] = []
    found: dict[tuple[Node, bool], None] = {}
    for variable in variables:
        value = yield from enter_value(op.frame, variable.enter)
        if value is DEAD:
            return DEAD
        found.update(dict.fromkeys(value.conditions if isinstance(value, Guarded) else ()))
        start.append(value.value if isinstance(value, Guarded) else value)
    inside = Op(op.type, op.path, op.attrs, start, op.frame, guarded_by(op.guard, found))
    finals = yield from _final_values(inside, CycleLoop(inside, node, variables), start)
    finals = finals if len(finals) == len(variables) else [finals[0]] * len(variables)
    return _Finished(
        {v.merge: with_conditions(final, tuple(found)) for v, final in zip(variables, finals, strict=True)}
    )


@controls("Exit")
def exit_(op: Op) -> Work[Outputs]:
    nodes = op.frame.body.nodes
    merge, condition = nodes[_graph_node(op).inputs[0].node].inputs
    if nodes[condition.node].op != "LoopCond":
        raise Refusal("it belongs to no well-formed loop. Export the model again.")
    loop = yield op.frame.tensor(TensorRef(condition.node, 0))
    loop = loop.value if isinstance(loop, Guarded) else loop
    if loop is DEAD or isinstance(loop, Failed):
        return loop
    assert isinstance(loop, _Finished)
    return (yield loop.values[merge.node])


@lowers("DeviceIndex")
def device_index(op: Op) -> Value:
    """Keras 2 picks between its plain loop and cuDNN by this. The answers to match are those of the CPU."""
    names = list(op.attrs["device_names"])
    return known(names.index(b"CPU") if b"CPU" in names else len(names), "int32")
