"""How large a node's cells can get, which tells whether integer arithmetic can overflow."""

import math
from collections.abc import Iterable, Sequence

from tf2rank.hir.nodes import ROW_NUMBER, Encoded, FirstRow, Lookup, Present, SameLabel, Total
from tf2rank.ir import nodes as ir
from tf2rank.ir.nodes import Node
from tf2rank.ir.tensor import Array
from tf2rank.ir.walk import postorder
from tf2rank.lowering.bounds import bounds
from tf2rank.lowering.places import SYMBOLS

Range = tuple[float, float]  # both ends included

ANY: Range = (-math.inf, math.inf)
_TRUTHS = ir.COMPARISONS | {"!", "&&", "||", "isNan"}
_LONGEST_LIST = 1 << 27  # more items than fit in a row


class Ranges:
    """Interval arithmetic. Each node is looked at once, however often it is asked about."""

    def __init__(self, parameters: Sequence[Range] = ()) -> None:
        self._parameters = parameters
        self._found: dict[Node, Range] = dict.fromkeys([ROW_NUMBER, *SYMBOLS], (0, _LONGEST_LIST))

    def of(self, root: Node) -> Range:
        for node in postorder([root], skip=self._found.__contains__):
            self._found[node] = self._from_operands(node, [self._found[operand] for operand in node.operands])
        return self._found[root]

    def assume(self, node: Node, span: Range) -> None:
        self._found[node] = span

    def _from_operands(self, node: Node, operands: list[Range]) -> Range:
        match node:
            case ir.Number(value):
                return _hull([value])
            case ir.Constant(tensor):
                return _of_cells(tensor.cells)
            case ir.Parameter(position):
                return self._parameters[position]
            case ir.Index(_, size):
                return 0, size - 1
            case Encoded():
                return bounds(node.step) or ANY
            case Lookup():
                return (0, 1) if node.table.cells is None else _hull([0, *_of_cells(node.table.cells)])
            case Total():
                rows = (0, 1) if node.table.cells is None else _of_cells(node.table.cells)
                items = _of_call("*", [rows, operands[1] if operands[1:] else (1, 1)])
                return _hull([0, *(end * _LONGEST_LIST for end in items)])
            case Present():
                return 0, _LONGEST_LIST
            case ir.Member() | SameLabel():
                return 0, 1
            case ir.Call(function):
                return _of_call(function, operands)
            case ir.Map(_, body):
                return Ranges(operands).of(body)
            case ir.Reduce((operand,), aggregator, dimensions):
                count = math.prod(operand.type.indexed.get(name, _LONGEST_LIST) for name in dimensions)
                factor = {"sum": count, "max": 1, "min": 1, "avg": 1}.get(aggregator)
                return ANY if factor is None else _hull([0, *(end * factor for end in operands[0])])
            case ir.If():
                return _hull([*operands[1], *operands[2]])
            case ir.Slice():
                return _hull([0, *operands[0]])
            case ir.Rename() | ir.Concat() | ir.Create() | ir.Generate() | ir.Cast() | FirstRow():
                return _hull(end for operand in operands for end in operand)
        return ANY


def _hull(values: Iterable[float]) -> Range:
    ends = list(values)
    return ANY if any(map(math.isnan, ends)) else (min(ends), max(ends))


def _of_cells(cells: Array) -> Range:
    return _hull([float(cells.min()), float(cells.max())])


def _of_call(function: str, operands: list[Range]) -> Range:
    if function in _TRUTHS:
        return 0, 1
    (low, high), last = operands[0], operands[-1]
    corners = [(float(left), float(right)) for left in operands[0] for right in last]
    match function:
        case "+":
            return _hull(left + right for left, right in corners)
        case "-":
            return _hull(left - right for left, right in corners)
        case "*":
            return _hull(left * right for left, right in corners)
        case "/" if last[0] > 0:
            return _hull(left / right for left, right in corners)
        case "max" | "min":
            return _hull(map(max if function == "max" else min, corners))
        case "%":
            largest = max(-last[0], last[1])
            return (0 if low >= 0 else -largest), largest
        case "neg":
            return -high, -low
        case "fabs" | "relu":
            return 0, max(-low, high)
        case "floor" | "ceil" if math.isfinite(high - low):
            return math.floor(low), math.ceil(high)
    return ANY
