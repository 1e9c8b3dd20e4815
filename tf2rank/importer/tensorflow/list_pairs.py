"""Where a model takes two lists to be equally long, as it does ids and their weights.

The padded widths of all lists are one `Size`, so that such lists line up. That is true only if the lists are equally
long in each row, so whatever op has two of them among its inputs gets a check.
"""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass

from tf2rank.encoding.interface import Step
from tf2rank.hir.axes import Entries, Positions, parts_of
from tf2rank.hir.builders.layout import as_computed
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.sizes import Size, Undecidable
from tf2rank.hir.values import Computed, Known, Operand, Value
from tf2rank.importer.tensorflow.registry import Op
from tf2rank.importer.tensorflow.sparse import RowSplits, entries_along, row_lengths
from tf2rank.ir import build
from tf2rank.ir.nodes import Node
from tf2rank.lowering.fields import root_list
from tf2rank.lowering.sums import count_of

_KEEP_LISTS_APART = ("SparseCross", "RaggedCross", "SparseConcat", "ShapeN")
_MOVE_SIZES = ("Pack", "ConcatV2", "Concat")


def require_equal_lengths(op: Op) -> None:
    lists = [positions for value in op.inputs for positions in _lists(value)]
    if len(lists) < 2 or op.type.startswith(_KEEP_LISTS_APART) or (op.type in _MOVE_SIZES and _joins_end_to_end(op)):
        return
    first_alike: dict[Positions, Positions] = {}
    pairs = {(_root(first := first_alike.setdefault(each, each)), _root(each)): (first, each) for each in lists}
    for (root, other_root), pair in pairs.items():
        if root is other_root:
            continue
        if all(isinstance(value, Known) for value in op.inputs) and op.type not in ("Maximum", "Minimum"):
            raise Undecidable  # arithmetic on two widths, which asks how they differ
        is_same = build.call("==", *(count_of([each], None) for each in pair))
        op.require(is_same, "two lists that are combined item by item differ in length")


def _joins_end_to_end(op: Op) -> bool:
    """Or joins shapes. Stacking lists, or joining their items, lines them up."""
    tensors = [value for value in op.inputs if isinstance(value, Computed)]
    if op.type == "Pack" or not tensors:
        return not tensors
    axis = op.inputs[-1 if op.type == "ConcatV2" else 0]
    along = [value.axes[int(axis.array.flat[0])] for value in tensors if isinstance(axis, Known)]
    return any(isinstance(part, Positions | Entries) for part in parts_of(along))


def _root(positions: Positions) -> Step | Node:
    return root_list(positions.source) if isinstance(positions.source, Step) else positions.source


def _lists(value: Value) -> Iterator[Positions]:
    for part in _parts(value):
        slots = part.slots if isinstance(part, Entries) else [part]
        yield from (slot for slot in slots if isinstance(slot, Positions))


def _parts(value: Value) -> list[object]:
    if isinstance(value, Computed):
        return list(parts_of(value.axes))
    if isinstance(value, Known):
        sizes = [item for item in value.array.flat if isinstance(item, Size)] if value.has_sizes else []
        return [symbol for size in sizes for symbol, _ in size.symbols]
    held: list[object] = [getattr(value, field.name) for field in fields(value)] if is_dataclass(value) else []
    return [
        each.entries if isinstance(each, RowSplits) else each for each in held if isinstance(each, Entries | RowSplits)
    ]


def entries_of(op: Op, items: Operand, splits: RowSplits) -> Entries:
    """The entries that a ragged tensor's values lie along. Its row splits may have been computed apart from them."""
    if not any(isinstance(slot, Positions) and isinstance(slot.source, Node) for slot in splits.entries.slots):
        return splits.entries
    entries = entries_along(as_computed(items).axes[0])
    own, stated = row_lengths(RowSplits(entries, splits.rows)), row_lengths(splits)
    if not own.side and stated.side:
        raise Refusal(
            "it cuts flat values into lists by their lengths, but tf2rank takes an input's first axis for the rows, "
            "so the values of one list would be fed as several documents. Export the list as a RaggedTensor input, as "
            "inputs named NAME_values and NAME_row_splits, or padded to a fixed length."
        )
    op.require(build.call("==", own, stated), "a ragged tensor's rows do not have the lengths that it says")
    return entries
