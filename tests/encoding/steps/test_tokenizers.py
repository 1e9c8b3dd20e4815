"""The steps against TensorFlow Text itself."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_text as text
from hypothesis import given
from hypothesis import strategies as st
from tensorflow_text.python.ops import bert_tokenizer

from tests.encoding.helpers import apply, apply_to_each, examples, fixed
from tf2rank.errors import SavedModelError
from tf2rank.savedmodel.text_models import read_normalizer, read_spaces, read_wordpiece

# All but the surrogates, the private planes and most of the ideographs.
POINTS = [*range(1, 0xD800), *range(0xE000, 0x20100), *range(0x2F700, 0x30100), *range(0xE0000, 0xE1100)]
EVERY_CHARACTER = [" ".join(map(chr, POINTS[start : start + 64])).encode() for start in range(0, len(POINTS), 64)]
PARTS = [
    *"abcA.#- \t\n\0\x1c\xa0\u2003\u3000é\u0301\u0323\u0345\u00adİΣßﬁ한\u1161中。😀\u200b\ufffd",
    "##",
    "[UNK]",
    "ab",
]
words = st.lists(st.sampled_from(PARTS), max_size=10).map(lambda parts: "".join(parts).encode())
broken = st.lists(st.sampled_from([b"a", b" ", b"\xff", b"\x80", b"\xe2\x82", b"\xcc\x81"]), max_size=5).map(b"".join)
texts = st.lists(words | st.text(max_size=6).map(str.encode) | broken, min_size=1, max_size=20)
pieces = st.tuples(st.sampled_from(["", "##"]), st.text("abc#.é中", min_size=1, max_size=3)).map("".join)
vocabularies = st.lists(pieces, max_size=30).map(lambda found: list(dict.fromkeys(["[UNK]", "a", *found])))


def strings(values):
    return np.array([value.encode() if isinstance(value, str) else value for value in values], object)


def test_every_character_is_folded_and_normalised_alike():
    assert apply_to_each("case_fold", EVERY_CHARACTER) == text.case_fold_utf8(EVERY_CHARACTER).numpy().tolist()
    expected = text.normalize_utf8(EVERY_CHARACTER, "NFKD").numpy().tolist()
    assert apply_to_each("normalize", EVERY_CHARACTER, form="NFKD") == expected


@examples(200)
@given(texts, st.sampled_from(["NFC", "NFD", "NFKC", "NFKD"]))
def test_folding_and_normalising(given, form):
    assert apply_to_each("case_fold", given) == text.case_fold_utf8(given).numpy().tolist()
    assert apply_to_each("normalize", given, form=form) == text.normalize_utf8(given, form).numpy().tolist()


BERT = (bert_tokenizer._DELIM_REGEX_PATTERN, bert_tokenizer._KEEP_DELIM_NO_WHITESPACE_PATTERN)


@pytest.mark.parametrize(("pattern", "keep"), [BERT, (r"\s+", ""), (r"ab|[.#]", r"\.|ab"), (r"^a|\bc", ".*")])
@examples(100)
@given(texts)
def test_regex_split(pattern, keep, given):
    ours = apply("regex_split", fixed(given), pattern=f"({pattern})", keep=f"({keep})" if keep else "")
    assert ours == text.regex_split(given, pattern, keep).to_list()


@examples(200)
@given(texts)
def test_split_at_spaces(given):
    tokenizer = text.WhitespaceTokenizer()
    spaces = np.int32(read_spaces(tokenizer._config))
    assert apply("split_at_spaces", fixed(given), spaces=spaces) == tokenizer.tokenize(given).to_list()


@examples(200)
@given(
    texts, vocabularies, st.sampled_from(["[UNK]", None]), st.sampled_from([3, 100]), st.integers(0, 2), st.booleans()
)
def test_wordpieces(given, vocabulary, unknown, max_bytes, max_characters, splits_unknown):
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(vocabulary, np.arange(len(vocabulary))), -1)
    theirs = text.WordpieceTokenizer(table, "##", max_bytes, max_characters, tf.string, unknown, splits_unknown)
    options = {"max_word_bytes": max_bytes, "max_piece_characters": max_characters, "splits_unknown": splits_unknown}
    ours = apply(
        "wordpieces", fixed(given), vocabulary=strings(vocabulary), suffix_indicator="##", unknown=unknown, **options
    )
    assert ours == theirs.tokenize(given).to_list()


@examples(60)
@given(texts, vocabularies, st.sampled_from([4, 7, 100]), st.booleans())
def test_fast_wordpieces(given, vocabulary, max_bytes, is_split):
    theirs = text.FastWordpieceTokenizer(vocabulary, max_bytes_per_word=max_bytes, no_pretokenization=is_split)
    model = read_wordpiece(theirs._model.numpy().tobytes())
    found = apply("wordpieces", fixed(given), **model.step_options())
    assert [[model.ids[piece] for piece in row] for row in found] == theirs.tokenize(given).to_list()


@pytest.mark.parametrize("lowers", [False, True])
def test_fast_normaliser(lowers):
    theirs = text.FastBertNormalizer(lower_case_nfd_strip_accents=lowers)
    table = read_normalizer(theirs._model.numpy().tobytes())
    options = {"old": np.int32(list(table)), "new": strings(table.values())}

    def check(given):
        assert apply_to_each("replace_characters", given, **options) == theirs.normalize(given).numpy().tolist()

    check(EVERY_CHARACTER)
    examples(100)(given(texts)(check))()


def test_a_damaged_table_is_an_error_of_ours():
    content = text.FastWordpieceTokenizer(["[UNK]", "a", "##b"])._model.numpy().tobytes()
    with pytest.raises(SavedModelError, match="damaged"):
        read_wordpiece(content[:40])
