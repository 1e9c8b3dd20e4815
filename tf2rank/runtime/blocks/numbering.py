"""Finds labels in a vocabulary, also from the bytes and integers that they stand for."""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from tf2rank.encoding.column import OBJECT, Column
from tf2rank.encoding.compiled.strings import INT64, pack, packed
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
        if found := self.entries_of(column, drops_empty):
            entries, shift, places = found
            # A sum that overflows is negative, and so is clipped like one below 0, to an entry that is -1.
            return places.take(entries.ravel() + shift, mode="clip") if shift else places.take(entries.ravel())
        values = column.values.ravel()
        return np.where(drops_empty & (values == b""), NO_LABEL, self.find_labels(to_labels(values)))

    def entries_of(self, column: Column, drops_empty: bool = False) -> tuple[Array, int, Array] | None:
        """An entry for each value, a shift, and an array in which the value's place is at their sum.

        A sum outside the array stands for its last cell, which is -1. None if there is too much text for spans.
        """
        if type(column) is Packed or column.values.dtype == OBJECT:
            (table, numbers), strings = self._of_strings, packed(column)
            return (table.find(strings), 0, numbers[drops_empty]) if table and strings else None
        integers, places, shift = self._of_integers
        return integers.find(column.values) if integers else np.ascontiguousarray(column.values, INT64), shift, places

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
    def _of_integers(self) -> tuple[IntegerTable | None, Array, int]:
        """A table and the places of its keys, or else the places by integer, and what to add to get the index."""
        numbers = {}
        for number, label in enumerate(self._labels):
            with suppress(ValueError):
                if str(integer := int(label)) == label and -(2**63) <= integer < 2**63:
                    numbers[integer] = number
        if not numbers or max(map(abs, numbers)) > min(_SPARSEST * len(numbers) + 1000, 2**30):
            return IntegerTable(np.array(list(numbers), np.int64)), np.array([*numbers.values(), -1.0]), 0
        shift = 1 - min(0, *numbers)
        places = np.full(max(numbers) + shift + 2, -1.0)
        places[np.array(list(numbers)) + shift] = list(numbers.values())
        return None, places, shift
