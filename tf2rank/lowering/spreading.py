"""What loops become, and the dense operations on operands that have gained the loops' dimensions."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from tf2rank.encoding.interface import POSITION, Step
from tf2rank.hir.axes import Loop, inside
from tf2rank.hir.nodes import Binder, Typed, Var, joint_dims, loop_names
from tf2rank.hir.proofs import Scope
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.rewriting import simplify
from tf2rank.ir import build
from tf2rank.ir.forests import Forest
from tf2rank.ir.nodes import Call, Cast, Concat, Create, Generate, If, Map, Node, Reduce, Rename, Side, Slice
from tf2rank.ir.walk import postorder, rebuilt
from tf2rank.lowering.rows import rows_at


@dataclass(frozen=True, eq=False)
class Domain:
    """The turns of a loop, as a list of the encoder's. Within another loop, they are those of all of its turns."""

    parent: Domain | None
    counts: Step
    items: Step  # any list with an item for each turn
    side: Side

    def within(self, other: Domain | None) -> bool:
        domain: Domain | None = self
        while domain is not None and domain is not other:
            domain = domain.parent
        return domain is other


class Binding(NamedTuple):
    """A loop as an indexed dimension of this size, or as a mapped one that has a label for each turn of `carrier`."""

    var: Var
    count: Node  # type: ignore[assignment]
    dim: str
    size: int | None = None
    domain: Domain | None = None
    carrier: Domain | None = None  # the domain itself, or that of a loop inside it


Bindings: TypeAlias = Mapping[str, Binding]  # by the variable's name, outermost first


def key_of(node: Node, bindings: Bindings) -> Hashable:
    return (node, *(each for name, each in bindings.items() if name in node.free)) if bindings else node


def needed_by(node: Node, bindings: Bindings) -> dict[str, Binding]:
    """The loops whose variables the node reads, and those that their lengths depend on."""
    names = set(loop_names(node))
    for name, binding in reversed(list(bindings.items())):
        names |= loop_names(binding.count) if name in names else set()
    return {name: binding for name, binding in bindings.items() if name in names}


def unshadowed(node: Typed, bindings: Bindings) -> Typed:
    """A loop whose variable is that of one around it gets another."""
    if not isinstance(node, Binder) or node.var.name not in bindings:
        return node
    var = Var(node.var.limit)
    return node.with_body(var, node.operands[0], simplify(node.operands[1], None, {node.var: var}))


def with_binding(bindings: Bindings, binding: Binding) -> dict[str, Binding]:
    name = binding.var.name
    return {other: each for other, each in bindings.items() if other != name} | {name: binding}


def scope_in(bindings: Bindings) -> Scope:
    return inside(Loop(binding.var, binding.count) for binding in bindings.values())


def new_dim(bindings: Bindings, is_mapped: bool) -> str:
    names = (f"{POSITION}{number or ''}" if is_mapped else f"s{number}" for number in itertools.count())
    return next(name for name in names if all(binding.dim != name for binding in bindings.values()))


def indexed(var: Var, count: Node, size: int, bindings: Bindings) -> Binding:
    return Binding(var, count, new_dim(bindings, is_mapped=False), size)


def joint_side(sides: Iterable[Side]) -> Side:
    return Side(sum({bit for side in sides for bit in (side & Side.QUERY, side & Side.DOCUMENT)}))


def operands_of(node: Node) -> Sequence[Node]:
    """A view is one operation on the tensor that it reads."""
    return (
        node.operands[0].operands[:1]
        if isinstance(node, Generate) and isinstance(node.operands[0], Slice)
        else node.operands
    )


def spread(node: Node, operands: Sequence[Node]) -> Node:
    """The operation for each position along the dimensions that its operands have gained."""
    olds = operands_of(node)
    if isinstance(node, Generate) and olds is not node.operands:
        view = node.operands[0]
        assert isinstance(view, Slice)
        if operands[0] is olds[0]:
            return node
        return build.view(operands[0], node.type.indexed, lambda _: view.address)  # type: ignore[arg-type,return-value]
    if all(new.type.dimensions == old.type.dimensions for new, old in zip(operands, olds, strict=True)):
        return rebuilt(node, operands)
    match node:
        case If():
            return build.select(
                build.cast(operands[0], operands[1].type.cell if operands[1].type.dimensions else "float"),
                *operands[1:],
            )
        case Forest():  # Vespa has no forests of tensors
            done = dict(zip(olds, operands, strict=True))
            trees = node.nested_ifs()
            for part in postorder(trees, skip=set(olds).__contains__):
                done[part] = spread(part, [done[operand] for operand in part.operands])
            return sum((done[tree] for tree in trees[1:]), done[trees[0]])
        case Reduce(_, aggregator, dims):
            return build.reduce(operands[0], aggregator, [name for name in dims if name in operands[0].type.names])
        case Concat() | Create():
            (dim,) = [node.dimension] if isinstance(node, Concat) else node.type.names
            gained = {name: size for name, size in joint_dims(operands).items() if name not in node.type.names}
            return build.concat(
                [build.broadcast(each, gained, node.type.cell) for each in operands], dim, node.type.cell
            )
        case Slice() if any(position.type.dimensions for position in operands[1:]):
            result = operands[0]
            for name, position in zip(node.address, operands[1:], strict=True):
                result = rows_at(result, name, position)
            return result
        case Call() | Map() | Cast() | Rename() | Slice():
            return rebuilt(node, operands)
    raise Refusal("it runs a forest for each item of a list, and a forest in Vespa runs once. Pool the list first.")
