"""Reductions over sliding windows: pooling, running totals, and pooling's gradient."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from tf2rank.hir.builders.combining import folded, running_totals
from tf2rank.hir.builders.elementwise import compare, select
from tf2rank.hir.builders.functions import logical_and, logical_or
from tf2rank.hir.builders.layout import as_computed, require_small
from tf2rank.hir.builders.movement import merge_axes, take
from tf2rank.hir.builders.reduction import running
from tf2rank.hir.builders.reshaping import move_axis
from tf2rank.hir.builders.windows import Slide, slide
from tf2rank.hir.monoids import neutral
from tf2rank.hir.refusal import Refusal, Undecidable
from tf2rank.hir.sizes import Length
from tf2rank.hir.values import Operand, known
from tf2rank.importer.stablehlo.ops.indexing import Windows
from tf2rank.importer.stablehlo.ops.movement import padded, taps
from tf2rank.importer.stablehlo.ops.reductions import aggregated, combining, inputs_and_starts, is_neutral
from tf2rank.importer.stablehlo.ops.scatters import scattered
from tf2rank.importer.stablehlo.patterns import aggregator_of
from tf2rank.importer.stablehlo.registry import Op, Outputs, lowers
from tf2rank.importer.stablehlo.tensors import Plain, Tensor

_NAMES = ("window_dimensions", "window_strides", "base_dilations", "window_dilations", "padding")


def _moves(op: Op, tensor: Tensor, numbers: Sequence[Sequence[Length]]) -> dict[int, tuple[Slide, tuple[int, ...]]]:
    """For each axis along which the windows are more than the cells themselves: the slide, and the padding ahead."""
    *others, padding = numbers
    if {len(each) for each in others} != {tensor.rank} or len(padding) != 2 * tensor.rank:
        raise Refusal("its window has the wrong rank. Export the model again.")
    moves: dict[int, tuple[Slide, tuple[int, ...]]] = {}
    for axis, along in enumerate(zip(*others, padding[::2], padding[1::2], strict=True)):
        if along[:3] == (1, 1, 1) and along[4:] == (0, 0):
            continue
        length, fixed = tensor.length(axis, "slides a window"), [each for each in along if isinstance(each, int)]
        if len(fixed) < len(along):
            raise Undecidable
        size, stride, spacing, dilation, before, after = fixed
        length += before + after + max(length - 1, 0) * (spacing - 1)
        moves[axis] = slide(length, size, stride, dilation, b"VALID"), (before, after, spacing - 1)
        require_small([moves[axis][0].places, size])
    return moves


def _cut(op: Op, tensor: Tensor, axis: int, move: tuple[Slide, Sequence[int]], padding: Operand) -> Operand:
    """The windows along one axis. Their cells get a new last axis."""
    whole = padded(tensor, axis, move[1], Plain(padding), op.term.path)
    return move_axis(take(whole.full, axis, move[0].positions()), axis + 1, -1)


def _all_windows(op: Op, tensor: Tensor, moves: dict[int, tuple[Slide, tuple[int, ...]]], padding: Operand) -> Operand:
    rank, cells = tensor.rank, tensor.full
    for axis, move in moves.items():
        cells = _cut(op, Plain(cells), axis, move, padding)
    return merge_axes(cells, rank, len(moves))


def _along_list(tensor: Tensor, numbers: Sequence[Sequence[Length]], aggregator: str) -> Operand | None:
    """The running totals, if the windows are those along an axis of open length."""
    window, *steps, padding = numbers
    moved = [axis for axis, size in enumerate(window) if size != 1]
    if len(moved) != 1 or {step for each in steps for step in each} != {1} or len(window) != tensor.rank:
        return None
    (axis,), margins = moved, [(place, margin) for place, margin in enumerate(padding) if margin != 0]
    if isinstance(length := tensor.shape[axis], int) or window[axis] != length:
        return None
    for reverse in (False, True):
        if margins == [(2 * axis + reverse, length - 1)]:
            return running(as_computed(tensor.full), axis, aggregator, reverse=reverse)
    return None


def _slide_along_list(tensor: Tensor, numbers: Sequence[Sequence[Length]]) -> tuple[int, Slide] | None:
    """If windows of a fixed size move along one axis alone, and that has an open length."""
    *others, padding = numbers
    if {len(each) for each in others} != {tensor.rank} or len(padding) != 2 * tensor.rank:
        return None
    by_axis = enumerate(zip(*others, padding[::2], padding[1::2], strict=True))
    match [(axis, *along) for axis, along in by_axis if along != (1, 1, 1, 1, 0, 0)]:
        case [(int(axis), int(size), int(stride), 1, int(dilation), int(before), int(after))]:
            if not isinstance(tensor.shape[axis], int):
                return axis, Slide(0, size, stride, dilation, before, after)
    return None


@lowers("reduce_window", "dynamic_reduce_window")
def reduce_window(op: Op) -> Outputs:
    (tensors, starts), body = inputs_and_starts(op), op.term.bodies[0]
    if op.term.name == "reduce_window":
        numbers = [op.term[name] for name in _NAMES]
    else:
        numbers = [op.lengths(index) for index in range(-len(_NAMES), 0)]
    aggregator = aggregator_of(body)
    if aggregator and is_neutral(starts[0], aggregator) and (found := _along_list(tensors[0], numbers, aggregator)):
        return op.integers.wrapped(found)
    if len(tensors) == 1 and (moved := _slide_along_list(tensors[0], numbers)):
        total = starts[0]
        for cells in taps(tensors[0], *moved, starts[0], op.term.path):
            (total,) = op.apply(body, [total, cells])
        return total
    moves = _moves(op, tensors[0], numbers)
    for axis, (each, amounts) in moves.items() if len(moves) == 1 else ():
        length = tensors[0].length(axis, "accumulates")
        is_running = each[1:4] == (length, 1, 1) and amounts in ((length - 1, 0, 0), (0, length - 1, 0))
        if is_running and (aggregator is None or is_neutral(starts[0], aggregator)):
            values = [tensor.full for tensor in tensors]
            return running_totals(values, axis, partial(combining, op), starts, reverse=amounts[0] == 0)
    if aggregator is None:
        cut = [_all_windows(op, tensor, moves, start) for tensor, start in zip(tensors, starts, strict=True)]
        return combining(op, starts, folded(cut, cut[0].rank - 1, partial(combining, op)))
    total, nothing = tensors[0].full, known(neutral(aggregator, op.dtype), op.dtype)
    for axis, move in moves.items():
        total = aggregated(op, _cut(op, Plain(total), axis, move, nothing), aggregator, [total.rank])
    return total if is_neutral(starts[0], aggregator) else op.apply(body, [starts[0], total])


@lowers("select_and_scatter")
def select_and_scatter(op: Op) -> Outputs:
    """Each window picks one of its cells, never its padding, and that cell gets the window's number of the source."""
    (tensor, source, start), term, ones = op.tensors, op.term, (1,) * op.tensors[0].rank
    moves = _moves(op, tensor, [term["window_dimensions"], term["window_strides"], ones, ones, term["padding"]])
    values = _all_windows(op, tensor, moves, start.cells)
    lengths = [tensor.length(axis, "slides a window") if axis in moves else 1 for axis in range(tensor.rank)]
    require_small(lengths)
    numbered = Plain(known(np.arange(math.prod(lengths)).reshape(lengths), "int64"))
    numbers, zero = _all_windows(op, numbered, moves, known(-1, "int64")), known(0, "int64")
    best, place = take(values, -1, 0), take(numbers, -1, 0)
    for cell in range(1, math.prod(each.size for each, _ in moves.values())):
        value, number = take(values, -1, cell), take(numbers, -1, cell)
        (is_kept,) = op.apply(term.bodies[0], [best, value])
        is_kept = logical_or(compare("<", number, zero), logical_and(compare(">=", place, zero), is_kept))
        best, place = select(is_kept, best, value), select(is_kept, place, number)
    if best.shape != source.shape:
        raise Refusal(f"its source {list(source.shape)} does not fit. Check the shapes given with --shape.")
    starts: dict[int, Tensor] = {}
    stride = math.prod(lengths)
    for axis in moves:
        stride //= lengths[axis]
        along = op.integers.divided("floor_div", place, known(stride, "int64"))
        along = op.integers.divided("floor_mod", along, known(lengths[axis], "int64")) if starts else along
        starts[axis] = Plain(along, source.shape)
    paired = {axis: axis for axis in range(tensor.rank) if axis not in moves}
    windows = Windows(source.shape, ones, starts, paired)
    return scattered(op, [start.spread(tensor.shape, [])], [source], windows, windows.count_labels, term.bodies[1])
