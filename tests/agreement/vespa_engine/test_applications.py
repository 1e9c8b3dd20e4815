"""The judge on applications that hold more than our model."""

import json
import re

import numpy as np
import pytest

import tf2rank
from tests.recorded import Case
from tests.vespa.models import package_of, two_tower_rows, two_towers
from tf2rank.agreement.vespa_engine import SCORE, VespaRefusal, run_in_profiles
from tf2rank.agreement.vespa_engine.engine import run_requests
from tf2rank.evaluator import Plan
from tf2rank.vespa.application.feed import feed_documents, queries
from tf2rank.vespa.package.saving import save

PROFILE = "schemas/doc/model.profile"
ROWS = two_tower_rows()
EXPECTED = Plan([two_towers().score])(ROWS)[0]

LIGHTGBM = {
    "name": "tree",
    "version": "v3",
    "num_class": 1,
    "num_tree_per_iteration": 1,
    "max_feature_idx": 0,
    "objective": "regression",
    "feature_names": ["nativeRank"],
    "pandas_categorical": [],
    "tree_info": [
        {
            "tree_index": 0,
            "tree_structure": {
                "split_feature": 0,
                "threshold": 0.5,
                "decision_type": "<=",
                "default_left": True,
                "missing_type": "None",
                "left_child": {"leaf_value": 1.0},
                "right_child": {"leaf_value": 2.0},
            },
        }
    ],
}


class Application:
    def __init__(self, folder, **deployment):
        self.folder, self.package = folder, package_of(two_towers(), **deployment)
        save(self.package, folder)

    def write(self, path, text):
        (self.folder / path).parent.mkdir(exist_ok=True)
        (self.folder / path).write_text(text)

    def edit(self, path, old, new):
        text = (self.folder / path).read_text()
        assert old in text
        self.write(path, text.replace(old, new, 1))

    def add_profile(self, heading, body):
        self.write(f"schemas/doc/{heading.split()[0]}.profile", f"rank-profile {heading} {{\n{body}\n}}\n")

    def judged(self):
        return run_in_profiles(self.folder, self.package, ROWS, 3)


@pytest.fixture
def app(vespa, tmp_path):
    return Application(tmp_path)


def phase(which, expression):
    return f"{which}-phase {{\nexpression: {expression}\n}}"


def function(name, expression):
    return f"function {name}() {{\nexpression: {expression}\n}}"


def test_it_takes_a_required_version_other_models_and_variants_by_zone(app):
    attributes = 'minimum-required-vespa-version="8.999.1" xmlns:deploy="vespa"'
    app.edit("services.xml", "<services ", f"<services {attributes} ")
    app.edit("services.xml", '<nodes count="1"/>', '<nodes count="1"/><nodes deploy:environment="dev" count="1"/>')
    app.write("models/trees.json", json.dumps(LIGHTGBM))
    app.add_profile("trees", phase("first", 'lightgbm("trees.json")'))
    np.testing.assert_allclose(app.judged()["model"][SCORE], EXPECTED, rtol=1e-5)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (phase("first", "model_y + fresness"), "fresness is neither"),
        (phase("first", "model_y + freshness"), "freshness is neither"),
        (phase("second", "sum(tensor(x[2])(x + y))"), "y is neither"),
        (phase("second", "sum(tensor(x[2]):[1, boost])"), "boost is neither"),
        (phase("second", "attribute(item){d0:(place)}"), "place is neither"),
        ("match-features {\nlog1p(model_y)\n}", "log1p.* is neither"),
        (phase("first", "bm25(titel)"), "field titel, which the schema lacks"),
        (phase("first", "bm25(item)"), "needs `indexing: index`"),
        (phase("first", "firstPhase + 1"), "depends on itself"),
        (
            "\n".join([*(function(f"f{n}", f"f{n + 1} + 1") for n in range(254)), function("f254", "model_y")])
            + phase("first", "f0"),
            "Vespa allows 256",
        ),
    ],
    ids=range(10),
)
def test_a_profile_that_does_not_resolve_is_refused(app, body, message):
    app.add_profile("mine inherits model", body)
    with pytest.raises(VespaRefusal, match=f"profile mine of doc: .*{message}"):
        app.judged()


def test_a_name_that_only_an_heir_defines_is_refused(vespa, tmp_path):
    app = Application(tmp_path, bindings={"user": "[boost, now, query(q)]"})
    app.add_profile("mine inherits model", function("boost", "2"))
    with pytest.raises(VespaRefusal, match="profile model of doc: boost is neither"):
        app.judged()


def test_an_heir_that_only_builds_on_the_model_is_not_run_again(app):
    app.add_profile("mine inherits model", phase("second", "model_y + nativeRank") + function("unused", "undefined"))
    assert list(app.judged()) == ["model"]


def test_an_heir_that_changes_the_model_is_run(app):
    app.add_profile("mine inherits model", function("model_user_tower", "tensor<float>(d0[8])(0.0)"))
    app.add_profile("next inherits mine", "")
    results = app.judged()
    np.testing.assert_allclose(results["model"]["y"], EXPECTED, rtol=1e-5)
    assert [name for name, own in results.items() if not own["y"].any()] == ["mine", "next"]


def test_an_heir_may_take_an_input_from_elsewhere(vespa, tmp_path):
    app = Application(tmp_path, bindings={"user": "[query(a), query(b), query(c)]"})
    app.add_profile("mine inherits model", function("model_user", "tensor<float>(d0[3])(nativeRank)"))
    np.testing.assert_allclose(app.judged()["mine"]["y"], EXPECTED, rtol=1e-5)


def test_the_score_is_that_of_the_phase_that_ranks_last(app):
    app.add_profile("base", phase("global", "firstPhase * 2"))
    app.edit(PROFILE, "rank-profile model", "rank-profile model inherits base")
    np.testing.assert_allclose(app.judged()["model"][SCORE], 2 * EXPECTED, rtol=1e-5)
    app.add_profile("base", phase("global", "nativeRank"))
    with pytest.raises(VespaRefusal, match="the global phase, which decides the order"):
        app.judged()


def test_an_input_that_the_inherited_first_phase_reads_keeps_its_type(app):
    app.add_profile("base", "inputs {\nquery(user) tensor<float>(x[3])\n}\n" + phase("first", "sum(query(user))"))
    app.edit(PROFILE, "rank-profile model", "rank-profile model inherits base")
    app.edit(PROFILE, "first-phase", "second-phase")
    with pytest.raises(VespaRefusal, match=r"query\(user\) as .*, but the first phase of base reads it as"):
        app.judged()


def test_only_what_vespa_deploy_uploads_is_deployed(app):
    app.write("constants/notes.txt", "Vespa refuses this here.")
    app.write(".vespaignore", "# a comment\n*.json\n*/*.txt\n")
    app.judged()
    app.write(".vespaignore", "constants/\n")
    with pytest.raises(VespaRefusal, match=r"constants/model_\w+\.json"):
        app.judged()


def test_an_update_is_applied(app):
    put, body = next(feed_documents(app.package, ROWS, [1])), next(queries(app.package, ROWS))
    update = {"update": put["put"], "fields": {"item": {"assign": put["fields"]["item"]}}}
    found = run_requests(app.folder, app.package, ["model_y"], [update], [body])
    np.testing.assert_allclose(found["model_y"], EXPECTED[:1], rtol=1e-5)


@pytest.mark.parametrize("which", ["first", "second", "global"])
def test_each_phase_ranks_by_the_score_and_nan_stays_nan(vespa, which):
    picker = {} if which == "first" else {"first_phase": "nativeRank"}
    rows = {**ROWS, "user": ROWS["user"] * np.float32([[1], [np.nan], [1]])}
    found = vespa(package_of(two_towers(), phase=which, **picker), rows, 3)[SCORE]
    np.testing.assert_allclose(found, EXPECTED * [1, np.nan, 1], rtol=1e-5)


def test_verify_fails_on_an_heir_that_changes_the_score(vespa, tmp_path):
    saved = Case("ranker").saved
    tf2rank.convert(saved, query="user").save(tmp_path)
    (score,) = re.findall(r"first-phase \{\s*expression: (\w+)", (tmp_path / PROFILE).read_text())
    (tmp_path / "schemas/doc/mine.profile").write_text(f"rank-profile mine inherits model {{\n{function(score, 1)}\n}}")
    report = tf2rank.verify(saved, package=tmp_path, engine="vespa", rows=4)
    assert report.verdict == "differ" and "in the profile mine" in str(report)
