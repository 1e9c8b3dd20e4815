"""Diagonals and bands of matrices, and linear algebra on constants."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tf2rank.hir.builders.contraction import matmul
from tf2rank.hir.builders.elementwise import both, compare, select, subtract
from tf2rank.hir.builders.layout import iota, require_small
from tf2rank.hir.builders.movement import fixed_length, merge_axes, take, take_or
from tf2rank.hir.builders.reshaping import expand_dims, reshape
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import Known, Operand, Value, known, zero_of
from tf2rank.importer.tensorflow.registry import Op, lowers
from tf2rank.ir.tensor import Array


def _matrix_shape(value: Operand) -> tuple[int, int]:
    return fixed_length(value, -2, "picks cells"), fixed_length(value, -1, "picks cells")


def _grid(rows: int, columns: int) -> Array:
    require_small([rows, columns])
    return np.indices((rows, columns))


@lowers("MatrixBandPart")
def band_part(op: Op) -> Value:
    *_, rows, columns = op[0].shape
    depth = subtract(expand_dims(iota(rows), 1), expand_dims(iota(columns), 0))  # below the diagonal
    is_inside: Operand = known(True, "bool")
    if (below := op.integer(1)) >= 0:
        is_inside = both(is_inside, compare("<=", depth, known(below, "int64")))
    if (above := op.integer(2)) >= 0:
        is_inside = both(is_inside, compare(">=", depth, known(-above, "int64")))
    return select(is_inside, op[0], zero_of(op[0].dtype))


class _Band:
    """Some neighbouring diagonals, as TensorFlow packs them: the highest first, each padded to the longest."""

    def __init__(self, op: Op, numbers_input: int) -> None:
        numbers = op.integers(numbers_input) if len(op.inputs) > numbers_input else [0]
        self.lowest, self.highest = numbers[0], numbers[-1]
        self.count = self.highest - self.lowest + 1
        self._above, self._below = op.attrs.get("align", b"LEFT_LEFT").split(b"_")

    def width(self, rows: int, columns: int) -> int:
        return max(min(rows + min(self.highest, 0), columns - max(self.lowest, 0)), 0)

    def places(self, rows: int, columns: int) -> Array:
        """For each cell of a matrix, its flat position among the packed diagonals, or -1."""
        (row, column), width = _grid(rows, columns), self.width(rows, columns)
        number = column - row
        length = np.minimum(rows + np.minimum(number, 0), columns - np.maximum(number, 0))
        is_left = ((number >= 0) & (self._above == b"LEFT")) | ((number <= 0) & (self._below == b"LEFT"))
        place = (self.highest - number) * width + np.minimum(row, column) + np.where(is_left, 0, width - length)
        return np.where((self.lowest <= number) & (number <= self.highest), place, -1)

    def flattened(self, diagonals: Operand) -> Operand:
        return merge_axes(diagonals, diagonals.rank - 2, 2) if self.count > 1 else diagonals


@lowers("MatrixDiag", "MatrixDiagV2", "MatrixDiagV3")
def from_diagonals(op: Op) -> Value:
    band, width, is_first_version = _Band(op, 1), fixed_length(op[0], -1, "makes a diagonal"), len(op.inputs) == 1
    rows, columns = (-1, -1) if is_first_version else (op.integer(2), op.integer(3))
    least_rows, least_columns = width - min(band.highest, 0), width + max(band.lowest, 0)
    if rows == columns == -1:
        rows = columns = max(least_rows, least_columns)
    places = band.places(least_rows if rows == -1 else rows, least_columns if columns == -1 else columns)
    return take_or(band.flattened(op[0]), -1, places, zero_of(op[0].dtype) if is_first_version else op[4])


@lowers("MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3")
def diagonals_of(op: Op) -> Value:
    band, shape = _Band(op, 1), _matrix_shape(op[0])
    places, width = band.places(*shape).ravel(), band.width(*shape)
    require_small([band.count, width])
    sources = np.full((band.count, width) if band.count > 1 else width, -1)
    sources.flat[places[places >= 0]] = np.flatnonzero(places >= 0)
    padding = op[2] if len(op.inputs) > 2 else zero_of(op[0].dtype)
    return take_or(merge_axes(op[0], op[0].rank - 2, 2), -1, sources, padding)


@lowers("MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3")
def set_diagonals(op: Op) -> Value:
    band = _Band(op, 2)
    places = band.places(*_matrix_shape(op[0]))
    return select(known(places >= 0, "bool"), take(band.flattened(op[1]), -1, np.maximum(places, 0)), op[0])


@lowers("Diag")
def diagonal_tensor(op: Op) -> Value:
    count = math.prod(fixed_length(op[0], axis, "makes a diagonal") for axis in range(op[0].rank))
    row, column = _grid(count, count)
    square = take_or(reshape(op[0], [count]), 0, np.where(row == column, row, -1), zero_of(op[0].dtype))
    return reshape(square, op[0].shape * 2)


@lowers("DiagPart")
def diagonal_of_tensor(op: Op) -> Value:
    shape = [fixed_length(op[0], axis, "takes a diagonal") for axis in range(op[0].rank // 2)]
    count = math.prod(shape)
    return take(reshape(op[0], [count * count]), 0, np.arange(count).reshape(shape) * (count + 1))


def _of_constant(op: Op, function: Callable[[Array], Any]) -> Known:
    if not isinstance(op[0], Known):
        raise Refusal("its matrix depends on the model's inputs, and Vespa has no solver. Make the matrix a constant.")
    try:
        return known(function(op.array(0).astype(np.float64)), op[0].dtype)
    except np.linalg.LinAlgError as error:
        raise Refusal(f"TensorFlow fails on its matrix too ({error}). Correct the model.") from None


@lowers("Cholesky", "MatrixDeterminant")
def decompose(op: Op) -> Value:
    return _of_constant(op, np.linalg.cholesky if op.type == "Cholesky" else np.linalg.det)


@lowers("MatrixInverse", "MatrixSolve", "MatrixTriangularSolve")
def solve(op: Op) -> Value:
    def inverted(matrix: Array) -> Array:
        if op.type == "MatrixTriangularSolve":
            matrix = np.tril(matrix) if op.attrs["lower"] else np.triu(matrix)
        return np.linalg.inv(matrix.mT if op.attrs["adjoint"] else matrix)

    inverse = _of_constant(op, inverted)
    return inverse if op.type == "MatrixInverse" else matmul(inverse, op[1])
