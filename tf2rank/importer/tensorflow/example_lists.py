"""Models that score lists of examples in records. TensorFlow pads those lists to the longest in the batch."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

from tf2rank.encoding.interface import Interface
from tf2rank.hir import scalars
from tf2rank.hir.nodes import EXAMPLE
from tf2rank.hir.padding import usual_value
from tf2rank.hir.proofs import Scope, scope_of
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.rewriting import simplify
from tf2rank.hir.sizes import linear
from tf2rank.hir.values import Computed, Value
from tf2rank.importer.tensorflow.context import Context
from tf2rank.ir.nodes import Node
from tf2rank.lowering.assembly import by_rows


def real_examples(context: Context) -> Scope:
    """The rows that Vespa scores."""
    count = context.example_count
    return scope_of() if count is None else scope_of().assuming(scalars.integer("less", EXAMPLE, count))


def with_padding(interface: Interface, context: Context, values: Mapping[str, Value]) -> Interface:
    """The interface, told what the outputs have past the end of a short list."""
    if (count := context.example_count) is None:
        return interface
    beyond = scope_of().assuming(scalars.integer("less", EXAMPLE, count), False)
    nodes = {name: by_rows(value).node for name, value in values.items() if isinstance(value, Computed)}
    pairs = {name: (simplify(node, real_examples(context)), simplify(node, beyond)) for name, node in nodes.items()}
    if all(linear(real) == linear(padding) for real, padding in pairs.values()):
        # The model does not know which examples are real, so it scores the padding like any other.
        inputs = [replace(given, pads_lists=given.name == context.example_source) for given in interface.inputs]
        return replace(interface, inputs=tuple(inputs))
    if any(given.list_size for given in interface.inputs):
        raise Refusal("the model both fixes the length of its lists and masks them. Export it without list_size.")
    outputs = []
    for output in interface.outputs:
        is_listed = output.name in pairs and any("list" in axis for axis in output.shape)
        padding = _padding(*pairs[output.name], count, beyond) if is_listed else None
        if is_listed and padding is None:
            raise Refusal(
                f"output {output.name!r} scores the padding of short lists. Give the padding a constant score "
                "with tf.where, or export the signature for single tf.Examples."
            )
        outputs.append(replace(output, padding=padding))
    return replace(interface, outputs=tuple(outputs))


def _padding(real: Node, padding: Node, count: Node, beyond: Scope) -> float | Literal["repeat"] | None:
    usual = usual_value(padding)
    if usual and usual.is_exact and len(set(usual.cells.ravel().tolist())) == 1:
        return float(usual.cells.flat[0])
    has_examples = beyond.knowing(linear(count) - 1)
    repeated = simplify(real, has_examples, {EXAMPLE: scalars.integer("floor_mod", EXAMPLE, count)})
    return "repeat" if linear(simplify(padding, has_examples)) == linear(repeated) else None
