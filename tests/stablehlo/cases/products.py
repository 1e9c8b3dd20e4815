"""Matrix products, convolutions and linear algebra."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tests.importer.harness import case
from tests.importer.inputs import booleans, floats, weights
from tests.stablehlo.harness import ints


@case(x=floats(None, 3, 4), y=floats(None, 4, 3), atol=1e-5)
def matrix_products(x, y):
    return [
        x @ y,
        x @ weights(4),
        jnp.einsum("bij,bji->b", x, y),
        jnp.einsum("bij,bjk->bjik", x, y),
        jnp.einsum("bij,hjik->bkh", x, weights(2, 4, 3, 5), precision="highest"),
        jnp.einsum("kj,bij->bik", weights(2, 4), x),
        jnp.ones_like(x) @ y,
    ]


@case(x=ints(None, 4, low=-128, high=128, dtype="int8"), mask=booleans(None, 4))
def products_of_integers(x, mask):
    kernel = np.arange(-60, 60, 10, dtype=np.int8).reshape(4, 3)
    return [x @ kernel, jnp.dot(x, kernel, preferred_element_type=jnp.int32), mask @ (kernel > 0)]


@case(x=floats(None, 4, 2, 3), mask=booleans(None, 1, 4, 4))
def attention(x, mask):
    return [jax.nn.dot_product_attention(x, x * 2, x, is_causal=True), jax.nn.dot_product_attention(x, x, x, mask=mask)]


@case(x=floats(None, 7, 4), atol=1e-5)
def convolutions(x):
    def convolved(kernel, strides=(1,), padding="SAME", **options):
        return lax.conv_general_dilated(x, kernel, strides, padding, dimension_numbers=("NWC", "WIO", "NWC"), **options)

    return [
        convolved(weights(3, 4, 2)),
        convolved(weights(1, 4, 2)),
        convolved(weights(2, 4, 3), (2,), "VALID", rhs_dilation=(2,)),
        convolved(weights(3, 4, 2), padding=[(2, -1)], lhs_dilation=(2,)),
        convolved(weights(3, 2, 6), feature_group_count=2),
        convolved(weights(3, 1, 8), padding=[(2, 0)], feature_group_count=4),
        lax.conv(x[:, None], weights(2, 1, 3, 2), (2, 1), "SAME"),
        lax.conv_transpose(x, weights(3, 4, 2), (2,), "SAME"),
        jax.vmap(lambda row: jnp.convolve(row[:, 0], weights(3)))(x),
        jax.image.resize(x, (x.shape[0], 4, 4), "linear"),
    ]


@case(x=floats(4, 2, 5), kernel=floats(6, 2, 3), atol=1e-5)
def groups_of_images(x, kernel):
    return lax.conv_general_dilated(x, kernel, (1,), "VALID", batch_group_count=2)


@case(x=floats(None, 2, 6), atol=2e-5)
def fourier_transforms(x):
    whole, half = jnp.fft.fft2(x), jnp.fft.rfft(x)
    return [whole.real, whole.imag, jnp.abs(half), jnp.fft.irfft(half * (1 + 2j)), jnp.fft.ifft(whole).real]


@case(x=floats(None, 3), rtol=1e-4, atol=1e-5)
def triangular_solves_by_lapack(x):
    matrix, solve = weights(3, 3) + 3 * jnp.eye(3), lax.linalg.triangular_solve
    return [
        solve(matrix, x.T, left_side=True, lower=True).T,
        solve(matrix, x.T, left_side=True, transpose_a=True, unit_diagonal=True).T,
        solve(matrix, x, lower=True),
    ]
