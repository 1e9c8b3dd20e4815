"""Slices. Their ends may depend on the input."""

from collections.abc import Iterator, Sequence

from tf2rank.hir.builders.gathering import in_range
from tf2rank.hir.builders.layout import settled
from tf2rank.hir.builders.movement import from_the_start, is_fixed, sliced, stretch, take
from tf2rank.hir.builders.reshaping import expand_dims
from tf2rank.hir.intervals import interval
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.sizes import Length, Size, node_of
from tf2rank.hir.values import Computed, Operand, Value
from tf2rank.importer.tensorflow.ops.gathers import gathered
from tf2rank.importer.tensorflow.registry import Op, lowers

Selector = slice | Length | None  # None is a new axis


def _number(length: Length) -> Operand:
    return settled(Computed(node_of(length), (), "int64"))


@lowers("Slice")
def slice_(op: Op) -> Value:
    value = op[0]
    for axis, (start, count) in enumerate(zip(op.lengths(1), op.lengths(2), strict=True)):
        length = value.shape[axis]
        count = length - start if count == -1 else count
        if isinstance(length, int) and isinstance(start, int) and isinstance(count, int):
            count = min(count, length + 1)  # one position too many is enough for `take` to refuse it
        if (start, count) != (0, length):
            value = _window(op, value, axis, start, count, 1)
    return value


def _window(op: Op, value: Operand, axis: int, start: Length, count: Length, step: int) -> Operand:
    last = value.shape[axis] - count
    if not isinstance(start, int) or not isinstance(last, int):
        op.check(in_range(_number(start), last + 1), "a slice reaches outside its tensor")
    return stretch(value, axis, start, -(-count // step) if isinstance(count, int) else count, step)


def selectors(op: Op, rank: int, first_input: int = 1) -> Iterator[Selector]:
    """A strided slice's inputs and masks as one Python index for each axis."""
    begins, ends, strides = op.lengths(first_input), op.lengths(first_input + 1), op.integers(first_input + 2)
    begin, end, ellipsis, new_axis, shrink = (
        op.attrs[f"{name}_mask"] for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
    )
    named = sum(not (ellipsis | new_axis) >> place & 1 for place in range(len(begins)))
    if named > rank:
        raise Refusal(f"it has {named} indexes for rank {rank}. Check the shapes given with --shape.")
    for place, (start, stop, stride) in enumerate(zip(begins, ends, strides, strict=True)):
        bit = 1 << place
        if ellipsis & bit:
            yield from [slice(None)] * (rank - named)
        elif new_axis & bit:
            yield None
        elif shrink & bit:
            yield start
        else:
            yield slice(None if begin & bit else start, None if end & bit else stop, stride)


@lowers("StridedSlice")
def strided_slice(op: Op) -> Value:
    return indexed(op, op[0], list(selectors(op, op[0].rank)))


def indexed(op: Op, value: Operand, chosen: Sequence[Selector]) -> Operand:
    """As NumPy's indexing."""
    axis = 0
    for selector in chosen:
        if selector is None:
            value = expand_dims(value, axis)
        elif isinstance(selector, slice):
            value = _sliced(op, value, axis, selector)
        else:
            position = from_the_start(selector, value.shape[axis])
            if isinstance(position, int) and is_fixed(value, axis):
                value = take(value, axis, position)
            else:
                value = gathered(op, value, _number(position), axis)
            continue
        axis += 1
    return value


def _sliced(op: Op, value: Operand, axis: int, span: slice) -> Operand:
    """A window that an input moves along a fixed axis is taken to lie within it, so that its length is fixed."""
    start, stop, step = span.start, span.stop, span.step or 1
    is_moving = isinstance(start, Size) and isinstance(stop, Size) and not interval(node_of(start)).is_count
    if is_moving and isinstance(count := stop - start, int) and is_fixed(value, axis) and min(count, step) > 0:
        return _window(op, value, axis, start, count, step)
    return sliced(value, axis, start, stop, step)
