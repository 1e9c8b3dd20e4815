"""A model takes its place among an application's inputs, functions and phases."""

import numpy as np
import pytest

import tf2rank
from tests.recorded import Case
from tests.vespa.application.shop import profile, run, shop
from tests.vespa.models import contents, package_of, tensor_input, two_tower_rows, two_towers
from tf2rank.agreement.vespa_engine import SCORE
from tf2rank.errors import Error
from tf2rank.evaluator import evaluate_rows
from tf2rank.ir.nodes import Reduce, Side
from tf2rank.ir.program import Program
from tf2rank.vespa.application.into import save_into
from tf2rank.vespa.package.edits import find_edits
from tf2rank.vespa.package.naming import feature_named
from tf2rank.vespa.package.phases import guarded
from tf2rank.vespa.package.reader import read_package
from tf2rank.vespa.package.saving import save
from tf2rank.vespa.package.warnings import package_warnings
from tf2rank.vespa.schema import Application

ITEM = {"item": "attribute(embedding)"}
LATER_PHASES = """rank-profile full inherits base {
    first-phase { expression: text
                  rank-score-drop-limit: 0.5 }
    second-phase { expression: text * 2
                   total-rerank-count: 300
                   rank-score-drop-limit: 3.0 }
    global-phase { expression: normalize_linear(text) }
    summary-features { product }
}"""


def summed(**types):
    """The sum of all cells of inputs of these types. Those that start with q come with the query."""
    inputs = [tensor_input(name, text, Side.QUERY if name[0] == "q" else Side.DOCUMENT) for name, text in types.items()]
    score = sum(node if node.type.is_scalar else Reduce(node, "sum") for node in inputs) * 2.0
    return Program({"y": score}, score=score)


def add(app, program, details=None, **options):
    return save_into(package_of(program, details, **options), app, "product")


def assert_scores_in_vespa(vespa, app, program, rows):
    package = read_package(app)
    assert find_edits(app, package) == []
    found = vespa(package, rows, len(next(iter(rows.values()))), app)[SCORE]
    np.testing.assert_allclose(found, evaluate_rows([program.score], rows)[0], rtol=1e-5)


@pytest.mark.parametrize("phase", ["first", "second", "global"])
def test_nothing_inherited_changes_the_models_order(vespa, tmp_path, phase):
    app, count = shop(tmp_path, profiles=LATER_PHASES), None if phase == "first" else 50
    saved = add(app, two_towers(), bindings=ITEM, inherits="full", phase=phase, rerank_count=count, log_features=True)
    whole = Application(app).schema("product").resolved("model")
    settings = whole.settings
    assert settings["global-phase.expression"] == guarded("model_y")
    assert settings["first-phase.expression"] == ("model_y" if phase == "first" else "text")
    assert (settings["first-phase.rank-score-drop-limit"] == "0.5") == (phase != "first")
    assert (settings["second-phase.rank-score-drop-limit"] == "3.0") == (phase == "global")
    assert settings["second-phase.total-rerank-count"] == ("50" if phase == "second" else "300")
    assert {"text", "model_y", "query(user)", "attribute(embedding)"} == set(whole.features["match-features"])
    assert saved.warnings == []
    assert_scores_in_vespa(vespa, app, two_towers(), two_tower_rows())


def test_a_nan_sorts_last_and_other_scores_stay():
    last, same = (tf2rank.evaluate(guarded("y"), {"y": y}).cells for y in (np.nan, -1e30))
    assert np.isfinite(last) and last < same == -1e30


def test_declared_types_are_adapted_to_and_never_changed(vespa, tmp_path):
    app = shop(tmp_path)
    (app / "search/query-profiles/types").mkdir(parents=True)
    (app / "search/query-profiles/types/root.xml").write_text(
        '<query-profile-type id="root" inherits="native">'
        '<field name="ranking.features.query(qt)" type="tensor&lt;float&gt;(t[2])"/></query-profile-type>'
    )
    program = summed(
        q="tensor<float>(d0[1],d1[4])",
        qt="tensor<float>(d0[2])",
        stock="double",
        price="tensor<float>(d0[1])",
        style="tensor<float>(d0[4])",
        similarity="tensor<float>(d0[1])",
        cells="tensor<float>(d0[4],d1[1])",
        pair="tensor<float>(d0[2])",
    )
    bindings = {
        "similarity": "reduce(query(q) * attribute(embedding), sum, x)",
        "cells": "product",
        "pair": "[query(boost), attribute(embedding){x:1}]",
    }
    saved = add(app, program, {"stock": {"dtype": "float32"}}, bindings=bindings, inherits="base", rerank_count=9)
    assert (saved.lacking, saved.warnings) == ([], [])
    assert "inputs { query(qt) tensor<float>(t[2]) }" in profile(app)
    random = np.random.default_rng(0)
    shapes = {field.name: field.type for field in saved.package.interface.fields}
    rows = {name: random.normal(size=(2, *kind.shape)).astype("f4").astype(kind.dtype) for name, kind in shapes.items()}
    assert_scores_in_vespa(vespa, app, program, rows)


def test_an_input_keeps_the_type_that_another_profile_gives_it(tmp_path):
    app = shop(tmp_path)
    add(app, summed(x="double"), bindings={"x": "sum(query(q) * attribute(embedding))"})
    assert "inputs { query(q) tensor<float>(x[4]) }" in profile(app)


@pytest.mark.parametrize(
    ("types", "options", "message"),
    [
        ({"q": "tensor<float>(d0[5])"}, {}, r"query\(q\) is a tensor<float>\(x\[4\]\).*--bind 'q=query\(NEW\)'"),
        ({"x": "tensor(d0[2])"}, {"bindings": {"x": "query(undeclared)"}}, "it is a double"),
        ({"x": "double"}, {"bindings": {"x": "product"}}, r"it is a tensor<float>\(x\[4\]\)"),
        ({"x": "double"}, {"bindings": {"x": "txet"}}, r"did you mean text\?"),
        ({"x": "double"}, {"bindings": {"x": "bm52(title)"}}, r"did you mean bm25\?"),
        ({"x": "double"}, {"bindings": {"x": "stock"}}, r"attribute\(stock\)"),
        ({"x": "double"}, {"bindings": {"x": "text"}, "inherits": None}, "pass --inherits base"),
        ({"x": "double"}, {"bindings": {"x": "firstPhase"}}, "first phase cannot read firstPhase"),
        ({"x": "double"}, {"first_phase": "product"}, "a phase needs a number"),
        ({"x": "double"}, {"first_phase": "1 } second-phase { expression: 2"}, "cannot rank by"),
        ({"x": "double"}, {"inherits": "bsae"}, r"did you mean base\?"),
        ({"x": "double"}, {"phase": "first", "rerank_count": 5}, "--phase second"),
        ({"x": "double"}, {"phase": "third"}, "one of first, second, global"),
    ],
)
def test_what_cannot_work_is_refused_and_writes_nothing(tmp_path, types, options, message):
    app = shop(tmp_path)
    before = contents(app)
    with pytest.raises(Error, match=message):
        add(app, summed(**types), **{"inherits": "base", **options})
    assert contents(app) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bindings": {"price": "attribute(pirce)"}}, "no field pirce (did you mean price?)"),
        ({"bindings": {"price": "bm25(titel)"}}, "no field titel (did you mean title?)"),
        ({"bindings": {"price": "closeness(field, embeding)"}}, "(did you mean embedding?)"),
        ({"bindings": {"price": "bm25(stock)"}}, "enable-bm25"),
        ({"rerank_count": 10}, "no first phase picks the hits"),
        ({"phase": "global"}, "no first phase picks the hits"),
    ],
)
def test_what_is_doubtful_gets_one_warning(tmp_path, options, message):
    (warning,) = add(shop(tmp_path), summed(price="double"), {"price": {"dtype": "float32"}}, **options).warnings
    assert message in warning


def test_a_first_phase_of_ones_own_declares_what_it_reads(vespa, tmp_path):
    package = package_of(two_towers(), first_phase="bm25(title) + 2 * attribute(rank) * query(weight)", cloud=True)
    save(package, tmp_path)
    assert package_warnings(package) == [] and {"title", "rank"} < package.field_declarations.keys()
    assert (tmp_path / "services.xml").read_text().count('<nodes count="2"/>') == 2
    assert_scores_in_vespa(vespa, tmp_path, two_towers(), two_tower_rows())


def test_features_are_bound_by_their_names(vespa, tmp_path):
    names = ["bm25(title)", "freshness(created)", "text", "nativeRank", "fieldmatch_title_", "price"]
    app, program = shop(tmp_path), summed(**dict.fromkeys(names, "double"))
    saved = add(app, program, {"price": {"dtype": "float32"}}, bind_by_name=True, inherits="base")
    assert list(saved.package.features.values()) == [*names[:4], "fieldMatch(title)", "attribute(price)"]
    assert (saved.lacking, saved.warnings) == ([], [])
    assert_scores_in_vespa(vespa, app, program, {name: np.array([2.0**n]) for n, name in enumerate(names)})


@pytest.mark.parametrize(
    ("name", "feature"),
    [
        ("closeness(field, embedding)", "closeness(field,embedding)"),
        ("match_fieldMatch(title).completeness", "fieldMatch(title).completeness"),
        ("rankingExpression(text)", "text"),
        ("bm25_short_title_", "bm25(short_title)"),
        ("fieldMatch_title__proximity", "fieldMatch(title).proximity"),
        ("closeness_field__title_embedding_", "closeness(field,title_embedding)"),
        ("fieldTermMatch_chunks_4__weight", "fieldTermMatch(chunks,4).weight"),
        ("age_group", None),
        ("age", None),
        ("distance", None),
        ("log(price)", None),
    ],
)
def test_only_vespas_own_spellings_are_taken_for_features(name, feature):
    assert feature_named(name, ["text"]) == feature


def test_python_and_the_command_add_the_same_files(tmp_path):
    first, second, saved = shop(tmp_path / "a"), shop(tmp_path / "b"), Case("ranker").saved
    binding = "concat(product, reduce(product * tensor(y[1])(1), sum, y), x)"
    options = ["--bind", f"user={binding}", "--inherits", "base", "--phase", "global", "--log-features"]
    run("convert", saved, "--into", first, "--schema", "product", *options)
    model = tf2rank.convert(saved, bind={"user": binding}, inherits="base", phase="global", log_features=True)
    model.save_into(second, "product")
    assert contents(first) == contents(second)
    with pytest.raises(Error, match="--into"):
        model.save(tmp_path / "alone")


@pytest.mark.parametrize(
    ("cell", "indexing", "metric", "message"),
    [
        ("float", "attribute | index", "prenormalized-angular", "prenormalized-angular, not angular"),
        ("float", "attribute", "angular", "no `index`"),
        ("bfloat16", "attribute | index", "angular", "cell type is float"),
        ("float", "attribute | index", "angular", None),
    ],
)
def test_an_existing_index_must_find_the_models_neighbours(tmp_path, cell, indexing, metric, message):
    field = f"field v type tensor<{cell}>(x[2]) {{\nindexing: {indexing}\nattribute {{ distance-metric: {metric} }}\n}}"
    app, query = shop(tmp_path, field), tensor_input("qv", "tensor<float>(d0[2])", Side.QUERY)
    program = summed(v="tensor<float>(d0[2])", qv="tensor<float>(d0[2])")
    options = {"nearest_neighbor": ("v", query), "distance_metric": "angular"}
    if message is None:
        assert add(app, program, **options).package.vector_source.type == "tensor<float>(x[2])"
        return
    with pytest.raises(Error, match=message):
        add(app, program, **options)


def test_convert_points_out_what_could_be_bound_by_name(tmp_path):
    app = shop(tmp_path, profiles="rank-profile more { function item() { expression: tensor(x[12])(x) } }")
    options = ("convert", Case("ranker").saved, "--into", app, "--schema", "product", "--inherits", "more")
    assert "Vespa can compute item itself. Pass --bind-by-name" in run(*options).stdout
    assert "--bind-by-name" not in run(*options, "--bind-by-name").stdout
    assert "cell_cast(rename(item, x, d0), float)" in profile(app)


@pytest.mark.parametrize(
    ("phase", "key"), [("second", "rerank-count"), ("second", "total-rerank-count"), ("global", "rerank-count")]
)
def test_a_phase_that_the_parent_switched_off_reranks(tmp_path, phase, key):
    app = shop(tmp_path, profiles=f"rank-profile off inherits base {{ {phase}-phase {{ expression: 1\n{key}: 0 }} }}")
    add(app, summed(price="double"), inherits="off", phase=phase)
    assert f" {key}: 100 " in profile(app)


@pytest.mark.parametrize(
    "options",
    [
        {"bindings": {"price": "model_y"}},
        {"bindings": {"price": "2 * rankingExpression(model_y)"}},
        {"first_phase": "model_y"},
    ],
    ids=str,
)
def test_the_model_cannot_read_its_own_functions(tmp_path, options):
    with pytest.raises(Error, match="model's own profile"):
        add(shop(tmp_path), summed(price="double"), **options)
    with pytest.raises(Error, match="model's own profile"):
        save(package_of(summed(price="double"), **options), tmp_path / "own")


@pytest.mark.parametrize(
    "use", ["second-phase { expression: model_y * 2 }", "match-features: rankingExpression(model_y)"]
)
@pytest.mark.parametrize("is_added", [True, False])
def test_a_new_version_keeps_what_its_heirs_read(tmp_path, use, is_added):
    app, old = shop(tmp_path) if is_added else tmp_path / "own", summed(price="double")
    write = (lambda program: add(app, program)) if is_added else (lambda program: save(package_of(program), app))
    write(old)
    heir = app / f"schemas/{'product' if is_added else 'doc'}/mine.profile"
    heir.write_text(f"rank-profile between inherits model {{}}\nrank-profile mine inherits between {{ {use} }}")
    write(old)
    before, new = contents(app), Program({"z": old.score}, score=old.score)
    with pytest.raises(Error, match=r"mine .* reads model_y"):
        write(new)
    assert contents(app) == before
    heir.write_text(heir.read_text().replace("model_y", "model_z"))
    write(new)


def test_a_misspelt_output_of_a_feature_is_reported(tmp_path):
    app, program = shop(tmp_path), summed(price="double")
    (warning,) = add(app, program, bindings={"price": "fieldMatch(title).proximty"}).warnings
    assert "did you mean proximity" in warning
    assert not add(app, program, bindings={"price": "fieldMatch(title).proximity"}).warnings


def test_files_that_would_not_be_deployed_are_reported(tmp_path):
    app = shop(tmp_path)
    (app / ".vespaignore").write_text("schemas/*/m*\n")
    (warning,) = add(app, summed(price="double")).warnings
    assert "model.profile out of `vespa deploy`" in warning
