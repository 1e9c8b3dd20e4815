"""Gradients through reduce."""

import numpy as np

from tf2rank.ir import build
from tf2rank.ir.nodes import Call, Node, Number, Reduce, Slice
from tf2rank.passes.gradient.shapes import no_derivative
from tf2rank.passes.rules.activations import is_leaky_relu


def of_reduce(node: Reduce, back: Node) -> Node:
    [operand], dimensions = node.operands, node.dimensions
    match node.aggregator:
        case "sum":
            return back
        case "avg" if not operand.type.mapped:
            return back / (operand.type.block_size // node.type.block_size)
        case "avg":
            return back / Reduce(operand, "count", dimensions)
        case "max" if is_leaky_relu(node):
            [name] = dimensions
            is_first = Slice(operand, {name: Number(0)}) > Slice(operand, {name: Number(1)})
            return back * Call("==", is_first, build.constant(np.array([1, 0]), [name], operand.type.cell))
        case "max" | "min":
            is_extreme = Call("==", operand, node)
            return is_extreme * (back / Reduce(is_extreme, "sum", dimensions))
        case "prod":
            # The product of the other cells, without dividing by a zero.
            is_zero = Call("==", operand, Number(0))
            no_other_zero = Call("==", is_zero, Reduce(is_zero, "sum", dimensions))
            factors = operand + is_zero
            return no_other_zero * (back * Reduce(factors, "prod", dimensions)) / factors
    raise no_derivative(node, f"takes a {node.aggregator}")
