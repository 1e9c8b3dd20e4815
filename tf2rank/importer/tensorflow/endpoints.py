"""The tensors that go in and come out: the signature's, as the user has narrowed, shaped or replaced them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from tf2rank.encoding.interface import Partition, SignatureInput
from tf2rank.errors import ConversionError
from tf2rank.importer.constants import constant_value
from tf2rank.importer.request import Request
from tf2rank.importer.tensorflow.composites import Flattened, Grouping, groupings
from tf2rank.importer.tensorflow.tensor_names import Location, locate
from tf2rank.ir.tensor import Array
from tf2rank.savedmodel import SavedModel, Signature, TensorInfo, TensorRef

Shape = tuple[int | None, ...]


@dataclass(frozen=True)
class Source:
    """An input. Its tensors are given by node path and output number."""

    name: str
    dtype: str
    shape: Shape | None
    tensors: tuple[tuple[str, int], ...]
    composite: Literal["sparse", "ragged"] | None = None
    parts: tuple[str, ...] = ()  # the names of its tensors, if the signature takes them one by one
    value: Array | None = field(default=None, compare=False)  # if --constant fixes it
    partition: Partition = "splits"
    partition_info: tuple[TensorInfo, ...] = ()  # of the parts after the values, if it is ragged and has `parts`

    @property
    def is_nested(self) -> bool:
        """Whether it is a list of lists for each row."""
        return self.composite == "ragged" and self.partition == "splits" and len(self.tensors) == 3

    @property
    def is_too_deep(self) -> bool:
        return self.composite == "ragged" and len(self.tensors) > 3


@dataclass(frozen=True)
class Sink:
    name: str
    location: Location
    shape: Shape | None = None


@dataclass(frozen=True)
class Endpoints:
    signature: str | None
    sources: tuple[Source, ...]
    sinks: tuple[Sink, ...]


def find_endpoints(saved: SavedModel, request: Request, converted: Sequence[SignatureInput] = ()) -> Endpoints:
    """With lists grouped as in an earlier conversion, if its inputs are given."""
    signature = _signature(saved, request)
    groups = tuple(Flattened(x.name, x.composite, x.parts, x.partition) for x in converted if x.composite and x.parts)
    if groups and signature and all(part in signature.inputs for group in groups for part in group.parts):
        return _endpoints(saved, request, signature, groups)
    return next(possible_endpoints(saved, request))


def possible_endpoints(saved: SavedModel, request: Request) -> Iterator[Endpoints]:
    """One for each way to take plain inputs as parts of lists. The options may name inputs that only some have."""
    signature, errors, is_found = _signature(saved, request), [], False
    for grouping in groupings(saved, signature.inputs if signature else {}):
        try:
            endpoints = _endpoints(saved, request, signature, grouping)
        except ConversionError as error:
            errors.append(error)
        else:
            is_found = True
            yield endpoints
    if not is_found:
        raise errors[0]


def _endpoints(saved: SavedModel, request: Request, signature: Signature | None, grouping: Grouping) -> Endpoints:
    inputs, outputs = (signature.inputs, signature.outputs) if signature else ({}, {})
    served = [_signature_sink(saved, name, info).location for name, info in outputs.items() if info.tensor]
    sinks = [
        _signature_sink(saved, name, outputs[name]) if name in outputs else Sink(name, locate(saved, name, served))
        for name in dict.fromkeys(request.outputs or outputs)
    ]
    if not sinks:
        raise ConversionError(f"the signature of {saved.folder} has no outputs. Name a tensor with --output NODE:0.")
    sources = _signature_sources(inputs, grouping)
    ends = [sink.location for sink in sinks]
    sources += [_cut(name, locate(saved, name, ends)) for name in dict.fromkeys(request.inputs) if name not in inputs]
    for option, named in (("--shape", request.shapes), ("--constant", request.constants)):
        if unknown := [name for name in named if name not in {source.name for source in sources}]:
            names = ", ".join(repr(source.name) for source in sources)
            raise ConversionError(f"{option} names {unknown[0]!r}, which is no input. The inputs are {names}.")
    shaped = tuple(_fixed(_shaped(source, request.shapes.get(source.name)), request) for source in sources)
    return Endpoints(signature.name if signature else None, shaped, tuple(sinks))


def _signature(saved: SavedModel, request: Request) -> Signature | None:
    is_self_contained = request.outputs and (request.inputs or not saved.signatures)
    if request.signature is None and is_self_contained and len(saved.signatures) != 1:
        return saved.signatures.get("serving_default")
    return saved.signature(request.signature)


def _signature_sources(inputs: Mapping[str, TensorInfo], grouping: Grouping) -> list[Source]:
    sources = {
        name: Source(
            name, info.dtype, info.shape, info.components or tuple(filter(None, [info.tensor])), info.composite
        )
        for name, info in inputs.items()
        if not any(name in group.parts for group in grouping)
    }
    for group in grouping:
        values = inputs[group.values]
        tensors = tuple(filter(None, (inputs[part].tensor for part in group.parts)))
        is_nested = (group.kind, group.partition, len(tensors)) == ("ragged", "splits", 3)
        shape = (*[None] * (1 + is_nested), *(values.shape or ()))
        info = tuple(inputs[part] for part in group.parts[1:] if group.kind == "ragged")
        sources[group.name] = Source(
            group.name, values.dtype, shape, tensors, group.kind, group.parts, None, group.partition, info
        )
    return list(sources.values())


def _signature_sink(saved: SavedModel, name: str, info: TensorInfo) -> Sink:
    if info.tensor is None:
        raise ConversionError(f"output {name!r} is {info.composite}, and a score is dense. Pick others with --output.")
    return Sink(name, Location((), saved.graph.nodes[info.tensor.node], info.tensor.index), info.shape)


def _cut(name: str, location: Location) -> Source:
    """An inner tensor as an input, with what the graph says about it."""
    attrs, node = location.node.attrs, location.node
    if node.output_count is not None and location.output >= node.output_count:
        raise ConversionError(f"--input names {name!r}, but that node has {node.output_count} outputs, counted from 0.")
    dtype = node.output_dtype(location.output) or _likely_dtype(location)
    shapes = attrs.get("_output_shapes", ())
    shape = shapes[location.output] if location.output < len(shapes) else None
    if shape is None and node.op.startswith("Placeholder"):
        shape = attrs.get("shape")
    return Source(name, dtype, shape, (TensorRef(location.path, location.output),))


def _likely_dtype(location: Location) -> str:
    """For an op whose definition the model lacks: what its attributes say, by their usual names."""
    attrs = location.node.attrs
    dtypes = (attrs[key] for key in ("dtype", "out_type", "output_type", "Tout", "T") if key in attrs)
    return next((dtype for dtype in dtypes if isinstance(dtype, str)), "float32")


def _shaped(source: Source, given: Sequence[int | None] | None) -> Source:
    if given is None:
        return source
    shape = tuple(None if length in (None, -1) else length for length in given)
    if not all(length is None or (isinstance(length, int) and length > 0) for length in shape):
        raise ConversionError(
            f"the shape {list(given)} of {source.name!r} must hold positive sizes, and None for rows."
        )
    declared = source.shape
    # Old exporters wrote a scalar's shape for any tensor whose shape they did not know.
    if declared and not _is_compatible(declared, shape):
        raise ConversionError(f"the shape {list(given)} does not fit {source.name!r}, which takes {list(declared)}.")
    return replace(source, shape=shape)


def _fixed(source: Source, request: Request) -> Source:
    if source.name not in request.constants:
        return source
    if source.composite:
        raise ConversionError(f"--constant fixes only dense inputs, and {source.name!r} is {source.composite}.")
    value = constant_value(source.name, request.constants[source.name], source.dtype, source.shape)
    is_one_row = source.shape and value.shape == tuple(size or 1 for size in source.shape)
    return replace(source, value=value, shape=source.shape if is_one_row else value.shape)


def _is_compatible(left: Shape, right: Shape) -> bool:
    pairs = zip(left, right, strict=False)
    return len(left) == len(right) and all(first == second or None in (first, second) for first, second in pairs)
