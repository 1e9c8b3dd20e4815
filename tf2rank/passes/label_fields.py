"""Feeds a fixed number of ids as a bag of labels, where the model only pools over them.

A sum over the positions of any function of one id is a sum over the bag, with that function as a table by label.
Vespa looks that up in one step, where dense ids take a slice each. The embedding, its mask, a layer on each token and
the count of a mean are all such functions.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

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

_FEWEST_IDS = 4
_MOST_EXCEPTIONS = 16
_FRACTION = -2  # the label of a float that is no whole number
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


def with_label_fields(program: Program, interface: Interface, chosen: Sequence[Pooling]) -> tuple[Program, Interface]:
    fields = {field.name: field for field in interface.fields}
    replacements: dict[Node, Node] = {}
    whole: dict[str, Node] = {}
    for pooling in chosen:
        fields[pooling.field.name] = _bag_field(pooling)
        replacements |= _Tables(pooling).pooled()
        if pooling.field.step.dtype == "float32":
            whole[f"{pooling.field.raw!r} holds a fraction, and --label-fields takes its values for ids"] = _is_whole(
                pooling
            )
    if not replacements:
        return program, interface
    program = program.with_roots(substitute(program.roots(), replacements))
    program = replace(
        program, checks=whole | program.checks, limits=program.limits | dict.fromkeys(whole, Limit.INEXACT)
    )
    return program, replace(interface, fields=tuple(fields.values()))


def _is_whole(pooling: Pooling) -> Node:
    fraction = _table(np.ones(1, np.float32), [str(_FRACTION)], {}, "float")
    return build.call("==", build.contract(Input(pooling.field.name, _BAG, pooling.field.side), fraction, [KEY]), 0)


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
    outside = [Intervals(dict.fromkeys(inputs, Interval(*ends))) for ends in ((-_WIDEST_ID, -1), (rows, _WIDEST_ID))]
    guards = [
        pool
        for pool in pools
        if pool.aggregator == "min" and pool.type.is_scalar and all(side.of(pool) == ZERO for side in outside)
        if any(Intervals({pool: ZERO}).of(check) == ZERO for check in program.checks.values())
    ]
    if not guards and not ("int" in field.step.dtype and all(_settles(along, pools, gathers, s) for s in outside)):
        return None
    return Pooling(field, along, pools, rows, guards)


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
        step = steps.make(
            "select", is_whole, steps.make("maximum", whole, _number(-1, "int64")), _number(_FRACTION, "int64")
        )
    elif not pooling.guards:
        step = steps.make("maximum", step, _number(-1, step.dtype))
        step = steps.make("minimum", step, _number(pooling.rows, step.dtype))
    raw = pooling.field.raw if step is pooling.field.step else None
    return replace(pooling.field, step=step, form=Form.BAG, type=_BAG, raw=raw, approximate=False, as_tensor=True)


def _number(value: int, dtype: str) -> Step:
    return steps.make("constant", values=np.array([value], dtype))


class _Tables:
    """Runs the functions of one id with every id in the place of the positions."""

    def __init__(self, pooling: Pooling) -> None:
        self._pooling = pooling
        self._ids = np.arange(pooling.rows) if pooling.guards else np.arange(-1, pooling.rows + 1)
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
            table = _table(cells, self._labels, sizes, cell)
            if pool in self._pooling.guards and np.isin(cells, (0, 1)).all():
                return build.call("==", build.contract(bag, table, [KEY]), Reduce(bag, "sum"))
            return Reduce(ir.Map([bag, table], ir.Parameter(1)), pool.aggregator, [KEY])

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
