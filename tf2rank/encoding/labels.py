"""Strings and integers as the labels of mapped dimensions.

TensorFlow's strings are any bytes; Vespa's are text without control characters and non-characters, and it takes an
empty one for no value. Strings that it cannot hold become the marker followed by their bytes in hexadecimal. So do
strings that start with the marker, which keeps different strings different.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache

import numpy as np

from tf2rank.encoding.column import OBJECT
from tf2rank.ir.tensor import Array

MARKER = "_hex_"
_CONTROLS = bytes(range(32))
_MARKER_AT_START = b"\n" + MARKER.encode()


def to_labels(values: Array) -> Array:
    """An object array of str, of the same shape."""
    return np.fromiter(label_list(values), OBJECT, values.size).reshape(values.shape)


def label_list(values: Array) -> list[str]:
    """The labels of all the values, in row-major order."""
    items = values.ravel().tolist()
    if values.dtype != OBJECT:
        return list(map(str, map(int, items) if values.dtype.kind == "b" else items))
    if len(items) == 1 and items[0].isalnum():
        return [items[0].decode()]
    lines = _as_lines(items)
    labels = lines.decode(errors="surrogateescape").split("\n")[1:-1]
    if len(labels) != len(items):  # some hold a line break, for which another refused character can stand in
        lines = _as_lines([item.replace(b"\n", b"\0") for item in items])
        labels = lines.decode(errors="surrogateescape").split("\n")[1:-1]
    if not _is_plain_ascii(lines, len(items)):
        for index in _refused_lines(lines):
            labels[index] = MARKER + items[index].hex()
    return labels


def are_plain(values: Array) -> bool:
    """Whether each value is its own label, so that it can be fed to Vespa as it is."""
    if values.dtype != OBJECT:
        return True
    lines = _as_lines(values.ravel().tolist())
    if lines.count(b"\n") != values.size + 1:
        return False
    return _is_plain_ascii(lines, values.size) or next(_refused_lines(lines), None) is None


def indirect_labels(labels: Sequence[str]) -> dict[int, bytes | None]:
    """The places of the labels that do not stand for their own text, each with its string if it has one."""
    lines = "\n".join(["", *labels, ""]).encode(errors="surrogatepass")
    if lines.count(b"\n") != len(labels) + 1:
        lines = _as_lines([label.replace("\n", "\0").encode(errors="surrogatepass") for label in labels])
    found: dict[int, bytes | None] = dict.fromkeys(() if _is_plain_ascii(lines, len(labels)) else _refused_lines(lines))
    for place in found:
        with suppress(ValueError):
            value = bytes.fromhex(labels[place][len(MARKER) :])
            found[place] = value if label_list(np.array([value], OBJECT)) == [labels[place]] else None
    return found


def _as_lines(items: list[bytes]) -> bytes:
    """One text with a line break on both sides of each item: searching it is far faster than searching each."""
    return b"\n".join([b"", *items, b""])


def _is_plain_ascii(lines: bytes, count: int) -> bool:
    return (
        lines.isascii()
        and len(lines.translate(None, _CONTROLS)) == len(lines) - count - 1
        and b"\n\n" not in lines
        and _MARKER_AT_START not in lines
    )


def _refused_lines(lines: bytes) -> Iterator[int]:
    text = lines.decode(errors="surrogateescape")
    index, counted = -1, 0
    for match in _refused().finditer(text):
        index += text.count("\n", counted, match.end())
        counted = match.end()
        yield index


@cache
def _refused() -> re.Pattern[str]:
    """Matches a line break before an empty or marked line, or a suspect character that is indeed refused."""
    plane_ends = "".join(chr(plane * 0x10000 + last) for plane in range(17) for last in (0xFFFE, 0xFFFF))
    always = "\0-\t\x0b-\x1f\ud800-\udfff\ufdd0-\ufddf"  # bytes that are not UTF-8 were decoded as surrogates
    suspect = f"[\n{always}\ufffe-\U0010ffff]"
    return re.compile(f"{suspect}(?:(?<=\n)(?=\n|{MARKER})|(?<=[{always}{plane_ends}]))")
