"""Giving operands the same loops along the axes that line up."""

from collections.abc import Sequence

from tf2rank.hir import scalars
from tf2rank.hir.assumptions import are_equally_long, assume
from tf2rank.hir.axes import (
    Axis,
    Dim,
    Filter,
    Loop,
    Part,
    address_of,
    dims_of,
    inside,
    is_plain,
    length_of,
    loops_of,
    parts_of,
    renamed,
    sequence_of,
    substituted,
)
from tf2rank.hir.builders.layout import opened
from tf2rank.hir.builders.regrouping import runs_of
from tf2rank.hir.dtypes import INTEGERS
from tf2rank.hir.indexing import stack
from tf2rank.hir.nodes import Item, Var, reads_batch
from tf2rank.hir.proofs import scope_of
from tf2rank.hir.refusal import CrossRow, Refusal
from tf2rank.hir.rewriting import simplify
from tf2rank.hir.sizes import linear
from tf2rank.hir.values import Computed
from tf2rank.ir import build
from tf2rank.ir.nodes import Node, Number
from tf2rank.ir.program import Limit

SAME_PLACES = "two sparse tensors that are combined entry by entry, such as ids and weights, differ in their places"


def with_common_loops(operands: Sequence[Computed], may_broadcast: bool) -> list[Computed]:
    """All have one rank. Afterwards their axes differ only in their dimensions."""
    targets: dict[int, Axis] = {}
    is_common = True
    for position, axes in enumerate(zip(*(operand.axes for operand in operands), strict=True)):
        if all(map(is_plain, axes)):
            continue
        model = max(axes, key=_detail)
        used = {loop.var for loop in loops_of(targets.values())}
        clashes = [loop for loop in loops_of([model]) if loop.var in used]
        if any(loop.is_over_rows for loop in clashes):
            raise CrossRow("pairs every row with every other")
        targets[position] = (
            substituted(model, {loop.var: Var(loop.var.limit) for loop in clashes}) if clashes else model
        )
        is_common &= all(not axis or _skeleton(axis) == _skeleton(targets[position]) for axis in axes)
    return list(operands) if is_common else [_on(operand, targets, may_broadcast) for operand in operands]


def _detail(axis: Axis) -> tuple[int, ...]:
    """The axis that says most about where its cells lie is kept."""
    rows, others = any(loop.is_over_rows for loop in loops_of([axis])), sum(not isinstance(p, Dim) for p in axis)
    return bool(axis), not _may_be_one(axis), rows, is_plain(axis), others


def _may_be_one(axis: Axis) -> bool:
    """Whether it has one cell or none, as the first column of a padded list has."""
    return not axis or (len(axis) == 1 and isinstance(axis[0], Loop) and scope_of().proves(1 - axis[0].length))


def _skeleton(axis: Axis) -> list[object]:
    return [*(part for part in axis if not isinstance(part, Dim)), *(length_of(tuple(run)) for run in runs_of(axis))]


def _on(value: Computed, targets: dict[int, Axis], may_broadcast: bool) -> Computed:
    values: dict[Node, Node] = {}
    axes, by_number = list(value.axes), []
    for position, target in targets.items():
        if not (own := axes[position]) or _skeleton(own) == _skeleton(target):
            continue
        if (same := unified(own, target, may_broadcast)) is not None:
            others = (part for part in target if not isinstance(part, Dim))
            values, axes[position] = (
                values | same,
                tuple(part if isinstance(part, Dim) else next(others) for part in own),
            )
        elif _may_be_one(own) and may_broadcast:
            values[loops_of([own])[0].var], axes[position] = scalars.ZERO, ()
        else:
            _require_equally_long(own, target, may_broadcast)
            fresh: dict[Node, Node] = {
                loop.var: Var(loop.var.limit) for loop in loops_of([own]) if not loop.is_over_rows
            }
            values, axes[position] = values | fresh, substituted(own, fresh)
            by_number.append(position)
    result = Computed(simplify(value.node, inside(parts_of(axes)), values), tuple(axes), value.dtype)
    for position in by_number:
        result = along(result, position, targets[position])
    return result


def unified(own: Axis, target: Axis, may_broadcast: bool) -> dict[Node, Node] | None:
    """If the two are the same nest of loops, or can be taken to be: the target's variable for each of the own."""
    mine, theirs = ([part for part in axis if not isinstance(part, Dim)] for axis in (own, target))
    if (
        list(map(_kind, mine)) != list(map(_kind, theirs))
        or _skeleton(own)[len(mine) :] != _skeleton(target)[len(mine) :]
    ):
        return None
    values: dict[Node, Node] = {}
    for number, (written, other) in enumerate(zip(mine, theirs, strict=True)):
        around = tuple(theirs[:number])
        (part,) = substituted([written], values, inside(around))
        if isinstance(part, Loop) and isinstance(other, Loop):
            if len(mine) == 1 and _may_be_one(own) and not _may_be_one(target):
                return None
            if not are_equally_long(part.length, other.length, around, may_broadcast):
                return None
            values[part.var] = other.var
        elif (
            isinstance(part, Filter) and isinstance(other, Filter) and linear(part.condition) != linear(other.condition)
        ):
            agree = simplify(
                scalars.apply("equal", [part.condition, other.condition], ["bool"] * 2, "bool"), inside(around)
            )
            if reads_batch(agree):
                return None
            assume(agree, SAME_PLACES, around, Limit.INEXACT)
    return values


def _kind(part: Part) -> object:
    return part.var if isinstance(part, Loop) and part.is_over_rows else type(part)


def _require_equally_long(own: Axis, target: Axis, may_broadcast: bool) -> None:
    if are_equally_long(length_of(own), length_of(target), may_broadcast=may_broadcast):
        return
    if any(loop.is_over_rows for loop in loops_of([own, target])):
        raise CrossRow("lines the rows up with another axis")
    raise Refusal("it lines up two axes whose lengths differ. Check the shapes given with --shape.")


def along(value: Computed, axis: int, target: Axis) -> Computed:
    """The same cells along other parts, which are as many."""
    if value.axes[axis] == target:
        return value
    value = opened(value, axis)
    others = value.axes[:axis] + value.axes[axis + 1 :]
    taken, names = set(dims_of(others)), {}
    for name in dims_of([target]):
        names[name] = build.unused_name(taken)
        taken.add(names[name])
    (target,) = renamed([target], names)
    (loops,) = opened(Computed(Number(0), (target,), value.dtype), 0).axes
    scope = inside([*parts_of(others), *loops])
    own, shared = value.axes[axis], 0
    while min(len(own), len(loops)) > shared and own[shared] == loops[shared]:  # so the rows need not be found again
        if not inside(loops[: shared + 1]).proves_equal(length_of(own[shared + 1 :]), length_of(loops[shared + 1 :])):
            break
        shared += 1
    if (
        len(own) > 1
        and value.dtype in INTEGERS
        and reads_batch(value.node)
        and linear(value.node) == linear(address_of(own))
    ):
        node = address_of(loops)  # a range, which needs no cell to be found again
    else:
        node = simplify(Item(sequence_of(own[shared:], value.node, value.dtype), address_of(loops[shared:])), scope)
    for part, loop in reversed(list(zip(target, loops, strict=True))):
        if isinstance(part, Dim) and isinstance(loop, Loop):
            node = stack(part.name, loop.var, loop.count, node, value.dtype, scope)
    return Computed(node, (*value.axes[:axis], target, *value.axes[axis + 1 :]), value.dtype)
