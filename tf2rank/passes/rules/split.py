"""Splits a layer over a concat, so that the query's share runs once and one-hot parts become lookups.

concat(q, d).W  ->  d.Wd + q.Wq
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from tf2rank.ir import build
from tf2rank.ir.nodes import Call, Cast, Concat, Constant, Create, Node, Reduce, Rename, Side, originating_in
from tf2rank.passes.patterns import Layer, is_dense_constant, without_broadcast
from tf2rank.passes.rewrite import Context, Rules
from tf2rank.passes.rules.lookups import is_lookup

RULES = Rules()


@dataclass(frozen=True)
class _Step:
    """A cellwise function or a rename between the concat and the product."""

    node: Node
    dimension: str  # the concatenated dimension, as the node calls it


@dataclass(frozen=True)
class _Part:
    node: Node
    cells: range


@RULES.on(Reduce)
def split_layer(node: Reduce, context: Context) -> Node | None:
    layer = Layer.of(node)
    if layer is None or layer.weights.type.mapped or (context.exact and not layer.is_learned):
        return None
    for dimension in layer.summed:
        if dimension not in layer.weights.type.names or dimension not in layer.features.type.names:
            continue
        whole, inner_dimension, steps = _under_steps(layer.features, dimension)
        parts = _parts(whole, inner_dimension)
        if not steps and (merged := _without_differences(layer, dimension, parts)) is not None:
            return merged
        groups = _groups(parts, inner_dimension)
        is_shared = not context.shared.isdisjoint([whole, layer.weights, *(step.node for step in steps)])
        if len(groups) > 1 or (_scalar_runs(parts) > 1 and not is_shared and len(whole.type.names) == 1):
            terms = [_term(layer, dimension, whole, inner_dimension, steps, group) for group in groups]
            query = [term for term in terms if not term.side & Side.DOCUMENT]
            document = [term for term in terms if term.side & Side.DOCUMENT]
            sums = [sum(side[1:], side[0]) for side in (document, query) if side]
            return build.broadcast(sum(sums[1:], sums[0]), node.type.indexed, node.type.cell)
    return None


def _under_steps(features: Node, dimension: str) -> tuple[Node, str, list[_Step]]:
    """What the features are a cellwise function of, its name for the dimension, and the steps from it."""
    steps: list[_Step] = []
    node = features
    while isinstance(node, Call | Cast | Rename) and all(map(is_dense_constant, node.operands[1:])):
        if len(node.operands[0].type.names) != len(node.type.names):
            break
        steps.append(_Step(node, dimension))
        if isinstance(node, Rename):
            dimension = {new: old for old, new in node.names.items()}.get(dimension, dimension)
        node = node.operands[0]
    return node, dimension, steps[::-1]


def _parts(whole: Node, dimension: str) -> list[_Part]:
    parts: list[_Part] = []
    waiting, start = [whole], 0
    while waiting:
        node = waiting.pop()
        is_concat = isinstance(node, Concat) and node.dimension == dimension
        is_list = isinstance(node, Create) and node.type.names == (dimension,) and not node.type.mapped
        if (is_concat or is_list) and node.type.cell == whole.type.cell:
            waiting.extend(reversed(node.operands))
            continue
        size = node.type.indexed.get(dimension, 1)
        repeated = without_broadcast(node)
        parts.append(
            _Part(repeated if repeated and dimension in repeated.type.names else node, range(start, start + size))
        )
        start += size
    return parts


def _without_differences(layer: Layer, dimension: str, parts: Sequence[_Part]) -> Node | None:
    """concat(a, b, a - b).W -> concat(a, b).W', as attention has it. The terms in a and b are rounded in both."""
    whole = {part.node: part for part in parts if dimension in part.node.type.names}
    for part in parts:
        match part.node:
            case Call("+" | "-" as function, (left, right)) if left in whole and right in whole and layer.is_learned:
                names = [dimension, *(name for name in layer.weights.type.names if name != dimension)]
                rows = np.moveaxis(layer.weights.tensor.cells, layer.weights.type.names.index(dimension), 0).copy()
                rows[whole[left].cells] += rows[part.cells]
                rows[whole[right].cells] += rows[part.cells] * (1 if function == "+" else -1)
                with originating_in(layer.weights.origin):
                    weights = build.constant(np.delete(rows, part.cells, 0), names, layer.weights.type.cell)
                others = [other.node for other in parts if other is not part]
                features = build.concat(others, dimension, layer.features.type.cell)
                if features.type.names == layer.features.type.names and np.isfinite(rows).all():
                    return layer.applied(features, weights)
    return None


def _groups(parts: Sequence[_Part], dimension: str) -> list[list[_Part]]:
    """One group for each side, since many small products are slower than one, and one for each lookup.

    A part that is the same for all the items of a list is set apart too, and so multiplied once.
    """
    groups: dict[Hashable, list[_Part]] = {}
    has_query = any(part.node.side == Side.QUERY for part in parts)
    for part in parts:
        is_query = has_query and not part.node.side & Side.DOCUMENT
        others = part.node.type.without([dimension]).names
        groups.setdefault(part.cells if is_lookup(part.node, dimension) else (is_query, others), []).append(part)
    return [_scalars_first(group) if _scalar_runs(group) > 1 else group for group in groups.values()]


def _scalar_runs(parts: Sequence[_Part]) -> int:
    return sum(is_scalar for is_scalar, _ in groupby(part.node.type.is_scalar for part in parts))


def _scalars_first(parts: Sequence[_Part]) -> list[_Part]:
    """Together they are one list, where each run of them would take a list and a concat of its own."""
    return sorted(parts, key=lambda part: not part.node.type.is_scalar)


def _term(
    layer: Layer, dimension: str, whole: Node, inner_dimension: str, steps: list[_Step], group: list[_Part]
) -> Node:
    """The layer's product over one group's cells."""
    cells = [cell for part in group for cell in part.cells]
    if len(cells) == 1 and group[0].node.type.is_scalar and not steps and layer.summed == (dimension,):
        return group[0].node * _taken(layer.weights, dimension, cells, keep_dimension=False)

    with originating_in(whole.origin):
        features = build.concat([part.node for part in group], inner_dimension, whole.type.cell)
    keep_dimension = inner_dimension in features.type.names
    for step in steps:
        constants = [_taken(constant, step.dimension, cells, keep_dimension) for constant in step.node.operands[1:]]
        with originating_in(step.node.origin):
            if isinstance(step.node, Rename):
                features = build.rename(features, step.node.names)
            else:
                features = step.node.with_operands([features, *constants])

    others = {name: size for name, size in layer.features.type.indexed.items() if name in layer.summed}
    others.pop(dimension)
    features = build.broadcast(features, others, layer.features.type.cell)
    summed = [name for name in layer.summed if keep_dimension or name != dimension]
    return build.contract(features, _taken(layer.weights, dimension, cells, keep_dimension), summed)


def _taken(constant: Node, dimension: str, cells: list[int], keep_dimension: bool) -> Node:
    """The constant at these positions. An unbroken run of them shares its memory."""
    names = list(constant.type.names)
    if not isinstance(constant, Constant) or dimension not in names:
        return constant
    names.remove(dimension)
    rows = np.moveaxis(constant.tensor.cells, constant.type.names.index(dimension), 0)
    rows = rows[cells[0] : cells[-1] + 1] if cells == list(range(cells[0], cells[-1] + 1)) else rows[cells]
    with originating_in(constant.origin):
        if keep_dimension:
            return build.constant(rows, [dimension, *names], constant.type.cell)
        return build.constant(np.asarray(rows[0]), names, constant.type.cell)
