"""The custom calls and composites that JAX uses for what StableHLO has no op for."""

import re
from collections.abc import Mapping, Sequence

from tf2rank.hir.builders.functions import truth_of
from tf2rank.hir.dtypes import FLOATS, INTEGERS
from tf2rank.hir.refusal import Problem
from tf2rank.hir.values import Failed, Known
from tf2rank.importer.stablehlo.constraints import are_index_lists, is_body_of, is_comparator, require
from tf2rank.importer.stablehlo.evaluation import Evaluator
from tf2rank.importer.stablehlo.lengths import are_one_size, require_of_sizes
from tf2rank.importer.stablehlo.module import Type
from tf2rank.importer.stablehlo.ops.cellwise import NAMED_FUNCTIONS
from tf2rank.importer.stablehlo.patterns import comparison
from tf2rank.importer.stablehlo.terms import Term, Terms

_APPROXIMATE_TOP_K = ("ApproxTopK", "stablehlo.dynamic_approx_top_k")
_REDUCE_WINDOW = "stablehlo.dynamic_reduce_window"
_SETTINGS_OF_SOLVER = ("side", "uplo", "diag", "trans_x")
WITH_BODY = frozenset({*_APPROXIMATE_TOP_K, _REDUCE_WINDOW})

# These only say where and how a value is kept.
_PASSING_ON = re.compile(r"Sharding|LayoutConstraint|annotate_device_placement|xla\.sdy\.FuncResultSharding")


def composite(term: Term, terms: Terms) -> Sequence[Term] | None:
    """None for one that its decomposition says as well."""
    return _named_function(term, term["name"].removeprefix("chlo."), terms) if "chlo." in term["name"] else None


def _named_function(term: Term, name: str, terms: Terms) -> Sequence[Term] | None:
    is_unary = len(term.operands) == len(term.types) == 1 and term.operands[0].dtype == term.dtype in FLOATS
    return [terms.like(term, name, *term.operands)] if is_unary and name in NAMED_FUNCTIONS else None


def custom_call(term: Term, terms: Terms) -> Sequence[Term]:
    """One that is not known stays as it is, and is refused if it is needed."""
    target, operands, types = term["call_target_name"], term.operands, term.types
    if _PASSING_ON.fullmatch(target):
        return operands
    if target.startswith("mhlo.") and (direct := _named_function(term, target.removeprefix("mhlo."), terms)):
        return direct
    if target in ("mhlo.topk", "stablehlo.dynamic_top_k"):
        count = _count(term, _setting(term, "mhlo.attributes", "k"), 1, terms)
        is_sound = len(types) == 2 and operands[0].types[0].rank > 0 and types[1].dtype in INTEGERS
        require(is_sound and _setting(term, "mhlo.attributes", "largest") is not False, target)
        term = terms.make("top_k", [operands[0], count], types, term.path)
    elif target in _APPROXIMATE_TOP_K:
        return _approximate_top_k(term, terms)
    elif target in ("lapack_strsm_ffi", "lapack_dtrsm_ffi"):
        term = _triangular_solve(term, terms)
    elif target == _REDUCE_WINDOW:
        given = [operand.types[0] for operand in operands]
        require(len(given) == 2 * len(types) + 5 and are_index_lists(given[-5:]) and len(term.bodies) == 1, target)
        require(is_body_of(term.bodies[0], types) and all(each.shape == () for each in given[len(types) : -5]), target)
        require(len({each.rank for each in (*given[: len(types)], *types)}) == 1, target)
        term = terms.make("dynamic_reduce_window", operands, types, term.path, bodies=term.bodies)
    return terms.results(term)


def _setting(term: Term, group: str, name: str) -> object:
    settings = term.attributes.get(group)
    return settings.get(name) if isinstance(settings, Mapping) else None


def _count(term: Term, given: object, place: int, terms: Terms) -> Term:
    """The k of a top-k: an operand at this place, if there is one."""
    if len(term.operands) == place + 1:
        require(term.operands[place].types[0].shape == () and term.operands[place].dtype in INTEGERS, "top-k")
        return term.operands[place]
    require(len(term.operands) == place and isinstance(given, int) and 0 <= given < 2**31, "top-k")
    assert isinstance(given, int)
    return terms.number(given, "int32")


def _triangular_solve(term: Term, terms: Terms) -> Term:
    """JAX leaves it to LAPACK on a CPU, whose settings are letters."""
    side, half, diagonal, turn = (_setting(term, "mhlo.backend_config", name) for name in _SETTINGS_OF_SOLVER)
    given = [operand.types[0] for operand in term.operands]
    is_sound = len(given) == 2 and len(term.types) == 1 and term.dtype in FLOATS and given[0].rank == given[1].rank >= 2
    require(is_sound and {each.dtype for each in given} == {term.dtype}, "triangular solve")
    require(all(isinstance(each, int) for each in (side, half, diagonal, turn)), "triangular solve")
    attributes = terms.attributes(
        left_side=side == ord("L"),
        lower=half == ord("L"),
        unit_diagonal=diagonal == ord("U"),
        transpose_a="NO_TRANSPOSE" if turn == ord("N") else "TRANSPOSE",
    )
    return terms.make("triangular_solve", term.operands, term.types, term.path, attributes)


def _approximate_top_k(term: Term, terms: Terms) -> Sequence[Term]:
    """It is exact except on a TPU."""
    types, inputs = term.types, term.operands[: len(term.types)]
    axis = _setting(term, "mhlo.backend_config", "reduction_dim")
    require(bool(types) and len(inputs) == len(types) and isinstance(axis, int) and 0 <= axis < types[0].rank, "top-k")
    assert isinstance(axis, int) and types[0].shape is not None
    count = _count(term, types[0].shape[axis], 2 * len(types), terms)
    given: list[Type] = [each.types[0] for each in inputs]
    require({each.rank for each in given} == {types[0].rank}, "top-k")
    require(len(term.bodies) == 1 and is_comparator(term.bodies[0], given), "top-k")
    along = terms.attributes(dimension=axis)
    ordered = terms.results(terms.make("sort", inputs, given, term.path, along, term.bodies))
    return [
        terms.make("set_dimension_size", [each, count], [result], term.path, along)
        for each, result in zip(ordered, types, strict=True)
    ]


def failed_assertions(term: Term, evaluator: Evaluator) -> list[Problem]:
    """JAX asserts what its export assumed of the sizes. What it asks of the batch's is the caller's matter."""
    values = list(map(evaluator.cells, term.operands))
    if not values or isinstance(values[0], Failed) or truth_of(values[0]):
        return []
    if truth_of(values[0]) is None:
        if not term.operands[0].is_constant or values[0].rank:
            return []
        sides = map(evaluator.cells, comparison(term.operands[0], "==") or ())
        if are_one_size(term, [side for side in sides if not isinstance(side, Failed)]):
            evaluator.forget_sizes()
        else:
            require_of_sizes(term, values[0], evaluator.host.check)
        return []
    numbers = [str(value.array.flat[0]) if isinstance(value, Known) and value.array.size else "?" for value in values]
    message = str(term.attributes.get("error_message", "")).partition(" Using the following")[0][:400]
    filled = re.sub(r"\{(\d)\}", lambda place: (numbers[int(place[1]) + 1 :] or ["?"])[0], message)
    reason = f"JAX exported it for other shapes: {filled!r}. Check the shapes given with --shape."
    return [Problem(term.path, "shape_assertion", reason)]
