"""Code for `Loops` and `Require`. One axis runs across the lanes of a vector: the one that makes that cheapest."""

import math
from collections.abc import Sequence

from tf2rank.machine.builder import Function, Value, Variable
from tf2rank.machine.target import Target
from tf2rank.runtime.codegen.cursor import Cursor
from tf2rank.runtime.codegen.formulas import AGGREGATORS, arithmetic_cost, evaluate
from tf2rank.runtime.kernels import Axis, Loops

_TYPICAL_ROWS = 48
_COST_ACROSS_LANES = 8  # of aggregating the lanes of one vector, in instructions


def write_loops(code: Function, kernel: Loops, target: Target) -> None:
    start = Cursor.at_start(code, kernel.kinds)
    lanes = target.lanes("float")
    across = _cheapest_axis(kernel, lanes)
    if across is None:
        with start.along(kernel.kept) as cursor:
            cursor.write(_result(cursor, kernel))
    elif across < len(kernel.kept):
        with start.along(_without(kernel.kept, across)) as cursor:
            _write_across(cursor, kernel, kernel.kept[across], lanes)
    else:
        with start.along(kernel.kept) as cursor:
            total = _aggregate_across(cursor, kernel, across - len(kernel.kept), lanes)
            cursor.write(_unless_first_is_nan(total, cursor, kernel))


def write_require(code: Function) -> None:
    start = Cursor.at_start(code, ("i64", "double"))
    failed = Variable(code.number(0, "i1"))
    with start.along([Axis(1, True, (0, 1))]) as cursor:
        failed.set(failed.get() | cursor.read(1).equals(0))
    with code.when(failed.get()):
        start.write(code.number(1))


def _without(axes: Sequence[Axis], position: int) -> list[Axis]:
    return [*axes[:position], *axes[position + 1 :]]


def _turns(axis: Axis) -> int:
    return axis.size * (_TYPICAL_ROWS if axis.per_row else 1)


def _cheapest_axis(kernel: Loops, lanes: int) -> int | None:
    """A position among the kept and then the reduced axes, or None if scalar code does as well."""
    arithmetic = arithmetic_cost(kernel.formula)
    gathers = sum(term.op == "gather" for term in kernel.formula)
    cells_per_result = math.prod(axis.size for axis in kernel.reduced)
    costs: dict[int | None, float] = {None: arithmetic + len(kernel.kinds)}
    for position, axis in reversed(list(enumerate(kernel.kept + kernel.reduced))):
        used = min(lanes, _turns(axis))
        memory = sum(1 if stride in (0, 1) else 2 * used for stride in axis.strides)
        costs[position] = (arithmetic + memory) / used + gathers * axis.per_row
        if position >= len(kernel.kept):
            costs[position] += _COST_ACROSS_LANES / cells_per_result
    return min(costs, key=costs.__getitem__)


def _write_across(start: Cursor, kernel: Loops, axis: Axis, lanes: int) -> None:
    """Whole vectors along a kept axis. The last one overlaps its neighbour, which spares the code for a remainder."""
    code, turns = start.code, start.turns(axis)

    def whole_vectors() -> None:
        with code.loop(turns, step=lanes) as index:
            first = index if axis.size % lanes == 0 else index.at_most(turns - lanes)
            cursor = start.moved(axis.strides, first).across(axis, lanes)
            cursor.write(_result(cursor, kernel))

    def short_vectors() -> None:
        with code.loop(turns, step=axis.size) as index:
            cursor = start.moved(axis.strides, index).across(axis, axis.size)
            cursor.write(_result(cursor, kernel))

    if axis.size >= lanes:
        whole_vectors()
    elif isinstance(turns, int):
        short_vectors()
    else:
        with code.when(turns >= lanes):
            whole_vectors()
        with code.when(turns < lanes):
            short_vectors()


def _result(start: Cursor, kernel: Loops) -> Value:
    if kernel.aggregator is None:
        return evaluate(kernel.formula, start)
    return _unless_first_is_nan(_aggregate(start, kernel, kernel.reduced), start, kernel)


def _unless_first_is_nan(total: Value, start: Cursor, kernel: Loops) -> Value:
    """Vespa's extremes keep the first cell until they meet a better one, so a NaN counts only there."""
    if kernel.aggregator not in ("max", "min"):
        return total
    first = evaluate(kernel.formula, start)
    return first.differs(first).choose(first, total)


def _aggregate(start: Cursor, kernel: Loops, axes: Sequence[Axis]) -> Value:
    """In each lane for itself."""
    neutral, combine = AGGREGATORS[str(kernel.aggregator)]
    total = Variable(start.code.number(neutral, kernel.formula[-1].kind, start.lanes))
    with start.along(axes) as cursor:
        total.set(combine(total.get(), evaluate(kernel.formula, cursor)))
    return total.get()


def _aggregate_across(start: Cursor, kernel: Loops, position: int, lanes: int) -> Value:
    """With a reduced axis across the lanes: whole vectors, the remainder, and then the lanes among themselves."""
    axis, others = kernel.reduced[position], _without(kernel.reduced, position)
    vectors, remainder = divmod(axis.size, lanes)
    parts = []
    if vectors:
        by_vector = Axis(vectors, False, tuple(stride * lanes for stride in axis.strides))
        parts.append(_aggregate(start.across(axis, lanes), kernel, [*others, by_vector]))
    if remainder:
        parts.append(_aggregate(start.moved(axis.strides, vectors * lanes).across(axis, remainder), kernel, others))

    neutral, combine = AGGREGATORS[str(kernel.aggregator)]
    width = 1 << (parts[0].lanes - 1).bit_length()
    total = _some_lanes(parts[0], range(width), neutral)
    for part in parts[1:]:
        total = combine(total, _some_lanes(part, range(width), neutral))
    while width > 1:
        width //= 2
        total = combine(_some_lanes(total, range(width), neutral), _some_lanes(total, range(width, 2 * width), neutral))
    return total


def _some_lanes(value: Value, chosen: range, padding: float) -> Value:
    code = value.code
    if chosen == range(value.lanes):
        return value
    if value.lanes == 1:
        padded = code.number(padding, value.kind, len(chosen))
        return code.emit(f"insertelement {padded}, {value}, i32 0", value.kind, len(chosen))
    if len(chosen) == 1:
        return code.emit(f"extractelement {value}, i32 {chosen[0]}", value.kind)
    picks = ", ".join(f"i32 {min(lane, value.lanes)}" for lane in chosen)
    return code.emit(
        f"shufflevector {value}, {value.like(padding)}, <{len(chosen)} x i32> <{picks}>", value.kind, len(chosen)
    )
