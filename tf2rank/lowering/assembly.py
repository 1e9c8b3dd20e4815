"""From the outputs' values to a Program and its interface."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tf2rank.encoding import interface, steps
from tf2rank.encoding.interface import Feature, Field, Form, Interface, Output, SignatureInput, Step
from tf2rank.evaluator import fold
from tf2rank.hir import scalars, sizes
from tf2rank.hir.assumptions import are_equally_long
from tf2rank.hir.axes import Dim, Filter, Loop, dims_of, has_rows, is_plain, length_of, loops_of, parts_of
from tf2rank.hir.builders.broadcasting import axes_for
from tf2rank.hir.builders.layout import as_computed, full, in_order, settled
from tf2rank.hir.builders.pairing import along
from tf2rank.hir.dtypes import EXACT_LIMIT, FLOATS
from tf2rank.hir.intervals import interval
from tf2rank.hir.items import within_own_rows
from tf2rank.hir.nodes import AMBIGUOUS, ROW, ROW_COUNT, loop_names, reads_batch
from tf2rank.hir.proofs import Scope
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.rewriting import simplify
from tf2rank.hir.values import Computed, Operand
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
from tf2rank.ir.program import Limit, Program
from tf2rank.ir.walk import inputs_of, substitute, users
from tf2rank.lowering.algebra import Lowering
from tf2rank.lowering.causes import Unlowerable, causes_in
from tf2rank.lowering.encoded import in_dims
from tf2rank.lowering.encoder import COMPUTED


class Check(NamedTuple):
    message: str
    holds: Node
    limit: Limit | None = None


class Assembly:
    def __init__(self, max_list_length: int, scope: Scope) -> None:
        """The scope says which rows are meant, where a batch has others too."""
        self._lowering, self._scope = Lowering(max_list_length), scope
        self._results: dict[str, Node] = {}
        self._precomputed: dict[str, Node] = {}
        self._outputs: list[Output] = []
        self._resolved: dict[str, dict[Step, Step]] = {"result": {}, "precomputed": {}}

    def add_output(self, name: str, value: Operand) -> None:
        tensor = by_rows(as_computed(value), is_output=True)
        dtype = "float32" if tensor.dtype == "bfloat16" else tensor.dtype  # NumPy has no bfloat16
        tensor = Computed(within_own_rows(tensor.node, self._scope), tensor.axes, dtype)
        if causes := causes_in(tensor.node):
            raise Unlowerable(causes)
        shape, dims, lowering = _shape(tensor), dims_of(tensor.axes), self._lowering
        is_large = dtype not in FLOATS and (dtype == "string" or not interval(tensor.node).fits_doubles)
        encoded = lowering.exactly(tensor.node, dtype) if is_large else None
        if encoded is None:
            cells = replace(tensor, node=lowering.lowered(tensor.node))
            node = build.cast(full(cells if list(dims) == sorted(dims) else in_order(cells)), tensor.cell)
            step = Step(COMPUTED, (), dtype, node.type.block_size, options={"node": node})
        else:
            step = in_dims(encoded, dims).step
        if AMBIGUOUS in tensor.node.free and dtype != "string":
            lowering.require_same_with_padding(tensor.node, name)
        self._outputs.append(Output(name, self._resolve(step, "result", name), dtype, shape))

    def _resolve(self, root: Step, op: str, name: str) -> Step:
        """Give the nodes that steps wait for a place in the Program: among its results, or its precomputed values."""
        done, nodes = self._resolved[op], self._results if op == "result" else self._precomputed
        for step in steps.steps_below([root], known=done):
            operands = tuple(done[operand] for operand in step.operands)
            if step.op == COMPUTED:
                key = name if name not in nodes else f"{name} ({len(nodes)})"
                nodes[key] = step.options["node"]
                done[step] = steps.make(op, name=key, dtype=step.dtype, width=step.width)
            else:
                done[step] = step if operands == step.operands else steps.make(step.op, *operands, **step.options)
        return done[root]

    def finish(
        self, checks: Sequence[Check], inputs: Mapping[str, SignatureInput], features: Mapping[str, Feature]
    ) -> tuple[Program, Interface]:
        lowering = self._lowering
        for message, holds, limit in checks:
            if (node := self._checkable(holds)) is None and limit:  # TensorFlow goes on, so a score would be wrong
                raise Refusal(f"tf2rank cannot tell from one row whether this is so: {message}.")
            if node is not None and not scalars.is_true(node):
                lowering.check(message, node, limit)

        fields = lowering.fields.by_name
        resolved: dict[str, Step] = {}
        while waiting := [field for name, field in fields.items() if name not in resolved]:
            resolved.update({field.name: self._resolve(field.step, "precomputed", "computed") for field in waiting})
        program = Program(self._results, lowering.checks, self._precomputed, limits=lowering.limits)
        program = program.with_roots(lowering.fields.shared(program.roots()))

        readers = users(program.roots())
        read = {node.name: node for node in readers if isinstance(node, Input)}
        order = {feature: place for place, feature in enumerate(features)}
        in_vespa = inputs_of(program.results.values())
        ranked = sorted(read, key=lambda name: (name not in in_vespa, order.get(fields[name].raw or "", len(order))))
        names = lowering.fields.final_names(ranked)
        final = tuple(
            replace(
                fields[old],
                name=new,
                step=resolved.get(old, fields[old].step),
                same_in_all_rows=not lowering.first_row_features.isdisjoint(steps.steps_below([fields[old].step])),
                approximate=_may_be_rounded(fields[old], read[old], readers),
            )
            for old, new in names.items()
        )
        renamed: dict[Node, Node] = {}
        for old, node in read.items():
            with originating_in(node.origin):
                renamed[node] = Input(names[old], node.type, node.side)
        return program.with_roots(substitute(program.roots(), renamed)), self._interface(final, inputs, features)

    def _checkable(self, holds: Node) -> Node | None:
        """None if it cannot be converted. A mere assertion is then left out, as it changes no score."""
        holds = simplify(holds, self._scope) if reads_batch(holds) else holds
        if loop_names(holds) or causes_in(holds):
            return None
        try:
            node = self._lowering.lowered(holds)
        except Refusal:
            return None
        return fold(node) if node.side == Side.CONSTANT else node

    def _interface(
        self, fields: tuple[Field, ...], inputs: Mapping[str, SignatureInput], features: Mapping[str, Feature]
    ) -> Interface:
        roots = [field.step for field in fields] + [output.step for output in self._outputs]
        used = {step.options["name"] for step in steps.steps_below(roots) if step.op == "feature"}
        if any(given.records and name in used for name, given in inputs.items()):
            raise Refusal("the model both parses its records and reads them as text. Export it with only one of them.")
        kept = tuple(feature for name, feature in features.items() if name in used)
        return Interface(tuple(inputs.values()), kept, fields, tuple(self._outputs))


def by_rows(value: Computed, is_output: bool = False) -> Computed:
    """With loops over the rows in the place of any others that are as long."""
    value = as_computed(settled(value))
    for number, axis in enumerate(value.axes):
        if is_plain(axis) or has_rows(axis):
            continue
        length, last = length_of(axis), axis[-1]
        is_in_groups = is_output and isinstance(last, Loop) and getattr(last.count, "op", "") == "floor_div"
        if is_in_groups and axis[0] == Loop(ROW, ROW_COUNT) and are_equally_long(length, sizes.linear(ROW_COUNT)):
            length = sizes.linear(ROW_COUNT)  # reshaped to [-1, n]: each row has one such group
        (target,) = axes_for([length])
        others = parts_of(value.axes[:number] + value.axes[number + 1 :])
        if has_rows(target) and not set(loops_of([target])) & set(others):
            value = along(value, number, target)
    return value


def _shape(tensor: Computed) -> tuple[tuple[interface.Axis, ...], ...]:
    if not all(is_plain(axis) or has_rows(axis) for axis in tensor.axes):
        raise Refusal(
            "its length differs from row to row, and Vespa needs a fixed size. Give it one, or pick other outputs "
            "with --output."
        )
    if any(part.length == 0 for part in parts_of(tensor.axes)):
        raise Refusal("it has no cells. Pick other outputs with --output.")
    return tuple(tuple(map(_name_of, axis)) or (1,) for axis in tensor.axes)


def _name_of(part: Dim | Loop | Filter) -> interface.Axis:
    return part.length if isinstance(part, Dim) else "batch" if getattr(part, "var", None) is ROW else "list"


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
