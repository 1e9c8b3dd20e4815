"""Finds the masks, weights and lengths by which a list is averaged.

They only say how to pool. Turned down to zero with everything else, they would make each mean 0 / 0.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from tf2rank.encoding.interface import Field, Form
from tf2rank.ir.nodes import Call, Input, Map, Node, Reduce, Side, Slice
from tf2rank.ir.walk import postorder
from tf2rank.passes.gradient import differentiable_operands

_NUMBERS = (Form.DENSE, Form.LIST)
_COMPARISONS = frozenset({"<", "<=", ">", ">="})
_OF_MASKS = frozenset({"min", "max", "sign"})


@dataclass
class Means:
    ids: set[Node] = field(default_factory=set)  # inputs that are looked up, and that mask their own padding
    weights: set[Node] = field(default_factory=set)  # inputs and masks that are summed to a divisor
    by_length: set[Node] = field(default_factory=set)  # divisions by an input that is the list's length


def find_means(score: Node, fields: Mapping[str, Field]) -> Means:
    finder = _Finder(score, fields)
    for node in finder.nodes:
        if finder.divides(node):
            finder.visit_division(node)
    return finder.means


def _functions(node: Node) -> set[str]:
    parts = postorder([node.body]) if isinstance(node, Map) else [node]
    return {part.function for part in parts if isinstance(part, Call)}


def _is_sum(node: Node) -> bool:
    if not isinstance(node, Reduce) or node.aggregator not in ("sum", "avg"):
        return False
    summed = node.operands[0].type
    return len(summed.mapped) > len(node.type.mapped) or summed.block_size > node.type.block_size


def _is_pooled(node: Node) -> bool:
    """A fixed number of rows is added up one by one."""
    first = node
    while isinstance(first, Call) and first.function == "+":
        first = first.operands[0]
    return _is_sum(node) or (first is not node and isinstance(first, Slice) and not first.type.is_scalar)


class _Finder:
    def __init__(self, score: Node, fields: Mapping[str, Field]) -> None:
        self.nodes, self.means, self._fields = list(postorder([score])), Means(), fields
        self._inputs: dict[Node, frozenset[Input]] = {}
        self._smooth: set[Node] = set()  # what follows a number smoothly
        self._addresses: set[Input] = set()
        self._masks: dict[Input, list[Node]] = {}  # by single number, its comparisons with positions
        self._factors: set[Input] = set()  # what is multiplied with other inputs' values
        for node in self.nodes:
            self._note(node)

    def _note(self, node: Node) -> None:
        if isinstance(node, Input):
            self._inputs[node] = frozenset([node])
            if self._fields[node.name].form in _NUMBERS:
                self._smooth.add(node)
            return
        parts = {self._inputs[operand] for operand in node.operands} - {frozenset()}
        inputs = self._inputs[node] = next(iter(parts)) if len(parts) == 1 else frozenset().union(*parts)
        functions = _functions(node)
        if not self._smooth.isdisjoint(differentiable_operands(node)) and functions != {"sign"}:
            self._smooth.add(node)
        if isinstance(node, Slice) and node.operands[0].side == Side.CONSTANT and len(inputs) == 1:
            self._addresses |= inputs
        if functions & _COMPARISONS and len(inputs) == 1 and node.type.block_size > 1:
            for one in (one for one in inputs if not one.type.mapped and one.type.block_size == 1):
                self._masks.setdefault(one, []).append(node)
        if len(parts) > 1 and ("*" in functions or isinstance(node, Map)):
            self._factors.update(*(part for part in parts if len(part) == 1))

    def divides(self, node: Node) -> bool:
        return "/" in _functions(node) and any(map(self._inputs.__getitem__, node.operands[-1:]))

    def visit_division(self, node: Node) -> None:
        for part in self._chain(node.operands[-1]):
            if _is_sum(part):
                self._visit_count(part.operands[0], self._inputs[node])
                return
            if isinstance(part, Input) and self._is_length(part, node.operands[0]):
                self.means.by_length.add(node)
                self.means.weights.update(self._masks.get(part, ()))

    def _chain(self, node: Node) -> Iterator[Node]:
        """The node and what it is made of, for as long as that is one thing: as in max(count, 1)."""
        while True:
            yield node
            below = {operand for operand in differentiable_operands(node) if self._inputs[operand]}
            if len(below) != 1:
                return
            node = below.pop()

    def _is_length(self, divisor: Input, dividend: Node) -> bool:
        if divisor in self._masks:
            return True
        is_count = divisor.type.block_size == 1 and "int" in self._fields[divisor.name].step.dtype
        return is_count and dividend not in self._smooth and any(map(_is_pooled, self._chain(dividend)))

    def _visit_count(self, items: Node, of_mean: frozenset[Input]) -> None:
        numbers = [one for one in self._inputs[items] if one in self._smooth]
        if len(numbers) != 1:
            return
        [number] = numbers
        used = set().union(*(_functions(node) for node in postorder([items]) if self._inputs[node]))
        if number in self._addresses and (items not in self._smooth or used <= _OF_MASKS):
            self.means.ids.add(number)
        elif items not in self._smooth:
            self.means.weights.add(items)
        elif number in self._factors and not any(map(_is_sum, postorder([items]))):
            has_labels = any(one not in self._smooth for one in of_mean)
            if used <= _OF_MASKS or (items.type.mapped and has_labels and "exp" not in used):
                self.means.weights.add(number)
