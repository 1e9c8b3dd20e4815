"""Calls, branches and loops."""

import jax
import jax.numpy as jnp
from jax import lax

from tests.importer.harness import case
from tests.importer.inputs import fixed, floats, rows, weights
from tests.stablehlo.harness import ints


@case(x=floats(None, 5, 3))
def scans(x):
    def step(state, inputs):
        state = jnp.tanh(state @ weights(3, 3) + inputs)
        return state, state.sum(1)

    results = [
        lax.scan(step, jnp.zeros_like(x[:, 0]), x.swapaxes(0, 1), **how)
        for how in ({}, {"reverse": True}, {"unroll": 2})
    ]
    return [(last, every.T) for last, every in results]


@case(x=floats(None, 3))
def loops_in_loops(x):
    def outer(turn, total):
        return lax.fori_loop(0, turn, lambda inner, total: total.at[:, inner].add(x[:, turn]), jnp.sin(total))

    layers = lax.scan(lambda hidden, kernel: (jnp.tanh(hidden @ kernel), None), x, weights(4, 3, 3))[0]
    return [lax.fori_loop(0, 3, outer, x), lax.fori_loop(0, 0, outer, x), layers]


@case(x=floats(None, low=0.1, high=9))
def a_loop_that_some_rows_leave_early(x):
    def of_row(x):
        return lax.while_loop(lambda state: (state[0] < 6) & (state[1] > 0.5), lambda s: (s[0] + 1, s[1] / 2), (0, x))

    return jax.vmap(of_row)(x)


@case(x=floats(None, 3, low=0.1, high=9))
def a_vector_that_some_rows_keep(x):
    def of_row(x):
        return lax.while_loop(
            lambda state: (state[0] < 6) & (state[1][0] > 0.5), lambda s: (s[0] + 1, s[1] / 2), (0, x)
        )

    return jax.vmap(of_row)(x)


@case(x=floats(None, 4), length=ints(None, high=7))
def a_loop_over_the_first_items(x, length):
    return jax.vmap(lambda x, n: lax.fori_loop(0, jnp.minimum(n, 4), lambda i, total: total * 0.5 + x[i], 0.0))(
        x, length
    )


@case(x=floats(None, 3), kind=rows([0, 1, 2, -1, 7], "int32"))
def branches_for_each_row(x, kind):
    chosen = jax.vmap(lambda kind, x: lax.switch(kind, [jnp.sin, jnp.cos, jnp.exp], x))(kind, x)
    return [chosen, jax.vmap(lambda x: lax.cond(x[0] > 0, jnp.sin, jnp.abs, x))(x)]


@case(x=floats(None, 3), kind=fixed(1, "int32"), is_on=fixed(False))
def branches_for_the_query(x, kind, is_on):
    chosen = [lax.switch(kind + shift, [jnp.sin, jnp.cos, jnp.exp], x) for shift in (-2, 0, 1)]
    return [*chosen, lax.cond(is_on, jnp.sin, jnp.abs, x), lax.cond(True, jnp.sin, jnp.abs, x)]


@case(x=floats(4, 3))
def composites_and_slopes(x):
    doubled = lax.composite(lambda x, factor: x * factor, name="my.scale")(x, factor=2.0)
    return [doubled, jax.vmap(jax.grad(lambda row: jnp.tanh(row @ weights(3, 2)).sum()))(x)]


@case(x=floats(None, 3))
def by_platform(x):
    return lax.platform_dependent(x, cpu=jnp.sin, default=jnp.cos)
