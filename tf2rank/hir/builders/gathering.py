"""Reading cells at positions that depend on the input."""

import math
from collections.abc import Sequence

import numpy as np

from tf2rank.hir import scalars, sizes
from tf2rank.hir.assumptions import are_equally_long
from tf2rank.hir.axes import (
    Axis,
    Loop,
    address_of,
    dims_of,
    inside,
    is_plain,
    length_of,
    loops_of,
    renamed,
    sequence_of,
)
from tf2rank.hir.builders.broadcasting import align, broadcast_to
from tf2rank.hir.builders.elementwise import both, compare, select
from tf2rank.hir.builders.layout import (
    as_computed,
    iota,
    opened,
    plain_axes,
    require_small,
    settled,
    with_one_dim,
    with_variables,
)
from tf2rank.hir.builders.pairing import unified
from tf2rank.hir.builders.reshaping import expand_dims, transpose
from tf2rank.hir.dtypes import cell_of, exceeds_doubles
from tf2rank.hir.indexing import pick
from tf2rank.hir.nodes import ROW, ROW_COUNT, Fold, Item, Lookup, Table, Var, loop_names, reads_batch
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.rewriting import looked_up, simplify
from tf2rank.hir.sizes import Length, linear, node_of
from tf2rank.hir.values import Computed, Known, Operand, known
from tf2rank.ir import build
from tf2rank.ir.nodes import Node
from tf2rank.ir.tensor import Array


def in_range(ids: Operand, count: Length) -> Operand:
    not_negative = compare(">=", ids, known(0, ids.dtype))
    if isinstance(count, int) and count > np.iinfo(ids.dtype).max:
        return not_negative
    return both(not_negative, compare("<", ids, known(count, ids.dtype)))


def _after(ids: Computed, shape: Sequence[int]) -> tuple[Axis, ...]:
    """Axes of this shape whose dimensions sort after those of the ids."""
    axes, taken, names = plain_axes(shape), set(dims_of(ids.axes)), {}
    for name in dims_of(axes):
        names[name] = build.unused_name(taken)
        taken.add(names[name])
    return renamed(axes, names)


def lookup(ids: Node, table: Table, dtype: str) -> Node:
    require_small([*ids.type.shape, *table.dims.values()] if not ids.side else [])
    return looked_up(Lookup(ids, table, dtype), [ids])


def one_hot(ids: Computed, depth: Length, dtype: str) -> Computed:
    """A new last axis with 1 at the id; all zeros if it is out of range."""
    if not isinstance(depth, int):
        is_hot = compare("==", expand_dims(ids, -1), iota(depth, ids.dtype))
        return as_computed(select(is_hot, known(1, dtype), known(0, dtype)))
    if depth < 1:
        raise Refusal("it counts or marks ids in 0 bins, and Vespa has no tensor without cells. Give it 1 or more.")
    row = _after(ids, [depth])
    return Computed(lookup(ids.node, Table(depth, dims_of(row), cell_of(dtype)), dtype), ids.axes + row, dtype)


def gather(values: Operand, ids: Computed, axis: int, batch_dims: int = 0) -> Operand:
    """As `tf.gather`. Along a fixed axis, an id out of range gives zeros."""
    if isinstance(values, Known) and not batch_dims and not values.has_sizes:
        picked = _from_table(np.moveaxis(values.array, axis, 0), values, ids)
        before = range(ids.rank, ids.rank + axis)
        return transpose(picked, [*before, *range(ids.rank), *range(before.stop, picked.rank)])
    table = as_computed(values)
    if not axis and not batch_dims and (direct := _by_own_numbers(table, ids)) is not None:
        return direct
    is_dense = is_plain(table.axes[axis])
    table = with_one_dim(table, axis) if is_dense else opened(table, axis)
    if not is_dense and batch_dims:  # the loops that are read along must not be taken for those of the ids
        table = with_variables(table, {loop.var: Var(loop.var.limit) for loop in loops_of([table.axes[axis]])})
    read = table.axes[axis]

    # Both operands get all of the result's axes, and a dense table one more at the end, along which to read.
    own = (*table.axes[:axis], *[()] * (ids.rank - batch_dims), *table.axes[axis + 1 :], read if is_dense else ())
    id_axes = (*ids.axes[:batch_dims], *[()] * (axis - batch_dims), *ids.axes[batch_dims:], *[()] * (table.rank - axis))
    operands = [Computed(table.node, own, table.dtype), Computed(ids.node, id_axes, ids.dtype)]
    (table_node, id_node), axes = align(operands, compact=False, may_broadcast=False)
    if is_dense:
        row = next(iter(dims_of(axes[-1:])), "")
        return Computed(pick(table_node, row, id_node, table.dtype), axes[:-1], table.dtype)
    table, ids = Computed(table_node, axes[:-1], table.dtype), Computed(id_node, axes[:-1], ids.dtype)
    for number, each in enumerate(ids.axes):
        if any(name in id_node.type.names for name in dims_of([each])):
            table, ids = opened(table, number), opened(ids, number)
            loops = zip(loops_of([table.axes[number]]), loops_of([ids.axes[number]]), strict=True)
            table = with_variables(table, {mine.var: theirs.var for mine, theirs in loops})
    result = Computed(Item(sequence_of(read, table.node, table.dtype), ids.node), ids.axes, table.dtype)
    found = settled(result)
    return settled(result) if reads_batch(as_computed(found).node) and _has_same_rows(ids.node, read) else found


def _by_own_numbers(table: Computed, ids: Computed) -> Operand | None:
    """A shortcut for ids that number the cells of the table's own loops, as those of tf.where do."""
    read, picked = table.axes[0], ids.axes[0] if ids.rank == 1 else ()
    outer = picked[: len(read)]
    if len(read) < 2 or dims_of([read, picked]) or list(map(type, read)) != list(map(type, outer)):
        return None
    match read[-1], outer[-1]:  # the ids may leave out the padding of inner lists
        case Loop(_, width), Loop(var, _) if len(read) > 2 and reads_batch(width) and not loop_names(width):
            if inside(picked).proves_below(linear(var), linear(width)):
                outer = (*outer[:-1], Loop(var, width))
    if linear(simplify(address_of(outer), inside(picked))) != linear(ids.node):
        return None
    values = unified(read, outer, may_broadcast=False)
    if values is None or {loop.var for loop in loops_of([picked])} & {loop.var for loop in loops_of(table.axes[1:])}:
        return None
    return settled(Computed(simplify(table.node, inside(picked), values), (picked, *table.axes[1:]), table.dtype))


def gather_cells(values: Computed, columns: Sequence[Operand]) -> Operand:
    """As `tf.gather_nd`: each column has a position along one of the leading axes."""
    later = loops_of(values.axes[1 : len(columns)])
    result: Operand = with_variables(values, {loop.var: Var(loop.var.limit) for loop in later})
    for number, column in enumerate(columns):
        rank = column.rank * (number > 0)  # after the first, the positions' own axes lead
        result = gather(result, as_computed(broadcast_to(column, columns[0].shape)), rank, batch_dims=rank)
    return result


def _has_same_rows(ids: Node, axis: Axis) -> bool:
    """Whether the row starts in the ids, which another list's lengths may have made, can be taken for the axis's."""
    terms = sizes.terms_of(linear(ids))
    starts = {
        m: factor
        for m, factor in terms
        if any(isinstance(a, Fold) and a.operands[0] is ROW for a in map(sizes.atom, m))
    }
    starts |= {m: factor for m, factor in terms if ROW in map(sizes.atom, m)}
    total = linear(simplify(node_of(sizes.polynomial(starts)), None, {ROW: ROW_COUNT}))
    return bool(starts) and len(axis) > 1 and total != length_of(axis) and are_equally_long(total, length_of(axis))


def _from_table(rows: Array, values: Known, ids: Computed) -> Operand:
    row = _after(ids, rows.shape[1:])
    if values.dtype == "string" or exceeds_doubles(rows):
        return _elements(rows, values.dtype, ids, row)
    cell, dims = cell_of(values.dtype), dims_of(row)
    table = Table(len(rows), dims, cell, rows.reshape(len(rows), *dims.values()), values.variable or "")
    return Computed(lookup(ids.node, table, values.dtype), ids.axes + row, values.dtype)


def _elements(rows: Array, dtype: str, ids: Computed, row: tuple[Axis, ...]) -> Computed:
    """Labels and large ids are no numbers that Vespa can hold."""
    width, dims = math.prod(rows.shape[1:]), dims_of(row)
    cells = build.constant(np.arange(width).reshape(tuple(dims.values())), list(dims), "double")
    flat = scalars.integer("add", scalars.integer("multiply", ids.node, width), cells)
    return Computed(scalars.apply("element", [flat], ["int64"], dtype, values=rows.ravel()), ids.axes + row, dtype)
