"""What each field adds to the score, as expressions that Vespa can return with every hit."""

from dataclasses import replace

from tf2rank.encoding.interface import Interface
from tf2rank.errors import ConversionError
from tf2rank.ir.nodes import Node
from tf2rank.ir.program import Program
from tf2rank.ir.walk import substitute
from tf2rank.passes.gradient import gradients
from tf2rank.passes.gradient.shapes import full_like
from tf2rank.passes.interpolation import interpolate
from tf2rank.passes.pipeline import optimise_beside


def with_explanations(program: Program, interface: Interface) -> Program:
    """Add gradient times input for each field that the score reads: a number, or for a dense field one for each cell.

    Call it last, on the optimised and precomputed program. What ranking runs stays exactly as it is.
    """
    if program.score is None:
        raise ConversionError("there is no score to explain; choose one with --score 'OUTPUT[INDEX]'")
    interpolated = interpolate(program.score, interface.fields, has_baseline=False)
    alphas = list(interpolated.alphas.values())
    at_one: dict[Node, Node] = {alpha: full_like(alpha, 1) for alpha in alphas}
    contributions = optimise_beside(substitute(gradients(interpolated.score, alphas), at_one), program.roots())
    return replace(program, explanations=dict(zip(interpolated.alphas, contributions, strict=True)))
