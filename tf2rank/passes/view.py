"""Rearrangements of a dense tensor's cells, held as arrays of positions: easy to compose, invert and recognise."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tf2rank.ir import build
from tf2rank.ir.index_maps import strided
from tf2rank.ir.nodes import Call, Generate, If, Index, Node, Number, Rename, Slice
from tf2rank.ir.tensor import Array
from tf2rank.ir.types import TensorType, tensor_type
from tf2rank.ir.walk import postorder

_MAX_CELLS = 1 << 22

_INDEX_ARITHMETIC: dict[str, Callable[..., Array]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "%": np.fmod,
    "neg": np.negative,
    "floor": np.floor,
    "max": np.maximum,
    "min": np.minimum,
    ">": lambda left, right: (left > right).astype(np.float64),
}


@dataclass(frozen=True, eq=False)
class View:
    source: Node
    type: TensorType

    # For each dimension of the source, where each cell is read. The arrays broadcast to the type's shape.
    positions: dict[str, Array]

    @staticmethod
    def of(node: Node) -> View | None:
        """The view that a rename, a constant slice or a generate of one slice is, if it stays in range."""
        address: dict[str, Node | str]
        indexes = {name: Index(name, size) for name, size in node.type.indexed.items()}
        match node:
            case Rename((source,), names) if not node.type.mapped:
                address = {name: indexes[names.get(name, name)] for name in source.type.names}
            case Slice(operands=(source, *_)):
                address = {**indexes, **node.address}
            case Generate((Slice(operands=(source, *_)) as cell,)) if source.type.cell == node.type.cell:
                address = cell.address
            case _:
                return None
        if node.free or source.free or source.type.mapped or source.type.cell not in ("float", "double"):
            return None
        if node.type.block_size > _MAX_CELLS:
            return None
        positions = {}
        for name, size in source.type.indexed.items():
            position = position_array(address[name], node.type)
            if position is None or not ((position >= 0) & (position < size)).all():
                return None
            positions[name] = position.astype(np.int64)
        return View(source, node.type, positions)

    def of_view(self, inner: View) -> View:
        """This view, reading straight from the source of `inner`, which is its own source."""
        return View(inner.source, self.type, {name: self.pick(where) for name, where in inner.positions.items()})

    def pick(self, cells: Array) -> Array:
        """The view of an array that broadcasts to the source's shape."""
        axes = zip(cells.shape, self.positions.values(), strict=True)
        first = np.zeros((1,) * len(self.type.shape), np.int64)
        return np.asarray(cells[tuple(first if size == 1 else position for size, position in axes)])

    def flat_positions(self) -> Array:
        """For each cell in row-major order, the row-major position that it reads."""
        flat = np.ravel_multi_index(tuple(self.positions.values()), self.source.type.shape)
        return np.broadcast_to(flat, self.type.shape).ravel()

    def is_permutation(self) -> bool:
        size = self.source.type.block_size
        return size == self.type.block_size and bool(np.bincount(self.flat_positions(), minlength=size).all())

    def to_node(self) -> Node | None:
        """The plainest node for the view, or None if its positions follow no short formula."""
        address: dict[str, Node] = {}
        for name, position in self.positions.items():
            formula = strided(position, self.type.indexed)
            if formula is None:
                return None
            address[name] = formula

        used = {name: size for name, size in self.type.indexed.items() if any(name in f.free for f in address.values())}
        sizes = self.source.type.indexed
        names = {old: new.name for old, new in address.items() if isinstance(new, Index) and new.size == sizes[old]}
        if len(set(names.values())) == len(address):
            node = build.rename(self.source, names)
        else:
            node = Slice(self.source, address) if address else self.source
            node = Generate(tensor_type(self.type.cell, used), node) if used else node
        return build.broadcast(node, self.type.indexed, self.type.cell)


def position_array(position: Node | str, generated: TensorType) -> Array | None:
    """The value of index arithmetic in each cell of a generate, truncated. None for anything else."""
    if isinstance(position, str) or position.side:
        return None
    values: dict[Node, Array] = {}
    for node in postorder([position]):
        if isinstance(node, Number):
            values[node] = np.full((1,) * len(generated.names), node.value)
        elif isinstance(node, Index) and node.name in generated.names:
            shape = [size if name == node.name else 1 for name, size in generated.indexed.items()]
            values[node] = np.arange(generated.indexed[node.name], dtype=np.float64).reshape(shape)
        elif isinstance(node, Call) and node.function in _INDEX_ARITHMETIC:
            with np.errstate(all="ignore"):
                values[node] = _INDEX_ARITHMETIC[node.function](*(values[operand] for operand in node.operands))
        elif isinstance(node, If):  # the printer's guard against negative positions
            condition, then, otherwise = (values[operand] for operand in node.operands)
            values[node] = np.where(condition, then, otherwise)
        else:
            return None
    return np.asarray(np.trunc(values[position]))
