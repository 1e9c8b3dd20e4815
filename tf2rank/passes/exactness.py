"""Which values must keep their rounding to the last bit, because a jump depends on them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from tf2rank.evaluator import evaluate_tensor
from tf2rank.ir import build
from tf2rank.ir import nodes as ir
from tf2rank.ir.forests import Forest
from tf2rank.ir.nodes import COMPARISONS, Call, If, Node, Number, Parameter
from tf2rank.ir.walk import postorder
from tf2rank.passes.patterns import Layer

_JUMPS = COMPARISONS | {"!", "&&", "||", "%", "atan2", "bit", "ceil", "floor", "hamming", "isNan"}


def exact_operands(node: Node, node_is_exact: bool) -> Sequence[Node]:
    if node_is_exact:
        # The order of a sum is open, so nothing can rely on the last bit of a product with learned weights.
        layer = Layer.of(node)
        return () if layer is not None and layer.is_learned else node.operands
    match node:
        case Call(function, operands):
            return operands if function in _JUMPS else ()
        case If(operands):
            return operands[:1]
        case ir.Slice():
            return node.operands[1:]
        case ir.Map(operands, body) | ir.Merge(operands, body) | ir.MapSubspaces(operands, body):
            return [operands[position] for position in _deciding_parameters(_Lambda(node.attributes(), body))]
        case ir.Cast() if node.type.cell in ("float", "double"):
            return ()
        case ir.Cast() | ir.Member() | ir.CellOrder() | ir.FilterSubspaces() | Forest():
            return node.operands
    return ()


@dataclass(frozen=True)
class _Lambda:
    """Compares by what it computes, so that an activation is looked at once, however many layers have it."""

    structure: Hashable
    body: Node = field(compare=False)


@lru_cache(maxsize=256)
def _deciding_parameters(function: _Lambda) -> list[int]:
    body = function.body
    order = postorder([body])
    deciding = postorder(operand for node in order for operand in exact_operands(node, node_is_exact=False))
    positions = sorted({node.position for node in deciding if isinstance(node, Parameter)})
    return [] if positions == [0] and _pieces_meet(body, order) else positions


def _pieces_meet(body: Node, order: Sequence[Node]) -> bool:
    """Whether the lambda only switches between formulas that agree where it does, as in leaky relu or softplus."""
    if any(not node.type.is_scalar or (isinstance(node, Parameter) and node.position) for node in order):
        return False
    seams = [0.0]
    for node in order:
        match node:
            case Call("<" | "<=" | ">" | ">=", (Parameter() | Call("fabs", (Parameter(),)), Number(seam))):
                seams += [seam, -seam]
            case If((Call(function, _), _, _)) if function in _JUMPS:
                pass  # its condition is judged by itself
            case _ if exact_operands(node, node_is_exact=False):
                return False
    middles = np.array(seams)[:, None]
    points = middles + np.array([0, -1, 1]) * (np.abs(middles) * 1e-12 + 1e-30)
    values = evaluate_tensor(ir.Map([build.constant(points, ["d0", "d1"], "double")], body)).cells
    return bool(np.allclose(values, values[:, :1], rtol=1e-6, atol=1e-12))
