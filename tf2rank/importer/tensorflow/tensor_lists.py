"""Reading and writing lists of tensors."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from tf2rank.hir.axes import RowPart
from tf2rank.hir.builders.broadcasting import axes_for, broadcast_to, require_each_row_part_once
from tf2rank.hir.builders.layout import as_computed, settled
from tf2rank.hir.builders.movement import stack, take
from tf2rank.hir.refusal import CrossRow, Refusal
from tf2rank.hir.sizes import Length
from tf2rank.hir.values import Computed, Operand, known
from tf2rank.importer.tensorflow.list_values import Item, PartialShape, RowList, TensorList, Unstacked
from tf2rank.limits import MAX_LIST_ITEMS


def rows_counted_by(length: Length) -> RowPart:
    (axis,) = axes_for([length])
    if len(axis) != 1 and isinstance(axis[0], RowPart):
        raise Refusal("it steps through the batch merged with another axis. Loop over each of the two by itself.")
    if not isinstance(axis[0], RowPart):
        raise Refusal(
            "it steps through a list whose length differs from batch to batch, and Vespa has no loops. "
            "Pad or cut the list to a fixed length, or give one with --shape."
        )
    return axis[0]


def unset_items(count: int) -> tuple[Item, ...]:
    if not 0 <= count <= MAX_LIST_ITEMS:
        raise Refusal(f"it makes a list of {count} tensors, and the limit is {MAX_LIST_ITEMS}. Make it shorter.")
    return (None,) * count


def reserved(length: Length, dtype: str, shape: PartialShape, can_grow: bool = False) -> TensorList | RowList:
    if isinstance(length, int):
        return TensorList(unset_items(length), dtype, shape, can_grow)
    return RowList(rows_counted_by(length), None, dtype, shape)


def unstacked(value: Operand) -> TensorList | RowList:
    empty = reserved(value.shape[0], value.dtype, value.shape[1:])
    if isinstance(empty, RowList):
        return replace(empty, element=own_row(value))
    return replace(empty, items=tuple(Unstacked(value, position) for position in range(len(empty.items))))


def own_row(value: Operand) -> Computed:
    """What a row sees of a tensor whose first axis is that of the rows."""
    tensor = as_computed(value)
    filler = tensor.filler
    if isinstance(filler, Computed) and filler.rank == tensor.rank:
        filler = Computed(filler.node, filler.axes[1:], filler.dtype)
    return Computed(tensor.node, tensor.axes[1:], tensor.dtype, filler)


def zeros(shape: Sequence[Length], dtype: str) -> Operand:
    return settled(broadcast_to(known(b"" if dtype == "string" else 0, dtype), shape))


def _shape_of(item: Item) -> PartialShape:
    return None if item is None else item.source.shape[1:] if isinstance(item, Unstacked) else item.shape


def merged_shape(*shapes: PartialShape) -> PartialShape:
    given = [shape for shape in shapes if shape is not None]
    if not given:
        return None
    return tuple(next((size for size in sizes if size is not None), None) for sizes in zip(*given, strict=True))


def element_shape(tensors: TensorList | RowList, hint: PartialShape = None) -> list[Length]:
    """The shape of an element that was never set. What the list leaves open, its other elements tell."""
    items = tensors.items if isinstance(tensors, TensorList) else ()
    other = next((item for item in items if item is not None), None)
    shape = merged_shape(tensors.element_shape, hint, _shape_of(other))
    if shape is None or None in shape:
        raise Refusal("it reads an element that was never set and has no known shape. Give the list an element_shape.")
    return [length for length in shape if length is not None]


def read(tensors: TensorList, position: int, hint: PartialShape = None) -> Operand:
    _require_within(tensors, position)
    item = tensors.items[position]
    if item is None:
        return zeros(element_shape(tensors, hint), tensors.dtype)
    return take(item.source, 0, item.position) if isinstance(item, Unstacked) else item


def written(tensors: TensorList, positions: Sequence[int], items: Sequence[Item], grow: bool = False) -> TensorList:
    if grow or tensors.can_grow:
        tensors = resized(tensors, max(len(tensors.items), max(positions, default=-1) + 1))
    changed = list(tensors.items)
    for position, item in zip(positions, items, strict=True):
        _require_within(tensors, position)
        changed[position] = item
    return replace(tensors, items=tuple(changed))


def resized(tensors: TensorList, length: int) -> TensorList:
    return replace(tensors, items=tensors.items[:length] + unset_items(length)[len(tensors.items) :])


def _require_within(tensors: TensorList, position: int) -> None:
    if not 0 <= position < len(tensors.items):
        raise Refusal(
            f"it uses element {position} of a list of {len(tensors.items)}. Check the shapes given with --shape."
        )


def gathered(tensors: TensorList, positions: Sequence[int], hint: PartialShape = None) -> Operand:
    """These elements along a new first axis."""
    if not positions:
        return zeros([0, *element_shape(tensors, hint)], tensors.dtype)
    return stack([read(tensors, position, hint) for position in positions], 0)


def stacked(tensors: TensorList | RowList, hint: PartialShape = None) -> Operand:
    if isinstance(tensors, TensorList):
        return gathered(tensors, range(len(tensors.items)), hint)
    if tensors.is_being_filled:
        raise CrossRow("reads what a loop over the batch has made of other rows")
    element = as_computed(own_element(tensors, hint))
    axes = ((tensors.rows,), *element.axes)
    require_each_row_part_once(axes)
    filler = element.filler
    if isinstance(filler, Computed):
        filler = Computed(filler.node, ((), *filler.axes), filler.dtype)
    return Computed(element.node, axes, element.dtype, filler)


def own_element(tensors: RowList, hint: PartialShape = None) -> Operand:
    return zeros(element_shape(tensors, hint), tensors.dtype) if tensors.element is None else tensors.element


def combined(left: TensorList, right: TensorList, combine: Callable[[Operand, Operand], Operand]) -> TensorList:
    """Combine the elements in which two lists differ."""
    if len(left.items) != len(right.items):
        raise Refusal("the length of its list depends on the input, and Vespa needs sizes. Give the list a fixed size.")
    items = list(left.items)
    for position, (first, second) in enumerate(zip(left.items, right.items, strict=True)):
        if first is not second:
            hint = _shape_of(second if first is None else first)
            items[position] = combine(read(left, position, hint), read(right, position, hint))
    return replace(left, items=tuple(items))
