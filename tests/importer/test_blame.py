"""A bug of ours is never reported as a damaged model, and a damaged model never as a bug."""

import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tf2rank
from tests.damage.writing import Graph
from tests.importer.harness import Trial, case, noting_malformed
from tests.importer.inputs import floats
from tests.recorded import cases as recorded_cases
from tf2rank.errors import ExpressionError
from tf2rank.hir.builders.elementwise import compare
from tf2rank.hir.values import known
from tf2rank.importer.tensorflow import registry, validation
from tf2rank.importer.tensorflow.ops import supported_ops
from tf2rank.savedmodel import op_constraints


def raising(error):
    def lowering(op):
        raise error

    return lowering


@pytest.mark.parametrize("error", [AssertionError, TypeError, KeyError, ValueError, ExpressionError])
@pytest.mark.parametrize(("table", "op"), [(registry.LOWERINGS, "Tanh"), (registry.CONTROL_LOWERINGS, "StopGradient")])
def test_a_bug_in_a_lowering_is_ours(monkeypatch, table, op, error):
    trial = Trial(case(x=floats(None, 2))(lambda x: tf.stop_gradient(tf.tanh(x))))
    monkeypatch.setitem(table, op, raising(error("planted")))
    with pytest.raises(Exception, match=r"(?s)planted.*a bug in tf2rank") as raised:
        tf2rank.convert(trial.saved)
    assert not isinstance(raised.value, tf2rank.Error)


def test_a_bug_under_a_wrong_guess_at_the_rows_only_warns(monkeypatch):
    trial, tanh = Trial(case(x=floats(None, 2))(tf.tanh)), registry.LOWERINGS["Tanh"]
    monkeypatch.setitem(registry.LOWERINGS, "Tanh", lambda op: tanh(op) if op[0].node.type.names else 1 / 0)
    with pytest.warns(validation.BugWarning, match="ZeroDivisionError"):
        trial.check("numpy")


DAMAGED = {
    "has 1 inputs, and the op takes 2": lambda graph, x: graph.math("AddV2", x),
    "lacks the attribute 'T'": lambda graph, x: graph.add("AddV2", x),
    "attribute 'alpha' is no float": lambda graph, x: graph.math("LeakyRelu", x, alpha=b"steep"),
    "input 1 is string, and the op takes float32": lambda graph, x: graph.math("Pow", x, np.array([b"a"], object)),
    "takes one of rank 4": lambda graph, x: graph.math("DepthToSpace", x, block_size=2),
    "input 2 has 2 cells, and the op takes 1": lambda graph, x: graph.math(
        "StridedSlice", x, np.int32([0]), np.int32([0, 1]), np.int32([1]), Index="int32"
    ),
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_a_damaged_node_is_named_with_its_fault(tmp_path, cause):
    graph = Graph()
    graph.output(DAMAGED[cause](graph, graph.input()))
    with pytest.raises(tf2rank.Error, match=cause):
        tf2rank.convert(graph.save(tmp_path))


def test_no_sound_node_is_taken_for_a_damaged_one():
    with noting_malformed(found := []):
        for model in recorded_cases():
            if model.kind != "refuse":
                tf2rank.convert(model.saved, **model.options)
    assert not found, "\n".join(map(str, found))


def test_every_op_that_tensorflow_defines_has_constraints():
    # Not TensorFlow's registry, to which other tests add TensorFlow Text's ops.
    core = json.loads(Path(op_constraints.__file__).with_name("op_definitions.json").read_text())
    defined = set(supported_ops()) & set(core)
    assert "MatMul" in defined
    assert defined <= set(op_constraints._table())


def test_constants_that_do_not_broadcast_are_refused():
    with pytest.raises(tf2rank.Error, match=r"shapes \[5\] and \[2\] do not broadcast"):
        compare("<", known([1, 2, 3, 4, 5], "int32"), known([1, 2], "int32"))
