"""Tables, masks and nulls give what lists with None give."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tf2rank
from tests.encoding.helpers import encoder, feature, rows_of
from tests.recorded import cases
from tf2rank.encoding.interface import SignatureInput
from tf2rank.errors import InputError

BIG = 2**60 + 1
ROWS = {
    "price": [1.5, None, 3.0, 4.0],
    "id": [BIG, 2, None, 4],
    "word": ["å", None, "", "b"],
    "tags": [["a", "b"], None, [], ["c"]],
    "vector": [[1.0, 2.0], [3.0, 4.0], None, [5.0, 6.0]],
    "pairs": [[[1, 2]], [[3, 4], [5, 6]], None, []],
}
EXPECTED = {
    "price": [[1.5], [9], [3], [4]],
    "id": [[BIG], [2], [-1], [4]],
    "word": [["å".encode()], [b"none"], [b""], [b"b"]],
    "tags": [[b"a", b"b"], [], [], [b"c"]],
    "vector": [[1, 2], [3, 4], [7, 8], [5, 6]],
    "pairs": [[1, 2], [3, 4, 5, 6], [], []],
}
WITH_EXTRA = ROWS | {"title": list("wxyz")}


def reader():
    return encoder(
        [SignatureInput("records", "string", ("batch",), "Example")],
        [
            feature("price", "float32", (), source="records", default=9),
            feature("id", "int64", (), source="records", default=-1),
            feature("word", "string", (), source="records", default=b"none"),
            feature("tags", "string", (), source="records", is_list=True),
            feature("vector", "float32", (2,), source="records", default=[7, 8]),
            feature("pairs", "int64", (2,), source="records", is_list=True),
        ],
    )


def sliced_table():
    table = pa.table(WITH_EXTRA)
    return pa.concat_tables([table] * 4).combine_chunks().slice(12)


def typed_table():
    types = {"word": pa.string_view(), "tags": pa.large_list(pa.large_string()), "vector": pa.list_(pa.float32(), 2)}
    return pa.table({name: pa.array(rows, types.get(name)) for name, rows in WITH_EXTRA.items()})


TABLES = {
    "pandas": lambda: pd.DataFrame(WITH_EXTRA | {"id": pd.array(ROWS["id"], "Int64")}, index=[7, 5, 3, 1]),
    "pandas objects": lambda: pd.DataFrame(WITH_EXTRA, dtype=object).fillna(pd.NA),
    "pandas categories": lambda: pd.DataFrame(WITH_EXTRA, dtype=object).astype({"word": "category"}),
    "pandas on arrow": lambda: pa.table(WITH_EXTRA).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda: pl.DataFrame(WITH_EXTRA),
    "polars typed": lambda: pl.DataFrame(WITH_EXTRA).cast({"word": pl.Categorical, "vector": pl.Array(pl.Float32, 2)}),
    "arrow": lambda: pa.table(WITH_EXTRA),
    "arrow batch": lambda: pa.record_batch(WITH_EXTRA),
    "arrow chunks": lambda: pa.concat_tables([pa.table(WITH_EXTRA).slice(0, 1), pa.table(WITH_EXTRA).slice(1)]),
    "arrow sliced": sliced_table,
    "arrow typed": typed_table,
    "arrow dictionary": lambda: pa.table(WITH_EXTRA | {"word": pa.array(ROWS["word"]).dictionary_encode()}),
    "series in a dict": lambda: {name: pl.Series(rows) for name, rows in ROWS.items()},
    "NA in lists": lambda: {name: [pd.NA if row is None else row for row in rows] for name, rows in ROWS.items()},
    "masked": lambda: (
        ROWS
        | {
            "price": np.ma.masked_equal([1.5, 0, 3, 4], 0),
            "id": [BIG, 2, np.ma.masked, 4],
            "word": np.ma.masked_equal(["å", "x", "", "b"], "x"),
            "vector": np.ma.masked_equal([[1, 2], [3, 4], [0, 0], [5, 6]], 0),
        }
    ),
}


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("name", TABLES)
def test_every_kind_of_table_reads_as_lists_do(name, compiled):
    ours, table = reader().compiled() if compiled else reader(), TABLES[name]()
    assert rows_of(ours.read(table)) == EXPECTED
    assert rows_of(ours.read_rows(table)) == EXPECTED
    assert rows_of(ours.read_ranking({}, table)) == EXPECTED
    assert ours.as_signature(table)["records"].tolist() == ours.as_signature(ROWS)["records"].tolist()
    assert rows_of(ours.read_rows({key: rows[1:3] for key, rows in ours.rows_of(table).items()})) == {
        key: rows[1:3] for key, rows in EXPECTED.items()
    }


@pytest.mark.parametrize("absent", [pd.NA, np.ma.masked, np.ma.masked_all(2), pa.scalar(None, pa.float32())])
def test_a_query_value_may_be_absent(absent):
    assert rows_of(reader().read_ranking({"vector": absent}, {"id": [1]}))["vector"] == [[7, 8]]


@pytest.mark.parametrize(
    "vector", [np.ma.masked_equal([[1, 0]], 0), [np.ma.masked_equal([1, 0], 0)], pa.array([[1, None]]), [[1, pd.NA]]]
)
def test_part_of_a_vector_cannot_be_absent(vector):
    with pytest.raises(InputError, match="'vector' lacks a value"):
        reader().read_rows({"vector": vector})


@pytest.mark.parametrize(
    "ids", [[float(BIG)], [1, float(2**53 + 1)], np.array([BIG], float), pd.Series([BIG, None]), pa.array([-1e17])]
)
def test_a_float_id_that_may_have_lost_digits_is_refused(ids):
    with pytest.raises(InputError, match="lost digits"):
        reader().read_rows({"id": ids})


def test_pandas_integers_with_gaps_are_floats_with_nan():
    assert rows_of(reader().read_rows(pd.DataFrame({"id": [3, None]})))["id"] == [[3], [-1]]


def test_a_feature_may_be_in_the_index_and_the_query_a_series():
    table = pd.DataFrame({"id": [BIG, 2], "word": ["a", "b"], "price": [1, 2]}).set_index(["id", "word"])
    rows = rows_of(reader().read_ranking(pd.Series({"word": "q", "title": 1}), table))
    assert (rows["id"], rows["word"][0], rows["price"]) == ([[BIG], [2]], [b"q"], [[1], [2]])


@pytest.mark.parametrize(("column", "name"), [("Price", "price"), ("vector_0", "vector"), ("TAGS ", "tags")])
@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_column_that_is_likely_misspelt_gets_a_warning(table, column, name):
    with pytest.warns(UserWarning, match=f"no column '{name}'.*if '{column}' is meant"):
        reader().read_rows(table({"id": [1], column: [2.0]}))


@pytest.mark.filterwarnings("error")
def test_other_columns_get_no_warning():
    table = pd.DataFrame({"id": [1], "title": ["a"], "Price": [2.0]})
    assert rows_of(reader().read_ranking({"price": 3}, table))["price"] == [[3]]


def test_tables_that_cannot_be_meant():
    with pytest.raises(InputError, match="none of the model's columns"):
        reader().read_rows(pd.DataFrame({"Price": [1]}))
    with pytest.raises(InputError, match="several columns called 'id'"):
        reader().read_rows(pd.DataFrame([[1, 2]], columns=["id", "id"]))


def has_only_rows(case):
    return len({len(values) if values.ndim else -1 for values in case.inputs.values()} | {16}) == 1


@pytest.mark.parametrize("case", [c for c in cases("dense", "features") if has_only_rows(c)][::4], ids=str)
def test_models_score_tables(case):
    model = tf2rank.convert(case.saved, **case.options)
    columns = {
        name: (rows[:, 0] if rows.shape[1:] == (1,) else rows).tolist() for name, rows in case.inputs.items()
    } | {"extra": list(range(16))}
    for table in (pd.DataFrame(columns), pl.DataFrame(columns), pa.table(columns)):
        for name, values in model(table).items():
            if values.dtype.kind == "f":
                np.testing.assert_allclose(values, case.expected[name], 1e-3, 1e-4)


def test_a_mask_is_seen_after_the_same_layout_has_been_compiled():
    case = next(case for case in cases("dense") if has_only_rows(case))
    model = tf2rank.convert(case.saved, **case.options)
    model(case.inputs)
    with pytest.raises(InputError, match="lacks a value"):
        model({name: np.ma.masked_all_like(values) for name, values in case.inputs.items()})


def test_scoring_imports_no_library_of_tables():
    case = next(case for case in cases("dense") if has_only_rows(case))
    script = (
        f"import sys, tf2rank; from tests.recorded import Case; case = Case({case.name!r});"
        "tf2rank.convert(case.saved, **case.options)({name: rows.tolist() for name, rows in case.inputs.items()});"
        "assert not {'pandas', 'polars', 'pyarrow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, dict])
def test_a_printed_list_is_not_taken_for_a_word(table):
    given, tags = (
        SignatureInput("tags", "string", ("batch",), composite="ragged"),
        feature("tags", "string", is_list=True),
    )
    reader = encoder([given], [tags])
    assert rows_of(reader.read_rows(table({"tags": ["[UNK]", "a"]}))) == {"tags": [[b"[UNK]"], [b"a"]]}
    with pytest.raises(InputError, match="parse it first"):
        reader.read_rows(table({"tags": ["['a', 'b']", "[]"]}))


def test_an_id_that_float32_may_have_rounded_is_an_error():
    reader = encoder([SignatureInput("id", "int64", ("batch",))], [feature("id", "int64")])
    with pytest.raises(InputError, match=r"2\^24"):
        reader.read_rows(pd.DataFrame({"id": np.float32([3, 2**24 + 1])}))
