"""The two forms that a loop has in a graph: a While node with two functions, and TF1's cycle of nodes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol
from weakref import WeakKeyDictionary

from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import DEAD, Guarded, Value
from tf2rank.importer.tensorflow.lazy import Lazy, Work
from tf2rank.importer.tensorflow.registry import Op
from tf2rank.importer.tensorflow.walker import Frame
from tf2rank.ir.nodes import Node
from tf2rank.ir.origins import path_of_turn
from tf2rank.limits import MAX_CALL_DEPTH
from tf2rank.savedmodel import Body, GraphNode, TensorRef

ENTERS = ("Enter", "RefEnter")


class Run(NamedTuple):
    """A loop's condition or body on some values. None of it is worked out yet."""

    results: list[Value]
    effects: list[Value]


class Loop(Protocol):
    def condition(self, turn: int | str, values: Sequence[Value], guard: Node | None) -> Run: ...

    def body(self, turn: int | str, values: Sequence[Value], guard: Node | None) -> Run: ...


class FunctionLoop:
    def __init__(self, op: Op) -> None:
        self._op = op

    def condition(self, turn: int | str, values: Sequence[Value], guard: Node | None) -> Run:
        return self._run("cond", path_of_turn(self._op.path, turn) + "/cond", values, guard)

    def body(self, turn: int | str, values: Sequence[Value], guard: Node | None) -> Run:
        return self._run("body", path_of_turn(self._op.path, turn), values, guard)

    def _run(self, attribute: str, path: str, values: Sequence[Value], guard: Node | None) -> Run:
        op = self._op
        frame = op.frame.inner(op.attrs[attribute], path, values, guard)
        return Run(list(map(frame.tensor, frame.body.results)), list(map(frame.node, frame.body.effects)))


class Variable(NamedTuple):
    """The nodes of one variable of a TF1 loop: Enter and NextIteration meet in a Merge, which a Switch reads."""

    merge: str
    enter: TensorRef
    next_iteration: TensorRef
    switches: list[str]


_variables: WeakKeyDictionary[Body, dict[str, list[Variable]]] = WeakKeyDictionary()


def variables_of(body: Body, loop_condition: str) -> list[Variable]:
    if body not in _variables:
        _variables[body] = _find_variables(body)
    if loop_condition not in _variables[body]:
        raise Refusal("it belongs to no well-formed loop. Export the model again.")
    return _variables[body][loop_condition]


def _find_variables(body: Body) -> dict[str, list[Variable]]:
    """Each loop's variables, by the name of its LoopCond node."""

    def op_of(tensor: TensorRef) -> str:
        return body.nodes[tensor.node].op if tensor.node in body.nodes else ""

    def frame_of(variable: Variable) -> bytes:
        return bytes(body.nodes[variable.enter.node].attrs["frame_name"])

    merges: dict[str, Variable] = {}
    for node in body.nodes.values():
        if node.op in ("Merge", "RefMerge") and len(node.inputs) == 2:
            enter, following = sorted(node.inputs, key=lambda tensor: op_of(tensor) not in ENTERS)
            if op_of(enter) in ENTERS and op_of(following).endswith("NextIteration"):
                merges[node.name] = Variable(node.name, enter, following, [])
    loops: dict[str, list[Variable]] = {}
    for node in body.nodes.values():
        if node.op in ("Switch", "RefSwitch") and len(node.inputs) == 2 and op_of(node.inputs[1]) == "LoopCond":
            if (variable := merges.get(node.inputs[0].node)) is None:
                raise Refusal(f"the loop's Switch {node.name!r} reads no loop variable. Export the model again.")
            if not variable.switches:
                loops.setdefault(node.inputs[1].node, []).append(variable)
            variable.switches.append(node.name)

    # Pruning leaves a variable without its Switch if only the condition reads it.
    by_frame = {frame_of(variables[0]): variables for variables in loops.values()}
    for variable in merges.values():
        if not variable.switches:
            by_frame.get(frame_of(variable), []).append(variable)
    return loops


class CycleLoop:
    def __init__(self, op: Op, loop_condition: GraphNode, variables: Sequence[Variable]) -> None:
        self._op, self._loop_condition, self._variables = op, loop_condition, variables

    def condition(self, turn: int | str, values: Sequence[Value], guard: Node | None) -> Run:
        return Run([self._frame(turn, "/cond/", values, guard).tensor(self._loop_condition.inputs[0])], [])

    def body(self, turn: int | str, values: Sequence[Value], guard: Node | None) -> Run:
        frame = self._frame(turn, "/", values, guard)
        return Run([frame.tensor(variable.next_iteration) for variable in self._variables], [])

    def _frame(self, turn: int | str, end: str, values: Sequence[Value], guard: Node | None) -> Frame:
        outer = self._op.frame
        if outer.depth >= MAX_CALL_DEPTH:
            raise Refusal(f"loops nest over {MAX_CALL_DEPTH} deep. Export the model again.")
        given: dict[str, Sequence[Value]] = {}
        for variable, value in zip(self._variables, values, strict=True):
            given[variable.merge] = [value]
            given.update(dict.fromkeys(variable.switches, (DEAD, value)))
        scope = self._op.path.rpartition("/")[0] or self._op.path
        return _TurnFrame(outer, path_of_turn(scope, turn, outer.prefix) + end, given, guard)


class _TurnFrame(Frame):
    """One turn of a TF1 loop. It shares its nodes with the frame around it, which it reads through Enter nodes."""

    _has_switches = True

    def __init__(self, outer: Frame, prefix: str, given: Mapping[str, Sequence[Value]], guard: Node | None) -> None:
        super().__init__(outer.context, outer.body, prefix, given, guard, outer.depth + 1)
        self._outer = outer

    def tensor(self, reference: TensorRef) -> Value:
        node = self.body.nodes.get(reference.node)
        if node is not None and node.op in ENTERS:
            return entered(self._outer, reference)
        return super().tensor(reference)

    def node(self, name: str) -> Value:
        if name not in self._nodes:  # no function bounds a turn, so it pays node by node
            self.context.budget.add_nodes(1)
        is_enter = name in self.body.nodes and self.body.nodes[name].op in ENTERS
        return Frame.node(self._outer, name) if is_enter else super().node(name)


def enter_value(outer: Frame, enter: TensorRef) -> Work[Value]:
    """An Enter node is an Identity that runs in the frame around its loop."""
    outputs = yield Frame.node(outer, enter.node)
    return (yield outputs[0])  # type: ignore[index]


def entered(outer: Frame, enter: TensorRef) -> Value:
    """The branch that a whole loop lies in is noted again at its exits, so nothing inside needs to carry it."""

    def start() -> Work[Value]:
        value = yield from enter_value(outer, enter)
        return value.value if isinstance(value, Guarded) else value

    return Lazy(outer.prefix + enter.node, start)
