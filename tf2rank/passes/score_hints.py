"""Which outputs are worth ranking by."""

import re

from tf2rank.encoding.interface import Interface, Output
from tf2rank.ir.nodes import Side
from tf2rank.ir.program import Program

# Words in the names of outputs that are scores, the likeliest first.
_LIKELY = ("score", "relevance", "logistic", "prob", "predict", "logit")


def score_hints(program: Program, interface: Interface) -> list[str]:
    """An example of --score for each output that varies, the likeliest first."""
    numbers = [output for output in interface.outputs if output.step.op == "result"]
    varying = [output for output in numbers if program.results[output.step.options["name"]].side != Side.CONSTANT]
    ranked = sorted(varying, key=lambda output: _unlikeliness(output, program))
    return [output.name if output.step.width == 1 else f"{output.name}[{output.step.width - 1}]" for output in ranked]


def _unlikeliness(output: Output, program: Program) -> tuple[bool, bool, int, int]:
    words = re.findall(r"[a-z]+", output.name.lower())
    by_name = next(
        (place for place, stem in enumerate(_LIKELY) if any(w.startswith(stem) for w in words)), len(_LIKELY)
    )
    orders_documents = program.results[output.step.options["name"]].side & Side.DOCUMENT
    return not orders_documents, "float" not in output.dtype, by_name, output.step.width
