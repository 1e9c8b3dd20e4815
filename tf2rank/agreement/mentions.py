"""The words, limits and lengths that a SavedModel mentions, read from its graph and files and not from our import.

What the compiler drops or changes is still here, so rows can be drawn at it.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tf2rank.importer.tensorflow.tensor_names import Location
from tf2rank.savedmodel import Body, GraphNode, SavedModel

LONGEST_MENTIONED = 1024  # a larger number is not taken for the length of a list
_SHORTEST_LONG_LIST = 8
_MOST_LIMITS = 1024  # in one constant; more are weights
TYPE_LIMITS = frozenset(2.0**bits - less for bits in (31, 32, 53, 63, 64) for less in (0, 1))

_COMPARING = re.compile(r"(Less|Greater)(Equal)?|(Not)?Equal|Minimum|Maximum|ClipByValue|(Upper|Lower)Bound")
_TESTING_FOR_NAN = re.compile(r"IsNan|IsFinite|CheckNumerics(V2)?|(Not)?Equal|SimpleML.*|BoostedTrees.*")
_TREES = ("SimpleML", "BoostedTrees")
_PASSING_ON = ("Identity", "Cast", "Reshape", "ExpandDims")


@dataclass
class Mentions:
    vocabularies: list[list[Any]] = field(default_factory=list)  # of bytes, or of integers
    limits: set[float] = field(default_factory=set)  # that something is compared with
    lengths: set[int] = field(default_factory=set)
    nan_tests: set[str] = field(default_factory=set)  # the names of the nodes that look for NaN
    has_trees: bool = False

    @property
    def longest_list(self) -> int:
        return max(_SHORTEST_LONG_LIST, *self.lengths, 0)

    def tests_for_nan(self, origin: str) -> bool:
        """Whether a node of ours with this origin stands for a test of TensorFlow's, and not for a guard of our own."""
        parts = origin.split("/")
        return any("/".join(parts[start:]) in self.nan_tests for start in range(len(parts)))


def is_usual_limit(value: float) -> bool:
    """The others guard against overflow, or stand for infinity."""
    return abs(value) < 1e30 and abs(value) not in TYPE_LIMITS


def mentions_of(saved: SavedModel, outputs: Sequence[Location]) -> Mentions:
    found = Mentions()
    starts = [(location.calls or (location.node,))[0].name for location in outputs]
    for body, node in _needed(saved, [*starts, *saved.init_ops]):
        found.has_trees |= node.op.startswith(_TREES)
        if _TESTING_FOR_NAN.fullmatch(node.op):
            found.nan_tests.add(node.name)
        if node.op == "Bucketize":
            found.limits.update(node.attrs["boundaries"])
        elif node.op == "Const":
            _note_constant(found, node.attrs["value"])
        elif _COMPARING.fullmatch(node.op):
            constants = (_constant(body, tensor.node) for tensor in node.inputs)
            found.limits.update(float(x) for c in constants if c is not None and c.dtype != object for x in c.flat)
        elif body is saved.graph and node.op.startswith("Mutable") and (table := saved.stored_table(node.name)):
            _note_constant(found, table[0])
        if body is saved.graph and (path := saved.assets.get(node.name)) and not found.has_trees:
            found.vocabularies += _columns(path.read_bytes())
    found.limits = set(filter(is_usual_limit, found.limits))
    found.lengths.update(int(limit) for limit in found.limits if limit.is_integer() and 1 < limit <= LONGEST_MENTIONED)
    return found


def _note_constant(found: Mentions, value: Any) -> None:
    if value.dtype.kind in "iu" and value.size <= 4:  # a number, a shape, or the bounds of a slice
        found.lengths.update(abs(x) for x in value.ravel().tolist() if 1 < abs(x) <= LONGEST_MENTIONED)
    if value.dtype == object or (value.dtype == np.int64 and value.ndim == 1 and value.size > 1):
        found.vocabularies.append(value.ravel().tolist())


def _columns(text: bytes) -> list[list[Any]]:
    """The keys of a vocabulary file: its lines, or its first column, also as integers."""
    words = [line.partition(b"\t")[0] for line in text.splitlines()]
    return [words, [int(word) for word in words if re.fullmatch(rb"-?\d{1,18}", word)]]


def _constant(body: Body, name: str) -> Any | None:
    for _ in _PASSING_ON:
        if name in body.nodes and body.nodes[name].op in _PASSING_ON:
            name = body.nodes[name].inputs[0].node
    value = body.nodes[name].attrs["value"] if name in body.nodes and body.nodes[name].op == "Const" else None
    return value if value is not None and value.size <= _MOST_LIMITS else None


def _needed(saved: SavedModel, names: Sequence[str]) -> Iterator[tuple[Body, GraphNode]]:
    """The top-level nodes that these need, and all nodes of the functions that those may run."""
    waiting = [(saved.graph, name) for name in names]
    seen = set()
    while waiting:
        body, name = waiting.pop()
        if name not in body.nodes or (body.name, name) in seen:
            continue
        seen.add((body.name, name))
        node = body.nodes[name]
        yield body, node
        if body is saved.graph:
            waiting += [(body, source) for source in (*(tensor.node for tensor in node.inputs), *node.controls)]
        keys = ("f", "body", "cond", "then_branch", "else_branch")
        for called in (node.op, *map(node.attrs.get, keys), *node.attrs.get("branches", ())):
            if isinstance(called, str) and called in saved.functions and (called, "") not in seen:
                seen.add((called, ""))
                waiting += [(saved.functions[called], inner) for inner in saved.functions[called].nodes]
