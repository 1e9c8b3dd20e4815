"""A key that a model parses in several ways is one feature for `rank` and `encode`."""

import numpy as np
import pytest
import tensorflow as tf

import tf2rank
from tests.importer.cases.records import PRICES
from tests.importer.harness import Trial, case

NUMBER, VECTOR = tf.io.FixedLenFeature([], tf.float32, 0.0), tf.io.FixedLenFeature([1], tf.float32, [0.0])
OTHER_DEFAULT, LIST = tf.io.FixedLenFeature([], tf.float32, -1.0), tf.io.RaggedFeature(tf.float32)
DOCUMENTS = {"price": [5.0, None, 0.0, 7.5, None]}


def parsed(x, feature):
    price = tf.io.parse_example(x, {"price": feature})["price"]
    return tf.reduce_sum(price, 1) if price.shape.rank == 2 else price


@pytest.mark.parametrize("second", [VECTOR, OTHER_DEFAULT, LIST], ids=["shape", "default", "list"])
@pytest.mark.parametrize("first", [tf.identity, tf.zeros_like], ids=["both", "only the second"])
def test_rank_and_encode_give_each_reading_the_value(first, second):
    trial = Trial(case(x=PRICES)(lambda x: first(parsed(x, NUMBER)) + 10 * parsed(x, second)))
    model = tf2rank.load(trial.package)
    np.testing.assert_allclose(model.rank({}, DOCUMENTS), trial.expected(trial.case.inputs)["y0"])
    assert model.encode_documents(DOCUMENTS, range(5)) == model.encode_documents({"x": PRICES}, range(5))


def test_readings_that_differ_only_in_shape_are_one_field():
    trial = Trial(case(x=PRICES)(lambda x: parsed(x, NUMBER) + 10 * parsed(x, VECTOR)))
    (put,) = tf2rank.load(trial.package).encode_documents({"price": [5.0]}, ["a"])
    assert put["fields"] == {"price": 5.0}
