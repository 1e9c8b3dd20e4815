"""From a node back to the encoder's step, which holds text and 64-bit integers exactly."""

import math
from collections.abc import Mapping

import numpy as np

from tf2rank.encoding import steps
from tf2rank.encoding.interface import POSITION, Step
from tf2rank.evaluator import evaluate_tensor
from tf2rank.hir.nodes import Encoded
from tf2rank.hir.refusal import Refusal
from tf2rank.hir.values import cell_of, numpy_dtype
from tf2rank.ir import build
from tf2rank.ir.nodes import Call, Concat, Constant, Create, Generate, MapSubspaces, Node, Number, Rename, Side, Slice
from tf2rank.ir.tensor import Array
from tf2rank.ir.walk import substitute

# A step that stands for the node in its options, until it is clear whether the encoder or the Program runs that node.
COMPUTED = "computed"


def constant_step(values: object, dtype: str) -> Step:
    return steps.make("constant", values=np.asarray(values, numpy_dtype(dtype)).ravel())


def constant_cells(node: Node, dtype: str) -> Array | None:
    """The exact cells of a node that reads no input, with an axis for each of its dimensions."""
    step = exact_step(node, dtype)
    return None if step is None or step.is_list else steps.run(step, {}).values.reshape(node.type.shape)


def exact_step(node: Node, dtype: str, dims: Mapping[str, int] | None = None) -> Step | None:
    """The step whose values are the node's, row-major over `dims`; None unless the node only moves steps' values."""
    dims = node.type.indexed if dims is None else dims
    if isinstance(node, Encoded) and node.step.dtype == dtype and list(node.dims.items()) == list(dims.items()):
        return node.step
    leaves = _leaves(node)
    if leaves is None:
        return None
    sources: list[Step] = []
    numbered: dict[Node, Node] = {}
    for leaf in leaves:
        layout = leaf.dims if isinstance(leaf, Encoded) else leaf.type.indexed
        start = sum(source.width for source in sources)
        numbers = np.arange(start, start + math.prod(layout.values())).reshape(tuple(layout.values()))
        numbered[leaf] = build.constant(numbers, list(layout), leaf.type.cell)
        sources.append(_step_of_leaf(leaf, dtype))
    if len(sources) > 1 and any(source.is_list for source in sources):
        return None
    moved = build.broadcast(substitute([node], numbered)[0], dims, "double")
    order = [moved.type.names.index(name) for name in dims]
    return _taken(sources, evaluate_tensor(moved).cells.transpose(order).ravel().astype(np.int64))


def step_of(node: Node, dtype: str, dims: Mapping[str, int]) -> Step:
    """As `exact_step`, but has the node evaluated in Python if it does more than move values."""
    if (step := exact_step(node, dtype, dims)) is not None:
        return step
    if dtype == "string" or node.type.mapped:
        raise Refusal(
            "it needs strings or lists that were rearranged by values computed in the model, which neither Vespa nor "
            "the encoder can do. Do that step before or after the model."
        )
    cells = build.broadcast(node, dims, cell_of(dtype))
    if list(dims) != sorted(dims):
        cells = build.rename(cells, dict(zip(dims, build.dimension_names(), strict=False)))
    return Step(COMPUTED, (), dtype, math.prod(dims.values()), options={"node": cells})


def _moved_operands(node: Node) -> tuple[Node, ...] | None:
    """The operands whose cells the node only rearranges."""
    if node.type.mapped not in ((), (POSITION,)):
        return None
    match node:
        case Rename() | Concat() | Create() | MapSubspaces():
            return node.operands
        case Generate((Slice() as body,)):
            return _moved_operands(body)
        case Slice() if node.type.mapped == node.operands[0].type.mapped:
            is_fixed = all(position.side == Side.CONSTANT for position in node.operands[1:])
            return node.operands[:1] if is_fixed else None
        case Call("*", (value, Constant(ones))) if not any(ones.cells.strides) and ones.cells.flat[0] == 1:
            return (value,)
    return None


def _leaves(root: Node) -> list[Node] | None:
    leaves: list[Node] = []
    stack, seen = [root], {root}
    while stack:
        node = stack.pop()
        if isinstance(node, Encoded | Constant | Number):
            leaves.append(node)
        elif (operands := _moved_operands(node)) is None:
            return None
        else:
            fresh = [operand for operand in dict.fromkeys(reversed(operands)) if operand not in seen]
            seen.update(fresh)
            stack.extend(fresh)
    return leaves


def _step_of_leaf(leaf: Node, dtype: str) -> Step:
    if isinstance(leaf, Encoded):
        return leaf.step if leaf.step.dtype == dtype else steps.make("cast", leaf.step, dtype=dtype)
    assert isinstance(leaf, Number | Constant)
    return constant_step(leaf.value if isinstance(leaf, Number) else leaf.tensor.cells, dtype)


def _taken(sources: list[Step], numbers: Array) -> Step:
    """The values with these numbers, counted through all the sources."""
    starts = np.cumsum([0, *(source.width for source in sources)])
    owner = np.searchsorted(starts, numbers, side="right") - 1
    used = np.unique(owner).tolist()
    new_starts = np.zeros(len(sources), np.int64)
    new_starts[used] = np.cumsum([0, *(sources[i].width for i in used[:-1])])
    indices = numbers - starts[owner] + new_starts[owner]
    step = sources[used[0]] if len(used) == 1 else steps.make("concat", *(sources[i] for i in used))
    return step if np.array_equal(indices, np.arange(step.width)) else steps.make("take", step, indices=indices)
