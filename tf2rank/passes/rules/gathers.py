"""Vespa's fast ways to read a table's rows at computed ids.

Vespa interprets a generate cell by cell, so dense ids get a slice each. For ids along mapped dimensions, the plain form
compares each with every row's number, because Vespa cannot turn a number into a label.
"""

import itertools
import math
from dataclasses import replace

import numpy as np

from tf2rank.ir import build
from tf2rank.ir import nodes as ir
from tf2rank.ir.intervals import Intervals
from tf2rank.ir.nodes import Call, Constant, Map, Node, Number, Parameter, Reduce, Side
from tf2rank.ir.tensor import Tensor
from tf2rank.ir.types import tensor_type
from tf2rank.ir.walk import inputs_of
from tf2rank.passes.gather import Gather
from tf2rank.passes.patterns import Layer
from tf2rank.passes.rewrite import Context, Rules
from tf2rank.passes.rules.lookups import hot_position
from tf2rank.passes.values import holds_truth_values

POOL, EXPAND, ALONG_LABELS = Rules(), Rules(), Rules()

_MOST_SLICES = 4096  # which keeps the text to a few hundred kilobytes
_FEWEST_POOLED = 4
_RUN = 16  # Vespa adds to a sum in place, but the text must not nest too deeply
_MOST_ROWS_SCANNED = 32
_MOST_WRITTEN_CELLS = 1 << 16  # more would make the profile slow to deploy and to load
_DIGITS = 4


@POOL.on(Reduce)
def sum_of_rows(node: Reduce, context: Context) -> Node | None:
    """Rows that are only added up are never put together."""
    [terms] = node.operands
    if node.aggregator not in ("sum", "avg") or terms.type.mapped or terms in context.shared:
        return None
    for rows, weights, drops in _weighted(terms):
        names = rows.names if isinstance(rows, ir.Rename) else {}
        source = rows.operands[0] if names else rows
        gather = Gather.of(source)
        if gather is None or not _suits_slices(gather) or not context.shared.isdisjoint([rows, source]):
            continue
        back = {names.get(name, name): name for name in gather.ids.type.names}
        fits = set(back) <= set(node.dimensions) and rows.type == terms.type and set(weights.type.names) <= set(back)
        if not fits or gather.ids.type.block_size < _FEWEST_POOLED or set(back.values()) & set(gather.table.type.names):
            continue
        if parts := _weighted_rows(gather, build.rename(weights, back), drops):
            runs = [sum(parts[start + 1 : start + _RUN], parts[start]) for start in range(0, len(parts), _RUN)]
            total = build.rename(build.balanced(runs, lambda left, right: left + right), names)
            total = build.reduce(total, node.aggregator, [name for name in node.dimensions if name not in back])
            return total if node.aggregator == "sum" else total / len(parts)
    return None


def _weighted(terms: Node) -> list[tuple[Node, Node, bool]]:
    """Ways to see the terms as rows and weights, and whether the weights are a condition that drops rows."""
    match terms:
        case Call("*", (left, right)):
            return [(left, right, False), (right, left, False)]
        case Map((mask, rows), ir.If((Parameter(0), Parameter(1), Number(0)))):
            return [(rows, mask, True)]
    return [(terms, Number(1), False)]


def _weighted_rows(gather: Gather, weights: Node, drops: bool) -> list[Node]:
    if isinstance(weights, Number) and weights.value == 1:
        return _slices(gather)
    table, ids = gather.table, gather.ids
    is_finite = isinstance(table, Constant) and np.isfinite(table.tensor.cells).all()
    is_own_mask = (drops or (is_finite and holds_truth_values(weights))) and inputs_of([weights]).keys() <= inputs_of(
        [ids]
    ).keys()
    if is_own_mask and ids.type.cell == "double":  # a masked id moves past the table's end, where the rows are zeros
        kept = Map([ids, weights], build.where(Parameter(1), _position(gather), gather.row_count))
        return _slices(replace(gather, ids=kept))
    if weights.type.names != ids.type.names:
        return []
    pairs = zip(_slices(gather), (ir.Slice(weights, at) for at in _cells_of(weights)), strict=True)
    return [build.select(weight, row, Number(0)) if drops else row * weight for row, weight in pairs]


@EXPAND.on(ir.Generate)
def slice_for_each_id(node: Node, context: Context) -> Node | None:
    gather = Gather.of(node)
    if gather is None or not _suits_slices(gather):
        return None
    return build.stacked(_slices(gather), gather.ids.type.indexed, node.type.cell)


def _suits_slices(gather: Gather) -> bool:
    has_rows = not gather.table.type.without([gather.row, *gather.ids.type.names]).is_scalar
    return has_rows and gather.ids.type.block_size <= _MOST_SLICES and not gather.ids.type.mapped


def _slices(gather: Gather) -> list[Node]:
    ids = gather.ids
    source = ids
    while isinstance(source, ir.Rename | ir.Cast):
        source = source.operands[0]
    is_whole = isinstance(source, ir.Input | Call | Map) and ids.side != Side.BOTH  # others' cells are read directly
    if is_whole and ids.type.cell == "double" and ids.type.block_size >= _FEWEST_POOLED and not _is_guarded(ids):
        ids = Map([ids], _position(gather))
    lined_up = [name for name in ids.type.names if name in gather.table.type.names]
    return [
        ir.Slice(gather.table, {**{name: at[name] for name in lined_up}, gather.row: ir.Slice(ids, at)})
        for at in _cells_of(ids)
    ]


def _is_guarded(ids: Node) -> bool:
    interval = Intervals().of(ids)
    return interval.low > -1 and not interval.may_be_nan


def _position(gather: Gather) -> Node:
    """A lambda's guard against negative ids, on which Java throws. Each slice would otherwise get its own."""
    number = Parameter(0)
    return build.where(number > -1, number, gather.row_count)


def _cells_of(node: Node) -> list[dict[str, Node]]:
    addresses = itertools.product(*map(range, node.type.shape))
    return [dict(zip(node.type.names, map(Number, address), strict=True)) for address in addresses]


@ALONG_LABELS.on(Reduce)
def gather_along_labels(node: Reduce, context: Context) -> Node | None:
    layer = Layer.of(node)
    ids = hot_position(layer.features) if layer else None
    if layer is None or ids is None or not ids.type.mapped or ids.side == Side.CONSTANT or layer.weights.type.mapped:
        return None
    [(row, size)] = layer.features.type.indexed.items()
    table = layer.weights
    if row not in layer.summed or row not in table.type.names or size <= _MOST_ROWS_SCANNED:
        return None
    if not np.isfinite(table.tensor.cells).all():
        return None
    gather = _in_lambda if table.type.block_size <= _MOST_WRITTEN_CELLS else _by_digits
    rows = build.cast(gather(table, row, ids), node.operands[0].type.cell)
    return build.reduce(rows, "sum", [name for name in layer.summed if name != row])


def _in_lambda(table: Constant, row: str, ids: Node) -> Node:
    """A lambda sees nothing but its parameter, so the table is written out in it."""
    number = Parameter(0)
    position = build.where(Call("==", Call("floor", Call("fabs", number)), number), number, table.type.indexed[row])
    return ir.MapSubspaces([ids], ir.Slice(table, {row: position}))


def _by_digits(table: Constant, row: str, ids: Node) -> Node:
    """Each digit of an id picks one of a few labels, and together those are the address of its row."""
    size, cell = table.type.indexed[row], table.type.cell
    radix = math.ceil(size ** (1 / _DIGITS))
    radix += radix**_DIGITS < size
    labels = np.array([str(digit) for digit in range(radix)], object)
    columns: dict[str, list[str]] = {}
    number, chosen = Parameter(0), build.cast(ids, "double")
    for place in range(_DIGITS):
        name = build.unused_name([*ids.type.names, *table.type.names, *columns])
        columns[name] = labels[np.arange(size) // radix**place % radix].tolist()
        digit = Call("floor", number / radix**place) if place else number
        if place < _DIGITS - 1:
            digit = digit - Call("floor", number / radix ** (place + 1)) * radix
        digits = Constant(Tensor(tensor_type("double", {name: None}), np.arange(radix, dtype=float), (list(labels),)))
        marked = Map([chosen, digits], build.where(Call("==", digit, Parameter(1)), number, -1))
        chosen = ir.FilterSubspaces([marked], number >= 0)

    rest = table.type.without([row]).indexed
    by_digits = tensor_type(cell, {**dict.fromkeys(columns), **rest})
    cells = np.moveaxis(table.tensor.cells, table.type.names.index(row), 0)
    with ir.originating_in(table.origin):
        stored = Constant(Tensor(by_digits, cells, tuple(columns[name] for name in by_digits.mapped)))
    rows = build.contract(build.cast(Map([chosen], Number(1)), cell), stored, list(columns))
    zeros = build.broadcast(build.cast(Map([ids], Number(0)), cell), rest, cell)  # for ids that are no row's
    return ir.Merge([rows, zeros], Parameter(0))
