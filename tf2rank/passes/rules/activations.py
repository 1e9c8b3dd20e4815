"""Cheaper ways to write activations and normalisations. Each keeps TensorFlow's derivative at the kinks."""

import numpy as np

from tf2rank.ir import build
from tf2rank.ir.nodes import Call, Constant, If, Map, Node, Number, Parameter, Reduce
from tf2rank.ir.walk import structure
from tf2rank.passes.rewrite import Context, Rules

SIMPLIFY, FAST_FORMS = Rules(), Rules()

# The dimension along which a leaky relu's two lines lie. It sorts first, as Vespa's fast reduce needs. The gradient
# knows it by this name, and gives a tie to the second line.
_BRANCH = "branch"


@SIMPLIFY.on(Call)
def small_power(node: Call, context: Context) -> Node | None:
    match node:
        case Call("pow", (base, Number(2))):
            return base * base
        case Call("pow", (base, Number(3))) if not context.exact:
            return base * base * base
    return None


@SIMPLIFY.on(Call)
def shifted_tanh(node: Call, context: Context) -> Node | None:
    """tanh(u) + 1 -> sigmoid(2u) * 2, as in the tanh kind of gelu."""
    match node:
        case Call("+", (Call("tanh", (value,)) as tanh, Number(1))) if not context.exact and tanh not in context.shared:
            return Call("sigmoid", value * 2) * 2
    return None


@SIMPLIFY.on(Call)
def cancelling_factors(node: Call, context: Context) -> Node | None:
    """(x * 0.5) * (y * 2) -> x * y, which is what is left of that gelu."""
    match node:
        case Call("*", (Call("*", (left, Number(first))), Call("*", (right, Number(second))))):
            return left * right if {first, second} == {0.5, 2} and not context.exact else None
    return None


@SIMPLIFY.on(Call)
def centre_before_scaling(node: Call, context: Context) -> Node | None:
    """x * s + (b - mean * s) -> (x - mean) * s + b, where a layer norm has x - mean already."""
    match node:
        case Call("+", (Call("*", scaled), Call("-", (shift, Call("*", scaled_mean))))) if not context.exact:
            for value, scale in (scaled, scaled[::-1]):
                for mean, same_scale in (scaled_mean, scaled_mean[::-1]):
                    if scale is same_scale and isinstance(mean, Reduce) and mean.operands == (value,):
                        return (value - mean) * scale + shift
    return None


@FAST_FORMS.on(Reduce)
def mean_as_dot_product(node: Reduce, context: Context) -> Node | None:
    """avg(x * y) -> sum(x * y) / n. Vespa has kernels only for the sum."""
    match node:
        case Reduce((Call("*", (left, right)) as product,), "avg", _) if not node.type.dimensions:
            if left.type == right.type and not left.type.mapped and not context.exact and product not in context.shared:
                return Reduce(product, "sum") / left.type.block_size
    return None


@FAST_FORMS.on(Call)
def negation_as_product(node: Call, context: Context) -> Node | None:
    """Arithmetic with a number is vectorised, and -x is a call for each cell."""
    return node.operands[0] * -1 if node.function == "neg" and node.type.dimensions else None


@FAST_FORMS.on(Map, Call)
def leaky_relu_as_maximum(node: Node, context: Context) -> Node | None:
    """Each way to write a leaky relu -> the larger of x and x * slope, without a call for each cell."""
    match node:
        case Map((value,), If((Call(">", (Parameter(), Number(0))), Parameter(), Call("*", factors)))):
            match factors:
                case (Parameter(), Number(slope)) | (Number(slope), Parameter()):
                    return _larger_line(value, (1, slope))
        case Call("max", (value, Call("*", (same, Number(slope))))) if value is same:
            return _larger_line(value, (slope, 1))
        case Map((Call("*", (same, Number(slope))), value), body) if value is same and _is_maximum(body):
            return _larger_line(value, (1, slope))
    return None


def is_leaky_relu(node: Reduce) -> bool:
    """In its fast form. The second slope is the derivative at 0."""
    match node:
        case Reduce((Call("*", (value, Constant(slopes))),), "max", (name,)) if slopes.type.dimensions == ((name, 2),):
            return name not in value.type.names and bool(0 < slopes.cells.min() <= slopes.cells.max() == 1)
    return False


def _is_maximum(body: Node) -> bool:
    """The importer's maximum, which lets a NaN in either operand through."""
    first, second = Parameter(0), Parameter(1)
    return structure([body]) == structure([If(Call("||", first >= second, Call("isNan", first)), first, second)])


def _larger_line(value: Node, slopes: tuple[float, float]) -> Node | None:
    is_dense = value.type.dimensions and not value.type.mapped and value.type == value.type.decayed()
    if not is_dense or _BRANCH in value.type.names or not all(0 < slope <= 1 for slope in slopes):
        return None
    return Reduce(value * build.constant(np.array(slopes), [_BRANCH], value.type.cell), "max", [_BRANCH])
