"""The arithmetic that TensorFlow really runs. Its graph optimiser, Grappler, changes the last bit of results:

    x / c          ->  x * (1 / c)    also where c is the square root of a variable
    (x + y) + c    ->  x + (c + y)    and so with -, and with *; if y is a constant too, the two are folded
    (x * c) * v    ->  x * (c * v)    for a variable v, and so with +
    pow(x, 3)      ->  x * (x * x)

That moves values across bucket edges, so ahead of a jump we compute the same. A constant is here what Grappler can
fold, which leaves out variables, sizes and the tensors that a function has captured.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from tf2rank.hir.builders.broadcasting import fitted, with_rank
from tf2rank.hir.builders.last_bit import respellings
from tf2rank.hir.builders.layout import as_computed
from tf2rank.hir.values import Computed, Known, Operand, Value
from tf2rank.importer.tensorflow.lazy import worked_out
from tf2rank.ir import build
from tf2rank.ir.nodes import Call, Node, originating_in

if TYPE_CHECKING:
    from tf2rank.importer.tensorflow.registry import Op

# Grappler pushes constants through the old Div, but not through RealDiv.
_FUNCTIONS = {"Add": "+", "AddV2": "+", "Sub": "-", "Mul": "*", "Div": "/", "RealDiv": "real /", "Xdivy": "x /"}
_FAMILIES = {"+": "+", "-": "+", "*": "*", "/": "*"}
_INVERSES = {"+": "-", "*": "/"}
_OF_ARRAYS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_PASS_ON = ("Identity", "IdentityN", "PartitionedCall", "StatefulPartitionedCall")
_MOST_STEPS = 16  # of one chain that are rearranged together


@dataclass(eq=False)
class _Step:
    function: str
    left: _Term
    right: _Term


_Term: TypeAlias = Operand | _Step


class Grappler:
    def __init__(self, shared_ops: frozenset[str]) -> None:
        self.at_run_time: set[Value] = set()  # known to us, but not to Grappler
        self._shared_ops = shared_ops
        self._roots: set[Value] = set()
        self._makers: dict[Value, Op] = {}
        self._opened: dict[str, Value] = {}  # the ops that were rearranged with their reader
        self._batches: dict[Value, Value] = {}  # the same for values whose batch Grappler knows to be the same

    def note(self, op: Op, outputs: Sequence[Value]) -> None:
        variables = [value for value in op.inputs if not self._is_constant(value)]
        if not variables:
            return
        batches = {self._batches.get(value, value) for value in variables if not isinstance(value, Known)}
        for output in outputs:
            if not isinstance(output, Known):
                self._batches.setdefault(output, next(iter(batches)) if len(batches) == 1 else output)
            elif output not in op.inputs and (output.has_sizes or op.type not in ("Shape", "Size", "Rank")):
                self.at_run_time.add(output)
        if op.type == "Sqrt" and isinstance(outputs[0], Known):
            self._roots.add(outputs[0])
        if op.type in _FUNCTIONS or op.type == "Pow":
            self._note_arithmetic(op, outputs[0])

    def wrongly_opened(self, ops: Iterable[Op], outputs: Iterable[Value]) -> frozenset[str]:
        """The ops that were taken to have one reader, and have more."""
        if not self._opened:
            return frozenset()
        read = Counter([*(worked_out(value) for op in ops if op.type not in _PASS_ON for value in op.inputs), *outputs])
        return frozenset(path for path, value in self._opened.items() if read[value] > 1)

    def _is_constant(self, term: Value | _Step) -> bool:
        return isinstance(term, Known) and term.variable is None and term not in self.at_run_time

    def _note_arithmetic(self, op: Op, result: Value) -> None:
        if not isinstance(result, Computed) or result.dtype not in ("float32", "float64") or not result.node.side:
            return
        if not all(isinstance(value, Known | Computed) for value in op.inputs):
            return
        if op.type != "Pow" and op.path not in self._shared_ops:
            self._makers[result] = op
        is_own_node = all(result.node is not getattr(value, "node", None) for value in op.inputs)
        if is_own_node and any(isinstance(value, Known) for value in op.inputs):
            respellings().as_run[result.node] = cache(partial(self._as_run, op, result))

    def _as_run(self, op: Op, result: Computed) -> Node:
        opened: dict[str, Value] = {}
        if op.type == "Pow":
            is_changed = self._is_constant(op[1]) and bool((op.array(1) == 3).all())
            root = _Step("*", op[0], _Step("*", op[0], op[0]))
        else:
            root = self._chain(op, opened)
            is_changed = self._simplify(root)
        if not is_changed:
            return result.node
        self._opened.update(opened)
        with originating_in(op.path):
            node = build.cast(_built(root, result), result.cell)
            node = build.broadcast(node, result.node.type.indexed, result.cell)
        return node if node.type == result.node.type else result.node

    def _family(self, op: Op) -> str | None:
        return "*" if op.type == "RealDiv" and self._is_constant(op[1]) else _FAMILIES.get(_FUNCTIONS[op.type])

    def _chain(self, op: Op, opened: dict[str, Value]) -> _Step:
        """The op, with the sums or products below it."""

        def term(value: Operand) -> _Term:
            maker = self._makers.get(value)
            if maker is None or len(opened) >= _MOST_STEPS or self._family(maker) not in {self._family(op)} - {None}:
                return value
            opened[maker.path] = value
            return self._chain(maker, opened)

        return _Step(_FUNCTIONS[op.type], term(op[0]), term(op[1]))

    def _simplify(self, root: _Step) -> bool:
        """As Grappler does, in rounds: fold constants, and then change each step in at most one way."""
        for number in range(2 * _MOST_STEPS):
            for step in _steps(root):
                step.left, step.right = self._folded(step.left), self._folded(step.right)
            if not any([self._as_product(step) or self._push_down(step) for step in _steps(root)]):  # noqa: C419
                return _join_small_operands(root) or number > 0
        return True

    def _folded(self, term: _Term) -> _Term:
        is_foldable = isinstance(term, _Step) and self._is_constant(term.left) and self._is_constant(term.right)
        return _known(term) or term if is_foldable else term

    def _as_product(self, step: _Step) -> bool:
        if not step.function.endswith("/") or not isinstance(step.right, Known) or self._is_constant(step.left):
            return False
        if not self._is_constant(step.right) and step.right not in self._roots:
            return False
        one = Known(np.ones((), step.right.dtype), step.right.dtype)
        step.function, step.right = "*", _Step("/", one, step.right)
        return True

    def _push_down(self, step: _Step) -> bool:
        is_left = self._is_constant(step.left)
        constant, child = (step.left, step.right) if is_left else (step.right, step.left)
        family = _FAMILIES.get(step.function)
        if not self._is_constant(constant) or not isinstance(child, _Step) or family is None:
            return False
        is_first_constant = self._is_constant(child.left)
        kept, other = (child.right, child.left) if is_first_constant else (child.left, child.right)
        if _FAMILIES.get(child.function) != family or self._is_constant(kept) or not self._may_push(step, child, other):
            return False
        if isinstance(constant, Known) and isinstance(other, Computed):  # it must not broadcast sooner
            lengths = zip(constant.shape, other.shape, strict=False)
            if any(isinstance(size, int) and isinstance(own, int) and own > size for own, size in lengths):
                return False

        # Which of the three terms are subtracted, or divided by.
        is_child_inverted = step.function != family and is_left
        inverts_constant = step.function != family and not is_left
        inverts_kept = (child.function != family and is_first_constant) != is_child_inverted
        inverts_other = (child.function != family and not is_first_constant) != is_child_inverted
        step.function = _INVERSES[family] if inverts_kept or (inverts_constant and inverts_other) else family
        step.left, step.right = (child, kept) if inverts_kept else (kept, child)
        child.function = _INVERSES[family] if inverts_constant != inverts_other else family
        child.left, child.right = (other, constant) if inverts_constant else (constant, other)
        return True

    def _may_push(self, step: _Step, child: _Step, other: _Term) -> bool:
        """A later stage undoes it for a sum of tensors that are known to be equally large."""
        if step.function != "+" or child.function != "+" or not isinstance(other, Computed):
            return True
        first = child.left if isinstance(child.left, Computed) else None
        return first is None or self._batches.get(first, first) is not self._batches.get(other, other)


def _steps(root: _Step) -> list[_Step]:
    """Each after its operands."""
    return [*(step for term in (root.left, root.right) if isinstance(term, _Step) for step in _steps(term)), root]


def _known(term: _Term) -> Known | None:
    if not isinstance(term, _Step):
        return term if isinstance(term, Known) else None
    left, right = _known(term.left), _known(term.right)
    if left is None or right is None:
        return None
    with np.errstate(all="ignore"):
        return Known(np.asarray(_OF_ARRAYS[term.function[-1]](left.array, right.array)), left.dtype)


def _join_small_operands(root: _Step) -> bool:
    """In a plain sum or product of one large tensor, the small ones meet first."""
    steps = _steps(root)
    leaves = [term for step in steps for term in (step.left, step.right) if not isinstance(term, _Step)]
    small: list[_Term] = [leaf for leaf in leaves if isinstance(leaf, Known)]
    if {step.function for step in steps} not in ({"+"}, {"*"}) or not 1 < len(small) == len(leaves) - 1:
        return False
    root.left = next(leaf for leaf in leaves if isinstance(leaf, Computed))
    root.right = reduce(partial(_Step, root.function), small)
    return True


def _built(term: _Term, like: Computed) -> Node:
    """With the dimensions that the op's own node has."""
    term = _known(term) or term
    if isinstance(term, _Step):
        return Call(term.function[-1], _built(term.left, like), _built(term.right, like))
    return fitted(with_rank(as_computed(term, compact=True), like.rank), like.axes)
