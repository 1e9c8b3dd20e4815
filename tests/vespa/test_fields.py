import json
import math

import numpy as np
import pytest

from tests.vespa.models import package_of, tensor_input
from tf2rank.agreement.vespa_engine.engine import run_requests
from tf2rank.encoding.encoder import Encoder
from tf2rank.encoding.interface import Form
from tf2rank.evaluator import evaluate_rows
from tf2rank.ir.nodes import Constant, Input, Reduce, Side
from tf2rank.ir.program import Program
from tf2rank.ir.tensor import Tensor
from tf2rank.ir.types import SCALAR, parse_type
from tf2rank.vespa.application.feed import feed_documents, queries
from tf2rank.vespa.package.saving import save
from tf2rank.vespa.package.warnings import package_warnings

SIDES = pytest.mark.parametrize("side", [Side.DOCUMENT, Side.QUERY])
WORDS = ["red", "blå", 'a "b"\\', "_hex_", "7", "-9007199254740993"]


def weighted(node):
    """A number that changes with each label, count and position."""
    weights = Tensor(parse_type("tensor<float>(key{})"), np.array([1, 10, 100, 1e3, 1e4, 1e5], "f4"), (WORDS,))
    places = Tensor(parse_type("tensor<float>(position{})"), np.array([1, 2, 3], "f4"), (["0", "1", "2"],))
    for tensor in (weights, places):
        node = node * Constant(tensor) if tensor.type.mapped[0] in node.type.mapped else node
    return Reduce(node, "sum") if node.type.mapped else node


def when_unset(package, folder):
    save(package, folder)
    body = {"yql": "select * from doc where true", "ranking.profile": "model"}
    return run_requests(folder, package, ["model_y"], [{"put": "id:a:doc::1", "fields": {}}], [body])["model_y"][0]


@SIDES
@pytest.mark.parametrize(
    ("type_text", "form", "dtype", "values", "default", "declared"),
    [
        ("double", Form.DENSE, "float32", [0.1, math.nan, -math.inf, 1e-30], None, "float"),
        ("double", Form.DENSE, "float32", [0.1, None], 1e-7, "float"),
        ("double", Form.DENSE, "float64", [0.1, 1e300], None, "double"),
        ("double", Form.DENSE, "int32", [-5, 2**31 - 1], None, "int"),
        ("double", Form.DENSE, "int64", [-(2**53), 7], None, "long"),
        ("double", Form.DENSE, "bool", [True, False], None, "bool"),
        ("double", Form.DENSE, "bool", [True, False, None], True, "byte"),
        ("tensor<float>(d0[1],d1[2])", Form.DENSE, "float32", [[[math.nan, 0.1]], [[math.inf, 1]]], None, "tensor"),
        ("tensor<float>(key{})", Form.LABEL, "string", [*WORDS, "", "\x01"], None, "string"),
        ("tensor<float>(key{})", Form.LABEL, "string", ["red", "", None], b"7", "string"),
        ("tensor<float>(key{})", Form.LABEL, "int64", [7, -9007199254740993, 0], None, "long"),
        ("tensor<float>(key{})", Form.BAG, "string", [["red", "blå", "red"], [], [""]], None, "weightedset<string>"),
        ("tensor<float>(key{})", Form.BAG, "int64", [[7, 7], []], None, "weightedset<long>"),
        ("tensor<float>(key{},position{})", Form.SEQUENCE, "string", [["7", "red", "7"], []], None, "tensor"),
        ("tensor<float>(position{})", Form.LIST, "float32", [[0.5, 3], []], None, "tensor"),
    ],
)
def test_each_form_reaches_vespa_unchanged(vespa, side, type_text, form, dtype, values, default, declared):
    node = weighted(tensor_input("my field", type_text, side))
    default = None if default is None else np.array(default, object if dtype == "string" else dtype)
    package = package_of(node, {"my field": {"form": form, "dtype": dtype, "default": default}})
    encoder = Encoder(package.interface)
    fields = encoder.fields(encoder.read_rows({"my field": values}), ["my field"])
    json.dumps([*feed_documents(package, fields, range(len(values))), *queries(package, fields)], allow_nan=False)
    np.testing.assert_array_equal(vespa(package, fields, len(values))["y"], evaluate_rows([node], fields)[0])
    if side == Side.DOCUMENT:
        assert package.field_declarations["my_field"].startswith(f"field my_field type {declared}")


@SIDES
@pytest.mark.parametrize(
    ("type_text", "form", "dtype", "default", "expected"),
    [
        ("double", Form.DENSE, "float32", 1e-7, np.float32(1e-7)),
        ("double", Form.DENSE, "float32", math.nan, math.nan),
        ("double", Form.DENSE, "int64", -1, -1),
        ("double", Form.DENSE, "bool", True, 1),
        ("tensor<float>(key{})", Form.LABEL, "string", "blå".encode(), 10),
        ("tensor<float>(key{})", Form.LABEL, "int64", 7, 1e4),
    ],
)
def test_an_unset_field_gets_the_models_default(vespa, tmp_path, side, type_text, form, dtype, default, expected):
    details = {"form": form, "dtype": dtype, "default": np.array(default, object if dtype == "string" else dtype)}
    package = package_of(weighted(tensor_input("x", type_text, side)), {"x": details})
    np.testing.assert_equal(when_unset(package, tmp_path), np.float64(expected))


def test_a_vectors_default_is_declared_for_a_query_and_warned_of_for_a_document(vespa, tmp_path):
    details = {"x": {"default": np.array([[1e-8, 2]], "f4")}}
    package = package_of(tensor_input("x", "tensor<float>(d0[1],d1[2])", Side.QUERY), details)
    np.testing.assert_array_equal(when_unset(package, tmp_path), details["x"]["default"])
    assert "reads as zeros" in package_warnings(package_of(tensor_input("x", "tensor<float>(d0[1],d1[2])"), details))[0]


def test_a_float32_in_a_query_is_rounded(vespa, tmp_path):
    package = package_of(Input("x", SCALAR, Side.QUERY), {"x": {"dtype": "float32"}})
    save(package, tmp_path)
    body = {**next(queries(package, {"x": np.zeros(1)})), "input.query(x)": 0.1}
    found = run_requests(tmp_path, package, ["model_y"], [{"put": "id:a:doc::1", "fields": {}}], [body])
    assert found["model_y"].item() == float(np.float32(0.1))


@pytest.mark.parametrize("stateless", [False, True])
def test_vespa_takes_any_name_once_it_is_legalised(vespa, stateless):
    names = [
        "position",
        "Price",
        "price",
        "a.b",
        "a_b",
        "9",
        "_x",
        "日本",
        "",
        "}\n#",
        "if",
        "sum",
        "d0",
        "type",
        "doc",
    ]
    names += ["field", "function", "inputs", "model", "model_y", "file", "rank", "query", "id", "string", "expression"]
    total = sum(Input(name, SCALAR, Side(1 + place % 2)) * 2.0**place for place, name in enumerate(names))
    package = package_of(Program({"y": total}), stateless=stateless)
    assert vespa(package, dict.fromkeys(names, np.ones(1)), 1)["y"] == 2 ** len(names) - 1
