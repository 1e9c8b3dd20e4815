"""What finding hands to running."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from tf2rank.ir import nodes as ir
from tf2rank.ir.types import SCALAR, TensorType
from tf2rank.runtime.blocks.numbering import Numbering


class Column(NamedTuple):
    """The labels of an input's blocks in one dimension."""

    input: ir.Node
    dimension: str

    @property
    def axis(self) -> int:
        return self.input.type.mapped.index(self.dimension)


class Space(NamedTuple):
    """In each row, every combination of one block from each input, such that some pairs of labels are equal."""

    inputs: tuple[ir.Node, ...]
    equal: tuple[tuple[Column, Column], ...] = ()


class Distinct(NamedTuple):
    """An assumption: within a row, no two blocks of the space have the same labels in these columns."""

    space: Space
    columns: tuple[Column, ...]


class Position(NamedTuple):
    """The number of each block's label, or -1."""

    column: Column
    numbering: Numbering


# What a block's formula reads: a position, a mapped input's cells, or a dense node's value in the block's row.
Source: TypeAlias = Position | ir.Node


@dataclass(frozen=True, eq=False)
class Recipe:
    space: Space
    formula: ir.Node  # of one block
    sources: Mapping[ir.Node, Source]  # for each input of the formula
    into_rows: Position | str  # each block's place along the first dimension, or how a row's blocks are aggregated
    assumptions: tuple[Distinct, ...]
    is_linear: bool  # it makes no difference if a block of an input is given in parts
    definition: ir.Node  # the same value for the evaluator, in case an assumption fails
    reads: tuple[ir.Node, ...]  # the nodes below the definition that the operands stand for


class LabelPlace(ir.Input):
    """For a field with at most one label in a row: its place in a numbering, -1, or `NO_LABEL`."""

    __slots__ = ("field", "numbering")

    def __init__(self, name: str, field: ir.Input, numbering: Numbering) -> None:
        super().__init__(name, SCALAR, field.side)
        self.field = field.name
        self.numbering = numbering


class FromBlocks(ir.Node):
    """A dense value that is made of blocks. Its operands are mapped inputs and dense values."""

    __slots__ = ("recipe",)

    def __init__(self, result_type: TensorType, operands: Sequence[ir.Node], recipe: Recipe) -> None:
        super().__init__(result_type, tuple(operands))
        self.recipe = recipe

    def with_operands(self, operands: Sequence[ir.Node]) -> ir.Node:
        return FromBlocks(self.type, operands, self.recipe)
