import gzip
import io

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

from tests.datafiles.reading import columns, feature, interface
from tf2rank.datafiles.source import masked_checksum
from tf2rank.encoding.interface import SignatureInput
from tf2rank.encoding.records.messages import RECORDS, serialized_feature
from tf2rank.errors import InputError

MODEL = interface(feature("v", shape=(2,)), feature("id", "int64"), feature("city", "string"))
EXPECTED = {"v": [[1, 2], [3, 4], [5, 6]], "id": [2**62 + 1, 2, 3], "city": ["å".encode(), b"b", b"007"]}
ARRAYS = {
    "v": np.array(EXPECTED["v"], ">f8"),
    "ID": np.array(EXPECTED["id"])[:, None],
    "city": np.array(["å", "b", "007"]),
}


def npz(save=np.savez, **arrays):
    file = io.BytesIO()
    save(file, **arrays)
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        npz(**ARRAYS, unused=np.array([{}])),
        npz(np.savez_compressed, **ARRAYS | {"v": np.asfortranarray(ARRAYS["v"])}),
        gzip.compress(npz(**ARRAYS)),
    ],
    ids=["plain", "by column", "gzip"],
)
def test_npz(saved, content):
    assert columns(saved(content), MODEL, chunk_rows=2) == EXPECTED


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"city": np.array(["a", "b", "c"], object)}, "pickled"),
        ({"city": np.array(["a"])}, "'city' has 1 rows, but 'v' has 3"),
        ({"city": np.array([1.0, 2, 3])}, "is not text"),
        ({"ID": np.array([1, 2, 2.0**62])}, "row 3, column 'ID'.*hold an id exactly"),
        ({"v": np.zeros((3, 3))}, "there are 3 values"),
    ],
)
def test_npz_that_does_not_fit(saved, change, message):
    with pytest.raises(InputError, match=message):
        columns(saved(npz(**ARRAYS | change)), MODEL)


def test_listwise_arrays_become_pairs(saved):
    inputs = [
        SignatureInput("q", "float32", ("batch", 1)),
        SignatureInput("d", "float32", ("batch", "list", 1)),
        SignatureInput("t", "float32", ()),
    ]
    model = interface(feature("q", shape=(1,)), feature("d", shape=(1,)), feature("t"), inputs=inputs)
    content = npz(q=[[1], [2]], d=[[[3], [4]], [[5], [6]]], t=9, doc=[["a", "b"], ["c", "d"]])
    assert columns(saved(content), model, keep=["doc"], chunk_rows=3) == {
        "q": [[1], [1], [2], [2]],
        "d": [[3], [4], [5], [6]],
        "t": [9] * 4,
        "doc": list("abcd"),
        "query": list("0011"),
    }


def test_parquet(tmp_path):
    path = tmp_path / "rows.parquet"
    table = {**EXPECTED, "city": ["å", "b", "007"], "gap": [2**62 + 1, None, 1], "tags": [["a"], None, []]}
    pyarrow.parquet.write_table(pyarrow.table(table), path)
    model = interface(*MODEL.features, feature("gap", "int64", default=-1), feature("tags", "string", is_list=True))
    assert columns(path, model, chunk_rows=2) == {**EXPECTED, "gap": [2**62 + 1, -1, 1], "tags": [[b"a"], [], []]}
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="not a sound Parquet file"):
        columns(path, model)


def example(**features):
    message = RECORDS["Example"]()
    for key, values in features.items():
        dtype = {bytes: "string", int: "int64", float: "float32"}[type(values[0])]
        message.features.feature[key] = serialized_feature(dtype, values)
    return message


def tfrecord(records):
    parts = [part for record in records for part in (len(record).to_bytes(8, "little"), record)]
    return b"".join(part + masked_checksum(part) for part in parts)


EXAMPLES = [
    example(v=list(map(float, v)), id=[number], city=[city]).SerializeToString()
    for v, number, city in zip(*EXPECTED.values(), strict=True)
]


def test_records_are_framed_as_tensorflow_does_it():
    assert tfrecord([b"abc"]).hex() == "0300000000000000b099490e6162636e57f121"


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_examples_feed_plain_features(saved, pack):
    assert columns(saved(pack(tfrecord(EXAMPLES))), MODEL, chunk_rows=2) == EXPECTED


def test_a_model_that_takes_records_gets_them_whole(saved):
    inputs = [SignatureInput("examples", "string", ("batch",), "Example")]
    model = interface(feature("v", shape=(2,), source="examples", key="v"), inputs=inputs)
    found = columns(saved(tfrecord(EXAMPLES)), model, query_id="city", keep=["id"], chunk_rows=2)
    assert found == {"examples": EXAMPLES, "id": [str(2**62 + 1), "2", "3"], "query": ["å", "b", "007"]}
    with pytest.raises(InputError, match="but the model reads 'v'"):
        columns(saved(tfrecord([example(other=[1]).SerializeToString()])), model)


def test_a_list_record_has_a_row_for_each_example(saved):
    inputs = [SignatureInput("lists", "string", ("batch",), "ExampleListWithContext")]
    model = interface(feature("doc", "int64", source="lists", key="doc"), inputs=inputs)
    records = [
        RECORDS["ExampleListWithContext"](
            context=example(q=[query]), examples=[example(doc=[doc]) for doc in docs]
        ).SerializeToString()
        for query, docs in ((b"a", [1, 2]), (b"b", [3]))
    ]
    path = saved(tfrecord(records))
    assert columns(path, model, keep=["doc"]) == {"lists": records, "doc": list("123"), "query": list("001")}
    assert columns(path, model, query_id="q")["query"] == list("aab")


def test_any_damage_to_a_tfrecord_file_is_noticed(saved):
    content = tfrecord(EXAMPLES[:1])
    for position in range(len(content)):
        flipped = content[:position] + bytes([content[position] ^ 1]) + content[position + 1 :]
        for damaged in (flipped, content + content[: position or 1]):
            with pytest.raises(InputError, match="fails its checksum"):
                columns(saved(damaged, "rows.tfrecord"), MODEL)
