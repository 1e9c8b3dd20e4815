"""How TensorFlow calls a module: which arguments its `main` gets besides the node's inputs."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import Failed, known
from tf2rank.importer.stablehlo.bytecode import read_module
from tf2rank.importer.stablehlo.evaluation import Evaluator, Host
from tf2rank.importer.stablehlo.module import DamagedModule
from tf2rank.importer.stablehlo.terms import Later, argument
from tf2rank.importer.stablehlo.tracing import Frame, Tracer

_OLDEST_CONVENTION = 4  # before it, a module was in a dialect that has since changed
_NEWEST_CONVENTION = 10


def call_module(attributes: Mapping[str, Any], inputs: Sequence[Later], host: Host) -> list[Later]:
    """The outputs of an XlaCallModule node. One that is an input is that very value."""
    if not _OLDEST_CONVENTION <= attributes["version"] <= _NEWEST_CONVENTION:
        raise Refusal(
            f"it has version {attributes['version']} of JAX's calling convention, and tf2rank knows "
            f"{_OLDEST_CONVENTION} to {_NEWEST_CONVENTION}. Export it with JAX 0.4.8 to 0.12, or upgrade tf2rank."
        )
    module = read_module(attributes["module"])
    main, evaluator = module.function("main"), Evaluator(host)
    declared = [variable.type for variable in main.arguments]
    tensors = [each for each in declared if each.dtype != "token"]
    leading = _leading_numbers(attributes, inputs)
    if len(tensors) != len(leading) + len(inputs):
        raise DamagedModule(f"it takes {len(tensors)} arguments, and gets {len(leading) + len(inputs)}")
    numbers = [partial(known, number, each.dtype) for number, each in zip(leading, tensors, strict=False)]
    given: Iterator[Later] = iter([*numbers, *inputs])
    arguments = [
        argument(partial(known, False, "bool") if each.dtype == "token" else next(given), each, host.path)
        for each in declared
    ]

    tracer = Tracer(module, evaluator)
    results = [term for term in tracer.run(main, arguments, Frame({}, host.path)) if term.dtype != "token"]
    if [term.dtype for term in results] != list(attributes["Tout"]):
        raise DamagedModule("its results are not of the types that its node declares")
    if tracer.problems:
        return [partial(Failed, tracer.problems[0])] * len(results)
    return [term["read"] if term.name == "argument" else partial(evaluator.operand, term) for term in results]


def _leading_numbers(attributes: Mapping[str, Any], inputs: Sequence[Later]) -> list[object]:
    """The platform's place among several, and in the oldest modules the open sizes."""
    platforms = [platform.upper() for platform in attributes["platforms"]]
    numbers: list[object] = [platforms.index(b"CPU") if b"CPU" in platforms else 0] if len(platforms) > 1 else []
    for spec in attributes["dim_args_spec"]:
        found = re.fullmatch(rb"(\d{1,9})\.(\d{1,9})", spec)
        shape = getattr(inputs[int(found[1])](), "shape", ()) if found and int(found[1]) < len(inputs) else ()
        if not found or int(found[2]) >= len(shape):
            raise Refusal(f"it reads the size {spec!r}, which its inputs lack. Check the shapes given with --shape.")
        numbers.append(shape[int(found[2])])
    return numbers
