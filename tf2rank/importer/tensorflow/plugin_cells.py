"""What a plugin's formula computes with.

A bare node would let `x == 0`, `if x > 0` and `max(x, 0)` run in Python and give a wrong model without a word.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NoReturn

from tf2rank.hir.builders.last_bit import to_last_bit
from tf2rank.hir.dtypes import FLOATS
from tf2rank.hir.values import known
from tf2rank.ir import build
from tf2rank.ir.nodes import BINARY_FUNCTIONS, COMPARISONS, UNARY_FUNCTIONS, Call, Node, Number

_JUMPING = COMPARISONS | {"floor", "ceil"}


def _operator(function: str, is_mirrored: bool = False) -> Callable[[Cell, Cell | float], Cell]:
    return lambda self, other: call(function, other, self) if is_mirrored else call(function, self, other)


class Cell:
    """Stands for each cell of a tensor in turn."""

    __array_ufunc__ = None  # makes a NumPy number on the left use the mirrored operator

    def __init__(self, node: Node, dtype: str) -> None:
        self.node, self.dtype = node, dtype

    __add__, __radd__ = _operator("+"), _operator("+", is_mirrored=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", is_mirrored=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", is_mirrored=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", is_mirrored=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", is_mirrored=True)
    __and__, __or__ = _operator("&&"), _operator("||")
    __lt__, __le__, __gt__, __ge__ = _operator("<"), _operator("<="), _operator(">"), _operator(">=")
    __eq__, __ne__ = _operator("=="), _operator("!=")  # type: ignore[assignment]

    def __neg__(self) -> Cell:
        return call("neg", self)

    def __abs__(self) -> Cell:
        return call("fabs", self)

    def __invert__(self) -> Cell:
        return call("==", self, 0)

    def __bool__(self) -> NoReturn:
        raise TypeError('a cell has no value yet; use where(...), & and |, or call("max", ...)')


def _widest(operands: Sequence[Cell | float]) -> str:
    dtypes = [operand.dtype for operand in operands if isinstance(operand, Cell)]
    return max(dtypes, key=lambda dtype: (dtype == "float64", dtype in FLOATS, dtype != "bool"), default="float32")


def _node(operand: Cell | float, dtype: str) -> Node:
    """As in TensorFlow, a Python number that meets floats gets their precision."""
    if isinstance(operand, Cell):
        return operand.node
    return Number(known(operand, dtype).array.item() if dtype in FLOATS else operand)


def call(function: str, *operands: Cell | float) -> Cell:
    """One of Vespa's functions of one or two numbers, such as "exp" or "max"."""
    if function not in (UNARY_FUNCTIONS if len(operands) == 1 else BINARY_FUNCTIONS) or len(operands) > 2:
        raise ValueError(f"Vespa has no function {function!r} of {len(operands)} numbers")
    dtype = _widest(operands)
    nodes = [_node(operand, dtype) for operand in operands]
    if function in _JUMPING:
        nodes = [to_last_bit(node, dtype) for node in nodes]
    return Cell(Call(function, *nodes), "bool" if function in COMPARISONS else dtype)


def where(condition: Cell, then: Cell | float, otherwise: Cell | float) -> Cell:
    """Choose cell by cell. What is not chosen does not matter, even if it is NaN."""
    dtype = _widest([then, otherwise] if isinstance(then, Cell) or isinstance(otherwise, Cell) else [condition])
    return Cell(build.select(_node(condition, "bool"), _node(then, dtype), _node(otherwise, dtype)), dtype)


def traced(formula: Callable[..., Cell | float], dtypes: Sequence[str]) -> Callable[..., Node]:
    """The formula as a function of nodes."""
    return lambda *nodes: _node(formula(*map(Cell, nodes, dtypes)), dtypes[-1])
