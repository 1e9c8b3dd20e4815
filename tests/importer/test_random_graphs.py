"""Random graphs against TensorFlow. RANDOM_GRAPHS=20 runs that many times as many, and other ones."""

import os
from random import Random

import numpy as np
import pytest
import tensorflow as tf

from tests.importer.harness import Trial, for_model
from tests.importer.random_graphs import random_case
from tests.importer.random_lists import random_list_case
from tf2rank import load
from tf2rank.errors import ConversionError, InputError

TIMES = int(os.environ.get("RANDOM_GRAPHS", 1))


def seeds(count):
    return range(count * (TIMES - 1), count * (2 * TIMES - 1))


def require_share(verdicts, least):
    """A converter that refused everything would never be wrong."""
    assert np.mean(verdicts) >= least, f"only {sum(verdicts)} of {len(verdicts)} graphs convert"


def converts_and_agrees(trial, label, engines=("numpy",), batches=None):
    """False if it is refused, at conversion or for some batch. A wrong answer fails the test."""
    try:
        models = [load(trial.package, engine=engine) for engine in engines]
    except ConversionError:
        return False
    answers_all = True
    for inputs in batches or trial.batches():
        try:
            expected = trial.expected(inputs)
        except tf.errors.OpError:
            continue
        for model in models:
            try:
                trial.compare(model(for_model(inputs)), expected)
            except InputError:
                answers_all = False
            except AssertionError as error:
                pytest.fail(f"{label}: {error}")
    return answers_all


def batch_and_each_row(trial):
    rows = [{name: given.values[row : row + 1] for name, given in trial.case.inputs.items()} for row in range(6)]
    return [trial.case.inputs, *map(trial.changed, rows)]


def test_random_dense_graphs_agree():
    for seed in seeds(30):
        trial = Trial(random_case(Random(seed), step_count=1 + seed % 14))
        assert converts_and_agrees(trial, f"seed {seed}", ("numpy", "compiled")), f"seed {seed} is refused"


def test_graphs_that_may_mix_rows_agree_or_are_refused():
    trials = ((seed, Trial(random_case(Random(seed), 2 + seed % 7, may_mix_rows=True))) for seed in seeds(30))
    require_share([converts_and_agrees(trial, f"seed {seed}") for seed, trial in trials], 0.4)


def test_all_spellings_of_random_list_models_agree_or_are_refused():
    verdicts = []
    for seed in seeds(30):
        trials = [Trial(random_list_case(Random(seed), Random(f"{seed} {number}"))) for number in range(3)]
        for number, trial in enumerate(trials):
            trial.compare(trial.expected(trial.case.inputs), trials[0].expected(trials[0].case.inputs))
            engines = ("numpy",) if number else ("numpy", "compiled")
            verdicts.append(converts_and_agrees(trial, f"seed {seed}.{number}", engines, batch_and_each_row(trial)))
    require_share(verdicts, 0.6)


def test_list_models_that_may_count_the_padding_agree_or_are_refused():
    verdicts = []
    for seed in seeds(40):
        trial = Trial(random_list_case(Random(f"careless {seed}"), Random(seed), may_count_padding=True))
        verdicts.append(converts_and_agrees(trial, f"seed {seed}", batches=batch_and_each_row(trial)))
    require_share(verdicts, 0.5)
