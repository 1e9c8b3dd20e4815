"""Sums of products: matrix products and Einstein sums."""

from collections.abc import Sequence

from tf2rank.hir.assumptions import are_equally_long
from tf2rank.hir.builders.broadcasting import align
from tf2rank.hir.builders.reduction import reduce
from tf2rank.hir.builders.reshaping import reshape, transpose
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import Computed, Operand
from tf2rank.limits import MAX_MULTIPLY_ADDS

Labels = Sequence[str]


def einsum(left: Operand, left_labels: Labels, right: Operand, right_labels: Labels, result: Labels) -> Operand:
    """Each label names an axis. Axes with the same label are lined up; labels that `result` lacks are summed."""
    if (len(left_labels), len(right_labels)) != (left.rank, right.rank):
        raise Refusal(f"it cannot multiply {list(left.shape)} by {list(right.shape)}. Check the shapes in --shape.")
    left, left_labels = sum_other_labels(left, left_labels, [*right_labels, *result])
    right, right_labels = sum_other_labels(right, right_labels, [*left_labels, *result])
    summed = [label for label in left_labels if label not in result]
    order = [*result, *summed]
    operands = [arranged(left, left_labels, order), arranged(right, right_labels, order)]
    (first, second), axes = align(operands, compact=False, most_cells=MAX_MULTIPLY_ADDS, may_broadcast=False)
    return reduce(Computed(first * second, axes, left.dtype), "sum", range(len(result), len(order)))


def sum_other_labels(value: Operand, labels: Labels, kept: Labels) -> tuple[Operand, list[str]]:
    lone = [axis for axis, label in enumerate(labels) if label not in kept]
    return (reduce(value, "sum", lone) if lone else value), [label for label in labels if label in kept]


def arranged(value: Operand, labels: Labels, order: Labels) -> Operand:
    """The value with an axis for each label of `order`; of length 1 where it had none."""
    present = [list(labels).index(label) for label in order if label in labels]
    shape = [value.shape[list(labels).index(label)] if label in labels else 1 for label in order]
    return reshape(transpose(value, present), shape)


def matmul(left: Operand, right: Operand, transpose_left: bool = False, transpose_right: bool = False) -> Operand:
    """The product of the last two axes. The others broadcast."""
    if min(left.rank, right.rank) < 2 or not are_equally_long(
        left.shape[-1 - transpose_left], right.shape[-2 + transpose_right]
    ):
        raise Refusal(f"it cannot multiply {list(left.shape)} by {list(right.shape)}. Check the shapes in --shape.")
    batch = [str(axis) for axis in range(max(left.rank, right.rank) - 2)]
    left_labels = batch[len(batch) + 2 - left.rank :] + list("ki" if transpose_left else "ik")
    right_labels = batch[len(batch) + 2 - right.rank :] + list("jk" if transpose_right else "kj")
    return einsum(left, left_labels, right, right_labels, [*batch, "i", "j"])
