"""Which checkpoint tensors fill which variables and tables.

Names are no guide: TensorFlow numbers duplicates in an order of its own. Two parts of a model hold
the answer, the restore op and the object graph, and real models need both.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from google.protobuf.message import DecodeError

from tf2rank.errors import SavedModelError
from tf2rank.limits import MAX_CALL_DEPTH, MAX_VISITED_NODES
from tf2rank.savedmodel.checkpoint import WHOLE_AXIS, Checkpoint, Extents
from tf2rank.savedmodel.graph import Body, GraphNode, TensorRef
from tf2rank.savedmodel.protos import Message, parse_message

_OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
_FILLING_OPS = (
    "Assign",
    "AssignVariableOp",
    "LookupTableImport",
    "LookupTableImportV2",
    "TFRA>CuckooHashTableImport",
    "TFRA>HkvHashTableImport",
    "BoostedTreesDeserializeEnsemble",
    "BoostedTreesQuantileStreamResourceDeserialize",
)
_CALL_OPS = ("PartitionedCall", "StatefulPartitionedCall")
_IDENTITY_OPS = ("Identity", "IdentityN", "RefIdentity")


class StoredTensor(NamedTuple):
    key: str
    extents: Extents | None = None


# A variable has one tensor. A table has two: its keys and its values.
Binding: TypeAlias = tuple[StoredTensor, ...]


@dataclass(frozen=True, eq=False)
class _Frame:
    """One call of a function, or the top level."""

    body: Body
    caller: "_Frame | None"
    arguments: Mapping[str, TensorRef]
    depth: int


class RestoreOp:
    """Follows the graph's own restore op from each assignment back to the key it reads."""

    def __init__(self, graph: Body, functions: Mapping[str, Body]) -> None:
        self._graph = graph
        self._functions = functions
        self._steps = 0

    def bindings(self, restore_op_name: str) -> dict[str, Binding]:
        """By the name of the top-level node that holds the variable or table."""
        found = {}
        for frame, node in self._nodes_run_by(TensorRef.parse(restore_op_name).node):
            if node.op in _FILLING_OPS and len(node.inputs) > 1:
                target_frame, target, _ = self._origin(frame, node.inputs[0])
                stored = [self._stored_tensor(frame, tensor) for tensor in node.inputs[1:]]
                if target_frame.caller is None and None not in stored:
                    found[target.name] = tuple(tensor for tensor in stored if tensor)
        return found

    def _nodes_run_by(self, root: str) -> Iterator[tuple[_Frame, GraphNode]]:
        pending = [(_Frame(self._graph, None, {}, 0), root)] if root in self._graph.nodes else []
        seen = set()
        while pending:
            frame, name = pending.pop()
            if (frame, name) in seen or name in frame.arguments:
                continue
            seen.add((frame, name))
            node = frame.body.nodes[name]
            self._count_steps(1 + len(node.inputs) + len(node.controls))
            yield frame, node
            pending.extend((frame, tensor.node) for tensor in node.inputs)
            pending.extend((frame, control) for control in node.controls)
            if function_name := called_function(node, self._functions):
                callee = self._enter(frame, node, self._functions[function_name])
                pending.extend((callee, inner) for inner in callee.body.nodes)

    def _enter(self, frame: _Frame, call: GraphNode, function: Body) -> _Frame:
        if frame.depth >= MAX_CALL_DEPTH:
            raise SavedModelError(f"Function {function.name!r} is recursive, or calls are nested too deep to restore.")
        if len(call.inputs) != len(function.arguments):
            raise SavedModelError(f"Node {call.name!r} passes function {function.name!r} the wrong number of inputs.")
        self._count_steps(len(function.nodes))
        return _Frame(function, frame, dict(zip(function.arguments, call.inputs, strict=True)), frame.depth + 1)

    def _origin(self, frame: _Frame, tensor: TensorRef) -> tuple[_Frame, GraphNode, int]:
        """Go back through identities and arguments to the node that makes a tensor."""
        passed = set()
        while True:
            self._count_steps(1)
            if (frame, tensor) in passed:
                raise SavedModelError(f"Node {tensor.node!r} is part of a cycle. Export the model again.")
            passed.add((frame, tensor))
            if frame.caller is not None and tensor.node in frame.arguments:
                frame, tensor = frame.caller, frame.arguments[tensor.node]
                continue
            node = frame.body.nodes[tensor.node]
            if node.op not in _IDENTITY_OPS or tensor.index >= len(node.inputs):
                return frame, node, tensor.index
            tensor = node.inputs[tensor.index]

    def _stored_tensor(self, frame: _Frame, tensor: TensorRef) -> StoredTensor | None:
        frame, node, index = self._origin(frame, tensor)
        if node.op == "Reshape" and node.inputs:  # Saver(reshape=True) adds one. The shapes are compared later.
            frame, node, index = self._origin(frame, node.inputs[0])
        if node.op != "RestoreV2" or len(node.inputs) != 3:
            return None
        try:
            key, part = (self._constant_string(frame, listed, index) for listed in node.inputs[1:])
            return StoredTensor(key, _parse_extents(part))
        except ValueError:
            raise SavedModelError(
                f"Node {node.name!r} does not say which tensor its output {index} restores. Export the model again."
            ) from None

    def _constant_string(self, frame: _Frame, tensor: TensorRef, index: int) -> str:
        _, node, _ = self._origin(frame, tensor)
        strings = node.attrs.get("value") if node.op == "Const" else None
        if not isinstance(strings, np.ndarray) or strings.dtype != object or index >= strings.size:
            raise ValueError
        return bytes(strings.flat[index]).decode()

    def _count_steps(self, count: int) -> None:
        self._steps += count
        if self._steps > MAX_VISITED_NODES:
            raise SavedModelError("The model's restore op has too many nodes. Export the model again.")


def _parse_extents(shape_and_slice: str) -> Extents | None:
    """Read the likes of `300 2 150,150:-`: a full shape, then a start and length for each axis."""
    if not shape_and_slice.strip():
        return None
    extents = []
    for axis in shape_and_slice.split()[-1].split(":"):
        start, length = WHOLE_AXIS if axis == "-" else map(int, axis.split(","))
        extents.append((start, length))
    return tuple(extents)


def called_function(node: GraphNode, functions: Mapping[str, Body]) -> str | None:
    name = node.attrs["f"] if node.op in _CALL_OPS else node.op
    return name if isinstance(name, str) and name in functions else None


def object_graph_bindings(
    object_graph: Message, graph: Body, functions: Mapping[str, Body], checkpoint: Checkpoint
) -> dict[str, Binding]:
    """Match the trailing inputs of each top-level call with the objects that its function captured."""
    if _OBJECT_GRAPH_KEY not in checkpoint:
        return {}
    objects = _checkpointed_objects(checkpoint)
    captures = {entry.key: entry.value.bound_inputs for entry in object_graph.concrete_functions}
    found = {}
    for node in graph.nodes.values():
        captured = captures.get(called_function(node, functions), ())
        if not captured or len(captured) > len(node.inputs):
            continue
        for tensor, number in zip(node.inputs[-len(captured) :], captured, strict=True):
            if 0 <= number < len(objects) and (binding := _object_binding(objects[number])):
                found[tensor.node] = binding
    return found


def _checkpointed_objects(checkpoint: Checkpoint) -> list[Message]:
    stored = checkpoint.read(_OBJECT_GRAPH_KEY)
    try:
        if stored.dtype != object or stored.size != 1:
            raise DecodeError
        return list(parse_message("TrackableGraph", stored.item()).nodes)
    except DecodeError:
        raise SavedModelError(f"{checkpoint.index_path} has a damaged object graph. Export the model again.") from None


def _object_binding(trackable: Message) -> Binding:
    keys = {attribute.name: attribute.checkpoint_key for attribute in trackable.attributes}
    if "VARIABLE_VALUE" in keys:
        return (StoredTensor(keys["VARIABLE_VALUE"]),)
    if "table" in keys:
        return StoredTensor(f"{keys['table']}-keys"), StoredTensor(f"{keys['table']}-values")
    return ()
