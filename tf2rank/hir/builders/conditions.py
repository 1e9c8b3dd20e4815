"""Turning a condition on a tensor's cells into one number for the row."""

from dataclasses import replace

from tf2rank.hir.axes import Dim, Entries, Positions, parts_of
from tf2rank.hir.builders.elementwise import both, elementwise
from tf2rank.hir.builders.layout import as_computed
from tf2rank.hir.values import Operand
from tf2rank.ir import build
from tf2rank.ir.nodes import Node, Number
from tf2rank.lowering.sums import count_of


def in_every_cell(condition: Operand) -> Node:
    """Whether all of one row's cells are true. Dropped entries and padding do not count."""
    value = as_computed(condition, compact=True)
    parts = parts_of(value.axes)
    entries = [part for part in parts if isinstance(part, Entries)]
    lists = [slot for slot in [*parts, *(s for part in entries for s in part.slots)] if isinstance(slot, Positions)]
    masks = [part.mask for part in entries if part.mask is not None]
    if isinstance(value.node, Number) and value.node.value:
        return value.node
    if not lists and not masks:
        return build.reduce(value.node, "min", value.node.type.names)
    violated = elementwise(lambda holds: 1 - holds, value, exact="logical_not")
    for mask in masks:
        violated = both(violated, replace(value, node=mask))
    node = as_computed(violated).node
    if isinstance(node, Number) and not node.value:
        return Number(1)
    slots: list[Dim | Positions] = [*lists, *(Dim(name, size) for name, size in node.type.indexed.items())]
    return build.call("==", count_of(slots, node), 0)
