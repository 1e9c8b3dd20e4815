"""The IR's plain form of a gather: a generate that reads each cell of a table's rows at a dense tensor of ids."""

from __future__ import annotations

from dataclasses import dataclass

from tf2rank.ir.nodes import Generate, Index, Node, Slice
from tf2rank.ir.types import tensor_type


@dataclass(frozen=True)
class Gather:
    """The table at position `ids` along `row`, or zeros. Dimensions that both have are lined up."""

    table: Node
    row: str
    ids: Node

    @staticmethod
    def of(node: Node) -> Gather | None:
        match node:
            case Generate((Slice(operands=(table, *_)) as cell,)) if not node.free and not table.free:
                computed = _computed_positions(cell)
                if len(computed) != 1 or table.type.mapped:
                    return None
                [(row, position)] = computed.items()
                if isinstance(position, Slice) and not _computed_positions(position) and not position.operands[0].free:
                    gather = Gather(table, row, position.operands[0])
                    return gather if gather.to_node().type == node.type else None
        return None

    @property
    def row_count(self) -> int:
        return self.table.type.indexed[self.row]

    def to_node(self) -> Node:
        table, ids = self.table.type, self.ids.type
        result = tensor_type(table.cell, {**table.without([self.row]).indexed, **ids.indexed})
        at: dict[str, Node] = {name: Index(name, size) for name, size in result.indexed.items()}
        position = Slice(self.ids, {name: at[name] for name in ids.names})
        return Generate(
            result, Slice(self.table, {name: position if name == self.row else at[name] for name in table.names})
        )


def _computed_positions(cell: Slice) -> dict[str, Node | str]:
    """Those that are anything but the index of the same dimension."""
    sizes = cell.operands[0].type.indexed
    return {
        name: position
        for name, position in cell.address.items()
        if not (isinstance(position, Index) and (position.name, position.size) == (name, sizes.get(name)))
    }
