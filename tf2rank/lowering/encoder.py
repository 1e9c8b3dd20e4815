"""Typed nodes as steps of the encoder, which holds text and 64-bit integers exactly.

Within loops, a value is a list with an item for each turn. A loop of a fixed length may be a dimension instead.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tf2rank.encoding import steps
from tf2rank.encoding.interface import Step
from tf2rank.encoding.steps.kinds import KINDS
from tf2rank.hir import scalars
from tf2rank.hir.dtypes import FLOATS, cell_of, numpy_dtype
from tf2rank.hir.folds import length
from tf2rank.hir.monoids import neutral
from tf2rank.hir.nodes import (
    Apply,
    Count,
    Feature,
    Fold,
    Item,
    Pick,
    Single,
    Stack,
    Transform,
    Typed,
    Unwrapped,
    Var,
    is_constant,
    loop_names,
)
from tf2rank.hir.rewriting import calculate, simplify, tidied
from tf2rank.hir.scalars import constant_step
from tf2rank.hir.sizes import linear, only_atom
from tf2rank.ir import build
from tf2rank.ir.nodes import Call, Cast, Concat, Constant, Create, Generate, Node, Number, Rename, Slice
from tf2rank.ir.walk import postorder
from tf2rank.lowering.encoded import (
    Encoded,
    Impossible,
    folded_step,
    in_dims,
    innermost,
    listed,
    picked,
    pointwise,
    positions_of,
    taken,
    turn_numbers,
    whole_number,
)
from tf2rank.lowering.positions import lengths_in, place_of, upper_bound
from tf2rank.lowering.spreading import (
    Binding,
    Bindings,
    Domain,
    indexed,
    joint_side,
    key_of,
    needed_by,
    operands_of,
    scope_in,
    spread,
    unshadowed,
    with_binding,
)
from tf2rank.lowering.work import Task

# A step that stands for the node in its options, which the Program computes: as a result, or ahead of the encoder.
COMPUTED = "computed"
_MOST_APPENDED = 16


class Encoder:
    def __init__(self) -> None:
        self._in_vespa: Callable[[Node, Bindings], Task[Node] | Node] | None = None
        self._done: dict[Hashable, Encoded | None] = {}
        self.domains: dict[Hashable, Domain] = {}
        self.first_row_features: set[Step] = set()
        self._for_operands = self  # of steps that only an encoder can do

    def with_program(self, in_vespa: Callable[[Node, Bindings], Task[Node] | Node]) -> "Encoder":
        """One for the same lists, which leaves to the Program what it cannot compute for a row."""
        self._for_operands = other = Encoder()
        other._in_vespa, other.domains, other.first_row_features = in_vespa, self.domains, self.first_row_features
        return other

    def value(self, node: Node, dtype: str, bindings: Bindings, by_program: bool = True) -> Task[Encoded | None]:
        """None if the encoder cannot compute it. Without `by_program`, the last step at least must be its own."""
        key = key_of(node, bindings)
        key = key if isinstance(node, Typed) else (key, dtype)
        if key not in self._done:
            bindings = needed_by(node, bindings)
            try:
                if len({each.dim for each in bindings.values() if each.domain}) > 1:
                    raise Impossible
                self._done[key] = yield from self._encoded(node, dtype, bindings)
            except Impossible:
                if not by_program:
                    return None
                self._done[key] = yield from self._computed(node, dtype, bindings)
        found = self._done[key]
        if found is None or found.step.dtype == (name := _step_dtype(dtype)):
            return found
        if {found.step.dtype, name} & FLOATS and found.step.dtype != "bool":  # Vespa's cells stand for any dtype
            return None
        return found._replace(step=folded_step("cast", found.step, dtype=name))

    def _need(self, node: Node, dtype: str, bindings: Bindings) -> Task[Encoded]:
        found: Encoded | None = yield self.value(node, dtype, bindings)
        if found is None:
            raise Impossible
        return found

    def _computed(self, node: Node, dtype: str, bindings: Bindings) -> Task[Encoded | None]:
        dtype = getattr(node, "dtype", dtype)
        if self._in_vespa is None or dtype == "string" or any(each.domain for each in bindings.values()):
            return None
        cells: Node = yield self._in_vespa(node, bindings)
        options = {"node": build.cast(cells, cell_of(dtype))}
        return Encoded(
            Step(COMPUTED, (), _step_dtype(dtype), cells.type.block_size, options=options), cells.type.indexed
        )

    def _encoded(self, node: Node, dtype: str, bindings: Bindings) -> Task[Encoded]:
        if (cells := scalars.cells_of(tidied(node) if is_constant(node) else node, dtype)) is not None:
            return Encoded(constant_step(cells, getattr(node, "dtype", dtype)), node.type.indexed)
        if isinstance(node, Item | Count | Fold | Transform) and _has_varying_lists(node, bindings):
            return (yield from self._turn_by_turn(node, bindings))
        match node := unshadowed(node, bindings) if isinstance(node, Typed) else node:
            case Feature() if node.step.op in KINDS:
                return Encoded(self._feature(node), node.dims)
            case Var():
                return positions_of(bindings[node.name])
            case Unwrapped((value, _)):
                return (yield from self._need(value, node.dtype, bindings))
            case Apply():
                return (yield from self._applied(node, bindings))
            case Item():
                return (yield from self._at(node, bindings))
            case Count((sequence,)):
                return (yield from self._count(sequence, bindings))
            case Transform():
                return (yield from self._transformed(node, bindings))
            case Pick((tensor, positions), dim):
                whole = yield from self._need(tensor, node.dtype, bindings)
                return picked(whole, dim, (yield from self._need(positions, "int64", bindings)))
            case Stack(dim, var, (count, body)):
                binding = indexed(var, count, node.type.indexed[dim], bindings)
                found = yield from self._need(body, node.dtype, with_binding(bindings, binding))
                return found._replace(dims={dim if name == binding.dim else name: n for name, n in found.dims.items()})
            case Fold(monoid, var, (count, body)) if monoid.dtype not in FLOATS and not monoid.distinct:
                inner = yield from self._loop(var, count, bindings)
                found = yield from self._need(body, node.dtype, inner)
                domain = inner[var.name].domain
                assert domain is not None
                options = {"aggregator": monoid.name, "empty": int(neutral(monoid.name, node.dtype))}
                step = steps.make("fold", listed(found, domain).step, domain.counts, **options)
                return Encoded(step, found.dims, domain.parent)
        return (yield from self._moved(node, dtype, bindings))

    def _feature(self, node: Feature) -> Step:
        self.first_row_features.update([node.step] if node.operands != node.rows else [])
        return node.step

    def _applied(self, node: Apply, bindings: Bindings) -> Task[Encoded]:
        is_of_floats = node.dtypes[0] in FLOATS and (node.op in scalars.TESTS or node.op == "cast")
        if (node.op == "cast" and node.dtype in FLOATS) or (is_of_floats and not (bindings and node.dtype == "bool")):
            raise Impossible  # Vespa is fed those floats anyway
        if (fixed := (yield from self._padded(node, bindings))) is not None:
            return fixed
        if (place := place_of(node)) and not self.is_own_position(place.sequence, place.position, bindings):
            return (yield from self._at(node, bindings))  # so that it never sees what lies outside the list
        operands = []
        for operand, dtype in zip(node.operands, node.dtypes, strict=True):
            operands.append((yield from self._need(operand, dtype, bindings)))
        return pointwise(
            node.op, *operands, **{k: v for k, v in node.options.items() if k not in scalars.ONLY_FOR_VESPA}
        )

    def _padded(self, node: Apply, bindings: Bindings) -> Task[Encoded | None]:
        """A list that is cut or padded to a fixed length."""
        match node:
            case Apply("select", (Apply("less", (Var(name=name) as var, count)), items, fill)) if name in bindings:
                size, place, padding = bindings[name].size, place_of(items), scalars.cells_of(fill, node.dtype)
            case _:
                return None
        if not size or not place or place.position is not var or loop_names(place.sequence) or padding is None:
            return None
        if padding.ndim or not scope_in(bindings).proves_equal(
            *(calculate("minimum", linear(n), size) for n in (count, length(place.sequence)))
        ):
            return None
        found = yield from self._whole_list(items, node.dtype, {})
        step = steps.make("to_fixed", found.step, length=size, padding=padding, truncate=True)
        return Encoded(step, {bindings[name].dim: size} | found.dims)

    def _whole_list(self, node: Node, dtype: str, bindings: Bindings) -> Task[Encoded]:
        """The node, which reads lists at one position, for all their items."""
        place, var = place_of(node), Var()
        assert place is not None
        if isinstance(node, Item):
            return (yield from self.sequence(place.sequence, bindings))
        inner = yield from self.over_sequence(var, place.sequence, bindings)
        return listed((yield from self._need(place.at(node, var), dtype, inner)), inner[var.name].domain)

    def is_own_position(self, sequence: Node, position: Node, bindings: Bindings) -> bool:
        """Whether the position is that of a loop over all of the sequence's items."""
        binding = bindings.get(position.name) if isinstance(position, Var) else None
        if binding is None or binding.domain is None or linear(binding.count) != linear(length(sequence)):
            return False
        return binding.domain.parent is innermost(needed_by(sequence, bindings))

    def _at(self, node: Typed, bindings: Bindings) -> Task[Encoded]:
        place = place_of(node)
        if place is None:
            raise Impossible
        sequence, position = place.sequence, place.position
        outer = needed_by(sequence, bindings)
        if any(each.size for each in outer.values()):
            return (yield from self._turn_by_turn(node, bindings))
        found = yield from self._whole_list(node, node.dtype, outer)
        if self.is_own_position(sequence, position, bindings):
            return found._replace(domain=bindings[position.name].domain)  # type: ignore[attr-defined]
        if not outer and (end := _end_of_list(found, sequence, position, bindings)):
            return end
        where = yield from self._need(position, "int64", bindings)
        if (owner := innermost(outer)) is not None:
            counts = listed((yield from self._need(length(sequence), "int64", outer)), owner)
            where = pointwise("add", counts._replace(step=steps.make("starts", counts.step)), where)
        return Encoded(steps.make("gather", found.step, where.step), where.dims | found.dims, where.domain)

    def sequence(self, node: Node, bindings: Bindings) -> Task[Encoded]:
        """All of a row's items as one list, whatever the loops around it."""
        if (key := (key_of(node, bindings), "sequence")) not in self._done:
            self._done[key] = yield from self._sequence(node, needed_by(node, bindings))
        found = self._done[key]
        assert found is not None
        return found

    def is_possible(self, task: Task[Any]) -> Task[Any]:
        """The task's result, or None."""
        try:
            return (yield from task)
        except Impossible:
            return None

    def _sequence(self, node: Node, bindings: Bindings) -> Task[Encoded]:
        assert isinstance(node, Typed)
        if isinstance(node, Feature) and node.step.op in KINDS:
            return Encoded(self._feature(node), node.dims)
        if isinstance(node, Transform):
            return (yield from self._transformed(node, bindings))
        if not isinstance(node, Fold):
            raise Impossible
        if not bindings and isinstance(node.operands[0], Number) and (whole := (yield from self._short_sequence(node))):
            return whole
        while isinstance(node, Fold):
            node = unshadowed(node, bindings)
            assert isinstance(node, Fold)
            bindings = yield from self._loop(var := node.var, node.operands[0], bindings)
            node = node.operands[1]
        assert isinstance(node, Single)
        (condition, value), domain = node.operands, bindings[var.name].domain
        found = listed(in_dims((yield from self._need(value, node.dtype, bindings)), value.type.indexed), domain)
        if scalars.is_true(condition):
            return found
        mask = listed((yield from self._need(condition, "bool", bindings)), domain)
        return found._replace(step=steps.make("keep", found.step, mask.step))

    def _short_sequence(self, node: Fold) -> Task[Encoded | None]:
        """A row's cells as a list, or a few lists end to end."""
        var, (count, inner), size = node.var, node.operands, int(linear(node.operands[0]))  # type: ignore[arg-type]
        if isinstance(inner, Single) and not inner.type.dimensions:
            binding = indexed(var, count, size, {})
            lists = []
            for operand, dtype in zip(inner.operands, ("bool", node.dtype), strict=True):
                cells = yield from self._need(operand, dtype, {var.name: binding})
                lists.append(steps.make("to_list", in_dims(cells, {binding.dim: size}).step))
            return Encoded(lists[1] if scalars.is_true(inner.operands[0]) else steps.make("keep", *lists[::-1]), {})
        if not isinstance(inner, Fold) or size > _MOST_APPENDED:
            return None
        parts = []
        for turn in range(size):
            parts.append(
                in_dims((yield from self.sequence(simplify(inner, None, {var: Number(turn)}), {})), node.type.indexed)
            )
        return Encoded(steps.make("append", *(part.step for part in parts)), node.type.indexed)

    def _transformed(self, node: Transform, bindings: Bindings, gives: str = "values") -> Task[Encoded]:
        example, owner, encoder = node.example, innermost(bindings), self._for_operands
        operands = []
        for operand, like in zip(node.operands, example.operands, strict=True):
            if like.is_list:
                operands.append((yield from encoder.sequence(operand, bindings)).step)
                if owner:
                    operands.append(listed((yield from self._need(length(operand), "int64", bindings)), owner).step)
            else:
                found = in_dims((yield from encoder._need(operand, like.dtype, bindings)), operand.type.indexed)
                operands.append(listed(found, owner).step)
        if owner is None:
            return Encoded(steps.make(example.op, *operands, **example.options), node.dims)
        if len(node.operands) > 1:
            raise Impossible
        return Encoded(steps.make("each", *operands, step=example.op, gives=gives, **example.options), node.dims, owner)

    def _count(self, sequence: Node, bindings: Bindings) -> Task[Encoded]:
        if bindings and isinstance(sequence, Transform):
            return (yield from self._transformed(sequence, bindings, "counts"))._replace(dims={})
        return Encoded(steps.make("count", (yield from self.sequence(sequence, bindings)).step), {})

    def over_sequence(self, var: Var, sequence: Node, bindings: Bindings) -> Task[dict[str, Binding]]:
        count = length(sequence)
        if not bindings and (key := (None, linear(count))) not in self.domains:
            items = (yield from self.sequence(sequence, {})).step
            self.domains[key] = Domain(None, steps.make("count", items), items, sequence.side)
        return (yield from self._loop(var, count, bindings))

    def _loop(self, var: Var, count: Node, bindings: Bindings) -> Task[dict[str, Binding]]:
        """The bindings inside one more loop, which lies within all the others."""
        parent = innermost(bindings)
        dim = next((each.dim for each in bindings.values() if each.domain), "")
        domain = yield from self.domain(count, bindings, parent)
        return with_binding(bindings, Binding(var, count, dim, None, domain, domain))

    def domain(self, count: Node, bindings: Bindings, parent: Domain | None) -> Task[Domain]:
        if (key := (parent, linear(count), *needed_by(count, bindings).values())) in self.domains:
            return self.domains[key]
        items, side = None, joint_side([count.side, *([parent.side] if parent else [])])
        if parent is None:
            scope = scope_in({})
            limit = upper_bound(count, scope)
            for whole in lengths_in(count):
                if only_atom(linear(count)) is whole or linear(count) == linear(whole):
                    items = (yield from self.sequence(whole.operands[0], {})).step
                elif limit and scope.proves_equal(linear(count), calculate("minimum", linear(whole), limit)):
                    items = steps.make("head", (yield from self.sequence(whole.operands[0], {})).step, length=limit)
        if items is not None:
            self.domains[key] = Domain(None, steps.make("count", items), items, side)
        else:
            counts = listed((yield from self._need(count, "int64", bindings)), parent)
            if counts.dims:
                raise Impossible
            self.domains[key] = Domain(parent, counts.step, steps.make("range", counts.step), side)
        return self.domains[key]

    def nest(self, bindings: Bindings, dim: str) -> Task[dict[str, Binding]]:
        """The loops one within the other, as one list."""
        nested: dict[str, Binding] = {}
        for each in bindings.values():
            nested = yield from self._loop(each.var, each.count, nested)
        carrier = innermost(nested)
        return {name: each._replace(dim=dim, carrier=carrier) for name, each in nested.items()}

    def _turn_by_turn(self, node: Typed, bindings: Bindings) -> Task[Encoded]:
        """Where the lists differ along a dimension, its cells are items for a while."""
        inner = {name: each for name, each in bindings.items() if each.domain}
        outer, dims = innermost(inner), {each.dim: each.size for each in bindings.values() if each.size}
        for each in bindings.values():
            inner = (yield from self._loop(each.var, Number(each.size), inner)) if each.size else inner
        found, count = (
            listed((yield from self._need(node, node.dtype, inner)), innermost(inner)),
            math.prod(dims.values()),
        )
        where = Encoded(constant_step(np.arange(count), "int64"), dims)
        if outer is not None:
            where = pointwise("add", pointwise("multiply", turn_numbers(outer), whole_number(count)), where)
        return Encoded(steps.make("gather", found.step, where.step), dims | found.dims, outer)

    def _moved(self, root: Node, dtype: str, bindings: Bindings) -> Task[Encoded]:
        """A node that only moves cells. Where they end up shows when it is run on their numbers."""
        order = _moves(root)
        if not order or (dtype in FLOATS and any(isinstance(node, Cast) for node in order)):
            raise Impossible
        sources: list[Encoded] = []
        numbered: dict[Node, Node] = {}
        for node in order:
            moved = _moved_operands(node)
            for leaf in (operand for operand in moved if operand not in numbered):
                sources.append(
                    in_dims(found := (yield from self._need(leaf, dtype, bindings)), found.dims | leaf.type.indexed)
                )
                start, dims = sum(source.step.width for source in sources[:-1]), sources[-1].dims
                numbers = start + np.arange(sources[-1].step.width).reshape(tuple(dims.values()))
                numbered[leaf] = build.constant(numbers, list(dims), "double")
            operands = [numbered[each] if each in moved else each for each in operands_of(node)]
            numbered[node] = operands[0] if isinstance(node, Cast) else spread(node, operands)
        return taken(sources, numbered[root])


def _moved_operands(node: Node) -> Sequence[Node]:
    match node:
        case Rename() | Concat() | Create() | Generate((Slice(),)) | Cast():
            return operands_of(node)
        case Slice() if not any(position.side or position.free for position in node.operands[1:]):
            return node.operands[:1]
        case Call("*", (value, Constant(ones))) if not any(ones.cells.strides) and ones.cells.flat[0] == 1:
            return (value,)
    return ()


def _moves(root: Node) -> list[Node]:
    class Move(NamedTuple):
        node: Node

        @property
        def operands(self) -> list["Move"]:
            return [Move(operand) for operand in _moved_operands(self.node) if operand.free]

    return [move.node for move in postorder([Move(root)], skip=lambda move: not _moved_operands(move.node))]


def _step_dtype(dtype: str) -> str:
    return dtype if dtype in ("string", "float16") else numpy_dtype(dtype).name


def _end_of_list(items: Encoded, sequence: Node, position: Node, bindings: Bindings) -> Encoded | None:
    """A loop over the first or the last few items."""
    (binding, *others), whole = needed_by(position, bindings).values() or [None], linear(length(sequence))
    if binding is None or others or not binding.domain or binding.domain.parent:
        return None
    scope, count = scope_in(bindings), linear(binding.count)
    limit = upper_bound(binding.count, scope)
    if not limit or not scope.proves_equal(count, calculate("minimum", whole, limit)):
        return None
    for op, start in (("head", 0), ("tail", whole - count)):
        if scope.proves_equal(linear(position) - linear(binding.var), start):
            return Encoded(steps.make(op, items.step, length=limit), items.dims, binding.domain)
    return None


def _has_varying_lists(node: Node, bindings: Bindings) -> bool:
    subject = node.operands[0] if isinstance(node, Item) else node
    return any(each.size for each in needed_by(subject, bindings).values())
