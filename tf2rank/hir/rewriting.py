"""The simplifier: rebuilds the nodes that compute with variables, in the light of a scope. It also substitutes."""

import functools
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, TypeAlias, TypeVar

from tf2rank.evaluator import fold
from tf2rank.hir import scalars, sizes
from tf2rank.hir.dtypes import FLOATS, cell_of
from tf2rank.hir.intervals import interval
from tf2rank.hir.nodes import (
    ROW,
    ROW_COUNT,
    Ambiguous,
    Apply,
    Binder,
    Carried,
    History,
    Lookup,
    OfRow,
    Provided,
    Typed,
    Unwrapped,
    Var,
    is_constant,
    is_symbolic,
    loop_names,
    reads_batch,
)
from tf2rank.hir.proofs import Scope, scope_of
from tf2rank.hir.sizes import Length, linear, node_of
from tf2rank.ir import build
from tf2rank.ir.nodes import Call, Cast, Constant, Map, Node, Number, Rename, originating_in
from tf2rank.ir.walk import postorder, rebuilt

Values: TypeAlias = Mapping[Node, Node]
Rule: TypeAlias = Callable[[Any, Sequence[Node], Scope], Node]  # a node, its new operands, and the scope
_Rule = TypeVar("_Rule", bound=Rule)

# Each branch of a select is worth a scope of its own only up to a point, as they multiply.
_DEEPEST_BRANCH, _MOST_COMPARED = 4, 400
_branch_depth: ContextVar[int] = ContextVar("branch depth", default=0)

_RULES: dict[type[Node], Rule] = {}


def rule(kind: type[Node]) -> Callable[[_Rule], _Rule]:
    def register(function: _Rule) -> _Rule:
        _RULES[kind] = function
        return function

    return register


def simplify(root: Node, scope: Scope | None = None, values: Values | None = None) -> Node:
    """The node as it is in the scope, with these values for its variables. It may lose dimensions."""
    values = {var: value for var, value in (values or {}).items() if value is not var and _is_in(var, root)}
    if not values and not is_symbolic(root):
        return root
    scope = scope or scope_of()
    return simplify_all([root], values, scope if values else scope.for_node(root))[0]


def simplify_all(roots: Sequence[Node], values: Values, scope: Scope | None = None) -> list[Node]:
    scope = scope or scope_of()
    replaced: dict[Node, Node] = {var: value for var, value in values.items() if isinstance(var, Var)}
    states = {var.name: value for var, value in values.items() if isinstance(var, Carried)}
    names = frozenset(states).union(*(var.names for var in values if isinstance(var, Var)))

    def results(node: Node) -> dict[Node, Node]:
        return scope.simplified if names.isdisjoint(node.free) else replaced

    def is_left_out(node: Node) -> bool:
        return (not is_symbolic(node) and names.isdisjoint(node.free)) or node in results(node) or _has_scopes(node)

    def result(node: Node) -> Node:
        if not is_symbolic(node) and names.isdisjoint(node.free):
            return node
        if node not in (table := results(node)):
            with originating_in(node.origin):
                table[node] = found = _with_scopes(node, scope, values)
            scope.simplified.setdefault(found, found)
        return table[node]

    for node in postorder(roots, skip=is_left_out):
        if isinstance(node, Carried) and node.name in states and node.operands == node.rows:
            replaced[node] = states[node.name]
            continue
        with originating_in(node.origin):
            results(node)[node] = found = rebuild(node, list(map(result, node.operands)), scope)
        scope.simplified.setdefault(found, found)
    return list(map(result, roots))


def _is_in(var: Node, node: Node) -> bool:
    assert isinstance(var, Var | Carried)
    return var.is_in(node) if isinstance(var, Var) else var.name in node.free


def _has_scopes(node: Node) -> bool:
    if isinstance(node, Apply) and node.op == "select" and not node.operands[0].type.dimensions:
        return any(map(reads_batch, node.operands[1:])) and _branch_depth.get() < _DEEPEST_BRANCH
    return isinstance(node, Binder)


def _with_scopes(node: Node, scope: Scope, values: Values) -> Node:
    first = simplify(node.operands[0], scope, values)
    if not isinstance(node, Binder):
        if (truth := scope.decide(first)) is not None:
            return simplify(node.operands[1 if truth else 2], scope, values)
        token = _branch_depth.set(_branch_depth.get() + 1)
        try:
            then = simplify(node.operands[1], scope.assuming(first), values)
            return rebuild(node, [first, then, simplify(node.operands[2], scope.assuming(first, False), values)], scope)
        finally:
            _branch_depth.reset(token)
    var, body = node.var, node.operands[1]
    inner = {other: value for other, value in values.items() if other is not var and _is_in(other, body)}
    if not inner and first is node.operands[0] and (narrower := scope.for_node(node)) is not scope:
        return simplify(node, narrower)
    if any(var.is_in(value) for other, value in inner.items() if isinstance(other, Var)):
        inner[node.var] = var = Var(var.limit)
    body = simplify(body, scope.within(var, first), inner)
    is_same = (var, first, body) == (node.var, *node.operands)
    return _RULES[type(node)](node if is_same else node.with_body(var, first, body), (first, body), scope)


def rebuild(node: Node, operands: Sequence[Node], scope: Scope) -> Node:
    """The node on operands that are simplified already."""
    if (found := _RULES.get(type(node))) is not None:
        return found(node, operands, scope)
    if isinstance(node, Typed):
        return rebuilt(node, operands)
    if not isinstance(node, Call | Map):  # the others count on their operands' dimensions
        if isinstance(node, Cast) and operands[0].type.is_scalar:
            return operands[0]
        operands = list(map(as_wide_as, operands, node.operands))
    return tidied(rebuilt(node, operands))


def as_wide_as(node: Node, old: Node) -> Node:
    if node.type is old.type:
        return node
    return build.cast(build.broadcast(node, old.type.indexed, old.type.cell), old.type.cell)


def tidied(node: Node) -> Node:
    """Folds a constant, and drops a factor of 1 or a term of 0."""
    if is_constant(node):
        return fold(node) if node.operands else node
    if isinstance(node, Call) and node.function in ("*", "+"):
        for number, other in (node.operands, node.operands[::-1]):
            if isinstance(number, Number) and number.value == (node.function == "*"):
                return other
    match node:
        case Call("/", (dividend, Number(1))):
            return dividend
        # A running total over the batch, less that at the row's start.
        case Call("-", (Call("+", (start, rest)), other)) if reads_batch(other) and linear(start) == linear(other):
            return rest
    return Number(interval(node).low) if scalars.is_noisy_point(node) else node


def _as_built(node: Apply, operands: Sequence[Node]) -> Node:
    if tuple(operands) == node.operands:
        return node
    return scalars.apply(node.op, operands, node.dtypes, node.dtype, **node.options)


def applied(old: Apply, operands: Sequence[Node], scope: Scope) -> Node:
    node = _as_built(old, operands)
    if not isinstance(node, Apply) or node in operands:
        return node
    if node.op == "select":
        return _selected(node, scope)
    if node.dtypes[0] in FLOATS or node.dtypes[0] == "string" or node.dtype in FLOATS:
        is_worth_asking = node.dtype == "bool" and scope.facts
        return node if not is_worth_asking or (truth := scope.decide(node)) is None else Number(truth)
    if node.dtype == "bool":
        return _tested(node, scope)
    if node.dtype not in ("int32", "int64"):
        return node
    left, right = linear(node.operands[0]), linear(node.operands[-1])
    if node.op in ("minimum", "maximum") and not node.options:
        for greater, gap in enumerate([left - right, right - left]):
            if scope.proves(gap):
                return node.operands[greater if node.op == "maximum" else 1 - greater]
        return _with_common_terms_outside(node, 0)
    if node.op == "abs" and scope.proves(left):
        return node.operands[0]
    if node.op in scalars.DIVISIONS and (node.op.startswith("floor") or scope.proves(left)):
        return _divided(node, left, right, scope)
    form = linear(node)
    is_position = reads_batch(node) or (bool(loop_names(node)) and interval(node).is_count)
    return node_of(form) if is_position or isinstance(form, int) else node


# What comparing a 0 or 1 with 0 says of it: with the 0 on the right, and on the left.
_OF_ZERO = {"greater": (True, None), "less": (None, True), "equal": (False, False), "not_equal": (True, True)}


def _tested(node: Apply, scope: Scope) -> Node:
    is_compound = node.op not in scalars.TESTS
    if node.op in _OF_ZERO and 0 in (forms := list(map(linear, node.operands))):  # a counted test is tested again
        counted, truth = sizes.only_atom(forms[0] + forms[1]), _OF_ZERO[node.op][forms[0] == 0]
        if truth is not None and isinstance(counted, Apply) and counted.dtype == "bool" and counted.type is node.type:
            return counted if truth else scalars.negated(counted)
    if (not is_compound or scope.facts) and (truth := scope.decide(node)) is not None:
        return Number(truth)
    if node.op == "logical_and" and reads_batch(node) and node.type.is_scalar:
        first, second = sorted(node.operands, key=reads_batch)  # the first may keep the second within its row
        return scalars.all_of(first, simplify(second, scope.assuming(first)))
    if is_compound or not reads_batch(node):
        return node
    left, right = map(linear, node.operands)
    shared = _shared_terms(left, right)
    return scalars.integer(node.op, node_of(left - shared), node_of(right - shared)) if shared != 0 else node


def _shared_terms(left: Length, right: Length) -> Length:
    """The terms of both that read the batch."""
    shared = set(sizes.terms_of(left)) & set(sizes.terms_of(right))
    return sizes.polynomial({m: factor for m, factor in shared if any(reads_batch(sizes.atom(s)) for s in m)})


def _with_common_terms_outside(node: Apply, first: int) -> Node:
    """min(start + a, start + b) is start + min(a, b), and so with a select."""
    if not reads_batch(node):
        return node
    left, right = map(linear, node.operands[first:])
    if (shared := _shared_terms(left, right)) == 0:
        return node
    inner = _as_built(node, [*node.operands[:first], node_of(left - shared), node_of(right - shared)])
    return node_of(shared + linear(inner))


def quotient_and_remainder(whole: Length, part: Length, scope: Scope, slack: int = 0) -> tuple[Length, Length] | None:
    """If both are polynomials. With a slack of 1 the remainder may equal the divisor."""
    quotient, remainder = sizes.split(whole, part)
    if remainder == 0:
        return quotient, 0
    for shift in (0, 1):
        if scope.proves_below(remainder + part * shift, part + slack):
            return quotient - shift, remainder + part * shift
    return None


def _divided(node: Apply, whole: Length, part: Length, scope: Scope) -> Node:
    is_quotient = node.op.endswith("div")
    if found := quotient_and_remainder(whole, part, scope):
        return node_of(found[not is_quotient])
    quotient, remainder = sizes.split(whole, part)
    if isinstance(quotient, int) or not reads_batch(node) or not scope.proves(part - 1):
        return node
    rest = scalars.integer("floor_div" if is_quotient else "floor_mod", node_of(remainder), node_of(part))
    return node_of(quotient + linear(rest)) if is_quotient else rest


def _selected(node: Apply, scope: Scope) -> Node:
    condition, then, otherwise = node.operands
    if scope.facts and (truth := scope.decide(condition)) is not None:
        return then if truth else otherwise
    match then, otherwise:
        case Apply("select", (test, inner, _)), _ if test.type.is_scalar and linear(test) == linear(condition):
            return choose(condition, inner, otherwise, node.dtype, scope)
        # A safe lookup of one id: a negative one has a row of zeros anyway.
        case Number(0), Lookup((Apply("select", (test, ids, _)),)) if linear(test) == 1 - linear(condition):
            tests = scalars.conjuncts(test)
            rest = [each for each in tests if not scope.assuming(each, False).proves(-1 - linear(ids))]
            if loop_names(ids) and len(rest) < len(tests):
                return choose(scalars.all_of(*rest), rebuild(otherwise, [ids], scope), then, node.dtype, scope)
    is_count = node.dtype in ("int32", "int64") and interval(node).is_count
    if condition.type.dimensions or not (is_count or reads_batch(node)):
        return node
    # A branch may only be a shortcut: the other gives the same wherever it is taken.
    if are_equal(then, otherwise, scope.assuming(condition), condition):
        return otherwise
    if are_equal(then, otherwise, scope.assuming(condition, False), condition):
        return then
    return _with_common_terms_outside(node, 1) if node.dtype in ("int32", "int64") else node


def calculate(op: str, *operands: Length) -> Length:
    """Any operation of the encoder's on lengths. A test gives 0 or 1."""
    return linear(simplify(scalars.integer(op, *map(node_of, operands))))


def choose(condition: Node, then: Node, otherwise: Node, dtype: str, scope: Scope) -> Node:
    """A select of operands that are simplified already."""
    node = scalars.select(condition, then, otherwise, dtype)
    return _selected(node, scope) if isinstance(node, Apply) and node not in (condition, then, otherwise) else node


def are_equal(left: Node, right: Node, scope: Scope, pinning: Node | None = None) -> bool:
    """Whether two nodes are sure to be equal in the scope, which may pin the variables of `pinning` to one value."""
    if _are_alike(left, right, scope):
        return True
    near = [] if pinning is None else [atom for operand in pinning.operands for atom in sizes.atoms_of(linear(operand))]
    candidates = {var: int(interval(var).low) for var in [*near, *[ROW] * (ROW_COUNT in near)] if isinstance(var, Var)}
    pinned: Values = {var: Number(low) for var, low in candidates.items() if scope.proves(low - linear(var))}
    if not any(_is_in(var, node) for var in pinned for node in (left, right)):
        return False
    return _are_alike(simplify(left, scope, pinned), simplify(right, scope, pinned), scope)


def _are_alike(left: Node, right: Node, scope: Scope) -> bool:
    """From the top down, so that what both share is never looked into."""
    waiting, seen = [(left, right)], set()
    while waiting:
        (first, names), (second, other_names) = (_decided(node, scope) for node in waiting.pop())
        pair = first, second
        if names != other_names:
            return False
        if first is second or pair in seen or linear(first) == linear(second):
            continue
        seen.add(pair)
        is_integer = any(isinstance(node, Typed) and node.dtype in ("int32", "int64", "bool") for node in pair)
        if is_integer and scope.proves_equal(linear(first), linear(second)):
            continue
        if len(seen) > _MOST_COMPARED or isinstance(first, Binder | OfRow) or not first.operands:
            return False
        if (type(first), first.attributes(), first.type) != (type(second), second.attributes(), second.type):
            return False
        waiting += zip(first.operands, second.operands, strict=False)
    return True


def _decided(node: Node, scope: Scope) -> tuple[Node, dict[str, str]]:
    """What is left of a node once its selects are decided, and the new names of that one's dimensions."""
    renamings: list[Mapping[str, str]] = []
    while True:
        match node:
            case Apply("select", (condition, then, otherwise)) if (truth := scope.decide(condition)) is not None:
                node = then if truth else otherwise
            case Call("*", (operand, Constant(ones))) if not any(ones.cells.strides) and ones.cells.flat[0] == 1:
                node = operand
            case Rename((node,), renaming):
                renamings.insert(0, renaming)
            case Constant(tensor) if (tensor.cells == tensor.cells.flat[0]).all():
                node = Number(tensor.cells.flat[0])
            case _:
                final = {
                    old: functools.reduce(lambda name, new: new.get(name, name), renamings, old)
                    for old in node.type.names
                }
                return node, {old: new for old, new in final.items() if old != new}


@rule(Lookup)
def looked_up(node: Lookup, operands: Sequence[Node], scope: Scope | None = None) -> Node:
    """Constant ids, such as the padding of a list, have constant rows."""
    ids, table = operands[0], node.table
    if (numbers := scalars.cells_of(ids, "int64")) is None:
        return rebuilt(node, operands)
    rows = table.rows(numbers.ravel()).reshape((*numbers.shape, *table.dims.values()))
    return build.constant(rows, [*ids.type.names, *table.dims], cell_of(node.dtype))


@rule(Provided)
@rule(Unwrapped)
def _provided(node: Provided, operands: Sequence[Node], scope: Scope) -> Node:
    value, condition = operands
    if isinstance(node, Unwrapped):
        is_moot = (not isinstance(value, Apply) and not value.operands) or reads_batch(value) or reads_batch(condition)
    else:
        is_moot = scalars.is_true(condition)
    return value if is_moot else rebuilt(node, operands)


@rule(Ambiguous)
def _ambiguous(node: Ambiguous, operands: Sequence[Node], scope: Scope) -> Node:
    return operands[0] if operands[0] is operands[1] else rebuilt(node, operands)


@rule(History)
def _history(node: History, operands: Sequence[Node], scope: Scope) -> Node:
    position, length, *states = operands
    if isinstance(position, Number):
        return states[min(max(int(position.value), 0), len(states) - 1)]
    return states[-1] if scope.proves(linear(position) - linear(length)) else rebuilt(node, operands)
