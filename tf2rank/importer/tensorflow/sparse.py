"""Sparse and ragged tensors. TensorFlow passes their parts around one by one; these are the parts that say where."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tf2rank.encoding import steps
from tf2rank.encoding.interface import POSITION, Step
from tf2rank.hir.axes import (
    Axis,
    Dim,
    Entries,
    Part,
    Positions,
    dims_of,
    is_plain,
    length_of,
    parts_of,
    renamed,
)
from tf2rank.hir.builders.broadcasting import fitted
from tf2rank.hir.builders.layout import as_computed
from tf2rank.hir.nodes import Encoded, Present, Provided
from tf2rank.hir.refusal import CrossRow, Refusal
from tf2rank.hir.sizes import Length, add
from tf2rank.hir.values import Computed, Known, Operand, Value, known
from tf2rank.ir import build
from tf2rank.ir.nodes import Node, Number, Side
from tf2rank.lowering.pointwise import joint_side
from tf2rank.lowering.recover import exact_step, step_of
from tf2rank.lowering.sums import count_of, items_of


@dataclass(frozen=True, eq=False)
class Coordinates(Value):
    """Where each entry lies along some axes.

    These are a sparse tensor's indices; with one column, its segment ids, or a choice among other entries.
    """

    description = "the indices of a sparse tensor"

    entries: Entries
    columns: tuple[Axis, ...]
    is_matrix: bool = True  # [entries, columns], as opposed to [entries]

    @property
    def shape(self) -> tuple[Length, ...]:
        count = length_of(axis_of(self.entries))
        return (count, len(self.columns)) if self.is_matrix else (count,)


@dataclass(frozen=True, eq=False)
class RowSplits(Value):
    """Where each row's entries start and, at the end, their number. Either end may have been sliced off."""

    description = "the row splits of a ragged tensor"

    entries: Entries
    rows: Axis
    has_first: bool = True
    has_last: bool = True

    @property
    def shape(self) -> tuple[Length, ...]:
        return (add(length_of(self.rows), self.has_first + self.has_last - 1),)


@dataclass(frozen=True, eq=False)
class RowLengths(Computed):
    """A count for each row that is known to be the length of a list."""

    entries: Entries | None = None  # that it counts


def is_length(value: Computed) -> bool:
    return isinstance(value, RowLengths) or (isinstance(value.node, Present) and value.node.counted)


def axis_of(entries: Entries) -> Axis:
    """Entries that fill all places of a fixed shape are just that shape, flattened."""
    is_full = entries == Entries(entries.places, entries.slots) and all(isinstance(s, Dim) for s in entries.slots)
    return tuple(parts_of(entries.places)) if is_full else (entries,)


def entries_in(axes: Sequence[Axis]) -> Entries:
    """An entry in each place of a dense tensor. Its dimensions get names that no visible one has."""
    places = renamed(axes, {name: f"s{number}" for number, name in enumerate(dims_of(axes))})
    return Entries(places, tuple(part for part in parts_of(places) if isinstance(part, Dim | Positions)))


def entries_along(axis: Axis) -> Entries:
    return axis[0] if len(axis) == 1 and isinstance(axis[0], Entries) else entries_in([axis])


def list_entries(items: Encoded, rows: Sequence[Axis], inner: Sequence[Axis] = ()) -> Entries:
    """The entries of a list for each row. `inner` are further axes of each item."""
    return entries_in([*rows, (Positions(POSITION, items.step, items.side),), *inner])


def counted_entries(rows: Axis, lengths: Node) -> Entries:
    """Entries of which only the number in each row is known."""
    if isinstance(lengths, Present) and lengths.counted:
        return entries_in([rows, (Positions(POSITION, lengths.source, lengths.side),)])
    return entries_in([rows, (Positions(POSITION, lengths, lengths.side, layout=lengths),)])


def entries_with_lengths(lengths: Computed) -> Entries:
    """Entries of which each row has so many."""
    if isinstance(lengths, RowLengths) and lengths.entries is not None and lengths.entries.mask is None:
        return lengths.entries
    return counted_entries(lengths.axes[0], lengths.node)


def uniform_length(splits: RowSplits) -> int | None:
    """The length of the rows, if it is fixed."""
    length = row_lengths(splits)
    return int(length.value) if isinstance(length, Number) and splits.entries.mask is None else None


def row_lengths(splits: RowSplits) -> Node:
    entries = splits.entries
    count = build.cast(count_of(slots_within(entries, [splits.rows]), entries.mask), "double")
    return count if entries.filled is None else build.call("max", count, 1)


SAME_PLACES = "two sparse tensors that are combined entry by entry, such as ids and weights, differ in their places"


def same_places(first: Sequence[Axis], second: Sequence[Axis]) -> Node | None:
    """For sparse tensors made of different dense ones of one shape: whether a row's entries lie in the same places."""
    match first, second:
        case [(Entries(mask=Node() as one) as left,)], [(Entries(mask=Node() as other) as right,)] if one is not other:
            if replace(left, mask=other) == right and left.slots and is_plain(left.slots) and right.filled is None:
                agree = build.call("==", one, other)
                return build.reduce(agree, "min", agree.type.names)
    return None


def not_lined_up(axes: Sequence[Axis]) -> Refusal:
    if any(isinstance(part, Entries) and part.deduplicated is not None for part in parts_of(axes)):
        return CrossRow("pairs the batch's distinct values with something other than their own index")
    return Refusal(
        "it pairs the entries of two sparse or ragged tensors, and tf2rank cannot show that they line up. "
        "Pad both to one fixed length before they are cut, filtered or paired."
    )


def placed(value: Operand, leading: Sequence[Axis]) -> Computed:
    """The value with its first axes cut and named as these are."""
    tensor = as_computed(value, compact=True)
    if (same := same_places(tensor.axes[:1], leading)) is not None:
        tensor = Computed(Provided(tensor.node, same, SAME_PLACES), (*leading, *tensor.axes[1:]), tensor.dtype)
    rest = tensor.axes[len(leading) :]
    rest = renamed(rest, {name: f"d{number}" for number, name in enumerate(dims_of(rest))})
    axes = (*leading, *rest)
    if tensor.shape != tuple(map(length_of, axes)):
        raise not_lined_up([*tensor.axes, *leading])
    return Computed(fitted(tensor, axes), axes, tensor.dtype, tensor.filler)


def along_entries(value: Operand, entries: Entries) -> Computed:
    return placed(value, [axis_of(entries)])


def on_entries(value: Computed, entries: Entries, dropped: int = 1) -> Computed:
    """A `placed` value with these entries in the place of its first axes."""
    axes = (axis_of(entries), *value.axes[dropped:])
    is_per_row = not any(isinstance(part, Entries | Positions) for part in parts_of(value.axes))
    filler = None if entries.filled is None else value if is_per_row else value.filler
    if isinstance(filler, Computed):
        filler = replace(filler, axes=(axes[0], *filler.axes[dropped:]))
    return Computed(value.node, axes, value.dtype, filler)


def slots_within(entries: Entries, kept: Sequence[Axis]) -> list[Dim | Positions]:
    """The slots that belong to one index of the kept axes."""
    return [slot for slot in entries.slots if slot not in parts_of(kept)]


def items_as_step(node: Node, dtype: str, dims: Mapping[str, int], slots: Sequence[Part]) -> Step:
    """As `step_of`. Along a list it has an item for each of the list's, also if the node is the same for all."""
    step = step_of(node, dtype, dims)
    positions = next((slot for slot in slots if isinstance(slot, Positions)), None)
    if positions is None or step.is_list:
        return step
    items = items_of(positions)
    first = items if items.width == 1 else steps.make("take", items, indices=np.zeros(1, np.int64))
    return steps.make("select", steps.make("equal", first, first), step, step)


def side_along(value: Computed, slots: Sequence[Part], mask: Node | None = None) -> Side:
    """What the encoder needs for a list's items: their values, their number and the mask."""
    lists = [slot.side for slot in slots if isinstance(slot, Positions)]
    return joint_side([value.node.side, (mask or value.node).side, *lists])


def as_list(step: Step) -> Step:
    """A step with equally many values in each row becomes a list of single values."""
    return step if step.is_list else steps.make("to_list", step)


_LIST_OF_VECTORS = (
    "it makes a list of vectors from a dense tensor, and the encoder can do that only for single values. "
    "Keep the tensor dense and multiply it by a mask, or make the list from ids and look their vectors up afterwards."
)


def as_step(value: Computed, entries: Entries, rows: Axis) -> Step:
    """Each row's items in order, as a step of the encoder: a list, unless there are always equally many."""
    lists = [slot for slot in entries.slots if isinstance(slot, Positions)]
    if dims_of([rows]) or len(lists) > 1 or lists[:1] not in ([], list(entries.slots[:1])):
        raise Refusal("it needs a list of lists, and only one list for each row is supported. Flatten the feature.")
    slot_dims = dims_of([entries.slots])
    if dims_of(value.axes[1:]) and (slot_dims or not lists):
        raise Refusal(_LIST_OF_VECTORS)

    def listed(node: Node, dtype: str, dims: Mapping[str, int]) -> Step:
        step = items_as_step(node, dtype, dims, lists)
        return steps.make("to_list", step) if lists and slot_dims else step

    step = listed(value.node, value.dtype, slot_dims | dims_of(value.axes[1:]))
    if entries.mask is not None:
        step = steps.make("keep", as_list(step), as_list(listed(entries.mask, "bool", slot_dims)))
    if entries.filled is not None:
        filler = exact_step(value.filler.node, value.dtype) if isinstance(value.filler, Computed) else None
        if filler is None:
            raise Refusal("it fills empty rows with a computed value. Use a constant.")
        step = steps.make("fill_empty", step, value=steps.run(filler, {}).values[0, 0, ...])
    return step


def without_constant_mask(entries: Entries) -> Entries:
    return replace(entries, mask=None) if isinstance(entries.mask, Number) and entries.mask.value else entries


def dense_shape(axes: Sequence[Axis]) -> Known:
    return known([length_of(axis) for axis in axes], "int64")


def sparse_parts(node: Node, dtype: str, entries: Entries) -> list[Value]:
    """Indices, values and dense shape."""
    return [
        Coordinates(entries, entries.places),
        Computed(node, (axis_of(entries),), dtype),
        dense_shape(entries.places),
    ]


def sparse_components(items: Encoded, rows: Sequence[Axis], inner: Sequence[Axis] = ()) -> list[Value]:
    return sparse_parts(items, items.step.dtype, list_entries(items, rows, inner))


def ragged_components(items: Encoded, rows: Axis, item_axes: tuple[Axis, ...] = ()) -> list[Value]:
    """Values and row splits."""
    entries = list_entries(items, [rows])
    return [Computed(items, ((entries,), *item_axes), items.step.dtype), RowSplits(entries, entries.places[0])]
