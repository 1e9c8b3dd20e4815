"""From the outputs' values to a Program and its interface."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tf2rank.encoding import interface, steps
from tf2rank.encoding.interface import Field, Form, Interface, Output, Step
from tf2rank.encoding.released import released_limits
from tf2rank.evaluator import fold
from tf2rank.hir.axes import Dim, RowPart, dims_of, parts_of
from tf2rank.hir.builders.layout import as_computed, full, in_order
from tf2rank.hir.nodes import EXAMPLE_NUMBER, POSITION_NUMBER, ROW_NUMBER
from tf2rank.hir.refusal import CrossRow, Refusal
from tf2rank.hir.values import EXACT_LIMIT, FLOATS, Computed, Known, Value
from tf2rank.importer.tensorflow.context import Context
from tf2rank.ir import build
from tf2rank.ir.nodes import (
    COMPARISONS,
    Call,
    Cast,
    Concat,
    Constant,
    Create,
    Generate,
    Input,
    Node,
    Number,
    Rename,
    Side,
    Slice,
    originating_in,
)
from tf2rank.ir.program import Program
from tf2rank.ir.walk import inputs_of, substitute, users
from tf2rank.lowering.bounds import bounds
from tf2rank.lowering.expand import Expansion
from tf2rank.lowering.places import SYMBOLS, Region, reads_symbols
from tf2rank.lowering.recover import COMPUTED, exact_step


class Assembly:
    def __init__(self, context: Context, max_list_length: int) -> None:
        self._context = context
        self.expansion = Expansion(max_list_length, Region.of_examples() if context.has_example_lists else None)
        self._results: dict[str, Node] = {}
        self._precomputed: dict[str, Node] = {}
        self._outputs: list[Output] = []
        self._resolved: dict[str, dict[Step, Step]] = {"result": {}, "precomputed": {}}

    def add_output(self, name: str, value: Value) -> None:
        if not isinstance(value, Known | Computed):
            raise Refusal(f"it is {value.description}, and an output must be a tensor. Pick others with --output.")
        tensor = as_computed(value)
        tensor = replace(tensor, dtype="float32") if tensor.dtype == "bfloat16" else tensor  # NumPy has no bfloat16
        shape = _shape(tensor)
        step = exact_step(tensor.node, tensor.dtype, dims_of(tensor.axes)) if tensor.dtype not in FLOATS else None
        span = bounds(step) if step else None
        if step is None or (span and max(-span[0], span[1]) < EXACT_LIMIT):
            names = list(dims_of(tensor.axes))
            node = full(tensor if names == sorted(names) else in_order(tensor))
            step = Step(
                COMPUTED, (), tensor.dtype, node.type.block_size, options={"node": build.cast(node, tensor.cell)}
            )
        self._outputs.append(Output(name, self._resolve(step, "result", name), tensor.dtype, shape))

    def _resolve(self, root: Step, op: str, name: str) -> Step:
        """Give the nodes that steps wait for a place in the Program: among its results, or its precomputed values."""
        done, nodes = self._resolved[op], self._results if op == "result" else self._precomputed
        for step in steps.steps_below([root], known=done):
            operands = tuple(done[operand] for operand in step.operands)
            if step.op == COMPUTED:
                node = self.expansion.expand(step.options["node"])
                if self._context.has_example_lists and reads_symbols(node):
                    raise Refusal(
                        "it depends on an example's place in its list, or on the length of its list, while Vespa "
                        "scores each document alone. Export a univariate scorer, or its signature for single "
                        "tf.Examples, and move that step to Vespa's global phase."
                    )
                if _reads_place(node):
                    raise CrossRow("depends on a row's place in the batch, or an item's in a padded list")
                key = name if name not in nodes else f"{name} ({len(nodes)})"
                nodes[key] = node
                done[step] = steps.make(op, name=key, dtype=step.dtype, width=step.width)
            else:
                done[step] = step if operands == step.operands else steps.make(step.op, *operands, **step.options)
        return done[root]

    def finish(self, checks: Mapping[str, Node], with_checks: bool = True) -> tuple[Program, Interface]:
        expanded = {message: self._checkable(holds) for message, holds in checks.items()}
        for node, message, holds in self._context.checks_of_nodes if with_checks else ():
            if self.expansion.has_reached(node) and (checked := self._checkable(holds)) is not None:
                earlier = expanded.get(message)
                expanded[message] = checked if earlier is None else earlier * checked
        kept = {message: holds for message, holds in (expanded | self.expansion.checks).items() if holds is not None}

        fields = self.expansion.fields.by_name
        resolved: dict[str, Step] = {}
        while waiting := [field for name, field in fields.items() if name not in resolved]:
            resolved.update({field.name: self._resolve(field.step, "precomputed", "computed") for field in waiting})
        program = Program(self._results, kept, self._precomputed, limits=released_limits(kept))
        program = program.with_roots(self.expansion.finish(program.roots()))

        readers = users(program.roots())
        read = {node.name: node for node in readers if isinstance(node, Input)}
        order = {feature: place for place, feature in enumerate(self._context.features)}
        in_vespa = inputs_of(program.results.values())
        ranked = sorted(read, key=lambda name: (name not in in_vespa, order.get(fields[name].raw or "", len(order))))
        names = self.expansion.fields.final_names(ranked)
        final = tuple(
            replace(
                fields[old],
                name=new,
                step=resolved.get(old, fields[old].step),
                same_in_all_rows=old in self.expansion.read_from_first_row,
                approximate=_may_be_rounded(fields[old], read[old], readers),
            )
            for old, new in names.items()
        )
        renamed: dict[Node, Node] = {}
        for old, node in read.items():
            with originating_in(node.origin):
                renamed[node] = Input(names[old], node.type, node.side)
        return program.with_roots(substitute(program.roots(), renamed)), self._interface(final)

    def _checkable(self, holds: Node) -> Node | None:
        """An assertion that cannot be converted is left out, as it changes no score."""
        known_problems = len(self.expansion.problems)
        node = self.expansion.expand(holds)
        failed = len(self.expansion.problems) > known_problems or _reads_place(node)
        del self.expansion.problems[known_problems:]
        node = fold(node) if not failed and node.side == Side.CONSTANT else node
        return None if failed or (isinstance(node, Number) and node.value) else node

    def _interface(self, fields: tuple[Field, ...]) -> Interface:
        roots = [field.step for field in fields] + [output.step for output in self._outputs]
        used = {step.options["name"] for step in steps.steps_below(roots) if step.op == "feature"}
        features = tuple(feature for name, feature in self._context.features.items() if name in used)
        if any(given.records and name in used for name, given in self._context.inputs.items()):
            raise Refusal("the model both parses its records and reads them as text. Export it with only one of them.")
        return Interface(tuple(self._context.inputs.values()), features, fields, tuple(self._outputs))


def _reads_place(node: Node) -> bool:
    return (
        not inputs_of([node])
        .keys()
        .isdisjoint(place.name for place in (ROW_NUMBER, EXAMPLE_NUMBER, POSITION_NUMBER, *SYMBOLS))
    )


def _shape(tensor: Computed) -> tuple[tuple[interface.Axis, ...], ...]:
    parts = parts_of(tensor.axes)
    if not all(isinstance(part, Dim | RowPart) for part in parts):
        raise Refusal(
            "its length differs from row to row, and Vespa needs a fixed size. Give it one, or pick other outputs "
            "with --output."
        )
    if any(part.length == 0 for part in parts):
        raise Refusal("it has no cells. Pick other outputs with --output.")
    return tuple(
        tuple(part.length if isinstance(part, Dim) else part.name for part in axis if isinstance(part, Dim | RowPart))
        or (1,)
        for axis in tensor.axes
    )


def _may_be_rounded(field: Field, node: Node, readers: Mapping[Node, Sequence[Node]]) -> bool:
    """Whether a double is as good as the 64-bit integer for all that is done with the field."""
    if field.form not in (Form.DENSE, Form.LIST) or not field.step.dtype.endswith("int64"):
        return False
    waiting, seen = [node], {node}
    while waiting:
        value = waiting.pop()
        exact_readers = [reader for reader in readers[value] if not _ignores_low_bits(reader, value)]
        if not readers[value] or not all(isinstance(reader, _MOVES) for reader in exact_readers):
            return False
        waiting += [reader for reader in exact_readers if reader not in seen]
        seen.update(exact_readers)
    return True


_MOVES = Rename | Concat | Generate | Create | Slice


def _ignores_low_bits(reader: Node, value: Node) -> bool:
    """It makes the value a float, compares it with small numbers or takes it as a position."""
    match reader:
        case Cast() | Create():
            return reader.type.cell == "float"
        case Call(function, operands) if function in COMPARISONS:
            numbers = [
                o.value if isinstance(o, Number) else o.tensor.cells
                for o in operands
                if isinstance(o, Number | Constant)
            ]
            return any(np.abs(cells).max() < EXACT_LIMIT for cells in numbers)
    return isinstance(reader, Slice) and reader.operands[0] is not value
