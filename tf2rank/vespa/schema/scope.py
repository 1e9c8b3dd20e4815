"""What the names in an expression mean in one rank profile of an application."""

import re
from collections.abc import Iterable, Mapping

from tf2rank.errors import ExpressionError, PackageError
from tf2rank.ir.nodes import Input, Node
from tf2rank.vespa.expression.parser import parse_expression, references
from tf2rank.vespa.schema.application import Schema
from tf2rank.vespa.schema.features import RankFeature, type_of
from tf2rank.vespa.schema.profiles import Profile

# Functions that call themselves with ever longer arguments would never end.
_MAX_CALLS = 10_000


def references_in(text: str) -> list[str]:
    """Also those in the arguments of others. Text that is no expression has none."""
    found, pending = {}, [text]
    for part in pending:
        try:
            new = [reference for reference in references(part) if reference not in found]
        except ExpressionError:
            continue
        found.update(dict.fromkeys(new))
        features = map(RankFeature.of, new)
        pending += [argument for feature in features for argument in feature.arguments if "(" in argument]
    return list(found)


class Scope:
    def __init__(self, schema: Schema, profile: Profile, inputs: Mapping[str, str]) -> None:
        """`profile` is resolved. `inputs` has the type of each query input, by bare name."""
        self._application, self._functions = schema.application, profile.functions
        constants = schema.constants | {name: constant.type for name, constant in profile.constants.items()}
        self._declared = {f"attribute({name})": field.type for name, field in schema.fields.items() if field.type}
        self._declared |= {f"query({name})": declared for name, declared in inputs.items()}
        self._declared |= {f"constant({name})": declared for name, declared in constants.items()}
        self._declared |= {name: "double" for name, declared in constants.items() if declared == "double"}
        self._visited: set[str] = set()

    def declarations(self, texts: Iterable[str]) -> dict[str, str]:
        """The type of each attribute, input, constant and function that the expressions name, where it can be told."""
        named = [reference for text in texts for reference in references_in(text)]
        named += [f"attribute({field})" for reference in named if (field := RankFeature.of(reference).field)]
        for reference in named:
            self._type_calls(reference)
        return {reference: self._declared[reference] for reference in named if reference in self._declared}

    def defines(self, reference: str) -> bool:
        return RankFeature.of(reference).name in self._functions or reference in self._declared

    def reached_from(self, texts: Iterable[str]) -> set[str]:
        """All that the expressions name, also through functions."""
        found: set[str] = set()
        pending = list(texts)
        for text in pending:
            for reference in set(references_in(self._text(text))) - found:
                found.add(reference)
                if function := self._functions.get(RankFeature.of(reference).name):
                    pending.append(function.expression)
        return found

    def _text(self, expression: str) -> str:
        try:
            return self._application.expression(expression)
        except PackageError:
            return ""  # a file that the application's build makes

    def _body(self, reference: str) -> str | None:
        """Vespa puts a call's arguments into the function as text."""
        call = RankFeature.of(reference)
        function = self._functions.get(call.name)
        if function is None or len(function.parameters) != len(call.arguments):
            return None
        text = self._text(function.expression)
        given = dict(zip(function.parameters, call.arguments, strict=True))
        spelled = {name: value if re.fullmatch(r"\w+", value) else f"({value})" for name, value in given.items()}
        return re.sub(r"\w+", lambda word: spelled.get(word[0], word[0]), text) if given else text

    def _type_calls(self, root: str) -> None:
        pending: list[tuple[str, str | None]] = [(root, None)]
        while pending:
            reference, body = pending.pop()
            if body is not None:
                try:
                    self._declared[reference] = str(parse_expression(body, self._node).type)
                except ExpressionError:
                    continue  # it reads what only Vespa can type, such as an ONNX model
            elif reference not in self._visited and len(self._visited) < _MAX_CALLS:
                self._visited.add(reference)
                if (body := self._body(reference)) is not None:
                    pending += [(reference, body), *((callee, None) for callee in references_in(body))]

    def _node(self, reference: str) -> Node:
        is_undeclared_input = reference.startswith("query(") and reference not in self._declared
        found = type_of(reference, {reference: "double"} if is_undeclared_input else self._declared)
        if found is None:
            raise ExpressionError(f"the type of {reference} is not known")
        return Input(reference, found)
