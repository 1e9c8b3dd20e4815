import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tf2rank import evaluate, limits
from tf2rank.errors import ExpressionError
from tf2rank.evaluator import Plan, as_rows, count_rows, evaluate_rows, fold, labels, row_of, take_rows
from tf2rank.ir import build
from tf2rank.ir.nodes import Constant, Index, Input, Number, Reduce, Rename, originating_in
from tf2rank.ir.tensor import MappedRows, Tensor
from tf2rank.ir.types import SCALAR, parse_type, tensor_type
from tf2rank.vespa.expression.parser import parse_expression

TYPES = {
    "s": "double",
    "d": "tensor<float>(x[2],y[3])",
    "a": "tensor(k{})",
    "b": "tensor(k{})",
    "m": "tensor(k{},p{},x[2])",
}
EXPRESSIONS = [
    "if(s > 0, d, -d)",
    "if(s > 0, a, b)",
    "a - b",
    "d - m",
    "m / (a + 9)",
    "a * rename(b, k, j)",
    "rename(m, (k,p,x), (q,k,a))",
    "merge(a, b, f(p,q)(p - q))",
    "reduce(m * d, sum, k, x)",
    "reduce(a * m, sum)",
    "reduce(d * s, sum, y)",
    "reduce(m, median, k)",
    "concat(m, d, x)",
    "m{k:(s), x:(s)}",
    "d{y:(s)}",
    "tensor(k{},x[2]):{a:[s, 1], b:[2, sum(a)]}",
    "tensor(i[3],j[2])(m{k:(i), p:(s), x:(j)} + d{y:(i + s), x:(j)})",
    "tensor(i[3])(sum(m{p:(i)} * a))",
    "tensor(i[2])(sum(if(i, a, b)) + sum(d * tensor(x[2]):[i, s]))",
    "tensor(i[2])(sum(if(s, d * i, d)))",
    "tensor(i[2])(sum(tensor(k{}):{1:i, 2:s} * a))",
    "tensor(i[2])(sum(map_subspaces(m + i, f(v)(prod(v)))))",
    "filter_subspaces(m, f(v)(v))",
    "map_subspaces(d, f(v)(sum(v, x)))",
    "map(m, f(v)(3))",
    "cell_order(d, min)",
]


def random_tensor(random, of_type):
    if not of_type.mapped:
        return Tensor(of_type, np.asarray(random.integers(-1, 4, of_type.shape), of_type.dtype))
    addresses = sorted({tuple(map(str, random.integers(0, 3, len(of_type.mapped)))) for _ in range(random.integers(5))})
    columns = tuple([address[column] for address in addresses] for column in range(len(of_type.mapped)))
    return Tensor(of_type, random.integers(-3, 4, (len(addresses), *of_type.shape)).astype(of_type.dtype), columns)


def stacked(tensors):
    cells = [tensor.cells for tensor in tensors]
    if not tensors[0].type.mapped:
        return np.stack(cells)
    columns = tuple(
        np.array([label for part in parts for label in part], object)
        for parts in zip(*(t.labels for t in tensors), strict=True)
    )
    rows = np.repeat(np.arange(len(tensors)), [len(part) for part in cells])
    return MappedRows(tensors[0].type, len(tensors), rows, columns, np.concatenate(cells))


def by_address(tensor):
    return {tuple(cell["address"].items()): cell["value"] for cell in tensor.to_json()["cells"]}


@pytest.mark.parametrize("text", EXPRESSIONS)
def test_rows_together_equal_rows_one_by_one(text):
    node = parse_expression(text, lambda name: Input(name, parse_type(TYPES[name])))
    plan = Plan([node])
    random = np.random.default_rng(0)
    for _ in range(12):
        tensors = {
            name: [random_tensor(random, parse_type(spec)) for _ in range(random.choice([1, 4]))]
            for name, spec in TYPES.items()
        }
        inputs = {name: stacked(rows) for name, rows in tensors.items()}
        (together,) = plan(inputs)
        for row in range(4):
            alone = evaluate(text, {name: rows[row % len(rows)] for name, rows in tensors.items()})
            assert by_address(row_of(together, node.type, row)) == by_address(alone)
            assert row_of(together, node.type, row).cells.dtype == node.type.dtype
    (nothing,) = plan({name: take_rows(stacked(rows * 2), slice(0, 0)) for name, rows in tensors.items()})
    assert count_rows(nothing) == 0


@settings(derandomize=True, deadline=None, max_examples=150)
@given(*[st.sets(st.sampled_from("abcd")).map(sorted)] * 3, st.sampled_from([1, 5]), st.sampled_from([1, 5]))
def test_sum_of_products_equals_einsum(left, right, summed, left_rows, right_rows):
    sizes = {"a": 2, "b": 1, "c": 3, "d": 4}
    nodes = [
        Input(name, tensor_type("double", {d: sizes[d] for d in dims})) for name, dims in (("l", left), ("r", right))
    ]
    random = np.random.default_rng(0)
    values = [
        random.normal(size=(rows, *node.type.shape)) for node, rows in zip(nodes, (left_rows, right_rows), strict=True)
    ]
    node = build.contract(*nodes, [name for name in summed if name in left + right])
    expected = np.einsum(f"...{''.join(left)},...{''.join(right)}->...{''.join(node.type.names)}", *values)
    np.testing.assert_allclose(evaluate_rows([node], dict(zip("lr", values, strict=True)))[0], expected, atol=1e-12)


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_matrix_product_never_builds_the_join():
    weights = build.constant(np.ones((500, 500), np.float32), ["x", "y"], "float")
    node = build.contract(Input("v", parse_type("tensor<float>(x[500])")), weights, ["x"])
    rows = np.ones((100, 500), np.float32)
    assert peak_bytes(lambda: evaluate_rows([node], {"v": rows})) < 3 * rows.nbytes


def test_a_long_chain_neither_recurses_nor_keeps_its_intermediates():
    node = Input("v", SCALAR)
    for _ in range(3000):
        node = node + 1
    plan, rows = Plan([node]), np.zeros(20_000)
    assert plan({"v": rows})[0][0] == 3000
    assert peak_bytes(lambda: plan({"v": rows})) < 10 * rows.nbytes


def test_a_table_is_indexed_once_and_only_for_as_long_as_it_lives():
    count = 20_000
    table = Tensor(
        parse_type("tensor(k{},x[2])"), np.arange(2.0 * count).reshape(-1, 2), (list(map(str, range(count))),)
    )
    key_type = parse_type("tensor(k{})")
    node = Reduce(Constant(table) * Input("key", key_type), "sum", ["k"])
    inputs = {"key": as_rows(Tensor(key_type, np.array([1.0, 2.0, 1.0]), (["3", "10", "unknown"],)))}
    kept_before = len(labels._kept)
    assert evaluate_rows([node], inputs)[0].tolist() == [[46, 49]]
    assert peak_bytes(lambda node=node: evaluate_rows([node], inputs)) < count * 2
    del node, table
    assert len(labels._kept) <= kept_before


def test_known_values_replace_their_nodes():
    product = Input("absent", parse_type("tensor(x[2])")) * 2
    assert evaluate_rows([Reduce(product, "sum")], {}, {product: np.array([[1.0, 2.0]])})[0].tolist() == [3]


def test_a_plan_serves_several_threads():
    plan = Plan([Input("v", SCALAR) * 2 + 1])
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda v: plan({"v": np.full(1000, float(v))})[0][0], range(200)))
    assert results == [2 * v + 1 for v in range(200)]


def test_fold_keeps_the_origin_and_copies_nothing_to_transpose():
    cells = np.arange(6, dtype=np.float32).reshape(2, 3)
    with originating_in("dense/kernel"):
        node = Rename(build.constant(cells, ["a", "b"], "float"), {"a": "c"})
    folded = fold(node)
    assert folded.origin == "dense/kernel"
    assert np.shares_memory(folded.tensor.cells, cells)
    assert folded.tensor.cells.tolist() == cells.T.tolist()
    assert fold((Number(1) + 2) * 4).value == 12
    for unfoldable in (Input("v", SCALAR) + 1, Index("i", 2) + 1):
        assert fold(unfoldable) is unfoldable


def test_fold_allows_large_weights_but_not_large_results(monkeypatch):
    monkeypatch.setattr(limits, "MAX_COMPUTED_CELLS", 10)
    weights = build.positions("x", 20, "float")
    assert fold(weights * 2).tensor.cells[19] == 38
    with pytest.raises(ExpressionError, match="above the limit"):
        fold(weights * build.positions("y", 2, "float"))
    with pytest.raises(ExpressionError, match="above the limit"):
        fold(build.concat([weights * 2, weights * 3], "x", "float"))


@pytest.mark.parametrize(
    "text",
    [
        "tensor(x[999999999999])(x)",
        "tensor(x[99999],y[99999])(1)",
        "sum(tensor(x[99999])(x) * tensor(y[99999])(y))",
        "tensor(i[99999])(sum(tensor(j[99999])(i + j)))",
    ],
)
def test_enormous_tensors_are_refused(text):
    with pytest.raises(ExpressionError, match="above the limit"):
        evaluate(text)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"a": np.zeros(2)}, "no value for the input b"),
        ({"a": np.zeros(2), "b": np.zeros(3)}, "number of rows"),
        ({"a": np.zeros(2), "b": np.zeros((2, 1))}, "must be rows of double"),
    ],
)
def test_inputs_that_do_not_fit_are_refused(inputs, message):
    with pytest.raises(ExpressionError, match=message):
        evaluate_rows([Input("a", SCALAR) + Input("b", SCALAR)], inputs)
