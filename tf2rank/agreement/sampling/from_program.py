"""Hints from the Program: normalisation constants, thresholds, table sizes and the labels of mapped constants."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tf2rank.agreement.coverage.sites import tables_of_labels, without_negation
from tf2rank.agreement.mentions import Mentions
from tf2rank.agreement.sampling.from_steps import StepHints
from tf2rank.agreement.sampling.hints import Hints
from tf2rank.encoding.interface import POSITION, Field, Form, Interface
from tf2rank.evaluator import evaluate_rows, fold
from tf2rank.ir import nodes as ir
from tf2rank.ir.program import Program
from tf2rank.ir.tensor import Array
from tf2rank.ir.types import TensorType
from tf2rank.ir.walk import postorder

_MOST_CELLS = 1 << 18  # in a value that is followed
_ROUNDING = ("floor", "ceil")


class _Value(NamedTuple):
    """The traces of a node's cells, or the cells themselves if it is a constant. Mapped dimensions are left out."""

    cells: Array
    is_traced: bool


class ProgramHints:
    def __init__(
        self, program: Program, interface: Interface, hints: Hints, steps: StepHints, mentions: Mentions
    ) -> None:
        self._hints, self._steps, self._mentions = hints, steps, mentions
        self._fields = {field.name: field for field in interface.fields}
        order = postorder(program.roots())
        for step, _, keys, _ in tables_of_labels(order, interface):
            steps.add_words(step, keys)
        self._values: dict[ir.Node, _Value] = {}
        self._lists: dict[ir.Node, list[str]] = {}  # the features along a node's positions
        self._is_check = set(postorder(program.checks.values())).difference(postorder(program.results.values()))
        with np.errstate(all="ignore"):
            for node in order:
                self._note_lists(node)
                traces = self._trace(node) if node.type.block_size <= _MOST_CELLS else None
                if traces is not None and traces.any():
                    self._values[node] = _Value(traces, True)

    def _note_lists(self, node: ir.Node) -> None:
        if POSITION in node.type.mapped:
            own = self._steps.features[self._fields[node.name].step] if isinstance(node, ir.Input) else []
            self._lists[node] = list(dict.fromkeys(own + [n for o in node.operands for n in self._lists.get(o, [])]))
            if len(node.operands) > 1:
                self._hints.belong_together(self._lists[node])

    def _trace(self, node: ir.Node) -> Array | None:
        if isinstance(node, ir.Input):
            return self._of_field(node, self._fields[node.name])
        if isinstance(node, ir.If) and self._mentions.has_trees:
            self._note_tree(node)
        if not any(operand in self._values for operand in node.operands):
            return None
        if isinstance(node, ir.Slice):
            self._note_positions(node)
        if node.free:
            return self._within_generate(node)
        if isinstance(node, ir.Call | ir.Map | ir.Member | ir.If):
            operands = [self._operand(operand, node.type) for operand in node.operands]
            traces = (
                self._of_lambda(node, operands) if isinstance(node, ir.Map) else self._cellwise(node, node, operands)
            )
            return None if traces is None else np.broadcast_to(traces, node.type.shape)
        return self._moved(node)

    def _of_field(self, node: ir.Input, field: Field) -> Array | None:
        is_numeric = field.form in (Form.DENSE, Form.LIST)
        return np.resize(self._steps.traces[field.step], node.type.shape) if is_numeric else None

    def _operand(self, node: ir.Node, within: TensorType) -> _Value | None:
        """With an axis for each indexed dimension of the node that reads it."""
        value = self._values.get(node)
        if value is None and node.side == ir.Side.CONSTANT and not node.free and not node.type.mapped:
            folded = fold(node)
            cells = folded.tensor.cells if isinstance(folded, ir.Constant) else getattr(folded, "value", np.nan)
            value = _Value(np.asarray(cells, np.float64), False)
        if value is None or value.cells.size != node.type.block_size:
            return None
        return value._replace(cells=value.cells.reshape([node.type.indexed.get(name, 1) for name in within.indexed]))

    def _of_lambda(self, node: ir.Map, arguments: Sequence[_Value | None]) -> Array | None:
        values: dict[ir.Node, _Value | None] = {}
        for inner in postorder([node.body]):
            if isinstance(inner, ir.Parameter):
                values[inner] = arguments[inner.position]
            elif isinstance(inner, ir.Number):
                values[inner] = _Value(np.array(inner.value), False)
            else:
                traces = self._cellwise(inner, node, [values[operand] for operand in inner.operands])
                values[inner] = None if traces is None else _Value(traces, True)
        result = values[node.body]
        return result.cells if result and result.is_traced else None

    def _cellwise(self, node: ir.Node, outer: ir.Node, operands: Sequence[_Value | None]) -> Array | None:
        traced = [value.cells for value in operands if value and value.is_traced]
        constants = [value.cells for value in operands if value and not value.is_traced]
        function, hints = getattr(node, "function", None), self._hints
        if not traced:
            return None
        if isinstance(node, ir.If):  # a default for a missing value, or a clamp
            branches = [value.cells for value in operands[1:] if value and value.is_traced]
            return hints.either(branches[0], branches[-1]) if branches else None
        if function == "+" and len(traced) == 2:  # the two halves of a select
            return hints.either(traced[0], traced[1])
        if isinstance(node, ir.Member):
            hints.compared(traced[0][..., None], np.array(node.values))
        elif function == "isNan" or (function in ("==", "!=") and len(traced) == 2 and (traced[0] == traced[1]).all()):
            if self._mentions.tests_for_nan(outer.origin):
                hints.tested_for_nan(traced[0])
        elif function in ("log", "log10", "sqrt"):
            hints.must_be_positive(traced[0])
        elif function in _ROUNDING:
            return traced[0]
        elif constants and (function in ir.COMPARISONS or function in ("min", "max")):
            if outer in self._is_check and function == "<" and operands[0] and operands[0].is_traced:
                hints.indexes(traced[0], float(constants[0].min()) if constants[0].min() > 1 else np.inf)
            hints.compared(traced[0], constants[0])
            return traced[0] if function in ("min", "max") else None
        elif constants:
            return self._affine(function, traced[0], constants[0], bool(operands[0] and operands[0].is_traced))
        return None

    def _affine(self, function: str | None, traces: Array, constant: Array, is_first: bool) -> Array | None:
        if np.broadcast(traces, constant).size > traces.size:  # a layer's weights, and no normalisation
            return None
        forms: Mapping[str | None, tuple[Array | float, Array | float]] = {
            "+": (1, constant),
            "-": (1, -constant) if is_first else (-1, constant),
            "*": (constant, 0),
            "/": (1 / constant if is_first else 0, 0),
        }
        return self._hints.scaled(traces, *forms[function]) if function in forms else None

    def _note_tree(self, node: ir.If) -> None:
        """In a decision tree, NaN means missing."""
        if (value := _tested_by(node)) in self._values:
            self._hints.tested_for_nan(self._values[value].cells)

    def _note_positions(self, node: ir.Slice) -> None:
        for name, position in node.address.items():
            if isinstance(position, ir.Node) and position in self._values and name in node.operands[0].type.indexed:
                self._hints.indexes(self._values[position].cells.ravel(), node.operands[0].type.indexed[name])

    def _within_generate(self, node: ir.Node) -> Array | None:
        """Here a value stands for all the cells that it may be."""
        traces = np.concatenate([self._values[o].cells.ravel() for o in node.operands if o in self._values])
        function = getattr(node, "function", None)
        for other in node.operands if function in ir.COMPARISONS else ():
            if isinstance(other, ir.Index):
                self._hints.compared(traces[:, None], np.array([0.0, other.size - 1]))
            elif isinstance(other, ir.Number):
                self._hints.compared(traces, other.value)
        is_read = isinstance(node, ir.Slice) and node.operands[0] in self._values
        return (
            np.unique(traces) if is_read or function in (*_ROUNDING, "min", "max") or isinstance(node, ir.If) else None
        )

    def _moved(self, node: ir.Node) -> Array | None:
        """Where cells only change places, the evaluator moves the traces as it would the cells."""
        sources = node.operands
        if isinstance(node, ir.Generate) and isinstance(body := node.operands[0], ir.Slice):
            sources = body.operands[:1]
            if any(position.side != ir.Side.CONSTANT for position in body.operands[1:]):
                return None
        elif isinstance(node, ir.Slice) and all(o.side == ir.Side.CONSTANT for o in node.operands[1:]):
            sources = node.operands[:1]
        elif isinstance(node, ir.Cast) or (
            isinstance(node, ir.Reduce) and node.operands[0].type.block_size == node.type.block_size
        ):
            cells = self._values[node.operands[0]].cells
            return cells.reshape(node.type.shape) if cells.size == node.type.block_size else None
        elif not isinstance(node, ir.Rename | ir.Concat | ir.Create):
            return None
        if node.type.mapped or any(source.type.mapped or source.free for source in sources):
            return None
        known = {
            source: (self._values[source].cells if source in self._values else np.zeros(source.type.shape))[
                None
            ].astype(source.type.dtype)
            for source in sources
        }
        return np.asarray(evaluate_rows([node], {}, known)[0])[0, ...].astype(np.intp)


def _tested_by(fork: ir.If) -> ir.Node | None:
    test = without_negation(fork.operands[0])
    if isinstance(test, ir.Call) and test.function in ("<", ">=") and isinstance(test.operands[1], ir.Number):
        return test.operands[0]
    return test.operands[0] if isinstance(test, ir.Member) else None
