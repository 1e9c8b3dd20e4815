"""Sparse and ragged inputs that a signature takes as several plain tensors.

TensorFlow 2 flattens them into `x`, `x_1` and `x_2`, and people name them `x_values` and `x_offsets`. Names and uses
only suggest a grouping. A wrong one gives no wrong score: the import computes what the graph does with tensors that
have the guessed relation, and the encoder takes no others.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Literal, NamedTuple

import numpy as np

from tf2rank.encoding.interface import Partition
from tf2rank.errors import SavedModelError
from tf2rank.importer.tensorflow.tensor_names import called_function
from tf2rank.limits import MAX_VISITED_NODES
from tf2rank.savedmodel import Body, GraphNode, SavedModel, TensorInfo, TensorRef

_MOST_GROUPINGS = 8  # as each costs an import

_NUMBERED = re.compile(r"(.*)_(\d{1,9})")
_SPARSE_PART = re.compile(r"(?i)(.*?)[_./-]?(indices|values|(?:dense_)?shape)")
_VALUES = re.compile(r"(?i)(.*?)[_./-]*(?:flat_?)?(?:values?|vals)")
_SPLITS = re.compile(r"(?i)(.*?)[_./-]?(?:row_)?splits")
_ROW_COUNT = re.compile(r"(?i)(.*?)[_./-]*(?:n_?rows|num_(?:rows|segments)|batch_size)")
_PARTITION_WORDS: dict[str, tuple[Partition, ...]] = {
    "splits?|indptr|ptr": ("splits",),
    "offsets?": ("splits", "starts", "limits"),
    "starts": ("starts",),
    "limits|ends": ("limits",),
    "lengths?|lens?|nnzs?|counts|sizes": ("lengths",),
    "row_?ids|rows|segment_?ids|segments": ("rowids",),
}

_PASS_ON = ("Identity", "Cast", "EnsureShape", "Reshape", "Squeeze")
_TAKES: dict[tuple[str, int], Partition] = {
    ("RaggedBincount", 0): "splits",
    ("RaggedCountSparseOutput", 0): "splits",
    ("RaggedGather", 0): "splits",
    ("RaggedTensorToSparse", 0): "splits",
    ("RaggedTensorToTensor", 3): "splits",
    ("RaggedTensorToTensor", 4): "rowids",
    ("StringNGrams", 1): "splits",
    ("Cumsum", 0): "lengths",
    ("BroadcastTo", 0): "lengths",  # in tf.repeat
    ("Bincount", 0): "rowids",
    ("DenseBincount", 0): "rowids",
    ("ConcatV2", 0): "starts",
    ("ConcatV2", 1): "limits",
}


class Flattened(NamedTuple):
    name: str
    kind: Literal["sparse", "ragged"]
    parts: tuple[str, ...]  # inputs of the signature, as `SignatureInput.parts` has them
    partition: Partition = "splits"

    @property
    def values(self) -> str:
        return self.parts[self.kind == "sparse"]


Grouping = tuple[Flattened, ...]


def groupings(saved: SavedModel, inputs: Mapping[str, TensorInfo]) -> Iterator[Grouping]:
    """The first has only what cannot be rows. The others are for a model that does not convert under it."""
    plain = {name: info for name, info in inputs.items() if info.tensor and info.shape is not None}
    sparse: list[Flattened] = []
    for group in sorted(_sparse_by_names(plain), key=lambda group: group.name not in group.parts):
        if _is_free(group, inputs, sparse) and set(group.parts) <= plain.keys() and _is_sparse(group, plain):
            sparse.append(group)
    plain = {name: info for name, info in plain.items() if not any(name in group.parts for group in sparse)}
    graph = _Uses(saved)
    uses = {name: graph.as_partition(info.tensor) for name, info in plain.items() if info.tensor and _may_divide(info)}
    choices = {name: found for name in uses if (found := _lists_divided_by(name, plain, uses))}

    def grouping(chosen: Mapping[str, int], nested: Sequence[Flattened] = ()) -> Grouping:
        groups = list(sparse)
        lists = (choices[name][min(number, len(choices[name]) - 1)] for name, number in chosen.items())
        for group in chain(nested, *lists):
            if _is_free(group, inputs, groups):
                groups.append(group)
        return tuple(groups)

    certain = {name: 0 for name in choices if uses[name][:1] == ["splits"] and _partners(name, plain)}
    likeliest = dict.fromkeys(choices, 0)
    candidates = chain(
        [certain],
        (dict.fromkeys(choices, number) for number in range(3)),
        ({name: 0 for name in choices if uses[name]},),
        (likeliest | {name: number} for name in choices for number in range(1, len(choices[name]))),
        ({other: 0 for other in choices if other != name} for name in choices),
    )
    ordered = list(islice(dict.fromkeys(map(grouping, candidates)), _MOST_GROUPINGS))
    if nested := list(_lists_of_lists(plain)):
        # Values are never used as splits, so where both tensors are, they are not a second list.
        sure = [group for group in nested if all(uses[part][:1] == ["splits"] for part in group.parts[1:])]
        for place, groups in ((0, sure), (len(ordered) + 1, nested)):
            if groups:
                ordered.insert(place, grouping(likeliest, groups))
        for group in sure:  # a third level does not convert, but it is then the true cause
            for third in (name for name in _neighbours(group.parts[-1], 1) if uses.get(name, [])[:1] == ["splits"]):
                ordered.append(grouping(likeliest, [group._replace(parts=(*group.parts, third))]))
    return iter(dict.fromkeys(ordered))


def _lists_of_lists(inputs: Mapping[str, TensorInfo]) -> Iterator[Flattened]:
    """Values, outer splits and inner splits, under the names that TensorFlow gives them."""
    for name in (name for name, info in inputs.items() if _is_flat(info)):
        for splits in zip(_neighbours(name, 1), _neighbours(name, 2), strict=True):
            if all(part in inputs and _may_divide(inputs[part]) for part in splits):
                yield Flattened(name, "ragged", (name, *splits))


def _is_free(group: Flattened, inputs: Mapping[str, TensorInfo], others: list[Flattened]) -> bool:
    """Lists may share their partition, as ids and their weights do."""
    return (group.name in group.parts or group.name not in inputs) and not any(
        group.name == other.name
        or group.values in other.parts
        or other.values in group.parts
        or (other.kind == "sparse" and set(group.parts) & set(other.parts))
        for other in others
    )


def _neighbours(name: str, step: int) -> list[str]:
    """The names that TensorFlow may have given the tensor so many places on."""
    found = [f"{name}_{step}"] if step > 0 else []
    if (numbered := _NUMBERED.fullmatch(name)) and (number := int(numbered[2]) + step) >= 0:
        found += [numbered[1]] * (not number) + [f"{numbered[1]}_{number}"]
    return found


def _sparse_by_names(inputs: Mapping[str, TensorInfo]) -> Iterator[Flattened]:
    roles: dict[str, dict[str, str]] = {}
    for name in inputs:
        if named := _SPARSE_PART.fullmatch(name):
            roles.setdefault(named[1], {})[named[2].lower().rpartition("_")[2]] = name
        for values, shape in zip(_neighbours(name, 1), _neighbours(name, 2), strict=True):
            yield Flattened(name, "sparse", (name, values, shape))
    for stem, parts in roles.items():
        if len(parts) == 3:
            yield Flattened(stem or parts["values"], "sparse", (parts["indices"], parts["values"], parts["shape"]))


def _is_sparse(group: Flattened, inputs: Mapping[str, TensorInfo]) -> bool:
    indices, values, shape = ((inputs[part].dtype, inputs[part].shape) for part in group.parts)
    return indices == ("int64", (None, 2)) and values[1] == (None,) and shape == ("int64", (2,))


def _may_divide(info: TensorInfo) -> bool:
    return info.dtype in ("int32", "int64") and info.shape in ((None,), (None, 1))


def _is_flat(info: TensorInfo) -> bool:
    return info.shape is not None and info.shape[:1] == (None,) and None not in info.shape[1:]


def _named(name: str) -> tuple[str | None, tuple[Partition, ...]]:
    """If it is named as a partition: the stem of the name, and what it may then hold."""
    for words, kinds in _PARTITION_WORDS.items():
        if named := re.fullmatch(rf"(?i)(.*?)[_./-]*(?:value_?)?(?:row_?)?(?:{words})", name):
            return named[1], kinds
    return None, ()


def _partners(name: str, inputs: Mapping[str, TensorInfo]) -> dict[str, str]:
    """The values that go with a partition by their names, each with a name for the whole."""
    flat, (stem, _) = [other for other, info in inputs.items() if other != name and _is_flat(info)], _named(name)
    for other in flat:
        if (named := _VALUES.fullmatch(other)) and named[1] == stem:
            released = _SPLITS.fullmatch(name)  # fields keep the names that they have had, as in `x_` for `x__splits`
            return {other: (released[1] if released else stem) or other}
    return {other: other for other in flat if other == stem or other in _neighbours(name, -1)}


def _lists_divided_by(
    name: str, inputs: Mapping[str, TensorInfo], uses: Mapping[str, list[Partition]]
) -> list[list[Flattened]]:
    """The ways to take an input as a partition, likeliest first. Each is the lists that share it."""
    (stem, by_name), partners = _named(name), _partners(name, inputs)
    kinds = [kind for kind in uses[name] if kind in by_name] + uses[name] + list(by_name)
    if partners and not kinds:
        kinds = ["splits"]
    others = [
        other
        for other, info in inputs.items()
        if other != name and _is_flat(info) and not (uses.get(other) and _named(other)[1])
    ]
    sets = [partners, partners | {other: other for other in others if stem and other.startswith(stem)} | partners]
    if by_name or (uses[name] and not partners and "rowids" not in kinds):  # else ids may well group whole rows
        sets += [{other: other for other in others} | partners, *({other: other} for other in others if not partners)]
    sets = [each for number, each in enumerate(sets) if each and each not in sets[:number]]
    count = _row_count(name, inputs)
    return [
        [
            Flattened(whole, "ragged", (values, name, *count * (kind == "rowids")), kind)
            for values, whole in each.items()
        ]
        for kind in dict.fromkeys(kinds)
        for each in sets
    ]


def _row_count(name: str, inputs: Mapping[str, TensorInfo]) -> tuple[str, ...]:
    """The input that says how many lists there are, if any does. Row ids do not show empty ones at the end."""
    scalars = [other for other, info in inputs.items() if info.shape == () and info.dtype in ("int32", "int64")]
    for stem in (_named(name)[0], ""):
        for other in scalars:
            if other in _neighbours(name, 1) or ((named := _ROW_COUNT.fullmatch(other)) and named[1] == stem):
                return (other,)
    return ()


class _Uses:
    """What the graph does with a tensor, also in the functions that it is passed to."""

    def __init__(self, saved: SavedModel) -> None:
        self._saved, self._visits = saved, 0
        self._readers: dict[str, dict[TensorRef, list[tuple[GraphNode, int]]]] = {}

    def as_partition(self, tensor: TensorRef) -> list[Partition]:
        """The kinds of partition that it is used like, the most telling first."""
        waiting, seen = [(self._saved.graph, tensor)], set()
        found: set[Partition | None] = set()
        while waiting and self._visits < MAX_VISITED_NODES:
            body, tensor = waiting.pop()
            if (body.name, tensor) in seen:
                continue
            seen.add((body.name, tensor))
            for node, place in self._readers_in(body).get(tensor, ()):
                self._visits += 1
                found.add(_use(body, node, place))
                if node.op in _PASS_ON and not place:
                    waiting.append((body, TensorRef(node.name, 0)))
                elif (callee := called_function(self._saved, node)) and place < len(callee.arguments):
                    waiting.append((callee, TensorRef(callee.arguments[place], 0)))
        order: tuple[Partition, ...] = ("splits", "lengths", "rowids", "starts", "limits")
        return [kind for kind in order if kind in found]

    def _readers_in(self, body: Body) -> dict[TensorRef, list[tuple[GraphNode, int]]]:
        if body.name not in self._readers:
            readers = self._readers[body.name] = {}
            for node in body.nodes.values():
                with suppress(SavedModelError):  # a damaged node is an error only if an output needs it
                    for place, tensor in enumerate(node.inputs):
                        readers.setdefault(tensor, []).append((node, place))
        return self._readers[body.name]


def _use(body: Body, node: GraphNode, place: int) -> Partition | None:
    if "Segment" in node.op and place == 1 + node.op.startswith("Sparse"):
        return "rowids"
    # No batch of rows would have its first number cut off.
    return "splits" if not place and _skips_first(body, node) else _TAKES.get((node.op, place))


def _skips_first(body: Body, node: GraphNode) -> bool:
    if node.op != "StridedSlice" or len(node.inputs) != 4 or node.attrs["end_mask"] != 1:
        return False
    begin = body.nodes.get(node.inputs[1].node)
    return begin is not None and begin.op == "Const" and np.array_equal(begin.attrs["value"], [1])
