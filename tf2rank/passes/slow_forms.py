"""The forms that are left in an optimised program and that cost Vespa far more than their size suggests."""

from tf2rank.errors import ConversionError
from tf2rank.ir.nodes import Call, Generate, MapSubspaces, Node, Side
from tf2rank.ir.walk import postorder
from tf2rank.limits import MAX_TEMPORARY_BYTES
from tf2rank.passes.cost import Cost
from tf2rank.passes.patterns import Layer, Product
from tf2rank.passes.timing import is_fused, is_table

# In microseconds. Less is not worth a warning.
_NOTABLE_PER_DOCUMENT, _NOTABLE_PER_QUERY = 8, 5000
_NOTABLE_LIST_WORK = 200
_NOTABLE_BYTES = 1 << 25
_FEWEST_STEPS = 4


def slow_forms(cost: Cost) -> list[str]:
    """A warning for each TensorFlow node that has such a form."""
    warnings: dict[str, str] = {}
    for node, time in cost.microseconds.items():
        is_per_document = bool(node.side & Side.DOCUMENT)
        if time >= (_NOTABLE_PER_DOCUMENT if is_per_document else _NOTABLE_PER_QUERY) and (
            why := _why_slow(node, cost)
        ):
            each = "document" if is_per_document else "query"
            warnings.setdefault(
                node.origin, f"{_name(node)} {why}: about {time:,.0f} µs for each {each}. {_remedy(node)}"
            )
    for node, size in cost.temporaries.items():
        if size >= _NOTABLE_BYTES:
            warnings.setdefault(node.origin, f"{_holds(node, size)}. {_remedy(node)}")
    return list(warnings.values())


def require_room(cost: Cost) -> None:
    """A content node runs many searches at once, and dies if they do not fit."""
    if (total := sum(cost.temporaries.values())) > MAX_TEMPORARY_BYTES:
        node = max(cost.temporaries, key=cost.temporaries.__getitem__)
        remedy = _remedy(node) if node.side != Side.BOTH else "Make that tensor smaller."
        raise ConversionError(
            f"{_holds(node, cost.temporaries[node])}. With the model's other values that is {total >> 20:,} MiB, and "
            f"the limit is {MAX_TEMPORARY_BYTES >> 20:,} MiB. {remedy}"
        )


def recurrent_layer(cost: Cost) -> Node | None:
    """The last step of a recurrent layer that runs for each document, if there is one."""
    steps: dict[Node, list[Node]] = {}
    for node in cost.order:
        if node.side & Side.DOCUMENT and (layer := Layer.of(node)) and layer.weights.type.block_size > 1:
            steps.setdefault(layer.weights, []).append(node)
    repeated = (same for same in steps.values() if len(same) >= _FEWEST_STEPS)
    return next((last for *others, last in repeated if set(others) & set(postorder([last]))), None)


def _name(node: Node) -> str:
    return f"node {node.origin!r}" if node.origin else "a step"


def _holds(node: Node, size: int) -> str:
    return f"{_name(node)} makes each of Vespa's search threads hold {size >> 20:,} MiB for a {node.type}"


def _remedy(node: Node) -> str:
    if node.side == Side.DOCUMENT:
        return "It depends on the document alone: --precompute can store what the model makes of it."
    if node.side == Side.BOTH:
        return "Rank fewer hits with the model: see --rerank-count."
    return "Compute it before the query is sent, and cut the graph after it with --input."


def _why_slow(node: Node, cost: Cost) -> str | None:
    generate, cells = node.body if isinstance(node, MapSubspaces) else node, round(cost.sizes.cells(node))
    if isinstance(generate, Generate) and not is_table(generate):
        return f"computes {cells:,} cells one at a time"
    if isinstance(node, Call) and node.function == "==" and node.type.block_size > 1:
        return f"builds a one-hot tensor of {cells:,} cells, which only a dense layer straight after it would spare"
    if any(part.type.mapped for part in (node, *node.operands)):
        is_large = cost.microseconds[node] >= _NOTABLE_LIST_WORK
        return (
            f"works on {cost.sizes.cells(node.operands[0] if node.operands else node):,.0f} cells by label"
            if is_large
            else None
        )
    if (product := Product.of(node)) is None:
        return None
    if product.left.type.cell != product.right.type.cell:
        return (
            f"multiplies {product.left.type.cell} with {product.right.type.cell} cells, which Vespa does without BLAS"
        )
    if not is_fused(node):
        products = node.operands[0].type.block_size
        return f"sums {products:,} products that form no matrix product, so Vespa stores them all before it adds them"
    return None
