"""The backward sweep, with one case for each primitive."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tf2rank.errors import ExpressionError
from tf2rank.ir import nodes as ir
from tf2rank.ir.forests import Forest
from tf2rank.ir.nodes import Node, Number, Parameter
from tf2rank.ir.walk import postorder, substitute
from tf2rank.passes.gradient import calls, shapes
from tf2rank.passes.gradient.reductions import of_reduce
from tf2rank.passes.gradient.totals import Branch, Total
from tf2rank.passes.patterns import Product
from tf2rank.passes.view import View


def gradients(of: Node, wrt: Sequence[Node]) -> list[Node]:
    """The derivative of a scalar with respect to each cell of each node, in that node's dimensions.

    A label that a mapped gradient lacks stands for zero.
    """
    if not of.type.is_scalar:
        raise ExpressionError(f"only a number has a gradient, not {of.type}; choose one of its cells")
    return _pulled_back(of, Number(1), wrt)


def differentiable_operands(node: Node) -> Sequence[Node]:
    """The operands in which a small change can move the node. It follows the others only in jumps."""
    match node:
        case ir.Call(function, operands):
            return operands if function in calls.UNARY or function in calls.BINARY else ()
        case ir.If(operands):
            return operands[1:]
        case ir.Slice():
            return node.operands[:1]
        case ir.Map(operands, body) | ir.MapSubspaces(operands, body):
            moving = postorder([body])
            return [o for i, o in enumerate(operands) if body in _moved_by(_parameters(moving, i), moving)]
        case ir.Member() | ir.CellOrder() | ir.Reduce(_, "count", _) | Forest():
            return ()
        case ir.Cast() if node.type.cell == "int8":
            return ()
    return node.operands


def _moved_by(sources: Sequence[Node], order: Sequence[Node]) -> set[Node]:
    moved = set(sources)
    for node in order:
        if not moved.isdisjoint(node.operands) and not moved.isdisjoint(differentiable_operands(node)):
            moved.add(node)
    return moved


def _parameters(nodes: Sequence[Node], position: int) -> list[Node]:
    return [node for node in nodes if isinstance(node, Parameter) and node.position == position]


def _pulled_back(root: Node, back: Node, wrt: Sequence[Node]) -> list[Node]:
    """The gradients of `wrt`, given that of the root."""
    order = postorder([root])
    sweep = _Sweep(_moved_by(wrt, order), set(wrt))
    sweep.add(root, back, None)
    found = sweep.run([node for node in order if not node.free])
    return [found[node] if node in found else shapes.full_like(node, 0) for node in wrt]


def _of_lambda(body: Node, position: int, back: Node) -> Node:
    """The gradient of a parameter, which may be several nodes."""
    parts = _pulled_back(body, back, _parameters(postorder([body]), position))
    return sum(parts[1:], parts[0]) if parts else Number(0)


class _Sweep:
    def __init__(self, moved: set[Node], wanted: set[Node]) -> None:
        self.moved = moved
        self.wanted = wanted
        self.totals: dict[Node, Total] = {}

    def add(self, node: Node, back: Node, branch: Branch | None) -> None:
        if node in self.moved:
            self._total(node).parts[branch].append(shapes.fitted(back, node))

    def _total(self, node: Node) -> Total:
        if node not in self.totals:
            self.totals[node] = Total(node)
        return self.totals[node]

    def run(self, order: Sequence[Node]) -> dict[Node, Node]:
        found = {}
        for node in reversed(order):
            if node not in self.totals:
                continue
            with ir.originating_in(node.origin):
                back, branch = self.totals.pop(node).sum(unconditional=node in self.wanted)
                if node in self.wanted:
                    found[node] = back
                if not (node.free and node in self.wanted):
                    self._pass_on(node, back, branch)
        return found

    def _pass_on(self, node: Node, back: Node, branch: Branch | None) -> None:
        if self.moved.isdisjoint(differentiable_operands(node)):
            return
        if isinstance(node, ir.If):
            condition, then, otherwise = node.operands
            self.add(then, back, Branch.inside(branch, condition, is_then=True))
            self.add(otherwise, back, Branch.inside(branch, condition, is_then=False))
        elif isinstance(node, ir.Slice) and node.type.is_scalar and (view := View.of(node)) is not None:
            self._total(view.source).cells[branch][int(view.flat_positions()[0])].append(back)
        else:
            for operand, part in self._parts(node, back):
                self.add(operand, part, branch)

    def _parts(self, node: Node, back: Node) -> Iterator[tuple[Node, Node]]:
        product = Product.of(node)
        if product is not None and not node.operands[0].type.mapped and node.operands[0] not in self.wanted:
            # Straight to the factors, so that each gradient is again a product in one piece.
            pairs = ((product.left, product.right), (product.right, product.left))
            yield from ((factor, back * other) for factor, other in pairs if factor in self.moved)
        elif isinstance(node, ir.Generate):
            yield from self._of_generate(node, back)
        else:
            moving = self.moved.intersection(differentiable_operands(node))
            yield from ((o, _of_operand(node, i, back)) for i, o in enumerate(node.operands) if o in moving)

    def _of_generate(self, node: ir.Generate, back: Node) -> Iterator[tuple[Node, Node]]:
        """Sweep through the body as through scalars. What reaches a value from outside is summed over all cells."""
        view = View.of(node)
        if view is not None:
            yield view.source, shapes.of_view(view, back)
            return
        [body] = node.operands
        inside = postorder([body], skip=lambda part: not part.free or part not in self.moved)
        if any(not part.type.is_scalar or isinstance(part, ir.Reduce) for part in inside):
            raise shapes.no_derivative(node, "computes a tensor for each cell of another")
        reads = [part for part in inside if isinstance(part, ir.Slice)]
        operands = [body, *(operand for part in inside for operand in part.operands)]
        numbers = list(dict.fromkeys(o for o in operands if not o.free and o.type.is_scalar and o in self.moved))

        seed = ir.Slice(back, {name: ir.Index(name, size) for name, size in node.type.indexed.items()})
        sweep = _Sweep(self.moved, {*reads, *numbers})
        sweep.add(body, seed, None)
        found = sweep.run(inside)
        for read in reads:
            if read in found and read.operands[0] in self.moved:
                cells = back if found[read] is seed else ir.Generate(back.type, found[read])
                yield read.operands[0], shapes.of_gather(read, node.type, cells)
        for number in numbers:
            if number in sweep.totals:
                yield number, ir.Generate(back.type, sweep.totals[number].sum(unconditional=True)[0])


def _of_operand(node: Node, position: int, back: Node) -> Node:
    """The gradient of one operand. It may still have dimensions that the operand lacks, and lack some that it has."""
    match node:
        case ir.Call(function, (operand,)):
            return calls.UNARY[function](back, operand, node)
        case ir.Call(function, (left, right)):
            return calls.BINARY[function][position](back, left, right, node)
        case ir.Map((operand,), body):
            return ir.Map([operand, back], _of_lambda(body, 0, Parameter(1)))
        case ir.Map(operands, body):
            return calls.gated(ir.Map(operands, _of_lambda(body, position, Number(1))), back)
        case ir.Merge(operands, body):
            alone = back * shapes.full_like(operands[position], 1)
            together = back * ir.Map(operands, _of_lambda(body, position, Number(1)))
            return ir.Merge([alone, together], Parameter(1))
        case ir.MapSubspaces((operand,), body):
            return _of_blocks(node, body, back)
        case ir.Reduce():
            return of_reduce(node, back)
        case ir.Rename(_, names):
            return ir.Rename(back, {new: old for old, new in names.items()})
        case ir.Concat():
            return shapes.of_concat(node, back, position)
        case ir.Slice():
            return shapes.of_slice(node, back)
        case ir.Create():
            return _cell_of(back, node, position)
        case ir.Cast() | ir.FilterSubspaces():
            return back
    raise shapes.no_derivative(node, f"is a {type(node).__name__}")


def _of_blocks(node: Node, body: Node, back: Node) -> Node:
    """A lambda has one tensor to work on, so it can take the gradient back only where it does not need its input."""
    block_type = back.type.without(back.type.mapped)
    placeholder = ir.Input("gradient", block_type)
    result = _of_lambda(body, 0, placeholder)
    if _parameters(postorder([result]), 0):
        raise shapes.no_derivative(node, "applies a function that is not linear to each block of a mapped tensor")
    return ir.MapSubspaces([back], substitute([result], {placeholder: Parameter(0, block_type)})[0])


def _cell_of(back: Node, node: ir.Create, position: int) -> Node:
    block, cell = divmod(position, node.type.block_size)
    address: dict[str, Node | str] = {
        name: labels[block] for name, labels in zip(node.type.mapped, node.labels, strict=True)
    }
    for name, size in reversed(node.type.indexed.items()):
        cell, index = divmod(cell, size)
        address[name] = Number(index)
    return ir.Slice(back, address)
