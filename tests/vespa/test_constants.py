import io
import json
import tracemalloc

import numpy as np
import pytest

from tests.vespa.models import package_of, tensor_input
from tf2rank.errors import PackageError, SetupError
from tf2rank.evaluator import as_rows
from tf2rank.ir.build import cast
from tf2rank.ir.nodes import Constant, Reduce
from tf2rank.ir.tensor import Tensor, read_tensor
from tf2rank.ir.types import parse_type
from tf2rank.machine.lazy import Routine
from tf2rank.vespa.package import constants


def tensor_of(type_text, blocks=700):
    of = parse_type(type_text)
    shape = (blocks, *of.shape) if of.mapped else of.shape
    cells = np.asfortranarray(np.random.default_rng(0).integers(-100, 100, shape).astype(of.dtype))
    labels = [f'{number} "blå\\' + "x" * (number % 200) for number in range(blocks)]
    return Tensor(of, cells, (labels,) * len(of.mapped))


def read(content, of):
    return constants.read_binary(io.BytesIO(content), len(content), of)


TYPES = [
    "tensor(a[3],b[700])",
    "tensor<float>(k{},x[2])",
    "tensor<bfloat16>(k{},l{},x[2])",
    "tensor<int8>(a[1100])",
    "tensor<float>(k{})",
]


def test_the_bytes_are_those_of_vespas_codec():
    tensor = Tensor(parse_type("tensor<float>(x[2])"), np.array([1, 2], "f4"))
    assert b"".join(constants.binary_chunks(tensor)).hex() == "060101017802" + "3f800000" + "40000000"


@pytest.mark.parametrize("blocks", [0, 700])
@pytest.mark.parametrize("type_text", TYPES)
def test_both_formats_read_back_from_many_chunks(type_text, blocks, monkeypatch):
    monkeypatch.setattr(constants, "_CHUNK_CELLS", 256)
    tensor = tensor_of(type_text, blocks)
    from_json = read_tensor(json.loads(b"".join(constants.json_chunks(tensor))), tensor.type)
    for found in (read(b"".join(constants.binary_chunks(tensor)), tensor.type), from_json):
        np.testing.assert_array_equal(found.cells, tensor.cells)
        assert list(map(list, found.labels)) == list(tensor.labels)


@pytest.mark.parametrize("json_constants", [False, True])
@pytest.mark.parametrize("type_text", TYPES[:4])
def test_vespa_reads_them(vespa, type_text, json_constants):
    tensor = tensor_of(type_text)
    keys = tensor_of("tensor<float>(k{})", 3) if tensor.type.mapped else tensor_of("tensor<float>(z[1])")
    product = cast(Constant(tensor), "double") * tensor_input("keys", str(keys.type))
    package = package_of(Reduce(product, "sum"), json_constants=json_constants)
    cells = tensor.cells[:3] * keys.cells[:, None] if tensor.type.mapped else tensor.cells * keys.cells
    assert vespa(package, {"keys": as_rows(keys)}, 1)["y"] == cells.sum()


@pytest.mark.parametrize("type_text", TYPES)
def test_damage_is_noticed(type_text):
    tensor = tensor_of(type_text, 3)
    content = b"".join(constants.binary_chunks(tensor))
    for damaged in [content[:length] for length in range(0, len(content), 1 + len(content) // 50)] + [content + b"x"]:
        with pytest.raises(ValueError):
            read(damaged, tensor.type)


def test_a_declared_size_is_checked_before_anything_is_allocated():
    of = parse_type("tensor<float>(k{},x[1000000])")
    header = next(constants.binary_chunks(Tensor(of, np.zeros((0, 1000000), "f4"), ([],))))
    with pytest.raises(ValueError, match="too short"):
        read(header + b"\xff\xff\xff\xff", of)


@pytest.mark.parametrize("worth_compiling", [0, 100])
@pytest.mark.parametrize("window", [1, 7, 64, 1000])
@pytest.mark.parametrize("type_text", ["tensor<float>(key{},x[3])", "tensor<float>(a{},b{},x[3])"])
def test_labels_of_any_length_cross_the_windows_that_are_read(type_text, window, worth_compiling, monkeypatch):
    monkeypatch.setattr("tf2rank.vespa.package.blocks._WINDOW_BYTES", window)
    monkeypatch.setattr("tf2rank.vespa.package.blocks._WORTH_COMPILING", worth_compiling)
    words, declared = ["a", "", "é\nb", "x" * 127, "y" * 128, "€" * 200, "z"], parse_type(type_text)
    labels = (words, words[::-1])[: len(declared.mapped)]
    cells = np.arange(21, dtype=np.float32).reshape(7, 3)
    content = b"".join(constants.binary_chunks(Tensor(declared, cells, labels)))
    read = constants.read_binary(io.BytesIO(content), len(content), declared)
    assert read.labels == labels and np.array_equal(read.cells, cells)
    for length in range(0, len(content), 5):
        with pytest.raises(ValueError):
            constants.read_binary(io.BytesIO(content[:length]), length, declared)


def test_a_large_table_is_read_where_no_code_may_be_generated(monkeypatch):
    def refuse(_):
        raise SetupError("this process may not run generated code")

    monkeypatch.setattr(Routine, "compile", refuse)
    monkeypatch.setattr("tf2rank.vespa.package.blocks._WORTH_COMPILING", 0)
    table = Tensor(parse_type("tensor<float>(key{})"), np.float32([1, 2]), (["a", "bc"],))
    found = read(b"".join(constants.binary_chunks(table)), table.type)
    assert found.labels == table.labels and found.cells.tolist() == [1, 2]


def test_tables_share_a_vocabulary_and_faulty_labels_are_refused():
    declared = parse_type("tensor<float>(key{})")
    content = b"".join(constants.binary_chunks(Tensor(declared, np.float32([1, 2]), (["aa", "ab"],))))

    def labels(second):
        return constants.read_binary(io.BytesIO(content.replace(b"ab", second)), len(content), declared).labels[0]

    first = labels(b"ab")
    assert labels(b"ab") is first and labels(b"ac") == ["aa", "ac"]
    for second in (b"aa", b"a\xff", b"a\xc3"):
        with pytest.raises(ValueError):
            labels(second)


@pytest.mark.parametrize("type_text", ["tensor<float>(key{},x[3])", "tensor<float>(a{},b{},x[3])"])
def test_a_check_finds_what_a_reading_finds(type_text, tmp_path):
    declared, path = parse_type(type_text), tmp_path / "table.tbf"
    labels = (["aa", "ab"], ["c", "c"])[: len(declared.mapped)]
    content = b"".join(constants.binary_chunks(Tensor(declared, np.zeros((2, 3), "f4"), labels)))
    path.write_bytes(content)
    assert constants.check_constant(path, declared).type == declared
    for damaged in [content[:-1], content + b"x", *(content.replace(b"ab", b) for b in (b"aa", b"a\xff", b"a\xc3"))]:
        path.write_bytes(damaged)
        with pytest.raises(PackageError, match="damaged"):
            constants.check_constant(path, declared)


def test_a_check_does_not_hold_the_table(tmp_path):
    declared, path = parse_type("tensor<float>(key{},x[64])"), tmp_path / "table.tbf"
    table = Tensor(declared, np.zeros((50_000, 64), "f4"), (list(map(str, range(50_000))),))
    path.write_bytes(b"".join(constants.binary_chunks(table)))
    tracemalloc.start()
    constants.check_constant(path, declared)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.cells.nbytes / 4
