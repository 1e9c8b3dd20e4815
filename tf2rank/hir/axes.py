"""How TensorFlow's axes relate to dimensions and loops.

An axis is a nest of parts, outermost first. An axis of size 1 has none; [batch * 10] has two. So squeezing, transposing
and most reshaping only regroup parts, and cost nothing. A part may depend on those before it in its axis: the values
of a ragged tensor lie along (a loop over the rows, a loop over that row's list), and tf.where adds a filter.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeGuard

from tf2rank.hir import folds, items, scalars, sizes  # noqa: F401 (items has the simplifier's rule for Item)
from tf2rank.hir.memo import Memo
from tf2rank.hir.monoids import COUNTING, guarded, nothing
from tf2rank.hir.nodes import EXAMPLE, EXAMPLE_COUNT, ROW, ROW_COUNT, Fold, Monoid, Single, Var
from tf2rank.hir.proofs import Scope, scope_of
from tf2rank.hir.rewriting import Values, choose, simplify
from tf2rank.hir.sizes import Length, linear, node_of
from tf2rank.ir.nodes import Node, Number


@dataclass(frozen=True)
class Dim:
    """An indexed dimension."""

    name: str
    length: int


@dataclass(frozen=True)
class Loop:
    """A variable that runs from 0 to below `count`. A list that is padded counts to the batch's longest."""

    var: Var
    count: Node

    @property
    def length(self) -> Length:
        return linear(self.count)

    @property
    def is_over_rows(self) -> bool:
        return self.var in (ROW, EXAMPLE)


@dataclass(frozen=True)
class Filter:
    """Keeps those turns of the loops before it in which the condition holds."""

    condition: Node

    @property
    def length(self) -> Length:
        return linear(self.condition)


Part: TypeAlias = Dim | Loop | Filter
Axis: TypeAlias = tuple[Part, ...]

BATCH = Loop(ROW, ROW_COUNT)
EXAMPLES = Loop(EXAMPLE, EXAMPLE_COUNT)  # the documents of a list, where all lists of a batch are equally long

_lengths: Memo[Axis, Length] = Memo(depends_on_assumptions=True)
row_loops: Memo[Var, Loop] = Memo()  # where the model at hand has other ones than the above


def loop_of(length: Length, taken: Iterable[Part] = ()) -> Loop:
    """A loop of this length: over the rows, if it is theirs."""
    for rows in (BATCH, row_loops().get(EXAMPLE, EXAMPLES)):
        if not isinstance(length, int) and length == rows.length and rows not in taken:
            return rows
    return Loop(Var(length if isinstance(length, int) else None), node_of(length))


def nest_of(length: Length) -> Axis | None:
    """If the length is the number of items in all rows: the loops over the rows and their items."""
    rows, examples = (row_loops().get(loop.var, loop) for loop in (BATCH, EXAMPLES))
    if not isinstance(length, int) and length == rows.length * examples.length:
        return rows, examples
    total, each = sizes.totals_in(length, rows.count)
    if isinstance(total, int) or not isinstance(more := sizes.divide(length - total, rows.length), int):
        return None
    parts, count = [rows], node_of(each + more)
    while _is_sum(inner := sizes.only_atom(linear(count))):
        var = inner.var if inner.var is EXAMPLE else Var(inner.var.limit)
        parts.append(Loop(var, inner.operands[0]))
        count = simplify(inner.operands[1], inside(parts), {inner.var: var})
    conditions, term = guarded(COUNTING, count)
    nest: Axis = (*parts, *[Filter(scalars.all_of(*conditions))] * bool(conditions))
    if not inside(nest).proves(linear(term)):
        return None
    return nest if linear(term) == 1 else (*nest, loop_of(linear(term), nest))


def _is_sum(node: Node | None) -> TypeGuard[Fold]:
    return isinstance(node, Fold) and node.monoid.name == "sum"


def length_of(axis: Axis) -> Length:
    if len(axis) < 2:
        return axis[0].length if axis else 1
    if is_plain(axis):
        return sizes.product(part.length for part in axis)
    if all(isinstance(part, Filter) for part in axis):
        return linear(scalars.all_of(*conditions_of([axis])))
    if axis not in _lengths():
        _lengths()[axis] = linear(folded(COUNTING, axis, scalars.ONE))
    return _lengths()[axis]


def parts_of(axes: Iterable[Axis]) -> list[Part]:
    return [part for axis in axes for part in axis]


def dims_of(axes: Iterable[Axis]) -> dict[str, int]:
    return {part.name: part.length for axis in axes for part in axis if isinstance(part, Dim)}


def loops_of(axes: Iterable[Axis]) -> list[Loop]:
    return [part for axis in axes for part in axis if isinstance(part, Loop)]


def conditions_of(axes: Iterable[Axis]) -> list[Node]:
    return [part.condition for axis in axes for part in axis if isinstance(part, Filter)]


def is_plain(axis: Axis) -> bool:
    """Whether it is made of indexed dimensions alone."""
    return all(isinstance(part, Dim) for part in axis)


def has_rows(axis: Axis) -> bool:
    """Whether rows run along it, and no lists."""
    return not is_plain(axis) and all(isinstance(part, Dim) or getattr(part, "is_over_rows", False) for part in axis)


def node_in(part: Part) -> Node:
    return part.condition if isinstance(part, Filter) else part.count if isinstance(part, Loop) else Number(part.length)


def blocks_of(parts: Sequence[Part]) -> list[Axis]:
    """The parts in the shortest runs that do not depend on each other."""
    blocks: list[Axis] = []
    for part in parts:
        needs = (
            []
            if isinstance(part, Dim)
            else [any(each.var.is_in(node_in(part)) for each in loops_of([block])) for block in blocks]
        )
        first = needs.index(True) if any(needs) else len(blocks) - (isinstance(part, Filter) and bool(blocks))
        blocks[first:] = [(*parts_of(blocks[first:]), part)]
    return blocks


def renamed(axes: Iterable[Axis], names: Mapping[str, str]) -> tuple[Axis, ...]:
    return tuple(
        tuple(Dim(names.get(part.name, part.name), part.length) if isinstance(part, Dim) else part for part in axis)
        for axis in axes
    )


def substituted(parts: Iterable[Part], values: Values, scope: Scope | None = None) -> Axis:
    """The parts with other values for variables. A loop's own variable may be given another."""
    found: list[Part] = []
    scope = scope or scope_of()
    for part in parts:
        if isinstance(part, Loop):
            var = values.get(part.var, part.var)
            assert isinstance(var, Var)
            part = Loop(var, simplify(part.count, scope, values))
        elif isinstance(part, Filter):
            part = Filter(simplify(part.condition, scope, values))
        found.append(part)
        scope = inside([part], scope)
    return tuple(found)


def inside(parts: Iterable[Part], scope: Scope | None = None) -> Scope:
    """What is known in each cell along the parts."""
    scope = scope or scope_of()
    for part in parts:
        if isinstance(part, Loop):
            scope = scope.within(part.var, part.count)
        elif isinstance(part, Filter):
            scope = scope.assuming(part.condition)
    return scope


def folded(monoid: Monoid, parts: Sequence[Part], body: Node, scope: Scope | None = None) -> Node:
    """The body combined along the parts. It does not have their dimensions."""
    scopes = list(itertools.accumulate(parts, lambda outer, part: inside([part], outer), initial=scope or scope_of()))
    body = simplify(body, scopes[-1])
    for part, outer in zip(reversed(parts), reversed(scopes[:-1]), strict=True):
        if isinstance(part, Filter):
            body = choose(part.condition, body, nothing(monoid), monoid.dtype, outer)
        else:
            body = folds.fold(
                monoid, part.var if isinstance(part, Loop) else Var(part.length), node_in(part), body, outer
            )
    return body


def sequence_of(parts: Sequence[Part], body: Node, dtype: str) -> Node:
    """The body's values along the parts, in order."""
    sequence: Node = Single(
        scalars.all_of(*(part.condition for part in parts if isinstance(part, Filter))), body, dtype
    )
    for loop in reversed(loops_of([tuple(parts)])):
        sequence = Fold(Monoid("concat", dtype), loop.var, loop.count, sequence)
    return sequence


def address_of(parts: Sequence[Part], size: Node = scalars.ONE) -> Node:
    """The number of a cell along an axis without dimensions: how many come before it, each of this size."""
    total: Length = 0
    for number, part in enumerate(parts):
        if isinstance(part, Loop):
            earlier = (Loop(part.var, part.var), *parts[number + 1 :])
            total = total + linear(folded(COUNTING, earlier, size, inside(parts[: number + 1])))
    return node_of(total)
