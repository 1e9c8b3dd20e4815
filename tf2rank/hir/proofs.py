"""Deciding tests of positions and lengths, from the loops and conditions around them.

A claim holds if its opposite has no solution. Fourier-Motzkin elimination shows that for linear inequalities, and a
minimum, select or test in them is split into its cases. The prover may fail to see a truth, but claims no falsehood.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from tf2rank.hir import scalars, sizes
from tf2rank.hir.dtypes import FLOATS
from tf2rank.hir.intervals import LONGEST_LIST, interval
from tf2rank.hir.memo import Memo
from tf2rank.hir.nodes import ROW, ROW_COUNT, Apply, Fold, Item, Monoid, Provided, Var, loop_names
from tf2rank.hir.sizes import Length, Monomial, Signature, linear
from tf2rank.ir.nodes import Node, Number, Reduce
from tf2rank.ir.walk import substitute

_MOST_ATOMS, _MOST_CASES, _MOST_ROWS = 28, 160, 400

# Numbers that are all at least 0.
_Case: TypeAlias = list[Length]

assumed_facts: Memo[Length, None] = Memo()  # checks make sure of these in each row
_scopes: Memo[frozenset[Length], Scope] = Memo(depends_on_assumptions=True)
_subjects_of_facts: Memo[Length, set[Signature]] = Memo(depends_on_assumptions=True)
_theories: Memo[Signature, tuple[_Case, list[_Case]]] = Memo(depends_on_assumptions=True)


class Scope:
    """What is known at some place in a model. Get one from `scope_of`, so that equal ones share their work."""

    def __init__(self, facts: frozenset[Length]) -> None:
        self.facts = facts  # each is at least 0
        self.simplified: dict[Node, Node] = {}
        self._proved: dict[Length, bool] = {}
        self._narrowed: dict[frozenset[str], Scope] = {}

    def knowing(self, *facts: Length) -> Scope:
        return scope_of(self.facts.union(fact for fact in facts if not isinstance(fact, int) or fact < 0))

    def assuming(self, condition: Node, truth: bool = True) -> Scope:
        """The condition is true, or false, in all cells."""
        facts: _Case = []
        for each in scalars.conjuncts(condition) if truth else [condition]:
            cases = _cases_of_test(each, truth)
            facts += cases[0] if cases and len(cases) == 1 else [linear(each) - 1 if truth else -linear(each)]
        return self.knowing(*facts)

    def within(self, var: Var, count: Node) -> Scope:
        """Inside a loop. A variable of the same name outside it is another."""
        outer = scope_of(frozenset(fact for fact in self.facts if var.name not in _variables(fact)))
        is_implied = var.is_in(count) or (var, count) == (ROW, ROW_COUNT) or var.limit == linear(count)
        return outer if is_implied else outer.knowing(linear(count) - 1 - linear(var))

    def for_node(self, node: Node) -> Scope:
        """Without the facts about loops that have no bearing on the node."""
        names = loop_names(node)
        if self.facts and names not in self._narrowed:
            loops = {fact: frozenset().union(*map(loop_names, sizes.atoms_of(fact))) for fact in self.facts}
            reached = names
            while (more := reached.union(*(own for own in loops.values() if own & reached))) != reached:
                reached = more
            kept = [fact if own <= reached else _without_positions(fact) for fact, own in loops.items()]
            self._narrowed[names] = scope_of().knowing(*kept)
        return self._narrowed.get(names, self)

    def proves(self, length: Length) -> bool:
        """Whether it is at least 0."""
        if isinstance(length, int):
            return length >= 0
        if length not in self._proved:
            self._proved[length] = _is_refuted(-1 - sizes.current(length), [*self.facts, *assumed_facts()])
        return self._proved[length]

    def proves_equal(self, left: Length, right: Length) -> bool:
        return left == right or (self.proves(left - right) and self.proves(right - left))

    def proves_below(self, position: Length, count: Length) -> bool:
        return self.proves(position) and self.proves(count - 1 - position)

    def decide(self, condition: Node) -> bool | None:
        """The truth of all of the condition's cells, if it is known."""
        if isinstance(condition, Number):
            return bool(condition.value)
        for truth in (True, False):
            cases = _cases_of_test(condition, truth) or [[linear(condition) - 1 if truth else -linear(condition)]]
            if any(all(map(self.proves, case)) for case in cases):
                return truth
        return None


def scope_of(facts: frozenset[Length] = frozenset()) -> Scope:
    scopes = _scopes()
    return scopes.get(facts) or scopes.setdefault(facts, Scope(frozenset(map(sizes.current, facts))))


def _without_positions(fact: Length) -> Length:
    """That a loop has a turn says that its count is at least 1."""
    terms = {m: f for m, f in sizes.terms_of(fact) if not (f < 0 and len(m) == 1 and isinstance(sizes.atom(m[0]), Var))}
    rest = sizes.polynomial(terms)
    return 0 if any(map(loop_names, sizes.atoms_of(rest))) else rest


def _subjects(fact: Length) -> set[Signature]:
    """The atoms that a fact says something about: a test or an extreme does so of its operands too."""
    if fact in (known := _subjects_of_facts()):
        return known[fact]
    found = sizes.signatures_in(fact)
    for signature in found:
        node = sizes.atom(signature)
        is_extreme = isinstance(node, Fold | Reduce) or getattr(node, "op", "") in ("minimum", "maximum")
        is_sum = isinstance(node, Fold) and node.monoid.name == "sum"
        if len(found) < _MOST_ATOMS and not is_sum and (is_extreme or interval(node).is_within(0, 1)):
            below = (new for each in node.operands[-2:] for new in sizes.signatures_in(linear(each)))
            found += [new for new in below if new not in found]
    known[fact] = set(found) - set(sizes.signatures_in(linear(ROW_COUNT))) | set(sizes.signatures_in(fact))
    return known[fact]


def _variables(fact: Length) -> set[str]:
    return {name for signature in sizes.signatures_in(fact) for name in signature.variables}


def _cases_of_test(test: Node, truth: bool) -> list[_Case] | None:
    """The ways in which a test of integers can have this truth."""
    if not isinstance(test, Apply) or test.dtype != "bool" or test.dtypes[-1] in FLOATS or test.dtypes[-1] == "string":
        return None
    first, last = linear(test.operands[0]), linear(test.operands[-1])
    match test.op, truth:
        case ("less", True) | ("greater_equal", False):
            return [[last - first - 1]]
        case ("less_equal", True) | ("greater", False):
            return [[last - first]]
        case ("greater", True) | ("less_equal", False):
            return [[first - last - 1]]
        case ("greater_equal", True) | ("less", False):
            return [[first - last]]
        case ("equal", True) | ("not_equal", False):
            return [_equal(first, last)]
        case "equal" | "not_equal", _:
            return [[first - last - 1], [last - first - 1]]
        case "cast", _:
            return [[first - 1], [-1 - first]] if truth else [_equal(first, 0)]
        case "logical_and", _:
            return [[first - 1, last - 1]] if truth else [[-first], [-last]]
        case "logical_or", _:
            return [[first - 1], [last - 1]] if truth else [[-first, -last]]
    return None


def _equal(left: Length, right: Length) -> _Case:
    return [left - right, right - left]


def _theory(signature: Signature) -> tuple[_Case, list[_Case]]:
    """What always holds of an atom, and the cases of which one does."""
    theories = _theories()
    if signature not in theories:
        node, own = sizes.atom(signature), sizes.polynomial({(signature,): 1})
        low, high, _ = interval(node)
        bounds = [sign * (own - int(end)) for sign, end in ((1, low), (-1, high)) if abs(end) < LONGEST_LIST - 1]
        facts, cases = _definition(node, own)
        theories[signature] = bounds + facts, cases
    return theories[signature]


def _definition(node: Node, own: Length) -> tuple[_Case, list[_Case]]:
    if (true := _cases_of_test(node, True)) is not None:
        return [], [[own - 1, *case] for case in true] + [[-own, *case] for case in _cases_of_test(node, False) or ()]
    match node:
        case Var() if node is ROW:
            return [linear(ROW_COUNT) - 1 - own], []
        case Apply(op) if node.dtypes[-1] not in FLOATS:
            return _of_apply(op, own, list(map(linear, node.operands)))
        case Provided((value, _)):
            return _equal(own, linear(value)), []
        case Reduce((operand,), "max" | "min" as aggregator):
            return [(own - linear(operand)) * (1 if aggregator == "max" else -1)], []
        case Fold():
            return _of_fold(node, own)
        case Item((Fold(_, var, (count, body)), _)) if body.operands[-1:] == (var,):  # the position of a kept item
            return [], [[linear(count) - 1 - own], [-linear(count)]]  # a select may read it of an empty list
    return [], []


def _of_apply(op: str, own: Length, operands: list[Length]) -> tuple[_Case, list[_Case]]:
    match op, operands:
        case "minimum", _:
            return [operand - own for operand in operands], [[own - operand] for operand in operands]
        case "maximum", _:
            return [own - operand for operand in operands], [[operand - own] for operand in operands]
        case "abs", [operand]:
            return [own - operand, own + operand], [[operand - own], [-operand - own]]
        case "select", [condition, then, otherwise]:
            return [], [[condition - 1, *_equal(own, then)], [-condition, *_equal(own, otherwise)]]
        case "floor_div", [dividend, int(divisor)] if divisor > 0:
            return [dividend - own * divisor, own * divisor + (divisor - 1) - dividend], []
        case "floor_mod", [dividend, divisor]:
            return [], [[-divisor], [divisor - 1 - own, -1 - dividend], [divisor - 1 - own, dividend - own]]
    return [], []


def _of_fold(node: Fold, own: Length) -> tuple[_Case, list[_Case]]:
    (count, body), name = node.operands, node.monoid.name
    span, size = interval(body), linear(count)
    is_over_batch = node.var is ROW and count is ROW_COUNT
    facts: _Case = []
    if name in ("max", "min") and is_over_batch:
        facts.append((own - linear(body)) * (1 if name == "max" else -1))
    may_be_position = name == "max" and span.is_count and node.dtype not in FLOATS and interval(count).low >= 0
    if may_be_position and not is_over_batch and scope_of().within(node.var, count).proves(size - linear(body)):
        facts.append(size - own)
    if name != "sum":
        return facts, []
    if span.low >= 0 or (span.is_count and scope_of().within(node.var, count).proves(linear(body))):
        facts.append(own)
        if is_over_batch:
            facts.append(own - linear(Fold(node.monoid, ROW, ROW, body)) - linear(body))
    if 0 <= span.high < LONGEST_LIST and interval(count).low >= 0:
        facts.append(size * int(span.high) - own)
    if node.var is ROW and isinstance(body, Fold) and body.monoid.name == "sum" and interval(body.operands[0]).low >= 0:
        # It is 0 unless the inner loop has a turn in some row.
        size = linear(Fold(Monoid("sum", "int64"), ROW, count, body.operands[0]))
    return facts, [[size - 1], [-size, *_equal(own, 0)]]


def _between_folds(node: Node, others: Sequence[Signature]) -> Iterator[list[_Case]]:
    """The greatest of all is at least any one, and a sum of counts at least its first terms and the next."""
    if not isinstance(node, Fold) or node.monoid.dtype in FLOATS:
        return
    own, (count, body) = linear(node), node.operands
    if node.monoid.name == "sum" and interval(body).low >= 0 and node.var is not ROW:
        atoms = [sizes.atom(other) for other in others]
        for turn in (other.operands[0] for other in atoms if isinstance(other, Fold) and other is not node):
            if not isinstance(turn, Var):
                continue
            if sizes.only_atom(start := linear(node.with_body(node.var, turn, body))) in atoms:
                yield [[linear(turn) - linear(count)], [own - start - linear(substitute([body], {node.var: turn})[0])]]
    loops: list[Fold] = []
    body = node
    while isinstance(body, Fold) and body.monoid.name == "max":
        loops, body = [*loops, body], body.operands[1]
    guard: Node = scalars.TRUE
    if loops and isinstance(body, Apply) and body.op == "select" and isinstance(body.operands[2], Number):
        guard, body = body.operands[:2]
    bound: dict[str, Var] = {loop.var.name: loop.var for loop in loops if loop.var is not ROW}
    patterns = (
        [each for each in sizes.signatures_in(linear(body)) if bound.keys() <= set(each.variables)] if bound else []
    )
    for pattern, other in itertools.product(patterns[:1], others):
        pairs = list(zip(pattern.variables, other.variables, strict=False))
        if other.shape == pattern.shape and all(old in bound or old == new for old, new in pairs):
            values: dict[Node, Node] = {
                bound[old]: sizes.atom(Signature(0, (new,))) for old, new in pairs if old in bound
            }
            test, *rest = substitute([guard, body, *(loop.operands[0] for loop in loops)], values)
            term, *counts = map(linear, rest)
            outside = [[linear(values.get(loop.var, loop.var)) - end] for loop, end in zip(loops, counts, strict=True)]
            yield [*outside, *(_cases_of_test(test, False) or [[-linear(test)]]), [own - term]]


def _is_refuted(claim: Length, facts: Iterable[Length]) -> bool:
    """Whether the claim cannot be at least 0. Only the facts that share an atom with it, at any remove, are used."""
    rows: _Case = [claim]
    splits: list[list[_Case]] = []
    unused = [(fact, _subjects(fact)) for fact in facts]
    rows += [fact for fact, atoms in unused if not atoms]
    reached = sizes.signatures_in(claim)

    def reach(cases: Iterable[_Case]) -> None:
        for length in itertools.chain(*cases):
            new = [each for each in sizes.signatures_in(length) if each not in reached]
            reached.extend(new[: _MOST_ATOMS - len(reached)])

    between: list[list[_Case]] | None = None
    for signature in reached:  # it grows meanwhile
        always, cases = _theory(signature)
        always = always + [fact for fact, atoms in unused if signature in atoms]
        unused = [(fact, atoms) for fact, atoms in unused if signature not in atoms]
        rows += always
        splits += [cases] if cases else []
        reach([always, *cases])
        if between is None and signature == reached[-1]:
            between = [cases for each in reached for cases in _between_folds(sizes.atom(each), reached)]
            reach(itertools.chain(*between))
    splits[:0] = between or []
    for total, each in dict.fromkeys(map(sizes.totals_in, rows)):  # what holds in each row holds of their sum
        if len(sizes.terms_of(total)) > 1:
            rows += [total * sign for sign in (1, -1) if scope_of().proves(each * sign)]
    rows += list(_of_products(rows))

    waiting = [(rows, 0)]
    for _ in range(_MOST_CASES):
        rows, depth = waiting.pop()
        if not _has_no_solution(rows):
            if depth == len(splits):
                return False
            waiting += [(rows + case, depth + 1) for case in splits[depth]]
        if not waiting:
            return True
    return False


def _of_products(rows: _Case) -> Iterator[Length]:
    """A limit on a position or a test still holds times the other factors, if none of them is negative."""
    products = dict.fromkeys(monomial for row in rows for monomial, _ in sizes.terms_of(row) if len(monomial) > 1)
    for monomial in products:
        spans = [interval(sizes.atom(signature)) for signature in monomial]
        if min(span.low for span in spans) < 0:
            continue
        yield (product := sizes.polynomial({monomial: 1})) - int(math.prod(span.low for span in spans))
        for place, (signature, span) in enumerate(zip(monomial, spans, strict=True)):
            rest, factor = sizes.polynomial({monomial[:place] + monomial[place + 1 :]: 1}), sizes.atom(signature)
            if span.high <= 1 or (isinstance(factor, Var) and factor.limit is not None):
                yield rest * int(span.high) - product
            elif isinstance(factor, Var) and loop_names(factor):
                for terms in map(sizes.terms_of, rows):
                    if ((signature,), -1) in terms and all(len(each) < 2 for each, _ in terms):
                        yield sizes.polynomial(dict(terms)) * rest


_Row: TypeAlias = frozenset[tuple[Monomial, int]]


def _has_no_solution(lengths: Sequence[Length]) -> bool:
    """Fourier-Motzkin elimination, rounding toward whole numbers. Each product is an unknown of its own."""
    rows: dict[_Row, int] = {}

    def is_contradiction(terms: dict[Monomial, int], constant: int) -> bool:
        if not (divisor := math.gcd(*terms.values())):
            return constant < 0
        row = frozenset((monomial, factor // divisor) for monomial, factor in terms.items() if factor)
        rows[row] = min(constant // divisor, rows.get(row, constant // divisor))
        return False

    for length in lengths:
        terms = dict(sizes.terms_of(length))
        if is_contradiction(terms, terms.pop((), 0)):
            return True
    while 0 < len(rows) < _MOST_ROWS:
        uses: dict[Monomial, tuple[list[tuple[_Row, int]], list[tuple[_Row, int]]]] = {}
        for row in rows:
            for monomial, factor in row:
                uses.setdefault(monomial, ([], []))[factor > 0].append((row, abs(factor)))
        if one_sided := {row for upper, lower in uses.values() if not upper or not lower for row, _ in upper + lower}:
            rows = {row: constant for row, constant in rows.items() if row not in one_sided}
            continue
        _, _, chosen = min(
            (len(upper) * len(lower), upper[0][1] * lower[0][1], m) for m, (upper, lower) in uses.items()
        )
        upper, lower = ([(row, factor, rows.pop(row)) for row, factor in side] for side in uses[chosen])
        for first, first_factor, first_constant in upper:
            for second, second_factor, second_constant in lower:
                terms = {monomial: factor * second_factor for monomial, factor in first}
                for monomial, factor in second:
                    terms[monomial] = terms.get(monomial, 0) + factor * first_factor
                if is_contradiction(terms, first_constant * second_factor + second_constant * first_factor):
                    return True
    return False
