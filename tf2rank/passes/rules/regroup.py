"""Regroups sums and products, so that what all documents have in common meets first and is computed once."""

from itertools import islice

import numpy as np

from tf2rank.ir.nodes import Call, Constant, Node, Rename, Side, Slice
from tf2rank.ir.types import joined
from tf2rank.passes.patterns import Layer, aligned, is_dense_constant
from tf2rank.passes.rewrite import Context, Rules
from tf2rank.passes.rules.lookups import adds_rounded_terms

RULES = Rules()

_MAX_TERMS = 24


def _is_common(node: Node) -> bool:
    return not node.side & Side.DOCUMENT


def _parts(node: Node, function: str, context: Context) -> tuple[Node, Node] | None:
    """a and c, if the node is `a op c` for nobody else, and c is known earlier than a."""
    if not isinstance(node, Call) or node.function != function or node in context.shared:
        return None
    own, common = node.operands
    return (own, common) if _is_common(common) and own.side > common.side else None


def _is_weighted_sum(node: Node) -> bool:
    """Whether the node carries the rounding of learned weights already.

    Other sums stay as written: in (time - now) + 0.5, adding the last two first would lose the 0.5. So does
    one looked-up row, which is exact.
    """
    lookups, waiting = 0, [node]
    for term in islice(waiting, _MAX_TERMS):
        if isinstance(term, Rename) or (isinstance(term, Call) and term.function == "+"):
            waiting += term.operands
        elif (layer := Layer.of(term)) is not None and adds_rounded_terms(layer):
            return True
        elif layer is not None or (isinstance(term, Slice) and isinstance(term.operands[0], Constant)):
            lookups += 1
    return lookups > 1


@RULES.on(Call)
def query_last(node: Call, context: Context) -> Node | None:
    match node:
        case Call("+" | "*", (left, right)) if _is_common(left) and not _is_common(right):
            return Call(node.function, right, left)
    return None


@RULES.on(Call)
def subtraction_as_addition(node: Call, context: Context) -> Node | None:
    """x.W - c -> x.W + -c"""
    match node:
        case Call("-", (left, right)) if is_dense_constant(right) and left.type == node.type:
            return left + -right if _is_weighted_sum(left) else None
    return None


@RULES.on(Call)
def common_terms_meet(node: Call, context: Context) -> Node | None:
    """(d + q) + r -> d + (q + r), and (d + q) + e -> (d + e) + q"""
    if node.function != "+" or context.exact:
        return None
    for first, other in (node.operands, node.operands[::-1]):
        parts = _parts(first, "+", context)
        if parts is None or not any(map(_is_weighted_sum, parts)):
            continue
        own, common = parts
        if _is_common(other) and own.side > other.side:
            return own + (common + other)
        if not _is_common(other) and not _is_common(own) and _is_weighted_sum(other):
            return (own + other) + common
    return None


@RULES.on(Call)
def common_factors_meet(node: Call, context: Context) -> Node | None:
    """(d * q) * r -> d * (q * r), unless that is a larger tensor."""
    if node.function != "*" or context.exact or (parts := _parts(node.operands[0], "*", context)) is None:
        return None
    (own, common), other = parts, node.operands[1]
    if not _is_common(other) or own.side <= other.side or node.operands[0].type != node.type:
        return None
    both = joined(common.type, other.type)
    if both.mapped or both.block_size > max(common.type.block_size, other.type.block_size):
        return None
    if not all(_is_moderate(factor) for factor in (common, other) if is_dense_constant(factor)):
        return None
    return own * (common * other)


def _is_moderate(constant: Node) -> bool:
    """Whether two such factors can be multiplied in float without overflow or underflow."""
    size = np.abs(aligned(constant, constant.type.names))
    return bool(((size < 1e15) & ((size > 1e-15) | (size == 0))).all())
