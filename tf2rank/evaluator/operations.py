"""The meaning of each kind of node: from its operands' values to its own."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tf2rank.evaluator import dense, forests, functions, mapped
from tf2rank.evaluator.rows import count_rows
from tf2rank.ir import nodes as ir
from tf2rank.ir.cells import to_cells
from tf2rank.ir.forests import Forest
from tf2rank.ir.tensor import Array, MappedRows, Rows
from tf2rank.ir.types import TensorType, joined

Lambda: TypeAlias = Callable[[Sequence[Array]], Rows]  # takes and gives a row for each application


class Operation(NamedTuple):
    node: ir.Node
    operands: tuple[ir.Node, ...]  # the node's own, except that a sum of products reads the two factors
    body: Lambda


def factors(node: ir.Node) -> tuple[ir.Node, ...] | None:
    """The two factors, if the node is a sum of products."""
    match node:
        case ir.Reduce([ir.Call("*") as product], "sum"):
            return product.operands
        case ir.Reduce([ir.Map([left, right], ir.Call("*", [ir.Parameter(0), ir.Parameter(1)]))], "sum"):
            return left, right
    return None


def on_dense(operation: Operation, values: list[Array]) -> Array:
    """The result for dense operands, and for the blocks of mapped ones."""
    node, operands, body = operation
    result = node.type
    if isinstance(node, ir.Call) and not result.dimensions:  # the bulk of a forest, so it goes first
        return functions.call(node.function, values, result.dtype)
    types = [operand.type for operand in operands]
    match node:
        case ir.If():
            return dense.choose(values[0], values[1], values[2], result)
        case Forest():
            return forests.sum_of_leaves(node.trees, values)
        case ir.Call(function):
            return functions.call(function, dense.aligned(values, types, result), result.dtype)
        case ir.Member():
            return np.isin(values[0], np.array(node.values, np.float64)).astype(result.dtype)
        case ir.Map() | ir.Merge():
            arguments = np.broadcast_arrays(*dense.aligned(values, types, result))
            cells = _applied(body, [np.asarray(argument, np.float64).ravel() for argument in arguments])
            return np.asarray(cells, result.dtype).reshape(arguments[0].shape)
        case ir.MapSubspaces():
            lead = dense.lead_of(values[0], types[0])
            cells = _applied(body, [_as_blocks(values[0], types[0])])
            return np.asarray(cells, result.dtype).reshape(*lead, *result.shape)
        case ir.Reduce(_, _, dimensions) if len(values) == 2:
            cells = dense.sum_of_products(values, types, dimensions, joined(types[0], types[1]))
            return np.asarray(cells, result.dtype)
        case ir.Reduce(_, aggregator, dimensions):
            axes = dense.axes_of(values[0], types[0].indexed, dimensions)
            return functions.aggregate(aggregator, values[0], axes, result.dtype)
        case ir.Rename(_, names):
            return dense.arranged(values[0], [names.get(name, name) for name in types[0].indexed], result.indexed)
        case ir.Concat(_, dimension):
            return dense.concat(values, types, dimension, result)
        case ir.Slice():
            cells = dense.pick(values[0], types[0].indexed, dict(zip(node.address, values[1:], strict=True)))
            return np.asarray(cells, result.dtype)
        case ir.Generate():  # the body comes with an axis for each dimension
            cells = to_cells(values[0], result.cell)
            return np.broadcast_to(cells, dense.lead_of(cells, result) + result.shape)
        case ir.Create():
            cells = dense.create(values, result)
            return cells.reshape(cells.shape[:-1] + result.shape)
        case ir.Cast():
            return to_cells(values[0], result.cell)
        case ir.CellOrder():
            blocks = _as_blocks(values[0], types[0])
            return dense.ranks(blocks, np.arange(len(blocks)), node.descending).reshape(values[0].shape)
    raise TypeError(f"{node!r} has no meaning on dense tensors")


def on_mapped(operation: Operation, values: list[Any]) -> Rows:
    """The result where an operand, or the result, has a mapped dimension."""
    node, operands, body = operation
    result = node.type

    def on_blocks(cells: list[Array]) -> Array:
        return on_dense(operation, cells)

    match node:
        case ir.If():
            return mapped.choose(*values)
        case ir.Create():
            return mapped.create(dense.create(values, result), node.labels, result)
        case ir.Slice():
            return pick_mapped(node, values, np.arange(count_rows(values[0])))
        case ir.Merge():
            return mapped.merge(values[0], values[1], result, on_blocks)
        case ir.Reduce(_, _, dimensions) if len(values) == 2:
            types = [operand.type for operand in operands]
            product = joined(types[0], types[1])
            blocks = product.without(name for name in dimensions if name in product.indexed)
            sums = mapped.join(
                values[0], values[1], blocks, lambda cells: dense.sum_of_products(cells, types, dimensions, product)
            )
            return mapped.reduce(sums, "sum", dimensions, result)
        case ir.Reduce(_, aggregator, dimensions):
            return mapped.reduce(values[0], aggregator, dimensions, result)
        case ir.Rename(_, names):
            return mapped.rename(values[0], names, result, on_blocks([values[0].cells]))
        case ir.FilterSubspaces():
            verdicts = body([_as_blocks(values[0].cells, result)])
            total = _sum_of_all(verdicts)  # a tensor is true if its sum is not 0
            return mapped.keep(values[0], np.broadcast_to(total != 0, len(values[0].rows)))
        case ir.CellOrder():
            return mapped.with_cells(values[0], result, dense.ranks(values[0].cells, values[0].rows, node.descending))
    if len(values) == 2:
        return mapped.join(values[0], values[1], result, on_blocks)
    return mapped.with_cells(values[0], result, on_blocks([values[0].cells]))


def pick_mapped(node: ir.Slice, values: list[Any], source_rows: Array) -> Rows:
    positions = iter(values[1:])
    address = {name: label if isinstance(label, str) else next(positions) for name, label in node.address.items()}
    return mapped.pick(values[0], source_rows, address, node.type)


def _as_blocks(cells: Array, cells_type: TensorType) -> Array:
    """The arguments of a lambda on blocks. A block without dimensions is a double."""
    blocks = cells.reshape(cells.size // cells_type.block_size, *cells_type.shape)
    return blocks if cells_type.shape else np.asarray(blocks, np.float64)


def _applied(body: Lambda, arguments: Sequence[Array]) -> Array:
    cells = body(arguments)
    assert not isinstance(cells, MappedRows)
    return np.broadcast_to(cells, (len(arguments[0]), *cells.shape[1:]))


def _sum_of_all(rows: Rows) -> Array:
    if isinstance(rows, MappedRows):
        return np.bincount(rows.rows, _sum_of_all(rows.cells), rows.row_count)
    return np.asarray(rows.sum(tuple(range(1, rows.ndim)), np.float64))
