"""The meaning of each kind of node in kernels. A formula grows from node to node until something needs it in memory."""

import itertools
import math
import weakref
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tf2rank.evaluator import evaluate_rows
from tf2rank.ir import forests
from tf2rank.ir import nodes as ir
from tf2rank.ir.graphs import in_order
from tf2rank.ir.tensor import Array, Tensor
from tf2rank.ir.types import tensor_type
from tf2rank.ir.walk import postorder
from tf2rank.machine.target import Kind
from tf2rank.runtime.kernels import TREE_NODE, Forest, Term
from tf2rank.runtime.lowering.axes import Step
from tf2rank.runtime.lowering.cells import (
    ROW,
    Buffer,
    Cells,
    View,
    all_sizes,
    constant_buffer,
    index_dimension,
    kind_of,
    loaded,
    number,
    side_by_side,
    varying,
    whole_constant,
)
from tf2rank.runtime.lowering.contractions import contract
from tf2rank.runtime.lowering.forests import tables_of
from tf2rank.runtime.lowering.graph import index_sizes, is_foldable, needed_operands
from tf2rank.runtime.lowering.schedule import Schedule, scratch
from tf2rank.runtime.lowering.slices import pick
from tf2rank.runtime.lowering.sweeps import sweep_tables

_LONGEST_FLOAT_SUM = 256  # longer ones are kept in double, so that their error does not grow
_WORK_PER_VISIT = 100  # of a tree's node, in multiply-adds

# All programs of a model read the same buffers, and so the same packed weights.
_buffers: weakref.WeakKeyDictionary[Tensor, Buffer] = weakref.WeakKeyDictionary()


class _Piece(NamedTuple):
    """Part of a concatenation."""

    cells: Cells
    length: int


def lower(schedule: Schedule, roots: Sequence[ir.Node], given: Mapping[ir.Node, Cells]) -> list[Cells]:
    return _Lowering(schedule, given).run(roots)


class _Lowering:
    def __init__(self, schedule: Schedule, given: Mapping[ir.Node, Cells]) -> None:
        self._schedule = schedule
        self._values = dict(given)
        self._pieces: dict[ir.Node, list[_Piece]] = {}  # of values that only a longer concatenation reads

    def run(self, roots: Sequence[ir.Node]) -> list[Cells]:
        order = in_order(roots, lambda node: () if node in self._values else needed_operands(node))
        uses = Counter(itertools.chain(roots, *order.values()))
        last_user = {operand: node for node, operands in order.items() for operand in operands}
        self._fold([node for node in order if is_foldable(node)])
        for node, operands in order.items():
            if node in self._values:
                continue
            if uses[node] == 1 and _is_continued(node, last_user.get(node)):
                self._pieces[node] = self._pieces_of(node)
                continue
            cells = self._lower(node, operands)
            self._values[node] = cells if uses[node] == 1 or cells.is_free else self._schedule.stored(cells)
        return [self._values[root] for root in roots]

    def _fold(self, nodes: Sequence[ir.Node]) -> None:
        computed = []
        for node in nodes:
            if isinstance(node, ir.Number):
                self._values[node] = number(node.value, "double")
            elif isinstance(node, ir.Constant):
                if node.tensor not in _buffers:
                    _buffers[node.tensor] = constant_buffer(node.tensor.cells)
                self._values[node] = whole_constant(_buffers[node.tensor], node.type.names)
            else:
                computed.append(node)
        indexes = index_sizes(node for node in computed if node.free)
        closed = [ir.Generate(tensor_type("double", indexes[node]), node) if node.free else node for node in computed]
        for node, rows in zip(computed, evaluate_rows(closed, {}), strict=True):
            names = [index_dimension(name) for name in indexes[node]] if node.free else node.type.names
            cells: Array = rows[0, ...]  # type: ignore[index]
            self._values[node] = whole_constant(constant_buffer(cells), names)

    def _as(self, node: ir.Node, kind: Kind) -> Cells:
        return number(node.value, kind) if isinstance(node, ir.Number) else self._values[node].to(kind)

    def _lower(self, node: ir.Node, operands: Sequence[ir.Node]) -> Cells:
        schedule, kind, first = self._schedule, kind_of(node.type), operands[0]
        match node:
            case ir.Call("pow", [base, ir.Number(2 | 3 as exponent)]):
                return self._power(self._as(base, kind), int(exponent))
            case ir.Call("%", [value, ir.Number(power)]) if 1 <= power <= 2**64 and math.frexp(power)[0] == 0.5:
                factors = [number(power, kind), number(1 / power, kind)]
                return schedule.apply("%2^n", kind, [self._as(value, kind), *factors])
            case ir.Call(function):
                return schedule.apply(function, kind, [self._as(operand, kind) for operand in operands])
            case ir.Member():
                return schedule.apply("member", kind, [self._values[first]], node.values)
            case ir.If():
                return schedule.apply("if", kind, [self._values[operand] for operand in operands])
            case ir.Map(_, body):
                return self._map([self._as(operand, kind).to("double") for operand in operands], body).to(kind)
            case ir.Cast():
                return self._as(first, kind)
            case ir.Rename(_, names):
                return self._values[first].renamed(names)
            case ir.Generate():
                return self._as(first, kind).renamed({index_dimension(name): name for name in node.type.names})
            case ir.Slice() if cell := self._at_numbers(node):
                return cell.to(kind)
            case ir.Slice():
                positions = zip(node.address, operands[1:], strict=True)
                address = {name: self._values[position] for name, position in positions}
                return pick(schedule, self._values[first], first.type.indexed, address).to(kind)
            case ir.Reduce():
                return self._reduce(node, operands).to(kind)
            case ir.Concat(_, dimension):
                return self._concatenate(self._pieces_of(node), dimension, kind)
            case ir.Create():
                return self._create([self._as(operand, kind) for operand in operands], node.type.indexed, kind)
            case forests.Forest():
                return self._forest(node)
        raise TypeError(f"{node} cannot be compiled")

    def _at_numbers(self, node: ir.Slice) -> Cells | None:
        """What `pick` gives, without its tables: a forest's or a wide model's features are hundreds of such slices."""
        source, positions = node.operands[0], {}
        for name, position in node.address.items():
            if not (isinstance(position, ir.Number) and 0 <= position.value < source.type.indexed[name]):
                return None
            positions[name] = int(position.value)
        cells = self._schedule.stored(self._values[source])
        (view,) = cells.views
        for name, index in positions.items():
            view = view.moved(name, index)
        strides = {name: stride for name, stride in view.strides.items() if name not in positions}
        return Cells(cells.formula, (view._replace(strides=strides),), {name: cells.sizes[name] for name in strides})

    def _power(self, cells: Cells, exponent: int) -> Cells:
        """By multiplying, as Vespa does."""
        terms = [Term("*", cells.kind, (1, count)) for count in range(1, exponent)]
        (cells,) = self._schedule.fusable([cells], cells.sizes, terms)
        return replace(cells, formula=(*cells.formula, *terms))

    def _map(self, arguments: Sequence[Cells], body: ir.Node) -> Cells:
        nodes = postorder([body])
        terms = [_lambda_term(node) for node in nodes]
        joint, distances = side_by_side(self._schedule.fusable(arguments, all_sizes(arguments), terms))
        formula = list(joint.formula)
        places: dict[ir.Node, int] = {}
        for node, term in zip(nodes, terms, strict=True):
            if isinstance(node, ir.Parameter):
                sources = [len(joint.formula) - distances[node.position]]
            else:
                sources = [places[operand] for operand in node.operands]
            places[node] = len(formula)
            formula.append(term._replace(operands=tuple(len(formula) - source for source in sources)))
        return replace(joint, formula=tuple(formula))

    def _reduce(self, node: ir.Reduce, operands: Sequence[ir.Node]) -> Cells:
        schedule, source = self._schedule, node.operands[0].type
        kind, reduced = kind_of(source), varying({name: source.indexed[name] for name in node.dimensions})
        count = math.prod(reduced.values())
        values = [self._as(operand, kind) for operand in operands]
        if node.aggregator == "count":
            return number(count, kind_of(node.type))
        if not reduced:
            return values[0] if len(values) == 1 else schedule.apply("*", kind, values)
        if len(values) == 2:
            return contract(schedule, values[0], values[1], reduced)
        if node.aggregator == "avg":
            total = schedule.reduce(values[0].to("double"), "sum", reduced, "double")
            return schedule.apply("/", "double", [total, number(count, "double")])
        is_long_sum = node.aggregator == "sum" and count > _LONGEST_FLOAT_SUM
        is_exact = node.aggregator in ("max", "min")  # so floats need not be widened first
        cells = values[0] if is_exact else values[0].to("double" if is_long_sum else kind_of(node.type))
        return schedule.reduce(cells, node.aggregator, reduced, kind_of(node.type))

    def _pieces_of(self, node: ir.Node) -> list[_Piece]:
        dimension = node.dimension if isinstance(node, ir.Concat) else node.type.names[0]
        pieces: list[_Piece] = []
        for operand in node.operands:
            if operand in self._pieces:
                pieces += self._pieces.pop(operand)
            else:
                pieces.append(_Piece(self._as(operand, kind_of(node.type)), operand.type.indexed.get(dimension, 1)))
        return pieces

    def _concatenate(self, pieces: Sequence[_Piece], dimension: str, kind: Kind) -> Cells:
        """Each piece is computed straight into its place."""
        total = sum(piece.length for piece in pieces)
        sizes = dict(sorted({**all_sizes(piece.cells for piece in pieces), dimension: total}.items()))
        whole = place = scratch(kind, sizes)
        for cells, length in pieces:
            self._schedule.store(cells, place, varying({**sizes, dimension: length}))
            place = place.moved(dimension, length)
        return loaded(whole, sizes)

    def _create(self, cells: Sequence[Cells], shape: Mapping[str, int], kind: Kind) -> Cells:
        if len(cells) == 1:
            return cells[0]
        outer = dict(sorted(all_sizes(cells).items()))
        whole = scratch(kind, {**outer, **shape})
        for position, cell in enumerate(cells):
            self._schedule.store(cell, whole._replace(offset=position), outer)
        return loaded(whole, {**outer, **shape})

    def _forest(self, node: forests.Forest) -> Cells:
        tables = tables_of(node)
        values = [self._values[operand] for operand in node.operands]
        sizes = all_sizes(values)
        features = scratch("double", {**sizes, "feature": len(values)})
        for position, cells in enumerate(values):
            self._schedule.store(cells, features._replace(offset=position), sizes)
        sums = scratch("double", sizes)
        arguments = (sums, features, *(View(constant_buffer(table), 0, {}) for table in tables[:3]))
        sweep = None
        if list(sizes) == [ROW]:
            most_tests = tables.visits * self._schedule.target.lanes("float")  # a test of a vector costs one visit
            sweep = sweep_tables(tables.nodes.view(TREE_NODE), tables.roots, most_tests)
        if sweep:
            floats = scratch("float", {**sizes, "feature": len(values)})
            arguments += (floats, *(View(constant_buffer(table), 0, {}) for table in sweep))
        kernel = Forest(has_sets=len(tables.members) > 1, sweeps=bool(sweep))
        self._schedule.add(Step(kernel, arguments), sizes, tables.visits * _WORK_PER_VISIT)
        return loaded(sums, sizes)


def _is_continued(node: ir.Node, user: ir.Node | None) -> bool:
    if not isinstance(user, ir.Concat) or user.type.cell != node.type.cell:
        return False
    if isinstance(node, ir.Concat):
        return node.dimension == user.dimension
    return isinstance(node, ir.Create) and node.type.names == (user.dimension,)


def _lambda_term(node: ir.Node) -> Term:
    match node:
        case ir.Number(value):
            return Term("number", "double", (), value.hex())
        case ir.Call(function):
            return Term(function, "double")
        case ir.Member():
            return Term("member", "double", (), node.values)
        case ir.If():
            return Term("if", "double")
    return Term("convert", "double")  # a parameter: the argument as it is
