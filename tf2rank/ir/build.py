"""Builders: compound operations, written with the IR's few primitives."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from tf2rank.ir.nodes import (
    Call,
    Cast,
    Concat,
    Constant,
    Create,
    Generate,
    If,
    Index,
    LoopName,
    Map,
    MapSubspaces,
    Node,
    Number,
    Parameter,
    Reduce,
    Rename,
    Slice,
    as_node,
)
from tf2rank.ir.tensor import Array, Tensor
from tf2rank.ir.types import CellType, common_cell, tensor_type

_NAMES = tuple(f"{letter}{digit}" for letter in "defghij" for digit in range(10))


def dimension_names() -> Iterator[str]:
    """d0 to d9, then e0 and on: text order, which is Vespa's order of cells, follows the counting order."""
    return iter(_NAMES)


def first_names(count: int) -> list[str]:
    return list(_NAMES[:count])


def unused_name(taken: Iterable[str]) -> str:
    """A dimension name that is not taken, and that sorts after the taken ones if one of d0 to d9 does."""
    used = set(taken)
    last = max((name for name in dimension_names() if name in used), default="")
    free = [name for name in dimension_names() if name not in used]
    return next((name for name in free if last < name <= "d9"), free[0])


def constant(cells: Array, names: Sequence[str], cell: CellType) -> Node:
    """A constant whose array has one axis for each name. The array is copied only to change its dtype."""
    if not names:
        return Number(float(cells.reshape(())))
    result_type = tensor_type(cell, zip(names, cells.shape, strict=True))
    ordered = cells.transpose([list(names).index(name) for name in result_type.names])
    return Constant(Tensor(result_type, ordered.astype(result_type.dtype, copy=False)))


def filled(value: float, sizes: Mapping[str, int], cell: CellType) -> Node:
    scalar = np.array(value, np.float64 if cell == "double" else np.float32)
    return constant(np.broadcast_to(scalar, tuple(sizes.values())), list(sizes), cell)


def positions(name: str, size: int, cell: CellType) -> Node:
    """0, 1, 2... along one dimension."""
    return constant(np.arange(size), [name], cell)


def call(function: str, *operands: Node | float) -> Node:
    return Call(function, *map(as_node, operands))


def where(condition: Node, then: Node | float, otherwise: Node | float) -> Node:
    """A scalar `if`, as used inside lambdas."""
    return If(condition, as_node(then), as_node(otherwise))


def cast(node: Node, cell: CellType) -> Node:
    return node if node.type.is_scalar or node.type.cell == cell else Cast(node, cell)


def rounded_to_float(scalar: Node) -> Node:
    """Scalars are doubles. A tensor of one float cell is the only way to round one."""
    return Reduce(Create(tensor_type("float", {"d0": 1}), [scalar]), "sum")


def rename(node: Node, names: Mapping[str, str]) -> Node:
    """Rename those of the dimensions that the node has."""
    changed = {old: new for old, new in names.items() if old != new and old in node.type.names}
    return Rename(node, changed) if changed else node


def reduce(node: Node, aggregator: str, dimensions: Sequence[str]) -> Node:
    """Unlike in a `Reduce`, no dimensions means none."""
    return Reduce(node, aggregator, dimensions) if dimensions else node


def contract(left: Node, right: Node, dimensions: Sequence[str]) -> Node:
    """The sum of products over the dimensions: every dot, matrix and batched product."""
    return reduce(left * right, "sum", dimensions)


def broadcast(node: Node, sizes: Mapping[str, int], cell: CellType) -> Node:
    """Repeat the node along those of the dimensions that it lacks."""
    missing = {name: size for name, size in sizes.items() if name not in node.type.names}
    return node * filled(1.0, missing, cell) if missing else node


def cellwise(function: Callable[..., Node], *operands: Node) -> Node:
    """Apply a scalar function, which may use `where`, to each cell of one or two operands."""
    is_looped = any(isinstance(name, LoopName) for operand in operands for name in operand.free)
    if all(operand.type.is_scalar for operand in operands) and not is_looped:
        return function(*operands)
    if len(operands) == 2 and isinstance(number := operands[1], Number):
        return cellwise(lambda left: function(left, number), operands[0])
    if len(operands) == 2 and isinstance(number := operands[0], Number):
        return cellwise(lambda right: function(number, right), operands[1])
    return Map(operands, function(*map(Parameter, range(len(operands)))))


def select(condition: Node, then: Node, otherwise: Node) -> Node:
    """Choose cell by cell. What is not chosen does not matter, even if it is NaN."""
    if condition.type.is_scalar and then.type == otherwise.type:
        return If(condition, then, otherwise)
    if condition.type.is_scalar and not then.type.mapped and not otherwise.type.mapped:
        sizes, cell = then.type.indexed | otherwise.type.indexed, common_cell(then.type, otherwise.type)
        spread = [
            filled(n.value, sizes, cell) if isinstance(n, Number) else broadcast(n, sizes, cell)
            for n in (then, otherwise)
        ]
        return If(condition, cast(spread[0], cell), cast(spread[1], cell))
    if isinstance(otherwise, Number):
        return cellwise(lambda chosen, value: If(chosen, value, otherwise), condition, then)
    if isinstance(then, Number):
        return cellwise(lambda chosen, value: If(chosen, then, value), condition, otherwise)
    # A join takes two operands, so each branch is blanked where the other applies.
    return select(condition, then, Number(0)) + select(condition, Number(0), otherwise)


def balanced(parts: Sequence[Node], combine: Callable[[Node, Node], Node]) -> Node:
    """Combine neighbours pairwise, which keeps the expression shallow."""
    level = list(parts)
    while len(level) > 1:
        pairs = [combine(left, right) for left, right in zip(level[::2], level[1::2], strict=False)]
        level = pairs + level[2 * len(pairs) :]
    return level[0]


def concat(parts: Sequence[Node], dimension: str, cell: CellType) -> Node:
    """Any number of parts end to end. Runs of scalars become one literal, since concat would make them doubles."""
    runs: list[Node | list[Node]] = []
    for part in parts:
        if not part.type.is_scalar:
            runs.append(cast(part, cell))
        elif runs and isinstance(runs[-1], list):
            runs[-1].append(part)
        else:
            runs.append([part])
    tensors = [Create(tensor_type(cell, {dimension: len(run)}), run) if isinstance(run, list) else run for run in runs]
    return balanced(tensors, lambda left, right: Concat(left, right, dimension))


def stacked(parts: list[Node], sizes: Mapping[str, int], cell: CellType) -> Node:
    """The parts, in row-major order, along new dimensions."""
    for name, size in reversed(list(sizes.items())):
        parts = [concat(parts[start : start + size], name, cell) for start in range(0, len(parts), size)]
    return parts[0]


def view(source: Node, sizes: Mapping[str, int], address: Callable[[dict[str, Node]], Mapping[str, Node]]) -> Node:
    """Rearrange cells: reshape, slice, tile and the like.

    The result has the indexed dimensions `sizes`. Given their `Index` nodes, `address` tells which cell to read. Source
    dimensions that it leaves out, and mapped ones, carry over.
    """
    indexes: dict[str, Node] = {name: Index(name, size) for name, size in sizes.items()}
    chosen = dict(address(indexes))
    if not sizes:
        return Slice(source, chosen)
    kept = {name: size for name, size in source.type.indexed.items() if name not in chosen}
    chosen.update({name: Index(name, size) for name, size in kept.items()})
    result_type = tensor_type(source.type.cell, {**kept, **sizes})
    if not source.type.mapped:
        return Generate(result_type, Slice(source, chosen))
    block = Parameter(0, source.type.without(source.type.mapped))
    return MapSubspaces([source], Generate(result_type, Slice(block, chosen)))


def reshape(source: Node, old: Sequence[str], new: Mapping[str, int]) -> Node:
    """Regroup the dimensions `old`, taken row-major in that order, into the dimensions `new`."""

    def address(indexes: dict[str, Node]) -> dict[str, Node]:
        return unravel(ravel(indexes, new), {name: source.type.indexed[name] for name in old})

    return view(source, new, address)


def ravel(indexes: Mapping[str, Node], sizes: Mapping[str, int]) -> Node:
    """The row-major position of a cell."""
    flat: Node | None = None
    for name, size in sizes.items():
        flat = indexes[name] if flat is None else flat * size + indexes[name]
    return Number(0) if flat is None else flat


def unravel(flat: Node, sizes: Mapping[str, int]) -> dict[str, Node]:
    """The cell at a row-major position."""
    address: dict[str, Node] = {}
    stride = 1
    for remaining, (name, size) in reversed(list(enumerate(sizes.items()))):
        index = flat if stride == 1 else Call("floor", flat / stride)
        address[name] = index % size if remaining else index
        stride *= size
    return address
