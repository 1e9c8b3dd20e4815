"""Row splits of inner lists that are made of each row's own offsets, as a RaggedFeature's are.

An inner list then ends where the next begins, which may be in any later row. No rule for positions can follow that, so
the offsets are checked to divide their own row, and the splits are spelled as sums of lengths.
"""

from tf2rank.hir import scalars, sizes
from tf2rank.hir.assumptions import are_equally_long, assume
from tf2rank.hir.axes import BATCH, Loop, folded, inside
from tf2rank.hir.builders.ragged import splits_of
from tf2rank.hir.intervals import interval
from tf2rank.hir.monoids import COUNTING
from tf2rank.hir.nodes import ROW, ROW_COUNT, reads_batch
from tf2rank.hir.rewriting import simplify
from tf2rank.hir.sizes import Length, linear, node_of
from tf2rank.hir.values import Computed, Known, Operand
from tf2rank.ir.nodes import Node
from tf2rank.ir.program import Limit

_NO_PARTITION = "the offsets of a row's inner lists do not ascend from 0 to the number of its values"


def joined_offsets(first: Operand, second: Operand) -> Operand | None:
    """The two vectors joined, if they are 0 and where the lists end, or where they start and the number of values."""
    are_limits = isinstance(first, Known)
    end, offsets = (first, second) if are_limits else (second, first)
    if not isinstance(end, Known) or end.shape != (1,) or end.dtype not in ("int32", "int64"):
        return None
    match offsets:
        case Computed(axes=((rows, Loop() as loop),)) if rows == BATCH and not reads_batch(loop.count):
            row_start, size = sizes.totals_in(linear(offsets.node), ROW)
            own = node_of(linear(offsets.node) - row_start)
        case _:
            return None
    total = linear(simplify(node_of(row_start), None, {ROW: ROW_COUNT}))
    if size == 0 or reads_batch(own) or interval(own).is_count or end.array[0] != (0 if are_limits else total):
        return None
    lengths = _checked_lengths(own, loop, size, are_limits)
    return None if lengths is None else splits_of(Computed(lengths, offsets.axes, "int64"), offsets.dtype)


def _checked_lengths(offset: Node, loop: Loop, size: Length, are_limits: bool) -> Node | None:
    place = node_of(linear(loop.var) + (-1 if are_limits else 1))
    neighbour = simplify(offset, None, {loop.var: place})
    other = scalars.select(scalars.is_below(place, loop.count), neighbour, node_of(0 if are_limits else size))
    other = simplify(other, inside([loop]))
    start, limit = (other, offset) if are_limits else (offset, other)
    ascends = [scalars.integer("less_equal", *pair) for pair in ((0, start), (start, limit), (limit, node_of(size)))]
    assume(scalars.all_of(*ascends), _NO_PARTITION, (loop,), Limit.BATCH)

    # The encoder may make the lists before the check runs, so none may be longer than the row.
    length = scalars.integer("minimum", scalars.integer("subtract", limit, start), node_of(size))
    length = scalars.apply("maximum", [length, scalars.ZERO], ["int64"] * 2, "int64", is_length=True)
    return length if are_equally_long(linear(folded(COUNTING, [loop], length)), size, message=_NO_PARTITION) else None
