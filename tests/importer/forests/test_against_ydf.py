"""Many small forests against YDF's own predictions, on rows that lie on and next to their thresholds."""

import gzip
import re
import sys

import numpy as np
import pytest
import ydf

import tf2rank
from scripts.make_testdata.forest_graph import feature_names, save_forest
from tf2rank.errors import SetupError

BOOSTED, FOREST, REGRESSION = ydf.GradientBoostedTreesLearner, ydf.RandomForestLearner, ydf.Task.REGRESSION
OBLIQUE = {"task": REGRESSION, "split_axis": "SPARSE_OBLIQUE", "sparse_oblique_projection_density_factor": 3.0}
RANKING = {"task": ydf.Task.RANKING, "ranking_group": "group"}
KINDS = {
    "binary": (BOOSTED, 2, {}),
    "focal": (BOOSTED, 2, {"loss": "BINARY_FOCAL_LOSS"}),
    "multiclass": (BOOSTED, 4, {}),
    "squared error": (BOOSTED, 0, {"task": REGRESSION}),
    "absolute error": (BOOSTED, 0, {"task": REGRESSION, "loss": "MEAN_AVERAGE_ERROR"}),
    "poisson": (BOOSTED, 0, {"task": REGRESSION, "loss": "POISSON"}),
    "lambdamart": (BOOSTED, 0, RANKING),
    "xe-ndcg": (BOOSTED, 0, {**RANKING, "loss": "XE_NDCG_MART"}),
    "dart": (BOOSTED, 0, {"task": REGRESSION, "forest_extraction": "DART"}),
    "discretized": (BOOSTED, 0, {"task": REGRESSION, "discretize_numerical_columns": True}),
    "local imputation": (BOOSTED, 0, {"task": REGRESSION, "missing_value_policy": "LOCAL_IMPUTATION"}),
    "is missing": (BOOSTED, 0, {"task": REGRESSION, "allow_na_conditions": True}),
    "oblique": (BOOSTED, 0, OBLIQUE),
    "oblique scaled": (BOOSTED, 0, {**OBLIQUE, "sparse_oblique_normalization": "MIN_MAX"}),
    "oblique continuous": (FOREST, 0, {**OBLIQUE, "sparse_oblique_weights": "CONTINUOUS"}),
    "votes": (FOREST, 2, {}),
    "votes of three": (FOREST, 3, {}),
    "distributions": (FOREST, 2, {"winner_take_all": False}),
    "distributions of three": (FOREST, 3, {"winner_take_all": False}),
    "mean": (FOREST, 0, {"task": REGRESSION}),
    "only leaves": (FOREST, 0, {"task": REGRESSION, "max_depth": 1}),
    "cart": (ydf.CartLearner, 3, {}),
}
SHOPS = np.array([f"shop {number}" for number in range(70)] + [""])


def columns(rng, count):
    numbers = (rng.integers(-10, 10, (3, count)) / 10).astype(np.float32)
    numbers[rng.random(numbers.shape) < 0.1] = np.nan
    others = {"flag": rng.random(count) < 0.5, "shop": rng.choice(SHOPS, count), "size": rng.choice(SHOPS[-4:], count)}
    return {**dict(zip("abc", numbers, strict=True)), **others}


def trained(kind, **more):
    learner, classes, options = KINDS[kind]
    options = options | more
    data = columns(rng := np.random.default_rng(0), 1500)
    a, b, c = (np.nan_to_num(data[name], nan=2) for name in "abc")
    label = a + b - c + data["flag"] + np.isin(data["shop"], SHOPS[::3]) + (data["size"] == SHOPS[-2])
    label = np.argsort(np.argsort(label + rng.normal(0, 0.1, 1500))) / 1500
    data["label"] = (label * classes).astype(int) if classes else (label * 4).astype(np.float32)
    data.update({"group": np.arange(1500) // 10} if "ranking_group" in options else {})
    sizes = {"max_depth": 6} | ({} if learner is ydf.CartLearner else {"num_trees": 5})
    return learner("label", num_threads=1, **sizes | options).train(data, verbose=0), max(classes, 1)


def probes(model, count=2000):
    """Rows for YDF, and the same as the op's matrices."""
    rows = columns(rng := np.random.default_rng(1), count)
    rows["shop"][::17] = "unseen"
    for name in "abc":
        halfway = rows[name][count // 2 :] + np.float32(0.05)
        steps = rng.integers(-2, 3, len(halfway)).astype(np.int32) * np.isfinite(halfway)
        rows[name][count // 2 :] = (halfway.view(np.int32) + steps).view(np.float32)
    specs = {column.name: column.categorical.items for column in model.data_spec().columns}

    def category(name, text):
        return specs[name][text].index if text in specs[name] else 0 if text else -1

    names = feature_names(model)
    return rows, {
        "numbers": np.stack([rows[name] for name in names["numbers"]], 1),
        "booleans": rows["flag"].astype(np.float32)[:, None],
        "categories": np.int32([[category(name, text) for text in rows[name]] for name in names["categories"]]).T,
    }


@pytest.mark.parametrize("kind", KINDS)
def test_scores_are_those_of_ydf(kind, tmp_path):
    model, output_count = trained(kind)
    rows, matrices = probes(model)
    expected = model.predict(rows, use_slow_engine="missing_value_policy" in KINDS[kind][2])
    if output_count == 2:
        expected = np.stack([1 - expected, expected], 1)
    tf2rank.convert(save_forest(model, tmp_path / "saved", output_count)).save(tmp_path / "app")
    scores = tf2rank.load(tmp_path / "app", engine="numpy")(matrices)["scores"]
    np.testing.assert_allclose(scores, expected.reshape(len(expected), -1), rtol=1e-5, atol=1e-6)


# These decide which of YDF's engines runs, and the engines differ on missing values and link functions.
DISCRETIZED, DEEP = {"discretize_numerical_columns": True}, {"max_depth": 12, "min_examples": 2}
LOCAL, NO_LINK = {"missing_value_policy": "LOCAL_IMPUTATION"}, {"apply_link_function": False}
ENGINE_OPTIONS = [{}, DEEP, {"allow_na_conditions": True}, {"split_axis": "SPARSE_OBLIQUE"}]
GRID = [
    (kind, first | second)
    for kinds, first in [
        (["binary", "multiclass", "poisson", "lambdamart", "votes", "mean", "cart"], DISCRETIZED),
        (["focal", "multiclass", "poisson"], NO_LINK),
        (["poisson"], NO_LINK | DISCRETIZED | LOCAL),
        (["binary", "mean"], LOCAL),
    ]
    for kind in kinds
    for second in ENGINE_OPTIONS
    if not ("discretize_numerical_columns" in first and "split_axis" in second)  # YDF does not train that
]


@pytest.mark.parametrize(("kind", "options"), GRID, ids=str)
def test_a_grid_of_options_scores_as_ydf_does(kind, options, tmp_path):
    model, output_count = trained(kind, **options)
    rows, matrices = probes(model, 400)
    output_count = 1 if output_count == 2 and "apply_link_function" in options else output_count
    expected = model.predict(rows, use_slow_engine=not model.list_compatible_engines()).reshape(400, -1)
    scores = tf2rank.convert(save_forest(model, tmp_path, output_count))(matrices)["scores"]
    np.testing.assert_allclose(scores[:, -expected.shape[1] :], expected, rtol=1e-5, atol=1e-6)


def test_beneath_an_oblique_condition_a_missing_category_is_imputed_whatever_the_fork_says(tmp_path):
    model, _ = trained("oblique")
    for number, tree in enumerate(model.get_all_trees()):
        forks = [tree.root] if isinstance(tree.root.condition, ydf.tree.NumericalSparseObliqueCondition) else []
        for fork in forks:
            forks += [child for child in (fork.pos_child, fork.neg_child) if not child.is_leaf]
            if isinstance(fork.condition, ydf.tree.CategoricalIsInCondition):
                fork.condition.missing = not fork.condition.missing
        model.set_tree(number, tree)
    rows, matrices = probes(model)
    assert not np.allclose(model.predict(rows), model.predict(rows, use_slow_engine=True))
    scores = tf2rank.convert(save_forest(model, tmp_path))(matrices)["scores"]
    np.testing.assert_allclose(scores[:, 0], model.predict(rows), rtol=1e-5, atol=1e-6)


@pytest.fixture(scope="module")
def model():
    return trained("squared error")[0]


@pytest.fixture
def saved(model, tmp_path):
    return save_forest(model, tmp_path / "saved")


def test_categories_outside_the_dictionary_are_unknown_ones(saved, model):
    rows, matrices = probes(model, 200)
    rows["shop"] = np.full(200, "unseen")
    matrices["categories"][:, feature_names(model)["categories"].index("shop")] = [-2, 71, 2**31 - 1, -(2**31)] * 50
    np.testing.assert_allclose(tf2rank.convert(saved)(matrices)["scores"][:, 0], model.predict(rows), rtol=1e-5)


def test_compressed_nodes_in_several_shards(saved, model):
    from yggdrasil_decision_forests.model.gradient_boosted_trees.gradient_boosted_trees_pb2 import Header

    (nodes,), (header_file,) = saved.glob("assets/*nodes*"), saved.glob("assets/*trees_header.pb")
    records = nodes.read_bytes()[8:]
    records = gzip.decompress(records) if nodes.read_bytes()[4] else records
    nodes.unlink()
    cut = 4 + int.from_bytes(records[:4], "little")
    (saved / "assets/forest_nodes-00000-of-00002").write_bytes(b"BS\0\0\0\0\0\0" + records[:cut])
    (saved / "assets/forest_nodes-00001-of-00002").write_bytes(b"BS\1\0\1\0\0\0" + gzip.compress(records[cut:]))
    header = Header.FromString(header_file.read_bytes())
    header.num_node_shards = 2
    header_file.write_bytes(header.SerializeToString())
    rows, matrices = probes(model, 200)
    expected = ydf.load_model(str(saved / "assets")).predict(rows)
    np.testing.assert_allclose(tf2rank.convert(saved)(matrices)["scores"][:, 0], expected, rtol=1e-5)


def test_numeric_forests_switch_on_fast_forest(tmp_path):
    data = {name: values for name, values in columns(np.random.default_rng(0), 500).items() if name in "abc"}
    model = BOOSTED("c", task=REGRESSION, num_trees=5).train({**data, "c": np.nan_to_num(data["a"]) + 1}, verbose=0)
    tf2rank.convert(save_forest(model, tmp_path / "saved")).save(tmp_path / "app")
    assert any(
        "use_fast_forest" in file.read_text() for file in (tmp_path / "app/schemas").rglob("*") if file.is_file()
    )


def test_without_ydf_the_error_names_the_extra(saved, monkeypatch):
    monkeypatch.setitem(sys.modules, "yggdrasil_decision_forests.model.abstract_model_pb2", None)
    with pytest.raises(SetupError, match=re.escape("tf2rank[trees]")):
        tf2rank.convert(saved)


@pytest.mark.parametrize("name", ["forest_header.pb", "forest_data_spec.pb", "*trees_header.pb", "*nodes*"])
def test_damage_gives_an_error_or_a_model_and_never_a_traceback(saved, name):
    (file,) = saved.glob(f"assets/{name}")
    sound, rng = file.read_bytes(), np.random.default_rng(0)
    for _ in range(15):
        data = np.frombuffer(sound, np.uint8).copy()
        data[rng.integers(0, len(data), 3)] = rng.integers(0, 256, 3)
        file.write_bytes(data.tobytes())
        try:
            tf2rank.convert(saved)
        except tf2rank.Error as error:
            assert "assets" in str(error) or "Export it again" in str(error) or "Train" in str(error)
    for data in (b"", sound[:5]):
        file.write_bytes(data)
        with pytest.raises(tf2rank.Error, match="assets"):
            tf2rank.convert(saved)
    file.unlink()
    with pytest.raises(tf2rank.Error, match="is missing"):
        tf2rank.convert(saved)


def test_files_outside_the_assets_are_not_read(model, tmp_path):
    saved = save_forest(model, tmp_path / "saved")
    (saved / "assets/forest_header.pb").rename(tmp_path / "forest_header.pb")
    (saved / "assets/forest_header.pb").symlink_to(tmp_path / "forest_header.pb")
    with pytest.raises(tf2rank.Error, match="leads outside"):
        tf2rank.convert(saved)
    graph = saved / "saved_model.pbtxt"
    graph.write_text(graph.read_text().replace('"forest_"', '"../../forest_"'))
    with pytest.raises(tf2rank.Error, match="leads outside"):
        tf2rank.convert(saved)


def test_many_tests_of_categories_become_bit_masks(tmp_path, vespa):
    model, _ = trained("squared error", num_trees=40, early_stopping="NONE")
    rows, matrices = probes(model)
    saved = save_forest(model, tmp_path / "saved")
    tf2rank.convert(saved).save(tmp_path / "app")
    assert any("ldexp" in path.read_text() for path in (tmp_path / "app").rglob("*.profile"))
    expected = model.predict(rows)[:, None]
    np.testing.assert_allclose(tf2rank.load(tmp_path / "app")(matrices)["scores"], expected, rtol=1e-5, atol=1e-6)
    some = {name: matrix[:300] for name, matrix in matrices.items()}
    assert tf2rank.verify(
        saved, package=tmp_path / "app", engine="vespa", inputs=some, expected={"scores": expected[:300]}, rows=300
    )
