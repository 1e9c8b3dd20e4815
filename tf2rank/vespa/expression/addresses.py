"""Positions and labels that survive Deploy and both engines.

Java throws on a negative position and stops counting at 2^31 - 1. Deploy drops the quotes and escapes of a label, so
only plain numbers are written as labels; any other goes into a constant file.
"""

import math
import re

import numpy as np

from tf2rank.ir.build import cast, unused_name
from tf2rank.ir.nodes import Call, Constant, Create, If, Node, Number, Reduce, Slice
from tf2rank.ir.tensor import Tensor
from tf2rank.ir.types import tensor_type
from tf2rank.vespa.expression.facts import Facts

JAVA_LIMIT = 2**31 - 1
_DIGIT_BASE = 2**30
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def is_plain_label(label: str) -> bool:
    return _INTEGER.fullmatch(label) is not None and 0 <= int(label) < JAVA_LIMIT


def portable_slice(node: Slice, facts: Facts) -> Node:
    source, wanted = node.operands[0], node.address
    # Java cannot read t{x:1}{y:2}. Other inner slices become functions.
    if isinstance(source, Slice) and (source.free or source.type.mapped):
        wanted = {**source.address, **wanted}
        source = source.operands[0]
    address: dict[str, Node | str] = {}
    for name, position in wanted.items():
        size = source.type.indexed.get(name)
        if isinstance(position, Number) and size is None:
            position = str(int(position.value)) if math.isfinite(position.value) else str(-(2**63))
        if isinstance(position, str):
            if is_plain_label(position):
                address[name] = position
            else:
                source = _looked_up(source, name, position)
        elif size is not None:
            address[name] = _guarded(position, size, facts)
        elif not isinstance(source, Constant):
            address[name] = position  # its labels may be negative, so no guard is right; Java throws on those
        elif _java_reaches_every_label(source.tensor, name):
            address[name] = _guarded(position, JAVA_LIMIT, facts)
        else:
            source, digits = _with_two_digit_labels(source.tensor, name, position, facts)
            address.update(digits)
    if source is node.operands[0] and address == node.address:
        return node
    return Slice(source, address) if address else source


def _guarded(position: Node, outside: int, facts: Facts) -> Node:
    """The position, with NaN and what is negative moved past the end, where both engines read zeros."""
    if isinstance(position, Number):
        if not -1 < position.value < outside:
            return Call("floor", Number(outside))  # C++ refuses a literal past the end
        return position if position.value.is_integer() else Number(int(position.value))
    if facts.interval(position).low > -1 and not facts.interval(position).may_be_nan:
        return position
    return If(position > -1, position, Number(outside))


def _java_reaches_every_label(table: Tensor, dimension: str) -> bool:
    labels = table.labels[table.type.mapped.index(dimension)]
    return all(is_plain_label(label) for label in labels if _INTEGER.fullmatch(label))


def _with_two_digit_labels(table: Tensor, name: str, position: Node, facts: Facts) -> tuple[Node, dict[str, Node]]:
    """Spread wide or negative integer labels over two dimensions, each within Java's reach."""
    columns = dict(zip(table.type.mapped, table.labels, strict=True))
    kept = [row for row, label in enumerate(columns[name]) if _INTEGER.fullmatch(label)]
    columns = {dimension: [labels[row] for row in kept] for dimension, labels in columns.items()}
    high_name = unused_name(table.type.names)
    digits = [divmod(int(label), _DIGIT_BASE) for label in columns[name]]
    columns[high_name] = [str(high + _DIGIT_BASE) for high, _ in digits]
    columns[name] = [str(low) for _, low in digits]
    wider = tensor_type(table.type.cell, [*table.type.dimensions, (high_name, None)])
    spread = Tensor(wider, table.cells[kept], tuple(columns[dimension] for dimension in wider.mapped))
    whole = position - position % 1.0
    high = Call("floor", whole / _DIGIT_BASE)
    address = {high_name: high + _DIGIT_BASE, name: whole - high * _DIGIT_BASE}
    return Constant(spread), {dimension: _guarded(digit, JAVA_LIMIT, facts) for dimension, digit in address.items()}


def _looked_up(source: Node, dimension: str, label: str) -> Node:
    key = Constant(Tensor(tensor_type("float", {dimension: None}), np.ones(1, np.float32), ([label],)))
    return cast(Reduce(key * source, "sum", [dimension]), source.type.cell)


def portable_create(node: Create) -> Node:
    """A literal with awkward labels is written with its blocks numbered, and joined with a constant that names them."""
    if all(is_plain_label(label) for labels in node.labels for label in labels):
        return node
    block = unused_name(node.type.names)
    numbers = [str(number) for number in range(len(node.labels[0]))]
    numbered = Create(tensor_type(node.type.cell, {block: None, **node.type.indexed}), node.operands, [numbers])
    columns = {block: numbers, **dict(zip(node.type.mapped, map(list, node.labels), strict=True))}
    names_type = tensor_type("float", dict.fromkeys(columns))
    names = Tensor(names_type, np.ones(len(numbers), np.float32), tuple(columns[name] for name in names_type.mapped))
    return cast(Reduce(numbered * Constant(names), "sum", [block]), node.type.cell)
