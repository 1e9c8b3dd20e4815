"""Reads a forest's files with the `ydf` package's message definitions.

Its native loader is not used: that opens whatever files a header names, and ends the process on some damaged ones.
"""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from google.protobuf.message import DecodeError

from tf2rank.errors import SavedModelError, SetupError
from tf2rank.hir.refusal import Refusal
from tf2rank.limits import MAX_FOREST_BYTES, MAX_FOREST_NODES
from tf2rank.protos import Message
from tf2rank.savedmodel import SavedModel
from tf2rank.savedmodel.files import read_file

_FAMILIES = {"GRADIENT_BOOSTED_TREES": "gradient_boosted_trees", "RANDOM_FOREST": "random_forest"}
_FILE_HEADER = struct.Struct("<2sHB3x")  # "BS", version, compression
_RECORD_HEADER = struct.Struct("<I")  # length


@dataclass(frozen=True)
class Forest:
    label: str  # names its files in messages
    header: Message
    columns: list[Message]
    is_boosted: bool
    family_header: Message

    # Each tree's nodes: a fork, then its branch for a false condition, then that for a true one.
    trees: list[list[Message]]


def damaged(file: object, how: str) -> SavedModelError:
    return SavedModelError(f"{file} is damaged: {how}. Copy or export the model again.")


def read_forest(saved: SavedModel, prefix: str) -> Forest:
    """The forest whose files in assets/ start with the prefix."""

    def read(name: str, module: str, message: str) -> Message:
        message_class, path = _message_class(module, message), saved.asset_path(prefix + name)
        return _parsed(message_class, read_file(path), path)

    label = f"the forest {saved.folder / 'assets'}/{prefix}*"
    header = read("header.pb", "model.abstract_model", "AbstractModel")
    if (family := _FAMILIES.get(header.name)) is None:
        raise Refusal(f"{label} is of the kind {header.name!r}. Train boosted trees, a random forest or a CART tree.")
    columns = list(read("data_spec.pb", "dataset.data_spec", "DataSpecification").columns)
    if not all(0 <= index < len(columns) for index in (*header.input_features, header.label_col_idx)):
        raise damaged(label, "its header names a column that it lacks")
    family_header = read(f"{family}_header.pb", f"model.{family}.{family}", "Header")
    if family_header.node_format not in ("BLOB_SEQUENCE", "BLOB_SEQUENCE_GZIP"):
        raise Refusal(
            f"{label} stores its nodes as {family_header.node_format!r}. Export it with node_format='BLOB_SEQUENCE'."
        )
    count = family_header.num_node_shards
    shards = (saved.asset_path(f"{prefix}nodes-{shard:05}-of-{count:05}") for shard in range(count))
    trees = _trees(shards, label)
    if len(trees) != family_header.num_trees:
        raise damaged(label, f"it holds {len(trees)} of its {family_header.num_trees} trees")
    return Forest(label, header, columns, family == "gradient_boosted_trees", family_header, trees)


def _message_class(module: str, name: str) -> Message:
    try:
        return getattr(import_module(f"yggdrasil_decision_forests.{module}_pb2"), name)
    except Exception as error:  # definitions that are newer than the installed protobuf raise no ImportError
        raise SetupError(
            f"the model holds a decision forest, and reading it needs the package ydf ({error}). "
            "Install it with: pip install 'tf2rank[trees]'"
        ) from None


def _parsed(message_class: Message, data: bytes, path: Path) -> Message:
    try:
        return message_class.FromString(data)
    except DecodeError:
        raise damaged(path, "it cannot be parsed") from None


def _trees(shards: Iterator[Path], label: str) -> list[list[Message]]:
    node_class = _message_class("model.decision_tree.decision_tree", "Node")
    trees: list[list[Message]] = []
    open_branches = node_count = 0
    for path in shards:
        for record in _records(path):
            if (node_count := node_count + 1) > MAX_FOREST_NODES:
                raise too_large(label)
            if not open_branches:
                trees.append([])
                open_branches = 1
            node = _parsed(node_class, record, path)
            trees[-1].append(node)
            open_branches += 1 if node.HasField("condition") else -1
    if open_branches:
        raise damaged(label, "its last tree is cut short")
    return trees


def too_large(label: str) -> Refusal:
    return Refusal(f"{label} would take over {MAX_FOREST_NODES} nodes. Train fewer or shallower trees.")


def _records(path: Path) -> Iterator[bytes]:
    data = read_file(path)
    if len(data) < _FILE_HEADER.size or not data.startswith(b"BS"):
        raise damaged(path, "it does not start as a file of nodes does")
    _, version, compression = _FILE_HEADER.unpack_from(data)
    if version > 1 or (version and compression > 1):
        raise Refusal(f"{path} has a newer format than tf2rank knows. Upgrade tf2rank.")
    data = data[_FILE_HEADER.size :]
    if version and compression:
        data = _decompressed(data, path)
    end = 0
    while end < len(data):
        start = end + _RECORD_HEADER.size
        if start > len(data) or (end := start + _RECORD_HEADER.unpack_from(data, end)[0]) > len(data):
            raise damaged(path, "it is cut short")
        yield data[start:end]


def _decompressed(data: bytes, path: Path) -> bytes:
    stream = zlib.decompressobj(zlib.MAX_WBITS | 32)
    try:
        plain = stream.decompress(data, MAX_FOREST_BYTES)
    except zlib.error:
        raise damaged(path, "it cannot be decompressed") from None
    if not stream.eof:
        raise too_large(str(path)) if stream.unconsumed_tail else damaged(path, "it is cut short")
    return plain
