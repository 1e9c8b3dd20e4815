"""Random JAX functions, each a chain of steps that may read any earlier result."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from jax import lax

from tests.importer.harness import Case
from tests.importer.inputs import shaped
from tests.stablehlo.harness import JaxTrial

ROWS = 5
_MOST_CELLS = 200

# A step takes one row's tensor, another of the same shape, one of its axes and a small number. All keep to multiples
# of 1/4 and stay small, so that no order of adding rounds, and jumps can be compared exactly.
STEPS = {
    "add": lambda x, y, axis, n: x + y,
    "multiply": lambda x, y, axis, n: x * jnp.round(y),
    "extremes": lambda x, y, axis, n: jnp.maximum(x, 0) - jnp.minimum(x, y),
    "where": lambda x, y, axis, n: jnp.where((x > y) ^ (y == n), x, n),
    "divide": lambda x, y, axis, n: _whole(x) // (_whole(y) | 1) + _whole(x) % (n + 1),
    "bits": lambda x, y, axis, n: ((_whole(x) << n) ^ _whole(y)) >> 1,
    "sum": lambda x, y, axis, n: x.sum(axis, keepdims=n % 2),
    "max": lambda x, y, axis, n: x.max(axis, keepdims=n % 2),
    "argmin": lambda x, y, axis, n: x.argmin(axis),
    "any": lambda x, y, axis, n: (x > y).any(axis),
    "cumsum": lambda x, y, axis, n: lax.cumsum(x, axis, reverse=bool(n % 2)),
    "pool": lambda x, y, axis, n: _pooled(x, axis, n),
    "sort": lambda x, y, axis, n: lax.sort([_whole(x), y], axis, num_keys=1 + n % 2)[1],
    "argsort": lambda x, y, axis, n: jnp.argsort(x, axis, descending=bool(n % 2)),
    "top_k": lambda x, y, axis, n: lax.top_k(_whole(x), 1 + n % x.shape[-1])[n % 2],
    "transpose": lambda x, y, axis, n: jnp.moveaxis(x, axis, n % x.ndim),
    "reshape": lambda x, y, axis, n: x.reshape(x.shape[::-1] if n % 2 else -1),
    "slice": lambda x, y, axis, n: lax.slice_in_dim(x, n % x.shape[axis], None, 1 + n % 2, axis),
    "flip": lambda x, y, axis, n: jnp.flip(x, axis),
    "pad": lambda x, y, axis, n: lax.pad(x, 0.5, [(n, 1, n % 2) if i == axis else (0, 0, 0) for i in range(x.ndim)]),
    "concatenate": lambda x, y, axis, n: jnp.concatenate([x, jnp.full_like(x, n), y], axis),
    "stack": lambda x, y, axis, n: jnp.stack([x, y], axis),
    "broadcast": lambda x, y, axis, n: jnp.repeat(jnp.expand_dims(x, axis), n + 1, axis),
    "constant": lambda x, y, axis, n: _table(*x.shape),
    "iota": lambda x, y, axis, n: lax.broadcasted_iota(jnp.int32, x.shape, axis),
    "dense": lambda x, y, axis, n: jnp.tensordot(jnp.round(x), _table(x.shape[axis], n + 1), (axis, 0)),
    "inner": lambda x, y, axis, n: jnp.tensordot(jnp.round(x), y, (axis, axis)),
    "convolve": lambda x, y, axis, n: jnp.convolve(jnp.round(x).ravel(), _table(1 + n % x.size), "same"),
    "embed": lambda x, y, axis, n: jnp.take(_table(5, n + 1), _whole(x), 0, fill_value=n),
    "one_hot": lambda x, y, axis, n: jax.nn.one_hot(_whole(x), n + 1, axis=axis),
    "take": lambda x, y, axis, n: jnp.take(x, _whole(y).ravel()[: n + 1], axis, mode="clip"),
    "take_along": lambda x, y, axis, n: jnp.take_along_axis(x, _whole(y), axis, fill_value=n),
    "window": lambda x, y, axis, n: lax.dynamic_slice_in_dim(x, _whole(y).ravel()[0], 1 + n % x.shape[axis], axis),
    "update": lambda x, y, axis, n: lax.dynamic_update_index_in_dim(x, y.min(axis), _whole(y).ravel()[0], axis),
    "scatter": lambda x, y, axis, n: x.at[_whole(y).ravel()[: n + 1]].add(y[0]),
    "set": lambda x, y, axis, n: x.at[n % len(x)].set(y[-1]),
    "scan": lambda x, y, axis, n: lax.scan(lambda total, row: (jnp.abs(total - row),) * 2, y[0], x)[n % 2],
    "cond": lambda x, y, axis, n: lax.cond(x.sum() > n, jnp.negative, lambda x: x - y, x),
}


def _whole(x):
    return x.astype(jnp.int32)


def _table(*shape):
    return jnp.asarray(np.random.default_rng(shape).integers(-8, 9, shape) / 4, jnp.float32)


def _pooled(x, axis, n):
    window, strides = ([size if i == axis else 1 for i in range(x.ndim)] for size in (n + 1, 1 + n % 2))
    return lax.reduce_window(x, -np.inf, lax.max, window, strides, "SAME")


def _of_row(steps, query, document):
    values = [query, document]
    for name, first, second, axis, number in steps:
        x = values[-1 - first % len(values)]
        y = values[-1 - second % len(values)]
        result = STEPS[name](x, y if y.shape == x.shape else jnp.resize(y, x.shape), axis % x.ndim, number)
        result = jnp.atleast_1d(result.astype(jnp.float32).clip(-20, 20))
        values.append(result if result.size <= _MOST_CELLS and result.ndim <= 4 else x)
    return values[2:]


_SMALL = st.integers(0, 3)
_SHAPES = st.lists(st.integers(1, 4), min_size=1, max_size=3)


def check(steps, shapes, batch, has_query, engine):
    generator = np.random.default_rng(0)
    inputs = {
        name: shaped(generator.integers(-12, 17, (ROWS, *shape)) / 4, (batch, *shape), "float32")
        for name, shape in zip(("query", "document"), shapes, strict=True)
    }

    def function(query, document):
        return jax.vmap(lambda *row: _of_row(steps, *row))(query, document)

    JaxTrial(Case(function, inputs, {"query": ["query"] * (has_query and not batch)}, rtol=0, atol=0)).check(engine)


@pytest.mark.filterwarnings("ignore:node .*:UserWarning")  # about costly forms
@settings(max_examples=20, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
@given(
    steps=st.lists(st.tuples(st.sampled_from(list(STEPS)), _SMALL, _SMALL, _SMALL, _SMALL), min_size=3, max_size=8),
    shapes=st.tuples(_SHAPES, _SHAPES),
    batch=st.sampled_from([None, None, ROWS]),
    has_query=st.booleans(),
    engine=st.sampled_from(["numpy", "compiled"]),
)
def test_agrees_with_jax(steps, shapes, batch, has_query, engine):
    check(steps, shapes, batch, has_query, engine)
