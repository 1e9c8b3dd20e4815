"""Feeds a fixed number of ids as a bag of labels, where the model only pools over them.

A sum over the positions of any function of one id is a sum over the bag, with that function as a table by label.
Vespa looks that up in one step, where dense ids take a slice each. The embedding, its mask, a layer on each token and
the count of a mean are all such functions.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from tf2rank import limits
from tf2rank.encoding import steps
from tf2rank.encoding.interface import KEY, Field, Form, Interface, Step
from tf2rank.evaluator import fold
from tf2rank.ir import build
from tf2rank.ir import nodes as ir
from tf2rank.ir.intervals import ZERO, Interval, Intervals
from tf2rank.ir.nodes import Constant, Input, Node, Reduce, Side
from tf2rank.ir.program import Limit, Program
from tf2rank.ir.tensor import Array, Tensor
from tf2rank.ir.types import CellType, tensor_type
from tf2rank.ir.walk import postorder, rebuilt, substitute
from tf2rank.passes.gather import Gather
from tf2rank.passes.patterns import uniform_value
from tf2rank.passes.sequence_ids import with_ids

_FEWEST_IDS = 4
_MOST_EXCEPTIONS = 16
_WIDEST_ID = 2.0**64
_BAG = tensor_type("float", {KEY: None})


@dataclass(frozen=True)
class Pooling:
    """A field, and all that the program does with it."""

    field: Field
    along: dict[Node, str]  # the functions of one id, in postorder, each with its dimension of positions
    pools: list[Reduce]  # the reductions over that dimension
    rows: int  # of the longest table
    guards: list[Reduce]  # the pools that make a check fail for an id outside that table
    wraps: bool = False  # as in Keras 3, a negative id counts from the table's end

    @property
    def takes_fewer_values(self) -> bool:
        """Than TensorFlow: the user who asks for labels has ids, and no use for a second table for negative ones."""
        return self.field.raw is not None and (self.wraps or self.field.step.dtype == "float32")

    @property
    def ids(self) -> range:
        """Those that get a label. Without a guard, one more at each end stands for all beyond."""
        first = -self.rows if self.wraps and not self.takes_fewer_values else 0
        return range(first, self.rows) if self.guards or self.takes_fewer_values else range(first - 1, self.rows + 1)

    @property
    def length(self) -> int:
        return self.field.type.block_size


def poolings(program: Program, interface: Interface, bound: Collection[str] = ()) -> list[Pooling]:
    """Those of the fields that could be bags."""
    fields = [field for field in interface.fields if _may_hold_ids(field) and field.name not in bound]
    order = postorder(program.roots()) if fields else []
    gathers = {node: gather for node in order if (gather := Gather.of(node))}
    read = {node.name for node in postorder(gather.ids for gather in gathers.values()) if isinstance(node, Input)}
    found = (_pooling(field, program, order, gathers) for field in fields if field.name in read)
    return [pooling for pooling in found if pooling]


def with_label_fields(
    program: Program, interface: Interface, also_raw: bool, bound: Collection[str] = ()
) -> tuple[Program, Interface]:
    """Fields that are fed as they are change their type only with `also_raw`."""
    for field in interface.fields:
        is_fixed = field.form is Form.SEQUENCE and not field.step.is_list and field.step.width >= _FEWEST_IDS
        if is_fixed and field.name not in bound and (also_raw or field.raw is None):
            program, interface = with_ids(program, interface, field, partial(_is_pooled, field.name))
    chosen = [pooling for pooling in poolings(program, interface, bound) if also_raw or pooling.field.raw is None]
    fields = {field.name: field for field in interface.fields}
    replacements: dict[Node, Node] = {}
    narrower: dict[str, Node] = {}
    for pooling in chosen:
        fields[pooling.field.name] = _bag_field(pooling)
        tables = _Tables(pooling)
        replacements |= tables.pooled()
        if pooling.takes_fewer_values:
            message = f"--label-fields takes only whole numbers from 0 to {pooling.rows - 1} for {pooling.field.raw!r}"
            narrower[message] = tables.has_only_known_ids
    if not replacements:
        return program, interface
    program = program.with_roots(substitute(program.roots(), replacements))
    kinds = program.limits | dict.fromkeys(narrower, Limit.INEXACT)
    program = replace(program, checks=narrower | program.checks, limits=kinds)
    return program, replace(interface, fields=tuple(fields.values()))


def _is_pooled(name: str, program: Program, interface: Interface) -> bool:
    return bool(poolings(program, interface, {field.name for field in interface.fields} - {name}))


def _may_hold_ids(field: Field) -> bool:
    is_vector = field.form is Form.DENSE and len(field.type.names) == 1 and field.type.block_size >= _FEWEST_IDS
    is_number = field.step.dtype in ("int32", "int64") or (field.raw is not None and field.step.dtype == "float32")
    return is_vector and is_number and not field.same_in_all_rows


def _pooling(field: Field, program: Program, order: Sequence[Node], gathers: dict[Node, Gather]) -> Pooling | None:
    along: dict[Node, str] = {}
    pools: list[Reduce] = []
    in_generates: set[Node] = set()
    for node in order:
        if isinstance(node, Input) and node.name == field.name:
            along[node] = node.type.names[0]
        elif any(operand in along or operand in in_generates for operand in node.operands):
            if node.free:
                in_generates.add(node)
            elif isinstance(node, Reduce) and along[node.operands[0]] in node.dimensions:
                pools.append(node)
            elif (name := _positions_of(node, gathers.get(node), along)) is not None:
                along[node] = name
            else:
                return None
    rows = max((gather.row_count for node, gather in gathers.items() if node in along), default=0)
    widest = max((node.type.block_size for node in along), default=0) // field.type.block_size
    if not rows or (rows + 2) * widest > limits.MAX_COMPUTED_CELLS or not along.keys().isdisjoint(program.roots()):
        return None
    if any(pool.aggregator not in ("sum", "avg", "max", "min") for pool in pools):
        return None

    inputs = [node for node in along if isinstance(node, Input)]
    above = Intervals(dict.fromkeys(inputs, Interval(rows, _WIDEST_ID)))
    for wraps in (False, True):
        outside = (above, Intervals(dict.fromkeys(inputs, Interval(-_WIDEST_ID, -1 - rows * wraps))))
        if guards := [pool for pool in pools if _guards(pool, outside, program)]:
            return Pooling(field, along, pools, rows, guards, wraps)
        if "int" in field.step.dtype and all(_settles(along, pools, gathers, side) for side in outside):
            return Pooling(field, along, pools, rows, [], wraps)
    return None


def _guards(pool: Reduce, outside: Sequence[Intervals], program: Program) -> bool:
    if pool.aggregator != "min" or not pool.type.is_scalar or any(side.of(pool) != ZERO for side in outside):
        return False
    return any(Intervals({pool: ZERO}).of(check) == ZERO for check in program.checks.values())


def _positions_of(node: Node, gather: Gather | None, along: dict[Node, str]) -> str | None:
    """The node's dimension of positions, if it too is a function of one id."""
    if gather is not None:
        name = along.get(gather.ids)
        return name if gather.table.side == Side.CONSTANT and name not in gather.table.type.names else None
    if not isinstance(node, ir.Call | ir.Map | ir.Member | ir.Cast | ir.Rename | Reduce) or node.type.mapped:
        return None
    name, *others = {along[operand] for operand in node.operands if operand in along}
    for operand in node.operands:
        is_constant = operand.side == Side.CONSTANT
        if operand not in along and not (is_constant and _is_same_along(operand, name)):
            return None
    return None if others else node.names.get(name, name) if isinstance(node, ir.Rename) else name


def _is_same_along(constant: Node, name: str) -> bool:
    return name not in constant.type.names or uniform_value(fold(constant)) is not None


def _settles(along: Collection[Node], pools: list[Reduce], gathers: dict[Node, Gather], outside: Intervals) -> bool:
    """Whether the pools get the same from all the ids on one side of the tables."""
    settled: set[Node] = set()
    for node in along:
        if gather := gathers.get(node):
            ids = outside.of(gather.ids)
            is_settled = gather.ids in settled or ids.high <= -1 or ids.low >= gather.row_count
        else:
            is_settled = bool(node.operands) and all(part in settled or part not in along for part in node.operands)
        if is_settled or outside.of(node).value is not None:
            settled.add(node)
    return all(pool.operands[0] in settled for pool in pools)


def _bag_field(pooling: Pooling) -> Field:
    step = pooling.field.step
    if step.dtype == "float32":
        whole = steps.make("cast", step, dtype="int64")
        is_whole = steps.make("equal", steps.make("cast", whole, dtype="float32"), step)
        step = steps.make("select", is_whole, whole, _number(-1, "int64"))
    elif not (pooling.guards or pooling.takes_fewer_values):
        step = steps.make("maximum", step, _number(pooling.ids.start, step.dtype))
        step = steps.make("minimum", step, _number(pooling.ids[-1], step.dtype))
    raw = pooling.field.raw if step is pooling.field.step else None
    return replace(pooling.field, step=step, form=Form.BAG, type=_BAG, raw=raw, approximate=False, as_tensor=True)


def _number(value: int, dtype: str) -> Step:
    return steps.make("constant", values=np.array([value], dtype))


class _Tables:
    """Runs the functions of one id with every id in the place of the positions."""

    def __init__(self, pooling: Pooling) -> None:
        self._pooling = pooling
        self._ids = np.arange(pooling.ids.start, pooling.ids.stop)
        self._bag = Input(pooling.field.name, _BAG, pooling.field.side)

    def pooled(self) -> dict[Node, Node]:
        widened: dict[Node, Node] = {}
        for node, name in self._pooling.along.items():
            if isinstance(node, Input):
                widened[node] = build.constant(self._ids, [name], node.type.cell)
            elif gather := Gather.of(node):
                widened[node] = replace(gather, ids=widened[gather.ids]).to_node()
            else:
                operands = [widened.get(part) or self._resized(part, name) for part in node.operands]
                widened[node] = rebuilt(node, operands)
        return {pool: self._pooled(pool, widened[pool.operands[0]]) for pool in self._pooling.pools}

    def _resized(self, constant: Node, name: str) -> Node:
        if name not in constant.type.names:
            return constant
        value = uniform_value(fold(constant))
        assert value is not None
        return build.filled(value, {**constant.type.indexed, name: len(self._ids)}, constant.type.cell)

    def _pooled(self, pool: Reduce, terms: Node) -> Node:
        name = self._pooling.along[pool.operands[0]]
        values = fold(build.reduce(terms, pool.aggregator, [other for other in pool.dimensions if other != name]))
        assert isinstance(values, Constant)
        cells = np.moveaxis(values.tensor.cells, values.type.names.index(name), 0)
        cell, sizes = values.type.decayed().cell, values.type.without([name]).indexed
        bag = build.cast(self._bag, cell)
        with ir.originating_in(pool.origin):
            if pool.aggregator in ("sum", "avg"):
                total = self._as_count(cells, bag)
                total = total or build.contract(bag, _table(cells, self._labels, sizes, cell), [KEY])
                return total if pool.aggregator == "sum" else total / self._pooling.length
            if pool.aggregator == "min" and not sizes and (cells == 1).all():
                return self.has_only_known_ids
            table = _table(cells, self._labels, sizes, cell)
            extreme = Reduce(ir.Map([bag, table], ir.Parameter(1)), pool.aggregator, [KEY])
            return extreme * self.has_only_known_ids if pool in self._pooling.guards else extreme

    @cached_property
    def has_only_known_ids(self) -> Node:
        known = _table(np.ones(len(self._ids), np.float32), self._labels, {}, "float")
        return build.call("==", build.contract(self._bag, known, [KEY]), Reduce(self._bag, "sum"))

    def _as_count(self, cells: Array, bag: Node) -> Node | None:
        """All the ids but a few, as a mask counts them, which needs no lookup for each."""
        if cells.ndim > 1 or not np.isin(cells, (0, 1)).all() or np.count_nonzero(cells == 0) > _MOST_EXCEPTIONS:
            return None
        masked = [self._labels[place] for place in np.flatnonzero(cells == 0)]
        ones = _table(np.ones(len(masked), bag.type.dtype), masked, {}, bag.type.cell)
        return Reduce(bag, "sum") - build.contract(bag, ones, [KEY]) if masked else Reduce(bag, "sum")

    @cached_property
    def _labels(self) -> list[str]:
        return list(map(str, self._ids.tolist()))


def _table(cells: Array, labels: list[str], sizes: dict[str, int], cell: CellType) -> Node:
    return Constant(Tensor(tensor_type(cell, {KEY: None, **sizes}), np.ascontiguousarray(cells), (labels,)))
