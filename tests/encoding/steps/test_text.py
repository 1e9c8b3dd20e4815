import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.encoding.helpers import apply, apply_to_each, assert_agree, awkward_strings, examples, fixed, ragged
from tf2rank.errors import ConversionError

tf = pytest.importorskip("tensorflow")

batches = st.lists(awkward_strings, min_size=1, max_size=6)
units = st.sampled_from(["BYTE", "UTF8_CHAR"])


@examples(100)
@given(batches, st.sampled_from(["", "utf-8"]), units)
def test_case_strip_and_length(strings, encoding, unit):
    assert apply_to_each("lower", strings, encoding=encoding) == tf.strings.lower(strings, encoding).numpy().tolist()
    assert apply_to_each("upper", strings, encoding=encoding) == tf.strings.upper(strings, encoding).numpy().tolist()
    assert apply_to_each("strip", strings) == tf.strings.strip(strings).numpy().tolist()
    assert apply_to_each("length", strings, unit=unit) == tf.strings.length(strings, unit).numpy().tolist()


@examples(400)
@given(awkward_strings, st.integers(-5, 5), st.integers(-3, 6), units)
def test_substring(text, position, length, unit):
    assert_agree(
        lambda: apply_to_each("substring", [text], position=position, length=length, unit=unit),
        lambda: tf.strings.substr([text], position, length, unit).numpy().tolist(),
    )


@pytest.mark.parametrize("separator", [b"", b"-\0"])
def test_join(separator):
    expected = tf.strings.join([[b"a\0", b""], b"b", [b"c", b"d\0"]], separator).numpy().reshape(2, 1).tolist()
    assert (
        apply("join", fixed([b"a\0", b""]), fixed([b"b"]), ragged([[b"c"], [b"d\0"]]), separator=separator) == expected
    )


PUNCTUATION = r'[!"#$%&()\*\+,-\./:;<=>?@\[\\\]^_`{|}~\']'
PATTERNS = [
    PUNCTUATION,
    r"\s+",
    r"[[:punct:]a-b]",
    r"[^a]",
    r"\pL+",
    "a*",
    "",
    "^.",
    ".$",
    r"\b",
    "(a)|(b)",
    "(?i)é|a?",
]


@pytest.mark.parametrize("pattern", PATTERNS)
@examples(40)
@given(batches, st.sampled_from(["", "-", r"<\0\\>"]), st.booleans())
def test_regular_expressions(pattern, strings, rewrite, everywhere):
    rewrite += r"\2\1" if "(b)" in pattern else ""
    ours = apply_to_each("regex_replace", strings, pattern=pattern, rewrite=rewrite, replace_global=everywhere)
    assert ours == tf.strings.regex_replace(strings, pattern, rewrite, everywhere).numpy().tolist()
    matches = tf.strings.regex_full_match(strings, pattern).numpy().tolist()
    assert apply_to_each("regex_full_match", strings, pattern=pattern) == matches


@pytest.mark.parametrize(("pattern", "rewrite"), [("(", ""), ("a", r"\1"), ("a", r"\x")])
def test_malformed_replacement_is_refused(pattern, rewrite):
    with pytest.raises(ConversionError, match="regex_replace"):
        apply_to_each("regex_replace", [b"a"], pattern=pattern, rewrite=rewrite)


FLOATS = [0.0, -0.0, 0.5, 2.5, -1 / 3, 1e-7, 12345.678, np.inf, -np.inf, np.nan, -np.nan]


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("int64", [0, -7, 2**63 - 1, -(2**63)]),
        ("int8", [0, -128, 65]),
        ("uint64", [0, 2**64 - 1]),
        ("bool", [True, False]),
        ("string", [b"", b"abcdef", b"\xff"]),
        ("float16", FLOATS),
        ("float32", [*FLOATS, 1e30]),
        ("float64", [*FLOATS, 1e38]),  # from 2^128 on, TensorFlow forgets to pad scientific notation with zeros
    ],
)
def test_as_string(dtype, values):
    notations = [{}, {"scientific": True}, {"shortest": True}] if "float" in dtype else [{}]
    precisions = [-1, 0, 3] if "float" in dtype or dtype == "string" else [-1]
    tensor = tf.constant(np.array(values, object if dtype == "string" else dtype), dtype)
    for notation, precision, width, fill in itertools.product(notations, precisions, [-1, 9], ["", *"0-+ #"]):
        options = {"precision": precision, "fill": fill, **notation}
        expected = tf.raw_ops.AsString(input=tensor, width=width, **options).numpy().tolist()
        assert apply_to_each("as_string", values, dtype, pad_to=width, **options) == expected, (width, options)


NUMERALS = (
    "0|-0|+7| 12 |\t3\n|007|- 1|+-1||.|1.|.5|-1.5e3|1E+2|1e|1e400|-1e39|1e-400|1e-45"
    "|1_0|1,5|1 2|abc|1f|٣|1\0|0x1F|-0x1.8p1|0x"
    "|inf|-INF|+Infinity|infx|nan|NaN|2147483647|2147483648|-2147483648"
    "|4294967296|9223372036854775807|-9223372036854775809|18446744073709551615"
    "|16777217|16777217.0000000001|16777218.9999999999|3.4028235677973366e38|" + "0" * 40 + "1|0." + "3" * 40
)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64", "uint32", "uint64"])
def test_to_number(dtype):
    for text in NUMERALS.encode().split(b"|"):
        assert_agree(
            lambda text=text: (text, apply("to_number", fixed([text]), dtype=dtype)),
            lambda text=text: (text, tf.strings.to_number([[text]], dtype).numpy().tolist()),
        )


@examples(300)
@given(st.text("aQ_-=+ \n", max_size=9), st.binary(max_size=5), st.booleans())
def test_base64(text, data, pad):
    assert_agree(lambda: apply_to_each("decode_base64", [text.encode()]), lambda: [tf.io.decode_base64(text).numpy()])
    assert apply_to_each("encode_base64", [data], pad=pad) == [tf.io.encode_base64(data, pad).numpy()]
