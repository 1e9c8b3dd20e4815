"""How a fold's terms combine, and the conditions under which a term counts."""

import math
from collections.abc import Sequence

from tf2rank.hir import scalars
from tf2rank.hir.dtypes import FLOATS, INTEGERS, limits_of
from tf2rank.hir.integer_ops import ORDERINGS
from tf2rank.hir.nodes import (
    Apply,
    Monoid,
    Typed,
    Var,
)
from tf2rank.hir.proofs import Scope, scope_of
from tf2rank.hir.rewriting import rebuild, tidied
from tf2rank.hir.sizes import linear, node_of
from tf2rank.ir.nodes import Call, Node

COUNTING = Monoid("sum", "int64")
_EXACT = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}


def neutral(aggregator: str, dtype: str) -> float:
    """What TensorFlow gives when there is nothing to reduce."""
    if aggregator in ("max", "min"):
        return limits_of(dtype)[aggregator == "min"]
    return {"sum": 0, "prod": 1, "avg": math.nan if dtype in FLOATS else 0}[aggregator]


def nothing(monoid: Monoid) -> Node:
    return scalars.constant(scalars.array_of(neutral(monoid.name, monoid.dtype), monoid.dtype), [], monoid.dtype)


def is_nothing(monoid: Monoid, node: Node) -> bool:
    cells = scalars.cells_of(node, monoid.dtype)
    return cells is not None and bool((cells == neutral(monoid.name, monoid.dtype)).all())


def combined(monoid: Monoid, left: Node, right: Node, scope: Scope) -> Node:
    if is_nothing(monoid, left) or is_nothing(monoid, right):
        return right if is_nothing(monoid, left) else left
    name, dtype = monoid.name, monoid.dtype
    if dtype in FLOATS:
        node = Call({"sum": "+", "prod": "*"}.get(name, name), left, right)
        is_nan = scalars.apply("not_equal", [right, right], [dtype] * 2, "bool")
        return scalars.select(is_nan, right, tidied(node), dtype) if monoid.keeps_nan else tidied(node)
    op = {"max": "logical_or", "min": "logical_and"}[name] if dtype == "bool" else _EXACT[name]
    return rebuild(Apply(op, [left, right], [dtype] * 2, dtype, {}), [left, right], scope)


def guarded(monoid: Monoid, body: Node) -> tuple[list[Node], Node]:
    """The conditions without which a body adds nothing, and what it adds with them."""
    conditions: list[Node] = []
    while True:
        match body:
            case Apply("select", (test, then, otherwise)) if test.type.is_scalar and is_nothing(monoid, otherwise):
                conditions, body = conditions + scalars.conjuncts(test), then
            case Apply("select", (test, then, otherwise)) if test.type.is_scalar and is_nothing(monoid, then):
                conditions, body = [*conditions, scalars.negated(test)], otherwise
            case Typed(dtype="bool") if monoid.name in ("max", "sum") and body.type.is_scalar:
                return conditions + scalars.conjuncts(body), scalars.ONE
            case Apply("cast", (test,)) if monoid.name == "sum" and body.dtypes == ("bool",) and test.type.is_scalar:
                return conditions + scalars.conjuncts(test), scalars.ONE
            case _:
                return conditions, body


def solved(var: Var, conditions: Sequence[Node]) -> Node | None:
    """The one value of the variable for which the conditions can hold, if one of them tells it."""
    for condition in conditions:
        if isinstance(condition, Apply) and condition.op == "equal" and condition.dtypes[0] in INTEGERS:
            gap = linear(condition.operands[0]) - linear(condition.operands[1])
            for value in (linear(var) - gap, linear(var) + gap):
                if not var.is_in(node := node_of(value)):
                    return node
    return None


def end_of(var: Var, test: Node | None) -> Node | None:
    """If the test is that the variable is below a limit: that limit."""
    if not isinstance(test, Apply) or test.op not in ORDERINGS or test.dtypes[0] in FLOATS or test.type.dimensions:
        return None
    ends = [node_of(fact + linear(var) + 1) for fact in scope_of().assuming(test).facts]
    return ends[0] if ends and not var.is_in(ends[0]) else None
