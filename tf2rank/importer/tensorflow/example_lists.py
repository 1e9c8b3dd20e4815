"""Models that score an ExampleListWithContext, whose lists TensorFlow pads to the longest in the batch.

The import has shown that no real example's score depends on its list; see `edge/places`. What is left is to see that
each branch on the batch's longest list gives the same model, and what that model gives for the padding.
"""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Literal

from tf2rank.encoding.interface import Interface
from tf2rank.encoding.manifest import dump_interface
from tf2rank.errors import ConversionError
from tf2rank.hir.values import Computed
from tf2rank.importer.tensorflow.assembly import Assembly
from tf2rank.importer.tensorflow.assumptions import Assumptions
from tf2rank.importer.tensorflow.attempt import Attempt
from tf2rank.importer.tensorflow.lazy import worked_out
from tf2rank.ir.walk import postorder, structure
from tf2rank.lowering.expand import Expansion
from tf2rank.lowering.places import LENGTH, Region
from tf2rank.passes.patterns import uniform_value
from tf2rank.passes.pipeline import optimise_nodes
from tf2rank.passes.trees import unseal_trees

_MOST_BRANCHES = 16
_DEPENDS_ON_WIDTH = (
    "a document's score depends on the length of the batch's longest list, while Vespa scores each document alone. "
    "Export a univariate scorer, or its signature for single tf.Examples."
)

Importer = Callable[[Assumptions], Attempt]


def for_lists_of_any_length(first: Attempt, import_with: Importer) -> Interface:
    """`first` is for the shortest lists. Each test of the longest list splits off a span of longer ones."""
    interface, attempt = _with_padding(first, import_with), first
    wanted, widest = _meaning(first, interface), first.context.assumed.list_widths[1]
    for _ in range(_MOST_BRANCHES):
        if not attempt.context.width_edges:
            return interface
        attempt = import_with(
            replace(first.context.assumed, list_widths=(min(attempt.context.width_edges) + 1, widest))
        )
        if attempt.problems or _meaning(attempt, _with_padding(attempt, import_with)) != wanted:
            break
    raise ConversionError(_DEPENDS_ON_WIDTH)


def _meaning(attempt: Attempt, interface: Interface) -> tuple[Hashable, object]:
    assert attempt.result is not None
    return structure(unseal_trees(attempt.result[0].roots())), dump_interface(interface)


def masks_fixed_lists(attempt: Attempt) -> bool:
    """Whether lists of a fixed size meet their true lengths, which the encoder does not pass on."""
    if not any(given.list_size for given in attempt.context.inputs.values()):
        return False
    refused = {problem.node for problem in attempt.problems}
    inputs = [worked_out(value) for op in attempt.context.ops if op.path in refused for value in op.inputs]
    compared = [worked_out(value) for op in attempt.context.ops if op.type == "Less" for value in op.inputs]
    return LENGTH in postorder(value.node for value in inputs + compared if isinstance(value, Computed))


def _with_padding(attempt: Attempt, import_with: Importer) -> Interface:
    assert attempt.result is not None
    interface, context = attempt.result[1], attempt.context
    if not context.pads_by_repeating and not any(_alone(attempt, name).knows_padding for name in attempt.values):
        # The model does not know which examples are real, so it scores the padding like any other.
        inputs = [replace(given, pads_lists=given.records == "ExampleListWithContext") for given in interface.inputs]
        return replace(interface, inputs=tuple(inputs))
    if any(given.list_size for given in interface.inputs):
        raise ConversionError(MASKS_FIXED_LISTS)
    hidden, outputs = None, []
    for output in interface.outputs:
        padding: float | Literal["repeat"] | None = _constant_in_padding(attempt, output.name)
        if padding is None and any("list" in axis for axis in output.shape):
            hidden = hidden or import_with(replace(context.assumed, hides_repeats=True))
            if hidden.problems or not _reads_only_repeats(hidden, output.name):
                raise ConversionError(
                    f"output {output.name!r} scores the padding of short lists. Give the padding a constant score "
                    "with tf.where, or export the signature for single tf.Examples."
                )
            padding = "repeat"
        outputs.append(replace(output, padding=padding))
    return replace(interface, outputs=tuple(outputs))


MASKS_FIXED_LISTS = "the model both fixes the length of its lists and masks them. Export it without list_size."


def _alone(attempt: Attempt, name: str) -> Expansion:
    return _assembled(attempt, name)[0].expansion


def _assembled(attempt: Attempt, name: str) -> tuple[Assembly, Interface]:
    assembly = Assembly(attempt.context, attempt.context.max_list_length)
    assembly.add_output(name, attempt.values[name])
    return assembly, assembly.finish({}, with_checks=False)[1]


def _reads_only_repeats(hidden: Attempt, name: str) -> bool:
    assembly, interface = _assembled(hidden, name)
    own = [feature for feature in interface.features if feature.source and feature.part != "context"]
    return not own and not assembly.expansion.knows_padding


def _constant_in_padding(attempt: Attempt, name: str) -> float | None:
    value = attempt.values[name]
    if not isinstance(value, Computed) or value.dtype == "string":
        return None
    expansion = Expansion(attempt.context.max_list_length, Region.of_padding())
    return uniform_value(optimise_nodes(expansion.finish([expansion.expand(value.node)]))[0])
