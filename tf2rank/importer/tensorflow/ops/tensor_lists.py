"""TensorList ops, and the older TensorArray.

A TensorArray is a handle and a `flow`, a number that only orders the ops. Here the flow carries the contents.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tf2rank.hir.builders.elementwise import compare, select
from tf2rank.hir.builders.gathering import in_range
from tf2rank.hir.builders.layout import as_computed, iota
from tf2rank.hir.builders.movement import concat, fixed_length, take
from tf2rank.hir.builders.ragged import flattened
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.sizes import Length, linear, node_of
from tf2rank.hir.values import Computed, Known, Operand, Resource, Value, known
from tf2rank.importer.tensorflow import tensor_lists as lists
from tf2rank.importer.tensorflow.list_values import Boxed, OpenList, PartialShape, TensorList, Unstacked
from tf2rank.importer.tensorflow.ops.gathers import gathered
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers


def _list(op: Op, index: int) -> TensorList | OpenList:
    value = op.inputs[index]
    return value if isinstance(value, OpenList) else op.special(index, TensorList)


def _fixed_list(op: Op, index: int) -> TensorList:
    if isinstance(op.inputs[index], OpenList):
        raise Refusal(
            "it rearranges a list of tensors that has no fixed length. Stack the list, and work on the tensor."
        )
    return op.special(index, TensorList)


def _shape(op: Op, index: int) -> PartialShape:
    return None if op[index].rank == 0 else tuple(None if size == -1 else size for size in op.lengths(index))


def _shape_attribute(op: Op, name: str = "element_shape") -> PartialShape:
    shape = op.attrs[name]
    return None if shape is None else tuple(shape)


def _length(tensors: TensorList | OpenList) -> Length:
    return tensors.loop.length if isinstance(tensors, OpenList) else len(tensors.items)


def _element(op: Op, index: int) -> Operand | Boxed:
    value = op.inputs[index]
    return value if isinstance(value, Boxed) else op[index]


def _tensor(value: Operand | Boxed) -> Operand:
    if isinstance(value, Boxed):
        raise Refusal("it picks among ragged tensors in a list. Stack the list first.")
    return value


def _require_all(positions: Operand) -> None:
    every, given = as_computed(iota(positions.shape[0])), as_computed(positions)
    if len(given.axes[0]) != 1 or linear(given.node) != linear(getattr(given.axes[0][0], "var", every.node)):
        raise Refusal("it writes to a list that has no fixed length out of order. Unstack the tensor instead.")


def _read(op: Op, tensors: TensorList | OpenList, hint: PartialShape = None) -> Value:
    """The element at the position in input 1."""
    if isinstance(tensors, OpenList):
        return lists.element_at(tensors, op.lengths(1)[0], hint)
    if isinstance(op[1], Known):
        return lists.read(tensors, op.integer(1), hint)
    return gathered(op, _tensor(lists.stacked(tensors, hint)), op[1], 0)


def _write(op: Op, tensors: TensorList | OpenList, grow: bool = False) -> Value:
    """The list with input 2 at the position in input 1."""
    if isinstance(tensors, OpenList):
        if tensors.own_position not in (None, position := op.lengths(1)[0]):
            raise lists.half_filled(tensors)
        return replace(tensors, element=_element(op, 2), own_position=position, is_written=True)
    if isinstance(op[1], Known) or grow or tensors.can_grow:
        return lists.written(tensors, [op.integer(1)], [op[2]], grow)
    places = range(len(tensors.items))
    op.check(in_range(op[1], len(places)), f"an index is outside 0 to {len(places) - 1}")
    is_chosen = [compare("==", op[1], known(place, op[1].dtype)) for place in places]
    items = [select(is_chosen[place], op[2], lists.read(tensors, place, op[2].shape)) for place in places]
    return lists.written(tensors, places, items)


def _gather(op: Op, tensors: TensorList | OpenList, hint: PartialShape) -> Operand:
    if isinstance(op[1], Known) and isinstance(tensors, TensorList):
        return lists.gathered(tensors, op.integers(1), hint)
    return gathered(op, _tensor(lists.stacked(tensors, hint)), op[1], 0)


def _scatter(op: Op, tensors: TensorList | OpenList, values: Operand, positions_input: int, grow: bool) -> Value:
    if isinstance(tensors, OpenList):
        _require_all(op[positions_input])
        return lists.unstacked(values)
    items = [Unstacked(values, place) for place in range(fixed_length(values, 0, "scatters"))]
    return lists.written(tensors, op.integers(positions_input), items, grow)


def _concatenated(tensors: TensorList | OpenList, hint: PartialShape, leading: Sequence[int] = ()) -> Outputs:
    """The elements end to end, and their lengths. `leading` gives those of elements that were never set."""
    if isinstance(tensors, OpenList):
        element, loop = as_computed(_tensor(lists.whole_element(tensors, hint))), tensors.loop
        whole = flattened(Computed(element.node, ((loop,), *element.axes), element.dtype))
        return [whole, Computed(node_of(element.shape[0]), ((loop,),), "int64")]
    shape = lists.merged_shape(tensors.element_shape, hint)
    elements = []
    for place in range(len(tensors.items)):
        own = (leading[place], *shape[1:]) if shape and place < len(leading) else shape
        elements.append(lists.read(tensors, place, own))
    if not elements:
        rest = lists.element_shape(tensors, shape and (0, *shape[1:]))[1:]
        return [lists.zeros([0, *rest], tensors.dtype), known([], "int64")]
    return [concat(elements, 0), known([element.shape[0] for element in elements], "int64")]


def _split(values: Operand, lengths: list[int]) -> list[Operand]:
    if sum(lengths) != fixed_length(values, 0, "splits") or min(lengths, default=0) < 0:
        raise Refusal(f"it cannot split {values.shape[0]} cells into {lengths}. Check the shapes given with --shape.")
    return [take(values, 0, np.arange(end - size, end)) for end, size in zip(np.cumsum(lengths), lengths, strict=True)]


@lowers("TensorListReserve")
def reserve(op: Op) -> Value:
    return lists.reserved(op.lengths(1)[0], op.attrs["element_dtype"], _shape(op, 0))


@lowers("EmptyTensorList")
def empty(op: Op) -> Value:
    return TensorList((), op.attrs["element_dtype"], _shape(op, 0))


@lowers("TensorListFromTensor")
def from_tensor(op: Op) -> Value:
    return replace(lists.unstacked(_element(op, 0)), element_shape=_shape(op, 1))


@lowers("TensorListStack")
def stack(op: Op) -> Value:
    return lists.stacked(_list(op, 0), _shape(op, 1))


@lowers("TensorListGetItem")
def get_item(op: Op) -> Value:
    return _read(op, _list(op, 0), _shape(op, 2))


@lowers("TensorListSetItem")
def set_item(op: Op) -> Value:
    return _write(op, _list(op, 0), op.attrs.get("resize_if_index_out_of_bounds", False))


@lowers("TensorListPushBack")
def push_back(op: Op) -> Value:
    tensors = _fixed_list(op, 0)
    return lists.written(tensors, [len(tensors.items)], [op[1]], grow=True)


@lowers("TensorListPopBack")
def pop_back(op: Op) -> Outputs:
    tensors = _fixed_list(op, 0)
    last = lists.read(tensors, len(tensors.items) - 1, _shape(op, 1))
    return [replace(tensors, items=tensors.items[:-1]), last]


@lowers("TensorListLength")
def length(op: Op) -> Value:
    return known(_length(_list(op, 0)), "int32")


@lowers("TensorListElementShape")
def element_shape(op: Op) -> Value:
    shape = _list(op, 0).element_shape
    return known(-1 if shape is None else [-1 if size is None else size for size in shape], op.attrs["shape_type"])


@lowers("TensorListResize")
def resize(op: Op) -> Value:
    return lists.resized(_fixed_list(op, 0), op.integer(1))


@lowers("TensorListGather")
def gather(op: Op) -> Value:
    return _gather(op, _list(op, 0), _shape(op, 2))


@lowers("TensorListScatter", "TensorListScatterV2")
def scatter(op: Op) -> Value:
    least = op.lengths(3)[0] if op.type.endswith("V2") else -1
    count = least if least != -1 else op[0].shape[0]
    return _scatter(op, lists.reserved(count, op[0].dtype, _shape(op, 2)), op[0], 1, grow=True)


@lowers("TensorListScatterIntoExistingList")
def scatter_into(op: Op) -> Value:
    return _scatter(op, _list(op, 0), op[1], 2, grow=True)


@lowers("TensorListConcat")
def concatenate(op: Op) -> Outputs:
    return _concatenated(_list(op, 0), _shape_attribute(op))


@lowers("TensorListConcatV2")
def concatenate_v2(op: Op) -> Outputs:
    return _concatenated(_list(op, 0), _shape(op, 1), op.integers(2))


@lowers("TensorListConcatLists")
def concatenate_lists(op: Op) -> Value:
    first, second = _fixed_list(op, 0), _fixed_list(op, 1)
    places = range(len(first.items), len(first.items) + len(second.items))
    return lists.written(first, places, second.items, grow=True)


@lowers("TensorListSplit")
def split(op: Op) -> Value:
    return TensorList(tuple(_split(op[0], op.integers(2))), op[0].dtype, _shape(op, 1))


@lowers("TensorArrayV3")
def array(op: Op) -> Outputs:
    contents = lists.reserved(op.lengths(0)[0], op.attrs["dtype"], _shape_attribute(op), op.attrs["dynamic_size"])
    return [Resource(op.path, op.type), contents]


@lowers("TensorArrayReadV3")
def array_read(op: Op) -> Value:
    return _read(op, _list(op, 2))


@lowers("TensorArrayWriteV3")
def array_write(op: Op) -> Value:
    return _write(op, _list(op, 3))


@lowers("TensorArrayGatherV3")
def array_gather(op: Op) -> Value:
    return _gather(op, _list(op, 2), _shape_attribute(op))


@lowers("TensorArrayScatterV3")
def array_scatter(op: Op) -> Value:
    return _scatter(op, _list(op, 3), op[2], 1, grow=False)


@lowers("TensorArraySizeV3")
def array_size(op: Op) -> Value:
    return known(_length(_list(op, 1)), "int32")


@lowers("TensorArrayConcatV3")
def array_concatenate(op: Op) -> Outputs:
    rest = _shape_attribute(op, "element_shape_except0")
    return _concatenated(_list(op, 1), None if rest is None else (None, *rest))


@lowers("TensorArraySplitV3")
def array_split(op: Op) -> Value:
    pieces = _split(op[1], op.integers(2))
    return lists.written(_fixed_list(op, 3), range(len(pieces)), pieces)


@lowers("TensorArrayCloseV3")
def array_close(op: Op) -> Outputs:
    return []
