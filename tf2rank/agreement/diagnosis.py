"""Finding the first TensorFlow node at which a row goes wrong."""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from tf2rank.agreement.calls import Call
from tf2rank.agreement.cells import is_float, judge
from tf2rank.agreement.changes import changed_constants, is_same
from tf2rank.agreement.findings import FirstDifference
from tf2rank.agreement.subject import Subject
from tf2rank.agreement.tensorflow_engine import Mode, Runner
from tf2rank.agreement.tolerance import Tolerance
from tf2rank.encoding.encoder import Encoder
from tf2rank.encoding.interface import Interface
from tf2rank.errors import Error, InputError
from tf2rank.evaluator import Plan
from tf2rank.importer.tensorflow.tensor_names import Location, called_function, locate_exactly
from tf2rank.ir.program import Program
from tf2rank.ir.tensor import Array, MappedRows, Rows
from tf2rank.ir.walk import inputs_of
from tf2rank.model import Model
from tf2rank.runtime.scorer import Scorer
from tf2rank.vespa import Package

_CONSTANT = re.compile(r"constant\((\w+)\)")
_CONTROL_FLOW = ("While", "StatelessWhile", "If", "StatelessIf", "Case", "StatelessCase", "Exit", "Merge")
EDITED = (
    "The package is not what this SavedModel converts to. It was edited or damaged, or made from another version of "
    "the model; convert again."
)
_REPORT = "This is a fault in tf2rank; please report it."


def first_difference(
    subject: Subject, call: Call, engine: str, tolerances: Mapping[str, Tolerance], expected: Mapping[str, Array] | None
) -> FirstDifference:
    """`expected` are TensorFlow's outputs for the call, or None if it is not there to be asked."""
    if found := first_difference_in_package(subject, call):
        return found
    if expected is None or subject.imported is None:
        cause = "only recorded answers are at hand" if expected is None else "the model does not convert as given"
        return FirstDifference("unknown", f"Inner tensors cannot be compared, as {cause}.")
    program, interface = subject.imported.program, subject.imported.interface
    if engine != "numpy" and _agree(Model(subject.package, "numpy")(call.inputs), expected, tolerances):
        return FirstDifference(
            "engine", f"The NumPy evaluator agrees on this row, so the {engine} engine differs. {_REPORT}"
        )
    if _agree(_outputs(program, interface, call.inputs), expected, tolerances):
        return FirstDifference(
            "optimiser", f"The model agrees as imported, so optimising, printing or running it went wrong. {_REPORT}"
        )
    try:
        coarsest = max(tolerances.values(), key=lambda tolerance: tolerance.epsilon)
        found = _in_graph(subject, call, Tolerance(coarsest.precision))
    except Error as error:
        return FirstDifference("unknown", f"Inner tensors cannot be compared: {error}")
    return found or FirstDifference(
        "unknown", "Every inner tensor that can be compared agrees within rounding, so the errors add up gradually."
    )


def first_difference_in_package(subject: Subject, call: Call) -> FirstDifference | None:
    """None unless a new conversion treats the row otherwise than the package does."""
    package, fresh = subject.package, subject.fresh
    if fresh is None or is_same(package, fresh):
        return None
    ours, theirs = _function_values(package, call), _function_values(fresh, call)
    if (name := next((n for n in ours if n in theirs and not _is_same(ours[n], theirs[n])), None)) is None:
        scores = [own.get(one.score_function or "") for own, one in ((ours, package), (theirs, fresh))]
        if scores[0] is not None and scores[1] is not None and not _is_same(scores[0], scores[1]):
            return FirstDifference("package", f"It ranks by {package.score_function}. {EDITED}")
        is_alike = _outcome(package, call) == _outcome(fresh, call)
        return None if is_alike else FirstDifference("package", f"It encodes this row otherwise. {EDITED}")
    changed = set(changed_constants(package, fresh))
    constants = [constant for constant in _CONSTANT.findall(package.functions[name]) if constant in changed]
    node = package.origins.get(name) or None
    what = f"Function {name} gives other values"
    if constants:
        origin = package.origins.get(constants[0])
        source = f" (from {origin})" if origin else ""
        what = f"Constant {constants[0]}{source}, which function {name} reads, has other values"
    return FirstDifference("package", f"{what}. {EDITED}", node, _op_of(subject, node), name)


def _outcome(package: Package, call: Call) -> str | None:
    """The outputs as text, in which NaN equals itself, or None for an error."""
    try:
        return repr({name: cells.tolist() for name, cells in Model(package, "numpy")(call.inputs).items()})
    except InputError:
        return None


def _function_values(package: Package, call: Call) -> dict[str, Rows]:
    encoder, nodes = Encoder(package.interface, package.program.precomputed), package.function_nodes
    try:
        fields = encoder.fields(encoder.read(call.inputs), list(inputs_of(nodes.values())))
        return dict(zip(nodes, Plan(list(nodes.values()))(fields), strict=True))
    except Error:
        return {}


def _is_same(ours: Rows, theirs: Rows) -> bool:
    """The same text on the same weights gives the same bits, unless the weights lie otherwise in memory."""
    left, right = (rows.cells if isinstance(rows, MappedRows) else rows for rows in (ours, theirs))
    if left.shape != right.shape:
        return False
    scale = np.abs(right[np.isfinite(right)]).max(initial=0)
    return np.allclose(left, right, rtol=0, atol=8 * np.finfo(right.dtype).eps * scale, equal_nan=True)


def _in_graph(subject: Subject, call: Call, tolerance: Tolerance) -> FirstDifference | None:
    assert subject.imported is not None
    program, interface = subject.imported.inner_tensors()

    # A path within a branch or loop is not located; the If or While node around it is.
    located = {output.name: locate_exactly(subject.saved, output.name) for output in interface.outputs}
    wanted = {name: location for name, location in located.items() if location}
    start = partial(Runner, subject.saved, subject.graph_file, subject.endpoints, wanted)
    with closing(start()) as runner:
        expected = runner(call.inputs)
    interface = replace(interface, outputs=tuple(output for output in interface.outputs if output.name in expected))

    @cache
    def perturbed() -> list[dict[str, Array]]:
        with closing(start(mode=Mode.PERTURBED)) as runner:
            return runner.each_perturbation(partial(runner, call.inputs))

    def runs(name: str) -> list[Array]:
        return [run[name].ravel() for run in perturbed() if run[name].shape == expected[name].shape]

    for name, ours in _each_output(program, interface, call.inputs):
        theirs = expected[name]
        if ours.shape != theirs.shape:  # such as a list that we take for one document
            continue
        judged = judge(ours.ravel(), theirs.ravel(), tolerance, partial(runs, name))
        if judged.wrong.any():
            cell, location = int(np.argmax(np.where(judged.wrong, judged.errors, 0))), wanted[name]
            values = [f"{x.flat[cell]:.7g}" if is_float(x) else repr(x.ravel().tolist()[cell]) for x in (theirs, ours)]
            culprit = _loop_behind(subject, location) or location
            cause = "the op's lowering, or a weight that it reads"
            if culprit.node.op in _CONTROL_FLOW:
                cause = "an op or a weight within the loop or branch"
            explanation = (
                f"Every tensor before it agrees, but a cell of its result is {values[0]} in TensorFlow and "
                f"{values[1]} for us. The fault lies in {cause}."
            )
            function = _function_of(subject, name, interface)
            return FirstDifference("lowering", explanation, culprit.path, culprit.node.op, function)
    return None


def _loop_behind(subject: Subject, location: Location) -> Location | None:
    """A loop hands out its steps' values as a list, which can only be compared once it is stacked."""
    body = called_function(subject.saved, location.calls[-1]) if location.calls else subject.saved.graph
    if body is None or not location.node.op.startswith("TensorList") or not location.node.inputs:
        return None
    source = body.nodes.get(location.node.inputs[0].node)
    return location._replace(node=source) if source and source.op in _CONTROL_FLOW else None


def _each_output(program: Program, interface: Interface, inputs: Mapping[str, Any]) -> Iterator[tuple[str, Array]]:
    encoder = Encoder(interface, program.precomputed)
    batch = encoder.read(inputs)
    yield from encoder.outputs(batch, Scorer(program, encoder, "numpy", 1).results(batch)).items()


def _function_of(subject: Subject, tensor: str, interface: Interface) -> str | None:
    """The package's function that the tensor's node became part of: the first that ends at or after it."""
    paths = [output.name.rpartition(":")[0] for output in interface.outputs]
    functions = {subject.package.origins.get(name): name for name in reversed(subject.package.functions)}
    return next(
        (functions[path] for path in paths[paths.index(tensor.rpartition(":")[0]) :] if path in functions), None
    )


def _op_of(subject: Subject, path: str | None) -> str | None:
    location = locate_exactly(subject.saved, path) if path else None
    return location.node.op if location else None


def _outputs(program: Program, interface: Interface, inputs: Mapping[str, Any]) -> dict[str, Array]:
    return dict(_each_output(replace(program, checks={}), interface, inputs))


def _agree(ours: Mapping[str, Array], expected: Mapping[str, Array], tolerances: Mapping[str, Tolerance]) -> bool:
    return all(
        ours[name].shape == theirs.shape
        and not judge(ours[name].ravel(), theirs.ravel(), tolerances[name], list).wrong.any()
        for name, theirs in expected.items()
    )
