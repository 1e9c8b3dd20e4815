"""Values that the encoder computes, and operations on them that keep their dimensions and lists lined up."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tf2rank.encoding import steps
from tf2rank.encoding.interface import Step
from tf2rank.evaluator import evaluate_tensor
from tf2rank.hir.scalars import constant_step
from tf2rank.ir.nodes import Node, Side
from tf2rank.ir.tensor import Array
from tf2rank.lowering.spreading import (
    Binding,
    Bindings,
    Domain,
    joint_side,
)


class Encoded(NamedTuple):
    """The step's values are row-major over `dims`. In a domain it is a list, and in none one value for the row."""

    step: Step
    dims: dict[str, int]
    domain: Domain | None = None


class Impossible(Exception):
    """The encoder cannot compute it."""


def taken(sources: list[Encoded], numbers: Node) -> Encoded:
    """The values with these numbers, counted through all the sources."""
    wanted, dims = evaluate_tensor(numbers).cells.ravel().astype(np.int64), numbers.type.indexed
    starts = np.cumsum([0, *(source.step.width for source in sources)])
    owner = np.searchsorted(starts, wanted, side="right") - 1
    used, within = np.unique(owner).tolist(), wanted - starts[owner]
    if any(sources[each].domain for each in used):  # lists cannot be put side by side
        parts = [_take(sources[each], np.where(owner == each, within, 0), dims) for each in used]
        for each, part in zip(used[1:], parts[1:], strict=True):
            parts[0] = pointwise("select", Encoded(constant_step(owner == each, "bool"), dims), part, parts[0])
        return parts[0]
    new_starts = np.zeros(len(sources), np.int64)
    new_starts[used] = np.cumsum([0, *(sources[each].step.width for each in used[:-1])])
    step = sources[used[0]].step if len(used) == 1 else folded_step("concat", *(sources[each].step for each in used))
    return _take(Encoded(step, {}), within + new_starts[owner], dims)


def _take(value: Encoded, indices: Array, dims: Mapping[str, int]) -> Encoded:
    is_all = np.array_equal(indices, np.arange(value.step.width))
    return Encoded(value.step if is_all else folded_step("take", value.step, indices=indices), dict(dims), value.domain)


def _cell_numbers(value: Encoded, dims: Mapping[str, int]) -> Array:
    numbers = np.arange(value.step.width).reshape(tuple(value.dims.values()))
    ordered = numbers.transpose([list(value.dims).index(name) for name in dims if name in value.dims])
    return np.broadcast_to(ordered.reshape([value.dims.get(name, 1) for name in dims]), tuple(dims.values()))


def in_dims(value: Encoded, dims: Mapping[str, int]) -> Encoded:
    """Row-major over these dimensions, which include its own."""
    return value if list(value.dims) == list(dims) else _take(value, _cell_numbers(value, dims).ravel(), dims)


def folded_step(op: str, *operands: Step, **options: Any) -> Step:
    step = steps.make(op, *operands, **options)
    is_fixed = all(operand.op == "constant" for operand in operands)
    return constant_step(steps.run(step, {}).values, step.dtype) if is_fixed else step


def whole_number(value: int) -> Encoded:
    return Encoded(constant_step(value, "int64"), {})


def turn_numbers(domain: Domain) -> Encoded:
    """Each turn's number within its row."""
    return Encoded(steps.make("range", steps.make("count", domain.items)), {}, domain)


def positions_of(binding: Binding) -> Encoded:
    if binding.domain is None:
        return Encoded(constant_step(np.arange(binding.size or 0), "int64"), {binding.dim: binding.size or 0})
    return Encoded(steps.make("range", binding.domain.counts), {}, binding.domain)


def _deepest(domains: Sequence[Domain | None]) -> Domain | None:
    present = [domain for domain in domains if domain]
    found = next((domain for domain in present if all(map(domain.within, present))), None)
    if present and found is None:
        raise Impossible
    return found


def innermost(bindings: Bindings) -> Domain | None:
    return _deepest([binding.domain for binding in bindings.values()])


def listed(value: Encoded, domain: Domain | None) -> Encoded:
    """With an item for each turn of a domain within its own."""
    if domain is None or value.domain is domain:
        return value
    if domain.parent is None:
        first = _take(Encoded(domain.items, {}), np.zeros(1, np.int64), {}).step
        return Encoded(
            steps.make("select", steps.make("equal", first, first), value.step, value.step), value.dims, domain
        )
    return Encoded(steps.make("repeat", listed(value, domain.parent).step, domain.counts), value.dims, domain)


def pointwise(op: str, *operands: Encoded, **options: Any) -> Encoded:
    dims = {name: size for operand in operands for name, size in operand.dims.items()}
    domain = _deepest([operand.domain for operand in operands])
    given = [in_dims(each, dims) if each.dims else each for each in operands]
    return Encoded(
        folded_step(op, *((listed(each, domain) if each.domain else each).step for each in given), **options),
        dims,
        domain,
    )


def picked(value: Encoded, dim: str, positions: Encoded) -> Encoded:
    if dim not in value.dims:
        return value
    dims = {name: size for name, size in value.dims.items() if name != dim} | positions.dims
    cells = _cell_numbers(value, {dim: value.dims[dim]} | dims).reshape(value.dims[dim], -1)
    stride = whole_number(int(cells[1, 0] - cells[0, 0]))
    within = pointwise("minimum", pointwise("maximum", positions, whole_number(0)), whole_number(value.dims[dim] - 1))
    if not value.domain and not positions.domain and positions.step.op != "constant":
        within = positions  # the step keeps it in range
    where = within if not dims or (cells.shape == (len(cells), positions.step.width) and not cells[0].any()) else None
    where = where or pointwise(
        "add", Encoded(constant_step(cells[0], "int64"), dims), pointwise("multiply", within, stride)
    )
    if where.step.op == "constant":
        return _take(value, where.step.options["values"], where.dims)
    if not value.domain and not positions.domain:
        return Encoded(steps.make("pick", value.step, where.step), where.dims)
    if value.domain:
        where = pointwise(
            "add", where, pointwise("multiply", turn_numbers(value.domain), whole_number(value.step.width))
        )
    return where._replace(step=steps.make("gather", steps.make("to_list", value.step), where.step))


def side_of(node: Node, value: Encoded) -> Side:
    return joint_side([node.side, *([value.domain.side] if value.domain else [])])
