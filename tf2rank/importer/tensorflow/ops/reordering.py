"""Ops that mirror or rotate an axis."""

import numpy as np

from tf2rank.hir.builders.broadcasting import broadcast_to
from tf2rank.hir.builders.casting import cast
from tf2rank.hir.builders.elementwise import apply, compare, select, subtract
from tf2rank.hir.builders.gathering import gather, in_range
from tf2rank.hir.builders.layout import iota
from tf2rank.hir.builders.movement import fixed_length, sliced, take
from tf2rank.hir.builders.reshaping import axis_number, expand_dims, reshape, transpose
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import Known, Value, known
from tf2rank.importer.tensorflow.registry import Op, lowers


@lowers("Reverse", "ReverseV2")
def reverse(op: Op) -> Value:
    value = op[0]
    for axis in op.integers(1) if op.type == "ReverseV2" else np.flatnonzero(op.array(1)).tolist():
        value = sliced(value, axis_number(axis, value.rank), None, None, -1)
    return value


@lowers("ReverseSequence")
def reverse_sequence(op: Op) -> Value:
    """Reverses the first cells of each sequence, and leaves the rest."""
    leading = [axis_number(op.attrs[name], op[0].rank) for name in ("batch_dim", "seq_dim")]
    order = leading + [axis for axis in range(op[0].rank) if axis not in leading]
    value, counts = transpose(op[0], order), cast(op[1], "int64")
    op.check(in_range(counts, value.shape[1] + 1), "a sequence's length is negative, or more than there is of it")
    places, counts = iota(value.shape[1]), expand_dims(counts, 1)
    sources = select(compare("<", places, counts), subtract(subtract(counts, known(1, "int64")), places), places)
    reversed_ = gather(value, broadcast_to(sources, value.shape[:2]), axis=1, batch_dims=1)
    return transpose(reversed_, np.argsort(order).tolist())


@lowers("Roll")
def roll(op: Op) -> Value:
    value, shifts = op[0], reshape(cast(op[1], "int64"), [-1])
    for number, axis in enumerate(op.integers(2)):
        length = value.shape[axis]
        sources = apply("floor_mod", [subtract(iota(length), take(shifts, 0, number)), known(length or 1, "int64")])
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
