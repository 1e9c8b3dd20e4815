"""Turns a table of positions into arithmetic on a generate's indexes, which Vespa resolves once, at load."""

from collections.abc import Mapping

import numpy as np

from tf2rank.ir import build
from tf2rank.ir.nodes import Call, If, Node, Number, Slice
from tf2rank.ir.tensor import Array

_MOST_PIECES = 512


def formula(positions: Array, indexes: Mapping[str, Node]) -> Node:
    """A scalar that equals `positions`, which has one axis for each index."""
    positions = positions.astype(np.int64)
    first = int(positions.flat[0])
    edges = [(0,) * axis + (slice(None),) + (0,) * (positions.ndim - 1 - axis) for axis in range(positions.ndim)]
    curves = [positions[edge] - first for edge in edges]  # if it is a sum of one curve for each axis, of these
    if not np.array_equal(sum(np.ix_(*curves), np.int64(first)), positions):
        flat = build.ravel(indexes, dict(zip(indexes, positions.shape, strict=True)))
        return _curve(positions.ravel(), flat)
    total: Node = Number(0)
    for number, (curve, index) in enumerate(zip(curves, indexes.values(), strict=True)):
        total = _plus(total, _curve(curve + (first if number == len(curves) - 1 else 0), index))
    return total if curves else Number(first)


def _curve(values: Array, index: Node) -> Node:
    steps = np.diff(values)
    bends = np.flatnonzero(steps != steps[0]) + 1 if len(steps) else steps
    if not len(bends):
        return _line(int(values[0]), int(steps[0]) if len(steps) else 0, index)
    period = int(bends[0])
    if len(values) % period == 0:
        grid = values.reshape(-1, period)
        if np.array_equal(grid - grid[:, :1], np.broadcast_to(grid[0] - grid[0, 0], grid.shape)):
            outer = _curve(grid[:, 0], Call("floor", index / period))
            return _plus(outer, _curve(grid[0] - grid[0, 0], index % period))
    starts = _line_starts(values)
    if len(starts) > _MOST_PIECES:
        return Slice(build.constant(values, ["d0"], "double"), {"d0": index})
    return _pieces(values, [*starts, len(values)], index)


def _line_starts(values: Array) -> list[int]:
    starts = [0]
    for position in np.flatnonzero(np.diff(values, 2)) + 2:  # where the slope changes
        if position - starts[-1] >= 2:
            starts.append(int(position))
            if len(starts) > _MOST_PIECES:
                break
    return starts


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
    if slope == 0:
        return Number(start)
    scaled = index if abs(slope) == 1 else index * abs(slope)
    return _plus(scaled, Number(start)) if slope > 0 else start - scaled


def _plus(left: Node, right: Node) -> Node:
    if isinstance(right, Number) and right.value <= 0:
        return left - -right.value if right.value else left
    return right if isinstance(left, Number) and not left.value else left + right
