"""Triangular matrices, a row or a column at a time, and the real parts of a Fourier transform."""

import numpy as np

from tf2rank.hir.builders.contraction import einsum
from tf2rank.hir.builders.elementwise import multiply, select, subtract
from tf2rank.hir.builders.functions import apply
from tf2rank.hir.builders.layout import require_small
from tf2rank.hir.builders.movement import concat, take
from tf2rank.hir.builders.reshaping import move_axis
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import Operand, known
from tf2rank.importer.stablehlo.registry import Op, lowers
from tf2rank.importer.stablehlo.tensors import Plain, Tensor, replaced
from tf2rank.limits import MAX_UNCERTAIN_ITERATIONS


def _transposed(matrix: Operand) -> Operand:
    return move_axis(matrix, -1, -2)


def _square(tensor: Tensor) -> tuple[Operand, int]:
    size = tensor.length(-1, "solves equations")
    if tensor.shape[-2] != size or not 0 < size <= MAX_UNCERTAIN_ITERATIONS:
        raise Refusal(
            f"it needs a square matrix of 1 to {MAX_UNCERTAIN_ITERATIONS} rows, and has {list(tensor.shape)}. "
            "Compute its result before the export, and store that."
        )
    return tensor.along([tensor.rank - 2, tensor.rank - 1]), size


@lowers("cholesky")
def cholesky(op: Op) -> Tensor:
    """The other triangle is not read, and is zero in the result."""
    (matrix, size), is_lower = _square(op.tensors[0]), op.term["lower"]
    rest, columns = matrix if is_lower else _transposed(matrix), []
    for step in range(size):
        at, is_below = np.array([step]), known(np.arange(size)[:, None] >= step, "bool")
        column = take(rest, -1, at)
        column = select(is_below, apply("divide", column, apply("sqrt", take(column, -2, at))), known(0, op.dtype))
        rest = subtract(rest, multiply(column, _transposed(column)))
        columns.append(column)
    lower = concat(columns, -1)
    return Plain(lower if is_lower else _transposed(lower), op.tensors[0].shape)


@lowers("triangular_solve")
def triangular_solve(op: Op) -> Tensor:
    """By substitution. `x a = b` is solved as its transpose."""
    (matrix, size), term, sides = _square(op.tensors[0]), op.term, op.tensors[1].full
    is_transposed = (term["transpose_a"] != "NO_TRANSPOSE") == term["left_side"]
    matrix = _transposed(matrix) if is_transposed else matrix
    rest, rows = sides if term["left_side"] else _transposed(sides), {}
    if rest.shape[-2] != size:
        raise Refusal(f"it cannot solve {list(matrix.shape)} for {list(sides.shape)}. Check the shapes in --shape.")
    for step in range(size) if term["lower"] != is_transposed else reversed(range(size)):
        at = np.array([step])
        column, row = take(matrix, -1, at), take(rest, -2, at)
        rows[step] = row if term["unit_diagonal"] else apply("divide", row, take(column, -2, at))
        rest = subtract(rest, multiply(column, rows[step]))  # the rows that are solved are not read again
    solution = concat([rows[step] for step in range(size)], -2)
    return Plain(solution if term["left_side"] else _transposed(solution))


@lowers("fourier_part")
def fourier_part(op: Op) -> Tensor:
    """Along one axis: what the real or the imaginary part of the operand adds to one part of the result."""
    tensor, term, axis = op.tensors[0], op.term, op.term["axis"]
    given, length = tensor.length(axis, "transforms"), term["length"]
    if not length or given != (length // 2 + 1 if term["kind"] == "irfft" else length):
        raise Refusal(f"it cannot transform {given} cells as {length}. Check the shapes given with --shape.")
    require_small([given, length, 4])
    unit = np.eye(given) * (1j if term["from_imaginary"] else 1)
    matrix = getattr(np.fft, term["kind"])(unit, length)
    weights = known(matrix.imag if term["to_imaginary"] else matrix.real, op.dtype)
    labels = [str(each) for each in range(tensor.rank)]
    result = [*labels[:axis], "out", *labels[axis + 1 :]]
    product = einsum(tensor.along([axis]), labels, weights, [labels[axis], "out"], result)
    return Plain(product, replaced(tensor.shape, axis, weights.shape[1]))
