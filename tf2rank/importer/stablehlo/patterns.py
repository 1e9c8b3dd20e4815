"""Questions about terms that several idioms and lowerings ask."""

from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from tf2rank.hir.dtypes import FLOATS, INTEGERS
from tf2rank.importer.stablehlo.terms import Body, Term, Terms
from tf2rank.ir.graphs import postorder

BROADCASTS = ("broadcast_in_dim", "dynamic_broadcast_in_dim")
ORDERS = ("TOTALORDER", "NAN_LAST")  # the kinds of comparison in which NaN has a place

_IN_FORMULAS = frozenset(
    ["abs", "add", "compare", "divide", "exponential", "maximum", "minimum", "multiply", "negate", "select", "subtract"]
)
_AGGREGATORS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}
_OF_TRUTHS = {"add": "max", "or": "max", "maximum": "max", "multiply": "min", "and": "min", "minimum": "min"}


class Spread(NamedTuple):
    source: Term
    axes: tuple[int, ...]  # where those of the source end up


def unspread(term: Term) -> Spread:
    """What is behind any broadcasts."""
    axes = tuple(range(term.types[0].rank))
    while term.name in BROADCASTS and term.types[0].shape is not None:
        term, axes = term.operands[0], tuple(axes[axis] for axis in term["broadcast_dimensions"])
    return Spread(term, axes)


def respread(term: Term, source: Term, terms: Terms) -> Term:
    """The term's broadcasts, of another source."""
    broadcasts = []
    while term.name in BROADCASTS and term.types[0].shape is not None:
        broadcasts.append(term)
        term = term.operands[0]
    for each in reversed(broadcasts):
        source = terms.with_operands(each, [source, *each.operands[1:]], [each.types[0]._replace(dtype=source.dtype)])
    return source


def uniform(term: Term) -> float | None:
    """The number in all cells, if the module spells it as one constant."""
    dtypes = set()
    while term.name in (*BROADCASTS, "reshape", "convert"):
        dtypes.add(term.dtype)
        term = term.operands[0]
    if term.name != "constant" or (cells := term["value"]) is None or not cells.size or cells.dtype.kind == "c":
        return None
    if cells.size > 1 and any(cells.strides):
        return None
    number = cells.flat[0].item()
    return number if all(_holds(dtype, number) for dtype in dtypes - {term.dtype}) else None


def _holds(dtype: str, number: float) -> bool:
    if dtype in FLOATS:
        return number != number or abs(number) == np.inf or (abs(number) < 1e38 and float(np.float32(number)) == number)
    return dtype in INTEGERS and isinstance(number, int) and np.iinfo(dtype).min <= number <= np.iinfo(dtype).max


def comparison(term: Term, relation: str) -> tuple[Term, Term] | None:
    """The operands, if the term is this comparison of them in the ordinary sense."""
    if term.name == "compare" and term["comparison_direction"] == relation and term["compare_type"] not in ORDERS:
        return term.operands[0], term.operands[1]
    return None


def compared_with(term: Term, relation: str, number: float) -> Term | None:
    """x, if the term compares it with this number."""
    operands = comparison(term, relation)
    return operands[0] if operands and uniform(operands[1]) == number else None


def parameter_of(term: Term) -> int | None:
    return int(term["index"]) if term.name == "parameter" else None


def aggregator_of(body: Body) -> str | None:
    """The name of the reduction, if the body is a plain one."""
    match body:
        case (Term(name, (left, right)) as result,) if {parameter_of(left), parameter_of(right)} == {0, 1}:
            return (_OF_TRUTHS if result.dtype == "bool" else _AGGREGATORS).get(name)
    return None


def canonicalised(term: Term) -> Term | None:
    """x, if the term is x with 0 for -0 and one NaN for all, as JAX has it ahead of sorting."""
    match term:
        case Term("select", (is_nan, nan, Term("select", (is_zero, zero, value)))):
            if comparison(is_nan, "!=") == (value, value) and compared_with(is_zero, "==", 0) is value:
                return value if uniform(zero) == 0 and np.isnan(uniform(nan) or 0) else None
    return None


def digest_of_formula(result: Term, variable: Term) -> str | None:
    """Of the ops and numbers, if the result is a function of the variable alone, cell by cell."""
    digests = {variable: "x"}
    for term in postorder([result], skip=lambda each: each is variable or not _is_in_formula(each, result)):
        spelling = [digests.get(operand) or uniform(operand) for operand in term.operands]
        if None in spelling:
            return None
        settings = [term.attributes.get(name) for name in ("comparison_direction", "compare_type")]
        digests[term] = blake2b(
            repr([term.name, term.dtype, *settings, *spelling]).encode(), digest_size=16
        ).hexdigest()
    return digests.get(result)


def _is_in_formula(term: Term, result: Term) -> bool:
    """The ops of one formula lie in one layer, which keeps the search short."""
    return term.name in _IN_FORMULAS and term.path.rpartition("/")[0] == result.path.rpartition("/")[0]
