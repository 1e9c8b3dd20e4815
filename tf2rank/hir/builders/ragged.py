"""Ragged tensors, which are flat values and row splits, and the encoder's steps on whole lists."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tf2rank.encoding import steps
from tf2rank.encoding.interface import Step
from tf2rank.hir import scalars
from tf2rank.hir.axes import (
    Axis,
    Filter,
    Loop,
    address_of,
    dims_of,
    folded,
    has_rows,
    inside,
    length_of,
    loop_of,
    parts_of,
    sequence_of,
)
from tf2rank.hir.builders.broadcasting import along_one_axis
from tf2rank.hir.builders.casting import cast
from tf2rank.hir.builders.elementwise import add, apply, elementwise, maximum, subtract
from tf2rank.hir.builders.gathering import gather
from tf2rank.hir.builders.layout import as_computed, opened, settled
from tf2rank.hir.builders.movement import sliced
from tf2rank.hir.builders.reduction import reduce
from tf2rank.hir.builders.reshaping import reshape
from tf2rank.hir.dtypes import FLOATS
from tf2rank.hir.folds import length
from tf2rank.hir.intervals import interval
from tf2rank.hir.monoids import COUNTING
from tf2rank.hir.nodes import Apply, Item, Sorted, Transform, Var
from tf2rank.hir.rewriting import calculate
from tf2rank.hir.sizes import Length, linear, node_of
from tf2rank.hir.values import Computed, Known, Operand, known
from tf2rank.ir.build import call
from tf2rank.ir.nodes import Node


class Lists(NamedTuple):
    """A list for each cell of an axis."""

    outer: Axis  # loops and filters
    loop: Loop  # over one list
    item: Node
    dtype: str
    item_axes: tuple[Axis, ...] = ()

    @staticmethod
    def of(sequence: Node, outer: Axis, dtype: str, item_axes: tuple[Axis, ...] = ()) -> "Lists":
        loop = Loop(Var(), length(sequence))
        return Lists(outer, loop, Item(sequence, loop.var), dtype, item_axes)

    @property
    def values(self) -> Operand:
        return self.along(self.item, self.dtype, self.item_axes)

    @property
    def lengths(self) -> Operand:
        return settled(Computed(self.loop.count, (self.outer,), "int64"))

    @property
    def positions(self) -> Operand:
        """Each value's place in its list."""
        return self.along(self.loop.var)

    @property
    def owners(self) -> Operand:
        """The number of each value's list."""
        return self.along(address_of(self.outer))

    @property
    def longest(self) -> Length:
        return longest(self.lengths)

    @property
    def sequence(self) -> Node:
        return sequence_of([self.loop], self.item, self.dtype)

    def splits(self, dtype: str = "int64") -> Operand:
        return splits_of(self.lengths, dtype)

    def along(self, node: Node, dtype: str = "int64", item_axes: tuple[Axis, ...] = ()) -> Operand:
        return settled(Computed(node, ((*self.outer, self.loop), *item_axes), dtype))


def longest(lengths: Operand) -> Length:
    most = as_computed(reduce(lengths, "max", range(lengths.rank))).node
    return calculate("maximum", linear(most), 0)


def splits_of(lengths: Operand, dtype: str = "int64") -> Operand:
    """Where each list starts and, at the end, how many values there are."""
    lengths = opened(as_computed(lengths), 0)
    loop, earlier = loop_of(length_of(lengths.axes[0]) + 1), Var()
    term = Item(sequence_of(lengths.axes[0], lengths.node, "int64"), earlier)
    return settled(Computed(folded(COUNTING, [Loop(earlier, loop.var)], term, inside([loop])), ((loop,),), dtype))


def range_lengths(starts: Operand, limits: Operand, steps_: Operand) -> Operand:
    """How many numbers there are from each start to below its limit."""
    distance, zero = subtract(limits, starts), known(0, "int64")
    if starts.dtype in FLOATS:
        return maximum(cast(elementwise(lambda x, step: call("ceil", x / step), distance, steps_), "int64"), zero)
    if isinstance(steps_, Known) and not steps_.has_sizes and steps_.array.size == 1 and (step := steps_.array.item()):
        distance = add(distance if step > 0 else subtract(starts, limits), known(abs(step) - 1, starts.dtype))
        distance = apply("floor_div", [distance, known(abs(step), starts.dtype)], starts.dtype)
    else:
        distance = subtract(
            known(0, starts.dtype), apply("floor_div", [subtract(starts, limits), steps_], starts.dtype)
        )
    lengths = maximum(cast(distance, "int64"), zero)
    return lengths if isinstance(lengths, Known) else replace(lengths, node=_without_needless_floor(lengths))


def _without_needless_floor(lengths: Computed) -> Node:
    node = lengths.node
    is_floor = isinstance(node, Apply) and node.op == "maximum" and linear(node.operands[1]) == 0
    return node.operands[0] if is_floor and inside(parts_of(lengths.axes)).proves(linear(node.operands[0])) else node


def ranges(starts: Operand, lengths: Operand, steps_: Operand | None = None) -> Lists:
    """For each of some starts, so many numbers from there on."""
    given = [starts, cast(lengths, "int64"), steps_ or known(1, starts.dtype)]
    tensors = along_one_axis([each if each.rank else reshape(each, [1]) for each in given])
    (start, count, step), (outer,), dtype = (each.node for each in tensors), tensors[0].axes, starts.dtype
    if not interval(count).is_count and not has_rows(outer):  # or else the sums of such lengths might overflow
        count = scalars.apply("maximum", [count, scalars.ZERO], ["int64"] * 2, "int64", is_length=True)
    loop = Loop(Var(), count)
    if dtype.startswith("float"):
        return Lists(outer, loop, start + scalars.cast(loop.var, "int64", dtype) * step, dtype)
    return Lists(outer, loop, node_of(linear(start) + linear(loop.var) * linear(step)), dtype)


def lists_at(values: Operand, starts: Operand, lengths: Operand) -> Lists:
    """The stretches of the values that these say."""
    places = ranges(cast(starts, "int64"), lengths)
    picked = opened(as_computed(gather(values, as_computed(places.values), 0)), 0)
    *outer, loop = picked.axes[0] or (None,)
    if not isinstance(loop, Loop) or length_of(tuple(outer)) != length_of(places.outer):  # each has one value
        return Lists(picked.axes[0], loop_of(1), picked.node, values.dtype, picked.axes[1:])
    return Lists(tuple(outer), loop, picked.node, values.dtype, picked.axes[1:])


def lengths_of(splits: Operand) -> Operand:
    return subtract(sliced(splits, 0, 1, None), sliced(splits, 0, None, -1))


def lists_of(values: Operand, splits: Operand) -> Lists:
    return lists_at(values, sliced(splits, 0, None, -1), lengths_of(splits))


def filtered(values: Sequence[Operand], condition: Operand) -> list[Operand]:
    """The cells along the first axis for which a vector is true."""
    test, *tensors = along_one_axis([condition, *values])
    return [
        settled(Computed(each.node, ((*each.axes[0], Filter(test.node)), *each.axes[1:]), each.dtype))
        for each in tensors
    ]


def flattened(value: Operand, count: int = 2) -> Operand:
    """The first axes as one. The later ones may depend on the earlier."""
    tensor = as_computed(value)
    return settled(Computed(tensor.node, (tuple(parts_of(tensor.axes[:count])), *tensor.axes[count:]), tensor.dtype))


def in_order_of(keys: Computed, values: Sequence[Computed]) -> list[Operand]:
    """All are [lists, items], along the same loops. Each list is sorted, and the result is flat."""
    outer, inner = keys.axes
    turn = Var()
    count = length(sequence_of(inner, keys.node, keys.dtype))
    numbers = sequence_of([Loop(turn, count)], turn, "int64")
    source = Item(Sorted(numbers, sequence_of(inner, keys.node, keys.dtype)), (loop := Loop(Var(), count)).var)
    items = [Item(sequence_of(inner, each.node, each.dtype), source) for each in values]
    return [settled(Computed(node, ((*outer, loop),), each.dtype)) for node, each in zip(items, values, strict=True)]


def transform(step_op: str, operands: Sequence[tuple[Node, str, bool]], /, **options: Any) -> Transform:
    """A step on one row's operands, each with its dtype and whether it is a sequence."""
    examples = [Step("feature", (), dtype, node.type.block_size, is_list) for node, dtype, is_list in operands]
    example = steps.make(step_op, *examples, **options)
    return Transform(example, [node for node, _, _ in operands], {"d0": example.width} if example.width > 1 else {})


def pieces(step_op: str, strings: Operand, /, **options: Any) -> Lists:
    """A step that cuts a string into a list, on each of any tensor of strings in turn."""
    tensor = as_computed(strings)
    flat = opened(Computed(tensor.node, (tuple(parts_of(tensor.axes)),), tensor.dtype), 0)
    sequence = transform(step_op, [(flat.node, flat.dtype, False)], **options)
    return Lists.of(sequence, flat.axes[0], sequence.dtype)


def unpacked(outer: Lists, dtype: str, item_axes: tuple[Axis, ...] = ()) -> Lists:
    """The inner lists of a feature that is a list of lists."""
    dims = dims_of(item_axes)
    step = transform("unpack", [(outer.item, "string", False)], dtype=dtype, width=math.prod(dims.values())).example
    return Lists.of(Transform(step, [outer.item], dims), (*outer.outer, outer.loop), dtype, item_axes)


def of_each_list(step_op: str, lists: Lists, /, **options: Any) -> Lists | Operand:
    """A step that makes another list of a list, or one value."""
    result = transform(step_op, [(lists.sequence, lists.dtype, True)], **options)
    if result.example.is_list:
        return Lists.of(result, lists.outer, result.dtype)
    return settled(Computed(result, (lists.outer,), result.dtype))
