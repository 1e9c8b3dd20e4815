import numpy as np
import pytest

from tests.vespa.models import package_of, tensor_input, two_tower_rows, two_towers
from tf2rank.agreement.vespa_engine.engine import run_requests
from tf2rank.encoding.interface import Form
from tf2rank.errors import ConversionError
from tf2rank.evaluator import evaluate_rows
from tf2rank.ir.nodes import Reduce
from tf2rank.vespa.application.feed import feed_documents, queries
from tf2rank.vespa.package.reader import read_package
from tf2rank.vespa.package.saving import save
from tf2rank.vespa.package.warnings import package_warnings

FEATURES = "[bm25(title), fieldMatch(body).completeness, attribute(price), query(boost)]"


@pytest.mark.parametrize(
    "bindings",
    [
        {"item": FEATURES},
        {"item": "attribute(embedding)", "user": "query( taste )"},
        {"item": "[attribute(a) - 4 - 3, log(1 + nativeRank), 0, max(attribute(b), 1)]"},
        {"item": "attribute(embedding) * 2"},
    ],
)
def test_a_bound_package_deploys_and_still_takes_the_models_names(vespa, tmp_path, bindings):
    save(package_of(two_towers(), bindings=bindings), tmp_path)
    package, rows = read_package(tmp_path), two_tower_rows()
    (expected,) = evaluate_rows([two_towers().score], rows)
    np.testing.assert_allclose(vespa(package, rows, 3, tmp_path)["y"], expected, rtol=1e-5)
    np.testing.assert_array_equal(evaluate_rows([package.program.score], rows)[0], expected)
    assert not package_warnings(package)


def test_only_attributes_and_query_inputs_are_fed():
    package = package_of(two_towers(), bindings={"item": FEATURES})
    rows = {"item": np.array([[1, 2, 3, 4]], "f4"), "user": np.zeros((1, 3), "f4")}
    assert list(feed_documents(package, rows, ["a"])) == [{"put": "id:doc:doc::a", "fields": {"price": 3.0}}]
    assert next(queries(package, rows))["input.query(boost)"] == 4.0
    assert "enable-bm25" in package.field_declarations["title"]


def test_a_binding_means_what_was_written_and_not_what_deploy_makes_of_it(vespa, tmp_path):
    package = package_of(tensor_input("x", "double"), bindings={"x": "attribute(a) - 4 - 3"})
    save(package, tmp_path)
    put, body = {"put": "id:a:doc::1", "fields": {"a": 10}}, next(queries(package, {}))
    assert run_requests(tmp_path, package, ["model_y"], [put], [body])["model_y"] == 3


@pytest.mark.parametrize(
    ("bindings", "declared", "message"),
    [
        ({"item": "[bm25(title), 1]"}, {}, "has 2 values, but the model takes 4"),
        ({"item": "bm25(title)"}, {}, "give a list"),
        ({"item": "[query(user), 1, 2, 3]"}, {}, "value 1 of the list is a tensor"),
        ({"item": "query(user)"}, {}, r"d0\[3\]\), but the model takes"),
        ({"item": "attribute(e)"}, {"attribute(e)": "string"}, "of type string"),
        ({"item": "[1, 2, 3, 4 +]"}, {}, "cannot bind 'item'"),
        ({"item": "1 }\nfunction evil() { expression: 1"}, {}, "cannot bind 'item'"),
        ({"iten": "attribute(e)"}, {}, "fields are 'user', 'item'"),
    ],
)
def test_a_binding_that_does_not_fit_is_an_error(bindings, declared, message):
    with pytest.raises(ConversionError, match=message):
        package_of(two_towers(), bindings=bindings, declared=declared)


def test_an_unknown_feature_is_accepted_with_a_warning():
    package = package_of(two_towers(), bindings={"user": "[closeness(field, e), 1, 2]"})
    assert "closeness(field,e)" in package_warnings(package)[0]


def test_labels_can_come_from_an_array_that_is_there_already():
    node, details = Reduce(tensor_input("x", "tensor<float>(key{})"), "sum"), {"form": Form.BAG, "dtype": "string"}
    options = {"bindings": {"x": "attribute(tags)"}, "declared": {"attribute(tags)": "array<string>"}}
    package = package_of(node, {"x": details}, **options)
    assert "tensorFromLabelsWithOffset(attribute(tags), key, " in package.functions["model_x"]
    assert "Vespa release" in package_warnings(package)[0]
