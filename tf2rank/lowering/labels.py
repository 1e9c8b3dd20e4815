"""Strings and ids as the labels of mapped tensors: lookups, embedding bags and tests for equality."""

import math

import numpy as np

from tf2rank.encoding import steps
from tf2rank.encoding.interface import KEY, POSITION, Form, Step
from tf2rank.hir.dtypes import INTEGERS
from tf2rank.hir.nodes import Table
from tf2rank.hir.refusal import Refusal
from tf2rank.ir import build
from tf2rank.ir.nodes import Generate, If, Index, Merge, Node, Number, Parameter, Reduce, Side, Slice
from tf2rank.ir.types import CellType, tensor_type
from tf2rank.lowering.encoded import Encoded
from tf2rank.lowering.fields import Fields
from tf2rank.lowering.label_tables import LabelTable
from tf2rank.lowering.rows import MOST_SLICES, stacked
from tf2rank.lowering.tabulate import tabulate

_OTHER = "other"


def looked_up(fields: Fields, ids: Encoded, side: Side, table: Table | None, cell: CellType) -> Node | None:
    """The table's rows, or else the values themselves, if Vespa can find them by label."""
    step = ids.step
    if step.width > (1 if step.is_list else MOST_SLICES):
        return None
    if table is not None and step.is_list:
        return _by_label(fields, _label_table(step, table), {}, side)
    found = None if table is not None and table.cells is None else tabulate(step)
    if found is None or (step.is_list and step.dtype in INTEGERS and found.key.op != "feature"):
        return None  # words that go through the encoder anyway may as well come out as their ids
    return _by_label(fields, LabelTable.of(found, table, cell), ids.dims, side)


def _by_label(fields: Fields, table: LabelTable, dims: dict[str, int], side: Side) -> Node:
    key = table.key
    if key.is_list or dims:
        rows = table.by_position(fields.labels(key, Form.SEQUENCE, side, table.is_plain))
        if key.is_list:
            return rows
        slices: list[Node] = [Slice(rows, {POSITION: str(place)}) for place in range(math.prod(dims.values()))]
        return stacked(slices, dims, table.cell)
    rest, row_of_empty = table.split_off_empty()
    label = fields.labels(key, Form.LABEL, side, rest.is_plain)
    row = rest.summed(label, Number(1))
    return row if row_of_empty is None else If(Reduce(label, "sum"), row, row_of_empty)


def bag(fields: Fields, ids: Step, side: Side, rows: Table, weights: Node | None, distinct: bool) -> Node:
    """The sum of the rows for a list of ids. Weights lie along POSITION. With `distinct`, each id counts once."""
    table = _label_table(ids, rows)
    if distinct and not (table.key.op == "feature" and table.is_one_to_one):
        table, distinct = _untabulated(steps.make("unique", ids), rows), False
    if weights is None:
        counts = fields.labels(table.key, Form.BAG, side, table.is_plain)
    else:
        sequence = fields.labels(table.key, Form.SEQUENCE, side, table.is_plain)
        counts = build.contract(build.cast(sequence, weights.type.cell), weights, [POSITION])
    return table.summed(counts, Reduce(counts, "sum"), distinct, is_weighted=weights is not None)


def _label_table(ids: Step, table: Table) -> LabelTable:
    found = tabulate(ids)
    return _untabulated(ids, table) if found is None else LabelTable.of(found, table, table.cell)


def _untabulated(ids: Step, table: Table) -> LabelTable:
    """The ids themselves are the labels."""
    if ids.op == "cast" and np.can_cast(ids.operands[0].dtype, "int64") and ids.operands[0].dtype != "bool":
        ids = ids.operands[0]
    numbers = np.arange(table.row_count)
    return LabelTable(ids, numbers, numbers, np.array(-1), table, table.cell)


def same_label(fields: Fields, *operands: tuple[Encoded, Side, str]) -> Node:
    """1 where two strings or ids are equal that no one encoder has both of. A list comes with its mapped dimension."""
    (left, left_side, dim), (right, right_side, other) = sorted(operands, key=lambda each: not each[0].step.is_list)
    is_text, dims = left.step.dtype == "string", left.dims | right.dims
    if not left.step.is_list and not dims:
        first, second = (fields.labels(each.step, Form.LABEL, side, is_plain=True) for each, side, _ in operands)
        same = build.contract(first, second, [KEY])
        return same + (1 - Reduce(first, "sum")) * (1 - Reduce(second, "sum")) if is_text else same
    if any(each.step.is_list and each.dims for each in (left, right)):
        raise Refusal(
            "it compares lists whose items are several strings each. Compare one string of each item at a time."
        )
    dim, other = dim or POSITION, other or _OTHER
    first = build.rename(fields.labels(left.step, Form.SEQUENCE, left_side, not is_text), {POSITION: dim})
    second = build.rename(fields.labels(right.step, Form.SEQUENCE, right_side, not is_text), {POSITION: other})
    pairs = build.contract(first, second, [KEY])
    if not left.step.is_list:
        at: dict[str, Node] = {name: Index(name, size) for name, size in dims.items()}
        address = {dim: build.ravel(at, left.dims), other: build.ravel(at, right.dims)}
        return Generate(tensor_type("float", dims), Slice(pairs, address))
    zeros = build.cellwise(lambda _: Number(0), Reduce(first, "sum", [KEY]))
    if right.step.is_list:
        return Merge([pairs, zeros * Reduce(second, "sum", [KEY])], Parameter(0))
    columns = (
        [Slice(pairs, {other: str(place)}) for place in range(right.step.width)]
        if dims
        else [Reduce(pairs, "sum", [other])]
    )
    return stacked([Merge([column, zeros], Parameter(0)) for column in columns], dims, "float")
