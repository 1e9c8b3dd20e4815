"""TensorFlow's own graph with rounding errors injected, to measure how far rounding can move its answers.

Whole numbers are never perturbed, and equal values are perturbed alike. Nor is arithmetic that IEEE 754 fixes to the
last bit, on its way to a comparison. So the wrong side of a threshold, or a wrong rule for a tie, is never rounding.
"""

import math
import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from tf2rank.agreement.tensorflow_engine.jax_modules import inputs_that_may_move
from tf2rank.agreement.tensorflow_engine.library import tensorflow
from tf2rank.agreement.tolerance import PRECISIONS

RUNS = 32
LAST_PLACES = 4  # how far a value is moved at most, in units of its last place

# A division by a constant becomes a product with its reciprocal, which vector instructions only approximate.
_VECTOR_CELLS = 8

_CORRECTLY_ROUNDED = re.compile(
    r"Add(V2)?|BiasAdd(V1)?|Sub|Mul(NoNan)?|(Real)?Div|DivNoNan|Xdivy|Square|SquaredDifference|Sqrt|Reciprocal|Inv"
    r"|LeakyRelu(Grad)?|Softsign|SparseDenseCwise(Add|Mul|Div)"
)
_SATURATING = re.compile(r"Tanh|Sigmoid|Erfc?|Softmax")  # they round to 1 without ever being it
_APPROXIMATE = re.compile(
    rf"{_SATURATING.pattern}|Exp(m1)?|Log(1p)?|Xlog(1p)?y|Pow|Rsqrt|A?(Sin|Cos|Tan|sin|cos|tan)h?|Atan2|Elu|Selu"
    r"|SparseSoftmax|Softplus|Lgamma|Digamma|Erfinv|Ndtri"
    r"|(Tanh|Sigmoid|Sqrt|Rsqrt|Reciprocal|Elu|Selu|Softplus|Softsign)Grad"
)
# These leave the order of their terms open, and terms may cancel, so their operands are perturbed too.
_SUMMING = re.compile(
    r"(Batch|SparseTensorDense)?MatMul(V\d)?|Einsum|(Depthwise)?Conv.*|AvgPool.*|Sum|Mean|Prod|AddN|EuclideanNorm"
    r"|L2Loss|Cumsum|Cumprod|CumulativeLogsumexp|LogSoftmax|.*Segment(Sum|Mean|SqrtN|Prod).*|SparseReduceSum"
    r"|(Dense|Sparse|Ragged)?Bincount|ScatterNd|TensorScatter(Add|Sub)|FusedBatchNorm.*|LRN|BiasAddGrad"
    r"|BlockLSTM(V2)?|LSTMBlockCell|GRUBlockCell|Resize(Bilinear|Bicubic|Area)"
)
_DISCONTINUOUS = re.compile(
    r"(Less|Greater)(Equal)?|(Not)?Equal|Floor|Ceil|Round|Rint|Sign|(Floor|Truncate)(Div|Mod)|Mod|Bucketize"
    r"|Arg(Max|Min)|TopK(V2)?|(Upper|Lower)Bound|AsString|FakeQuant.*|QuantizeAndDequantize.*|SimpleML.*|BoostedTrees.*"
)


def frequency_handle() -> Any:
    """The perturbation is a wave over the logarithm of a value. A shared variable reaches into loops and branches."""
    tf = tensorflow()
    return tf.raw_ops.VarHandleOp(dtype=tf.float64, shape=[], shared_name="tf2rank_frequency")


def perturbed(graph_def: Any) -> Any:
    """Change a GraphDef whose calls are inlined. With a frequency of 0 it computes what it did."""
    used: dict[str, Any] = {}
    for function in graph_def.library.function:
        _Body(function.node_def, function.ret, used).perturb()
    _Body(graph_def.node, None, used).perturb()
    graph_def.library.function.extend(used.values())
    return graph_def


class _Body:
    """The nodes of the graph, or those of a function with its results."""

    def __init__(self, nodes: Any, results: Any | None, used: dict[str, Any]) -> None:
        self._nodes, self._results, self._used = nodes, results, used
        self._original = {node.name: node for node in nodes}

    def perturb(self) -> None:
        exact, replaced = self._deciding(), {}
        for name, node in self._original.items():
            is_rounded = _CORRECTLY_ROUNDED.fullmatch(node.op) and name not in exact
            if (is_rounded or self._is_inexact(node)) and (dtype := _float_type(node)):
                # Results that have saturated are equal by rounding alone, so their operand tells them apart.
                key = node.input[0] if _SATURATING.fullmatch(node.op) else None
                may_round_to_whole = key is not None or self._depends_on_kernel(node)
                for position, output in _of_main_type(node, _definition(node).output_arg):
                    tensor = f"{name}:{position}" if self._results is None else f"{name}:{output}:0"
                    replaced[tensor] = self._add(tensor, dtype, may_round_to_whole, key)
        for node in self._original.values():
            inputs = [replaced.get(name) or replaced.get(f"{name}:0", name) for name in node.input]
            if _SUMMING.fullmatch(node.op) and (dtype := _float_type(node)):
                for position, _ in _of_main_type(node, _definition(node).input_arg):
                    inputs[position] = self._add(inputs[position], dtype, False)
            if node.op == "XlaCallModule":  # nothing inside it can be moved, but this draws its errors anew
                dtypes = [tensorflow().as_dtype(each).name for each in node.attr["Tin"].list.type]
                for position in inputs_that_may_move(node.attr["module"].s, len(dtypes)):
                    if dtypes[position] in PRECISIONS:
                        inputs[position] = self._add(inputs[position], dtypes[position], False)
            node.input[:] = inputs
        for key in self._results or ():
            self._results[key] = replaced.get(self._results[key], self._results[key])  # type: ignore[index]

    def _deciding(self) -> set[str]:
        """The nodes whose last bit reaches a jump through nothing inexact."""
        waiting = [node for node in self._original.values() if _is_discontinuous(node)]
        found: set[str] = set()
        while waiting:
            for reference in waiting.pop().input:
                source = self._original.get(reference.partition(":")[0])
                if source is not None and source.name not in found and not self._is_inexact(source):
                    found.add(source.name)
                    waiting.append(source)
        return found

    def _is_inexact(self, node: Any) -> bool:
        return bool(_APPROXIMATE.fullmatch(node.op) or _SUMMING.fullmatch(node.op)) or self._depends_on_kernel(node)

    def _depends_on_kernel(self, node: Any) -> bool:
        """Plain arithmetic whose last bit is open all the same. Kernels may compute halves in float32."""
        if node.op == "Cast" or _CORRECTLY_ROUNDED.fullmatch(node.op):
            divisor = self._original.get(node.input[1].partition(":")[0]) if node.op in ("RealDiv", "Div") else None
            return _float_type(node) in ("float16", "bfloat16") or self._constant_cells(divisor) >= _VECTOR_CELLS
        return False

    def _constant_cells(self, node: Any | None) -> int:
        """The size of the largest constant that the node is folded from, or 0 if it is not folded."""
        waiting, seen, largest = [node], set(), 0
        while waiting:
            node = waiting.pop()
            sources = [name.partition(":")[0] for name in getattr(node, "input", ()) if not name.startswith("^")]
            if node is not None and node.op == "Const":
                largest = max(largest, math.prod(axis.size for axis in node.attr["value"].tensor.tensor_shape.dim))
            elif not sources:
                return 0
            waiting += [self._original.get(name) for name in sources if name not in seen]
            seen.update(sources)
        return largest

    def _add(self, tensor: str, dtype: str, also_whole: bool, key: str | None = None) -> str:
        function = _perturbation(dtype, also_whole)
        self._used[function.signature.name] = function
        name = f"tf2rank_perturbed_{len(self._nodes)}"
        self._nodes.add(name=name, op=function.signature.name, input=[tensor, key or tensor])
        return name if self._results is None else f"{name}:{function.signature.output_arg[0].name}:0"


@cache
def _perturbation(dtype: str, also_whole: bool) -> Any:
    tf = tensorflow()
    epsilon = PRECISIONS[dtype].epsilon

    def perturb(value: Any, key: Any) -> Any:
        frequency = tf.raw_ops.ReadVariableOp(resource=frequency_handle(), dtype=tf.float64)
        double = tf.cast(value, tf.float64)
        size = tf.abs(double)
        is_whole = tf.equal(tf.floor(size), size) & (size < (1 if also_whole else 2 / epsilon))
        phase = tf.math.log(tf.clip_by_value(tf.abs(tf.cast(key, tf.float64)), 1e-300, 1e300)) + 1
        moved = double * (1 + LAST_PLACES * epsilon * tf.sin(phase * frequency))
        return tf.where(is_whole | tf.math.is_inf(size), value, tf.cast(moved, dtype))

    return tf.function(perturb, autograph=False).get_concrete_function(*[tf.TensorSpec(None, dtype)] * 2).function_def


def _is_discontinuous(node: Any) -> bool:
    if node.op == "Cast":
        return not tensorflow().as_dtype(node.attr["DstT"].type).is_floating
    return bool(_DISCONTINUOUS.fullmatch(node.op))


def _definition(node: Any) -> Any:
    from tensorflow.python.framework import op_def_registry

    return op_def_registry.get(node.op)


def _attribute(node: Any, name: str) -> Any | None:
    """An export leaves out the attributes that have their default."""
    if name in node.attr:
        return node.attr[name]
    declared = getattr(_definition(node), "attr", ())
    return next((attribute.default_value for attribute in declared if attribute.name == name), None)


def _main_type(node: Any) -> str:
    return "DstT" if node.op == "Cast" else "T"


def _float_type(node: Any) -> str | None:
    given = _attribute(node, _main_type(node))
    name = tensorflow().as_dtype(given.type).name if given is not None and given.type else None
    return name if name in PRECISIONS else None


def _of_main_type(node: Any, arguments: Sequence[Any]) -> Iterator[tuple[int, str]]:
    """The position and name of each input or output that has the node's main type."""
    position = 0
    for argument in arguments:
        for _ in range(node.attr[argument.number_attr].i if argument.number_attr else 1):
            if argument.type_attr == _main_type(node):
                yield position, argument.name
            position += 1
