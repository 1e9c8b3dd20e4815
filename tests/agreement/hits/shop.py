"""A small ranker for a shop, with each kind of input that production can get wrong, and documents for it."""

import numpy as np
import tensorflow as tf

from tests.agreement.models import save_function

BRANDS = ["acme", "blå", "globex", "initech"]
USER = np.float32([0.5, -1.0, 0.25])


def scores(user, item, price, brand, shelf, seed=0):
    """TensorFlow's own, eagerly or in a graph. Another seed is a model that has been trained again."""
    random = np.random.default_rng(seed)
    first, second, brands, shelves = (
        random.normal(size=shape).astype("f4") / 2 for shape in [(6, 16), (16, 3), (32, 1), (5, 1)]
    )
    vector = tf.tanh(tf.tanh(item @ tf.constant(first)) @ tf.constant(second))
    boost = tf.gather(brands, tf.strings.to_hash_bucket_fast(brand, 32)) + tf.gather(shelves, shelf)
    return tf.reduce_sum(user * vector, 1) + tf.tanh(boost[:, 0] * user[:, 0] - price * user[:, 1] / 50)


def saved_model(folder, seed=0):
    specs = {"brand": tf.TensorSpec([None], tf.string), "shelf": tf.TensorSpec([None], tf.int32)}
    return save_function(
        folder, lambda **given: {"y": scores(**given, seed=seed)}, user=[None, 3], item=[None, 6], price=[None], **specs
    )


def documents(count):
    random = np.random.default_rng(7)
    return {
        "item": random.normal(size=(count, 6)).astype("f4"),
        "price": random.permutation(count).astype("f4") * 2.5 + 1,
        "brand": np.array([BRANDS[number % 4] for number in range(count)], object),
        "shelf": np.arange(count, dtype="i4") % 5,
    }


def with_query(documents):
    return {"user": np.tile(USER, (len(documents["price"]), 1)), **documents}
