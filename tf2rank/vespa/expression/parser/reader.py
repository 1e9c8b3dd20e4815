"""The state of one parse: the tokens, and which names are in scope."""

from collections.abc import Callable, Container, Generator, Mapping
from typing import Literal, NamedTuple, TypeAlias, TypeVar

from tf2rank.errors import ExpressionError
from tf2rank.ir.nodes import Node
from tf2rank.vespa.expression.parser.tokens import Tokens

Result = TypeVar("Result")

# Reads one construct. Where the construct holds an expression it yields, and is sent the expression's node. That
# keeps nesting off Python's stack.
Reading: TypeAlias = Generator[None, Node, Result]


class Scope(NamedTuple):
    names: Mapping[str, Node]  # parameters and generate indexes
    inside: Literal["expression", "block lambda", "cell lambda"] = "expression"
    lambda_depth: int = 0


class Reader(Tokens):
    def __init__(self, text: str, resolve: Callable[[str], Node], values: Container[str]) -> None:
        super().__init__(text)
        self.scope = Scope({})
        self.values = values  # bare names that are never taken for dimensions
        # Its tokens, parameter count and body. Each layer of a network has the same activation.
        self.last_lambda: tuple[list[str], int, Node | None] = [], 0, None
        self._resolve = resolve
        self._resolved: dict[str, Node] = {}

    def look_up(self, name: str) -> Node:
        if name in self.scope.names:
            return self.scope.names[name]
        if self.scope.inside != "expression":
            raise ExpressionError(f"a lambda sees only its own parameters, not {name[:80]}")
        if name not in self._resolved:
            self._resolved[name] = self._resolve(name)
        return self._resolved[name]

    def in_parentheses(self, scope: Scope) -> Reading[Node]:
        outer, self.scope = self.scope, scope
        self.expect("(")
        body = yield
        self.expect(")")
        self.scope = outer
        return body

    def require_tensors_allowed(self, what: str) -> None:
        if self.scope.inside == "cell lambda":
            raise ExpressionError(f"the lambda of a map, join or merge works on numbers only, so it cannot use {what}")
