"""Reading and writing lists of tensors."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from tf2rank.hir.axes import loop_of, loops_of, node_in, parts_of
from tf2rank.hir.builders.broadcasting import broadcast_to
from tf2rank.hir.builders.layout import as_computed, settled, with_variables
from tf2rank.hir.builders.movement import stack, take
from tf2rank.hir.builders.pairing import along
from tf2rank.hir.nodes import Var
from tf2rank.hir.refusal import CrossRow, Refusal
from tf2rank.hir.sizes import Length, node_of
from tf2rank.hir.values import Computed, Operand, known
from tf2rank.importer.tensorflow.list_values import Boxed, Item, OpenList, PartialShape, TensorList, Unstacked
from tf2rank.ir.nodes import Node
from tf2rank.limits import MAX_LIST_ITEMS


def unset_items(count: int) -> tuple[Item, ...]:
    if not 0 <= count <= MAX_LIST_ITEMS:
        raise Refusal(f"it makes a list of {count} tensors, and the limit is {MAX_LIST_ITEMS}. Make it shorter.")
    return (None,) * count


def reserved(length: Length, dtype: str, shape: PartialShape, can_grow: bool = False) -> TensorList | OpenList:
    if isinstance(length, int):
        return TensorList(unset_items(length), dtype, shape, can_grow)
    return OpenList(loop_of(length), None, dtype, shape)


def unstacked(value: Operand | Boxed) -> TensorList | OpenList:
    if isinstance(value, Boxed):
        (loop,) = loops_of(value.outer)
        return OpenList(loop, replace(value, outer=()), value.dtype)
    empty = reserved(value.shape[0], value.dtype, value.shape[1:])
    if isinstance(empty, OpenList):
        tensor = along(as_computed(value), 0, (empty.loop,))
        return replace(empty, element=Computed(tensor.node, tensor.axes[1:], tensor.dtype))
    return replace(empty, items=tuple(Unstacked(value, position) for position in range(len(empty.items))))


def at_turn(element: Operand | Boxed, var: Var, turn: Node) -> Operand | Boxed:
    if isinstance(element, Boxed):
        *lengths, values = (with_variables(part, {var: turn}) for part in (*element.lengths, element.values))
        return Boxed(element.outer, tuple(lengths), values)
    return element if turn is var else settled(with_variables(as_computed(element), {var: turn}))


def element_at(tensors: OpenList, position: Length, hint: PartialShape = None) -> Operand | Boxed:
    if tensors.own_position not in (None, position):
        raise half_filled(tensors)
    if tensors.element is None:
        return zeros(element_shape(tensors, hint), tensors.dtype)
    return tensors.element if tensors.is_written else at_turn(tensors.element, tensors.loop.var, node_of(position))


def half_filled(tensors: OpenList) -> Refusal:
    if tensors.loop.is_over_rows:
        return CrossRow("uses what a loop over the batch has made of other rows")
    return Refusal(
        "it uses a list that a loop is filling at another position than the turn's. Carry that value instead."
    )


def zeros(shape: Sequence[Length], dtype: str) -> Operand:
    return settled(broadcast_to(known(b"" if dtype == "string" else 0, dtype), shape))


def _shape_of(item: Item) -> PartialShape:
    return None if item is None else item.source.shape[1:] if isinstance(item, Unstacked) else item.shape


def merged_shape(*shapes: PartialShape) -> PartialShape:
    given = [shape for shape in shapes if shape is not None]
    if not given:
        return None
    return tuple(next((size for size in sizes if size is not None), None) for sizes in zip(*given, strict=True))


def element_shape(tensors: TensorList | OpenList, hint: PartialShape = None) -> list[Length]:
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


def stacked(tensors: TensorList | OpenList, hint: PartialShape = None) -> Operand | Boxed:
    if isinstance(tensors, TensorList):
        return gathered(tensors, range(len(tensors.items)), hint)
    element = whole_element(tensors, hint)
    if isinstance(element, Boxed):
        return replace(element, outer=((tensors.loop,),))
    if any(tensors.loop.var.is_in(node_in(part)) for part in parts_of(element.axes)):
        raise Refusal(
            "it stacks tensors whose shapes differ from turn to turn. Pad them to one shape, or make them ragged."
        )
    if tensors.loop in parts_of(element.axes):
        raise CrossRow("pairs every row with every other")
    return settled(Computed(element.node, ((tensors.loop,), *element.axes), element.dtype))


def whole_element(tensors: OpenList, hint: PartialShape = None) -> Computed | Boxed:
    """For every turn of the list's loop."""
    if tensors.own_position is not None:
        raise half_filled(tensors)
    element = tensors.element or zeros(element_shape(tensors, hint), tensors.dtype)
    return element if isinstance(element, Boxed) else as_computed(element)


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
