"""How the runtime reads a graph: the operands that it really needs, and which nodes it can compile."""

import math
from collections.abc import Iterable, Sequence

from tf2rank import limits
from tf2rank.evaluator.indexes import Indexes, indexes_of
from tf2rank.evaluator.operations import factors
from tf2rank.ir import nodes as ir
from tf2rank.ir.walk import postorder
from tf2rank.runtime.codegen.formulas import FUNCTIONS

_LONGEST_LAMBDA = 1000
_MOST_MEMBERS = 256


def is_foldable(node: ir.Node) -> bool:
    """Known at compile time, for each combination of generate indexes if it reads some."""
    return node.side == ir.Side.CONSTANT and (not node.free or node.type.is_scalar)


def needed_operands(node: ir.Node) -> Sequence[ir.Node]:
    """A product that is summed is never built."""
    if is_foldable(node):
        return ()
    return (factors(node) if isinstance(node, ir.Reduce) else None) or node.operands


def index_sizes(roots: Iterable[ir.Node]) -> dict[ir.Node, Indexes]:
    """For each node that reads generate indexes."""
    sizes: dict[ir.Node, Indexes] = {}
    for node in postorder(roots):
        if node.free:
            sizes[node] = indexes_of(node, [sizes.get(operand, {}) for operand in node.operands])
    return sizes


def can_compile(node: ir.Node, operands: Sequence[ir.Node], indexes: Indexes) -> bool:
    if node.type.mapped or any(operand.type.mapped for operand in operands):
        return False
    if node.type.block_size * math.prod(indexes.values()) > limits.MAX_COMPUTED_CELLS:
        return False
    match node:
        case ir.Call(function):
            return function in FUNCTIONS
        case ir.Member():
            return len(node.values) <= _MOST_MEMBERS
        case ir.Map(_, body):
            terms = postorder([body])
            return len(terms) <= _LONGEST_LAMBDA and all(map(_can_be_in_lambda, terms))
        case ir.Reduce(_, aggregator):
            return aggregator != "median"
        case ir.Cast() | ir.Create() | ir.Generate() | ir.Concat():  # these would have to round to the small types
            return node.type.cell in ("float", "double")
    return not isinstance(node, ir.WithLambda | ir.CellOrder | ir.Parameter)


def _can_be_in_lambda(node: ir.Node) -> bool:
    if not node.type.is_scalar:
        return False
    if isinstance(node, ir.Call | ir.Member):
        return can_compile(node, node.operands, {})
    return isinstance(node, ir.Number | ir.Parameter | ir.If)
