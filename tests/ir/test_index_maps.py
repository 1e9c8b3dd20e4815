import numpy as np
import pytest

from tf2rank.evaluator import evaluate_tensor
from tf2rank.ir.index_maps import formula, run_along, strided
from tf2rank.ir.nodes import Generate, Index
from tf2rank.ir.types import tensor_type

CELLS = np.arange(120)
REGULAR = {
    "transposed": CELLS.reshape(2, 3, 4, 5).transpose(2, 0, 3, 1).reshape(8, 15),
    "reversed": CELLS[::-3].reshape(4, 10),
    "repeated": np.repeat(CELLS[3:8], 4).reshape(2, 10),
    "cut short": np.tile(CELLS[:4], 3)[None, :10],
    "windows": np.lib.stride_tricks.sliding_window_view(CELLS[:9], 3).reshape(1, -1),
}
IRREGULAR = {
    "mirrored": np.pad(CELLS[:12].reshape(3, 4), 2, "reflect"),
    "shuffled rows": CELLS.reshape(10, 12)[[3, 0, 9, 9, 4]].reshape(1, -1),
    "shuffled": np.random.default_rng(0).permutation(2000).reshape(40, 50),
}


def cells(node, sizes):
    return evaluate_tensor(Generate(tensor_type("double", sizes), node)).cells.tolist()


@pytest.mark.parametrize("name", REGULAR | IRREGULAR)
def test_a_formula_gives_the_positions(name):
    positions = (REGULAR | IRREGULAR)[name]
    sizes = dict(zip("ab", positions.shape, strict=True))
    assert (
        cells(formula(positions, {dim: Index(dim, size) for dim, size in sizes.items()}), sizes) == positions.tolist()
    )
    short = strided(positions, sizes)
    assert cells(short, sizes) == positions.tolist() if name in REGULAR else short is None


def test_a_run_lies_inside_or_outside():
    positions = np.array([[0, 0, 4, 6, 8, 10], [0, 0, 1, 3, 5, 7]])
    assert run_along(positions, 1, positions > 0) == (2, 2)
    assert run_along(positions[:, 2:], 1) == (4, 2)
