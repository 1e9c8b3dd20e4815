import numpy as np
import pytest

from tests.vespa.models import contents, package_of, two_tower_rows, two_towers
from tf2rank.agreement.vespa_engine import VespaRefusal, is_available, toolchain
from tf2rank.agreement.vespa_engine.engine import run_requests
from tf2rank.errors import SetupError
from tf2rank.vespa.application.feed import feed_documents, queries
from tf2rank.vespa.package.saving import save

PROFILE = "schemas/doc/model.profile"


@pytest.fixture
def package(tmp_path):
    package = package_of(two_towers())
    save(package, tmp_path)
    return package


def edit(path, old, new):
    path.parent.mkdir(exist_ok=True)
    path.write_text(path.read_text().replace(old, new) if old else new)


def test_it_evaluates_the_text_as_deploy_rewrote_it(vespa, package, tmp_path):
    before = vespa(package, two_tower_rows(), 3, tmp_path)["y"]
    edit(tmp_path / PROFILE, "model_item_tower, sum, d0)", "model_item_tower, sum, d0) - 4 - 3")
    np.testing.assert_allclose(vespa(package, two_tower_rows(), 3, tmp_path)["y"], before - 1)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("constants/extra.tbf", "", "x", "extra.tbf"),
        ("services.xml", "<search/>", "<serch/>", "serch"),
        ("schemas/doc.sd", "field item", "field other", r"attribute\(item\)"),
        ("constants/model_wide_bias.json", "[", "[1, ", "model_wide_bias"),
        (PROFILE, "model_user_tower * ", "unknown * model_user_tower * ", "unknown"),
    ],
)
def test_a_faulty_package_is_refused(vespa, package, tmp_path, file, old, new, message):
    edit(tmp_path / file, old, new)
    with pytest.raises(VespaRefusal, match=message):
        vespa(package, two_tower_rows(), 3, tmp_path)


def test_faulty_documents_and_queries_are_refused(vespa, package, tmp_path):
    put, body = next(feed_documents(package, two_tower_rows(), [1])), next(queries(package, two_tower_rows()))
    for stage, puts, bodies in [
        ("feed", [{**put, "fields": {"item": [1, 2, 3, 4, 5]}}], [body]),
        ("feed", [{**put, "fields": {"other": 1}}], [body]),
        ("query", [put], [{**body, "input.query(user)": [1, 2, 3, 4]}]),
        ("query", [put], [{**body, "yql": "select where"}]),
    ]:
        with pytest.raises(VespaRefusal, match=f"in the {stage} parser"):
            run_requests(tmp_path, package, ["model_y"], puts, bodies)


def test_the_package_is_left_as_it_was(vespa, tmp_path):
    package = package_of(two_towers(), stateless=True)
    save(package, tmp_path)
    before = contents(tmp_path)
    vespa(package, two_tower_rows(), 3, tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(("missing", "message"), [("javac", "needs a JDK"), ("mvn", "Maven, which is not installed")])
def test_a_missing_tool_is_named(monkeypatch, tmp_path, missing, message):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv(toolchain.CLASS_PATH_VARIABLE, raising=False)
    monkeypatch.setattr(toolchain.shutil, "which", lambda name, path=None: None if name == missing else name)
    assert not is_available()
    with pytest.raises(SetupError, match=message):
        toolchain.java_command()


def test_a_class_path_without_vespa_is_named(vespa, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv(toolchain.CLASS_PATH_VARIABLE, str(tmp_path))
    with pytest.raises(SetupError, match=toolchain.CLASS_PATH_VARIABLE):
        toolchain.java_command()
