"""What JAX writes out, and Vespa has a better form for. Each idiom gives a term of the same value."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tf2rank.hir.values import FLOATS, INTEGERS
from tf2rank.importer.stablehlo.patterns import (
    aggregator_of,
    canonicalised,
    compared_with,
    comparison,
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


# The coefficients of XLA's erfc for float32, which are those of the Cephes library. The highest power comes first.
_ERF_BELOW_1 = (7.85386e-5, -8.01019e-4, 5.18833e-3, -2.68538e-2, 1.12836e-1, -3.76126e-1, 1.12838)
_ERFC_BELOW_2 = (2.32682e-2, -1.38704e-1, 0.368742, -0.582473, 0.621, -0.494452, 0.340488, -0.274113, 0.563826)
_ERFC_FROM_2 = (-10.4777, 12.9772, -7.49552, 2.92102, -1.01527, 0.421846, -0.282077, 0.564189)
_LOWEST_EXPONENT = float(np.float32(-88.72283905206835))


def _is_polynomial(term: Term, variable: Term, coefficients: Sequence[float]) -> bool:
    found = []
    for _ in coefficients[1:]:
        match term:
            case Term("add", (Term("multiply", (higher, same)), constant)) if same is variable:
                term = higher
                found.append(uniform(constant) or 0)
            case _:
                return False
    return np.allclose([uniform(term) or 0, *reversed(found)], coefficients, rtol=1e-5, atol=0)


def _is_over(term: Term, denominator: Term) -> bool:
    return term.name == "divide" and uniform(term.operands[0]) == 1 and term.operands[1] is denominator


def _is_erfc_tail(term: Term, size: Term, square: Term) -> bool:
    match term:
        case Term(
            "select",
            (
                underflows,
                zero,
                Term(
                    "multiply",
                    (
                        Term("multiply", (Term("exponential", (Term("negate", (same,)) as exponent,)), inverse)),
                        Term("select", (is_near, Term("add", (Term("multiply", (_, variable)), _)) as near, far)),
                    ),
                ),
            ),
        ):
            return (
                same is square
                and uniform(zero) == 0
                and compared_with(underflows, "<", _LOWEST_EXPONENT) is exponent
                and compared_with(is_near, "<", 2) is size
                and _is_over(inverse, size)
                and _is_over(variable, square)
                and _is_polynomial(near, variable, _ERFC_BELOW_2)
                and _is_polynomial(far, variable, _ERFC_FROM_2)
            )
    return False


@_idiom("select")
def erfc(term: Term, terms: Terms) -> Term | None:
    """The exact gelu is made of it."""
    match compared_with(term.operands[0], "<", 1), *term.operands[1:]:
        case (
            Term("abs", (x,)) as size,
            Term("subtract", (one, Term("multiply", (same, Term("add", (Term("multiply", (_, square)), _)) as small)))),
            Term("select", (is_negative, Term("subtract", (two, tail)), same_tail)),
        ) if same is x and same_tail is tail and square.name == "multiply" and square.operands == (x, x):
            is_mirrored = uniform(one) == 1 and uniform(two) == 2 and compared_with(is_negative, "<", 0) is x
            if is_mirrored and _is_polynomial(small, square, _ERF_BELOW_1) and _is_erfc_tail(tail, size, square):
                return terms.like(term, "erfc", x)
    return None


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
