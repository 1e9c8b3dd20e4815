"""Runs every case in cases/. Pick some with -k, such as -k 'indexing and numpy'."""

from unittest import mock

import pytest

import tf2rank
from tests.comparing import comparisons, for_each
from tests.importer.harness import for_model
from tests.stablehlo.harness import all_cases, trial_of
from tf2rank.importer.stablehlo.bytecode import read_module
from tf2rank.importer.stablehlo.bytecode.versions import LAYOUTS
from tf2rank.importer.stablehlo.registry import LOWERINGS

CASES = all_cases()

test_agrees, test_agrees_in_vespa, test_is_refused = comparisons(CASES, trial_of)


@for_each(CASES, lambda case: case.declines)
def test_declines(case):
    trial = trial_of(case)
    for values in case.declines:
        with pytest.raises(tf2rank.Error, match="node"):
            tf2rank.load(trial.package, engine="numpy")(for_model(trial.changed(values)))


def test_every_op_has_a_case():
    """Each op that the reader knows is in a module that converts, and each lowering runs for one."""
    trials = [trial_of(case) for case in CASES if not case.refused]
    spies = {name: mock.Mock(side_effect=lowering) for name, lowering in LOWERINGS.items()}
    with mock.patch.dict(LOWERINGS, spies):
        for trial in trials:
            tf2rank.convert(trial.saved, **trial.case.convert)
    assert not [name for name, spy in spies.items() if not spy.called]
    read = {operation.name for trial in trials for operation in read_module(trial.module).operations()}
    assert {name for name, _ in LAYOUTS.values()} - read == {"func", "return"}
