"""How TensorFlow's axes relate to the IR's dimensions.

An axis is the row-major product of its parts. An axis of size 1 has none; [batch * 10] has two. So squeezing,
transposing and most reshaping only regroup parts, and cost nothing.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Literal, TypeAlias

from tf2rank.encoding.interface import Step
from tf2rank.hir import sizes
from tf2rank.hir.sizes import Length, Size
from tf2rank.ir.nodes import Node, Side


@dataclass(frozen=True)
class Dim:
    """An indexed dimension of the IR."""

    name: str
    length: int


@dataclass(frozen=True)
class RowPart:
    """Rows run along it. The IR has no such dimension, as a Program scores one row."""

    name: Literal["batch", "list"]
    fixed_length: int | None = None

    @property
    def length(self) -> Length:
        return Size.of(self, can_be_empty=False) if self.fixed_length is None else self.fixed_length


BATCH = RowPart("batch")
EXAMPLES = RowPart("list")  # the documents in lists of any length


@dataclass(frozen=True)
class Positions:
    """Positions in a row's list of any length: a mapped dimension of the IR.

    TensorFlow pads such an axis to the longest list in the batch. What it pads with is the value's `filler`.
    """

    can_be_empty: ClassVar[bool] = True

    name: str
    # A list of the encoder with an item at each position or, if the items themselves are not at hand, their number.
    source: Step | Node = field(compare=False)
    side: Side = field(compare=False)
    layout: Hashable = None  # tells it from the axes that it does not line up with

    @property
    def length(self) -> Length:
        return Size.of(self, can_be_empty=True)


@dataclass(frozen=True)
class Entries:
    """The entries of a sparse or ragged tensor, which TensorFlow lists along one axis for the whole batch.

    `places` are the axes of the dense tensor that they lie in. A value along the entries keeps the dimensions of those
    axes, out of sight of ordinary ops, and `mask` tells which places hold an entry. So dropping entries moves nothing.
    """

    can_be_empty: ClassVar[bool] = True

    places: tuple[Axis, ...] = field(compare=False)
    slots: tuple[Dim | Positions, ...]  # the parts of `places` along which rows do not run
    mask: Node | None = None
    filled: Axis | None = None  # each index of this axis that had no entry has got one, with the value's `filler`
    # The values whose repeats TensorFlow has dropped here. It will put them back before it reduces.
    deduplicated: Node | None = None

    @property
    def length(self) -> Length:
        return Size.of(self, can_be_empty=True)


Part: TypeAlias = Dim | RowPart | Positions | Entries
Axis: TypeAlias = tuple[Part, ...]


def length_of(axis: Axis) -> Length:
    return axis[0].length if len(axis) == 1 else sizes.product(part.length for part in axis)


def parts_of(axes: Iterable[Axis]) -> list[Part]:
    return [part for axis in axes for part in axis]


def dims_of(axes: Iterable[Axis]) -> dict[str, int]:
    return {part.name: part.length for axis in axes for part in axis if isinstance(part, Dim)}


def is_plain(axis: Axis) -> bool:
    """Whether it is made of indexed dimensions alone."""
    return all(isinstance(part, Dim) for part in axis)


def has_rows(axis: Axis) -> bool:
    """Whether rows run along it, and no lists."""
    return not is_plain(axis) and all(isinstance(part, Dim | RowPart) for part in axis)


def renamed(axes: Iterable[Axis], names: Mapping[str, str]) -> tuple[Axis, ...]:
    return tuple(
        tuple(Dim(names.get(part.name, part.name), part.length) if isinstance(part, Dim) else part for part in axis)
        for axis in axes
    )
