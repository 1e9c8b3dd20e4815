import numpy as np
import pytest

from tests.passes.programs import count, optimised
from tf2rank.evaluator import evaluate_rows
from tf2rank.ir import build
from tf2rank.ir.nodes import Concat, Constant, FilterSubspaces, Generate, Input, MapSubspaces, Number, Reduce, Slice
from tf2rank.ir.tensor import MappedRows
from tf2rank.ir.types import tensor_type
from tf2rank.ir.walk import postorder
from tf2rank.lowering.rows import rows_at
from tf2rank.passes.pipeline import optimise_nodes
from tf2rank.passes.view import View
from tf2rank.runtime.plan import CompiledPlan

RANDOM = np.random.default_rng(0)


def table(rows, *width):
    return build.constant(RANDOM.normal(size=(rows, *width)), ["at", "d1"][: 1 + len(width)], "float")


@pytest.mark.parametrize("length", [5, 300])
@pytest.mark.parametrize("pooling", ["sum", "mean", "mask", "select", "by length", "weights"])
def test_pooled_rows_are_added_one_by_one(pooling, length):
    ids = Input("ids", tensor_type("double", {"d0": length}))
    rows, mask = rows_at(table(20, 3), "at", ids), build.cast(ids > 2, "float")
    terms = {"mask": rows * mask, "select": build.select(mask, rows, Number(0)), "weights": (mask + 0.5) * rows}
    within = build.cast(build.positions("d0", length, "double") < Input("length", Number(0).type), "float")
    terms["by length"] = build.select(within, rows, Number(0))
    pooled = Reduce(terms.get(pooling, rows), "avg" if pooling == "mean" else "sum", ["d0"])
    result = optimised(
        pooled, {"ids": RANDOM.integers(-2, 22, (9, length)).astype(float), "length": np.arange(9.0)}, atol=1e-4
    )
    assert count(result, Concat) == count(result, Generate) == 0


@pytest.mark.parametrize(
    ("shape", "form"),
    [((100,), MapSubspaces), ((100, 3), MapSubspaces), ((70_001,), FilterSubspaces), ((10_000, 7), FilterSubspaces)],
)
def test_ids_along_labels_are_not_compared_with_every_row(shape, form):
    listed, size = tensor_type("double", {"position": None}), shape[0]
    numbers = np.array([0, size - 1, size, -1, -0.5, 2.5, np.nan, np.inf, 1e12, 7, 7, *RANDOM.integers(0, size, 9)])
    labels = np.array(list(map(str, range(10))) * 2, object)
    inputs = {"ids": MappedRows(listed, 3, np.repeat([0, 2], 10), (labels,), numbers)}
    pooled = Reduce(rows_at(table(*shape), "at", Input("ids", listed)) + 1, "sum", ["position"])
    result = optimised(pooled, inputs)
    assert count(result, form) and max(node.type.block_size for node in postorder([result])) <= 7
    np.testing.assert_allclose(CompiledPlan([result])(inputs)[0], evaluate_rows([pooled], inputs)[0], rtol=1e-5)


def test_a_table_that_is_read_under_two_names_is_stored_once():
    one = table(20_000, 4)
    readers = [rows_at(named, "at", Input("id", Number(0).type)) for named in (one, build.rename(one, {"d1": "d2"}))]
    other = Constant(optimise_nodes([readers[1].operands[0]])[0].tensor)
    result = optimised(readers[0] * rows_at(other, "at", Input("id", Number(0).type) + 1), {"id": np.arange(5.0)})
    assert count(result, Constant) == 1


def test_constant_choices_among_a_matrix_s_cells_are_one_view():
    x, (rows, columns) = Input("x", tensor_type("float", {"d0": 6, "d1": 6})), np.tril_indices(6, -1)
    ids = {row: build.constant(np.where(rows == row, columns, -1), ["d2"], "double") for row in range(1, 6)}
    chosen, *others = (rows_at(Slice(x, {"d0": Number(row)}), "d1", ids[row]) for row in range(1, 6))
    for row, cells in enumerate(others, 2):
        chosen = build.select(build.constant(rows == row, ["d2"], "float"), cells, chosen)
    result = optimised(chosen, {"x": RANDOM.normal(size=(3, 6, 6)).astype(np.float32)}, rtol=0, atol=0)
    assert View.of(result).source is x
