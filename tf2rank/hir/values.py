"""The kinds of value that a tensor of the graph can have at conversion."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from tf2rank.hir.axes import Axis, length_of
from tf2rank.hir.dtypes import cell_of, numpy_dtype
from tf2rank.hir.refusal import Problem
from tf2rank.hir.sizes import Length, Size
from tf2rank.ir import build
from tf2rank.ir.nodes import Node
from tf2rank.ir.tensor import Array
from tf2rank.ir.types import CellType


class Value:
    """Base of all that flows along the graph's edges."""

    description = "a value of another kind"


@dataclass(frozen=True, eq=False)
class Known(Value):
    """A tensor that depends on no input's values. An array of objects holds bytes, or lengths and `Size`s."""

    array: Array
    dtype: str
    variable: str | None = None  # the variable that it was read from

    def __post_init__(self) -> None:
        if self.has_sizes and not any(isinstance(item, Size) for item in self.array.flat):
            object.__setattr__(self, "array", self.array.astype(numpy_dtype(self.dtype)))

    @property
    def shape(self) -> tuple[Length, ...]:
        return self.array.shape

    @property
    def rank(self) -> int:
        return self.array.ndim

    @property
    def has_sizes(self) -> bool:
        return self.array.dtype == object and self.dtype != "string"


@dataclass(frozen=True, eq=False)
class Computed(Value):
    """A tensor whose cells a node computes, for each value of the variables of its axes' loops.

    The node may lack dimensions of the axes, and is then the same all along them: broadcasting is free until `full`.
    """

    node: Node
    axes: tuple[Axis, ...]
    dtype: str

    # If it is a concatenation: the axis and the pieces, so that taking it apart again leaves no trace.
    pieces: tuple[int, tuple[Operand, ...]] | None = None

    @property
    def shape(self) -> tuple[Length, ...]:
        return tuple(map(length_of, self.axes))

    @property
    def rank(self) -> int:
        return len(self.axes)

    @property
    def cell(self) -> CellType:
        return cell_of(self.dtype)

    def along(self, dims: dict[str, int]) -> Node:
        """The node, with at least these dimensions."""
        return build.broadcast(self.node, dims, self.cell)


Operand: TypeAlias = Known | Computed


def known(values: object, dtype: str) -> Known:
    """A `Known` from Python numbers, `Size`s, bytes or an array."""
    array = np.asarray(values, dtype=object if dtype == "string" else None)
    return Known(array if array.dtype == object else array.astype(numpy_dtype(dtype), copy=False), dtype)


def zero_of(dtype: str) -> Known:
    return known(b"" if dtype == "string" else 0, dtype)


@dataclass(frozen=True, eq=False)
class Failed(Value):
    """A tensor that cannot be converted. It harms nothing unless an output needs it."""

    problem: Problem | None = None
    causes: tuple[Failed, ...] = ()

    def problems(self) -> list[Problem]:
        found: dict[Problem, None] = {}
        stack, seen = [self], {self}
        while stack:
            failure = stack.pop()
            if failure.problem:
                found[failure.problem] = None
            fresh = [cause for cause in dict.fromkeys(failure.causes) if cause not in seen]
            seen.update(fresh)
            stack.extend(fresh)
        return list(reversed(found))


class Dead(Value):
    """The output of a Switch that is not taken, and all that depends on it."""


DEAD = Dead()


@dataclass(frozen=True, eq=False)
class Guarded(Value):
    """A value behind Switches that depend on the input: it lives only if each condition has the given truth."""

    value: Value
    conditions: tuple[tuple[Node, bool], ...]


@dataclass(eq=False)
class Resource(Value):
    """A variable, table or the like. The model's initialiser may set `contents`."""

    description = "a resource handle"

    name: str  # of the top-level node that makes it
    op: str
    contents: Value | None = None
