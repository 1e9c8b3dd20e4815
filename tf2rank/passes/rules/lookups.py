"""A one-hot or multi-hot vector times weights is a lookup of their rows.

The weights must be finite: the product multiplies every other row by 0, which makes NaN of an infinity.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tf2rank.evaluator import fold
from tf2rank.ir import build
from tf2rank.ir.nodes import (
    Call,
    Cast,
    Constant,
    If,
    Map,
    Node,
    Number,
    Parameter,
    Reduce,
    Rename,
    Side,
    Slice,
    originating_in,
)
from tf2rank.ir.tensor import Tensor
from tf2rank.ir.types import tensor_type
from tf2rank.ir.walk import rebuilt
from tf2rank.passes.patterns import MAX_COPIED_CELLS, Layer, Product
from tf2rank.passes.rewrite import Context, Rules
from tf2rank.passes.values import holds_floats, holds_integers

RULES, LEFT_OVER = Rules(), Rules()

_MAX_TERMS = 128
_MOST_ONE_HOT_CELLS = 1 << 22


def _unwrapped(node: Node) -> Node:
    """Ones, zeros and counts are the same in floats and doubles, and under any name for their only dimension."""
    while True:
        is_wide_cast = isinstance(node, Cast) and node.type.cell in ("float", "double")
        is_plain_rename = isinstance(node, Rename) and list(node.names.values()) == list(node.type.indexed)
        if not is_wide_cast and not is_plain_rename:
            return node
        node = node.operands[0]


def hot_position(node: Node) -> Node | None:
    """id, if the node is `id == [0, 1, 2...]`. It may have mapped dimensions."""
    match _unwrapped(node):
        case Call("==", operands) if len(node.type.indexed) == 1:
            for position, counting in (operands, operands[::-1]):
                if position.type.indexed or not isinstance(counting, Constant) or counting.type.mapped:
                    continue
                if np.array_equal(counting.tensor.cells, np.arange(node.type.block_size)):
                    is_unrounded = counting.type.cell == "double" or holds_floats(position) or holds_integers(position)
                    return position if is_unrounded else None
    return None


@dataclass(frozen=True)
class MultiHot:
    """`reduce(bag * (ids == [0, 1, 2...]), sum, summed)`: the bag's counts, each at the id of its label."""

    bag: Node
    ids: Constant
    summed: tuple[str, ...]

    @staticmethod
    def of(node: Node) -> MultiHot | None:
        product = Product.of(_unwrapped(node))
        if product is None:
            return None
        for bag, table in ((product.left, product.right), (product.right, product.left)):
            ids = hot_position(table)
            if isinstance(ids, Constant) and not bag.type.indexed and not set(product.summed) & set(table.type.indexed):
                return MultiHot(bag, ids, product.summed)
        return None


def _linear_operands(node: Node) -> list[Node]:
    """The vectors that the node adds, chooses between, or scales by a number. A product can go to each instead."""
    inner = _unwrapped(node)
    vectors = [operand for operand in inner.operands if operand.type.dimensions]
    if any(vector.type.names != inner.type.names for vector in vectors):
        return []
    match inner:
        case If() | Call("*", _) if len(vectors) < len(inner.operands):
            return vectors
        case Call("+", _) if len(vectors) == 2:
            return vectors
    return []


def is_lookup(node: Node, dimension: str) -> bool:
    """Whether a product that sums the node over the dimension would become lookups."""
    if list(node.type.indexed) != [dimension] or node.side == Side.CONSTANT:
        return False
    waiting, has_lookup = [node], False
    for _ in range(_MAX_TERMS):
        term = waiting.pop()
        position = hot_position(term)
        if (position and position.type.is_scalar) or MultiHot.of(term):
            has_lookup = True
        elif operands := _linear_operands(term):
            waiting.extend(operands)
        elif not isinstance(term, Constant):  # such as the one-hot for an unknown label
            return False
        if not waiting:
            return has_lookup
    return False


def adds_rounded_terms(layer: Layer) -> bool:
    """Whether the layer's result carries rounding errors of its own. A looked-up row is exact, and must stay so."""
    is_looked_up = layer.weights.type.mapped or any(is_lookup(layer.features, name) for name in layer.summed)
    return layer.is_learned and not is_looked_up


def _distributed(layer: Layer, features: Node, dimension: str) -> Node:
    """The layer on each vector that the features are a linear function of."""
    inner, vectors = _unwrapped(features), _linear_operands(features)
    if vectors:
        return rebuilt(inner, [_distributed(layer, o, dimension) if o in vectors else o for o in inner.operands])
    named = build.rename(features, dict.fromkeys(features.type.indexed, dimension))
    return layer.applied(build.cast(named, layer.features.type.cell), layer.weights)


@RULES.on(Reduce)
def look_up_rows(node: Reduce, context: Context) -> Node | None:
    layer = Layer.of(node)
    if layer is None or len(layer.summed) != 1 or layer.weights.type.mapped:
        return None
    [dimension] = layer.summed
    if dimension not in layer.weights.type.names or not is_lookup(layer.features, dimension):
        return None
    if not np.isfinite(layer.weights.tensor.cells).all():
        return None

    if _linear_operands(layer.features):
        return _distributed(layer, layer.features, dimension)
    if (multi_hot := MultiHot.of(layer.features)) is not None:
        table = _rows_by_label(layer.weights, dimension, multi_hot.ids)
        return table and build.contract(build.cast(multi_hot.bag, table.type.cell), table, multi_hot.summed)
    position = hot_position(layer.features)
    assert position is not None
    if not holds_integers(position):  # a slice truncates, where the comparison finds nothing
        past_the_end = Number(layer.weights.type.indexed[dimension])
        position = If(Call("==", Call("floor", position), position), position, past_the_end)
    return Slice(layer.weights, {dimension: position})


def _rows_by_label(weights: Constant, dimension: str, ids: Constant) -> Node | None:
    rows = np.moveaxis(weights.tensor.cells, weights.type.names.index(dimension), 0)
    numbers = ids.tensor.cells
    if len(numbers) * rows[0].size > max(MAX_COPIED_CELLS, rows.size):
        return None
    is_row = (numbers >= 0) & (numbers < len(rows)) & (numbers == np.floor(numbers))
    cells = rows[np.where(is_row, numbers, 0).astype(np.intp)]
    cells[~is_row] = 0
    table_type = tensor_type(weights.type.cell, [*ids.type.dimensions, *weights.type.without([dimension]).dimensions])
    with originating_in(weights.origin):
        return Constant(Tensor(table_type, cells, ids.tensor.labels))


@LEFT_OVER.on(Reduce)
def dense_multi_hot(node: Reduce, context: Context) -> Node | None:
    """Where the whole vector is needed, Vespa must not build a one-hot row for every label of the vocabulary."""
    hot, product = MultiHot.of(node), Product.of(node)
    if hot is None or product is None:
        return None
    rows = product.right if product.left is hot.bag else product.left
    if len(hot.ids.tensor.cells) * rows.type.block_size <= _MOST_ONE_HOT_CELLS:
        return build.contract(hot.bag, fold(rows), hot.summed)
    ((name, size),) = rows.type.indexed.items()
    own = Call("==", Map([hot.bag, hot.ids], Parameter(1)), build.positions(name, size, "double"))
    return build.contract(hot.bag, build.cast(own, rows.type.cell), hot.summed)
