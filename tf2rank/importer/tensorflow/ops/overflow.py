"""TensorFlow's integers wrap around, and Vespa's are doubles. Where that shows, wrap them too or raise."""

from tf2rank.hir import scalars
from tf2rank.hir.axes import conditions_of
from tf2rank.hir.dtypes import INTEGERS, limits_of
from tf2rank.hir.intervals import before_wrapping
from tf2rank.hir.nodes import Apply, Unwrapped, reads_batch
from tf2rank.hir.values import Computed, Operand
from tf2rank.hir.wrapping import unwrapped_limits, wraps
from tf2rank.importer.tensorflow.registry import Op


def kept_exact(op: Op, result: Operand) -> Operand:
    """The result of arithmetic, made safe if it is an integer."""
    if not isinstance(result, Computed) or result.dtype not in INTEGERS or reads_batch(result.node):
        return result
    node, dtype = result.node, result.dtype
    span, (lowest, highest) = before_wrapping(node), unwrapped_limits(dtype)
    if not node.operands or (isinstance(node, Apply) and wraps(dtype)):
        return result
    if not span.is_within(lowest, highest) and not (span.is_count and dtype == "int64"):
        message = f"node {op.path!r}: an integer leaves {lowest} to {highest}, so Vespa would give another result"
        matters = scalars.all_of(op.guard or scalars.TRUE, *conditions_of(result.axes))
        node = Unwrapped(node, scalars.TRUE if reads_batch(matters) else matters, message, dtype)
    if wraps(dtype) and not span.is_within(*limits_of(dtype)):
        wide = node if node is result.node else Unwrapped(node.operands[0], node.operands[1], message, "int64")
        node = scalars.cast(wide, "int64", dtype)
    return result if node is result.node else Computed(node, result.axes, dtype)
