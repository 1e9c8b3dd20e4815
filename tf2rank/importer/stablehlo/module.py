"""A StableHLO module as plain data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from tf2rank.errors import SavedModelError


class DamagedModule(SavedModelError):
    def __init__(self, fault: str) -> None:
        super().__init__(f"its StableHLO module is damaged: {fault}. Export the model again.")


class Type(NamedTuple):
    """A tensor's type, with None for an open size. Tokens, tuples and the like have no shape."""

    dtype: str
    shape: tuple[int | None, ...] | None = None

    @property
    def rank(self) -> int:
        return len(self.shape or ())


@dataclass(eq=False, slots=True)
class Variable:
    """An op's result or a region's argument."""

    type: Type


@dataclass(eq=False, slots=True)
class Operation:
    name: str  # as in StableHLO's specification; with its dialect and version if this release does not know it
    operands: tuple[Variable, ...]
    results: tuple[Variable, ...]
    attributes: Mapping[str, Any]  # ops with equal attributes share one mapping
    regions: tuple[Region, ...]
    scope: tuple[str, ...]  # the layers that it lies in, the outermost first


@dataclass(eq=False, slots=True)
class Region:
    """A function, or the body of an op. Only the latter may read variables from around it."""

    arguments: tuple[Variable, ...]
    operations: tuple[Operation, ...]
    results: tuple[Variable, ...]


@dataclass(frozen=True)
class Module:
    producer: str
    functions: Mapping[str, Region]

    def function(self, name: str) -> Region:
        if name not in self.functions:
            raise DamagedModule(f"it has no function {name!r}")
        return self.functions[name]

    def operations(self) -> Iterator[Operation]:
        """Those in the bodies of others too."""
        regions = list(self.functions.values())
        while regions:
            for operation in regions.pop().operations:
                regions += operation.regions
                yield operation
