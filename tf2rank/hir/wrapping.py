"""Two's complement in doubles. An integer's bits are spread over a dimension with a cell for each."""

from collections.abc import Sequence

import numpy as np

from tf2rank.hir.dtypes import EXACT_LIMIT, INTEGERS, limits_of
from tf2rank.ir import build
from tf2rank.ir.build import call
from tf2rank.ir.nodes import Node

BIT = "bit"
_MOST_BITS = 54  # what a double holds, and a sign that stands for all higher bits


def width_of(dtype: str) -> int:
    return int(np.iinfo(dtype).bits)


def bit_count(dtype: str) -> int:
    return min(width_of(dtype), _MOST_BITS)


def bits_of(x: Node, dtype: str) -> Node:
    """The lowest comes first."""
    scales = build.constant(0.5 ** np.arange(bit_count(dtype)), [BIT], "double")
    return call("fabs", call("floor", x * scales) % 2)


def weighed(bits: Node, weights: Sequence[float]) -> Node:
    return build.contract(bits, build.constant(np.array(weights), [BIT], "double"), [BIT])


def wraps(dtype: str, always: bool = False) -> bool:
    """Types that models wrap on purpose do. For int32 it would slow down every sum, for rows that hardly occur."""
    return dtype in INTEGERS and width_of(dtype) <= 32 and (always or dtype != "int32")


def unwrapped_limits(dtype: str) -> tuple[float, float]:
    """Within these, Vespa's result for an integer is right, or can still be wrapped."""
    lowest, highest = (-np.inf, np.inf) if wraps(dtype) else limits_of(dtype)
    return max(lowest, 1 - EXACT_LIMIT), min(highest, EXACT_LIMIT - 1)


def wrapped(node: Node, dtype: str) -> Node:
    """The integer of this dtype that has the same low bits."""
    span, low = 2.0 ** width_of(dtype), float(np.iinfo(dtype).min)
    return build.cellwise(lambda x: x - call("floor", (x - low if low else x) / span) * span, node)
