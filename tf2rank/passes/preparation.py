"""The passes that a conversion's options ask for, in their order."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from tf2rank.encoding.interface import Interface
from tf2rank.errors import ConversionError
from tf2rank.ir.program import Program
from tf2rank.options import Options
from tf2rank.passes.pipeline import optimise
from tf2rank.passes.score_hints import score_hints
from tf2rank.passes.scores import score_node

if TYPE_CHECKING:
    from tf2rank.passes.retrieval import Retrieval


def prepare(program: Program, interface: Interface, options: Options) -> tuple[Program, Interface, Retrieval | None]:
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
    if not options.nearest_neighbor:
        return program, interface, None

    from tf2rank.passes.retrieval import retrieval

    if (search := retrieval(program)) is None:
        hint = "" if options.precompute else "; --precompute may make it one"
        raise ConversionError(f"the score is no dot product or cosine of a stored vector and a query vector{hint}")
    return program, interface, search
