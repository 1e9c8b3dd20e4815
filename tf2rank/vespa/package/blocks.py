"""The blocks of a mapped tensor in a .tbf file: each is its labels, with their lengths, and then its cells."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

import numpy as np

from tf2rank.errors import SetupError
from tf2rank.ir.tensor import Array
from tf2rank.machine.lazy import Routine
from tf2rank.machine.routines import Bytes, OutBytes, OutInts, copy

END_OF_LABEL = 0xFF  # which UTF-8 never holds

_WINDOW_BYTES = 1 << 18
_WORTH_COMPILING = 100_000  # labels


def windows_of_blocks(file: BinaryIO, count: int, block_bytes: int, columns: int) -> Iterator[tuple[Array, bytes]]:
    """The bytes of some blocks' cells, a row for each, and their labels, each followed by `END_OF_LABEL`."""
    window, done, sizes = b"", 0, np.zeros(2, np.int64)
    take = _take_blocks
    if count * columns >= _WORTH_COMPILING:
        with suppress(SetupError):  # a package also opens where no code may be generated
            take = _compiled.compile()
    while done < count:
        if not (more := file.read(max(_WINDOW_BYTES, len(window)))):
            raise ValueError("it is cut short")
        window += more
        cells, text = bytearray(len(window)), bytearray(len(window))
        if taken := take(window, count - done, block_bytes, columns, cells, text, sizes):
            used, text_bytes = sizes.tolist()
            yield np.frombuffer(cells, np.uint8, taken * block_bytes).reshape(taken, -1), bytes(text[:text_bytes])
            window, done = window[used:], done + taken
    if window or file.read(1):
        raise ValueError("it goes on after its last block")


def _take_blocks(
    window: Bytes, most: int, block_bytes: int, columns: int, cells: OutBytes, text: OutBytes, sizes: OutInts
) -> int:
    """Gives the number of whole blocks in the window. `sizes` gets the bytes that they fill in it, and in the text."""
    count = used = written = 0
    while count < most:
        place, end, labels = used, written, 0
        while labels < columns and place < len(window):
            length, start = window[place], place + 1
            if length >= 0x80:
                if place + 4 > len(window):
                    break
                length = (length & 0x7F) << 24 | window[place + 1] << 16 | window[place + 2] << 8 | window[place + 3]
                start = place + 4
            place = start + length
            if place > len(window):
                break
            copy(text, end, window[start:place])
            text[end + length] = END_OF_LABEL
            end, labels = end + length + 1, labels + 1
        if labels < columns or place + block_bytes > len(window):
            break
        copy(cells, count * block_bytes, window[place : place + block_bytes])
        count, used, written = count + 1, place + block_bytes, end
    sizes[0], sizes[1] = used, written
    return count


_compiled = Routine(_take_blocks)
