"""Whole models from testdata/, against the answers that TensorFlow recorded."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tf2rank
from tests.recorded import Case, cases
from tf2rank.model import runner_of

CONVERTIBLE = cases("dense", "features", "sequence", "trees")
SAVED_PACKAGES = sorted(Path(__file__).parents[1].glob("testdata/packages/format-*/*"))


def assert_as_recorded(outputs, case):
    for name, expected in case.expected.items():
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(outputs[name], expected, rtol=2e-5, atol=2e-6, err_msg=name, strict=True)
        else:
            np.testing.assert_array_equal(outputs[name], expected, err_msg=name, strict=True)


@pytest.mark.parametrize("case", CONVERTIBLE, ids=str)
def test_a_saved_package_gives_tensorflows_answers(case, tmp_path):
    tf2rank.convert(case.saved, **case.options).save(tmp_path / "app")
    for engine in ("numpy", "compiled"):
        assert_as_recorded(tf2rank.load(tmp_path / "app", engine=engine)(case.inputs), case)


@pytest.mark.parametrize("case", cases("refuse"), ids=str)
def test_what_cannot_be_exact_is_refused(case):
    with pytest.raises(tf2rank.Error, match="node '"):
        tf2rank.convert(case.saved, **case.options)


@pytest.mark.parametrize("folder", SAVED_PACKAGES, ids=lambda folder: f"{folder.parent.name}/{folder.name}")
def test_packages_of_every_format_still_open(folder):
    case = Case(folder.name)
    assert_as_recorded(tf2rank.load(folder)(case.inputs), case)


def test_a_saved_package_with_label_fields_still_feeds_bags():
    (folder,) = [each for each in SAVED_PACKAGES if each.name == "pooled_ids"]
    (operation,) = tf2rank.load(folder).encode_documents({"tags": [[3, 3, 1, 0, 3]]}, ["a"])
    assert operation["fields"]["tags"] == {"cells": {"0": 1, "1": 1, "3": 3}}


@pytest.mark.parametrize(("name", "version"), [("ranker", 1), ("bert_bags", 3)])
def test_a_package_takes_the_oldest_format_that_holds_it(name, version, tmp_path):
    tf2rank.convert(Case(name).saved).save(tmp_path / "app")
    assert json.loads((tmp_path / "app" / "tf2rank.json").read_text())["format"] == version
    assert f"format-{version}" in {folder.parent.name for folder in SAVED_PACKAGES}


def test_the_same_model_gives_the_same_bytes_and_needs_no_tensorflow(tmp_path):
    script = """
import sys, tf2rank
for name, query in [("columns_wide_and_deep", ["country"]), ("keras3_text", []), ("attention_block", [])]:
    tf2rank.convert(f"{sys.argv[1]}/{name}/saved", query=query).save(f"{sys.argv[2]}/{name}")
assert "tensorflow" not in sys.modules and "llvmlite" not in sys.modules
"""
    contents = []
    for seed in "12":
        (folder := tmp_path / seed).mkdir()
        arguments = [sys.executable, "-c", script, Case("ranker").folder.parent, folder]
        subprocess.run(arguments, check=True, env={"PYTHONHASHSEED": seed})
        contents.append({path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()})
    assert contents[0] == contents[1]


def test_rank_scores_one_query_against_many_documents():
    case = Case("ranker")
    model, inputs = tf2rank.convert(case.saved, **case.options), case.inputs
    for row in range(3):
        scores = model.rank({"user": inputs["user"][row]}, {"item": inputs["item"]})
        assert scores[row] == pytest.approx(case.expected["score"][row, 0], rel=1e-5, abs=1e-6)


def test_a_score_can_be_one_cell_of_an_output():
    case = Case("tf1_softmax_text")
    (output, expected), *_ = case.expected.items()
    scores = tf2rank.convert(case.saved, score=f"{output}[1]").rank({}, case.inputs)
    np.testing.assert_allclose(scores, expected[:, 1], rtol=1e-5)
    with pytest.raises(tf2rank.Error, match="score="):
        tf2rank.convert(case.saved).rank({}, case.inputs)
    with pytest.raises(tf2rank.Error, match="not one number"):
        tf2rank.convert(case.saved, score=f"{output}[99]")


@pytest.mark.parametrize(
    ("name", "raw", "encoded"),
    [
        ("columns_embedding_bags", {"liked", "strengths"}, {"shops_id", "tags_id"}),
        ("columns_partitioned", set(), {"item_id", "liked_id"}),
    ],
)
def test_only_what_vespa_cannot_do_goes_through_the_encoder(name, raw, encoded):
    package = runner_of(tf2rank.convert(Case(name).saved, **Case(name).options)).package
    fed = [field for field in package.interface.fields if field.name in package.features]
    assert ({field.name for field in fed if field.raw}, {field.name for field in fed if not field.raw}) == (
        raw,
        encoded,
    )


def test_the_public_surface_is_deliberate():
    assert tf2rank.__all__ == ["Error", "Model", "Tensor", "convert", "evaluate", "load", "verify"]
    methods = {name for name in dir(tf2rank.Model) if not name.startswith("_")}
    data = {"inputs", "outputs"}
    assert methods == {"encode_documents", "encode_queries", "explain", "gradient", "rank", "save", "save_into"} | data


@pytest.mark.parametrize(
    "option", [{"shapes": [None, 8]}, {"bind": "item=attribute(x)"}, {"bind": {"item": ["a"]}}, {"score": 0}], ids=str
)
def test_an_option_of_the_wrong_kind_is_named(option):
    with pytest.raises(tf2rank.Error, match=f"{next(iter(option))}= takes"):
        tf2rank.convert(Case("ranker").saved, **option)


def test_document_ids_may_be_bytes_but_not_absent():
    model, documents = tf2rank.convert(Case("ranker").saved, query=["user"]), {"item": np.ones((1, 12))}
    assert model.encode_documents(documents, [b"007"])[0]["put"] == "id:doc:doc::007"
    with pytest.raises(tf2rank.Error, match="has the id"):
        model.encode_documents(documents, [None])


def test_nothing_is_precomputed_from_a_bound_input():
    case = Case("ranker")
    model = tf2rank.convert(case.saved, precompute=True, bind={"item": "attribute(live)"})
    assert_as_recorded(model(case.inputs), case)
    puts = [
        model.encode_documents({"user": np.ones((1, 8)), "item": np.full((1, 12), value)}, ["a"])[0] for value in (0, 1)
    ]
    stored = [{name: cells for name, cells in put["fields"].items() if name != "live"} for put in puts]
    assert stored[0] == stored[1]


def test_encoding_leaves_out_what_is_bound_to_rank_features():
    model = tf2rank.convert(Case("ranker").saved, bind={"user": f"[{', '.join(['bm25(title)'] * 8)}]"})
    (put,) = model.encode_documents({"item": [[0.5] * 12]}, ["a"])
    assert list(put["fields"]) == ["item"]


def test_encoding_refuses_what_vespa_would_silently_score():
    model = tf2rank.convert(Case("example_sparse_and_ragged").saved, query=["clicked"])
    assert model.encode_queries({"clicked": [[7]]})
    with pytest.raises(tf2rank.Error, match=r"row 1 cannot be scored.*outside 0 to 7"):
        model.encode_queries({"clicked": [[7], [8]]})
    with pytest.raises(tf2rank.Error, match="outside 0 to 7"):
        model.encode_documents({"topics": [[8]], "ratings": [[]]}, ["a"])
