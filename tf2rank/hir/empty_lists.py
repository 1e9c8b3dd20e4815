"""Libraries fill an empty list, pool it, and clear the result. The filling then drops out."""

from tf2rank.hir import scalars, sizes
from tf2rank.hir.dtypes import FLOATS
from tf2rank.hir.folds import fold
from tf2rank.hir.monoids import COUNTING, guarded
from tf2rank.hir.nodes import (
    Apply,
    Count,
    Fold,
    OfRow,
    reads_batch,
)
from tf2rank.hir.padding import usual_value
from tf2rank.hir.proofs import Scope
from tf2rank.hir.rewriting import choose, rebuild
from tf2rank.hir.sizes import linear
from tf2rank.ir.nodes import Call, Cast, Node, Number, Rename
from tf2rank.ir.walk import postorder

_DEEPEST_POOLING = 8


def unless_empty(node: Node, scope: Scope) -> Node:
    """Simplifies a select on whether a list is empty."""
    if not isinstance(node, Apply) or node.op != "select" or not node.operands[0].type.is_scalar:
        return node
    condition = node.operands[0]
    atoms = [atom for operand in condition.operands for atom in sizes.atoms_of(linear(operand))]
    if getattr(condition, "op", "") not in scalars.TESTS or not all(isinstance(a, Count | Fold) for a in atoms):
        return node

    def near(root: Node, within: Scope, depth: int = _DEEPEST_POOLING) -> Node:
        if isinstance(root, Fold) and root.monoid.name == "sum":
            ones = scalars.select(scalars.all_of(*guarded(root.monoid, root.operands[1])[0]), scalars.ONE, scalars.ZERO)
            return scalars.ZERO if within.proves(-linear(fold(COUNTING, root.var, root.operands[0], ones))) else root
        if not depth or not isinstance(root, Apply | Call | Cast | Rename) or reads_batch(root):
            return root
        return rebuild(root, [near(operand, within, depth - 1) for operand in root.operands], within)

    scopes = [scope.assuming(condition, truth) for truth in (True, False)]
    then, otherwise = (near(branch, within) for branch, within in zip(node.operands[1:], scopes, strict=True))
    if isinstance(then, Number) and not then.value:
        usual = usual_value(emptied := near(otherwise, scopes[0]))
        if usual and usual.is_zero and usual.is_exact and not _reads_floats(emptied):
            return otherwise
    return choose(condition, then, otherwise, node.dtype, scope)


def _reads_floats(root: Node) -> bool:
    """Such a factor may be NaN or infinite just where a list is empty, as a missing average is."""
    return any(isinstance(node, OfRow) and node.dtype in FLOATS for node in postorder([root]))
