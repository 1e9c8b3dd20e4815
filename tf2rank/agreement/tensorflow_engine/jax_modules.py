"""What checking a model needs to know of the JAX modules in it, which TensorFlow runs as one op each."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from tf2rank.agreement.tensorflow_engine.library import tensorflow
from tf2rank.importer.stablehlo.bytecode import read_module
from tf2rank.importer.stablehlo.module import Module, Operation, Variable

_INEXACT = re.compile(r"dot.*|convolution|exponential.*|log.*|power|rsqrt|tanh?|(co)?sine|atan2|cbrt|fft")
_DISCONTINUOUS = re.compile(r"compare|floor|ceil|round.*|sign|remainder|sort|bitcast_convert|reduce_precision")


def inputs_that_may_move(data: bytes, count: int) -> list[int]:
    """Of a node's inputs, those whose last bit reaches no jump except through something inexact."""
    module = read_module(data)
    sources: dict[Variable, list[Variable]] = defaultdict(list)
    waiting: list[Variable] = []
    # Where the CPU can, XLA adds a product without rounding it first.
    products = {result for each in module.operations() if each.name == "multiply" for result in each.results}
    for operation in module.operations():
        if _jumps(operation):
            waiting += operation.operands
        may_fuse = operation.name in ("add", "subtract") and not products.isdisjoint(operation.operands)
        for variable, source in () if may_fuse else _flows(module, operation):
            sources[variable].append(source)
    deciding = set(waiting)
    while waiting:
        fresh = set(sources[waiting.pop()]) - deciding
        deciding |= fresh
        waiting += fresh
    tensors = [each for each in module.function("main").arguments if each.type.dtype != "token"]
    return [place for place, each in enumerate(tensors[len(tensors) - count :]) if each not in deciding]


def _jumps(operation: Operation) -> bool:
    """A conversion to integers does, and so does a search that gives a position."""
    gives_integers = any("int" in each.type.dtype or each.type.dtype == "bool" for each in operation.results)
    is_search = operation.name in ("convert", "reduce", "reduce_window", "composite", "custom_call")
    return bool(_DISCONTINUOUS.fullmatch(operation.name)) or (gives_integers and is_search)


def _flows(module: Module, operation: Operation) -> Iterator[tuple[Variable, Variable]]:
    """Each variable that the op sets, with each one that it takes to the last bit."""
    if operation.name in ("call", "while"):
        is_call = operation.name == "call"
        regions = [module.function(operation.attributes["callee"])] if is_call else operation.regions
        for region in regions:
            yield from zip(region.arguments, operation.operands, strict=False)
            yield from zip(() if is_call else region.arguments, regions[-1].results, strict=False)
        for returned in (regions[-1].results, () if is_call else operation.operands):
            yield from zip(operation.results, returned, strict=False)
    elif not _INEXACT.fullmatch(operation.name) and operation.name != "get_dimension_size":
        given = [*operation.operands, *(result for region in operation.regions for result in region.results)]
        yield from ((result, source) for result in operation.results for source in given)


class StoredGradients:
    """jax2tf saves a module's gradient as a function, and names that on an IdentityN of the results and arguments."""

    def __init__(self, meta_graph: Any, nodes: dict[str, Any]) -> None:
        library, self._objects = meta_graph.graph_def.library, meta_graph.object_graph_def
        names = {each.registered_op_type.encode(): each.gradient_func for each in library.registered_gradients}
        signatures = {function.signature.name: function.signature for function in library.function}
        modules = {name for name, node in nodes.items() if node.op == "XlaCallModule"}
        self._signatures = {
            name: signatures[function]
            for name, node in nodes.items()
            if node.op == "IdentityN"
            and node.input[0].partition(":")[0] in modules
            and "_gradient_op_type" in node.attr
            if (function := names.get(node.attr["_gradient_op_type"].s)) in signatures
        }
        for name, signature in self._signatures.items():
            nodes[name].attr["_stored_gradient"].func.name = signature.name  # so that the function is kept

    def attach(self, graph: Any) -> None:
        for operation in graph.get_operations():
            if operation.name in self._signatures:
                operation._gradient_function = partial(self._slopes, self._signatures[operation.name])

    def _slopes(self, signature: Any, operation: Any, *slopes: Any) -> list[Any]:
        tf = tensorflow()
        scope = operation.name.rpartition("/")[0]
        captured = [self._objects.nodes[each] for each in self._objects.concrete_functions[signature.name].bound_inputs]
        pairs = zip(operation.outputs, slopes, strict=True)
        arguments = [tf.zeros_like(output) if slope is None else slope for output, slope in pairs]
        arguments += [operation.graph.get_tensor_by_name(f"{scope}/{each.captured_tensor.name}") for each in captured]
        function = tf.compat.v1.NameAttrList(name=signature.name)
        found = tf.raw_ops.StatefulPartitionedCall(
            args=arguments, Tout=[each.type for each in signature.output_arg], f=function
        )
        return [None] * (len(slopes) - len(found)) + [each if each.dtype.is_floating else None for each in found]
