"""Rows as objects: queries with their documents, inner objects, and the JSON of pandas and Vespa."""

import json
from dataclasses import replace

import pandas
import pyarrow
import pyarrow.parquet
import pytest

from tests.datafiles.reading import columns, feature, interface
from tests.datafiles.test_binary_formats import example, tfrecord
from tf2rank.errors import InputError
from tf2rank.ir.nodes import Side

AGE = feature("age", default=0)
OF_DOCUMENTS = (
    feature("price", default=-1),
    feature("v", shape=(2,), default=[0, 0]),
    feature("tags", "string", is_list=True),
)
MODEL = interface(replace(AGE, side=Side.QUERY), *OF_DOCUMENTS)
WITHOUT_QUERY = interface(AGE, *OF_DOCUMENTS)
DOCUMENTS = [{"price": 1.5, "v": [1, 2], "tags": ["a", "a"]}, {"price": 7, "v": [3, 4], "tags": []}]
ROWS = [{"age": 80, **document} for document in DOCUMENTS]
EXPECTED = {"age": [80, 80], "price": [1.5, 7], "v": [[1, 2], [3, 4]], "tags": [[b"a", b"a"], []]}


def lines(*objects):
    return "".join(json.dumps(one) + "\n" for one in objects)


def read(path, model=MODEL, **options):
    warnings = []
    return columns(path, model, warn=warnings.append, **options), " ".join(warnings)


QUERIES = {
    "TensorFlow Serving": {"signature_name": "s", "context": {"age": 80}, "examples": DOCUMENTS},
    "query and documents": {"query": {"age": 80}, "documents": DOCUMENTS},
    "flat query": {"age": 80, "labels": [], "offers": DOCUMENTS},
    "inner list": {"shopper": {"Age": 80}, "page": {"hits": [{"fields": one} for one in DOCUMENTS]}},
    "wrapped": {"instances": [{"age": 80, "docs": DOCUMENTS}]},
    "in a list": [{"age": 80, "items": DOCUMENTS}],
    "overridden": {"context": {"age": 80, "price": 9}, "examples": DOCUMENTS},
}


@pytest.mark.parametrize("model", [MODEL, WITHOUT_QUERY])
@pytest.mark.parametrize("spelling", QUERIES)
def test_a_query_gives_a_row_for_each_document(saved, spelling, model):
    assert read(saved(lines(QUERIES[spelling])), model, chunk_rows=1) == ({**EXPECTED, "query": ["0", "0"]}, "")


def test_each_line_is_a_query_of_its_own(saved):
    queries = [{"qid": n, "age": n, "documents": DOCUMENTS[:n]} for n in (2, 0, 1)]
    found, warnings = read(saved(lines(*queries)), query_id="qid")
    assert (found["age"], found["price"], found["query"]) == ([2, 2, 1], [1.5, 7, 1.5], ["2", "2", "1"])
    assert "line 2 has a query without documents" in warnings
    assert read(saved(lines(*queries)), features=MODEL.features[:1]) == ({"age": [2, 0, 1]}, "")
    with pytest.raises(InputError, match="line 1: each of 'a', 'b' could be the list of documents"):
        read(saved(lines({"age": 1, "a": DOCUMENTS, "b": DOCUMENTS}) * 2))


@pytest.mark.parametrize(
    "other", [{"competitor": {"price": 99}}, {"competitor.price": 99}, {"competitors": [{"price": 99}]}]
)
@pytest.mark.parametrize("wrap", [lambda row: row, lambda row: {"fields": row}])
@pytest.mark.parametrize("chunk_rows", [1, 2, 100])
def test_a_row_never_takes_the_value_of_something_else(saved, other, wrap, chunk_rows):
    lacking = {"age": 80, "v": [1, 2], **other}
    rows = [lacking, {**ROWS[0], **other}, lacking, lacking]
    found, warnings = read(saved(lines(*map(wrap, rows))), chunk_rows=chunk_rows)
    assert found["price"] == [-1, 1.5, -1, -1]
    assert "'price' is absent from a row, and is not taken from" in warnings


@pytest.mark.parametrize("chunk_rows", [1, 2, 100])
def test_a_row_is_read_alike_whatever_its_neighbours_spell(saved, chunk_rows):
    rows = [
        {"price": 1, "v": [1, 1]},
        {"Price": 2, "v_0": 2, "v_1": 2},
        {"fields": {"price": 3, "v0": 3, "v1": 3}},
        {"age": 1, "listing": {"price": 4, "v": [4, 4]}},
        {"price": 5, "item": {"price": 0, "v": [5, 5]}, "tags": {"age": 1}},
    ]
    found, _ = read(saved(lines(*rows)), chunk_rows=chunk_rows)
    assert (found["price"], found["v"]) == ([1, 2, 3, 4, 5], [[n, n] for n in range(1, 6)])
    assert found["age"] == [0, 0, 0, 1, 0]
    records = [example(**{name: [1.0]}).SerializeToString() for name in ("price", "Price")]
    assert read(saved(tfrecord(records)), chunk_rows=chunk_rows)[0]["price"] == [1, 1]


@pytest.mark.parametrize(
    "row",
    [
        {"user.age": 3, "age": 4},
        {"user": {"age": 3}, "age": 4},
        {"fields": {"user.age": 3, "age": 4}},
        {"features": {"user": {"age": 3}}, "age": 4},
    ],
)
def test_keys_with_dots_are_found(saved, row):
    model = interface(feature("user.age", default=0), AGE)
    assert read(saved(lines(row)), model) == ({"user.age": [3], "age": [4]}, "")


def test_a_feature_that_no_row_gives_is_warned_of(saved):
    rows = [{"age": 1, "prize": 2, "v": None}] * 3 + [{"tags": []}]
    assert "no row gives 'price', 'v'," in read(saved(lines(*rows)), chunk_rows=2)[1]
    assert "no row gives 'price'," in read(saved("age,price,v,tags\n1,,1 2,a\n"))[1]
    assert "no row gives 'price', 'v', 'tags'," in read(saved(tfrecord([example(age=[1.0]).SerializeToString()])))[1]


@pytest.mark.parametrize("orient", [None, "records", "split", "index", "table"])
@pytest.mark.parametrize("count", [1, 2])
def test_what_pandas_writes(saved, orient, count):
    text = pandas.DataFrame(ROWS[:count], index=[7, 3][:count]).to_json(orient=orient)
    assert read(saved(text)) == ({name: cells[:count] for name, cells in EXPECTED.items()}, "")


CELLS = [{"address": {"x": str(at)}, "value": at + 1} for at in (1, 0)]


@pytest.mark.parametrize(
    ("v", "tags"),
    [
        ({"values": [1, 2]}, {"a": 2}),
        ({"type": "tensor<float>(x[2])", "values": [1, 2]}, {"type": "tensor(k{})", "cells": {"a": 2.0}}),
        ({"values": "3F80000040000000"}, [{"item": "a", "weight": 2}]),
        ({"type": "tensor<int8>(x[2])", "values": "0102"}, {"cells": [{"address": {"k": "a"}, "value": 2}]}),
        ({"cells": CELLS}, {"cells": [{"address": {"key": "a", "position": at}, "value": 1} for at in "10"]}),
        ({"assign": {"values": [1, 2]}}, {"assign": {"a": 2, "b": 0}}),
    ],
)
def test_tensors_and_weighted_sets_as_vespa_writes_them(saved, v, tags):
    rows = [{"put": "id:a:a::1", "fields": {**ROWS[0], "v": v, "tags": tags}}, {**ROWS[1], "tags": {}}]
    assert read(saved(lines(*rows))) == (EXPECTED, "")
    assert read(saved(lines({"v": v, "tags": tags})))[0]["tags"] == [[b"a", b"a"]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tags": {"a": 0.5}}, "'a' has the weight 0.5"),
        ({"tags": {"a": 10**12}}, "'a' has the weight"),
        ({"price": {"amount": 3}}, "is no tensor or weighted set that fits 'price'"),
        ({"v": {"values": [1, 2, 3]}}, "there are 3 values"),
    ],
)
def test_an_object_that_is_no_value_is_refused(saved, change, message):
    with pytest.raises(InputError, match=rf"row 2 \(line 2\), column .*{message}"):
        read(saved(lines(ROWS[0], {**ROWS[1], **change})))


def parquet(path, rows):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    return path


def test_parquet_structs(tmp_path):
    path = tmp_path / "rows"
    rows = [{"user": {"age": 80}, "item": one} for one in DOCUMENTS]
    assert read(parquet(path, rows)) == (EXPECTED, "")
    assert read(parquet(path, [*rows, {"user": None, "item": None}]))[0]["price"] == [1.5, 7, -1]
    assert read(parquet(path, [QUERIES["TensorFlow Serving"]])) == ({**EXPECTED, "query": ["0", "0"]}, "")
    vectors = [
        {"type": 1, "size": None, "indices": None, "values": [1.0, 2.0]},
        {"type": 0, "size": 2, "indices": [1], "values": [4.0]},
    ]
    assert read(parquet(path, [{**ROWS[0], "v": one} for one in vectors]))[0]["v"] == [[1, 2], [0, 4]]
    with pytest.raises(InputError, match=r"no column for 'price'.*'competitor.price' is not taken"):
        read(parquet(path, [{"age": 1, "v": [1, 2], "tags": ["a"], "competitor": {"price": 9}}]))
