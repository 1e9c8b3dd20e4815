"""A sum of products becomes a matrix product where it has the shape of one, and otherwise a fused reduction."""

import math
from dataclasses import replace

from tf2rank.runtime.kernels import Term
from tf2rank.runtime.lowering.cells import ROW, Cells, Factors, Sizes, View, all_sizes, constant_buffer, row_major
from tf2rank.runtime.lowering.schedule import Schedule

_NARROWEST = 4  # with fewer columns, vectors are better used along the sum


def contract(schedule: Schedule, first: Cells, second: Cells, summed: Sizes) -> Cells:
    orders = [(first, second), (second, first)]
    left, right = max(orders, key=lambda order: _preference(*order))
    if not all(name in left.sizes and name in right.sizes for name in summed) or _width(left, right) < _NARROWEST:
        return _dot_products(schedule, first, second, summed)

    left, right = _as_matrix(schedule, left), _as_matrix(schedule, right)
    if not _is_constant(right) and not _has_neighbouring_columns(left, right):
        height = math.prod(size for name, size in left.sizes.items() if name not in right.sizes)
        reused = height >= max(_NARROWEST, math.prod(summed.values()) / 4) or (ROW in left.sizes.keys() - right.sizes)
        if not reused:  # transposing would take longer than the product
            return _dot_products(schedule, left, right, summed)
        order = sorted(right.sizes, key=lambda name: (name != ROW, name not in left.sizes, name in summed, name))
        right = schedule.copied(right, {name: right.sizes[name] for name in order})

    # The product may yet be renamed, so the summed dimensions get names that nothing else has.
    hidden = {name: f"+{position}" for position, name in enumerate(summed)}
    depth = {hidden[name]: size for name, size in summed.items()}
    factors = Factors(left.views[0].renamed(hidden), right.views[0].renamed(hidden), depth)
    sizes = {name: size for name, size in all_sizes([left, right]).items() if name not in summed}
    return Cells((Term("product", left.kind),), (), sizes, factors)


def _dot_products(schedule: Schedule, first: Cells, second: Cells, summed: Sizes) -> Cells:
    factors = [_along(summed, first), _along(summed, second)]
    return schedule.reduce(schedule.apply("*", first.kind, factors), "sum", summed, first.kind)


def _along(summed: Sizes, cells: Cells) -> Cells:
    """Weights with a few columns are transposed once, so that each column's sum reads neighbouring cells."""
    if not _is_constant(cells) or len(summed) != 1:
        return cells
    (view,), (depth,) = cells.views, summed
    columns = {name: size for name, size in cells.sizes.items() if name != depth}
    if view.strides.get(depth, 1) == 1 or not 1 < math.prod(columns.values()) < _NARROWEST:
        return cells
    sizes = {**columns, **summed}
    key = ("transposed", view.offset, *((size, view.strides.get(name)) for name, size in sizes.items()))
    if key not in view.buffer.packed:
        view.buffer.packed[key] = constant_buffer(view.as_array(sizes).copy())
    return replace(cells, views=(View(view.buffer.packed[key], 0, row_major(sizes)),))


def _columns(left: Cells, right: Cells) -> list[str]:
    return [name for name in right.sizes if name not in left.sizes and name != ROW]


def _width(left: Cells, right: Cells) -> int:
    return math.prod(right.sizes[name] for name in _columns(left, right))


def _is_constant(cells: Cells) -> bool:
    return cells.is_in_memory and cells.views[0].buffer.constant is not None


def _has_neighbouring_columns(left: Cells, right: Cells) -> bool:
    return (
        right.is_in_memory
        and min((right.views[0].strides[name] for name in _columns(left, right)), key=abs, default=0) == 1
        and sum(abs(right.views[0].strides[name]) == 1 for name in _columns(left, right)) == 1
    )


def _preference(left: Cells, right: Cells) -> tuple[object, ...]:
    """How good a choice it is to run the vectors through `right`."""
    ready = _has_neighbouring_columns(left, right)
    last_name = max(_columns(left, right), default="")
    return _width(left, right) >= _NARROWEST, _is_constant(right), ROW not in right.sizes, ready, last_name


def _as_matrix(schedule: Schedule, cells: Cells) -> Cells:
    """In memory as the very kind that is multiplied."""
    cells = schedule.stored(cells)
    return cells if len(cells.formula) == 1 else schedule.copied(cells, dict(sorted(cells.sizes.items())))
