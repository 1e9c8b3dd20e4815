"""Rewrites a graph so that its text means the same to Deploy, to the C++ engine and to the Java engine.

The meaning kept is that of C++. Equal subexpressions are merged on the way, so that they can be computed once.
"""

import math
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from tf2rank.errors import ConversionError
from tf2rank.evaluator import fold
from tf2rank.ir.build import rounded_to_float
from tf2rank.ir.forests import IN_SET, Forest
from tf2rank.ir.nodes import (
    COMPARISONS,
    Call,
    Cast,
    Concat,
    Constant,
    Create,
    If,
    Input,
    Map,
    Member,
    Merge,
    Node,
    Number,
    Parameter,
    Reduce,
    Slice,
    WithLambda,
    originating_in,
)
from tf2rank.ir.tensor import Tensor
from tf2rank.ir.types import CellType, tensor_type
from tf2rank.ir.walk import postorder, rebuilt
from tf2rank.vespa.expression.addresses import portable_create, portable_slice
from tf2rank.vespa.expression.facts import BOOLEAN, DOUBLE, TENSOR, Facts, holds_a_float, is_truth
from tf2rank.vespa.expression.set_tests import SetTest

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_SYMMETRIC = frozenset({"+", "*", "==", "!=", "&&", "||", "hamming"})
_SCALAR_OPERATIONS = (Call, Forest, If, Member, SetTest)

_ONLY = "only_label"
_ONE_LABEL = Constant(Tensor(tensor_type("float", {_ONLY: None}), np.ones(1, np.float32), (["0"],)))


def portable(roots: Sequence[Node]) -> list[Node]:
    return _Rewriter().run(roots)


def is_scalar_operation(node: Node) -> bool:
    return not node.type.dimensions and isinstance(node, _SCALAR_OPERATIONS)


def _dense_operand_of_general_join(node: Node) -> Node | None:
    """Java loses the cells of a dense tensor that it joins with a larger mixed one, if they share only some dimensions.

    With a mapped dimension of one label, the dense tensor takes another path.
    """
    if not node.type.mapped or not isinstance(node, Call | Map) or len(node.operands) != 2:
        return None
    dense, mixed = sorted(node.operands, key=lambda operand: len(operand.type.mapped))
    is_shared = {name in mixed.type.names for name in dense.type.names}
    return dense if not dense.type.mapped and is_shared == {True, False} else None


class _Rewriter:
    def __init__(self, in_lambda: bool = False) -> None:
        self.in_lambda = in_lambda  # of a map, join or merge, where every value is a plain number
        self.facts = Facts()
        self.bodies: dict[Node, Node] = {}

    def run(self, roots: Sequence[Node]) -> list[Node]:
        done: dict[Node, Node] = {}
        merged: dict[Hashable, Node] = {}
        for node in postorder(roots):
            if isinstance(node, Number):
                done[node] = node
                continue
            operands = [done[operand] for operand in node.operands]
            # Comparing numbers by value spares rebuilding every node above them.
            identities = [operand.attributes() if isinstance(operand, Number) else operand for operand in operands]
            key = (type(node).__name__, node.attributes(), *identities)
            result = merged.get(key)
            if result is None:
                result = merged[key] = self._rewritten(rebuilt(node, operands))
            done[node] = result
        return [done[root] for root in roots]

    def _rewritten(self, node: Node) -> Node:
        with originating_in(node.origin):
            if isinstance(node, If) and isinstance(condition := node.operands[0], Number):
                return node.operands[1 if condition.value != 0 else 2]
            if is_scalar_operation(node) and all(isinstance(operand, Number) for operand in node.operands):
                return fold(node)  # Deploy would fold it, perhaps to a number that it cannot print
            if (dense := _dense_operand_of_general_join(node)) is not None:
                labelled = [operand * _ONE_LABEL if operand is dense else operand for operand in node.operands]
                return Reduce(self._rewritten(rebuilt(node, labelled)), "sum", [_ONLY])
            match node:
                case Reduce((Reduce((product,), "sum", inner),), "sum", outer) if list(inner) == [_ONLY] and outer:
                    return Reduce(product, "sum", [*outer, _ONLY])  # so that C++ still sees a dot product
                case Call(function, (operand,)):
                    return self._unary(node, function, operand)
                case Call(function, (left, right)) if node.type.is_scalar:
                    return self._on_scalars(node, function, left, right)
                case Call(function, (left, right)):
                    return self._on_tensors(node, function, left, right)
                case Member():
                    return self._member(node)
                case Forest():
                    in_sets = set(node.trees.splits["feature"][node.trees.splits["test"] == IN_SET].tolist())
                    return rebuilt(node, [self._in_set(f) if i in in_sets else f for i, f in enumerate(node.operands)])
                case WithLambda():
                    return self._with_lambda(node)
                case Slice():
                    return portable_slice(node, self.facts)
                case Create():
                    return portable_create(node)
                case Cast((operand,)) if operand.type == node.type:
                    return operand
                case Reduce((operand,), aggregator, _) if operand.type.is_scalar:
                    return Number(1) if aggregator == "count" else operand
                case Concat(operands, dimension) if node.type.cell in ("int8", "bfloat16"):
                    return rebuilt(node, [_narrowed(part, dimension, node.type.cell) for part in operands])
            return node

    def _unary(self, node: Node, function: str, operand: Node) -> Node:
        # Deploy strips the parentheses between two signs, and then cannot read its own text.
        if function == "neg":
            return operand * -1.0
        if function == "erf" and not node.type.is_scalar:
            return self._with_lambda(Map([operand], Call("erf", Parameter(0))))
        if function == "erf":
            return If(Call("isNan", operand), operand, node)  # Java never returns from erf(NaN)
        is_comparison = isinstance(operand, Call) and operand.function in COMPARISONS
        if function == "!" and not (is_comparison and node.type.is_scalar):
            return Call("==", operand, Number(0))
        return node

    def _on_tensors(self, node: Node, function: str, left: Node, right: Node) -> Node:
        _refuse_approximate(node, function)
        if function in COMPARISONS and node.type.cell == "float":
            left, right = _as_float(left), _as_float(right)
        if left.type.is_scalar and function in _MIRRORED:
            return Call(_MIRRORED[function], right, left)
        java_differs = function in ("max", "min") or (function == "pow" and not _is_tame_power(left, right))
        if not java_differs and (not left.type.is_scalar or function in ("+", "-", "*")):
            if function == "-" and left.type.is_scalar:
                left = self._not_boolean(left)
            return rebuilt(node, [left, right])
        first, second = Parameter(0), Parameter(1)
        if function in ("max", "min") and isinstance(right, Number) and not math.isnan(right.value):
            return Map([left, right], Call(function, first, second))  # C++ takes this for the built-in
        return self._with_lambda(Map([left, right], Call(function, first, second)))

    def _on_scalars(self, node: Node, function: str, left: Node, right: Node) -> Node:
        _refuse_approximate(node, function)
        if function in ("&&", "||") and not is_truth(right):
            return Call(function, left, Call("!=", right, Number(0)))  # Deploy makes it an `if` that returns `right`
        if function in ("max", "min"):
            return self._extreme(node, function, left, right)
        if function in _SYMMETRIC:
            return node
        # With a plain number on the left and a tensor without dimensions on the right, Java may swap the two.
        if not isinstance(right, Number) and self._classes(right) & TENSOR:
            if function in COMPARISONS:
                return self._comparison(node, function, left, right)
            node = rebuilt(node, [self._not_boolean(left), right])
        if function == "pow" and not _is_tame_power(left, right):
            to_infinity = Call("==", Call("fabs", right), Number(math.inf))
            # Finite exponents stay with pow, which has a slope at 1 that the gradient needs.
            one_to_nan = Call("&&", Call("==", left, Number(1)), Call("isNan", right))
            is_one = Call("||", one_to_nan, Call("&&", Call("==", Call("fabs", left), Number(1)), to_infinity))
            return If(is_one, Number(1), node)
        return node

    def _comparison(self, node: Node, function: str, left: Node, right: Node) -> Node:
        if self._classes(left) == TENSOR:
            return node
        if not self._classes(left) & TENSOR or self._classes(right) == TENSOR:
            return Call(_MIRRORED[function], right, left)
        strictly = Call(function[0], self._not_boolean(left) - right, Number(0))
        return strictly if function in ("<", ">") else Call("||", strictly, Call("==", left, right))

    def _extreme(self, node: Node, function: str, left: Node, right: Node) -> Node:
        """C++ keeps the first operand if either is NaN. Java gives NaN for numbers and the second for tensors."""
        plain = not (self._classes(left) | self._classes(right)) & TENSOR
        if not self.facts.interval(right).may_be_nan and (plain or not self.facts.interval(left).may_be_nan):
            return node
        if node.free and not plain:  # it cannot become a function, so an `if` would repeat the text
            return self._with_lambda(Map([left, right], Call(function, Parameter(0), Parameter(1))))
        return If(self._rewritten(Call("<" if function == "max" else ">", left, right)), right, left)

    def _member(self, node: Member) -> Node:
        (operand,) = node.operands
        if not node.type.is_scalar:
            return self._with_lambda(Map([operand], Member(Parameter(0), node.values)))
        operand = self._in_set(operand)
        finite = [value for value in node.values if math.isfinite(value)]
        if finite and len(finite) == len(node.values):
            return rebuilt(node, [operand])
        tests = [Call("==", operand, Number(value)) for value in node.values if math.isinf(value)]
        result: Node = Member(operand, finite) if finite else Number(0)
        for test in tests:
            result = test if isinstance(result, Number) else Call("||", result, test)
        return result

    def _in_set(self, operand: Node) -> Node:
        """Java finds its `true` in any list that has a number other than 0."""
        return operand * 1.0 if self.facts.java_classes(operand) & BOOLEAN else operand

    def _with_lambda(self, node: WithLambda) -> Node:
        body = self.bodies.get(node.body)
        if body is None:
            is_cellwise = isinstance(node, Map | Merge)
            (body,) = _Rewriter(in_lambda=is_cellwise).run([node.body])
            _check_lambda(node, body, is_scalar_operation if is_cellwise else lambda part: not isinstance(part, Input))
            self.bodies[node.body] = body
        return node if body is node.body else type(node)(node.operands, body)

    def _classes(self, node: Node) -> int:
        return DOUBLE | BOOLEAN if self.in_lambda else self.facts.java_classes(node)

    def _not_boolean(self, node: Node) -> Node:
        return node * 1.0 if not self.in_lambda and self._classes(node) & BOOLEAN else node


def _is_tame_power(base: Node, exponent: Node) -> bool:
    """Java, unlike C++, gives NaN for 1 or -1 to a power that is not finite."""
    finite_exponent = isinstance(exponent, Number) and math.isfinite(exponent.value)
    return finite_exponent or (isinstance(base, Number) and abs(base.value) != 1)


def _as_float(operand: Node) -> Node:
    """C++ rounds a scalar that meets float cells, and Java does not. In a comparison that decides the answer."""
    if isinstance(operand, Number):
        with np.errstate(over="ignore"):
            return Number(float(np.float32(operand.value)))
    return rounded_to_float(operand) if operand.type.is_scalar and not holds_a_float(operand) else operand


def _narrowed(operand: Node, dimension: str, cell: CellType) -> Node:
    """C++ narrows a scalar that is concatenated to small cells, and Java does not."""
    return Cast(Create(tensor_type("double", {dimension: 1}), [operand]), cell) if operand.type.is_scalar else operand


def _refuse_approximate(node: Node, function: str) -> None:
    if function == "~=":
        raise ConversionError(f"node {node.origin!r} uses ~=, on which Vespa's two engines differ; compare exactly")


def _check_lambda(node: Node, body: Node, is_allowed: Callable[[Node], bool]) -> None:
    parts = postorder([body])
    if body.free or not all(isinstance(part, Number | Parameter) or is_allowed(part) for part in parts):
        raise ConversionError(
            f"node {node.origin!r} has a lambda that uses more than arithmetic on its own parameters, "
            "which Vespa refuses; do that work outside the lambda"
        )
