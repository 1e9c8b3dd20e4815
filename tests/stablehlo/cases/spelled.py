"""Ops that JAX does not write for the CPU, in StableHLO's own words. XLA still gives the answers."""

import jax.numpy as jnp
import numpy as np

from tests.importer.harness import case
from tests.importer.inputs import fixed, floats, weights
from tests.stablehlo.harness import spelled

MATRIX, NUMBER = "tensor<2x3xf32>", "tensor<f32>"


def generic(name, *operands, like, attributes="", picked=0):
    """One op on all operands. `like` has the type of its result, or is a list for several."""
    likes = like if isinstance(like, list) else [like]
    names = ", ".join(f"%x{number}" for number in range(len(operands)))
    types = [", ".join(map(_type, each)) for each in (operands, likes)]
    text = f'%r:{len(likes)} = "stablehlo.{name}"({names}) {attributes} : ({types[0]}) -> ({types[1]})'
    passed = f"%y = stablehlo.convert %r#{picked} : {_type(likes[picked])}"
    return spelled(f"{text}\n{passed}", *operands, like=likes[picked])


def _type(value):
    element = {"float32": "f32", "int32": "i32", "uint32": "ui32", "bool": "i1"}[value.dtype.name]
    return f"tensor<{''.join(f'{size}x' for size in value.shape)}{element}>"


@case(x=floats(2, 3))
def older_ops(x):
    return [
        generic("logistic", x, like=x),
        generic("dot", x, weights(3, 3), like=x),
        generic("broadcast", x[0], like=x, attributes="{broadcast_sizes = array<i64: 2>}"),
        generic("partition_id", like=jnp.uint32(0)) + generic("replica_id", like=jnp.uint32(0)),
    ]


@case(x=floats(2, 3), is_on=fixed(False))
def tuples_maps_and_ifs(x, is_on):
    pair = f"tuple<{MATRIX}, {MATRIX}>"
    second = f"%t = stablehlo.tuple %x0, %x1 : {pair}\n%y = stablehlo.get_tuple_element %t[1] : ({pair}) -> {MATRIX}"
    body = f"^bb0(%a: {NUMBER}, %b: {NUMBER}): %c = stablehlo.atan2 %a, %b : {NUMBER}\nstablehlo.return %c : {NUMBER}"
    branches = ", ".join(f"{{ stablehlo.return %x{number} : {MATRIX} }}" for number in (1, 2))
    return [
        spelled(second, x, x * 2, like=x),
        generic("map", x, x + 1, like=x, attributes=f"({{ {body} }}) {{dimensions = array<i64: 0, 1>}}"),
        spelled(f'%y = "stablehlo.if"(%x0) ({branches}) : (tensor<i1>) -> {MATRIX}', is_on, x, -x, like=x),
    ]


@case(x=floats(4, 3), atol=1e-5)
def batch_norms(x):
    settings, row = "{epsilon = 0.01 : f32, feature_index = 1 : i64}", x[0]
    scale, shift, variance = weights(3), weights(3, seed=1), abs(weights(3, seed=2))
    options = {"like": [x, row, row], "attributes": settings}
    return [
        generic("batch_norm_inference", x, scale, shift, shift * 2, variance, like=x, attributes=settings),
        *(generic("batch_norm_training", x, scale, shift, picked=each, **options) for each in range(3)),
        *(generic("batch_norm_grad", x, scale, shift, variance, x**2, picked=each, **options) for each in range(3)),
    ]


@case(x=floats(3, 3), rtol=1e-4, atol=1e-5)
def triangular_matrices(x):
    def solved(left_side, lower, unit_diagonal, transpose):
        flags = f"left_side = {left_side}, lower = {lower}, unit_diagonal = {unit_diagonal}"
        settings = f"{{{flags}, transpose_a = #stablehlo<transpose {transpose}>}}"
        return generic("triangular_solve", matrix + x, x, like=x, attributes=settings)

    matrix = x @ x.T + 4 * np.eye(3, dtype=np.float32)
    return [
        jnp.tril(generic("cholesky", matrix, like=x, attributes="{lower = true}")),
        jnp.triu(generic("cholesky", matrix, like=x, attributes="{lower = false}")),
        solved("true", "true", "false", "NO_TRANSPOSE"),
        solved("true", "false", "true", "TRANSPOSE"),
        solved("false", "true", "false", "NO_TRANSPOSE"),
        solved("false", "true", "false", "TRANSPOSE"),
    ]


@case(x=floats(2, 3))
def tokens_and_sizes(x):
    text = f"""%first = stablehlo.create_token : !stablehlo.token
        %then = stablehlo.after_all %first : !stablehlo.token
        %size = stablehlo.constant dense<3> : tensor<i32>
        %cut = stablehlo.set_dimension_size %x0, %size, dim = 1 : ({MATRIX}, tensor<i32>) -> {MATRIX}
        %y, %last = stablehlo.optimization_barrier %cut, %then : {MATRIX}, !stablehlo.token"""
    return spelled(text, x, like=x) * 2
