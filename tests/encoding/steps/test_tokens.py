import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.encoding.helpers import (
    apply,
    apply_to_each,
    assert_agree,
    awkward_strings,
    examples,
    fixed,
    ragged,
    sparse_rows,
)

tf = pytest.importorskip("tensorflow")

batches = st.lists(awkward_strings, min_size=1, max_size=5)
token_rows = st.lists(st.lists(st.sampled_from([b"a", b"b", b"", b"c\0"]), max_size=4), min_size=1, max_size=3)
error_modes = st.sampled_from(["strict", "replace", "ignore"])


@examples(200)
@given(batches, st.sampled_from([b"", b" ", b",", b"aa", b"\x82"]), st.integers(-1, 3))
def test_split(strings, separator, max_split):
    expected = sparse_rows(*tf.raw_ops.StringSplitV2(input=strings, sep=separator, maxsplit=max_split))
    assert apply("split", fixed(strings), separator=separator, max_split=max_split) == expected


@examples(100)
@given(batches, st.sampled_from([b"", b" ", b",.", b"^a-\x82]"]), st.booleans())
def test_split_any(strings, delimiters, skip_empty):
    expected = sparse_rows(*tf.raw_ops.StringSplit(input=strings, delimiter=delimiters, skip_empty=skip_empty))
    assert apply("split_any", fixed(strings), delimiters=delimiters, skip_empty=skip_empty) == expected


def test_pieces_of_a_row_are_flattened():
    rows = [[b"a b", b"", b"c"], [], [b"d"]]
    assert apply("split", ragged(rows)) == tf.strings.split(tf.ragged.constant(rows)).merge_dims(1, 2).to_list()


@examples(200)
@given(awkward_strings, error_modes, st.sampled_from([0xFFFD, ord("?")]), st.booleans())
def test_characters(text, errors, replacement, control):
    options = {"errors": errors, "replacement": replacement}
    assert_agree(
        lambda: apply("code_points", fixed([text]), replace_control=control, **options),
        lambda: [tf.strings.unicode_decode(text, "UTF-8", errors, replacement, control).numpy().tolist()],
    )
    assert_agree(
        lambda: apply("split_characters", fixed([text]), **options),
        lambda: [tf.strings.unicode_split(text, "UTF-8", errors, replacement).numpy().tolist()],
    )


@pytest.mark.parametrize("errors", ["strict", "replace", "ignore"])
@pytest.mark.parametrize("point", [0, 65, 0xE5, 0xD800, 0xFDD0, 0xFDF0, 0xFFFE, 0x1F600, 0x10FFFF, 0x110000, -1])
def test_from_code_point(errors, point):
    assert_agree(
        lambda: apply_to_each("from_code_point", [point], "int32", errors=errors, replacement=63),
        lambda: tf.strings.unicode_encode([[point]], "UTF-8", errors, 63).numpy().tolist(),
    )


@examples(200)
@given(token_rows, st.lists(st.integers(1, 5), min_size=1, max_size=3), st.integers(-1, 2), st.booleans())
def test_ngrams(rows, widths, pad_width, preserve):
    tokens = tf.ragged.constant(rows, tf.string, ragged_rank=1)
    shared = {"separator": "|", "left_pad": "<", "right_pad": ">", "pad_width": pad_width}
    values, splits = tf.raw_ops.StringNGrams(
        data=tokens.values,
        data_splits=tokens.row_splits,
        ngram_widths=widths,
        preserve_short_sequences=preserve,
        **shared,
    )
    expected = tf.RaggedTensor.from_row_splits(values, splits).to_list()
    assert apply("ngrams", ragged(rows), widths=widths, preserve_short=preserve, **shared) == expected


@examples(20)
@given(token_rows)
def test_reduce_join(rows):
    expected = [
        tf.strings.unsorted_segment_join(tf.constant(row, tf.string), tf.zeros(len(row), "int32"), 1, "-")
        .numpy()
        .tolist()
        for row in rows
    ]
    assert apply("reduce_join", ragged(rows), separator="-") == expected
