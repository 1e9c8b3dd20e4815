import gzip
import io
import json
import math
import sys
import tracemalloc

import pytest

from tests.datafiles.reading import columns, feature, interface
from tf2rank.datafiles import read_rows
from tf2rank.errors import InputError

MODEL = interface(feature("user_age"), feature("item", "int64"), feature("city", "string"), feature("v", shape=(2,)))
EXPECTED = {
    "user_age": [1234.5, -2.25],
    "item": [1234567890123456789, 7],
    "city": ["Tromsø".encode(), b"007"],
    "v": [[1.5, 2], [3, 4]],
}
CLEAN = 'user_age,item,city,v\n1234.5,1234567890123456789,Tromsø,"[1.5,2]"\n-2.25,7,007,"[3,4]"\n'
ROWS = [
    {"user_age": 1234.5, "item": 1234567890123456789, "city": "Tromsø", "v": [1.5, 2]},
    {"user_age": "-2.25", "item": 7.0, "city": "007", "v": [3, 4]},
]
SPELLINGS = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title and blank rows": 'Export, "final\n\n' + CLEAN.replace("\n-2", "\n,,,\n\n# note\n-2") + "\n",
    "header again": CLEAN.replace("\n-2", "\nuser_age,item,city,v\n-2"),
    "header spelling": CLEAN.replace("user_age,item,city,v", " User Age ,ITEM,City,V"),
    "padded": "user_age, item, city, v\n1234.5, 1234567890123456789, Tromsø , 1.5 2\n-2.25, 7, 007, 3|4\n",
    "decimal commas": "sep=;\nuser_age;item;city;v\n1.234,5;1234567890123456789;Tromsø;1,5 2\n-2,25;7;007;[3,4]\n",
    "grouped": CLEAN.replace("1234.5", '"1,234.5"').replace("-2.25", "\u22122.25").replace("007", '="007"'),
    "tabs and x[0]": "v[1]\tv[0]\tuser_age\titem\tcity\tmore\n2\t1.5\t1234.5\t1234567890123456789\tTromsø\t\n"
    "4\t3\t-2.25\t7\t007\t?",
    "x_1": ",user_age,item,city,v_1,v_2\n0,1234.5,1234567890123456789,Tromsø,1.5,2\n1,-2.25,7.0,007,3,4",
    "JSON": json.dumps(ROWS, indent=1),
    "JSON Lines": "\ufeff" + "\r\n\r\n".join(map(json.dumps, ROWS)),
    "wrapped JSON": json.dumps({"instances": ROWS}),
    "nested JSON": json.dumps([{"id": 1, "fields": row} for row in ROWS]),
    "JSON columns": json.dumps({name: [row[name] for row in ROWS] for name in ROWS[0]}),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("chunk_rows", [1, 100])
def test_spellings_give_the_same_rows(saved, spelling, chunk_rows):
    assert columns(saved(SPELLINGS[spelling]), MODEL, chunk_rows=chunk_rows) == EXPECTED


@pytest.mark.parametrize("spelling", ["clean", "gzip", "JSON"])
def test_standard_input(monkeypatch, saved, spelling):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(saved(SPELLINGS[spelling]).read_bytes())))
    assert columns("-", MODEL) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("-2.25", ""), r"rows: row 2 \(line 3\), column 'user_age': there is no value"),
        (CLEAN.replace("-2.25", "5%"), "'5%' is not a number"),
        (CLEAN.replace("-2.25", "1_0"), "'1_0' is not a number"),
        (CLEAN.replace("-2.25", "1e39"), "too large for float32"),
        (CLEAN.replace(",7,", ",7.5,"), "column 'item': '7.5' is not a whole number"),
        (CLEAN.replace(",7,", ",1.23457E+18,"), "lost its last digits"),
        (CLEAN.replace(",7,", ",9223372036854775808,"), "does not fit int64"),
        (CLEAN.replace("[3,4]", "[3]"), "column 'v': there are 1 values"),
        (CLEAN.replace("007", "007 "), "line 3, column 'city': the spaces"),
        (CLEAN.replace("-2.25", "-2,25"), "line 3 has 5 cells"),
        (CLEAN[:-3], "line 3 has a stray or missing quote"),
        (CLEAN.replace("city", "town"), "no column for 'city'; found 'user_age'"),
        (CLEAN.encode("cp1252"), "column 'city'.* is not UTF-8"),
        ("user_age;item;city;v\n1.234;1;a;1 2", "'1.234' could be 1.234 or 1234"),
        ('user_age,item,city,v\n"1,234",1,a,1 2', "'1,234' could be 1234 or 1.234"),
        ("User Age,USER_AGE,item,city,v\n1,2,3,a,1 2", "could each be 'user_age'"),
        ("user_age,item,city,v0,v1,v2\n1,2,a,1,2,3", "'v' takes 2 values"),
        ("user_age,item,city,v0,v1\n1,2,a,1,", "column 'v1': '' leaves a gap"),
        ("user_age,item,city,v\n", "holds no rows"),
        (json.dumps(ROWS)[:-1], "not valid JSON"),
        ('{"item": 1, "item": 2}', "'item' is there twice"),
        (json.dumps(ROWS[0]) + '\n{"city": "a"}', r"row 2 \(line 2\), column 'user_age'"),
        ("[" * 100_000, "nests too deeply"),
        (gzip.compress(CLEAN.encode())[:-9], "cut short"),
        (b"\x80\x04\x95\x00", "pickle"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_doubt_is_an_error_that_names_place_and_cause(saved, content, message):
    with pytest.raises(InputError, match=message):
        columns(saved(content), MODEL)


@pytest.mark.parametrize("count", [2, 3000])
@pytest.mark.parametrize("end", ["", "\r\n", "\n,,\n\n"])
def test_a_last_row_of_totals_is_not_taken_for_a_document(saved, count, end):
    model = interface(feature("brand", "string"), feature("price"), feature("city", "string"))
    rows = "brand,price,city\nTotal,1,\n" + "a,1,b\n" * count
    with pytest.raises(InputError, match=f"line {count + 3}, the last, looks like a row of totals"):
        columns(saved(f"{rows}Total,{count + 1},{end}"), model)
    for last in ('"Total",5,', "Total,5,Paris"):
        assert columns(saved(rows + last + end), model)["brand"] == [b"Total", *[b"a"] * count, b"Total"]


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*absent.csv"):
        columns(tmp_path / "absent.csv", MODEL)


def test_empty_cells(saved):
    model = interface(
        feature("a", default=5),
        feature("s", "string"),
        feature("d", "string", default=b"?"),
        feature("l", "int64", is_list=True),
    )
    found = columns(saved('a,s,d,l\nNA,,,\nNaN,NA," x ",1 2'), model)
    assert found["a"][0] == 5
    assert math.isnan(found["a"][1])
    assert (found["s"], found["d"], found["l"]) == ([b"", b"NA"], [b"?", b" x "], [[], [1, 2]])
    assert columns(saved('{"s": "", "a": null, "d": ""}'), model) == {"a": [5], "s": [b""], "d": [b""], "l": [[]]}


@pytest.mark.parametrize("cell", ['["a b", "c"]', "['a b', 'c']", "['a b' 'c']", "a b|c"])
def test_lists_of_strings(saved, cell):
    model = interface(feature("tags", "string", is_list=True))
    assert columns(saved(f"id\ttags\n1\t{cell}"), model) == {"tags": [[b"a b", b"c"]]}
    with pytest.raises(InputError, match="one string or several"):
        columns(saved("id\ttags\n1\ta, b"), model)


@pytest.mark.parametrize(
    "content",
    ["x,Query Id,doc\n1,007,1.10\n", '{"x": 1, "query_id": "007", "doc": 1.10}', "x\nx;query_id;doc\n1;007;1.10"],
)
def test_ids_are_never_retyped(saved, content):
    model = interface(feature("x"), feature("other"))
    found = columns(saved(content), model, features=model.features[:1], query_id="query_id", keep=["doc"])
    assert found == {"x": [1], "doc": ["1.10"], "query": ["007"]}


def test_a_column_is_never_taken_for_a_feature_with_a_similar_name(saved):
    model = interface(feature("x", shape=(2,)), feature("x2"), feature("X2", default=9))
    assert columns(saved('{"x0": 1, "x1": 2, "x2": 3}'), model) == {"x": [[1, 2]], "x2": [3], "X2": [9]}


@pytest.mark.parametrize("pairs", [("1:0.5 3:2", "2:7"), ("0:0.5 2:2", "1:7")])
def test_libsvm_counts_from_one_or_zero(saved, pairs):
    path = saved(f"# LETOR\n1 qid:007 {pairs[1]} # docid = b\r\n\n2 qid:8 {pairs[0]} #docid = a\n")
    found = columns(path, interface(feature("x", shape=(3,))), keep=["label", "docid"], chunk_rows=1)
    assert found == {"x": [[0, 7, 0], [0.5, 0, 2]], "label": ["1", "2"], "docid": ["b", "a"], "query": ["007", "8"]}


def test_libsvm_feeds_numbered_features(saved):
    assert columns(saved("1 1:5 3:2"), interface(feature("f1"), feature("f2"))) == {"f1": [5], "f2": [0]}
    with pytest.raises(InputError, match="no index 0"):
        columns(saved("1 1:5 2:2"), interface(feature("f0"), feature("f1")))
    with pytest.raises(InputError, match="line 2 has the index 9"):
        columns(saved("1 1:5\n1 9:2"), interface(feature("x", shape=(3,))))


@pytest.mark.parametrize(
    ("start", "row", "end"),
    [
        ("x,note\n", "1.5,{}\n", ""),
        ("[", '{{"x": 1.5, "note": "{}"}},', '{"x": 1.5}]'),
        ("", '{{"x": 1.5, "note": "{}"}}\n', ""),
    ],
)
def test_files_stream_and_report_progress(saved, start, row, end):
    path = saved(start + row.format("n" * 1000) * 12_000 + end)
    reports = []
    tracemalloc.start()
    chunks = read_rows(path, interface(feature("x")), chunk_rows=100, progress=reports.append)
    total = sum(chunk.values["x"].sum() for chunk in chunks)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 1.5 * (12_000 + bool(end))
    assert peak < path.stat().st_size / 3
    assert reports == sorted(reports)
    assert reports[0] < reports[-1] == path.stat().st_size
