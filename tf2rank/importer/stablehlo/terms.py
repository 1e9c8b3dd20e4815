"""A module with its calls and loops written out: a graph of terms, in which equal ones are one."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, TypeAlias

import numpy as np

from tf2rank.hir.dtypes import numpy_dtype
from tf2rank.hir.values import Failed, Operand
from tf2rank.importer.stablehlo.module import Type
from tf2rank.importer.stablehlo.tensors import Tensor
from tf2rank.ir.graphs import postorder

# The results of an op's body, in terms of "parameter"s.
Body: TypeAlias = tuple["Term", ...]

# Works a value out when it is needed.
Later: TypeAlias = Callable[[], Operand | Failed]

_NO_ATTRIBUTES: Mapping[str, Any] = MappingProxyType({})


class Term:
    """An op on other terms. Each result of an op that has several is a term "result" on it."""

    __match_args__ = ("name", "operands")
    __slots__ = ("attributes", "bodies", "is_constant", "is_open", "name", "operands", "path", "results", "types")

    def __init__(
        self,
        name: str,
        operands: tuple[Term, ...],
        attributes: Mapping[str, Any],
        bodies: tuple[Body, ...],
        types: tuple[Type, ...],
        path: str,
    ) -> None:
        self.name, self.operands, self.attributes, self.bodies = name, operands, attributes, bodies
        self.types, self.path = types, path
        self.is_open: bool = name == "parameter" or any(operand.is_open for operand in operands)
        self.is_constant: bool = name == "get_dimension_size" or (
            name not in ("argument", "parameter") and all(operand.is_constant for operand in operands)
        )
        self.results: Sequence[Tensor] | Failed | None = None  # once it is worked out

    @property
    def dtype(self) -> str:
        return self.types[0].dtype

    def __getitem__(self, attribute: str) -> Any:
        return self.attributes[attribute]


class Terms:
    """Makes terms, each once."""

    def __init__(self) -> None:
        self._made: dict[Hashable, Term] = {}
        self._attributes: dict[Hashable, Mapping[str, Any]] = {(): _NO_ATTRIBUTES}

    def make(
        self,
        name: str,
        operands: Sequence[Term],
        types: Sequence[Type],
        path: str,
        attributes: Mapping[str, Any] = _NO_ATTRIBUTES,
        bodies: tuple[Body, ...] = (),
    ) -> Term:
        """Attributes are told apart by identity: `attributes` gives the one mapping for some."""
        operands, types = tuple(operands), tuple(types)
        key = name, operands, id(attributes) if attributes else None, bodies, types
        if key not in self._made:
            self._made[key] = Term(name, operands, attributes, bodies, types, path)
        return self._made[key]

    def attributes(self, **values: Hashable) -> Mapping[str, Any]:
        return self._attributes.setdefault(tuple(values.items()), values)

    def like(self, model: Term, name: str, *operands: Term, dtype: str | None = None, **attributes: Hashable) -> Term:
        """A term with the place and the shape of another."""
        result = Type(dtype or model.dtype, model.types[0].shape)
        return self.make(name, operands, [result], model.path, self.attributes(**attributes))

    def with_operands(self, term: Term, operands: Sequence[Term], types: Sequence[Type] | None = None) -> Term:
        return self.make(term.name, operands, types or term.types, term.path, term.attributes, term.bodies)

    def results(self, term: Term) -> list[Term]:
        if len(term.types) == 1:
            return [term]
        return [
            self.make("result", [term], [each], term.path, self.attributes(index=index))
            for index, each in enumerate(term.types)
        ]

    def number(self, value: float, dtype: str) -> Term:
        cells = np.array(value, numpy_dtype(dtype))
        attributes = self._attributes.setdefault((dtype, cells.tobytes()), {"value": cells})
        return self.make("constant", [], [Type(dtype, ())], "", attributes)

    def parameter(self, index: int, dtype: str) -> Term:
        return self.make("parameter", [], [Type(dtype, ())], "", self.attributes(index=index))

    def applied(self, body: Body, arguments: Sequence[Term]) -> list[Term]:
        """The body's results for whole tensors in place of single cells."""
        made: dict[Term, Term] = {}
        for term in postorder(body, skip=lambda term: not term.is_open):
            if term.name == "parameter":
                made[term] = arguments[term["index"]]
            else:
                operands = [made.get(operand, operand) for operand in term.operands]
                made[term] = self.with_operands(term, operands, [Type(each.dtype) for each in term.types])
        return [made.get(term, term) for term in body]


def argument(read: Later, declared: Type, path: str) -> Term:
    """A value from outside."""
    return Term("argument", (), {"read": read}, (), (declared,), path)
