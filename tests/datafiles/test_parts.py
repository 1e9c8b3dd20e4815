import gzip
import zlib

import pyarrow
import pyarrow.parquet
import pytest

from tests.datafiles.reading import columns, feature, interface
from tests.datafiles.test_binary_formats import EXAMPLES, EXPECTED, MODEL, tfrecord
from tf2rank.errors import InputError


def test_several_files_of_any_formats(saved):
    model, reports = interface(feature("x")), []
    paths = [saved("x\n1\n2\n", "a"), saved("", "b"), saved('{"x": 3}', "c")]
    assert columns(paths, model, progress=reports.append) == {"x": [1, 2, 3]}
    assert reports[-1] == sum(path.stat().st_size for path in paths)
    with pytest.raises(InputError, match=r"d: row 1 \(line 2\)"):
        columns([*paths, saved("x\nno number\n", "d")], model)


def test_queries_of_different_files_stay_apart(saved):
    path = saved('{"x": 1, "documents": [{"y": 1}]}')
    assert len(set(columns([path, path], interface(feature("x"), feature("y")))["query"])) == 2


def test_a_folder_as_spark_writes_it(tmp_path):
    for number, city in enumerate(["%C3%A5", "b", "007"]):
        (folder := tmp_path / f"day={number + 9}" / f"city={city}").mkdir(parents=True)
        table = pyarrow.table({name: EXPECTED[name][number : number + 1] for name in ("v", "id")})
        pyarrow.parquet.write_table(table, folder / "part-00000-c000.snappy.parquet")
        pyarrow.parquet.write_table(table[:0], folder / "part-00001-c000.snappy.parquet")
        (folder / ".part-00000-c000.snappy.parquet.crc").write_bytes(b"crc\0")
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "_temporary").mkdir()
    pyarrow.parquet.write_table(table, tmp_path / "_temporary" / "part-00000.parquet")
    warnings = []
    assert (columns(tmp_path, MODEL, warn=warnings.append), warnings) == (EXPECTED, [])
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(InputError, match="may hold deleted rows"):
        columns(tmp_path, MODEL)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zlib.compress])
def test_a_folder_as_beam_writes_it(tmp_path, pack):
    with pytest.raises(InputError, match="holds no data files"):
        columns(tmp_path, MODEL)
    for number, records in enumerate([EXAMPLES[:2], [], EXAMPLES[2:]]):
        (tmp_path / f"rows-0000{number}-of-00003").write_bytes(pack(tfrecord(records)))
    warnings = []
    assert (columns(tmp_path, MODEL, warn=warnings.append), warnings) == (EXPECTED, [])
    (tmp_path / "rows-00001-of-00003").rename(tmp_path / "schema.pbtxt")
    assert columns(tmp_path, MODEL, warn=warnings.append) == EXPECTED
    assert "'schema.pbtxt'" in warnings[0] and "some of the 3 parts of 'rows' are missing" in warnings[1]


def test_zlib_streams(saved):
    packed = zlib.compress(tfrecord(EXAMPLES * 2000))
    assert columns(saved(packed + packed), MODEL)["id"] == EXPECTED["id"] * 4000
    with pytest.raises(InputError, match="cut short"):
        columns(saved(packed[:-3]), MODEL)
    assert columns(saved("x^2\n4\n"), interface(feature("x^2"))) == {"x^2": [4]}  # it starts as zlib does
