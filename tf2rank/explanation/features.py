"""Passes the credit of the Program's fields on to the features that the encoder made them from."""

from collections.abc import Mapping

import numpy as np

from tf2rank.encoding.interface import Interface, Step
from tf2rank.encoding.steps import is_pointwise, steps_below
from tf2rank.ir.tensor import Array
from tf2rank.passes.gradient.inputs import moved_back
from tf2rank.vespa import Package


def cell_labels(package: Package) -> dict[str, list[str]]:
    """By feature, what each of its cells is bound to. A vector that is bound as a whole keeps its positions."""
    labels = {}
    for name, binding in package.options.bindings.items():
        accessor = package.accessors[name]
        if accessor.field.step.op == "feature" and (accessor.cells or accessor.field.step.width == 1):
            labels[accessor.field.step.options["name"]] = list(accessor.cells or [binding])
    return labels


def credit_features(
    interface: Interface, by_field: Mapping[str, Array], row_count: int
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Each feature's total, and cell by cell those vector features whose cells stay apart.

    A field's credit has a column for each of its cells, or one for them all. A cross shares its credit evenly.
    """
    totals = {feature.name: np.zeros(row_count) for feature in interface.features}
    cells = {f.name: np.zeros((row_count, f.width)) for f in interface.features if f.width > 1 and not f.is_list}
    waiting: dict[Step, list[Array]] = {}
    for field in interface.fields:
        if field.name in by_field:
            waiting.setdefault(field.step, []).append(by_field[field.name])

    variable: set[Step] = set()
    order = steps_below(waiting)
    for step in order:
        if step.op == "feature" or not variable.isdisjoint(step.operands):
            variable.add(step)
    for step in reversed(order):
        for credit in _summed_by_width(waiting.pop(step, [])):
            if step.op == "precomputed":
                totals[step.options["name"]] = credit.sum(axis=1)
                continue
            if step.op != "feature":
                for operand, part in _shares(step, credit, variable):
                    waiting.setdefault(operand, []).append(part)
                continue
            name = step.options["name"]
            totals[name] += credit.sum(axis=1)
            if name in cells and credit.shape == cells[name].shape:
                cells[name] += credit
            else:
                cells.pop(name, None)
    # What only a stored field reads has no credit of its own, when that field has it.
    credited = {step.options["name"] for step in order if step.op in ("feature", "precomputed")}
    if any(step.op == "precomputed" for step in order):
        totals = {name: values for name, values in totals.items() if name in credited}
    shapes = {feature.name: feature.shape for feature in interface.features}
    return totals, {name: values.reshape(row_count, *shapes[name]) for name, values in cells.items() if name in totals}


def _summed_by_width(credits: list[Array]) -> list[Array]:
    widths = dict.fromkeys(credit.shape[1] for credit in credits)
    return [np.sum([credit for credit in credits if credit.shape[1] == width], axis=0) for width in widths]


def _shares(step: Step, credit: Array, variable: set[Step]) -> list[tuple[Step, Array]]:
    is_cellwise = credit.shape[1] == step.width and not step.is_list
    if is_cellwise and (moved := moved_back(step, credit)) is not None:
        return moved
    operands = [operand for operand in step.operands if operand in variable]
    stays_apart = is_cellwise and is_pointwise(step.op)
    whole = credit.sum(axis=1, keepdims=True)
    return [(o, (credit if stays_apart and o.width == step.width else whole) / len(operands)) for o in operands]
