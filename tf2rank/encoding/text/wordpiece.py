"""WordPiece: a word as the longest pieces of a vocabulary that cover it, from the left."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from tf2rank.encoding.text.characters import WHITE_SPACE, bert_words, decoded
from tf2rank.errors import InexactInput

# As ICU steps through UTF-8: over a character, or over as much of a broken one as could have begun a character.
CHARACTER = re.compile(
    rb"(?s)[\xc2-\xdf][\x80-\xbf]|(?:\xe0[\xa0-\xbf]|[\xe1-\xec\xee\xef][\x80-\xbf]|\xed[\x80-\x9f])[\x80-\xbf]?"
    rb"|(?:\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf]{0,2}|."
)


@dataclass(frozen=True)
class WordPiece:
    vocabulary: Collection[bytes]
    suffix_indicator: bytes  # before each piece but a word's first
    unknown: bytes | None  # without it, what is unknown stays as it is
    max_word_bytes: int
    max_piece_characters: int  # no limit unless positive
    splits_unknown: bool  # an unknown character is a piece, and does not make its whole word unknown

    @cached_property
    def _longest(self) -> int:
        """In characters, at most."""
        longest = max([1, *map(len, self.vocabulary)])
        return min(longest, self.max_piece_characters) if self.max_piece_characters > 0 else longest

    def pieces(self, word: bytes) -> list[bytes]:
        vocabulary = self.vocabulary
        if len(word) > self.max_word_bytes:
            return [self._for_unknown(word)]
        if 0 < len(word) <= self._longest and word in vocabulary:
            return [word]
        bounds = range(len(word) + 1) if word.isascii() else [0, *accumulate(map(len, CHARACTER.findall(word)))]
        pieces: list[bytes] = []
        start, count, prefix = 0, len(bounds) - 1, b""
        while start < count:
            for stop in range(min(count, start + self._longest), start, -1):
                if (piece := prefix + word[bounds[start] : bounds[stop]]) in vocabulary:
                    break
            else:
                if not self.splits_unknown:
                    return [self._for_unknown(word)]
                piece = prefix + self._for_unknown(word[bounds[start] : bounds[stop]])
            pieces.append(piece)
            start, prefix = stop, self.suffix_indicator
        return pieces

    @cached_property
    def _unclear_spaces(self) -> frozenset[str]:
        """Those that are also in a piece. TensorFlow Text's automaton may then run across the end of a word."""
        return frozenset(WHITE_SPACE).intersection(decoded(b"\0".join(self.vocabulary)))

    def pieces_of_text(self, text: bytes) -> list[bytes]:
        if self._unclear_spaces and (found := self._unclear_spaces.intersection(decoded(text))):
            raise InexactInput(
                f"{text!r:.80} holds the space {min(found)!a}, which is also in a piece of the model's vocabulary; "
                "replace it by a space that is in none"
            )
        return [piece for word in bert_words(text) for piece in self.pieces(word)]

    def _for_unknown(self, text: bytes) -> bytes:
        return text if self.unknown is None else self.unknown
