"""Ops that move blocks of an image into the batch or the channels, and back. Dilated convolutions go through them."""

import math
from collections.abc import Sequence

import numpy as np

from tf2rank.hir import sizes
from tf2rank.hir.builders.movement import pad, take
from tf2rank.hir.builders.reshaping import move_axis, reshape, transpose
from tf2rank.hir.builders.windows import lengths_of
from tf2rank.hir.refusal import CrossRow, Refusal
from tf2rank.hir.values import Operand, Value, known
from tf2rank.importer.tensorflow.registry import Op, lowers


def _blocks_and_margins(op: Op) -> tuple[list[int], list[list[int]]]:
    blocks = op.integers(1) if op.type.endswith("ND") else [op.attrs["block_size"]] * 2
    return blocks, op.array(-1).reshape(-1, 2).tolist()


def _in_blocks(value: Operand, blocks: Sequence[int]) -> Operand:
    """Each axis after the first, as far as there are blocks, becomes two: which block, and where in it."""
    lengths = lengths_of(value, range(1, len(blocks) + 1))
    split = [size for length, block in zip(lengths, blocks, strict=True) for size in (length // block, block)]
    return reshape(value, [value.shape[0], *split, *value.shape[len(blocks) + 1 :]])


@lowers("SpaceToBatchND", "SpaceToBatch")
def space_to_batch(op: Op) -> Value:
    value, (blocks, margins) = op[0], _blocks_and_margins(op)
    for axis, (before, after) in enumerate(margins, start=1):
        value = pad(value, axis, before, after, known(0, value.dtype))
    value, end = _in_blocks(value, blocks), 2 * len(blocks) + 1
    value = transpose(value, [*range(2, end, 2), 0, *range(1, end, 2), *range(end, value.rank)])
    return reshape(value, [sizes.product(value.shape[: len(blocks) + 1]), *value.shape[len(blocks) + 1 :]])


@lowers("BatchToSpaceND", "BatchToSpace")
def batch_to_space(op: Op) -> Value:
    value, (blocks, margins) = op[0], _blocks_and_margins(op)
    count, batch = len(blocks), sizes.divide(value.shape[0], math.prod(blocks))
    if batch is None:
        raise CrossRow("puts several rows together into one image")
    lengths = [length * block for length, block in zip(lengths_of(value, range(1, count + 1)), blocks, strict=True)]
    rest = value.shape[count + 1 :]
    value = reshape(value, [*blocks, batch, *value.shape[1:]])
    pairs = [axis for block in range(count) for axis in (count + 1 + block, block)]
    value = reshape(transpose(value, [count, *pairs, *range(2 * count + 1, value.rank)]), [batch, *lengths, *rest])
    for axis, (length, (before, after)) in enumerate(zip(lengths, margins, strict=True), start=1):
        if min(before, after) < 0 or before + after > length:
            raise Refusal(f"it cannot crop {before} and {after} of {length}. Check the shapes given with --shape.")
        value = take(value, axis, np.arange(before, length - after))
    return value


@lowers("SpaceToDepth", "DepthToSpace")
def between_space_and_depth(op: Op) -> Value:
    block, has_channels_first = op.attrs["block_size"], op.attrs["data_format"] == b"NCHW"
    value = move_axis(op[0], 1, -1) if has_channels_first else op[0]
    batch, (height, width, depth) = value.shape[0], lengths_of(value, [1, 2, 3])
    if op.type == "SpaceToDepth":
        value, shape = _in_blocks(value, [block, block]), [height // block, width // block, depth * block**2]
    else:
        shape = [height * block, width * block, depth // block**2]
        value = reshape(value, [batch, height, width, block, block, shape[2]])
    value = reshape(transpose(value, [0, 1, 3, 2, 4, 5]), [batch, *shape])
    return move_axis(value, 3, 1) if has_channels_first else value
