"""What a program costs in Vespa: for each query, for each document, and when the profile is loaded."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from tf2rank.encoding.interface import Field
from tf2rank.ir.forests import Forest
from tf2rank.ir.nodes import Constant, If, Input, Node, Reduce, Rename, Side, WithLambda
from tf2rank.ir.program import Program
from tf2rank.ir.trees import gathered, with_trees
from tf2rank.ir.walk import postorder
from tf2rank.passes.patterns import Product, keeps_order
from tf2rank.passes.sizes import Sizes
from tf2rank.passes.timing import is_fused, loading_nanoseconds, nanoseconds

# In nanoseconds. Each query sets up every function and input anew.
_QUERY_SETUP, _FEATURE_SETUP, _DOCUMENT_SETUP = 800, 70, 5


@dataclass(frozen=True)
class Work:
    """A tree counts as its longest path, and any other `if` as both branches."""

    per_query: int  # multiply-adds of dense tensors
    per_document: int
    other_per_query: int  # cells that are computed or copied in any other way
    other_per_document: int


class Cost:
    """Of the score or, without one, of all results."""

    def __init__(self, program: Program, fields: Sequence[Field] = ()) -> None:
        roots = list(program.results.values()) if program.score is None else [program.score]
        self.order = postorder(gathered(with_trees(roots)))
        self.sizes = Sizes(self.order, fields)

    @cached_property
    def work(self) -> Work:
        multiply_adds = {True: 0, False: 0}
        others = {True: 0, False: 0}
        for node, (products, cells) in operations(self.order, self.sizes).items():
            per_document = bool(node.side & Side.DOCUMENT)
            multiply_adds[per_document] += products
            others[per_document] += cells
        return Work(multiply_adds[False], multiply_adds[True], others[False], others[True])

    @cached_property
    def microseconds(self) -> dict[Node, float]:
        """Of each node. A product is counted with its sum."""
        summed = {node.operands[0] for node in self.order if Product.of(node)}
        return {node: nanoseconds(node, self.sizes) / 1000 for node in self.order if node not in summed}

    @property
    def per_document(self) -> float:
        return _DOCUMENT_SETUP / 1000 + sum(
            time for node, time in self.microseconds.items() if node.side & Side.DOCUMENT
        )

    @property
    def per_query(self) -> float:
        """Vespa computes what depends on constants alone for each query too."""
        common = (time for node, time in self.microseconds.items() if not node.side & Side.DOCUMENT)
        uses = Counter(operand for node in self.order for operand in node.operands if not operand.free)
        for forest in (node for node in self.order if isinstance(node, Forest)):
            uses.update({feature: count - 1 for feature, count in forest.uses()})
        features = sum(isinstance(node, Input | Constant) or bool(node.operands and n > 1) for node, n in uses.items())
        return (_QUERY_SETUP + _FEATURE_SETUP * features) / 1000 + sum(common)

    @cached_property
    def loading_seconds(self) -> float:
        """Vespa compiles equal lambdas once."""
        distinct = {node.attributes() if isinstance(node, WithLambda) else node: node for node in self.order}
        return sum(loading_nanoseconds(node, self.sizes) for node in distinct.values()) / 1e9

    @cached_property
    def temporaries(self) -> dict[Node, int]:
        """The bytes of each tensor that is computed. Each search thread holds all of them at once."""
        unstored = {node.operands[0] for node in self.order if is_fused(node)}
        computed = (node for node in self.order if node.type.dimensions and _is_computed(node) and node not in unstored)
        return {node: round(self.sizes.bytes(node)) for node in computed}


def work(program: Program) -> Work:
    return Cost(program).work


def operations(order: Sequence[Node], sizes: Sizes) -> dict[Node, tuple[int, int]]:
    """The multiply-adds and other cell operations of each node in a postorder, without those of its operands."""
    counts: dict[Node, tuple[int, int]] = {}
    for node in order:
        if Product.of(node) is not None:
            [joined] = node.operands
            cells = round(sizes.cells(joined))
            counts[joined] = (0, 0)
            counts[node] = (0, cells) if joined.type.mapped else (cells, 0)
        else:
            counts[node] = (0, _cell_operations(node, sizes))
    return counts


def _is_computed(node: Node) -> bool:
    is_free = isinstance(node, Rename) and keeps_order(node.operands[0], node.names)
    return bool(node.operands) and not node.free and not is_free


def _cell_operations(node: Node, sizes: Sizes) -> int:
    if not _is_computed(node):
        return 0
    if isinstance(node, Forest):
        return int(node.trees.depths.sum()) + len(node.trees.roots) - 1
    return 1 if isinstance(node, If) else round(sizes.cells(node.operands[0] if isinstance(node, Reduce) else node))
