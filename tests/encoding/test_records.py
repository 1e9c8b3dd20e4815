import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.encoding.helpers import assert_agree, encoder, examples, feature, rows_of, sparse_rows
from tf2rank.encoding.interface import Output, SignatureInput
from tf2rank.encoding.steps import make
from tf2rank.errors import InputError
from tf2rank.ir.nodes import Side

tf = pytest.importorskip("tensorflow")

LISTS = {"string": "bytes_list", "float32": "float_list", "int64": "int64_list"}
VALUES = {"string": st.binary(max_size=3), "float32": st.floats(width=32), "int64": st.integers(-(2**63), 2**63 - 1)}
DEFAULTS = {"string": [b"x", b""], "float32": [0.5, -1.0], "int64": [2**62 + 1, -1]}


def tf_feature(dtype, values):
    return tf.train.Feature(**{LISTS[dtype]: {"value": values}})


def example(**features):
    return tf.train.Example(features={"feature": features}).SerializeToString()


def delimited(number, content):
    assert len(content) < 128
    return bytes([number << 3 | 2, len(content)]) + content


@pytest.fixture(scope="module", params=["general", "compiled"])
def parser(request):
    def make_parser(records, *features, outputs=()):
        made = encoder([SignatureInput("records", "string", ("batch",), records)], features, outputs=outputs)
        return made.compiled() if request.param == "compiled" else made

    return make_parser


def stored(name, dtype="float32", shape=(), **others):
    return feature(name, dtype, shape, source="records", **others)


@st.composite
def cells(draw, dtype, count):
    """Mostly a Feature that fits; now and then none, an empty one, or one of another kind or length."""
    fault = draw(st.sampled_from([None] * 12 + ["absent", "no kind", "kind", "count"]))
    if fault in ("absent", "no kind"):
        return None if fault == "absent" else tf.train.Feature()
    dtype = draw(st.sampled_from(list(LISTS))) if fault == "kind" else dtype
    count = draw(st.integers(0, 4)) if fault == "count" or count is None else count
    return tf_feature(dtype, draw(st.lists(VALUES[dtype], min_size=count, max_size=count)))


@pytest.mark.parametrize("dtype", LISTS)
@examples(100)
@given(st.data())
def test_examples_parse_as_in_tensorflow(parser, dtype, data):
    counts = {"needed": 1, "pair": 2, "any": None, "pairs": 4, "unread": None}
    records = []
    for _ in range(data.draw(st.integers(0, 3))):
        drawn = {name: data.draw(cells(dtype, count)) for name, count in counts.items()}
        records.append(example(**{name: cell for name, cell in drawn.items() if cell is not None}))
    ours = parser(
        "Example",
        stored("needed", dtype, (1,)),
        stored("pair", dtype, (2,), default=DEFAULTS[dtype]),
        stored("any", dtype, is_list=True),
        stored("pairs", dtype, (2,), is_list=True),
    )

    def theirs():
        serialized = tf.constant(records, tf.string)
        spec = {
            "needed": tf.io.FixedLenFeature([1], dtype),
            "pair": tf.io.FixedLenFeature([2], dtype, DEFAULTS[dtype]),
            "pairs": tf.io.FixedLenSequenceFeature([2], dtype, allow_missing=True),
        }
        dense = tf.io.parse_example(serialized, spec)
        lists = tf.io.parse_example(serialized, dict.fromkeys(["any", "pairs"], tf.io.VarLenFeature(dtype)))
        found = {name: dense[name].numpy().tolist() for name in ("needed", "pair")}
        return found | {name: sparse_rows(x.indices, x.values, x.dense_shape) for name, x in sorted(lists.items())}

    assert_agree(lambda: rows_of(ours.read({"records": records})), theirs)


@pytest.mark.parametrize("dtype", LISTS)
@pytest.mark.parametrize("odd", [None, "mark", "kind"])
def test_many_records_at_once(parser, dtype, odd):
    from tf2rank.encoding.records.cells import _MARKS

    rows = [DEFAULTS[dtype] * (row % 3) for row in range(20)]
    rows[7] = [_MARKS[dtype]] if odd == "mark" else rows[7]
    records = [example(any=tf_feature(dtype, row)) if row else b"" for row in rows]
    ours = parser("Example", stored("any", dtype, is_list=True))
    if odd == "kind":
        records[7] = example(any=tf_feature("string" if dtype != "string" else "int64", []))
        with pytest.raises(InputError, match="in row 7 of 'records' is stored as"):
            ours.read({"records": records})
    else:
        assert rows_of(ours.read({"records": records}))["any"] == rows


def test_unpacked_values_and_concatenated_messages(parser):
    floats = delimited(2, b"\x0d" + struct.pack("<f", 1.5) + b"\x0d" + struct.pack("<f", -2))
    integers = delimited(3, b"\x08\x05\x08\x96\x01")
    entries = [delimited(1, delimited(1, key) + delimited(2, cell)) for key, cell in [(b"f", floats), (b"i", integers)]]
    unpacked = delimited(1, b"".join(entries))
    records = [unpacked, unpacked + example(i=tf_feature("int64", [8, 9]))]
    spec = {"f": tf.io.FixedLenFeature([2], tf.float32), "i": tf.io.FixedLenFeature([2], tf.int64)}
    expected = {name: values.numpy().tolist() for name, values in tf.io.parse_example(records, spec).items()}
    ours = parser("Example", stored("f", "float32", (2,)), stored("i", "int64", (2,)))
    assert rows_of(ours.read({"records": records})) == expected


@pytest.mark.parametrize(
    ("record", "complaint"),
    [
        (b"not a record", "not a serialized Example"),
        (example(), "'x' in row 1 of 'records' is missing"),
        (example(x=tf_feature("float32", [])), "has 0 values; the model takes 1"),
        (example(x=tf_feature("int64", [1])), "stored as int64_list"),
        (delimited(1, delimited(1, delimited(1, b"x") + delimited(2, b"\x12\x09"))), "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_name_the_place(parser, record, complaint):
    with pytest.raises(InputError, match=complaint):
        parser("Example", stored("x")).read({"records": [example(x=tf_feature("float32", [1])), record]})


def test_written_examples_parse_in_tensorflow(parser):
    ours = parser(
        "Example", stored("x", default=9), stored("tags", "string", is_list=True), stored("n", "int64", default=4)
    )
    records = ours.as_signature({"x": [1.5, None], "tags": [None, ["å", ""]]})["records"]
    assert list(map(tf.train.Example.FromString, records)) == [
        tf.train.Example.FromString(example(x=tf_feature("float32", [1.5]))),
        tf.train.Example.FromString(example(tags=tf_feature("string", ["å".encode(), b""]))),
    ]


def test_sequence_examples(parser):
    ours = parser(
        "SequenceExample",
        stored("user", "int64", part="context"),
        stored("clicks", "float32", (2,), part="feature_lists", is_list=True, required=True),
    )
    rows = {"user": [1, 2], "clicks": [[[1, 2], [3, 4]], []]}
    records = ours.as_signature(rows)["records"]
    context, lists, lengths = tf.io.parse_sequence_example(
        records,
        {"user": tf.io.FixedLenFeature([], tf.int64)},
        {"clicks": tf.io.FixedLenSequenceFeature([2], tf.float32)},
    )
    assert context["user"].numpy().tolist() == rows["user"]
    assert tf.RaggedTensor.from_tensor(lists["clicks"], lengths["clicks"]).to_list() == rows["clicks"]
    assert rows_of(ours.read({"records": records})) == {"user": [[1], [2]], "clicks": [[1, 2, 3, 4], []]}
    with pytest.raises(InputError, match="feature list 'clicks' is missing"):
        ours.read({"records": [example(user=tf_feature("int64", [1]))]})


def list_with_context(user, *scores):
    items = [example() if score is None else example(x=tf_feature("float32", [score])) for score in scores]
    return b"".join(delimited(1, item) for item in items) + delimited(2, example(user=tf_feature("string", [user])))


def sequence(user, *scores):
    frames = [tf.train.Feature() if score is None else tf_feature("float32", [score]) for score in scores]
    context, lists = {"user": tf_feature("string", [user])}, {"x": {"feature": frames}}
    return tf.train.SequenceExample(
        context={"feature": context}, feature_lists={"feature_list": lists}
    ).SerializeToString()


@pytest.mark.parametrize(
    ("records", "part", "write"),
    [("ExampleListWithContext", "features", list_with_context), ("SequenceExample", "feature_lists", sequence)],
)
def test_listwise_records(parser, records, part, write):
    scores = Output("y", make("result", name="y", dtype="float32"), "float32", (("batch",), ("list",)), padding=-9.0)
    user = stored("user", "string", side=Side.QUERY, part="context")
    ours = parser(records, user, stored("x", default=7, part=part), outputs=[scores])
    serialized = [write(b"u", 1, None), write(b"v", 3)]
    batch = ours.read({"records": serialized})
    assert rows_of(batch) == {"user": [[b"u"], [b"u"], [b"v"]], "x": [[1], [7], [3]]}
    assert ours.outputs(batch, {"y": np.array([1.0, 2, 3])})["y"].tolist() == [[1, 2], [3, -9]]
    assert rows_of(ours.read_ranking({}, {"records": serialized})) == rows_of(batch)
    written = ours.as_signature({"user": ["u", "ignored", "v"], "x": [1, None, 3]}, list_length=2)
    assert rows_of(ours.read(written)) == rows_of(batch)


def test_records_and_plain_features_mix(parser):
    ours = parser("Example", stored("user", "string", side=Side.QUERY), stored("x", default=7))
    documents = {"records": [example(x=tf_feature("float32", [1])), example()]}
    expected = {"user": [[b"u"], [b"u"]], "x": [[1], [7]]}
    assert rows_of(ours.read_ranking({"user": "u"}, documents)) == expected
    assert rows_of(ours.read_ranking({"records": example(user=tf_feature("string", [b"u"]))}, documents)) == expected
    assert rows_of(ours.read({"user": ["u", "u"], "x": [1, None]})) == expected
    assert rows_of(ours.read_rows(documents, only=Side.DOCUMENT)) == {"x": [[1], [7]]}
    with pytest.raises(InputError, match="no feature called 'y'"):
        ours.read({"user": ["u"], "y": [1]})
