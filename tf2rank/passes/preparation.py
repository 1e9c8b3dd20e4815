"""The passes that a conversion's options ask for, in their order."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from tf2rank.encoding.interface import Interface
from tf2rank.errors import ConversionError
from tf2rank.ir.program import Program
from tf2rank.options import Options
from tf2rank.passes.label_fields import with_label_fields
from tf2rank.passes.pipeline import optimise
from tf2rank.passes.score_hints import score_hints
from tf2rank.passes.scores import score_node
from tf2rank.passes.sigmoids import with_fast_sigmoids

if TYPE_CHECKING:
    from tf2rank.passes.retrieval import Retrieval

_QUERY_VECTOR = "\0"  # no output has this name


def prepare(program: Program, interface: Interface, options: Options) -> tuple[Program, Interface, Retrieval | None]:
    program, interface = with_label_fields(program, interface, options.label_fields, options.bind or ())
    program = optimise(replace(program, score=score_node(program, interface, options.score)), interface)
    if program.score is None and (options.explain or options.nearest_neighbor):
        choices = " or ".join(f"--score {choice!r}" for choice in score_hints(program, interface)[:3])
        raise ConversionError(f"--explain and --nearest-neighbor need one number to rank by; pass {choices}")
    if options.precompute:
        from tf2rank.passes.precompute import precompute

        program, interface = precompute(program, interface, options.bind or ())
    if options.explain:
        from tf2rank.passes.contributions import with_explanations

        program = with_explanations(program, interface)
    search = _search(program, options) if options.nearest_neighbor else None

    # The query vector shares nodes with the score, so it goes through the last passes too.
    if search:
        program = replace(program, results={**program.results, _QUERY_VECTOR: search.query})
    if not options.stateless:  # Java gains nothing by these, and nor does the encoder
        in_vespa = replace(program, precomputed={})
        program = replace(in_vespa.with_roots(with_fast_sigmoids(in_vespa.roots())), precomputed=program.precomputed)
    if options.bfloat16:
        from tf2rank.passes.bfloat16 import with_bfloat16

        program, interface = with_bfloat16(program, interface)
    if search:
        results = dict(program.results)
        search, program = search._replace(query=results.pop(_QUERY_VECTOR)), replace(program, results=results)
    return program, interface, search


def _search(program: Program, options: Options) -> Retrieval:
    from tf2rank.passes.retrieval import retrieval

    if (search := retrieval(program)) is None:
        hint = "" if options.precompute else "; --precompute may make it one"
        raise ConversionError(f"the score is no dot product or cosine of a stored vector and a query vector{hint}")
    return search
