"""How long Vespa's C++ engine takes for each node. docs/vespa-speed.md tells how the figures were measured.

The cases follow the engine's own choice between its kernels and its general loops. Times are in nanoseconds.
"""

from tf2rank.ir import nodes as ir
from tf2rank.ir.forests import IN_SET, Forest, Trees
from tf2rank.ir.nodes import Node
from tf2rank.ir.walk import postorder
from tf2rank.passes.patterns import Product, keeps_order
from tf2rank.passes.rules.layout import Roles
from tf2rank.passes.sizes import Sizes

_STEP = 45  # any operation on tensors, with its share of the calls between functions
_SCALAR_STEP = 10
_SLICE = 200

# For each cell.
_VECTORISED, _COPIED, _GENERAL_LOOP, _CALLED, _INTERPRETED = 0.15, 0.6, 1.1, 3.0, 25.0
_FUNCTIONS = dict.fromkeys("+-*/", _VECTORISED) | {"tanh": 30.0, "erf": 20.0, "%": 20.0, "pow": 20.0}
_FUNCTIONS |= dict.fromkeys(("exp", "log", "log10", "sigmoid", "elu", "sqrt", "sin", "cos"), 8.0)
_IN_LAMBDA = 0.4  # an operation in machine code

# For each multiply-add.
_MATRIX_PRODUCT, _VECTOR_PRODUCT = 0.025, 0.075

# For each block of a mapped tensor.
_LOOKUP, _NEW_BLOCK, _SCANNED = 20.0, 50.0, 1.5

SAVED_BY_LABEL = _SLICE + 2 * _STEP  # for each id of a pooled embedding

# A tree: each of its splits in Vespa's fast forest evaluator, or each level on the way down in machine code.
_SPLIT, _LEVEL = 0.55, 7.0

# When the profile is loaded.
_COMPILED_FUNCTION, _COMPILED_SPLIT, _TABLE_SPLIT, _LOADED_CELL, _LOADED_LABEL = 5e6, 6e5, 1e4, 4.0, 150.0


def nanoseconds(node: Node, sizes: Sizes) -> float:
    """Without its operands, but with the product that it sums and with the body of a generate."""
    if node.free:
        return 0
    if isinstance(node, Forest):
        trees = node.trees
        tests = int(trees.depths.sum()) * _LEVEL * _width(trees) if trees.sets else len(trees.splits) * _SPLIT
        return tests + (len(trees.roots) - 1) * _SCALAR_STEP
    if isinstance(node, ir.Input):
        return _STEP + sizes.blocks(node) * _NEW_BLOCK if node.type.mapped else _SCALAR_STEP
    if not node.operands:
        return 0
    if isinstance(node, ir.If) or all(part.type.is_scalar for part in (node, *node.operands)):
        return _SCALAR_STEP + (_of_lambda(node.body) + _STEP if isinstance(node, ir.Map) else 0)
    if (product := Product.of(node)) is not None:
        return _STEP + _of_product(node, product, sizes)
    if isinstance(node, ir.Slice) and node.type.is_scalar:
        return 2 * _SCALAR_STEP + _of_labels(node, sizes)
    return _STEP + _of_cells(node, sizes) + _of_labels(node, sizes)


def is_fused(node: Node) -> bool:
    """Whether the node sums a product that Vespa never stores."""
    product = Product.of(node)
    if product is None:
        return False
    left, right = product.left.type, product.right.type
    if left.mapped or right.mapped:
        return True
    roles = Roles.of(node)
    return (node.type.is_scalar and left.dimensions == right.dimensions) or bool(roles and roles.fits_a_kernel())


def is_table(generate: ir.Generate) -> bool:
    """Whether Vespa works out at load time where each cell comes from."""
    [body] = generate.operands
    is_slice = isinstance(body, ir.Slice) and not body.operands[0].free and not body.operands[0].type.mapped
    indexes = postorder(body.operands[1:] if is_slice else [body])
    return not any(isinstance(part, ir.Slice | ir.Reduce) or part.side for part in indexes)


def loading_nanoseconds(node: Node, sizes: Sizes) -> float:
    match node:
        case Forest():
            return len(node.trees.splits) * (_COMPILED_SPLIT * _width(node.trees) if node.trees.sets else _TABLE_SPLIT)
        case ir.Constant():
            return sizes.cells(node) * _LOADED_CELL + sizes.blocks(node) * len(node.type.mapped) * _LOADED_LABEL
        case ir.Generate() | ir.WithLambda():
            return _COMPILED_FUNCTION
    return 0


def _width(trees: Trees) -> float:
    """How much more than a plain split an average one costs, where a set of categories takes many bit masks."""
    sets = (trees.sets[int(number)] for number in trees.splits["threshold"][trees.splits["test"] == IN_SET])
    masks = sum(min(max(values) - min(values), 50 * len(values)) // 100 for values in sets if values)
    return 1 + masks / len(trees.splits)


def _of_product(node: Node, product: Product, sizes: Sizes) -> float:
    joined, (left, right) = node.operands[0], (product.left.type, product.right.type)
    cells = sizes.cells(joined)
    if joined.type.mapped:
        is_lookup = not node.type.mapped and not (left.indexed and right.indexed)
        last = {list(side.indexed)[-1] if side.indexed else None for side in (left, right)}
        if len(last) == 1 and (inner := last.pop()) in product.summed:  # a dot product for each cell of the result
            arithmetic = cells * (_VECTORISED + _SCALAR_STEP / left.indexed[inner])
        else:
            arithmetic = cells * (_VECTORISED if is_lookup else _GENERAL_LOOP)
        return arithmetic + _of_matching(joined, sizes) + (sizes.blocks(node) * _NEW_BLOCK if node.type.mapped else 0)
    if not is_fused(node):
        return _STEP + cells * (_of_join(joined) + _VECTORISED)
    if left.cell != right.cell:
        return cells * _GENERAL_LOOP
    is_matrix = len(left.names) > 1 and len(right.names) > 1
    return _STEP + cells * (_MATRIX_PRODUCT if is_matrix else _VECTOR_PRODUCT) * (1 + (left.cell == "double"))


def _of_join(node: Node) -> float:
    """The loop is a simple one if the smaller operand's dimensions are the first or last of the larger's."""
    small, large = sorted((list(part.type.indexed) for part in (node.operands[0], node.operands[-1])), key=len)
    is_simple = small in (large[: len(small)], large[len(large) - len(small) :]) or set(small).isdisjoint(large)
    return _VECTORISED if is_simple else _GENERAL_LOOP


def _of_lambda(body: Node) -> float:
    calls = [part.function for part in postorder([body]) if isinstance(part, ir.Call)]
    return _CALLED + sum(_CALLED if name == "floor" else max(_FUNCTIONS.get(name, 0), _IN_LAMBDA) for name in calls)


def _of_cells(node: Node, sizes: Sizes) -> float:
    cells = sizes.cells(node)
    match node:
        case (
            ir.Call("pow", (_, ir.Number(2 | 3))) | ir.Cast() | ir.Map(_, ir.Call("/", (ir.Number(1), ir.Parameter())))
        ):
            return cells * 2 * _VECTORISED
        case ir.Call(function):
            return cells * max(_FUNCTIONS.get(function, _CALLED), _of_join(node))
        case ir.Map(_, body) | ir.Merge(_, body):
            return cells * _of_lambda(body)
        case ir.MapSubspaces((source,), body) | ir.FilterSubspaces((source,), body):
            inside = postorder([body])
            inner_sizes = Sizes(inside)
            return sizes.blocks(source) * sum(nanoseconds(part, inner_sizes) for part in inside)
        case ir.Reduce((source,), aggregator, _):
            return sizes.cells(source) * (_COPIED if aggregator == "avg" or node.type.is_scalar else _VECTORISED)
        case ir.Rename((source,), names):
            return 0 if keeps_order(source, names) else cells * _COPIED
        case ir.Generate() if is_table(node):
            return cells * _COPIED
        case ir.Generate():
            return cells * _INTERPRETED * sum(1 for part in postorder(node.operands) if part.free and part.operands) * 2
        case ir.Slice():
            return _SLICE + cells * _COPIED
        case ir.Member() | ir.CellOrder():
            return cells * _INTERPRETED
    return cells * _COPIED


def _of_labels(node: Node, sizes: Sizes) -> float:
    sources = [operand for operand in node.operands if operand.type.mapped]
    if isinstance(node, ir.Slice) and sources:
        return _LOOKUP + (sizes.blocks(sources[0]) * _SCANNED if node.type.mapped else 0)
    if isinstance(node, ir.Reduce) and node.type.mapped and node.type.mapped != sources[0].type.mapped:
        return sizes.blocks(sources[0]) * _NEW_BLOCK
    if len(sources) == 2:
        return _SLICE + _of_matching(node, sizes) + sizes.blocks(node) * _NEW_BLOCK / 2
    return sizes.blocks(node) * _NEW_BLOCK if isinstance(node, ir.FilterSubspaces) else 0


def _of_matching(join: Node, sizes: Sizes) -> float:
    """Vespa takes the smaller operand's blocks in turn. It scans the other for each, unless it has a whole address."""
    small, large = sorted(join.operands, key=sizes.blocks)
    shared = set(small.type.mapped) & set(large.type.mapped)
    if not shared:
        return 0
    return sizes.blocks(small) * (_LOOKUP if len(shared) == len(large.type.mapped) else sizes.blocks(large) * _SCANNED)
