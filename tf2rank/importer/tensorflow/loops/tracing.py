"""A loop with a turn for each row, or for each position of a list. One turn is traced, with a variable for its number.

Over the rows, as in tf.map_fn, that turn stands for all if it carries nothing to the next. Along a list, as in a
recurrent layer, it is written out up to the cap on lists, if the turns in the padding change no state.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tf2rank.hir import assumptions, scalars
from tf2rank.hir.axes import Loop as Turns
from tf2rank.hir.axes import inside, loop_of, loops_of
from tf2rank.hir.builders.broadcasting import fitted
from tf2rank.hir.builders.layout import as_computed, full, settled
from tf2rank.hir.builders.pairing import with_common_loops
from tf2rank.hir.dtypes import INTEGERS
from tf2rank.hir.folds import alone
from tf2rank.hir.nodes import Carried, Count, Fold, History, Var, reads_batch
from tf2rank.hir.proofs import scope_of
from tf2rank.hir.refusal import CrossRow
from tf2rank.hir.rewriting import are_equal, as_wide_as, calculate, simplify, simplify_all
from tf2rank.hir.sizes import Length, linear, node_of
from tf2rank.hir.values import Computed, Failed, Known, Operand, Value, known
from tf2rank.importer.tensorflow import tensor_lists as lists
from tf2rank.importer.tensorflow.choices import is_same
from tf2rank.importer.tensorflow.lazy import Work
from tf2rank.importer.tensorflow.list_values import OpenList, TensorList
from tf2rank.importer.tensorflow.loops.forms import Loop
from tf2rank.importer.tensorflow.registry import Op
from tf2rank.importer.tensorflow.walker import failure
from tf2rank.ir.nodes import Node, Number
from tf2rank.ir.program import Limit
from tf2rank.ir.walk import postorder
from tf2rank.limits import MAX_UNCERTAIN_ITERATIONS
from tf2rank.lowering.positions import upper_bound

_CHANGES_IN_PADDING = (
    "it steps through the padding of lists too, so one row's score depends on the batch's longest list. "
    "Mask the padding, or give the list a fixed length."
)


def traced(op: Op, loop: Loop, start: Sequence[Value]) -> Work[list[Value] | None]:
    """The variables' final values; None if it is no such loop."""
    initial: list[Value] = []
    for value in start:
        initial.append((yield value))
    probe = Var()
    condition = yield loop.condition("any", [_counter(value, probe) for value in initial], scalars.FALSE).results[0]
    count = _count_of_turns(condition, probe)
    if count is None:
        return None
    turns = loop_of(count)
    name = "per row" if turns.is_over_rows else "per position"
    if turns.is_over_rows and f"/{name} {turns.var.name}/" in op.frame.prefix:
        raise CrossRow("pairs every row with every other")
    name += f" {turns.var.name}" * turns.is_over_rows

    # Suppose the best of each variable, and take that back until a turn bears out what is left.
    supposed, checks = [_counter(value, turns.var) for value in initial], op.frame.context.checks
    counters = {id(value) for value, first in zip(supposed, initial, strict=True) if value is not first}
    known_checks = len(checks)
    while True:
        del checks[known_checks:]
        run = loop.body(name, supposed, op.guard)
        results = []
        for value in run.results:
            results.append((yield value))
        revised = [
            _revised(op, *each, turns, id(each[1]) in counters) for each in zip(initial, supposed, results, strict=True)
        ]
        if all(new is old for new, old in zip(revised, supposed, strict=True)):
            break
        supposed = revised
    probing = [
        _counter(first, probe) if id(value) in counters else value
        for first, value in zip(initial, supposed, strict=True)
    ]
    test = loop.condition(name, probing, op.guard)
    if _count_of_turns((yield test.results[0]), probe) != count:
        return None
    for effect in run.effects + test.effects:  # noqa: UP028, as a list cannot be sent the results
        yield effect
    scan = _Scan(
        op, turns, [state for each in zip(initial, supposed, results, strict=True) for state in _states(*each)]
    )
    scan.close_checks(known_checks)
    return [
        known(count, value.dtype)
        if id(value) in counters and isinstance(value, Computed)
        else scan.final(first, value, result)
        for first, value, result in zip(initial, supposed, results, strict=True)
    ]


def _counter(value: Value, var: Var) -> Value:
    is_zero = isinstance(value, Known) and value.dtype in INTEGERS and not value.rank and value.array.item() == 0
    return Computed(var, (), value.dtype) if is_zero and isinstance(value, Known) else value


def _count_of_turns(condition: Value, var: Var) -> Length | None:
    """If the condition only keeps the counter below the number of rows, or below a length that has no small limit."""
    if not isinstance(condition, Computed) or condition.rank:
        return None
    ends = [fact + linear(var) + 1 for fact in scope_of().assuming(condition.node).facts]
    if not ends or any(var.is_in(node_of(end)) for end in ends):
        return None
    count = ends[0]
    for end in ends[1:]:
        count = calculate("minimum", count, end)
    is_open = reads_batch(node_of(count)) or any(isinstance(node, Count) for node in postorder([node_of(count)]))
    limit = upper_bound(node_of(count), scope_of())
    return count if is_open and (limit is None or limit > MAX_UNCERTAIN_ITERATIONS) else None


def _revised(op: Op, initial: Value, supposed: Value, result: Value, turns: Turns, is_counter: bool) -> Value:
    """A variable counts the turns, or stays as it is, or is a list whose elements the turns set, or is state."""
    if is_counter:
        counts = isinstance(result, Computed) and linear(result.node) == linear(turns.var) + 1
        return supposed if counts else initial
    if result is supposed or isinstance(supposed, Failed) or _states(initial, supposed, supposed):
        return supposed
    if isinstance(supposed, OpenList) and supposed.loop.length == turns.length:
        own = linear(turns.var)
        if isinstance(result, Failed) or (isinstance(result, OpenList) and result.own_position == own):
            return supposed if supposed.own_position is not None else replace(supposed, own_position=own)
    if turns.is_over_rows:
        return failure(op, CrossRow("carries a value from one row of the batch to the next"))
    if isinstance(result, TensorList) and isinstance(initial, TensorList) and len(initial.items) == len(result.items):
        return replace(result, items=tuple(_stand_in(lists.read(result, place)) for place in range(len(result.items))))
    if (
        isinstance(result, Known | Computed)
        and isinstance(initial, Known | Computed)
        and initial.shape == result.shape
        and all(loop.is_over_rows for loop in loops_of(as_computed(result).axes))
    ):
        return _stand_in(result)
    if isinstance(result, Failed):
        return result
    return op.failure("it carries a value whose shape is not fixed from turn to turn. Give that a fixed shape.")


def _stand_in(like: Operand) -> Computed:
    like = as_computed(like)
    rows = [loop.var for loop in loops_of(like.axes)]
    return Computed(Carried(full(like), like.dtype, rows, rows), like.axes, like.dtype)


@dataclass
class _State:
    stand_in: Computed
    first: Node
    following: Node | Failed
    result: Value  # the same, as the body laid it out

    @property
    def node(self) -> Carried:
        assert isinstance(self.stand_in.node, Carried)
        return self.stand_in.node


def _states(initial: Value, supposed: Value, result: Value) -> list[_State]:
    if isinstance(supposed, TensorList) and isinstance(initial, TensorList) and supposed is not initial:
        found = []
        for place, item in enumerate(supposed.items):
            following = lists.read(result, place) if isinstance(result, TensorList) else result
            found += _states(lists.read(initial, place, getattr(item, "shape", None)), item, following)  # type: ignore[arg-type]
        return found
    if not isinstance(supposed, Computed) or not isinstance(supposed.node, Carried) or supposed is initial:
        return []

    def laid_out(value: Value) -> Node:
        assert isinstance(value, Known | Computed)
        tensor = with_common_loops([supposed, as_computed(value, compact=True)], may_broadcast=False)[1]
        return as_wide_as(fitted(tensor, supposed.axes), supposed.node)

    return [_State(supposed, laid_out(initial), result if isinstance(result, Failed) else laid_out(result), result)]


class _Scan:
    """The states at each position of the list."""

    def __init__(self, op: Op, turns: Turns, states: list[_State]) -> None:
        self._op, self._turns, self._states = op, turns, {state.node: state for state in states}
        self._own = alone(turns.count) or turns.count
        self._position: Node = turns.var
        self._histories: dict[Carried, list[Node]] = {}
        self._failure: Failed | None = None
        nodes = [state.following for state in states if isinstance(state.following, Node)]
        read = [state for state in states if any(state.node.name in node.free for node in nodes)]
        self._failure = next((state.following for state in read if isinstance(state.following, Failed)), None)
        if read and not self._failure:
            self._write_out({state.node: state.following for state in read if isinstance(state.following, Node)})

    def _write_out(self, steps: dict[Carried, Node]) -> None:
        (var, count), scope = (self._turns.var, self._turns.count), inside([self._turns])
        if is_backward := any(map(reads_batch, steps.values())):
            self._position = node_of(linear(count) - 1 - linear(var))
            steps = {state: simplify(step, scope, {var: self._position}) for state, step in steps.items()}
        if not reads_batch(count):
            runs = scalars.integer("less", var, count)
            steps = {state: scalars.select(runs, step, state, state.dtype) for state, step in steps.items()}
        beyond = scope_of().knowing(linear(var) - linear(self._own))
        if not all(are_equal(step, state, beyond) and not reads_batch(step) for state, step in steps.items()):
            self._failure = self._op.failure(_CHANGES_IN_PADDING)
            return
        cap = self._op.frame.context.max_list_length
        message = f"a list that it steps through has over {cap} items; raise --max-list-length"
        self._op.require(scalars.integer("less_equal", self._own, cap), message, limit=Limit.LIST_LENGTH)
        self._op.frame.context.budget.add_nodes(
            cap * len(postorder(steps.values(), lambda node: not node.free & var.names))
        )
        now: dict[Node, Node] = {state: self._states[state].first for state in steps}
        self._histories = {state: [now[state]] for state in steps}
        for position in range(cap)[:: -1 if is_backward else 1]:
            results = simplify_all(list(steps.values()), {var: Number(position), **now})
            now = {state: as_wide_as(result, state) for state, result in zip(steps, results, strict=True)}
            for state in steps:
                self._histories[state].insert(0 if is_backward else position + 1, now[state])

    def _at(self, state: Carried, is_after: bool) -> Node:
        is_backward = self._position is not self._turns.var
        position = node_of(linear(self._position) + (is_after != is_backward))
        return History(position, self._own, self._histories[state], state.dtype)

    def _in_turn(self, node: Node) -> Node | Failed:
        """What a node of the body is in each turn."""
        if not any(state.name in node.free for state in self._states):
            return node
        if self._failure:
            return self._failure
        for state in self._histories:
            following = self._states[state].following
            if isinstance(following, Node) and are_equal(node, following, scope_of()):
                return self._at(state, is_after=True)
        if any(state.name in node.free and state not in self._histories for state in self._states):
            return self._op.failure("it reads what the turn before wrote for no other purpose. Carry it as a state.")
        return simplify(node, inside([self._turns]), {state: self._at(state, False) for state in self._histories})

    def final(self, initial: Value, supposed: Value, result: Value) -> Value:
        if isinstance(result, Failed) and not isinstance(supposed, Failed):
            return result
        if (
            isinstance(result, OpenList)
            and isinstance(initial, OpenList)
            and result.is_written
            and result is not supposed
        ):
            element = result.element
            for state in self._states.values():
                if isinstance(state.following, Node) and element and is_same(element, state.result, scope_of()):
                    element = replace(state.stand_in, node=state.following)
            if isinstance(element, Computed):
                node = self._in_turn(element.node)
                if isinstance(node, Failed):
                    return node
                element = Computed(node, element.axes, element.dtype)
            return (
                OpenList(self._turns, element, result.dtype, result.element_shape)
                if not isinstance(supposed, Failed)
                else supposed
            )
        if isinstance(supposed, TensorList) and supposed is not initial:
            items = [self.final(Value(), item, item) for item in supposed.items]  # type: ignore[arg-type]
            return next((item for item in items if isinstance(item, Failed)), None) or replace(
                supposed,
                items=tuple(items),  # type: ignore[arg-type]
            )
        if not isinstance(supposed, Computed) or supposed.node not in self._states:
            return supposed
        state = self._states[supposed.node]
        last = state.following if isinstance(state.following, Failed) else self._in_turn(state.following)
        if isinstance(last, Failed):
            return last
        count = self._turns.count
        last = simplify(last, scope_of().knowing(linear(count) - 1), {self._turns.var: node_of(linear(count) - 1)})
        if not isinstance(state.following, Failed) and state.node not in self._histories and not reads_batch(count):
            last = scalars.select(scalars.integer("greater", count, 0), last, state.first, supposed.dtype)
        return settled(Computed(last, supposed.axes, supposed.dtype))

    def close_checks(self, first: int) -> None:
        """Those of the traced turn hold in each of the row's own."""
        var, checks, assumed = self._turns.var, self._op.frame.context.checks, assumptions.checks()
        if self._turns.is_over_rows:
            return

        def closed(holds: Node) -> Node:
            in_turn = self._in_turn(holds)
            if isinstance(in_turn, Failed):
                return scalars.TRUE
            return assumptions.for_own_row(simplify(Fold(assumptions.EVERY, var, self._turns.count, in_turn)))

        checks[first:] = [check._replace(holds=closed(check.holds)) for check in checks[first:]]
        for holds in [holds for holds in assumed if var.is_in(holds)]:
            assumed[closed(holds)] = assumed.pop(holds)
