"""Keeps multi-hot, count and tf-idf vectors as labels, through arithmetic, up to the sums that end it.

Such a vector has a cell for each word of a vocabulary, and nearly all are the same. Here it is a mapped tensor of the
cells that a row touches, and one number for all the others.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tf2rank.evaluator import fold
from tf2rank.ir import build
from tf2rank.ir import nodes as ir
from tf2rank.ir.graphs import in_order
from tf2rank.ir.nodes import Call, Constant, Node, Number, Parameter, Reduce, Side
from tf2rank.ir.tensor import Array, Tensor
from tf2rank.ir.types import CellType, tensor_type
from tf2rank.ir.walk import postorder, rebuilt
from tf2rank.passes.patterns import Layer, is_dense_constant
from tf2rank.passes.rules.lookups import MultiHot, is_lookup

_LEAST_CELLS = 257  # a shorter vector is as quick in dense cells
_MOST_LISTED = 16  # cells of a constant that are written out, as that for unknown words is
_CELLWISE = (Call, ir.Map, ir.Member, ir.Cast)
_ZERO = Number(0)


class _Vocabulary:
    """A label for each cell of a vector. Cells that no label of the field reaches get made-up ones."""

    def __init__(self, ids: Constant, size: int) -> None:
        (self.dimension,), self.size = ids.type.mapped, size
        pairs = zip(ids.tensor.cells.tolist(), ids.tensor.labels[0], strict=True)
        self._given = {int(cell): label for cell, label in pairs if 0 <= cell < size and cell % 1 == 0}
        self.is_one_to_one = len(self._given) == np.isin(ids.tensor.cells, np.arange(size)).sum()
        self._known: dict[CellType, Node] = {}

    @cached_property
    def labels(self) -> list[str]:
        taken = set(self._given.values())
        spare = (label for label in map(str, itertools.count()) if label not in taken)
        return [self._given[cell] if cell in self._given else next(spare) for cell in range(self.size)]

    def known(self, cell: CellType) -> Node:
        """1 under each label of the field that has a cell."""
        if cell not in self._known:
            self._known[cell] = self._table(np.ones(len(self._given)), cell, list(self._given.values()))
        return self._known[cell]

    def by_label(self, cells: Array, cell: CellType) -> Node:
        return self._table(cells, cell, self.labels)

    def _table(self, cells: Array, cell: CellType, labels: list[str]) -> Node:
        table_type = tensor_type(cell, {self.dimension: None})
        return Constant(Tensor(table_type, cells.astype(table_type.dtype), (labels,)))


@dataclass(frozen=True, eq=False)
class _Sparse:
    vocabulary: _Vocabulary
    factors: tuple[Node, ...]  # mapped tensors, whose product is the touched cells
    support: object  # the same for vectors that are known to touch the same cells
    rest: Node = _ZERO  # the value of every other cell
    vanishes: bool = True  # `rest` is 0, or else NaN, as after a division by 0

    @cached_property
    def cells(self) -> Node:
        return _product(self.factors)


def _product(factors: Sequence[Node]) -> Node:
    """What does not depend on the document is multiplied first, and so only once for each query."""
    common = sorted((factor for factor in factors if not factor.side & Side.DOCUMENT), key=lambda node: -node.side)
    own = [factor for factor in factors if factor.side & Side.DOCUMENT]
    if not common or common[0].side == Side.CONSTANT:
        return _multiplied([*own, *common])
    return _multiplied([*own, _multiplied(common)])


def _multiplied(factors: Sequence[Node]) -> Node:
    product = factors[0]
    for factor in factors[1:]:
        product = product * factor
    return product


def with_sparse_vectors(roots: Sequence[Node], kept: Sequence[Node] = ()) -> list[Node]:
    order = postorder(roots, skip=set(kept).__contains__)
    if not any(node.type.mapped for node in order):
        return list(roots)
    finder = _Finder()
    done: dict[Node, Node] = {}
    for node in order:
        new = rebuilt(node, [done.get(operand, operand) for operand in node.operands])
        with ir.originating_in(node.origin):
            done[node] = finder.visit(new) if node.side and not node.free else new
    return [done.get(root, root) for root in roots]


class _Finder:
    def __init__(self) -> None:
        self._found: dict[Node, _Sparse] = {}
        self._vocabularies: dict[object, _Vocabulary] = {}

    def visit(self, node: Node) -> Node:
        """The node to use in its place."""
        if isinstance(node, Reduce) and node.operands[0] in self._found:
            return _reduced(node, self._found[node.operands[0]]) or node
        if (
            self._found
            and (layer := Layer.of(node))
            and layer.summed == layer.features.type.names
            and not layer.features.type.mapped
        ):
            features = self._as_lookups(layer.features)
            return node if features is layer.features else layer.applied(features, layer.weights)
        if node.type.mapped or len(node.type.names) != 1 or node.type.block_size < _LEAST_CELLS:
            return node
        vector = self._as_sparse(node)
        if vector is None:
            return node
        if not vector.vanishes and node.type.cell == "float" and vector.rest.side:
            vector = replace(vector, rest=build.rounded_to_float(vector.rest))
        self._found[node] = vector
        return node

    def _as_lookups(self, features: Node) -> Node:
        """A layer's features, with each vector among them in the form that it turns into a lookup."""

        def parts_of(node: Node) -> Sequence[Node]:
            is_whole = isinstance(node, ir.Concat | ir.Rename | ir.Cast) and node not in self._found
            return node.operands if is_whole else ()

        done: dict[Node, Node] = {}
        for node, parts in in_order([features], parts_of).items():
            vector = self._found.get(node)
            if vector and vector.vanishes and not is_lookup(node, node.type.names[0]):
                done[node] = _as_multi_hot(vector, node)
            else:
                done[node] = rebuilt(node, [done[part] for part in parts]) if parts else node
        return done[features]

    def _as_sparse(self, node: Node) -> _Sparse | None:
        if isinstance(node, Reduce):
            return self._source(node)
        vectors = [self._found[operand] for operand in node.operands if operand in self._found]
        if not vectors or node.type.cell not in ("float", "double"):
            return None
        if isinstance(node, ir.Rename):
            return vectors[0]
        if not isinstance(node, _CELLWISE):
            return None
        if len(node.operands) == 1:
            return _with_numbers(node, vectors[0], 0)
        left, right = (self._found.get(operand) or _listed(operand, vectors[0].vocabulary) for operand in node.operands)
        if left and right:
            return _of_both(node, left, right)
        place = 0 if left else 1
        other = node.operands[1 - place]
        if other.type.is_scalar:
            return _with_numbers(node, vectors[0], place)
        return _with_constant(node, vectors[0], place) if is_dense_constant(other) else None

    def _source(self, node: Node) -> _Sparse | None:
        hot = MultiHot.of(node)
        if hot is None or len(hot.summed) != 1 or not hot.bag.type.names == hot.ids.type.names == hot.summed:
            return None
        key = (hot.ids.attributes(), node.type.block_size)
        if key not in self._vocabularies:
            self._vocabularies[key] = _Vocabulary(hot.ids, node.type.block_size)
        vocabulary = self._vocabularies[key]
        if not vocabulary.is_one_to_one:
            return None
        bag = build.cast(hot.bag, node.type.cell)
        rest = _times_zero(Reduce(bag, "sum"), vocabulary)
        return _Sparse(vocabulary, (bag, vocabulary.known(node.type.cell)), hot.bag, rest)


def _times_zero(weight: Node, vocabulary: _Vocabulary) -> Node:
    """A weight that is not finite makes NaN of the cells that it does not touch. Counts of labels are finite."""
    for part in postorder([weight]):
        match part:
            case ir.Input() if part.type.names == (vocabulary.dimension,):
                pass
            case Constant(tensor) if np.isfinite(tensor.cells).all():
                pass
            case Number(0 | 1) | ir.Cast() | Reduce() | Call("+" | "-" | "*" | "min", _):
                pass
            case _:
                return weight * 0
    return _ZERO


def _listed(node: Node, vocabulary: _Vocabulary) -> _Sparse | None:
    """A number times a constant that is nearly all zeros."""
    match node:
        case Call("*", (scale, Constant(tensor))) if scale.type.is_scalar and not node.type.mapped:
            places = np.flatnonzero(tensor.cells).tolist()
            if 0 < len(places) <= _MOST_LISTED and np.isfinite(tensor.cells).all():
                cells = [scale * float(tensor.cells[place]) for place in places]
                labels = [vocabulary.labels[place] for place in places]
                listed = ir.Create(tensor_type(node.type.cell, {vocabulary.dimension: None}), cells, [labels])
                return _Sparse(vocabulary, (listed,), listed, _times_zero(scale, vocabulary))
    return None


def _on_numbers(node: Node, operands: Sequence[Node]) -> Node:
    """What the node does to one cell."""
    number = operands[0] if isinstance(node, ir.Cast) else node.with_operands(operands)
    if number.side == Side.CONSTANT:
        return fold(build.rounded_to_float(number) if node.type.cell == "float" else number)
    return number


def _is_zero(number: Node) -> bool:
    return isinstance(number, Number) and number.value == 0


def _in_place(node: Node, place: int, operand: Node) -> list[Node]:
    return [operand if number == place else other for number, other in enumerate(node.operands)]


def _scales(node: Node, place: int) -> bool:
    return isinstance(node, Call) and (node.function == "*" or (node.function == "/" and place == 0))


def _with_numbers(node: Node, vector: _Sparse, place: int) -> _Sparse:
    """The node's operand at `place` is the vector, and any other is a scalar."""
    rest = _on_numbers(node, _in_place(node, place, vector.rest))
    keeps_zero = isinstance(node, ir.Cast) or (isinstance(node, Call) and node.function in ("neg", "fabs", "sqrt"))
    vanishes = _is_zero(rest) or (vector.vanishes and (keeps_zero or _scales(node, place)))
    counts, *others = vector.factors
    if isinstance(node, ir.Cast) and others == [vector.vocabulary.known(counts.type.cell)]:
        return replace(vector, factors=(build.cast(counts, node.type.cell), vector.vocabulary.known(node.type.cell)))
    cells = node.with_operands(_in_place(node, place, vector.cells))
    return _Sparse(vector.vocabulary, (cells,), vector.support, rest, vanishes)


def _with_constant(node: Node, vector: _Sparse, place: int) -> _Sparse | None:
    """The other operand has a value for each word, such as its idf."""
    constant = node.operands[1 - place]
    assert isinstance(constant, Constant)
    is_known = isinstance(vector.rest, Number)
    if not is_known and not (vector.vanishes and _scales(node, place)):
        return None
    others = fold(node.with_operands(_in_place(node, place, vector.rest if is_known else _ZERO)))
    assert isinstance(others, Constant)
    value = float(others.tensor.cells[0])
    if not (others.tensor.cells == value).all():
        return None
    table = vector.vocabulary.by_label(constant.tensor.cells, constant.type.cell)
    cells = node.with_operands([vector.cells, table] if place == 0 else [table, vector.cells])
    return _Sparse(vector.vocabulary, (cells,), vector.support, Number(value) if is_known else vector.rest, value == 0)


def _of_both(node: Node, left: _Sparse, right: _Sparse) -> _Sparse:
    if left.vocabulary is not right.vocabulary:
        if right.cells.side & Side.DOCUMENT:
            left = _relabelled(left, right.vocabulary)
        else:
            right = _relabelled(right, left.vocabulary)
    rest = _on_numbers(node, [left.rest, right.rest])
    function = node.function if isinstance(node, Call) else None
    both_vanish = left.vanishes and right.vanishes
    vanishes = _is_zero(rest) or (both_vanish and function in ("+", "-", "*")) or _is_guarded(function, left, right)
    if function == "*" and (both_vanish or left.support is right.support):
        known = left.vocabulary.known(node.type.cell)
        factors = (*left.factors, *(f for f in right.factors if f is not known or known not in left.factors))
        return _Sparse(
            left.vocabulary, factors, left.support if left.support is right.support else node, rest, vanishes
        )
    if left.support is right.support:
        return _Sparse(left.vocabulary, (node.with_operands([left.cells, right.cells]),), left.support, rest, vanishes)
    if function == "+" and both_vanish:
        cells: Node = ir.Merge([left.cells, right.cells], Parameter(0) + Parameter(1))
    else:
        cells = node.with_operands([_filled(left, right), _filled(right, left)])
    return _Sparse(left.vocabulary, (cells,), node, rest, vanishes)


def _is_guarded(function: str | None, left: _Sparse, right: _Sparse) -> bool:
    """Whether zeros are divided or multiplied by something, as in BM25's tf / (tf + k)."""
    return (function in ("*", "/") and left.vanishes) or (function == "*" and right.vanishes)


def _filled(vector: _Sparse, other: _Sparse) -> Node:
    """The vector's cells, under the other's labels too."""
    others = build.cellwise(lambda _, rest: rest, build.cast(other.cells, vector.cells.type.cell), vector.rest)
    return ir.Merge([vector.cells, others], Parameter(0))


def _relabelled(vector: _Sparse, vocabulary: _Vocabulary) -> _Sparse:
    old = build.unused_name([vocabulary.dimension])
    table_type = tensor_type(vector.cells.type.cell, {old: None, vocabulary.dimension: None})
    columns = {old: vector.vocabulary.labels, vocabulary.dimension: vocabulary.labels}
    pairs = Tensor(
        table_type, np.ones(vocabulary.size, table_type.dtype), tuple(map(columns.__getitem__, table_type.mapped))
    )
    cells = build.contract(build.rename(vector.cells, {vector.vocabulary.dimension: old}), Constant(pairs), [old])
    return replace(vector, vocabulary=vocabulary, factors=(cells,), support=cells)


def _reduced(node: Reduce, vector: _Sparse) -> Node | None:
    size, count = vector.vocabulary.size, Reduce(vector.cells, "count")
    if node.aggregator in ("sum", "avg"):
        total: Node = Reduce(vector.cells, "sum")
        if not _is_zero(vector.rest):
            total = total + (
                vector.rest if vector.vanishes else build.where(count < size, (size - count) * vector.rest, 0)
            )
        return total if node.aggregator == "sum" else total / size
    if node.aggregator in ("max", "min") and isinstance(vector.rest, Number):
        extreme = Reduce(vector.cells, node.aggregator)
        with_rest = build.where(count < size, Call(node.aggregator, extreme, vector.rest), extreme)
        return ir.If(count, with_rest, vector.rest)
    return None


def _as_multi_hot(vector: _Sparse, like: Node) -> Node:
    """If the untouched cells are NaN, all are here. That is the same only to a layer, which sums them."""
    ((name, size),) = like.type.indexed.items()
    ids = vector.vocabulary.by_label(np.arange(size), "double")
    rows = build.cast(Call("==", ids, build.positions(name, size, "double")), like.type.cell)
    dense = build.contract(build.cast(vector.cells, like.type.cell), rows, ids.type.names)
    return dense if _is_zero(vector.rest) else dense * (vector.rest + 1)
