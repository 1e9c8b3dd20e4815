"""The syntax of tensors: types, generates, literals and slices."""

import math
from collections.abc import Mapping, Sequence
from typing import TypeAlias, cast

import numpy as np

from tf2rank import limits
from tf2rank.errors import ExpressionError
from tf2rank.ir import nodes as ir
from tf2rank.ir.cells import to_cells
from tf2rank.ir.nodes import Node
from tf2rank.ir.tensor import Tensor
from tf2rank.ir.types import CELL_TYPES, CellType, Dimension, TensorType, tensor_type
from tf2rank.vespa.expression.parser.reader import Reader, Reading
from tf2rank.vespa.expression.parser.tokens import is_number, is_string, is_word, number_of

_Address: TypeAlias = Mapping[str, str | int]

_MOST_UNWRITTEN_CELLS = 1 << 20  # zeros that a literal leaves out


def read_type(reader: Reader) -> tuple[TensorType, list[Dimension]]:
    """The type, and its dimensions in the order in which they are written."""
    cell = "double"
    if reader.skip("<"):
        cell = reader.one_of(CELL_TYPES)
        reader.expect(">")
    reader.expect("(")
    written: list[Dimension] = []
    while not written or reader.skip(","):
        name = reader.name()
        mapped = reader.one_of(("[", "{")) == "{"
        written.append(Dimension(name, None if mapped else _integer(reader.take())))
        reader.expect("}" if mapped else "]")
    reader.expect(")")
    if len(written) > limits.MAX_DIMENSIONS:
        raise ExpressionError(f"a tensor has more than the limit of {limits.MAX_DIMENSIONS} dimensions")
    return tensor_type(cast(CellType, cell), written), written


def _integer(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise ExpressionError(f"expected a whole number but found {text[:40]!r}")
    return int(text)


def _within(position: float, name: str, size: int) -> int:
    if not -1 < position < size:
        raise ExpressionError(f"position {position:g} is outside the dimension {name}[{size}]")
    return int(position)


def read_tensor(reader: Reader) -> Reading[Node]:
    """What follows the word `tensor`."""
    reader.require_tensors_allowed("a tensor")
    result_type, written = read_type(reader)
    if not reader.skip(":"):
        indexes = {name: ir.Index(name, size) for name, size in result_type.indexed.items()}
        body = yield from reader.in_parentheses(reader.scope._replace(names={**reader.scope.names, **indexes}))
        return ir.Generate(result_type, body)
    literal = _Literal(result_type)
    if reader.peek() == "{" and reader.peek(1) in ("{", "}"):
        yield from _addressed_cells(reader, literal)
    else:
        yield from _nested_cells(reader, literal, written, {})
    return literal.node()


class _Literal:
    def __init__(self, literal_type: TensorType) -> None:
        self.type = literal_type
        self._blocks: dict[tuple[str | int, ...], int] = {} if literal_type.mapped else {(): 0}
        self._cells: dict[int, Node] = {}

    def set(self, address: _Address, cell: Node) -> None:
        position = self._blocks.setdefault(tuple(address[name] for name in self.type.mapped), len(self._blocks))
        for name, size in self.type.indexed.items():
            position = position * size + int(address[name])
        self._cells[position] = cell

    def node(self) -> Node:
        count = len(self._blocks) * self.type.block_size
        if max(count, self.type.block_size) > len(self._cells) + _MOST_UNWRITTEN_CELLS:
            raise ExpressionError(f"a literal may leave out at most {_MOST_UNWRITTEN_CELLS:,} cells of {self.type}")
        labels = tuple([str(block[column]) for block in self._blocks] for column in range(len(self.type.mapped)))
        numbers = [cell.value for cell in self._cells.values() if isinstance(cell, ir.Number)]
        if len(numbers) < len(self._cells):
            zero = ir.Number(0)
            return ir.Create(self.type, [self._cells.get(position, zero) for position in range(count)], labels)
        cells = np.zeros(count, self.type.dtype)
        cells[list(self._cells)] = to_cells(numbers, self.type.cell)
        shape = (len(self._blocks), *self.type.shape) if labels else self.type.shape
        return ir.Constant(Tensor(self.type, cells.reshape(shape), labels))


def _more(reader: Reader, closing: str, count: int) -> bool:
    """Whether a list that has `count` entries so far goes on."""
    if reader.skip(closing):
        return False
    if count and reader.take() != ",":
        raise reader.unexpected(f"',' or '{closing}'")
    return True


def _addressed_cells(reader: Reader, literal: _Literal) -> Reading[None]:
    """{{k:a,x:0}:1, ...}"""
    reader.expect("{")
    count = 0
    while _more(reader, "}", count):
        reader.expect("{")
        address: dict[str, str | int] = {}
        while _more(reader, "}", len(address)):
            name = reader.one_of(literal.type.names)
            reader.expect(":")
            label, size = reader.label(), literal.type.indexed.get(name)
            address[name] = label if size is None else _within(_integer(label), name, size)
        if len(address) < len(literal.type.names):
            raise ExpressionError(f"an address must name every dimension of {literal.type}")
        reader.expect(":")
        literal.set(address, (yield))
        count += 1


def _nested_cells(
    reader: Reader, literal: _Literal, remaining: Sequence[Dimension], address: _Address
) -> Reading[None]:
    """[[1,2],[3,4]], {a:[1,2]} and the like: a level for each remaining dimension, in the order written."""
    if not remaining:
        literal.set(address, (yield))
        return
    mapped = [dimension for dimension in remaining if dimension.size is None]
    if reader.peek() == "{" and mapped:  # labels may come first wherever their dimension is written
        reader.expect("{")
        others = [dimension for dimension in remaining if dimension != mapped[0]]
        count = 0
        while _more(reader, "}", count):
            label = reader.label()
            reader.expect(":")
            yield from _nested_cells(reader, literal, others, {**address, mapped[0].name: label})
            count += 1
        return
    reader.expect("{" if remaining[0].size is None else "[")
    listed = remaining[:1] if mapped or reader.peek() == "[" else remaining  # one flat list may cover them all
    sizes = {name: size or 0 for name, size in listed}
    count, total = 0, math.prod(sizes.values())
    while _more(reader, "]", count):
        if count == total:
            raise ExpressionError(f"a list in a literal of {literal.type} has more than {total} entries")
        inner, rest = dict(address), count
        for name, size in reversed(sizes.items()):
            rest, inner[name] = divmod(rest, size)
        yield from _nested_cells(reader, literal, remaining[len(listed) :], inner)
        count += 1
    if count < total:
        raise ExpressionError(f"a list in a literal of {literal.type} has {count} entries, not {total}")


def read_slice(reader: Reader, source: Node) -> Reading[Node]:
    """{x:1,k:a,y:(e)}, or for a tensor of one dimension {label} and [index]."""
    closing = "}" if reader.take() == "{" else "]"
    reader.require_tensors_allowed("a slice")
    address: dict[str, Node | str] = {}
    while _more(reader, closing, len(address)):
        if closing == "}" and is_word(reader.peek()) and reader.peek(1) == ":":
            name = reader.name()
            reader.expect(":")
        elif len(source.type.names) == 1:
            name = source.type.names[0]
        else:
            raise ExpressionError(f"a slice of {source.type} must name its dimensions, as in t{{x:0}}")
        if name in address or name not in source.type.names:
            raise ExpressionError(f"cannot slice {source.type} by {name}")
        is_label = _at_label(reader, closing)
        position = reader.label() if is_label else (yield)
        if name in source.type.indexed:
            if isinstance(position, str):
                position = ir.Number(number_of(position) if is_number(position) else _integer(position))
            if isinstance(position, ir.Number):
                _within(position.value, name, source.type.indexed[name])
        address[name] = position
    return ir.Slice(source, address)


def _at_label(reader: Reader, closing: str) -> bool:
    """A lone word, number or string is a label. Anything more is an expression."""
    first = reader.peek()
    if first == "-" and is_number(reader.peek(1)):
        return reader.peek(2) in (",", closing)
    is_plain = is_number(first) or is_string(first) or (closing == "}" and is_word(first))
    return bool(is_plain) and reader.peek(1) in (",", closing)
