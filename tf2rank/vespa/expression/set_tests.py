"""A forest's tests of a category, as arithmetic on bit masks, and back.

Vespa's `in` walks the whole set. Here a set is a number with a bit for each category, and the feature becomes the
power of two that moves its bit to just behind the point. The product then rounds up if and only if the bit is set.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import cache

from tf2rank.ir.nodes import Call, If, Member, Node, Number, Parameter, originating_in
from tf2rank.ir.types import SCALAR
from tf2rank.ir.walk import postorder, structure, substitute

ROUNDER = 2.0**52  # adding it rounds a positive double to a whole number

_WORD = 52  # categories in a mask. Its lowest bit is always set, which rules out a tie.
_FIRST = -1  # stands for a missing category


class SetTest(Node):
    """Whether a category is in a set. There is an operand, a power of two, for each of the masks."""

    __slots__ = ("masks",)

    def __init__(self, powers: Sequence[Node], masks: Sequence[int]) -> None:
        super().__init__(SCALAR, tuple(powers))
        self.masks = tuple(masks)

    def with_operands(self, operands: Sequence[Node]) -> Node:
        return SetTest(operands, self.masks)

    def attributes(self) -> Hashable:
        return self.masks

    def written_out(self) -> Call:
        first, *others = (power * mask for power, mask in zip(self.operands, self.masks, strict=True))
        shifted = sum(others, first)
        return Call(">", shifted + ROUNDER - ROUNDER, shifted)


def as_set_tests(tests: Sequence[Member]) -> dict[Node, Node]:
    """For those that are quicker so."""
    power = cache(_power)
    found: dict[Node, Node] = {}
    for test in tests:
        if not all(value.is_integer() and abs(value) < 2**31 for value in test.values):
            continue
        masks: dict[int, int] = {}
        for value in test.values:
            word, bit = divmod(int(value) - _FIRST, _WORD)
            masks[word] = masks.get(word, 1) | 2 << bit
        if len(masks) + 1 < len(test.values):
            with originating_in(test.origin):
                powers = [power(test.operands[0], word * _WORD + _FIRST) for word in masks]
                found[test] = SetTest(powers, list(masks.values()))
    return found


def _power(category: Node, first: int) -> Node:
    """0 for a category that another mask has."""
    is_here = Call("==", Call("floor", category), category) * (category >= first) * (category < first + _WORD)
    return If(is_here, Call("ldexp", Number(1), category * -1 + (first - 2)), Number(0))


def as_memberships(root: Node) -> Node:
    """A parsed function with `Member` nodes again, which all analyses of trees know."""
    category_of = cache(_category_of)
    members: dict[Node, Node] = {}

    def is_replaced(node: Node) -> bool:
        if member := _membership(node, category_of):
            members[node] = member
        return member is not None

    postorder([root], skip=is_replaced)
    return substitute([root], members)[0]


def _membership(node: Node, category_of: Callable[[Node], tuple[Node, int] | None]) -> Node | None:
    match node:
        case Call(">", (Call("-", (Call("+", (shifted, Number(up))), Number(down))), again)) if up == down == ROUNDER:
            terms = _terms(shifted)
        case _:
            return None
    words = [word for power, _ in terms if (word := category_of(power))]
    if terms != _terms(again) or not 0 < len(terms) == len(words) == len({first for _, first in words}):
        return None
    if any(category is not words[0][0] for category, _ in words):
        return None
    firsts = [(first, mask) for (_, first), (_, mask) in zip(words, terms, strict=True)]
    with originating_in(node.origin):
        return Member(words[0][0], [first + bit for first, mask in firsts for bit in range(_WORD) if mask & 2 << bit])


def _terms(total: Node) -> list[tuple[Node, int]]:
    """Each power with its mask, or nothing if the sum is anything else."""
    terms, waiting = [], [total]
    while waiting:
        match waiting.pop():
            case Call("+", operands):
                waiting += reversed(operands)
            case Call("*", (power, Number(mask))) if mask % 2 == 1 and 0 < mask < 2 << _WORD:
                terms.append((power, int(mask)))
            case _:
                return []
    return terms


def _category_of(power: Node) -> tuple[Node, int] | None:
    match power:
        case If((_, Call("ldexp", (_, Call("+", (Call("*", (category, _)), Number(offset))))), _)):
            first, stand_in = offset + 2, Parameter(0)
            if (first - _FIRST) % _WORD == 0:
                expected = structure([_power(stand_in, int(first))])
                if structure(substitute([power], {category: stand_in})) == expected:
                    return category, int(first)
    return None
