from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tf2rank.machine.lazy import Routine
from tf2rank.machine.routines import DECLINED, Bytes, Ints, Objects, OutBytes, OutInts, copy, load64, remainder, text_at

OUTSIDE = [-1, -(2**63), 2**63 - 1, 2**61, 2**32]


def _steps(number: int) -> tuple[int, int]:
    count = highest = 0
    while number != 1:
        number, count = 3 * number + 1 if number & 1 else number >> 1, count + 1
        highest = max(highest, number)
    return count, highest


def _longest(numbers: Ints, counts: OutInts) -> int:
    best = 0
    for index in range(1, len(numbers), 2):
        if numbers[index] < 1 or (numbers[index] > 900 and not numbers[index] & 4):
            continue
        if numbers[index] == 999:
            break
        counts[index], highest = _steps(numbers[index])
        best = max(best, highest)
    return best


def test_it_computes_what_python_does_in_any_thread():
    numbers, wanted, routine = np.arange(-10, 20_000), np.zeros(20_010, np.int64), Routine(_longest)
    best = _longest(numbers, wanted)

    def agrees(_):
        counts = np.zeros_like(wanted)
        return routine.run(numbers, counts) == best and np.array_equal(counts, wanted)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(agrees, range(8)))


@Routine
def _touch(way: int, data: Bytes, target: OutBytes, first: int, second: int) -> int:
    if way == 0:
        return data[first]
    if way == 1:
        target[first] = 7
    elif way == 2:
        return len(data[first:second])
    elif way == 3:
        return load64(data, first) & 0xFF
    elif way == 4:
        copy(target, first, data[:second])
    else:
        return remainder(first, second)
    return 0


@pytest.mark.parametrize(("way", "last", "result"), [(0, 9, 9), (1, 9, 0), (2, 4, 0), (3, 2, 2), (4, 6, 0)])
def test_nothing_is_touched_out_of_bounds(way, last, result):
    data, memory = bytes(range(10)), np.zeros(30, np.uint8)
    for first in [last + 1, *OUTSIDE]:
        assert _touch.run(way, data, memory[10:20], first, 4) == DECLINED
    assert not memory.any()
    assert _touch.run(way, data, memory[10:20], last, 4) == result
    assert not memory[:10].any() and not memory[20:].any()


def test_wrong_arguments_are_declined():
    data, target = bytes(10), np.zeros(10, np.uint8)
    assert _touch.run(5, data, target, -1, 10) == (2**64 - 1) % 10
    assert _touch.run(5, data, target, 1, 0) == DECLINED
    for wrong in (data, target[::2], np.zeros(10), None):
        assert _touch.run(1, data, wrong, 0, 0) == DECLINED
    assert _touch.run(0, data, target, 2**64, 0) == _touch.run(0, data, target, "0", 0) == _touch.run() == DECLINED


@Routine
def _size(objects: Objects) -> int:
    text, is_str = text_at(objects, 0)
    return len(text) * 10 + is_str


def test_only_bytes_and_valid_text_are_strings():
    sizes = [_size.run(np.array([item], object)) for item in (b"abc", "é", "\ud800", None, 1, bytearray(2))]
    assert sizes == [30, 21, DECLINED, DECLINED, DECLINED, DECLINED]
    assert _size.run(np.array([8])) == _size.run(np.array([], object)) == DECLINED
