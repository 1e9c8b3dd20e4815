"""Finds labels in a vocabulary, also from the bytes and integers that they stand for."""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from tf2rank.encoding.column import OBJECT, Column
from tf2rank.encoding.compiled.strings import pack, packed
from tf2rank.encoding.compiled.tables import IntegerTable, StringTable, number_objects
from tf2rank.encoding.labels import indirect_labels, to_labels
from tf2rank.encoding.packed import Packed
from tf2rank.ir.tensor import Array

NO_LABEL = -2  # the place of an empty string, in a field where that is no label at all

_USUAL_WORD = 16  # bytes
_SPARSEST = 8  # whole numbers that fill less of their range than one in this many are not worth an array


class Numbering:
    """Each method gives every value's place among the labels, or -1. Each kind of index is made on first use."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._labels = labels

    @cached_property
    def of_label(self) -> dict[str, int]:
        return {label: number for number, label in enumerate(self._labels)}

    def find_labels(self, labels: Array) -> Array:
        return np.fromiter(map(self.of_label.get, labels.tolist(), itertools.repeat(-1)), np.float64, len(labels))

    def find_values(self, column: Column, drops_empty: bool = False) -> Array:
        """For a column of the strings or integers that the labels stand for."""
        if type(column) is Packed or column.values.dtype == OBJECT:
            table, numbers = self._of_strings
            strings = packed(column)
            if table and strings:
                return numbers[drops_empty].take(table.find(strings).ravel())
            values = column.values.ravel()  # too much text for spans
            return np.where(drops_empty & (values == b""), NO_LABEL, self.find_labels(to_labels(values)))
        integers, places = self._of_integers
        if integers:
            return places.take(integers.find(column.values).ravel())
        # The first and last entries are -1. A sum that overflows is negative, and so is clipped like one below 0.
        return places.take(np.add(column.values.ravel(), 1, dtype=np.int64), mode="clip")

    def find_given(self, values: Array) -> Array | None:
        """As `find_values` with `drops_empty`, for a caller's integers, or objects that need not be strings."""
        if values.dtype is not OBJECT:
            return self.find_values(Column(values)).reshape(values.shape)
        (table, (_, numbers)), found = self._of_strings, np.empty(values.shape)
        return found if table and number_objects.run(values, *table.arrays, numbers, found) == 0 else None

    @cached_property
    def _of_strings(self) -> tuple[StringTable | None, tuple[Array, Array]]:
        """The table, and the numbers of its keys followed by -1: as they are, and with the empty one dropped."""
        count, indirect = len(self._labels), indirect_labels(self._labels)
        spelt = {b"": -1} | {value: number for number, value in indirect.items() if value is not None}
        keys = np.fromiter(itertools.chain(self._labels, spelt), OBJECT, count + len(spelt))
        keys[list(indirect)] = b""  # which a later key hides
        numbers = np.concatenate([np.arange(count), list(spelt.values()), [-1.0]])
        without_empty = numbers.copy()
        without_empty[count] = NO_LABEL
        strings = pack(keys, room=_USUAL_WORD)
        return StringTable(strings) if strings else None, (numbers, without_empty)

    @cached_property
    def _of_integers(self) -> tuple[IntegerTable | None, Array]:
        numbers = {}
        for number, label in enumerate(self._labels):
            with suppress(ValueError):
                if str(integer := int(label)) == label and -(2**63) <= integer < 2**63:
                    numbers[integer] = number
        if not numbers or min(numbers) < 0 or max(numbers) > min(_SPARSEST * len(numbers) + 1000, 2**30):
            return IntegerTable(np.array(list(numbers), np.int64)), np.array([*numbers.values(), -1.0])
        places = np.full(max(numbers) + 3, -1.0)
        places[np.array(list(numbers)) + 1] = list(numbers.values())
        return None, places
