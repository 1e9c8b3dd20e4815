"""A model's way into production, through Vespa's own container, document handler and command line."""

import json
import re
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner

from tests.agreement.hits import shop
from tests.production import cluster
from tests.replay.responses import written
from tests.vespa_fixture import require
from tf2rank.cli import main

COUNT, RERANKED = 12, 5
DOCUMENTS = shop.documents(COUNT)
IDS = [f"id:shop:product::{number}" for number in range(COUNT)]
EXPECTED = dict(zip(IDS, shop.scores(**shop.with_query(DOCUMENTS)).numpy().tolist(), strict=True))

SERVICES = """<services version="1.0">
    <container id="default" version="1.0"><search/><document-api/></container>
    <content id="shop" version="1.0">
        <min-redundancy>1</min-redundancy>
        <documents><document type="product" mode="index"/></documents>
        <nodes count="1"/>
    </content>
</services>
"""
SCHEMA = """schema product {
    document product {
        field title type string {
            indexing: summary | index
        }
        field brand type string {
            indexing: summary
        }
        field cost type float {
            indexing: summary | attribute
        }
        field item type tensor<float>(d0[6]) {
            indexing: summary | attribute
        }
    }
    rank-profile cheapest {
        first-phase {
            expression: 100 - attribute(cost)
        }
    }
}
"""

# By profile: how the model is added.
MODELS = {
    "second": ["--phase", "second", "--inherits", "cheapest", "--rerank-count", RERANKED, "--precompute"],
    "last": ["--phase", "global", "--first-phase", "0 - attribute(cost)", "--rerank-count", RERANKED],
    "first": [],
}


def tf2rank(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def paste_fields(summary, schema):
    """`convert` prints the fields that the schema lacks, and leaves the file to its owner."""
    fields = "".join(found[0] for found in re.finditer(r"^( *)field .*?^\1}\n", summary, re.MULTILINE | re.DOTALL))
    schema.write_text(schema.read_text().replace("document product {\n", f"document product {{\n{fields}"))


def own_fields(number):
    item, cost = DOCUMENTS["item"][number].tolist(), float(DOCUMENTS["price"][number])
    return {"title": f"Product {number}", "brand": DOCUMENTS["brand"][number], "cost": cost, "item": {"values": item}}


def lines(*operations):
    return "".join(json.dumps(operation) + "\n" for operation in operations)


@pytest.fixture(scope="module")
def deployed(vespa, tmp_path_factory):
    require(cluster.missing_tool())
    folder = tmp_path_factory.mktemp("production")
    app, saved = folder / "app", shop.saved_model(folder / "saved")
    (app / "schemas").mkdir(parents=True)
    (app / "services.xml").write_text(SERVICES)
    (app / "schemas/product.sd").write_text(SCHEMA)
    documents = written(folder / "documents.json", {"id": list(range(COUNT)), **DOCUMENTS})
    queries = written(folder / "queries.json", {"user": shop.USER})
    updates = ""
    for name, options in MODELS.items():
        common = ["--name", name, "--query", "user", "--bind", "price=attribute(cost)", "--log-features"]
        paste_fields(tf2rank("convert", saved, "--into", app, *common, *options), app / "schemas/product.sd")
        updates += tf2rank("encode", app, documents, "--name", name, "--id", "id", "--namespace", "shop")
        body = json.loads(tf2rank("encode", app, queries, "--name", name, "--queries"))
        written(folder / f"{name}.json", {**body, "hits": COUNT, "timeout": "30s"})
    with cluster.running(app, folder) as running:
        yield SimpleNamespace(cluster=running, folder=folder, app=app, saved=saved, updates=updates)


@pytest.fixture
def live(deployed):
    """The application as its owner has fed it, and then the models' updates."""
    deployed.cluster.feed(lines(*({"put": IDS[number], "fields": own_fields(number)} for number in range(COUNT))))
    deployed.cluster.feed(deployed.updates)
    return deployed


def checked(live, name, saved=None):
    """vespa query | tf2rank verify --hits -"""
    with live.cluster.start("query", "--file", f"{name}.json", stdout=subprocess.PIPE) as query:
        arguments = ["verify", saved or live.saved, "--package", live.app, "--name", name, "--hits", "-", "--json"]
        done = subprocess.run([sys.executable, "-m", "tf2rank", *arguments], stdin=query.stdout, capture_output=True)
    assert done.returncode in (0, 1), done.stderr
    report = json.loads(done.stdout)
    return done.returncode, report, {cause["cause"]: cause["rows"] for cause in report["causes"]}


def test_updates_leave_the_other_fields_as_they_were(live):
    fields, own = live.cluster.fields(IDS[1]), own_fields(1)
    assert {**{name: fields[name] for name in own}, "item": {"values": fields["item"]["values"]}} == own
    assert {"precomputed", "brand_id", "shelf"} <= fields.keys()


@pytest.mark.parametrize("name", MODELS)
def test_the_served_scores_are_tensorflows(live, name):
    ranked = COUNT if name == "first" else RERANKED
    hits = json.loads(live.cluster.vespa("query", "--file", f"{name}.json"))["root"]["children"]
    cheapest = [IDS[number] for number in np.argsort(DOCUMENTS["price"])[:ranked]]
    assert [hit["id"] for hit in hits[:ranked]] == sorted(cheapest, key=EXPECTED.get, reverse=True)
    assert [hit["relevance"] for hit in hits[:ranked]] == pytest.approx(
        [EXPECTED[h["id"]] for h in hits[:ranked]], 1e-4
    )

    status, report, _ = checked(live, name)
    assert (status, report["rows"], report["past_rerank_count"], report["warnings"]) == (0, ranked, COUNT - ranked, [])


def test_a_document_that_changes_without_encode_has_stale_fields(live):
    cheapest = IDS[np.argmin(DOCUMENTS["price"])]
    live.cluster.feed(lines({"update": cheapest, "fields": {"item": {"assign": {"values": [1, 2, 3, 4, 5, 6]}}}}))
    status, report, causes = checked(live, "second")
    assert (status, causes, report["worst_rows"][0]["id"]) == (1, {"stale stored fields": 1}, cheapest)


def test_a_document_that_its_owner_puts_again_has_unset_attributes(live):
    live.cluster.feed(lines({"put": IDS[3], "fields": own_fields(3)}))
    status, report, causes = checked(live, "first")
    assert (status, causes, report["worst_rows"][0]["id"]) == (1, {"unset attribute": 1}, IDS[3])


def test_a_model_that_was_trained_again_is_not_the_one_served(live):
    status, _, causes = checked(live, "last", shop.saved_model(live.folder / "retrained", seed=1))
    assert (status, causes) == (1, {"stale model": RERANKED})
