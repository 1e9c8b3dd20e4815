"""Ops that work cell by cell, on ordinary numbers and on the edges of their domains."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special

from tests.importer.harness import case
from tests.importer.inputs import booleans, floats, rows
from tests.stablehlo.harness import ints

EDGES = [[0.0, -0.0, 0.5, -0.5], [1.5, -2.5, 1.0, -1.0], [np.inf, -np.inf, np.nan, 30.0], [1e-6, -1e-6, 2.5, -30.0]]
OTHER_EDGES = [[1.0, 2.0, np.nan, -0.5], [0.0, 3.0, np.inf, 2.0], [np.inf, 1.0, 1.0, -7.0], [-2.0, 0.0, 2.5, 4.0]]
WORDS = [[0, 1, -1, 7], [2**31 - 1, 1 - 2**31, 46341, -9], [65536, -65537, 12, 31], [5, 33, -32, 1000]]
OTHER_WORDS = [[3, 0, -1, -2], [1, -1, 46341, 4], [65537, 70000, 0, 31], [32, 5, 7, -1000]]


def each(functions, *operands):
    return {function.__name__: function(*operands) for function in functions}


@case(x=EDGES)
def functions_of_one_float(x):
    smooth = [
        lax.cbrt,
        lax.cos,
        lax.exp,
        lax.expm1,
        lax.log,
        lax.log1p,
        lax.rsqrt,
        lax.sin,
        lax.sqrt,
        lax.tan,
        lax.tanh,
    ]
    return each([*smooth, lax.abs, lax.neg, lax.sign, lax.ceil, lax.floor, lax.is_finite, jnp.isnan, jnp.signbit], x)


@case(x=EDGES)
def functions_that_jax_writes_out(x):
    inverses = [lax.acos, lax.acosh, lax.asin, lax.asinh, lax.atan, lax.atanh]
    return each([*inverses, lax.cosh, lax.sinh, lax.erf, lax.erfc, lax.exp2, jnp.log2, jnp.log10, lax.logistic], x)


@case(x=floats(None, 4, low=0.05, high=0.95), rtol=1e-4, atol=1e-5)
def special_functions(x):
    return each([lax.erf_inv, lax.lgamma, lax.digamma, special.ndtr, special.ndtri, special.logit, special.i0e], x)


@case(x=EDGES)
def activations(x):
    names = "relu relu6 elu selu celu gelu silu softplus soft_sign log_sigmoid leaky_relu hard_tanh hard_silu mish"
    return {name: getattr(jax.nn, name)(x) for name in names.split()} | {"exact": jax.nn.gelu(x, approximate=False)}


@case(x=EDGES)
def roundings(x):
    narrower = [lax.reduce_precision(x * 1.2345, *bits) for bits in [(8, 7), (5, 10), (3, 2), (8, 23)]]
    return [lax.round(x), jnp.round(x), jnp.trunc(x), *narrower]


@case(x=EDGES, y=OTHER_EDGES)
def functions_of_two_floats(x, y):
    arithmetic = [lax.add, lax.sub, lax.mul, lax.div, lax.rem, lax.max, lax.min, lax.atan2, jnp.logaddexp, jnp.mod]
    return each([*arithmetic, lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge, jnp.copysign, jnp.floor_divide], x, y)


@case(x=floats(None, 4, low=0.1), y=floats(None, 4))
def powers_and_clamps(x, y):
    return [x**y, y**3, y**-2, x**0.5, lax.clamp(-0.5, y, x), jnp.clip(y, -1, 1), jnp.where(y > 0, x, -y), y / 3]


@case(x=rows(WORDS, "int32"), y=rows(OTHER_WORDS, "int32"))
def integers_wrap_around(x, y):
    arithmetic = [lax.add, lax.sub, lax.mul, lax.div, lax.rem, lax.max, lax.min, jnp.floor_divide, jnp.mod, lax.lt]
    return each(arithmetic, x, y) | each([lax.neg, lax.abs, lax.sign, jnp.square], x)


@case(x=ints(None, 4, low=-4, high=5), y=ints(None, 4, low=-2, high=9, seed=1))
def powers_of_integers(x, y):
    return [x**3, x ** jnp.clip(y, 0, 8)]


BITWISE = [lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor, lax.shift_left, lax.shift_right_logical]


@case(x=rows(WORDS, "int32"), y=rows(OTHER_WORDS, "int32"))
def bits(x, y):
    def one_bit(x, y):
        return x & (1 << y)

    return each([*BITWISE, lax.shift_right_arithmetic, one_bit], x, y) | each(
        [lax.bitwise_not, lax.population_count, lax.clz], x
    )


@case(x=rows(np.array(WORDS), "uint32"), y=rows(np.array(OTHER_WORDS), "uint32"))
def unsigned_integers(x, y):
    return each([*BITWISE, lax.shift_right_arithmetic, lax.add, lax.sub, lax.mul, lax.div, lax.rem, lax.lt], x, y)


@case(x=ints(None, 4, low=-128, high=128, dtype="int8"), y=ints(None, 4, low=-128, high=128, dtype="int8", seed=1))
def bytes_wrap_around(x, y):
    return each([*BITWISE, lax.add, lax.mul, lax.div], x, y)


@case(x=rows([[2**40, -5], [7, -(2**45)]], "int64"), z=floats(2, dtype="float64"))
def sixty_four_bits(x, z):
    return [x + 3, x // 7, x % 1000, x > 0, x.astype(jnp.int32), jnp.tanh(z) * x, x >> 3]


@case(ids=rows(np.array(WORDS), "int32"))
def a_hash_of_ids(ids):
    mixed = ids.astype(jnp.uint32) * jnp.uint32(2654435761)
    return (mixed ^ (mixed >> 15)) * jnp.uint32(0x85EBCA6B) % 1000


@case(p=booleans(None, 4), q=booleans(None, 4, seed=1))
def truth_values(p, q):
    functions = [jnp.logical_and, jnp.logical_or, jnp.logical_xor, lax.max, lax.min, lax.eq, lax.lt, lax.ge]
    return each(functions, p, q) | {"not": ~p, "count": p.sum(1), "any": p.any(1), "all": q.all(1)}


@case(x=[[0.0, -0.9, 1.9, 300.5], [np.nan, np.inf, -np.inf, -200.0], [3e9, -3e9, 5e9, 127.5]])
def floats_become_integers(x):
    return {dtype: x.astype(dtype) for dtype in ("bool", "int8", "uint8", "int16", "int32", "uint32")}


@case(x=rows(WORDS, "int32"))
def integers_change_type(x):
    return {dtype: x.astype(dtype) for dtype in ("bool", "int8", "uint8", "int16", "uint32", "float32")}


@case(x=floats(None, 4), rtol=2e-2, atol=2e-2)
def half_precision(x):
    return [
        (jnp.tanh(x.astype(dtype)) * np.array([1, 2, 3, 0.3], dtype)).astype("float32")
        for dtype in (jnp.bfloat16, jnp.float16)
    ]


@case(x=[[0.0, -0.0, 0.1, -3e20], [np.inf, 1e-30, 7.0, -1.0]], ids=rows(WORDS[2:], "int32"))
def bitcasts(x, ids):
    as_bytes = lax.bitcast_convert_type(ids, jnp.uint8)
    flipped = lax.bitcast_convert_type(lax.bitcast_convert_type(x, jnp.uint32) ^ jnp.uint32(1 << 31), jnp.float32)
    return [
        lax.bitcast_convert_type(x, jnp.int32),
        as_bytes,
        lax.bitcast_convert_type(as_bytes[..., ::-1], jnp.int32),
        flipped,
    ]


@case(x=floats(None, 4), y=floats(None, 4, seed=1), atol=1e-5)
def complex_numbers(x, y):
    z, turn = lax.complex(x, y), jnp.exp(1j * y)
    results = [
        z * turn,
        z / (turn + 2),
        jnp.conj(z)[:, ::2],
        z.sum(1),
        z @ np.full((4, 2), 1 + 2j),
        jnp.where(x > 0, z, turn),
    ]
    return [jnp.abs(z), jnp.angle(z), z == turn, *((result.real, result.imag) for result in results)]


@case(x=floats(None, 3), y=floats(None, 3, seed=1))
def roots_and_products_of_complex_numbers(x, y):
    z = lax.complex(x, y)
    results = jnp.sqrt(z), lax.rsqrt(z), jnp.log(z), z.prod(1), jnp.fft.rfft(x, norm="ortho")
    return [(result.real, result.imag) for result in results]
