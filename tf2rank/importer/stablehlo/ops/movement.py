"""Constants, shapes, and ops that move cells to places that are known at conversion."""

from collections.abc import Sequence

import numpy as np

from tf2rank.hir import sizes
from tf2rank.hir.builders.layout import require_small
from tf2rank.hir.builders.movement import stretch
from tf2rank.hir.builders.reshaping import reshape, transpose
from tf2rank.hir.builders.turns import with_first_names
from tf2rank.hir.builders.windows import Slide
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.rewriting import calculate
from tf2rank.hir.sizes import Length
from tf2rank.hir.values import Known, Operand, known
from tf2rank.importer.stablehlo.registry import Op, lowers
from tf2rank.importer.stablehlo.tensors import Counting, Pieces, Plain, Shape, Tensor, fixed, replaced
from tf2rank.importer.stablehlo.unsupported import RANDOM
from tf2rank.limits import MAX_UNCERTAIN_ITERATIONS


def _shape(op: Op, index: int) -> Shape:
    """The result's: from an operand for the dynamic kind of an op, and otherwise from its type."""
    shape = op.lengths(index) if op.term.name.startswith("dynamic") else op.declared_shape
    if len(shape) != op.term.types[0].rank or any(sizes.bounds(length)[1] < 0 for length in shape):
        raise Refusal(f"it cannot make a tensor of shape {list(shape)}. Check the shapes given with --shape.")
    return shape


@lowers("constant")
def constant(op: Op) -> Operand:
    return Known(op.term["value"], op.dtype)


@lowers("partition_id", "replica_id")
def device_number(op: Op) -> Operand:
    """A SavedModel runs on one device."""
    return known(0, op.dtype)


@lowers("iota", "dynamic_iota")
def iota(op: Op) -> Tensor:
    shape, axis = _shape(op, 0), op.term["iota_dimension"]
    if op.dtype.startswith("uint") and not isinstance(shape[axis], int):  # the counters of JAX's generator
        raise Refusal(RANDOM)
    return Counting(shape, op.dtype, axis)


@lowers("get_dimension_size")
def size(op: Op) -> Operand:
    return known(op.tensors[0].shape[op.term["dimension"]], op.dtype)


@lowers("set_dimension_size")
def cut(op: Op) -> Tensor:
    return op.tensors[0].sliced(op.term["dimension"], 0, op.lengths(1)[0])


@lowers("carried")
def carried(op: Op) -> Tensor:
    """From one turn of a loop to the next."""
    tensor = op.tensors[0]
    return Plain(with_first_names(tensor.cells), tensor.shape) if isinstance(tensor, Plain) else tensor


@lowers("broadcast_in_dim", "dynamic_broadcast_in_dim")
def broadcast_in_dim(op: Op) -> Tensor:
    tensor, shape, axes = op.tensors[0], _shape(op, 1), op.term["broadcast_dimensions"]
    if any(length not in (1, shape[axis]) for length, axis in zip(tensor.shape, axes, strict=True)):
        raise Refusal(
            f"it cannot broadcast {list(tensor.shape)} to {list(shape)}. Check the shapes given with --shape."
        )
    return tensor.spread(shape, axes)


@lowers("broadcast")
def broadcast(op: Op) -> Tensor:
    tensor, before = op.tensors[0], op.term["broadcast_sizes"]
    return tensor.spread((*before, *tensor.shape), range(len(before), len(before) + tensor.rank))


@lowers("reshape", "dynamic_reshape")
def reshape_(op: Op) -> Tensor:
    return reshaped(op.tensors[0], _shape(op, 1))


def reshaped(tensor: Tensor, shape: Shape) -> Tensor:
    if shape == tensor.shape:
        return tensor
    places = [axis for axis, length in enumerate(shape) if length != 1]
    if [shape[axis] for axis in places] == [length for length in tensor.shape if length != 1]:
        return tensor.squeezed(axis for axis, length in enumerate(tensor.shape) if length == 1).spread(shape, places)
    if set(tensor.cells.shape) <= {1} and sizes.product(shape) == sizes.product(tensor.shape):
        return Plain(reshape(tensor.cells, ()), shape)
    # Leading axes that stay as they are need not be filled in. For a tensor of weights, one may be the batch.
    kept = next((axis for axis, pair in enumerate(zip(tensor.shape, shape, strict=False)) if pair[0] != pair[1]), 0)
    cells = tensor.along(range(kept, tensor.rank))
    return Plain(reshape(cells, (*cells.shape[:kept], *shape[kept:])), shape)


@lowers("transpose")
def transpose_(op: Op) -> Tensor:
    tensor, order = op.tensors[0], op.term["permutation"]
    shape = tuple(tensor.shape[axis] for axis in order)
    if isinstance(tensor, Counting):
        return Counting(shape, tensor.dtype, order.index(tensor.axis))
    return Plain(transpose(tensor.cells, order), shape)


@lowers("reverse")
def reverse(op: Op) -> Tensor:
    tensor = op.tensors[0]
    for axis in op.term["dimensions"]:
        tensor = reversed_along(tensor, axis)
    return tensor


def reversed_along(tensor: Tensor, axis: int) -> Tensor:
    if not isinstance(length := tensor.shape[axis], int):
        return Plain(stretch(tensor.along([axis]), axis, length - 1, length, -1), tensor.shape)
    require_small([length])
    return tensor.take(axis, np.arange(length)[::-1])


@lowers("concatenate")
def concatenate(op: Op) -> Tensor:
    return Pieces.of(op.tensors, op.term["dimension"], op.term.path)


@lowers("slice", "real_dynamic_slice")
def slice_(op: Op) -> Tensor:
    tensor = op.tensors[0]
    if op.term.name == "slice":
        bounds = [op.term[name] for name in ("start_indices", "limit_indices", "strides")]
    else:
        bounds = [op.lengths(1), op.lengths(2), op.fixed(3)]
    for axis, (start, stop, stride) in enumerate(zip(*bounds, strict=True)):
        if stride < 1:
            raise Refusal(f"it slices with a stride of {stride}. Export the model again.")
        tensor = tensor.sliced(axis, start, stop, stride)
    return tensor


@lowers("pad", "dynamic_pad")
def pad(op: Op) -> Tensor:
    if op.term.name == "pad":
        amounts = [op.term[name] for name in ("edge_padding_low", "edge_padding_high", "interior_padding")]
    else:
        amounts = [op.lengths(2), op.lengths(3), op.lengths(4)]
    tensor = op.tensors[0]
    for axis, each in enumerate(zip(*amounts, strict=True)):
        tensor = padded(tensor, axis, each, op.tensors[1], op.term.path)
    return tensor


def padded(tensor: Tensor, axis: int, amounts: Sequence[Length], padding: Tensor, origin: str) -> Tensor:
    """The amounts are the cells before, after and between. A negative one takes cells away."""

    def margin(length: Length) -> Tensor:
        return padding.spread(replaced(tensor.shape, axis, length), [])

    before, after, between = amounts
    if not any(amounts):
        return tensor
    if not between and not all(isinstance(each, int) for each in (tensor.shape[axis], before, after)):
        ahead, behind = (calculate("maximum", each, 0) for each in (before, after))
        whole = Pieces.of([margin(ahead), tensor, margin(behind)], axis, origin)
        return whole.sliced(axis, ahead - before, ahead + tensor.shape[axis] + after)
    length, before, after, between = (fixed(each, "pads") for each in (tensor.shape[axis], *amounts))
    spread_length = length + max(length - 1, 0) * between
    if between < 0 or spread_length + before + after < 0:
        raise Refusal(f"it cannot pad {length} cells by {list(amounts)}. Check the shapes given with --shape.")
    require_small([spread_length + abs(before) + abs(after)])
    if between:
        places, rest = np.divmod(np.arange(spread_length), between + 1)
        tensor = Pieces.of([tensor, margin(1)], axis, origin).take(axis, np.where(rest, length, places))
    whole = Pieces.of([margin(max(before, 0)), tensor, margin(max(after, 0))], axis, origin)
    return whole.sliced(axis, max(-before, 0), max(before, 0) + spread_length + after)


def taps(tensor: Tensor, axis: int, slide: Slide, padding: Operand, origin: str) -> list[Operand]:
    """For windows along a list of open length: for each cell of a window, the list of that cell in all windows."""
    if slide.size > MAX_UNCERTAIN_ITERATIONS or min(slide.size, slide.stride, slide.dilation) < 1:
        tensor.length(axis, "slides so wide a window")
    whole = padded(tensor, axis, (slide.before, slide.after, 0), Plain(padding), origin)
    count = calculate("maximum", whole.shape[axis] - slide.reach + 1, 0)
    starts = range(0, slide.reach, slide.dilation)
    return [whole.sliced(axis, start, start + count, slide.stride).full for start in starts]


@lowers("broadcast_like")
def broadcast_like(op: Op) -> Tensor:
    """The first operand has the first axes of the second."""
    tensor, shape = op.tensors[0], op.tensors[1].shape
    if tensor.shape != shape[: tensor.rank]:
        raise Refusal(
            f"it cannot broadcast {list(tensor.shape)} to {list(shape)}. Check the shapes given with --shape."
        )
    return tensor.spread(shape, range(tensor.rank))
