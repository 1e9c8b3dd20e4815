"""The printer for .model files, which Vespa's Java model evaluator runs. It has faults that rank profiles do not meet.

They lie in how one function's value reaches another, and several give a wrong number without any error.
"""

from collections.abc import Collection, Mapping

from tf2rank.ir.nodes import Call, Constant, Generate, Input, Map, Node, Parameter, Reduce, Slice
from tf2rank.ir.walk import postorder
from tf2rank.vespa.expression.printer import Piece, Printer


class _JavaPrinter(Printer):
    def _membership(self, node: Node) -> list[Piece]:
        """A function's value equals no number until some arithmetic has been done on it."""
        tested, values = super()._membership(node)
        return ["(", tested, " * 1.0)", values]

    def _call(self, node: Call) -> list[Piece]:
        """A function on the right of a number is taken for a number."""
        if node.operands[0].type.is_scalar and not node.type.is_scalar:
            joined = Map(node.operands, Call(node.function, Parameter(0), Parameter(1)))
            return ["(", *self._with_lambda(joined), ")"]
        return super()._call(node)


class StatelessPrinter(_JavaPrinter):
    def __init__(
        self,
        names: Mapping[Node, str],
        taken: Collection[str],
        outputs: Collection[Node],
        swapped: Collection[Node] = (),
    ) -> None:
        super().__init__({node: _with_type(node, text) for node, text in names.items()}, taken, swapped)
        self._in_generates = _JavaPrinter(names, taken, swapped)
        self._outputs = outputs
        self._inputs = {node.name: node for node in names if isinstance(node, Input)}

    def function_body(self, root: Node, text: str) -> str:
        # The API can call only a function that names every input of the model.
        if root in self._outputs and (unused := self._unused_inputs(root)):
            text = f"({text}) + if(reduce(1.0, sum), 0.0, {' + '.join(f'reduce({name}, count)' for name in unused)})"
        elif isinstance(root, Reduce | Slice):
            return text
        # Arithmetic overwrites a plain number that a function returned, and the optimiser of trees reads the wrong
        # variables when another function calls them. A tensor without dimensions is safe from both.
        return f"reduce({text}, sum)" if root.type.is_scalar else text

    def _unused_inputs(self, root: Node) -> list[str]:
        used = {node.name for node in postorder([root]) if isinstance(node, Input)}
        return [self._names[node] for name, node in self._inputs.items() if name not in used]

    def _pieces(self, node: Node) -> list[Piece]:
        if isinstance(node, Generate):
            return [self._in_generates.definition(node)]  # types are not checked in there, and it runs for each cell
        return super()._pieces(node)


def _with_type(node: Node, reference: str) -> str:
    """Deploy takes every function that is called for a scalar. Multiplying by ones tells it the type."""
    if node.type.is_scalar or node.type.mapped or isinstance(node, Constant | Input):
        return reference
    typed = f"({reference} * {node.type.decayed()}(1.0))"
    return typed if node.type == node.type.decayed() else f"cell_cast({typed}, {node.type.cell})"
