"""Reading and writing at places that depend on the input, with JAX's rules for those out of range."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tests.importer.harness import case
from tests.importer.inputs import floats, rows, weights
from tests.stablehlo.harness import ints

IDS = rows([[0, 4, 2], [-1, -5, 3], [5, -6, 1], [2**31 - 1, 1 - 2**31, 4], [2, 2, 2]], "int32")
MODES = ("fill", "clip", "wrap")


@case(ids=IDS)
def embeddings(ids):
    table = jnp.asarray(weights(5, 4))
    taken = [jnp.take(table, ids, 0, mode=mode) for mode in MODES]
    filled = table.at[ids].get(mode="fill", fill_value=0).sum(1)
    return [*taken, table[ids], table[:, ids[:, 0]].T, table[ids, ids[:, ::-1]], filled, jnp.arange(5)[ids]]


@case(ids=IDS)
def one_hot(ids):
    return [jax.nn.one_hot(ids, 5), jax.nn.one_hot(ids, 5) @ weights(5, 2), jax.nn.one_hot(ids, 4, axis=1).sum(2)]


@case(x=floats(None, 5, 2), ids=IDS)
def each_row_reads_its_own(x, ids):
    own = jnp.arange(x.shape[0])
    along = [jnp.take_along_axis(x, ids[..., None], 1, mode=mode) for mode in MODES[:2]]
    return [
        *along,
        x[own, ids[:, 0]],
        x[own[:, None], ids],
        jax.vmap(lambda a, i: a[i])(x, ids),
        x[:, np.array([3, 0])],
    ]


@case(x=floats(None, 5, 4), ids=IDS)
def windows_at_starts(x, ids):
    numbers = lax.GatherDimensionNumbers((0, 2), (), (1, 0))
    return [
        jax.vmap(lambda a, i: lax.dynamic_slice(a, (i[0], i[1]), (2, 3)))(x, ids),
        jax.vmap(lambda a, i: lax.gather(a, jnp.stack([i, i[::-1]], 1), numbers, (3, 2), mode="clip"))(x, ids),
        jax.vmap(lambda a, i: lax.dynamic_update_slice(a, -a[:2, :3], (i[0], i[1])))(x, ids),
        jax.vmap(lambda a, i: jnp.roll(a, i[2], 0))(x, ids),
    ]


@case(x=floats(5, 4), start=ints(2, low=1, high=9))
def one_window(x, start):
    return [lax.dynamic_slice(x, start, (2, 3)), lax.dynamic_update_slice(x, -x[:2, :3], start)]


@case(x=floats(None, 5), ids=IDS, updates=floats(None, 3, seed=1))
def scatters(x, ids, updates):
    def of_row(x, ids, updates):
        places = x.at[ids]
        combined = [how(updates) for how in (places.add, places.subtract, places.multiply, places.min, places.max)]
        return [*combined, places.set(1.0), places.add(updates, mode="clip"), places.apply(jnp.sin)]

    own = jnp.arange(x.shape[0])
    return [
        jax.vmap(of_row)(x, ids, updates),
        x.at[own, ids[:, 0]].set(updates[:, 0]),
        x.at[own, ids[:, 1]].add(1, mode="clip"),
    ]


@case(x=floats(None, 5, 2))
def scatters_to_known_places(x):
    places = np.array([3, 0, 3, 9])
    return [
        x.at[:, 1].set(0),
        x.at[:, 1:4].add(x[:, :3]),
        x.at[:, ::2, 0].multiply(3),
        x.at[:, places].add(x[:, :4]),
        x.at[:, places[:2]].set(x[:, :2]),
        x.at[:, places].apply(jnp.cos),
    ]


@case(x=floats(None, 3, 2), ids=IDS)
def segments(x, ids):
    functions = [jax.ops.segment_sum, jax.ops.segment_max]
    totals = [jax.vmap(lambda a, i, function=function: function(a, i, 4))(x, ids) for function in functions]
    return [*totals, jax.vmap(lambda i: jnp.bincount(i, length=5))(ids)]


@case(x=[[-3.0, 0.0, 0.5], [1.0, 9.0, np.nan], [-0.0, 2.5, -1.0]])
def searches(x):
    edges = jnp.array([-1.0, 0.0, 1.0, 2.0, 2.5])
    methods = [
        jnp.searchsorted(edges, x, side, method=how) for side in ("left", "right") for how in ("scan", "compare_all")
    ]
    return [*methods, jnp.digitize(x, edges), jnp.interp(x, edges, edges**2)]


@case(ids=IDS)
def sets(ids):
    unique = jax.vmap(lambda i: jnp.unique(i, size=3, fill_value=0))(ids)
    return [jnp.isin(ids, jnp.array([2, 4])), unique, jax.vmap(lambda i: jnp.nonzero(i > 1, size=2)[0])(ids)]
