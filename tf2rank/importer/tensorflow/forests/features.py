"""From the inference op's tensors, one for each type of column, to one node for each feature."""

from collections.abc import Sequence
from dataclasses import dataclass

from tf2rank.hir.axes import Axis
from tf2rank.hir.builders import ragged
from tf2rank.hir.builders.casting import cast
from tf2rank.hir.builders.elementwise import add, both, compare, select, subtract
from tf2rank.hir.builders.gathering import gather, one_hot
from tf2rank.hir.builders.last_bit import to_last_bit
from tf2rank.hir.builders.layout import as_computed, full, require_small
from tf2rank.hir.builders.movement import sliced, take
from tf2rank.hir.builders.ragged import Lists
from tf2rank.hir.builders.reduction import reduce
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import Computed, Operand, known
from tf2rank.importer.tensorflow.forests.files import Forest
from tf2rank.ir.nodes import Node, Number, Slice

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
    def __init__(self, forest: Forest, matrices: Sequence[Operand], sets: Sequence[Operand]) -> None:
        """`matrices` hold the numerical, the boolean and the categorical features, each as [rows, features].

        `sets` is a ragged [rows, features, items]: its values, the splits of the items and those of the features.
        """
        self._forest, self._matrices, self._sets = forest, matrices, sets
        self._places: dict[int, tuple[int, int]] = {}
        widths = [0, 0, 0, 0]
        for index in forest.header.input_features:
            column = forest.columns[index]
            if (matrix := _MATRIX_OF_TYPE.get(column.type)) is None:
                raise Refusal(f"the feature {column.name!r} has a type that the op does not take. Train without it.")
            self._places[index] = matrix, widths[matrix]
            widths[matrix] += 1
        given = [*(matrix.shape[1] for matrix in matrices), widths[3]]
        if given != widths:
            raise Refusal(f"it passes {given} features of each type to a forest that takes {widths}. Export it again.")
        rows = [as_computed(matrix).axes[0] for matrix in matrices if matrix.shape[1]]
        rows += [self._set(0).outer] if widths[3] else []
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

    def _set(self, place: int) -> Lists:
        values, inner, outer = self._sets
        lists = add(cast(sliced(outer, 0, None, -1), "int64"), known(place, "int64"))
        starts, ends = (gather(inner, as_computed(add(lists, known(step, "int64"))), 0) for step in (0, 1))
        return ragged.lists_at(values, starts, subtract(ends, starts))

    def bag(self, index: int) -> Bag:
        lists = self._set(self._places[index][1])
        depth = self._forest.columns[index].categorical.number_of_unique_values - MISSING
        require_small([depth])
        ids = self._within_dictionary(index, Computed(lists.item, (lists.outer, (lists.loop,)), lists.dtype))
        counts = reduce(one_hot(as_computed(subtract(ids, known(MISSING, ids.dtype))), depth, "float32"), "sum", [1])
        is_first = compare("==", Computed(lists.loop.var, ((lists.loop,),), "int64"), known(0, "int64"))
        is_missing = reduce(both(is_first, compare("==", ids, known(MISSING, ids.dtype))), "max", [1])
        return Bag(full(as_computed(counts)), as_computed(is_missing).node)

    def _within_dictionary(self, index: int, ids: Operand) -> Operand:
        count = min(self._forest.columns[index].categorical.number_of_unique_values, 2**31 - 1)
        is_known = both(compare(">=", ids, known(MISSING, ids.dtype)), compare("<", ids, known(count, ids.dtype)))
        return select(is_known, ids, known(0, ids.dtype))
