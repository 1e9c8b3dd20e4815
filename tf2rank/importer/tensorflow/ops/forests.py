"""The ops of TensorFlow Decision Forests and YDF. The initialiser names a forest's files; inference reads them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from tf2rank.hir.axes import Axis
from tf2rank.hir.builders.movement import concat
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import Computed, Failed, Known, Operand, Resource, Value, known
from tf2rank.importer.tensorflow.lazy import Work
from tf2rank.importer.tensorflow.ops.state import resource
from tf2rank.importer.tensorflow.registry import Op, Outputs, controls
from tf2rank.ir.nodes import Node

if TYPE_CHECKING:
    from tf2rank.importer.tensorflow.forests.files import Forest

_SET_VALUES, _HANDLE = 3, 6  # among the inference ops' inputs


@dataclass(frozen=True)
class ForestFiles(Value):
    path: Value  # of their folder
    prefix: bytes
    gives_leaves: bool


@controls("SimpleMLCreateModelResource")
def create(op: Op) -> Work[Outputs]:
    yield from ()
    return resource(op)


def _model(op: Op, handle_index: int) -> Work[Value]:
    if op.type.endswith("WithHandle"):
        return (yield op.inputs[handle_index])
    name = f"forest {op.attrs['model_identifier']!r}"
    return op.frame.context.resources.setdefault(name, Resource(name, op.type))


@controls("SimpleMLLoadModelFromPath", "SimpleMLLoadModelFromPathWithHandle")
def load(op: Op) -> Work[Outputs]:
    model = yield from _model(op, 0)
    if isinstance(model, Resource):
        gives_leaves = b"LEAVES" in op.attrs.get("output_types", ())
        model.contents = ForestFiles(op.inputs[-1], op.attrs.get("file_prefix", b""), gives_leaves)
    return []


def _read(op: Op, files: ForestFiles) -> Work[Forest]:
    """An exporter's path is the asset folder, or one of the machine that it ran on. Only assets are ever read."""
    from tf2rank.importer.tensorflow.forests.files import read_forest

    saved, path = op.frame.context.saved, (yield files.path)
    assets, prefix = (saved.folder / "assets").resolve(), os.fsdecode(files.prefix)
    folder = Path(os.fsdecode(path.array.item())) if isinstance(path, Known) else assets
    return read_forest(saved, f"{folder.relative_to(assets)}/{prefix}" if assets in folder.parents else prefix)


@controls("SimpleMLInferenceOp", "SimpleMLInferenceOpWithHandle", "SimpleMLInferenceLeafIndexOpWithHandle")
def inference(op: Op) -> Work[Outputs]:
    from tf2rank.importer.tensorflow.forests import predictions
    from tf2rank.importer.tensorflow.forests.conditions import Conditions
    from tf2rank.importer.tensorflow.forests.engines import engine_of
    from tf2rank.importer.tensorflow.forests.features import Features
    from tf2rank.importer.tensorflow.forests.trees import Tree

    inputs = [(yield from _model(op, _HANDLE))]
    for value in op.inputs[:_HANDLE]:
        inputs.append((yield value))
    if failures := tuple(value for value in inputs if isinstance(value, Failed)):
        return Failed(None, failures)
    files = inputs[0].contents if isinstance(inputs[0], Resource) else None
    if not isinstance(files, ForestFiles):
        raise Refusal("the model's initialiser does not load its forest. Export the model again.")
    forest = yield from _read(op, files)

    operands = replace(op, inputs=inputs[1:]).operands
    features = Features(forest, operands[:_SET_VALUES], operands[_SET_VALUES:])
    engine = engine_of(forest, allows_fast=not files.gives_leaves)
    conditions = Conditions(forest, features, engine)
    trees = [Tree(nodes, conditions) for nodes in forest.trees]
    if "LeafIndex" in op.type:
        return side_by_side(predictions.leaf_numbers(trees), features.rows, "int32")
    scores = side_by_side(predictions.predictions(forest, trees, engine), features.rows, "float32")
    if scores.shape[1] != op.attrs["dense_output_dim"]:
        raise Refusal(
            f"its forest gives {scores.shape[1]} numbers for a row, which it does not expect. Export it again."
        )
    names = known(predictions.column_names(forest), "string")
    return [op.run("Softmax", scores) if predictions.has_softmax(forest, engine) else scores, names]


def side_by_side(columns: Sequence[Node], rows: Axis, dtype: str) -> Operand:
    return concat([Computed(column, (rows, ()), dtype) for column in columns], 1)
