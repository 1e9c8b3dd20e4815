"""Evaluating a graph: which steps, in which order, and when each value can go."""

import functools
import math
import weakref
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tf2rank import limits
from tf2rank.errors import ExpressionError
from tf2rank.evaluator.indexes import Indexes, indexes_of, on_indexed
from tf2rank.evaluator.operations import Lambda, Operation, factors, on_dense, on_mapped
from tf2rank.evaluator.rows import as_rows, count_rows, row_of
from tf2rank.ir import nodes as ir
from tf2rank.ir.graphs import postorder
from tf2rank.ir.tensor import Array, MappedRows, Rows, Tensor
from tf2rank.ir.types import joined

_NO_INDEXES: Indexes = {}
_mapped_constants: weakref.WeakKeyDictionary[Tensor, Rows] = weakref.WeakKeyDictionary()


class _Step(NamedTuple):
    node: ir.Node
    operands: tuple[ir.Node, ...]
    compute: Callable[[list[Any]], Rows]


class Plan:
    """Nodes analysed once, to be evaluated many times, also from several threads.

    What depends on no input is computed here. The values of the nodes in `known` come with each call.
    """

    def __init__(self, nodes: Sequence[ir.Node], known: Collection[ir.Node] = ()) -> None:
        self._roots = tuple(nodes)
        for root in self._roots:
            if root.free:
                raise ExpressionError(f"the index {min(root.free)} is used outside its generate")
        self._arguments: list[ir.Input | ir.Parameter] = []
        constants: dict[ir.Node, Rows] = {}
        indexes: dict[ir.Node, Indexes] = {}
        varying = set(known)
        given_cells = _cells_in(known)
        constant_steps: list[_Step] = []
        steps: list[_Step] = []
        for node, operands in _in_order(self._roots, frozenset(known)):
            if not operands and node.type.dimensions:
                given_cells += node.type.block_size
            if node.free:
                indexes[node] = indexes_of(node, [indexes.get(operand, _NO_INDEXES) for operand in operands])
            if isinstance(node, ir.Number | ir.Constant):
                constants[node] = _value_of(node)
            elif isinstance(node, ir.Input | ir.Parameter):
                self._arguments.append(node)
                varying.add(node)
            elif varying.isdisjoint(operands):
                constant_steps.append(_step(node, operands, indexes, given_cells))
            else:
                steps.append(_step(node, operands, indexes, given_cells))
                varying.add(node)
        needed = {operand for step in steps for operand in step.operands}.union(self._roots)
        self._constants = _run(_with_last_uses(constant_steps, needed), constants)
        self._steps = _with_last_uses(steps, self._roots)

    def __call__(self, inputs: Mapping[str, Rows], known: Mapping[ir.Node, Rows] | None = None) -> list[Rows]:
        given = {node: checked_input(node, inputs) for node in self._arguments} | dict(known or {})
        counts = {count_rows(rows) for rows in given.values()} - {1}
        if len(counts) > 1:
            raise ExpressionError(f"the inputs differ in their number of rows: {min(counts)} and {max(counts)}")
        values = _run(self._steps, self._constants | given)
        return [values[root] for root in self._roots]

    def as_lambda(self, arguments: Sequence[Array]) -> Rows:
        given = {node: arguments[node.position] for node in self._arguments if isinstance(node, ir.Parameter)}
        return _run(self._steps, {**self._constants, **given})[self._roots[0]]  # type: ignore[dict-item]


def evaluate_rows(
    nodes: Sequence[ir.Node], inputs: Mapping[str, Rows], known: Mapping[ir.Node, Rows] | None = None
) -> list[Rows]:
    """Each node's value for each row. An input or a result with one row stands for all rows."""
    return Plan(nodes, known or ())(inputs, known)


def evaluate_tensor(node: ir.Node, inputs: Mapping[str, Tensor] | None = None) -> Tensor:
    (rows,) = evaluate_rows([node], {name: as_rows(tensor) for name, tensor in (inputs or {}).items()})
    return row_of(rows, node.type, 0)


def fold(node: ir.Node) -> ir.Node:
    """The node as a `Number` or `Constant` of the same origin. One that reads an input or an index stays as it is."""
    if node.side != ir.Side.CONSTANT or node.free or isinstance(node, ir.Number | ir.Constant):
        return node
    leaves = [operand for operand in node.operands if isinstance(operand, ir.Number | ir.Constant)]
    if len(leaves) == len(node.operands):
        step = _step(node, node.operands, {}, _cells_in(set(leaves)))
        rows = _run([(step, [])], {leaf: _value_of(leaf) for leaf in leaves})[node]
    else:
        (rows,) = Plan([node])({})
    tensor = row_of(rows, node.type, 0)
    folded = ir.Number(tensor.cells.item()) if node.type.is_scalar else ir.Constant(tensor)
    folded.origin = node.origin
    return folded


def _in_order(roots: Sequence[ir.Node], known: frozenset[ir.Node]) -> list[tuple[ir.Node, tuple[ir.Node, ...]]]:
    """Each node to compute with the nodes that it reads, after them. A product that is only summed is left out."""

    def operands_of(node: ir.Node) -> tuple[ir.Node, ...]:
        if isinstance(node, ir.Reduce) and node.operands[0] not in known:
            return factors(node) or node.operands
        return node.operands

    return [(node, operands_of(node)) for node in postorder(roots, known.__contains__, operands_of)]


def _value_of(node: ir.Number | ir.Constant) -> Rows:
    if isinstance(node, ir.Number):
        return np.array([node.value])
    if not node.type.mapped:
        return as_rows(node.tensor)
    if node.tensor not in _mapped_constants:  # the same label arrays each time, so that they are indexed once
        _mapped_constants[node.tensor] = as_rows(node.tensor)
    return _mapped_constants[node.tensor]


def _cells_in(nodes: Iterable[ir.Node]) -> int:
    return sum(node.type.block_size for node in nodes)


def _no_lambda(arguments: Sequence[Array]) -> Rows:
    raise TypeError("the node has no lambda")


def _step(node: ir.Node, operands: tuple[ir.Node, ...], indexes: Mapping[ir.Node, Indexes], given_cells: int) -> _Step:
    own = indexes.get(node, _NO_INDEXES)
    if own or node.type.dimensions or operands is not node.operands:
        _check_size(node, operands, own, given_cells)
    if isinstance(node, ir.Index):
        return _Step(node, (), lambda _: np.arange(node.size, dtype=np.float64)[None])
    body: Lambda = Plan([node.body]).as_lambda if isinstance(node, ir.WithLambda) else _no_lambda
    operation = Operation(node, operands, body)
    if own or isinstance(node, ir.Generate):
        of_operands = [indexes.get(operand, _NO_INDEXES) for operand in operands]
        return _Step(node, operands, functools.partial(on_indexed, operation, own, of_operands))
    is_mapped = node.type.mapped or any(operand.type.mapped for operand in operands)
    return _Step(node, operands, functools.partial(on_mapped if is_mapped else on_dense, operation))


def _check_size(node: ir.Node, operands: tuple[ir.Node, ...], indexes: Indexes, given_cells: int) -> None:
    """Weights may be of any size, so a value may always be as large as all that it is made from."""
    built = widest = node.type
    if isinstance(node, ir.Reduce) and len(operands) == 2:
        left, right = operands[0].type, operands[1].type
        widest = joined(left, right)
        built = widest.without(name for name in node.dimensions if name in left.indexed and name in right.indexed)
    if len(widest.shape) + len(indexes) > limits.MAX_DIMENSIONS:
        raise ExpressionError(f"{_describe(node)} has more than the limit of {limits.MAX_DIMENSIONS} dimensions")
    cells = built.block_size * math.prod(indexes.values())
    if cells > max(limits.MAX_COMPUTED_CELLS, given_cells):
        raise ExpressionError(
            f"{_describe(node)} needs {cells:,} cells, above the limit of {limits.MAX_COMPUTED_CELLS:,}"
        )


def _describe(node: ir.Node) -> str:
    return f"a value of type {node.type}" + (f" in {node.origin}" if node.origin else "")


def _with_last_uses(steps: Sequence[_Step], kept: Iterable[ir.Node]) -> list[tuple[_Step, list[ir.Node]]]:
    """Each step, with the operands that nothing reads after it."""
    still_needed = set(kept)
    schedule = []
    for step in reversed(steps):
        schedule.append((step, [operand for operand in step.operands if operand not in still_needed]))
        still_needed.update(step.operands)
    return schedule[::-1]


def _run(schedule: Sequence[tuple[_Step, list[ir.Node]]], values: dict[ir.Node, Rows]) -> dict[ir.Node, Rows]:
    with np.errstate(all="ignore"):
        for (node, operands, compute), last_uses in schedule:
            try:
                values[node] = compute([values[operand] for operand in operands])
            except MemoryError:
                raise ExpressionError(f"{_describe(node)} does not fit in memory; try fewer rows at a time") from None
            for operand in last_uses:
                values.pop(operand, None)
    return values


def checked_input(node: ir.Input | ir.Parameter, inputs: Mapping[str, Rows]) -> Rows:
    if isinstance(node, ir.Parameter):
        raise ExpressionError("a parameter is used outside its lambda")
    if node.name not in inputs:
        raise ExpressionError(f"there is no value for the input {node.name}")
    rows = inputs[node.name]
    if isinstance(rows, MappedRows):
        if rows.type == node.type and rows.cells.dtype == node.type.dtype:
            return rows
        if rows.type.dimensions != node.type.dimensions:
            raise ExpressionError(f"the input {node.name} must be {node.type}, not {rows.type}")
        return MappedRows(node.type, rows.row_count, rows.rows, rows.labels, np.asarray(rows.cells, node.type.dtype))
    if node.type.mapped or rows.ndim == 0 or rows.shape[1:] != node.type.shape:
        raise ExpressionError(f"the input {node.name} must be rows of {node.type}, not an array of shape {rows.shape}")
    if type(rows) is np.ndarray and rows.dtype == node.type.dtype:
        return rows
    with np.errstate(all="ignore"):
        return np.asarray(rows, node.type.dtype)
