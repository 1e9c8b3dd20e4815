"""Far into a file, whole columns are read at once. A row there must read as it does at the top, or fail as it does."""

import json
import math

import pytest

from tests.datafiles.reading import columns, feature, interface
from tf2rank.errors import InputError

MODEL = interface(
    feature("x", default=5),
    feature("n", "int64", default=-1),
    feature("s", "string", default=b"?"),
    feature("v", shape=(2,), default=[8, 9]),
    feature("tags", "string", is_list=True),
    feature("on", "bool", default=False),
)
USUAL = {"id": "7", "x": 1.5, "n": 2, "s": b"a", "v": [1, 2], "tags": [b"t"], "on": True}
CELLS = {"id": "7", "x": "1.5", "n": "2", "s": "a", "v": '"[1, 2]"', "tags": '"[""t""]"', "on": "true"}
MEMBERS = {"id": "7", "x": "1.5", "n": "2", "s": '"a"', "v": "[1, 2]", "tags": '["t"]', "on": "true"}


def as_csv(**changed):
    return ",".join({**CELLS, **changed}.values()) + "\n"


def as_json(**changed):
    return "{" + ", ".join(f'"{name}": {text}' for name, text in {**MEMBERS, **changed}.items()) + "}\n"


def around(write, line, place):
    before, after = {"top": (0, 2), "deep": (1100, 3) if write is as_csv else (5000, 1000)}[place]
    header = ",".join(CELLS) + "\n" if write is as_csv else ""
    return header + write() * before + line + write() * after, before


READ = [
    (as_csv, "x", "", 5),
    (as_csv, "x", "NA", 5),
    (as_csv, "x", " 2.5 ", 2.5),
    (as_csv, "x", "-inf", -math.inf),
    (as_csv, "n", "7.0", 7),
    (as_csv, "n", "9007199254740993", 2**53 + 1),
    (as_csv, "id", "007", "007"),
    (as_csv, "id", '="007"', "007"),
    (as_csv, "s", "", b"?"),
    (as_csv, "s", "NA", b"NA"),
    (as_csv, "s", "\\N", b"?"),
    (as_csv, "s", "NaN", b"?"),
    (as_csv, "s", '"NaN"', b"NaN"),
    (as_csv, "s", "b'D\\xc3\\x85'", "DÅ".encode()),
    (as_csv, "s", '" a\n""b"', b' a\n"b'),
    (as_csv, "s", '5" nail', b'5" nail'),
    (as_csv, "v", "3 4", [3, 4]),
    (as_csv, "v", "", [8, 9]),
    (as_csv, "v", '"[3,4]"', [3, 4]),
    (as_csv, "v", '"[[3], [4e0]]"', [3, 4]),
    (as_csv, "tags", "()", []),
    (as_csv, "tags", "set()", []),
    (as_csv, "tags", "\\N", []),
    (as_csv, "tags", "NaN", []),
    (as_csv, "tags", "{'a'}", [b"a"]),
    (as_csv, "tags", "\"[b'a', b'b c']\"", [b"a", b"b c"]),
    (as_csv, "tags", "a|b", [b"a", b"b"]),
    (as_csv, "on", "no", False),
    (as_json, "x", "null", 5),
    (as_json, "x", '"2.5"', 2.5),
    (as_json, "n", "NaN", -1),
    (as_json, "n", "9007199254740993.0", 2**53 + 1),
    (as_json, "id", "1.10", "1.10"),
    (as_json, "id", "-0", "-0"),
    (as_json, "id", "123456789012345678901234567890", "123456789012345678901234567890"),
    (as_json, "s", "1.10", b"1.10"),
    (as_json, "s", '"2020-01-01"', b"2020-01-01"),
    (as_json, "s", "NaN", b"?"),
    (as_json, "s", '""', b""),
    (as_json, "v", "null", [8, 9]),
    (as_json, "v", "NaN", [8, 9]),
    (as_json, "tags", "NaN", []),
    (as_json, "tags", "[17]", [b"17"]),
    (as_json, "tags", '{"a": 1}', [b"a"]),
]


@pytest.mark.parametrize("place", ["top", "deep"])
@pytest.mark.parametrize(("write", "name", "text", "value"), READ)
def test_a_value_reads_the_same_anywhere(saved, write, name, text, value, place):
    content, row = around(write, write(**{name: text}), place)
    found = columns(saved(content), MODEL, keep=["id"])
    for key, cells in found.items():
        assert cells.pop(row) == (value if key == name else USUAL[key])
        assert cells == [USUAL[key]] * len(cells)


@pytest.mark.parametrize("place", ["top", "deep"])
@pytest.mark.parametrize(
    ("write", "changed", "message"),
    [
        (as_csv, {"n": "0x10"}, "'0x10' is not a number"),
        (as_csv, {"x": "nan(1)"}, "is not a number"),
        (as_csv, {"x": "1e39"}, "too large for float32"),
        (as_csv, {"s": "a "}, "the spaces around"),
        (as_csv, {"s": '"a"b'}, "stray or missing quote"),
        (as_csv, {"s": "a,b"}, "has 8 cells"),
        (as_csv, {"tags": "\"['a', nan]\""}, "nan leaves a gap"),
        (as_csv, {"v": "[]"}, "there are 0 values"),
        (as_csv, {"v": '"[1, 2"'}, "is not a number"),
        (as_csv, {"v": "[1]"}, "there are 1 values"),
        (as_json, {"x": '1, "x": 2'}, "'x' is there twice"),
        (as_json, {"n": "1.5"}, "is not a whole number"),
        (as_json, {"x": "1e39"}, "too large for float32"),
        (as_json, {"s": '"\\udc00"'}, "is not UTF-8"),
        (as_json, {"s": "Infinity"}, "is not text"),
        (as_json, {"v": "[1, null]"}, "leaves a gap"),
        (as_json, {"v": "[" * 100_000}, "nests too deeply"),
    ],
    ids=lambda value: getattr(value, "__name__", str(value))[:30],
)
def test_an_error_names_its_line_anywhere(saved, write, changed, message, place):
    content, row = around(write, write(**changed), place)
    with pytest.raises(InputError, match=rf"line {row + 1 + (write is as_csv)}\b.*{message}"):
        columns(saved(content), MODEL)


@pytest.mark.parametrize("line", ["\n", ",,,,,,\n", '"", ,,,,,\n', "# note\n", ",".join(CELLS) + "\n"])
def test_lines_that_are_no_rows_are_left_out_anywhere(saved, line):
    assert columns(saved(around(as_csv, line, "deep")[0]), MODEL)["x"] == [1.5] * 1103


@pytest.mark.parametrize("spelling", ['"[{}, 2]"', '"{},2"', "{} 2", "[{};2]", "{}|2"])
def test_lists_of_numbers_in_cells(saved, spelling):
    cells = [
        spelling.format(number) if number % 3 else "[]" * (number % 2) * ("[" in spelling) for number in range(1500)
    ]
    path = saved("id,ids\n" + "".join(f"a,{cell}\n" for cell in cells))
    found = columns(path, interface(feature("ids", "int64", is_list=True)))
    assert found["ids"] == [[number, 2] if number % 3 else [] for number in range(1500)]


@pytest.mark.parametrize("end", ["\r\n", "\r", "\n\ufeff"])
def test_line_ends_anywhere(saved, end):
    content = ",".join(CELLS) + "\n" + "".join(as_csv(n=str(number)) for number in range(5000))
    assert columns(saved(content.replace("\n", end)), MODEL, chunk_rows=700)["n"] == list(range(5000))
    with pytest.raises(InputError, match=r"row 5001 \(line 5002\)"):
        columns(saved((content + as_csv(n="x")).replace("\n", end)), MODEL, chunk_rows=700)


def test_a_key_that_first_occurs_late_is_read(saved):
    rows = [{"n": number, "note": "n" * 60} for number in range(9000)]
    rows[6000] |= {"X": 2}
    rows[8000] |= {"documents": [{"x": 3}, {"x": 4}]}
    found = columns(saved("\n".join(map(json.dumps, rows))), MODEL)
    assert [(n, x) for n, x in zip(found["n"], found["x"], strict=True) if x != 5] == [(6000, 2), (8000, 3), (8000, 4)]


@pytest.mark.parametrize("word", ["nan", "None", "NULL", "\\N", "b'DE'", "set()", "()", "['DE']"])
def test_a_word_that_may_be_meant_as_none_is_warned_of(saved, word):
    warnings = []
    found = columns(saved(as_json() + as_json(s=json.dumps(word))), MODEL, warn=warnings.append)
    assert found["s"] == [b"a", word.encode()]
    assert [f"'s' holds {word!r}, which is read as a word" in warning for warning in warnings] == [True]
