"""Interpolates a score, with one alpha for each field: at 1 the field is the row's, and at 0 the baseline's.

Every kind of explanation follows from that. The derivative with respect to an alpha at 1 is gradient times input, and
its integral from 0 to 1 is the integrated gradient.

A number moves in a straight line. An id, a string or a bucket cannot, so what was looked up with it moves instead.
The mask, weights and length by which a list is averaged stay the row's, unless a baseline has its own.
A tree moves from its mean value by the changes along the row's path, each with the alpha of the field that was tested.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from tf2rank.encoding.interface import KEY, Field, Form
from tf2rank.ir import build
from tf2rank.ir.forests import Forest
from tf2rank.ir.nodes import (
    Call,
    Concat,
    Create,
    If,
    Input,
    MapSubspaces,
    Merge,
    Node,
    Number,
    Parameter,
    Reduce,
    Side,
    Slice,
    originating_in,
)
from tf2rank.ir.trees import with_trees
from tf2rank.ir.types import SCALAR
from tf2rank.ir.walk import inputs_of, postorder, rebuilt
from tf2rank.passes.gradient import differentiable_operands
from tf2rank.passes.means import Means, find_means
from tf2rank.passes.patterns import Product
from tf2rank.passes.tree_paths import changes_along_paths
from tf2rank.passes.view import View


class _Source(NamedTuple):
    field: str
    cell: tuple[int, ...]  # empty for the whole field


_Sources: TypeAlias = frozenset[_Source]


@dataclass(frozen=True)
class Interpolated:
    score: Node
    alphas: dict[str, Input]  # by field. A dense field has an alpha for each of its cells.


def baseline_name(field: str) -> str:
    return f"baseline({field})"


def interpolate(score: Node, fields: Sequence[Field], has_baseline: bool) -> Interpolated:
    """With `has_baseline`, the score also reads each field's `baseline_name`. Otherwise the baseline is zeros."""
    [score] = with_trees([score])
    means = find_means(score, {field.name: field for field in fields})
    interpolator = _Interpolator(fields, has_baseline, Means(means.ids) if has_baseline else means)
    for node in postorder([score]):
        with originating_in(node.origin):
            interpolator.visit(node)
    return Interpolated(interpolator.smoothed(score), interpolator.alphas)


def _union(left: Node, right: Node) -> Node:
    """The sum, with every label that either has."""
    return Merge([left, right], Parameter(0) + Parameter(1)) if left.type.mapped else left + right


def _reads_table(node: Node) -> bool:
    is_product = isinstance(node, Call) and node.function == "*"
    return is_product and any(table.side == Side.CONSTANT and table.type.mapped for table in node.operands)


class _Interpolator:
    def __init__(self, fields: Sequence[Field], has_baseline: bool, means: Means) -> None:
        self.means = means
        self._weights = {node.name for node in means.weights if isinstance(node, Input)}
        self._ids = {node.name for node in means.ids if isinstance(node, Input)}
        self.fields = {field.name: field for field in fields}
        self.has_baseline = has_baseline
        self.alphas: dict[str, Input] = {}
        self.sources: dict[Node, _Sources] = {}
        self.moving: dict[Node, Node] = {}  # the nodes that move with the alphas, and what they become
        self.lookups: set[Node] = set()  # what was looked up, until it is first combined with something else
        self.discrete: set[Node] = set()  # what depends on ids and strings alone, and is no lookup: masks and counts
        self._smoothed: dict[Node, Node] = {}
        self._at_baseline: dict[Node, Node] = {}
        self._alpha_of: dict[_Sources, Node] = {}

    def visit(self, node: Node) -> None:
        self.sources[node] = self._sources_of(node)
        if node.side == Side.CONSTANT:
            return
        smooth = differentiable_operands(node)
        if isinstance(node, Input):
            self._visit_input(node)
        elif node in self.means.weights:
            self.discrete.add(node)
        elif isinstance(node, Forest) and (len(self.sources[node]) > 1 or node.trees.is_trained):
            self.moving[node] = self._forest(node)
        elif self._is_lookup(node, smooth):
            self.lookups.add(node)
        elif all(o in self.discrete or o.side == Side.CONSTANT or self._is_discrete(o, smooth) for o in node.operands):
            self.discrete.add(node)
        else:
            operands = [self._operand(node, o) if o in smooth else self._in_jumps(o) for o in node.operands]
            if node in self.means.by_length:
                operands[-1] = node.operands[-1]
            self.moving[node] = self._with_labels(node, rebuilt(node, operands))

    def _operand(self, node: Node, operand: Node) -> Node:
        """From a baseline's labels to the row's, those that are about to be weighted can move in a straight line."""
        is_weighted = isinstance(node, Call) and node.function == "*" and operand in self.discrete
        if self.has_baseline and is_weighted and KEY in operand.type.mapped:
            return self._between(operand, self._alpha(self.sources[operand]))
        return self.smoothed(operand)

    def _with_labels(self, node: Node, moving: Node) -> Node:
        """Labels that were weighted before they met their table are a lookup all the same."""
        if self.has_baseline or not (_reads_table(node) or self._meets_words(node)):
            return moving
        interpolated = inputs_of([moving])
        labels = frozenset(
            source
            for source in self.sources[node]
            if self.fields[source.field].form not in (Form.DENSE, Form.LIST)
            and self.alphas[source.field].name not in interpolated
        )
        return moving * self._alpha(labels) if labels else moving

    def _meets_words(self, node: Node) -> bool:
        """In a product of two multi-hot vectors, each is the other's table."""
        is_product = isinstance(node, Call) and node.function == "*"
        return is_product and all(operand.type.names == (KEY,) for operand in node.operands)

    def _visit_input(self, node: Input) -> None:
        field = self.fields[node.name]
        alpha_type = node.type.decayed() if field.form is Form.DENSE else SCALAR
        alpha = self.alphas.setdefault(node.name, Input(f"alpha({node.name})", alpha_type))
        if field.form in (Form.DENSE, Form.LIST) and node.name not in self._ids | self._weights:
            self.moving[node] = self._between(node, alpha)
        else:
            self.discrete.add(node)

    def _sources_of(self, node: Node) -> _Sources:
        if isinstance(node, Input):
            return frozenset([_Source(node.name, ())])
        if isinstance(node, Slice) and node.type.is_scalar and isinstance(source := node.operands[0], Input):
            view = View.of(node)
            if view is not None:
                return frozenset([_Source(source.name, tuple(int(at) for at in view.positions.values()))])
        distinct = {self.sources[operand] for operand in node.operands}
        return distinct.pop() if len(distinct) == 1 else frozenset().union(*distinct)

    def _is_discrete(self, operand: Node, smooth: Sequence[Node]) -> bool:
        """Whether this is an id or the like that the node does not follow smoothly."""
        fields = (self.fields[source.field] for source in self.sources[operand])
        return operand not in smooth and all(
            field.name in self._ids or "float" not in field.step.dtype for field in fields
        )

    def _is_lookup(self, node: Node, smooth: Sequence[Node]) -> bool:
        if any(operand in self.moving for operand in smooth):
            return False
        if any(operand in self.lookups for operand in smooth):
            return self._continues_lookup(node)
        match node:
            case Forest():
                return True
            case Slice(operands=(table, *_)):
                return table.side == Side.CONSTANT
            case MapSubspaces(_, Slice(operands=(table, *_))):
                return table.side == Side.CONSTANT
            case Call("*", _):
                return _reads_table(node)
            case Call("==", operands):
                return any(counting.side == Side.CONSTANT and counting.type.indexed for counting in operands)
        return False

    def _continues_lookup(self, node: Node) -> bool:
        """Pooling, masking and defaults belong to an embedding. A layer, a bias or another field's value do not."""
        if node.free or any(operand.free for operand in node.operands):
            return True
        variables = [operand for operand in node.operands if operand.side != Side.CONSTANT]
        if len({self.sources[operand] for operand in variables}) > 1:
            return False
        if isinstance(node, Call):
            # Packages of the first release store a vocabulary's rows less the default row, and add it straight back.
            is_default_row = isinstance(variables[0], Reduce) and not node.type.is_scalar
            is_bias = node.function in ("+", "-") and len(variables) == 1 and not is_default_row
            return node.function in ("+", "-", "*", "/") and not is_bias
        product = Product.of(node)
        is_joined = isinstance(node, Concat | Create) and not node.type.mapped
        return not is_joined and (product is None or bool(node.operands[0].type.mapped))

    def smoothed(self, node: Node) -> Node:
        """The node where the score follows it smoothly."""
        if node in self.lookups:
            if node not in self._smoothed:
                self._smoothed[node] = self._between(node, self._alpha(self.sources[node]))
            return self._smoothed[node]
        return self._in_jumps(node)

    def _in_jumps(self, node: Node) -> Node:
        """A mask or an id has no value halfway. It is the row's as soon as its alpha leaves 0."""
        if node in self.moving or node.side == Side.CONSTANT or not self.has_baseline:
            return self.moving.get(node, node)
        return If(self._alpha(self.sources[node]) > 0, node, self._baseline(node))

    def _between(self, node: Node, alpha: Node) -> Node:
        if not self.has_baseline:
            return node * alpha
        # Measured from the nearer end, so that both ends are exact, and a value equal to its baseline does not move.
        baseline, end = self._baseline(node), alpha >= 0.5
        nearer = _union(node * end, baseline * (1 - end))
        return _union(nearer, _union(node, -baseline) * (alpha - end))

    def _baseline(self, root: Node) -> Node:
        done = self._at_baseline
        for node in postorder([root], skip=done.__contains__):
            if isinstance(node, Input):
                done[node] = Input(baseline_name(node.name), node.type, node.side)
            else:
                done[node] = rebuilt(node, [done[operand] for operand in node.operands])
        return done[root]

    def _alpha(self, sources: _Sources) -> Node:
        """What several fields or cells decide together, they share evenly."""
        sources = frozenset(source for source in sources if source.field not in self._weights) or sources
        if sources not in self._alpha_of:
            alphas: list[Node] = []
            for field, cell in sorted(sources):
                alpha = self.alphas[field]
                address = dict(zip(alpha.type.names, map(Number, cell), strict=False))
                alphas.append(Slice(alpha, address) if address else build.reduce(alpha, "avg", alpha.type.names))
            self._alpha_of[sources] = alphas[0] if len(alphas) == 1 else sum(alphas[1:], alphas[0]) / len(alphas)
        return self._alpha_of[sources]

    def _forest(self, forest: Forest) -> Node:
        def tested(condition: Node) -> _Sources:
            while condition not in self.sources:  # down to the feature
                condition = condition.operands[0]
            return self.sources[condition]

        mean, changes = changes_along_paths(forest, tested)
        return sum((self._between(change, self._alpha(sources)) for sources, change in changes.items()), mean)
