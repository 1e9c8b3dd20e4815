"""What holds for any graph whose nodes list their operands: Programs, the HIR and encoder steps."""

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol, Self, TypeVar


class _Vertex(Protocol):
    @property
    def operands(self) -> Sequence[Self]: ...


_Node = TypeVar("_Node", bound=_Vertex)


def postorder(
    roots: Iterable[_Node],
    skip: Callable[[_Node], bool] | None = None,
    operands_of: Callable[[_Node], Sequence[_Node]] | None = None,
) -> list[_Node]:
    """Each node once, after its operands. Nodes that `skip` accepts are left out, with all that only they need.

    `operands_of` gives the nodes to go on to, if those are not a node's own operands.
    """
    order: list[_Node] = []
    seen: set[_Node] = set()
    path: list[_Node] = []
    unvisited = [iter(roots)]  # of the roots, and of the operands of each node on the path
    while unvisited:
        for node in unvisited[-1]:
            if node in seen:
                continue
            seen.add(node)
            if skip is not None and skip(node):
                continue
            if operands := node.operands if operands_of is None else operands_of(node):
                path.append(node)
                unvisited.append(iter(operands))
                break
            order.append(node)
        else:
            unvisited.pop()
            if path:
                order.append(path.pop())
    return order


def in_order(roots: Iterable[_Node], operands_of: Callable[[_Node], Sequence[_Node]]) -> dict[_Node, Sequence[_Node]]:
    """The postorder, with what `operands_of` has given for each node."""
    given: dict[_Node, Sequence[_Node]] = {}
    order = postorder(roots, operands_of=lambda node: given.setdefault(node, operands_of(node)))
    return {node: given[node] for node in order}
