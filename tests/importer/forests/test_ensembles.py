"""Damaged BoostedTrees ensembles. Sound ones are among the recorded models."""

import pytest

from tf2rank.hir.refusal import Refusal
from tf2rank.importer.tensorflow.forests.ensembles import _SCHEMA, logits
from tf2rank.ir.nodes import Input, Side
from tf2rank.ir.types import SCALAR

LEAF = {"leaf": {"scalar": 1.0}}


def fork(left, right):
    return {"at_most": {"left": left, "right": right}}


def ensemble(*nodes, weights=(1.0,)):
    return _SCHEMA.message_class("Ensemble")(trees=[{"nodes": nodes}], weights=weights).SerializeToString()


@pytest.mark.parametrize(
    ("serialized", "count", "cause"),
    [
        (b"\x0a\x7f", 1, "cannot be parsed"),
        (ensemble(), 1, "a tree is empty"),
        (ensemble(LEAF, weights=()), 1, "no weight"),
        (ensemble(fork(0, 1), LEAF), 1, "do not form trees"),
        (ensemble(fork(1, 1), LEAF), 1, "do not form trees"),
        (ensemble(fork(1, 2), fork(2, 3), LEAF, LEAF), 1, "do not form trees"),
        (ensemble({}), 1, "do not form trees"),
        (ensemble(LEAF), 3, "does not hold 3 numbers"),
        (ensemble(LEAF), 2**30, "would take over"),
    ],
)
def test_a_damaged_ensemble_is_refused(serialized, count, cause):
    with pytest.raises(Refusal, match=cause):
        logits(serialized, count, lambda feature, dimension: Input("x", SCALAR, Side.DOCUMENT))
