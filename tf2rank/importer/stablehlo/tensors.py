"""A tensor as StableHLO's ops see it.

StableHLO broadcasts nothing by itself, and has no lists or top-k: it spreads each bias over the batch, keeps a loop's
results in one tensor, and sorts before it slices. So a `Tensor` puts off its cells for as long as it can, and the ops
then build what a TensorFlow graph would have.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np

from tf2rank.hir import sizes
from tf2rank.hir.builders.broadcasting import broadcast_to
from tf2rank.hir.builders.layout import iota, require_small, settled
from tf2rank.hir.builders.movement import concat, stretch, take
from tf2rank.hir.builders.reshaping import reshape, transpose
from tf2rank.hir.nodes import EXAMPLE_COUNT, ROW_COUNT
from tf2rank.hir.refusal import CrossRow, Refusal
from tf2rank.hir.rewriting import calculate
from tf2rank.hir.sizes import Length
from tf2rank.hir.values import Known, Operand
from tf2rank.ir.nodes import originating_in
from tf2rank.ir.tensor import Array

Shape = tuple[Length, ...]


def replaced(shape: Sequence[Length], axis: int, *lengths: Length) -> Shape:
    return (*shape[:axis], *lengths, *shape[axis + 1 :])


def fixed(length: Length, doing: str) -> int:
    if isinstance(length, int):
        return length
    if {ROW_COUNT, EXAMPLE_COUNT}.isdisjoint(sizes.atoms_of(length)):
        raise Refusal(f"it {doing} along a list of open length, which needs a fixed one. Give the list a length.")
    raise CrossRow(f"{doing} along the batch, or along a list of documents")


class Tensor:
    shape: Shape
    dtype: str

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def cells(self) -> Operand:
        """It has the tensor's rank, and length 1 along the axes where the tensor only repeats it."""
        raise NotImplementedError

    @cached_property
    def full(self) -> Operand:
        return self.along(range(self.rank))

    def along(self, axes: Iterable[int]) -> Operand:
        """The cells, repeated along these axes."""
        cells, chosen = self.cells, set(axes)
        shape = tuple(self.shape[axis] if axis in chosen else length for axis, length in enumerate(cells.shape))
        if shape == cells.shape:
            return cells
        fixed = [length for length in shape if isinstance(length, int)]
        if isinstance(cells, Known) and len(fixed) == len(shape):
            require_small(fixed, at_least=cells.array.size)
            return Known(np.broadcast_to(cells.array, fixed), cells.dtype, cells.variable)
        return settled(broadcast_to(cells, shape))

    def length(self, axis: int, doing: str) -> int:
        return fixed(self.shape[axis], doing)

    def take(self, axis: int, positions: Array) -> Tensor:
        shape = replaced(self.shape, axis, len(positions))
        if self.cells.shape[axis] == 1 and len(positions):
            return Plain(self.cells, shape)
        return Plain(take(self.cells, axis, positions), shape)

    def sliced(self, axis: int, start: Length, stop: Length, stride: int = 1) -> Tensor:
        length = self.shape[axis]
        if (start, stop, stride) == (0, length, 1):
            return self
        if not isinstance(start, int) or not isinstance(stop, int):
            count = calculate("floor_div", stop - start + stride - 1, stride)
            cells = self.cells if self.cells.shape[axis] == 1 else stretch(self.cells, axis, start, count, stride)
            return Plain(cells, replaced(self.shape, axis, count))
        if not 0 <= start <= stop <= sizes.bounds(length)[1]:
            raise Refusal(f"it takes cells {start} to {stop} of {length}. Check the shapes given with --shape.")
        require_small([(stop - start) // stride])
        return self.take(axis, np.arange(start, stop, stride))

    def spread(self, shape: Shape, axes: Sequence[int]) -> Tensor:
        """Broadcast to the shape, in which its own axes have these places."""
        cells, order = self.cells, sorted(range(self.rank), key=axes.__getitem__)
        own = dict(zip(axes, cells.shape, strict=True))
        cells = cells if order == sorted(order) else transpose(cells, order)
        return Plain(reshape(cells, [own.get(axis, 1) for axis in range(len(shape))]), shape)

    def squeezed(self, axes: Iterable[int]) -> Tensor:
        """Without these axes of length 1."""
        dropped = set(axes)
        kept = [axis for axis in range(self.rank) if axis not in dropped]
        if not dropped:
            return self
        return Plain(reshape(self.cells, [self.cells.shape[a] for a in kept]), tuple(self.shape[a] for a in kept))

    def counted_axis(self) -> int | None:
        """The axis along which it holds 0, 1, 2..., if it is the same along all others."""
        cells = self.cells
        varying = [axis for axis, length in enumerate(cells.shape) if length != 1]
        if isinstance(cells, Known) and len(varying) == 1 and cells.array.flat[0] == 0:
            return varying[0] if np.array_equal(cells.array.ravel(), np.arange(cells.array.size)) else None
        return None


class Plain(Tensor):
    def __init__(self, cells: Operand, shape: Shape | None = None) -> None:
        self.shape, self.dtype = cells.shape if shape is None else shape, cells.dtype
        if isinstance(cells, Known) and 0 in cells.array.strides and cells.array.size:
            once = tuple(slice(None) if stride else slice(1) for stride in cells.array.strides)
            cells = Known(cells.array[once], cells.dtype, cells.variable)
        self._cells = reshape(cells, (1,) * (self.rank - cells.rank) + cells.shape) if cells.rank < self.rank else cells

    @property
    def cells(self) -> Operand:
        return self._cells


class Counting(Tensor):
    """0, 1, 2... along one axis."""

    def __init__(self, shape: Shape, dtype: str, axis: int) -> None:
        self.shape, self.dtype, self.axis = shape, dtype, axis

    @cached_property
    def cells(self) -> Operand:
        length = self.shape[self.axis]
        return reshape(iota(length, self.dtype), replaced([1] * self.rank, self.axis, length))

    def take(self, axis: int, positions: Array) -> Tensor:
        if axis == self.axis:
            return super().take(axis, positions)
        return Counting(replaced(self.shape, axis, len(positions)), self.dtype, self.axis)

    def spread(self, shape: Shape, axes: Sequence[int]) -> Tensor:
        if self.shape[self.axis] == 1:
            return super().spread(shape, axes)
        return Counting(shape, self.dtype, axes[self.axis])

    def squeezed(self, axes: Iterable[int]) -> Tensor:
        dropped = set(axes)
        kept = [axis for axis in range(self.rank) if axis not in dropped]
        if self.axis in dropped:
            return super().squeezed(dropped)
        return Counting(tuple(self.shape[axis] for axis in kept), self.dtype, kept.index(self.axis))

    def counted_axis(self) -> int | None:
        return self.axis


class Pieces(Tensor):
    """Tensors end to end along an axis of fixed length."""

    axis: int

    def __init__(self, pieces: Sequence[Tensor], axis: int, origin: str) -> None:
        self.pieces: list[Tensor] = []
        for piece in pieces:
            self.pieces += piece.pieces if isinstance(piece, Pieces) and piece.axis == axis else [piece]
        self.axis, self.origin, self.dtype = axis, origin, pieces[0].dtype
        self.edges = np.cumsum([0, *(piece.length(axis, "joins tensors") for piece in self.pieces)]).tolist()
        self.shape = replaced(pieces[0].shape, axis, self.edges[-1])

    @staticmethod
    def of(tensors: Sequence[Tensor], axis: int, origin: str) -> Tensor:
        if len({replaced(tensor.shape, axis) for tensor in tensors}) > 1:
            shapes = " and ".join(str(list(tensor.shape)) for tensor in tensors)
            raise Refusal(f"it cannot join the shapes {shapes}. Check the shapes given with --shape.")
        tensors = [tensor for tensor in tensors if tensor.shape[axis] != 0] or tensors[:1]
        if len(tensors) > 1 and not all(isinstance(tensor.shape[axis], int) for tensor in tensors):
            return Plain(concat([tensor.full for tensor in tensors], axis))
        return tensors[0] if len(tensors) == 1 else Pieces(tensors, axis, origin)

    @cached_property
    def cells(self) -> Operand:
        varying = {axis for piece in self.pieces for axis, length in enumerate(piece.cells.shape) if length != 1}
        with originating_in(self.origin):
            return concat([piece.along(varying | {self.axis}) for piece in self.pieces], self.axis)

    def take(self, axis: int, positions: Array) -> Tensor:
        is_stretch = len(positions) > 0 and (np.diff(positions) == 1).all()
        if axis != self.axis or not is_stretch:
            return super().take(axis, positions)
        start, stop = int(positions[0]), int(positions[-1]) + 1
        parts = [
            piece.sliced(axis, max(start - first, 0), min(stop, end) - first)
            for piece, first, end in zip(self.pieces, self.edges, self.edges[1:], strict=False)
            if first < stop and start < end
        ]
        return Pieces.of(parts, axis, self.origin)

    def counted_axis(self) -> int | None:
        return None


class Deferred(Tensor):
    """One result of several, which may never be read."""

    def __init__(self, shape: Shape, dtype: str, compute: Callable[[], Operand]) -> None:
        self.shape, self.dtype, self._compute = shape, dtype, compute

    @cached_property
    def cells(self) -> Operand:
        return self._compute()


class Picks(Tensor):
    """Some positions along an axis of a tensor that costs less the fewer are read. None is all of an open length."""

    def __init__(
        self, like: Tensor, axis: int, positions: Array | None, read: Callable[[Array | None], Operand]
    ) -> None:
        self.shape = like.shape if positions is None else replaced(like.shape, axis, len(positions))
        self.dtype = like.dtype
        self._axis, self._positions, self._read = axis, positions, read

    @cached_property
    def cells(self) -> Operand:
        return self._read(self._positions)

    def take(self, axis: int, positions: Array) -> Tensor:
        if axis != self._axis:
            return super().take(axis, positions)
        return Picks(self, axis, positions if self._positions is None else self._positions[positions], self._read)

    def counted_axis(self) -> int | None:
        return None
