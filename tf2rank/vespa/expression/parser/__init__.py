"""Ranking expression text → IR.

Precedence and refusals are those of Vespa's C++ engine. The shorthands that Vespa expands on deployment are read too.
"""

from collections.abc import Callable, Mapping
from numbers import Real

import numpy as np

from tf2rank.errors import ExpressionError
from tf2rank.evaluator import evaluate_tensor
from tf2rank.ir.nodes import Input, Node
from tf2rank.ir.tensor import Tensor
from tf2rank.ir.types import SCALAR
from tf2rank.vespa.expression.parser.expression import parse
from tf2rank.vespa.expression.parser.forms import FORMS
from tf2rank.vespa.expression.parser.tokens import Tokens, is_name

__all__ = ["evaluate", "parse_expression", "references"]

_KEYWORDS = ("tensor", "case")


def parse_expression(text: str, resolve: Callable[[str], Node]) -> Node:
    """`resolve` is asked for each feature or function, written without spaces: "f" or "attribute(x)"."""
    return parse(text, resolve)


def references(text: str) -> list[str]:
    """All that `resolve` may be asked for, and with it other bare names, such as those of dimensions."""
    tokens = Tokens(text)
    names = {token for token in set(tokens.texts) if is_name(token) or token == "$"}
    found: dict[str, None] = {}
    for position, token in enumerate(tokens.texts):
        if token not in names or position < tokens.position:
            continue
        tokens.position = position + 1
        if (token not in FORMS and token not in _KEYWORDS) or tokens.peek() != "(":
            found[tokens.reference(token)] = None
    return list(found)


def evaluate(expression: str, inputs: Mapping[str, Tensor | float] | None = None) -> Tensor:
    """The value of a ranking expression. Inputs are named as the expression names them: "a" or "query(q)"."""
    if not isinstance(expression, str) or not isinstance(inputs, Mapping | None):
        raise ExpressionError("evaluate takes an expression as text, and a dict of its inputs")
    tensors = {"".join(Tokens(name).texts): _as_tensor(name, value) for name, value in (inputs or {}).items()}

    def resolve(name: str) -> Node:
        if name not in tensors:
            raise ExpressionError(f"{name} is neither a function of Vespa nor among the inputs")
        return Input(name, tensors[name].type)

    return evaluate_tensor(parse(expression, resolve, values=tensors), tensors)


def _as_tensor(name: str, value: object) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if isinstance(value, Real | np.bool_):
        return Tensor(SCALAR, np.array(value, np.float64))
    raise ExpressionError(f"the input {name} must be a number or a Tensor; Tensor.from_json makes one")
