"""A SavedModel, opened: one meta graph with its signatures, variables and assets."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from google.protobuf.message import DecodeError

from tf2rank.errors import SavedModelError
from tf2rank.savedmodel import files
from tf2rank.savedmodel.dtypes import Array
from tf2rank.savedmodel.graph import TensorRef, read_graph
from tf2rank.savedmodel.graph_file import read_meta_graphs
from tf2rank.savedmodel.locate import locate
from tf2rank.savedmodel.protos import Message, parse_message
from tf2rank.savedmodel.signatures import Signature, decode_signature
from tf2rank.savedmodel.state import StoredState

_DEFAULT_TAG = "serve"
_DEFAULT_SIGNATURE = "serving_default"
_INIT_SIGNATURE = "__saved_model_init_op"
_TRAIN_SIGNATURE = "__saved_model_train_op"


class SavedModel:
    """Nodes, weights and assets are read when first asked for, so what no output needs costs nothing."""

    def __init__(self, folder: Path, meta_graph: Message, notes: tuple[str, ...] = ()) -> None:
        self.folder = folder
        self.notes = notes
        self.tags = _tags(meta_graph)
        self.tensorflow_version: str = meta_graph.meta_info_def.tensorflow_version
        self.graph, self.functions = read_graph(meta_graph)
        entries = sorted(meta_graph.signature_def, key=lambda entry: entry.key)
        self.signatures = {entry.key: decode_signature(entry.key, entry.value) for entry in entries}
        self.signatures.pop(_TRAIN_SIGNATURE, None)
        self._init_signature = self.signatures.pop(_INIT_SIGNATURE, None)
        self.has_objects = bool(meta_graph.object_graph_def.concrete_functions)  # as TensorFlow 2's exports do
        self._meta_graph = meta_graph
        self._collections = {entry.key: entry.value for entry in meta_graph.collection_def}
        self._state = StoredState(folder, meta_graph, self.graph, self.functions)

    def signature(self, name: str | None = None) -> Signature:
        """The named signature, or else the obvious one."""
        if not self.signatures:
            raise SavedModelError(f"{self.folder} has no signature. Name its tensors with --input and --output.")
        if name is None and len(self.signatures) == 1:
            (name,) = self.signatures
        signature = self.signatures.get(_DEFAULT_SIGNATURE if name is None else name)
        if signature is None:
            problem = "has several signatures" if name is None else f"has no signature {name!r}"
            raise SavedModelError(f"{self.folder} {problem}. Choose one with --signature: {_listed(self.signatures)}.")
        for key, info in (*signature.inputs.items(), *signature.outputs.items()):
            if info.tensor is None and info.composite is None:
                raise SavedModelError(
                    f"In signature {signature.name!r}, {key!r} is neither a dense, a sparse nor a ragged tensor. "
                    "Export a signature that takes and returns plain tensors."
                )
        return signature

    def has_variable(self, node_name: str) -> bool:
        """Whether a top-level node is a variable with a value in the checkpoint."""
        return self._state.has_variable(node_name)

    def variable(self, node_name: str) -> Array:
        """The value of a top-level variable node: read-only, and checked against its checksum."""
        return self._state.variable(node_name)

    def stored_resource(self, node_name: str) -> list[Array]:
        """The tensors from which any other top-level resource is restored, in their order."""
        return self._state.resource(node_name)

    def stored_table(self, node_name: str) -> tuple[Array, Array] | None:
        """The keys and values of a top-level mutable table, if the checkpoint holds them."""
        return self._state.table(node_name)

    @property
    def weight_bytes(self) -> int:
        """The size of the checkpoint's data, an optimizer's state included."""
        return self._state.byte_count

    @property
    def stored_bytes(self) -> int:
        """The size of the graph, the checkpoint and the assets together."""
        assets = sum(path.stat().st_size for path in set(self.assets.values()))
        return int(self._meta_graph.ByteSize()) + self.weight_bytes + assets

    @cached_property
    def init_ops(self) -> tuple[str, ...]:
        """The top-level nodes to run after restoring, which fill tables."""
        if self._init_signature is not None:
            return tuple(info.tensor.node for info in self._init_signature.outputs.values() if info.tensor)
        for collection in ("saved_model_main_op", "legacy_init_op"):
            if collection in self._collections:
                return tuple(TensorRef.parse(name).node for name in self._collections[collection].node_list.value)
        return ()

    @cached_property
    def assets(self) -> dict[str, Path]:
        """Those of `asset_names` that can be read. The others are an error only if an output needs them."""
        found = {}
        for node, name in self.asset_names.items():
            with suppress(SavedModelError):
                found[node] = self.asset_path(name)
        return found

    @cached_property
    def asset_names(self) -> dict[str, str]:
        """The file that each top-level node stands for, in place of whatever value the graph gives it."""
        declared = list(self._meta_graph.asset_file_def)
        if not declared and "saved_model_assets" in self._collections:
            packed = self._collections["saved_model_assets"].any_list.value
            try:
                declared = [parse_message("AssetFile", item.value) for item in packed]
            except DecodeError:
                raise SavedModelError(f"{self.folder} has a damaged list of assets. Export the model again.") from None
        return {TensorRef.parse(asset.tensor_info.name).node: asset.filename for asset in declared}

    def asset_path(self, filename: str | bytes) -> Path:
        """An existing file in assets/. A name or link that leaves the model's folder is an error."""
        return files.asset_path(self.folder, filename)


def open_saved_model(path: str | Path, tags: Sequence[str] | None = None) -> SavedModel:
    """Open a model's folder, its graph file, or the newest in a folder of numbered versions."""
    graph_file, notes = locate(Path(path))
    meta_graph = _choose(read_meta_graphs(graph_file), tags, graph_file)
    return SavedModel(graph_file.parent, meta_graph, notes)


def tag_sets(path: str | Path) -> list[tuple[str, ...]]:
    return [_tags(meta_graph) for meta_graph in read_meta_graphs(locate(Path(path)).graph_file)]


def _tags(meta_graph: Message) -> tuple[str, ...]:
    return tuple(meta_graph.meta_info_def.tags)


def _choose(meta_graphs: list[Message], tags: Sequence[str] | None, graph_file: Path) -> Message:
    if isinstance(tags, str):
        tags = tags.split(",")
    for meta_graph in meta_graphs:
        if set(_tags(meta_graph)) == set(tags or [_DEFAULT_TAG]):
            return meta_graph
    serving = [meta_graph for meta_graph in meta_graphs if _DEFAULT_TAG in _tags(meta_graph)]
    candidates = serving or meta_graphs
    if not tags and len(candidates) == 1:
        return candidates[0]
    problem = f"has no graph tagged {','.join(tags)!r}" if tags else "holds several graphs"
    choices = _listed(",".join(_tags(meta_graph)) for meta_graph in meta_graphs)
    raise SavedModelError(f"{graph_file} {problem}. Choose one with --tags: {choices}.")


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))
