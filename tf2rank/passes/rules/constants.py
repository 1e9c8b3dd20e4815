"""Computes at conversion what depends on no input. Vespa would compute it again for each query or document."""

from tf2rank.evaluator import fold
from tf2rank.ir.nodes import (
    Call,
    Cast,
    Concat,
    Constant,
    Create,
    Generate,
    If,
    Map,
    MapSubspaces,
    Member,
    Merge,
    Node,
    Reduce,
    Rename,
    Side,
    Slice,
)
from tf2rank.ir.walk import postorder
from tf2rank.passes.patterns import keeps_order, renamed_constant, stored_cells
from tf2rank.passes.rewrite import Context, Rules

FOLD, FOLD_LARGER = Rules(), Rules()

_COMPUTED = (Call, Cast, Concat, Create, Generate, If, Map, MapSubspaces, Member, Merge, Reduce, Slice)
_SMALL = 4096
_WORTH_STORING = 1 << 18


@FOLD.on(Rename)
def rename_constant(node: Rename, context: Context) -> Node | None:
    """Weights are stored under their final names, unless that would store large ones twice for nothing."""
    [operand] = node.operands
    if not isinstance(operand, Constant):
        return None
    is_large = operand.tensor.cells.size > _WORTH_STORING
    if is_large and operand in context.shared and keeps_order(operand, node.names):
        return None
    return renamed_constant(operand, node.names)


@FOLD.on(*_COMPUTED)
def fold_unless_it_grows(node: Node, context: Context) -> Node | None:
    """A mapped result gets no allowance: the rules for lookups want to see how a multi-hot table is made."""
    return _folded(node, allowance=0 if node.type.mapped else _SMALL)


@FOLD_LARGER.on(*_COMPUTED)
def fold_what_is_left(node: Node, context: Context) -> Node | None:
    return _folded(node, allowance=_WORTH_STORING)


def _folded(node: Node, allowance: int) -> Node | None:
    if node.side != Side.CONSTANT or node.free:
        return None
    beneath = postorder([node])
    tensors = [inner.tensor for inner in beneath if isinstance(inner, Constant)]
    stored = sum(stored_cells(tensor.cells).size for tensor in tensors)
    blocks = max((len(tensor.cells) for tensor in tensors if tensor.type.mapped), default=1) if node.type.mapped else 1
    is_listed = isinstance(node, Create)
    return fold(node) if is_listed or blocks * node.type.block_size <= max(allowance, stored) else None
