"""Turns a fixed number of words, fed as labels by position, into ids that the encoder looks up.

That is the form in which `label_fields` finds out whether they are only pooled.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tf2rank.encoding import steps
from tf2rank.encoding.interface import KEY, POSITION, Field, Form, Interface
from tf2rank.encoding.labels import indirect_labels
from tf2rank.evaluator import fold
from tf2rank.ir import build
from tf2rank.ir import nodes as ir
from tf2rank.ir.nodes import Constant, Input, Node, Side
from tf2rank.ir.program import Program
from tf2rank.ir.tensor import Array, Tensor
from tf2rank.ir.types import tensor_type
from tf2rank.ir.walk import postorder, substitute
from tf2rank.passes.gather import Gather

_ROW = "at"


class _Run(NamedTuple):
    """The values of a function of the word at some consecutive positions, stacked along a dimension."""

    by_position: Node
    positions: range
    dimension: str | None


def with_ids(
    program: Program, interface: Interface, field: Field, is_wanted: Callable[[Program, Interface], bool]
) -> tuple[Program, Interface]:
    """`is_wanted` sees the result with empty tables. Unless it accepts that, nothing changes."""
    stacks = _stacks(program, field)
    if not stacks:
        return program, interface
    tables = (node for node in postorder(run.by_position for run in stacks.values()) if isinstance(node, Constant))
    columns = (node.tensor.labels[node.type.mapped.index(KEY)] for node in tables if KEY in node.type.mapped)
    labels = list(dict.fromkeys(itertools.chain.from_iterable(columns)))
    step = steps.make(
        "lookup", field.step, keys=_keys(labels, field), values=np.arange(len(labels)), default=np.array(len(labels))
    )
    ids = replace(field, step=step, form=Form.DENSE, type=tensor_type("double", {"d0": step.width}), raw=None)
    changed = replace(interface, fields=tuple(ids if other is field else other for other in interface.fields))

    def gathered(table_of: Callable[[Node], Node]) -> Program:
        read = Input(ids.name, ids.type, ids.side)
        gathers = {
            stack: Gather(table_of(run.by_position), _ROW, build.rename(read, {"d0": str(run.dimension)})).to_node()
            for stack, run in stacks.items()
        }
        return program.with_roots(substitute(program.roots(), gathers))

    trial = gathered(lambda node: build.filled(0, {_ROW: len(labels) + 1, **node.type.indexed}, node.type.cell))
    if not labels or not is_wanted(trial, changed):
        return program, interface
    return gathered(lambda node: _table(node, labels)), changed


def _stacks(program: Program, field: Field) -> dict[Node, _Run]:
    """All that reads the field, if each is a function of one word, stacked for all positions."""
    by_position: set[Node] = set()
    runs: dict[Node, _Run] = {}
    stacks: dict[Node, _Run] = {}
    for node in postorder(program.roots()):
        if isinstance(node, Input) and node.name == field.name:
            by_position.add(node)
        elif by_position.isdisjoint(node.operands) and runs.keys().isdisjoint(node.operands):
            continue
        elif _keeps_positions_apart(node, by_position):
            by_position.add(node)
        elif (run := _run(node, by_position, runs)) is None:
            return {}
        else:
            is_whole = run.positions == range(field.step.width) and node.type.cell == run.by_position.type.cell
            (stacks if is_whole else runs)[node] = run
    return stacks if all(root not in runs and root not in by_position for root in program.roots()) else {}


def _keeps_positions_apart(node: Node, by_position: set[Node]) -> bool:
    def fits(operand: Node) -> bool:
        return operand in by_position or (operand.side == Side.CONSTANT and POSITION not in operand.type.names)

    is_plain = isinstance(node, ir.Call | ir.Map | ir.Merge | ir.Cast | ir.Reduce)
    return is_plain and POSITION in node.type.mapped and _ROW not in node.type.names and all(map(fits, node.operands))


def _run(node: Node, by_position: set[Node], runs: dict[Node, _Run]) -> _Run | None:
    if isinstance(node, ir.Slice) and node.operands[0] in by_position and not node.type.mapped:
        label = node.address.get(POSITION)
        is_one = len(node.address) == 1 and isinstance(label, str) and label.isdecimal()
        return _Run(node.operands[0], range(int(str(label)), int(str(label)) + 1), None) if is_one else None
    parts = [runs[operand] for operand in node.operands if operand in runs]
    if not isinstance(node, ir.Concat | ir.Create) or len(parts) < len(node.operands):
        return None
    source, added = parts[0].by_position, node.type.without(parts[0].by_position.type.indexed).indexed
    positions = range(parts[0].positions.start, parts[-1].positions.stop)
    if list(added.values()) != [len(positions)] or any(part.by_position is not source for part in parts):
        return None
    is_in_order = [place for part in parts for place in part.positions] == list(positions)
    return _Run(source, positions, *added) if is_in_order else None


def _keys(labels: Sequence[str], field: Field) -> Array:
    if field.step.dtype != "string":
        return np.array(list(map(int, labels)), field.step.dtype)
    indirect = indirect_labels(labels)
    return np.array([indirect.get(place, label.encode()) for place, label in enumerate(labels)], object)


def _table(by_position: Node, labels: list[str]) -> Node:
    """A row for each label, and a last one for all other words."""
    known = set(labels)
    words = [*labels, next(label for label in map(str, itertools.count()) if label not in known)]
    inputs = [node for node in postorder([by_position]) if isinstance(node, Input)]
    every = Tensor(inputs[0].type, np.ones(len(words), np.float32), (words, list(map(str, range(len(words))))))
    values = fold(substitute([by_position], dict.fromkeys(inputs, Constant(every)))[0])
    assert isinstance(values, Constant)
    rows = np.zeros((len(words), *values.type.shape), values.type.dtype)
    rows[list(map(int, values.tensor.labels[0]))] = values.tensor.cells
    with ir.originating_in(by_position.origin):
        return build.constant(rows, [_ROW, *values.type.indexed], values.type.cell)
