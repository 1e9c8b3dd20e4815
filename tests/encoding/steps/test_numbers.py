import numpy as np
import pytest

from tests.encoding.helpers import apply, apply_to_each, fixed, ragged
from tf2rank.errors import ConversionError, InputError

tf = pytest.importorskip("tensorflow")

VALUES = {
    "int64": [0, 1, -1, 3, -7, 64, 2**53 + 1, 2**63 - 1, -(2**63)],
    "int32": [0, 1, -1, 3, -7, 32, 2**24 + 1, 2**31 - 1, -(2**31)],
    "float32": [0.0, 1.0, -1.0, 0.1, -7.5, 3e38, np.inf, np.nan],
    "bool": [False, True],
}
ARITHMETIC = "add subtract multiply minimum maximum equal not_equal less less_equal greater greater_equal".split()  # noqa: SIM905
DIVISIONS = {
    "floor_div": "FloorDiv",
    "floor_mod": "FloorMod",
    "truncate_div": "TruncateDiv",
    "truncate_mod": "TruncateMod",
}
BITWISE = ["bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"]


def assert_same_for_all_pairs(op, function, dtype, rights):
    left, right = np.array(VALUES[dtype], dtype)[:, None], np.array(rights, dtype)[None, :]
    expected = function(x=tf.constant(left), y=tf.constant(right)).numpy()
    ours = np.concatenate([apply(op, fixed(left, dtype), fixed([value], dtype)) for value in right[0]], axis=1)
    np.testing.assert_array_equal(ours, expected)


@pytest.mark.parametrize("dtype", ["int64", "int32", "float32"])
def test_arithmetic(dtype):
    for op in ARITHMETIC:
        assert_same_for_all_pairs(op, getattr(tf, op), dtype, VALUES[dtype])
    for op, name in DIVISIONS.items():
        # The lowest integer divided by -1 can stop TensorFlow's process.
        divisors = [value for value in VALUES[dtype] if dtype == "float32" or value not in (0, -1)]
        assert_same_for_all_pairs(op, getattr(tf.raw_ops, name), dtype, divisors)
    for op in ["negative", "abs"]:
        expected = getattr(tf, op)(tf.constant(VALUES[dtype], dtype))
        np.testing.assert_array_equal(apply_to_each(op, VALUES[dtype], dtype), expected)


@pytest.mark.parametrize("dtype", ["int64", "int32"])
@pytest.mark.parametrize("op", BITWISE)
def test_bits(op, dtype):
    assert_same_for_all_pairs(op, getattr(tf.bitwise, op), dtype, VALUES[dtype])


def test_logic():
    assert_same_for_all_pairs("logical_and", tf.logical_and, "bool", VALUES["bool"])
    assert_same_for_all_pairs("logical_or", tf.logical_or, "bool", VALUES["bool"])
    assert apply_to_each("logical_not", [True, False], "bool") == [False, True]


@pytest.mark.parametrize("source", VALUES)
@pytest.mark.parametrize("target", ["int64", "int32", "float32", "float64", "bool"])
def test_cast(source, target):
    values = VALUES[source][:5] if source == "float32" and "int" in target else VALUES[source]
    expected = tf.cast(tf.constant(values, source), target)
    np.testing.assert_array_equal(apply_to_each("cast", values, source, dtype=target), expected)


@pytest.mark.parametrize("dtype", ["int64", "int32", "float32", "float64"])
def test_bucketize_on_the_boundaries(dtype):
    boundaries = [-1.0, 0.1, 0.1, 3.0, 2.0**24 + 4]
    values = [-2, -1, 0, 3, 2**24 + 2, 2**24 + 3, 2**24 + 4] + ([0.1, np.nan, np.inf] if "float" in dtype else [])
    expected = tf.raw_ops.Bucketize(input=tf.constant(values, dtype), boundaries=boundaries).numpy().tolist()
    assert apply_to_each("bucketize", values, dtype, boundaries=boundaries) == expected


def test_strings_compare_and_select():
    assert apply("equal", fixed([b"a", b"a\0"]), fixed([b"a\0"])) == [[False], [True]]
    assert apply("select", fixed([True, False], "bool"), fixed([b"a\0"]), fixed([b"b"])) == [[b"a\0"], [b"b"]]


def test_lists_broadcast_against_fixed_values_and_single_rows():
    assert apply("add", ragged([[1, 2], [], [3]], "int64"), fixed([10, 20, 30], "int64")) == [[11, 12], [], [33]]
    assert apply("add", ragged([[1, 2]], "int64"), fixed([10, 20], "int64")) == [[11, 12], [21, 22]]


def test_refusals():
    with pytest.raises(InputError, match="by zero"):
        apply("floor_mod", fixed([1], "int64"), fixed([0], "int64"))
    with pytest.raises(InputError, match="in row 1, the model pairs a list of 1 items with one of 2"):
        apply("add", ragged([[1], [2]], "int64"), ragged([[1], [2, 3]], "int64"))
    with pytest.raises(ConversionError, match="one dtype"):
        apply("add", fixed([1], "int64"), fixed([1], "int32"))
    with pytest.raises(ConversionError, match="do not broadcast"):
        apply("add", fixed([[1, 2]], "int64"), fixed([[1, 2, 3]], "int64"))
