"""Models that score lists of examples in records. TensorFlow pads those lists to the longest in the batch."""

import typing
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tf2rank.encoding.interface import Interface, Step, is_listwise
from tf2rank.hir import assumptions, scalars
from tf2rank.hir.axes import BATCH, Loop, row_loops
from tf2rank.hir.builders.ragged import longest
from tf2rank.hir.dtypes import numpy_dtype
from tf2rank.hir.nodes import EXAMPLE, ROW, Apply, Count, Feature, Literal, Var, reads_batch
from tf2rank.hir.padding import usual_value
from tf2rank.hir.proofs import Scope, assumed_facts, scope_of
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.rewriting import simplify
from tf2rank.hir.sizes import linear, node_of
from tf2rank.hir.values import Computed, Value
from tf2rank.importer.tensorflow.context import Context
from tf2rank.ir.nodes import Node, Number, Side
from tf2rank.ir.tensor import Array
from tf2rank.ir.walk import postorder, substitute
from tf2rank.lowering.assembly import by_rows

LIST_PART = "list part"  # a step that stands for the records inside a list of examples
FIXED_AND_MASKED = "the model both fixes the length of its lists and masks them. Export it without list_size."


def examples_of(context: Context, source: str) -> tuple[Computed, Computed]:
    """The records of each row's examples, padded with empty ones, and how many are real."""
    step = Step(LIST_PART, (), "string", options={"source": source, "part": "features"})
    context.example_count = context.example_count or Count(Feature(step, {}, Side.DOCUMENT, [ROW]))
    context.example_source = source
    counts = Computed(context.example_count, ((BATCH,),), "int32")
    loop = row_loops()[EXAMPLE] = Loop(EXAMPLE, node_of(longest(counts)))
    if size := context.assumed.list_size:  # the documents are what is left once the model has cut and padded these
        loop, row_loops()[EXAMPLE] = Loop(Var(), loop.count), Loop(EXAMPLE, Number(size))
        context.inputs[source] = replace(context.inputs[source], list_size=size)
    assumed_facts()[loop.length - 1] = None  # a batch without any example has no scores to compare
    is_real, empty = (
        scalars.integer("less", loop.var, counts.node),
        scalars.constant(scalars.array_of(b"", "string"), [], "string"),
    )
    node = scalars.select(is_real, Feature(step, {}, Side.DOCUMENT, [ROW, EXAMPLE], [ROW, loop.var]), empty, "string")
    return Computed(node, ((BATCH,), (loop,)), "string"), counts


def suggest_list_size(context: Context, condition: Node) -> None:
    """TensorFlow Ranking cuts frames to its list_size if the batch has more, and otherwise pads them."""
    match condition:
        case Apply("greater", (width, Number(size))) if context.suggested.framed and size > 1 and reads_batch(width):
            context.suggested = replace(context.suggested, list_size=int(size))


def context_of(source: str) -> Computed:
    step = Step(LIST_PART, (), "string", options={"source": source, "part": "context"})
    return Computed(Feature(step, {}, Side.QUERY, [ROW]), ((BATCH,), ()), "string")


def with_defaults(context: Context, values: Mapping[str, Value]) -> dict[str, Value]:
    """What the model puts past the end of a short feature list becomes the default of that feature."""
    tensors = {name: value for name, value in values.items() if isinstance(value, Computed) and context.frame_counts}
    roots = [value.node for value in tensors.values()]
    plain: dict[Node, Node] = {}
    fills: dict[str, object] = {}
    for node in postorder(roots):
        match node:
            case Apply("select", (test, Feature(step=step, operands=at) as feature, fill)) if at == (ROW, EXAMPLE):
                if step not in context.frame_counts:
                    continue
                is_present = simplify(scalars.integer("less", EXAMPLE, context.frame_counts[step]))
                cell, name = _only_cell(fill), step.options["name"]
                if cell is not None and linear(test) == linear(is_present) and fills.setdefault(name, cell) == cell:
                    plain[node] = feature
    for name, cell in fills.items():
        read = context.features[name]
        context.features[name] = replace(read, default=np.full(read.shape, cell, numpy_dtype(read.dtype)))
    found = dict(values)
    for (name, tensor), root in zip(tensors.items(), substitute(roots, plain), strict=True):
        found[name] = replace(tensor, node=root)
    return found


def blank(shape: Sequence[int], dtype: str) -> Array:
    """What TensorFlow pads feature lists with."""
    return np.full(shape, b"" if dtype == "string" else 0, numpy_dtype(dtype))


def _only_cell(node: Node) -> object:
    if isinstance(node, Literal) and node.array.size == 1:
        return node.array.item()
    return node.value if isinstance(node, Number) else None


def real_examples(context: Context) -> Scope:
    """The rows that Vespa scores."""
    count = context.example_count
    return scope_of() if count is None else scope_of().assuming(scalars.integer("less", EXAMPLE, count))


def is_fixed_and_masked(context: Context, value: Value) -> bool:
    """Whether a value reads how many examples are real, where the lists have a list_size."""
    is_fixed = any(given.list_size for given in context.inputs.values())
    return is_fixed and isinstance(value, Computed) and context.example_count in postorder([value.node])


def with_padding(interface: Interface, context: Context, values: Mapping[str, Value]) -> Interface:
    """The interface, told what the outputs have past the end of a short list."""
    if (count := context.example_count) is None:
        return interface
    if context.assumed.framed and not is_listwise(interface):
        raise Refusal("no output has a score for each frame of the SequenceExample. Pick one that has with --output.")
    if not set(context.frame_counts.values()).isdisjoint(postorder(assumptions.checks())):  # no row could check it
        raise Refusal("the model relies on the lengths of its feature lists. Give them all a frame for each document.")
    # A feature list that no output reads may still be the longest, and so say how many documents there are.
    read = {feature.name for feature in interface.features}
    unread = [f for f in context.features.values() if f.part == "feature_lists" and f.name not in read]
    unread = [replace(f, default=None if f.is_list else blank(f.shape, f.dtype)) for f in unread]
    interface = replace(interface, features=(*interface.features, *unread))
    beyond = scope_of().assuming(scalars.integer("less", EXAMPLE, count), False)
    nodes = {name: by_rows(value).node for name, value in values.items() if isinstance(value, Computed)}
    pairs = {name: (simplify(node, real_examples(context)), simplify(node, beyond)) for name, node in nodes.items()}
    if all(linear(real) == linear(padding) for real, padding in pairs.values()):
        # The model does not know which examples are real, so it scores the padding like any other.
        inputs = [replace(given, pads_lists=given.name == context.example_source) for given in interface.inputs]
        return replace(interface, inputs=tuple(inputs))
    if any(given.list_size for given in interface.inputs):
        raise Refusal(FIXED_AND_MASKED)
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


def _padding(real: Node, padding: Node, count: Node, beyond: Scope) -> float | typing.Literal["repeat"] | None:
    usual = usual_value(padding)
    if usual and usual.is_exact and len(set(usual.cells.ravel().tolist())) == 1:
        return float(usual.cells.flat[0])
    has_examples = beyond.knowing(linear(count) - 1)
    padding = simplify(padding, has_examples)
    for node in postorder([padding]):
        match node:
            case Apply("floor_mod", (place, size)) if place is EXAMPLE:
                is_circular = has_examples.proves_equal(linear(size), linear(count))
                if is_circular and linear(padding) == linear(simplify(real, has_examples, {EXAMPLE: node})):
                    return "repeat"
    return None
