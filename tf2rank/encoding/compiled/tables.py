"""Hash tables from strings or integers to their places among some keys. They probe linearly, and are half empty."""

from __future__ import annotations

import numpy as np

from tf2rank.encoding.compiled.strings import INT64, string_at
from tf2rank.encoding.packed import LENGTH_MASK, SPAN_SHIFT, Packed
from tf2rank.ir.tensor import Array
from tf2rank.machine.lazy import Routine
from tf2rank.machine.routines import Bytes, Doubles, Ints, Objects, OutDoubles, OutInts, load32, load64, text_at

_ODD = 0x9E3779B97F4A7C15


def _scrambled(number: int) -> int:
    number = (number ^ number >> 32) * _ODD
    return (number ^ number >> 29) * _ODD


def _last_word(text: Bytes) -> int:
    """With the length, it tells apart all strings of up to eight bytes."""
    length = len(text)
    if length >= 8:
        return load64(text, length - 8)
    if length >= 4:
        return load32(text, 0) | load32(text, length - 4) << 32
    if length:
        return text[0] | text[length >> 1] << 8 | text[length - 1] << 16  # type: ignore[no-any-return]
    return 0


def _slot_of(text: Bytes, data: Bytes, keys: Ints, slots: Ints) -> tuple[int, int]:
    """The slot of this string, or the empty one where it belongs, and its hash.

    A slot holds the hash in its upper half and one more than the key's place in the lower, or 0.
    """
    last = _last_word(text)
    state = len(text)
    for start in range(0, len(text) - 8, 8):
        state = _scrambled(state ^ load64(text, start))
    hashed = _scrambled(state * _ODD ^ last) >> SPAN_SHIFT
    slot = hashed & len(slots) - 1
    while slots[slot]:
        if slots[slot] >> SPAN_SHIFT == hashed:
            key = string_at(data, keys[(slots[slot] & LENGTH_MASK) - 1])
            if len(key) == len(text):
                difference = _last_word(key) ^ last
                for start in range(0, len(text) - 8, 8):
                    difference |= load64(key, start) ^ load64(text, start)
                if not difference:
                    break
        slot = slot + 1 & len(slots) - 1
    return slot, hashed


def place_of(text: Bytes, data: Bytes, keys: Ints, slots: Ints) -> int:
    slot, _ = _slot_of(text, data, keys, slots)
    return (slots[slot] & LENGTH_MASK) - 1  # type: ignore[no-any-return]


@Routine
def _index_strings(data: Bytes, keys: Ints, slots: OutInts) -> int:
    for place in range(len(keys)):
        slot, hashed = _slot_of(string_at(data, keys[place]), data, keys, slots)
        slots[slot] = hashed << SPAN_SHIFT | place + 1
    return 0


@Routine
def _find_strings(data: Bytes, spans: Ints, key_data: Bytes, keys: Ints, slots: Ints, places: OutInts) -> int:
    for index in range(len(spans)):
        places[index] = place_of(string_at(data, spans[index]), key_data, keys, slots)
    return 0


@Routine
def number_objects(objects: Objects, data: Bytes, keys: Ints, slots: Ints, numbers: Doubles, found: OutDoubles) -> int:
    """For each string, the number at its place in a `StringTable`, or else the last one."""
    for index in range(len(objects)):
        text, _ = text_at(objects, index)
        place = place_of(text, data, keys, slots)
        found[index] = numbers[len(keys) if place < 0 else place]
    return 0


def _slot_of_integer(number: int, keys: Ints, slots: Ints) -> int:
    slot = _scrambled(number) >> SPAN_SHIFT & len(slots) - 1
    while slots[slot] and keys[slots[slot] - 1] != number:
        slot = slot + 1 & len(slots) - 1
    return slot


@Routine
def _index_integers(keys: Ints, slots: OutInts) -> int:
    for place in range(len(keys)):
        slots[_slot_of_integer(keys[place], keys, slots)] = place + 1
    return 0


@Routine
def _find_integers(numbers: Ints, keys: Ints, slots: Ints, places: OutInts) -> int:
    for index in range(len(numbers)):
        places[index] = slots[_slot_of_integer(numbers[index], keys, slots)] - 1
    return 0


def _empty_slots(count: int) -> Array:
    return np.zeros(max(1 << (2 * count).bit_length(), 64), INT64)


def _need(outcome: int) -> None:
    if outcome < 0:
        raise AssertionError("a table was given spans or an array that it cannot read")


class StringTable:
    """Of equal keys, the last counts."""

    def __init__(self, keys: Packed) -> None:
        self.arrays = (keys.data, keys.spans, _empty_slots(keys.spans.size))
        _need(_index_strings.run(*self.arrays))

    def find(self, column: Packed) -> Array:
        """Each string's place among the keys, or -1."""
        places = np.empty(column.spans.shape, INT64)
        _need(_find_strings.run(column.data, column.spans, *self.arrays, places))
        return places


class IntegerTable:
    def __init__(self, keys: Array) -> None:
        self._arrays = (np.ascontiguousarray(keys, INT64), _empty_slots(len(keys)))
        _need(_index_integers.run(*self._arrays))

    def find(self, numbers: Array) -> Array:
        places = np.empty(numbers.shape, INT64)
        _need(_find_integers.run(np.ascontiguousarray(numbers, INT64), *self._arrays, places))
        return places
