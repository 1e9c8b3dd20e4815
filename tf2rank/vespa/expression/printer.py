"""Nodes to text. The graph has been made portable; what is left to mind here is a matter of spelling."""

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from tf2rank.errors import ConversionError
from tf2rank.ir.forests import Forest
from tf2rank.ir.nodes import (
    OPERATORS,
    Call,
    Cast,
    CellOrder,
    Concat,
    Constant,
    Create,
    FilterSubspaces,
    Generate,
    If,
    Index,
    Map,
    MapSubspaces,
    Member,
    Merge,
    Node,
    Number,
    Parameter,
    Reduce,
    Rename,
    Slice,
    WithLambda,
)
from tf2rank.ir.tensor import Array, Tensor
from tf2rank.ir.types import TensorType
from tf2rank.vespa.expression.addresses import is_plain_label
from tf2rank.vespa.expression.forests import is_sum_of_trees
from tf2rank.vespa.expression.set_tests import SetTest

# Pieces of text in one function. Only a value that cannot be named, yet is used over and over, comes near it.
MAX_PIECES = 50_000_000
MAX_LAMBDA_PIECES = 1_000_000
MAX_LITERAL_CELLS = 4

Piece = str | Node


def number_text(value: float) -> str:
    """Deploy folds every other spelling of a number that is not finite into a word that nothing can read."""
    if math.isfinite(value):
        return repr(value)
    return "sqrt(-1.0)" if math.isnan(value) else "exp(1000.0)" if value > 0 else "log(0.0)"


def shortest(cells: Array) -> Array:
    """Flat doubles that print briefly, and that round back to the same cells."""
    flat = cells.reshape(-1)
    if flat.dtype == np.float64:
        return flat
    brief = flat.astype(str).astype(np.float64)
    with np.errstate(over="ignore"):
        return np.where(brief.astype(np.float32) == flat, brief, flat)


def _is_uniform(tensor: Tensor) -> bool:
    cells = tensor.cells
    if tensor.type.mapped:
        return False
    if not any(cells.strides):
        return True
    bits = cells.view(f"u{cells.itemsize}")
    first = bits.flat[0]
    return bool((bits.flat[:64] == first).all() and (bits == first).all())


def fits_in_text(tensor: Tensor) -> bool:
    return not tensor.type.mapped and (tensor.cells.size <= MAX_LITERAL_CELLS or _is_uniform(tensor))


class Printer:
    def __init__(
        self,
        names: Mapping[Node, str],
        taken: Collection[str] = (),
        swapped: Collection[Node] = (),
    ) -> None:
        """`names` has the text of each named node, and `taken` what a parameter cannot be.

        The operators in `swapped` are written with their right operand first.
        """
        self._swapped = swapped
        self._names = names
        self._taken = taken
        self._parameters: Sequence[str] = ()
        self._lambdas: dict[tuple[Node, int], str] = {}

    def function_body(self, root: Node, text: str) -> str:
        """The whole text of a function that gives `root`, which `text` computes."""
        return text

    def reference(self, node: Node) -> str:
        return self._names.get(node) or self.definition(node)

    def definition(self, root: Node, limit: int = MAX_PIECES) -> str:
        """The text that computes a node, even if the node has a name."""
        names = self._names
        written: list[str] = []
        pending = self._bare(root, expand=True) if root.operands else self._bare(root)
        pending.reverse()
        while pending:
            piece = pending.pop()
            if isinstance(piece, str):
                written.append(piece)
            elif isinstance(piece, Number):
                written.append(number_text(piece.value))
            elif piece in names:
                written.append(names[piece])
            else:
                pending.extend(reversed(self._pieces(piece)))
                if len(written) > limit:
                    raise ConversionError(
                        f"the text of node {root.origin!r} would be enormous, because it reuses values where Vespa "
                        "cannot name them; convert an earlier tensor with --output"
                    )
        return "".join(written)

    def _bare(self, node: Node, expand: bool = False) -> list[Piece]:
        """An expression in a place where it needs no parentheses of its own."""
        if not is_operator(node) or (node in self._names and not expand):
            return self._pieces(node) if expand else [node]
        return self._pieces(node)[1:-1]

    def _arguments(self, nodes: Sequence[Node]) -> list[Piece]:
        pieces: list[Piece] = []
        for node in nodes:
            pieces += [*self._bare(node), ", "]
        return pieces[:-1]

    def _pieces(self, node: Node) -> list[Piece]:
        match node:
            case If():
                return self._if(node)
            case Forest():
                return self._forest(node)
            case Call():
                return self._call(node)
            case Member():
                return ["if(", *self._membership(node), ", 1.0, 0.0)"]  # Deploy strips parentheses around `in`
            case SetTest():
                return self._call(node.written_out())
            case Index(name, _):
                return [name]
            case Parameter(position):
                return [self._parameters[position]]
            case Reduce(operands, aggregator, dimensions):
                return ["reduce(", *self._arguments(operands), f", {', '.join([aggregator, *dimensions])})"]
            case Rename(operands, names):
                return ["rename(", *self._arguments(operands), f", {_group(names)}, {_group(names.values())})"]
            case Concat(operands, dimension):
                return ["concat(", *self._arguments(operands), f", {dimension})"]
            case Cast(operands):
                return ["cell_cast(", *self._arguments(operands), f", {node.type.cell})"]
            case CellOrder():
                return ["cell_order(", *self._arguments(node.operands), ", max)" if node.descending else ", min)"]
            case Slice():
                return self._slice(node)
            case Generate(operands):
                return [f"{node.type}(", *self._arguments(operands), ")"]
            case Create():
                return _literal(node.type, [self._bare(cell) for cell in node.operands], node.labels)
            case Constant(tensor):
                return _constant(node, tensor)
            case WithLambda():
                return self._with_lambda(node)
        raise ConversionError(f"{node!r} from node {node.origin!r} is not a field of the model")

    def _if(self, node: If) -> list[Piece]:
        condition, then, otherwise = node.operands
        if isinstance(condition, SetTest) and condition not in self._names:
            condition = condition.written_out()
        is_membership = isinstance(condition, Member) and condition not in self._names
        test = self._membership(condition) if is_membership else self._bare(condition)
        hint = node.probability
        end = f", {max(round(hint, 4), 0.0)!r})" if hint is not None and 0 <= hint <= 1 else ")"
        return ["if(", *test, ", ", *self._bare(then), ", ", *self._bare(otherwise), end]

    def _membership(self, node: Node) -> list[Piece]:
        assert isinstance(node, Member)
        return [node.operands[0], f" in [{', '.join(map(repr, node.values))}]"]

    def _call(self, node: Call) -> list[Piece]:
        function, operands = node.function, node.operands
        if function == "!":
            return ["!", operands[0]]
        if function not in OPERATORS:
            return [f"{function}(", *self._arguments(operands), ")"]
        if node in self._swapped:
            operands = operands[::-1]
        left: Piece = operands[0]
        right: Piece = operands[1]
        if function in ("*", "/"):
            left, right = _factor(operands[0]), _factor(operands[1])
        return ["(", left, f" {function} ", right, ")"]

    def _forest(self, forest: Forest) -> list[Piece]:
        """One flat chain, a tree a line. Parentheses would nest as deep as the forest is large."""
        pieces: list[Piece] = ["("]
        for tree in forest.nested_ifs():
            pieces += [tree, " +\n"]
        return [*pieces[:-1], ")"] if is_sum_of_trees(forest) else pieces[1:-1]

    def _slice(self, node: Slice) -> list[Piece]:
        pieces: list[Piece] = [node.operands[0]]
        for count, (name, position) in enumerate(node.address.items()):
            pieces.append(f"{', ' if count else '{'}{name}:")
            if isinstance(position, str):
                pieces.append(position)
            elif isinstance(position, Number):
                pieces.append(str(int(position.value)))
            else:
                pieces += ["(", *self._bare(position), ")"]
        return [*pieces, "}"]

    def _with_lambda(self, node: WithLambda) -> list[Piece]:
        if (key := (node.body, len(node.operands))) not in self._lambdas:
            self._lambdas[key] = self._lambda(*key)
        function = _LAMBDA_FUNCTIONS[type(node), len(node.operands)]
        return [f"{function}(", *self._arguments(node.operands), f", {self._lambdas[key]})"]

    def _lambda(self, body: Node, parameter_count: int) -> str:
        taken = {*self._taken, *self._parameters}
        parameters = ["a", "b"][:parameter_count]
        if taken.intersection(parameters):
            free = (name for count in range(len(taken) + 2) if (name := f"v{count}") not in taken)
            parameters = [next(free) for _ in parameters]
        inner = Printer({}, taken)
        inner._parameters = parameters
        return f"f({','.join(parameters)})({inner.definition(body, MAX_LAMBDA_PIECES)})"


_LAMBDA_FUNCTIONS: dict[tuple[type[Node], int], str] = {
    (Map, 1): "map",
    (Map, 2): "join",
    (Merge, 2): "merge",
    (MapSubspaces, 1): "map_subspaces",
    (FilterSubspaces, 1): "filter_subspaces",
}


def is_operator(node: Node) -> bool:
    return node.function in OPERATORS if isinstance(node, Call) else is_sum_of_trees(node)


def _factor(node: Node) -> Piece:
    """Deploy turns a product with a literal zero into the scalar 0, losing the shape and any NaN."""
    return f"floor({node.value!r})" if isinstance(node, Number) and node.value == 0 else node


def _group(names: Collection[str]) -> str:
    return "".join(names) if len(names) == 1 else f"({', '.join(names)})"


def _constant(node: Node, tensor: Tensor) -> list[Piece]:
    if _is_uniform(tensor):
        return [f"{tensor.type}({number_text(float(shortest(tensor.cells.flat[:1])[0]))})"]
    if not all(is_plain_label(label) for labels in tensor.labels for label in labels):
        raise ConversionError(f"node {node.origin!r} has text labels inside a lambda, which Vespa cannot keep")
    return _literal(tensor.type, [[number_text(cell)] for cell in shortest(tensor.cells).tolist()], tensor.labels)


def _literal(of: TensorType, cells: Sequence[list[Piece]], labels: Sequence[Sequence[str]]) -> list[Piece]:
    if not of.mapped:
        return [f"{of}:", *_nested(cells, of.shape)]
    pieces: list[Piece] = [f"{of}:{{"]
    for number, cell in enumerate(cells):
        block, offset = divmod(number, of.block_size)
        address = {name: column[block] for name, column in zip(of.mapped, labels, strict=True)}
        address.update(zip(of.indexed, map(str, np.unravel_index(offset, of.shape) if of.shape else ()), strict=True))
        pieces += [", {" if number else "{", ",".join(f"{name}:{address[name]}" for name in of.names), "}:", *cell]
    return [*pieces, "}"]


def _nested(cells: Sequence[list[Piece]], shape: Sequence[int]) -> list[Piece]:
    if not shape:
        return cells[0]
    stride = len(cells) // shape[0]
    pieces: list[Piece] = []
    for start in range(0, len(cells), stride):
        pieces += [", " if start else "[", *_nested(cells[start : start + stride], shape[1:])]
    return [*pieces, "]"]
