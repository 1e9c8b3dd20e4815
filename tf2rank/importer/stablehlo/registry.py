"""The table of ops, and what a lowering gets to see."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from tf2rank.hir.builders.integers import Integers
from tf2rank.hir.builders.layout import as_lengths
from tf2rank.hir.refusal import Refusal, Undecidable
from tf2rank.hir.sizes import Length
from tf2rank.hir.values import Known, Operand
from tf2rank.importer.stablehlo.tensors import Tensor
from tf2rank.importer.stablehlo.terms import Body, Term
from tf2rank.ir.program import Limit

# Has Python raise, with the message, for a row in which the condition is false.
Check: TypeAlias = Callable[[Operand, str, Limit | None], None]


@dataclass(frozen=True)
class Op:
    """A term whose operands are worked out."""

    term: Term
    tensors: Sequence[Tensor]
    integers: Integers
    check: Check

    # Runs a body on whole tensors, which broadcast. Its results have their common shape.
    apply: Callable[[Body, Sequence[Operand]], list[Operand]]

    @property
    def dtype(self) -> str:
        return self.term.dtype

    def lengths(self, index: int) -> tuple[Length, ...]:
        """An operand that gives sizes, which may have the size of the batch in them."""
        value = self.tensors[index].full
        if not isinstance(value, Known) and not self.term.operands[index].is_constant:
            raise Refusal(
                "a size or a stride depends on the values of the model's inputs, and Vespa needs them fixed. "
                "Make it a constant."
            )
        return tuple(as_lengths(value).array.ravel().tolist())

    def fixed(self, index: int) -> tuple[int, ...]:
        numbers = tuple(length for length in self.lengths(index) if isinstance(length, int))
        if len(numbers) < len(self.lengths(index)):
            raise Undecidable
        return numbers

    @property
    def declared_shape(self) -> tuple[int, ...]:
        """For the ops that tell their result's shape in no other way."""
        return tuple(length or 0 for length in self.term.types[0].shape or ())


Outputs: TypeAlias = Tensor | Operand | Sequence[Tensor | Operand]
Lowering: TypeAlias = Callable[[Op], Outputs]

LOWERINGS: dict[str, Lowering] = {}

# The ops that work cell by cell, and so may occur in a body.
CELLWISE: set[str] = set()


def lowers(*names: str) -> Callable[[Lowering], Lowering]:
    def register(function: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(names, function))
        return function

    return register
