"""Slices. Positions that are known now become strides where they can and a table where not; the rest are gathers."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tf2rank.ir.index_maps import run_along
from tf2rank.ir.tensor import Array
from tf2rank.runtime.kernels import Term
from tf2rank.runtime.lowering.cells import (
    ROW,
    Cells,
    Sizes,
    View,
    all_sizes,
    constant_buffer,
    loaded,
    number,
    row_major,
    side_by_side,
    whole_constant,
)
from tf2rank.runtime.lowering.schedule import Schedule


class _Position(NamedTuple):
    cells: Cells
    size: int
    stride: int


def pick(schedule: Schedule, source: Cells, source_sizes: Sizes, address: Mapping[str, Cells]) -> Cells:
    source = schedule.stored(source)
    (view,) = source.views
    positions = [_Position(cells, source_sizes[name], view.strides.get(name, 0)) for name, cells in address.items()]
    known = [position for position in positions if _is_known(position.cells)]
    computed = [position for position in positions if not _is_known(position.cells)]

    index_sizes = dict(sorted(all_sizes(position.cells for position in known).items()))
    offsets, inside = _offsets(known, index_sizes)
    if not inside.any():
        return number(0, source.kind)
    strides = {name: stride for name, stride in view.strides.items() if name not in address}
    run_sizes: dict[str, int] = {}
    runs = {name: [name] for name in index_sizes}
    for axis, name in enumerate(index_sizes):
        # Windows and reshapes are regular only within runs, which then become dimensions of their own.
        may_split = not computed and name not in strides
        while index_sizes[name] > 1 and (run := _longest_run(axis, offsets, inside, may_split)):
            length, stride = run
            offsets, inside = (array.take(range(0, array.shape[axis], length), axis) for array in (offsets, inside))
            if length == index_sizes[name]:
                strides[name] = strides.get(name, 0) + stride
                break
            part = f"{name}/{len(runs[name])}"
            runs[name].insert(1, part)
            strides[part], run_sizes[part] = stride, length
            index_sizes[name] //= length
    first = int(offsets[inside].min())
    if offsets.size > 1:
        table = np.where(inside, offsets - first, -1)
        computed.append(_Position(whole_constant(constant_buffer(table), index_sizes), int(table.max()) + 1, 1))

    moved = View(view.buffer, view.offset + first, {name: stride for name, stride in strides.items() if stride})
    known_sizes = {**source.sizes, **index_sizes, **run_sizes}
    cells = _read(schedule, source, moved, {name: known_sizes[name] for name in moved.strides}, computed)
    return _rejoined(schedule, cells, runs, known_sizes) if run_sizes else cells


def _read(schedule: Schedule, source: Cells, view: View, sizes: Sizes, positions: Sequence[_Position]) -> Cells:
    if not positions:
        return Cells(source.formula, (view,), sizes)
    sizes = {**sizes, **all_sizes(position.cells for position in positions)}
    gather = Term("gather", view.buffer.kind, (), tuple((position.size, position.stride) for position in positions))
    joint, distances = side_by_side(schedule.fusable([position.cells for position in positions], sizes, [gather]))
    formula = (*joint.formula, gather._replace(operands=distances), *source.formula[1:])
    return Cells(formula, (*joint.views, view), sizes)


def _rejoined(schedule: Schedule, cells: Cells, runs: Mapping[str, Sequence[str]], sizes: Sizes) -> Cells:
    """A copy, in which the parts of each dimension are one again."""
    parts = {part for names in runs.values() for part in names[1:]}
    names = sorted({name for name in cells.sizes if name not in parts} | {name for name in runs if runs[name][1:]})
    split = {part: sizes[part] for name in names for part in runs.get(name, [name])}
    whole = {name: math.prod(sizes[part] for part in runs.get(name, [name])) for name in names}
    is_widened = cells.formula[-1].op == "convert" and cells.formula[-2].kind == "float"
    (view,) = schedule.copied(cells.to("float") if is_widened else cells, split).views
    return loaded(view._replace(strides=row_major(whole)), whole).to(cells.kind)


def _is_known(cells: Cells) -> bool:
    if len(cells.formula) > 1 or ROW in cells.sizes:
        return False
    return cells.formula[0].op == "number" or (cells.is_in_memory and cells.views[0].buffer.constant is not None)


def _offsets(positions: list[_Position], sizes: Sizes) -> tuple[Array, Array]:
    """For each combination of indexes: how far the cell is from the source's first, and whether there is one."""
    offsets, inside = np.zeros(tuple(sizes.values()), np.int64), np.ones(tuple(sizes.values()), bool)
    for cells, size, stride in positions:
        values = cells.views[0].as_array(sizes) if cells.views else np.array(float.fromhex(cells.formula[0].detail))
        fits = (values > -1) & (values < size)
        offsets += np.where(fits, values, 0).astype(np.int64) * stride
        inside &= fits
    return offsets, inside


def _longest_run(axis: int, offsets: Array, inside: Array, may_split: bool) -> tuple[int, int] | None:
    """A length that divides the axis into runs with one and the same stride, and that stride."""
    size, run = offsets.shape[axis], run_along(offsets, axis, inside)
    length = math.gcd(run.length, size)
    return (length, run.stride) if length == size or (may_split and length > 1) else None
