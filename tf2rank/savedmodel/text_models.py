"""The tables of TensorFlow Text's fast ops, which a graph holds as FlatBuffers around a double-array trie."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from tf2rank.errors import SavedModelError
from tf2rank.savedmodel.dtypes import Array

_LABEL_MASK, _HAS_VALUE = 0x800000FF, 0x100
_FLAG = 1 << 30  # a normaliser's: the character changes. A tokenizer's: the piece is a suffix.
_LONGEST_KEY = 1024


class FastWordPiece(NamedTuple):
    ids: dict[bytes, int]  # of each piece
    suffix_indicator: bytes
    unknown: bytes
    max_word_bytes: int
    splits_text: bool  # into words, at spaces and punctuation

    def step_options(self) -> dict[str, Any]:
        """Those of the encoder's step "wordpieces"."""
        options = {name: value for name, value in self._asdict().items() if name != "ids"}
        return {"vocabulary": np.array(sorted(self.ids), object), **options}


def read_wordpiece(content: bytes) -> FastWordPiece:
    with _reading("WordPiece tokenizer"):
        table = _Table(content)
        trie, indicator, unknown = _Trie(table.vector(0, "<u4")), table.string(5), table.string(6)
        unknown_id = table.number(7, "<i")

        # Where it splits text, no path leads to the suffixes, and every punctuation mark is a key, if an unknown one.
        found = trie.below(0) | {indicator + key: value for key, value in trie.below(table.number(3, "<I")).items()}
        ids = {key: _id_of(value) for key, value in found.items() if _id_of(value) != unknown_id or value & _FLAG}
        splits_text, of_indicator = table.number(10, "<?"), table.vector(8, "<i4").tolist()
        if len(of_indicator) == 1 and _id_of(of_indicator[0]) != unknown_id:
            ids[indicator] = _id_of(of_indicator[0])
        return FastWordPiece(ids | {unknown: unknown_id}, indicator, unknown, table.number(4, "<i"), bool(splits_text))


def _id_of(value: int) -> int:
    return (value & _FLAG - 1) >> 8


def read_normalizer(content: bytes) -> dict[int, bytes]:
    """What each code point that it changes becomes."""
    with _reading("BERT normalizer"):
        table = _Table(content)
        values, pool = _Trie(table.vector(1, "<u4")).below(0) | {b"\0": table.number(2, "<i")}, table.string(3)
        return {
            ord(key.decode()): pool[(value & _FLAG - 1) >> 6 :][: value & 63] if value & 63 else b""
            for key, value in values.items()
            if value & _FLAG
        }


def read_spaces(content: bytes) -> list[int]:
    """The code points at which a WhitespaceTokenizer splits, of which it has a bitmap."""
    return list(np.flatnonzero(np.unpackbits(np.frombuffer(content, np.uint8), bitorder="little")[:0x110000]).tolist())


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except (struct.error, ValueError, IndexError, TypeError):
        raise SavedModelError(f"the table of its {what} is damaged. Export the model again.") from None


class _Table:
    """The root table of a FlatBuffer. Fields are told by their places in the schema."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._start = self._read("<I", 0)
        self._fields = self._start - self._read("<i", self._start)

    def _read(self, layout: str, place: int) -> int:
        if place < 0:
            raise ValueError
        return int(struct.unpack_from(layout, self._content, place)[0])

    def _place(self, field: int) -> int | None:
        entry = 4 + 2 * field
        offset = self._read("<H", self._fields + entry) if entry < self._read("<H", self._fields) else 0
        return self._start + offset if offset else None

    def number(self, field: int, layout: str) -> int:
        return 0 if (place := self._place(field)) is None else self._read(layout, place)

    def vector(self, field: int, dtype: str) -> Array:
        if (place := self._place(field)) is None:
            return np.empty(0, dtype)
        place += self._read("<I", place)
        return np.frombuffer(self._content, dtype, self._read("<I", place), place + 4)

    def string(self, field: int) -> bytes:
        return self.vector(field, "u1").tobytes()


class _Trie:
    """As Darts-clone lays it out: a node's child for a byte is at its base XOR that byte, and is labelled with it."""

    def __init__(self, units: Array) -> None:
        wide = units.astype(np.int64)
        self._units = wide.tolist()
        self._bases = (np.arange(len(wide)) ^ wide >> 10 << ((wide & 0x200) >> 6)).tolist()
        self._children: dict[int, list[int]] = {}  # by base
        labels = wide & _LABEL_MASK
        nodes = np.flatnonzero((labels > 0) & (labels < 256))
        for node, base in zip(nodes.tolist(), (nodes ^ labels[nodes]).tolist(), strict=True):
            self._children.setdefault(base, []).append(node)

    def below(self, root: int) -> dict[bytes, int]:
        """The keys that start at a node, and their values."""
        found, stack = {}, [(root, b"")]
        budget = 64 * len(self._units) + 2**22  # equal subtrees are shared, but a damaged trie may have no end
        while stack:
            node, key = stack.pop()
            if (budget := budget - 1) < 0 or len(key) > _LONGEST_KEY:
                raise ValueError
            base = self._bases[node]
            if key and self._units[node] & _HAS_VALUE:
                found[key] = self._units[base] & 0x7FFFFFFF
            stack += [(child, key + bytes([child ^ base])) for child in self._children.get(base, ())]
        return found
