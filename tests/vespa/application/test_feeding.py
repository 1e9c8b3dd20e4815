"""Feeding a model's fields harms no other field, and no other model."""

import json
import pickle
import shutil

import numpy as np
import pytest

import tf2rank
from tests.recorded import MODELS, Case
from tests.vespa.application.shop import declare, edit, json_lines, run, shop
from tests.vespa.application.test_ranking import add, summed
from tests.vespa.models import contents, package_of, two_towers
from tf2rank.encoding.interface import Form
from tf2rank.vespa.application.ids import Ids
from tf2rank.vespa.application.into import save_into
from tf2rank.vespa.package.reader import read_package

RANKER, ITEM = Case("ranker").saved, {"item": np.ones((1, 12))}
PRECOMPUTE = ("--query", "user", "--precompute")


def convert(saved, app, *options, status=0):
    return run("convert", saved, "--into", app, "--schema", "product", *options, status=status)


def fed(app, name):
    return {field for field, stored in read_package(app, name).stored.items() if stored.is_derived}


@pytest.fixture
def rows(tmp_path):
    (tmp_path / "rows.csv").write_text(f'id,item\n7,"{[1] * 12}"\nid:mine:product::8,"{[2] * 12}"\n7,"{[3] * 12}"\n')
    return tmp_path / "rows.csv"


def test_an_added_model_is_fed_by_updates(tmp_path, rows):
    app = shop(tmp_path)
    assert "--id COLUMN" in convert(RANKER, app, "--query", "user").stdout
    result = run("encode", app, rows, "--id", "id", "--namespace", "shop")
    first, second, _ = json_lines(result)
    assert first == {"update": "id:shop:product::7", "fields": {"item": {"assign": {"values": [1.0] * 12}}}}
    assert second["update"] == "id:mine:product::8"
    assert "repeated id, such as '7'" in result.stderr
    refused = run("encode", app, rows, status=2)
    assert "--id" in refused.stderr and not refused.stdout
    assert json_lines(run("encode", app, rows, "--put"))[0]["put"] == "id:product:product::1"
    run("encode", app, rows, "--id", "id", "--put", "--update", status=2)


def test_python_writes_updates_once_the_model_is_added(tmp_path):
    model = tf2rank.convert(RANKER, query=["user"])
    assert "put" in model.encode_documents(ITEM, ["a"])[0]
    assert "update" in model.encode_documents(ITEM, ["a"], update=True)[0]
    model.save_into(shop(tmp_path), "product")
    for same in (model, pickle.loads(pickle.dumps(model)), tf2rank.load(tmp_path / "shop")):
        assert same.encode_documents(ITEM, ["a"], namespace="n")[0]["update"] == "id:n:product::a"
        assert "put" in same.encode_documents(ITEM, ["a"], put=True)[0]
        assert same.encode_queries({"user": [[0] * 8]})[0]["model.restrict"] == "product"
    with pytest.warns(UserWarning, match="repeated"):
        model.encode_documents({"item": np.ones((2, 12))}, [1, "1"])


def test_a_model_that_the_first_release_added_is_fed_by_updates_too():
    model = tf2rank.load(MODELS.parent / "packages/added-format-1", name="first")
    assert "update" in model.encode_documents(ITEM, ["a"])[0]


def test_updates_write_only_what_was_given_and_with_all_its_digits(tmp_path):
    app, names = shop(tmp_path), ["price", "stock", "created", "rating", "twice", "later"]
    details = {name: {"dtype": "float32"} for name in names}
    details["stock"]["default"] = np.array(1, "f4")
    add(app, summed(**dict.fromkeys(names, "double")), details)
    edit(app / "schemas/product.sd", "    import", "import field seller_ref.rating as later {}\nimport")
    (tmp_path / "rows.csv").write_text("id,price,stock,created\na,nan,3,1700000123\n")
    (update,) = json_lines(run("encode", app, tmp_path / "rows.csv", "--id", "id"))
    assert update["fields"] == {"price": {"assign": None}, "stock": {"assign": 3}, "created": {"assign": 1700000123}}
    model = tf2rank.load(app)
    with pytest.warns(UserWarning, match="leave out stock"):
        assert list(model.encode_documents({"price": [1], "created": [2]}, ["a"])[0]["fields"]) == ["price", "created"]
    with pytest.raises(tf2rank.Error, match=r"2\.5 for the field stock"):
        model.encode_documents({"price": [1], "created": [2], "stock": [2.5]}, ["a"])


@pytest.mark.parametrize(
    "ids",
    [
        ["1.23457E+17"],
        ["1,23457E+17"],
        ["5e+20"],
        [1.2345678912345678e17],
        [np.float32(2e7)],
        [float("nan")],
        ["123456789012345000", "987654321098761000"],
    ],
    ids=str,
)
def test_rounded_ids_are_refused(ids):
    with pytest.raises(tf2rank.Error, match="rounded"):
        Ids("doc").whole(ids)


def test_ids_that_only_look_like_numbers_pass():
    ids = ["12e45", "007", "1.5", "1700000000123000000", 2**63 - 1, "id:a:doc::1.2E+17"]
    assert [whole.rpartition("::")[2] for whole in Ids("doc").whole(ids)] == [*map(str, ids[:-1]), "1.2E+17"]


def test_models_share_a_derived_field_only_if_its_values_are_the_same(tmp_path):
    app = shop(tmp_path)
    convert(RANKER, app, *PRECOMPUTE, "--name", "a")
    convert(RANKER, app, *PRECOMPUTE, "--name", "b", "--rerank-count", "5")
    other = ("--query", "item", "--precompute", "--name", "c")
    assert "field precomputed_c type" in convert(RANKER, app, *other).stdout
    assert [fed(app, name) for name in "abc"] == [{"precomputed"}, {"precomputed"}, {"precomputed_c"}]
    assert list(tf2rank.load(app, name="c").encode_documents({"user": [[1] * 8]}, [1])[0]["fields"]) == [
        "precomputed_c"
    ]
    clash = convert(RANKER, app, *other, "--bind", "precomputed=attribute(precomputed)", status=2)
    assert "needs other values" in clash.stderr
    for name in "ab":
        run("remove", app, "--name", name)
    assert "fed again" not in convert(RANKER, app, *other).stderr
    assert fed(app, "c") == {"precomputed_c"}


def test_a_model_of_the_first_release_keeps_its_fields(tmp_path):
    app = shutil.copytree(MODELS.parent / "packages/added-format-1", tmp_path / "app")
    convert(RANKER, app, *PRECOMPUTE, "--name", "same")
    convert(RANKER, app, "--query", "item", "--precompute", "--name", "other")
    assert (fed(app, "same"), fed(app, "other")) == ({"precomputed"}, {"precomputed_other"})


def test_hashes_of_different_sizes_get_fields_of_their_own(tmp_path):
    import keras

    app = shop(tmp_path)
    for name, bins in {"a": 8, "b": 16, "c": 8}.items():
        brand = keras.Input([1], dtype="string", name="brand")
        row = keras.layers.Flatten()(keras.layers.Embedding(bins, 2)(keras.layers.Hashing(bins)(brand)))
        keras.Model({"brand": brand}, keras.layers.Dense(1)(row)).export(str(tmp_path / name), verbose=False)
        declare(app, *tf2rank.convert(tmp_path / name, name=name).save_into(app, "product"))
    assert [fed(app, name) for name in "abc"] == [{"brand_id"}, {"brand_id_b"}, {"brand_id"}]
    assert tf2rank.verify(tmp_path / "b", package=app, name="b")


def test_replacing_a_model_says_what_documents_need(tmp_path):
    app = shop(tmp_path)
    declare(app, *tf2rank.convert(RANKER, query="user", precompute=True).save_into(app, "product"))
    assert not convert(RANKER, app, *PRECOMPUTE).stderr
    before, changed = contents(app), ("--query", "item", "--precompute")
    assert "must be fed again" in convert(RANKER, app, *changed, "--strict", status=1).stderr
    assert contents(app) == before
    assert "must be fed again" in convert(RANKER, app, *changed).stderr
    assert "field-type-change" in convert(RANKER, app, "--precompute", status=2).stderr
    run("convert", RANKER, *PRECOMPUTE, "-o", tmp_path / "own")
    assert "field-type-change" in run("convert", RANKER, "--precompute", "-o", tmp_path / "own").stderr


def test_a_field_of_the_users_is_not_overwritten_without_a_word(tmp_path):
    app = shop(tmp_path, "field precomputed type tensor<float>(d1[32]) { indexing: attribute }")
    assert "which the schema has already" in convert(RANKER, app, *PRECOMPUTE).stderr


@pytest.mark.parametrize("ignored", [None, "mine\n"])
def test_removing_leaves_the_rest_as_it_was(tmp_path, ignored):
    app = shop(tmp_path)
    if ignored:
        (app / ".vespaignore").write_text(ignored)
    paths, before = sorted(app.rglob("*")), contents(app)
    assert ("lines to .vespaignore" in convert(RANKER, app, *PRECOMPUTE, "--name", "a").stdout) == bool(ignored)
    with_one = contents(app)
    save_into(package_of(two_towers(), name="B", stateless=True), app)
    assert "did you mean a" in run("remove", app, "--name", "A", status=2).stderr
    run("remove", app, "--name", "B")
    assert contents(app) == with_one
    (app / "schemas/product/heir.profile").write_text("rank-profile heir inherits a {}")
    assert "heir" in run("remove", app, "--name", "a", status=2).stderr
    (app / "schemas/product/heir.profile").unlink()
    assert "precomputed" in run("remove", app, "--name", "a").stdout
    assert (sorted(app.rglob("*")), contents(app)) == (paths, before)


def test_removing_keeps_an_edited_profile(tmp_path):
    app = shop(tmp_path)
    convert(RANKER, app)
    edit(app / "schemas/product/model.profile", "first-phase", "# mine\nfirst-phase")
    assert "tf2rank-edited" in run("remove", app, "--name", "model").stderr
    assert "# mine" in (app / "tf2rank-edited/schemas/product/model.profile").read_text()


def test_a_packages_own_model_makes_way_for_one_added_beside_it(tmp_path, rows):
    app = tmp_path / "app"
    run("convert", RANKER, "--query", "user", "-o", app)
    assert not run("encode", app, rows).stderr
    (field,) = tf2rank.convert(RANKER, query="user", precompute=True, name="next").save_into(app)
    edit(app / "schemas/doc.sd", "document doc {", "document doc {\n" + field)
    assert "erases the document's other fields (precomputed)" in run("encode", app, rows, "--name", "model").stderr
    kept = {path: content for path, content in contents(app).items() if "next" in path or "model" not in path}
    run("remove", app, "--name", "model")
    assert contents(app) == {path: content for path, content in kept.items() if path != "tf2rank.json"}
    assert tf2rank.verify(RANKER, package=app)


def test_an_update_does_not_store_the_models_default_as_the_documents_value(tmp_path):
    app = shop(tmp_path, "field brand type string { indexing: attribute }")
    details = {
        "price": {"dtype": "float32", "default": np.array(0, "f4")},
        "created": {"dtype": "float32", "default": np.array(1, "f4")},
        "stock": {"dtype": "int64", "default": np.array(-1)},
        "brand": {"dtype": "string", "form": Form.LABEL, "default": np.array(b"unknown", object)},
    }
    add(app, summed(price="double", created="double", stock="double", brand="tensor<float>(key{})"), details)
    given = {"price": 0.0, "created": 1700000123, "stock": -1, "brand": "unknown"}
    (tmp_path / "rows.jsonl").write_text(f'{json.dumps({"id": "a", **given})}\n{{"id": "b"}}\n')
    from_python = tf2rank.load(app).encode_documents({name: [value, None] for name, value in given.items()}, ["a", "b"])
    for whole, empty in (json_lines(run("encode", app, tmp_path / "rows.jsonl", "--id", "id")), from_python):
        assert whole["fields"] == {name: {"assign": value} for name, value in given.items()}
        assert empty["fields"] == {name: {"assign": None} for name in given}
    with pytest.warns(UserWarning, match="leave out"), pytest.warns(UserWarning, match="empty brand"):
        assert tf2rank.load(app).encode_documents({"brand": [""]}, ["a"])[0]["fields"] == {"brand": {"assign": ""}}


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "json", "parquet", "npz"])
def test_updates_hold_only_the_fields_that_the_file_gives(tmp_path, suffix):
    import pandas as pd

    app, path = shop(tmp_path), tmp_path / f"rows.{suffix}"
    details = {"stock": {"dtype": "int64", "default": np.array(-1)}}
    add(app, summed(price="double", stock="double", embedding="tensor<float>(x[4])", fresh="double"), details)
    table = pd.DataFrame({"sku": [7, 8], "fresh": [1.5, 2.5]})
    {
        "csv": lambda: table.to_csv(path, index=False),
        "jsonl": lambda: table.to_json(path, orient="records", lines=True),
        "json": lambda: table.to_json(path, orient="records"),
        "parquet": lambda: table.to_parquet(path),
        "npz": lambda: np.savez(path, **table),
    }[suffix]()
    result = run("encode", app, path, "--id", "sku")
    assert [update["fields"] for update in json_lines(result)] == [{"fresh": {"assign": x}} for x in (1.5, 2.5)]
    (warning,) = (line for line in result.stderr.splitlines() if "Note" not in line)
    assert all(word in warning for word in ("leave out", "price", "stock", "embedding"))
    assert "price" in run("encode", app, path, "--id", "sku", "--put", status=2).stderr


def test_a_derived_field_can_be_filled_alone(tmp_path):
    import keras

    brand, price = keras.Input([1], dtype="string", name="brand"), keras.Input([1], name="price")
    row = keras.layers.Flatten()(keras.layers.Embedding(8, 1)(keras.layers.Hashing(8)(brand)))
    keras.Model({"brand": brand, "price": price}, row * price).export(str(tmp_path / "saved"), verbose=False)
    app, path = shop(tmp_path), tmp_path / "rows.csv"
    convert(tmp_path / "saved", app)
    path.write_text("sku,brand\n7,acme\n")
    (update,) = json_lines(run("encode", app, path, "--id", "sku"))
    assert update["fields"] == {"brand_id": {"assign": int(keras.layers.Hashing(8)(["acme"])[0])}}
    path.write_text("sku,price\n7,2\n")
    assert json_lines(run("encode", app, path, "--id", "sku"))[0]["fields"] == {"price": {"assign": 2}}
    assert "no column for 'key';" in run("encode", app, path, "--id", "key", status=2).stderr
    path.write_text("sku,make\n7,acme\n")
    assert "no column for" in run("encode", app, path, "--id", "sku", status=2).stderr


def test_a_whole_id_must_be_of_a_document_that_has_the_fields(tmp_path):
    app = shop(tmp_path)
    (app / "schemas/book.sd").write_text("schema book inherits product { document book inherits product {} }")
    add(app, summed(price="double"))
    model, row = tf2rank.load(app), {"price": [1]}
    for good in ("id:a:product::7", "id:a:book::x:y", "id:a:product:n=5:7", "id:a:product:g=me:7"):
        assert model.encode_documents(row, [good])[0]["update"] == good
    for bad in ("id:5", "id:a:product:7", "id:a:product::", "id:a:product:x=1:7", "id:a:seller::7"):
        with pytest.raises(tf2rank.Error, match="type seller" if "seller" in bad else "but is none"):
            model.encode_documents(row, [bad])
    alone = Ids("doc")
    assert alone.whole(["id:a:other::1"]) and "type other" in alone.warnings[0]
