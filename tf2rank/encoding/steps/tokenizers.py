"""The steps of TensorFlow Text's tokenizers."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache, lru_cache, partial

from tf2rank.encoding.interface import Step
from tf2rank.encoding.steps.kinds import Prepared, Text, as_bytes, dtype_of, kind, need, one_of, whole
from tf2rank.encoding.steps.patterns import compile_pattern
from tf2rank.encoding.steps.text import of_each_string
from tf2rank.encoding.steps.tokens import pieces_of_each
from tf2rank.encoding.text import characters
from tf2rank.encoding.text.characters import decoded, encoded
from tf2rank.encoding.text.wordpiece import WordPiece
from tf2rank.errors import InputError
from tf2rank.ir.tensor import Array

# One character out of a set, or with a plus a run of them.
_SET = rb"(\\[dsw]|\\p\{\w+\}|\[(?!\^)(?:\\[dswtnr]|\\[px]\{\w+\}|\\[^0-9A-Za-z]|[^\\\[\]])+\])(\+?)"
_CHOICE_OF_SETS = re.compile(rb"\(%s(?:\|%s)*\)" % (_SET, _SET))


@kind("case_fold", pointwise=True)
def case_fold(x: Step) -> Prepared:
    return of_each_string("string", characters.case_folded, x)


@kind("normalize", pointwise=True)
def normalize(x: Step, *, form: Text) -> Prepared:
    return of_each_string("string", partial(characters.normalised, one_of(form, "form", characters.FORMS)), x)


@kind("replace_characters", pointwise=True)
def replace_characters(x: Step, *, old: Array, new: Array) -> Prepared:
    """Each of the old code points becomes its new string."""
    need((dtype_of(old, "old"), dtype_of(new, "new")) == ("int32", "string"), "it maps code points to strings")
    need(len(old) == len(new), "it needs one string for each code point")
    table = cache(lambda: dict(zip(old.tolist(), map(decoded, new.tolist()), strict=True)))
    return of_each_string("string", lambda text: encoded(decoded(text).translate(table())), x)


@kind("regex_split")
def regex_split(x: Step, *, pattern: Text, keep: Text = "") -> Prepared:
    """At the pattern's first group. A delimiter that fully matches `keep` is a piece too. There are no empty words."""
    pattern, keep = as_bytes(pattern, "pattern"), as_bytes(keep, "keep")
    delimiters, kept = compile_pattern(pattern), compile_pattern(keep)
    need(delimiters.groups, "its pattern has no group")
    in_ascii, kept_in_ascii = _for_ascii(pattern), _for_ascii(keep)
    is_kept = kept_in_ascii.fullmatch if kept_in_ascii else kept.fullmatch

    def split(text: bytes) -> list[bytes]:
        text = text.partition(b"\0")[0]  # TensorFlow Text takes it as a C string
        if in_ascii and text.isascii():
            parts = enumerate(in_ascii.split(text))
            return [part for place, part in parts if part and (not place % 2 or is_kept(part))]
        pieces = []
        while found := delimiters.search(text):
            if not found.end() or found.start(1) < 0:
                raise InputError(f"the model cannot split {text!r:.80}, as its pattern matches without a delimiter")
            pieces += [text[: found.start(1)]] * bool(found.start(1))
            pieces += [found[1]] * bool(keep and kept.fullmatch(found[1]))
            text = text[found.end() :]
        return [*pieces, text] if text else pieces

    return pieces_of_each(x, split)


@lru_cache(maxsize=16)
def _for_ascii(pattern: bytes) -> re.Pattern[bytes] | None:
    """A choice among sets of characters, as BERT's patterns are, for Python's `re`, which is much quicker to call."""
    if not _CHOICE_OF_SETS.fullmatch(pattern):
        return None
    choices = []
    for members, repeat in re.findall(_SET, pattern):
        if codes := b"".join(compile_pattern(members).findall(bytes(range(128)))):
            choices.append(b"[%s]%s" % (re.escape(codes), repeat))
    return re.compile(b"(%s)" % b"|".join(choices)) if choices else None


@kind("split_at_spaces")
def split_at_spaces(x: Step, *, spaces: Array) -> Prepared:
    """At these code points. Like TensorFlow Text, it leaves all but the last byte of a space on the word before."""
    need(dtype_of(spaces, "spaces") == "int32" and len(spaces), "it needs code points to split at")
    members = re.escape("".join(map(chr, spaces.tolist())))
    words = re.compile(f"([^{members}]+)([{members}]?)").findall
    return pieces_of_each(x, lambda text: [encoded(word) + encoded(end)[:-1] for word, end in words(decoded(text))])


@kind("wordpieces")
def wordpieces(
    x: Step,
    *,
    vocabulary: Array,
    suffix_indicator: Text,
    unknown: Text | None,
    max_word_bytes: int,
    max_piece_characters: int = 0,
    splits_unknown: bool = False,
    splits_text: bool = False,
) -> Prepared:
    """With `splits_text`, each string is first cut into words, at spaces and punctuation."""
    need(dtype_of(vocabulary, "vocabulary") == "string", "its vocabulary must be strings")
    options = (
        as_bytes(suffix_indicator, "suffix_indicator"),
        None if unknown is None else as_bytes(unknown, "unknown"),
        whole(max_word_bytes, "max_word_bytes", -(2**31), 2**31),
        whole(max_piece_characters, "max_piece_characters", -(2**31), 2**31),
        bool(splits_unknown),
    )
    need(not splits_text or max_word_bytes >= 4, "its longest word is shorter than a character can be")

    @cache
    def prepared() -> Callable[[bytes], list[bytes]]:
        tokenizer = WordPiece(frozenset(vocabulary.tolist()), *options)
        return tokenizer.pieces_of_text if splits_text else tokenizer.pieces

    return pieces_of_each(x, lambda word: prepared()(word))
