"""Replaces the pending nodes that are still needed by fields, tables and Vespa's own operations."""

import math
from collections.abc import Generator, Sequence

import numpy as np

from tf2rank.encoding import steps
from tf2rank.encoding.interface import KEY, POSITION, Form, Step
from tf2rank.hir.nodes import Encoded, FirstRow, Lookup, Present, Provided, SameLabel, Table, Total
from tf2rank.hir.refusal import Problem, Refusal
from tf2rank.ir import build
from tf2rank.ir.nodes import (
    Generate,
    If,
    Index,
    Merge,
    Node,
    Number,
    Parameter,
    Reduce,
    Side,
    Slice,
    originating_in,
)
from tf2rank.ir.types import tensor_type
from tf2rank.ir.walk import inputs_of, postorder, rebuilt, substitute
from tf2rank.lowering.fields import Fields
from tf2rank.lowering.label_tables import LabelTable
from tf2rank.lowering.places import Region
from tf2rank.lowering.recover import exact_step
from tf2rank.lowering.rows import MOST_SLICES, one_hot, rows_at, stacked
from tf2rank.lowering.tabulate import tabulate

ROW = "at"  # sorts before d0, so that a row's cells lie together

# Up to here, comparing a computed id with every row's number is quick enough, and needs no cap on a list's length.
_MOST_CELLS_SCANNED = 1 << 14

_Expanding = Generator[Node, Node, Node]  # yields the operands that it turns out to need, and is sent them expanded


class Expansion:
    def __init__(self, max_list_length: int, region: Region | None = None) -> None:
        """For a list of examples, `region` tells which of them are meant."""
        self.knows_padding = False  # whether the region has decided anything that may be different for the padding
        self._region, self._padding = region, region and Region.of_padding()
        self.fields = Fields()
        self.read_from_first_row: set[str] = set()
        self.checks: dict[str, Node] = {}
        self.problems: list[Problem] = []
        self._max_list_length = max_list_length
        self._done: dict[Node, Node] = {}

    def expand(self, root: Node) -> Node:
        """The node without pending ones, except `Present`, which has to wait for `finish`."""
        running = [(root, self._expanded(root))] if root not in self._done else []
        answer: Node | None = None
        while running:
            node, work = running[-1]
            try:
                with originating_in(node.origin):
                    needed = work.send(answer)  # type: ignore[arg-type]  # None starts a generator
                answer = self._done.get(needed)
                if answer is None:
                    running.append((needed, self._expanded(needed)))
                continue
            except StopIteration as finished:
                answer = finished.value
            except Refusal as refusal:
                self.problems.append(Problem(node.origin, "", str(refusal)))
                answer = node
            self._done[node] = answer
            running.pop()
        return self._done[root]

    def has_reached(self, node: Node) -> bool:
        return node in self._done

    def finish(self, roots: Sequence[Node]) -> list[Node]:
        """Now that all fields are known, share them."""
        present = {node: self._present(node) for node in postorder(roots) if isinstance(node, Present)}
        return substitute(substitute(roots, dict(present.items())), self.fields.bags_from_sequences())

    def _expanded(self, node: Node) -> _Expanding:
        if self._region and self._padding and node.side and (number := self._region.constant(node)) is not None:
            self.knows_padding |= number != self._padding.constant(node)
            return Number(number)
        match node:
            case If((condition, *branches)) if self._region and (truth := self._region.constant(condition)) is not None:
                yield condition
                return (yield branches[0 if truth else 1])
            case Encoded():
                return (yield from self._encoded(node))
            case Lookup():
                return (yield from self._lookup(node.operands[0], node.table))
            case Total():
                return (yield from self._total(node))
            case SameLabel():
                return self._same_label(node)
            case Provided():
                self._check(node.message, (yield node.operands[1]))
                return (yield node.operands[0])
            case FirstRow():
                value = yield node.operands[0]
                self.read_from_first_row.update(inputs_of([value]))
                return value
        operands = []
        for operand in node.operands:
            operands.append(operand if isinstance(operand, Number) else (yield operand))
        return rebuilt(node, operands)

    def _check(self, message: str, holds: Node) -> None:
        self.checks[message] = self.checks[message] * holds if message in self.checks else holds

    def _encoded(self, node: Encoded) -> _Expanding:
        step, cell = node.step, node.type.cell
        if step.dtype == "string":
            raise Refusal("its strings are moved by values computed in the model. Do that step after the model.")
        if node.side == Side.CONSTANT and not step.is_list:
            cells = steps.run(step, {}).values.reshape(tuple(node.dims.values()))
            return build.constant(cells, list(node.dims), cell)
        found = tabulate(step)
        if found and step.width <= (1 if step.is_list else MOST_SLICES):
            return self._by_label(LabelTable.of(found, None, cell), node.dims, node.side)
        if node.operands:
            return (yield node.operands[0])
        return self.fields.numbers(step, node.dims, node.side)

    def _lookup(self, ids: Node, table: Table) -> _Expanding:
        step = exact_step(ids, "int64") if ids.side != Side.BOTH else None
        if step is not None and step.is_list and step.width == 1:
            return self._by_label(_label_table(step, table), {}, ids.side)
        is_short = step is not None and not step.is_list and step.width <= MOST_SLICES
        if step is not None and is_short and table.cells is not None and (found := tabulate(step)):
            return self._by_label(LabelTable.of(found, table, table.cell), ids.type.indexed, ids.side)
        numbers = yield ids
        if table.cells is not None:
            return rows_at(_constant(table), ROW, numbers)
        if not table.dims:
            return build.cast(build.call("==", numbers, 0), table.cell)
        ((name, depth),) = table.dims.items()
        return build.cast(one_hot(numbers, name, depth), table.cell)

    def _by_label(self, table: LabelTable, dims: dict[str, int], side: Side) -> Node:
        key = table.key
        if key.is_list or dims:
            rows = table.by_position(self.fields.labels(key, Form.SEQUENCE, side, table.is_plain))
            if key.is_list:
                return rows
            slices: list[Node] = [Slice(rows, {POSITION: str(place)}) for place in range(math.prod(dims.values()))]
            return stacked(slices, dims, table.cell)
        rest, row_of_empty = table.split_off_empty()
        label = self.fields.labels(key, Form.LABEL, side, rest.is_plain)
        row = rest.summed(label, Number(1))
        return row if row_of_empty is None else If(Reduce(label, "sum"), row, row_of_empty)

    def _total(self, node: Total) -> _Expanding:
        ids = node.operands[0]
        weights = (yield node.operands[1]) if node.operands[1:] else None
        step = exact_step(ids, "int64") if ids.side != Side.BOTH else None
        if step is None or step.width != 1:
            total = yield from self._total_of_computed(ids, weights, node.table)
            return build.call("min", total, 1) if node.distinct else total
        table = _label_table(step, node.table)
        if node.distinct and not (table.key.op == "feature" and table.is_one_to_one):
            table, distinct = _untabulated(steps.make("unique", step), node.table), False
        else:
            distinct = node.distinct
        if weights is None:
            bag = self.fields.labels(table.key, Form.BAG, ids.side, table.is_plain)
        else:
            sequence = self.fields.labels(table.key, Form.SEQUENCE, ids.side, table.is_plain)
            bag = build.contract(build.cast(sequence, weights.type.cell), weights, [POSITION])
        return table.summed(bag, Reduce(bag, "sum"), distinct, is_weighted=weights is not None)

    def _total_of_computed(self, ids: Node, weights: Node | None, table: Table) -> _Expanding:
        """Vespa cannot turn a number into a label, so computed ids need another way to their rows."""
        if table.cells is None or table.cells.size <= _MOST_CELLS_SCANNED:
            rows = yield from self._lookup(ids, table)
            return build.cast(Reduce(rows if weights is None else rows * weights, "sum", ids.type.names), table.cell)
        numbers, cap = (yield ids), self._max_list_length
        present = build.cellwise(lambda _: Number(1), numbers)
        weights = present if weights is None else present * weights
        # One check for each side, so that `encode` can make it without the other.
        for items in postorder([ids]):
            if isinstance(items, Encoded) and items.step.is_list:
                whose = "query" if items.side == Side.QUERY else "document"
                message = f"node {ids.origin!r}: a list of the {whose} has over {cap} items; raise --max-list-length"
                self._check(message, Present(items.step, items.side, counted=True) <= cap)
        sizes = {name: size or cap for name, size in ids.type.dimensions}
        at: dict[str, Node] = {name: Index(name, size) for name, size in sizes.items()}
        within: dict[str, Node] = {name: Index(name, size) for name, size in table.dims.items()}
        weight = Slice(weights, at)
        cell = build.where(weight, weight * Slice(_constant(table), {ROW: Slice(numbers, at), **within}), 0)
        return Reduce(Generate(tensor_type(table.cell, sizes | table.dims), cell), "sum", list(sizes))

    def _same_label(self, node: SameLabel) -> Node:
        left, right = sorted((o for o in node.operands if isinstance(o, Encoded)), key=lambda o: not o.step.is_list)
        if node.type.is_scalar:
            labels = [self.fields.labels(side.step, Form.LABEL, side.side, is_plain=True) for side in (left, right)]
            both_empty = (1 - Reduce(labels[0], "sum")) * (1 - Reduce(labels[1], "sum"))
            same = build.contract(labels[0], labels[1], [KEY])
            return same + both_empty if left.step.dtype == "string" else same
        if right.step.is_list or (left.step.is_list and node.type.indexed):
            raise Refusal("it compares lists of any length from the query and the document. Give one a fixed length.")
        first, second = (
            self.fields.labels(side.step, Form.SEQUENCE, side.side, side.step.dtype != "string")
            for side in (left, right)
        )
        pairs = build.contract(first, build.rename(second, {POSITION: "other"}), [KEY])
        if left.step.is_list:
            zeros = build.cellwise(lambda _: Number(0), Reduce(first, "sum", [KEY]))
            return Merge([Reduce(pairs, "sum", ["other"]), zeros], Parameter(0))
        at: dict[str, Node] = {name: Index(name, size) for name, size in node.type.indexed.items()}
        return Generate(
            node.type, Slice(pairs, {POSITION: build.ravel(at, left.dims), "other": build.ravel(at, right.dims)})
        )

    def _present(self, node: Present) -> Node:
        forms = (Form.SEQUENCE, Form.LIST, *([Form.BAG] if node.counted else []))
        field = self.fields.of_same_list(node.source, forms)
        if field is None and node.counted:
            return self.fields.numbers(steps.make("count", node.source), {}, node.side)
        with originating_in(node.origin):
            if field is None:
                ranks = steps.make("equal", node.source, node.source)
                items = self.fields.numbers(steps.make("take", ranks, indices=np.zeros(1, np.int64)), {}, node.side)
            else:
                items = build.reduce(field, "sum", [name for name in field.type.names if name != POSITION])
            if field is None or KEY not in field.type.mapped:
                items = build.cast(build.cellwise(lambda _: Number(1), items), "float")
            return Reduce(items, "sum") if node.counted and items.type.mapped else items


def _constant(table: Table) -> Node:
    assert table.cells is not None
    with originating_in(table.origin or "table"):
        return build.constant(table.cells, [ROW, *table.dims], table.cell)


def _label_table(ids: Step, table: Table) -> LabelTable:
    found = tabulate(ids)
    return _untabulated(ids, table) if found is None else LabelTable.of(found, table, table.cell)


def _untabulated(ids: Step, table: Table) -> LabelTable:
    """The ids themselves are the labels."""
    if ids.op == "cast" and np.can_cast(ids.operands[0].dtype, "int64") and ids.operands[0].dtype != "bool":
        ids = ids.operands[0]
    numbers = np.arange(table.row_count)
    return LabelTable(ids, numbers, numbers, np.array(-1), table, table.cell)
