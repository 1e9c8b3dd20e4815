"""Lays out a matrix product: which loops it has, and the panels in which it reads constant weights."""

import math

import numpy as np

from tf2rank.ir.tensor import Array
from tf2rank.machine.target import Target
from tf2rank.runtime.kernels import Axis, Product
from tf2rank.runtime.lowering.axes import Step, axes_of, in_memory_order
from tf2rank.runtime.lowering.cells import ROW, Buffer, Cells, Factors, Sizes, View, row_major

_WORTH_SKIPPING = range(32, 4097)  # depths: long enough to pay for the search, and the positions fit on the stack
_CACHE_LINE = 64


def _groups(factors: Factors, sizes: Sizes) -> tuple[dict[str, int], dict[str, int], dict[str, int]]:
    """The result's dimensions: those of both factors, of the left alone, and of the right alone."""
    left, right, _ = factors
    height = {name: size for name, size in sizes.items() if name not in right.strides}
    width = {name: size for name, size in sorted(sizes.items()) if name not in left.strides and name != ROW}
    shared = {name: size for name, size in sorted(sizes.items()) if name not in height and name not in width}
    return shared, in_memory_order(height, left), width if _is_constant(right) else in_memory_order(width, right)


def _is_constant(view: View) -> bool:
    return view.buffer.constant is not None


def product_order(factors: Factors, sizes: Sizes) -> dict[str, int]:
    """The order of dimensions in which the result is best stored."""
    shared, height, width = _groups(factors, sizes)
    return {**({ROW: 1} if ROW in sizes else {}), **shared, **height, **width}


def product_step(cells: Cells, place: View, target: Target) -> Step:
    assert cells.factors is not None
    left, right, depth = cells.factors
    shared, height, width = _groups(cells.factors, cells.sizes)
    depth = in_memory_order(depth, left)

    # Vectors run along as many of the width's last dimensions as make one loop. Weights are laid out to suit.
    fixed = [place, *cells.views] + ([] if _is_constant(right) else [right])
    while len(axes_of(width, fixed)) > 1:
        first = next(iter(width))
        shared[first] = width.pop(first)
    columns = math.prod(width.values())
    panel_width = panel_stride = _panel_width(columns, target.lanes(right.buffer.kind), target)
    skips_zeros = False
    if _is_constant(right):
        right = _packed(right, shared, depth, width, panel_width)
        panel_stride = panel_width * math.prod(depth.values())
        skips_zeros = left.buffer.has_many_zeros and right.buffer.is_finite

    views = (place, left, right, *cells.views)
    heights = list(axes_of(height, views)) or [Axis(1, False, (0,) * len(views))]
    tallest = max(heights, key=lambda axis: 3 if axis.per_row and axis.size < 3 else axis.size)
    heights.remove(tallest)
    depths = axes_of(depth, views)
    kernel = Product(
        cells.formula,
        tuple(view.buffer.kind for view in views),
        (*axes_of(shared, views), *heights),
        tallest,
        depths,
        axes_of(width, views)[0],
        panel_width,
        panel_stride,
        skips_zeros and len(depths) == 1 and depths[0].size in _WORTH_SKIPPING and columns >= 32,
    )
    return Step(kernel, views)


def _panel_width(columns: int, lanes: int, target: Target) -> int:
    """As many vectors as leave registers for six rows, evened out so that the last panel is not a sliver."""
    vectors = math.ceil(columns / lanes)
    panels = math.ceil(vectors / (target.vector_registers // 8))
    return math.ceil(vectors / panels) * lanes


def _packed(weights: View, shared: Sizes, depth: Sizes, width: Sizes, panel_width: int) -> View:
    """The weights as [shared, panel, depth, column in the panel], so that a product reads them straight through."""
    sizes = {**shared, **depth, **width}
    matrices, rows, columns = (math.prod(group.values()) for group in (shared, depth, width))
    panels = math.ceil(columns / panel_width)
    key = (weights.offset, *((size, weights.strides[name]) for name, size in sizes.items()), rows, columns, panel_width)
    if key not in weights.buffer.packed:
        source = weights.as_array(sizes).reshape(matrices, rows, columns)
        packed = _aligned_zeros((matrices, panels, rows, panel_width), source)
        for panel in range(panels):
            part = source[:, :, panel * panel_width : (panel + 1) * panel_width]
            packed[:, panel, :, : part.shape[2]] = part
        is_finite = bool(np.isfinite(packed.min()) and np.isfinite(packed.max()))
        weights.buffer.packed[key] = Buffer(weights.buffer.kind, constant=packed, is_finite=is_finite)
    strides = row_major(shared, panels * rows * panel_width) | row_major(depth, panel_width) | row_major(width)
    return View(weights.buffer.packed[key], 0, strides)


def _aligned_zeros(shape: tuple[int, ...], like: Array) -> Array:
    size = math.prod(shape)
    memory = np.zeros(size + _CACHE_LINE, like.dtype)
    start = -memory.ctypes.data % _CACHE_LINE // like.itemsize
    return memory[start : start + size].reshape(shape)
