"""TensorFlow's FingerprintCat64 in Vespa's arithmetic, for a cross that neither side can hash alone.

Each side sends a 64-bit number as a tensor of its bits. Within the hash, a number is two limbs of 32 bits. No step
goes beyond 2^53, so doubles hold them all exactly. The steps are lambdas, which Vespa compiles.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tf2rank.ir import build
from tf2rank.ir.nodes import Call, Map, Node, Parameter, Side

BIT, BITS = "bit", 64
MOST_BUCKETS = 2**46  # leaves 3 bits for each piece of the last remainder

_MULTIPLIER = 0xC6A4A7935BD1E995
_SHIFT = 47
_HALF = 32
_LIMB = 2**_HALF


class _Limbs(NamedTuple):
    """The number low + high * 2^32, modulo 2^64. Either may have outgrown its 32 bits."""

    low: Node
    high: Node


def bucket(state: Node, shares: Sequence[Node], buckets: int) -> Node:
    """Fold each share into the state, and take the result modulo the number of buckets."""
    number = _folded(state, shares[0])
    for share in shares[1:]:
        number = _folded(_bits_of(number), share)

    def congruent(low: Node, high: Node) -> Node:
        width = min(49 - (buckets - 1).bit_length(), _HALF)
        return sum((piece * pow(2, _HALF + at, buckets) for at, piece in _pieces(high, width)), low)

    return _joined(congruent, *number) % buckets


def _folded(state: Node, share: Node) -> _Limbs:
    return _mixed(_multiplied(_mixed(_xor_multiplied(state, share))))


def _xor_multiplied(first: Node, second: Node) -> _Limbs:
    """(first ^ second ^ multiplier) * multiplier

    With bits as 1 and -1, xor is a product. So each limb is one dot product, with weights that the query alone gives.
    """
    early, late = sorted((first, second), key=lambda bits: bool(bits.side & Side.DOCUMENT))
    early, late = (build.cast(bits, "double") * -2 + 1 for bits in (early, late))
    products = [(_MULTIPLIER << bit) % 2**BITS for bit in range(BITS)]
    signs = np.array([0.5 if _MULTIPLIER >> bit & 1 else -0.5 for bit in range(BITS)])

    def limb(weights: list[int]) -> Node:
        return build.contract(late, early * _by_bit(signs * weights), [BIT]) + sum(weights) / 2

    return _Limbs(limb([product % _LIMB for product in products]), limb([product // _LIMB for product in products]))


def _multiplied(number: _Limbs) -> _Limbs:
    """The number, whose limbs are within their bits, times the multiplier."""

    def terms(limb: Node, start: int, shift: int) -> Node:
        low, high = (piece * ((_MULTIPLIER << (start + at) >> shift) % _LIMB) for at, piece in _pieces(limb, 16))
        return Call("+", low, high)

    return _Limbs(
        Map([number.low], terms(Parameter(0), 0, 0)),
        _joined(lambda low, high: terms(low, 0, _HALF) + terms(high, _HALF, _HALF), *number),
    )


def _mixed(number: _Limbs) -> _Limbs:
    """x ^ (x >> 47), with both limbs within their bits."""
    shifted = BITS - _SHIFT

    def xored(low: Node, high: Node) -> Node:
        total = (_right(low, shifted) - _right(low, _HALF) * 2.0 ** (_HALF - shifted)) * 2.0**shifted
        for bit in range(shifted):  # a sum's last bit is the xor of its terms' last bits
            total = total + _last(_right(low, bit) + _right(high, _SHIFT - _HALF + bit), 1) * 2.0**bit
        return total

    high = _joined(lambda low, high: _last(high + _right(low, _HALF), _HALF), *number)
    return _Limbs(_joined(xored, number.low, high), high)


def _bits_of(number: _Limbs) -> Node:
    low, high = (
        limb * _by_bit(2.0 ** (start - bit) if 0 <= bit - start < _HALF else 0 for bit in range(BITS))
        for limb, start in zip(number, (0, _HALF), strict=True)
    )
    return Map([low + high], _last(Call("floor", Parameter(0)), 1))


def _pieces(limb: Node, width: int) -> list[tuple[int, Node]]:
    """The limb in pieces of `width` bits, each with its place."""
    *lower, top = range(0, _HALF, width)
    return [*((at, _last(_right(limb, at), width)) for at in lower), (top, _right(limb, top))]


def _right(number: Node, bits: int) -> Node:
    return Call("floor", number * 2.0**-bits) if bits else number


def _last(number: Node, bits: int) -> Node:
    """Its last bits. `%` would call fmod, which takes many times as long."""
    return number - _right(number, bits) * (1 << bits)


def _joined(function: Callable[[Node, Node], Node], left: Node, right: Node) -> Node:
    return Map([left, right], function(Parameter(0), Parameter(1)))


def _by_bit(numbers: Iterable[float]) -> Node:
    return build.constant(np.array(list(numbers), np.float64), [BIT], "double")
