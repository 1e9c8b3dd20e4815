"""Reductions over loops, and the lengths of the sequences that loops make.

The rules here are what keeps rows apart. A position in the flattened batch is taken apart into a row and an offset, a
fold that only one turn adds to is that turn, and a fold over a padded list ends with the row's own items if the padding
adds nothing. What they cannot take apart goes on reading the batch, and is refused if it reaches an output.
"""

import math
from collections.abc import Hashable, Iterator, Sequence

from tf2rank.hir import indexing, scalars, sizes
from tf2rank.hir.dtypes import FLOATS, INTEGERS
from tf2rank.hir.integer_ops import ORDERINGS
from tf2rank.hir.intervals import interval
from tf2rank.hir.memo import Memo
from tf2rank.hir.monoids import COUNTING, combined, end_of, guarded, is_nothing, nothing, solved
from tf2rank.hir.nodes import (
    EXAMPLE,
    EXAMPLE_COUNT,
    ROW,
    ROW_COUNT,
    Ambiguous,
    Apply,
    Binder,
    Count,
    Fold,
    Item,
    Lookup,
    Monoid,
    OfRow,
    Single,
    Sorted,
    Var,
    is_symbolic,
    loop_names,
    reads_batch,
)
from tf2rank.hir.padding import FAR_PADDING, has_pole, usual_padding
from tf2rank.hir.proofs import Scope, scope_of
from tf2rank.hir.rewriting import choose, quotient_and_remainder, rebuild, rule, simplify, tidied
from tf2rank.hir.sizes import Length, linear, node_of
from tf2rank.ir.nodes import Call, Node, Number
from tf2rank.ir.walk import postorder, rebuilt

_MOST_UNROLLED, _MOST_PEELED = 16, 2
_lengths: Memo[Node, Node] = Memo(depends_on_assumptions=True)
_folds: Memo[Hashable, Node] = Memo(depends_on_assumptions=True)


def fold(monoid: Monoid, var: Var, count: Node, body: Node, scope: Scope | None = None) -> Node:
    node = Fold(monoid, var, count, body)
    scope = (scope or scope_of()).for_node(node)
    if (key := (linear(node), node.type, scope)) not in _folds():
        count = simplify(count, scope)
        operands = count, simplify(body, scope.within(var, count))
        _folds()[key] = _folded(node if operands == node.operands else node.with_body(var, *operands), operands, scope)
    return _folds()[key]


@rule(Fold)
def _folded(node: Fold, operands: Sequence[Node], scope: Scope) -> Node:
    monoid, var, (count, body) = node.monoid, node.var, operands
    size = linear(count)
    if var is not ROW and not ROW.is_in(body) and (count in (ROW, ROW_COUNT) or _is_row_number(node, scope)):
        body = simplify(body, scope.within(ROW, count), {var: ROW})
        return _folded(node.with_body(ROW, count, body), (count, body), scope)
    if var is not ROW and var.is_in(count):
        other = Var(var.limit)
        return _folded(node := node.with_body(other, count, simplify(body, None, {var: other})), node.operands, scope)
    if monoid.name == "concat" or monoid.distinct:
        return node
    if is_nothing(monoid, body) or scope.proves(-size):
        return nothing(monoid)

    if is_symbolic(body) and indexing.lists_counts(body):  # such as the indices of a sparse tensor
        return body.with_operands([fold(monoid, var, count, cell, scope) for cell in body.operands])

    def at(position: Node, *conditions: Node) -> Node:
        holds = simplify(scalars.all_of(*conditions), scope)
        value = simplify(body, scope.assuming(holds), {var: position})
        return choose(holds, value, nothing(monoid), monoid.dtype, scope)

    if not var.is_in(body) and (found := _of_equal_terms(monoid, count, body, scope)) is not None:
        return found
    if not any(isinstance(atom, Var) for atom in sizes.atoms_of(size)) and scope.proves(1 - size):
        return at(scalars.ZERO, scalars.integer("greater", count, 0))
    conditions, term = guarded(monoid, body)
    if (position := solved(var, conditions)) is not None:
        return at(position, scalars.is_below(position, count))
    if outside := [condition for condition in conditions if not var.is_in(condition)]:
        inside = scalars.all_of(*(condition for condition in conditions if var.is_in(condition)))
        holds = scalars.all_of(*outside)
        rest = fold(monoid, var, count, scalars.select(inside, term, nothing(monoid), monoid.dtype), scope)
        return choose(holds, rest, nothing(monoid), monoid.dtype, scope)
    if (
        len(conditions) > 1
        and scalars.is_true(term)
        and linear(term) == 1
        and monoid[:1] == ("sum",)
        and monoid.dtype in INTEGERS
    ):
        node = node.with_body(
            var, count, scalars.cast(scalars.all_of(*conditions), "bool", monoid.dtype)
        )  # one spelling
    for attempt in (_as_counts, _by_own_loops, _unrolled, _split):
        if (found := attempt(node, scope)) is not None:
            return found
    return node


def _is_row_number(node: Fold, scope: Scope) -> bool:
    rows = (each for each in _turns(node) if isinstance(each, OfRow)) if reads_batch(node.operands[1]) else ()
    is_used_so = any(each.operands[0] is node.var for each in rows)
    return is_used_so and scope.proves(linear(ROW_COUNT) - linear(node.operands[0]))


def _has_turns(count: Node, scope: Scope) -> Node:
    return scalars.TRUE if scope.proves(linear(count) - 1) else simplify(scalars.integer("greater", count, 0), scope)


def _of_equal_terms(monoid: Monoid, count: Node, body: Node, scope: Scope) -> Node | None:
    if monoid.name in ("max", "min"):
        is_any = _has_turns(count, scope)
        return None if reads_batch(is_any) else choose(is_any, body, nothing(monoid), monoid.dtype, scope)
    if monoid.name == "sum" and monoid.dtype in INTEGERS:
        return simplify(scalars.apply("multiply", [count, body], [monoid.dtype] * 2, monoid.dtype), scope)
    if monoid.name == "sum" and isinstance(body, Number) and math.isfinite(body.value) and not reads_batch(count):
        return tidied(scalars.cast(count, "int64", monoid.dtype) * body)
    return None


def _as_counts(node: Fold, scope: Scope) -> Node | None:
    """The normal form of a sum of counts: one fold for each term, and up to a position without an offset."""
    monoid, var, (count, body) = node.monoid, node.var, node.operands
    if monoid.dtype not in ("int32", "int64") or body.type.dimensions or not interval(node).is_count:
        return None
    size, form = linear(count), linear(body)
    if monoid.name == "max" and not var.is_in(node_of(form - linear(var))):
        last = node_of(form - linear(var) + size - 1)
        return choose(_has_turns(count, scope), last, nothing(monoid), "int64", scope)
    if monoid.name != "sum":
        return None
    if (end := end_of(var, sizes.only_atom(form))) is not None:
        return simplify(scalars.integer("minimum", count, scalars.integer("maximum", end, 0)), scope)
    terms = list(_factored(form, var))
    if [factor for factor, _ in terms] != [1]:
        return node_of(sum(linear(fold(COUNTING, var, count, node_of(term), scope)) * factor for factor, term in terms))
    offset = dict(sizes.terms_of(size)).get((), 0)
    base = size - offset
    is_position = any(isinstance(atom, Var) for atom in sizes.atoms_of(base))
    if not is_position or not 0 < abs(offset) <= _MOST_PEELED or (offset > 0 and not scope.proves(base)):
        return None
    places = [node_of(base + step) for step in range(min(offset, 0), max(offset, 0))]
    ends = sum(linear(simplify(body, scope, {var: place})) for place in places)
    return node_of(linear(fold(monoid, var, node_of(base), body, scope)) + (ends if offset > 0 else -ends))


def _factored(form: Length, var: Var) -> Iterator[tuple[Length, Length]]:
    """Each term as the part that is the same in all turns, and the rest."""
    for monomial, factor in sizes.terms_of(form):
        varying = tuple(each for each in monomial if var.is_in(sizes.atom(each)))
        constant = tuple(each for each in monomial if each not in varying)
        yield sizes.polynomial({constant: factor}), sizes.polynomial({varying: 1})


def _turns(node: Binder) -> list[Node]:
    """The nodes of the body that differ from turn to turn."""
    return postorder([node.operands[1]], skip=lambda other: not node.var.is_in(other))


def _by_own_loops(node: Fold, scope: Scope) -> Node | None:
    """A fold over the items of a sequence that loops make is a fold over those loops."""
    monoid, var, (count, body) = node.monoid, node.var, node.operands
    turns = _turns(node)
    items = [each for each in turns if isinstance(each, Item) and each.operands[1] is var]
    for each in items:
        sequence = each.operands[0]
        if var.is_in(sequence):
            continue
        ignores_order = isinstance(sequence, Sorted) and [user for user in turns if var in user.operands] == [each]
        if ignores_order and scope.proves_equal(linear(count), linear(length(sequence))):
            return fold(monoid, var, count, _replaced(body, turns, each, Item(sequence.operands[0], var)), scope)
        if isinstance(sequence, Fold) and (found := located(sequence, linear(count), scope, slack=1)):
            last, rest = found
            if not scope.proves(linear(sequence.operands[0]) - last):
                continue
            outer = ROW if sequence.var is ROW and not ROW.is_in(body) else Var(sequence.var.limit)

            def part(turn: Node, size: Node, within: Scope, sequence: Fold = sequence) -> Node:
                inner = Var()
                address = node_of(items_before(sequence, turn, within) + linear(inner))
                return fold(monoid, inner, size, simplify(body, within.within(inner, size), {var: address}), within)

            each_scope = scope.within(outer, node_of(last))
            size = simplify(length(sequence.operands[1]), each_scope, {sequence.var: outer})
            whole = fold(monoid, outer, node_of(last), part(outer, size, each_scope), scope)
            return whole if rest == 0 else combined(monoid, whole, part(node_of(last), node_of(rest), scope), scope)
    return None


def _replaced(root: Node, order: Sequence[Node], old: Node, new: Node) -> Node:
    done = {old: new}
    for node in order:
        done.setdefault(node, rebuilt(node, [done.get(operand, operand) for operand in node.operands]))
    return done[root]


def _unrolled(node: Fold, scope: Scope) -> Node | None:
    """A short loop whose turns differ in kind, as when lists are joined."""
    monoid, var, (count, body) = node.monoid, node.var, node.operands
    if not isinstance(count, Number) or count.value > _MOST_UNROLLED or var is EXAMPLE:
        return None
    tests = [each for each in _turns(node) if isinstance(each, Apply) and each.op == "equal" and var in each.operands]
    counts = [each.operands[0] for each in _turns(node) if isinstance(each, Fold) and var.is_in(each.operands[0])]
    is_arithmetic = any(not each.side for each in ([body] if monoid.dtype in INTEGERS else []) + counts)
    if not is_arithmetic and not any(isinstance(operand, Number) for test in tests for operand in test.operands):
        return None
    total = nothing(monoid)
    for number in range(int(count.value)):
        total = combined(monoid, total, simplify(body, scope, {var: Number(number)}), scope)
    return total


def _edges(node: Fold) -> Iterator[Length]:
    """The turns at which a comparison of the position flips."""
    for each in _turns(node):
        if isinstance(each, Apply) and each.op in ORDERINGS and each.dtypes[0] in INTEGERS and each.type.is_scalar:
            gap = linear(each.operands[0]) - linear(each.operands[1])
            for sign in (1, -1):
                if not node.var.is_in(node_of(edge := linear(node.var) - gap * sign)):
                    yield edge + (each.op in (("less_equal", "greater") if sign > 0 else ("less", "greater_equal")))


def _split(node: Fold, scope: Scope) -> Node | None:
    """Cuts a loop in two where its body changes, and drops the padding."""
    monoid, var, (count, body) = node.monoid, node.var, node.operands
    size, is_padded = linear(count), reads_batch(count)
    if var is ROW or isinstance(size, int) or isinstance(sizes.only_atom(size), Count):
        return None

    def between(start: Length, stop: Length) -> Node:
        inner, extent = var if start == 0 else Var(), node_of(stop - start)
        term = simplify(body, scope.within(inner, extent), {var: node_of(linear(inner) + start)})
        return fold(monoid, inner, extent, term, scope)

    edges = [edge for edge in dict.fromkeys(_edges(node)) if edge not in (0, size)]
    if is_padded and reads_batch(body):
        mirrored = simplify(body, scope.within(var, count), {var: node_of(size - 1 - linear(var))})
        if not reads_batch(mirrored):
            return fold(monoid, var, count, mirrored, scope)
    for edge in edges:
        if reads_batch(node_of(edge)) == is_padded and scope.proves(edge) and scope.proves(size - edge):
            return combined(monoid, between(0, edge), between(edge, size), scope)
    if not is_padded:
        return None
    own = alone(count)
    if own is None or not scope.proves(size - linear(own)):
        return None
    return _without_padding(node, simplify(own, scope), scope)


def _without_padding(node: Fold, own: Node, scope: Scope) -> Node | None:
    monoid, var, (count, body) = node.monoid, node.var, node.operands
    beyond = scope.within(var, count).knowing(linear(var) - linear(own))
    padding = simplify(body, beyond)
    if is_nothing(monoid, padding):
        inner = Var() if var is EXAMPLE else var
        return fold(monoid, inner, own, simplify(body, scope.within(inner, own), {var: inner}), scope)
    usual = usual_padding(padding, var)
    if usual is None or var is EXAMPLE or (not usual.is_exact and has_pole(padding, var)):
        return None
    term = simplify(body, scope.within(var, own))
    if is_nothing(monoid, usual.node):
        if usual.is_exact:
            return fold(monoid, var, own, term, scope)
    elif monoid.name in ("max", "min"):
        sign = 1 if monoid.name == "max" else -1
        fill, span = (usual.cells * float(sign)).max(), interval(term)
        is_lowest = fill <= (span.low if sign > 0 else -span.high) or (fill == 0 and _has_one_hot(term))
        is_count = span.is_count and monoid.dtype in INTEGERS and term.type.is_scalar and usual.is_exact
        if is_count and scope.within(var, own).proves(linear(term) * sign - int(fill)):
            return combined(monoid, fold(monoid, var, own, term, scope), usual.node, scope)
        if not is_lowest and not (fill < 0 and usual.is_huge):
            return None
    elif monoid == Monoid("sum", monoid.dtype) and monoid.dtype in INTEGERS and usual.is_exact:
        more = scalars.integer("multiply", node_of(linear(count) - linear(own)), usual.node)
        return combined(monoid, fold(monoid, var, own, term, scope), simplify(more, scope), scope)
    else:
        return None
    items, first = fold(monoid, var, own, term, scope), simplify(padding, scope, {var: own})
    padded = combined(monoid, items, usual.node if reads_batch(first) else first, scope)
    if not usual.is_exact and var.is_in(padding) and monoid.dtype in FLOATS:
        far = simplify(padding, scope, {var: node_of(linear(own) + FAR_PADDING)})
        if not reads_batch(far):
            is_nan = scalars.apply("not_equal", [far, far], [monoid.dtype] * 2, "bool")
            padded = combined(monoid, padded, scalars.select(is_nan, nothing(monoid), far, monoid.dtype), scope)
    if monoid.name not in ("max", "min") or usual.is_huge:
        return Ambiguous(items, padded, monoid.dtype)
    has_items = scalars.integer("greater", own, 0)  # for an empty list, the fill is better than an infinity
    return Ambiguous(padded, scalars.select(has_items, items, padded, monoid.dtype), monoid.dtype)


def _has_one_hot(term: Node) -> bool:
    """Weighted one-hot rows have a 0 in each place but one."""
    factors = term.operands if isinstance(term, Call) and term.function == "*" else ()
    return any(isinstance(each, Lookup) and each.table.cells is None for each in postorder(factors))


def alone(node: Node) -> Node | None:
    """What it is in a batch of just this row, if that can be told."""
    done: dict[Node, Node] = {ROW: scalars.ZERO, ROW_COUNT: scalars.ONE, EXAMPLE: scalars.ZERO}
    done[EXAMPLE_COUNT] = scalars.ONE
    for each in postorder([node], skip=lambda other: other in done or not reads_batch(other)):
        operands = [done.get(operand, operand) for operand in each.operands]
        if isinstance(each, Fold) and each.var in (ROW, EXAMPLE) and each.monoid.name != "concat":
            is_whole = each.operands[0] in (ROW_COUNT, EXAMPLE_COUNT) or isinstance(each.operands[0], Number)
            if not is_whole and each.operands[0] is not each.var:
                return None
            done[each] = operands[1] if is_whole else nothing(each.monoid)
        elif isinstance(each, Binder):
            done[each] = simplify(rebuilt(each, operands))
        else:
            done[each] = rebuild(each, operands, scope_of())
    return None if reads_batch(result := done.get(node, node)) else result


def length(sequence: Node) -> Node:
    if sequence not in _lengths():
        _lengths()[sequence] = _length(sequence)
    return _lengths()[sequence]


def _length(sequence: Node) -> Node:
    match sequence:
        case Single((condition, _)):
            return scalars.cast(condition, "bool", "int64")
        case Fold(_, var, (count, inner)):
            return fold(COUNTING, var, count, length(inner))
        case Sorted():
            return length(sequence.operands[0])
    return Count(sequence)


def items_before(sequence: Fold, turn: Node, scope: Scope) -> Length:
    """How many items the turns before this one have made."""
    return linear(fold(COUNTING, sequence.var, turn, length(sequence.operands[1]), scope))


def located(sequence: Fold, position: Length, scope: Scope, slack: int = 0) -> tuple[Length, Length] | None:
    """The turn that makes the item at this position, and the offset among that turn's items."""
    var, size = sequence.var, length(sequence.operands[1])
    if not var.is_in(size):
        return quotient_and_remainder(position, linear(size), scope, slack)
    atoms, inner = sizes.atoms_of(position), _without_values(sequence.operands[1])
    if len(atoms) == 1 and isinstance(atoms[0], Var) and not slack:  # it holds no start, so only the first turn can do
        first = linear(simplify(size, scope, {var: scalars.ZERO}))
        return (0, position) if scope.proves_below(position, first) else None
    turns = [each.operands[0] for each in atoms if isinstance(each, Fold) and each.monoid.name == "sum"]
    before = [node_of(linear(turn) - 1) for turn in turns if loop_names(turn) and not isinstance(turn, Var)]
    for turn in dict.fromkeys([*turns, *(each for each in atoms if isinstance(each, Var)), scalars.ZERO, *before]):
        offset = position - items_before(sequence, turn, scope)
        if (slack and offset == 0) or _is_within(simplify(inner, scope, {var: turn}), offset, scope, slack):
            return linear(turn), offset
    return None


def _without_values(sequence: Node) -> Node:
    """As many items. Simplifying the real ones would locate each item that they read, and so on down."""
    if not isinstance(sequence, Fold | Single):
        return sequence
    head, inner = sequence.operands
    return sequence.with_operands([head, _without_values(inner) if isinstance(sequence, Fold) else scalars.ZERO])


def _is_within(sequence: Node, position: Length, scope: Scope, slack: int) -> bool:
    if scope.proves_below(position, linear(length(sequence)) + slack):
        return True
    if not isinstance(sequence, Fold) or isinstance(length(sequence.operands[1]), Number):
        return False
    found = located(sequence, position, scope, slack)
    return found is not None and scope.proves_below(found[0], linear(sequence.operands[0]) + (slack and found[1] == 0))
