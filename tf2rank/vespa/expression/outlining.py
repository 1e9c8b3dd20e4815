"""Chooses the nodes that become functions.

Vespa shares, hoists out of the per-document work and compiles only whole functions, and it matches its fast
patterns only within one. So where the cuts fall decides the speed, and also how the text reads.
"""

from collections.abc import Collection, Sequence

from tf2rank.ir.forests import Forest
from tf2rank.ir.nodes import Call, Generate, If, Member, Node, Number, Reduce, Side, Slice
from tf2rank.vespa.expression.forests import is_sum_of_trees, is_tree_test, operation_count
from tf2rank.vespa.expression.names import layer_of
from tf2rank.vespa.expression.portable import is_scalar_operation
from tf2rank.vespa.expression.set_tests import SetTest

# Deploy's time doubles with each tensor function inside another, and parsers recurse on parentheses.
MAX_TENSOR_NESTING = 10
MAX_NESTING = 100

# Calling a function costs about as much as interpreting this many scalar operations.
CALL_COST = 3


def choose_functions(roots: Sequence[Node], order: Sequence[Node], sparing: bool) -> set[Node]:
    """The nodes to name. With `sparing`, only those that must be, which keeps the chain of functions short."""
    cuts = {root for root in roots if root.operands}
    _cut_shared(order, cuts)
    if not sparing:
        _cut_scalar_stretches(order, cuts)
    _cut_layers_and_nesting(order, cuts, at_layers=not sparing)
    return cuts


def _is_summed_product(operand: Node, user: Node) -> bool:
    is_sum = isinstance(user, Reduce) and user.aggregator == "sum"
    return is_sum and isinstance(operand, Call) and operand.function == "*"


def _cut_shared(order: Sequence[Node], cuts: set[Node]) -> None:
    """Cut what would be computed more than once: for each use, for each cell, or for each document."""
    uses: dict[Node, int] = {}
    summed: set[Node] = set()
    repeated: set[Node] = set()  # read by something that is itself written more than once
    for node in reversed(order):
        if not node.operands or isinstance(node, SetTest):
            continue
        copies = uses.get(node, 1)
        if copies > 1 and not node.free and (node not in summed or node in repeated):
            cuts.add(node)
        if node in cuts:
            copies = 1
        if isinstance(node, Forest):
            _cut_features(node, cuts)
        for operand in node.operands:
            if not operand.operands or isinstance(operand, SetTest):
                continue
            uses[operand] = uses.get(operand, 0) + copies
            if copies > 1:
                repeated.add(operand)
            if _is_summed_product(operand, node):
                summed.add(operand)
            elif not operand.free and (is_sum_of_trees(operand) or _must_be_named(operand, node)):
                cuts.add(operand)


def _cut_features(forest: Forest, cuts: set[Node]) -> None:
    """Vespa recognises a tree only if it is written in one piece, and has no tensors in it."""
    for feature, count in forest.uses():
        if isinstance(feature, SetTest):
            cuts.update(feature.operands)
        elif feature.operands and (count > 1 or not is_scalar_operation(feature) or feature.side != forest.side):
            cuts.add(feature)


def _must_be_named(operand: Node, user: Node) -> bool:
    if user.free or isinstance(user, Generate):
        return True
    if isinstance(user, Slice) and isinstance(operand, Slice) and operand is user.operands[0]:
        return True
    if all(isinstance(part, Number) for part in operand.operands):
        return False  # worked out once, when the profile is loaded
    return operand.side != user.side and operand.side in (Side.CONSTANT, Side.QUERY)


def _cut_scalar_stretches(order: Sequence[Node], cuts: set[Node]) -> None:
    """Set scalar arithmetic apart from tensor work, since only a function without tensors becomes machine code."""
    inside: set[Node] = set()
    for node in reversed(order):
        if node in inside or node.free or not is_scalar_operation(node):
            continue
        operations, from_tensors = 0, []
        pending = [node]
        while pending:
            part = pending.pop()
            operations += operation_count(part)
            for operand in part.operands:
                if not operand.operands or operand in cuts or operand in inside:
                    continue
                if is_scalar_operation(operand):
                    inside.add(operand)
                    pending.append(operand)
                else:
                    from_tensors.append(operand)
        is_condition = is_tree_test(node)
        if not is_condition and operations > CALL_COST * (len(from_tensors) + (node not in cuts)):
            cuts.update([node, *from_tensors])


def _cut_layers_and_nesting(order: Sequence[Node], cuts: set[Node], at_layers: bool) -> None:
    # For each node that is not named: how deep its text nests, and how deep the tensor functions in it do.
    nesting: dict[Node, tuple[int, int]] = {}
    for node in order:
        if not node.operands:
            continue
        depth = tensor_depth = 0
        for operand in node.operands:
            if operand not in nesting or operand in cuts:
                continue
            below, tensors_below = nesting[operand]
            if not operand.free and not _is_summed_product(operand, node):
                too_deep = below >= MAX_NESTING or tensors_below >= MAX_TENSOR_NESTING
                if too_deep or (at_layers and _ends_a_layer(operand, node, below, tensors_below)):
                    cuts.add(operand)
                    continue
            depth, tensor_depth = max(depth, below), max(tensor_depth, tensors_below)
        nesting[node] = (
            depth + (1 + int(node.trees.depths.max()) if isinstance(node, Forest) else 1),
            tensor_depth + (not isinstance(node, Call | Forest | If | Member | SetTest)),
        )


def _ends_a_layer(operand: Node, user: Node, depth: int, tensor_depth: int) -> bool:
    has_tensor_work = tensor_depth > 0 or not operand.type.is_scalar
    if depth < 2 or not has_tensor_work or (operand.type.is_scalar and isinstance(user, If)):
        return False
    return layer_of(operand.origin) != layer_of(user.origin)


def chain_length(order: Sequence[Node], functions: Collection[Node], roots: Sequence[Node]) -> int:
    """The longest chain of functions that call each other, down from the roots."""
    lengths: dict[Node, int] = {}
    for node in order:
        if not isinstance(node, Number):
            longest = 0
            for operand in node.operands:
                longest = max(longest, lengths.get(operand, 0))
            lengths[node] = longest + (node in functions)
    return max((lengths.get(root, 0) for root in roots), default=0)
