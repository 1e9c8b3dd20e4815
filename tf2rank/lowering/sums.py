"""Reductions over the items of a list, which become embedding bags where the items are looked-up rows."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tf2rank.encoding import steps
from tf2rank.encoding.interface import POSITION, Step
from tf2rank.evaluator import fold
from tf2rank.hir.axes import Dim, Part, Positions
from tf2rank.hir.nodes import Encoded, Lookup, Pending, Present, Provided, Table, Total
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import FLOATS, Computed, Known, Value, filler_of
from tf2rank.ir import build
from tf2rank.ir.nodes import Call, Cast, Constant, If, Node, Number, Rename, Side
from tf2rank.ir.types import CellType
from tf2rank.ir.walk import postorder
from tf2rank.lowering.bounds import bounds
from tf2rank.lowering.padding import conditions_for_zero
from tf2rank.lowering.pointwise import side_of
from tf2rank.lowering.recover import constant_step, exact_step
from tf2rank.lowering.tabulate import key_of
from tf2rank.passes.values import holds_truth_values

_ONE = Table(1, {}, "float", np.ones(1, np.float32))


def items_of(positions: Positions) -> Step:
    if isinstance(positions.source, Node):
        raise Refusal("it repeats values a computed number of times, and Vespa needs fixed sizes. Use a mask instead.")
    return positions.source


def everywhere(node: Node, slots: Sequence[Part], cell: CellType) -> Node:
    """The node with a cell in each of the slots."""
    for slot in slots:
        if isinstance(slot, Dim):
            node = build.broadcast(node, {slot.name: slot.length}, cell)
        elif isinstance(slot, Positions) and slot.name not in node.type.mapped:
            present = build.rename(Present(items_of(slot), slot.side), {POSITION: slot.name})
            node = node * build.cast(present, cell)
    return node


def _names(slots: Sequence[Part]) -> list[str]:
    return [slot.name for slot in slots if isinstance(slot, Dim | Positions)]


def sum_over(node: Node, slots: Sequence[Part], mask: Node | None, cell: CellType, distinct: bool = False) -> Node:
    """The sum over the slots in which the mask is true. With `distinct`, of one-hot rows, each id counts once."""
    lookup, weights = _as_lookup(node)
    if lookup is not None:
        ids, weights = _masked(lookup.operands[0], [*weights, *([] if mask is None else [mask])])
        names = set(_names(slots))
        if ids.type.mapped and set(ids.type.names) == names and all(set(w.type.names) <= names for w in weights):
            weight = (
                [functools.reduce(lambda product, factor: _weighted(product, factor, mask), weights)] if weights else []
            )
            # A weight of 0 does not drop an infinite row, as a mask must.
            is_dropped = mask not in weights or lookup.table.cells is None or np.isfinite(lookup.table.cells).all()
            if is_dropped and not (distinct and weight):
                return build.cast(Total([ids, *weight], lookup.table, distinct), cell)
        if not weights:
            node, mask = build.cast(Lookup(ids, lookup.table), cell), None
    if mask is not None:
        node = build.select(build.cast(mask, cell), node, Number(0))
    total = build.reduce(everywhere(node, slots, cell), "sum", _names(slots))
    return build.call("min", total, 1) if distinct else total


def _weighted(product: Node, factor: Node, mask: Node | None) -> Node:
    """A dropped entry's weight does not count, even if it is NaN."""
    return (
        build.select(build.cast(factor, product.type.cell), product, Number(0)) if factor is mask else product * factor
    )


def count_of(slots: Sequence[Part], mask: Node | None) -> Node:
    """How many of the slots hold an item."""
    if mask is None and len(slots) == 1 and isinstance(slots[0], Positions):
        source = slots[0].source
        return source if isinstance(source, Node) else Present(source, slots[0].side, counted=True)
    return sum_over(Number(1) if mask is None else mask, slots, None, "float")


def _as_lookup(node: Node) -> tuple[Lookup | None, list[Node]]:
    """The node as looked-up rows times weights."""
    weights: list[Node] = []
    names: list[dict[str, str]] = []
    while True:
        match node:
            case Cast((operand,)) if _is_one_hot(operand):
                node = operand
            case Rename((operand,), renaming) if not set(renaming) & set(operand.type.mapped):
                node, names = operand, [renaming, *names]
            case Call("*", (left, right)) if not names:
                weight, node = sorted((right, left), key=lambda n: (isinstance(n, Lookup), n.type.block_size))
                weights.append(weight)
            case Encoded() if _is_mask(node) and node.step.is_list and not node.dims:
                first_if_true = steps.make("select", node.step, constant_step(0, "int64"), constant_step(-1, "int64"))
                return Lookup(Encoded(first_if_true, {}, node.side), _ONE), weights
            case Lookup():
                ids, table = node.operands[0], node.table
                for renaming in names:
                    dims = {renaming.get(name, name): size for name, size in table.dims.items()}
                    ids, table = build.rename(ids, renaming), replace(table, dims=dims)
                return Lookup(ids, table), weights
            case _:
                return None, []


def _is_mask(node: Node) -> bool:
    """A test of strings or ids. One of floats is left to Vespa, which is fed those anyway."""
    if not isinstance(node, Encoded) or node.step.dtype != "bool":
        return False
    return not node.operands or not any(below.dtype in FLOATS for below in steps.steps_below([node.step]))


def _is_one_hot(node: Node) -> bool:
    return isinstance(node, Lookup) and node.table.cells is None


def _masked(ids: Node, weights: Sequence[Node]) -> tuple[Node, list[Node]]:
    """Fold the weights that are masks into the ids: -1, whose row is zeros, where they are false.

    That is done where it saves work and needs no field more: in a vocabulary's table, or in a list of the encoder's.
    """
    others = []
    for weight in weights:
        fits = (
            _is_mask(weight) and set(weight.type.names) <= set(ids.type.names) and side_of([ids, weight]) != Side.BOTH
        )
        step = exact_step(ids, "int64") if fits else None
        mask = None if step is None else exact_step(weight, "bool", ids.type.indexed)
        if step is None or mask is None:
            others.append(weight)
        elif not _drops_only_negatives(mask, step):
            folded = steps.make("select", mask, step, constant_step(-1, "int64"))
            if key_of(folded) or (step.is_list and not key_of(step)):
                ids = Encoded(folded, ids.type.indexed, ids.side)
            else:
                others.append(weight)
    return ids, others


def _drops_only_negatives(mask: Step, ids: Step) -> bool:
    if mask.op == "logical_and":
        return all(part.op != mask.op and _drops_only_negatives(part, ids) for part in mask.operands)
    compared = bounds(mask.operands[-1]) if mask.operands[:1] == (ids,) else None
    return (mask.op, compared) in (("greater_equal", (0, 0)), ("not_equal", (-1, -1)))


def reduce_padded(value: Computed, aggregator: str, parts: Sequence[Part], neutral: float) -> Node:
    """Reduce along a padded axis. That is the same for any batch only if the padding does not count."""
    filler = filler_of(value)
    padding = uniform(filler)
    lookup, weights = _as_lookup(value.node) if aggregator == "max" and padding == 0 else (None, [])
    if lookup is not None and _is_one_hot(lookup):
        if all(_is_mask(weight) or holds_truth_values(weight) for weight in weights):
            return sum_over(value.node, parts, None, value.cell, distinct=True)
        return _greatest_weights(value, parts)
    if (
        aggregator == "sum"
        and isinstance(filler, Computed)
        and (provisos := conditions_for_zero(filler.node)) is not None
    ):
        total = sum_over(value.node, parts, None, value.cell)
        for proviso in provisos:
            total = Provided(total, proviso.operands[1], proviso.message)
        return total
    if padding != neutral or aggregator == "avg":
        raise Refusal(
            "it reduces over a list that TensorFlow pads to the longest in the batch, and the padding counts, so one "
            "row's score depends on the other rows. Mask the padding, or give the list a fixed length."
        )
    if aggregator == "sum":
        return sum_over(value.node, parts, None, value.cell)
    return _reduced_or(value, aggregator, parts, neutral)


def _greatest_weights(value: Computed, parts: Sequence[Part]) -> Node:
    """Of weighted one-hot rows. A padding of zeros counts only where all of a list's items are below it."""
    greatest = _reduced_or(value, "max", parts, 0)
    is_below = greatest < 0
    holds = build.call("==", build.reduce(is_below, "max", is_below.type.names), 0)
    message = (
        f"node {greatest.origin!r}: all of a list's weights for an id are negative, so that TensorFlow's maximum "
        "depends on the batch's longest list"
    )
    return Provided(build.call("max", greatest, 0), holds, message)


def _reduced_or(value: Computed, aggregator: str, parts: Sequence[Part], when_empty: float) -> Node:
    reduced = build.reduce(everywhere(value.node, parts, value.cell), aggregator, _names(parts))
    return If(count_of(parts, None) > 0, reduced, build.filled(when_empty, reduced.type.indexed, value.cell))


def unless_nan(found: Node, total: Node, aggregator: str) -> Node:
    """Vespa's "max" and "min" pass over NaN and TensorFlow's do not. A total is the quickest way to find one."""

    def choose(found: Node, total: Node) -> Node:
        is_moderate = found < 1e30 if aggregator == "max" else found > -1e30  # inf - inf is NaN too
        return build.where(build.call("&&", build.call("isNan", total), is_moderate), total, found)

    return build.cellwise(choose, found, total)


def may_hold_nan(items: Computed) -> bool:
    lookup, weights = _as_lookup(items.node)
    if items.dtype not in FLOATS or lookup is None:
        return items.dtype in FLOATS and not holds_truth_values(items.node)
    is_finite = lookup.table.cells is None or np.isfinite(lookup.table.cells).all()
    return not (is_finite and all(_is_mask(weight) or holds_truth_values(weight) for weight in weights))


def uniform(value: Value | None) -> float | None:
    """The number in all of its cells, if there is one."""
    if isinstance(value, Known):
        cells = value.array
    elif (
        not isinstance(value, Computed)
        or value.node.side != Side.CONSTANT
        or any(isinstance(node, Pending) for node in postorder([value.node]))
    ):
        return None
    else:
        node = fold(value.node)
        assert isinstance(node, Number | Constant)
        cells = np.asarray(node.value if isinstance(node, Number) else node.tensor.cells)
    return float(cells.flat[0]) if (cells == cells.flat[0]).all() else None
