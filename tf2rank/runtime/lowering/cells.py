"""Values while they are lowered: memory, strided views of it, and formulas of views that are not yet computed.

A value lists only the dimensions along which it varies. The rows are one more dimension, `ROW`, and so is each generate
index that it reads. A value without `ROW` is computed once for the whole call.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from tf2rank.ir.tensor import Array
from tf2rank.ir.types import TensorType
from tf2rank.machine.target import BYTES, DTYPES, KINDS, Kind
from tf2rank.runtime.kernels import Formula, Term

Sizes: TypeAlias = Mapping[str, int]

ROW = ""  # sorts first. Its size is given as 1.


def index_dimension(name: str) -> str:
    """Where a generate index stands among the dimensions: where the generate's own dimension will."""
    return f"{name}#"


def kind_of(value_type: TensorType) -> Kind:
    return "double" if value_type.cell == "double" else "float"


def varying(sizes: Sizes) -> dict[str, int]:
    return {name: size for name, size in sizes.items() if size > 1 or name == ROW}


@dataclass(eq=False)
class Buffer:
    """Constant cells, the array at a port, or else scratch memory."""

    kind: Kind
    size: int = 0  # of scratch, in cells for each row
    per_row: bool = False
    constant: Array | None = None
    port: int | None = None
    has_many_zeros: bool = False
    is_finite: bool = False
    packed: dict[Hashable, Buffer] = field(default_factory=dict)  # a constant in the layouts that products read


class View(NamedTuple):
    buffer: Buffer
    offset: int
    strides: Mapping[str, int]  # in cells; none is 0

    def renamed(self, names: Mapping[str, str]) -> View:
        return View(self.buffer, self.offset, {names.get(name, name): step for name, step in self.strides.items()})

    def moved(self, dimension: str, position: int) -> View:
        return View(self.buffer, self.offset + position * self.strides.get(dimension, 0), self.strides)

    def as_array(self, sizes: Sizes) -> Array:
        """Of a constant."""
        assert self.buffer.constant is not None
        cell_bytes = BYTES[self.buffer.kind]
        as_strided = np.lib.stride_tricks.as_strided
        distance = self.offset * cell_bytes
        first = as_strided(self.buffer.constant, (2, 1), (distance, cell_bytes))[1]
        return as_strided(first, tuple(sizes.values()), [self.strides.get(name, 0) * cell_bytes for name in sizes])


def row_major(sizes: Sizes, innermost: int = 1) -> dict[str, int]:
    strides = {}
    for name, size in reversed(varying(sizes).items()):
        strides[name] = innermost
        innermost *= size
    return strides


class Factors(NamedTuple):
    """A matrix product that waits for the formula that will be applied to it."""

    left: View
    right: View
    depth: Sizes


@dataclass(frozen=True, eq=False)
class Cells:
    formula: Formula
    views: tuple[View, ...]  # one for each load and gather, in order
    sizes: Sizes
    factors: Factors | None = None

    @property
    def kind(self) -> Kind:
        return self.formula[-1].kind

    @property
    def is_in_memory(self) -> bool:
        return self.formula[0].op == "load" and all(term.op == "convert" for term in self.formula[1:])

    @property
    def is_free(self) -> bool:
        """Reading it again costs no more than reading a copy."""
        return self.is_in_memory or not (self.views or self.factors)

    def to(self, kind: Kind) -> Cells:
        if kind == self.kind:
            return self
        if kind == "float" and self.formula[-1] == Term("convert", "double", (1,)) and self.formula[-2].kind == kind:
            return replace(self, formula=self.formula[:-1])
        return replace(self, formula=(*self.formula, Term("convert", kind, (1,))))

    def renamed(self, names: Mapping[str, str]) -> Cells:
        factors = self.factors and Factors(
            self.factors.left.renamed(names), self.factors.right.renamed(names), self.factors.depth
        )
        sizes = {names.get(name, name): size for name, size in self.sizes.items()}
        return Cells(self.formula, tuple(view.renamed(names) for view in self.views), sizes, factors)


def loaded(view: View, sizes: Sizes) -> Cells:
    return Cells((Term("load", view.buffer.kind),), (view,), {name: sizes[name] for name in view.strides})


def constant_buffer(cells: Array) -> Buffer:
    """Without a copy, unless the cells are misaligned."""
    return Buffer(KINDS[cells.dtype.name], constant=cells if cells.flags.aligned else cells.copy())


def whole_constant(buffer: Buffer, names: Iterable[str]) -> Cells:
    assert buffer.constant is not None
    axes = list(zip(names, buffer.constant.shape, buffer.constant.strides, strict=True))
    strides = {name: step // BYTES[buffer.kind] for name, size, step in axes if size > 1 and step}
    return loaded(View(buffer, 0, strides), {name: size for name, size, _ in axes})


def number(value: float, kind: Kind) -> Cells:
    """Most numbers are kept in memory and not in code, so that formulas that differ only in them share a kernel."""
    if value in (0, 1):
        return Cells((Term("number", kind, (), float(value).hex()),), (), {})
    with np.errstate(over="ignore"):
        return whole_constant(constant_buffer(np.array(value, DTYPES[kind])), [])


def all_sizes(operands: Iterable[Cells]) -> dict[str, int]:
    return {name: size for operand in operands for name, size in operand.sizes.items()}


def side_by_side(operands: Sequence[Cells]) -> tuple[Cells, tuple[int, ...]]:
    """One formula with the terms of all, and how far back each value stands from a term that would follow."""
    formula: Formula = ()
    ends = []
    for operand in operands:
        formula += operand.formula
        ends.append(len(formula))
    views = tuple(view for operand in operands for view in operand.views)
    factors = next((operand.factors for operand in operands if operand.factors), None)
    return Cells(formula, views, all_sizes(operands), factors), tuple(len(formula) - end + 1 for end in ends)
