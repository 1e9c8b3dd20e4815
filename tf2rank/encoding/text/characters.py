"""Unicode 16, which TensorFlow Text has from ICU 77, whatever version Python itself has.

Bytes that are not UTF-8 pass through unchanged, and nothing combines across them.
"""

import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

FORMS = ("NFC", "NFD", "NFKC", "NFKD")
WHITE_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))

_DEFAULT_IGNORABLE = (
    *((point, point) for point in (0xAD, 0x34F, 0x61C, 0x3164, 0xFEFF, 0xFFA0)),
    *((0x115F, 0x1160), (0x17B4, 0x17B5), (0x180B, 0x180F), (0x200B, 0x200F), (0x202A, 0x202E), (0x2060, 0x206F)),
    *((0xFE00, 0xFE0F), (0xFFF0, 0xFFF8), (0x1BCA0, 0x1BCA3), (0x1D173, 0x1D17A), (0xE0000, 0xE0FFF)),
)
# The capitals that Unicode gained after version 14, which is that of Python 3.11, with their small letters.
_NEWER_CAPITALS = {0x1C89: 0x1C8A, 0xA7CB: 0x264, 0xA7CC: 0xA7CD, 0xA7DA: 0xA7DB, 0xA7DC: 0x19B} | {
    point: point + 0x20 for point in range(0x10D50, 0x10D66)
}
_ASCII_PUNCTUATION = ((0x21, 0x2F), (0x3A, 0x40), (0x5B, 0x60), (0x7B, 0x7E))
_IDEOGRAPHS = (
    *((0x3400, 0x4DBF), (0x4E00, 0x9FFF), (0xF900, 0xFAFF)),
    *((0x20000, 0x2A6DF), (0x2A700, 0x2CEAF), (0x2F800, 0x2FA1F)),
)


def decoded(text: bytes) -> str:
    return text.decode(errors="surrogateescape")


def encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


@cache
def _database() -> Any:
    return import_module("unicodedata2" if sys.version_info < (3, 14) else "unicodedata")


class _Table(dict[int, str]):
    """For `str.translate`. Each character is worked out when it is first met."""

    def __init__(self, replacement_of: Callable[[str], str]) -> None:
        self._replacement_of = replacement_of

    def __missing__(self, point: int) -> str:
        replacement = self[point] = self._replacement_of(chr(point))
        return replacement


def _is_in(character: str, *ranges: tuple[int, int]) -> bool:
    return any(first <= ord(character) <= last for first, last in ranges)


def normalised(form: str, text: bytes) -> bytes:
    return text if text.isascii() else encoded(_database().normalize(form, decoded(text)))


def _folded(character: str) -> str:
    if _is_in(character, *_DEFAULT_IGNORABLE):
        return ""
    normalize, text = _database().normalize, character.translate(_NEWER_CAPITALS)
    return str(normalize("NFKC", normalize("NFKC", text).casefold()).casefold())


_FOLDED = _Table(_folded)


def case_folded(text: bytes) -> bytes:
    """Unicode's toNFKC_Casefold: each character is mapped by itself, and the result is composed."""
    return text.lower() if text.isascii() else encoded(_database().normalize("NFC", decoded(text).translate(_FOLDED)))


def _spaced(character: str) -> str:
    if character in WHITE_SPACE:
        return " "
    stands_alone = _is_in(character, *_ASCII_PUNCTUATION, *_IDEOGRAPHS) or (
        not character.isascii() and _database().category(character).startswith("P")
    )
    return f" {character} " if stands_alone else character


_SPACED = _Table(_spaced)


def bert_words(text: bytes) -> list[bytes]:
    """Split at white space. A punctuation mark or an ideograph is a word by itself."""
    return encoded(decoded(text).translate(_SPACED)).split()
