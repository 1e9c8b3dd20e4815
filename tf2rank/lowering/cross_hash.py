"""TensorFlow's FingerprintCat64 in Vespa's arithmetic, for a cross that neither side can hash alone.

A 64-bit number is a tensor of its bits. A product with the hash's constant is summed in two limbs of 32 bits, which
stay below 2^39, so doubles hold every step exactly.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from tf2rank.ir import build
from tf2rank.ir.nodes import Node

BIT, BITS = "bit", 64
MOST_BUCKETS = 2**46  # the sum of 64 remainders must stay exact

_MULTIPLIER = 0xC6A4A7935BD1E995
_SHIFT = 47
_LIMB = 2**32


def bucket(state: Node, shares: Sequence[Node], buckets: int) -> Node:
    """Fold each share into the state, and take the result modulo the number of buckets."""
    bits = build.cast(state, "double")
    for share in shares:
        multiplier = _by_bit(_MULTIPLIER >> bit & 1 for bit in range(BITS))
        bits = _multiplied_and_mixed(_multiplied_and_mixed((bits + multiplier + build.cast(share, "double")) % 2))
    return build.contract(bits, _by_bit(pow(2, bit, buckets) for bit in range(BITS)), [BIT]) % buckets


def _multiplied_and_mixed(bits: Node) -> Node:
    """x ^ (x >> 47), where x is the number times the multiplier."""
    products = [(_MULTIPLIER << bit) % 2**BITS for bit in range(BITS)]
    low = build.contract(bits, _by_bit(product % _LIMB for product in products), [BIT])
    carried = build.call("floor", low / _LIMB)
    high = (build.contract(bits, _by_bit(product // _LIMB for product in products), [BIT]) + carried) % _LIMB
    # Shifting right and flooring leaves the wanted bit last, and a sum's last bit is the xor of its terms' last bits.
    own = build.call("floor", low * _shifts(0, range(32)) + high * _shifts(-32, range(32, BITS)))
    return (own + build.call("floor", high * _shifts(_SHIFT - 32, range(BITS - _SHIFT)))) % 2


def _shifts(offset: int, bits: range) -> Node:
    return _by_bit(2.0 ** -(bit + offset) if bit in bits else 0 for bit in range(BITS))


def _by_bit(numbers: Iterable[float]) -> Node:
    return build.constant(np.array(list(numbers), np.float64), [BIT], "double")
