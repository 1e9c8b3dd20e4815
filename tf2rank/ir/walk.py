"""Ways through a graph of nodes. None recurses, so depth is no concern."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from tf2rank.ir.graphs import in_order
from tf2rank.ir.graphs import postorder as postorder
from tf2rank.ir.nodes import Input, Node, originating_in
from tf2rank.ir.nodes import structure as structure


def users(roots: Iterable[Node]) -> dict[Node, list[Node]]:
    """For each node, in postorder, the nodes that read it: once for each time that they do."""
    found: dict[Node, list[Node]] = {}
    for node in postorder(roots):
        found[node] = []
        for operand in node.operands:
            found[operand].append(node)
    return found


def inputs_of(roots: Iterable[Node]) -> dict[str, Input]:
    return {node.name: node for node in postorder(roots) if isinstance(node, Input)}


def rebuilt(node: Node, operands: Sequence[Node]) -> Node:
    """The node on these operands, keeping its origin; the node itself if they are its own."""
    if tuple(operands) == node.operands:  # nodes compare by identity
        return node
    with originating_in(node.origin):
        return node.with_operands(operands)


def replaced(roots: Sequence[Node], replacement_of: Callable[[Node], Node | None]) -> list[Node]:
    """From the roots down, so that nothing is asked about nodes that a replacement has no use for."""
    gone: set[Node] = set()

    def operands_of(node: Node) -> Sequence[Node]:
        replacement = replacement_of(node)
        if replacement is None:
            return node.operands
        gone.add(node)
        return [replacement]

    order = in_order(roots, operands_of)
    if not gone:
        return list(roots)
    done: dict[Node, Node] = {}
    for node, operands in order.items():
        new = [done[operand] for operand in operands]
        done[node] = new[0] if node in gone else rebuilt(node, new)
    return [done[root] for root in roots]


def substitute(roots: Sequence[Node], replacements: Mapping[Node, Node]) -> list[Node]:
    done = dict(replacements)
    for node in postorder(roots, skip=replacements.__contains__):
        done[node] = rebuilt(node, [done[operand] for operand in node.operands])
    return [done[root] for root in roots]
