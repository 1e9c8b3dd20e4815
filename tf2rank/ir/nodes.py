"""The nodes of the IR. Each is immutable, checks its operands and knows its type as soon as it is built.

Nodes compare by identity. `operands` lists every child, so one loop walks any graph. The body of a generate is an
operand, in which `Index` nodes stand for the cell's position. A lambda sees only its own parameters, so it is an
attribute and not an operand.
"""

from __future__ import annotations

import enum
from collections.abc import Hashable, Mapping, Sequence
from contextvars import ContextVar
from functools import lru_cache
from typing import Self

from tf2rank.errors import ExpressionError
from tf2rank.ir.graphs import postorder
from tf2rank.ir.tensor import Tensor
from tf2rank.ir.types import SCALAR, CellType, TensorType, common_cell, joined, tensor_type

UNARY_FUNCTIONS = frozenset(
    {"neg", "!", "acos", "asin", "atan", "ceil", "cos", "cosh", "elu", "erf", "exp", "fabs", "floor", "isNan"}
    | {"log", "log10", "relu", "sigmoid", "sin", "sinh", "sqrt", "tan", "tanh"}
)
COMPARISONS = frozenset({"==", "!=", "~=", "<", "<=", ">", ">="})
OPERATORS = COMPARISONS | {"+", "-", "*", "/", "%", "&&", "||"}
BINARY_FUNCTIONS = OPERATORS | {"atan2", "bit", "hamming", "ldexp", "max", "min", "pow"}  # fmod is %, ^ is pow
AGGREGATORS = frozenset({"avg", "count", "max", "median", "min", "prod", "sum"})


class Side(enum.IntEnum):
    """What a value depends on. The bits combine."""

    CONSTANT = 0
    QUERY = 1
    DOCUMENT = 2
    BOTH = 3


_SIDES = tuple(Side)
_NO_NAMES: frozenset[str] = frozenset()
_origin: ContextVar[str] = ContextVar("origin", default="")


class originating_in:
    """Mark the nodes built inside as coming from this TensorFlow node, or from this function of a package."""

    __slots__ = ("_token",)  # a class, as `contextmanager` would cost as much as building a node

    def __init__(self, origin: str) -> None:
        self._token = _origin.set(origin)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        _origin.reset(self._token)


class LoopName(str):
    """Among a node's free names: a loop of the importer's, along which a scalar will be spread into a tensor."""


class Node:
    __slots__ = ("free", "operands", "origin", "side", "type")

    type: TensorType
    operands: tuple[Node, ...]
    side: Side
    free: frozenset[str]  # the generate indexes that it reads and does not bind
    origin: str

    def __init__(self, result_type: TensorType, operands: tuple[Node, ...] = ()) -> None:
        side, free = 0, _NO_NAMES
        for operand in operands:
            side |= operand.side
            if operand.free:
                free = free | operand.free
        self.type = result_type
        self.operands = operands
        self.side = _SIDES[side]
        self.free = free
        self.origin = _origin.get()

    def with_operands(self, operands: Sequence[Node]) -> Node:
        """The same operation on other operands."""
        return self

    def attributes(self) -> Hashable:
        """All that tells two nodes of one class with the same operands apart."""
        return ()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.attributes()} {self.type}>"

    def __add__(self, other: Node | float) -> Node:
        return Call("+", self, as_node(other))

    def __radd__(self, other: float) -> Node:
        return Call("+", Number(other), self)

    def __sub__(self, other: Node | float) -> Node:
        return Call("-", self, as_node(other))

    def __rsub__(self, other: float) -> Node:
        return Call("-", Number(other), self)

    def __mul__(self, other: Node | float) -> Node:
        return Call("*", self, as_node(other))

    def __rmul__(self, other: float) -> Node:
        return Call("*", Number(other), self)

    def __truediv__(self, other: Node | float) -> Node:
        return Call("/", self, as_node(other))

    def __rtruediv__(self, other: float) -> Node:
        return Call("/", Number(other), self)

    def __mod__(self, other: Node | float) -> Node:
        return Call("%", self, as_node(other))

    def __neg__(self) -> Node:
        return Call("neg", self)

    def __lt__(self, other: Node | float) -> Node:
        return Call("<", self, as_node(other))

    def __le__(self, other: Node | float) -> Node:
        return Call("<=", self, as_node(other))

    def __gt__(self, other: Node | float) -> Node:
        return Call(">", self, as_node(other))

    def __ge__(self, other: Node | float) -> Node:
        return Call(">=", self, as_node(other))


def as_node(value: Node | float) -> Node:
    return value if isinstance(value, Node) else Number(value)


def _require(condition: object, message: str) -> None:
    if not condition:
        raise ExpressionError(message)


class Input(Node):
    """A value that comes with the query or with the document."""

    __slots__ = ("name",)
    __match_args__ = ("name",)

    def __init__(self, name: str, input_type: TensorType, side: Side = Side.DOCUMENT) -> None:
        super().__init__(input_type)
        self.name = name
        self.side = side

    def attributes(self) -> Hashable:
        return self.name, self.type


class Number(Node):
    __slots__ = ("value",)
    __match_args__ = ("value",)

    def __init__(self, value: float) -> None:
        super().__init__(SCALAR)
        self.value = float(value)

    def attributes(self) -> Hashable:
        return self.value.hex()  # tells -0.0 from 0.0, and makes NaN equal itself


class Constant(Node):
    """A tensor with at least one dimension. A scalar is a `Number`."""

    __slots__ = ("_contents", "tensor")
    __match_args__ = ("tensor",)

    def __init__(self, tensor: Tensor) -> None:
        super().__init__(tensor.type)
        self.tensor = tensor
        self._contents = _Contents(tensor)

    def attributes(self) -> Hashable:
        return self._contents


class _Contents:
    """Compares tensors by value, and hashes a sample so that large weights are seldom read."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor
        self._hash = 0

    def __hash__(self) -> int:
        cells = self.tensor.cells
        self._hash = self._hash or hash((self.tensor.type, cells.flat[:: cells.size // 61 + 1].tobytes()))
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Contents):
            return False
        mine, theirs = self.tensor, other.tensor
        if mine.type != theirs.type or mine.cells.shape != theirs.cells.shape:
            return False
        bits = f"u{mine.cells.itemsize}"
        same_cells = mine.cells is theirs.cells or bool((mine.cells.view(bits) == theirs.cells.view(bits)).all())
        return same_cells and all(a is b or list(a) == list(b) for a, b in zip(mine.labels, theirs.labels, strict=True))

    def __repr__(self) -> str:
        return f"{self.tensor.cells.size} cells"


class Index(Node):
    """Inside a generate: the position along one of its dimensions."""

    __slots__ = ("name", "size")
    __match_args__ = ("name", "size")

    def __init__(self, name: str, size: int) -> None:
        super().__init__(SCALAR)
        self.name = name
        self.size = size
        self.free = frozenset((name,))

    def attributes(self) -> Hashable:
        return self.name, self.size


class Parameter(Node):
    """Inside a lambda: its first or second argument."""

    __slots__ = ("position",)
    __match_args__ = ("position",)

    def __init__(self, position: int, parameter_type: TensorType = SCALAR) -> None:
        super().__init__(parameter_type)
        self.position = position
        self.side = Side.BOTH  # never a constant

    def attributes(self) -> Hashable:
        return self.position, self.type


class Call(Node):
    """A built-in function or operator, applied to each cell. Two operands are joined."""

    __slots__ = ("function",)
    __match_args__ = ("function", "operands")

    def __init__(self, function: str, *operands: Node) -> None:
        if len(operands) == 2 and function in BINARY_FUNCTIONS:
            super().__init__(joined(operands[0].type, operands[1].type), operands)
        elif len(operands) == 1 and function in UNARY_FUNCTIONS:
            super().__init__(operands[0].type.decayed(), operands)
        else:
            raise ExpressionError(f"there is no function {function} of {len(operands)} arguments")
        self.function = function

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return Call(self.function, *operands)

    def attributes(self) -> Hashable:
        return self.function


class Member(Node):
    """1 for each cell that equals one of the values: Vespa's `in`."""

    __slots__ = ("values",)

    def __init__(self, operand: Node, values: Sequence[float]) -> None:
        super().__init__(operand.type.decayed(), (operand,))
        self.values = tuple(map(float, values))

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return Member(operands[0], self.values)

    def attributes(self) -> Hashable:
        return self.values


class If(Node):
    """One of two values of the same type, chosen by a scalar. `probability` is how often the first is chosen."""

    __slots__ = ("probability",)
    __match_args__ = ("operands",)

    def __init__(self, condition: Node, then: Node, otherwise: Node, probability: float | None = None) -> None:
        if then.type is not otherwise.type and then.type != otherwise.type:
            raise ExpressionError(f"the branches of an if have different types: {then.type} and {otherwise.type}")
        if condition.type.dimensions:
            raise ExpressionError(f"the condition of an if must be a number, not {condition.type}")
        super().__init__(then.type, (condition, then, otherwise))
        self.probability = probability

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return If(operands[0], operands[1], operands[2], self.probability)

    def attributes(self) -> Hashable:
        return self.probability


class WithLambda(Node):
    """Base of the nodes that apply `body`, an expression of `Parameter`s and numbers."""

    __slots__ = ("_structure", "body")
    __match_args__ = ("operands", "body")

    def __init__(self, operands: Sequence[Node], body: Node) -> None:
        super().__init__(self._result_type([operand.type for operand in operands], body.type), tuple(operands))
        self.body = body
        self._structure: Hashable = None

    def _result_type(self, operands: list[TensorType], body: TensorType) -> TensorType:
        raise NotImplementedError

    def with_operands(self, operands: Sequence[Node]) -> Self:
        other = type(self)(operands, self.body)
        other._structure = self._structure
        return other

    def attributes(self) -> Hashable:
        if self._structure is None:
            self._structure = _lambda_structure(self.body)
        return self._structure


@lru_cache(maxsize=64)  # each layer of a network has the same activation
def _lambda_structure(body: Node) -> Hashable:
    return frozenset([structure([body])])  # unlike a tuple, it keeps its hash


class Map(WithLambda):
    """A scalar lambda on each cell of one operand (`map`) or of two joined ones (`join`). It runs in double."""

    __slots__ = ()

    def _result_type(self, operands: list[TensorType], body: TensorType) -> TensorType:
        _require(body.is_scalar, "the lambda of a map or join must give a number")
        return joined(operands[0], operands[-1])


class Merge(WithLambda):
    """The union of two tensors with the same dimensions, with the lambda where both have a cell."""

    __slots__ = ()

    def _result_type(self, operands: list[TensorType], body: TensorType) -> TensorType:
        left, right = operands
        _require(left.dimensions == right.dimensions, f"cannot merge {left} with {right}")
        _require(body.is_scalar, "the lambda of a merge must give a number")
        return joined(left, right)


class MapSubspaces(WithLambda):
    """The lambda on each dense block."""

    __slots__ = ()

    def _result_type(self, operands: list[TensorType], body: TensorType) -> TensorType:
        _require(not body.mapped, f"the lambda of map_subspaces must give a dense tensor, not {body}")
        cell = operands[0].decayed().cell if body.is_scalar else body.cell
        return tensor_type(cell, [*((name, None) for name in operands[0].mapped), *body.dimensions])


class FilterSubspaces(WithLambda):
    """The dense blocks for which the lambda is true."""

    __slots__ = ()

    def _result_type(self, operands: list[TensorType], body: TensorType) -> TensorType:
        _require(operands[0].mapped, f"filter_subspaces needs a mapped dimension, which {operands[0]} lacks")
        return operands[0]


class Reduce(Node):
    """Aggregates the named dimensions away. Naming none means all."""

    __slots__ = ("aggregator", "dimensions")
    __match_args__ = ("operands", "aggregator", "dimensions")

    def __init__(self, operand: Node, aggregator: str, dimensions: Sequence[str] = ()) -> None:
        _require(aggregator in AGGREGATORS, f"there is no aggregator {aggregator}")
        if not set(dimensions) <= set(operand.type.names):
            raise ExpressionError(f"cannot reduce {operand.type} over {', '.join(dimensions)}")
        self.aggregator = aggregator
        self.dimensions = tuple(sorted(set(dimensions))) or operand.type.names
        super().__init__(operand.type.without(self.dimensions).decayed(), (operand,))

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return Reduce(operands[0], self.aggregator, self.dimensions)

    def attributes(self) -> Hashable:
        return self.aggregator, self.dimensions


class Rename(Node):
    """Renames dimensions, all at once. Where that changes their order it is a transpose."""

    __slots__ = ("names",)
    __match_args__ = ("operands", "names")

    def __init__(self, operand: Node, names: Mapping[str, str]) -> None:
        if not names or not set(names) <= set(operand.type.names):
            raise ExpressionError(f"cannot rename ({', '.join(names)}) in {operand.type}")
        renamed = [(names.get(name, name), size) for name, size in operand.type.dimensions]
        super().__init__(tensor_type(operand.type.cell, renamed), (operand,))
        self.names = dict(sorted(names.items()))

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return Rename(operands[0], self.names)

    def attributes(self) -> Hashable:
        return tuple(self.names.items())


class Concat(Node):
    """Two tensors end to end along an indexed dimension. An operand without it counts as size 1."""

    __slots__ = ("dimension",)
    __match_args__ = ("operands", "dimension")

    def __init__(self, left: Node, right: Node, dimension: str) -> None:
        if dimension in left.type.mapped + right.type.mapped:
            raise ExpressionError(f"cannot concatenate along the mapped dimension {dimension}")
        others = joined(left.type.without([dimension]), right.type.without([dimension]))
        size = left.type.indexed.get(dimension, 1) + right.type.indexed.get(dimension, 1)
        cell = common_cell(left.type, right.type)
        super().__init__(tensor_type(cell, [*others.dimensions, (dimension, size)]), (left, right))
        self.dimension = dimension

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return Concat(operands[0], operands[1], self.dimension)

    def attributes(self) -> Hashable:
        return self.dimension


class Slice(Node):
    """Picks a position in some dimensions and removes them. What is not there reads as zeros.

    A position is a scalar node, truncated toward zero, or for a mapped dimension also a label. The operands are the
    tensor and then the nodes among the positions.
    """

    __slots__ = ("address",)

    def __init__(self, operand: Node, address: Mapping[str, Node | str]) -> None:
        if not address or not set(address) <= set(operand.type.names):
            raise ExpressionError(f"cannot slice {operand.type} by ({', '.join(address)})")
        self.address = {name: address[name] for name in sorted(address)}
        for name, position in self.address.items():
            fits = name in operand.type.mapped if isinstance(position, str) else position.type.is_scalar
            _require(fits, f"the position in dimension {name} of a slice must be a number")
        positions = [position for position in self.address.values() if isinstance(position, Node)]
        super().__init__(operand.type.without(address), (operand, *positions))

    def with_operands(self, operands: Sequence[Node]) -> Node:
        positions = iter(operands[1:])
        address = {name: old if isinstance(old, str) else next(positions) for name, old in self.address.items()}
        return Slice(operands[0], address)

    def attributes(self) -> Hashable:
        return tuple((name, old if isinstance(old, str) else None) for name, old in self.address.items())


class Generate(Node):
    """A dense tensor whose cells are a scalar expression of their position."""

    __slots__ = ()
    __match_args__ = ("operands",)

    def __init__(self, result_type: TensorType, body: Node) -> None:
        _require(result_type.dimensions and not result_type.mapped, f"cannot generate {result_type}: it is not dense")
        _require(body.type.is_scalar, "the body of a generate must give a number")
        super().__init__(result_type, (body,))
        self.free = body.free.difference(result_type.names)

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return Generate(self.type, operands[0])

    def attributes(self) -> Hashable:
        return self.type


class Create(Node):
    """A tensor whose cells are listed as scalar expressions, block by block, laid out as in a `Tensor`."""

    __slots__ = ("labels",)
    __match_args__ = ("operands",)

    def __init__(self, result_type: TensorType, cells: Sequence[Node], labels: Sequence[Sequence[str]] = ()) -> None:
        blocks = len(labels[0]) if labels else 1
        fits = len(labels) == len(result_type.mapped) and len(cells) == blocks * result_type.block_size
        _require(fits and result_type.dimensions, f"{len(cells)} cells do not fill {result_type}")
        _require(all(cell.type.is_scalar for cell in cells), "the cells of a tensor must be numbers")
        super().__init__(result_type, tuple(cells))
        self.labels = tuple(map(tuple, labels))

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return Create(self.type, operands, self.labels)

    def attributes(self) -> Hashable:
        return self.type, self.labels


class Cast(Node):
    """Changes the cell type."""

    __slots__ = ()
    __match_args__ = ("operands",)

    def __init__(self, operand: Node, cell: CellType) -> None:
        _require(operand.type.dimensions or cell == "double", f"a number cannot be cast to {cell}")
        super().__init__(operand.type.with_cell(cell), (operand,))

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return Cast(operands[0], self.type.cell)

    def attributes(self) -> Hashable:
        return self.type.cell


class CellOrder(Node):
    """Each cell's rank from 0. Vespa leaves the order of ties open, so the importer never builds one."""

    __slots__ = ("descending",)

    def __init__(self, operand: Node, descending: bool) -> None:
        super().__init__(operand.type.decayed(), (operand,))
        self.descending = descending

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return CellOrder(operands[0], self.descending)

    def attributes(self) -> Hashable:
        return self.descending


def structure(roots: Sequence[Node]) -> Hashable:
    """A value that is equal for graphs that compute the same things in the same way, whatever nodes they share."""
    numbers: dict[object, int] = {}
    number_of: dict[Node, int] = {}
    for node in postorder(roots):
        key = (type(node), node.attributes(), tuple(number_of[operand] for operand in node.operands))
        number_of[node] = numbers.setdefault(key, len(numbers))
    return tuple(numbers), tuple(number_of[root] for root in roots)
