"""Everything that is written like a call: `if`, the scalar functions and the tensor functions."""

from collections.abc import Callable
from typing import TypeAlias, cast

from tf2rank import limits
from tf2rank.errors import ExpressionError
from tf2rank.ir import nodes as ir
from tf2rank.ir.nodes import Node
from tf2rank.ir.types import CELL_TYPES, SCALAR, CellType, TensorType
from tf2rank.vespa.expression.parser import composites
from tf2rank.vespa.expression.parser.reader import Reader, Reading, Scope
from tf2rank.vespa.expression.parser.tensors import read_type
from tf2rank.vespa.expression.parser.tokens import is_number, number_of

Form: TypeAlias = Callable[[Reader, str], Reading[Node]]  # starts at the parenthesis after its name

FORMS: dict[str, Form] = {}

_UNARY = sorted(ir.UNARY_FUNCTIONS - {"neg", "!"})
_BINARY = sorted(ir.BINARY_FUNCTIONS - ir.OPERATORS | {"fmod"})
SCALAR_FORMS = frozenset({"if", "switch", *_UNARY, *_BINARY})


def _form(*names: str) -> Callable[[Form], Form]:
    def register(form: Form) -> Form:
        FORMS.update(dict.fromkeys(names, form))
        return form

    return register


def _expressions(reader: Reader, count: int) -> Reading[list[Node]]:
    """The opening parenthesis and the first arguments."""
    arguments = []
    for separator in "(" + "," * (count - 1):
        reader.expect(separator)
        arguments.append((yield))
    return arguments


def _closed(reader: Reader, node: Node) -> Node:
    reader.expect(")")
    return node


def _cell_type(reader: Reader) -> CellType:
    return cast(CellType, reader.one_of(CELL_TYPES))


def _truth(condition: Node) -> Node:
    return ir.Reduce(condition, "sum") if condition.type.dimensions else condition


@_form("if")
def _if(reader: Reader, name: str) -> Reading[Node]:
    condition, then, otherwise = yield from _expressions(reader, 3)
    probability = None
    if reader.skip(","):
        if not is_number(reader.take()):
            raise reader.unexpected("a probability")
        probability = number_of(reader.peek(-1))
    return _closed(reader, ir.If(_truth(condition), then, otherwise, probability))


@_form("switch")
def _switch(reader: Reader, name: str) -> Reading[Node]:
    subject = yield from reader.in_parentheses(reader.scope)
    reader.expect("{")
    cases: list[tuple[Node, Node]] = []
    while not cases or not reader.skip("default"):
        reader.expect("case")
        value = yield
        reader.expect(":")
        cases.append((value, (yield)))
        reader.expect(",")
    reader.expect(":")
    chosen = yield
    reader.expect("}")
    for value, result in reversed(cases):
        chosen = ir.If(_truth(ir.Call("==", subject, value)), result, chosen)
    return chosen


@_form(*_UNARY, *_BINARY)
def _scalar_function(reader: Reader, name: str) -> Reading[Node]:
    operands = yield from _expressions(reader, 1)
    if name in _BINARY:
        reader.expect(",")
        is_dimension = reader.peek() in operands[0].type.names and reader.peek() not in reader.values
        if name in ("max", "min") and is_dimension and reader.peek(1) == ")":
            return _closed(reader, ir.Reduce(operands[0], name, [reader.take()]))
        operands.append((yield))
    return _closed(reader, ir.Call("%" if name == "fmod" else name, *operands))


def _lambda(reader: Reader, parameters: list[TensorType], on_blocks: bool) -> Reading[Node]:
    reader.expect(",")
    reader.expect("f")
    if reader.peek() != "(":
        reader.expect("(")
    names = reader.names()
    if len(names) != len(parameters):
        raise ExpressionError(f"the lambda must have {len(parameters)} parameters, not {len(names)}")
    if reader.scope.lambda_depth >= limits.MAX_LAMBDA_DEPTH:
        raise ExpressionError(f"lambdas nest deeper than the limit of {limits.MAX_LAMBDA_DEPTH}")
    nodes = {name: ir.Parameter(position, parameters[position]) for position, name in enumerate(names)}
    scope = Scope(nodes, "block lambda" if on_blocks else "cell lambda", reader.scope.lambda_depth + 1)
    return (yield from reader.in_parentheses(scope))


@_form("map", "join", "merge")
def _on_cells(reader: Reader, name: str) -> Reading[Node]:
    operands = yield from _expressions(reader, 1 if name == "map" else 2)
    start, (tokens, count, body) = reader.position, reader.last_lambda
    if body and count == len(operands) and reader.texts[start : start + len(tokens)] == tokens:
        reader.position += len(tokens)
    else:
        body = yield from _lambda(reader, [SCALAR] * len(operands), on_blocks=False)
        reader.last_lambda = reader.texts[start : reader.position], len(operands), body
    return _closed(reader, ir.Merge(operands, body) if name == "merge" else ir.Map(operands, body))


@_form("map_subspaces", "filter_subspaces")
def _on_blocks(reader: Reader, name: str) -> Reading[Node]:
    (operand,) = yield from _expressions(reader, 1)
    body = yield from _lambda(reader, [operand.type.without(operand.type.mapped)], on_blocks=True)
    kind = ir.MapSubspaces if name == "map_subspaces" else ir.FilterSubspaces
    return _closed(reader, kind([operand], body))


@_form("reduce", "avg", "count", "median", "prod", "sum")
def _reduce(reader: Reader, name: str) -> Reading[Node]:
    (operand,) = yield from _expressions(reader, 1)
    if name == "reduce":
        reader.expect(",")
        name = reader.one_of(tuple(sorted(ir.AGGREGATORS)))
    return _closed(reader, ir.Reduce(operand, name, reader.further_names()))


@_form("argmax", "argmin")
def _mask_of_extremes(reader: Reader, name: str) -> Reading[Node]:
    (operand,) = yield from _expressions(reader, 1)
    extreme = ir.Reduce(operand, name.removeprefix("arg"), reader.further_names())
    return _closed(reader, ir.Call("==", operand, extreme))


@_form("rename")
def _rename(reader: Reader, name: str) -> Reading[Node]:
    (operand,) = yield from _expressions(reader, 1)
    reader.expect(",")
    old = reader.names()
    reader.expect(",")
    new = reader.names()
    if len(old) != len(new):
        raise ExpressionError("rename needs as many new names as old ones")
    return _closed(reader, ir.Rename(operand, dict(zip(old, new, strict=True))))


@_form("cell_cast")
def _cell_cast(reader: Reader, name: str) -> Reading[Node]:
    (operand,) = yield from _expressions(reader, 1)
    reader.expect(",")
    return _closed(reader, ir.Cast(operand, _cell_type(reader)))


@_form("cell_order")
def _cell_order(reader: Reader, name: str) -> Reading[Node]:
    (operand,) = yield from _expressions(reader, 1)
    reader.expect(",")
    return _closed(reader, ir.CellOrder(operand, reader.one_of(("max", "min")) == "max"))


@_form(*composites.ALONG_A_DIMENSION)
def _along_a_dimension(reader: Reader, name: str) -> Reading[Node]:
    count, build = composites.ALONG_A_DIMENSION[name]
    operands = yield from _expressions(reader, count)
    reader.expect(",")
    return _closed(reader, build(*operands, reader.name()))


@_form("top")
def _top(reader: Reader, name: str) -> Reading[Node]:
    count, operand = yield from _expressions(reader, 2)
    return _closed(reader, composites.top(count, operand))


@_form("unpack_bits")
def _unpack_bits(reader: Reader, name: str) -> Reading[Node]:
    (operand,) = yield from _expressions(reader, 1)
    cell = _cell_type(reader) if reader.skip(",") else "float"
    order = reader.one_of(("big", "little")) if reader.skip(",") else "big"
    return _closed(reader, composites.unpack_bits(operand, cell, highest_first=order == "big"))


@_form("range", "diag")
def _from_type(reader: Reader, name: str) -> Reading[Node]:
    yield from ()  # it holds no expression
    result_type, _ = read_type(reader)
    return composites.index_sums(result_type) if name == "range" else composites.diagonal(result_type)
