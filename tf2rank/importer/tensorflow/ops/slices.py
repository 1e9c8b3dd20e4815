"""Slices. Where one starts may depend on the input, as long as its length does not."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tf2rank.hir.builders import gathering
from tf2rank.hir.builders.casting import cast
from tf2rank.hir.builders.elementwise import add, elementwise
from tf2rank.hir.builders.layout import as_computed
from tf2rank.hir.builders.movement import fixed_length, take
from tf2rank.hir.builders.reshaping import expand_dims
from tf2rank.hir.refusal import CrossRow, Refusal
from tf2rank.hir.sizes import Length, Size
from tf2rank.hir.values import Computed, Known, Operand, Value, known
from tf2rank.importer.tensorflow.ops.overflow import in_vespa
from tf2rank.importer.tensorflow.registry import Op, lowers
from tf2rank.ir.build import cellwise, where
from tf2rank.ir.nodes import Call, Node, Number

Selector = slice | Length | Computed | None  # None is a new axis

_VARYING_LENGTH = "its length depends on the model's inputs, and Vespa needs a fixed size. Slice as x[i : i + 3]."


def _items(op: Op, index: int) -> list[Length | Computed]:
    """The cells of a vector of positions."""
    if isinstance(op[index], Known):
        return list(op.lengths(index))
    cells = [take(op[index], 0, place) for place in range(fixed_length(op[index], 0, "slices"))]
    return [cell.array.item() if isinstance(cell, Known) else cell for cell in cells]


@lowers("Slice")
def slice_(op: Op) -> Value:
    value = op[0]
    for axis, (start, count) in enumerate(zip(_items(op, 1), op.lengths(2), strict=True)):
        length = value.shape[axis]
        if start == 0 and count in (-1, length):
            continue
        if isinstance(start, Size) or isinstance(count, Size):
            raise CrossRow("slices by the size of the batch")
        if isinstance(start, Computed):
            value = _window(op, value, axis, start, count, 1)
            continue
        stop = fixed_length(value, axis, "slices") if count == -1 else start + count
        # One position too many is enough for `take` to refuse it.
        value = take(value, axis, np.arange(start, min(stop, length + 1 if isinstance(length, int) else start + 2)))
    return value


def selectors(op: Op, rank: int, first_input: int = 1) -> Iterator[Selector]:
    """A strided slice's inputs and masks as one Python index for each axis."""
    begins, ends, strides = _items(op, first_input), _items(op, first_input + 1), op.lengths(first_input + 2)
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
    value, axis = op[0], 0
    for selector in selectors(op, value.rank):
        if isinstance(selector, Computed):
            value = _at_computed(op, value, axis, selector)
        elif isinstance(selector, slice) and any(isinstance(end, Computed) for end in (selector.start, selector.stop)):
            value = _window(op, value, axis, selector.start, _distance(selector.start, selector.stop), selector.step)
        else:
            value = indexed(value, [*[slice(None)] * axis, selector])
        axis += selector is None or isinstance(selector, slice)
    return value


def indexed(value: Operand, chosen: Sequence[Selector]) -> Operand:
    """As NumPy's indexing, for positions that are known at conversion."""
    axis = 0
    for selector in chosen:
        if selector is None:
            value = expand_dims(value, axis)
        elif isinstance(selector, slice):
            value = _sliced(value, axis, selector)
        elif isinstance(selector, Size):
            raise CrossRow("indexes by the size of the batch")
        elif isinstance(selector, Computed):
            raise Refusal("its position depends on the model's inputs. Make it a constant.")
        else:
            value = take(value, axis, selector + fixed_length(value, axis, "slices") if selector < 0 else selector)
            continue
        axis += 1
    return value


def _sliced(value: Operand, axis: int, span: slice) -> Operand:
    length = value.shape[axis]
    if span.start in (None, 0) and span.stop in (None, length) and span.step in (None, 1):
        return value
    if isinstance(length, Size) and span.start in (None, 0) and span.stop == 1 and span.step == 1:
        return take(value, axis, np.zeros(1, np.int64))
    if any(isinstance(end, Size) for end in (span.start, span.stop, span.step)):
        raise CrossRow("slices by the size of the batch")
    return take(value, axis, np.arange(*span.indices(fixed_length(value, axis, "slices"))))


def _at_computed(op: Op, value: Operand, axis: int, position: Computed) -> Operand:
    length = fixed_length(value, axis, "slices")
    from_start = elementwise(
        lambda node: cellwise(lambda x: where(x < 0, x + length, x), node), position, dtype="int64"
    )
    op.check(gathering.in_range(from_start, length), f"an index is outside {-length} to {length - 1}")
    return gathering.gather(value, as_computed(from_start), axis)


def _window(op: Op, value: Operand, axis: int, start: Computed, count: int, step: int) -> Operand:
    if count < 0 or step < 0:
        raise Refusal(_VARYING_LENGTH)
    last = fixed_length(value, axis, "slices") - count
    op.check(gathering.in_range(start, last + 1), f"a slice starts outside 0 to {last}")
    return gathering.gather(value, as_computed(add(cast(start, "int64"), known(range(0, count, step), "int64"))), axis)


@dataclass
class _Sum:
    base: Node
    constant: float = 0


def _distance(start: object, stop: object) -> int:
    """How far two computed positions lie apart, if they are one number plus different constants."""
    if isinstance(start, Computed) and isinstance(stop, Computed):
        first, last = _as_sum(start.node), _as_sum(stop.node)
        if first.base is last.base:
            return int(last.constant - first.constant)
    raise Refusal(_VARYING_LENGTH)


def _as_sum(node: Node) -> _Sum:
    found = _Sum(node)
    while True:
        match in_vespa(found.base):
            case Call("+", (Number(constant), base) | (base, Number(constant))):
                found = _Sum(base, found.constant + constant)
            case Call("-", (base, Number(constant))):
                found = _Sum(base, found.constant - constant)
            case _:
                return found
