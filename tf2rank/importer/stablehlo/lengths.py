"""What JAX takes for granted of the lengths of lists, which TensorFlow may have padded ahead of the module."""

import re

from tf2rank.hir import sizes
from tf2rank.hir.assumptions import are_equally_long
from tf2rank.hir.axes import loops_of
from tf2rank.hir.builders.elementwise import both, compare, maximum, minimum
from tf2rank.hir.builders.functions import truth_of
from tf2rank.hir.builders.layout import as_computed, as_lengths
from tf2rank.hir.folds import alone
from tf2rank.hir.memo import forget_conclusions
from tf2rank.hir.nodes import Fold, reads_batch
from tf2rank.hir.proofs import assumed_facts, scope_of
from tf2rank.hir.rewriting import calculate
from tf2rank.hir.sizes import Length, Size, linear, node_of
from tf2rank.hir.values import Computed, Operand, known
from tf2rank.importer.stablehlo.registry import Check
from tf2rank.importer.stablehlo.terms import Term
from tf2rank.ir.nodes import originating_in
from tf2rank.ir.program import Limit


def _is_of_padding(length: Length) -> bool:
    return any(isinstance(atom, Fold) and reads_batch(atom) for atom in sizes.atoms_of(length))


def are_one_size(assertion: Term, sides: list[Operand]) -> bool:
    """Two axes that have one symbol get one length, so that their tensors fit together."""
    lengths = [as_lengths(side).array.item() for side in sides if not side.rank]
    with originating_in(assertion.path):
        return len(lengths) == 2 and all(isinstance(each, Size) for each in lengths) and are_equally_long(*lengths)


def require_of_sizes(assertion: Term, condition: Operand, check: Check) -> None:
    """JAX's sizes are at least 1. For a padded list that says nothing of the row, but it keeps position 0 inside."""
    found = re.search(r"Expected[^.]*", str(assertion.attributes.get("error_message", "")))
    expected = f" ({found[0][:200].lower()})" if found else ""
    check(condition, f"JAX exported it for lists of other lengths{expected}; pad or cut the list", None)
    if facts := list(filter(_is_of_padding, scope_of().assuming(as_computed(condition).node).facts)):
        assumed_facts().update(dict.fromkeys(facts))
        forget_conclusions()


def in_own_list(position: Operand, width: Operand, check: Check) -> Operand | None:
    """For one position in a padded list, as in `items[arange(n), last]`.

    JAX counts a negative one from the end of the padding, and clamps to that end. So it must be in the row's list.
    """
    if not isinstance(position, Computed) or reads_batch(position.node) or width.shape != (1,) * width.rank:
        return None
    length, zero = as_lengths(width).array.item(), known(0, position.dtype)
    if not _is_of_padding(length) or (own := alone(node_of(length))) is None:
        return None
    if not all(loop.is_over_rows for loop in loops_of(position.axes)):
        return None
    if truth_of(both(compare(">=", position, zero), compare("<", position, width))):
        return position
    last = known(calculate("maximum", linear(own) - 1, 0), position.dtype)
    is_inside = both(compare(">=", position, zero), compare("<=", position, last))
    check(is_inside, "it reads a position outside the row's own list, so the padding would count", Limit.BATCH)
    return minimum(maximum(position, zero), last)
