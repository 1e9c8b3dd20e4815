"""The tests that each importer's cases go through."""

import pytest

import tf2rank


def for_each(cases, is_chosen):
    return pytest.mark.parametrize("case", list(filter(is_chosen, cases)), ids=lambda case: case.name)


def comparisons(cases, trial_of):
    @pytest.mark.parametrize("engine", ["numpy", "compiled"])
    @for_each(cases, lambda case: not case.refused)
    def test_agrees(case, engine):
        trial_of(case).check(engine)

    @for_each(cases, lambda case: not case.refused and not case.not_in_vespa)
    def test_agrees_in_vespa(case, vespa):
        trial_of(case).check_in_vespa(vespa)

    @for_each(cases, lambda case: case.refused)
    def test_is_refused(case):
        with pytest.raises(tf2rank.Error, match=case.refused):
            _ = trial_of(case).package

    return test_agrees, test_agrees_in_vespa, test_is_refused
