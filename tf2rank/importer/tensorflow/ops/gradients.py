"""The ops that TensorFlow's gradients are made of, for models that return or use one."""

from collections.abc import Callable

import numpy as np

from tf2rank.hir import sizes
from tf2rank.hir.builders.elementwise import compare, elementwise, select
from tf2rank.hir.builders.formulas import SELU_SCALE, SELU_SCALE_ALPHA
from tf2rank.hir.builders.movement import take_or
from tf2rank.hir.builders.reduction import reduce
from tf2rank.hir.builders.reshaping import axis_number, expand_dims
from tf2rank.hir.refusal import CrossRow
from tf2rank.hir.values import Value, known
from tf2rank.importer.tensorflow.ops.arithmetic import channel_axis
from tf2rank.importer.tensorflow.ops.overflow import kept_exact
from tf2rank.importer.tensorflow.ops.slices import selectors
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers
from tf2rank.ir.build import call, cellwise, where
from tf2rank.ir.nodes import Node

# Of the gradient that comes back, and of the activation's input or output.
_OF_ACTIVATIONS: dict[str, Callable[[Node, Node], Node]] = {
    "ReluGrad": lambda back, x: back * (x > 0),
    "Relu6Grad": lambda back, x: back * ((x > 0) * (x < 6)),
    "SoftplusGrad": lambda back, x: back * call("sigmoid", x),
    "SoftsignGrad": lambda back, x: back / call("pow", call("fabs", x) + 1, 2),
    "EluGrad": lambda back, y: back * cellwise(lambda cell: where(cell < 0, cell + 1, 1), y),
    "SeluGrad": lambda back, y: back * cellwise(lambda cell: where(cell < 0, cell + SELU_SCALE_ALPHA, SELU_SCALE), y),
}


@lowers(*_OF_ACTIVATIONS)
def of_activation(op: Op) -> Value:
    return elementwise(_OF_ACTIVATIONS[op.type], op[0], op[1])


@lowers("LeakyReluGrad")
def of_leaky_relu(op: Op) -> Value:
    leaked = elementwise(lambda back: back * op.attrs["alpha"], op[0])
    return select(compare(">", op[1], known(0, op[1].dtype)), op[0], leaked)


def _gated(back: Node, slope: Node) -> Node:
    """Where no gradient comes back, TensorFlow passes none on even if the slope is infinite."""
    return cellwise(lambda gate, factor: where(call("==", gate, 0), 0, gate * factor), back, slope)


_OF_RESULTS: dict[str, Callable[[Node, Node], Node]] = {
    "SigmoidGrad": lambda y, back: back * y * (1 - y),
    "TanhGrad": lambda y, back: back * (1 - y * y),
    "SqrtGrad": lambda y, back: _gated(back, 0.5 / y),
    "RsqrtGrad": lambda y, back: _gated(back, y * y * y * -0.5),
    "ReciprocalGrad": lambda y, back: _gated(back, y * y * -1),
    "InvGrad": lambda y, back: _gated(back, y * y * -1),
}


@lowers(*_OF_RESULTS)
def of_result(op: Op) -> Value:
    return elementwise(_OF_RESULTS[op.type], op[0], op[1])


@lowers("BiasAddGrad")
def of_bias(op: Op) -> Value:
    rank = op[0].rank
    return kept_exact(op, reduce(op[0], "sum", [axis for axis in range(rank) if axis != channel_axis(op, rank)]))


@lowers("ConcatOffset")
def concat_offsets(op: Op) -> Outputs:
    shapes = [op.lengths(index) for index in range(1, len(op.inputs))]
    axis = axis_number(op.integer(0), len(shapes[0]))
    offsets, start = [], sizes.product([0])
    for shape in shapes:
        offsets.append(known([start if place == axis else 0 for place in range(len(shape))], op[1].dtype))
        start = start + shape[axis]
    return offsets


@lowers("StridedSliceGrad")
def of_strided_slice(op: Op) -> Value:
    """Zeros of the sliced tensor's shape, with the gradient where the slice was."""
    shape, value, axis = op.lengths(0), op[4], 0
    zero = known(0, value.dtype)
    for selector in selectors(op, len(shape)):
        if selector is None:
            value = reduce(value, "sum", [axis])
            continue
        length = shape[axis]
        if not isinstance(selector, slice):
            value = expand_dims(value, axis)
        if isinstance(length, int) and isinstance(selector, int | slice):
            chosen = np.atleast_1d(np.arange(length)[selector])
            sources = np.full(length, -1)
            sources[chosen] = np.arange(len(chosen))
            value = take_or(value, axis, sources, zero)
        elif value.shape[axis] != length:
            raise CrossRow("places rows by their number")
        axis += 1
    return value
