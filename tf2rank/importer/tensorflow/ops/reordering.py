"""Ops that mirror or rotate an axis."""

import numpy as np

from tf2rank.hir.builders.broadcasting import broadcast_to
from tf2rank.hir.builders.casting import cast
from tf2rank.hir.builders.elementwise import elementwise, floor_mod
from tf2rank.hir.builders.gathering import gather, in_range
from tf2rank.hir.builders.movement import fixed_length, take
from tf2rank.hir.builders.reshaping import axis_number, expand_dims, reshape, transpose
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import Known, Value, known
from tf2rank.importer.tensorflow.registry import Op, lowers
from tf2rank.ir.build import cellwise, where
from tf2rank.ir.nodes import Node


@lowers("Reverse", "ReverseV2")
def reverse(op: Op) -> Value:
    value = op[0]
    for axis in op.integers(1) if op.type == "ReverseV2" else np.flatnonzero(op.array(1)).tolist():
        value = take(value, axis, np.arange(fixed_length(value, axis, "reverses"))[::-1])
    return value


@lowers("ReverseSequence")
def reverse_sequence(op: Op) -> Value:
    """Reverses the first cells of each sequence, and leaves the rest."""
    leading = [axis_number(op.attrs[name], op[0].rank) for name in ("batch_dim", "seq_dim")]
    order = leading + [axis for axis in range(op[0].rank) if axis not in leading]
    value, counts = transpose(op[0], order), cast(op[1], "int64")
    length = fixed_length(value, 1, "reverses")
    op.check(in_range(counts, length + 1), f"a sequence's length is outside 0 to {length}")

    def source(count: Node, place: Node) -> Node:
        return where(place < count, count - 1 - place, place)

    places = known(np.arange(length), "int64")
    sources = elementwise(lambda *nodes: cellwise(source, *nodes), expand_dims(counts, 1), places)
    reversed_ = gather(value, broadcast_to(sources, value.shape[:2]), axis=1, batch_dims=1)
    return transpose(reversed_, np.argsort(order).tolist())


@lowers("Roll")
def roll(op: Op) -> Value:
    value, shifts = op[0], reshape(cast(op[1], "int64"), [-1])
    for number, axis in enumerate(op.integers(2)):
        length = fixed_length(value, axis, "rotates")
        places = known(np.arange(length), "int64")
        sources = elementwise(lambda place, shift: place - shift, places, take(shifts, 0, number))
        sources = elementwise(floor_mod, sources, known(max(length, 1), "int64"))
        if isinstance(sources, Known):
            value = take(value, axis, sources.array)
        else:
            value = gather(value, sources, axis_number(axis, value.rank))
    return value


@lowers("MirrorPad")
def mirror_pad(op: Op) -> Value:
    value, repeats_edge = op[0], op.attrs["mode"] == b"SYMMETRIC"
    for axis, margins in enumerate(op.array(1).reshape(-1, 2).tolist()):
        if any(margins):
            length = fixed_length(value, axis, "pads")
            if max(margins) >= length + repeats_edge:
                raise Refusal(f"it mirrors {max(margins)} of {length} cells. Check the shapes given with --shape.")
            value = take(value, axis, np.pad(np.arange(length), margins, "symmetric" if repeats_edge else "reflect"))
    return value
