"""Between a dense tensor's dimensions and loops: `pick` opens a dimension at a position, and `stack` closes it.

Index arithmetic is often done on whole tensors. A pick is pushed down through it, so that the terms can cancel.
"""

from collections.abc import Sequence

import numpy as np

from tf2rank.hir import scalars
from tf2rank.hir.dtypes import FLOATS, cell_of
from tf2rank.hir.integer_ops import OP_OF
from tf2rank.hir.intervals import interval
from tf2rank.hir.memo import Memo
from tf2rank.hir.nodes import Apply, Opaque, Pick, Provided, Stack, Unwrapped, Var, is_symbolic, joint_dims, reads_batch
from tf2rank.hir.padding import without_margin
from tf2rank.hir.proofs import Scope, scope_of
from tf2rank.hir.rewriting import applied, choose, rebuild, rule, simplify, tidied
from tf2rank.hir.sizes import linear
from tf2rank.ir import build
from tf2rank.ir.nodes import Call, Cast, Concat, Constant, Create, Generate, If, Index, Node, Number, Rename, Slice
from tf2rank.ir.walk import postorder

_MOST_CASES = 16
_DEEPEST_PUSH = 60
_picked: Memo[tuple[Node, str, Node, Scope], Node] = Memo(depends_on_assumptions=True)

_INTEGER_OPS = OP_OF | {"%": "floor_mod", "/": "floor_div"}  # of positions, which are not negative


def pick(tensor: Node, dim: str, position: Node, dtype: str, scope: Scope | None = None, depth: int = 0) -> Node:
    if dim not in tensor.type.names:
        return tensor
    scope = scope or scope_of()
    if reads_batch(tensor) and not position.side and position.type.dimensions and dim not in position.type.names:
        name, size = next(iter(position.type.indexed.items()))  # cell by cell, so that rows can be told apart
        var = Var(size)
        part, place = pick(tensor, name, var, dtype, scope), pick(position, name, var, "int64", scope)
        return stack(name, var, Number(size), pick(part, dim, place, dtype, scope), dtype, scope)
    if (key := (tensor, dim, position, scope)) not in _picked():
        is_pushed = position.type.is_scalar and depth < _DEEPEST_PUSH
        pushed = _pushed(tensor, dim, position, dtype, scope, depth + 1) if is_pushed else None
        if pushed is None and isinstance(position, Number) and 0 <= position.value < tensor.type.indexed[dim]:
            pushed = tidied(Slice(tensor, {dim: position}))
        _picked()[key] = Pick(tensor, dim, position, dtype) if pushed is None else pushed
    return _picked()[key]


def _pushed(tensor: Node, dim: str, position: Node, dtype: str, scope: Scope, depth: int) -> Node | None:
    def below(operand: Node, own: str = dtype, name: str = dim, at: Node = position) -> Node:
        return pick(operand, name, at, own, scope, depth)

    is_open = isinstance(position, Number) or reads_batch(tensor)
    match tensor:
        case Stack(name, var, (_, body)) if name == dim:
            return simplify(body, scope, {var: position})
        case Constant(constant) if len(tensor.type.names) == 1 and dtype not in FLOATS:
            cells = constant.cells
            if (np.diff(cells) == (step := cells[1] - cells[0])).all() and (step == 0 or dtype != "bool"):
                line = scalars.integer("add", scalars.integer("multiply", position, int(step)), int(cells[0]))
                return simplify(line, scope)
        case Call("*", (operand, Constant(ones))) if not any(ones.cells.strides) and ones.cells.flat[0] == 1:
            return below(operand)
        case _ if (
            not is_symbolic(tensor)
            and not _is_spread_constant(tensor, dim)
            and not (is_open and isinstance(tensor, Concat | Create))
        ):
            return None
        case Stack(name, var, (count, body)):
            return stack(name, var, count, below(body), dtype, scope)
        case Apply() if dtype not in FLOATS or reads_batch(tensor):
            return rebuild(tensor, list(map(below, tensor.operands, tensor.dtypes)), scope)
        case Provided() | Opaque():
            return rebuild(tensor, list(map(below, tensor.operands, (dtype, "bool"))), scope)
        case Cast((operand,)) if dtype not in FLOATS:
            return below(operand)
        case Rename((operand,), names):
            old = next((old for old, new in names.items() if new == dim), dim)
            return build.rename(below(operand, name=old), names)
        case Concat(operands, name) if is_open and name != dim:
            rest = {other: size for other, size in tensor.type.indexed.items() if other not in (dim, name)}
            dims = [rest | {name: size} if (size := each.type.indexed.get(name)) else rest for each in operands]
            parts = [
                build.broadcast(below(each), own, cell_of(dtype)) for each, own in zip(operands, dims, strict=True)
            ]
            return build.concat(parts, name, cell_of(dtype))
        case Concat((left, right)) if is_open:
            size = left.type.indexed.get(dim, 1)
            is_left = simplify(scalars.integer("less", position, size), scope)
            further = simplify(scalars.integer("subtract", position, size), scope)
            if isinstance(is_left, Number):
                return below(left) if is_left.value else below(right, at=further)
            return choose(is_left, below(left), below(right, at=further), dtype, scope)
        case Create(cells) if is_open and len(tensor.type.names) == 1:
            if isinstance(position, Number):
                return cells[int(position.value)] if 0 <= position.value < len(cells) else None
            return _by_cases(position, cells, dtype, scope)
        case Generate((Slice() as view,)) if dtype not in FLOATS or reads_batch(tensor):
            return _through_view(tensor, view, dim, position, dtype, scope)
    return None


def _is_spread_constant(node: Node, dim: str, depth: int = 6) -> bool:
    """Whether exact arithmetic has the dimension only from constants, as a mask that is made from a length has."""
    if dim not in node.type.names or isinstance(node, Constant) or (isinstance(node, Stack) and node.dim == dim):
        return True
    if isinstance(node, Rename):
        dim = next((old for old, new in node.names.items() if new == dim), dim)
    is_exact = isinstance(node, Rename | Unwrapped) or (isinstance(node, Apply) and node.dtypes[-1] not in FLOATS)
    return is_exact and depth > 0 and all(_is_spread_constant(operand, dim, depth - 1) for operand in node.operands)


def _through_view(tensor: Node, view: Slice, dim: str, position: Node, dtype: str, scope: Scope) -> Node:
    others = {name: Var(size) for name, size in tensor.type.indexed.items() if name != dim}
    node = view.operands[0]
    for name, address in view.address.items():
        assert isinstance(address, Node)
        node = pick(node, name, simplify(_as_integers(address, {**others, dim: position}), scope), dtype, scope)
    for name, var in others.items():
        node = stack(name, var, Number(tensor.type.indexed[name]), node, dtype, scope)
    return node


def _as_integers(address: Node, positions: dict[str, Node]) -> Node:
    """A view's address, which `ir` computes in doubles."""
    done: dict[Node, Node] = {}
    for node in postorder([address]):
        operands = [done[operand] for operand in node.operands]
        match node:
            case Index(name):
                done[node] = positions[name]
            case Call(function):
                done[node] = operands[0] if function == "floor" else scalars.integer(_INTEGER_OPS[function], *operands)
            case If():
                done[node] = scalars.select(*operands[:3])  # type: ignore[arg-type]
            case Slice():
                done[node] = pick(operands[0], operands[0].type.names[0], operands[1], "int64")
            case _:
                done[node] = node
    return done[address]


def _by_cases(position: Node, cases: Sequence[Node], dtype: str, scope: Scope) -> Node:
    result = cases[-1]
    for number in reversed(range(len(cases) - 1)):
        result = choose(scalars.integer("equal", position, number), cases[number], result, dtype, scope)
    return result


def by_cases(var: Var, node: Node, dtype: str, scope: Scope) -> Node:
    """Where a short loop interleaves several batches, each of its turns may stay within its own row."""
    if not reads_batch(node) or not var.is_in(node) or (var.limit or np.inf) > _MOST_CASES:
        return node
    cases = [
        simplify(node, scope.assuming(scalars.integer("equal", var, number)), {var: Number(number)})
        for number in range(var.limit or 0)
    ]
    if len(set(map(linear, cases))) == 1:
        return cases[0]
    return node if any(map(reads_batch, cases)) else _by_cases(var, cases, dtype, scope)


def stack(dim: str, var: Var, count: Node, body: Node, dtype: str, scope: Scope | None = None) -> Node:
    """The body is simplified already."""
    body = by_cases(var, body, dtype, scope or scope_of())
    if not var.is_in(body):
        return body
    size = linear(count)
    assert isinstance(size, int)
    match body:
        case Pick((tensor, position), old) if position is var and not var.is_in(tensor):
            if tensor.type.indexed[old] == size:
                return build.rename(tensor, {old: dim})
    if not body.side and size <= _MOST_CASES**2 and dtype not in FLOATS and body.free & var.names == {var.name}:
        cells = [] if reads_batch(body) else [simplify(body, None, {var: Number(place)}) for place in range(size)]
        if cells and all(isinstance(cell, Number | Constant) for cell in cells):
            cells = [build.broadcast(cell, body.type.indexed, cell_of(dtype)) for cell in cells]
            return tidied(build.concat(cells, dim, cell_of(dtype)))
    return Stack(dim, var, count, body, dtype)


@rule(Stack)
def _stacked(node: Stack, operands: Sequence[Node], scope: Scope) -> Node:
    found = stack(node.dim, node.var, operands[0], operands[1], node.dtype, scope)
    return node if isinstance(found, Stack) and found.operands == node.operands else found


@rule(Pick)
def _pick(node: Pick, operands: Sequence[Node], scope: Scope) -> Node:
    found = pick(operands[0], node.dim, operands[1], node.dtype, scope)
    return node if isinstance(found, Pick) and found.operands == node.operands else found


def lists_counts(node: Node) -> bool:
    """Whether it lists a few positions or lengths, which the prover can follow only one by one."""
    is_short = isinstance(node, Create) and len(node.operands) <= 4 and node.type.cell == "double"
    return is_short and all(interval(cell).is_count for cell in node.operands)


@rule(Apply)
def _applied(node: Apply, operands: Sequence[Node], scope: Scope) -> Node:
    """Arithmetic on indexes into the batch is done cell by cell."""
    dims = joint_dims(each for each in operands if reads_batch(each) or (is_symbolic(each) and lists_counts(each)))
    if node.op == "select":
        dims = operands[0].type.indexed if any(map(reads_batch, operands)) else {}
    if dims and (node.dtype not in FLOATS or node.op == "select"):
        dim, size = next(iter(dims.items()))
        var = Var(size)
        cells = [pick(each, dim, var, own, scope) for each, own in zip(operands, node.dtypes, strict=True)]
        if not any(isinstance(cell, Pick) and reads_batch(cell.operands[0]) for cell in cells):
            body = simplify(scalars.apply(node.op, cells, node.dtypes, node.dtype, **node.options), scope)
            return stack(dim, var, Number(size), body, node.dtype, scope)
    return without_margin(applied(node, operands, scope), scope)
