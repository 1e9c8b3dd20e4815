"""What gathers and scatters have in common: windows of an operand, each at a start that is read from the indices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tf2rank.hir.builders.contraction import arranged
from tf2rank.hir.builders.layout import iota, require_small
from tf2rank.hir.builders.reshaping import reshape
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.sizes import Length
from tf2rank.hir.values import Known, Operand, known
from tf2rank.importer.stablehlo.registry import Op
from tf2rank.importer.stablehlo.tensors import Shape, Tensor, replaced


@dataclass
class Windows:
    """Axes have labels: the windows lie along `i0`, `i1`..., and each has the axes `w0`, `w1`..."""

    count: Shape  # of the windows
    sizes: Shape  # of a window, for each axis of the operand
    starts: dict[int, Tensor]  # by the operand's axis; each has the shape `count`
    paired: dict[int, int]  # for the operand's axes along which window k starts at k: that axis of `count`

    @staticmethod
    def of(
        operand: Tensor,
        indices: Tensor,
        sizes: Shape,
        vector_axis: int,
        indexed_axes: Sequence[int],
        batching: tuple[Sequence[int], Sequence[int]],
    ) -> "Windows":
        has_vectors = vector_axis < indices.rank
        if (indices.shape[vector_axis] if has_vectors else 1) != len(indexed_axes):
            raise Refusal(f"its indices {list(indices.shape)} do not fit. Check the shapes given with --shape.")
        starts = {
            axis: indices.sliced(vector_axis, place, place + 1).squeezed([vector_axis]) if has_vectors else indices
            for place, axis in enumerate(indexed_axes)
        }
        paired = {axis: other - (other > vector_axis) for axis, other in zip(*batching, strict=True)}
        return Windows(replaced(indices.shape, vector_axis), sizes, starts, paired).fitted_to(operand)

    def fitted_to(self, operand: Tensor) -> "Windows":
        """`x[arange(n), ids]` pairs an axis as well as batching does, and that axis may be the batch."""
        for axis, start in list(self.starts.items()):
            along = start.counted_axis()
            is_free = along is not None and along not in self.paired.values() and self.sizes[axis] == 1
            if along is not None and is_free and self.count[along] == operand.shape[axis]:
                self.paired[axis] = along
                del self.starts[axis]
        fits = all(operand.shape[axis] == self.count[along] for axis, along in self.paired.items())
        for size, length in zip(self.sizes, operand.shape, strict=True):
            fits &= not isinstance(size, int) or not isinstance(length, int) or 0 <= size <= length
        if not fits:
            raise Refusal(f"its windows do not fit {list(operand.shape)}. Check the shapes given with --shape.")
        return self

    @property
    def count_labels(self) -> list[str]:
        return [f"i{axis}" for axis in range(len(self.count))]

    def label(self, axis: int) -> str:
        """Of one of the operand's axes."""
        return f"i{self.paired[axis]}" if axis in self.paired else f"w{axis}"

    def layout(self, window_places: Sequence[int], dropped: Sequence[int]) -> list[str]:
        """The labels of a gather's result, or of a scatter's updates."""
        own = iter(f"w{axis}" for axis in range(len(self.sizes)) if axis not in dropped)
        others = iter(self.count_labels)
        return [next(own if axis in window_places else others) for axis in range(len(self.count) + len(window_places))]

    def length_of(self, label: str) -> Length:
        return (self.count if label[0] == "i" else self.sizes)[int(label[1:])]

    def cell_numbers(
        self, op: Op, starts: Mapping[int, Operand], lengths: Sequence[Length]
    ) -> tuple[Operand, list[str]]:
        """Where each cell of each window lies in these axes, counted row-major; and the labels of that."""
        fixed = [length for length in lengths if isinstance(length, int)]
        require_small(fixed, at_least=max(fixed, default=0))
        labels = [*self.count_labels, *(f"w{axis}" for axis in starts)]
        total: Operand | None = None
        for (axis, start), length in zip(starts.items(), lengths, strict=True):
            place = arranged(op.integers.cast(start, "int64"), self.count_labels, labels)
            if (size := self.sizes[axis]) != 1:
                offsets = arranged(iota(size), [f"w{axis}"], labels)
                place = op.integers.arithmetic("add", place, offsets)
            if total is not None:
                before = op.integers.arithmetic("multiply", total, known(length, "int64"))
                place = op.integers.arithmetic("add", before, place)
            total = place
        assert total is not None
        return total, labels


def rearranged(value: Operand, labels: Sequence[str], order: Sequence[str]) -> Operand:
    """With an axis for each label of `order`. Those that it lacks have length 1."""
    kept = [axis for axis, label in enumerate(labels) if label in order]
    return arranged(reshape(value, [value.shape[axis] for axis in kept]), [labels[axis] for axis in kept], order)


def single_start(start: Tensor) -> Length | None:
    """The start, if it is known and the same for all windows."""
    cells = start.cells
    return cells.array.item() if isinstance(cells, Known) and cells.array.size == 1 else None
