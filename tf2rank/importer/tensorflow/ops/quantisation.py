"""Ops that snap floats to a grid, and ops that read quantised weights. Each step rounds as TensorFlow's does."""

from collections.abc import Callable

import numpy as np

from tf2rank.hir.builders import formulas
from tf2rank.hir.builders.casting import cast
from tf2rank.hir.builders.elementwise import add, elementwise, maximum, minimum, multiply
from tf2rank.hir.builders.last_bit import to_last_bit
from tf2rank.hir.builders.reduction import reduce
from tf2rank.hir.builders.reshaping import axis_number
from tf2rank.hir.dtypes import numpy_dtype
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import Known, Operand, Value, known
from tf2rank.importer.tensorflow.registry import Op, lowers
from tf2rank.ir.build import call, cellwise
from tf2rank.ir.nodes import Node
from tf2rank.ir.tensor import Array


def _limits(op: Op, axis: int) -> list[Array]:
    """Inputs 1 and 2, shaped to broadcast along the axis. Here -1 stands for no axis."""
    if not all(isinstance(op[index], Known) for index in (1, 2)):
        raise Refusal("its range depends on the model's inputs. Give it a fixed range.")
    trailing = 0 if axis == -1 else op[0].rank - 1 - axis_number(axis, op[0].rank)
    return [op.array(index).reshape(() if axis == -1 else (-1, *[1] * trailing)) for index in (1, 2)]


def _clamped(value: Operand, low: Array, high: Array) -> Operand:
    return maximum(minimum(value, known(high, value.dtype)), known(low, value.dtype))


def _half_away_from_zero(values: Array) -> Array:
    return np.asarray(np.trunc(values + np.copysign(np.float64(0.5), values)), np.float32)


@lowers("FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
@np.errstate(all="ignore")
def fake_quantise(op: Op) -> Value:
    """The grid is moved so that it holds 0."""
    if op.type == "FakeQuantWithMinMaxArgs":
        low, high = (np.array(op.attrs[name], np.float32) for name in ("min", "max"))
    else:
        low, high = _limits(op, op[0].rank - 1 if op.type.endswith("PerChannel") else -1)
    is_unset = (low == 0) & (high == 0)
    width = np.where(is_unset, 1, high - low)
    first, last = int(op.attrs["narrow_range"]), (1 << min(op.attrs["num_bits"], 16)) - 1
    step, inverse = width / (last - first), (last - first) / width
    zero_point = _half_away_from_zero(np.clip(first - low / step, first, last))
    low, high = (first - zero_point) * step, (last - zero_point) * step

    def level(x: Node, lowest: Node, factor: Node, level_of_zero: Node) -> Node:
        scaled = (x - lowest) / factor if divides else (x - lowest) * factor
        return call("floor", to_last_bit(scaled - level_of_zero + 0.5, "float32"))

    divides = op.type == "FakeQuantWithMinMaxVars"
    constants = (low, step if divides else inverse, np.floor(-low * inverse + 0.5))
    levels = elementwise(level, _clamped(op[0], low, high), *(known(array, "float32") for array in constants))
    return multiply(levels, known(np.where(is_unset, 0, step), "float32"))


@lowers("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV3", "QuantizeAndDequantizeV4")
@np.errstate(all="ignore")
def quantise_and_dequantise(op: Op) -> Value:
    value, dtype = op[0], op[0].dtype
    low, high = _limits(op, op.attrs["axis"]) if op.attrs["range_given"] else _observed_limits(op)
    bits = min(op.integer(3) if op.type.endswith("V3") else op.attrs["num_bits"], 63)
    is_signed, number = op.attrs["signed_input"], numpy_dtype(dtype)
    first = np.array(op.attrs["narrow_range"] - (1 << (bits - 1)) if is_signed else 0, number)
    last = np.array((1 << (bits - is_signed)) - 1, number)
    largest = np.finfo(first.dtype).max
    from_low = np.where(first * low > 0, first / low, largest)
    from_high = np.where(last * high > 0, last / high, largest)
    low_decides = from_low < from_high
    step = np.where(low_decides, low / first, high / last)
    if op.attrs["range_given"]:
        value = _clamped(value, np.where(low_decides, low, first * step), np.where(low_decides, last * step, high))
    is_half_up = op.attrs.get("round_mode") == b"HALF_UP"
    rounding: Callable[[Node], Node] = formulas.round_half_up if is_half_up else formulas.round_half_to_even
    scaled = multiply(value, known(np.minimum(from_low, from_high), dtype))
    return multiply(elementwise(lambda x: cellwise(rounding, to_last_bit(x, dtype)), scaled), known(step, dtype))


def _observed_limits(op: Op) -> list[Array]:
    others = [axis for axis in range(op[0].rank) if axis != op.attrs["axis"]]
    limits = [reduce(op[0], aggregator, others, keep_dims=True) for aggregator in ("min", "max")]
    arrays = [limit.array for limit in limits if isinstance(limit, Known)]
    if len(arrays) < 2:
        raise Refusal("its range depends on the model's inputs. Give it a fixed range.")
    return arrays


@lowers("Dequantize")
@np.errstate(all="ignore")
def dequantise(op: Op) -> Value:
    (low, high), levels = _limits(op, op.attrs["axis"]), np.iinfo(op[0].dtype)
    first, last = float(levels.min), float(levels.max)
    step = (high - low) / (last - first)
    if op.attrs["mode"] == b"SCALED":
        step = np.maximum(low / (first + op.attrs["narrow_range"]), high / last) if first else high / last
        offset = np.zeros_like(step)
    elif op.attrs["mode"] == b"MIN_FIRST":
        offset = np.where(low == high, low, _half_away_from_zero(low / step) * step) - first * step
    else:
        offset = low - first * step
    result = add(multiply(cast(op[0], "float32"), known(step, "float32")), known(offset, "float32"))
    return cast(result, op.attrs["dtype"])
