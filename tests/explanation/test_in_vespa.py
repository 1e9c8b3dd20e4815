"""The summary features of `convert --explain`, deployed and evaluated by Vespa's own code."""

import numpy as np
import pytest

import tf2rank
from tests.recorded import Case
from tf2rank.agreement.vespa_engine import EXPLANATION, is_available, run_in_vespa
from tf2rank.explanation import explain
from tf2rank.model import runner_of
from tf2rank.passes.score_hints import score_hints

pytestmark = pytest.mark.skipif(not is_available(), reason="needs Java and Vespa's jars")


@pytest.mark.parametrize("name", ["ranker", "conv1d", "target_attention", "columns_embedding_bags", "tfdf_ranking"])
def test_vespa_returns_the_contributions(name, tmp_path):
    case = Case(name)
    package = runner_of(tf2rank.convert(case.saved, **case.options)).package
    score = score_hints(package.printed, package.interface)[0]
    model = tf2rank.convert(case.saved, **case.options, score=score, explain=True)
    model.save(tmp_path / "app")
    batch = runner_of(model).encoder.read_rows(case.inputs)
    fields = runner_of(model).encoder.fields(batch, list(runner_of(model).package.features))

    returned = run_in_vespa(tmp_path / "app", runner_of(model).package, fields, batch.row_count)
    parts = [values.reshape(batch.row_count, -1) for key, values in returned.items() if key.startswith(EXPLANATION)]
    expected = sum(explain(model, case.inputs).contributions.values())
    assert expected.any()
    np.testing.assert_allclose(np.hstack(parts).sum(axis=1), expected, rtol=1e-3, atol=1e-5)
