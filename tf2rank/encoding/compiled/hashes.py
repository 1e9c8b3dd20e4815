"""TensorFlow's string hashes and its hashed cross. With 0 buckets, a routine gives all 64 bits."""

from __future__ import annotations

from tf2rank.encoding.compiled.lists import bounds_of
from tf2rank.encoding.compiled.strings import string_at
from tf2rank.encoding.steps.hashes import DEFAULT_SEED, MULTIPLIER
from tf2rank.machine.lazy import Routine
from tf2rank.machine.routines import Bytes, Ints, OutBytes, OutInts, copy, load32, load64, remainder

_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F


def _right(number: int, distance: int) -> int:
    return number >> distance | number << 64 - distance


def _mix(number: int) -> int:
    return number ^ number >> 47


def _bucket(hashed: int, buckets: int) -> int:
    return remainder(hashed, buckets) if buckets else hashed


def _tail(text: Bytes) -> int:
    """The bytes after the last whole word, as a little-endian number."""
    word = 0
    for place in range(len(text) >> 3 << 3, len(text)):
        word |= text[place] << 8 * place
    return word


def _pair(first: int, second: int, factor: int) -> int:
    return _mix((second ^ _mix((first ^ second) * factor)) * factor) * factor


def _farm_up_to_16(text: Bytes) -> int:
    length = len(text)
    factor = _K2 + 2 * length
    if length >= 8:
        head, end = load64(text, 0) + _K2, load64(text, length - 8)
        return _pair(_right(end, 37) * factor + head, (_right(head, 25) + end) * factor, factor)
    if length >= 4:
        return _pair(length + (load32(text, 0) << 3), load32(text, length - 4), factor)
    if length:
        return _mix((text[0] + (text[length >> 1] << 8)) * _K2 ^ (length + (text[length - 1] << 2)) * _K0) * _K2
    return _K2


def _farm_up_to_64(text: Bytes) -> int:
    length = len(text)
    factor = _K2 + 2 * length
    a, b = load64(text, 0) * (_K1 if length <= 32 else _K2), load64(text, 8)
    c, d = load64(text, length - 8) * factor, load64(text, length - 16) * _K2
    y = _right(a + b, 43) + _right(c, 30) + d
    z = _pair(y, a + _right(b + _K2, 18) + c, factor)
    if length <= 32:
        return z
    e, f = load64(text, 16) * factor, load64(text, 24)
    g, h = (y + load64(text, length - 32)) * factor, (z + load64(text, length - 24)) * factor
    return _pair(_right(e + f, 43) + _right(g, 30) + h, e + _right(f + a, 18) + g, factor)


def _absorb(block: Bytes, first: int, second: int) -> tuple[int, int]:
    first += load64(block, 0)
    total = first + load64(block, 8) + load64(block, 16)
    return total + load64(block, 24), _right(second + first + load64(block, 24), 21) + _right(total, 44) + first


def _farm_long(text: Bytes) -> int:
    """Blocks of 64 bytes. The last is the string's end, whatever it overlaps, and has other factors."""
    x, y = 81 * _K2 + load64(text, 0), 81 * _K1 + 113
    z = _mix(y * _K2 + 113) * _K2
    v0 = v1 = w0 = w1 = 0
    factor, weight = _K1, 1
    for start in range(0, len(text), 64):
        if start + 64 >= len(text):
            factor, weight = _K1 + ((z & 0xFF) << 1), 9
            w0 += len(text) - 1 & 63
            v0 += w0
            w0 += v0
        block = text[min(start, len(text) - 64) :][:64]
        x = _right(x + y + v0 + load64(block, 8), 37) * factor ^ w1 * weight
        y = _right(y + v1 + load64(block, 48), 42) * factor + v0 * weight + load64(block, 40)
        z = _right(z + w0, 33) * factor
        v0, v1 = _absorb(block, v1 * factor, x + w0)
        w0, w1 = _absorb(block[32:], z + w1, y + load64(block, 16))
        x, z = z, x
    return _pair(_pair(v0, w0, factor) + _mix(y) * _K0 + z, _pair(v1, w1, factor) + x, factor)


@Routine
def farm(data: Bytes, spans: Ints, hashes: OutInts, buckets: int) -> int:
    """FarmHash's Fingerprint64."""
    for index in range(len(spans)):
        text = string_at(data, spans[index])
        if len(text) <= 16:
            hashed = _farm_up_to_16(text)
        else:
            hashed = _farm_up_to_64(text) if len(text) <= 64 else _farm_long(text)
        hashes[index] = _bucket(hashed, buckets)
    return 0


@Routine
def murmur(data: Bytes, spans: Ints, hashes: OutInts, buckets: int) -> int:
    """MurmurHash64A."""
    for index in range(len(spans)):
        text = string_at(data, spans[index])
        state = DEFAULT_SEED ^ len(text) * MULTIPLIER
        for start in range(0, len(text) - 7, 8):
            state = (state ^ _share(load64(text, start))) * MULTIPLIER
        if len(text) & 7:
            state = (state ^ _tail(text)) * MULTIPLIER
        hashes[index] = _bucket(_mix(_mix(state) * MULTIPLIER), buckets)
    return 0


def _sip_rounds(a: int, b: int, c: int, d: int, count: int) -> tuple[int, int, int, int]:
    for _ in range(count):
        a, c = a + b, c + d
        b, d = _right(b, 51) ^ a, _right(d, 48) ^ c
        a, c = _right(a, 32) + d, c + b
        b, d = _right(b, 47) ^ c, _right(d, 43) ^ a
        c = _right(c, 32)
    return a, b, c, d


@Routine
def sip(data: Bytes, spans: Ints, hashes: OutInts, buckets: int, key: Ints) -> int:
    """SipHash-2-4."""
    for index in range(len(spans)):
        text = string_at(data, spans[index])
        a, b = key[0] ^ 0x736F6D6570736575, key[1] ^ 0x646F72616E646F6D
        c, d = key[0] ^ 0x6C7967656E657261, key[1] ^ 0x7465646279746573
        for start in range(0, len(text) + 1, 8):
            word = load64(text, start) if start + 8 <= len(text) else _tail(text) | len(text) << 56
            a, b, c, d = _sip_rounds(a, b, c, d ^ word, 2)
            a ^= word
        a, b, c, d = _sip_rounds(a, b, c ^ 0xFF, d, 4)
        hashes[index] = _bucket(a ^ b ^ c ^ d, buckets)
    return 0


def _share(fingerprint: int) -> int:
    return _mix(fingerprint * MULTIPLIER) * MULTIPLIER


def _folded(state: int, fingerprint: int) -> int:
    return _mix(_mix((state ^ MULTIPLIER ^ _share(fingerprint)) * MULTIPLIER) * MULTIPLIER)


@Routine
def fold_into_seed(seed: Ints, fingerprints: Ints, states: OutInts, buckets: int) -> int:
    for index in range(len(fingerprints)):
        states[index] = _bucket(_folded(seed[0], fingerprints[index]), buckets)
    return 0


def _row(values: Ints, splits: Ints, row: int) -> Ints:
    start, stop = bounds_of(splits, row)
    return values[start:stop]


@Routine
def fold_pairs(
    states: Ints, state_splits: Ints, fingerprints: Ints, splits: Ints, rows: int, folded: OutInts, buckets: int
) -> int:
    count = 0
    for row in range(rows):
        lefts, rights = _row(states, state_splits, row), _row(fingerprints, splits, row)
        for left in range(len(lefts)):
            for right in range(len(rights)):
                folded[count] = _bucket(_folded(lefts[left], rights[right]), buckets)
                count += 1
    return count


@Routine
def bits(words: Ints, as_shares: int, octets: Bytes, cells: OutBytes) -> int:
    """64 floats for each word, the lowest bit first. `octets` holds the eight floats of each byte."""
    for index in range(len(words)):
        word = _share(words[index]) if as_shares else words[index]
        for place in range(8):
            copy(cells, (index * 8 + place) * 32, octets[(word >> 8 * place & 255) * 32 :][:32])
    return 0
