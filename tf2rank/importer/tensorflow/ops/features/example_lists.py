"""Decoding an ExampleListWithContext."""

from tf2rank.hir import scalars
from tf2rank.hir.axes import BATCH
from tf2rank.hir.builders.movement import stack
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import Computed, Value
from tf2rank.importer.tensorflow.example_lists import context_of, examples_of
from tf2rank.importer.tensorflow.ops.features.records import records_of
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers


@lowers("DecodeProtoV2")
def decode_example_list(op: Op) -> Outputs:
    names = op.attrs["field_names"]
    if not op.attrs["message_type"].endswith(b"ExampleListWithContext") or not {*names} <= {b"context", b"examples"}:
        raise Refusal("of all messages it can decode only ExampleListWithContext. Decode others before the model.")
    records = records_of(op, "ExampleListWithContext", "features")
    if records.rows != ((BATCH,),) or not names:
        raise Refusal("its records must be a batch of lists. Give the input the shape [None].")
    fields = {b"context": (context_of(records.source), Computed(scalars.ONE, records.rows, "int32"))}
    fields[b"examples"] = examples_of(op.frame.context, records.source)
    values: list[Value] = [fields[name][0] for name in names]
    return [stack([fields[name][1] for name in names], 1), *values]
