"""What JAX writes out, and Vespa has a better form for. Each idiom gives a term of the same value."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tf2rank.hir.dtypes import FLOATS, INTEGERS
from tf2rank.importer.stablehlo.patterns import (
    aggregator_of,
    canonicalised,
    compared_with,
    comparison,
    digest_of_formula,
    respread,
    uniform,
    unspread,
)
from tf2rank.importer.stablehlo.terms import Term, Terms

Idiom = Callable[[Term, Terms], Term | None]

_IDIOMS: dict[str, list[Idiom]] = {}


def recognised(term: Term, terms: Terms) -> Term | None:
    return next((found for idiom in _IDIOMS.get(term.name, ()) if (found := idiom(term, terms)) is not None), None)


def _idiom(*names: str) -> Callable[[Idiom], Idiom]:
    """The names are those of the op that it ends with."""

    def register(function: Idiom) -> Idiom:
        for name in names:
            _IDIOMS.setdefault(name, []).append(function)
        return function

    return register


def _reduced(term: Term, aggregator: str, start: float) -> Term | None:
    """The reduce, if the term is one of this kind, with its axes put back by broadcasting."""
    source, axes = unspread(term)
    match source:
        case Term("maximum", (lowest, inner)) if aggregator == "max" and uniform(lowest) == start:
            source = inner
    if source.name != "reduce" or aggregator_of(source.bodies[0]) != aggregator or uniform(source.operands[1]) != start:
        return None
    rank = source.operands[0].types[0].rank
    kept = tuple(axis for axis in range(rank) if axis not in source["dimensions"])
    return source if term.types[0].rank == rank and axes == kept else None


@_idiom("divide")
def mean(term: Term, terms: Terms) -> Term | None:
    total, count = (unspread(operand).source for operand in term.operands)
    if term.dtype not in FLOATS or total.name != "reduce" or count.types[0].shape != () or not count.is_constant:
        return None
    if aggregator_of(total.bodies[0]) != "sum" or uniform(total.operands[1]) != 0:
        return None
    while True:
        match count:
            case Term("subtract", (inner, zero)) if uniform(zero) == 0:
                count = inner
            case Term("convert", (inner,)) if count.dtype in FLOATS and inner.dtype in INTEGERS:
                count = inner
            case _:
                break
    quotient = terms.like(total, "mean", total.operands[0], count, dimensions=total["dimensions"])
    return respread(term.operands[0], quotient, terms)


def _shifted_logits(term: Term, axes: Sequence[int]) -> Term | None:
    """x, if the term is x less its maximum."""
    match term:
        case Term("subtract", (logits, spread)) if largest := _reduced(spread, "max", -math.inf):
            return logits if largest.operands[0] is logits and largest["dimensions"] == axes else None
    return None


@_idiom("divide")
def softmax(term: Term, terms: Terms) -> Term | None:
    match term.operands:
        case (Term("exponential", (shifted,)) as powers, spread) if total := _reduced(spread, "sum", 0):
            if total.operands[0] is powers and (logits := _shifted_logits(shifted, total["dimensions"])):
                return terms.like(term, "softmax", logits, dimensions=total["dimensions"], is_log=False)
    return None


@_idiom("subtract")
def log_softmax(term: Term, terms: Terms) -> Term | None:
    shifted, (logarithm, axes) = term.operands[0], unspread(term.operands[1])
    if logarithm.name != "log" or axes != tuple(range(term.types[0].rank)):
        return None
    match _reduced(logarithm.operands[0], "sum", 0):
        case Term(_, (Term("exponential", (same,)), _)) as total if same is shifted:
            if logits := _shifted_logits(shifted, total["dimensions"]):
                return terms.like(term, "softmax", logits, dimensions=total["dimensions"], is_log=True)
    return None


@_idiom("divide")
def sigmoid(term: Term, terms: Terms) -> Term | None:
    match term.operands:
        case (one, Term("add", (same, Term("exponential", (Term("negate", (value,)),))))):
            return terms.like(term, "logistic", value) if uniform(one) == uniform(same) == 1 else None
    return None


@_idiom("add", "multiply")
def neutral_integer(term: Term, terms: Terms) -> Term | None:
    """`arange` of an open size is 0 + 1 * iota."""
    for value, other in (term.operands, term.operands[::-1]):
        if term.dtype in INTEGERS and term.types[0].shape is not None and uniform(other) == (term.name == "multiply"):
            return value
    return None


@_idiom("maximum")
def relu(term: Term, terms: Terms) -> Term | None:
    for value, zero in (term.operands, term.operands[::-1]):
        if term.dtype in FLOATS and uniform(zero) == 0 and term.types[0].shape is not None:
            return terms.like(term, "relu", value)
    return None


@_idiom("select")
def elu(term: Term, terms: Terms) -> Term | None:
    is_positive, value, otherwise = term.operands
    match otherwise:
        case Term("multiply", (one, inner)) if uniform(one) == 1:
            otherwise = inner
    match otherwise:
        case Term("exponential_minus_one", (Term("select", (same_test, zero, same)),)) if same is value:
            if compared_with(is_positive, ">", 0) is value and same_test is is_positive and uniform(zero) == 0:
                return terms.like(term, "elu", value)
    return None


@_idiom("select")
def log_add_exp(term: Term, terms: Terms) -> Term | None:
    match term.operands:
        case (
            is_nan,
            Term("add", pair),
            Term(
                "add",
                (
                    Term("maximum", same_pair),
                    Term("log_plus_one", (Term("exponential", (Term("negate", (Term("abs", (gap,)),)),)),)),
                ),
            ),
        ) if comparison(is_nan, "!=") == (gap, gap) and gap.name == "subtract" and gap.operands == pair == same_pair:
            is_softplus = uniform(pair[1]) == 0 and term.types[0].shape is not None
            return terms.like(term, "softplus", pair[0]) if is_softplus else terms.like(term, "log_add_exp", *pair)
    return None


# XLA's erfc for float32, of which the exact gelu is made, is dozens of ops. These are the digests of its spellings.
_ERFC = {
    "18d6320ee270e2a9334c512fb89e23e2",  # JAX 0.10
    "8919258bf66499ac131a418984152a4f",  # JAX 0.12
}


@_idiom("select")
def erfc(term: Term, terms: Terms) -> Term | None:
    if term.dtype != "float32" or (tested := comparison(term.operands[0], "<")) is None:
        return None
    value = tested[0].operands[0] if tested[0].name == "abs" else tested[0]
    return terms.like(term, "erfc", value) if digest_of_formula(term, value) in _ERFC else None


@_idiom("and")
def one_bit(term: Term, terms: Terms) -> Term | None:
    """x & (1 << k) tests a set's member. As (x >> k & 1) << k it needs no cell for each bit."""
    for value, mask in (term.operands, term.operands[::-1]):
        if mask.name == "shift_left" and uniform(one := mask.operands[0]) == 1:
            bit = terms.like(term, "and", terms.like(term, "shift_right_logical", value, mask.operands[1]), one)
            return terms.like(term, "shift_left", bit, mask.operands[1])
    return None


@_idiom("minimum")
def largest_integer(term: Term, terms: Terms) -> Term | None:
    """JAX keeps bounds within the type of the indices, and no size is beyond an int32."""
    size, limit = term.operands
    is_moot = term.dtype == "int32" and uniform(limit) == np.iinfo(np.int32).max and term.types[0].shape is not None
    return size if is_moot else None


@_idiom("select")
def index_from_the_end(term: Term, terms: Terms) -> Term | None:
    """Its sum cannot overflow where it counts."""
    match term.operands:
        case (is_negative, Term("add", (ids, spread)), same) if same is ids and term.dtype in INTEGERS:
            count = unspread(spread).source
            if compared_with(is_negative, "<", 0) is ids and count.is_constant and count.types[0].shape == ():
                return terms.like(term, "from_the_end", ids, count)
    return None


@_idiom("select")
def floored_division(term: Term, terms: Terms) -> Term | None:
    """Python's // and % correct a division that rounds toward zero. Their ranges are narrower than the correction's."""
    if term.dtype not in INTEGERS or term.operands[0].name != "and":
        return None
    signs, is_inexact = comparison(term.operands[0].operands[0], "!="), term.operands[0].operands[1]
    rest = compared_with(is_inexact, "!=", 0)
    if signs is None or rest is None or rest.name != "remainder":
        return None
    left, right = rest.operands
    match *term.operands[1:], *signs:
        case Term("add", terms_added), same, first, second if same is rest and terms_added == (rest, right):
            divisor = compared_with(unspread(second).source, "<", 0)
            if compared_with(first, "<", 0) is rest and divisor and _is_same(divisor, second, right):
                return terms.like(term, "floor_mod", left, right)
        case Term("subtract", (quotient, one)), same, Term("sign", (dividend,)), second if same is quotient:
            sign = unspread(second).source
            is_quotient = quotient.name == "divide" and quotient.operands == rest.operands and uniform(one) == 1
            if is_quotient and dividend is left and sign.name == "sign" and _is_same(sign.operands[0], second, right):
                return terms.like(term, "floor_div", left, right)
    return None


def _is_same(inner: Term, outer: Term, other: Term) -> bool:
    """Whether `other` is `inner`, broadcast as `outer` broadcasts a function of it."""
    source, axes = unspread(inner)
    return unspread(other) == (source, tuple(unspread(outer).axes[axis] for axis in axes))


@_idiom("compare")
def canonical_order(term: Term, terms: Terms) -> Term | None:
    left, right = map(canonicalised, term.operands)
    if term["compare_type"] == "TOTALORDER" and left and right:
        direction = term["comparison_direction"]
        return terms.like(term, "compare", left, right, comparison_direction=direction, compare_type="NAN_LAST")
    return None
