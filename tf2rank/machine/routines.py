"""Routines: loops over arrays, written in a subset of Python and run as machine code in which every index is checked.

A routine takes ints and C-contiguous arrays, and returns an int. It gives DECLINED if an index or a slice is out of
bounds, an `assert` fails, or an argument is not of its type, so it cannot touch memory outside its arguments.

The subset has `if`, `while`, `for` over a `range`, tuples, slices, `len`, `min`, `max`, `float`, the functions below,
integer constants of the module, and other functions, which are inlined. It differs from Python in that an int has 64
bits and wraps around, `>>` shifts zeros in, a shift's distance counts modulo 64, and no index counts from the end.
"""

from __future__ import annotations

from typing import Any, TypeAlias

DECLINED = -1
LANES = 8

# The types of arrays. A routine writes only to those whose type starts with Out.
Bytes: TypeAlias = Any
Ints: TypeAlias = Any
Floats: TypeAlias = Any
Doubles: TypeAlias = Any
Objects: TypeAlias = Any  # a NumPy array of them
OutBytes: TypeAlias = Any
OutInts: TypeAlias = Any
OutFloats: TypeAlias = Any
OutDoubles: TypeAlias = Any


def load32(data: Bytes, start: int) -> int:
    """Four bytes as a little-endian number."""
    raise NotImplementedError("it exists only in routines")


def load64(data: Bytes, start: int) -> int:
    """Eight bytes as a little-endian number."""
    raise NotImplementedError("it exists only in routines")


def load_vector(numbers: Floats | Doubles, start: int) -> Any:
    """`LANES` neighbouring numbers as doubles. `+` and `*` of two such vectors work on each lane."""
    raise NotImplementedError("it exists only in routines")


def store_vector(numbers: OutFloats | OutDoubles, start: int, vector: Any) -> None:
    raise NotImplementedError("it exists only in routines")


def remainder(dividend: int, divisor: int) -> int:
    """Of two unsigned numbers."""
    raise NotImplementedError("it exists only in routines")


def copy(target: OutBytes, start: int, source: Bytes) -> None:
    """All of the source, into the target from `start` on. With this one, a routine can also run as Python."""
    target[start : start + len(source)] = source


def text_at(objects: Objects, index: int) -> tuple[Bytes, int]:
    """The content of a bytes object and 0, or the UTF-8 of a str and 1. The routine declines anything else."""
    raise NotImplementedError("it exists only in routines")
