"""TensorFlow's integers wrap around, and Vespa's are doubles. Where that shows, wrap them too or raise."""

from dataclasses import replace

import numpy as np

from tf2rank.hir.builders.casting import wrapped
from tf2rank.hir.nodes import Encoded
from tf2rank.hir.values import EXACT_LIMIT, INTEGERS, Computed, Operand
from tf2rank.importer.tensorflow.registry import Op
from tf2rank.ir.nodes import Node


def kept_exact(op: Op, result: Operand) -> Operand:
    """The result of arithmetic, made safe if it is an integer.

    Types that models do wrap on purpose wrap. For int32 and the 64-bit types it would slow down every sum for the
    sake of rows that hardly occur, so Python raises on those rows instead.
    """
    if not isinstance(result, Computed) or result.dtype not in INTEGERS:
        return result
    node, ranges, limits = in_vespa(result.node), op.frame.context.ranges, np.iinfo(result.dtype)
    if node is None:
        return result
    wraps = limits.bits <= 32 and result.dtype != "int32"
    exact = (-EXACT_LIMIT + 1, EXACT_LIMIT - 1)
    fitting = (max(int(limits.min), exact[0]), min(int(limits.max), exact[1]))
    low, high = ranges.of(node)
    if fitting[0] <= low and high <= fitting[1]:
        return result
    lowest, highest = exact if wraps else fitting
    if low < lowest or highest < high:
        fits = Computed((node >= lowest) * (node <= highest), result.axes, "bool")
        op.check(fits, f"an integer leaves {lowest} to {highest}, so Vespa would give another result", only_for=node)
    if not wraps:
        ranges.assume(node, (max(low, lowest), min(high, highest)))
        return result
    node = wrapped(node, result.dtype)
    ranges.assume(node, fitting)
    return replace(result, node=result.node.with_operands([node]) if isinstance(result.node, Encoded) else node)


def in_vespa(node: Node) -> Node | None:
    """How Vespa computes the node; None if only the encoder does, which is exact."""
    if isinstance(node, Encoded):
        return node.operands[0] if node.operands else None
    return node
