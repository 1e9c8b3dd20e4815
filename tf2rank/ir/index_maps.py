"""Finds the strides in a table of positions, and writes it as arithmetic on a generate's indexes."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tf2rank.ir import build
from tf2rank.ir.nodes import Call, If, Index, Node, Number, Slice
from tf2rank.ir.tensor import Array

_MOST_DIGITS = 4
_MOST_PIECES = 512


class Run(NamedTuple):
    length: int
    stride: int


def run_along(positions: Array, axis: int = 0, inside: Array | None = None) -> Run:
    """The longest runs into which the axis falls, all with one stride. The last may be cut short.

    Only the positions that are `inside` count, and a run has none or all of them.
    """
    size, steps = positions.shape[axis], np.diff(positions, axis=axis)
    counted = np.ones(steps.shape, bool) if inside is None else np.delete(inside, 0, axis) & np.delete(inside, -1, axis)
    if not counted.any():
        return Run(1, 0)
    stride = int(steps.flat[counted.argmax()])
    ends = counted & (steps != stride)
    if inside is not None:
        ends |= np.diff(inside, axis=axis)
    starts = np.flatnonzero(np.moveaxis(ends, axis, 0).reshape(size - 1, -1).any(axis=1)) + 1
    return Run(int(np.gcd.reduce(starts)) or size, stride)


class _Digits(NamedTuple):
    """Of an index in some mixed radix. What the lower ones leave is a table, to be read at the highest."""

    strides: list[tuple[Node, int]]  # from the highest down
    table: Array
    highest: Node


def strided(positions: Array, sizes: Mapping[str, int]) -> Node | None:
    """A start plus multiples of a few digits of each index, if that equals the positions, broadcast to the sizes."""
    parts = _digits_of_axes(positions, {name: Index(name, size) for name, size in sizes.items()}, sizes)
    if any(part.table.any() or len(part.strides) > _MOST_DIGITS for part in parts):
        return None
    return _total(int(positions.flat[0]), parts)


def formula(positions: Array, indexes: Mapping[str, Node]) -> Node:
    """A scalar that equals any table of positions, and that Vespa works out once, at load."""
    sizes = dict(zip(indexes, positions.shape, strict=True))
    return _total(int(positions.flat[0]), _digits_of_axes(positions.astype(np.int64), indexes, sizes))


def _digits_of_axes(positions: Array, indexes: Mapping[str, Node], sizes: Mapping[str, int]) -> list[_Digits]:
    """One for each axis if the table is a sum of such, and otherwise one for all cells in their order."""
    start, axes = positions.flat[0], range(positions.ndim)
    edges = [positions[tuple(slice(None) if other == axis else slice(1) for other in axes)] - start for axis in axes]
    if np.all(start + sum(edges) == positions):
        return [_digits(edge.ravel(), index) for edge, index in zip(edges, indexes.values(), strict=True)]
    return [_digits(np.broadcast_to(positions, tuple(sizes.values())).ravel() - start, build.ravel(indexes, sizes))]


def _digits(values: Array, index: Node) -> _Digits:
    strides: list[tuple[Node, int]] = []
    place, digit = 1, index
    while values.any() and (run := run_along(values)).length > 1:
        if run.stride:
            strides.insert(0, (digit % run.length if run.length < len(values) else digit, run.stride))
        values, place = values[:: run.length], place * run.length
        digit = Call("floor", index / place)
    return _Digits(strides, values, digit)


def _total(start: int, parts: list[_Digits]) -> Node:
    added: list[Node] = []
    for part in parts:
        if part.table.any():
            added.append(_irregular(part.table + start, part.highest))
            start = 0
        added += [_scaled(digit, stride) for digit, stride in part.strides if stride > 0]
    added += [Number(start)] if start or not added else []
    total = sum(added[1:], added[0])
    for digit, stride in (term for part in parts for term in part.strides if term[1] < 0):
        total = total - _scaled(digit, -stride)
    return total


def _scaled(digit: Node, factor: int) -> Node:
    return digit if factor == 1 else digit * factor


def _irregular(values: Array, index: Node) -> Node:
    starts = [0]
    for position in np.flatnonzero(np.diff(values, 2)) + 2:  # where the slope changes
        if position - starts[-1] >= 2:
            starts.append(int(position))
            if len(starts) > _MOST_PIECES:
                return Slice(build.constant(values, ["d0"], "double"), {"d0": index})
    return _pieces(values, [*starts, len(values)], index)


def _pieces(values: Array, edges: list[int], index: Node) -> Node:
    """A balanced choice among straight pieces."""
    if len(edges) == 2:
        start = edges[0]
        slope = int(values[start + 1] - values[start]) if edges[1] - start > 1 else 0
        return _line(int(values[start]) - slope * start, slope, index)
    middle = len(edges) // 2
    return If(
        index < edges[middle], _pieces(values, edges[: middle + 1], index), _pieces(values, edges[middle:], index)
    )


def _line(start: int, slope: int, index: Node) -> Node:
    if slope <= 0:
        return start - _scaled(index, -slope) if slope else Number(start)
    scaled = _scaled(index, slope)
    return scaled + start if start > 0 else scaled - -start if start else scaled
