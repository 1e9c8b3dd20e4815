"""Gets rid of renames. They rise until they cancel or meet a layer, and the rest sink into weights and generates."""

from collections.abc import Mapping

from tf2rank.ir import build
from tf2rank.ir.nodes import (
    Call,
    Cast,
    Concat,
    Constant,
    Create,
    Generate,
    Map,
    Member,
    Node,
    Reduce,
    Rename,
    Slice,
    originating_in,
)
from tf2rank.ir.types import tensor_type
from tf2rank.passes.patterns import Layer, keeps_order, names_after, renamed_constant, uniform_value
from tf2rank.passes.rewrite import Context, Rules
from tf2rank.passes.view import View

LIFT, SINK = Rules(), Rules()

_CELLWISE = (Call, Cast, Map, Member)
_MAX_SINKING = 16


@LIFT.on(*_CELLWISE, Concat, Reduce, Slice)
def rename_after_operation(node: Node, context: Context) -> Node | None:
    """f(rename(x), y) -> rename(f(x, y')), where y can take the names of x at no cost."""
    if node.free:
        return None
    needed = {name for operand in node.operands for name in operand.type.names} | set(node.type.names)
    for operand in node.operands:
        if not isinstance(operand, Rename) or set(operand.type.names) != needed:
            continue
        [source] = operand.operands
        back = {new: old for old, new in operand.names.items()}
        operands = [source if other is operand else _renamed(other, back, context) for other in node.operands]
        present = [other for other in operands if other is not None]
        if len(present) == len(operands):
            return build.rename(_with_names(node, present, back), operand.names)
    return None


@LIFT.on(Reduce)
def rename_after_layer(node: Reduce, context: Context) -> Node | None:
    """The weights take the names of their features, and later ones for their outputs."""
    layer = Layer.of(node)
    if layer is None or not isinstance(layer.features, Rename) or layer.weights in context.shared:
        return None
    [source] = layer.features.operands
    if not keeps_order(source, layer.features.names) or node.operands[0].type.mapped:
        return None
    outputs = [name for name in layer.weights.type.names if name not in layer.features.type.names]
    fresh = names_after(source.type.names, len(outputs))
    if fresh is None:
        return None
    back = {new: old for old, new in layer.features.names.items()} | dict(zip(outputs, fresh, strict=True))
    product = build.contract(source, renamed_constant(layer.weights, back), [back.get(n, n) for n in layer.summed])
    return build.rename(product, {back.get(name, name): name for name in node.type.names})


@SINK.on(Rename)
def rename_into_operands(node: Rename, context: Context) -> Node | None:
    [operand] = node.operands
    return None if isinstance(operand, Rename | Generate) else _renamed(operand, node.names, context)


def _renamed(node: Node, names: Mapping[str, str], context: Context, depth: int = _MAX_SINKING) -> Node | None:
    """The node under other names, if that takes no new rename and moves no cell of a product's operand."""
    names = {old: new for old, new in names.items() if old in node.type.names}
    if not names:
        return node
    if isinstance(node, Rename):
        return build.rename(node, names)
    is_first = depth == _MAX_SINKING
    if isinstance(node, Constant) and (node not in context.shared or uniform_value(node) is not None):
        return renamed_constant(node, names) if is_first or keeps_order(node, names) else None
    if node in context.shared or node.free or depth == 0 or not keeps_order(node, names):
        return None

    if isinstance(node, Generate):
        return Rename(node, names) if View.of(node) is not None else None  # the rules for views merge the two
    if isinstance(node, Create) and not node.type.mapped:
        sizes = {names.get(name, name): size for name, size in node.type.dimensions}
        with originating_in(node.origin):
            return Create(tensor_type(node.type.cell, sizes), node.operands)
    if not isinstance(node, (*_CELLWISE, Concat, Reduce, Slice)):
        return None
    operands = []
    for operand in node.operands:
        if not keeps_order(operand, names) or (new := _renamed(operand, names, context, depth - 1)) is None:
            return None
        operands.append(new)
    return _with_names(node, operands, names)


def _with_names(node: Node, operands: list[Node], names: Mapping[str, str]) -> Node:
    """The same operation on operands whose dimensions are renamed."""
    with originating_in(node.origin):
        match node:
            case Reduce(_, aggregator, dimensions):
                return Reduce(operands[0], aggregator, [names.get(name, name) for name in dimensions])
            case Concat(_, dimension):
                return Concat(operands[0], operands[1], names.get(dimension, dimension))
            case Slice():
                return Slice(operands[0], {names.get(name, name): place for name, place in node.address.items()})
        return node.with_operands(operands)
