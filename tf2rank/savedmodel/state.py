"""The stored values of a model's variables and mutable tables, by the nodes that hold them."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import numpy as np

from tf2rank.errors import SavedModelError
from tf2rank.savedmodel.bindings import Binding, RestoreOp, StoredTensor, object_graph_bindings
from tf2rank.savedmodel.checkpoint import Checkpoint
from tf2rank.savedmodel.dtypes import Array
from tf2rank.savedmodel.graph import Body, GraphNode
from tf2rank.savedmodel.protos import Message
from tf2rank.savedmodel.table_files import read_table_files

_VARIABLE_OPS = ("VarHandleOp", "VariableV2", "Variable")
_DENSE_TABLE_OPS = ("MutableDenseHashTable", "MutableDenseHashTableV2")
# The shared name by which TensorFlow means that a resource is not shared.
_ANONYMOUS = b"cd2c89b7-88b7-44c8-ad83-06c2a9158347"


class StoredState:
    def __init__(self, folder: Path, meta_graph: Message, graph: Body, functions: Mapping[str, Body]) -> None:
        self._prefix = folder / "variables" / "variables"
        self._meta_graph = meta_graph
        self._graph = graph
        self._functions = functions
        self._tensors: dict[StoredTensor, Array] = {}

    def has_variable(self, name: str) -> bool:
        return (
            name in self._graph.nodes and self._graph.nodes[name].op in _VARIABLE_OPS and len(self._binding(name)) == 1
        )

    def variable(self, name: str) -> Array:
        if not self.has_variable(name):
            raise SavedModelError(
                f"Variable {name!r} has no stored value in {self._prefix.parent}. "
                "Export the model again with all its variables tracked and saved."
            )
        (stored,) = self._binding(name)
        values = self._read(stored)
        declared, actual = self._graph.nodes[name].attrs["dtype"], self._checkpoint.dtype(stored.key)
        if declared != actual:
            raise SavedModelError(
                f"Variable {name!r} is {declared!r}, but {self._checkpoint.index_path} holds {actual!r} for it. "
                "Are the variables those of another model?"
            )
        _check_shape(self._graph.nodes[name], values.shape, self._checkpoint.index_path)
        return values

    def resource(self, name: str) -> list[Array]:
        return list(map(self._read, self._binding(name))) if name in self._graph.nodes else []

    def table(self, name: str) -> tuple[Array, Array] | None:
        if name not in self._graph.nodes or "Table" not in self._graph.nodes[name].op:
            return None
        binding = self._binding(name)
        is_in_checkpoint = binding and binding[0].key in self._checkpoint
        if not is_in_checkpoint and (from_files := read_table_files(self._prefix.parent, self._graph.nodes[name])):
            return from_files
        if len(binding) != 2:
            return None
        keys, values = map(self._read, binding)
        if not keys.ndim or keys.shape[:1] != values.shape[:1]:
            raise SavedModelError(f"Table {name!r} is stored with unequal numbers of keys and values. Export it again.")
        node = self._graph.nodes[name]
        return self._occupied_buckets(node, keys, values) if node.op in _DENSE_TABLE_OPS else (keys, values)

    @cached_property
    def byte_count(self) -> int:
        return sum(shard.stat().st_size for shard in self._prefix.parent.glob("variables.data-*") if shard.is_file())

    def _occupied_buckets(self, table: GraphNode, keys: Array, values: Array) -> tuple[Array, Array]:
        """A dense table is stored bucket by bucket. Its inputs are the keys that mark unused ones."""
        markers = [self._graph.nodes[tensor.node].attrs.get("value") for tensor in table.inputs]
        try:
            is_occupied, key_shape = np.ones(len(keys), bool), keys.shape[1:]
            for marker in markers:
                if not isinstance(marker, np.ndarray):
                    raise ValueError
                key_shape = marker.shape
                is_occupied &= (keys.reshape(len(keys), marker.size) != marker.ravel()).any(axis=1)
            count = int(is_occupied.sum())
            return (
                keys[is_occupied].reshape(count, *key_shape),
                values[is_occupied].reshape(count, *table.attrs["value_shape"]),
            )
        except (ValueError, TypeError):
            raise SavedModelError(
                f"Table {table.name!r} has no constant empty key that fits its contents. Use a StaticHashTable."
            ) from None

    def _read(self, stored: StoredTensor) -> Array:
        if stored not in self._tensors:
            self._tensors[stored] = self._checkpoint.read(*stored)
        return self._tensors[stored]

    def _binding(self, name: str) -> Binding:
        return (
            self._restored.get(name)
            or self._captured.get(name)
            or self._shared.get(_shared_identity(self._graph.nodes[name]), ())
        )

    @cached_property
    def _checkpoint(self) -> Checkpoint:
        return Checkpoint(self._prefix)

    @cached_property
    def _restored(self) -> dict[str, Binding]:
        return RestoreOp(self._graph, self._functions).bindings(self._meta_graph.saver_def.restore_op_name)

    @cached_property
    def _captured(self) -> dict[str, Binding]:
        objects = self._meta_graph.object_graph_def
        if not objects.concrete_functions:
            return {}
        return object_graph_bindings(objects, self._graph, self._functions, self._checkpoint)

    @cached_property
    def _shared(self) -> dict[tuple[str, str, str], Binding]:
        bindings = self._captured | self._restored
        return {_shared_identity(self._graph.nodes[name]): binding for name, binding in bindings.items()}


def _shared_identity(node: GraphNode) -> tuple[str, str, str]:
    """Nodes with the same op, container and shared name are one resource. A TF1 variable's defaults to its name."""
    shared_name = node.attrs.get("shared_name")
    if not shared_name or shared_name == _ANONYMOUS or not isinstance(shared_name, bytes):
        shared_name = node.name.encode()
    return node.op, repr(node.attrs.get("container")), repr(shared_name)


def _check_shape(variable: GraphNode, stored: tuple[int, ...], index_path: Path) -> None:
    declared = variable.attrs.get("shape")
    # Early graphs wrote an unknown shape as that of a scalar.
    if not isinstance(declared, tuple) or (not declared and variable.op != "VarHandleOp"):
        return
    if len(declared) != len(stored) or any(
        size not in (None, actual) for size, actual in zip(declared, stored, strict=True)
    ):
        raise SavedModelError(
            f"Variable {variable.name!r} has the shape {list(declared)}, but {index_path} holds {list(stored)} for it. "
            "Are the variables those of another model?"
        )
