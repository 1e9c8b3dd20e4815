"""While, TF1's loop nodes, and what can be done with the counter of a loop over the rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tf2rank.hir.builders.reshaping import move_axis
from tf2rank.hir.refusal import CrossRow, Refusal
from tf2rank.hir.sizes import Size
from tf2rank.hir.values import DEAD, Computed, Failed, Guarded, Known, Operand, Value, known
from tf2rank.importer.tensorflow import tensor_lists as lists
from tf2rank.importer.tensorflow.lazy import Work
from tf2rank.importer.tensorflow.list_values import RowsLeft, Turn
from tf2rank.importer.tensorflow.loops.forms import ENTERS, CycleLoop, FunctionLoop, Loop, enter_value, variables_of
from tf2rank.importer.tensorflow.loops.unrolling import unrolled
from tf2rank.importer.tensorflow.ops.slices import indexed
from tf2rank.importer.tensorflow.registry import Op, Outputs, controls, lowers, lowers_on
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


@lowers_on(Turn, "Add", "AddV2")
def advanced(op: Op) -> Value | None:
    turn, step = op.inputs if isinstance(op.inputs[0], Turn) else op.inputs[::-1]
    if not isinstance(turn, Turn) or not isinstance(step, Known) or step.rank or step.has_sizes:
        return None
    return Turn(turn.rows, turn.offset + int(step.array))


@lowers_on(Turn, "Less")
def has_rows_left(op: Op) -> Value | None:
    turn, limit = op.inputs
    if not isinstance(turn, Turn) or turn.offset or not isinstance(limit, Known) or limit.rank:
        return None
    count = limit.array.item()
    return RowsLeft(lists.rows_counted_by(count)) if isinstance(count, Size) else None


@lowers_on(RowsLeft, "LogicalAnd")
def both_have_rows_left(op: Op) -> Value | None:
    first, second = op.inputs
    return first if isinstance(first, RowsLeft) and isinstance(second, RowsLeft) and first.rows == second.rows else None


def _own_row(value: Operand, turn: Turn) -> Computed:
    if not isinstance(value, Computed) or turn.offset or value.axes[0] != (turn.rows,):
        raise CrossRow("indexes by the row's place in the batch")
    return lists.own_row(value)


@lowers_on(Turn, "GatherV2", "Gather")
def gathered_row(op: Op) -> Value:
    return _own_row(move_axis(op[0], op.integer(2), 0) if op.type == "GatherV2" else op[0], op.special(1, Turn))


@dataclass(frozen=True, eq=False)
class _Subscript(Value):
    """The start or the end of `tensor[turn, ...]`."""

    description = Turn.description
    turn: Turn
    rest: list[int]


@lowers_on(Turn, "Pack")
def subscript(op: Op) -> Value:
    return _Subscript(op.special(0, Turn), [op.integer(index) for index in range(1, len(op.inputs))])


@lowers_on(_Subscript, "StridedSlice")
def subscripted_row(op: Op) -> Value:
    begin, end = op.special(1, _Subscript), op.special(2, _Subscript)
    masks = {name: op.attrs[name] for name in (f"{kind}_mask" for kind in _MASKS)}
    if not masks["shrink_axis_mask"] & 1 or (masks["ellipsis_mask"] | masks["new_axis_mask"]) & 1:
        raise CrossRow("slices by the row's place in the batch")
    row = _own_row(op[0], begin.turn)
    if not begin.rest:
        return indexed(row, [])
    bounds = [known(numbers, "int32") for numbers in (begin.rest, end.rest, op.integers(3)[1:])]
    result: Value = op.run("StridedSlice", row, *bounds, **{name: mask >> 1 for name, mask in masks.items()})
    return result


_MASKS = ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
