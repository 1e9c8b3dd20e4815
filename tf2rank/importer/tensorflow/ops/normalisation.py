"""Fused batch norm, which Keras also makes layer norm of, and local response normalisation."""

import math

import numpy as np

from tf2rank.hir.axes import has_rows
from tf2rank.hir.builders.casting import cast
from tf2rank.hir.builders.elementwise import add, elementwise, multiply, subtract
from tf2rank.hir.builders.movement import fixed_length, pad, take
from tf2rank.hir.builders.reduction import reduce
from tf2rank.hir.refusal import CrossRow, Refusal
from tf2rank.hir.values import Computed, Operand, Value, known
from tf2rank.importer.tensorflow.ops.arithmetic import along_channels, channel_axis
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers
from tf2rank.importer.tensorflow.walker import failure
from tf2rank.ir.build import call


def _other_axes(op: Op) -> list[int]:
    rank = op[0].rank
    return [axis for axis in range(rank) if axis != channel_axis(op, rank)]


def _spread(op: Op, vector: Operand) -> Operand:
    return along_channels(op, vector, op[0].rank)


def _mean(op: Op, value: Operand) -> Operand:
    if isinstance(value, Computed) and any(has_rows(value.axes[axis]) for axis in _other_axes(op)):
        raise Refusal(
            "it normalises by the statistics of the batch, so one row's score depends on the other rows. "
            "Export the model with training=False."
        )
    return reduce(value, "avg", _other_axes(op))


def _inverse_deviation(op: Op, variance: Operand) -> Operand:
    return elementwise(lambda x: 1 / call("sqrt", x + op.attrs["epsilon"]), variance)


@lowers("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def batch_norm(op: Op) -> Outputs:
    """The result; the running mean and variance; and for the gradient, the mean and variance that were used."""
    value, is_training = cast(op[0], op[1].dtype), op.attrs["is_training"]
    mean = _mean(op, value) if is_training else op[3]
    centred = subtract(value, _spread(op, mean))
    variance = _mean(op, multiply(centred, centred)) if is_training else op[4]
    scale = multiply(_inverse_deviation(op, variance), op[1])
    result = add(multiply(centred, _spread(op, scale)), _spread(op, op[2]))
    running = _updated_statistics(op, mean, variance) if is_training else [mean, variance]
    return [cast(result, op[0].dtype), *running, mean, variance, known(np.zeros(0), mean.dtype)]


def _updated_statistics(op: Op, mean: Operand, variance: Operand) -> list[Operand]:
    count = math.prod(fixed_length(op[0], axis, "normalises") for axis in _other_axes(op))
    unbiased = elementwise(lambda x: x * (count / max(count - 1, 1)), variance)
    rate = op.attrs.get("exponential_avg_factor", 1.0)
    if rate == 1:
        return [mean, unbiased]
    return [
        elementwise(lambda old, new: old * (1 - rate) + new * rate, *pair)
        for pair in ((op[3], mean), (op[4], unbiased))
    ]


@lowers("FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3")
def batch_norm_gradient(op: Op) -> Outputs:
    """With respect to the input, the scale and the offset."""
    back, value = cast(op[0], op[2].dtype), cast(op[1], op[2].dtype)
    inverse = _inverse_deviation(op, op[4])
    normalised = multiply(subtract(value, _spread(op, op[3])), _spread(op, inverse))
    of_scale, passed_on = multiply(back, normalised), back
    if op.attrs["is_training"]:
        through_statistics = add(_spread(op, _mean(op, back)), multiply(normalised, _spread(op, _mean(op, of_scale))))
        passed_on = subtract(back, through_statistics)
    of_input = cast(multiply(passed_on, _spread(op, multiply(inverse, op[2]))), op[0].dtype)
    try:
        return [of_input, *(reduce(part, "sum", _other_axes(op)) for part in (of_scale, back))]
    except CrossRow as refusal:
        return [of_input, *[failure(op, refusal)] * 2]


@lowers("LRN")
def local_response(op: Op) -> Value:
    value, length = op[0], fixed_length(op[0], -1, "normalises")
    radius = min(op.attrs["depth_radius"], length)
    bias, alpha, beta = (op.attrs[name] for name in ("bias", "alpha", "beta"))
    squares = pad(multiply(value, value), value.rank - 1, radius, radius, known(0, value.dtype))
    totals = reduce(take(squares, -1, np.add.outer(np.arange(length), np.arange(2 * radius + 1))), "sum", [-1])
    return elementwise(lambda x, total: x * call("pow", total * alpha + bias, -beta), value, totals)
