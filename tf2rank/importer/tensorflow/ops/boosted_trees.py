"""The ops of the BoostedTrees estimators. TensorFlow Transform used their bucketing too."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from tf2rank.hir.axes import has_rows
from tf2rank.hir.builders.layout import as_computed
from tf2rank.hir.builders.movement import take
from tf2rank.hir.refusal import CrossRow, Problem, Refusal
from tf2rank.hir.values import Computed, Failed, Known, Operand, Resource, Value, known
from tf2rank.importer.tensorflow.lazy import Work
from tf2rank.importer.tensorflow.ops.forests import side_by_side
from tf2rank.importer.tensorflow.ops.state import resource
from tf2rank.importer.tensorflow.registry import Op, Outputs, controls, lowers, lowers_on
from tf2rank.importer.tensorflow.sparse import is_length
from tf2rank.ir.nodes import Node, Side
from tf2rank.ir.tensor import Array
from tf2rank.ir.walk import structure


@controls("BoostedTreesEnsembleResourceHandleOp", "BoostedTreesQuantileStreamResourceHandleOp")
def handle(op: Op) -> Work[Outputs]:
    yield from ()
    return resource(op)


def _stored(op: Op, count: int) -> Sequence[Array]:
    stored = op.frame.context.saved.stored_resource(op.special(0, Resource).name)
    if len(stored) != count:
        raise Refusal("the checkpoint does not hold what it reads. Export the model again.")
    return stored


@lowers("BoostedTreesQuantileStreamResourceGetBucketBoundaries")
def stored_boundaries(op: Op) -> Outputs:
    return [known(boundaries, "float32") for boundaries in _stored(op, op.attrs["num_features"])]


@lowers("BoostedTreesPredict")
def predict(op: Op) -> Value:
    from tf2rank.importer.tensorflow.forests.ensembles import logits

    _stamp, serialized = _stored(op, 2)
    features = [op[index] for index in range(1, len(op.inputs))]

    @cache
    def bucket(number: int, dimension: int) -> Node:
        feature = features[range(len(features)).index(number)]
        node = as_computed(take(feature, 1, dimension) if feature.rank == 2 else feature, compact=True).node
        if not node.type.is_scalar:
            raise Refusal("it runs the trees several times for one document. Export it with one document in each row.")
        return node

    columns = logits(serialized.item(), op.attrs["logits_dimension"], bucket)
    return side_by_side(columns, as_computed(features[0]).axes[0], "float32")


def _buckets(op: Op, values: Operand, boundaries: Array) -> Value:
    """How many boundaries lie below each value. The last one never counts, and NaN lies above none."""
    if not (boundaries[:-1] <= boundaries[1:]).all():
        raise Refusal("its boundaries are not sorted. Export the model again.")
    counted = boundaries[:-1][boundaries[:-1] < np.inf]
    with np.errstate(over="ignore"):
        first_above = np.nextafter(counted, np.float32("inf"))
    buckets = op.run("Bucketize", values, boundaries=first_above.tolist())
    result: Value = op.run("SelectV2", op.run("IsNan", values), known(0, "int32"), buckets)
    return result


@lowers("BoostedTreesBucketize")
def bucketize(op: Op) -> Outputs:
    count = op.attrs["num_features"]
    return [_buckets(op, op[number], op.array(count + number)) for number in range(count)]


@dataclass(frozen=True, eq=False)
class _WithBatchMax(Failed):
    """Constants among which infinity stands for a node's greatest value in the batch.

    TensorFlow Transform appends that to its boundaries. No value lies above it, so it changes no row's bucket.
    """

    constants: Known = field(kw_only=True)
    of: Node = field(kw_only=True)


@lowers_on(Computed, "Max")
def batch_max(op: Op) -> Value | None:
    values = op.inputs[0]
    if not isinstance(values, Computed) or values.dtype != "float32" or values.rank != 1 or op.attrs["keep_dims"]:
        return None
    if not has_rows(values.axes[0]) or not isinstance(op.inputs[1], Known) or not op.integers(1):
        return None
    if values.node.side == Side.CONSTANT or is_length(values):
        return None  # a constant, or the longest list, is known better than that
    problem = Problem(op.path, op.type, str(CrossRow("reduces across the batch")))
    return _WithBatchMax(problem, constants=known(np.inf, "float32"), of=values.node)


@lowers_on(_WithBatchMax, "Pack", "ConcatV2", "Unpack")
def rearranged(op: Op) -> Outputs | None:
    first, *others = (value for value in op.inputs if not isinstance(value, Known))
    if others or not isinstance(first, _WithBatchMax):
        return None
    results = op.run(op.type, *(first.constants if value is first else value for value in op.inputs), **op.attrs)
    return [replace(first, constants=result) for result in (results if isinstance(results, list) else [results])]


@lowers_on(_WithBatchMax, "BoostedTreesBucketize")
def bucketize_up_to_batch_max(op: Op) -> Value | None:
    match op.inputs:
        case [Computed() as values, _WithBatchMax() as boundaries]:
            if structure([values.node]) == structure([boundaries.of]):
                return _buckets(op, values, boundaries.constants.array)
    return None
