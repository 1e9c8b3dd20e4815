"""Writing cells to positions that depend on the input: every segment op, count, scatter and densification.

A result's cell is a fold over the updates that go to it. Where the positions tell which that is, no fold is left.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from tf2rank.hir import scalars, sizes
from tf2rank.hir.assumptions import are_equally_long, assume
from tf2rank.hir.axes import (
    Axis,
    Dim,
    Filter,
    Loop,
    Part,
    address_of,
    dims_of,
    folded,
    inside,
    length_of,
    loop_of,
    loops_of,
    sequence_of,
    substituted,
)
from tf2rank.hir.builders.broadcasting import along_one_axis
from tf2rank.hir.builders.gathering import lookup
from tf2rank.hir.builders.layout import as_computed, in_order, settled
from tf2rank.hir.dtypes import FLOATS, cell_of
from tf2rank.hir.indexing import by_cases
from tf2rank.hir.monoids import COUNTING, neutral, solved
from tf2rank.hir.nodes import Apply, Item, Monoid, Provided, Table, reads_batch
from tf2rank.hir.proofs import Scope
from tf2rank.hir.rewriting import choose, simplify, tidied
from tf2rank.hir.sizes import Length, linear, node_of
from tf2rank.hir.values import Computed, Operand, known
from tf2rank.ir import build
from tf2rank.ir.nodes import Node, Number
from tf2rank.ir.program import Limit

ONLY = "only"  # in the place of an aggregator: no two updates go to one position
_OWN_SEGMENTS = "an index points outside the row's own part of the result, which in a batch is another row's"


@dataclass
class _Plan:
    sources: Axis  # the loops over the updates that go to one position
    axes: list[Axis] = field(default_factory=list)  # of the result
    matches: dict[Loop, Node] = field(default_factory=dict)  # a loop of the result, and the position that it must equal

    @property
    def around(self) -> list[Part]:
        return [part for axis in self.axes for part in axis]


def scatter(
    updates: Operand,
    positions: Sequence[Operand],
    lengths: Sequence[Length | None],
    aggregator: str,
    default: Operand | None = None,
) -> Operand:
    """Updates are [N, ...], and there is a vector of N positions for each leading axis of the result.

    An update out of range is dropped. A length of None is as much as the positions need. The default, for a position
    that gets no update, is a scalar.
    """
    plan, (update,) = _planned([updates], positions, lengths)
    value, rest, dtype = update.node, update.axes[1:], updates.dtype
    fill = as_computed(default or known(neutral("sum" if aggregator == ONLY else aggregator, dtype), dtype)).node
    node, hot = _combined(plan, value, aggregator, fill, dtype, set(dims_of(rest)))
    result = (*(tuple(hot.get(part, part) for part in axis) for axis in plan.axes), *rest)
    return settled(in_order(Computed(node, result, dtype)))


def grouped(values: Sequence[Operand], ids: Operand, count: Length | None) -> list[Computed]:
    """Vectors of N as [count, those with each id]. The second axis depends on the first."""
    plan, tensors = _planned(values, [ids], [count])
    matches = [Filter(scalars.integer("equal", position, loop.var)) for loop, position in plan.matches.items()]
    return [
        Computed(each.node, (plan.axes[0], (*plan.sources, *matches), *each.axes[1:]), each.dtype) for each in tensors
    ]


def _planned(
    values: Sequence[Operand], positions: Sequence[Operand], lengths: Sequence[Length | None]
) -> tuple[_Plan, list[Computed]]:
    tensors = along_one_axis([*values, *positions])
    plan = _Plan(tensors[0].axes[0])
    for position, length in zip(tensors[len(values) :], lengths, strict=True):
        _add_axis(plan, position.node, length)
    return plan, _eliminate(plan, tensors[: len(values)])


def _add_axis(plan: _Plan, position: Node, length: Length | None) -> None:
    """The outer loops of the sources that the position keeps apart become loops of the result."""
    for source in loops_of([plan.sources]):
        position = by_cases(source.var, position, "int64", inside(plan.sources))
    for count in range(1, len(plan.sources) + 1):
        outer = plan.sources[:count]
        is_open = length is None and any(loop.is_over_rows for loop in loops_of([outer]))
        if (is_open or length_of(outer) == length) and linear(position) == linear(address_of(outer)):
            plan.axes.append(outer)
            plan.sources = plan.sources[count:]
            return
    rows: list[Part] = []
    while plan.sources and isinstance(loop := plan.sources[0], Loop) and loop.is_over_rows:
        terms = sizes.terms_of(linear(position))
        start = node_of(
            sizes.polynomial({m: f for m, f in terms if any(loop.var.name in sizes.atom(s).free for s in m)})
        )
        size = linear(simplify(start, None, {loop.var: node_of(linear(loop.var) + 1)})) - linear(start)
        total = linear(simplify(start, None, {loop.var: loop.count}))
        if size == 0 or loop.var.name in node_of(size).free or not (length is None or are_equally_long(total, length)):
            break
        rows.append(loop)
        position, length, plan.sources = node_of(linear(position) - linear(start)), size, plan.sources[1:]
    if length is None:
        last = folded(Monoid("max", "int64"), plan.sources, position)
        length = linear(simplify(scalars.integer("add", scalars.integer("maximum", last, -1), 1)))
    elif rows:
        fits = simplify(scalars.is_below(position, node_of(length)), inside([*plan.around, *rows, *plan.sources]))
        if not reads_batch(fits):
            assume(fits, _OWN_SEGMENTS, (*plan.around, *plan.sources), Limit.BATCH)
    loop = loop_of(length, [*plan.around, *rows, *plan.sources])
    plan.axes.append((*rows, loop))
    plan.matches[loop] = position


def _eliminate(plan: _Plan, tensors: list[Computed]) -> list[Computed]:
    """Drops each loop over the sources of which a match tells the one turn that counts."""
    for var in [loop.var for loop in loops_of([plan.sources])]:
        number = next(n for n, part in enumerate(plan.sources) if isinstance(part, Loop) and part.var is var)
        loop, later = plan.sources[number], plan.sources[number + 1 :]
        assert isinstance(loop, Loop)
        for target, position in plan.matches.items():
            turn = solved(var, [scalars.integer("equal", position, target.var)])
            if turn is not None and not any(other.var.is_in(turn) for other in loops_of([later])):
                values: dict[Node, Node] = {var: turn}
                exists = Filter(simplify(scalars.is_below(turn, loop.count), inside(plan.around)))
                plan.sources = (*plan.sources[:number], exists, *substituted(later, values))
                plan.matches = {
                    each: simplify(p, None, values) for each, p in plan.matches.items() if each is not target
                }
                scope = inside([*plan.around, *plan.sources])
                tensors = [replace(each, node=simplify(each.node, scope, values)) for each in tensors]
                break
    return tensors


def _combined(
    plan: _Plan, value: Node, aggregator: str, fill: Node, dtype: str, taken: set[str]
) -> tuple[Node, dict[Part, Part]]:
    """The result's node, and the dimensions that have taken the place of some of its loops."""
    scope, sources = inside(plan.around), plan.sources
    is_mark = aggregator in (ONLY, "max") and isinstance(value, Number)
    hot: dict[Part, Part] = {}
    ids: Node = scalars.ONE
    table = None
    for loop, position in plan.matches.items():
        fits = (
            isinstance(length := loop.length, int) and length > 1 and value.type.is_scalar and not reads_batch(position)
        )
        if (
            fits
            and not hot
            and loops_of([sources])
            and (is_mark or (aggregator == "sum" and not getattr(fill, "value", 1)))
        ):
            assert isinstance(length, int)
            hot[loop] = Dim(name := build.unused_name(taken), length)
            ids, table = position, Table(length, {name: length}, cell_of("bool" if is_mark else dtype))
        else:
            sources += (Filter(scalars.integer("equal", position, loop.var)),)
    if table is not None and is_mark:
        is_hit = folded(Monoid("max", "bool"), sources, lookup(ids, table, "bool"), scope)
        is_plain = isinstance(fill, Number) and (getattr(value, "value", 0), fill.value) == (1, 0)
        return scalars.cast(is_hit, "bool", dtype) if is_plain else scalars.select(is_hit, value, fill, dtype), hot
    if table is not None:
        sums = folded(Monoid("sum", dtype), sources, tidied(lookup(ids, table, dtype) * value), scope)
        return _if_finite(sums, sources, value, dtype, scope), hot
    if not loops_of([sources]):
        exists = simplify(scalars.all_of(*(part.condition for part in sources if isinstance(part, Filter))), scope)
        return scalars.select(exists, value, fill, dtype), hot
    if aggregator == ONLY and dtype == "string":
        node: Node = Item(sequence_of(sources, value, dtype), scalars.ZERO)
    else:
        name = aggregator if aggregator != ONLY else "max" if dtype == "bool" else "sum"
        node = folded(
            Monoid(name, dtype, keeps_nan=name in ("max", "min") and dtype.startswith("float")), sources, value, scope
        )
        if getattr(fill, "value", None) == neutral(name, dtype):
            return node, hot
    exists = simplify(scalars.integer("greater", folded(COUNTING, sources, scalars.ONE, scope), 0), scope)
    return choose(exists, node, fill, dtype, scope), hot


def _if_finite(sums: Node, sources: Axis, weight: Node, dtype: str, scope: Scope) -> Node:
    """Sums of weighted one-hot rows. A weight that is not finite would spoil them all, by way of the rows' zeros."""
    is_whole = isinstance(weight, Apply) and weight.op == "cast" and weight.dtypes[0] not in FLOATS
    if dtype not in FLOATS or is_whole or (isinstance(weight, Number) and math.isfinite(weight.value)):
        return sums
    total = folded(Monoid("sum", dtype), sources, weight, scope)
    message = f"node {sums.origin!r}: a weight that is summed by id is NaN or infinite"
    return Provided(sums, build.call("fabs", total) < math.inf, message, dtype, Limit.INEXACT)
