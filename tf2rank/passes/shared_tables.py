"""Stores a table once, where layers read it under different names for its dimensions."""

from collections.abc import Hashable, Sequence

from tf2rank.ir import build
from tf2rank.ir.nodes import Constant, Node, originating_in
from tf2rank.ir.walk import postorder, substitute
from tf2rank.passes.patterns import renamed_constant, stored_cells

_FEWEST_CELLS = 1 << 16


def with_shared_tables(roots: Sequence[Node], kept: Sequence[Node] = ()) -> list[Node]:
    """A rename that keeps the order of the cells copies nothing in Vespa."""
    firsts: dict[Hashable, Constant] = {}
    renamed: dict[Node, Node] = {}
    for node in dict.fromkeys([*kept, *postorder(roots)]):
        if isinstance(node, Constant) and stored_cells(node.tensor.cells).size >= _FEWEST_CELLS:
            plain = dict(zip(node.type.names, build.dimension_names(), strict=False))
            first = firsts.setdefault(renamed_constant(node, plain).attributes(), node)
            if first is not node:
                with originating_in(node.origin):
                    renamed[node] = build.rename(first, dict(zip(first.type.names, node.type.names, strict=True)))
    return substitute(roots, renamed) if renamed else list(roots)
