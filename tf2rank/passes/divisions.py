"""Finds divisions by a count that is 0 for an empty list, such as a masked mean without a guard.

TensorFlow often hides the NaN, as its fused Relu turns it into 0, so the model's authors may never have seen it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from tf2rank.encoding.interface import Interface
from tf2rank.errors import ExpressionError, InputError
from tf2rank.evaluator import evaluate_rows
from tf2rank.ir.nodes import Call, Cast, Create, Input, Node, Reduce, Rename, Side, Slice
from tf2rank.ir.program import Program
from tf2rank.ir.tensor import Array, MappedRows, Rows
from tf2rank.ir.walk import inputs_of, postorder, rebuilt

if TYPE_CHECKING:
    from tf2rank.encoding.encoder import Encoder

_PADDINGS = (0, -1, 1)  # of ids, and the value of a mask that marks the padding


def unguarded_divisions(program: Program, interface: Interface) -> list[str]:
    """A warning for each node whose division makes a result NaN or infinite on a row of empty lists."""
    roots = [*program.results.values(), *program.precomputed.values()]
    integers = {field.name for field in interface.fields if "float" not in field.step.dtype}
    divisions = [node for node in postorder(roots) if _is_division(node) and _is_count(node.operands[1], integers)]
    found: dict[str, None] = {}
    for fields in _empty_rows(program, interface, divisions) if divisions else ():
        with suppress(ExpressionError):  # too large to try
            found.update({division.origin: None for division in _harmful(roots, divisions, fields)})
    return [
        f"node {origin!r} divides by a sum that is 0 when a list is empty or all padding, and the score is then NaN "
        "or infinite in Vespa, even where TensorFlow's fused kernels give a number. Divide with tf.math.divide_no_nan, "
        "or make sure that no such document or query occurs."
        for origin in found
    ]


def _is_division(node: Node) -> bool:
    return isinstance(node, Call) and node.function == "/" and not node.free


def _is_count(divisor: Node, integers: set[str]) -> bool:
    """Whether it is 0 when some sums or integers are. An epsilon, a clamp or a softmax's exponentials rule that out."""
    waiting, seen = [divisor], set()
    while waiting:
        node = waiting.pop()
        if node in seen or node.side == Side.CONSTANT:
            continue
        seen.add(node)
        match node:
            case Input(name) if name in integers:
                return True
            case Reduce((terms,), "sum" | "count", _) if terms.type.mapped or terms.type.block_size > 1:
                if terms.type.mapped or not (isinstance(terms, Call) and terms.function == "exp"):
                    return True
            case Call("+", operands) if all(operand.side for operand in operands):
                waiting += operands
            case Call("*" | "sqrt" | "fabs" | "min", _) | Cast() | Rename() | Create() | Reduce() | Slice():
                waiting += node.operands
    return False


def _empty_rows(program: Program, interface: Interface, divisions: Sequence[Node]) -> Iterator[Mapping[str, Rows]]:
    """The fields of each row that the model accepts, in which all that the divisors read is empty or padding."""
    from tf2rank.encoding.encoder import Encoder
    from tf2rank.encoding.steps import steps_below

    read = inputs_of(division.operands[1] for division in divisions)
    steps = steps_below(field.step for field in interface.fields if field.name in read)
    emptied = {step.options["name"] for step in steps if step.op == "feature"}
    encoder = Encoder(interface, program.precomputed)
    for padding in _PADDINGS:
        with suppress(InputError):
            fields = _encoded(encoder, emptied, padding)
            if all(holds.all() for holds in _cells(list(program.checks.values()), fields)):
                yield fields


def _encoded(encoder: Encoder, emptied: set[str], padding: int) -> dict[str, Rows]:
    from tf2rank.encoding.batch import Batch
    from tf2rank.encoding.column import DTYPES, Column
    from tf2rank.encoding.nested import stored_feature

    columns = {}
    for feature in map(stored_feature, encoder.interface.features):
        number = padding if feature.name in emptied else int("float" in feature.dtype)
        value = np.array(b"", object) if feature.dtype == "string" else np.array(number).astype(DTYPES[feature.dtype])
        cells = np.full((int(not feature.is_list), feature.width), value)
        columns[feature.name] = Column(cells, np.zeros(2, np.intp) if feature.is_list else None)
    return encoder.fields(Batch(1, columns), [field.name for field in encoder.interface.fields])


def _harmful(roots: Sequence[Node], divisions: Sequence[Node], fields: Mapping[str, Rows]) -> list[Node]:
    """Those that divide by 0, and that spoil more cells of the results than are spoiled with all of them guarded."""

    def spoiled(unguarded: Sequence[Node]) -> int:
        results = _cells(_guarded(roots, set(by_zero).difference(unguarded)), fields)
        return sum(int(np.count_nonzero(~np.isfinite(values))) for values in results)

    divisors = _cells([division.operands[1] for division in divisions], fields)
    by_zero = [division for division, divisor in zip(divisions, divisors, strict=True) if not divisor.all()]
    by_origin = {division.origin: division for division in reversed(by_zero)}  # one turn of a loop stands for all
    if not by_zero or spoiled(by_zero) <= (baseline := spoiled([])):
        return []
    return [division for division in reversed(by_origin.values()) if spoiled([division]) > baseline]


def _cells(nodes: Sequence[Node], fields: Mapping[str, Rows]) -> list[Array]:
    return [rows.cells if isinstance(rows, MappedRows) else rows for rows in evaluate_rows(nodes, fields)]


def _guarded(roots: Sequence[Node], divisions: set[Node]) -> list[Node]:
    done: dict[Node, Node] = {}
    for node in postorder(roots):
        operands = [done[operand] for operand in node.operands]
        if node in divisions:
            operands[1] = operands[1] + Call("!", operands[1])
        done[node] = rebuilt(node, operands)
    return [done[root] for root in roots]
