"""Values as TensorFlow computes them to the last bit, for operations that jump.

Vespa's scalars are doubles. Mostly that is only more precise, but floor(0.7f * 10) is 7 in floats and 6 in doubles.
And TensorFlow does not always run the arithmetic that the graph spells; see `grappler`. So ahead of a jump the
arithmetic is built again, back to the previous jump or sum of products, whose order TensorFlow leaves open.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from tf2rank.hir.dtypes import FLOATS, cell_of
from tf2rank.hir.memo import Memo
from tf2rank.hir.nodes import Apply, Binder, Fold, Item, Pick, Provided, Single
from tf2rank.ir import build
from tf2rank.ir.forests import Forest
from tf2rank.ir.nodes import (
    COMPARISONS,
    Call,
    Cast,
    Concat,
    Create,
    Generate,
    If,
    Node,
    Reduce,
    Rename,
    Slice,
    WithLambda,
)
from tf2rank.ir.walk import postorder, rebuilt
from tf2rank.passes.patterns import Product
from tf2rank.passes.values import holds_floats, holds_truth_values

_ROUNDING = frozenset(
    {"+", "-", "*", "/", "sqrt", "pow", "exp", "log", "tanh", "sigmoid", "elu", "erf", "sinh", "cosh"}
    | {"sin", "cos", "tan", "asin", "acos", "atan", "atan2"}
)
_JUMPS = COMPARISONS | {"!", "&&", "||", "%", "floor", "ceil", "isNan"}

# A node, and whether it lies inside one op's formula. A formula such as log1p's needs its doubles until its end.
_Visit: TypeAlias = tuple[Node, bool]


@dataclass
class Respellings:
    """Other ways to compute nodes, each built only if a jump comes to need it."""

    as_run: dict[Node, Callable[[], Node]] = field(default_factory=dict)
    with_sign_of_zero: dict[Node, Callable[[], Node]] = field(default_factory=dict)  # which only text can show
    done: dict[tuple[bool, bool], dict[_Visit, Node]] = field(default_factory=dict)


_respellings: Memo[None, Respellings] = Memo()


def respellings() -> Respellings:
    return _respellings().get(None) or _respellings().setdefault(None, Respellings())


def to_last_bit(root: Node, dtype: str, with_sign_of_zero: bool = False) -> Node:
    if dtype not in FLOATS:
        return root
    noted, rounds = respellings(), cell_of(dtype) == "float"
    done = noted.done.setdefault((rounds, with_sign_of_zero), {})
    waiting: list[tuple[_Visit, list[_Visit] | Node | None]] = [((root, False), None)]
    while waiting:
        visit, below = waiting.pop()
        node, is_inside = visit
        if isinstance(below, Node):
            done[visit] = done[below, is_inside]
        elif below is not None:
            redone = rebuilt(node, _with_arithmetic(node, [done[each] for each in below]))
            is_rounded = rounds and not is_inside and _ends_inexactly(node, redone)
            redone = build.rounded_to_float(redone) if is_rounded else redone
            if with_sign_of_zero and isinstance(redone, Reduce) and _is_rounding(redone):
                redone = Reduce(redone.operands[0], "prod")  # a sum starts from +0
            done[visit] = redone
        elif visit not in done:
            respell = noted.as_run.get(node) or (noted.with_sign_of_zero.get(node) if with_sign_of_zero else None)
            done[visit] = node  # for a respelling that is built on the node itself
            if respell and (other := respell()) is not node:
                waiting += [(visit, other), ((other, is_inside), None)]
                continue
            is_formula = is_inside or isinstance(node, If)
            operands = node.operands if with_sign_of_zero and _keeps_sign_of_rounded(node) else _arithmetic_below(node)
            below = [(operand, is_formula and operand.origin == node.origin) for operand in operands]
            waiting += [(visit, below), *((each, None) for each in below)]
    return done[root, False]


def _arithmetic_below(node: Node) -> Sequence[Node]:
    """The operands whose last bits are the node's too. A cast is where another dtype begins."""
    if not node.side and not node.free:
        return ()
    match node:
        case Call(function, operands):
            return () if function in _JUMPS else operands
        case If(operands) | Apply("select", operands) | Binder(operands=operands) | Single(operands):
            return operands[1:]
        case Reduce(operands):
            return () if Product.of(node) or _is_rounding(node) else operands
        case Slice() | Provided() | Pick() | Item():
            return node.operands[:1]
        case WithLambda() | Rename() | Concat() | Create() | Generate():
            return node.operands
    return ()


def _with_arithmetic(node: Node, below: list[Node]) -> Sequence[Node]:
    if isinstance(node, If | Apply | Binder | Single) and below:
        return [node.operands[0], *below]
    return [*below, *node.operands[len(below) :]]


def _is_rounding(node: Reduce) -> bool:
    return isinstance(node.operands[0], Create) and len(node.operands[0].operands) == 1


def _keeps_sign_of_rounded(node: Node) -> bool:
    is_whole = isinstance(node, Call) and node.function in ("floor", "ceil")
    return is_whole and isinstance(operand := node.operands[0], Reduce) and _is_rounding(operand)


def _is_mask(node: Node) -> bool:
    while isinstance(node, Cast | Rename):
        node = node.operands[0]
    return "bool" in (node.dtype, node.dtypes[-1]) if isinstance(node, Apply) else holds_truth_values(node)


def _ends_inexactly(node: Node, redone: Node) -> bool:
    """Whether it is a scalar that may lie between two floats."""
    is_in_generate = any(type(name) is str for name in node.free)
    if not node.type.is_scalar or is_in_generate or not (node.side or node.free):
        return False
    match node:
        case Call(function, _):
            return function in _ROUNDING and not holds_floats(redone)
        case Forest():  # it stays whole: TensorFlow adds trees in no fixed precision, and Vespa needs that shape
            return not holds_floats(redone)
        case If():
            roots: list[Node] = [node]
            choices = postorder(roots, skip=lambda other: not isinstance(other, If) or other.origin != node.origin)
            results = [branch for choice in choices for branch in choice.operands[1:] if branch.origin == node.origin]
            return any(isinstance(result, Call) and result.function in _ROUNDING for result in results)
        case Reduce((terms,), "sum", _) if _is_mask(terms):  # a count
            return False
        case Reduce(_, "sum" | "avg" | "prod", _):
            return not holds_floats(redone)
        case Fold(monoid):
            return monoid.name in ("sum", "prod")
    return False
