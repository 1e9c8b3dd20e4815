"""What a model takes for granted of its inputs, such as that ids and their weights are equally many.

Each assumption becomes a check on every row, and from then on the prover may use it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tf2rank.hir import scalars, sizes
from tf2rank.hir.axes import BATCH, EXAMPLES, Part, folded, inside, row_loops
from tf2rank.hir.folds import alone
from tf2rank.hir.memo import Memo, forget_conclusions
from tf2rank.hir.nodes import EXAMPLE, ROW, Apply, Count, Fold, Monoid, Var, loop_names, reads_batch
from tf2rank.hir.proofs import assumed_facts, scope_of
from tf2rank.hir.rewriting import simplify
from tf2rank.hir.sizes import Length, linear, node_of
from tf2rank.ir.nodes import Node, Number, Reduce
from tf2rank.ir.program import Limit
from tf2rank.ir.walk import postorder

checks: Memo[Node, tuple[str, Limit | None]] = Memo()  # each with its message

EVERY = Monoid("min", "bool")
UNEQUAL_LISTS = "two lists that are combined item by item differ in length"
_DEEPEST_CONDITION = 24
_guard: ContextVar[Node | None] = ContextVar("guard", default=None)


@contextmanager
def only_where(guard: Node | None) -> Iterator[None]:
    """Inside a branch that only some rows take, what is assumed is asked of those alone, and proves nothing."""
    token = _guard.set(None if guard is None or reads_batch(guard) or scalars.is_true(guard) else guard)
    try:
        yield
    finally:
        _guard.reset(token)


def assume(condition: Node, message: str, parts: tuple[Part, ...] = (), limit: Limit | None = None) -> None:
    """The condition holds in each turn of the parts, which are loops and filters within one row."""
    holds = folded(EVERY, [part for part in parts if not getattr(part, "is_over_rows", False)], condition)
    if (guard := _guard.get()) is not None:
        holds = simplify(scalars.any_of(scalars.negated(guard), simplify(holds, scope_of().assuming(guard))))
    if not scalars.is_true(holds):
        checks()[holds] = f"node {condition.origin!r}: {message}", limit
    if guard is None and not loop_names(condition):
        assumed_facts().update(dict.fromkeys(scope_of().assuming(condition).facts))
        forget_conclusions()


def are_equally_long(
    left: Length, right: Length, parts: tuple[Part, ...] = (), may_broadcast: bool = False, message: str = UNEQUAL_LISTS
) -> bool:
    """Whether two axes that TensorFlow needs to be equally long can be, if need be by assuming it of each row."""
    left, right = sorted(map(sizes.current, (left, right)), key=lambda length: isinstance(length, int))
    if isinstance(left, int) or inside(parts).proves_equal(left, right):
        return not isinstance(left, int) or left == right
    if len(ours := _widths(left - right, 1)) == len(theirs := _widths(left - right, -1)) > 1:  # lists joined end to end
        return all(are_equally_long(*pair, parts) for pair in zip(ours, theirs, strict=True))
    first, second = alone(node_of(left)), alone(node_of(right))
    if first is None or second is None or isinstance(gap := linear(first) - linear(second), int):
        return False
    is_one_fixed = any(isinstance(each, Number) for each in (first, second))
    if is_one_fixed and not any(isinstance(each, Count | Fold) for each in postorder([first, second])):
        return False  # a number that is fed says nothing of how the rows are laid out
    if isinstance(right, int) and not may_broadcast and not _is_total(left):
        assume(scalars.integer("less_equal", first, second), f"a list has over {right} items", parts)
        return True
    condition = simplify(scalars.integer("equal", first, second), inside(parts))
    if isinstance(condition, Number):
        return bool(condition.value)
    assume(
        condition,
        f"a list does not have {linear(second)} items" if isinstance(second, Number) else message,
        parts,
        None if isinstance(second, Number) else Limit.INEXACT,
    )
    if _guard.get() is None:
        identify(gap)
    return True


def is_no_longer(width: Length, other: Length) -> bool:
    """For a padded list that is cut to the width of another: it is taken to lose nothing."""
    if [len(_widths(width - other, sign)) for sign in (1, -1)] != [1, 1]:
        return False
    first, second = alone(node_of(width)), alone(node_of(other))
    if not isinstance(first, Count) or not isinstance(second, Count):
        return False
    assume(scalars.integer("less_equal", first, second), "a list is cut to the width of a shorter one", (), Limit.BATCH)
    return True


def _widths(gap: Length, sign: int) -> list[Length]:
    """If it is made of nothing but the widths of padded lists: those with this sign."""
    terms = [(sizes.polynomial({monomial: 1}), factor) for monomial, factor in sizes.terms_of(gap)]
    is_width = [isinstance(atom := sizes.only_atom(term), Fold) and atom.monoid.name == "max" for term, _ in terms]
    return (
        [term for term, factor in terms if factor == sign]
        if all(is_width) and {abs(f) for _, f in terms} == {1}
        else []
    )


def _is_total(length: Length) -> bool:
    return any(isinstance(atom, Fold) and atom.monoid.name == "sum" for atom in sizes.atoms_of(length))


def identify(gap: Length) -> None:
    """Spell the newest atom of a polynomial that is 0 by the others, so that all that is built on them is equal too."""
    monomial, factor = max(sizes.terms_of(gap), default=((), 0))
    if len(monomial) == 1 and abs(factor) == 1 and not isinstance(newest := sizes.atom(monomial[0]), Var):
        rest = sizes.polynomial({monomial: 1}) - gap * factor
        if isinstance(rest, int) or not set(sizes.atoms_of(rest)) <= set(postorder([newest])):
            sizes.aliases()[monomial[0]] = node_of(rest)
            forget_conclusions()


def for_own_row(condition: Node, truth: bool = True, depth: int = _DEEPEST_CONDITION) -> Node:
    """What a condition on the whole batch, if it has this truth, says of one row."""

    def part(operand: Node, is_true: bool = truth) -> Node:
        return for_own_row(operand, is_true, depth - 1)

    if not reads_batch(condition):
        return condition if truth else scalars.negated(condition)
    universal = "min" if truth else "max"
    match condition:
        case _ if not depth:
            pass
        case Apply("logical_not", (operand,)):
            return part(operand, not truth)
        case Apply("logical_and" | "logical_or" as op, operands):
            return (scalars.all_of if (op == "logical_and") == truth else scalars.any_of)(*map(part, operands))
        case Apply("select", (test, then, otherwise)) if not reads_batch(test):
            return scalars.select(test, part(then), part(otherwise), "bool")
        case Apply("less" | "less_equal" | "greater" | "greater_equal" as op, operands):
            # Where the greatest of all is below a limit, each is.
            extremes = ("max", "min") if op.startswith("less") == truth else ("min", "max")
            for side, (operand, name) in enumerate(zip(operands, extremes, strict=True)):
                other = operands[1 - side]
                if isinstance(operand, Fold) and operand.monoid.name == name and not operand.var.is_in(other):
                    test = condition.with_operands([*operands[:side], operand.operands[1], *operands[side + 1 :]])
                    return part(Fold(Monoid(universal, "bool"), operand.var, operand.operands[0], test))
                if isinstance(operand, Reduce) and operand.aggregator == name and other.type.is_scalar:
                    test = condition.with_operands([*operands[:side], operand.operands[0], *operands[side + 1 :]])
                    return part(Reduce(test, universal, operand.dimensions))
        case Fold(monoid, var, (count, body)) if monoid.name == universal:
            if var in (ROW, EXAMPLE):
                return part(body) if _covers_rows(count) else scalars.TRUE
            own = alone(count)
            return scalars.TRUE if own is None else simplify(Fold(EVERY, var, own, part(body)))
        case Reduce((operand,), aggregator, names) if aggregator == universal:
            cells = part(operand)
            return Reduce(cells, "min", kept) if (kept := [n for n in names if n in cells.type.names]) else cells
    return scalars.TRUE


def _covers_rows(count: Node) -> bool:
    return any(linear(count) == loop.length for loop in (BATCH, EXAMPLES, *row_loops().values()))
