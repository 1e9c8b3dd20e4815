import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tf2rank
from tests.recorded import Case
from tests.vespa.application.shop import run
from tests.vespa.models import contents, forest, package_of, two_tower_rows, two_towers
from tf2rank.errors import PackageError
from tf2rank.evaluator import evaluate_rows
from tf2rank.vespa.application.into import save_into
from tf2rank.vespa.package import layout, writer
from tf2rank.vespa.package.reader import read_package
from tf2rank.vespa.package.saving import save

ROOT = Path(__file__).parents[2]
WAYS = {"save": save, "save_into": save_into}
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(ROOT)}

SCHEMA = """schema product {
    document product {
        struct size { field item type int {} }
        field title type string { indexing: index | summary
                                  index: enable-bm25 }
        field colour type string { indexing: summary }
        # field item type int { indexing: attribute }
        field embedding type tensor<bfloat16>(x[4]) {
            indexing: attribute
        }
        %s
    }
    rank-profile default { first-phase { expression: bm25(title) } }
}
"""


def application(folder, fields=""):
    save(package_of(two_towers(), schema="product"), folder / "donor")
    (folder / "app/schemas").mkdir(parents=True, exist_ok=True)
    shutil.copy(folder / "donor/services.xml", folder / "app")
    (folder / "app/schemas/product.sd").write_text(SCHEMA % fields)
    return folder / "app"


def scores(folder, name=None):
    return evaluate_rows([read_package(folder, name).program.score], two_tower_rows())[0].tolist()


def expected(seed):
    return evaluate_rows([two_towers(seed).score], two_tower_rows())[0].tolist()


@pytest.fixture(params=["elsewhere", "working directory", "no exchange", "mount point"])
def folder(request, tmp_path, monkeypatch):
    (tmp_path / "app").mkdir()
    if request.param == "working directory":
        monkeypatch.chdir(tmp_path / "app")
        return Path()
    if request.param == "no exchange":
        monkeypatch.setattr(writer, "_exchange", lambda *folders: False)
    if request.param == "mount point":
        rename = Path.rename

        def within_the_mount(source, target):
            if source.is_relative_to(tmp_path / "app") != target.is_relative_to(tmp_path / "app"):
                raise OSError(errno.EXDEV, "Invalid cross-device link")
            return rename(source, target)

        monkeypatch.setattr(Path, "rename", within_the_mount)
    return tmp_path / "app"


def test_saving_again_leaves_just_the_new_package(folder, tmp_path):
    save(package_of(forest(60, 4), name="old"), folder)
    save(package_of(two_towers()), folder)
    save(package_of(two_towers()), tmp_path / "fresh")
    assert contents(folder) == contents(tmp_path / "fresh")
    assert sorted(os.listdir(tmp_path)) == ["app", "fresh"]


def test_added_and_edited_files_survive(folder):
    save(package_of(two_towers()), folder)
    mine = {".git/HEAD": b"mine", "schemas/doc/mine.profile": b"mine too", "services.xml": b"<mine/>"}
    for path, content in {**mine, "constants/model_wide_bias.json": b"tuned"}.items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_bytes(content)
    (folder / "link").symlink_to("nowhere")
    (folder / ".git").chmod(0o700)
    for _ in range(2):
        package = package_of(two_towers(1))
        save(package, folder)
        assert contents(folder).items() >= {**mine, "tf2rank-edited/constants/model_wide_bias.json": b"tuned"}.items()
    assert os.readlink(folder / "link") == "nowhere"
    assert (folder / ".git").stat().st_mode & 0o777 == 0o700
    assert scores(folder) == expected(1)


def test_an_edited_schema_that_would_have_to_change_stops_the_save(folder):
    save(package_of(two_towers()), folder)
    (folder / "schemas/doc.sd").write_text("mine")
    before = contents(folder)
    with pytest.raises(PackageError, match="you have edited"):
        save(package_of(forest(2, 2)), folder)
    assert contents(folder) == before


def test_a_folder_that_is_not_ours_is_left_alone(tmp_path):
    app = application(tmp_path)
    before = contents(app)
    for target, message in ((app, "--into"), (app / "schemas", "left alone"), (app / "services.xml", "is a file")):
        with pytest.raises(PackageError, match=message):
            save(package_of(two_towers()), target)
    assert contents(app) == before


@pytest.mark.parametrize("method", ["save", "save_into"])
@pytest.mark.parametrize("files_that_fit", [0, 3, 7])
def test_a_full_disk_changes_nothing(tmp_path, monkeypatch, method, files_that_fit):
    app = application(tmp_path) if method == "save_into" else tmp_path / "app"
    WAYS[method](package_of(two_towers()), app)
    before, written, write_file = contents(tmp_path), [], writer.write_file

    def fill_up(path, chunks):
        if len(written) == files_that_fit:
            write_file(path, [b"half"])
            raise OSError(errno.ENOSPC, "No space left on device")
        written.append(path)
        return write_file(path, chunks)

    monkeypatch.setattr(writer, "write_file", fill_up)
    with pytest.raises(PackageError, match="No space left"):
        WAYS[method](package_of(two_towers(1)), app)
    assert contents(tmp_path) == before


# Dies without any clean-up just before each change to the file system in turn, and checks what is left.
KILLER = """
import itertools, os, pathlib, sys
from tests.vespa.test_saving import WAYS, expected, package_of, scores, two_towers
method, app = sys.argv[1], pathlib.Path(sys.argv[2])
old, new, wholes = package_of(two_towers(0)), package_of(two_towers(1)), [expected(0), expected(1)]
for last in itertools.count():
    WAYS[method](old, app)
    if not os.fork():
        changes = itertools.count()
        def die(event, arguments):
            is_change = event in ("os.rename", "os.remove", "os.rmdir") or (event == "open" and arguments[1] == "w")
            if is_change and next(changes) == last:
                os._exit(9)
        sys.addaudithook(die)
        WAYS[method](new, app)
        os._exit(0)
    status = os.wait()[1]
    print(wholes.index(scores(app)), end="", flush=True)
    if not status:
        break
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize(("method", "is_inside"), [("save", False), ("save", True), ("save_into", False)])
def test_a_kill_at_any_step_leaves_one_whole_package(tmp_path, method, is_inside):
    app = application(tmp_path) if method == "save_into" else tmp_path / "app"
    app.mkdir(exist_ok=True)
    command, cwd = [sys.executable, "-c", KILLER, method, app], app if is_inside else tmp_path
    versions = subprocess.check_output(command, cwd=cwd, env=ENVIRONMENT, text=True, timeout=120)
    assert versions.startswith("00000") and versions.endswith("11") and "10" not in versions


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_races_and_kills_leave_no_mixed_or_lost_package():
    command = [sys.executable, ROOT / "scripts/stress_saving.py", "--races", "9", "--kills", "6"]
    assert "killed, leaving" in subprocess.check_output(command, env=ENVIRONMENT, text=True, timeout=120)


@pytest.mark.parametrize("method", ["save", "save_into"])
def test_line_ends_from_git_are_no_edit_and_left_overs_are_cleared(tmp_path, method):
    app = application(tmp_path) if method == "save_into" else tmp_path / "app"
    WAYS[method](package_of(two_towers()), app)
    for path, content in contents(app).items():
        if not path.endswith(".tbf"):
            (app / path).write_bytes(content.replace(b"\n", b"\r\n"))
    assert scores(app) == expected(0)
    for parent in (app, tmp_path):
        (parent / ".tf2rank-staging-old/package").mkdir(parents=True)
    WAYS[method](package_of(two_towers(1)), app)
    assert scores(app) == expected(1)
    assert not [*tmp_path.rglob(".tf2rank-staging-*"), *app.glob("tf2rank-edited")]


def test_a_first_save_that_is_overtaken_by_another_replaces_it(tmp_path, monkeypatch):
    commit = writer.Change.commit

    def overtaken(change, **steps):
        monkeypatch.setattr(writer.Change, "commit", commit)
        save(package_of(two_towers(0)), tmp_path / "app")
        commit(change, **steps)

    monkeypatch.setattr(writer.Change, "commit", overtaken)
    save(package_of(two_towers(1)), tmp_path / "app")
    assert scores(tmp_path / "app") == expected(1) and os.listdir(tmp_path) == ["app"]


def test_a_journal_cannot_reach_outside_its_folder(tmp_path):
    save(package_of(two_towers()), tmp_path / "app")
    (tmp_path / "mine").write_text("mine")
    (tmp_path / "app/.tf2rank-staging-x").mkdir()
    (tmp_path / "app/.tf2rank-staging-x/journal.json").write_text('{"before": [], "written": [], "after": ["../mine"]}')
    with pytest.raises(PackageError, match="not within it"):
        read_package(tmp_path / "app")
    assert (tmp_path / "mine").exists()


@pytest.mark.parametrize("option", ["-o", "--into"])
@pytest.mark.parametrize("part", ["function", "constant"])
def test_a_package_that_cannot_be_read_back_is_our_bug_and_is_not_saved(tmp_path, monkeypatch, option, part):
    app = application(tmp_path) if option == "--into" else tmp_path / "app"
    before = contents(tmp_path)
    if part == "function":
        monkeypatch.setattr(layout.Layout, "_expression", lambda self, name, text: f"expression: ({text}")
    else:
        monkeypatch.setattr(layout, "json_chunks", lambda tensor: [b'{"values": [1]}'])
    assert "bug in tf2rank" in run("convert", Case("ranker").saved, option, app, status=70).stderr
    assert contents(tmp_path) == before


def test_strict_writes_nothing_on_a_warning(tmp_path):
    saved = Case("ranker").saved
    assert "first phase" in run("convert", saved, "--phase=second", "--strict", "-o", tmp_path / "a/b", status=1).stderr
    assert not list(tmp_path.iterdir())
    with pytest.raises(tf2rank.Error, match="first phase"):
        tf2rank.convert(saved, phase="second", strict=True)
    tf2rank.convert(saved, strict=True).save(tmp_path)
    (tmp_path / "schemas/doc/model.profile").write_text("mine")
    with pytest.raises(tf2rank.Error, match="tf2rank-edited"):
        tf2rank.convert(saved, strict=True).save(tmp_path)
    assert (tmp_path / "schemas/doc/model.profile").read_text() == "mine"


def test_two_models_join_an_application_whose_files_stay_as_they_are(vespa, tmp_path):
    app = application(tmp_path)
    lacking = save_into(package_of(two_towers(2), name="first"), app).lacking
    assert lacking == ["field item type tensor<float>(d0[4]) {\n    indexing: attribute\n}"]
    users = {
        path: content for path, content in contents(application(tmp_path, lacking[0])).items() if "first" not in path
    }
    assert save_into(package_of(two_towers(0), name="first"), app).lacking == []
    save_into(package_of(two_towers(1), name="second", rerank_count=20), app, "product")
    assert contents(app).items() >= users.items()
    assert len(list(app.glob("files/tf2rank/*"))) == 2
    for seed, name in enumerate(["first", "second"]):
        found = vespa(read_package(app, name), two_tower_rows(), 3, app)
        np.testing.assert_allclose(found["y"], expected(seed), rtol=1e-5)
    with pytest.raises(PackageError, match="several models; choose with --name among: first, second"):
        read_package(app)


def test_a_binding_adapts_to_the_attribute_that_is_there(vespa, tmp_path):
    app = application(tmp_path)
    bindings = {"item": "attribute(embedding)", "user": "[bm25(title), query(a), query(b)]"}
    assert save_into(package_of(two_towers(), bindings=bindings), app).lacking == []
    package, rows = read_package(app), {**two_tower_rows(1), "item": np.array([[1, 0.5, -2, 0]], "f4")}
    assert package.functions["model_item"] == "cell_cast(rename(attribute(embedding), x, d0), float)"
    found = vespa(package, rows, 1, app)["y"]
    np.testing.assert_allclose(found, evaluate_rows([two_towers().score], rows)[0], rtol=1e-5)


def test_a_stateless_model_joins_an_application(vespa, tmp_path):
    app = application(tmp_path)
    for seed in (1, 0):
        saved = save_into(package_of(two_towers(seed), stateless=True), app, None)
    assert "<model-evaluation/>" in saved.warnings[0]
    assert len(os.listdir(app / "models")) == 2
    np.testing.assert_allclose(vespa(read_package(app), two_tower_rows(), 3, app)["y"], expected(0), rtol=1e-5)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("field item type tensor<float>(d0[5]) { indexing: attribute }", "but the model needs"),
        ("field item type tensor<float>( d0[4] ) { indexing: summary }", "add `attribute`"),
        ("field Item type int { indexing: attribute }", "cannot also have item"),
        ("} rank-profile model {", "already has a rank profile"),
    ],
)
def test_a_clash_with_the_schema_writes_nothing(tmp_path, fields, message):
    app = application(tmp_path, fields)
    before = contents(app)
    with pytest.raises(PackageError, match=message):
        save_into(package_of(two_towers()), app)
    assert contents(app) == before


def test_only_our_own_profile_is_replaced_and_edits_to_it_are_kept(tmp_path):
    app = application(tmp_path)
    profile = app / "schemas/product/model.profile"
    save_into(package_of(two_towers()), app)
    profile.write_text(edited := profile.read_text() + "# mine\n")
    package = package_of(two_towers(1))
    saved = save_into(package, app, None)
    assert (app / "tf2rank-edited/schemas/product/model.profile").read_text() == edited
    assert "tf2rank-edited" in saved.warnings[0]
    profile.write_text("rank-profile model {}")
    with pytest.raises(PackageError, match="left alone"):
        save_into(package, app)


def test_the_schema_must_be_clear(tmp_path):
    app = application(tmp_path)
    (app / "schemas/other.sd").write_text("schema other {}")
    for schema, message in ((None, "several schemas"), ("../x", "has no schema")):
        with pytest.raises(PackageError, match=f"{message}.*among: other, product"):
            save_into(package_of(two_towers()), app, schema)
