"""Vespa's compound functions, expanded to primitives as deployment does it."""

import functools
import itertools
import operator
from collections.abc import Callable

from tf2rank.errors import ExpressionError
from tf2rank.ir import build
from tf2rank.ir import nodes as ir
from tf2rank.ir.nodes import Call, Node
from tf2rank.ir.types import CellType, TensorType, tensor_type


def _dot(left: Node, right: Node, dimension: str) -> Node:
    return build.contract(left, right, [dimension])


def _l1_normalize(operand: Node, dimension: str) -> Node:
    return operand / ir.Reduce(operand, "sum", [dimension])


def _l2_normalize(operand: Node, dimension: str) -> Node:
    return operand / Call("sqrt", _dot(operand, operand, dimension))


def _cosine_similarity(left: Node, right: Node, dimension: str) -> Node:
    return _dot(left, right, dimension) / Call("sqrt", _dot(left, left, dimension) * _dot(right, right, dimension))


def _euclidean_distance(left: Node, right: Node, dimension: str) -> Node:
    difference = left - right
    return Call("sqrt", _dot(difference, difference, dimension))


# How many expressions come before the dimension, and what is built of them.
ALONG_A_DIMENSION: dict[str, tuple[int, Callable[..., Node]]] = {
    "concat": (2, ir.Concat),
    "cosine_similarity": (2, _cosine_similarity),
    "euclidean_distance": (2, _euclidean_distance),
    "expand": (1, lambda operand, dimension: operand * build.filled(1, {dimension: 1}, "int8")),
    "l1_normalize": (1, _l1_normalize),
    "l2_normalize": (1, _l2_normalize),
    "matmul": (2, _dot),
    "softmax": (1, lambda operand, dimension: _l1_normalize(Call("exp", operand), dimension)),
    "xw_plus_b": (3, lambda values, weights, bias, dimension: _dot(values, weights, dimension) + bias),
}


def top(count: Node, operand: Node) -> Node:
    wanted = ir.CellOrder(operand, descending=True) < count
    return operand * ir.FilterSubspaces([wanted], ir.Parameter(0, wanted.type.without(wanted.type.mapped)))


def unpack_bits(operand: Node, cell: CellType, highest_first: bool) -> Node:
    block = operand.type.without(operand.type.mapped)
    if block.cell != "int8":
        raise ExpressionError(f"unpack_bits needs int8 cells and an indexed dimension, not {operand.type}")
    last = block.names[-1]
    sizes = {**block.indexed, last: block.indexed[last] * 8}
    indexes: dict[str, Node] = {name: ir.Index(name, size) for name, size in sizes.items()}
    byte = ir.Slice(ir.Parameter(0, block), {**indexes, last: indexes[last] / 8})
    bit = 7 - indexes[last] % 8 if highest_first else indexes[last] % 8
    return ir.MapSubspaces([operand], ir.Generate(tensor_type(cell, sizes), Call("bit", byte, bit)))


def _indexes(result_type: TensorType) -> list[Node]:
    return [ir.Index(name, size) for name, size in result_type.indexed.items()]


def index_sums(result_type: TensorType) -> Node:
    return ir.Generate(result_type, functools.reduce(operator.add, _indexes(result_type), ir.Number(0)))


def diagonal(result_type: TensorType) -> Node:
    equal = [Call("==", *pair) for pair in itertools.pairwise(_indexes(result_type))]
    return ir.Generate(result_type, functools.reduce(operator.mul, equal, ir.Number(1)))
