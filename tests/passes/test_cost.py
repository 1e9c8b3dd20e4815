import numpy as np
import pytest

from tests.passes.architectures import Layers
from tf2rank.errors import ConversionError
from tf2rank.ir import build
from tf2rank.ir.nodes import Call, Constant, Generate, If, Index, Input, Number, Slice, originating_in
from tf2rank.ir.program import Program
from tf2rank.ir.tensor import Tensor
from tf2rank.ir.types import SCALAR, tensor_type
from tf2rank.passes import optimise
from tf2rank.passes.cost import Cost, Work, work
from tf2rank.passes.slow_forms import recurrent_layer, require_room, slow_forms


@pytest.mark.parametrize(
    ("name", "per_query", "per_document"),
    [
        ("mlp", 0, 136 * 256 + 256 * 128 + 128),
        ("cross", 128 * 256, 128 * 256 + 256 * 128 + 128),
        ("two_towers", 64 * 128 + 128 * 64, 64 * 128 + 128 * 64 + 64),
    ],
)
def test_multiply_adds(name, per_query, per_document):
    counted = work(optimise(Program({"y": getattr(Layers(), name)()})))
    assert (counted.per_query, counted.per_document) == (per_query, per_document)


def test_only_the_score_counts_and_a_tree_by_its_longest_path():
    x = Input("x", SCALAR)
    tree = If(x < 0, If(x < -1, Number(1), Number(2)), If(x < 1, Number(3), Number(4)))
    assert work(Program({"other": Layers().mlp()}, score=tree)) == Work(0, 0, 0, 2)


def test_costly_forms_name_their_node():
    layers = Layers()
    x = layers.input("x", 500)
    with originating_in("shuffle/Gather"):
        gathered = Generate(x.type, Slice(x, {"d0": Slice(x, {"d0": Index("d0", 500)})}))
    with originating_in("heads/Einsum"):
        heads = build.contract(Call("relu", gathered), layers.weights(d0=500, d1=20, d2=20), ["d0"])
    program = Program({"y": heads})
    assert [warning.split("'")[1] for warning in slow_forms(Cost(program))] == ["shuffle/Gather", "heads/Einsum"]
    assert [warning.split("'")[1] for warning in slow_forms(Cost(optimise(program)))] == ["shuffle/Gather"]


def by_word(words):
    labels = [str(word) for word in range(words)]
    return Constant(Tensor(tensor_type("double", {"key": None}), np.arange(float(words)), (labels,)))


def one_hot_rows(words):
    """For each document, from a matrix that is built for each query."""
    with originating_in("bincount"):
        rows = Call("==", by_word(words), build.positions("d0", words, "double"))
    return Program({"y": build.contract(Input("title", by_word(1).type), rows, ["key"])})


def test_a_mapped_constant_counts_at_its_real_size():
    cost = Cost(one_hot_rows(3000))
    assert cost.work.other_per_query == 3000**2
    assert max(cost.temporaries.values()) >= 8 * 3000**2
    [warning] = slow_forms(cost)
    assert "'bincount'" in warning and "for each query" in warning
    require_room(cost)
    assert slow_forms(Cost(optimise(one_hot_rows(3000))))[0].count("for each document") == 1


def test_too_much_memory_is_an_error():
    with pytest.raises(ConversionError, match=r"'bincount' makes each .* hold 76,29\d MiB"):
        require_room(Cost(one_hot_rows(100_000)))


def test_a_lookup_costs_the_same_in_a_table_of_any_size():
    small, large = (
        Cost(Program({"y": build.contract(Input("title", by_word(1).type), by_word(words), ["key"])}))
        for words in (100, 100_000)
    )
    assert small.per_document == large.per_document and small.loading_seconds < large.loading_seconds


@pytest.mark.parametrize(("name", "measured"), [("mlp", 6.2), ("cross", 6.3)])
def test_the_estimate_is_near_what_vespa_took(name, measured):
    """The microseconds are those of Vespa's C++ rank program on models of these shapes."""
    assert measured / 2 < Cost(optimise(Program({"y": getattr(Layers(), name)()}))).per_document < measured * 2


@pytest.mark.parametrize("is_chained", [True, False])
def test_shared_weights_are_recurrent_only_in_a_chain(is_chained):
    layers = Layers()
    weights, states = layers.weights(d0=4, d1=4), [layers.input("x", 4)]
    for step in range(5):
        given = states[-1 if is_chained else 0] + step
        states.append(build.rename(Call("tanh", build.contract(given, weights, ["d0"])), {"d1": "d0"}))
    assert (recurrent_layer(Cost(Program({"y": sum(states[1:], states[0])}))) is not None) == is_chained
