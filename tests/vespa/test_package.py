import json
from dataclasses import replace

import numpy as np
import pytest

from tests.vespa.models import contents, dense, interface_of, package_of, tensor_input, two_tower_rows, two_towers
from tf2rank.agreement.vespa_engine import EXPLANATION, SCORE
from tf2rank.encoding.encoder import Encoder
from tf2rank.encoding.interface import Field, Form
from tf2rank.encoding.steps import make
from tf2rank.errors import ConversionError, PackageError
from tf2rank.evaluator import evaluate_rows
from tf2rank.ir.nodes import Input, Number, Reduce, Side, Slice
from tf2rank.ir.program import Program
from tf2rank.ir.walk import substitute
from tf2rank.vespa import Deployment, build_package
from tf2rank.vespa.application.feed import document_fields, feed_documents, queries, query_fields
from tf2rank.vespa.package.reader import read_package
from tf2rank.vespa.package.saving import save
from tf2rank.vespa.package.warnings import package_warnings

PROFILE = "schemas/doc/model.profile"
(EXPECTED,) = evaluate_rows([two_towers().score], two_tower_rows())


@pytest.mark.parametrize("changes", [{}, {"stateless": True}, {"json_constants": True}, {"rerank_count": 50}])
def test_each_layout_reads_back_and_runs_in_vespa(vespa, tmp_path, changes):
    save(package_of(two_towers()).with_deployment(**changes), tmp_path / "first")
    package = read_package(tmp_path / "first")
    save(package, tmp_path / "second")
    np.testing.assert_allclose(evaluate_rows([package.program.score], two_tower_rows())[0], EXPECTED, rtol=1e-6)
    np.testing.assert_allclose(vespa(package, two_tower_rows(), 3, tmp_path / "first")[SCORE], EXPECTED, rtol=1e-5)
    assert contents(tmp_path / "first") == contents(tmp_path / "second")
    assert package.deployment == Deployment(**changes, phase="second" if "rerank_count" in changes else None)
    assert package.source == {"made": "by a test"}
    assert any(tmp_path.rglob("*.tbf")) == (changes in ({}, {"rerank_count": 50}))


def test_results_checks_and_explanations_have_their_places(vespa, tmp_path):
    x = tensor_input("x", "tensor<float>(d0[2])")
    unscored = Program({"y": x * 2.0}, checks={"x must be positive\n}": Reduce(x, "min") > 0.0})
    save(package_of(unscored), tmp_path)
    assert "match-features { model_y }" in " ".join((tmp_path / PROFILE).read_text().split())
    package = package_of(replace(unscored, score=Slice(x * 2.0, {"d0": Number(1)}), explanations={"x": x * 3.0}))
    save(package, tmp_path)
    text = " ".join((tmp_path / PROFILE).read_text().split())
    assert "first-phase { expression: model_score } summary-features { model_y model_contribution_x }" in text
    assert text.count("model_check") == 1
    assert list(read_package(tmp_path).program.checks) == ["x must be positive\n}"]
    found = vespa(package, {"x": np.array([[1, 2]], "f4")}, 1, tmp_path)
    assert (found[SCORE].tolist(), found[EXPLANATION + "x"].tolist()) == ([4], [[3, 6]])


def test_a_precomputed_tower_stays_out_of_vespa_and_can_be_searched(vespa, tmp_path):
    whole = two_towers()
    user, tower = whole.score.operands[0].operands
    (score,) = substitute([whole.score], {tower: Input("vector", tower.type)})
    step = make("precomputed", name="vector", dtype="float32", width=8)
    interface = interface_of(whole)
    interface = replace(
        interface, fields=(*interface.fields, Field("vector", step, Form.DENSE, tower.type, Side.DOCUMENT))
    )
    program = Program({"y": score}, precomputed={"vector": tower}, score=score)
    save(build_package(program, interface, Deployment(nearest_neighbor=("vector", user * 2.0)), {}), tmp_path)

    package = read_package(tmp_path)
    assert package.features == {"user": "query(user)", "vector": "attribute(vector)"}
    assert "wide" not in (tmp_path / PROFILE).read_text()
    assert "distance-metric: dotproduct" in (tmp_path / "schemas/doc.sd").read_text()
    encoder = Encoder(package.interface, package.program.precomputed)
    fields = encoder.fields(encoder.read_rows(two_tower_rows()), document_fields(package) + query_fields(package))
    assert list(next(feed_documents(package, fields, [1]))["fields"]) == ["vector"]
    body = next(queries(package, fields))
    assert body["yql"].endswith("{targetHits: 100}nearestNeighbor(vector, model_query_vector)")
    np.testing.assert_allclose(
        body["input.query(model_query_vector)"]["values"], evaluate_rows([user], fields)[0][0] * 2
    )
    np.testing.assert_allclose(vespa(package, fields, 3, tmp_path)["y"], EXPECTED, rtol=1e-5)
    np.testing.assert_allclose(vespa(package.with_deployment(rerank_count=9), fields, 3)["y"], EXPECTED, rtol=1e-5)


@pytest.mark.parametrize(
    "options", [{"name": "a b"}, {"name": "default"}, {"rerank_count": 0}, {"rerank_count": 5, "stateless": True}]
)
def test_impossible_deployments_are_refused(options):
    with pytest.raises(ConversionError):
        Deployment(**options)


def test_a_second_phase_needs_a_score():
    with pytest.raises(ConversionError, match="--score"):
        package_of(dense(tensor_input("x", "tensor<float>(d0[2])"), 2, "layer"), rerank_count=5)


@pytest.fixture
def saved(tmp_path):
    save(package_of(two_towers()), tmp_path / "app")
    return tmp_path / "app"


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_the_model_is_its_text(saved):
    edit(saved / PROFILE, "model_item_tower, sum, d0)", "model_item_tower, sum, d0) + 1 # edited")
    np.testing.assert_allclose(evaluate_rows([read_package(saved).program.score], two_tower_rows())[0], EXPECTED + 1)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("tf2rank.json", '"format": 1', '"format": 4', "newer tf2rank"),
        ("tf2rank.json", '"format": 1', '"format": ', "damaged"),
        ("tf2rank.json", '"main": "', '"main": "../app/', "not within it"),
        ("tf2rank.json", '"score": "model_y"', '"score": "model_z"', "model_z"),
        (PROFILE, "file:constants/", "file:/constants/", "not within it"),
        (PROFILE, "model_wide_bias.json", "gone.json", "lacks its file"),
        (PROFILE, "attribute(item)", "model_y", "cycle"),
        (PROFILE, "attribute(item)", "attribute(other)", r"attribute\(other\) is no function"),
        (PROFILE, "tanh(", "tanh((", "function model_user_tower is damaged"),
        (PROFILE, "d0[4],d1[300]", "d0[4],d1[99999999999]", "does not hold"),
        (PROFILE, "expression: model_y", "expression: 0 - model_y", "no longer model_y"),
        (PROFILE, "    }\n}", "", "cut short"),
        ("constants/model_wide_bias.json", "[", "[1, ", "model_wide_bias.json is damaged"),
    ],
)
def test_damage_is_reported(saved, file, old, new, message):
    edit(saved / file, old, new)
    with pytest.raises(PackageError, match=message):
        _ = read_package(saved).program


def test_a_link_cannot_lead_out_of_the_package(saved):
    bias = saved / "constants/model_wide_bias.json"
    bias.symlink_to(bias.rename(saved.parent / "outside.json"))
    with pytest.raises(PackageError, match="not within it"):
        read_package(saved)


@pytest.mark.parametrize("junk", [None, -1, "x", [], [[]], {"a": {}}])
def test_no_entry_of_the_manifest_can_cause_a_traceback(saved, junk):
    manifest = json.loads((saved / "tf2rank.json").read_text())
    refusals = 0
    for part in (manifest, manifest["deployment"], manifest["outline"]):
        for key, value in part.items():
            part[key] = junk
            (saved / "tf2rank.json").write_text(json.dumps(manifest))
            part[key] = value
            try:
                package = read_package(saved)
                _ = package.program, package.features, package_warnings(package), package.deployment
            except PackageError:
                refusals += 1
    assert refusals > 20
