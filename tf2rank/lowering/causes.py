"""Why a value still depends on the batch, in the user's terms."""

from tf2rank.hir.dtypes import INTEGERS
from tf2rank.hir.intervals import interval
from tf2rank.hir.nodes import (
    EXAMPLE,
    EXAMPLE_COUNT,
    ROW,
    ROW_COUNT,
    Apply,
    Fold,
    Item,
    OfRow,
    Opaque,
    reads_batch,
)
from tf2rank.hir.padding import PADDING_COUNTS
from tf2rank.hir.refusal import CrossRow, Problem, Refusal
from tf2rank.ir.nodes import Node
from tf2rank.ir.walk import postorder

DEPENDS_ON_LIST = (
    "it depends on an example's place in its list, on the length of its list or on the other examples, while Vespa "
    "scores each document alone. Export a univariate scorer, or its signature for single tf.Examples, and move that "
    "step to Vespa's global phase."
)
_DEPENDS_ON_WIDTH = (
    "it depends on how far the lists are padded, which is to the longest in the batch, so one row's score depends on "
    "the other rows. Use the row's own length, or pad the list to a fixed length."
)
_DEPENDS_ON_GREATEST = (
    "it reduces across the batch to its greatest number, such as the longest length, so one row's score depends on "
    "the other rows. Use the row's own number, and in a loop leave a row's results as they are past its length."
)
_DEPENDS_ON_SIZE = (
    "it computes with the size of the batch, so one row's score depends on the other rows. Remove that size from the "
    "model's arithmetic."
)


class Unlowerable(Refusal):
    def __init__(self, problems: list[Problem]) -> None:
        super().__init__(problems[0].reason)
        self.problems = problems


def causes_in(root: Node) -> list[Problem]:
    """The first steps at which the batch comes into a value. What follows from those is left out."""
    if not reads_batch(root):
        return []
    found: dict[Node, tuple[Problem, ...]] = {}
    for node in postorder([root], skip=lambda other: not reads_batch(other)):
        below = tuple(dict.fromkeys(problem for operand in node.operands for problem in found.get(operand, ())))
        settled = tuple(problem for problem in below if problem.node)
        if (reason := _own_cause(node)) and not settled:
            # A length or position does harm only where it is used, so it is blamed there.
            is_count = not isinstance(node, OfRow | Opaque) and interval(node).is_count and not _is_padded(node)
            below = (Problem("" if is_count else node.origin, "", reason),)
        elif settled or not (isinstance(node, Apply | Item) and (interval(node).is_count or _only_reads(node))):
            below = settled or tuple(problem._replace(node=node.origin) for problem in below[:1])
        found[node] = below
    return [problem._replace(node=problem.node or root.origin) for problem in found[root]] or [
        Problem(root.origin, "", _DEPENDS_ON_SIZE)
    ]


def _only_reads(node: Node) -> bool:
    return isinstance(node, Item) or (getattr(node, "op", "") == "select" and not reads_batch(node.operands[0]))


def _is_padded(node: Node) -> bool:
    return isinstance(node, Fold) and node.var not in (ROW, EXAMPLE) and node.monoid.name != "concat"


def _own_cause(node: Node) -> str | None:
    match node:
        case Opaque():
            return node.reason
        case OfRow() if EXAMPLE in node.rows and node.operands[-1] is not EXAMPLE:
            return DEPENDS_ON_LIST
        case OfRow():
            is_first = getattr(node.operands[0], "value", None) == 0
            hint = " (if they come with the query, name them with --query)" if is_first else ""
            return str(CrossRow(f"reads other rows by their place in the batch{hint}"))
        case Item((Fold(_, var), _)) if var is ROW:
            return str(CrossRow("reads a position among the values of the whole batch that may lie in another row"))
        case Fold(monoid, var, (count, body)) if monoid.name != "concat":
            if var is EXAMPLE:
                return DEPENDS_ON_LIST
            if var is not ROW:
                return PADDING_COUNTS if reads_batch(count) else None
            if monoid.name != "max" or monoid.dtype not in INTEGERS:
                return str(CrossRow("reduces across the batch"))
            return _DEPENDS_ON_WIDTH if interval(body).is_count else _DEPENDS_ON_GREATEST
        case _ if node is EXAMPLE or node is EXAMPLE_COUNT:
            return DEPENDS_ON_LIST
        case _ if node is ROW:
            return str(CrossRow("depends on a row's place in the batch"))
    return _DEPENDS_ON_SIZE if node is ROW_COUNT else None
