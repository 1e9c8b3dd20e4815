"""Where the largest cells along the last axis are. Of equal cells the first comes first, and NaN counts as -inf."""

import math
from dataclasses import replace

import numpy as np

from tf2rank.hir.axes import dims_of
from tf2rank.hir.builders.elementwise import elementwise
from tf2rank.hir.builders.gathering import gather
from tf2rank.hir.builders.last_bit import to_last_bit
from tf2rank.hir.builders.layout import as_computed, full, with_one_dim
from tf2rank.hir.builders.movement import fixed_length, pad, stack
from tf2rank.hir.builders.reduction import reduce
from tf2rank.hir.builders.reshaping import expand_dims, reshape
from tf2rank.hir.values import FLOATS, Computed, Known, Operand, known
from tf2rank.ir import build
from tf2rank.ir.nodes import Node, Number

# About how many cells to compare each with each. More make fewer rounds, and so a shallower expression.
_CANDIDATES = 320
_LARGEST_BLOCK = 16
_MOST_ROUNDS = 10  # each makes the expression deeper
_CELLS_WORTH_A_ROUND = 8


def _keys(value: Operand, instead_of_nan: float) -> Computed:
    if value.dtype not in FLOATS:
        return replace(as_computed(value), dtype="float32" if value.dtype == "bool" else "float64", pieces=None)

    def without_nan(cell: Node) -> Node:
        return build.where(build.call("isNan", cell), instead_of_nan, cell)

    return as_computed(elementwise(lambda node: build.cellwise(without_nan, to_last_bit(node, value.dtype)), value))


def position_of_extreme(value: Operand, aggregator: str) -> Operand:
    """Of the "max" or the "min". The last axis goes away."""
    length = fixed_length(value, -1, "searches")
    if isinstance(value, Known) and value.dtype not in FLOATS:
        return known((np.argmax if aggregator == "max" else np.argmin)(value.array, -1), "int64")
    keys = with_one_dim(_keys(value, -math.inf if aggregator == "max" else math.inf), value.rank - 1)
    if length == 1:
        return Computed(Number(0), keys.axes[:-1], "int64")
    node, (name,) = full(keys), dims_of(keys.axes[-1:])
    from_the_end = length - build.positions(name, length, keys.cell if length < 2**24 else "double")
    is_extreme = build.call("==", node, build.reduce(node, aggregator, [name]))
    position = length - build.cast(build.reduce(is_extreme * from_the_end, "max", [name]), "double")
    return Computed(position, keys.axes[:-1], "int64")


def positions_of_largest(value: Operand, count: int) -> Operand:
    """The last axis gets `count` positions, that of the largest cell first."""
    length = fixed_length(value, -1, "sorts")
    if isinstance(value, Known):
        backward = np.fmax(value.array, -math.inf) if value.dtype in FLOATS else value.array
        order = np.argsort(backward[..., ::-1], -1, kind="stable")[..., ::-1]
        return known(length - 1 - order[..., :count], "int64")
    if count == 1:
        return expand_dims(position_of_extreme(value, "max"), -1)
    keys = _keys(value, -math.inf)
    if 1 < count <= _MOST_ROUNDS and count * _CELLS_WORTH_A_ROUND <= length <= _CANDIDATES:
        return _in_rounds(keys, count)
    return _largest(keys, count)


def _in_rounds(keys: Computed, count: int) -> Operand:
    """Each round takes the first of the largest cells that are left."""
    keys = with_one_dim(keys, keys.rank - 1)
    length, node, (name,) = fixed_length(keys, -1, "sorts"), full(keys), dims_of(keys.axes[-1:])
    from_the_end = length - build.positions(name, length, keys.cell)  # 0 once a cell is taken
    positions = []
    for _ in range(count):
        left = build.cellwise(lambda key, is_left: build.where(is_left, key, -math.inf), node, from_the_end)
        is_largest = build.call("==", node, build.reduce(left, "max", [name]))
        taken = build.reduce(is_largest * from_the_end, "max", [name])
        from_the_end = from_the_end * build.call("!=", from_the_end, taken)
        positions.append(Computed(length - build.cast(taken, "double"), keys.axes[:-1], "int64"))
    return stack(positions, -1)


def _largest(keys: Operand, count: int) -> Operand:
    """The largest cells all lie in the `count` blocks with the largest maxima, so only those need comparing."""
    length, outer = fixed_length(keys, -1, "sorts"), keys.shape[:-1]
    width = min(max(_CANDIDATES // count, 2), _LARGEST_BLOCK)
    if length <= count * width * 1.5:
        return _by_rank(keys, known(np.arange(length), "int64"), count)
    padded = pad(keys, keys.rank - 1, 0, -length % width, known(-math.inf, keys.dtype))
    blocks = reshape(padded, (*outer, math.ceil(length / width), width))
    best = as_computed(_largest(reduce(blocks, "max", [-1]), count))
    candidates = gather(blocks, best, axis=len(outer), batch_dims=len(outer))
    places = elementwise(lambda block, at: block * width + at, expand_dims(best, -1), known(np.arange(width), "int64"))
    flat = (*outer, count * width)
    return _by_rank(reshape(candidates, flat), reshape(places, flat), count)


def _by_rank(keys: Operand, places: Operand, count: int) -> Operand:
    """A cell's rank is the number of cells that beat it."""

    def beats(own: Node, other: Node, is_earlier: Node) -> Node:
        return (other > own) + build.call("==", other, own) * is_earlier

    is_earlier = elementwise(
        lambda own, other: other < own, expand_dims(places, -1), expand_dims(places, -2), dtype=keys.dtype
    )
    ranks = reduce(elementwise(beats, expand_dims(keys, -1), expand_dims(keys, -2), is_earlier), "sum", [-1])
    wanted = known(np.arange(count)[:, None], keys.dtype)
    chosen = elementwise(
        lambda rank, number, place: build.call("==", rank, number) * place,
        expand_dims(ranks, -2),
        wanted,
        expand_dims(places, -2),
    )
    return reduce(chosen, "sum", [-1])
