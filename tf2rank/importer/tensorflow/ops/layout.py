"""Ops that regroup, join or repeat cells."""

from dataclasses import replace

import numpy as np

from tf2rank.hir import scalars, sizes
from tf2rank.hir.assumptions import are_equally_long
from tf2rank.hir.axes import BATCH, Loop, inside
from tf2rank.hir.builders import movement, reshaping
from tf2rank.hir.builders.broadcasting import broadcast_to
from tf2rank.hir.builders.layout import as_computed, settled
from tf2rank.hir.builders.partitions import joined_offsets
from tf2rank.hir.nodes import ROW_COUNT, Apply
from tf2rank.hir.refusal import CrossRow, Refusal
from tf2rank.hir.rewriting import simplify
from tf2rank.hir.sizes import linear, node_of
from tf2rank.hir.values import Computed, Known, Operand, Value, known, zero_of
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers


@lowers("Reshape")
def reshape(op: Op) -> Value:
    return reshaping.reshape(op[0], op.lengths(1))


@lowers("ExpandDims")
def expand_dims(op: Op) -> Value:
    return reshaping.expand_dims(op[0], op.integer(1))


@lowers("Squeeze")
def squeeze(op: Op) -> Value:
    shape = op[0].shape
    named = [reshaping.axis_number(axis, len(shape)) for axis in op.attrs["squeeze_dims"]]
    if not all(isinstance(shape[axis], int) or are_equally_long(shape[axis], 1) for axis in named):
        raise CrossRow("squeezes away the batch, which holds for one size only")
    if any(isinstance(shape[axis], sizes.Size) for axis in named):
        value = op[0]
        for axis in sorted(named, reverse=True):
            value = movement.take(value, axis, 0)
        return value
    dropped = named or [axis for axis, length in enumerate(shape) if length == 1]
    return reshaping.reshape(op[0], [length for axis, length in enumerate(shape) if axis not in dropped])


@lowers("Transpose", "ConjugateTranspose")
def transpose(op: Op) -> Value:
    return reshaping.transpose(op[0], op.integers(1))


@lowers("InvertPermutation")
def invert_permutation(op: Op) -> Value:
    return known(np.argsort(op.array(0)), op[0].dtype)


@lowers("ConcatV2")
def concat_v2(op: Op) -> Value:
    parts = op.operands[:-1]
    splits = joined_offsets(*parts) if len(parts) == 2 else None
    return splits or _continued(movement.concat(parts, op.integer(-1)))


def _continued(joined: Operand) -> Operand:
    """Offsets with the number of all values put at their end: that last cell follows the formula of the others."""
    match joined:
        case Computed(node=Apply("select", (test, then, last)), axes=((Loop() as loop,),)):
            extra = loop.length - BATCH.length
            is_earlier = simplify(scalars.integer("less", loop.var, node_of(loop.length - 1)))
            if isinstance(extra, int) and joined.dtype.startswith("int") and linear(test) == linear(is_earlier):
                as_any = simplify(last, None, {ROW_COUNT: node_of(linear(loop.var) + 1 - extra)})
                if linear(simplify(as_any, inside([loop]))) == linear(then):
                    return replace(joined, node=then)
    return joined


@lowers("Concat")
def concat(op: Op) -> Value:
    return movement.concat(op.operands[1:], op.integer(0))


@lowers("ParallelConcat")
def parallel_concat(op: Op) -> Value:
    return movement.concat(op.operands, 0)


@lowers("Pack")
def pack(op: Op) -> Value:
    return movement.stack(op.operands, op.attrs["axis"])


@lowers("Unpack")
def unpack(op: Op) -> Outputs:
    axis = op.attrs["axis"]
    count = movement.fixed_length(op[0], axis, "unstacks")
    op.frame.context.budget.add_pieces(count)
    return [movement.take(op[0], axis, index) for index in range(count)]


@lowers("Split")
def split(op: Op) -> Outputs:
    axis, count = op.integer(0), op.attrs["num_split"]
    if count == 1:
        return op[1]
    op.frame.context.budget.add_pieces(count)
    if (batches := _stacked_batches(op[1], axis, count)) is not None:
        return batches
    length = movement.fixed_length(op[1], axis, "splits")
    return _pieces(op[1], axis, [length // count] * count)


@lowers("SplitV")
def split_v(op: Op) -> Outputs:
    axis, lengths = op.integer(2), op.integers(1)
    op.frame.context.budget.add_pieces(len(lengths))
    rest = movement.fixed_length(op[0], axis, "splits") - sum(lengths) - 1
    return _pieces(op[0], axis, [rest if length == -1 else length for length in lengths])


def _stacked_batches(value: Operand, axis: int, count: int) -> list[Operand] | None:
    """The equal pieces of an axis along which several batches lie, as attention heads often do."""
    axis = reshaping.axis_number(axis, value.rank)
    length = sizes.divide(value.shape[axis], count)
    if not isinstance(length, sizes.Size):
        return None
    apart = reshaping.reshape(value, (*value.shape[:axis], count, length, *value.shape[axis + 1 :]))
    return [movement.take(apart, axis, piece) for piece in range(count)]


def _pieces(value: Operand, axis: int, lengths: list[int]) -> list[Operand]:
    if sum(lengths) != value.shape[axis]:
        raise Refusal(f"it cannot split {value.shape[axis]} cells into {lengths}. Check the shapes given with --shape.")
    ends = np.cumsum(lengths)
    return [movement.take(value, axis, np.arange(end - length, end)) for end, length in zip(ends, lengths, strict=True)]


@lowers("Tile")
def tile(op: Op) -> Value:
    value, multiples = op[0], op.lengths(1)
    if len(multiples) != value.rank:
        raise Refusal(f"it has {len(multiples)} multiples for rank {value.rank}. Check the shapes given with --shape.")
    if (
        isinstance(value, Known)
        and (value.has_sizes or not value.array.size)
        and all(isinstance(n, int) for n in multiples)
    ):
        return Known(np.tile(value.array, op.integers(1)), value.dtype)
    # Each axis gets a new one in front, along which the value does not vary, and the two are merged.
    pairs = list(zip(multiples, value.shape, strict=True))
    spaced = reshaping.reshape(as_computed(value), [length for _, own in pairs for length in (1, own)])
    repeated = broadcast_to(spaced, [length for pair in pairs for length in pair])
    return settled(reshaping.reshape(repeated, [times * own for times, own in pairs]))


@lowers("Pad", "PadV2")
def pad(op: Op) -> Value:
    value = op[0]
    padding = op[2] if op.type == "PadV2" else zero_of(value.dtype)
    for axis, (before, after) in enumerate(zip(op.lengths(1)[::2], op.lengths(1)[1::2], strict=True)):
        value = movement.pad(value, axis, before, after, padding)
    return value
