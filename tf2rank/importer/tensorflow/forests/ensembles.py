"""The trees of the BoostedTrees estimators, which lie in the checkpoint and test only whole numbers."""

from collections.abc import Callable

import numpy as np
from google.protobuf.message import DecodeError

from tf2rank.hir.refusal import Refusal
from tf2rank.importer.tensorflow.forests.trees import total
from tf2rank.ir.nodes import Call, If, Member, Node, Number
from tf2rank.limits import MAX_FOREST_NODES
from tf2rank.protos import Message, Schema

_SCHEMA = Schema(
    "tf2rank.ensembles",
    {
        "Ensemble": "trees 1 Tree*, weights 2 float*",
        "Tree": "nodes 1 Node*",
        "Node": "leaf 1 Leaf, at_most 2 Split, equal 3 Split",
        "Leaf": "vector 1 Vector, scalar 3 float",
        "Vector": "values 1 float*",
        "Split": "feature 1 int32, number 2 int32, left 3 int32, right 4 int32, dimension 5 int32",
    },
    one_of={"Node": ("leaf", "at_most", "equal")},
)

# The node of a feature's bucket, by the feature's number and the place in it.
Buckets = Callable[[int, int], Node]


def logits(serialized: bytes, count: int, bucket: Buckets) -> list[Node]:
    try:
        ensemble = _SCHEMA.message_class("Ensemble").FromString(serialized)
    except DecodeError:
        raise _damaged("it cannot be parsed") from None
    if len(ensemble.weights) < len(ensemble.trees):
        raise _damaged("a tree has no weight")
    if count * (1 + sum(len(tree.nodes) for tree in ensemble.trees)) > MAX_FOREST_NODES:
        raise Refusal(f"its trees would take over {MAX_FOREST_NODES:,} nodes. Train fewer or smaller ones.")
    weighted = list(zip(ensemble.trees, ensemble.weights, strict=False))
    return [total(_tree(tree, weight, logit, count, bucket) for tree, weight in weighted) for logit in range(count)]


def _tree(tree: Message, weight: float, logit: int, count: int, bucket: Buckets) -> Node:
    """A node's children come after it, so they are built first."""
    built: dict[int, Node] = {}
    for place, node in reversed(list(enumerate(tree.nodes))):
        kind = node.WhichOneof("kind")
        if kind == "leaf":
            built[place] = Number(float(np.float32(weight * _leaf_value(node.leaf, logit, count))))
            continue
        split = getattr(node, kind or "at_most")
        if kind is None or split.left == split.right or not {split.left, split.right} <= built.keys():
            raise _damaged("its nodes do not form trees")
        feature = bucket(split.feature, split.dimension)
        test = Call("<", feature, Number(split.number + 1)) if kind == "at_most" else Member(feature, [split.number])
        # The ensemble does not say how many training rows took each branch.
        built[place] = If(test, built.pop(split.left), built.pop(split.right), 0.5)
    if 0 not in built:
        raise _damaged("a tree is empty")
    return built[0]


def _leaf_value(leaf: Message, logit: int, count: int) -> float:
    if len(leaf.vector.values) == count:
        return float(leaf.vector.values[logit])
    if leaf.HasField("vector") or (count > 1 and leaf.scalar):
        raise _damaged(f"a leaf does not hold {count} numbers")
    return float(leaf.scalar)


def _damaged(cause: str) -> Refusal:
    return Refusal(f"its ensemble in the checkpoint is damaged: {cause}. Export the model again.")
