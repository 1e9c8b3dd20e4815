"""What the padding of a list adds to a reduction. Inputs are taken to be finite, and small beside a mask's fill."""

from typing import NamedTuple

import numpy as np

from tf2rank.evaluator import fold
from tf2rank.hir import scalars
from tf2rank.hir.dtypes import FLOATS
from tf2rank.hir.intervals import interval
from tf2rank.hir.memo import Memo
from tf2rank.hir.nodes import Ambiguous, Apply, Fold, Lookup, Pick, Provided, Stack, Typed
from tf2rank.hir.rewriting import as_wide_as, looked_up
from tf2rank.ir.nodes import Call, Cast, Constant, Map, Node, Number, Reduce, Rename
from tf2rank.ir.tensor import Array
from tf2rank.ir.walk import postorder

# A fill of -10,000 or less is a mask. Half of that leaves room for what is added to it.
MASKING_FILL = 5e3
PADDING_COUNTS = (
    "it reduces over a list that TensorFlow pads to the longest in the batch, and the padding counts, so one row's "
    "score depends on the other rows. Mask the padding, or give the list a fixed length."
)
_MAY_BLOW_UP = frozenset({"/", "log", "log10", "pow", "sqrt"})


class Usual(NamedTuple):
    """The constant that a node is, always or in all but odd rows: those with no items, say, or with all masked."""

    node: Node
    is_exact: bool

    @property
    def cells(self) -> Array:
        return np.asarray(self.node.tensor.cells if isinstance(self.node, Constant) else getattr(self.node, "value", 0))

    @property
    def is_zero(self) -> bool:
        return isinstance(self.node, Number | Constant) and not self.cells.any()

    @property
    def is_huge(self) -> bool:
        return bool((np.abs(self.cells) >= MASKING_FILL).all())


_found: Memo[Node, Usual | None] = Memo()


def usual_value(root: Node) -> Usual | None:
    found = _found()
    for node in postorder([root], skip=found.__contains__):
        found[node] = _usual(node, [found[operand] for operand in node.operands])
    return found[root]


def _usual(node: Node, operands: list[Usual | None]) -> Usual | None:
    if isinstance(node, Number | Constant):
        return Usual(node, True)
    known = [operand for operand in operands if operand]
    is_exact = all(operand.is_exact for operand in known)
    if not known:
        return None
    if isinstance(node, Typed):
        return _of_typed(node, operands, is_exact)
    if len(known) == len(operands):
        given = [as_wide_as(usual.node, old) for usual, old in zip(known, node.operands, strict=True)]
        return Usual(fold(node.with_operands(given)), is_exact) if not any(each.free for each in given) else None
    unknown = node.operands[operands.index(None)]
    match node, operands:
        case Call("*"), _ if known[0].is_zero:
            return Usual(scalars.ZERO, is_exact and _is_finite(unknown))
        case Call("/"), [Usual() as dividend, None] if dividend.is_zero:
            return Usual(scalars.ZERO, is_exact and interval(unknown).low > 0)
        case (Call("+"), _) | (Call("-"), [Usual(), None]) if known[0].is_huge:
            return Usual(known[0].node, False)
        case Call("-"), _ if known[0].is_huge:
            return Usual(fold(-known[0].node), False)
        case Map(), [Usual() as dividend, None] if dividend.is_zero and _keeps_zero(node):
            return Usual(scalars.ZERO, False)
    if not isinstance(node, Call | Map) and operands[0] and len(np.unique(operands[0].cells)) == 1:
        return Usual(Number(operands[0].cells.flat[0]), is_exact) if node.operands[0].type.dimensions else None
    return None


def _keeps_zero(node: Node) -> bool:
    """Whether a formula of two numbers, such as a safe division, gives 0 when the first is."""
    return all(getattr(fold(node.with_operands([Number(0), Number(x)])), "value", 1) == 0 for x in (-2.5, 0, 1, 7))


def _is_finite(node: Node) -> bool:
    """As far as its last steps show."""
    waiting = [node]
    for _ in range(16):
        match waiting.pop():
            case Call(function) if function in _MAY_BLOW_UP:
                return False
            case Call(_, operands) | Cast(operands) | Rename(operands) | Reduce(operands) | Ambiguous(operands):
                waiting += operands
        if not waiting:
            break
    return True


def _of_typed(node: Typed, operands: list[Usual | None], is_exact: bool) -> Usual | None:
    known = [operand.node for operand in operands if operand]
    match node, operands:
        case Apply(op), _ if len(known) == len(operands):
            found = scalars.apply(op, known, node.dtypes, node.dtype, **node.options)
            return Usual(found, is_exact) if isinstance(found, Number | Constant) else None
        case Apply("select"), [Usual(Number(truth)), then, otherwise] if chosen := then if truth else otherwise:
            return Usual(chosen.node, is_exact)
        case Apply("select"), [None, Usual() as then, Usual() as otherwise] if (then.cells == otherwise.cells).all():
            return Usual(then.node, is_exact)
        case Apply("logical_and" | "multiply"), _ if Usual(known[0], is_exact).is_zero:
            return Usual(scalars.ZERO, is_exact)
        case Apply("logical_or"), _ if scalars.is_true(known[0]):
            return Usual(scalars.TRUE, is_exact)
        case Apply(op), _ if op in scalars.TESTS and node.dtypes[0] in FLOATS and Usual(known[0], False).is_huge:
            given = [operand.node if operand else scalars.ZERO for operand in operands]
            return Usual(scalars.apply(op, given, node.dtypes, "bool"), False)
        case Lookup(), [Usual() as ids]:
            return Usual(looked_up(node, [ids.node]), is_exact)
        case Fold(monoid), [_, Usual() as body] if monoid.name == "sum" and body.is_zero:
            return body
        case (Provided(), [Usual() as value, _]) | (Stack(), [_, Usual() as value]) | (Pick(), [Usual() as value, _]):
            return Usual(Number(value.cells.flat[0]), is_exact) if len(np.unique(value.cells)) == 1 else None
        case Ambiguous(), [Usual() as value, _]:
            return Usual(value.node, False)
    return None
