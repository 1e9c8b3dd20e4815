"""JAX's modules among TensorFlow's ops. What is inside a module has its cases in tests/stablehlo/."""

from functools import partial, wraps

import jax
import jax.numpy as jnp
import tensorflow as tf
from jax.experimental import jax2tf

from tests.importer.harness import case, v1
from tests.importer.inputs import floats, ragged, weights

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


HISTORIES = ragged([[3, 1, 4], [], [5], [2, 6, 2, 1, 7], [7, 7]], "int32")


def on_padded(function, history, x):
    """The function gets the ids, padded with 0 to the batch's longest list, and their embeddings."""

    def embedded(ids, x):
        return function(ids, jnp.take(weights(8, 3), ids, 0), x)

    return jax2tf.convert(embedded, polymorphic_shapes=["b, n", "b, _"], with_gradient=False)(history.to_tensor(), x)


def list_case(function=None, **options):
    """JAX takes no empty axis, so the first row, which is also scored alone, has items."""

    def declare(function):
        return case(history=HISTORIES, x=floats(None, 3), **options)(wraps(function)(partial(on_padded, function)))

    return declare(function) if function else declare


@list_case
def a_masked_mean(ids, items, x):
    mask = (ids != 0)[..., None]
    return [(items * mask).sum(1) / jnp.maximum(mask.sum(1), 1), jnp.where(mask, items, -1e9).max(1).clip(-2)]


@list_case
def attention_with_positions(ids, items, x):
    items += jnp.take(weights(16, 3, seed=1), jnp.arange(ids.shape[1]), 0, mode="clip")
    shares = jax.nn.softmax(jnp.where(ids > 0, jnp.einsum("bnk,bk->bn", items, x), -1e9)) * (ids > 0)
    return jnp.einsum("bn,bnk->bk", shares, items)


@list_case
def the_first_and_the_last_item(ids, items, x):
    is_last = jnp.arange(ids.shape[1]) == (ids > 0).sum(1, keepdims=True) - 1
    return [items[:, 0], jnp.where(is_last[..., None], items, 0).sum(1)]


@list_case
def a_mask_from_the_length(ids, items, x):
    positions = jnp.arange(ids.shape[1])
    is_item = positions < (ids > 0).sum(1, keepdims=True)
    return jnp.where(is_item, items[..., 0] * 0.5**positions, 0).sum(1)


@list_case
def running_counts(ids, items, x):
    return jnp.where(ids > 0, jnp.cumsum(ids % 2, 1) * items[..., 0], 0).sum(1)


@list_case
def neighbours(ids, items, x):
    before = jnp.pad(ids, [(0, 0), (1, 0)])[:, :-1]
    return ((ids == before) & (ids > 0)).sum(1)


@list_case
def the_best_item(ids, items, x):
    return jnp.argmax(jnp.where(ids > 0, jnp.einsum("bnk,bk->bn", items, x), -jnp.inf), 1)


@list_case
def items_by_their_rank(ids, items, x):
    scores = jnp.where(ids > 0, jnp.einsum("bnk,bk->bn", items, x), -1e9)
    return jnp.sort(-scores, 1)[:, 0].clip(-9, 9)


@list_case
def self_attention(ids, items, x):
    mask = ids > 0
    mixed = jax.nn.softmax(jnp.where(mask[:, None], items @ items.swapaxes(1, 2), -1e9)) @ items
    return jnp.where(mask[..., None], mixed, 0).sum(1)


@list_case(refused="the other rows")
def a_mean_with_the_padding(ids, items, x):
    return items.mean(1)


@list_case(refused="the other rows")
def the_end_of_the_padding(ids, items, x):
    return items[:, ::-1][:, 0]
