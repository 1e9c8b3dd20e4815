"""Sorts. All are stable, and only as many places are worked out as are read."""

from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from tf2rank.hir.builders import gathering
from tf2rank.hir.builders.casting import cast
from tf2rank.hir.builders.elementwise import compare, select, subtract
from tf2rank.hir.builders.functions import logical_and, logical_not, logical_or, sorting_keys
from tf2rank.hir.builders.layout import as_computed, require_small, settled
from tf2rank.hir.builders.movement import stretch, take
from tf2rank.hir.builders.ordering import positions_of_largest
from tf2rank.hir.builders.reduction import reduce
from tf2rank.hir.builders.reshaping import expand_dims, move_axis, reshape
from tf2rank.hir.dtypes import FLOATS
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.sizes import Length
from tf2rank.hir.values import Known, Operand, known
from tf2rank.importer.stablehlo.patterns import canonicalised, parameter_of
from tf2rank.importer.stablehlo.registry import Op, lowers
from tf2rank.importer.stablehlo.tensors import Counting, Picks, Tensor, fixed
from tf2rank.importer.stablehlo.terms import Body, Term
from tf2rank.ir.nodes import originating_in
from tf2rank.ir.tensor import Array


class _Order(NamedTuple):
    """A plain order of the first operand."""

    is_descending: bool
    orders_zeros: bool


def _plain_order(body: Body) -> _Order | None:
    match body:
        case (Term("compare", operands) as test,) if test["comparison_direction"] in ("<", ">"):
            canonical = [each for each in map(canonicalised, operands) if each is not None]
            if list(map(parameter_of, canonical or operands)) == [0, 1]:
                orders_zeros = test["compare_type"] == "TOTALORDER" and not canonical
                return _Order(test["comparison_direction"] == ">", orders_zeros)
    return None


@lowers("sort")
def sort(op: Op) -> Sequence[Tensor]:
    if len({tensor.shape for tensor in op.tensors}) > 1:
        raise Refusal("its operands differ in shape. Check the shapes given with --shape.")
    return _sorted(op, op.tensors, op.term["dimension"] % op.tensors[0].rank, _plain_order(op.term.bodies[0]))


@lowers("top_k")
def top_k(op: Op) -> Sequence[Tensor]:
    tensor, axis = op.tensors[0], op.tensors[0].rank - 1
    tensors = [tensor, Counting(tensor.shape, op.term.types[1].dtype, axis)]
    return [each.sliced(axis, 0, op.lengths(1)[0]) for each in _sorted(op, tensors, axis, _Order(True, True))]


def _sorted(op: Op, tensors: Sequence[Tensor], axis: int, order: _Order | None) -> Sequence[Tensor]:
    length = tensors[0].shape[axis]
    if isinstance(length, int) and length < 2:
        return tensors

    def cells_of(index: int) -> Operand:
        return move_axis(tensors[index].along([axis]), axis, -1)

    @cache
    def first(count: Length, from_the_end: bool) -> Operand:
        """Where the cells are that come first, or else those that come last, from the very last on."""
        if order is None:
            return _by_comparing(op, list(map(cells_of, range(len(tensors)))), fixed(count, "sorts"), from_the_end)
        keys = _keys(op, cells_of(0), order._replace(is_descending=order.is_descending != from_the_end))
        if not from_the_end:
            return positions_of_largest(keys, count)
        mirrored = positions_of_largest(stretch(keys, keys.rank - 1, length - 1, length, -1), count)
        return subtract(known(length - 1, "int64"), mirrored)

    def places_of(positions: Array | None) -> Operand:
        if positions is None:
            return first(length, False)
        if not isinstance(length, int):
            return take(first(int(positions.max()) + 1, False), -1, positions)
        from_the_end = length - positions.min() <= positions.max()
        ranks = length - 1 - positions if from_the_end else positions
        return op.integers.within(take(first(int(ranks.max()) + 1, from_the_end), -1, ranks), (0, length - 1))

    def read(index: int, positions: Array | None) -> Operand:
        tensor = tensors[index]
        if positions is not None and not len(positions):
            return tensor.take(axis, positions).cells
        with originating_in(op.term.path):
            places = places_of(positions)
            is_place = tensor.counted_axis() == axis and tensor.dtype not in FLOATS
            picked = op.integers.cast(places, tensor.dtype) if is_place else _at(cells_of(index), places)
            return move_axis(picked, -1, axis)

    require_small([length] if isinstance(length, int) else [])
    every = np.arange(length) if isinstance(length, int) else None
    return [Picks(tensor, axis, every, partial(read, index)) for index, tensor in enumerate(tensors)]


def _keys(op: Op, values: Operand, order: _Order) -> Operand:
    """The largest of them comes first."""
    if values.dtype in FLOATS:
        return sorting_keys(values, not order.is_descending, order.orders_zeros)
    if order.is_descending:
        return values
    if values.dtype == "bool":
        return logical_not(values)
    return subtract(known(np.invert(np.zeros((), values.dtype)), values.dtype), values)  # it cannot overflow


def _by_comparing(op: Op, operands: Sequence[Operand], count: int, from_the_end: bool) -> Operand:
    """A cell's rank is the number of cells that come before it."""
    length = fixed(operands[0].shape[-1], "sorts")
    require_small([length, length])
    own, other = ([expand_dims(operand, axis) for operand in operands] for axis in (-1, -2))

    def precedes(left: Sequence[Operand], right: Sequence[Operand]) -> Operand:
        return op.apply(op.term.bodies[0], [each for pair in zip(left, right, strict=True) for each in pair])[0]

    is_earlier = known(np.tri(length, k=-1), "bool")
    comes_first = logical_or(precedes(other, own), logical_and(is_earlier, logical_not(precedes(own, other))))
    ranks = reduce(cast(comes_first, "int64"), "sum", [-1])
    wanted = length - 1 - np.arange(count) if from_the_end else np.arange(count)
    has_rank = compare("==", expand_dims(ranks, -2), known(wanted[:, None], "int64"))
    return reduce(select(has_rank, known(np.arange(length), "int64"), known(0, "int64")), "max", [-1])


def _at(values: Operand, places: Operand) -> Operand:
    """Along the last axis."""
    if isinstance(values, Known) and isinstance(places, Known):
        return Known(np.take_along_axis(values.array, places.array, -1), values.dtype)
    if set(values.shape[:-1]) <= {1}:
        return settled(gathering.gather(reshape(values, values.shape[-1:]), as_computed(places), 0))
    return settled(gathering.gather(values, as_computed(places), values.rank - 1, values.rank - 1))
