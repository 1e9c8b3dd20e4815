import json

import numpy as np
import pytest

import tf2rank
from tests.passes.architectures import Layers
from tests.passes.programs import interface_of
from tf2rank.errors import InputError
from tf2rank.evaluator import evaluate_rows
from tf2rank.explanation import Explainer, as_json, as_table, explain
from tf2rank.ir import build
from tf2rank.ir.nodes import Call, If, Number, Reduce, Slice
from tf2rank.ir.program import Program
from tf2rank.model import runner_of
from tf2rank.passes import optimise
from tf2rank.passes.contributions import with_explanations
from tf2rank.passes.precompute import precompute
from tf2rank.vespa import Deployment, build_package


def model_of(score, change=lambda program, interface: (program, interface)):
    program, interface = change(optimise(Program({"y": score}, score=score)), interface_of(score))
    return tf2rank.Model(build_package(program, interface, Deployment(), {}))


def vector(*cells):
    return build.constant(np.array(cells), ["d0"], "float")


def assert_complete(found):
    difference = found.scores - found.baseline_scores
    np.testing.assert_allclose(sum(found.contributions.values()), difference, rtol=0.01, atol=1e-6)


@pytest.mark.parametrize("method", ["gradient", "integrated"])
def test_a_linear_model_is_explained_exactly(method):
    layers = Layers()
    model = model_of(Reduce(layers.input("x", 2) * vector(2, -3), "sum") + layers.input("z") * 5 + 7)
    rows = {"x": [[1, 2]], "z": [4]}
    found = explain(model, rows, method)
    assert list(as_json(found)) == [
        {
            "row": 0,
            "method": method,
            "score": 23,
            "baseline": 7,
            "contributions": {"x": -4, "z": 20},
            "cells": {"x": [2, -6]},
            "missed": 0,
        }
    ]
    found = explain(model, rows, method, baseline={"x": [[1, 1]], "z": [5]})
    assert (found.cells["x"].tolist(), found.contributions["z"].tolist()) == ([[0, -3]], [-5])


def test_integrated_gradients_of_a_product_have_their_closed_form():
    layers = Layers()
    a, b = layers.input("a"), layers.input("b")
    model = model_of(a * a * b)
    found = explain(model, {"a": [3], "b": [2]}, "integrated")
    assert (found.contributions["a"][0], found.contributions["b"][0]) == pytest.approx((12, 6), rel=0.01)
    assert explain(model, {"a": [3], "b": [2]}).missed.tolist() == [18 - 36 - 18]


@pytest.mark.parametrize("name", ["mlp", "two_towers", "attention", "convolution"])
def test_integrated_gradients_add_up(name):
    layers = Layers()
    model = model_of(getattr(layers, name)())
    rows = {key: values[:3] * 3 for key, values in layers.inputs.items()}
    assert_complete(explain(model, rows, "integrated", {key: values[7:] for key, values in layers.inputs.items()}))


def test_a_jump_goes_to_the_feature_that_causes_it():
    layers = Layers()
    gate, value = layers.input("gate"), layers.input("value")
    found = explain(model_of(If(gate > 0.3, value + 10, value)), {"gate": [1], "value": [2]}, "integrated")
    assert (found.contributions["gate"][0], found.contributions["value"][0]) == pytest.approx((10, 2))


def test_a_forest_is_credited_along_the_path():
    layers = Layers()
    x, z = layers.input("x", 2), layers.input("z")
    second = Slice(x, {"d0": Number(1)})
    # The inner fork has the mean 0.5 * 4 + 0.5 * 8 = 6, and the root 0.25 * 6 + 0.75 * 2 = 3.
    tree = If(second < 0, If(z < 0, Number(4), Number(8), 0.5), Number(2), 0.25)
    model = model_of(tree + If(z < 5, Number(1), Number(-1), 0.5))
    rows = {"x": [[9, -1], [9, 1]], "z": [1, 6]}
    found = explain(model, rows)
    assert found.baseline_scores.tolist() == [3, 3]
    assert found.cells["x"].tolist() == [[0, 3], [0, -1]]
    assert found.contributions["z"].tolist() == [2 + 1, -1]
    assert explain(model, rows, baseline={"x": [[0, 0]], "z": [0]}).missed.tolist() == [0, 0]


def test_an_id_is_credited_through_its_embedding():
    layers = Layers()
    table = build.constant(np.array([[1, 2], [3, 4]]), ["d0", "d1"], "float")
    embedding = build.rename(Slice(table, {"d0": layers.input("id")}), {"d1": "d0"})
    found = explain(model_of(Reduce(Call("relu", embedding) * vector(1, 10), "sum") + 5), {"id": [0, 1]})
    assert (found.contributions["id"].tolist(), found.missed.tolist()) == ([21, 43], [0, 0])


def test_precomputed_fields_are_explained_by_their_features():
    layers = Layers()
    score = layers.two_towers()
    plain, stored = (explain(model, layers.inputs) for model in (model_of(score), model_of(score, precompute)))
    np.testing.assert_allclose(stored.cells["item"], plain.cells["item"], rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("name", ["cross", "attention", "convolution"])
def test_summary_features_equal_gradient_times_input(name):
    layers = Layers()
    model = model_of(
        getattr(layers, name)(), lambda program, interface: (with_explanations(program, interface), interface)
    )
    summaries = runner_of(model).package.program.explanations
    for field, values in zip(summaries, evaluate_rows(list(summaries.values()), layers.inputs), strict=True):
        np.testing.assert_allclose(values, explain(model, layers.inputs).cells[field], rtol=1e-3, atol=1e-5)


def test_the_table_has_the_largest_first_and_bars_to_scale():
    layers = Layers()
    model = model_of(Reduce(layers.input("x", 4) * vector(1, -8, 2, 1.5), "sum") + layers.input("z"))
    [table] = as_table(explain(model, {"x": [[1, 1, 1, 1]], "z": [4]}), first_row=5, top=2)
    assert table.splitlines() == [
        "row 5: score 0.5, baseline 0",
        "  z                           +4                  |########",
        "  x                         -3.5           #######|",
        "    [1]                       -8  ################|",
        "    [2]                       +2                  |####",
        "    (2 other cells)         +2.5                  |#####",
        "  (missed)                    +0                  |",
    ]


def test_what_is_not_finite_is_null_in_json():
    found = explain(model_of(Call("log", Layers().input("x"))), {"x": [2]})
    assert json.loads(json.dumps(next(as_json(found)), allow_nan=False))["baseline"] is None


def test_mistakes_are_named():
    model = model_of(Layers().input("x") * 2)
    with pytest.raises(InputError, match="gradient, integrated"):
        explain(model, {"x": [1]}, "shap")
    with pytest.raises(InputError, match="baseline has 2 rows"):
        explain(model, {"x": [1, 2, 3]}, baseline={"x": [1, 2]})


def test_an_explainer_takes_a_model():
    explainer = Explainer(model_of(Layers().input("z") * 5 + 7), "gradient", {"z": [1]}, None)
    np.testing.assert_allclose(explainer({"z": [4]}).contributions["z"], [15])
