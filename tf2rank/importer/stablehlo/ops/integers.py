"""Ops on bits."""

import numpy as np

from tf2rank.hir.builders import functions
from tf2rank.hir.builders.bitwise import bitwise, count_leading_zeros, count_ones
from tf2rank.hir.builders.elementwise import compare, select
from tf2rank.hir.builders.functions import logical_and, logical_not, logical_or
from tf2rank.hir.builders.integers import span_of_dtype
from tf2rank.hir.builders.reduction import reduce
from tf2rank.hir.builders.reshaping import expand_dims
from tf2rank.hir.dtypes import INTEGERS
from tf2rank.hir.refusal import Refusal, Undecidable
from tf2rank.hir.values import Known, Operand, known
from tf2rank.hir.wrapping import width_of
from tf2rank.importer.stablehlo.ops.cellwise import cellwise
from tf2rank.importer.stablehlo.registry import CELLWISE, Op, lowers
from tf2rank.importer.stablehlo.tensors import Plain, Tensor


@cellwise("and", "or", "xor")
def of_two(op: Op, left: Operand, right: Operand) -> Operand:
    name = op.term.name
    if op.dtype == "bool":
        return (
            compare("!=", left, right) if name == "xor" else (logical_and if name == "and" else logical_or)(left, right)
        )
    spans = [op.integers.span(value) for value in (left, right)]
    natural = [high for low, high in spans if low >= 0]
    span = span_of_dtype(op.dtype)
    if natural and (name == "and" or len(natural) == 2):
        span = 0, min(natural) if name == "and" else 2 ** max(natural).bit_length() - 1
    return op.integers.within(bitwise(f"bitwise_{name}", left, right), span)


@cellwise("not")
def invert(op: Op, value: Operand) -> Operand:
    if op.dtype == "bool":
        return logical_not(value)
    return op.integers.arithmetic("subtract", known(np.invert(np.zeros((), op.dtype)), op.dtype), value)


def _unsigned(dtype: str) -> str:
    return "u" + dtype.removeprefix("u")


@cellwise("shift_left", "shift_right_logical", "shift_right_arithmetic")
def shift(op: Op, value: Operand, distance: Operand) -> Operand:
    """A distance counts as unsigned, and may shift all bits out."""
    name, dtype, integers, width = op.term.name, op.dtype, op.integers, width_of(op.dtype)
    is_near = logical_and(
        integers.compare(">=", distance, known(0, dtype)), integers.compare("<", distance, known(width, dtype))
    )
    is_always_near = functions.truth_of(is_near) is True
    distance = distance if is_always_near else select(is_near, distance, known(width - 1, dtype))
    if name == "shift_left":
        result = bitwise("left_shift", value, distance)
        result = integers.kept_exact(result) if width == 64 else integers.within(result, span_of_dtype(dtype))
    else:
        read_as = _unsigned(dtype) if name.endswith("logical") else dtype.removeprefix("u")
        value = integers.cast(value, read_as)
        (low, high), least = integers.span(value), max(integers.span(distance)[0], 0)
        result = bitwise("right_shift", value, integers.cast(distance, read_as))
        result = integers.cast(integers.within(result, (min(low >> least, 0), max(high >> least, 0))), dtype)
    return result if is_always_near or name.endswith("arithmetic") else select(is_near, result, known(0, dtype))


@cellwise("popcnt", "count_leading_zeros")
def count_bits(op: Op, value: Operand) -> Operand:
    if isinstance(value, Known) and value.has_sizes:
        raise Undecidable
    count = count_ones(value, op.dtype) if op.term.name == "popcnt" else count_leading_zeros(value)
    return op.integers.within(count, (0, width_of(op.dtype)))


CELLWISE.add("bitcast_convert")


@lowers("bitcast_convert")
def bitcast(op: Op) -> Tensor:
    """A narrower type gets a last axis for the parts of each number, the lowest first."""
    tensor, target, integers = op.tensors[0], op.dtype, op.integers
    if tensor.dtype == target:
        return tensor
    if not {tensor.dtype, target} <= {*INTEGERS, "float16", "float32", "float64"}:
        raise Refusal(f"it reads {tensor.dtype} as {target}, which Vespa cannot. Do that step before the model.")
    size, target_size = np.dtype(tensor.dtype).itemsize, np.dtype(target).itemsize
    shape, value = tensor.shape, tensor.cells
    if size < target_size:
        shape, value = shape[:-1], tensor.along([tensor.rank - 1])
    elif size > target_size:
        shape = (*shape, size // target_size)
    if isinstance(value, Known):
        if value.has_sizes:
            raise Undecidable
        cells = np.ascontiguousarray(value.array, tensor.dtype)[..., None] if size >= target_size else value.array
        cells = np.ascontiguousarray(cells, tensor.dtype).view(target)
        lengths = value.array.shape[: len(shape)] + ((size // target_size,) if size > target_size else ())
        return Plain(known(cells.reshape(lengths), target), shape)
    if not {tensor.dtype, target} <= {*INTEGERS, "float32"}:
        raise Refusal(f"it reads {tensor.dtype} as {target}, which Vespa cannot. Do that step before the model.")
    if tensor.dtype == "float32":
        value = integers.within(functions.bits_of_float(value), span_of_dtype("int32"))
    whole = "uint32" if target == "float32" else target
    if size > target_size:
        distances = known(np.arange(0, 8 * size, 8 * target_size), value.dtype)
        value = bitwise("right_shift", expand_dims(value, -1), distances)
    elif size < target_size:
        parts = integers.cast(integers.cast(value, _unsigned(value.dtype)), _unsigned(whole))
        weights = known(256 ** np.arange(0, target_size, size, dtype=np.uint64), parts.dtype)
        value = integers.wrapped(reduce(integers.arithmetic("multiply", parts, weights), "sum", [-1]))
    value = integers.cast(value, whole)
    return Plain(functions.float_of_bits(value) if target == "float32" else value, shape)
