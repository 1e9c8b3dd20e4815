"""Operands and operators: one loop with a stack of what is still open."""

from collections.abc import Callable, Container
from typing import Any

from tf2rank import limits
from tf2rank.errors import ExpressionError
from tf2rank.ir.nodes import COMPARISONS, Call, Member, Node, Number
from tf2rank.vespa.expression.parser import tensors
from tf2rank.vespa.expression.parser.forms import FORMS, SCALAR_FORMS
from tf2rank.vespa.expression.parser.reader import Reader, Reading
from tf2rank.vespa.expression.parser.tokens import END, hash_of, is_number, is_string, is_word, number_of, string_of

_CONSTRUCT, _COMPARISON, _POWER, _PREFIX = 0, 3, 6, 7
_PRECEDENCE = {"||": 1, "&&": 2, "in": _COMPARISON, "+": 4, "-": 4, "*": 5, "/": 5, "%": 5, "^": _POWER}
_PRECEDENCE |= dict.fromkeys(COMPARISONS, _COMPARISON)
_JAVA_ONLY = ("abs", "round", "sign", "square")


def parse(text: str, resolve: Callable[[str], Node], values: Container[str] = ()) -> Node:
    reader = Reader(text, resolve, values)
    try:
        return _read(reader)
    except ExpressionError as error:
        raise ExpressionError(f"{error} ({reader.location()})") from None


def _read(reader: Reader) -> Node:
    texts = reader.texts
    numbers: dict[str, Node] = {}
    # An operator that waits for its right side is (precedence, function, left side). A construct that waits for an
    # expression is (_CONSTRUCT, its reading, None).
    pending: list[tuple[int, Any, Any]] = [(_CONSTRUCT, None, None)]
    depth = 0
    value: Node | None = None
    while True:
        token = texts[reader.position]
        if value is None:
            reader.position += 1
            if token == "-" and reader.peek() == "0":  # deployment reads this as an integer, which has no sign at 0
                continue
            if token in ("-", "!"):
                pending.append((_PREFIX, token, None))
                continue
            operand = numbers.get(token) or _operand(reader, token, numbers)
            if isinstance(operand, Node):
                value = operand
                continue
            construct, depth = operand, depth + 1
        elif pending[-1][0] == _PREFIX:
            value = _prefixed(pending.pop()[1], value)
            continue
        elif token in ("{", "["):
            construct, value, depth = tensors.read_slice(reader, value), None, depth + 1
        else:
            precedence = _PRECEDENCE.get(token, _CONSTRUCT)
            tighter = precedence + 1 if precedence in (_CONSTRUCT, _POWER) else precedence  # ^ groups to the right
            while pending[-1][0] >= tighter:
                _, function, left = pending.pop()
                value = Call(function, left, value)
            if token == "in":
                value = _read_membership(reader, value)
                continue
            if precedence != _CONSTRUCT:
                reader.position += 1
                pending.append((precedence, "pow" if token == "^" else token, value))
                value = None
                continue
            construct = pending.pop()[1]
            if construct is None:
                if reader.take() != END:
                    raise reader.unexpected("an operator")
                return value

        if depth > limits.MAX_EXPRESSION_DEPTH:
            raise ExpressionError(
                f"brackets nest deeper than the limit of {limits.MAX_EXPRESSION_DEPTH:,}; split the expression"
            )
        try:
            construct.send(value)  # type: ignore[arg-type]  # None starts it
        except StopIteration as finished:
            value, depth = finished.value, depth - 1
        else:
            pending.append((_CONSTRUCT, construct, None))
            value = None


def _operand(reader: Reader, token: str, numbers: dict[str, Node]) -> Node | Reading[Node]:
    if token == "(":
        return _read_group(reader)
    if token in FORMS and reader.peek() == "(":
        if token not in SCALAR_FORMS:
            reader.require_tensors_allowed(token)
        return FORMS[token](reader, token)
    if is_number(token):
        numbers[token] = Number(number_of(token))
        return numbers[token]
    if token == "tensor" and reader.peek() in ("(", "<"):
        return tensors.read_tensor(reader)
    if token in ("true", "false"):
        return Number(token == "true")
    if token in _JAVA_ONLY and reader.peek() == "(":
        raise ExpressionError(f"Vespa's ranking engine has no function {token}, though deployment lets it pass")
    if token == "$" or is_word(token):
        return reader.look_up(reader.reference(token))
    if is_string(token):
        return Number(hash_of(string_of(token)))
    raise reader.unexpected("a value")


def _read_group(reader: Reader) -> Reading[Node]:
    inner = yield
    reader.expect(")")
    return inner


def _prefixed(operator: str, operand: Node) -> Node:
    if operator == "!":
        return Call("!", operand)
    return Number(-operand.value) if isinstance(operand, Number) else Call("neg", operand)


def _read_membership(reader: Reader, operand: Node) -> Node:
    reader.expect("in")
    reader.expect("[")
    values: list[float] = []
    while not reader.skip("]"):
        if values:
            reader.expect(",")
        values.append(_read_member(reader))
    return Member(operand, values)


def _read_member(reader: Reader) -> float:
    sign = -1.0 if reader.skip("-") else 1.0
    token = reader.take()
    if is_number(token):
        return sign * number_of(token)
    if token in ("true", "false"):
        return sign * (token == "true")
    if is_string(token) and sign > 0:
        return hash_of(string_of(token))
    raise reader.unexpected("a number or a string, which are all that 'in' takes,")
