"""Decoding an ExampleListWithContext."""

from tf2rank.encoding.interface import Step
from tf2rank.hir import scalars
from tf2rank.hir.axes import BATCH, Loop, row_loops
from tf2rank.hir.builders.movement import stack
from tf2rank.hir.builders.ragged import longest
from tf2rank.hir.nodes import EXAMPLE, ROW, Count, Feature
from tf2rank.hir.proofs import assumed_facts
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.sizes import node_of
from tf2rank.hir.values import Computed, Value
from tf2rank.importer.tensorflow.ops.features.records import LIST_PART, records_of
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers
from tf2rank.ir.nodes import Side


def examples_of(op: Op, source: str) -> tuple[Computed, Computed]:
    """The records of each row's examples, padded with empty ones, and how many are real."""
    context, step = op.frame.context, Step(LIST_PART, (), "string", options={"source": source, "part": "features"})
    context.example_count = context.example_count or Count(Feature(step, {}, Side.DOCUMENT, [ROW]))
    context.example_source = source
    counts = Computed(context.example_count, ((BATCH,),), "int32")
    loop = row_loops()[EXAMPLE] = Loop(EXAMPLE, node_of(longest(counts)))
    assumed_facts()[loop.length - 1] = None  # a batch without any example has no scores to compare
    is_real, blank = (
        scalars.integer("less", EXAMPLE, counts.node),
        scalars.constant(scalars.array_of(b"", "string"), [], "string"),
    )
    node = scalars.select(is_real, Feature(step, {}, Side.DOCUMENT, [ROW, EXAMPLE]), blank, "string")
    return Computed(node, ((BATCH,), (loop,)), "string"), counts


def context_of(source: str) -> Computed:
    step = Step(LIST_PART, (), "string", options={"source": source, "part": "context"})
    return Computed(Feature(step, {}, Side.QUERY, [ROW]), ((BATCH,), ()), "string")


@lowers("DecodeProtoV2")
def decode_example_list(op: Op) -> Outputs:
    names = op.attrs["field_names"]
    if not op.attrs["message_type"].endswith(b"ExampleListWithContext") or not {*names} <= {b"context", b"examples"}:
        raise Refusal("of all messages it can decode only ExampleListWithContext. Decode others before the model.")
    records = records_of(op, "ExampleListWithContext", "features")
    if records.rows != ((BATCH,),) or not names:
        raise Refusal("its records must be a batch of lists. Give the input the shape [None].")
    fields = {b"context": (context_of(records.source), Computed(scalars.ONE, records.rows, "int32"))}
    fields[b"examples"] = examples_of(op, records.source)
    values: list[Value] = [fields[name][0] for name in names]
    return [stack([fields[name][1] for name in names], 1), *values]
