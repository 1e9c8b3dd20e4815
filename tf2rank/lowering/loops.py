"""Folds in Vespa: a loop becomes a dimension, and a sum of looked-up rows a bag of labels."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from tf2rank.encoding.interface import POSITION
from tf2rank.hir import scalars
from tf2rank.hir.builders.formulas import unless_nan
from tf2rank.hir.dtypes import FLOATS
from tf2rank.hir.monoids import guarded, neutral
from tf2rank.hir.nodes import Apply, Fold, Lookup, Table, Typed, Var, loop_names
from tf2rank.hir.rewriting import simplify
from tf2rank.hir.scalars import constant_step
from tf2rank.hir.sizes import linear
from tf2rank.ir import build
from tf2rank.ir.nodes import Call, Cast, If, Merge, Node, Number, Parameter, Reduce, Rename, Side
from tf2rank.ir.program import Limit
from tf2rank.ir.walk import postorder
from tf2rank.lowering import labels
from tf2rank.lowering.encoded import Encoded, listed, pointwise, side_of
from tf2rank.lowering.encoder import Encoder
from tf2rank.lowering.fields import Fields
from tf2rank.lowering.positions import lengths_in, reads_lists, upper_bound
from tf2rank.lowering.rows import MOST_SLICES
from tf2rank.lowering.spreading import Binding, Bindings, indexed, needed_by, new_dim, scope_in, with_binding
from tf2rank.lowering.tabulate import key_of
from tf2rank.lowering.work import Task

_ONE = Table(1, {}, "float", np.ones(1, np.float32))
_LONGEST_DIMENSION = 1 << 12


class _Lowering(Protocol):
    fields: Fields
    encoder: Encoder
    max_list_length: int

    def lower(self, node: Node, bindings: Bindings) -> Task[Node] | Node: ...

    def encoded(self, node: Node, dtype: str, bindings: Bindings) -> Task[Encoded | None]: ...

    def rows(self, ids: Node, value: Encoded | None, table: Table, bindings: Bindings) -> Task[Node]: ...

    def check(self, message: str, holds: Node, limit: Limit | None = None) -> None: ...


class Folding:
    """One fold, together with those of its kind directly inside it."""

    def __init__(self, lowering: _Lowering, node: Fold, outer: Bindings) -> None:
        self._lowering, self._node, self._outer = lowering, node, outer
        self._monoid, self._cell = node.monoid, node.type.cell
        self._bindings: dict[str, Binding] = dict(outer)
        self._own: dict[str, Binding] = {}  # by dimension
        self._conditions: list[Node] = []
        self._masks: dict[str, Node] = {}  # by outer loop: which items of nested lists belong to its turn

    def lowered(self) -> Task[Node]:
        loops, term, taken = [], self._node, set(self._outer)
        while isinstance(term, Fold) and term.monoid == self._monoid and term.var.name not in taken:
            taken.add(term.var.name)
            loops.append(term)
            conditions, term = guarded(self._monoid, term.operands[1])  # type: ignore[assignment]
            self._conditions += conditions
        for loop in loops:
            yield from self._bind(loop.var, loop.operands[0], loop.operands[1])
        lookup, weights = _as_lookup(term)
        is_marking = (
            self._monoid.name == "max" and lookup and lookup.table.cells is None and all(map(_as_test, weights))
        )
        if self._monoid.name == "sum" or is_marking:
            total = yield from self._sum(term, lookup, weights, distinct=bool(is_marking) or self._monoid.distinct)
            return (yield from self._or_neutral(total)) if is_marking and self._monoid.dtype != "bool" else total
        return (yield from self._reduced(term, lookup, weights))

    def _bind(self, var: Var, count: Node, body: Node) -> Task[None]:
        """A loop over a list is a mapped dimension. One that the encoder cannot count is indexed and masked."""
        scope, bindings = scope_in(self._bindings), self._bindings
        limit = int(count.value) if isinstance(count, Number) else upper_bound(count, scope, body)
        limit = None if limit and limit > _LONGEST_DIMENSION and not isinstance(count, Number) else limit
        binding = None
        if not isinstance(count, Number) and (limit is None or reads_lists(body, var)):
            longer = [*lengths_in(count), *(b.count for b in bindings.values() if b.domain)]
            for candidate in [count, *(each for each in longer if scope.proves(linear(each) - linear(count)))]:
                binding = binding or (None if loop_names(candidate) else (yield from self._as_list(var, candidate)))
            if binding is None and loop_names(count) and (yield from self._nested(var, count)):
                return
        if binding is None:
            size = limit if limit is not None else self._lowering.max_list_length
            if limit is None:
                message = f"node {self._node.origin!r}: a list has over {size} items; raise --max-list-length"
                self._lowering.check(message, (yield self._lowering.lower(count, bindings)) <= size, Limit.LIST_LENGTH)
            binding = indexed(var, Number(max(size, 1)), max(size, 1), bindings)
        if linear(binding.count) != linear(count):
            self._conditions.append(scalars.integer("less", var, count))
        self._bindings, self._own[binding.dim] = with_binding(bindings, binding), binding

    def _as_list(self, var: Var, count: Node) -> Task[Binding | None]:
        encoder = self._lowering.encoder
        domain = None if count.side == Side.BOTH else (yield from encoder.is_possible(encoder.domain(count, {}, None)))
        return domain and Binding(var, count, new_dim(self._bindings, is_mapped=True), None, domain, domain)

    def _nested(self, var: Var, count: Node) -> Task[bool]:
        """Lists within a loop are one list of the encoder's. Each item is told apart by the turn that it belongs to."""
        encoder, around = self._lowering.encoder, needed_by(count, self._bindings)
        replaced = {each.dim for each in around.values()} & self._own.keys()
        around = {name: each for name, each in self._bindings.items() if name in around or each.dim in replaced}
        kept = {name: each for name, each in self._bindings.items() if each.dim not in replaced}
        dim = new_dim(kept | dict(self._outer), is_mapped=True)
        nest = yield from encoder.is_possible(encoder.nest(with_binding(around, Binding(var, count, dim)), dim))
        if nest is None or nest[var.name].domain.side == Side.BOTH:
            return False
        for name in (name for name in around if name in self._outer):
            turn = yield self._lowering.lower(around[name].var, self._outer)
            owner = yield self._lowering.lower(around[name].var, nest)
            self._masks[name] = build.cast(build.call("==", turn, owner), "float")
        self._bindings = {name: each for name, each in self._bindings.items() if name != var.name} | nest
        self._own = {name: each for name, each in self._own.items() if name not in replaced} | {dim: nest[var.name]}
        return True

    def _sum(self, term: Node, lookup: Lookup | None, weights: list[Node], distinct: bool) -> Task[Node]:
        lowering, bindings = self._lowering, self._bindings
        tests = {weight: test for weight in weights if (test := _as_test(weight)) is not None}
        if lookup is None:
            lookup, weights = yield from self._as_count(term)
        if lookup is None:
            return self._total((yield from self._masked((yield lowering.lower(term, bindings)), self._conditions, 0)))
        ids, table = lookup.operands[0], lookup.table
        value, is_finite = (yield from lowering.encoded(ids, "int64", bindings)), _is_finite(table)
        conditions, factors = [], []
        for condition in self._conditions:
            value, is_done = yield from self._into_ids(ids, value, table, condition)
            conditions += [] if is_done and (not weights or (value and value.domain)) else [condition]
        for weight in weights:
            value, is_done = (
                (yield from self._into_ids(ids, value, table, tests[weight]))
                if weight in tests and is_finite
                else (value, False)
            )
            factors += [] if is_done else [(yield lowering.lower(weight, bindings))]
        (dim, binding), *others = self._own.items()
        if value and value.domain and value.domain is binding.carrier and not (others or value.dims or self._masks):
            is_weighted = factors or conditions
            weight = yield from self._masked(functools.reduce(Node.__mul__, factors or [Number(1)]), conditions, 0)
            if set(weight.type.names) <= {dim} and (is_finite or not conditions) and not (distinct and is_weighted):
                factor = build.rename(self._everywhere(weight), {dim: POSITION}) if is_weighted else None
                return labels.bag(lowering.fields, value.step, side_of(ids, value), table, factor, distinct)
        if distinct and table.cells is not None:  # of an id that occurs several times only the last counts
            (binding,), other = self._own.values(), Var(binding.size)
            later = [simplify(each, None, {binding.var: other}) for each in (ids, scalars.all_of(*self._conditions))]
            is_repeat = scalars.all_of(
                scalars.integer("equal", later[0], ids), scalars.integer("greater", other, binding.var), later[1]
            )
            conditions.append(
                scalars.negated(
                    Fold(
                        self._monoid._replace(name="max", dtype="bool", distinct=False), other, binding.count, is_repeat
                    )
                )
            )
        rows = functools.reduce(Node.__mul__, factors, (yield from lowering.rows(ids, value, table, bindings)))
        total = self._total((yield from self._masked(rows, conditions, 0)))
        return build.call("min", total, 1) if distinct and table.cells is None else total

    def _as_count(self, term: Node) -> Task[tuple[Lookup | None, list[Node]]]:
        """Items are counted as a bag where a test of strings or ids picks them. One of floats is left to Vespa."""
        factors = [] if scalars.is_true(term) and getattr(term, "value", 0) == 1 else [term]
        while factors and isinstance(factors[0], Call) and factors[0].function == "*":
            factors[:1] = factors[0].operands
        for test in [*self._conditions, *filter(None, map(_as_test, factors))] if len(self._own) == 1 else []:
            value = yield from self._lowering.encoded(test, "bool", self._bindings)
            if (
                value
                and value.domain
                and not value.dims
                and term.type.is_scalar
                and not _reads_floats(test)
                and key_of(value.step)
            ):
                self._conditions = [each for each in self._conditions if each is not test]
                ids = scalars.select(test, scalars.ZERO, Number(-1))
                return Lookup(ids, _ONE, "float32"), [factor for factor in factors if _as_test(factor) is not test]
        return None, []

    def _into_ids(
        self, ids: Node, value: Encoded | None, table: Table, test: Node
    ) -> Task[tuple[Encoded | None, bool]]:
        """Where a mask is false the id becomes -1, whose row is zeros, if that saves work and needs no field more."""
        masked = scope_in(self._bindings).assuming(test, False)
        if not test.type.dimensions and any(map(masked.proves, (-1 - linear(ids), linear(ids) - table.row_count))):
            return value, True
        mask = yield from self._lowering.encoded(test, "bool", self._bindings)
        if not value or not mask or _reads_floats(test) or side_of(ids, value) | side_of(test, mask) == Side.BOTH:
            return value, False
        if not loop_names(test) <= loop_names(ids) or not set(mask.dims) <= set(value.dims):
            return value, False
        folded = pointwise("select", listed(mask, value.domain), value, Encoded(constant_step(-1, "int64"), {}))
        return (
            (folded, True)
            if (key_of(folded.step) and _is_by_label(folded, table))
            or (value.domain and not value.dims and not key_of(value.step))
            else (value, False)
        )

    def _masked(self, node: Node, conditions: Sequence[Node], otherwise: float) -> Task[Node]:
        masks = list(self._masks.values())
        for condition in conditions:
            masks.append(build.cast((yield self._lowering.lower(condition, self._bindings)), "float"))
        if not masks:
            return node
        mask = functools.reduce(Node.__mul__, masks)
        if isinstance(node, Number) and (node.value, otherwise) == (1, 0):
            return mask
        return build.select(build.cast(mask, self._cell), build.cast(node, self._cell), Number(otherwise))

    def _presence(self, binding: Binding, counted: bool = False) -> Node:
        assert binding.carrier is not None
        present = self._lowering.fields.present(binding.carrier.items, binding.carrier.side, counted)
        return build.rename(present, {POSITION: binding.dim})

    def _everywhere(self, node: Node) -> Node:
        """The node with a cell for each turn."""
        for dim, binding in self._own.items():
            if binding.size:
                node = build.broadcast(node, {dim: binding.size}, self._cell)
            elif dim not in node.type.mapped:
                node = node * build.cast(self._presence(binding), self._cell)
        return node

    def _total(self, terms: Node) -> Node:
        return self._for_outer_turns(Reduce(build.cast(self._everywhere(terms), self._cell), "sum", list(self._own)), 0)

    def _for_outer_turns(self, result: Node, when_empty: float) -> Node:
        """A reduction over an empty list leaves no cell for the turns of the lists around it."""
        outer = {each.dim: each for each in self._outer.values() if each.dim in result.type.mapped}
        if not outer or all(binding.size for binding in self._own.values()):
            return result
        return self.filled_up(result, functools.reduce(Node.__mul__, map(self._presence, outer.values())), when_empty)

    @staticmethod
    def filled_up(result: Node, present: Node, fill: float) -> Node:
        cell = result.type.cell
        return Merge([result, build.cast(present, cell) * build.filled(fill, result.type.indexed, cell)], Parameter(0))

    def _reduced(self, term: Node, lookup: Lookup | None, weights: list[Node]) -> Task[Node]:
        name, empty = self._monoid.name, neutral(self._monoid.name, self._monoid.dtype)
        terms = yield from self._masked((yield self._lowering.lower(term, self._bindings)), self._conditions, empty)
        terms, dims = build.cast(self._everywhere(terms), self._cell), list(self._own)
        if self._monoid.dtype == "bool" and name == "min":
            return build.call("==", self._total(1 - terms), 0)
        found: Node = Reduce(terms, name, dims)
        if self._monoid.keeps_nan and not (lookup and _is_finite(lookup.table) and all(map(_as_test, weights))):
            found = unless_nan(found, Reduce(terms, "sum", dims), name)
        return self._unless_empty(found, empty)

    def _unless_empty(self, found: Node, empty: float) -> Node:
        lists = [binding for binding in self._own.values() if not binding.size]
        if found.type.mapped or not lists or not empty:
            return self._for_outer_turns(found, empty)
        count = functools.reduce(Node.__mul__, (self._presence(binding, counted=True) for binding in lists))
        return If(count > 0, found, build.filled(empty, found.type.indexed, found.type.cell))

    def _or_neutral(self, marks: Node) -> Task[Node]:
        """The maximum of one-hot rows, of which there may be none."""
        if not self._conditions and not self._masks:
            return self._unless_empty(marks, neutral("max", self._monoid.dtype))
        count = self._total((yield from self._masked(Number(1), self._conditions, 0)))
        return build.select(build.cast(count > 0, self._cell), marks, Number(neutral("max", self._monoid.dtype)))


def _is_by_label(ids: Encoded, table: Table) -> bool:
    return ids.step.width <= (1 if ids.step.is_list else MOST_SLICES) and (ids.step.is_list or table.cells is not None)


def _is_finite(table: Table) -> bool:
    return table.cells is None or bool(np.isfinite(table.cells).all())


def _as_test(weight: Node) -> Node | None:
    """The condition of which a weight is the 0 or 1."""
    if isinstance(weight, Apply) and weight.op == "cast" and weight.dtypes == ("bool",):
        return weight.operands[0]
    return weight if isinstance(weight, Typed) and weight.dtype == "bool" else None


def _reads_floats(test: Node) -> bool:
    return any(
        isinstance(node, Apply) and node.dtypes[0] in FLOATS
        for node in postorder([test], skip=lambda other: not loop_names(other))
    )


def _as_lookup(node: Node) -> tuple[Lookup | None, list[Node]]:
    """The node as looked-up rows times weights."""
    weights: list[Node] = []
    names: list[dict[str, str]] = []
    while True:
        match node:
            case Cast((Lookup(_, table) as operand,)) | Apply("cast", (Lookup(_, table) as operand,)) if (
                table.cells is None
            ):
                node = operand
            case Rename((operand,), renaming):
                node, names = operand, [renaming, *names]
            case Call("*", (left, right)) | Apply("multiply", (left, right)) if not names:
                weight, node = sorted((right, left), key=lambda each: (isinstance(each, Lookup), each.type.block_size))
                weights.append(weight)
            case Lookup((ids,), table):
                for renaming in names:
                    dims = {renaming.get(name, name): size for name, size in table.dims.items()}
                    ids, table = build.rename(ids, renaming), replace(table, dims=dims)
                return Lookup(ids, table, node.dtype), weights
            case _:
                return None, []
