"""Planted faults: each must end in exit status 1, with the right node or stage named."""

import json
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

import tf2rank
from tests.agreement.models import change_one_weight, lowered_as, run, save_function, save_graph, v1, weights
from tests.recorded import Case
from tf2rank.agreement import engines
from tf2rank.ir.nodes import Reduce
from tf2rank.ir.walk import inputs_of
from tf2rank.passes import preparation
from tf2rank.runtime.scorer import Scorer
from tf2rank.savedmodel import SavedModel


@pytest.fixture(scope="module")
def flat(tmp_path_factory):
    def build():
        x = hidden = v1.placeholder(tf.float32, [None, 20])
        for name, shape, activation in [("a", (20, 30), tf.sin), ("b", (30, 40), tf.tanh), ("c", (40, 1), tf.atan)]:
            with tf.name_scope(name):
                hidden = activation(hidden @ v1.Variable(weights(*shape), name="kernel", use_resource=False))
        return {"x": x}, {"y": hidden}

    return save_graph(tmp_path_factory.mktemp("flat") / "saved", build)


@pytest.fixture(scope="module")
def nested(tmp_path_factory):
    first, second = tf.Variable(weights(6, 8)), tf.Variable(weights(8, 1))
    block = tf.function(lambda x: tf.sin(tf.tanh(x @ first, name="squash"), name="wave"), autograph=False)
    folder = tmp_path_factory.mktemp("nested")
    return save_function(folder, lambda x: {"y": block(x + 1) @ second}, [first, second], x=[None, 6])


def cause_of(*arguments):
    result = run(*arguments, "--json", "--rows", 32)
    assert result.exit_code == 1, result.output
    return json.loads(result.stdout)["first_difference"]


def test_one_wrong_weight_in_the_package(flat, tmp_path):
    tf2rank.convert(flat, json_constants=True).save(tmp_path / "app")
    assert run(flat, "--package", tmp_path / "app").exit_code == 0
    constant = change_one_weight(tmp_path / "app", (30, 40), 0.002)
    cause = cause_of(flat, "--package", tmp_path / "app")
    assert cause["cause"] == "package"
    assert cause["node"].startswith("b/")
    assert constant in cause["explanation"] and "b/kernel" in cause["explanation"]


def test_one_weight_that_our_loader_misreads(flat):
    read = SavedModel.variable

    def misread(self, name):
        value = read(self, name).copy()
        value[3, 0] += 0.01 * (name == "b/kernel")
        return value

    with mock.patch.object(SavedModel, "variable", misread):
        cause = cause_of(flat)
    assert (cause["cause"], cause["node"], cause["op"]) == ("lowering", "b/matmul", "MatMul")


def test_a_wrong_lowering(flat):
    with lowered_as("Tanh", "Erf"):
        result = run(flat)
    assert result.exit_code == 1
    assert "The first node that differs: b/Tanh (Tanh)" in result.stdout


def test_a_wrong_lowering_inside_a_called_function(nested):
    with lowered_as("Tanh", "Erf"):
        cause = cause_of(nested)
    *calls, name = cause["node"].split("/")
    assert name == "squash" and len(calls) >= 2
    with lowered_as("Tanh", "Erf"):
        assert not tf2rank.verify(nested, outputs=[f"{cause['node']}:0"], rows=8)
    assert tf2rank.verify(nested, outputs=[f"{cause['node']}:0"], rows=8)


@pytest.mark.parametrize(("model", "ops"), [("keras3_gru", {"While", "StatelessWhile"}), ("tf1_dynamic_rnn", None)])
def test_a_fault_inside_a_loop_is_found_where_the_loop_ends(model, ops):
    with lowered_as("Tanh", "Erf"):
        cause = tf2rank.verify(Case(model).saved, rows=8, **Case(model).options).first_difference
    assert cause.cause == "lowering", cause
    assert cause.op in ops if ops else "rnn" in cause.node


def test_a_faulty_optimiser(flat):
    def doubled(program, *_):
        return replace(program, results={name: node * 2 for name, node in program.results.items()})

    with mock.patch.object(preparation, "optimise", doubled):
        assert cause_of(flat)["cause"] == "optimiser"


def test_a_score_that_is_not_its_output(flat):
    with mock.patch.object(preparation, "optimise", lambda program, *_: replace(program, score=program.score + 1)):
        report = tf2rank.verify(flat, rows=8)
    assert not report
    assert report.worst_rows[0].way == "as the score"


def test_a_score_that_differs_only_on_a_late_row(flat):
    def spoiled(program, *_):
        return replace(program, score=program.score + (Reduce(inputs_of([program.score])["x"], "max") > 50))

    x = np.zeros((3000, 20), np.float32)
    x[-1] = 60
    with mock.patch.object(preparation, "optimise", spoiled), mock.patch.object(engines, "_MOST_ALONE", 0):
        assert tf2rank.verify(flat, inputs={"x": x}).worst_rows[0].row == 3000


def test_a_faulty_engine_that_only_errs_in_batches(flat):
    outputs = Scorer.outputs

    def reversed_rows(self, inputs):
        found = outputs(self, inputs)
        return {name: np.flip(rows, 0) + 1 for name, rows in found.items()} if self._engine == "compiled" else found

    with mock.patch.object(Scorer, "outputs", reversed_rows):
        assert cause_of(flat, "--engine", "compiled")["cause"] == "engine"
