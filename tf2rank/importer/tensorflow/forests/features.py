"""From the inference op's tensors, one for each type of column, to one node for each feature."""

from collections.abc import Sequence
from dataclasses import dataclass

from tf2rank.encoding.interface import POSITION
from tf2rank.hir.axes import Axis, Entries
from tf2rank.hir.builders.elementwise import both, compare, elementwise, select
from tf2rank.hir.builders.gathering import one_hot
from tf2rank.hir.builders.last_bit import to_last_bit
from tf2rank.hir.builders.layout import as_computed, require_small
from tf2rank.hir.builders.movement import take
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import Computed, Operand, known
from tf2rank.importer.tensorflow.forests.files import Forest
from tf2rank.ir import build
from tf2rank.ir.nodes import Node, Number, Slice
from tf2rank.lowering.sums import sum_over

# The types of column.
NUMERICAL, CATEGORICAL, CATEGORICAL_SET, BOOLEAN, DISCRETIZED = 1, 4, 5, 7, 9
_MATRIX_OF_TYPE = {NUMERICAL: 0, DISCRETIZED: 0, BOOLEAN: 1, CATEGORICAL: 2, CATEGORICAL_SET: 3}

MISSING = -1  # as a category. 0 stands for all that the dictionary lacks.


@dataclass(frozen=True)
class Bag:
    """A categorical set."""

    counts: Node  # of each category from MISSING up
    is_missing: Node

    def count(self, category: int) -> Node:
        return Slice(self.counts, {self.counts.type.names[0]: Number(category - MISSING)})


class Features:
    def __init__(self, forest: Forest, matrices: Sequence[Operand], sets: Sequence[Computed]) -> None:
        """`matrices` hold the numerical, the boolean and the categorical features, each as [rows, features]."""
        self._forest, self._matrices, self._sets = forest, matrices, sets
        self._places: dict[int, tuple[int, int]] = {}
        widths = [0, 0, 0, 0]
        for index in forest.header.input_features:
            column = forest.columns[index]
            if (matrix := _MATRIX_OF_TYPE.get(column.type)) is None:
                raise Refusal(f"the feature {column.name!r} has a type that the op does not take. Train without it.")
            self._places[index] = matrix, widths[matrix]
            widths[matrix] += 1
        given = [*(matrix.shape[1] for matrix in matrices), len(sets)]
        if given != widths:
            raise Refusal(f"it passes {given} features of each type to a forest that takes {widths}. Export it again.")
        rows = [as_computed(matrix).axes[0] for matrix in matrices if matrix.shape[1]]
        rows += [_entries(items).places[0] for items in sets]
        self.rows: Axis = rows[0] if rows else ()

    def __contains__(self, index: int) -> bool:
        return index in self._places

    def scalar(self, index: int) -> Node:
        """A float32 with NaN for missing, or a category."""
        matrix, place = self._places[index]
        value = take(self._matrices[matrix], 1, place)
        if self._forest.columns[index].type == CATEGORICAL:
            value = self._within_dictionary(index, value)
        node = as_computed(value, compact=True).node
        if not node.type.is_scalar:
            raise Refusal(
                "it runs the forest several times for one document, and a forest in Vespa runs once. "
                "Export a signature with one document in each row."
            )
        return to_last_bit(node, value.dtype)

    def bag(self, index: int) -> Bag:
        items = self._sets[self._places[index][1]]
        depth = self._forest.columns[index].categorical.number_of_unique_values - MISSING
        require_small([depth])
        ids = as_computed(self._within_dictionary(index, items))
        places = elementwise(lambda a, b: a - b, ids, known(MISSING, ids.dtype), exact="subtract")
        counts = sum_over(one_hot(as_computed(places), depth, "float32").node, _entries(items).slots, None, "float")
        return Bag(counts, build.call("==", Slice(ids.node, {POSITION: "0"}), MISSING))

    def _within_dictionary(self, index: int, ids: Operand) -> Operand:
        count = min(self._forest.columns[index].categorical.number_of_unique_values, 2**31 - 1)
        is_known = both(compare(">=", ids, known(MISSING, ids.dtype)), compare("<", ids, known(count, ids.dtype)))
        return select(is_known, ids, known(0, ids.dtype))


def _entries(items: Computed) -> Entries:
    entries = items.axes[0][0] if items.rank == 1 and len(items.axes[0]) == 1 else None
    is_plain = isinstance(entries, Entries) and entries.mask is None and entries.filled is None
    if not isinstance(entries, Entries) or not is_plain or items.node.type.names != (POSITION,):
        raise Refusal("a categorical set must be a ragged input or a split text. Export it in one of those forms.")
    return entries
