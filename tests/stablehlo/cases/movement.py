"""Shapes, and cells that move to places that are known at conversion."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tests.importer.harness import case
from tests.importer.inputs import fixed, floats, weights


def _moved(x):
    rows = x.shape[0]
    return [
        x.reshape(rows, 4, 3),
        x.reshape(rows * 3, 4).reshape(rows, -1),
        x.transpose(2, 0, 1).reshape(2, 2, rows, 3).sum(0).swapaxes(0, 1),
        x[:, ::-1, 1::2],
        x[:, -1],
        jnp.roll(x, 1, 2),
        jnp.tile(x, (1, 2, 1)),
        jnp.repeat(x, 2, 1),
        jnp.concatenate([x, jnp.ones((rows, 3, 1)), x * 2], 2)[..., 3:6],
        jnp.stack(jnp.split(x, 2, 2), 1),
        jnp.broadcast_to(x[:, :1, None], (rows, 2, 3, 4)),
        lax.pad(x, 0.5, [(0, 0, 0), (1, -1, 1), (-1, 2, 0)]),
        jnp.pad(x, [(0, 0), (1, 2), (2, 0)], mode="reflect"),
        jnp.tril(x),
        jnp.diagonal(x, axis1=1, axis2=2),
        x + lax.broadcasted_iota(jnp.float32, x.shape, 2),
        jnp.zeros_like(x),
        x[:, :0].sum(1),
    ]


@case(x=floats(None, 3, 4))
def with_a_symbolic_batch(x):
    return _moved(x)


@case(x=floats(5, 3, 4))
def with_a_fixed_batch(x):
    return _moved(x)


@case(x=floats(None, 3))
def constants(x):
    masks = [np.arange(count) % 3 == 0 for count in (1, 3, 8, 9, 20)] + [np.ones(9, bool), np.zeros(9, bool)]
    return [*(jnp.where(mask, x[:, :1], 0.0) for mask in masks), x * np.full(3, 2.5), x @ weights(3, 40)]


@case(x=floats(None, 3))
def batches_side_by_side(x):
    both = jnp.tanh(jnp.concatenate([x, x * 2]) @ weights(3, 2))
    return both.reshape(2, -1, 2).sum(0)


@case(query=fixed(weights(3)), x=floats(None, 3))
def one_query_for_all_rows(query, x):
    return [
        x @ query,
        jnp.concatenate([jnp.broadcast_to(query, x.shape), x], 1),
        jax.vmap(jnp.outer, (0, None))(x, query),
    ]


@case(query=floats(None, 3), documents=floats(None, None, 3), single_row=False)
def lists_of_documents(query, documents):
    return jnp.tanh(documents @ weights(3, 2)).sum(-1) + jnp.einsum("bk,bdk->bd", query, documents)


@case(x=floats(None, 3))
def annotations(x):
    mesh = jax.sharding.Mesh(jax.devices()[:1], ("data",))
    kept = lax.with_sharding_constraint(x * 2, jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("data")))
    return [kept + 1, lax.optimization_barrier(x) + 1, lax.stop_gradient(x), jax.checkpoint(jnp.sin)(x)]


@case(x=floats(None, None), convert={"shapes": {"x": [None, 3]}})
def an_open_length_given_at_conversion(x):
    length = x.shape[1]
    return [
        jnp.pad(x, [(0, 0), (1, length)]),
        lax.conv(x[:, None], weights(2, 1, 2), (2,), "SAME"),
        x.cumsum(1),
        lax.top_k(x, length),
        jnp.sort(x)[:, ::-1],
        x.mean(1) + x[:, -1] / length,
        x[:, 1:] * jnp.arange(1, length),
        lax.scan(lambda total, column: (total * 0.5 + column, None), x[:, 0], x.T)[0],
    ]
