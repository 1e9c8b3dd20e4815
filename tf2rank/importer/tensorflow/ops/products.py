"""Matrix products and Einstein sums."""

import numpy as np

from tf2rank.hir.builders import contraction
from tf2rank.hir.builders.casting import cast
from tf2rank.hir.builders.elementwise import multiply, subtract
from tf2rank.hir.builders.movement import fixed_length, take
from tf2rank.hir.builders.reshaping import reshape, transpose
from tf2rank.hir.nodes import Lookup
from tf2rank.hir.values import Computed, Operand, Value
from tf2rank.importer.tensorflow.ops.overflow import kept_exact
from tf2rank.importer.tensorflow.registry import Op, lowers
from tf2rank.lowering.fields import feed_in_order


@lowers("MatMul", "SparseMatMul")
def matmul(op: Op) -> Value:
    left, right = (cast(value, "float32") if op.type == "SparseMatMul" else value for value in op.operands)
    return kept_exact(op, contraction.matmul(left, right, op.attrs["transpose_a"], op.attrs["transpose_b"]))


@lowers("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def batch_matmul(op: Op) -> Value:
    left, right = (cast(value, op.attrs.get("Tout", value.dtype)) for value in op.operands)
    if isinstance(right, Computed) and isinstance(right.node, Lookup):
        feed_in_order(right.node)
    return kept_exact(op, contraction.matmul(left, right, op.attrs["adj_x"], op.attrs["adj_y"]))


@lowers("Cross")
def cross_product(op: Op) -> Value:
    def turned(first: list[int], second: list[int]) -> Operand:
        return multiply(take(op[0], -1, np.array(first)), take(op[1], -1, np.array(second)))

    return kept_exact(op, subtract(turned([1, 2, 0], [2, 0, 1]), turned([2, 0, 1], [1, 2, 0])))


@lowers("Einsum")
def einsum(op: Op) -> Value:
    given, wanted = op.attrs["equation"].decode().replace(" ", "").split("->")
    terms = list(zip(given.split(","), op.operands, strict=True))
    spare = [value.rank - len(term.replace("...", "")) for term, value in terms]
    operands = [_diagonal(value, _labels(term, count)) for (term, value), count in zip(terms, spare, strict=True)]
    result = _labels(wanted, max(spare))
    if len(operands) == 2:
        return kept_exact(op, contraction.einsum(*operands[0], *operands[1], result))
    value, labels = contraction.sum_other_labels(*operands[0], result)
    return kept_exact(op, contraction.arranged(value, labels, result))


def _labels(term: str, spare_axes: int) -> list[str]:
    """The axes under an ellipsis are numbered from the right, as they broadcast."""
    before, ellipsis, after = term.partition("...")
    return [*before, *(f"...{number}" for number in range(spare_axes, 0, -1) if ellipsis), *after]


def _diagonal(value: Operand, labels: list[str]) -> tuple[Operand, list[str]]:
    """A label that is repeated in one term takes the diagonal."""
    while repeated := next((label for label in labels if labels.count(label) > 1), None):
        pair = [axis for axis, label in enumerate(labels) if label == repeated][:2]
        others = [axis for axis in range(len(labels)) if axis not in pair]
        length = fixed_length(value, pair[0], "takes a diagonal")
        square = reshape(transpose(value, others + pair), [*(value.shape[axis] for axis in others), length * length])
        value, labels = take(square, -1, np.arange(length) * (length + 1)), [*(labels[a] for a in others), repeated]
    return value, labels
