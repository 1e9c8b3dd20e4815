"""Folds constant scales and shifts, such as batch norm, into the layer before or after them.

(x.W + b) * s + t  ->  x.(W * s) + (b * s + t)
(x * s + t).W      ->  x.(s * W) + t.W
"""

import numpy as np

from tf2rank.ir import build
from tf2rank.ir.nodes import Call, Constant, Node, Reduce, originating_in
from tf2rank.ir.tensor import Array
from tf2rank.passes.patterns import MAX_COPIED_CELLS, Layer, aligned, is_dense_constant, with_cells
from tf2rank.passes.rewrite import Context, Rules
from tf2rank.passes.rules.lookups import adds_rounded_terms

RULES = Rules()

# Folding a shift makes a sum cancel what was subtracted beforehand, and its rounding errors grow with that amount.
# The shift of a normalised value counts standard deviations.
_MAX_SHIFT = 4.0


@RULES.on(Call)
def scale_into_layer_before(node: Call, context: Context) -> Node | None:
    if node.function not in ("*", "/") or context.exact:
        return None
    value, scale = node.operands
    if not is_dense_constant(scale) or value.type != node.type or value in context.shared:
        return None
    product, bias = value, None
    if isinstance(value, Call) and value.function in ("+", "-") and is_dense_constant(value.operands[1]):
        product, bias = value.operands
    layer = _changeable_layer(product, context)
    if layer is None or product in context.shared:
        return None
    if bias is not None and not adds_rounded_terms(layer):  # (w - 1) * s is 0 for a w of 1, and w * s - s may not be
        return None
    if not set(scale.type.names) <= set(layer.weights.type.indexed) - set(layer.summed):
        return None

    with np.errstate(all="ignore"):
        factors = aligned(scale, list(layer.weights.type.indexed)) ** (1 if node.function == "*" else -1)
    weights = _scaled(layer.weights, factors)
    if weights is None:
        return None
    scaled = layer.applied(layer.features, weights)
    if bias is None:
        return scaled
    with originating_in(value.origin):
        return value.with_operands([scaled, node.with_operands([bias, scale])])


@RULES.on(Reduce)
def scale_and_shift_into_layer_after(node: Reduce, context: Context) -> Node | None:
    layer = _changeable_layer(node, context)
    if layer is None or layer.features.type.mapped or layer.weights.type.mapped:
        return None
    if context.exact and not layer.is_learned:
        return None
    names = layer.weights.type.names
    value, scale, shift, is_scaled = _peeled(layer.features, names, context)
    if value is layer.features or (weights := _scaled(layer.weights, scale)) is None:
        return None
    if not shift.any():
        return layer.applied(value, weights)

    # Without a scale, nothing tells how the shift compares with the spread of what it shifts.
    if context.exact or not is_scaled or not np.abs(shift).max() <= _MAX_SHIFT or not set(layer.summed) <= set(names):
        return None
    terms = shift * layer.weights.tensor.cells
    axes = tuple(names.index(name) for name in layer.summed)
    if not np.sqrt(np.square(terms).sum(axes)).max() <= _MAX_SHIFT:
        return None
    outputs = [name for name in names if name not in layer.summed]
    return layer.applied(value, weights) + build.constant(np.asarray(terms.sum(axes)), outputs, weights.type.cell)


def _changeable_layer(node: Node, context: Context) -> Layer | None:
    layer = Layer.of(node)
    if layer is None or layer.weights in context.shared or layer.weights.tensor.cells.size > MAX_COPIED_CELLS:
        return None
    return layer if layer.weights.type.cell in ("float", "double") else None


def _peeled(features: Node, names: tuple[str, ...], context: Context) -> tuple[Node, Array, Array, bool]:
    """x, s and t such that the features are x * s + t, and whether s came with them."""
    scale = np.ones((1,) * len(names))
    shift = np.zeros_like(scale)
    value, is_scaled = features, False
    while isinstance(value, Call) and value.function in ("+", "-", "*", "/") and value not in context.shared:
        inner, constant = value.operands
        if inner.type != value.type or not is_dense_constant(constant) or not set(constant.type.names) <= set(names):
            break
        cells = aligned(constant, names)
        if value.function in ("+", "-") and is_scaled and not shift.all():
            break  # (x - mean) * s is exactly 0 at the mean, where the folded terms would only nearly cancel
        with np.errstate(all="ignore"):
            if value.function in ("+", "-"):
                shift = shift + scale * (cells if value.function == "+" else -cells)
            else:
                scale, is_scaled = scale * cells if value.function == "*" else scale / cells, True
        value = inner
    return value, scale, shift, is_scaled


def _scaled(weights: Constant, factors: Array) -> Constant | None:
    """None if a weight would overflow or vanish, since an infinite feature would then give another result."""
    old = weights.tensor.cells
    with np.errstate(all="ignore"):
        new = with_cells(weights, old * factors)
    size = np.abs(new.tensor.cells)
    limits = np.finfo(size.dtype)
    is_sound = np.isfinite(size).all() and ((size >= limits.tiny) | (old == 0)).all() and factors.all()
    return new if is_sound else None
