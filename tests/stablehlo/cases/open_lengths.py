"""Inputs with a second symbolic dimension that holds a row's own list, and loops over it or over the rows."""

import jax
import jax.numpy as jnp
from jax import lax

from tests.importer.harness import case
from tests.importer.inputs import floats, shaped, weights
from tests.stablehlo.harness import ints

TABLE = jnp.asarray(weights(10, 4))
HISTORY = shaped([[3, 4, 5, 1], [1, 0, 0, 0], [7, 7, 0, 0], [0, 0, 0, 0], [9, 0, 2, 0]], (None, None), "int32")
OF_QUERY = {"query": ["history"]}


@case(history=HISTORY, item=ints(None), convert=OF_QUERY)
def pooled(history, item):
    vectors, mask = TABLE[history], history != 0
    masked = (vectors * mask[..., None]).sum(1) / jnp.maximum(mask.sum(1, keepdims=True), 1)
    attention = jax.nn.softmax(jnp.where(mask, jnp.einsum("bnd,bd->bn", vectors, TABLE[item]), -1e9))
    return masked, vectors.mean(1), jnp.einsum("bn,bnd->bd", attention, vectors)


@case(history=ints(None, None), dwell=floats(None, None), declines=[{"dwell": [[1.0]] * 5}])
def two_lists_with_one_symbol(history, dwell):
    return (TABLE[history] * dwell[..., None]).sum(1)


@case(history=HISTORY)
def positions(history):
    vectors, (rows, length) = TABLE[history], history.shape
    last = vectors[jnp.arange(rows), (history != 0).sum(1) - 1]
    decayed = (vectors[..., 0] * 0.9 ** jnp.arange(length)[::-1]).sum(1)
    return last, vectors[:, -1], decayed, jnp.tanh(vectors.reshape(-1, 4)).reshape(rows, length, 4).max(1)


@case(history=HISTORY, groups=shaped([[0, 2, -1, 2]] * 4 + [[1, 3, 1, 0]], (None, None), "int32"))
def scattered_from_a_list(history, groups):
    rows, zeros = jnp.arange(history.shape[0])[:, None], jnp.zeros((history.shape[0], 10))
    sums = jax.vmap(lambda vectors, own: jax.ops.segment_sum(vectors, own, 3))(TABLE[history], groups)
    return zeros.at[rows, history].set(1.0), zeros.at[rows, history].add(2.0), sums


@case(history=HISTORY, item=ints(None))
def written_into_a_list(history, item):
    appended = jnp.pad(history, ((0, 0), (0, 1))).at[jnp.arange(item.shape[0]), (history != 0).sum(1)].set(item)
    replaced = lax.dynamic_update_slice(TABLE[history], TABLE[item][:, None], (0, 2, 0))
    return (appended * jnp.arange(appended.shape[1])).sum(1), jnp.tanh(replaced.at[:, 0].add(1.0)).sum(1)


@case(ids=ints(None, 3))
def segments_of_the_flattened_batch(ids):
    return jax.ops.segment_sum(TABLE[ids.reshape(-1)], jnp.repeat(jnp.arange(ids.shape[0]), 3), ids.shape[0])


@case(items=floats(None, None, 4))
def convolved(items):
    layout = "NWC", "WIO", "NWC"
    return [
        lax.conv_general_dilated(items, weights(3, 4 // groups, 4), [1], [margins], None, [gap], layout, groups).max(1)
        for margins, gap, groups in [((1, 1), 1, 1), ((4, 0), 2, 2)]
    ]


@case(items=floats(None, None))
def pooled_in_windows(items):
    sums = lax.reduce_window(items, 0.0, lax.add, (1, 3), (1, 1), "SAME")
    return sums.max(1), lax.reduce_window(items, -jnp.inf, lax.max, (1, 2), (1, 2), [(0, 0), (0, 1)]).sum(1)


@case(history=HISTORY, convert={"max_list_length": 4}, declines=[{"history": [[1] * 5] * 5}])
def recurrent(history):
    def turn(state, ids):
        return jnp.where(ids[:, None] != 0, jnp.tanh(state @ weights(4, 4) + TABLE[ids]), state), state * 2

    start, places = jnp.zeros((history.shape[0], 4)), jnp.arange(history.shape[1])[:, None, None]
    runs = [lax.scan(turn, start, history.T, reverse=is_backward) for is_backward in (False, True)]
    return [(last, (each * places).sum(0)) for last, each in runs]


@case(x=floats(None, 3), ids=ints(None))
def mapped_over_the_rows(x, ids):
    def turn(unchanged, row):
        return unchanged, (TABLE[row[1]] * jnp.tanh(row[0] @ unchanged), row[0].max())

    branched = lax.map(lambda row: lax.cond(row[0] > 0, jnp.sin, jnp.cos, row), x)
    backward = lax.scan(lambda unread, row: (unread + row, row.sum()), jnp.zeros(3), x, reverse=True)[1]
    return branched, backward, lax.scan(turn, jnp.asarray(weights(3, 4)), (x, ids))[1]
