"""Steps that take strings apart into lists, and put lists together. A row's pieces follow each other in one list."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import dropwhile
from operator import methodcaller
from typing import Any

import numpy as np

from tf2rank.encoding.column import DTYPES, OBJECT, Column, each, list_column
from tf2rank.encoding.interface import Step
from tf2rank.encoding.steps.kinds import (
    Prepared,
    Text,
    as_bytes,
    kind,
    need,
    need_dtype,
    need_single_values,
    one_of,
    pointwise,
    whole,
)
from tf2rank.errors import InputError

_ERRORS = ("strict", "replace", "ignore")
_REPLACEMENT = 0xFFFD
_WIDEST_NGRAM = 1000


def pieces_of_each(x: Step, take_apart: Callable[[bytes], Sequence[Any]], dtype: str = "string") -> Prepared:
    need_dtype(x, "string")
    one_string_a_row = x.width == 1 and not x.is_list

    def compute(column: Column) -> Column:
        pieces = list_column(list(map(take_apart, column.values.ravel().tolist())), DTYPES[dtype])
        assert pieces.splits is not None
        return pieces if one_string_a_row else Column(pieces.values, pieces.splits[column.flat()[1]])

    return Prepared(dtype, 1, True, compute)


@kind("split")
def split(x: Step, *, separator: Text = "", max_split: int = -1) -> Prepared:
    """At each separator or, if that is empty, at runs of white space."""
    separator, max_split = as_bytes(separator, "separator"), whole(max_split, "max_split", -(2**31), 2**31)

    def at_first_spaces(text: bytes) -> list[bytes]:
        words = text.split(None, max_split)
        return [*words, b""] if len(words) == max_split else words  # TensorFlow keeps the rest even if it is empty

    if max_split == 0:
        return pieces_of_each(x, lambda text: [text])
    if separator:
        return pieces_of_each(x, methodcaller("split", separator, max_split))
    return pieces_of_each(x, at_first_spaces if max_split > 0 else bytes.split)


@kind("split_any")
def split_any(x: Step, *, delimiters: Text = " ", skip_empty: bool = True) -> Prepared:
    """At each byte that is one of the delimiters or, without any, into single bytes."""
    escaped = re.escape(as_bytes(delimiters, "delimiters"))
    if not escaped:
        return pieces_of_each(x, re.compile(b"(?s).").findall)
    if skip_empty:
        return pieces_of_each(x, re.compile(b"[^%s]+" % escaped).findall)
    at_delimiters = re.compile(b"[%s]" % escaped).split
    return pieces_of_each(x, lambda text: at_delimiters(text) if text else [])


@kind("code_points")
def code_points(
    x: Step, *, errors: Text = "replace", replacement: int = _REPLACEMENT, replace_control: bool = False
) -> Prepared:
    return pieces_of_each(x, _decoder(errors, replacement, replace_control), "int32")


@kind("from_code_point", pointwise=True)
def from_code_point(x: Step, *, errors: Text = "replace", replacement: int = _REPLACEMENT) -> Prepared:
    need_dtype(x, "int32", "int64")
    encode = _encoder(errors, replacement)
    return pointwise("string", lambda values: each(encode, values, OBJECT), x)


@kind("split_characters")
def split_characters(
    x: Step, *, errors: Text = "replace", replacement: int = _REPLACEMENT, replace_control: bool = False
) -> Prepared:
    decode, encode = _decoder(errors, replacement, replace_control), _encoder(errors, replacement)
    single_bytes = re.compile(b"(?s).").findall

    def characters(text: bytes) -> list[bytes]:
        return single_bytes(text) if text.isascii() and not replace_control else list(map(encode, decode(text)))

    return pieces_of_each(x, characters)


def _decoder(errors: Text, replacement: int, replace_control: bool) -> Callable[[bytes], list[int]]:
    errors, replacement = one_of(errors, "errors", _ERRORS), whole(replacement, "replacement", high=0x10FFFF)

    def decode(text: bytes) -> list[int]:
        try:
            points = list(map(ord, text.decode()))
            if not replace_control:
                return points
        except UnicodeDecodeError as error:
            if errors == "strict":
                raise InputError(f"the model refuses {text!r:.80}; give valid UTF-8") from error
            # A U+FFFD that is really there must not be taken for the decoder's mark of an error.
            points = []
            for part in text.split("\ufffd".encode()):
                points += [-1 if c == "\ufffd" else ord(c) for c in part.decode(errors="replace")] + [_REPLACEMENT]
            points.pop()
        lowest = 0x20 if replace_control else 0
        return [point if point >= lowest else replacement for point in points if point >= lowest or errors != "ignore"]

    return decode


def _encoder(errors: Text, replacement: int) -> Callable[[int], bytes]:
    return partial(_encode, one_of(errors, "errors", _ERRORS), whole(replacement, "replacement", high=0x10FFFF))


def _encode(errors: str, replacement: int, point: int) -> bytes:
    if _is_character(point):
        return chr(point).encode()
    if errors == "strict":
        raise InputError(f"the model refuses the code point {point}; give only Unicode characters")
    return b"" if errors == "ignore" else chr(replacement if _is_character(replacement) else _REPLACEMENT).encode()


def _is_character(point: int) -> bool:
    return 0 <= point < 0xD800 or 0xDFFF < point <= 0x10FFFF


@kind("ngrams")
def ngrams(
    x: Step,
    *,
    widths: Sequence[int],
    separator: Text = " ",
    left_pad: Text = "",
    right_pad: Text = "",
    pad_width: int = 0,
    preserve_short: bool = False,
) -> Prepared:
    """All n-grams of each width in turn. A negative pad_width pads as far as each n-gram can reach."""
    need_single_values(x)
    need_dtype(x, "string")
    join = as_bytes(separator, "separator").join
    left, right = [as_bytes(left_pad, "left_pad")], [as_bytes(right_pad, "right_pad")]
    pad_width = whole(pad_width, "pad_width", -(2**31), _WIDEST_NGRAM)
    sizes = [whole(width, "a width", 1, _WIDEST_NGRAM) for width in widths]
    need(sizes or pad_width >= 0 or not preserve_short, "without widths it needs a pad_width")
    pads = [size - 1 if pad_width < 0 else min(pad_width, size - 1) for size in sizes]

    def of_row(tokens: list[bytes]) -> list[bytes]:
        found: list[bytes] = []
        for size, pad in zip(sizes, pads, strict=True):
            padded = left * pad + tokens + right * pad if pad else tokens
            found += padded if size == 1 else map(join, zip(*[padded[start:] for start in range(size)], strict=False))
        if preserve_short and tokens and not found:
            return [join(left * pad_width + tokens + right * pad_width)]
        return found

    def compute(column: Column) -> Column:
        # TensorFlow pads an empty row only if some row of the call has a token.
        return list_column(list(map(of_row, column.by_row())), OBJECT) if len(column.values) else column

    return Prepared("string", 1, True, compute)


@kind("reduce_join")
def reduce_join(x: Step, *, separator: Text = "") -> Prepared:
    """As UnsortedSegmentJoin, which writes no separator until it has written something."""
    need_dtype(x, "string")
    between = as_bytes(separator, "separator")

    def join(items: list[bytes]) -> bytes:
        return between.join(dropwhile(operator.not_, items))

    def compute(column: Column) -> Column:
        return Column(np.fromiter(map(join, column.by_row()), OBJECT, column.row_count).reshape(-1, 1))

    return Prepared("string", 1, False, compute)


@kind("csv_fields")
def csv_fields(x: Step, *, count: int, delimiter: Text = ",", quotes: bool = True, exactly: bool = True) -> Prepared:
    """The first fields of a line, without their quotes. With `exactly`, it must have no more."""
    need_dtype(x, "string")
    need(x.width == 1 and not x.is_list, "it takes one line for each row")
    count, separator = whole(count, "count", low=1), re.escape(as_bytes(delimiter, "delimiter"))
    bare = b'[^%s\r\n"]*' % separator if quotes else b"[^%s\r\n]*" % separator
    field = re.compile(b'(?:"((?:[^"]|"")*)"|(%s))(%s|\\Z)' % (bare, separator))
    plain = re.compile(b"()(%s)(%s|\\Z)" % (bare, separator))

    def fields_of(line: bytes) -> list[bytes]:
        fields: list[bytes] = []
        start, has_more = 0, bool(line)
        while has_more and (exactly or len(fields) < count):
            if (found := (field if quotes else plain).match(line, start)) is None:
                raise InputError(f"{line!r} is no line of CSV; check its quotes and line breaks")
            fields.append(found[2] or (found[1] or b"").replace(b'""', b'"'))
            start, has_more = found.end(), bool(found[3])
        if len(fields) != count:
            raise InputError(f"{line!r} has {len(fields)} fields, and the model reads {count}; correct the line")
        return fields

    def compute(column: Column) -> Column:
        return Column(np.array(list(map(fields_of, column.values.ravel().tolist())), OBJECT).reshape(-1, count))

    return Prepared("string", count, False, compute)
