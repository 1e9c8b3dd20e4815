"""How far two answers may lie apart and still agree. docs/verify.md gives the reasons."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tf2rank.errors import InputError
from tf2rank.importer.stablehlo.bytecode import read_module
from tf2rank.importer.tensorflow.tensor_names import Location, called_function
from tf2rank.ir.tensor import Array
from tf2rank.savedmodel import SavedModel, TensorRef


class Precision(NamedTuple):
    epsilon: float  # the distance from 1 to the next number
    rtol: float
    cap: float  # on the allowance for rounding, as a multiple of the tolerance


PRECISIONS = {  # from coarse to fine
    "bfloat16": Precision(2.0**-7, 3e-2, 4),
    "float16": Precision(2.0**-10, 4e-3, 10),
    "float32": Precision(2.0**-23, 1e-5, 100),
    "float64": Precision(2.0**-52, 1e-12, 10_000),
}
_ENOUGH_FOR_A_MEDIAN = 8
_MOST_ABOVE_DECILE = 100
_ALL = -1  # of a node's outputs


@dataclass(frozen=True)
class Tolerance:
    precision: str  # the coarsest float type on the way to the output
    given_rtol: float | None = None
    given_atol: float | None = None

    def __post_init__(self) -> None:
        for value in (self.given_rtol, self.given_atol):
            if value is not None and not (math.isfinite(value) and value >= 0):
                raise InputError(f"a tolerance must be a number of 0 or more, not {value}")

    @property
    def is_given(self) -> bool:
        return self.given_rtol is not None or self.given_atol is not None

    @property
    def epsilon(self) -> float:
        return PRECISIONS[self.precision].epsilon

    @property
    def cap(self) -> float:
        return PRECISIONS[self.precision].cap

    @property
    def rtol(self) -> float:
        return PRECISIONS[self.precision].rtol if self.given_rtol is None else self.given_rtol

    def atol(self, typical: Array | float) -> Array:
        """A value near 0 is most often a difference of typical values, and has their rounding errors."""
        if self.given_atol is not None:
            return np.full_like(typical, self.given_atol, np.float64)
        limits = np.finfo(np.float64 if self.precision == "float64" else np.float32)
        underflow = float(limits.tiny / limits.eps)  # below it, the terms that TensorFlow flushes to 0 begin to matter
        return np.asarray(self.rtol * typical + underflow)

    def allowed(self, expected: Array, typical: Array | None = None) -> Array:
        atol = self.atol(typical_size(expected) if typical is None else typical)
        return np.asarray(atol + self.rtol * np.where(np.isfinite(expected), np.abs(expected), 0))


def typical_size(values: Array) -> float:
    sizes = np.sort(np.abs(values[np.isfinite(values) & (values != 0)]))
    return float(_typical(sizes, 0, len(sizes)))


def typical_sizes(values: Array, columns: Array, width: int) -> Array:
    """The typical size in each column of an output, so that a large one does not hide the errors of a small one."""
    usable = np.isfinite(values) & (values != 0) & (columns >= 0)
    sizes, columns = np.abs(values[usable]), columns[usable]
    counts = np.bincount(columns, minlength=width)
    own = _typical(sizes[np.lexsort((sizes, columns))], np.cumsum(counts) - counts, counts)
    return np.where(counts >= _ENOUGH_FOR_A_MEDIAN, own, typical_size(sizes))


def _typical(ascending: Array, starts: Array | int, counts: Array | int) -> Array:
    """The median of each run, but not so far above its first decile that large rows would hide the small ones."""
    sizes = np.append(ascending, 0)
    return np.asarray(np.minimum(sizes[starts + counts // 2], _MOST_ABOVE_DECILE * sizes[starts + counts // 10]))


def distance(ours: Array, expected: Array) -> Array:
    """For floats. NaN is at no distance from NaN, and infinitely far from anything else."""
    with np.errstate(all="ignore"):
        gaps = np.abs(ours - expected)
    same = (ours == expected) | (np.isnan(ours) & np.isnan(expected))
    return np.where(same, 0, np.where(np.isnan(gaps), np.inf, gaps))


def precision_of(saved: SavedModel, location: Location, dtype: str) -> str:
    """The coarsest float type that is computed in on the way to a tensor. Widening an input or a weight is exact."""
    first = (location.calls or (location.node,))[0]
    waiting = [(saved.graph, TensorRef(first.name, _ALL if location.calls else location.output))]
    found: set[object] = {dtype}
    seen = set()
    while waiting:
        body, tensor = waiting.pop()
        if tensor.node not in body.nodes or (body.name, tensor) in seen:
            continue
        seen.add((body.name, tensor))
        node = body.nodes[tensor.node]
        if node.op != "Identity":
            found.add(str(node.attrs.get("DstT") or node.attrs.get("T")))
        if node.op == "XlaCallModule":
            found |= {each.type.dtype for op in read_module(node.attrs["module"]).operations() for each in op.results}
        waiting += [(body, source) for source in node.inputs]
        if called := called_function(saved, node):
            results = called.results if tensor.index == _ALL else called.results[tensor.index :][:1]
            waiting += [(called, result) for result in results]
        names = [
            *(node.attrs.get(key) for key in ("body", "then_branch", "else_branch")),
            *node.attrs.get("branches", ()),
        ]
        for function in (saved.functions[name] for name in names if isinstance(name, str) and name in saved.functions):
            waiting += [(function, result) for result in function.results]
    return next((precision for precision in PRECISIONS if precision in found), "float32")
