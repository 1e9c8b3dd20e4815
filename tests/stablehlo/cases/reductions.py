"""Reductions, sliding windows and sorts."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tests.importer.harness import case
from tests.importer.inputs import booleans, floats, rows
from tests.stablehlo.harness import ints

TIES = [[1.0, 3.0, 3.0, -2.0, 1.0], [0.0, -0.0, 0.0, -1.0, -0.0], [np.inf, 2.0, -np.inf, np.inf, 0.0]]
NANS = [[1.0, np.nan, 3.0, np.nan, -1.0], [np.inf, np.nan, 0.0, -np.inf, np.inf], [np.nan, -np.inf, 2.0, 1.0, np.inf]]


@case(x=floats(None, 3, 4))
def plain_reductions(x):
    functions = [jnp.sum, jnp.prod, jnp.max, jnp.min, jnp.mean, jnp.var, jnp.linalg.norm, jax.nn.logsumexp, jnp.median]
    return [function(x, axis=axis) for function in functions for axis in (1, (1, 2))]


@case(x=TIES + NANS)
def extremes(x):
    return [function(x, 1) for function in (jnp.argmax, jnp.argmin, jnp.nanmax, jnp.nanmin, jnp.nansum)]


@case(x=rows([[2**31 - 1, 5, 2**30], [3, 3, -7], [70000, 70000, -3]], "int32"))
def reductions_of_integers(x):
    bitwise = [lax.reduce(x, start, function, [1]) for start, function in [(0, lax.bitwise_xor), (-1, lax.bitwise_and)]]
    return [
        x.sum(1),
        x[:, 1:].clip(-9, 2**20).prod(1),
        x.max(1),
        x.argmin(1),
        x.argmax(1),
        x.cumsum(1),
        (x * x).sum(1),
        *bitwise,
    ]


@case(x=floats(None, 3, 5), mask=booleans(None, 3, 5))
def normalisations(x, mask):
    soft = [function(x, axis) for function in (jax.nn.softmax, jax.nn.log_softmax) for axis in (1, -1, (1, 2))]
    return [*soft, jax.nn.softmax(x, where=mask), jax.nn.standardize(x), x.mean(2, where=mask), x.max(1, initial=0.5)]


@case(x=floats(None, 7), y=floats(None, 7, seed=1))
def any_body(x, y):
    def larger(left, right):
        return [jnp.where(left[0] > right[0], a, b) for a, b in zip(left, right, strict=True)]

    return [lax.reduce(x, -np.inf, jnp.logaddexp, [1]), lax.reduce([x, y], [-np.inf, 0.0], larger, [1])]


@case(x=floats(None, 7, 2))
def running_totals(x):
    functions = [lax.cumsum, lax.cumprod, lax.cummax, lax.cummin, lax.cumlogsumexp]
    totals = [function(x, 1, reverse=reverse) for function in functions for reverse in (False, True)]
    return [*totals, lax.associative_scan(jnp.add, x, axis=1)]


@case(x=floats(None, 6, 5))
def pooling(x):
    margins = [(0, 0), (1, 2), (0, -1)]
    return [
        lax.reduce_window(x, -np.inf, lax.max, (1, 2, 2), (1, 2, 1), "VALID"),
        lax.reduce_window(x, 0.0, lax.add, (1, 3, 1), (1, 2, 1), "SAME"),
        lax.reduce_window(x, np.inf, lax.min, (1, 2, 2), (1, 1, 2), margins, (1, 2, 1), (1, 1, 2)),
        lax.reduce_window(x, -np.inf, jnp.logaddexp, (1, 2, 3), (1, 1, 1), "SAME"),
    ]


@case(x=floats(4, 6, 2))
def the_slope_of_pooling(x):
    return jax.grad(lambda x: (lax.reduce_window(x, -np.inf, lax.max, (1, 3, 1), (1, 2, 1), "SAME") ** 2).sum())(x)


@case(x=TIES + NANS)
def sorts(x):
    return [jnp.sort(x), jnp.argsort(x), jnp.argsort(x, descending=True), jnp.sort(x)[:, -2:], jnp.argsort(x).argsort()]


@case(x=TIES + NANS)
def top_k(x):
    return [lax.top_k(x, k) for k in (1, 3, 5)]


@case(x=floats(None, 400))
def top_k_of_many(x):
    return [lax.top_k(x, 6), lax.approx_max_k(x, 3), lax.approx_min_k(x, 2)]


@case(ids=ints(None, 6, high=3), x=floats(None, 6))
def sorts_by_several_keys(ids, x):
    return [lax.sort([ids, x], num_keys=2), lax.sort([ids, x], num_keys=1), lax.sort([x > 0, ids]), lax.top_k(ids, 2)]
