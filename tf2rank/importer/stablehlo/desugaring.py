"""Complex numbers and tuples, which Vespa lacks, as their parts. A complex tensor is a term "complex" on its two."""

from collections.abc import Sequence

import numpy as np

from tf2rank.importer.stablehlo.module import Type
from tf2rank.importer.stablehlo.patterns import BROADCASTS, aggregator_of
from tf2rank.importer.stablehlo.terms import Term, Terms

_PART_OF = {"complex64": "float32", "complex128": "float64"}

# Ops that do the same to both parts, and ops that multiply their two operands.
_LINEAR = frozenset(
    {"add", "subtract", "negate", "select", "concatenate", "reverse", "transpose", "broadcast", *BROADCASTS}
    | {f"{kind}{name}" for kind in ("", "dynamic_") for name in ("gather", "pad", "reshape", "slice")}
    | {"dynamic_update_slice", "real_dynamic_slice"}
)
_BILINEAR = frozenset({"multiply", "dot", "dot_general", "convolution", "dynamic_conv"})


def results_of(term: Term, terms: Terms) -> Sequence[Term]:
    is_complex = any(each.dtype in _PART_OF for each in (*term.types, *(each.types[0] for each in term.operands)))
    if is_complex and term.name != "complex" and len(term.types) == 1:
        if all(operand.name == "complex" for operand in term.operands if operand.dtype in _PART_OF):
            return [_in_parts(term, terms) or term]
    elif term.name in ("real", "imag"):
        return [term.operands[0] if term.name == "real" else terms.like(term, "zeros_like", *term.operands)]
    return terms.results(term)


def either(condition: Term, then: Term, otherwise: Term, terms: Terms) -> Term:
    """The condition has the first axes of the values, if any."""
    if then is otherwise or then.dtype == "token":
        return then
    if then.name == otherwise.name in ("complex", "tuple") and len(then.operands) == len(otherwise.operands):
        parts = [either(condition, *pair, terms) for pair in zip(then.operands, otherwise.operands, strict=True)]
        return terms.with_operands(then, parts)
    rank = condition.types[0].rank
    if rank and then.types[0].rank > rank:
        condition = terms.like(then, "broadcast_like", condition, then, dtype="bool")
    return terms.make("select", [condition, then, otherwise], then.types, condition.path)


def _in_parts(term: Term, terms: Terms) -> Term | None:
    name, dtype = term.name, _PART_OF.get(term.dtype, term.dtype)
    part_type = Type(dtype, term.types[0].shape)

    def on(name: str, *operands: Term) -> Term:
        return terms.like(term, name, *operands, dtype=dtype)

    def same_op(*parts: int) -> Term:
        """On the real (0) or imaginary (1) part of each complex operand."""
        chosen = iter(parts * len(term.operands))
        operands = [each.operands[next(chosen)] if each.dtype in _PART_OF else each for each in term.operands]
        return terms.with_operands(term, operands, [part_type])

    def joined(real: Term, imaginary: Term) -> Term:
        return terms.make("complex", [real, imaginary], term.types, term.path)

    def polar(size: Term, angle: Term) -> Term:
        return joined(*(on("multiply", size, on(wave, angle)) for wave in ("cosine", "sine")))

    def reduced(op: str, operands: Sequence[Term]) -> Term:
        body = terms.make(op, [terms.parameter(index, dtype) for index in range(2)], [Type(dtype, ())], "")
        return terms.make("reduce", operands, [part_type], term.path, term.attributes, ((body,),))

    def squared_size(real: Term, imaginary: Term) -> Term:
        return on("add", on("multiply", real, real), on("multiply", imaginary, imaginary))

    first = term.operands[0].operands if term.operands else ()
    if name in _LINEAR:
        return joined(same_op(0), same_op(1))
    if name in _BILINEAR and all(operand.dtype in _PART_OF for operand in term.operands[:2]):
        return joined(on("subtract", same_op(0, 0), same_op(1, 1)), on("add", same_op(0, 1), same_op(1, 0)))
    match name:
        case "constant":
            parts = [{"value": np.asarray(part(term["value"]))} for part in (np.real, np.imag)]
            return joined(*(terms.make(name, [], [part_type], term.path, part) for part in parts))
        case "real" | "imag":
            return first[name == "imag"]
        case "get_dimension_size":
            return same_op(0)
        case "convert" if term.dtype not in _PART_OF:
            return same_op(0)
        case "convert":
            return joined(
                same_op(0), same_op(1) if term.operands[0].dtype in _PART_OF else on("zeros_like", same_op(0))
            )
        case "abs":
            return on("sqrt", squared_size(*first))
        case "exponential":
            return polar(on(name, first[0]), first[1])
        case "log":
            return joined(on(name, on("sqrt", squared_size(*first))), on("atan2", *first[::-1]))
        case "sqrt" | "rsqrt":
            size = on(name, on("sqrt", squared_size(*first)))
            angle = on("multiply", on("atan2", *first[::-1]), terms.number(0.5 if name == "sqrt" else -0.5, dtype))
            return polar(size, angle)
        case "divide":
            (a, b), (c, d) = first, term.operands[1].operands
            real = on("add", on("multiply", a, c), on("multiply", b, d))
            imaginary = on("subtract", on("multiply", b, c), on("multiply", a, d))
            return joined(*(on(name, part, squared_size(c, d)) for part in (real, imaginary)))
        case "compare" if term["comparison_direction"] in ("==", "!="):
            return on("and" if term["comparison_direction"] == "==" else "or", same_op(0), same_op(1))
        case "reduce" if aggregator_of(term.bodies[0]) == "sum":
            return joined(*(reduced("add", same_op(part).operands) for part in (0, 1)))
        case "reduce" if aggregator_of(term.bodies[0]) == "prod":  # as in the scale of a Fourier transform
            sizes = [results_of(terms.like(each, "abs", each, dtype=dtype), terms)[0] for each in term.operands]
            angles = [terms.like(each, "atan2", *each.operands[::-1], dtype=dtype) for each in term.operands]
            return polar(reduced("multiply", sizes), reduced("add", angles))
        case "fft":
            parts_of_result = _transformed(term, dtype, terms)
            return joined(*parts_of_result) if term.dtype in _PART_OF else parts_of_result[0]
    return None


def _transformed(term: Term, dtype: str, terms: Terms) -> Sequence[Term]:
    """One axis after another. The one that is real on one side is the last axis, and lies next to that side."""
    operand, kind, lengths = term.operands[0], term["fft_type"].lower(), term["fft_length"]
    parts: Sequence[Term] = operand.operands if operand.dtype in _PART_OF else [operand]
    rank = operand.types[0].rank
    steps = [(axis, kind.replace("r", ""), length) for axis, length in enumerate(lengths, rank - len(lengths))]
    steps[-1] = (rank - 1, kind, lengths[-1])
    open_type = Type(dtype, (None,) * rank)
    for axis, name, length in steps[::-1] if kind == "rfft" else steps:
        results = []
        for target in range(1 if name == "irfft" else 2):
            fixed = {"axis": axis, "kind": name, "length": length, "to_imaginary": target}
            shares = [
                terms.make(
                    "fourier_part", [part], [open_type], term.path, terms.attributes(from_imaginary=source, **fixed)
                )
                for source, part in enumerate(parts)
            ]
            results.append(terms.make("add", shares, [open_type], term.path) if len(shares) > 1 else shares[0])
        parts = results
    return parts
