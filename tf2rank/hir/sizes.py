"""The normal form of an integer node: a polynomial in the nodes that are no sums or products themselves.

This is what makes row starts cancel, and equal lengths equal however they are spelled. An index into the flattened
batch is such a polynomial: a term for the rows before, and an offset within the row.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from tf2rank.hir import scalars
from tf2rank.hir.dtypes import FLOATS, INTEGERS, limits_of
from tf2rank.hir.intervals import interval
from tf2rank.hir.memo import Memo
from tf2rank.hir.nodes import EXAMPLE, EXAMPLE_COUNT, ROW, ROW_COUNT, Apply, Binder, Fold, Typed, Unwrapped, Var
from tf2rank.ir.nodes import Call, Cast, Constant, Node, Number
from tf2rank.ir.walk import postorder

_MOST_TERMS, _HIGHEST_DEGREE = 24, 4
_LARGEST_STRIDE = 1 << 40


class Signature(NamedTuple):
    """Equal for nodes that compute the same in the same way, whatever their bound variables are called."""

    shape: int  # larger than the shapes of the operands
    variables: tuple[str, ...]  # the free ones


Monomial: TypeAlias = tuple[Signature, ...]


@dataclass(frozen=True)
class Size:
    """A polynomial that is no constant. `==` compares spellings; `proofs` compares values."""

    terms: tuple[tuple[Monomial, int], ...]

    def __repr__(self) -> str:
        return "None"

    def __add__(self, other: Length) -> Length:
        total = dict(self.terms)
        for monomial, factor in terms_of(other):
            total[monomial] = total.get(monomial, 0) + factor
        return polynomial(total)

    def __mul__(self, other: Length) -> Length:
        total: dict[Monomial, int] = {}
        for left, factor in self.terms:
            for right, other_factor in terms_of(other):
                monomial = tuple(sorted(left + right)) if right else left
                total[monomial] = total.get(monomial, 0) + factor * other_factor
        return polynomial(total)

    def __neg__(self) -> Length:
        return self * -1

    def __sub__(self, other: Length) -> Length:
        return self + -other

    def __rsub__(self, other: Length) -> Length:
        return -self + other

    __radd__, __rmul__ = __add__, __mul__


Length: TypeAlias = int | Size


def terms_of(length: Length) -> tuple[tuple[Monomial, int], ...]:
    return length.terms if isinstance(length, Size) else (((), int(length)),) * bool(length)


def polynomial(terms: Mapping[Monomial, int]) -> Length:
    kept = tuple(sorted(term for term in terms.items() if term[1]))
    return Size(kept) if kept and kept[-1][0] else terms.get((), 0)


def product(lengths: Iterable[Length]) -> Length:
    total: Length = 1
    for length in lengths:
        total = total * length
    return total


def split(whole: Length, part: Length) -> tuple[Length, Length]:
    """A quotient and a remainder, by which terms the divisor's leading term divides."""
    if not part:
        return 0, whole
    (leading, stride), quotient = terms_of(part)[-1], dict[Monomial, int]()
    for monomial, factor in terms_of(whole):
        if not Counter(leading) - Counter(monomial) and (factor % stride == 0 or not monomial):
            quotient[tuple(sorted((Counter(monomial) - Counter(leading)).elements()))] = factor // stride
    return polynomial(quotient), whole - polynomial(quotient) * part


def divide(whole: Length, part: Length) -> Length | None:
    """The quotient, or None if it is not always a whole number."""
    if isinstance(whole, int) and isinstance(part, int):
        return whole // part if part and not whole % part else None
    quotient, remainder = split(whole, part)
    return None if remainder != 0 or part == 0 else quotient


_SHARED_ATOMS = {Signature(0, (var.name,)): var for var in (ROW, EXAMPLE, ROW_COUNT, EXAMPLE_COUNT)}
_shapes: Memo[Hashable, int] = Memo()
_atoms: Memo[Signature, Node] = Memo()
_nodes: Memo[Size, Node] = Memo()
_forms: Memo[Node, Length] = Memo(depends_on_assumptions=True)
aliases: Memo[Signature, Node] = Memo()  # what each atom has been assumed to equal


def atom(signature: Signature) -> Node:
    return _SHARED_ATOMS.get(signature) or _atoms()[signature]


def signatures_in(length: Length) -> list[Signature]:
    return list(dict.fromkeys(signature for monomial, _ in terms_of(length) for signature in monomial))


def atoms_of(length: Length) -> list[Node]:
    return list(map(atom, signatures_in(length)))


def only_atom(length: Length) -> Node | None:
    match terms_of(length):
        case [[[signature], 1]]:
            return atom(signature)
    return None


def totals_in(length: Length, rows: Node = ROW_COUNT) -> tuple[Length, Length]:
    """The terms that are sums over so many rows, and what one row adds to them."""
    total: Length = 0
    each: Length = 0
    for monomial, factor in terms_of(length):
        node = atom(monomial[0]) if len(monomial) == 1 else None
        is_total = isinstance(node, Fold) and node.var is ROW and node.monoid.name == "sum"
        if node and is_total and linear(node.operands[0]) == linear(rows):
            total, each = total + polynomial({monomial: factor}), each + linear(node.operands[1]) * factor
    return total, each


def node_of(length: Length) -> Node:
    if not isinstance(length, Size):
        return Number(length)
    if length not in _nodes():
        total: Node = scalars.ZERO
        for monomial, factor in sorted(length.terms, key=lambda term: (term[1] < 0, not term[0])):
            term: Node = Number(abs(factor))
            for signature in monomial:
                term = scalars.integer("multiply", atom(signature), term)
            total = scalars.integer("add" if factor > 0 else "subtract", total, term)
        _nodes()[length] = total
    return _nodes()[length]


def linear(root: Node) -> Length:
    """The node's normal form. A float is an atom, unless it is a whole constant."""
    if root is ROW_COUNT:
        return _BATCH_SIZE
    forms = _forms()
    if root not in forms:
        for node in postorder([root], skip=forms.__contains__):
            operands = [forms[operand] for operand in node.operands]
            form = _arithmetic(node, operands)
            forms[node] = _as_atom(node, operands) if form is None else form
    return forms[root]


_BATCH_SIZE = Size((((Signature(0, (ROW_COUNT.name,)),), 1),))


def bounds(length: Length) -> tuple[float, float]:
    return interval(node_of(length))[:2]


def current(length: Length) -> Length:
    """The normal form under all that has been assumed since it was made."""
    return linear(node_of(length)) if isinstance(length, Size) and aliases() else length


def _arithmetic(node: Node, operands: list[Length]) -> Length | None:
    match node:
        case Number(value):
            return int(value) if value.is_integer() else None
        case Unwrapped():
            return operands[0]
        case Cast((operand,)) if node.type.cell == "double" or interval(operand).is_within(0, 1):
            return operands[0]
        case Call("*", (_, Constant(ones))) if not any(ones.cells.strides) and ones.cells.flat[0] == 1:
            return operands[0]
        case Apply("logical_not"):
            return 1 - operands[0]
        case Apply(op) if node.dtype in ("int32", "int64"):
            form = _of_integers(op, node.dtypes, operands)
            return form if form is not None and _cannot_wrap(form, node.dtype) else None
    return None


def _of_integers(op: str, dtypes: tuple[str, ...], operands: list[Length]) -> Length | None:
    match op, operands:
        case "add", [left, right]:
            return left + right
        case "subtract", [left, right]:
            return left - right
        case "multiply", [left, right]:
            return left * right
        case "negative", [operand]:
            return -operand
        case "cast", [operand] if dtypes[0] in INTEGERS or dtypes[0] == "bool":
            return operand
        case "select", [condition, int(then), int(otherwise)]:
            return condition * (then - otherwise) + otherwise
    return None


def _cannot_wrap(form: Length, dtype: str) -> bool:
    """Counts are small beside the type's range, so only the terms with other numbers in them can leave it."""
    low = high = 0.0
    for monomial, factor in terms_of(form):
        spans = [interval(atom(signature)) for signature in monomial]
        if len(monomial) > _HIGHEST_DEGREE:
            return False
        if not all(span.is_count for span in spans) or abs(factor) > min(_LARGEST_STRIDE, limits_of(dtype)[1] // 128):
            ends = [float(factor)]
            for span in spans:
                ends = [end * limit for end in (min(ends), max(ends)) for limit in span[:2]]
            low, high = low + min(ends), high + max(ends)
    return len(terms_of(form)) <= _MOST_TERMS and max(-low, high) <= -limits_of(dtype)[0] and not math.isnan(low + high)


def _as_atom(node: Node, operands: list[Length]) -> Length:
    if isinstance(node, Var):
        signature = Signature(0, (node.name,))
    else:
        bound = node.var.name if isinstance(node, Binder) else None
        variables: dict[str, int] = {}

        def spelled(form: Length, is_body: bool) -> Hashable:
            def place(name: str) -> int:
                return -1 if is_body and name == bound else variables.setdefault(name, len(variables))

            terms = terms_of(form)
            return tuple(
                (f, *((each.shape, *map(place, each.variables)) for each in monomial)) for monomial, f in terms
            )

        below = tuple(spelled(form, number == 1) for number, form in enumerate(operands))
        is_exact = isinstance(node, Typed) and node.dtype not in FLOATS
        types = () if is_exact else tuple(operand.type for operand in node.operands)
        shapes = _shapes()
        key: tuple[object, ...] = (type(node), node.attributes(), below, types)
        shape = shapes.setdefault(key, len(shapes) + 1)
        signature = Signature(shape, tuple(variables))
    if (alias := aliases().get(signature)) is not None:
        return linear(alias)
    _atoms().setdefault(signature, node)
    return Size((((signature,), 1),))
