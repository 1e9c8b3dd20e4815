"""Which number to rank by."""

import re

import numpy as np

from tf2rank.encoding.interface import Interface, Output, row_shape
from tf2rank.errors import ConversionError
from tf2rank.ir.nodes import Node, Number, Slice, originating_in
from tf2rank.ir.program import Program
from tf2rank.passes.score_hints import score_hints

_INDEXED = re.compile(r"(.*)\[\s*(-?\d{1,9}(?:\s*,\s*-?\d{1,9})*)\s*\]\s*", re.DOTALL)


def score_node(program: Program, interface: Interface, choice: str | None) -> Node | None:
    """The cell that `choice` names, as OUTPUT or OUTPUT[INDEX]. Without one: the only cell, if there is only one."""
    outputs = {output.name: output for output in interface.outputs}
    if choice is None:
        (only, *others) = outputs.values()
        return _result(program, only) if not others and only.step.width == 1 and only.step.op == "result" else None
    indexed = None if choice in outputs else _INDEXED.fullmatch(choice)
    name, index = (indexed[1], [int(part) for part in indexed[2].split(",")]) if indexed else (choice, [])
    if name not in outputs:
        raise ConversionError(
            f"there is no output {name!r} to score by. Choose from: {', '.join(score_hints(program, interface))}"
        )
    result = _result(program, outputs[name])
    cells = np.arange(result.type.block_size).reshape(row_shape(outputs[name]))
    try:
        # One index counts through all of a row's cells; several follow the output's axes.
        (cell,) = (cells.ravel()[index] if len(index) == 1 else cells[tuple(index)]).ravel()
    except (IndexError, ValueError):
        raise ConversionError(
            f"{choice!r} is not one number: each row of {name!r} has the shape {list(cells.shape)}. "
            f"Pick a cell, such as '{name}[0]'."
        ) from None
    if result.type.is_scalar:
        return result
    with originating_in(result.origin):
        return Slice(
            result, dict(zip(result.type.names, map(Number, np.unravel_index(cell, result.type.shape)), strict=True))
        )


def _result(program: Program, output: Output) -> Node:
    if output.step.op != "result":
        raise ConversionError(f"output {output.name!r} holds labels or ids, and a score is a number. Pick another.")
    return program.results[output.step.options["name"]]
