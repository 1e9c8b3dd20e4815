"""Decoding an ExampleListWithContext, and the ways in which TensorFlow Ranking cuts, pads and fills up its lists."""

from dataclasses import replace

import numpy as np

from tf2rank.encoding import steps
from tf2rank.encoding.interface import Step
from tf2rank.hir import sizes
from tf2rank.hir.axes import BATCH, EXAMPLES, RowPart, dims_of, parts_of
from tf2rank.hir.builders.broadcasting import align
from tf2rank.hir.builders.layout import as_computed, require_small
from tf2rank.hir.builders.movement import concat, stack, take
from tf2rank.hir.builders.reshaping import axis_number
from tf2rank.hir.nodes import ROW_NUMBER, Encoded
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import INTEGERS, Computed, Known, Operand, Value, known
from tf2rank.importer.tensorflow.ops.features.records import LIST_PART, records_of
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers, lowers_on
from tf2rank.importer.tensorflow.row_numbers import with_row_numbers_resolved
from tf2rank.ir.nodes import Number, Side
from tf2rank.ir.walk import postorder, substitute
from tf2rank.lowering.places import LENGTH, PLACE, REPEATED, WIDTH, Region, reads_symbols

_BY_EXAMPLE = ((BATCH,), (EXAMPLES,))


@lowers("DecodeProtoV2")
def decode_example_list(op: Op) -> Outputs:
    names = op.attrs["field_names"]
    if not op.attrs["message_type"].endswith(b"ExampleListWithContext") or not {*names} <= {b"context", b"examples"}:
        raise Refusal("of all messages it can decode only ExampleListWithContext. Decode others before the model.")
    records = records_of(op, "ExampleListWithContext", "features")
    if records.rows != ((BATCH,),) or not names:
        raise Refusal("its records must be a batch of lists. Give the input the shape [None].")
    fields: list[Value] = []
    counts = []
    for name in names:
        is_context = name == b"context"
        options = {"source": records.source, "part": "context" if is_context else "features"}
        node = Encoded(Step(LIST_PART, (), "string", options=options), {}, Side.QUERY if is_context else Side.DOCUMENT)
        fields.append(Computed(node, ((BATCH,), ()) if is_context else _BY_EXAMPLE, "string"))
        counts.append(Computed(Number(1) if is_context else LENGTH, records.rows, "int32"))
    return [stack(counts, 1), *fields]


def _of_places(op: Op, index: int = 0) -> Computed | None:
    """The input, if it is one number for each example or list, which the example's place or the lengths decide."""
    value = op.inputs[index]
    if not op.frame.context.has_example_lists or not isinstance(value, Computed) or not value.node.type.is_scalar:
        return None
    return value if reads_symbols(value.node) else None


def _is_along_lists(op: Op, value: Computed) -> bool:
    """Whether the op's second input names just the axis of the examples."""
    axes = op.integers(1) if isinstance(op.inputs[1], Known) else []
    return [value.axes[axis_number(axis, value.rank)] for axis in axes] == [(EXAMPLES,)]


@lowers_on(Computed, "Max")
def longest_list(op: Op) -> Value | None:
    value = _of_places(op)
    if value is None or parts_of(value.axes) != [BATCH] or not isinstance(op.inputs[1], Known):
        return None
    is_length = all(region.equals(value.node, LENGTH) for region in (Region.of_examples(), Region.of_padding()))
    if not is_length or value.dtype not in INTEGERS or len(set(op.integers(1))) != value.rank:
        return None
    return known(np.full([1] * value.rank * op.attrs["keep_dims"], EXAMPLES.length, object), value.dtype)


@lowers_on(Computed, "Sum")
def length_from_mask(op: Op) -> Value | None:
    value = _of_places(op)
    if value is None or not _is_along_lists(op, value):
        return None
    if (Region.of_examples().constant(value.node), Region.of_padding().constant(value.node)) != (1, 0):
        return None
    axes = [() if axis == (EXAMPLES,) else axis for axis in value.axes if op.attrs["keep_dims"] or axis != (EXAMPLES,)]
    return Computed(LENGTH, tuple(axes), value.dtype)


@lowers_on(Computed, "ReverseV2")
def places_from_the_end(op: Op) -> Value | None:
    value = _of_places(op)
    if value is None or not _is_along_lists(op, value):
        return None
    if any(node is not PLACE and node.side and not node.operands for node in postorder([value.node])):
        return None
    return Computed(substitute([value.node], {PLACE: WIDTH - 1 - PLACE})[0], value.axes, value.dtype)


@lowers_on(Computed, "TopKV2")
def real_examples_first(op: Op) -> Outputs | None:
    """Sorting the real examples to the front leaves all in place, as that is where they are."""
    value = _of_places(op)
    if value is None or value.axes[-1:] != ((EXAMPLES,),) or op.lengths(1) != [EXAMPLES.length]:
        return None
    of_padding = Region.of_padding().constant(value.node)
    if of_padding is None or of_padding > 0 or not Region.of_examples().equals(value.node, WIDTH - 1 - PLACE):
        return None
    return [value, Computed(PLACE, value.axes, op.attrs.get("index_type", "int32"))]


@lowers_on(Computed, "FloorMod")
def circular_places(op: Op) -> Value | None:
    place, length = _of_places(op), _of_places(op, 1)
    if place is None or length is None or place.dtype not in INTEGERS:
        return None
    for region in (Region.of_examples(), Region.of_padding(shortest=1)):
        if not region.equals(place.node, PLACE) or not region.equals(length.node, LENGTH):
            return None
    return Computed(REPEATED, align([place, length])[1], place.dtype)


@lowers_on(Computed, "GatherV2", "GatherNd")
def own_or_repeated_example(op: Op) -> Value | None:
    values, indices = op.inputs[:2]
    if not op.frame.context.has_example_lists or not isinstance(values, Computed) or not isinstance(indices, Computed):
        return None
    if values.axes[:2] != _BY_EXAMPLE or indices.axes[:2] != _BY_EXAMPLE:
        return None
    if op.type == "GatherNd" and indices.shape[2:] == (2,):
        if as_computed(with_row_numbers_resolved(take(indices, 2, 0))).node is not ROW_NUMBER:
            return None
        places = as_computed(take(indices, 2, 1)).node
    elif op.type == "GatherV2" and indices.rank == 2 and op.attrs["batch_dims"] == op.integer(2) == 1:
        places = indices.node
    else:
        return None
    if places is REPEATED:
        op.frame.context.pads_by_repeating = True
        return _repeated(op, values)
    return values if all(r.equals(places, PLACE) for r in (Region.of_examples(), Region.of_padding())) else None


def _repeated(op: Op, values: Operand) -> Operand:
    """A real example reads itself. What the padding reads, `importer/example_lists` works out."""
    if not isinstance(values, Computed):
        return values
    if values.pieces:
        return concat([_repeated(op, piece) for piece in values.pieces[1]], values.pieces[0])
    node = substitute([values.node], {PLACE: REPEATED})[0]
    if op.frame.context.assumed.hides_repeats and any(isinstance(part, Encoded) for part in postorder([node])):
        dims = dims_of(values.axes)
        stand_in = steps.make("feature", name="", dtype=values.dtype, width=int(np.prod([*dims.values()], dtype=int)))
        node = Encoded(stand_in, dims, Side.DOCUMENT)
    return Computed(node, values.axes, values.dtype, values.filler)


_TESTS_OF_WIDTH = {"Less": "less", "LessEqual": "less_equal", "Greater": "greater", "GreaterEqual": "greater_equal"}


@lowers_on(Known, *_TESTS_OF_WIDTH, "Maximum", "Minimum")
def width_against_constant(op: Op) -> Value | None:
    """The batch's longest list against a constant. Each outcome gets an import of its own, and all must agree."""
    context = op.frame.context
    numbers = [value.array.item() for value in op.inputs if isinstance(value, Known) and not value.rank]
    if not context.has_example_lists or len(numbers) != 2 or sum(isinstance(n, sizes.Size) for n in numbers) != 1:
        return None
    gap = sizes.add(numbers[0], sizes.multiply(numbers[1], -1))
    if not isinstance(gap, sizes.Size) or gap.symbols != {(EXAMPLES, 1)} or abs(gap.factor) != 1:
        return None
    low, high = context.assumed.list_widths
    meeting = -gap.offset * gap.factor

    def outcome(width: int) -> bool:
        at = gap.factor * width + gap.offset
        return bool(getattr(np, _TESTS_OF_WIDTH[op.type])(at, 0)) if op.type in _TESTS_OF_WIDTH else width >= meeting

    if outcome(low) != outcome(high):
        high = meeting if outcome(meeting) == outcome(low) else meeting - 1
        context.width_edges.add(high)
    if op.type in _TESTS_OF_WIDTH:
        return known(outcome(low), "bool")
    is_first_greater = outcome(low) == (gap.factor > 0)
    return op.inputs[0 if is_first_greater == (op.type == "Maximum") else 1]


@lowers_on(Computed, "Pad", "PadV2", "Slice")
def with_list_size(op: Op) -> Value | None:
    """A parser with a list_size cuts or pads the lists of examples. The encoder does that in its place."""
    examples = op.inputs[0]
    if not isinstance(examples, Computed) or not isinstance(examples.node, Encoded) or examples.axes != _BY_EXAMPLE:
        return None
    step = examples.node.step
    if step.op != LIST_PART or step.options["part"] == "context":
        return None
    match op.type, op.lengths(1), op.lengths(2) if len(op.inputs) > 2 else [b""]:
        case "Slice", [0, 0], [rows, size] if rows in (-1, BATCH.length):
            pass
        case "Pad" | "PadV2", [0, 0, 0, added], padding if list[object](padding) == [b""]:
            size = sizes.add(EXAMPLES.length, added)
        case _:
            return None
    if not isinstance(size, int) or size <= 0:
        return None
    require_small([size])
    inputs, source = op.frame.context.inputs, step.options["source"]
    if inputs[source].list_size not in (None, size):
        raise Refusal("it gives the lists of examples a second list_size. Export the model with one.")
    inputs[source] = replace(inputs[source], list_size=size)
    return Computed(examples.node, (examples.axes[0], (RowPart("list", size),)), "string")
