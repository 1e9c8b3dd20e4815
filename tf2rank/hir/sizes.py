"""Sizes that are known only when the model runs, such as the batch's, and shape arithmetic on them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class Size:
    """factor * (product of the symbols) + offset. `==` compares spellings; `decide` compares values."""

    symbols: frozenset[tuple[Hashable, int]]  # each with its power
    factor: int = 1
    offset: int = 0
    can_be_empty: bool = False  # a batch has at least one row; a list may have no items

    @staticmethod
    def of(symbol: Hashable, can_be_empty: bool) -> Size:
        return Size(frozenset({(symbol, 1)}), can_be_empty=can_be_empty)

    def __repr__(self) -> str:
        return "None"


Length: TypeAlias = int | Size


class Undecidable(Exception):
    """The answer depends on a size that is not known."""


def _size(powers: Counter[Hashable], factor: int, offset: int, can_be_empty: bool) -> Length:
    symbols = frozenset((+powers).items())
    return Size(symbols, factor, offset, can_be_empty) if symbols and factor else factor + offset


def _powers(size: Size) -> Counter[Hashable]:
    return Counter(dict(size.symbols))


def multiply(left: Length, right: Length) -> Length:
    if not isinstance(left, Size):
        return multiply(right, left) if isinstance(right, Size) else left * right
    if not isinstance(right, Size):
        return _size(_powers(left), left.factor * right, left.offset * right, left.can_be_empty)
    if left.offset or right.offset:
        raise Undecidable
    return _size(_powers(left) + _powers(right), left.factor * right.factor, 0, left.can_be_empty or right.can_be_empty)


def product(lengths: Iterable[Length]) -> Length:
    total: Length = 1
    for length in lengths:
        total = multiply(total, length)
    return total


def divide(whole: Length, part: Length) -> Length | None:
    """The quotient, or None if it is not always a whole number."""
    if not isinstance(whole, Size):
        return None if isinstance(part, Size) or not part or whole % part else whole // part
    taken, factor = (_powers(part), part.factor) if isinstance(part, Size) else (Counter[Hashable](), part)
    if whole.offset or getattr(part, "offset", 0) or not factor or whole.factor % factor or taken - _powers(whole):
        return None
    left = _powers(whole) - taken
    can_be_empty = any(getattr(symbol, "can_be_empty", False) for symbol in left)
    return _size(left, whole.factor // factor, 0, can_be_empty)


def add(left: Length, right: Length) -> Length:
    if not isinstance(left, Size):
        return add(right, left) if isinstance(right, Size) else left + right
    if not isinstance(right, Size):
        return Size(left.symbols, left.factor, left.offset + right, left.can_be_empty)
    if left.symbols != right.symbols:
        raise Undecidable
    return _size(_powers(left), left.factor + right.factor, left.offset + right.offset, left.can_be_empty)


def bounds(length: Length) -> tuple[float, float]:
    if not isinstance(length, Size):
        return length, length
    at_least = length.offset + (0 if length.can_be_empty else length.factor)
    return (at_least, math.inf) if length.factor > 0 else (-math.inf, at_least)


def decide(operation: str, left: Length, right: Length) -> Length:
    """Apply an operation, named as the encoder's steps are, to two lengths."""
    if operation in ("add", "multiply"):
        return add(left, right) if operation == "add" else multiply(left, right)
    if operation in ("floor_div", "truncate_div", "floor_mod", "truncate_mod"):
        if (quotient := divide(left, right)) is not None:
            return quotient if operation.endswith("div") else 0
        raise Undecidable
    difference = add(left, multiply(right, -1))
    low, high = bounds(difference)
    answers: dict[str, list[tuple[bool, Length]]] = {
        "subtract": [(True, difference)],
        "maximum": [(low >= 0, left), (high <= 0, right)],
        "minimum": [(low >= 0, right), (high <= 0, left)],
        "equal": [(low == high == 0, True), (low > 0 or high < 0, False)],
        "not_equal": [(low == high == 0, False), (low > 0 or high < 0, True)],
        "less": [(high < 0, True), (low >= 0, False)],
        "less_equal": [(high <= 0, True), (low > 0, False)],
        "greater": [(low > 0, True), (high <= 0, False)],
        "greater_equal": [(low >= 0, True), (high < 0, False)],
    }
    for holds, answer in answers.get(operation, ()):
        if holds:
            return answer
    raise Undecidable
