"""What the padding of a list adds to a reduction. Inputs are taken to be finite, and small beside a mask's fill."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tf2rank.evaluator import fold
from tf2rank.hir import scalars
from tf2rank.hir.dtypes import FLOATS
from tf2rank.hir.intervals import interval
from tf2rank.hir.memo import Memo
from tf2rank.hir.nodes import Ambiguous, Apply, Fold, Lookup, Pick, Provided, Stack, Typed, Var, loop_names, reads_batch
from tf2rank.hir.proofs import Scope
from tf2rank.hir.rewriting import as_wide_as, looked_up, simplify
from tf2rank.hir.sizes import linear, node_of
from tf2rank.ir.nodes import Call, Cast, Constant, Create, If, Map, Node, Number, Parameter, Reduce, Rename, Slice
from tf2rank.ir.tensor import Array
from tf2rank.ir.walk import postorder, substitute

# A fill of -10,000 or less is a mask. Half of that leaves room for what is added to it.
MASKING_FILL = 5e3
FAR_PADDING = 1000  # padding that differs with the position is tried at its first place, and this much further on
PADDING_COUNTS = (
    "it reduces over a list that TensorFlow pads to the longest in the batch, and the padding counts, so one row's "
    "score depends on the other rows. Mask the padding, or give the list a fixed length."
)
_MAY_BLOW_UP = frozenset({"/", "log", "log10", "pow", "sqrt"})
_LAST_STEPS = 16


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


def usual_padding(padding: Node, var: Var) -> Usual | None:
    """None also if what the model adds for the position overcomes a mask's fill further on."""
    usual = usual_value(padding)
    if usual is None or usual.is_exact or not var.is_in(padding):
        return usual
    far = usual_value(simplify(padding, None, {var: Number(FAR_PADDING)}))
    if far is None:
        return usual
    first, last = (np.clip(each.cells, -MASKING_FILL, MASKING_FILL) for each in (usual, far))
    return usual if ((first == last) | np.isnan(last)).all() else None


def without_margin(node: Node, scope: Scope) -> Node:
    """Zeros that are put behind a padded list need no test of its width, if the list is masked to zero there anyway."""
    match node:
        case Apply("select", (test, cells, Number(0))) if node.dtype in FLOATS and test.type.is_scalar:
            if reads_batch(test) and loop_names(test) and not reads_batch(cells):
                margin = usual_value(simplify(cells, scope.assuming(test, False)))
                return cells if margin and margin.is_zero and margin.is_exact else node
    return node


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
            return Usual(scalars.ZERO, is_exact and is_finite(unknown))
        case Call("/"), [Usual() as dividend, None] if dividend.is_zero:
            return Usual(scalars.ZERO, is_exact and interval(unknown).low > 0)
        case (Call("+"), _) | (Call("-"), [Usual(), None]) if known[0].is_huge:
            return Usual(known[0].node, False)
        case Call("-"), _ if known[0].is_huge:
            return Usual(fold(-known[0].node), False)
        case Map(_, body), [Usual() as dividend, None] if dividend.is_zero and _keeps_zero(body):
            return Usual(scalars.ZERO, False)
        case Slice(), [Usual() as table, *_] if len(np.unique(table.cells)) == 1:
            return Usual(Number(table.cells.flat[0]), is_exact)
    return None


def _keeps_zero(body: Node) -> bool:
    """Whether a lambda, such as a safe division, gives 0 when its first number is 0 and the rest is finite."""
    body = _applied(body, [scalars.ZERO, None])
    zeros: set[Node] = set()
    for node in postorder([body]):
        match fold(node):
            case Number(value):
                is_zero = value == 0
            case If():
                is_zero = zeros.issuperset(_operands_that_count(node)[-2:])
            case Call("*" | "/" as function, (left, right)):
                is_zero = left in zeros or (function == "*" and right in zeros)
            case _:
                is_zero = False
        if is_zero:
            zeros.add(node)
    return body in zeros


def is_finite(root: Node) -> bool:
    """As far as its last steps show, and all that differs along a list."""
    waiting, seen, steps = [root], {root}, 0
    for node in waiting:
        if _may_blow_up(node):
            return False
        if loop_names(node):
            below = node.operands
        else:
            steps += 1
            is_open = steps < _LAST_STEPS and isinstance(node, Call | Cast | Rename | Reduce | Ambiguous | Apply)
            below = node.operands if is_open else ()
        waiting += [operand for operand in dict.fromkeys(below) if operand not in seen]
        seen.update(below)
    return True


def _may_blow_up(node: Node) -> bool:
    match node:
        case Call("/", (_, divisor)):
            return not interval(divisor).low > 0
        case Call(function):
            return function in _MAY_BLOW_UP
        case Map(_, body):
            return any(map(_may_blow_up, postorder([body])))
        case Number() | Constant() | Lookup() if getattr(node, "dtype", "float32") in FLOATS:
            return not all(map(math.isfinite, interval(node)[:2]))
    return False


def has_pole(padding: Node, var: Var) -> bool:
    """Whether it has a logarithm, root or inverse of the distance to the list's end, which fails further past it."""
    slopes: dict[Node, float] = {}  # NaN for what is no straight line in the variable

    def slope_of(node: Node) -> float:
        return slopes.get(node, math.nan) if var.is_in(node) else 0.0

    falling: set[Node] = set()
    tested: set[Node] = set()  # the model may have kept these from their poles
    waiting = [padding]
    for root in waiting:
        for node in postorder([root], lambda other: other in slopes or not var.is_in(other), _operands_that_count):
            slopes[node] = _slope(node, var, list(map(slope_of, node.operands)))
            match node:
                case Map(operands, body) if node.type.is_scalar:
                    waiting.append(_applied(body, operands))
                case If((condition, _, _)) | Apply("select", (condition, _, _)):
                    tested.update([condition, *condition.operands])
                case Call("pow", (_, Number(exponent))) if exponent >= 0 and exponent.is_integer():
                    pass
                case Call(function, operands) if function in _MAY_BLOW_UP:
                    if (argument := operands[function == "/"]).side and slope_of(argument) < 0:
                        falling.add(argument)
    return not falling <= tested


def _operands_that_count(node: Node) -> Sequence[Node]:
    """Of an `if` whose condition is constant, only one branch does."""
    if isinstance(node, If) and isinstance(condition := fold(node.operands[0]), Number):
        return [node.operands[1 if condition.value else 2]]
    return node.operands


def _slope(node: Node, var: Var, operands: list[float]) -> float:
    match node:
        case Typed() if node.dtype not in FLOATS:
            steps = (step for step in (1, -1) if not var.is_in(node_of(linear(node) - linear(var) * step)))
            return next(steps, math.nan)
        case Apply("cast") | Cast() | Rename() | Create((_,)) | Reduce(_, "sum") if node.type.block_size == 1:
            return operands[0]
        case Call("+" | "-" as function):
            return operands[0] + operands[1] * (1 if function == "+" else -1)
        case Call("*", (_, Number(factor))) | Call("*", (Number(factor), _)):
            return sum(operands) * factor
        case Call("/", (_, Number(divisor))) if divisor:
            return operands[0] / divisor
    return math.nan


def _applied(body: Node, arguments: Sequence[Node | None]) -> Node:
    """A lambda's body, with the arguments that are given."""
    parameters = (node for node in postorder([body]) if isinstance(node, Parameter))
    return substitute([body], {each: given for each in parameters if (given := arguments[each.position])})[0]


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
