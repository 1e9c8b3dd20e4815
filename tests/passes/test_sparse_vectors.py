import numpy as np
import pytest

from tests.passes.programs import optimised
from tf2rank.ir import build
from tf2rank.ir.nodes import Call, Constant, Input, Reduce, Side
from tf2rank.ir.tensor import MappedRows, Tensor
from tf2rank.ir.types import tensor_type
from tf2rank.ir.walk import postorder

SIZE, BAG = 300, tensor_type("float", {"key": None})
RANDOM = np.random.default_rng(0)
IDF = build.constant(RANDOM.uniform(1, 5, SIZE), ["d0"], "float")
WEIGHTS = build.constant(RANDOM.normal(size=(SIZE, 3)), ["d0", "d1"], "float")


def by_word(cells, words):
    return Constant(Tensor(tensor_type("double", {"key": None}), np.float64(cells), ([str(word) for word in words],)))


def counts(name, side, words=range(1, SIZE), ids=None):
    """Cell 0 counts the unknown words, such as "0"."""
    bag, ids = Input(name, BAG, side), range(1, len(words) + 1) if ids is None else ids
    rows = build.cast(Call("==", by_word(ids, words), build.positions("d0", SIZE, "double")), "float")
    unknown = Reduce(bag, "sum") - build.contract(
        bag, build.cast(by_word(np.ones(len(words)), words), "float"), ["key"]
    )
    return build.contract(bag, rows, ["key"]) + unknown * build.constant(np.eye(SIZE)[0], ["d0"], "float")


def bags(seed):
    rng = np.random.default_rng(seed)
    words = [rng.choice([*range(9), 999], length, replace=False) for length in [0, *rng.integers(0, 7, 39)]]
    rows = np.repeat(np.arange(40), list(map(len, words)))
    labels = np.array(list(map(str, np.concatenate(words))), object)
    return MappedRows(BAG, 40, rows, (labels,), rng.integers(1, 4, len(rows)).astype(np.float32))


def total(vector):
    return Reduce(vector, "sum")


def unit(vector):
    return vector / Call("sqrt", total(vector * vector))


Q, D, INPUTS = counts("q", Side.QUERY), counts("d", Side.DOCUMENT), {"q": bags(1), "d": bags(2)}
SCORES = {
    "dot product": total(Q * D),
    "cosine of tf-idf, which is NaN for no words": total(unit(Q * IDF) * unit(D * IDF)),
    "jaccard": total(build.call("min", Q > 0, D > 0)) / total(build.call("max", Q > 0, D > 0)),
    "distance": total((Q - D) * (Q - D)),
    "bm25": total(Q * IDF * (D * 2.2 / (D + (total(D) * 0.1 + 0.3)))),
    "smoothed": total(Call("log", (D + 0.5) / (total(D) + 9)) * Q) + Reduce(Call("exp", D), "avg"),
    "extremes": Reduce(Q * D, "max") + Reduce(1 - D, "min") + Reduce(D, "min"),
    "other vocabularies": total(counts("q", Side.QUERY, range(SIZE - 1, 1, -1)) * D),
    "layer": build.contract(unit(Call("log", D + 1)), WEIGHTS, ["d0"]),
    "layer on a concat": build.contract(
        build.concat([Call("sqrt", D), total(Q)], "d0", "float"),
        build.constant(RANDOM.normal(size=(SIZE + 1, 3)), ["d0", "d1"], "float"),
        ["d0"],
    ),
    "in doubles": total(build.cast(Q, "double") * build.cast(D, "double")),
}


@pytest.mark.parametrize("name", SCORES)
def test_no_step_has_a_cell_for_each_word(name):
    assert max(node.type.block_size for node in postorder([optimised(SCORES[name], INPUTS)])) <= 3


def test_words_that_share_a_cell_are_added_up_first():
    shared = counts("d", Side.DOCUMENT, ids=np.arange(1, SIZE) // 2)
    optimised(total(shared * shared), INPUTS)


def test_cells_that_a_division_by_zero_spares_stay_numbers():
    optimised(Call("isNan", D / D), INPUTS)
    optimised(total(build.call("min", IDF, D / D)), INPUTS)


def test_a_whole_vector_takes_a_row_only_for_each_word_that_is_there():
    size = 3000
    rows = Call("==", by_word(range(size), range(size)), build.positions("d0", size, "double"))
    vector = build.contract(Input("d", BAG), build.cast(rows, "float"), ["key"])
    wide = [node for node in postorder([optimised(vector, INPUTS)]) if node.type.mapped and node.type.indexed]
    assert wide and all(node.side == Side.DOCUMENT for node in wide)
