"""JAX's modules among TensorFlow's ops. What is inside a module has its cases in tests/stablehlo/."""

import jax
import jax.numpy as jnp
import tensorflow as tf
from jax.experimental import jax2tf

from tests.importer.harness import case, v1
from tests.importer.inputs import floats, weights

NAN, INF = float("nan"), float("inf")


def from_jax(function, *tensors):
    shapes = ["b, ..." if tensor.shape[:1] == [None] else None for tensor in tensors]
    return jax2tf.convert(function, polymorphic_shapes=shapes, with_gradient=False)(*tensors)


@case(word=["a", "c", "zz", "b", "a"], x=floats(None, 3))
def ops_before_between_and_after(word, x):
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b", "c"], [1, 2, 3]), 0)
    hidden = from_jax(lambda rows, ids, x: rows[ids] * x, tf.Variable(weights(4, 3)), table.lookup(word), tf.abs(x))
    best = from_jax(lambda x: jnp.argmax(jax.nn.gelu(x), -1), tf.concat([hidden, x], 1))
    return [tf.sigmoid(hidden), tf.gather(list("uvwxyz"), best)]


def _scored_and_written(function, x):
    variables = [v1.Variable(weights(3, seed=seed), use_resource=True) for seed in range(2)]
    score, *written = from_jax(function, x, *variables)
    with tf.control_dependencies([variable.assign(new) for variable, new in zip(variables, written, strict=True)]):
        return tf.identity(score)


@case(x=floats(None, 3))
def variables_written_back_unchanged(x):
    return _scored_and_written(lambda x, mean, scale: ((x - mean) * scale, mean, scale), x)


@case(x=floats(None, 3))
def a_changed_variable_that_no_score_needs(x):
    return _scored_and_written(lambda x, mean, calls: (x - mean, mean, calls + 1), x)


@case(x=floats(None, 3), refused="changes the model's state")
def a_changed_variable(x):
    return _scored_and_written(lambda x, mean, scale: ((x - mean) * scale, mean, scale * 2), x)


@case(x=floats(None, 3), refused="changes the model's state")
def variables_that_change_places(x):
    return _scored_and_written(lambda x, mean, scale: ((x - mean) * scale, scale, mean), x)


@case(x=[[1.0, NAN, 3.0, -1.0], [NAN, NAN, NAN, NAN], [NAN, -INF, INF, 0.0], [-INF, -INF, 2.0, NAN]])
def extremes_pass_over_nan(x):
    """JAX by itself does so only in large tensors."""

    def extremes(x):
        return x.max(1), x.min(1), jax.lax.reduce_window(x, -INF, jax.lax.max, (1, 2), (1, 2), "VALID"), jax.nn.relu(x)

    return from_jax(extremes, x)
