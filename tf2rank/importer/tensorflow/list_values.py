"""TensorFlow's lists of tensors, and the counter of a loop over the rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from tf2rank.hir.axes import RowPart
from tf2rank.hir.sizes import Length
from tf2rank.hir.values import Operand, Value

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
class RowList(Value):
    """A list with an element for each row. `element` is the row's own, and so has no axis for these rows."""

    description = "a list with a tensor for each row of the batch"

    rows: RowPart
    element: Operand | None
    dtype: str
    element_shape: PartialShape = None

    # While a loop fills it, only the own row's element is sure to be up to date.
    is_being_filled: bool = False
    origin: object = None  # the same in all lists that come of this one by writes


@dataclass(frozen=True, eq=False)
class Turn(Value):
    """The counter of a loop that takes one turn for each row: the row's number, plus an offset."""

    description = "the row's place in the batch"

    rows: RowPart | None  # None until the loop's condition has told
    offset: int = 0


@dataclass(frozen=True, eq=False)
class RowsLeft(Value):
    """The condition that a `Turn` is less than the number of rows."""

    description = "a test of the row's place in the batch"

    rows: RowPart
