"""Machine code gives what TensorFlow gives, or declines. `helpers.apply` runs every test of a step on it as well."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.encoding.helpers import apply_to_each, examples, feature
from tf2rank.encoding.interface import SignatureInput
from tf2rank.encoding.records.compiled import CompiledParser
from tf2rank.encoding.records.parser import Parser
from tf2rank.encoding.records.writer import write_record
from tf2rank.protos import Schema

tf = pytest.importorskip("tensorflow")

EVERY_LENGTH = [np.random.default_rng(length).bytes(length) for length in range(330)]


def test_hashes_of_every_length():
    buckets, key = 2**63 - 1, [2**63 - 5, 77]
    for op, options, theirs in [
        ("hash_fast", {}, tf.strings.to_hash_bucket_fast(EVERY_LENGTH, buckets)),
        ("hash_legacy", {}, tf.strings.to_hash_bucket(EVERY_LENGTH, buckets)),
        ("hash_strong", {"key": key}, tf.strings.to_hash_bucket_strong(EVERY_LENGTH, buckets, key)),
    ]:
        assert apply_to_each(op, EVERY_LENGTH, buckets=buckets, **options) == theirs.numpy().tolist()


def test_a_table_tells_apart_strings_that_differ_in_one_byte():
    keys = [b"a" * length for length in range(40)]
    others = [key[:place] + b"\0" + key[place + 1 :] for key in keys for place in range(len(key) + 1)]
    found = apply_to_each("lookup", keys + others, keys=np.array(keys, object), values=np.arange(40), default=-1)
    assert found == [*range(40), *[-1] * len(others)]


VALUES = {"string": st.binary(max_size=3), "float32": st.floats(width=32), "int64": st.integers(-(2**63), 2**63 - 1)}
DEFAULTS = {"string": [b"x", b""], "float32": [0.5, -1.0], "int64": [2**62 + 1, -1]}


def features_in(part):
    own = {"source": "records", "part": part}
    return [
        found
        for dtype in VALUES
        for found in (
            feature(f"{part} {dtype} pair", dtype, (2,), default=DEFAULTS[dtype], key=f"{dtype}2", **own),
            feature(f"{part} {dtype} list", dtype, (), is_list=True, key=dtype, **own),
        )
    ]


def with_frames():
    return features_in("context") + [f for f in features_in("feature_lists") if f.is_list]


FORMATS = {
    "examples": ("Example", features_in("features"), False),
    "lists": ("ExampleListWithContext", features_in("context") + features_in("features"), True),
    "frames": ("SequenceExample", with_frames(), False),
    "listwise frames": ("SequenceExample", features_in("context") + features_in("feature_lists"), True),
}


def drawn_records(data, signature, features, listwise):
    records = []
    for _ in range(data.draw(st.integers(0, 3))):
        rows = data.draw(st.integers(1, 3)) if listwise else 1
        values = {}
        for one in features:
            sizes = {"max_size": 3} if one.is_list else {"min_size": 2, "max_size": 2}
            values[one] = [data.draw(st.none() | st.lists(VALUES[one.dtype], **sizes)) for _ in range(rows)]
        records.append(write_record(signature, values, range(rows), listwise))
    return records


def described(parsed):
    columns = parsed.of_records | parsed.of_list_items
    sizes = None if parsed.list_sizes is None else parsed.list_sizes.tolist()
    return sizes, {name: (repr(c.by_row()), c.values.dtype, c.values.shape) for name, c in columns.items()}


def damaged(record, random):
    content = bytearray(record)
    for _ in range(random.integers(1, 3)):
        place, way = int(random.integers(len(content) + 1)), random.integers(5)
        pieces = [
            b"",
            b"\x00",
            b"\x80",
            b"\xff" * 9 + b"\x01",
            b"\xff\xff\xff\xff\x0f",
            b"\x0a",
            b"\x12",
            random.bytes(1),
        ]
        piece = record if way == 4 else pieces[random.integers(len(pieces))]
        content[place : [place, place + 1, place + 1, len(content), place][way]] = piece
    return bytes(content)


@pytest.mark.parametrize("name", FORMATS)
@examples(30)
@given(st.data())
def test_sound_records_are_taken_and_damaged_ones_are_never_misread(name, data):
    kind, features, listwise = FORMATS[name]
    signature = SignatureInput("records", "string", ("batch",), kind, pads_lists=True)
    signature = replace(signature, list_size=data.draw(st.sampled_from([None, 2])))
    compiled, general = (parser(signature, features, listwise) for parser in (CompiledParser, Parser))
    records, padded = drawn_records(data, signature, features, listwise), data.draw(st.booleans())
    assert described(compiled.parse(np.array(records, object), padded)) == described(general.parse(records, padded))

    random = np.random.default_rng(len(b"".join(records)))
    for record in records * 40:
        batch = [damaged(record, random), record]
        parsed = compiled.parse(np.array(batch, object), padded)
        if parsed and kind == "ExampleListWithContext" and padded and signature.list_size:
            batch = [cut(one, signature.list_size) for one in batch]
        if parsed and kind == "Example":
            assert_as_in_tensorflow(parsed, batch, features)
        elif parsed and is_protobuf(general, batch, padded):
            assert described(parsed) == described(general.parse(batch, padded))


UNPARSED = Schema("tests.unparsed", {"List": "examples 1 bytes*, context 2 bytes*"}, one_of={}).message_class("List")


def cut(record, size):
    """TensorFlow cuts a list before it parses the examples, so damage to a later one is never seen."""
    message = UNPARSED.FromString(record)
    del message.examples[size:]
    return message.SerializeToString()


def is_protobuf(general, batch, padded):
    """Like TensorFlow, the compiled parser does not ask that a key be UTF-8."""
    try:
        general.parse(batch, padded)
    except Exception as error:
        assert "UTF-8" in str(error.__cause__)
        return False
    return True


def assert_as_in_tensorflow(parsed, records, features):
    spec = {
        f.key: tf.io.VarLenFeature(f.dtype) if f.is_list else tf.io.FixedLenFeature([2], f.dtype, DEFAULTS[f.dtype])
        for f in features
    }
    theirs = tf.io.parse_example(records, spec)
    for one in features:
        ours, wanted = parsed.of_records[one.name], theirs[one.key]
        if one.is_list:
            assert np.diff(ours.splits).tolist() == np.bincount(wanted.indices[:, 0], minlength=2).tolist()
        assert repr(ours.values.ravel().tolist()) == repr(getattr(wanted, "values", wanted).numpy().ravel().tolist())
