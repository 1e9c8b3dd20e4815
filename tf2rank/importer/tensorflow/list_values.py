"""TensorFlow's lists of tensors, and the variants in which it passes ragged tensors to loops."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from tf2rank.hir.axes import Axis, Loop, length_of
from tf2rank.hir.sizes import Length
from tf2rank.hir.values import Computed, Operand, Value

# None stands for a length, or for a whole shape, that is left open.
PartialShape: TypeAlias = tuple[Length | None, ...] | None


class Unstacked(NamedTuple):
    """One index of a tensor's first axis, which is cut out only if it is read."""

    source: Operand
    position: int


Item: TypeAlias = Operand | Unstacked | None  # None was never set, and reads as zeros


@dataclass(frozen=True, eq=False)
class TensorList(Value):
    """A TensorList, or the contents of a TensorArray. Its length is known at conversion."""

    description = "a list of tensors"

    items: tuple[Item, ...]
    dtype: str
    element_shape: PartialShape = None
    can_grow: bool = False


@dataclass(frozen=True, eq=False)
class Boxed(Value):
    """A ragged tensor for each cell of `outer`, which is one axis or none. Its parts read that axis's variables."""

    description = "a ragged tensor in a variant"
    dtype = "variant"

    outer: tuple[Axis, ...]
    lengths: tuple[Computed, ...]  # of the rows, on each ragged level
    values: Computed

    @property
    def shape(self) -> tuple[Length, ...]:
        return tuple(map(length_of, self.outer))


@dataclass(frozen=True, eq=False)
class OpenList(Value):
    """A list with an element for each row, or for each position of a list. The element reads the loop's variable."""

    description = "a list of tensors that has no fixed length"

    loop: Loop
    element: Operand | Boxed | None
    dtype: str
    element_shape: PartialShape = None

    # While a loop fills it: the turn's own position, of which alone the element is sure to be up to date.
    own_position: Length | None = None
    is_written: bool = False  # `element` is then that of this position
