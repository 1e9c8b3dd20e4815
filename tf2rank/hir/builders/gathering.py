"""Reading cells at positions that depend on the input."""

import math
from collections.abc import Sequence

import numpy as np

from tf2rank.encoding import steps
from tf2rank.encoding.interface import Step
from tf2rank.hir.axes import Axis, dims_of, is_plain, renamed
from tf2rank.hir.builders.broadcasting import align, require_each_row_part_once
from tf2rank.hir.builders.elementwise import both, compare
from tf2rank.hir.builders.layout import as_computed, exceeds_doubles, plain_axes, require_small, with_one_dim
from tf2rank.hir.builders.reshaping import move_axis, reshape, transpose
from tf2rank.hir.nodes import Encoded, Lookup, Table
from tf2rank.hir.refusal import CrossRow, Refusal
from tf2rank.hir.values import Computed, Known, Operand, cell_of, known
from tf2rank.ir import build
from tf2rank.ir.nodes import Constant, Node, Number
from tf2rank.ir.tensor import Array
from tf2rank.lowering.pointwise import in_encoder, side_of
from tf2rank.lowering.recover import exact_step, step_of
from tf2rank.lowering.rows import rows_at


def in_range(ids: Operand, count: int) -> Operand:
    not_negative = compare(">=", ids, known(0, ids.dtype))
    return (
        not_negative
        if count > np.iinfo(ids.dtype).max
        else both(not_negative, compare("<", ids, known(count, ids.dtype)))
    )


def _after(ids: Computed, shape: Sequence[int]) -> tuple[Axis, ...]:
    """Axes of this shape whose dimensions sort after those of the ids."""
    axes, taken, names = plain_axes(shape), set(dims_of(ids.axes)), {}
    for name in dims_of(axes):
        names[name] = build.unused_name(taken)
        taken.add(names[name])
    return renamed(axes, names)


def _looked_up(ids: Node, table: Table) -> Node:
    """Constant ids, such as the padding of a list, have constant rows."""
    if not isinstance(ids, Number | Constant):
        return Lookup(ids, table)
    numbers = np.asarray(ids.value if isinstance(ids, Number) else ids.tensor.cells).astype(np.int64)
    require_small([*numbers.shape, *table.dims.values()])
    rows = table.rows(numbers.ravel()).reshape((*numbers.shape, *table.dims.values()))
    return build.constant(rows, [*ids.type.names, *table.dims], table.cell)


def one_hot(ids: Computed, depth: int, dtype: str) -> Computed:
    """A new last axis with 1 at the id; all zeros if it is out of range."""
    if depth < 1:
        raise Refusal("it counts or marks ids in 0 bins, and Vespa has no tensor without cells. Give it 1 or more.")
    row = _after(ids, [depth])
    return Computed(_looked_up(ids.node, Table(depth, dims_of(row), cell_of(dtype))), ids.axes + row, dtype)


def gather(values: Operand, ids: Computed, axis: int, batch_dims: int = 0) -> Operand:
    """As `tf.gather`, with zeros for an id out of range."""
    if isinstance(values, Known) and not batch_dims and not values.has_sizes:
        picked = _from_table(np.moveaxis(values.array, axis, 0), values, ids)
        before = range(ids.rank, ids.rank + axis)
        return transpose(picked, [*before, *range(ids.rank), *range(before.stop, picked.rank)])
    table = with_one_dim(as_computed(values), axis)
    if not is_plain(table.axes[axis]):
        raise CrossRow("gathers along the batch, or along a list that is padded to the batch's longest")

    if (step := _labels(table)) is not None:
        # Vespa picks the labels' numbers, and Python the labels.
        dims = dims_of(table.axes)
        numbers = build.constant(np.arange(step.width).reshape(tuple(dims.values())), list(dims), "double")
        chosen = as_computed(gather(Computed(numbers, table.axes, "int64"), ids, axis, batch_dims))
        places = step_of(chosen.node, "int64", dims := dims_of(chosen.axes))
        node = Encoded(steps.make("pick", step, places), dims, side_of([table.node, chosen.node]))
        return Computed(node, chosen.axes, table.dtype)

    # Both operands get all of the result's axes, and the table one more at the end, along which to read.
    shape, id_rank = table.shape, ids.rank - batch_dims
    spread_table = reshape(move_axis(table, axis, -1), (*shape[:axis], *[1] * id_rank, *shape[axis + 1 :], shape[axis]))
    id_shape = (
        *ids.shape[:batch_dims],
        *[1] * (axis - batch_dims),
        *ids.shape[batch_dims:],
        *[1] * (table.rank - axis),
    )
    (table_node, id_node), axes = align([spread_table, reshape(ids, id_shape)], compact=False)
    require_each_row_part_once(axes)
    row = next(iter(dims_of(axes[-1:])), None)
    if row is None or row not in table_node.type.names:
        return Computed(table_node, axes[:-1], table.dtype)
    return Computed(rows_at(table_node, row, id_node), axes[:-1], table.dtype)


def _labels(table: Computed) -> Step | None:
    """Each row's strings, or its identifiers from a table of the model's that doubles cannot hold."""
    step = exact_step(table.node, table.dtype, dims_of(table.axes)) if table.dtype in ("string", "int64") else None
    if step is None or step.is_list:
        return None
    return (
        step if table.dtype == "string" or any(below.op == "element" for below in steps.steps_below([step])) else None
    )


def _from_table(rows: Array, values: Known, ids: Computed) -> Operand:
    row = _after(ids, rows.shape[1:])
    if values.dtype == "string" or exceeds_doubles(rows):
        return _in_encoder(rows, values.dtype, ids, row)
    cell, dims = cell_of(values.dtype), dims_of(row)
    table = Table(len(rows), dims, cell, rows.reshape(len(rows), *dims.values()), values.variable or "")
    return Computed(_looked_up(ids.node, table), ids.axes + row, values.dtype)


def _in_encoder(rows: Array, dtype: str, ids: Computed, row: tuple[Axis, ...]) -> Computed:
    """Labels and large ids are no numbers that Vespa can hold."""
    width, dims = math.prod(rows.shape[1:]), dims_of(row)
    cells = build.constant(np.arange(width).reshape(tuple(dims.values())), list(dims), "double")
    flat = ids.node if width == 1 else ids.node * width + cells
    return Computed(in_encoder("element", [flat], ["int64"], values=rows.ravel()), ids.axes + row, dtype)
