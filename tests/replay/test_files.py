"""`score` and `explain` on logged hits."""

import csv
import gzip
import io
import json

import numpy as np
import pytest
from click.testing import CliRunner

import tf2rank
from tests.recorded import Case
from tests.replay.responses import hit, hits_of, response, written
from tf2rank.cli import main
from tf2rank.model import runner_of

RANKER = Case("ranker")
USER, ITEM = RANKER.inputs["user"][:5], RANKER.inputs["item"][:5]
(SCORES,) = (values.ravel()[:5] for values in RANKER.expected.values())

USERS = [f"query(u{number})" for number in range(8)]
ITEMS = ["bm25(title)", "fieldTermMatch(title, 3).weight", *(f"attribute(a{number})" for number in range(10))]
BOUND = {"user": f"[{', '.join(USERS)}]", "item": f"[{', '.join(ITEMS)}]"}
NAMES = [name.replace(" ", "") for name in (*USERS, *ITEMS)]
ROWS = [dict(zip(NAMES, row, strict=True)) for row in np.hstack([USER, ITEM]).tolist()]


def run(*arguments, status=0, given=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), input=given, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def saved(folder, **options):
    model = tf2rank.convert(RANKER.saved, query="user", log_features=True, **options)
    model.save(folder)
    return model


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    saved(folder := tmp_path_factory.mktemp("app"), bind=BOUND)
    return folder


def hits():
    return [hit(number, 0, dict(row), title="A <hi>title</hi>") for number, row in enumerate(ROWS)]


def table(prefix="match_", delimiter=",", mark="."):
    out = io.StringIO()
    writer = csv.writer(out, delimiter=delimiter)
    writer.writerow(["query_id", "doc_id", "relevance_label", "relevance_score", *(prefix + name for name in NAMES)])
    writer.writerows(["q", "d", 1, 0, *(str(value).replace(".", mark) for value in row.values())] for row in ROWS)
    return out.getvalue()


def as_kind(kind):
    return response([{**one, "fields": {kind: one["fields"]["matchfeatures"]}} for one in hits()])


FILES = {
    "one response": json.dumps(response(hits()), indent=4),
    "lines of responses": "\n".join(json.dumps(response(part)) for part in (hits()[:2], [], hits()[2:])),
    "responses end to end": "".join(json.dumps(response(part), indent=1) for part in (hits()[:2], hits()[2:])),
    "a list of responses": json.dumps([response(hits()[:1]), response(hits()[1:])]),
    "a list of hits": json.dumps(hits()),
    "nested hits and groups": json.dumps(
        response([{"id": "group:root:0", "children": hits()}, {"id": "source:a", "children": hits()}])
    ),
    "summary-features": json.dumps(as_kind("summaryfeatures")),
    "rank-features": json.dumps(as_kind("rankfeatures")),
    "pyvespa's table": table(),
    "its rows as JSON": json.dumps([{f"rank_{name}": value for name, value in row.items()} for row in ROWS]),
    "without prefixes": table(""),
    "from a spreadsheet": "Collected features\n" + table("summary_", ";", ","),
}


def scores(output):
    return [float(row[-1]) for row in list(csv.reader(io.StringIO(output)))[1:]]


@pytest.mark.parametrize("kind", FILES)
def test_each_form_gives_tensorflows_scores(app, kind):
    np.testing.assert_allclose(scores(run("score", app, "-", given=FILES[kind])), SCORES, rtol=1e-5)


def test_a_hits_id_and_fields_can_be_kept(app, tmp_path):
    (path := tmp_path / "hits.json.gz").write_bytes(gzip.compress(FILES["one response"].encode()))
    lines = run("score", app, path, "--keep", "id", "--keep", "title").splitlines()
    assert lines[2].startswith("id:shop:doc::1,A title,")


def test_a_bindings_arithmetic_is_done_on_what_it_reads(tmp_path):
    saved(tmp_path / "app", bind={**BOUND, "item": BOUND["item"].replace("bm25(title)", "bm25(title) / 4")})
    rows = [hit(0, 0, {**row, "bm25(title)": row["bm25(title)"] * 4}) for row in ROWS]
    found = run("score", tmp_path / "app", written(tmp_path / "hits.json", response(rows)))
    np.testing.assert_allclose(scores(found), SCORES, rtol=1e-5)


@pytest.mark.parametrize(
    "rendered",
    [
        lambda cells: cells.tolist(),
        lambda cells: cells.astype(">f4").tobytes().hex().upper(),
        lambda cells: {"cells": [{"address": {"d0": str(at)}, "value": float(v)} for at, v in enumerate(cells)]},
    ],
    ids=["short-value", "hex-value", "long"],
)
def test_each_format_of_tensors_is_read(tmp_path, rendered):
    saved(tmp_path / "app")
    rows = [
        hit(0, 0, {"query(user)": rendered(u), "attribute(item)": rendered(i)}) for u, i in zip(USER, ITEM, strict=True)
    ]
    found = run("score", tmp_path / "app", written(tmp_path / "hits.json", response(rows)))
    np.testing.assert_allclose(scores(found), SCORES, rtol=1e-5)


def without(name):
    rows = hits()
    del rows[3]["fields"]["matchfeatures"][name]
    return json.dumps(response(rows))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (without("attribute(a2)"), "hit 4 lacks 'attribute(a2)'"),
        (json.dumps(response([{"id": "a", "relevance": 1, "fields": {}}])), "--log-features"),
        (table().replace("match_bm25(title)", "match_bm25(body)"), "lacks 'bm25(title)'"),
        (table() + "Total" + "," * 23, "hit 6 lacks"),
        (json.dumps(response([])), "the query matched no document"),
        ('{"root": {"relevance": 1, "fields": {"totalCount": 5}}}', "though the query matched documents"),
        ('{"root": {"children": [{"id": "group:root:0", "children": [{"fields": {}}]}]}}', "results of grouping"),
        (json.dumps({"root": {"errors": [{"summary": "Bad", "message": "no such profile"}]}}), "no such profile"),
        (FILES["one response"] + "\n[1]", "neither a response of Vespa nor a hit"),
        (FILES["one response"].replace(str(ROWS[1]["bm25(title)"]), '"high"'), "row 2, column 'match_bm25(title)'"),
    ],
    ids=range(10),
)
def test_what_is_wrong_with_a_file_is_named(app, given, message):
    assert message in run("score", app, "-", given=given, status=2)


def test_cells_are_labelled_by_their_bindings_in_any_file(app, tmp_path):
    rows = written(tmp_path / "rows.jsonl", *({"user": u, "item": i} for u, i in zip(USER, ITEM, strict=True)))
    from_hits = run("explain", app, "-", "--top", 20, given=table())
    assert from_hits == run("explain", app, rows, "--top", 20)
    assert "  fieldTermMatch(title, 3).weight " in from_hits and "[1]" not in from_hits
    first = json.loads(run("explain", app, rows, "--json").splitlines()[0])
    assert first["labels"]["item"] == ITEMS and len(first["cells"]["item"]) == len(ITEMS)


def test_a_stored_field_is_credited_where_its_features_are_not_logged(tmp_path):
    model = saved(tmp_path / "app", precompute=True)
    rows = hits_of(model, runner_of(model).encoder.read({"user": USER, "item": ITEM}), SCORES)

    def explained():
        path = written(tmp_path / "hits.json", response(rows))
        lines = run("explain", tmp_path / "app", path, "--json", "--method", "integrated").splitlines()
        found = list(map(json.loads, lines))
        np.testing.assert_allclose([one["score"] for one in found], SCORES, rtol=1e-5)
        assert max(abs(one["missed"]) for one in found) < 0.01
        return set(found[0]["contributions"])

    assert explained() == {"user", "precomputed"}
    for one, item in zip(rows, ITEM, strict=True):
        one["fields"]["item"] = {"type": "tensor<float>(d0[12])", "values": item}
    assert explained() == {"user", "item"}
