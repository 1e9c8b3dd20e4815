"""Routines that read records as protobuf's libraries write them: no unknown fields, keys first, and numbers packed.

A cell is a serialized Feature, or a FeatureList. Places count from the start of the data, which holds all records. If
`records` is not empty, it has each row's record in place of the data, and places count from that record's start.
"""

from __future__ import annotations

from tf2rank.encoding.compiled.strings import span_of
from tf2rank.encoding.compiled.tables import place_of
from tf2rank.encoding.packed import LENGTH_MASK, SPAN_SHIFT
from tf2rank.machine.lazy import Routine
from tf2rank.machine.routines import Bytes, Ints, Objects, OutBytes, OutInts, copy, text_at

# The tags of fields 1 to 3 when they are delimited. In a Feature, they are the three kinds of list.
FIRST = STRINGS = 0x0A
SECOND = FLOATS = 0x12
INTEGERS = 0x1A

FEATURE_WORDS = 5  # of the table that `decode` reads: the key's number, the kind, the width, is_list, the default


def _bounds(span: int) -> tuple[int, int]:
    return span >> SPAN_SHIFT, (span >> SPAN_SHIFT) + (span & LENGTH_MASK)


def _varint(data: Bytes, place: int) -> tuple[int, int]:
    """The number, and the place after it."""
    number = shift = 0
    while data[place] >= 0x80:
        assert shift < 63
        number |= (data[place] & 0x7F) << shift
        place, shift = place + 1, shift + 7
    assert shift < 63 or data[place] <= 1
    return number | data[place] << shift, place + 1


def _content(data: Bytes, place: int, end: int) -> tuple[int, int]:
    """The bounds of the delimited field whose tag is at this place, in a message with this end."""
    length, start = data[place + 1], place + 2
    if length >= 0x80:
        length, start = _varint(data, place + 1)
        assert start <= place + 6 and length <= LENGTH_MASK
    assert start + length <= end
    return start, start + length


@Routine
def separate(data: Bytes, messages: Ints, firsts: OutInts, splits: OutInts, seconds: OutInts) -> int:
    """Each message's fields number 1, and its one field number 2 or else 0."""
    count = splits[0] = 0
    for index in range(len(messages)):
        place, end = _bounds(messages[index])
        seconds[index] = 0
        while place < end:
            tag = data[place]
            start, place = _content(data, place, end)
            if tag == FIRST:
                firsts[count] = span_of(start, place)
                count += 1
            else:
                assert tag == SECOND and not seconds[index]
                seconds[index] = span_of(start, place)
        splits[index + 1] = count
    return count


@Routine
def locate(
    data: Bytes,
    records: Objects,
    messages: Ints,
    tag: int,
    other_tag: int,
    key_data: Bytes,
    keys: Ints,
    slots: Ints,
    cells: OutInts,
) -> int:
    """Finds the keys in each message's map under `tag`. `cells` has a row for each key, and is 0 where it is absent.

    Gives a bound on the bytes in the cells.
    """
    size, rows = 0, len(records) + len(messages)
    for row in range(rows):
        if len(records):
            data, _ = text_at(records, row)
        following, message_end = (0, len(data)) if len(records) else _bounds(messages[row])
        while following < message_end:
            found = data[following]
            place, following = _content(data, following, message_end)
            assert found == tag or (found == other_tag and found != 0)
            while found == tag and place < following:
                assert data[place] == FIRST
                entry, place = _content(data, place, following)
                key, key_end = _content(data, entry, place)
                cell, cell_end = _content(data, key_end, place)
                assert data[entry] == FIRST and data[key_end] == SECOND and cell_end == place
                number = place_of(data[key:key_end], key_data, keys, slots)
                if number >= 0:
                    cells[number * rows + row] = span_of(cell, place)
                    size += place - cell
    return size


def _values(data: Bytes, cell: int, kind: int) -> tuple[int, int]:
    """The bounds of the packed numbers in a cell, or of the fields with its strings."""
    place, end = _bounds(cell)
    if place < end:
        assert data[place] == kind
        place, stop = _content(data, place, end)
        assert stop == end
        if place < end and kind != STRINGS:
            assert data[place] == FIRST
            place, stop = _content(data, place, end)
            assert stop == end
    return place, end


@Routine
def decode(
    shared: Bytes,
    records: Objects,
    cells: Ints,
    rows: int,
    features: Ints,
    words: OutInts,
    floats: OutBytes,
    splits: OutInts,
    ends: OutInts,
) -> int:
    """Appends each feature's values to the floats, or to the words: integers, and the spans of strings.

    `splits` has a row for each list feature. `ends` gets the place after each feature's last value.
    """
    word_count = float_count = split_count = 0
    for number in range(len(ends)):
        feature = features[number * FEATURE_WORDS :]
        own, kind, width, is_list = cells[feature[0] * rows :], feature[1], feature[2], feature[3]
        first = count = float_count if kind == FLOATS else word_count
        for row in range(rows):
            if is_list:
                splits[split_count + row] = count - first
            data, is_given = shared, own[row] & LENGTH_MASK
            if is_given and len(records):
                data, _ = text_at(records, row)
            place, end = _values(data, own[row] if is_given else feature[4], kind)
            before = count
            if kind == FLOATS:
                assert not end - place & 3
                copy(floats, 4 * count, data[place:end])
                place, count = end, count + (end - place >> 2)
            while place < end:
                if kind == INTEGERS:
                    words[count], place = _varint(data, place)
                else:
                    assert data[place] == FIRST
                    start, place = _content(data, place, end)
                    words[count] = span_of(start, place)
                count += 1
            assert place == end and (is_list or count - before == width)
        if is_list:
            splits[split_count + rows] = count - first
            split_count += rows + 1
        if kind == FLOATS:
            float_count = count
        else:
            word_count = count
        ends[number] = count
    return 0
