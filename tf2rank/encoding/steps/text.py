"""Steps from each string to another string or a number, and from numbers to strings."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tf2rank.encoding import base64
from tf2rank.encoding.column import DTYPES, INTEGERS, OBJECT, each
from tf2rank.encoding.interface import Step
from tf2rank.encoding.steps.kinds import Prepared, Text, as_bytes, kind, need, need_dtype, one_of, pointwise, whole
from tf2rank.errors import InputError
from tf2rank.ir.tensor import Array

_UNITS = ("BYTE", "UTF8_CHAR")
_TRAILING_BYTES = bytes(range(0x80, 0xC0))
_LONGEST_FORMAT = 10_000


def of_each_string(dtype: str, function: Callable[[bytes], Any], x: Step) -> Prepared:
    need_dtype(x, "string")
    result = DTYPES[dtype]
    return pointwise(dtype, lambda values: each(function, values, result), x)


@kind("lower", pointwise=True)
def lower(x: Step, *, encoding: Text = "") -> Prepared:
    return _change_case(x, encoding, bytes.lower, str.lower)


@kind("upper", pointwise=True)
def upper(x: Step, *, encoding: Text = "") -> Prepared:
    return _change_case(x, encoding, bytes.upper, str.upper)


def _change_case(
    x: Step, encoding: Text, of_ascii: Callable[[bytes], bytes], of_text: Callable[[str], str]
) -> Prepared:
    if one_of(encoding, "encoding", ("", "utf-8")) == "":
        return of_each_string("string", of_ascii, x)
    # TensorFlow hands the text to ICU as a C string, which ends at the first zero byte.
    return of_each_string("string", lambda text: of_text(text.partition(b"\0")[0].decode(errors="replace")).encode(), x)


@kind("strip", pointwise=True)
def strip(x: Step) -> Prepared:
    return of_each_string("string", bytes.strip, x)


@kind("decode_base64", pointwise=True)
def decode_base64(x: Step) -> Prepared:
    return of_each_string("string", base64.decoded, x)


@kind("encode_base64", pointwise=True)
def encode_base64(x: Step, *, pad: bool = False) -> Prepared:
    return of_each_string("string", partial(base64.encoded, pad=pad), x)


@kind("length", pointwise=True)
def length(x: Step, *, unit: Text = "BYTE") -> Prepared:
    if one_of(unit, "unit", _UNITS) == "BYTE":
        return of_each_string("int32", len, x)
    return of_each_string("int32", lambda text: len(text.translate(None, _TRAILING_BYTES)), x)


@kind("substring", pointwise=True)
def substring(x: Step, *, position: int, length: int, unit: Text = "BYTE") -> Prepared:
    position, length = whole(position, "position", -(2**63), 2**63), whole(length, "length", -(2**63), 2**63)

    def start_in(size: int, text: bytes) -> int:
        if abs(position) > size:
            raise InputError(f"the model reads {text!r:.80} from position {position}; give a longer string")
        return position if position >= 0 else size + position

    def of_bytes(text: bytes) -> bytes:
        start = start_in(len(text), text)
        return text[start:] if length < 0 else text[start : start + length]

    def of_characters(text: bytes) -> bytes:
        characters = re.findall(rb"(?s).[\x80-\xbf]*", text)
        start = start_in(len(characters), text)
        if position < 0 and length < 0:
            raise InputError("the model takes a negative number of characters from a string, which TensorFlow refuses")
        return b"".join(characters[start : start + max(length, 0)])

    return of_each_string("string", of_bytes if one_of(unit, "unit", _UNITS) == "BYTE" else of_characters, x)


@kind("join", pointwise=True)
def join(*xs: Step, separator: Text = "") -> Prepared:
    for x in xs:
        need_dtype(x, "string")
    return pointwise("string", partial(joined, as_bytes(separator, "separator")), *xs)


def joined(separator: bytes, *parts: Array) -> Array:
    result = parts[0]
    for part in parts[1:]:
        result = result + np.array(separator, OBJECT) + part if separator else result + part
    return result


@kind("as_string", pointwise=True)
def as_string(
    x: Step, *, precision: int = -1, scientific: bool = False, shortest: bool = False, pad_to: int = -1, fill: Text = ""
) -> Prepared:
    """Each value as C's printf writes it."""
    precision = whole(precision, "precision", -(2**31), _LONGEST_FORMAT)
    pad_to = whole(pad_to, "pad_to", -(2**31), _LONGEST_FORMAT)
    flag = one_of(fill, "fill", ("", " ", "+", "-", "0", "#"))
    is_exact = x.dtype in (*INTEGERS, "bool")
    need(not (scientific and shortest), "it cannot be both scientific and shortest")
    need(not (is_exact and (scientific or shortest or precision >= 0)), f"{x.dtype} has no precision or notation")
    sizes = (str(pad_to) if pad_to > 0 else "") + (f".{precision}" if precision >= 0 else "")

    write: Callable[[Any], bytes]
    if x.dtype == "bool":
        write = (b"false", b"true").__getitem__
    elif x.dtype == "string":
        write = (f"%{flag}{sizes}s" if pad_to > 0 else "%s").encode().__mod__
    elif is_exact:
        write = f"%{flag.strip(' +') if x.dtype.startswith('u') else flag}{sizes}d".encode().__mod__
    else:
        write = partial(_write_float, f"%{flag}{sizes}{'g' if shortest else 'e' if scientific else 'f'}".encode())
    return pointwise("string", lambda values: each(write, values, OBJECT), x)


def _write_float(template: bytes, number: float) -> bytes:
    if math.isfinite(number):
        return template % number
    # Unlike Python, C pads these with spaces and not zeros, and gives NaN its sign.
    text = template.replace(b"%0", b"%") % math.copysign(math.inf, number)
    return text.replace(b"inf", b"nan") if math.isnan(number) else text


@kind("to_number", pointwise=True)
def to_number(x: Step, *, dtype: str = "float32") -> Prepared:
    dtype = one_of(dtype, "dtype", ("float32", "float64", "int32", "int64", "uint32", "uint64"))
    if dtype.startswith("float"):
        return of_each_string(dtype, partial(_read_float, dtype), x)
    limits = np.iinfo(dtype)
    return of_each_string(dtype, partial(_read_integer, dtype, range(limits.min, limits.max + 1)), x)


def _read_integer(dtype: str, allowed: range, text: bytes) -> int:
    match = re.fullmatch(rb"([-+]?)0*(\d{1,20})", text.strip())
    if not match or int(match[1] + match[2]) not in allowed or (match[1] == b"-" and allowed.start == 0):
        raise _not_a_number(text, dtype)
    return int(match[1] + match[2])


def _read_float(dtype: str, text: bytes) -> float:
    digits = text.strip().lower()
    if re.fullmatch(rb"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|inf|infinity|nan)", digits):
        number = float(digits)
    elif re.fullmatch(rb"[-+]?0x(?:[\da-f]+(?:\.[\da-f]*)?|\.[\da-f]+)(?:p[-+]?\d+)?", digits):
        try:
            number = float.fromhex(digits.decode())
        except OverflowError:
            number = -math.inf if digits.startswith(b"-") else math.inf
    else:
        raise _not_a_number(text, dtype)
    return number if dtype == "float64" else _rounded_once(number, digits)


def _rounded_once(number: float, digits: bytes) -> float:
    """A double that rounds to the float32 that is nearest to the digits, of which `number` is the nearest double."""
    halves = math.ldexp(number, 25 - max(math.frexp(number)[1], -125))
    if math.isfinite(number) and halves % 2 == 1 and b"x" not in digits:  # halfway between two floats
        from decimal import Decimal

        if side := Decimal(digits.decode()).compare(Decimal(number)):
            number = math.nextafter(number, math.inf * float(side))
    return math.copysign(math.inf, number) if abs(number) >= 2.0**128 - 2.0**103 else number


def _not_a_number(text: bytes, dtype: str) -> InputError:
    return InputError(f"the model reads {text!r:.80} as a number of type {dtype}, which it is not; give one in digits")
