"""An item of a sequence that loops make is the loops' body, in the turn that its position tells."""

from collections.abc import Sequence

from tf2rank.hir import scalars
from tf2rank.hir.folds import alone, items_before, length, located
from tf2rank.hir.memo import Memo, forget_conclusions
from tf2rank.hir.nodes import (
    ROW,
    Fold,
    Item,
    Opaque,
    Provided,
    Representative,
    Single,
    Var,
    reads_batch,
)
from tf2rank.hir.proofs import Scope, scope_of
from tf2rank.hir.rewriting import rule, simplify
from tf2rank.hir.sizes import linear, node_of
from tf2rank.ir.nodes import Node, Number
from tf2rank.ir.walk import postorder

OUTSIDE_OWN_ROW = "it reads a position outside the row's own values, which in a batch is another row's"
_is_last_resort: Memo[None, None] = Memo()


def item(sequence: Node, position: Node, scope: Scope | None = None) -> Node:
    """Both are simplified already."""
    scope = scope or scope_of()
    if isinstance(sequence, Single):
        return sequence.operands[1]
    if not isinstance(sequence, Fold):
        return Item(sequence, position)
    var, inner = sequence.var, sequence.operands[1]
    if not any(each.is_in(_innermost(sequence)) for each in _variables(sequence)):
        return _innermost(sequence)
    if isinstance(position, Representative):
        found = item(sequence, position.operands[0], scope.assuming(position.operands[1]))
        is_own = any(isinstance(each, Opaque) for each in postorder([length(sequence)])) and not isinstance(
            found, Provided
        )
        return (
            found
            if is_own and not (isinstance(found, Item) and found.operands[0] is sequence)
            else Item(sequence, position)
        )
    if place := located(sequence, linear(position), scope):
        return item(simplify(inner, scope, {var: node_of(place[0])}), node_of(place[1]), scope)
    if var is ROW and _is_last_resort():
        offset, size = node_of(linear(position) - items_before(sequence, ROW, scope)), length(inner)
        holds = simplify(scalars.is_below(offset, size), scope)
        if not reads_batch(offset) and not isinstance(holds, Number):
            if reads_batch(size):  # within a padded row, only its own items are sure to be there
                holds = scalars.is_below(offset, alone(size) or scalars.ZERO)
            value = item(inner, offset, scope.assuming(holds))
            return Provided(value, holds, f"node {sequence.origin!r}: {OUTSIDE_OWN_ROW}", sequence.dtype)
    return Item(sequence, position)


def within_own_rows(node: Node, scope: Scope) -> Node:
    """The last resort for a read from the flattened batch that no condition keeps within its row: a check does."""
    if not reads_batch(node := simplify(node, scope)):
        return node
    forget_conclusions()
    _is_last_resort()[None] = None
    try:
        return simplify(node, scope_of(scope.facts))
    finally:
        _is_last_resort().clear()
        forget_conclusions()


def _variables(sequence: Node) -> list[Var]:
    return [sequence.var, *_variables(sequence.operands[1])] if isinstance(sequence, Fold) else []


def _innermost(sequence: Node) -> Node:
    return _innermost(sequence.operands[1]) if isinstance(sequence, Fold) else sequence.operands[1]


@rule(Item)
def _item(node: Item, operands: Sequence[Node], scope: Scope) -> Node:
    found = item(operands[0], operands[1], scope)
    return node if isinstance(found, Item) and found.operands == node.operands else found
