"""TFRecord files. A model that takes records gets them as they are; any other gets the features of each tf.Example."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from tf2rank import limits
from tf2rank.datafiles.chunks import Block, Chunk, Layout, Request, batched, keyed_block, to_chunk, to_chunks
from tf2rank.datafiles.names import listed
from tf2rank.datafiles.source import Source, is_tfrecord, masked_checksum
from tf2rank.datafiles.spellings import Spellings
from tf2rank.encoding import base64
from tf2rank.encoding.interface import SignatureInput, is_listwise
from tf2rank.encoding.records.messages import RECORDS, FeatureList, FeatureMessage
from tf2rank.encoding.records.nesting import unnested
from tf2rank.errors import InputError

_Cells = Mapping[str, bytes]  # a row's serialized Features by key


def read_tfrecord(source: Source, request: Request) -> Iterator[Chunk]:
    return read_records(_records(source), request)


def _records(source: Source) -> Iterator[bytes]:
    for number in count(1):
        header = source.stream.read(12)
        if not header:
            return
        size = int.from_bytes(header[:8], "little")
        if is_tfrecord(header) and size > limits.MAX_ROW_BYTES:
            raise InputError(f"record {number} has {size:,} bytes, above the limit of {limits.MAX_ROW_BYTES:,}")
        record = source.stream.read(size) if is_tfrecord(header) else None
        if record is None or source.stream.read(4) != masked_checksum(record):
            raise InputError(f"record {number} fails its checksum, so the file is damaged or cut short; copy it again")
        yield record


def read_records(records: Iterable[bytes], request: Request) -> Iterator[Chunk]:
    inputs = request.record_inputs
    if len(inputs) == 1 and all(feature.source == inputs[0].name for feature in request.features):
        return _serialized_chunks(records, inputs[0], request)
    return to_chunks(_example_blocks(records, request), request)


def _parsed(record: bytes, kind: str, number: int) -> Any:
    try:
        return RECORDS[kind].FromString(record)
    except DecodeError:
        raise InputError(f"record {number} is not a serialized {kind}, which is what the model needs") from None


def _message(record: bytes, given: SignatureInput, number: int) -> Any:
    if not given.nested_keys:
        return _parsed(record, str(given.records), number)
    try:
        return unnested(given, _parsed(record, "Example", number))
    except DecodeError:
        raise InputError(f"an Example inside record {number} is damaged; write the file again") from None


def _decoded(cell: bytes | None) -> list[Any] | None:
    try:
        message = FeatureMessage.FromString(cell or b"")
    except DecodeError:
        raise InputError("a feature in a record is damaged; write the file again") from None
    kind = message.WhichOneof("kind")
    return list(getattr(message, kind).value) if kind else None


def _block(rows: Sequence[_Cells], query_ids: list[str] | None = None) -> Block:
    return replace(_decoding(keyed_block(rows)), query_ids=query_ids)


def _example_blocks(records: Iterable[bytes], request: Request) -> Iterator[Block]:
    spellings = Spellings(request)
    for batch in batched(enumerate(records, 1), request.chunk_rows):
        yield _decoding(spellings.block([_parsed(record, "Example", at).features.feature for at, record in batch]))


def _decoding(block: Block) -> Block:
    def column(position: int) -> list[Any]:
        cells = block.column(position)  # a list holds those of a vector's numbered keys
        return [list(map(_decoded, cell)) if isinstance(cell, list) else _decoded(cell) for cell in cells]

    return replace(block, column=column)


def _rows_of(message: Any, given: SignatureInput, request: Request, listwise: bool) -> list[_Cells]:
    """A record's rows. In a list, each also has the context's features."""
    if given.records == "Example":
        return [message.features.feature]
    if given.records == "ExampleListWithContext":
        return [{**message.context.features.feature, **example.features.feature} for example in message.examples]
    if not listwise:
        return [{**dict.fromkeys(message.feature_lists.feature, b""), **message.context.feature}]
    try:
        lists = {key: FeatureList.FromString(cell).feature for key, cell in message.feature_lists.feature.items()}
    except DecodeError:
        raise InputError("a feature list in a record is damaged; write the file again") from None
    keys = [feature.key for feature in request.interface.features if feature.part == "feature_lists"]
    return [
        {**message.context.feature, **{key: frames[row] for key, frames in lists.items() if row < len(frames)}}
        for row in range(max((len(lists.get(key, ())) for key in keys), default=0))
    ]


def _record_blocks(
    records: Iterable[bytes], given: SignatureInput, request: Request
) -> Iterator[tuple[list[bytes], Block]]:
    """Whole records, with their rows. A list is a query, and an empty one has nothing to score."""
    listwise = given.records != "Example" and is_listwise(request.interface)
    batch: list[bytes] = []
    rows: list[_Cells] = []
    query_ids: list[str] = []
    for number, record in enumerate(records):
        if own := _rows_of(_message(record, given, number + 1), given, request, listwise):
            batch.append(record)
            rows += own
            query_ids += [f"{request.part}{number}"] * len(own)
        if len(rows) >= request.chunk_rows:
            yield batch, _block(rows, query_ids if listwise else None)
            batch, rows, query_ids = [], [], []
    if rows:
        yield batch, _block(rows, query_ids if listwise else None)


def _serialized_chunks(records: Iterable[bytes], given: SignatureInput, request: Request) -> Iterator[Chunk]:
    ids_only = replace(request, features=())
    keys = [feature.key for feature in request.features]
    first_row = 0
    if given.base64:  # a file may hold them as the signature takes them, or bare; no bare one is valid base64
        records = (base64.decoded(record) if base64.is_valid(record) else record for record in records)
    for batch, block in _record_blocks(records, given, request):
        layout = Layout(block.names, ids_only)
        if not first_row:
            layout.require_all()
            if keys and not set(keys) & set(block.names):  # else every row would silently get the defaults
                raise InputError(
                    f"its records have the features {listed(sorted(block.names))}, but the model reads {listed(keys)}"
                )
        chunk = to_chunk(block, layout, ids_only, first_row)
        lacking = frozenset(feature.name for feature in request.features if feature.key not in block.names)
        tensor = np.array(list(map(base64.encoded, batch)) if given.base64 else batch, object)
        yield replace(chunk, values={given.name: tensor}, serialized=True, lacking=lacking)
        first_row += block.row_count
