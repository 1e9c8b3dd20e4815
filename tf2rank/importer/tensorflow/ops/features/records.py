"""Parsing serialized records. Each feature becomes a named input, and the parsing itself is left to the encoder."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from tf2rank.encoding.interface import POSITION, Feature, RecordFormat
from tf2rank.hir.axes import Axis, Positions, dims_of
from tf2rank.hir.builders.layout import as_computed, plain_axes, require_small
from tf2rank.hir.nodes import Encoded, Present
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import Computed, Value, known, numpy_dtype
from tf2rank.importer.tensorflow.assumptions import record_key
from tf2rank.importer.tensorflow.readings import common_feature, is_same_reading, reading_of
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers
from tf2rank.importer.tensorflow.sparse import ragged_components, sparse_components
from tf2rank.ir.nodes import Side
from tf2rank.ir.tensor import Array
from tf2rank.lowering.recover import exact_step

Part = Literal["features", "context", "feature_lists"]
LIST_PART = "list part"  # a step that stands for the records inside an ExampleListWithContext


@dataclass(frozen=True)
class _Records:
    op: Op
    source: str
    part: Part
    rows: tuple[Axis, ...]
    side: Side | None  # None: as the user says for each feature

    def feature(
        self, key: bytes, dtype: str, shape: Sequence[int], **details: object
    ) -> tuple[Encoded, tuple[Axis, ...]]:
        try:
            name = key.decode()
        except UnicodeDecodeError:
            raise Refusal(f"the feature name {key!r} is not UTF-8. Rename it.") from None
        require_small(shape)
        context, axes = self.op.frame.context, plain_axes(shape)
        side = self.side or context.side_of(name)
        feature = Feature(name, dtype, tuple(shape), side, source=self.source, part=self.part, key=name)
        feature = replace(feature, **details)  # type: ignore[arg-type]
        if readings := context.assumed.readings.get(record_key(feature)):
            common = common_feature(readings)
            values = context.add_feature(common, dims_of(plain_axes(common.shape)))
            if any(is_same_reading(feature, reading) for reading in readings):
                return Encoded(reading_of(values.step, feature), dims_of(axes), side), axes
        return context.add_feature(feature, dims_of(axes)), axes

    def dense(self, key: bytes, dtype: str, shape: Sequence[int | None], default: Array) -> Computed:
        sizes = [size for size in shape if size is not None]
        if len(sizes) < len(shape):
            return self.padded(key, dtype, sizes, default)
        items, axes = self.feature(key, dtype, sizes, default=default.reshape(sizes) if default.size else None)
        return Computed(items, self.rows + axes, dtype)

    def padded(self, key: bytes, dtype: str, shape: Sequence[int], padding: Array, required: bool = False) -> Computed:
        items, item_axes = self.feature(key, dtype, shape, is_list=True, required=required)
        axes = (*self.rows, (Positions(POSITION, items.step, items.side),), *item_axes)
        filler = as_computed(known(padding.reshape(()), dtype))
        return Computed(items, axes, dtype, replace(filler, axes=axes))

    def sparse(self, keys: Sequence[bytes], dtypes: Sequence[str], inner: Sequence[Axis] = ()) -> list[Value]:
        """All indices, then all values, then all shapes."""
        each = [sparse_components(self._list(*pair), self.rows, inner) for pair in zip(keys, dtypes, strict=True)]
        return [parts[number] for number in range(3) for parts in each]

    def ragged(self, keys: Sequence[bytes], dtypes: Sequence[str]) -> list[Value]:
        rows = self.rows[0] if self.rows else ()
        each = [ragged_components(self._list(*pair), rows) for pair in zip(keys, dtypes, strict=True)]
        return [parts[number] for number in range(2) for parts in each]

    def _list(self, key: bytes, dtype: str) -> Encoded:
        return self.feature(key, dtype, (), is_list=True)[0]

    def all_dense(self, keys: Sequence[bytes], dtypes: str, shapes: str, first_default: int) -> list[Value]:
        specs = zip(keys, self.op.attrs[dtypes], self.op.attrs[shapes], strict=True)
        return [self.dense(*spec, self.op.array(first_default + number)) for number, spec in enumerate(specs)]


def records_of(op: Op, record_format: RecordFormat, part: Part) -> _Records:
    serialized, context = op[0], op.frame.context
    step = exact_step(serialized.node, "string") if isinstance(serialized, Computed) else None
    if is_base64 := step is not None and step.op == "decode_base64" and step.operands[0].op == "feature":
        step = step and step.operands[0]
    if not isinstance(serialized, Computed) or step is None or step.op not in ("feature", LIST_PART) or step.width > 1:
        raise Refusal("it parses something other than an input of the signature. Pass the records straight to it.")
    if step.op == LIST_PART:
        source, part = step.options["source"], step.options["part"]
        return _Records(op, source, part, serialized.axes, Side.QUERY if part == "context" else None)
    source = step.options["name"]
    given = context.inputs.get(source)
    if given is None or (given.records, given.base64) not in ((None, False), (record_format, is_base64)):
        raise Refusal("it parses records that lie inside other records. Export a signature that takes them directly.")
    context.inputs[source] = replace(given, records=record_format, base64=is_base64)
    return _Records(op, source, part, serialized.axes, Side.QUERY if serialized.node.side == Side.QUERY else None)


def _keys(op: Op, first: int, count: int) -> list[bytes]:
    return [op.array(index).item() for index in range(first, first + count)]


@lowers("ParseExample")
def parse_example(op: Op) -> Outputs:
    records, sparse, dense = records_of(op, "Example", "features"), op.attrs["Nsparse"], op.attrs["Ndense"]
    outputs = records.sparse(_keys(op, 2, sparse), op.attrs["sparse_types"])
    return outputs + records.all_dense(_keys(op, 2 + sparse, dense), "Tdense", "dense_shapes", 2 + sparse + dense)


@lowers("ParseExampleV2")
def parse_example_v2(op: Op) -> Outputs:
    records = records_of(op, "Example", "features")
    return [
        *records.sparse(op.array(2).tolist(), op.attrs["sparse_types"]),
        *records.all_dense(op.array(3).tolist(), "Tdense", "dense_shapes", 5),
        *records.ragged(op.array(4).tolist(), op.attrs["ragged_value_types"]),
    ]


@lowers("ParseSingleExample")
def parse_single_example(op: Op) -> Outputs:
    records = records_of(op, "Example", "features")
    outputs = records.sparse(op.attrs["sparse_keys"], op.attrs["sparse_types"])
    return outputs + records.all_dense(op.attrs["dense_keys"], "Tdense", "dense_shapes", 1)


def _feature_lists(op: Op, context: _Records, keys: Sequence[bytes], optional: Sequence[bool]) -> list[Value]:
    """The padded values of each dense feature list, and then their lengths."""
    lists = replace(context, part="feature_lists")
    specs = zip(
        keys, op.attrs["feature_list_dense_types"], op.attrs["feature_list_dense_shapes"], optional, strict=True
    )
    values = [
        lists.padded(key, dtype, shape, np.array(b"" if dtype == "string" else 0, numpy_dtype(dtype)), not may_lack)
        for key, dtype, shape, may_lack in specs
    ]
    nodes = [value.node for value in values if isinstance(value.node, Encoded)]
    return [*values, *(Computed(Present(node.step, node.side, counted=True), lists.rows, "int64") for node in nodes)]


def _sparse_feature_lists(op: Op, context: _Records, keys: Sequence[bytes]) -> list[Value]:
    """Each frame must hold one value, as a history of ids does, so the last axis has length 1."""
    return replace(context, part="feature_lists").sparse(keys, op.attrs["feature_list_sparse_types"], [()])


def _nested_lists(op: Op, count: int) -> list[Value]:
    return [
        op.failure("a feature list whose frames differ in length is a list of lists. Give them a fixed shape.")
    ] * count


@lowers("ParseSequenceExampleV2")
def parse_sequence_example_v2(op: Op) -> Outputs:
    context = records_of(op, "SequenceExample", "context")
    return [
        *context.sparse(op.array(2).tolist(), op.attrs["context_sparse_types"]),
        *context.all_dense(op.array(3).tolist(), "Tcontext_dense", "context_dense_shapes", 9),
        *context.ragged(op.array(4).tolist(), op.attrs["context_ragged_value_types"]),
        *_sparse_feature_lists(op, context, op.array(5).tolist()),
        *_feature_lists(op, context, op.array(6).tolist(), op.array(8).tolist()),
        *_nested_lists(op, 3 * op.array(7).size),
    ]


@lowers("ParseSequenceExample")
def parse_sequence_example(op: Op) -> Outputs:
    context, keys = records_of(op, "SequenceExample", "context"), op.attrs["feature_list_dense_keys"]
    optional = [key in op.attrs["feature_list_dense_missing_assumed_empty"] for key in keys]
    return [
        *context.sparse(op.attrs["context_sparse_keys"], op.attrs["context_sparse_types"]),
        *context.all_dense(op.attrs["context_dense_keys"], "Tcontext_dense", "context_dense_shapes", 2),
        *_sparse_feature_lists(op, context, op.attrs["feature_list_sparse_keys"]),
        *_feature_lists(op, context, keys, optional),
    ]


@lowers("ParseSingleSequenceExample")
def parse_single_sequence_example(op: Op) -> Outputs:
    context = records_of(op, "SequenceExample", "context")
    counts = [
        op.attrs[name] for name in ("Ncontext_sparse", "Ncontext_dense", "Nfeature_list_sparse", "Nfeature_list_dense")
    ]
    sparse, dense, nested, lists = (_keys(op, 2 + sum(counts[:number]), counts[number]) for number in range(4))
    return [
        *context.sparse(sparse, op.attrs["context_sparse_types"]),
        *context.all_dense(dense, "Tcontext_dense", "context_dense_shapes", 2 + sum(counts)),
        *_sparse_feature_lists(op, context, nested),
        *_feature_lists(op, context, lists, [key in op.array(1).tolist() for key in lists])[: len(lists)],
    ]
