import random

import numpy as np
import pytest
from hypothesis import given as drawn
from hypothesis import settings
from hypothesis import strategies as st

from tests.runtime.support import SPECIAL, assert_agrees, given
from tf2rank.encoding import steps
from tf2rank.encoding.column import list_column
from tf2rank.encoding.interface import Field, Form
from tf2rank.encoding.raw import RawFormer
from tf2rank.evaluator import Plan
from tf2rank.ir import build
from tf2rank.ir import nodes as ir
from tf2rank.ir.tensor import MappedRows, Tensor
from tf2rank.ir.types import tensor_type
from tf2rank.ir.walk import inputs_of
from tf2rank.runtime import CompiledPlan
from tf2rank.runtime.stages import Engine

LABELS = ["0", "1", "2", "x"]


def mapped_rows(node, rows, generator):
    """For each row, some of the possible addresses in any order."""
    addresses = np.array(np.meshgrid(*[LABELS] * len(node.type.mapped)), object).reshape(len(node.type.mapped), -1).T
    most = generator.choice([1, 1, 4])
    chosen = [generator.permutation(len(addresses))[: generator.integers(most > 1, most + 1)] for _ in range(rows)]
    owners = np.repeat(np.arange(rows), [len(part) for part in chosen])
    labels = tuple(addresses[np.concatenate([*chosen, np.zeros(0, int)])].T)
    return MappedRows(node.type, rows, owners, labels, generator.integers(-3, 4, (len(owners), *node.type.shape)))


def random_inputs(roots, rows, one_query, seed):
    generator, inputs = np.random.default_rng(seed), {}
    for name, node in inputs_of(roots).items():
        count = 1 if one_query and node.side == ir.Side.QUERY else rows
        dense = generator.integers(-3, 4, (count, *node.type.shape))
        inputs[name] = mapped_rows(node, count, generator) if node.type.mapped else dense
    return inputs


def table(dimension, labels, cells):
    cells = np.float32(cells)
    sizes = {dimension: None, **dict(zip("a", cells.shape[1:], strict=False))}
    return ir.Constant(Tensor(tensor_type("float", sizes), cells, (labels,)))


def random_roots(seed):
    draw = random.Random(seed)
    shapes = [{"key": None}, {"key": None, "position": None}, {"position": None, "a": 3}, {"position": None}]
    sides = [ir.Side.QUERY, ir.Side.DOCUMENT]
    nodes = [given(f"x{n}", draw.choice(["float", "double"]), draw.choice(sides), **draw.choice(shapes)) for n in "12"]

    def some():
        return draw.choice(nodes[-3:])

    def other():
        cells = np.random.default_rng(draw.randrange(99)).integers(-3, 4, draw.choice([(3,), (3, 3)]))
        constant = table(draw.choice(["key", "position"]), draw.sample(LABELS, 3), cells)
        return draw.choice([some(), some(), constant, constant, dense(some()), given("y", a=3), ir.Number(2)])

    def dense(node):
        if len(node.type.mapped) == 1 and draw.random() < 0.4:
            return ir.Slice(node, {node.type.mapped[0]: draw.choice(LABELS)})
        return ir.Reduce(node, draw.choice(["sum"] * 6 + ["max", "min", "prod"]), draw.choice([node.type.mapped, ()]))

    def merged(node):
        same = [candidate for candidate in nodes if candidate.type.dimensions == node.type.dimensions]
        return ir.Merge([node, draw.choice(same)], ir.Parameter(0) - ir.Parameter(1))

    def renamed(node):
        return build.rename(node, dict(zip(names := ["key", "position", "z"], draw.sample(names, 3), strict=True)))

    makers = [
        lambda: ir.Call(draw.choice(["*", "*", "-", "max"]), *draw.sample([some(), other()], 2)),
        lambda: ir.Call(draw.choice(["*", "+"]), some(), other()),
        lambda: ir.Map([some(), other()], ir.Parameter(0) < ir.Parameter(1)),
        lambda: ir.Call("relu", some()),
        lambda: ir.Cast(some(), draw.choice(["float", "double"])),
        lambda: ir.Reduce(node := some(), draw.choice(["sum"] * 3 + ["min"]), [draw.choice(node.type.names)]),
        lambda: merged(some()),
        lambda: renamed(some()),
    ]
    for _ in range(draw.randint(1, 6)):
        if (node := draw.choice(makers)()).type.mapped:
            nodes.append(node)
    return [dense(nodes[-1]), dense(nodes[-1]), dense(some())]


def assert_random_graph_agrees(seed):
    roots = random_roots(seed)
    plan = CompiledPlan(roots)
    for trial, rows in enumerate((0, 1, 1, 1, 2, 2, 9)):
        assert_agrees(roots, random_inputs(roots, rows, trial % 2, seed + trial), tolerance=1e-6, plan=plan)


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@drawn(seed=st.integers(0, 2**32))
def test_mapped_tensors_give_what_the_evaluator_gives(seed):
    assert_random_graph_agrees(seed)


def embedded_sequence():
    """As the importer writes it: each position's row of a table, or a default row if its label is unknown."""
    sequence = given("words", key=None, position=None)
    rows = build.contract(sequence, table("key", ["x", "1"], [SPECIAL[:3], [4, 5, 6]]), ["key"])
    defaults = ir.Reduce(sequence, "sum", ["key"]) * build.constant(np.array([7, 8, 9]), ["a"], "float")
    return ir.Merge([rows, defaults], ir.Parameter(0))


def words(*rows):
    blocks = [(row, word, str(place)) for row, text in enumerate(rows) for place, word in enumerate(text.split())]
    owners, *labels = (np.array(column, object) for column in zip(*blocks, strict=True))
    words_type = tensor_type("float", {"key": None, "position": None})
    return MappedRows(words_type, len(rows), owners.astype(np.intp), tuple(labels), np.ones(len(blocks), np.float32))


@pytest.mark.parametrize(
    "read", [lambda x: ir.Reduce(x, "sum", ["position"]), lambda x: ir.Slice(x, {"position": "1"})]
)
def test_a_sequence_of_labels_needs_no_evaluator(read, monkeypatch):
    roots, inputs = [read(embedded_sequence())], {"words": words("1 ? 1", "", "? x", "? 1")}
    plan = CompiledPlan(roots)
    assert Engine.EVALUATOR not in [stage.engine for stage in plan.stages]
    assert_agrees(roots, inputs, tolerance=0, plan=plan)
    monkeypatch.delattr(Plan, "__call__")
    plan(inputs)


def nested_loops():
    outer, inner = given("outer", position=None), given("inner", "double", item=None)
    zeros = ir.Map([ir.Cast(outer, "double")], ir.Number(1)) * 0
    sums = ir.Merge([ir.Reduce(ir.Call("max", outer, inner), "sum", ["item"]), zeros], ir.Parameter(0))
    return ir.Reduce(ir.Cast(ir.Cast(sums, "float"), "double"), "sum")


def weighted_words():
    sequence, weights = given("words", key=None, position=None), given("weights", "double", position=None)
    bag = ir.Cast(ir.Reduce(sequence * weights, "sum", ["position"]), "float")
    return ir.Reduce(bag * table("key", ["x", "1"], [2, 3]), "sum")


@pytest.mark.parametrize("make", [nested_loops, weighted_words])
def test_a_sum_of_rounded_sums_needs_no_evaluator(make, monkeypatch):
    roots = [make()]
    plan = CompiledPlan(roots)
    trials = [random_inputs(roots, 30, False, seed) for seed in range(4)]
    for inputs in trials:
        assert_agrees(roots, inputs, tolerance=0, plan=plan)
    monkeypatch.delattr(Plan, "__call__")
    for inputs in trials:
        plan(inputs)


def test_large_terms_cancel_before_their_sum_is_rounded():
    sequence, weights = words("x x"), tensor_type("double", {"position": None})
    cells = MappedRows(weights, 1, np.zeros(2, np.intp), (np.array(["0", "1"], object),), np.array([1e9 + 1, -1e9]))
    assert CompiledPlan([weighted_words()])({"words": sequence, "weights": cells})[0].tolist() == [2]


@pytest.mark.parametrize("width", [1, 7, 8, 19])
@pytest.mark.parametrize("ids", [["-1", "0", "3"], ["0", "3", str(2**40)]])
@pytest.mark.parametrize("most_cells", [0, 1000])
def test_a_bag_of_ids_sums_their_rows(width, ids, most_cells, monkeypatch):
    monkeypatch.setattr("tf2rank.runtime.blocks.tables._MOST_CELLS", most_cells)
    bag, cells = given("bag", key=None), np.arange(3 * width).reshape(3, width)
    step = steps.make("feature", name="bag", dtype="int64", is_list=True)
    rows = [[3, 0, 3], [], [-1, 2**63 - 1, -(2**63)], [2**40, 1, 4, -2], [0]]
    raw = RawFormer(Field("bag", step, Form.BAG, bag.type, bag.side))(list_column(rows, np.dtype(np.int64)))
    plan = CompiledPlan([build.contract(bag, table("key", ids, cells), ["key"]), ir.Reduce(bag, "sum")])
    sums, counts = plan.run({bag: raw}, len(rows))
    assert sums.tolist() == (np.array([[row.count(int(label)) for label in ids] for row in rows]) @ cells).tolist()
    assert counts.tolist() == list(map(len, rows))


def test_repeated_labels_are_added_up_before_what_is_not_linear():
    bag = ir.Reduce(given("words", key=None, position=None), "sum", ["position"])
    (squares,) = CompiledPlan([ir.Reduce(bag * bag, "sum")])({"words": words("a b a a", "c d")})
    assert squares.tolist() == [10, 2]
