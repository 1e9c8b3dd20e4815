"""Runs every case in cases/. Pick some with -k, such as -k 'gathers and numpy'."""

from contextlib import suppress

import pytest
import tensorflow as tf

import tf2rank
from tests.comparing import comparisons, for_each
from tests.importer.harness import _recording, all_cases, for_model, trial_of
from tests.recorded import cases as recorded_cases
from tf2rank.errors import InputError
from tf2rank.importer.tensorflow.ops import supported_ops

CASES = all_cases()

test_agrees, test_agrees_in_vespa, test_is_refused = comparisons(CASES, trial_of)


@for_each(CASES, lambda case: case.raises or case.declines)
def test_raises(case):
    trial = trial_of(case)
    for values in case.raises:
        with pytest.raises(tf.errors.OpError):
            trial.expected(trial.changed(values))
    model = tf2rank.load(trial.package, engine="numpy")
    for values in (*case.raises, *case.declines):
        with pytest.raises(InputError, match=r"node|the model"):
            model(for_model(trial.changed(values)))


def test_every_op_has_a_case():
    reached = set()
    for trial in map(trial_of, CASES):
        with suppress(tf2rank.Error):
            _ = trial.package
        reached |= trial.lowerings_run & trial.op_types
    # This TensorFlow has no kernels for decision forests, so their cases are recorded models: see forests/.
    run = set()
    with _recording(run):
        for recorded in recorded_cases("trees"):
            tf2rank.convert(recorded.saved, **recorded.options)
    reached |= {op for op in run if op.startswith(("SimpleML", "BoostedTrees"))}
    missing = [op for op in supported_ops() if op not in reached]
    assert not missing, f"no case reaches {', '.join(missing)}"
