"""Ops that sort or search along an axis."""

import numpy as np

from tf2rank.hir import scalars
from tf2rank.hir.axes import Loop
from tf2rank.hir.builders import formulas, gathering
from tf2rank.hir.builders.broadcasting import broadcast_to
from tf2rank.hir.builders.casting import cast
from tf2rank.hir.builders.elementwise import both, compare, elementwise, maximum, subtract
from tf2rank.hir.builders.layout import as_computed
from tf2rank.hir.builders.movement import fixed_length, take
from tf2rank.hir.builders.ordering import position_of_extreme, positions_of_largest
from tf2rank.hir.builders.reduction import reduce
from tf2rank.hir.builders.reshaping import axis_number, expand_dims, move_axis
from tf2rank.hir.dtypes import FLOATS
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.sizes import Length, linear, node_of
from tf2rank.hir.values import Computed, Known, Operand, Value, known
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers


def _as_index(positions: Operand, length: Length, dtype: str) -> Operand:
    """A cast would wrap them, which is needless where the dtype holds every position."""
    if isinstance(positions, Computed) and (not isinstance(length, int) or length <= np.iinfo(dtype).max):
        return Computed(positions.node, positions.axes, dtype)
    return cast(positions, dtype)


@lowers("ArgMax", "ArgMin")
def arg_extreme(op: Op) -> Value:
    value = move_axis(op[0], axis_number(op.integer(1), op[0].rank), -1)
    position = position_of_extreme(value, op.type.removeprefix("Arg").lower())
    return _as_index(position, value.shape[-1], op.attrs["output_type"])


def _at(value: Operand, positions: Operand) -> Operand:
    if isinstance(value, Known) and isinstance(positions, Known):
        return Known(np.take_along_axis(value.array, positions.array, -1), value.dtype)
    return gathering.gather(value, as_computed(positions), value.rank - 1, value.rank - 1)


def _own_places(value: Operand, count: Length) -> Operand | None:
    """If it counts down, as when TensorFlow Ranking sorts a list in which it takes every example to be real."""
    match value:
        case Computed(node=node, axes=(*_, (Loop() as loop,))) if count == loop.length:
            number = scalars.as_count(node) if value.dtype in FLOATS else node
            if number is not None and not loop.var.is_in(node_of(linear(number) + linear(loop.var))):
                return Computed(loop.var, value.axes, "int64")
    return None


@lowers("TopK", "TopKV2")
def top_k(op: Op) -> Outputs:
    value, count = op[0], op.attrs["k"] if op.type == "TopK" else op.lengths(1)[0]
    length, dtype = value.shape[-1], op.attrs.get("index_type", "int32")
    if isinstance(count, int) and (count < 0 or (isinstance(length, int) and count > length)):
        raise Refusal(f"it asks for {count} of {length} cells. Check the shapes given with --shape.")
    if not isinstance(count, int) and isinstance(length, int):
        op.check(gathering.in_range(op[1], length + 1), f"it asks for fewer than 0 or more than {length} cells")
    if not count:
        return [broadcast_to(known(0, kind), (*value.shape[:-1], 0)) for kind in (value.dtype, dtype)]
    positions = _own_places(value, count) or positions_of_largest(value, count)
    return [_at(value, positions), _as_index(positions, length, dtype)]


@lowers("NthElement")
def nth_element(op: Op) -> Value:
    value, place = op[0], op.integer(1)
    length = fixed_length(value, -1, "sorts")
    if not 0 <= place < length:
        raise Refusal(f"it asks for cell {place} of {length}. Check the shapes given with --shape.")
    rank = place if op.attrs["reverse"] else length - 1 - place
    positions = take(positions_of_largest(value, rank + 1), -1, np.array([rank]))
    return take(_at(value, positions), -1, 0)


def _count(truths: Operand) -> Operand:
    return reduce(cast(truths, "int64"), "sum", [-1])


@lowers("InTopK", "InTopKV2")
def in_top_k(op: Op) -> Value:
    """Ties count as inside. A target out of range, or any score that is not finite, gives false."""
    scores, targets = op[0], cast(op[1], "int64")
    count = known(op.attrs["k"], "int64") if op.type == "InTopK" else cast(op[2], "int64")
    own = _at(as_computed(scores), expand_dims(maximum(targets, known(0, "int64")), -1))
    all_finite = reduce(elementwise(formulas.is_finite, scores, dtype="bool"), "min", [-1])
    is_valid = both(all_finite, gathering.in_range(targets, fixed_length(scores, -1, "sorts")))
    return both(is_valid, compare("<", _count(compare(">", scores, own)), count))


@lowers("LowerBound", "UpperBound")
def search_sorted(op: Op) -> Value:
    edges, values = expand_dims(op[0], -2), expand_dims(op[1], -1)
    length = edges.shape[-1]
    if op.type == "LowerBound":
        places = _count(compare("<", edges, values))
    else:  # counted from the end, which is where NaN goes
        places = subtract(known(length, "int64"), _count(compare("<", values, edges)))
    return _as_index(places, length, op.attrs["out_type"])
