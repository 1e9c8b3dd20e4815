"""The first or last items of each list, and padding to a fixed length, as TensorFlow's slicing code spells them."""

from dataclasses import dataclass, replace

from tf2rank.encoding import steps
from tf2rank.encoding.interface import POSITION
from tf2rank.hir import sizes
from tf2rank.hir.axes import Positions, dims_of
from tf2rank.hir.nodes import Encoded, Lookup
from tf2rank.hir.refusal import CrossRow, Problem
from tf2rank.hir.values import Computed, Failed, Known, Value
from tf2rank.importer.tensorflow.ops.features.padded import pads_alike
from tf2rank.importer.tensorflow.ops.features.to_dense import (
    compacted,
    padded_axis,
    require_no_gaps,
    to_fixed,
    with_list,
)
from tf2rank.importer.tensorflow.ops.slices import selectors
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers_on
from tf2rank.importer.tensorflow.sparse import (
    RowSplits,
    along_entries,
    as_list,
    as_step,
    counted_entries,
    items_as_step,
    list_entries,
    row_lengths,
    side_along,
)
from tf2rank.ir import build


@dataclass(frozen=True, eq=False)
class _Window(Value):
    """Each row's first items, or with a negative count its last: on the way there, where that window ends or starts."""

    description = "a position in each row of a ragged tensor"

    splits: RowSplits
    count: int
    is_clamped: bool = False  # to the row's own items


@lowers_on(RowSplits, "AddV2", "Add")
def move_from_edge(op: Op) -> Value | None:
    match op.inputs:
        case [RowSplits() as edges, Known() as count] if edges.has_first != edges.has_last and not count.rank:
            return _Window(edges, op.integer(1)) if (op.integer(1) > 0) == edges.has_first else None
    return None


@lowers_on(_Window, "Minimum", "Maximum")
def clamp(op: Op) -> Value | None:
    match op.inputs:
        case [_Window() as window, RowSplits() as edges] if edges.entries == window.splits.entries:
            is_other_edge = (edges.has_first, edges.has_last) == (window.splits.has_last, window.splits.has_first)
            return (
                replace(window, is_clamped=True)
                if is_other_edge and (op.type == "Minimum") == (window.count > 0)
                else None
            )
    return None


@lowers_on(_Window, "RaggedRange")
def window_of_each_row(op: Op) -> Outputs | None:
    match op.inputs:
        case [RowSplits(has_last=False) as edges, _Window(is_clamped=True) as window, _] if window.count > 0:
            pass
        case [_Window(is_clamped=True) as window, RowSplits(has_first=False) as edges, _] if window.count < 0:
            pass
        case _:
            return None
    if op.integer(2) != 1 or edges.entries != window.splits.entries:
        return None
    lengths = build.call("min", row_lengths(edges), abs(window.count))
    return [RowSplits(counted_entries(edges.rows, lengths), edges.rows), window]


@lowers_on(_Window, "GatherV2")
def items_in_window(op: Op) -> Value | None:
    if not isinstance(window := op.inputs[1], _Window) or not window.is_clamped or op.integer(2):
        return None
    if isinstance(rows := op[0], Computed) and isinstance(rows.node, Lookup) and not rows.node.operands[0].type.indexed:
        # The encoder cuts the ids, and Vespa looks up those that are left.
        ids = items_in_window(op.with_inputs([Computed(rows.node.operands[0], rows.axes[:1], "int64"), *op.inputs[1:]]))
        assert isinstance(ids, Computed)
        return Computed(Lookup(ids.node, rows.node.table), (*ids.axes, *rows.axes[1:]), rows.dtype)
    items, entries = compacted(op, op[0], window.splits)
    values = along_entries(items, entries)
    step = as_list(as_step(values, entries, window.splits.rows))
    step = steps.make("head" if window.count > 0 else "tail", step, length=abs(window.count))
    node = Encoded(step, dims_of(values.axes[1:]), side_along(values, entries.slots))
    return Computed(node, ((list_entries(node, [window.splits.rows]),), *values.axes[1:]), values.dtype)


@lowers_on(Computed, "StridedSlice")
def first_of_padded(op: Op) -> Value | None:
    """The start of each padded list. It is padded in turn, as the batch's longest list may be shorter."""
    value = op.inputs[0]
    if not isinstance(value, Computed) or padded_axis(value) != 1 or any(isinstance(v, Failed) for v in op.inputs):
        return None
    match list(selectors(op, value.rank)):
        case [slice(start=None, stop=None, step=None | 1), slice(start=None | 0, stop=int(count), step=1), *rest]:
            if count > 0 and all(part in (slice(None), slice(None, None, 1)) for part in rest):
                require_no_gaps(value.axes[1])
                dims = dims_of(value.axes)
                step = steps.make("head", items_as_step(value.node, value.dtype, dims, value.axes[1]), length=count)
                side = side_along(value, value.axes[1])
                positions = Positions(POSITION, step, side, layout=("head", count))
                return with_list(value, Encoded(step, dims, side), positions)
    return None


@lowers_on(Computed, "Pad", "PadV2")
def pad_to_length(op: Op) -> Value | None:
    """Padding by a length less the batch's longest."""
    value = op.inputs[0]
    if not isinstance(value, Computed) or padded_axis(value) != 1 or any(isinstance(v, Failed) for v in op.inputs):
        return None
    margins = op.lengths(1)
    length = sizes.add(margins.pop(3), value.shape[1])
    if any(margins) or not isinstance(length, int) or not pads_alike(op, value):
        return None
    return to_fixed(op, value, length, truncate=False)


@dataclass(frozen=True, eq=False)
class LongestIsShorter(Failed):
    """Whether the batch's longest list is shorter than some length. Old Keras then pads the lists, or cuts them."""

    length: int = 0


@lowers_on(Known, "Less")
def longest_is_shorter(op: Op) -> Value | None:
    match op.inputs:
        case [Known(rank=0, has_sizes=True) as longest, Known(rank=0, has_sizes=False)]:
            size = longest.array.item()
            if [size] == [symbol.length for symbol, _ in size.symbols if isinstance(symbol, Positions)]:
                return LongestIsShorter(
                    Problem(op.path, op.type, str(CrossRow("reads the longest list"))), (), op.integer(1)
                )
    return None


def padded_or_cut(op: Op, test: LongestIsShorter, padded: Value, cut: Value) -> Value:
    """Both branches give each list's first items and then padding, if they are what they seem."""
    if isinstance(padded, Computed) and isinstance(cut, Computed):
        first, second = (getattr(value.node, "step", None) for value in (padded, cut))
        is_pair = (
            first and second and (first.op, second.op) == ("to_fixed", "head") and first.operands == second.operands
        )
        if first and second and is_pair and first.options["length"] == second.options["length"] == test.length:
            return to_fixed(op, cut, test.length, truncate=True)
    return Failed(None, (test,))
