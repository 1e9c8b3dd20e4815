"""A package that differs from a new conversion: it fails as an edit if it means something else, and passes if not."""

import json
import re
import shutil
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

import tf2rank
from tests.agreement.models import change_one_weight, run, save_function, weights
from tests.recorded import MODELS, Case
from tf2rank.agreement import row_source
from tf2rank.agreement.sampling import sampler

PROFILE = "schemas/doc/model.profile"


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text, text
    path.write_text(new.join(text.rsplit(old, 1)), encoding="utf-8")


def converted(case, folder, **options):
    tf2rank.convert(case.saved, json_constants=True, **case.options, **options).save(folder / "app")
    return folder / "app"


def assert_is_an_edit(*arguments):
    result = run(*arguments)
    assert result.exit_code == 1, result.output
    assert "edit" in result.stdout and "fault in tf2rank" not in result.stdout
    return result.stdout


@pytest.mark.parametrize("is_hashed", [False, True], ids=["by id", "by hash"])
def test_rows_are_directed_at_one_row_of_a_table_beyond_the_budget(tmp_path, is_hashed):
    table = tf.Variable(weights(20_000, 2))

    def serve(key):
        return {"y": tf.gather(table, tf.strings.to_hash_bucket_fast(tf.as_string(key), 20_000) if is_hashed else key)}

    saved = save_function(tmp_path / "saved", serve, [table], key=tf.TensorSpec([None], tf.int64))
    tf2rank.convert(saved, json_constants=True).save(tmp_path / "app")
    constant = change_one_weight(tmp_path / "app", (20_000, 2), 0.001)
    with mock.patch.object(sampler, "MOST_DIRECTED_ROWS", 16):
        drawn = tf2rank.verify(saved, package=tmp_path / "app")
    given = tf2rank.verify(saved, package=tmp_path / "app", inputs={"key": [1, 2]})
    for report in (drawn, given):
        assert report.verdict == "differ" and constant in report.first_difference.explanation
    assert "at a difference from a new conversion" in given.row_source


def test_a_weight_whose_effect_is_below_the_tolerance_on_ordinary_rows(tmp_path):
    first, second = weights(50, 40), weights(40, 1)
    saved = save_function(tmp_path / "saved", lambda x: {"y": 30 + tf.nn.relu(x @ first) @ second}, x=[None, 50])
    tf2rank.convert(saved, json_constants=True).save(tmp_path / "app")
    change_one_weight(tmp_path / "app", (50, 40), 5e-4)
    with mock.patch.object(row_source, "is_same", return_value=True):
        assert tf2rank.verify(saved, package=tmp_path / "app")
    assert_is_an_edit(saved, "--package", tmp_path / "app")


def test_a_weight_that_no_row_can_show_is_a_warning(tmp_path):
    table = weights(30, 4)
    ids = tf.TensorSpec([None], tf.int32)
    saved = save_function(tmp_path / "saved", lambda ids: {"y": tf.gather(table, ids % 5 + 20)}, ids=ids)
    tf2rank.convert(saved, json_constants=True).save(tmp_path / "app")
    constant = change_one_weight(tmp_path / "app", (30, 4), 1)
    report = tf2rank.verify(saved, package=tmp_path / "app")
    assert report and any(constant in warning for warning in report.warnings)
    assert not tf2rank.verify(saved, package=tmp_path / "app", strict=True)


def test_a_leaf_that_no_recorded_row_reaches(tmp_path):
    case = Case("tfdf_ranking")
    package = converted(case, tmp_path)
    one_row = {
        "inputs": {k: v[:1] for k, v in case.inputs.items()},
        "expected": {k: v[:1] for k, v in case.expected.items()},
    }
    assert tf2rank.verify(case.saved, package=package, **one_row)
    path = max((package / "schemas").rglob("*.*"), key=lambda path: path.stat().st_size)
    text = path.read_text()
    leaves = list(re.finditer(r", (-?\d\.\d{12,}), ", text))
    reports = []
    for leaf in leaves[:: len(leaves) // 4]:
        path.write_text(f"{text[: leaf.start(1)]}{float(leaf[1]) + 0.01}{text[leaf.end(1) :]}")
        reports.append(tf2rank.verify(case.saved, package=package, **one_row))
    assert not any(reports) and any(report.edits for report in reports)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("capped_lists", '"length": 20', '"length": 19'),
        ("capped_lists", '"buckets": 12', '"buckets": 11'),
        ("capped_lists", "30.0", "31.0"),
        ("keras3_text", '"op": "lower"', '"op": "strip"'),
    ],
    ids=["a list's cap", "a hash", "a default", "a step"],
)
def test_the_encoder(tmp_path, name, old, new):
    package = converted(Case(name), tmp_path)
    manifest = json.loads((package / "tf2rank.json").read_text())
    interface = json.dumps(manifest["interface"]).replace(
        '"lower", "operands": [0], "options": {"encoding": {"bytes": ""}}', '"lower", "operands": [0]'
    )
    assert old in interface
    (package / "tf2rank.json").write_text(json.dumps(manifest | {"interface": json.loads(interface.replace(old, new))}))
    assert_is_an_edit(Case(name).saved, "--package", package)


def test_a_check_that_refuses_lists_below_the_cap(tmp_path):
    package = converted(Case("capped_lists"), tmp_path)
    edit(package / PROFILE, "<= 16.0", "<= 15.0")
    assert_is_an_edit(Case("capped_lists").saved, "--package", package)


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        (PROFILE, "attribute(a), attribute(b)", "attribute(b), attribute(a)"),
        (
            PROFILE,
            "    first-phase {",
            "    second-phase {\n        expression: attribute(a)\n    }\n    first-phase {",
        ),
        ("schemas/doc.sd", "field a type", "field renamed type"),
        ("schemas/doc.sd", "field a type float", "field a type int"),
    ],
    ids=["swapped features", "an added phase", "a missing field", "a mistyped field"],
)
def test_what_only_vespa_would_show(tmp_path, file, old, new):
    saved = save_function(tmp_path / "saved", lambda x: {"y": x @ weights(2, 1)}, x=[None, 2])
    tf2rank.convert(saved, bind={"x": "[attribute(a), attribute(b)]"}).save(tmp_path / "app")
    assert run(saved, "--package", tmp_path / "app").exit_code == 0
    edit(tmp_path / "app" / file, old, new)
    assert file in assert_is_an_edit(saved, "--package", tmp_path / "app")


def test_line_ends_a_field_and_a_remark(tmp_path):
    case = Case("columns_wide_and_deep")
    package = converted(case, tmp_path)
    edit(
        package / "schemas/doc.sd",
        "        field ",
        "        field note type string { indexing: summary }\n        field ",
    )
    edit(package / PROFILE, "expression: sigmoid(", "# a remark\n        expression:  sigmoid( ")
    for path in (path for path in package.rglob("*") if path.suffix in (".sd", ".profile", ".json", ".xml")):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    result = run(case.saved, "--package", package, "--strict")
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize("package", sorted(MODELS.parent.glob("packages/format-1/*")), ids=lambda path: path.name)
def test_a_package_of_an_earlier_release(tmp_path, package):
    case = Case(package.name)
    recorded = {"expected": case.folder} if case.kind == "trees" else {}
    report = tf2rank.verify(case.saved, package=shutil.copytree(package, tmp_path / "app"), **recorded)
    assert report, str(report)
    assert not any("other weights" in warning for warning in report.warnings)
    assert np.isfinite([output.max_absolute_error for output in report.outputs]).all()


def test_vespa_is_left_to_supply_a_default(tmp_path, vespa):
    case = Case("example_sparse_and_ragged")
    package = converted(case, tmp_path)
    assert tf2rank.verify(case.saved, package=package, engine="vespa")
    edit(package / PROFILE, "isNan(attribute(age)), 30.0", "isNan(attribute(age)), 31.0")
    assert tf2rank.verify(case.saved, package=package, engine="vespa").differing_rows


@pytest.fixture(scope="module")
def priced(tmp_path_factory):
    return save_function(tmp_path_factory.mktemp("priced"), lambda x: {"y": tf.sigmoid(x * 0.1)}, x=[None])


@pytest.mark.parametrize(
    ("term", "verdict"),
    [("pow(attribute(x) / 100000.0, 4.0)", "differ"), ("(attribute(x) * attribute(x) == 1522756.0)", "agree")],
    ids=["only for large values", "for no row that is found"],
)
def test_an_edited_expression_fails_or_is_a_warning(tmp_path, priced, term, verdict):
    tf2rank.convert(priced).save(tmp_path / "app")
    edit(tmp_path / "app" / PROFILE, "expression: sigmoid(", f"expression: {term} + sigmoid(")
    report = tf2rank.verify(priced, package=tmp_path / "app")
    assert report.verdict == verdict
    assert any(PROFILE in warning for warning in report.warnings) == (verdict == "agree")


def test_features_that_were_swapped_in_the_manifest_too(tmp_path):
    saved = save_function(tmp_path / "saved", lambda x: {"y": x @ weights(2, 1)}, x=[None, 2])
    tf2rank.convert(saved, bind={"x": "[attribute(a), attribute(b)]"}).save(tmp_path / "app")
    edit(tmp_path / "app" / PROFILE, "attribute(a), attribute(b)", "attribute(b), attribute(a)")
    manifest = json.loads((tmp_path / "app/tf2rank.json").read_text())
    manifest["deployment"]["bindings"]["x"] = "[attribute(b), attribute(a)]"
    (tmp_path / "app/tf2rank.json").write_text(json.dumps(manifest))
    assert "where its options give" in assert_is_an_edit(saved, "--package", tmp_path / "app")
