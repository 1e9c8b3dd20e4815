"""The ops of the BoostedTrees estimators. TensorFlow Transform used their bucketing too."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from tf2rank.hir.builders.layout import as_computed
from tf2rank.hir.builders.movement import fixed_length, take
from tf2rank.hir.builders.reduction import reduce
from tf2rank.hir.nodes import reads_batch
from tf2rank.hir.refusal import CrossRow, Refusal
from tf2rank.hir.sizes import linear
from tf2rank.hir.values import Known, Operand, Resource, Value, known
from tf2rank.importer.tensorflow.lazy import Work
from tf2rank.importer.tensorflow.ops.forests import side_by_side
from tf2rank.importer.tensorflow.ops.state import resource
from tf2rank.importer.tensorflow.registry import Op, Outputs, controls, lowers
from tf2rank.ir.nodes import Node, Number
from tf2rank.ir.tensor import Array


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
    return [_buckets(op, op[number], _boundaries(op, op[number], count + number)) for number in range(count)]


def _boundaries(op: Op, values: Operand, index: int) -> Array:
    """TensorFlow Transform appends the batch's greatest value. No value lies above it, so it acts as infinity."""
    given = op[index]
    if isinstance(given, Known) or not reads_batch(given.node):
        return op.array(index)
    greatest = linear(as_computed(reduce(values, "max", range(values.rank), keeps_nan=True)).node)
    cells = [as_computed(take(given, 0, place)).node for place in range(fixed_length(given, 0, "reads boundaries"))]
    if not all(isinstance(cell, Number) or linear(cell) == greatest for cell in cells):
        raise CrossRow("takes its boundaries from the batch")
    return np.array([getattr(cell, "value", np.inf) for cell in cells], np.float32)
