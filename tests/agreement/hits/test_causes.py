"""Faults planted in served hits. Every relevance is one that TensorFlow computed."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import tf2rank
from tests.agreement.hits import shop
from tests.replay.responses import hits_of, response, written
from tf2rank.cli import main
from tf2rank.model import runner_of

ROWS = shop.with_query(shop.documents(8))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return [shop.saved_model(tmp_path_factory.mktemp("saved"), seed) for seed in (0, 1)]


class Served:
    def __init__(self, saved, folder, seed=0, **options):
        self.saved, self.folder, self.seed = saved[seed], folder, seed
        self.model = tf2rank.convert(self.saved, query="user", log_features=True, **options)
        self.model.save(folder / "app")

    def hits(self, rows=ROWS, summary=("brand", "item")):
        hits = hits_of(
            self.model, runner_of(self.model).encoder.read(rows), shop.scores(**rows, seed=self.seed).numpy()
        )
        for number, hit in enumerate(hits):
            hit["fields"].update({name: rows[name][number] for name in summary})
        return hits

    def verify(self, *responses, saved=None, **options):
        path = written(self.folder / "hits.jsonl", *(response(r) if isinstance(r, list) else r for r in responses))
        return tf2rank.verify(saved or self.saved, package=self.folder / "app", hits=path, **options)


@pytest.fixture
def served(saved, tmp_path):
    return Served(saved, tmp_path)


def causes(report):
    assert not report and report.verdict == "differ"
    return {cause.cause: cause.rows for cause in report.causes}


def logged(hit):
    return hit["fields"]["matchfeatures"]


def test_the_summary_lets_tensorflow_score_what_is_logged_only_in_encoded_form(served):
    hits = served.hits()
    hits[0]["fields"]["brand"] = "<hi>acme</hi>"
    del hits[1]["fields"]["brand"]
    report = served.verify(hits)
    assert report and (report.rows, report.rows_against_package, report.encoded_features) == (8, 1, ["brand"])
    assert not report.warnings and "The served scores agree with TensorFlow on all 8 hits." in str(report)


@pytest.mark.parametrize("summary", [("brand",), ()], ids=["with TensorFlow", "with the package"])
def test_an_earlier_model_is_still_deployed(saved, tmp_path, summary):
    earlier = Served(saved, tmp_path).hits(summary=summary)
    report = Served(saved, tmp_path, seed=1).verify(earlier)
    assert causes(report) == {"stale model": 8} and "Deploy this package" in str(report)


@pytest.mark.parametrize("summary", [("brand",), ()], ids=["with TensorFlow", "with the package"])
def test_the_package_is_of_an_earlier_model(saved, served, summary):
    report = served.verify(served.hits(summary=summary), saved=saved[1])
    assert causes(report) == {"stale model": 8} and "Convert again" in str(report)


def test_a_document_changed_after_it_was_encoded(served):
    hits = served.hits()
    hits[2]["fields"]["brand"] = "acme"
    report = served.verify(hits)
    assert causes(report) == {"stale stored fields": 1} and "attribute(brand_id)" in str(report)
    assert (report.worst_rows[0].id, report.worst_rows[0].position) == ("id:shop:doc::2", 3)


def test_an_earlier_model_precomputed_the_fields(saved, tmp_path):
    earlier = Served(saved, tmp_path / "earlier", precompute=True)
    stored = runner_of(earlier.model).encoder.fields(runner_of(earlier.model).encoder.read(ROWS), ["precomputed"])[
        "precomputed"
    ]
    served = Served(saved, tmp_path, seed=1, precompute=True)
    hits, items = (
        served.hits(),
        runner_of(served.model).encoder.fields(runner_of(served.model).encoder.read(ROWS), ["precomputed"]),
    )
    for hit, old, new in zip(hits[:3], stored, items["precomputed"], strict=False):
        logged(hit)["attribute(precomputed)"]["values"] = old
        hit["relevance"] += float(shop.USER @ (old - new))
    assert causes(served.verify(hits)) == {"stale stored fields": 3}


@pytest.mark.parametrize("relevance", ["-Infinity", -1e38, "NaN"])
def test_a_float_attribute_is_unset(served, relevance):
    hits = served.hits()
    logged(hits[7])["attribute(price)"], hits[7]["relevance"] = None, relevance
    report = served.verify(hits)
    assert causes(report) == {"unset attribute": 1} and "no value for attribute(price)" in str(report)
    json.dumps(report.to_json(), allow_nan=False)


def test_an_id_is_unset_although_vespa_gives_a_number(served):
    hits = served.hits()
    logged(hits[0])["attribute(shelf)"] = None
    assert causes(served.verify(hits)) == {"unset attribute": 1}


def test_an_id_is_outside_its_table(served):
    hits = served.hits()
    logged(hits[5])["attribute(shelf)"] = 77
    report = served.verify(hits)
    assert causes(report) == {"invalid input": 1} and report.worst_rows[0].row == 6


def test_a_vector_of_zeros_is_a_warning_that_strict_fails_on(served):
    hits = served.hits({**ROWS, "item": ROWS["item"] * (np.arange(8) > 1)[:, None]})
    assert served.verify(hits).warnings == [
        "attribute(item) is all zeros in 2 hits, as a vector reads when it is unset."
    ]
    assert served.verify(hits) and served.verify(hits, strict=True).verdict == "differ"


@pytest.mark.parametrize("phase", ["second", "global"])
@pytest.mark.parametrize("logs_score", [True, False])
def test_hits_past_the_rerank_count_are_told_apart(saved, tmp_path, phase, logs_score):
    served = Served(saved, tmp_path, phase=phase, rerank_count=3, first_phase="attribute(price)")
    hits = served.hits()
    for number, hit in enumerate(hits):
        if logs_score:
            logged(hit)["model_y"] = hit["relevance"]
        if number in (3, 5, 6, 7):  # the fifth was reranked on another node
            hit["relevance"] = -10.0 - number
    report = served.verify(hits, hits)
    assert report and (report.rows, report.past_rerank_count) == (8, 8)

    hits[2]["relevance"] = -5.0
    assert causes(served.verify(hits)) == {"other ranking" if logs_score else "stale model": 1}


def test_a_table_of_features_is_checked_too(saved, tmp_path):
    bind = {
        name: f"[{', '.join(f'query({name}{n})' for n in range(size))}]" for name, size in [("user", 3), ("item", 6)]
    }
    served = Served(saved, tmp_path, rerank_count=2, first_phase="attribute(price)", bind=bind)
    hits = sorted(served.hits(), key=lambda hit: -hit["relevance"])[:3]
    hits[2]["relevance"] = -9
    lines = [["query_id", "doc_id", "relevance_score", *(f"match_{name}" for name in logged(hits[0]))]]
    lines += [["q1", hit["id"], hit["relevance"], *logged(hit).values()] for hit in hits * 2]
    (path := tmp_path / "features.csv").write_text("".join(",".join(map(str, line)) + "\n" for line in lines))
    report = tf2rank.verify(served.saved, package=tmp_path / "app", hits=path)
    assert report and (report.rows, report.past_rerank_count) == (4, 2)


def test_problems_of_the_responses_are_warnings(served):
    other = {"id": "id:shop:brand::1", "relevance": 0.5, "fields": {"name": "acme"}}
    partial = response([*served.hits(), other], coverage={"coverage": 50, "full": False})
    report = served.verify(partial, {"root": {"errors": [{"summary": "Timed out"}]}})
    assert report and [warning[:34] for warning in report.warnings] == [
        "response 1 searched only 50% of th",
        "response 2 has an error: Timed out",
        "1 hit could not be compared: hit 9",
    ]


def test_the_exit_status_tells_the_verdict(served):
    def run(hits, *options):
        arguments = ["verify", served.saved, "--package", served.folder / "app", "--hits", "-", *options]
        given = json.dumps(response(hits), default=np.ndarray.tolist)
        return CliRunner().invoke(main, list(map(str, arguments)), input=given, catch_exceptions=False)

    hits = served.hits()
    assert (result := run(hits, "--json")).exit_code == 0 and json.loads(result.stdout)["agrees"]
    hits[0]["relevance"] += 1e-3
    assert run(hits).exit_code == 1 and run(hits, "--atol", 0.01).exit_code == 0
    for given, options, message in [
        ([{**hit, "fields": {}} for hit in hits], [], "Convert with --log-features"),
        ([], [], "no hits"),
        (hits, ["--engine", "vespa"], "leave out"),
        (hits, ["--report", served.folder / "page.html"], "--json"),
    ]:
        assert (result := run(given, *options)).exit_code == 2 and message in result.stderr
