"""What has no meaning for one document, or none that Vespa can compute."""

import jax
import jax.numpy as jnp
from jax import lax

from tests.importer.harness import case
from tests.importer.inputs import floats
from tests.stablehlo.harness import ints

OTHER_ROWS = "depends on the other rows"


@case(x=floats(None, 3), refused="XlaCallModule/reduce.*" + OTHER_ROWS)
def the_mean_of_the_batch(x):
    return x - x.mean(0)


@case(x=floats(None, 3), refused=OTHER_ROWS)
def the_size_of_the_batch(x):
    return x / x.shape[0]


@case(x=floats(None), refused=OTHER_ROWS)
def the_number_of_the_row(x):
    return x + jnp.arange(x.shape[0])


@case(x=floats(None), refused=OTHER_ROWS)
def a_sort_of_the_batch(x):
    return jnp.sort(x)


@case(x=floats(None), refused=OTHER_ROWS)
def the_batch_in_reverse(x):
    return x[::-1]


@case(x=floats(None), refused=OTHER_ROWS)
def a_running_total_of_the_batch(x):
    return x.cumsum()


@case(x=floats(None, 3), ids=ints(None, high=5), refused=OTHER_ROWS)
def another_row(x, ids):
    return x[ids]


@case(x=floats(None, 3), refused=OTHER_ROWS)
def all_pairs_of_rows(x):
    return x @ x.T


@case(x=floats(None, 3), refused="from one row of the batch to the next")
def a_scan_over_the_rows(x):
    return lax.scan(lambda total, row: (total + row, total), jnp.zeros(3), x)[1]


@case(x=floats(None, 3), refused="pairs every row with every other")
def a_map_within_a_map(x):
    return lax.map(lambda row: lax.map(lambda other: other @ row, x).sum(), x)


@case(x=floats(None, 3), refused=OTHER_ROWS)
def a_map_that_reads_all_rows(x):
    return lax.map(lambda row: (x @ row).max(), x)


@case(x=floats(None, 3), refused="another position than the turn's own|" + OTHER_ROWS)
def a_loop_that_reads_what_it_wrote(x):
    def turn(number, rows):
        return lax.dynamic_update_index_in_dim(rows, x[number] + rows[0], number, 0)

    return lax.fori_loop(0, x.shape[0], turn, x)


@case(x=floats(None, 3), refused=OTHER_ROWS)
def a_branch_for_the_batch(x):
    return lax.cond(x.sum() > 0, jnp.sin, jnp.cos, x)


@case(x=floats(None, 3), refused="draws random numbers")
def dropout(x):
    return x * jax.random.bernoulli(jax.random.key(0), 0.5, x.shape)


@case(x=floats(None), refused="Add a counter")
def a_loop_without_a_bound(x):
    return jax.vmap(lambda x: lax.while_loop(lambda x: x > 0.5, lambda x: x / 2, x))(x)


@case(x=floats(None, 3, 3), refused="linear algebra")
def eigenvalues(x):
    return jnp.linalg.eigvalsh(x)


@case(x=floats(None, 3), refused="'my_kernel', whose code is not in the SavedModel")
def a_custom_kernel(x):
    return jax.ffi.ffi_call("my_kernel", jax.ShapeDtypeStruct(x.shape, x.dtype))(x)
