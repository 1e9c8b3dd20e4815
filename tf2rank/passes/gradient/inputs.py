"""The gradient of a score with respect to the signature's inputs, as `tf.GradientTape` would give it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tf2rank.encoding.batch import Batch
from tf2rank.encoding.column import DTYPES, FLOATS, positions_of_items, splits_of
from tf2rank.encoding.encoder import Encoder
from tf2rank.encoding.interface import Form, Interface, SignatureInput, Step
from tf2rank.encoding.steps import steps_below
from tf2rank.errors import ConversionError
from tf2rank.evaluator import Plan
from tf2rank.ir.nodes import Node
from tf2rank.ir.program import Program
from tf2rank.ir.tensor import Array, Rows
from tf2rank.ir.walk import inputs_of
from tf2rank.passes.gradient.reverse import gradients
from tf2rank.passes.precompute import without_precomputing
from tf2rank.passes.score_hints import score_hints
from tf2rank.passes.scores import score_node

_Planner = Callable[[Sequence[Node]], Callable[[Mapping[str, Rows]], list[Rows]]]


def differentiated(program: Program, interface: Interface, of: str | None) -> Node:
    """The number that `of` names or else the score, as a function of the fields that come from the caller."""
    score = program.score if of is None else score_node(program, interface, of)
    if score is None:
        choices = " or ".join(score_hints(program, interface))
        raise ConversionError(f"the model has no single score; say which number is meant, as in {choices}")
    return without_precomputing(program, score)


class InputGradients:
    """Prepared once for a score, and then called with inputs."""

    def __init__(self, program: Program, encoder: Encoder, of: str | None, planner: _Planner = Plan) -> None:
        self._encoder = encoder
        score = differentiated(program, encoder.interface, of)
        read = inputs_of([score])
        fields = [field for field in encoder.interface.fields if field.name in read]
        self._fields = [field for field in fields if field.form is Form.DENSE and field.step.dtype in FLOATS]
        self._names = [field.name for field in fields]
        self._plan = planner(gradients(score, [read[field.name] for field in self._fields]))

    def __call__(self, inputs: Mapping[str, Any]) -> dict[str, Array]:
        """One entry for each dense float input. Records give one for each float feature of a fixed size."""
        inputs = self._encoder.inputs_of(inputs)
        interface, batch = self._encoder.interface, self._encoder.read(inputs)
        by_step: dict[Step, Array] = {}
        for field, values in zip(self._fields, self._plan(self._encoder.fields(batch, self._names)), strict=True):
            rows = np.broadcast_to(
                np.asarray(values).reshape(-1, field.step.width), (batch.row_count, field.step.width)
            )
            if field.same_in_all_rows:  # the model reads row 0 for them all
                rows = np.concatenate([rows.sum(axis=0, keepdims=True), np.zeros_like(rows[1:])])[: batch.row_count]
            by_step[field.step] = by_step.get(field.step, 0) + rows
        by_feature = _through_steps(by_step, batch)

        found = {}
        for given in interface.inputs:
            if given.name in inputs and given.dtype in FLOATS and not given.composite:
                found[given.name] = _like_input(by_feature.get(given.name), given, np.shape(inputs[given.name]), batch)
        for feature in interface.features:
            if feature.source and feature.dtype in FLOATS and not feature.is_list:
                rows = by_feature.get(feature.name, np.zeros((batch.row_count, feature.width)))
                found[feature.name] = rows.reshape(batch.row_count, *feature.shape).astype(DTYPES[feature.dtype])
        return found


def _through_steps(by_step: dict[Step, Array], batch: Batch) -> dict[str, Array]:
    """Take gradients back through the encoder's steps, which only ever rearrange floats."""
    by_feature: dict[str, Array] = {}
    for step in reversed(steps_below(by_step)):
        if step not in by_step or not any(
            below.op == "feature" and below.dtype in FLOATS for below in steps_below([step])
        ):
            continue
        back = by_step[step]
        if step.op == "feature":
            by_feature[step.options["name"]] = by_feature.get(step.options["name"], 0) + back
        for operand, part in _of_step(step, back, batch):
            if operand.dtype in FLOATS:
                by_step[operand] = by_step.get(operand, 0) + part
    return by_feature


def _of_step(step: Step, back: Array, batch: Batch) -> list[tuple[Step, Array]]:
    if any(operand.is_list for operand in step.operands):
        return []
    if step.op == "select":
        chosen = batch.columns[step.operands[0]].values
        parts = zip(step.operands[1:], (np.where(chosen, back, 0), np.where(chosen, 0, back)), strict=True)
        return [(o, part if o.width == step.width else part.sum(axis=1, keepdims=True)) for o, part in parts]
    moved = moved_back(step, back)
    if moved is None:
        raise ConversionError(
            f"cannot differentiate the encoder's step {step.op}; choose an output that does not use it"
        )
    return moved


def moved_back(step: Step, values: Array) -> list[tuple[Step, Array]] | None:
    """If the step only passes cells on: for each operand, the sum of the values at the places where its cells went."""
    if step.is_list or any(operand.is_list for operand in step.operands):
        return None
    match step.op:
        case "feature" | "constant":
            return []
        case "cast" | "require" if step.operands[0].width == step.width:
            return [(step.operands[0], values)]
        case "concat":
            ends = np.cumsum([operand.width for operand in step.operands])
            return list(zip(step.operands, np.split(values, ends[:-1], axis=1), strict=True))
        case "take":
            total = np.zeros((len(values), step.operands[0].width))
            np.add.at(total.T, np.ravel(step.options["indices"]), values.T)
            return [(step.operands[0], total)]
    return None


def _like_input(rows: Array | None, given: SignatureInput, shape: tuple[int, ...], batch: Batch) -> Array:
    """Where several rows read one value of the input, its gradient is that of their sum."""
    total = np.zeros(shape, DTYPES[given.dtype])
    if rows is None or not total.size:
        return total
    sizes = np.ones(batch.row_count, np.intp) if batch.list_sizes is None else batch.list_sizes
    places = {"batch": np.arange(len(sizes)).repeat(sizes), "list": positions_of_items(splits_of(sizes))}
    axes = [axis for axis in places if axis in given.shape]
    by_row = np.moveaxis(total, [given.shape.index(axis) for axis in axes], range(len(axes)))[None]
    cells = rows.reshape(batch.row_count, *by_row.shape[1 + len(axes) :])
    np.add.at(by_row, (np.zeros(batch.row_count, np.intp), *(places[axis] for axis in axes)), cells)
    return total
