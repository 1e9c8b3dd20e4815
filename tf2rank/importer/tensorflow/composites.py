"""Sparse and ragged inputs that a signature takes as several plain tensors.

TensorFlow 2 flattens them into `x`, `x_1` and `x_2`, and people name them `x_indices`, `x_values` and `x_shape`.
A wrong guess can only make a conversion fail: indices and row splits are accepted by no op that takes plain tensors.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np

from tf2rank.errors import SavedModelError
from tf2rank.importer.tensorflow.tensor_names import called_function
from tf2rank.limits import MAX_VISITED_NODES
from tf2rank.savedmodel import Body, GraphNode, SavedModel, TensorInfo, TensorRef

_NAMED = re.compile(r"(?i)(.*?)[_./-]?(indices|values|(?:dense_)?shape|(?:row_)?splits)")
_NUMBERED = re.compile(r"(.*)_(\d{1,9})")
_TAKES_SPLITS_AT = {
    "RaggedBincount": 0,
    "RaggedCountSparseOutput": 0,
    "RaggedGather": 0,
    "RaggedTensorToSparse": 0,
    "RaggedTensorToTensor": 3,
    "StringNGrams": 1,
}


class Flattened(NamedTuple):
    name: str
    kind: Literal["sparse", "ragged"]
    parts: tuple[str, ...]  # inputs of the signature: indices, values and shape, or values and row splits

    @property
    def values(self) -> str:
        return self.parts[self.kind == "sparse"]


def find_flattened(saved: SavedModel, inputs: Mapping[str, TensorInfo]) -> list[Flattened]:
    plain = {name: info for name, info in inputs.items() if info.tensor and info.shape}
    found, uses = [], _Uses(saved)
    for group in sorted(_by_names(plain), key=lambda group: group.kind == "ragged"):
        is_free = set(group.parts) <= plain.keys() and (group.name in group.parts or group.name not in inputs)
        if is_free and _fits(uses, group.kind, [plain[part] for part in group.parts]):
            found.append(group)
            for part in group.parts:
                del plain[part]
    return found


def _by_names(inputs: Mapping[str, TensorInfo]) -> Iterator[Flattened]:
    roles: dict[str, dict[str, str]] = {}
    for name in inputs:
        if named := _NAMED.fullmatch(name):
            roles.setdefault(named[1], {})[named[2].lower().rpartition("_")[2]] = name
        counts = [(name, 0)]
        if numbered := _NUMBERED.fullmatch(name):
            counts.append((numbered[1], int(numbered[2])))
        for stem, count in counts:
            yield Flattened(name, "sparse", (name, f"{stem}_{count + 1}", f"{stem}_{count + 2}"))
            yield Flattened(name, "ragged", (name, f"{stem}_{count + 1}"))
    for stem, parts in roles.items():
        if parts.keys() >= {"indices", "values", "shape"}:
            yield Flattened(stem or parts["values"], "sparse", (parts["indices"], parts["values"], parts["shape"]))
        if parts.keys() >= {"values", "splits"}:
            yield Flattened(stem or parts["values"], "ragged", (parts["values"], parts["splits"]))


def _fits(uses: "_Uses", kind: str, parts: list[TensorInfo]) -> bool:
    match kind, [(part.dtype, part.shape) for part in parts]:
        case "sparse", [("int64", (None, 2)), (_, (None,)), ("int64", (2,))]:
            return True
        case "ragged", [(_, (None, *item)), ("int32" | "int64", (None,))] if None not in item and parts[1].tensor:
            return uses.as_splits(parts[1].tensor)
    return False


class _Uses:
    """What the graph does with a tensor, also in the functions that it is passed to."""

    def __init__(self, saved: SavedModel) -> None:
        self._saved, self._visits = saved, 0
        self._readers: dict[str, dict[TensorRef, list[tuple[GraphNode, int]]]] = {}

    def as_splits(self, tensor: TensorRef) -> bool:
        """Whether a ragged op takes it as such, or its first number is cut off, which no batch of rows would allow."""
        waiting, seen = [(self._saved.graph, tensor)], set()
        while waiting and self._visits < MAX_VISITED_NODES:
            body, tensor = waiting.pop()
            if (body.name, tensor) in seen:
                continue
            seen.add((body.name, tensor))
            for node, place in self._readers_in(body).get(tensor, ()):
                self._visits += 1
                if _TAKES_SPLITS_AT.get(node.op) == place or (not place and _skips_first(body, node)):
                    return True
                if node.op in ("Identity", "Cast"):
                    waiting.append((body, TensorRef(node.name, 0)))
                elif (callee := called_function(self._saved, node)) and place < len(callee.arguments):
                    waiting.append((callee, TensorRef(callee.arguments[place], 0)))
        return False

    def _readers_in(self, body: Body) -> dict[TensorRef, list[tuple[GraphNode, int]]]:
        if body.name not in self._readers:
            readers = self._readers[body.name] = {}
            for node in body.nodes.values():
                with suppress(SavedModelError):  # a damaged node is an error only if an output needs it
                    for place, tensor in enumerate(node.inputs):
                        readers.setdefault(tensor, []).append((node, place))
        return self._readers[body.name]


def _skips_first(body: Body, node: GraphNode) -> bool:
    if node.op != "StridedSlice" or len(node.inputs) != 4 or node.attrs["end_mask"] != 1:
        return False
    begin = body.nodes.get(node.inputs[1].node)
    return begin is not None and begin.op == "Const" and np.array_equal(begin.attrs["value"], [1])
