"""Lays out products for Vespa's matrix kernels.

They take (shared..., rows, summed) times (shared..., summed, columns), with one dimension in each of the last places.
Anything else builds the whole joined tensor first, at ten times the cost.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tf2rank.ir import build
from tf2rank.ir.nodes import Constant, Node, Reduce, originating_in
from tf2rank.passes.patterns import Layer, Product, names_after, renamed_constant
from tf2rank.passes.rewrite import Context, Rules

RULES, LAST = Rules(), Rules()

_SHORTEST_DOT_PRODUCT = 16
_NARROW_INPUTS, _NARROW_OUTPUTS = 128, 15


@dataclass(frozen=True)
class Roles:
    """What each dimension of a dense product is for. Weights count as the right operand."""

    left: Node
    right: Node
    shared: list[str]
    rows: list[str]
    summed: list[str]
    columns: list[str]

    @staticmethod
    def of(node: Node) -> Roles | None:
        """None for what is no matrix product: dot products, also several side by side, need no layout."""
        product = Product.of(node)
        if product is None or node.operands[0].type.mapped or node.free:
            return None
        left, right = (
            (product.right, product.left) if isinstance(product.left, Constant) else (product.left, product.right)
        )
        both = [name for name in left.type.names if name in right.type.names]
        rows = [name for name in left.type.names if name not in both]
        columns = [name for name in right.type.names if name not in both]
        shared = [name for name in both if name not in product.summed]
        if not set(product.summed) <= set(both) or not (rows or columns) or (shared and not (rows and columns)):
            return None
        return Roles(left, right, shared, rows, list(product.summed), columns)

    def fits_a_kernel(self) -> bool:
        matrix = self.rows + self.summed + self.columns
        is_flat = max(len(self.rows), len(self.summed), len(self.columns)) == 1
        return is_flat and all(name < min(matrix) for name in self.shared)

    def has_weights_transposed(self) -> bool:
        return isinstance(self.right, Constant) and bool(self.columns) and self.columns[0] < self.summed[0]


@RULES.on(Reduce)
def lay_out_product(node: Reduce, context: Context) -> Node | None:
    roles = Roles.of(node)
    if roles is None or (roles.fits_a_kernel() and not roles.has_weights_transposed()):
        return None
    old = [*([name] for name in roles.shared), roles.rows, roles.summed, roles.columns]
    groups = dict(zip(build.dimension_names(), filter(None, old), strict=False))
    [summed] = [name for name, group in groups.items() if group is roles.summed]
    product = build.contract(_merged(roles.left, groups), _merged(roles.right, groups), [summed])

    sizes = node.type.indexed
    kept = {name: {old: sizes[old] for old in group} for name, group in groups.items() if name != summed}
    return build.view(product, sizes, lambda indexes: {name: build.ravel(indexes, kept[name]) for name in kept})


@RULES.on(Reduce)
def layer_on_each_item(node: Reduce, context: Context) -> Node | None:
    """Along labels Vespa has only dot products, and those only over the last dimension of both operands."""
    layer = Layer.of(node)
    if layer is None or not layer.features.type.mapped or layer.weights.type.mapped or len(layer.summed) != 1:
        return None
    features, weights = layer.features.type, layer.weights.type
    if tuple(features.indexed) != layer.summed or layer.summed[0] not in weights.names[:-1]:
        return None
    later = names_after([*features.indexed, *weights.names], 1)
    if later is None or features.block_size < _SHORTEST_DOT_PRODUCT:
        return None
    names = {layer.summed[0]: later[0]}
    return build.contract(build.rename(layer.features, names), renamed_constant(layer.weights, names), later)


@LAST.on(Reduce)
def narrow_layer(node: Reduce, context: Context) -> Node | None:
    """Few outputs do not fill BLAS's vectors, so each is quicker as a dot product: the weights become (out, in)."""
    layer = Layer.of(node)
    if layer is None or layer.weights in context.shared or node.operands[0].type.mapped or len(node.type.names) != 1:
        return None
    [output], inputs = node.type.names, layer.features.type
    if inputs.names != layer.summed or layer.weights.type.names != (*layer.summed, output) or len(layer.summed) != 1:
        return None
    if inputs.block_size < _NARROW_INPUTS or node.type.block_size > _NARROW_OUTPUTS or inputs.names[0] <= "c0":
        return None
    return build.rename(layer.applied(layer.features, renamed_constant(layer.weights, {output: "c0"})), {"c0": output})


def _merged(operand: Node, all_groups: Mapping[str, Sequence[str]]) -> Node:
    """The operand with each group of its dimensions as one."""
    names, sizes = operand.type.names, operand.type.indexed
    groups = {new: {old: sizes[old] for old in group} for new, group in all_groups.items() if group[0] in names}
    new_sizes = {new: math.prod(group.values()) for new, group in groups.items()}

    def address(indexes: dict[str, Node]) -> dict[str, Node]:
        return {old: at for new, group in groups.items() for old, at in build.unravel(indexes[new], group).items()}

    with originating_in(operand.origin):
        if not isinstance(operand, Constant):
            return build.view(operand, new_sizes, address)
        cells = operand.tensor.cells.transpose([names.index(old) for group in groups.values() for old in group])
        return build.constant(cells.reshape(tuple(new_sizes.values())), list(new_sizes), operand.type.cell)
