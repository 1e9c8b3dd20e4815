"""Halves the memory of large tables and stored vectors, where Vespa reads them no more slowly for it.

That is where a row is sliced out or a field is read, and then cast to float. A matrix product or a lookup by label on
bfloat16 cells would take 5 to 20 times as long.
"""

from dataclasses import replace

import numpy as np

from tf2rank.encoding.interface import Interface
from tf2rank.ir import build
from tf2rank.ir import nodes as ir
from tf2rank.ir.cells import to_cells
from tf2rank.ir.nodes import Constant, Input, Node
from tf2rank.ir.program import Program
from tf2rank.ir.tensor import Tensor
from tf2rank.ir.walk import rebuilt, users

_FEWEST_CELLS = 1 << 16
_FEWEST_STORED_CELLS = 16
_SPLITTER = 2.0**45 + 1  # Veltkamp's, for the first 8 of a double's 53 bits


def with_bfloat16(program: Program, interface: Interface) -> tuple[Program, Interface]:
    narrowed = {
        name: build.cast(build.cast(_rounded(node), "bfloat16"), "float")
        for name, node in program.precomputed.items()
        if node.type.cell == "float" and node.type.block_size >= _FEWEST_STORED_CELLS
    }
    ranking = replace(program, precomputed={})
    readers = users(ranking.roots())
    done: dict[Node, Node] = {}
    for node in readers:
        with ir.originating_in(node.origin):
            if isinstance(node, Input) and node.name in narrowed:
                done[node] = ir.Cast(Input(node.name, node.type.with_cell("bfloat16"), node.side), "float")
            elif isinstance(node, Constant) and _is_sliced_table(node, readers):
                done[node] = _table(node)
            else:
                new = _without_casts(rebuilt(node, [done[operand] for operand in node.operands]))
                done[node] = build.cast(new, node.type.cell) if isinstance(node, ir.Slice) else new
    fields = (replace(f, type=f.type.with_cell("bfloat16")) if f.name in narrowed else f for f in interface.fields)
    ranking = ranking.with_roots([done[root] for root in ranking.roots()])
    return replace(ranking, precomputed=program.precomputed | narrowed), replace(interface, fields=tuple(fields))


def _without_casts(node: Node) -> Node:
    """Adding rows widens them anyway."""
    if not (isinstance(node, ir.Call) and node.function == "+" and node.type.cell == "float"):
        return node
    sources = [part.operands[0] if isinstance(part, ir.Cast) else part for part in node.operands]
    pairs = zip(sources, node.operands, strict=True)
    return rebuilt(node, [source if source.type.cell == "bfloat16" else part for source, part in pairs])


def _rounded(tensor: Node) -> Node:
    """To the nearest bfloat16, as Vespa would only cut the last bits off."""
    cell = ir.Parameter(0)
    spread = cell * _SPLITTER
    return ir.Map([tensor], build.where(ir.Call("fabs", cell) < 3e38, spread - (spread - cell), cell))


def _is_sliced_table(table: Constant, readers: dict[Node, list[Node]]) -> bool:
    """Whole numbers, such as ids, must stay exact."""
    cells = table.tensor.cells
    if table.type.cell != "float" or table.type.mapped or cells.size < _FEWEST_CELLS:
        return False
    reads = [read for user in readers[table] for read in (readers[user] if isinstance(user, ir.Rename) else [user])]
    return bool(reads) and all(isinstance(read, ir.Slice) for read in reads) and bool((cells != np.floor(cells)).any())


def _table(table: Constant) -> Node:
    cells = table.tensor.cells
    bits = np.ascontiguousarray(cells).view(np.uint32)
    nearest = to_cells((bits + 0x7FFF + (bits >> 16 & 1)).view(np.float32), "bfloat16")
    kept = np.where(np.abs(cells) < 3e38, nearest, to_cells(cells, "bfloat16"))
    return Constant(Tensor(table.type.with_cell("bfloat16"), kept))
