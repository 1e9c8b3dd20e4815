import csv
import io
import json
import re
import shutil

import numpy as np
import pytest
from click.testing import CliRunner

from tests.recorded import Case
from tf2rank.cli import main
from tf2rank.cli.terminal import harmless

RANKER = Case("ranker")


def run(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture
def app(tmp_path):
    run("convert", RANKER.saved, "--query", "user", "-o", tmp_path / "app")
    return tmp_path / "app"


@pytest.fixture
def rows(tmp_path):
    inputs, ids = RANKER.inputs, ["007", "=cmd()", *map(str, range(100))]
    lines = [
        {"id": id_, "user": u.tolist(), "item": i.tolist()}
        for id_, u, i in zip(ids, inputs["user"], inputs["item"], strict=False)
    ]
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return tmp_path / "rows.jsonl"


def test_version():
    assert run("--version").stdout.startswith("tf2rank, version ")


def test_convert_says_what_it_made_and_what_to_do_next(tmp_path):
    summary = run("convert", RANKER.saved, "--query", "user", "-o", tmp_path / "my app").stdout
    for expected in ("query(user)", "attribute(item)", "the score", "912 multiply-adds", "--package '", "vespa deploy"):
        assert expected in summary


def test_convert_says_how_to_pick_a_score(tmp_path):
    assert "--score '" in run("convert", Case("tf1_softmax_text").saved, "-o", tmp_path / "app").stdout


def test_convert_says_which_fields_need_encoding(tmp_path):
    lines = run("convert", Case("columns_embedding_bags").saved, "-o", tmp_path / "app").stdout.splitlines()
    assert "fed as it is" in next(line for line in lines if line.startswith("  liked "))
    assert "through `tf2rank encode`, from tags" in next(line for line in lines if line.startswith("  tags_id "))


def test_convert_into_prints_the_missing_fields(app):
    result = run("convert", Case("float64").saved, "--into", app, "--name", "second")
    assert "Add these fields" in result.stdout
    assert (app / "schemas/doc/second.profile").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--query", "usr"], "no input or feature. There are: 'item', 'user'"),
        (["--shape", "user=None,9"], "does not fit 'user'"),
        (["--shape", "user"], "is not like x=None,9"),
        (["--output", "scor"], "no output called 'scor'"),
        (["--signature", "predict"], "serving_default"),
        (["--bind", "item=[1, 2]"], "12"),
        (["--name", "a-b"], "cannot name a model"),
        (["--nearest-neighbor"], "no dot product"),
        (["--schema", "doc"], "--into"),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(arguments, message, tmp_path):
    result = run("convert", RANKER.saved, "-o", tmp_path / "app", *arguments, status=2)
    assert message in result.stderr
    assert not result.stdout
    assert not list(tmp_path.iterdir())


def test_inspect_lists_signatures_and_work():
    assert "Work per document" in run("inspect", RANKER.saved).stdout
    found = json.loads(run("inspect", RANKER.saved, "--query", "user", "--json").stdout)
    assert found["meta_graphs"][0]["signatures"]["serving_default"]["inputs"]["user"]["shape"] == [None, 8]
    assert found["conversion"]["multiply_adds"] == {"per_query": 8 * 32, "per_document": 12 * 32 + 32 * 16 + 16}


def test_inspect_lists_what_stops_a_conversion():
    assert "other rows" in run("inspect", Case("refuse_cross_row").saved).stdout
    (problem, *_) = json.loads(run("inspect", Case("refuse_random").saved, "--json").stdout)["problems"]
    assert "Random" in problem["op"]
    assert problem["needed_by"]
    assert run("inspect", Case("two_meta_graphs").saved).stdout.count("Tags ") == 2


def test_score_writes_csv_that_is_safe_to_open(app, rows):
    table = list(csv.DictReader(io.StringIO(run("score", app, rows, "--keep", "id").stdout)))
    assert [row["id"] for row in table[:2]] == ["007", "'=cmd()"]
    np.testing.assert_allclose([[float(row["score"])] for row in table], RANKER.expected["score"], rtol=1e-5, atol=1e-6)


def test_score_keeps_a_column_that_has_an_outputs_name(app, rows):
    rows.write_text(rows.read_text().replace('"id"', '"score"'))
    table = list(csv.DictReader(io.StringIO(run("score", app, rows, "--keep", "score").stdout)))
    assert list(table[0]) == ["kept_score", "score"]
    assert table[0]["kept_score"] == "007"


def test_convert_says_when_no_input_is_the_documents(tmp_path):
    assert "same score" in run("convert", RANKER.saved, "--query", "user,item", "-o", tmp_path / "app").stdout


def test_score_writes_labels_as_json(tmp_path):
    case = Case("top_labels")
    run("convert", case.saved, "-o", tmp_path / "app")
    lines = run("score", tmp_path / "app", case.folder / "inputs.npz", "--json").stdout.splitlines()
    assert [json.loads(line)["labels"] for line in lines] == np.vectorize(bytes.decode)(
        case.expected["labels"]
    ).tolist()


def test_encode_writes_feed_and_queries(app, rows):
    put = json.loads(run("encode", app, rows, "--id", "id").stdout.splitlines()[0])
    assert (put["put"], list(put["fields"])) == ("id:doc:doc::007", ["item"])
    query = json.loads(run("encode", app, rows, "--queries").stdout.splitlines()[0])
    assert query["ranking.profile"] == "model"
    assert "input.query(user)" in query


def test_a_missing_file_is_bad_input(app):
    assert "nowhere.csv" in run("score", app, "nowhere.csv", status=2).stderr


def test_names_cannot_command_the_terminal():
    assert harmless("a\x1b[2Jb\u202ec\nblå") == "a\\x1b[2Jb\\u202ec\nblå"


def test_the_hint_for_a_score_leads_with_a_likely_output_and_has_no_constant(tmp_path):
    summary = run("convert", Case("boosted_classifier").saved, "-o", tmp_path / "app").stdout
    assert "pass --score 'probabilities[2]' or" in summary and "all_class" not in summary.partition("pass --score")[2]


def test_the_profile_says_where_it_came_from(tmp_path):
    def header(saved, *options):
        run("convert", saved, *options, "-o", tmp_path / "app")
        return (tmp_path / "app/schemas/doc/model.profile").read_text().partition("\n\n")[0]

    ranker = header(RANKER.saved, "--query", "user", "--bind", "item=attribute(e) # }\n* 2")
    assert "# Option: --query user" in ranker and "# Option: --bind item=attribute(e) # } * 2" in ranker
    moved = shutil.copytree(RANKER.saved, tmp_path / "moved")
    (fingerprint,) = re.findall(r"fingerprint \w+", ranker)
    assert fingerprint in header(moved) and fingerprint not in header(Case("float64").saved)


def test_a_stateless_models_names_are_in_lower_case(tmp_path):
    run("convert", RANKER.saved, "--stateless", "--name", "MyRanker", "-o", tmp_path)
    assert "function myranker_score()" in (tmp_path / "models/myranker.model").read_text()
    assert run("score", tmp_path, RANKER.folder / "inputs.npz", "--name", "MyRanker").stdout


def test_commands_take_several_files(app, rows):
    header, *scores = run("score", app, rows).stdout.splitlines()
    assert run("score", app, rows, rows).stdout.splitlines() == [header, *scores, *scores]
    explained = run("explain", app, rows, rows, "--json").stdout.splitlines()
    assert [json.loads(line)["row"] for line in explained] == list(range(2 * len(scores)))
    ids = [json.loads(line)["put"] for line in run("encode", app, rows, rows).stdout.splitlines()]
    assert ids == [f"id:doc:doc::{number + 1}" for number in range(2 * len(scores))]
    assert f"{len(scores)} rows have a repeated id" in run("encode", app, rows, rows, "--id", "id").stderr
    assert f"all {2 * len(scores)} rows" in run("verify", RANKER.saved, "--inputs", rows, "--inputs", rows).stdout


def test_threads_change_nothing_in_a_feed(app, tmp_path):
    items = np.random.default_rng(0).normal(size=(12_000, 12)).astype(np.float32)
    np.savez(tmp_path / "items.npz", item=items)
    (tmp_path / "bad.csv").write_text("item\n1 2\n")
    arguments = ("encode", app, tmp_path / "items.npz", tmp_path / "bad.csv")
    feed = run(*arguments, "--threads", 3, status=2).stdout
    assert feed == run(*arguments, status=2).stdout
    written = [json.loads(line)["fields"]["item"]["values"] for line in feed.splitlines()]
    np.testing.assert_array_equal(np.array(written, np.float32), items)


def test_scores_are_utf8_in_any_locale(app, rows):
    rows.write_text(rows.read_text().replace('"007"', '"\\u00f8"'))
    result = CliRunner(charset="ascii").invoke(main, ["score", str(app), str(rows), "--keep", "id"])
    assert result.exit_code == 0 and "ø,".encode() in result.stdout_bytes
