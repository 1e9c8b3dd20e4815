"""Arithmetic on where an example lies in its list, proved for lists of every length.

Three symbols stand for an example's place, its list's length and the batch's longest. They are whole numbers that lie
in a simplex: one for the real examples, and one for the padding. A linear function of them takes its extremes at the
corners, so a comparison that comes out the same at all corners is decided. A symbol that is left over in an output
means that a score depends on the list.
"""

import math
from typing import TypeAlias

import numpy as np

from tf2rank.ir.nodes import COMPARISONS, Call, Cast, Create, If, Input, Node, Number, Reduce, Side, Slice
from tf2rank.ir.tensor import Array
from tf2rank.ir.types import SCALAR
from tf2rank.ir.walk import postorder
from tf2rank.limits import MAX_EXAMPLES
from tf2rank.passes.values import holds_truth_values

PLACE, LENGTH, WIDTH = (Input(f"list {name}", SCALAR, Side.DOCUMENT) for name in ("place", "length", "width"))

# The place modulo the length: that of the example which is repeated to fill a list up. A real example's is its own.
REPEATED = Input("repeated place", SCALAR, Side.DOCUMENT)
SYMBOLS = (PLACE, LENGTH, WIDTH, REPEATED)

_Form: TypeAlias = Array  # the factors of place, length and width, and a constant term
_UNITS = np.eye(4)
_ORDERINGS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}


class Region:
    """The values that the symbols can have together, and what follows for nodes that read them."""

    def __init__(self, corners: list[tuple[int, int, int]], is_real: bool) -> None:
        self._corners = np.array([(*corner, 1) for corner in corners], np.float64)
        self._forms: dict[Node, _Form | None] = dict(zip(SYMBOLS, _UNITS[:3], strict=False))
        self._forms[REPEATED] = _UNITS[0] if is_real else None

    @staticmethod
    def of_examples() -> "Region":
        most = MAX_EXAMPLES
        return Region([(0, 1, 1), (0, 1, most), (0, most, most), (most - 1, most, most)], is_real=True)

    @staticmethod
    def of_padding(shortest: int = 0) -> "Region":
        most, last = MAX_EXAMPLES, MAX_EXAMPLES - 1
        first = [(shortest, shortest, shortest + 1), (shortest, shortest, most)]
        return Region([*first, (last, shortest, most), (last, last, most)], is_real=False)

    def constant(self, node: Node) -> float | None:
        form = self._form(node)
        return None if form is None or form[:3].any() else float(form[3])

    def equals(self, node: Node, other: Node) -> bool:
        return self.constant(node - other) == 0

    def _form(self, root: Node) -> _Form | None:
        for node in postorder([root], skip=self._forms.__contains__):
            self._forms[node] = self._from_operands(node) if node.type.is_scalar else None
        return self._forms[root]

    def _from_operands(self, node: Node) -> _Form | None:
        forms = [self._forms[operand] for operand in node.operands]
        present = [form for form in forms if form is not None]
        match node:
            case Number(value):
                return _UNITS[3] * value if math.isfinite(value) else None
            case If((condition, *_)):
                truth = self.constant(condition)
                return None if truth is None else forms[1 if truth else 2]
            case Cast():
                return forms[0]
            case Reduce((Create((scalar,)),), "sum", _):
                return self._as_float(self._forms[scalar])
            case Slice(operands=(Create(cells) as source, Number(at))) if len(source.type.indexed) == 1:
                cell = self._forms[cells[int(at)]] if 0 <= at < len(cells) else None
                return cell if source.type.cell == "double" else self._as_float(cell)
            case Call("*", factors) if all(map(holds_truth_values, factors)) and 0 in map(self.constant, factors):
                return np.zeros(4)
            case Call(function, _) if len(present) == len(forms):
                return self._of_call(function, present[0], present[-1])
        return None

    def _as_float(self, form: _Form | None) -> _Form | None:
        """Floats hold every whole number up to 2^24."""
        if form is None or not form[:3].any():
            return None if form is None or abs(form[3]) > 1e38 else _UNITS[3] * float(np.float32(form[3]))
        return form if not (form % 1).any() and np.abs(self._corners @ form).max() <= 2**24 else None

    def _of_call(self, function: str, left: _Form, right: _Form) -> _Form | None:
        gaps = self._corners @ (left - right)
        if function in COMPARISONS:
            is_apart = (gaps > 0).all() or (gaps < 0).all()
            if function in _ORDERINGS:
                return _agreed(_ORDERINGS[function](gaps, 0))
            return _agreed((gaps == 0) == (function == "==")) if is_apart or not gaps.any() else None
        match function:
            case "+":
                return np.asarray(left + right)
            case "-":
                return np.asarray(left - right)
            case "neg":
                return np.asarray(-left)
            case "*" if not left[:3].any() or not right[:3].any():
                return np.asarray(left * right[3] if left[:3].any() else right * left[3])
            case "/" if not right[:3].any() and math.frexp(right[3])[0] == 0.5:  # only this is exact
                return np.asarray(left / right[3])
            case "max" | "min" if (gaps >= 0).all() or (gaps <= 0).all():
                return left if (gaps >= 0).all() == (function == "max") else right
            case "floor" | "ceil":
                return _agreed(getattr(np, function)(self._corners @ left)) if (left % 1).any() else left
            case "%" if (self._corners @ left >= 0).all() and (gaps < 0).all():
                return left
            case "&&" | "||" if not left[:3].any() and not right[:3].any():
                return _agreed(np.array([(all if function == "&&" else any)([left[3], right[3]])]))
        return None


def _agreed(at_corners: Array) -> _Form | None:
    return _UNITS[3] * float(at_corners[0]) if (at_corners == at_corners[0]).all() else None


def reads_symbols(node: Node) -> bool:
    return any(part in SYMBOLS for part in postorder([node]))
