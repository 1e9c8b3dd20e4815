"""Deciding where a cell-by-cell operation on strings and integers runs: in the encoder, in Vespa or in either."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tf2rank.encoding import steps
from tf2rank.encoding.interface import Step
from tf2rank.hir.nodes import Encoded, SameLabel
from tf2rank.hir.values import EXACT_LIMIT
from tf2rank.ir.nodes import Node, Number, Side
from tf2rank.lowering.bounds import bounds
from tf2rank.lowering.recover import exact_step, step_of

# These turn a 64-bit id into something small, for which its lowest bits matter.
_NEED_ALL_BITS = frozenset({"floor_div", "floor_mod", "truncate_div", "truncate_mod", "bitwise_and", "right_shift"})
_HASHES = frozenset({"hash_fast", "hash_strong", "hash_legacy", "cross", "cross_salted", "floor_mod"})


def joint_side(sides: Iterable[Side]) -> Side:
    return Side(sum({bit for side in sides for bit in (side & Side.QUERY, side & Side.DOCUMENT)}))


def side_of(nodes: Sequence[Node]) -> Side:
    return joint_side(node.side for node in nodes)


def _joint_dims(nodes: Sequence[Node]) -> dict[str, int]:
    first = next((node.dims for node in nodes if isinstance(node, Encoded) and node.dims), {})
    return first | {name: size for node in nodes for name, size in node.type.indexed.items()}


def in_encoder(op: str, nodes: Sequence[Node], dtypes: Sequence[str], /, **options: Any) -> Encoded:
    """Apply a pointwise step that only the encoder has."""
    dims = _joint_dims(nodes)
    operands = [
        step_of(node, dtype, dims if node.type.indexed else {}) for node, dtype in zip(nodes, dtypes, strict=True)
    ]
    return Encoded(steps.make(op, *operands, **options), dims, side_of(nodes))


def in_encoder_too(
    op: str, nodes: Sequence[Node], dtypes: Sequence[str], in_vespa: Callable[[], Node], /, **options: Any
) -> Node:
    """Apply an operation that Vespa can do on doubles, and note how the encoder could do it exactly."""
    dims, side = _joint_dims(nodes), side_of(nodes)
    exact = [
        exact_step(node, dtype, dims if node.type.indexed else {}) for node, dtype in zip(nodes, dtypes, strict=True)
    ]
    operands = [step for step in exact if step is not None]
    is_recovered = len(operands) == len(nodes)
    is_equality = op in ("equal", "not_equal")
    if side == Side.BOTH and is_equality and is_recovered and all(map(_exceeds_doubles, operands)):
        same = SameLabel(*map(_as_encoded, nodes, dtypes))
        return same if op == "equal" else 1 - same
    if "string" in dtypes:
        return in_encoder(op, nodes, dtypes, **options)
    if not is_recovered or side == Side.BOTH or (side == Side.CONSTANT and not any(map(_exceeds_doubles, operands))):
        return in_vespa()

    step = steps.make(op, *operands, **options)
    span = bounds(step)
    if span and span[0] == span[1] and abs(span[0]) < EXACT_LIMIT:
        return Number(span[0])
    if op == "select" and (decided := bounds(operands[0])) and decided[0] == decided[1]:
        return nodes[1 if decided[0] else 2]
    if _only_in_encoder(step):
        return Encoded(step, dims, side)
    node = in_vespa()
    return (
        Encoded(step, dims, side, node)
        if node.type.indexed == dims and step.is_list == bool(node.type.mapped)
        else node
    )


def _as_encoded(node: Node, dtype: str) -> Encoded:
    return Encoded(step_of(node, dtype, node.type.indexed), node.type.indexed, node.side)


def _exceeds_doubles(step: Step) -> bool:
    span = bounds(step)
    return step.dtype == "string" or (span is not None and max(-span[0], span[1]) >= EXACT_LIMIT)


def _only_in_encoder(step: Step) -> bool:
    large = [operand for operand in step.operands if _exceeds_doubles(operand)]
    if step.op in _NEED_ALL_BITS:
        return bool(large)
    if step.op == "select":
        # The hash needs a field of its own anyway, which may as well hold the finished id.
        return any(below.op in _HASHES for below in steps.steps_below([step]))
    if step.op == "cast":
        return bool(large) and any(below.op in _HASHES for below in steps.steps_below([step]))
    return step.dtype == "bool" and len(large) == 2
