"""verify on the models in testdata. CI takes them all; otherwise some that differ most from each other."""

import os

import pytest

import tf2rank
from tests.recorded import Case, cases

EVERY_MODEL = os.environ.get("CI", "").lower() in ("true", "1")
SOME = {
    "numpy": "ranker tf1_softmax_text two_meta_graphs keras3_in_module same_variable_names float64 cond_on_query "
    "listwise_fixed listwise_open keras2_numeric table_kinds large_ids top_labels sequence_example "
    "example_sparse_and_ragged columns_embedding_bags tfdf_ranking",
    "compiled": "ranker large_ids tfdf_ranking",
    "vespa": "ranker awkward_vocabulary cond_on_query large_ids",
}


def chosen(engine):
    return cases("dense", "features", "sequence", "trees") if EVERY_MODEL else list(map(Case, SOME[engine].split()))


def check(case, engine):
    lacks_ops = case.kind == "trees" or case.name == "dynamic_embeddings"  # they come from other libraries
    recorded = {"expected": case.folder} if lacks_ops else {}
    report = tf2rank.verify(case.saved, engine=engine, rows=60, **recorded, **case.options)
    assert report, str(report)
    assert report.rows >= (len(next(iter(case.expected.values()))) if lacks_ops else 50)
    assert any(output.varies for output in report.outputs)


@pytest.mark.parametrize("case", chosen("numpy"), ids=str)
def test_numpy(case):
    check(case, "numpy")


@pytest.mark.parametrize("case", chosen("compiled"), ids=str)
def test_compiled(case):
    check(case, "compiled")


@pytest.mark.parametrize("case", chosen("vespa"), ids=str)
def test_vespa(case, vespa):
    check(case, "vespa")
