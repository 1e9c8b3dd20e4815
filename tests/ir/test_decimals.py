import numpy as np
import pytest

from tf2rank.ir.decimals import as_doubles, as_texts


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_many_numbers_are_spelled_as_numpy_spells_each(dtype):
    random = np.random.default_rng(0)
    ordinary = random.normal(size=20_000) * 10.0 ** random.integers(-9, 18, 20_000)
    cells = np.concatenate([ordinary, 2.0 ** np.arange(-140, 120), [0, -0.0, 1, np.nan, np.inf, -np.inf]]).astype(dtype)
    assert as_texts(cells) == list(map(str, cells))
    np.testing.assert_array_equal(as_doubles(cells), cells.astype(str).astype(np.float64))
    np.testing.assert_array_equal(as_doubles(cells).astype(dtype), cells)
