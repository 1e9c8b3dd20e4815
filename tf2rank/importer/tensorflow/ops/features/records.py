"""Parsing serialized records. Each feature becomes a named input, and the parsing itself is left to the encoder."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from tf2rank.encoding.interface import Feature, RecordFormat, Step
from tf2rank.hir import nodes as hir
from tf2rank.hir import scalars
from tf2rank.hir.axes import BATCH, Axis, Loop, dims_of, loops_of, parts_of, row_loops
from tf2rank.hir.builders.layout import as_computed, opened, plain_axes, require_small, settled, with_variables
from tf2rank.hir.builders.ragged import Lists, unpacked
from tf2rank.hir.proofs import assumed_facts
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.sizes import linear, node_of
from tf2rank.hir.values import Computed, Operand, Value, known
from tf2rank.importer.tensorflow.assumptions import record_key
from tf2rank.importer.tensorflow.example_lists import LIST_PART, blank, context_of, examples_of
from tf2rank.importer.tensorflow.readings import common_feature, is_same_reading, reading_of
from tf2rank.importer.tensorflow.registry import Op, Outputs, lowers
from tf2rank.importer.tensorflow.sparse import sparse_parts
from tf2rank.ir.nodes import Side
from tf2rank.ir.tensor import Array

Part = Literal["features", "context", "feature_lists"]


@dataclass(frozen=True)
class _Records:
    op: Op
    source: str
    part: Part
    rows: tuple[Axis, ...]
    node: hir.Feature  # which says whose records they are
    side: Side | None  # None: as the user says for each feature

    def feature(
        self, key: bytes, dtype: str, shape: Sequence[int], **details: object
    ) -> tuple[hir.Feature, tuple[Axis, ...]]:
        try:
            name = key.decode()
        except UnicodeDecodeError:
            raise Refusal(f"the feature name {key!r} is not UTF-8. Rename it.") from None
        require_small(shape)
        context, axes = self.op.frame.context, plain_axes(shape)
        side = self.side or context.side_of(name)
        feature = Feature(name, dtype, tuple(shape), side, source=self.source, part=self.part, key=name)
        feature = replace(feature, **details)  # type: ignore[arg-type]
        whose = self.node.rows, self.node.operands
        if readings := context.assumed.readings.get(record_key(feature)):
            common = common_feature(readings)
            values = context.add_feature(common, dims_of(plain_axes(common.shape)), *whose)
            if any(is_same_reading(feature, reading) for reading in readings):
                return hir.Feature(reading_of(values.step, feature), dims_of(axes), side, *whose), axes
        return context.add_feature(feature, dims_of(axes), *whose), axes

    def dense(self, key: bytes, dtype: str, shape: Sequence[int | None], default: Array) -> Operand:
        sizes = [size for size in shape if size is not None]
        if len(sizes) < len(shape):
            return _padded(self.lists(key, dtype, sizes), self.rows, default)
        items, axes = self.feature(key, dtype, sizes, default=default.reshape(sizes) if default.size else None)
        return Computed(items, self.rows + axes, dtype)

    def lists(self, key: bytes, dtype: str, shape: Sequence[int] = (), required: bool = False) -> Lists:
        items, item_axes = self.feature(key, dtype, shape, is_list=True, required=required)
        return Lists.of(items, tuple(parts_of(self.rows)), dtype, item_axes)

    def sparse(self, keys: Sequence[bytes], dtypes: Sequence[str], inner: int = 0) -> list[Value]:
        """All indices, then all values, then all shapes."""
        each = [sparse_parts(self.lists(*pair), self.rows, inner) for pair in zip(keys, dtypes, strict=True)]
        return [parts[number] for number in range(3) for parts in each]

    def ragged(self, keys: Sequence[bytes], dtypes: Sequence[str], split_dtypes: Sequence[str]) -> list[Value]:
        each = [self.lists(*pair) for pair in zip(keys, dtypes, strict=True)]
        return [*(lists.values for lists in each), *map(Lists.splits, each, split_dtypes)]

    def all_dense(self, keys: Sequence[bytes], dtypes: str, shapes: str, first_default: int) -> list[Value]:
        specs = zip(keys, self.op.attrs[dtypes], self.op.attrs[shapes], strict=True)
        return [self.dense(*spec, self.op.array(first_default + number)) for number, spec in enumerate(specs)]


class _Nesting(_Records):
    """Examples that hold nothing but other Examples: a context and a list."""

    def _require(self, key: bytes, number: int, fits: bool) -> None:
        if key != self.op.frame.context.assumed.nested_keys[self.source][number].encode() or not fits:
            raise Refusal(f"it parses {key!r} beside a list of examples. Move that feature into their context.")

    def dense(self, key: bytes, dtype: str, shape: Sequence[int | None], default: Array) -> Operand:
        if None in shape:
            return super().dense(key, dtype, shape, default)
        self._require(key, 0, set(shape) <= {1} and not any(default.flat))
        return replace(context_of(self.source), axes=((BATCH,), *[()] * len(shape)))

    def lists(self, key: bytes, dtype: str, shape: Sequence[int] = (), required: bool = False) -> Lists:
        self._require(key, 1, not shape)
        examples, counts = examples_of(self.op.frame.context, self.source)
        loop = Loop(hir.Var(), counts.node)
        return Lists((BATCH,), loop, examples.node.operands[1].with_operands([hir.ROW, loop.var]), "string")


def _padded(lists: Lists, rows: Sequence[Axis], padding: Array) -> Operand:
    loop, fill = Loop(lists.loop.var, node_of(lists.longest)), as_computed(known(padding.reshape(()), lists.dtype)).node
    if not rows:
        return lists.values
    node = scalars.select(scalars.integer("less", loop.var, lists.loop.count), lists.item, fill, lists.dtype)
    return Computed(node, (*rows, (loop,), *lists.item_axes), lists.dtype)


def records_of(op: Op, record_format: RecordFormat, part: Part) -> _Records:
    serialized, context = as_computed(op[0]), op.frame.context
    for axis in range(serialized.rank):
        serialized = opened(serialized, axis)
    node, is_base64 = serialized.node, False
    match node:
        case hir.Apply("decode_base64", (hir.Feature() as node,)):
            is_base64 = True
        case hir.Apply("select", (_, hir.Feature() as node, hir.Literal(array=empty))) if empty == b"":
            serialized = (
                _with_list_size(op, replace(serialized, node=node)) if node.step.op == LIST_PART else serialized
            )
            node = serialized.node
        case hir.Apply("select", (_, hir.Item((hir.Feature() as examples, _)), _)) if examples.step.op == "feature":
            _suggest_nesting(op, context.features[examples.step.options["name"]])
    if not isinstance(node, hir.Feature) or node.step.op not in ("feature", LIST_PART) or node.step.width > 1:
        raise Refusal("it parses something other than an input of the signature. Pass the records straight to it.")
    if node.step.op == LIST_PART:
        source, part = node.step.options["source"], node.step.options["part"]
        return _Records(op, source, part, serialized.axes, node, Side.QUERY if part == "context" else None)
    source = node.step.options["name"]
    given = context.inputs.get(source)
    if given and (keys := context.assumed.nested_keys.get(source)) and serialized.axes == ((BATCH,),):
        context.inputs[source] = replace(given, records="ExampleListWithContext", base64=is_base64, nested_keys=keys)
        return _Nesting(op, source, part, serialized.axes, node, None)
    if given is None or (given.records, given.base64) not in ((None, False), (record_format, is_base64)):
        raise Refusal("it parses records that lie inside other records. Export a signature that takes them directly.")
    context.inputs[source] = replace(given, records=record_format, base64=is_base64)
    is_of_query = node.side == Side.QUERY or source == context.assumed.framed
    return _Records(op, source, part, serialized.axes, node, Side.QUERY if is_of_query else None)


def _suggest_nesting(op: Op, examples: Feature) -> None:
    """A list of strings is parsed in turn, as in TensorFlow Ranking's example-in-example format."""
    context, source = op.frame.context, examples.source
    if source is not None and context.inputs[source].records == "Example":
        others = [f.key for f in context.features.values() if f.source == source and f.dtype == "string"]
        keys = next((key for key in others if key != examples.key), "serialized_context"), examples.key
        context.suggested = replace(context.suggested, nested_keys={source: keys})


def _with_list_size(op: Op, examples: Computed) -> Computed:
    """A parser with a list_size cuts or pads the lists of examples. The encoder does that in its place."""
    assert isinstance(examples.node, hir.Feature)
    loop = next((loop for loop in loops_of(examples.axes) if loop.var is examples.node.operands[-1]), None)
    if loop is None or not isinstance(size := loop.length, int):
        return examples
    inputs, source = op.frame.context.inputs, examples.node.step.options["source"]
    if inputs[source].list_size not in (None, size):
        raise Refusal("it gives the lists of examples a second list_size. Export the model with one.")
    inputs[source] = replace(inputs[source], list_size=size)
    row_loops()[hir.EXAMPLE] = Loop(hir.EXAMPLE, loop.count)
    return with_variables(examples, {loop.var: hir.EXAMPLE})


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
        *records.ragged(op.array(4).tolist(), op.attrs["ragged_value_types"], op.attrs["ragged_split_types"]),
    ]


@lowers("ParseSingleExample")
def parse_single_example(op: Op) -> Outputs:
    records = records_of(op, "Example", "features")
    outputs = records.sparse(op.attrs["sparse_keys"], op.attrs["sparse_types"])
    return outputs + records.all_dense(op.attrs["dense_keys"], "Tdense", "dense_shapes", 1)


def _as_documents(records: _Records) -> _Records | None:
    """The frames of SequenceExamples, if each is a document. Otherwise they are a list of one row, as a history is."""
    context = records.op.frame.context
    if records.source != context.assumed.framed:
        if records.rows == ((BATCH,),):
            context.suggested = replace(context.suggested, framed=records.source)
        return None
    examples, _ = examples_of(context, records.source)
    node = examples.node.operands[1]
    assert isinstance(node, hir.Feature)
    return replace(records, part="feature_lists", rows=examples.axes, node=node, side=None)


def _of_each_document(
    documents: _Records, key: bytes, dtype: str, shape: Sequence[int], may_lack: bool
) -> tuple[Operand, Operand]:
    """A dense feature list and its lengths."""
    context = documents.op.frame.context
    items, axes = documents.feature(key, dtype, shape, required=not may_lack)
    count = context.example_count
    if count is None or not context.assumed.are_frames_complete:
        step = Step(LIST_PART, (), "string", options={**documents.node.step.options, "key": key})
        count = context.frame_counts.setdefault(items.step, hir.Count(hir.Feature(step, {}, Side.DOCUMENT, [hir.ROW])))
        assumed_facts()[linear(context.example_count or count) - linear(count)] = None
    fill = as_computed(known(blank((), dtype), dtype)).node
    node = scalars.select(scalars.integer("less", items.operands[-1], count), items, fill, dtype)
    return Computed(node, documents.rows + axes, dtype), Computed(count, ((BATCH,),), "int64")


def _feature_lists(op: Op, context: _Records, keys: Sequence[bytes], optional: Sequence[bool]) -> list[Value]:
    """The padded values of each dense feature list, and then their lengths."""
    lists = replace(context, part="feature_lists")
    specs = zip(
        keys, op.attrs["feature_list_dense_types"], op.attrs["feature_list_dense_shapes"], optional, strict=True
    )
    if documents := _as_documents(context):
        pairs = [_of_each_document(documents, *spec) for spec in specs]
        return [pair[number] for number in range(2) for pair in pairs]
    each = [lists.lists(key, dtype, shape, not may_lack) for key, dtype, shape, may_lack in specs]
    blanks = [blank((), one.dtype) for one in each]
    lengths = [settled(Computed(one.loop.count, lists.rows, "int64")) for one in each]
    return [*(_padded(one, lists.rows, fill) for one, fill in zip(each, blanks, strict=True)), *lengths]


def _sparse_feature_lists(op: Op, context: _Records, keys: Sequence[bytes]) -> list[Value]:
    """Unless it is a document, each frame must hold one value, as in a history of ids."""
    if documents := _as_documents(context):
        return documents.sparse(keys, op.attrs["feature_list_sparse_types"])
    return replace(context, part="feature_lists").sparse(keys, op.attrs["feature_list_sparse_types"], inner=1)


def _ragged_feature_lists(op: Op, context: _Records, keys: Sequence[bytes]) -> list[Value]:
    """The values of each, then the splits of the records into frames, and then those of the frames."""
    documents, frames = _as_documents(context), replace(context, part="feature_lists")
    each: list[list[Value]] = []
    dtypes = op.attrs["feature_list_ragged_value_types"], op.attrs["feature_list_ragged_split_types"]
    for key, dtype, split_dtype in zip(keys, *dtypes, strict=True):
        if documents:
            each.append([op.failure("it parses a ragged feature of each document. Use a VarLenFeature.")] * 3)
            continue
        texts, _ = frames.feature(key, dtype, (), is_list=True, is_nested=True)
        outer = Lists.of(texts, tuple(parts_of(frames.rows)), "string")
        inner = unpacked(outer, dtype)
        each.append([inner.values, outer.splits(split_dtype), inner.splits(split_dtype)])
    return [parts[number] for number in range(3) for parts in each]


@lowers("ParseSequenceExampleV2")
def parse_sequence_example_v2(op: Op) -> Outputs:
    context = records_of(op, "SequenceExample", "context")
    return [
        *context.sparse(op.array(2).tolist(), op.attrs["context_sparse_types"]),
        *context.all_dense(op.array(3).tolist(), "Tcontext_dense", "context_dense_shapes", 9),
        *context.ragged(
            op.array(4).tolist(), op.attrs["context_ragged_value_types"], op.attrs["context_ragged_split_types"]
        ),
        *_sparse_feature_lists(op, context, op.array(5).tolist()),
        *_feature_lists(op, context, op.array(6).tolist(), op.array(8).tolist()),
        *_ragged_feature_lists(op, context, op.array(7).tolist()),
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
