"""Ops that read shapes or make tensors from them."""

import math

import numpy as np

from tf2rank.hir import sizes
from tf2rank.hir.builders.broadcasting import broadcast_to, common_shape
from tf2rank.hir.builders.casting import cast
from tf2rank.hir.builders.elementwise import add, elementwise, multiply
from tf2rank.hir.builders.layout import as_lengths, iota, require_small, settled
from tf2rank.hir.builders.movement import concat
from tf2rank.hir.builders.ragged import range_lengths
from tf2rank.hir.builders.reshaping import reshape
from tf2rank.hir.dtypes import FLOATS, numpy_dtype
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.sizes import Length
from tf2rank.hir.values import Computed, Known, Operand, Value, known
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers
from tf2rank.ir.nodes import Number


def shape_of(op: Op, index: int = 0) -> tuple[Length, ...]:
    shape: tuple[Length, ...] | None = getattr(op.inputs[index], "shape", None)
    return op[index].shape if shape is None else shape


@lowers("Shape", "ShapeN")
def shape(op: Op) -> Outputs:
    return [known(shape_of(op, index), op.attrs["out_type"]) for index in range(len(op.inputs))]


@lowers("Size")
def size(op: Op) -> Value:
    return known(sizes.product(shape_of(op)), op.attrs["out_type"])


@lowers("Rank")
def rank(op: Op) -> Value:
    return known(len(shape_of(op)), "int32")


@lowers("Fill")
def fill(op: Op) -> Value:
    return _spread(reshape(op[1], ()), op.lengths(0))


@lowers("BroadcastTo")
def broadcast(op: Op) -> Value:
    return _spread(op[0], op.lengths(1))


def _spread(value: Operand, shape: list[Length]) -> Operand:
    fixed = [length for length in shape if isinstance(length, int)]
    if (
        isinstance(value, Known)
        and len(fixed) == len(shape)
        and common_shape(value.array.shape, tuple(fixed)) == tuple(fixed)
    ):
        require_small(fixed)
        return Known(np.broadcast_to(value.array, fixed), value.dtype)
    return broadcast_to(value, shape)


@lowers("ZerosLike", "OnesLike")
def zeros_or_ones(op: Op) -> Value:
    value = op[0]
    if isinstance(value, Known) or value.dtype == "string":
        item = b"" if value.dtype == "string" else op.type == "OnesLike"
        return _spread(known(item, value.dtype), list(value.shape))
    return settled(Computed(Number(op.type == "OnesLike"), value.axes, value.dtype))


@lowers("Range")
def range_(op: Op) -> Value:
    dtype = op[0].dtype
    if any(not isinstance(value, Known) or value.has_sizes for value in op.operands):
        (count,) = as_lengths(range_lengths(*(reshape(value, ()) for value in op.operands))).array.ravel().tolist()
        return add(multiply(cast(iota(count), dtype), op[2]), op[0])
    first, last, stride = (op.array(index).astype(numpy_dtype(dtype)).reshape(()) for index in range(3))
    if not stride or (last - first) * stride < 0:
        raise Refusal(f"it cannot count from {first} to {last} by {stride}. Export the model again.")
    count = math.ceil(abs((last - first) / stride)) if dtype in FLOATS else len(range(first, last, stride))
    require_small([count])
    return known(first + np.arange(count, dtype=numpy_dtype(dtype)) * stride, dtype)


@lowers("LinSpace")
def evenly_spaced(op: Op) -> Value:
    count = op.integer(2)
    require_small([count])
    places = known(np.arange(count - (count > 1)), op[0].dtype)
    spaced = elementwise(lambda start, stop, at: start + (stop - start) / max(count - 1, 1) * at, op[0], op[1], places)
    return concat([spaced, reshape(op[1], [1])], 0) if count > 1 else spaced


@lowers("BroadcastArgs")
def broadcast_args(op: Op) -> Value:
    left, right = _padded_shapes(op)
    return known(
        [
            second if first == 1 or (isinstance(second, int) and second != 1) else first
            for first, second in zip(left, right, strict=True)
        ],
        op[0].dtype,
    )


@lowers("BroadcastGradientArgs")
def broadcast_gradient_args(op: Op) -> Outputs:
    shapes = _padded_shapes(op)
    is_same = op.lengths(0) == op.lengths(1)
    return [
        known([axis for axis, length in enumerate(shape) if length == 1 and not is_same], op[0].dtype)
        for shape in shapes
    ]


def _padded_shapes(op: Op) -> list[list[Length]]:
    shapes = [op.lengths(0), op.lengths(1)]
    return [[1] * (max(map(len, shapes)) - len(shape)) + shape for shape in shapes]
