"""Hits of every kind of model, whose relevance is the answer that TensorFlow recorded."""

import pytest

import tf2rank
from tests.recorded import Case
from tests.replay.responses import hits_of, response, written
from tf2rank.agreement.cells import PADDING, places
from tf2rank.agreement.score_cell import ranked_cell
from tf2rank.encoding.interface import is_listwise
from tf2rank.model import runner_of

# Each form of field and each layout of rows, with the features that its hits have only in encoded form.
ENCODED = {
    "assertions": [],
    "awkward_vocabulary": [],
    "boosted_regressor": [],
    "columns_wide_and_deep": ["country", "genres", "shop"],
    "cond_on_query": [],
    "conv2d": [],
    "example_sparse_and_ragged": ["clicked", "topics"],
    "float64": [],
    "keras3_integer_lookup": [],
    "keras3_string_lookup": [],
    "keras3_text": ["title"],
    "large_ids": ["item", "user"],
    "listwise_fixed": [],
    "listwise_open": [],
    "multi_task": [],
    "sequence_example": ["watched"],
    "table_kinds": [],
    "target_attention": [],
}


@pytest.mark.parametrize("case", list(map(Case, ENCODED)), ids=str)
def test_right_scores_agree_and_one_wrong_score_is_found(case, tmp_path):
    plain = runner_of(tf2rank.convert(case.saved, **case.options)).package
    choice = ranked_cell(plain, None).label
    model = tf2rank.convert(case.saved, **case.options, score=choice, log_features=True)
    model.save(tmp_path / "app")
    interface, ranked = runner_of(model).package.interface, ranked_cell(runner_of(model).package, choice)
    batch = runner_of(model).encoder.read(case.inputs)
    output = next(output for output in interface.outputs if output.name == ranked.output)
    rows, columns = places(output, batch, is_listwise(interface))
    chosen = (columns == ranked.cell) & (rows != PADDING)
    relevance = dict(zip(rows[chosen], case.expected[ranked.output].ravel()[chosen], strict=True))
    hits = hits_of(model, batch, relevance)

    report = tf2rank.verify(case.saved, package=tmp_path / "app", hits=written(tmp_path / "hits", response(hits)))
    assert report and report.rows == batch.row_count and report.encoded_features == ENCODED[case.name]
    has_no_kernels = case.name == "boosted_regressor"
    assert report.rows_against_package == (report.rows if ENCODED[case.name] or has_no_kernels else 0)
    assert len(report.warnings) == has_no_kernels

    hits[1]["relevance"] += 0.01 * (1 + abs(hits[1]["relevance"]))
    report = tf2rank.verify(case.saved, package=tmp_path / "app", hits=written(tmp_path / "hits", response(hits)))
    assert (report.differing_rows, report.worst_rows[0].row, report.causes[0].cause) == (1, 2, "stale model")
