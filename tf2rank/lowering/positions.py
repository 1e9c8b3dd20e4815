"""Where in its lists a value reads, and how long a loop can get."""

from typing import NamedTuple

from tf2rank.hir import sizes
from tf2rank.hir.folds import length
from tf2rank.hir.intervals import LONGEST_LIST, interval
from tf2rank.hir.memo import Memo
from tf2rank.hir.nodes import Apply, Count, Item, Lookup, Pick, Transform, Unwrapped, Var, loop_names
from tf2rank.hir.proofs import Scope
from tf2rank.hir.scalars import TESTS
from tf2rank.hir.sizes import linear
from tf2rank.ir.nodes import Node, Number, Rename, Slice
from tf2rank.ir.walk import postorder, substitute


class Place(NamedTuple):
    """A value is a function of the items at one position of equally long lists, of which `sequence` is one."""

    sequence: Node
    position: Node
    items: frozenset[Node]

    def at(self, node: Node, var: Var) -> Node:
        """The same function of the items at another position."""
        return substitute([node], {each: Item(each.operands[0], var) for each in self.items})[0]


_MIXED = Place(Number(0), Number(0), frozenset())
_places: Memo[Node, Place | None] = Memo()


def place_of(root: Node) -> Place | None:
    found = _places()

    def is_leaf(node: Node) -> bool:
        if node not in found and not _is_pointwise(node):
            own = Place(node.operands[0], node.operands[1], frozenset([node])) if isinstance(node, Item) else None
            found[node] = own or (_MIXED if loop_names(node) else None)
        return node in found

    for node in postorder([root], skip=is_leaf):
        places = [place for operand in node.operands if (place := found[operand])]
        # Another operand may say that the position is outside the list, and what to give then.
        is_guarded = getattr(node, "op", "") not in TESTS and any(
            each.side and not found[each] for each in node.operands
        )
        if (
            _MIXED in places
            or (places and is_guarded)
            or len({(linear(each.position), linear(length(each.sequence))) for each in places}) > 1
        ):
            found[node] = _MIXED
        else:
            found[node] = (
                places[0]._replace(items=frozenset().union(*(each.items for each in places))) if places else None
            )
    place = found[root]
    return None if place is _MIXED or (place and place.position.type.dimensions) else place


def _is_pointwise(node: Node) -> bool:
    return isinstance(node, Apply | Lookup | Unwrapped | Rename) or (
        isinstance(node, Slice) and not node.operands[1].free
    )


def reads_lists(body: Node, var: Var) -> bool:
    """Whether the variable picks items of lists, or says which of several lists is meant."""
    turns = postorder([body], skip=lambda node: not var.is_in(node))
    return any(isinstance(node, Item | Transform | Count) for node in turns)


def upper_bound(count: Node, scope: Scope, body: Node | None = None) -> int | None:
    """The least of the constants at hand that the count cannot exceed."""
    high = interval(count).high
    constants = {
        int(abs(node.value)) for node in postorder([count]) if isinstance(node, Number) and abs(node.value) < high
    }
    picks = [
        node for node in postorder([body or count], skip=lambda other: not loop_names(other)) if isinstance(node, Pick)
    ]
    constants |= {node.operands[0].type.indexed[node.dim] for node in picks}
    proved = (
        limit for limit in sorted(constants) if limit < min(high, LONGEST_LIST) and scope.proves(limit - linear(count))
    )
    return next(proved, int(high) if high < LONGEST_LIST // 2 else None)


def lengths_in(count: Node) -> list[Node]:
    """The lengths of lists that a count is worked out from."""
    atoms = sizes.atoms_of(linear(count))
    return [
        node
        for node in postorder(atoms, skip=lambda other: not isinstance(other, Apply | Count))
        if isinstance(node, Count)
    ]
