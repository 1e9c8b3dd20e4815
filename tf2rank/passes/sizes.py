"""How many blocks each mapped tensor is likely to have: a constant its real number, and a list a typical one."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tf2rank.encoding.interface import Field, Form
from tf2rank.ir import nodes as ir
from tf2rank.ir.nodes import Node

TYPICAL_LIST = 8  # items

_CELL_BYTES = {"double": 8, "float": 4, "bfloat16": 2, "int8": 1}
_LABEL_BYTES = 12  # with its share of the hash table


class Size(NamedTuple):
    blocks: float
    labels: dict[str, float]  # how many different ones each mapped dimension has


_DENSE = Size(1, {})


class Sizes:
    def __init__(self, order: Sequence[Node], fields: Sequence[Field] = ()) -> None:
        self._items = {field.name: _items_of(field) for field in fields}
        self.has_lists = any(field.step.is_list for field in fields)
        self._found: dict[Node, Size] = {}
        for node in order:
            if node.type.mapped:
                self._found[node] = self._from_operands(node, list(map(self.of, node.operands)))

    def of(self, node: Node) -> Size:
        return self._found.get(node, _DENSE)

    def blocks(self, node: Node) -> float:
        return self.of(node).blocks

    def cells(self, node: Node) -> float:
        return self.blocks(node) * node.type.block_size

    def bytes(self, node: Node) -> float:
        return self.cells(node) * _CELL_BYTES[node.type.cell] + self.blocks(node) * len(node.type.mapped) * _LABEL_BYTES

    def _from_operands(self, node: Node, operands: list[Size]) -> Size:
        mapped = node.type.mapped
        match node:
            case ir.Input(name):
                items = self._items.get(name, TYPICAL_LIST)
                return Size(items, dict.fromkeys(mapped, items))
            case ir.Constant(tensor):
                return _listed(mapped, tensor.labels)
            case ir.Create():
                return _listed(mapped, node.labels)
            case ir.Rename(_, names):
                return Size(operands[0].blocks, {names.get(old, old): n for old, n in operands[0].labels.items()})
            case ir.If() | ir.Merge():
                return max(operands[-2:], key=lambda size: size.blocks)
            case ir.FilterSubspaces((ir.Map((source, ir.Constant()), _),), _):  # it picks one of the constant's labels
                return Size(self.blocks(source), operands[0].labels)
            case ir.Reduce() | ir.Slice():
                blocks, labels = operands[0]
                kept = {name: labels[name] for name in mapped}
                if isinstance(node, ir.Slice):
                    blocks /= max(math.prod(count for name, count in labels.items() if name not in kept), 1)
                return Size(min(blocks, math.prod(kept.values())), kept)
        return _joined(*operands) if len(operands) == 2 else operands[0]


def _items_of(field: Field) -> float:
    if field.form is Form.LABEL:
        return 1
    return TYPICAL_LIST if field.step.is_list else field.step.width // field.type.block_size


def _listed(names: Sequence[str], columns: Sequence[Sequence[str]]) -> Size:
    counts = [len(columns[0])] if len(names) == 1 else [len(set(column)) for column in columns]
    return Size(len(columns[0]), dict(zip(names, counts, strict=True)))


def _joined(left: Size, right: Size) -> Size:
    """As databases estimate it: the side with fewer labels finds all of them in the other."""
    shared = left.labels.keys() & right.labels.keys()
    spread = math.prod(max(left.labels[name], right.labels[name], 1) for name in shared)
    fewer = {name: min(left.labels[name], right.labels[name]) for name in shared}
    blocks = left.blocks * right.blocks / spread
    if left.labels.keys() == right.labels.keys():
        blocks = min(left.blocks, right.blocks)
    return Size(blocks, left.labels | right.labels | fewer)
