"""Where the largest cells along the last axis are. Of equal cells the first comes first, and NaN counts as -inf."""

import math
from dataclasses import replace

import numpy as np

from tf2rank.hir import scalars
from tf2rank.hir.axes import Loop, dims_of, inside, is_plain, loop_of, parts_of
from tf2rank.hir.builders.elementwise import compare, elementwise, select
from tf2rank.hir.builders.gathering import gather
from tf2rank.hir.builders.last_bit import to_last_bit
from tf2rank.hir.builders.layout import as_computed, full, settled, with_one_dim
from tf2rank.hir.builders.movement import fixed_length, is_fixed, pad, stack
from tf2rank.hir.builders.pairing import along
from tf2rank.hir.builders.reduction import reduce
from tf2rank.hir.builders.reshaping import expand_dims, reshape
from tf2rank.hir.dtypes import FLOATS
from tf2rank.hir.folds import alone
from tf2rank.hir.intervals import LONGEST_LIST, interval
from tf2rank.hir.monoids import COUNTING
from tf2rank.hir.nodes import ROW_COUNT, Fold, Provided, Var, reads_batch
from tf2rank.hir.padding import MASKING_FILL, PADDING_COUNTS, usual_padding, usual_value
from tf2rank.hir.proofs import Scope
from tf2rank.hir.refusal import CrossRow, Refusal
from tf2rank.hir.rewriting import simplify
from tf2rank.hir.sizes import Length, atoms_of, linear, node_of
from tf2rank.hir.values import Computed, Known, Operand, known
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
    if not is_fixed(value, -1):
        return _first_extreme(as_computed(value), aggregator)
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


def positions_of_largest(value: Operand, count: Length) -> Operand:
    """The last axis gets `count` positions, that of the largest cell first."""
    if not is_fixed(value, -1) or not isinstance(count, int):
        return _largest_in_list(as_computed(value), count)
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


def _list_keys(value: Computed, instead_of_nan: float) -> tuple[Computed, Loop]:
    """With one loop along the last axis."""
    keys = value if value.dtype not in FLOATS else _keys(value, instead_of_nan)
    loop = loop_of(keys.shape[-1]) if len(keys.axes[-1]) != 1 or is_plain(keys.axes[-1]) else keys.axes[-1][0]
    assert isinstance(loop, Loop)
    return along(keys, keys.rank - 1, (loop,)), loop


def _first_extreme(value: Computed, aggregator: str) -> Operand:
    keys, loop = _list_keys(_without_losing_padding(value, aggregator), -math.inf if aggregator == "max" else math.inf)
    extreme = reduce(keys, aggregator, [-1], keep_dims=True)
    nowhere = known(LONGEST_LIST, "int64")
    places = select(compare("==", keys, extreme), Computed(loop.var, ((loop,),), "int64"), nowhere)
    first = reduce(places, "min", [-1])
    return select(compare("<", first, nowhere), first, known(0, "int64"))


def _without_losing_padding(value: Computed, aggregator: str) -> Computed:
    """Padding that no item is worse than is never the first extreme, as it comes last."""
    match value.axes[-1]:
        case (Loop(var, count) as loop,) if not loop.is_over_rows and reads_batch(count) and (own := alone(count)):
            outer = inside(parts_of(value.axes[:-1]))
            fill = usual_value(simplify(value.node, outer.within(var, count).knowing(linear(var) - linear(own))))
            items = simplify(value.node, outer.within(var, own))
            if fill and fill.is_exact and outer.proves(linear(count) - linear(own)):
                low, high, _ = interval(items)
                if (fill.cells <= low if aggregator == "max" else fill.cells >= high).all():
                    return Computed(items, (*value.axes[:-1], (Loop(var, own),)), value.dtype)
    return value


def _largest_in_list(value: Computed, count: Length) -> Operand:
    """The items are ranked among themselves. The padding, which must be below them all, follows in its order."""
    keys, loop = _list_keys(value, -math.inf)
    outer, other, place = inside(parts_of(keys.axes[:-1])), Var(), loop_of(count, parts_of(keys.axes[:-1]))
    if _is_descending(value, loop, outer):
        return Computed(place.var, (*keys.axes[:-1], (place,)), "int64")
    own = alone(loop.count)
    if loop.is_over_rows or own is None or ROW_COUNT in atoms_of(loop.length):
        raise CrossRow("sorts along the batch")
    key = simplify(keys.node, outer.within(loop.var, own))
    is_above: Node = scalars.TRUE
    if reads_batch(loop.count):
        beyond = outer.within(loop.var, loop.count).knowing(linear(loop.var) - linear(own))
        padding, among_items = simplify(keys.node, beyond), outer.within(loop.var, own)
        if keys.dtype in FLOATS or not _falls_below(key, padding, loop.var, own, among_items):
            fill = usual_padding(padding, loop.var)
            if fill is None or fill.cells.max() > max(-MASKING_FILL, interval(simplify(value.node, among_items)).low):
                raise Refusal(PADDING_COUNTS)
            is_above = scalars.apply("greater_equal", [key, fill.node], [keys.dtype] * 2, "bool")
    rival, dtypes = simplify(key, None, {loop.var: other}), [keys.dtype] * 2
    is_tie_won = scalars.all_of(
        scalars.apply("equal", [rival, key], dtypes, "bool"), scalars.integer("less", other, loop.var)
    )
    beats = scalars.any_of(scalars.apply("greater", [rival, key], dtypes, "bool"), is_tie_won)
    rank = Fold(COUNTING, other, own, scalars.cast(beats, "bool", "int64"))
    chosen = Provided(loop.var, is_above, f"node {key.origin!r}: an item of a list is below its padding", "int64")
    found = Fold(
        COUNTING,
        loop.var,
        own,
        scalars.integer("multiply", scalars.cast(scalars.integer("equal", rank, place.var), "bool", "int64"), chosen),
    )
    position = scalars.select(
        scalars.integer("less", place.var, own), scalars.integer("minimum", found, node_of(linear(own) - 1)), place.var
    )
    return settled(Computed(position, (*keys.axes[:-1], (place,)), "int64"))


def _falls_below(key: Node, padding: Node, var: Var, own: Node, scope: Scope) -> bool:
    """Whether whole numbers in the padding fall from below all items, as when the positions of a sort are sorted."""
    start = linear(padding) + linear(var)
    return not var.is_in(node_of(start)) and scope.proves(linear(key) - (start - linear(own)))


def _is_descending(value: Computed, loop: Loop, outer: Scope) -> bool:
    """Whether it is in order already, as when TensorFlow Ranking sorts a list's real examples to the front."""
    if value.axes[-1] != (loop,) or (own := alone(loop.count)) is None:
        return False
    scope = outer.within(loop.var, loop.count)
    real = simplify(value.node, scope.knowing(linear(own) - 1 - linear(loop.var)))
    fill = simplify(value.node, scope.knowing(linear(loop.var) - linear(own)))
    count = scalars.as_count(real) if value.dtype in FLOATS else real
    if count is None or not isinstance(fill, Number) or fill.value > 0 or not scope.proves(linear(count)):
        return False
    return not loop.var.is_in(node_of(linear(count) + linear(loop.var)))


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
