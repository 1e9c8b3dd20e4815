"""Between sparse, ragged and dense tensors."""

from dataclasses import replace

import numpy as np

from tf2rank.encoding import steps
from tf2rank.encoding.interface import POSITION, Step
from tf2rank.hir.axes import Axis, Entries, Positions, dims_of, is_plain, length_of, parts_of
from tf2rank.hir.builders.broadcasting import align
from tf2rank.hir.builders.elementwise import select
from tf2rank.hir.builders.layout import as_computed, in_order, plain_axes, require_small
from tf2rank.hir.builders.movement import stack, take_or
from tf2rank.hir.builders.reshaping import axis_number, reshape
from tf2rank.hir.nodes import Encoded
from tf2rank.hir.refusal import CrossRow, Refusal
from tf2rank.hir.sizes import multiply
from tf2rank.hir.values import Computed, Failed, Known, Operand, Value, filler_of, zero_of
from tf2rank.importer.tensorflow.list_pairs import entries_of
from tf2rank.importer.tensorflow.ops.features.entries import as_coordinates, segments_of
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers_on
from tf2rank.importer.tensorflow.sparse import (
    Coordinates,
    RowSplits,
    along_entries,
    as_list,
    as_step,
    dense_shape,
    items_as_step,
    list_entries,
    row_lengths,
    side_along,
    slots_within,
    uniform_length,
)
from tf2rank.ir import build
from tf2rank.ir.nodes import Slice
from tf2rank.limits import MAX_LOOP_ITERATIONS
from tf2rank.lowering.pointwise import joint_side
from tf2rank.lowering.recover import exact_step
from tf2rank.lowering.sums import count_of, everywhere


def _spread(items: Operand, entries: Entries, columns: tuple[Axis, ...], default: Operand) -> Computed:
    """Each entry in its place, and the default in the others."""
    if entries.filled is not None or parts_of(columns) != parts_of(entries.places):
        raise Refusal("its sparse tensor was filled or reordered first. Make it dense before that.")
    values = along_entries(items, entries)
    dense: Operand = Computed(values.node, (*columns, *values.axes[1:]), values.dtype)
    if entries.mask is not None:
        dense = select(Computed(entries.mask, (*columns, *[()] * (values.rank - 1)), "bool"), dense, default)
    result = in_order(as_computed(dense))
    if not any(isinstance(slot, Positions) for slot in entries.slots):
        return result
    (_, padding), axes = align([result, default])
    return replace(result, filler=Computed(padding, axes, result.dtype))


def reads_positions(op: Op, entries: Entries) -> None:
    """A sparse input's entries are taken as a list, so their positions count only if there are no gaps."""
    inputs = op.frame.context.inputs
    for slot in entries.slots:
        source = slot.source if isinstance(slot, Positions) else None
        name = source.options["name"] if isinstance(source, Step) and source.op == "feature" else ""
        if name in inputs and inputs[name].composite == "sparse":
            inputs[name] = replace(inputs[name], gapless=True)


@lowers_on(Value, "SparseToDense")
def sparse_to_dense(op: Op) -> Value | None:
    if isinstance(op.inputs[0], Known) or any(isinstance(value, Failed) for value in op.inputs):
        return None
    indices = as_coordinates(op.inputs[0], op.inputs[1])
    lengths, entries = op.lengths(1), indices.entries
    reads_positions(op, entries)
    values = op[2] if op[2].rank else op.run("Fill", dense_shape([(entries,)]), op[2])
    if lengths == [length_of(axis) for axis in indices.columns]:
        return _spread(values, entries, indices.columns, op[3])
    if len(lengths) == 2 and lengths[0] == length_of(indices.columns[0]) and isinstance(lengths[1], int):
        padded = _spread(values, entries, indices.columns, op[3])
        return to_fixed(op, padded, lengths[1], truncate=False)
    raise CrossRow(f"makes a dense tensor of shape {lengths}")


def require_no_gaps(axis: Axis) -> None:
    if any(isinstance(part, Positions) and isinstance(part.layout, Step) for part in axis):
        raise CrossRow("reads positions in lists that were joined with the batch's padding between them")


def sliced_item(value: Computed, axis: int, position: int) -> Operand:
    """Each list's item at this position, or else its padding, as Vespa reads it."""
    axes = (*value.axes[:axis], *value.axes[axis + 1 :])
    item = Slice(everywhere(value.node, value.axes[axis], value.cell), {POSITION: str(position)})
    is_there = Computed(count_of(value.axes[axis], None) > position, (), "bool")
    return select(is_there, Computed(item, axes, value.dtype), padding_of(value, axis))


def padding_of(value: Computed, axis: int) -> Computed:
    filler = filler_of(value)
    if not isinstance(filler, Computed):
        raise CrossRow("reads the padding of a list")
    (_, node), axes = align([value, filler])
    return Computed(node, (*axes[:axis], *axes[axis + 1 :]), value.dtype)


def to_fixed(op: Op, padded: Computed, length: int, truncate: bool) -> Computed:
    """A list along axis 1, cut or padded to a fixed length: by the encoder, unless the model computes its items."""
    require_no_gaps(padded.axes[1])
    is_computed = padded.dtype != "string" and exact_step(padded.node, padded.dtype, dims_of(padded.axes)) is None
    if is_computed and padded.node.type.mapped == (POSITION,) and 0 < length <= MAX_LOOP_ITERATIONS:
        if not truncate:
            op.require(count_of(padded.axes[1], None) <= length, f"a list has over {length} items")
        return as_computed(stack([sliced_item(padded, 1, position) for position in range(length)], 1))
    filler = exact_step(padded.filler.node, padded.dtype) if isinstance(padded.filler, Computed) else None
    if filler is None or filler.width != 1 or dims_of(padded.axes[:2]) or len(padded.axes[1]) != 1:
        raise Refusal("it pads lists with something other than one constant. Use a constant default value.")
    require_small([length])
    step = items_as_step(padded.node, padded.dtype, dims_of(padded.axes), padded.axes[1])
    padding = steps.run(filler, {}).values[0, 0, ...]
    fixed = steps.make(
        "to_fixed", step, length=length, padding=padding, truncate=truncate, what=f"the list at node {op.path!r}"
    )
    axes = plain_axes([length, *(size for size in padded.shape[2:] if isinstance(size, int))])
    return Computed(
        Encoded(fixed, dims_of(axes), side_along(padded, padded.axes[1])), (padded.axes[0], *axes), padded.dtype
    )


def _row_splits(op: Op) -> RowSplits:
    kinds = op.attrs["row_partition_types"]
    if kinds == [b"ROW_SPLITS"]:
        return op.special(3, RowSplits)
    if kinds == [b"FIRST_DIM_SIZE", b"VALUE_ROWIDS"] and (segments := segments_of(op.inputs[4])):
        return RowSplits(segments.entries, segments.columns[0])
    raise Refusal("it needs a list of lists, and only one list for each row is supported. Flatten the feature.")


def compacted(op: Op, items: Operand, splits: RowSplits) -> tuple[Operand, Entries]:
    """The entries as a list without gaps, as a ragged tensor has them."""
    entries = entries_of(op, items, splits)
    slots = slots_within(entries, [splits.rows])
    if entries.mask is None and entries.filled is None and len(slots) <= 1:
        return items, replace(entries, places=(splits.rows, tuple(slots)))
    values = along_entries(items, entries)
    side = side_along(values, entries.slots, entries.mask)
    node = Encoded(as_list(as_step(values, entries, splits.rows)), dims_of(values.axes[1:]), side)
    listed = list_entries(node, [splits.rows])
    return Computed(node, ((listed,), *values.axes[1:]), values.dtype), listed


@lowers_on(Value, "RaggedTensorToTensor")
def ragged_to_dense(op: Op) -> Value | None:
    if any(isinstance(value, Failed) for value in op.inputs):
        return None
    splits = _row_splits(op)
    length, rows = uniform_length(splits), length_of(splits.rows)
    if length is not None and op[1].shape[0] == multiply(rows, length):
        dense = as_computed(reshape(op[1], [rows, length, *op[1].shape[1:]]))
    else:
        items, entries = compacted(op, op[1], splits)
        dense = _spread(items, entries, entries.places, op[2])
    wanted = op.lengths(0) if op[0].rank else [-1] * dense.rank
    if any(
        want not in (-1, have) for axis, (want, have) in enumerate(zip(wanted, dense.shape, strict=True)) if axis != 1
    ):
        raise CrossRow(f"makes a dense tensor of shape {wanted}")
    if wanted[1] in (-1, dense.shape[1]):
        return dense
    if is_plain(dense.axes[1]) and isinstance(wanted[1], int) and isinstance(dense.shape[1], int):
        places = np.arange(wanted[1])
        return take_or(dense, 1, np.where(places < dense.shape[1], places, -1), op[2])
    if not isinstance(wanted[1], int):
        raise CrossRow("pads one list to the length of another")
    return to_fixed(op, dense, wanted[1], truncate=True)


@lowers_on(RowSplits, "RaggedTensorToSparse")
def ragged_to_sparse(op: Op) -> Outputs | None:
    if len(op.inputs) != 2 or op[1].rank != 1:
        return None
    items, entries = compacted(op, op[1], op.special(0, RowSplits))
    return [Coordinates(entries, entries.places), items, dense_shape(entries.places)]


@lowers_on(Computed, "Reshape")
def equally_long_lists(op: Op) -> Value | None:
    """The values of lists that are taken to be equally long, as the pieces of a line of text may be."""
    values = op.inputs[0]
    if not isinstance(values, Computed) or values.rank != 1 or not isinstance(op.inputs[1], Known):
        return None
    match values.axes[0], op.lengths(1):
        case [Entries(places=[rows, [Positions()]], filled=None) as entries], [first, int(length)] if length > 0:
            if first == length_of(rows) or (first == -1 and length > 1):
                splits = RowSplits(entries, rows)
                op.require(build.call("==", row_lengths(splits), length), f"a list does not have {length} items")
                items, listed = compacted(op, values, splits)
                return to_fixed(op, _spread(items, listed, listed.places, zero_of(values.dtype)), length, True)
    return None


def padded_axis(value: Value) -> int | None:
    axes = value.axes if isinstance(value, Computed) else ()
    return next((number for number, axis in enumerate(axes) if len(axis) == 1 and isinstance(axis[0], Positions)), None)


def with_list(value: Computed, node: Encoded, positions: Positions) -> Computed:
    axes = (value.axes[0], (positions,), *value.axes[2:])
    filler = filler_of(value)
    filler = replace(filler, axes=axes) if isinstance(filler, Computed) else filler
    return Computed(node, axes, value.dtype, filler)


@lowers_on(Computed, "ConcatV2")
def join_lists(op: Op) -> Value | None:
    """Padded lists end to end. TensorFlow leaves padding between them, so the result lines up only with itself."""
    if not any(padded_axis(value) == 1 for value in op.inputs) or any(isinstance(v, Failed) for v in op.inputs):
        return None
    values = [as_computed(value) for value in op.operands[:-1]]
    if values[0].rank != 2 or axis_number(op.integer(-1), 2) != 1:
        return None
    padded = [value for value in values if not is_plain(value.axes[1])]
    fillers = {getattr(getattr(filler_of(value), "node", None), "value", value) for value in padded}
    if len(fillers) > 1 or any(dims_of(value.axes[:1]) or padded_axis(value) != 1 for value in padded):
        return None
    lists = [items_as_step(value.node, value.dtype, dims_of(value.axes), value.axes[1]) for value in values]
    step = steps.make("append", *map(as_list, lists))
    side = joint_side(side_along(value, value.axes[1]) for value in values)
    return with_list(padded[0], Encoded(step, {}, side), Positions(POSITION, step, side, layout=step))
