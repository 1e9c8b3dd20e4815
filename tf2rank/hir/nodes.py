"""The typed nodes of the HIR.

A node is a dense tensor, as in `ir`, for each value of its free variables. A variable is a row's number or a position
in a list. Some nodes are sequences: any number of such tensors, which only `Item`, `Count` and their like can read.

Besides variables, `free` holds marks, so that what a node rests on is known without a walk.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tf2rank.encoding.interface import Step
from tf2rank.hir.dtypes import FLOATS, cell_of
from tf2rank.ir.nodes import LoopName, Map, Node, Reduce, Side
from tf2rank.ir.program import Limit
from tf2rank.ir.tensor import Array
from tf2rank.ir.types import CellType, tensor_type
from tf2rank.ir.walk import postorder
from tf2rank.savedmodel.checkpoint import release_pages

_ROWS_AT_ONCE = 1 << 16
_numbers = itertools.count()


class Mark(str):
    pass


TYPED = Mark("typed")
OF_BATCH = Mark("of the batch")  # it reads other rows, their number, or noise: no one row determines it
AMBIGUOUS = Mark("ambiguous")


class Typed(Node):
    __slots__ = ("dtype",)

    def __init__(self, dtype: str, dims: Mapping[str, int], operands: Iterable[Node] = (), *marks: str) -> None:
        super().__init__(tensor_type(cell_of(dtype), dims), tuple(operands))
        self.dtype = dtype
        self.free = self.free.union((TYPED, *marks))


def joint_dims(nodes: Iterable[Node]) -> dict[str, int]:
    return {name: size for node in nodes for name, size in node.type.indexed.items()}


class Var(Typed):
    """A whole number from 0, and below `limit` if there is one."""

    __slots__ = ("limit", "name", "names")

    def __init__(self, limit: int | None = None, name: str = "", *marks: str) -> None:
        self.name = Mark(name) if name else LoopName(f"i{next(_numbers)}")
        super().__init__("int64", {}, (), self.name, *marks)
        self.limit = limit
        self.names = frozenset({self.name, Mark(f"own {self.name}")})  # the second: only to say whose features

    def attributes(self) -> Hashable:
        return self.name

    def is_in(self, node: Node) -> bool:
        return not self.names.isdisjoint(node.free)


ROW, EXAMPLE = Var(None, "row"), Var(None, "example")  # a row of the batch, and a document in that row's list
ROW_COUNT, EXAMPLE_COUNT = Var(None, "batch size", OF_BATCH), Var(None, "list size", OF_BATCH)  # at least 1

_OF_ROWS = frozenset({OF_BATCH, ROW.name, EXAMPLE.name})
_QUIET = (ROW.names | EXAMPLE.names | {TYPED, AMBIGUOUS}) - _OF_ROWS


def is_symbolic(node: Node) -> bool:
    """Whether it computes with a variable, or reads the batch. The nodes of a dense model never do."""
    return not node.free <= _QUIET


def reads_batch(node: Node) -> bool:
    """Whether it depends on other rows, or on its own row's place among them."""
    return not _OF_ROWS.isdisjoint(node.free)


def is_constant(node: Node) -> bool:
    """Whether the evaluator can fold it."""
    return not node.side and not node.free


def is_from_features(root: Node) -> bool:
    """Whether exact operations alone make it of one side's features."""
    nodes = postorder([root], skip=lambda node: isinstance(node, Feature))
    is_exact = all(
        not isinstance(node, Reduce | Map | Lookup) and getattr(node, "dtypes", ("",))[0] not in FLOATS
        for node in nodes
    )
    return is_exact and root.side != Side.BOTH


def loop_names(node: Node) -> frozenset[str]:
    return frozenset(name for name in node.free if isinstance(name, LoopName))


class OfRow(Typed):
    """Base of the values that each row has of its own. The operands say of which row."""

    __slots__ = ("rows",)

    def __init__(
        self, dtype: str, dims: Mapping[str, int], side: Side, rows: Sequence[Var], at: Sequence[Node]
    ) -> None:
        super().__init__(dtype, dims, at)
        self.rows, self.side = tuple(rows), side
        for row, given in zip(rows, at, strict=True):
            if given is row:
                self.free = self.free - {row.name} | row.names - {row.name}
        if self.operands != self.rows:
            self.free = self.free.union(*(given.free for given, row in zip(at, rows, strict=True) if given is not row))
            self.free |= frozenset() if self.is_from_first_row else {OF_BATCH}

    @property
    def is_from_first_row(self) -> bool:
        """What comes with the query is the same in each row, so row 0 is as good as the row itself."""
        return self.side == Side.QUERY and self.rows == (ROW,) and getattr(self.operands[0], "value", None) == 0


class Feature(OfRow):
    """What the encoder reads, row-major over `dims`. A list is a sequence."""

    __slots__ = ("dims", "step")

    def __init__(
        self, step: Step, dims: Mapping[str, int], side: Side, rows: Sequence[Var], at: Sequence[Node] | None = None
    ) -> None:
        super().__init__(step.dtype, dims, side, rows, rows if at is None else at)
        self.step, self.dims = step, dict(dims)

    def with_operands(self, operands: Sequence[Node]) -> Feature:
        return Feature(self.step, self.dims, self.side, self.rows, operands)

    def attributes(self) -> Hashable:
        return self.step, tuple(self.dims.items())


class Carried(OfRow):
    """Stands for a loop's state while one turn is traced for all."""

    __slots__ = ("name",)

    def __init__(self, like: Node, dtype: str, rows: Sequence[Var], at: Sequence[Node], name: str = "") -> None:
        super().__init__(dtype, like.type.indexed, Side.BOTH, rows, at)
        self.name = name or Mark(f"state {next(_numbers)}")
        self.free |= {self.name}

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return Carried(self, self.dtype, self.rows, operands, self.name)

    def attributes(self) -> Hashable:
        return self.name


class Literal(Typed):
    """A constant that doubles cannot hold: strings, or large integers. The array has an axis for each of `names`."""

    __slots__ = ("array",)

    def __init__(self, array: Array, names: Sequence[str], dtype: str) -> None:
        super().__init__(dtype, dict(zip(names, array.shape, strict=True)))
        self.array = array.transpose([list(names).index(name) for name in self.type.names])

    def attributes(self) -> Hashable:
        return hashable(self.array), self.type


def hashable(option: object) -> Hashable:
    if isinstance(option, np.ndarray):
        return (option.dtype.str, repr(option.tolist())) if option.size <= 1024 else id(option)
    return id(option) if isinstance(option, Node) else repr(option)


class Apply(Typed):
    """An exact operation on each cell, named as the encoder's step for it is. `dtypes` are those of the operands."""

    __slots__ = ("dtypes", "op", "options")
    __match_args__ = ("op", "operands")

    def __init__(
        self, op: str, operands: Sequence[Node], dtypes: Sequence[str], dtype: str, options: Mapping[str, Any]
    ) -> None:
        super().__init__(dtype, joint_dims(operands), operands)
        self.op, self.dtypes, self.options = op, tuple(dtypes), options

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return Apply(self.op, operands, self.dtypes, self.dtype, self.options)

    def attributes(self) -> Hashable:
        is_index = self.dtype in ("int32", "int64") and self.op in ("select", "minimum", "maximum")
        return self.op, None if is_index else self.dtype, *((k, hashable(v)) for k, v in sorted(self.options.items()))


class Transform(Typed):
    """A step of the encoder on whole sequences, or one that makes a sequence of a string. `example` is that step."""

    __slots__ = ("dims", "example")

    def __init__(self, example: Step, operands: Sequence[Node], dims: Mapping[str, int]) -> None:
        super().__init__(example.dtype, dims, operands)
        self.example, self.dims = example, dict(dims)

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return Transform(self.example, operands, self.dims)

    def attributes(self) -> Hashable:
        return self.example.op, *((k, hashable(v)) for k, v in sorted(self.example.options.items()))


class CrossedBits(Typed):
    """The bucket of a cross, from the bits of a hash's state and of each further value's share of it."""

    __slots__ = ("buckets",)

    def __init__(self, operands: Sequence[Node], buckets: int) -> None:
        super().__init__("int64", {}, operands)
        self.buckets = buckets

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return CrossedBits(operands, self.buckets)

    def attributes(self) -> Hashable:
        return self.buckets


class Sorted(Typed):
    """A sequence in the ascending order of a sequence of keys. Equal keys keep their order."""

    __slots__ = ()

    def __init__(self, sequence: Node, keys: Node) -> None:
        assert isinstance(sequence, Typed)
        super().__init__(sequence.dtype, {}, [sequence, keys])

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return Sorted(*operands)


class Single(Typed):
    """The sequence of one value if the condition holds, and else of none."""

    __slots__ = ()
    __match_args__ = ("operands",)

    def __init__(self, condition: Node, value: Node, dtype: str) -> None:
        super().__init__(dtype, value.type.indexed, (condition, value))

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return Single(operands[0], operands[1], self.dtype)


class Count(Typed):
    """The length of a sequence."""

    __slots__ = ()
    __match_args__ = ("operands",)

    def __init__(self, sequence: Node) -> None:
        super().__init__("int64", {}, [sequence])

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return Count(operands[0])


class Item(Typed):
    """A sequence's item at a position. Outside the sequence it is any value, which nothing may depend on."""

    __slots__ = ()
    __match_args__ = ("operands",)

    def __init__(self, sequence: Node, position: Node) -> None:
        assert isinstance(sequence, Typed)
        super().__init__(sequence.dtype, sequence.type.indexed, (sequence, position))

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return Item(*operands)


class Pick(Typed):
    """A tensor's cells at positions along one of its dimensions, or zeros. Dimensions that both have line up."""

    __slots__ = ("dim",)
    __match_args__ = ("operands", "dim")

    def __init__(self, tensor: Node, dim: str, positions: Node, dtype: str) -> None:
        rest = {name: size for name, size in tensor.type.indexed.items() if name != dim}
        super().__init__(dtype, rest | positions.type.indexed, (tensor, positions))
        self.dim = dim

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return Pick(operands[0], self.dim, operands[1], self.dtype)

    def attributes(self) -> Hashable:
        return self.dim


class Binder(Typed):
    """Base of the nodes whose second operand, the body, is computed for each value of `var` below the first."""

    __slots__ = ("var",)

    def __init__(self, var: Var, count: Node, body: Node, dtype: str, dims: Mapping[str, int]) -> None:
        super().__init__(dtype, dims, (count, body), *([OF_BATCH] if var in (ROW, EXAMPLE) else []))
        self.var = var
        self.free = self.free - var.names | count.free

    def with_body(self, var: Var, count: Node, body: Node) -> Binder:
        raise NotImplementedError

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return self.with_body(self.var, *operands)


class Monoid(NamedTuple):
    """How a fold combines: "sum", "prod", "max", "min", or "concat" for sequences."""

    name: str
    dtype: str
    keeps_nan: bool = False  # a maximum or minimum is NaN if any item is
    distinct: bool = False  # a sum of looked-up rows counts each id once


class Fold(Binder):
    """The bodies combined. Over the rows, it is the one node that stands for a reduction over the batch."""

    __slots__ = ("monoid",)
    __match_args__ = ("monoid", "var", "operands")

    def __init__(self, monoid: Monoid, var: Var, count: Node, body: Node) -> None:
        super().__init__(var, count, body, monoid.dtype, body.type.indexed)
        self.monoid = monoid

    def with_body(self, var: Var, count: Node, body: Node) -> Fold:
        return Fold(self.monoid, var, count, body)

    def attributes(self) -> Hashable:
        return self.monoid._replace(dtype="int64") if self.dtype == "int32" else self.monoid


class Stack(Binder):
    """The bodies along a new dimension. Their number is a constant."""

    __slots__ = ("dim",)
    __match_args__ = ("dim", "var", "operands")

    def __init__(self, dim: str, var: Var, count: Node, body: Node, dtype: str) -> None:
        super().__init__(var, count, body, dtype, body.type.indexed | {dim: int(getattr(count, "value"))})  # noqa: B009
        self.dim = dim

    def with_body(self, var: Var, count: Node, body: Node) -> Stack:
        return Stack(self.dim, var, count, body, self.dtype)

    def attributes(self) -> Hashable:
        return self.dim


class History(Typed):
    """A loop's state at a position in its list. From the list's length on, that is the last of the states."""

    __slots__ = ()
    __match_args__ = ("operands",)

    def __init__(self, position: Node, length: Node, states: Sequence[Node], dtype: str) -> None:
        super().__init__(dtype, joint_dims(states), (position, length, *states))

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return History(operands[0], operands[1], operands[2:], self.dtype)


@dataclass(frozen=True, eq=False)
class Table:
    """Rows to look up by number. Without `cells` row i is one-hot at i, which is too large to write out."""

    row_count: int
    dims: dict[str, int]  # of one row
    cell: CellType
    cells: Array | None = None
    origin: str = ""

    def rows(self, ids: Array) -> Array:
        """A new array with the row for each id, or zeros."""
        dtype = np.float64 if self.cell == "double" else np.float32
        if self.cells is None:
            return np.asarray(ids[:, None] == np.arange(self.row_count), dtype).reshape(-1, *self.dims.values())
        # Going through the table in order, a part at a time, keeps it and its copy from both being in memory.
        rows, order = np.empty((len(ids), *self.cells.shape[1:]), dtype), np.argsort(ids, kind="stable")
        for start in range(0, len(ids), _ROWS_AT_ONCE):
            places = order[start : start + _ROWS_AT_ONCE]
            rows[places] = np.take(self.cells, ids[places], axis=0, mode="clip")
            if len(ids) > _ROWS_AT_ONCE:
                release_pages(self.cells)
        rows[(ids < 0) | (ids >= self.row_count)] = 0
        return rows


class Lookup(Typed):
    """The table's row for each id, or zeros for an id out of range. The ids are the operand."""

    __slots__ = ("table",)
    __match_args__ = ("operands", "table")

    def __init__(self, ids: Node, table: Table, dtype: str) -> None:
        super().__init__(dtype, ids.type.indexed | table.dims, (ids,))
        self.table = table

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return Lookup(operands[0], self.table, self.dtype)

    def attributes(self) -> Hashable:
        return self.table


class Provided(Typed):
    """The first operand, which is right only where the second holds. If it is used, that becomes a check."""

    __slots__ = ("limit", "message")
    __match_args__ = ("operands",)

    def __init__(self, value: Node, holds: Node, message: str, dtype: str, limit: Limit = Limit.BATCH) -> None:
        super().__init__(dtype, value.type.indexed, (value, holds))
        self.message, self.limit = message, limit

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return type(self)(operands[0], operands[1], self.message, self.dtype, self.limit)


class Unwrapped(Provided):
    """An integer that Vespa computes rightly only if it does not overflow. The second operand: where that matters."""

    __slots__ = ()


class Ambiguous(Typed):
    """A value that padding can change, though for most rows it does not. Vespa computes the first operand.

    One operand is the value without any padding, and the other with one padded place.
    """

    __slots__ = ()
    __match_args__ = ("operands",)

    def __init__(self, first: Node, second: Node, dtype: str) -> None:
        super().__init__(dtype, joint_dims([first, second]), (first, second), AMBIGUOUS)

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return Ambiguous(operands[0], operands[1], self.dtype)


class Opaque(Typed):
    """A value that cannot be converted, from `low` to `high`. It harms nothing if it cancels out."""

    __slots__ = ("high", "identity", "low", "reason")

    def __init__(
        self, dtype: str, span: tuple[float, float], reason: str, operands: Sequence[Node] = (), identity: object = None
    ) -> None:
        super().__init__(dtype, joint_dims(operands), operands, OF_BATCH)
        self.low, self.high = span
        self.reason, self.identity = reason, identity or object()

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return type(self)(self.dtype, (self.low, self.high), self.reason, operands, self.identity)

    def attributes(self) -> Hashable:
        return self.identity


class Representative(Opaque):
    """An item's position among the batch's distinct values. The operands: that if it is the first, and whether it is.

    It is good only for reading what was computed from those values, which is the same for the first as for any.
    """

    __slots__ = ()
